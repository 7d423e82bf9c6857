"""What the sheets share: how a decision is spelt in a cell, and how a saved cell is merged.

Each row has a `version` cell that says what its editor had in view. Say that a sheet was written
when Ada's `override` was empty, and a colleague has since entered 15:

    the sheet says    result
    nothing           15 stands: this editor did not touch the cell
    15                15 stands
    12                a conflict, and Ada has no mark until someone chooses
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from autograder.files import spreadsheet_text
from autograder.gradebook.late import read_extension
from autograder.gradebook.records import Decision, Field, maximum_in, number_text, scales_of
from autograder.gradebook.standings import picked_attempt, why_in_doubt
from autograder.gradebook.store import Gradebook, Record
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.text import clipped, printable
from autograder.tables import number

VERSION = "version"
CHECK = "[check]"
"""The prefix of a cell that staff have to look at again. No decision is read from such a cell."""

_POINTS = (Field.OVERRIDE, Field.ADJUST, Field.ANSWER_MARK)
_TEXTS = (Field.COMMENT, Field.ANSWER_COMMENT, Field.NOTES, Field.REASON)
_YES, _NO = ("yes", "y", "x", "ex", "excused", "true", "1"), ("no", "n", "false", "0")
_UNSETTLED = "is not settled. Write what is to count."
# Matches one person's copy, such as adjustments-ada.csv. A `-copy` or `-2` could be anyone's.
_OWN_COPY = re.compile(r"[a-z]+-(?!copy\b|\d{1,2}\.)\w", re.IGNORECASE)


@dataclass(frozen=True)
class RowVersion:
    """A row's `version` cell, such as `v12.9c01d4e7 /20 1:3fa9 *2:77b0 shows=4.9`.

    It names files by their fingerprints, so that it means the same in any other gradebook.
    """

    state: str
    """The gradebook's version when the row was written."""
    out_of: Mapping[str, str]
    """What the row's points are out of, by question, and under "" for the total."""
    attempts: Mapping[int, str] = field(default_factory=dict)
    """Each attempt's fingerprint, by its number."""
    marked: int = 0
    """The number of the attempt that counted."""
    words: Mapping[str, str] = field(default_factory=dict)
    """The cell's `key=value` parts, such as `shows=4.9`. Each sheet's module explains its keys."""

    @property
    def answer(self) -> str:
        return self.words.get("answer", "")

    def __str__(self) -> str:
        parts = [f"v{self.state}", *self.out_of.values()]
        for attempt, files in self.attempts.items():
            parts.append(f"*{attempt}:{files}" if attempt == self.marked else f"{attempt}:{files}")
        return " ".join([*parts, *(f"{name}={word}" for name, word in self.words.items() if word)])


def read_version(cell: str) -> RowVersion | None:
    """Parse what `RowVersion.__str__` wrote. Return None for any other text."""
    state = re.match(r"v(0|\d+\.\w+)(?!\S)", cell)
    if not state:
        return None
    scales = re.findall(r" ((\w*)/\d+(?:\.\d+)?(?:/\w*)?)", cell)
    attempts = re.findall(r" (\*?)(\d{1,9}):(\w*)", cell)
    return RowVersion(
        state[1],
        {question: scale for scale, question in scales},
        {int(attempt): files for _, attempt, files in attempts},
        next((int(attempt) for star, attempt, _ in attempts if star), 0),
        dict(re.findall(r" (\w+)=([\w.]+)", cell)),
    )


class CellFault(Exception):
    """A cell is not valid. The message quotes the cell, then adds `cause`: `'x' is not a mark.`"""

    def __init__(self, column: str, cell: str, cause: str) -> None:
        quoted = repr(clipped(cell, 40)) if cell else "the cell"
        super().__init__(f"column {column}: {quoted} {cause}")


class Merge:
    """Merges the cells of one saved sheet, whose file name is `source`, into the gradebook."""

    def __init__(self, book: Gradebook, source: str) -> None:
        self.book, self.source = book, source
        self.overruled: list[str] = []
        """The cells that were ignored in favour of a decision that their editor had not seen."""
        self._faults: list[str] = []
        self._decisions_before = len(book.log)

    @contextmanager
    def row(self, row_number: int) -> Iterator[None]:
        """Note a `CellFault` in this row, and go on, so that staff learn of all faults at once."""
        try:
            yield
        except CellFault as fault:
            self._faults.append(f"{self.source}, row {row_number}, {fault}")

    def refuse_faults(self) -> None:
        if self._faults:
            remedy = "Nothing was changed. Correct the sheet, save it and run this again."
            raise KitError("\n".join([*self._faults[:10], remedy]))

    def take(
        self, entry: Decision, cell: str, shown: Decision | None, seen: int | None
    ) -> Decision | None:
        """Enter what `cell` says, and return the decision that was added, if any.

        `entry` is a decision with no value yet, which names the student and the column. When the
        sheet was written, the cell held `shown` and the gradebook had `seen` decisions. `seen` is
        None if the row has no version, or another gradebook's.
        """
        history = self.book.record(entry.student).history(entry.field, entry.files, entry.question)
        if _is_unsettled(entry, cell, shown, seen):
            if history or seen is not None:
                return None
            raise CellFault(entry.subject, cell, _UNSETTLED)
        value = self.value(entry, cell)
        original = shown or (history[-1] if history else None)
        if original and _is_garbled(value, original.value):
            value = original.value
        entry = replace(
            entry,
            value=value,
            source=self.source,
            unversioned=seen is None,
            out_of=self._scale(entry, value),
            picked=entry.picked if value else "",
            sets_aside=entry.sets_aside and value == "yes",
        )
        if seen is None:
            decision = _merged_unversioned(entry, history, self._decisions_before)
        else:
            decision = _merged(entry, history, shown, seen)
        if decision:
            _check_range(entry)
            if decision.source != entry.source:
                # The editor withdrew their value from a conflict. Log an empty cell for them, so
                # that typing that value again later counts as a change.
                self.book.decide(replace(entry, value="", out_of="", picked="", sets_aside=False))
            self.book.decide(decision)
        elif history and history[-1].value != value:
            last = history[-1]
            if seen is None or (last.number > seen and last.source == self.source):
                self.overruled.append(f"{entry.student} ({entry.subject})")
        return decision

    def check(self, entry: Decision, cell: str, seen: int | None) -> None:
        """Raise `CellFault` if `take` would refuse the cell. Use it for a row that fits no work."""
        if not _is_unsettled(entry, cell, None, seen):
            value = self.value(entry, cell)
            _check_range(replace(entry, value=value, out_of=self._scale(entry, value)))
        elif seen is None:
            raise CellFault(entry.subject, cell, _UNSETTLED)

    def value(self, entry: Decision, cell: str) -> str:
        """Return a cell as a decision's value (`1.5` for `1,50`), or raise `CellFault`."""
        if not cell or entry.field in (*_TEXTS, Field.FILE):
            return without_apostrophe(printable("\n".join(cell.splitlines())))
        if entry.field is Field.EXTENSION:
            try:
                return read_extension(cell, self.book.assignment.late)
            except ValueError as error:
                raise CellFault(entry.field, cell, str(error)) from None
        if entry.field is Field.EXCUSED:
            if cell.casefold() not in (*_YES, *_NO):
                raise CellFault(entry.field, cell, "is neither yes nor no. Write yes, or nothing.")
            return "yes" if cell.casefold() in _YES else "no"
        figure = number(cell.replace("−", "-"))
        if entry.field is Field.ATTEMPT and (figure is None or not figure.is_integer()):
            raise CellFault(entry.field, cell, "is not an attempt. Write its number.")
        if figure is None or round(figure, 2) != figure:
            remedy = "Write a number of points, to two decimals at most."
            raise CellFault(entry.subject, cell, f"is not a mark. {remedy}")
        return number_text(figure)

    def _scale(self, entry: Decision, value: str) -> str:
        """Return the scale that the sheet showed, or the present one if `value` exceeds that."""
        if entry.field not in _POINTS or not value:
            return ""
        if entry.out_of and abs(float(value)) <= maximum_in(entry.out_of):
            return entry.out_of
        return scales_of(self.book.assignment).get(entry.question, "")


def cell_of(record: Record, decision: Decision | None) -> str:
    """Return the text of a decision's cell. A sheet with semicolons gets decimal commas."""
    if decision is None:
        return ""
    if decision.conflicts:
        return f"{CHECK} {decision.choices}"
    if decision.field is Field.ATTEMPT and (picked := picked_attempt(record, decision)):
        return str(picked.number)
    value = decision.value
    if decision.field not in (*_POINTS, Field.EXTENSION):
        value = spreadsheet_text(value)
    elif record.book.settings.delimiter == ";":
        value = value.replace(".", ",")
    return f"{CHECK} {value}" if why_in_doubt(record, decision) else value


def without_apostrophe(cell: str) -> str:
    """Return the text without the apostrophe that stops it being read as a formula."""
    return cell[1:] if cell == spreadsheet_text(cell[1:]) else cell


def decision_at(history: Sequence[Decision], seen: int | None) -> Decision | None:
    """Return what a cell held when the gradebook had `seen` decisions."""
    return next((d for d in reversed(history) if d.number <= (seen or 0)), None)


def _merged(
    entry: Decision, history: Sequence[Decision], shown: Decision | None, seen: int
) -> Decision | None:
    """Return the decision to add for a cell that showed `shown` when its sheet was written."""
    current = history[-1] if history else None
    own = next((d for d in reversed(history) if _has_same_editor(entry, d)), None)
    # `before` is what the editor last saw in the cell. In a personal copy, that is their own entry.
    before = shown
    if own and own.number > seen:
        before, seen = replace(own, conflicts=()), own.number
    if _say_the_same(before, entry):
        return None  # The editor did not touch the cell.
    if current is None:
        return entry if entry.value else None
    if own and current.conflicts and current != shown and own.value in current.values:
        return _revised_conflict(entry, own.value, history)
    if any(d.number > seen and d.meaning == entry.meaning for d in history):
        return None  # This value was entered already, so it must not undo any later decision.
    if current == shown or _say_the_same(before, current):
        return entry  # Nobody else has changed the cell.
    if _say_the_same(shown, entry):
        return None  # The editor withdraws an entry that someone else has replaced anyway.
    return _in_conflict(entry, current)


def _revised_conflict(entry: Decision, before: str, history: Sequence[Decision]) -> Decision | None:
    """Replace an editor's earlier value, `before`, in a conflict that they have not seen yet.

    If Ada gave 3 and Bo gave 2, Ada's later 4 leaves `2 or 4`. Her later 2, or an empty cell,
    settles it.
    """
    others = tuple(value for value in history[-1].values if value != before)
    if entry.value == before or not others:
        return None
    if entry.value and entry.value not in others:
        return replace(entry, conflicts=others)
    # Only the colleagues' values remain. Change `source`, so they do not count as this editor's.
    left = next((d for d in reversed(history) if d.value == others[-1]), entry)
    left = replace(left, student=entry.student, value=others[-1], conflicts=others[:-1])
    return replace(left, editor="", source=f"a correction in {entry.source}")


def _merged_unversioned(
    entry: Decision, history: Sequence[Decision], known: int
) -> Decision | None:
    """Return the decision to add for a row with no version.

    Such a row may be of any age, so it replaces only a value from an earlier file with no version.
    `known` is how many decisions the gradebook had before this row's file was read.
    """
    if not entry.value:
        return None
    if not history:
        return entry
    last = history[-1]
    if any(decision.value == entry.value for decision in history):
        return _in_conflict(entry, last) if last.unversioned else None
    is_free = not last.value or (last.unversioned and last.number <= known)
    return entry if is_free and not last.conflicts else _in_conflict(entry, last)


def _has_same_editor(entry: Decision, earlier: Decision) -> bool:
    if entry.editor:
        return entry.editor == earlier.editor
    return bool(_OWN_COPY.match(entry.source)) and entry.source == earlier.source


def _say_the_same(earlier: Decision | None, later: Decision) -> bool:
    """Whether both give a cell the same value. None is an empty cell."""
    if earlier is None:
        return not later.fills_cell
    return earlier.meaning == later.meaning and not (earlier.conflicts or later.conflicts)


def _in_conflict(entry: Decision, last: Decision) -> Decision | None:
    """Return `entry` in conflict with the values of `last`, or None if it is one of them."""
    return None if entry.value in last.values else replace(entry, conflicts=last.values)


def _is_unsettled(entry: Decision, cell: str, shown: Decision | None, seen: int | None) -> bool:
    """Whether the cell starts with a `[check]` that the kit wrote, not one typed in a comment."""
    was_a_conflict = " or " in cell if seen is None else bool(shown and shown.conflicts)
    return cell.startswith(CHECK) and (was_a_conflict or entry.field not in _TEXTS)


def _is_garbled(text: str, original: str) -> bool:
    """Whether `text` is only `original`, saved in a code page that lacks some of its letters."""
    if "?" not in text or len(text) != len(original):
        return False
    return all(new == old or not old.isascii() for new, old in zip(text, original, strict=True))


def _check_range(entry: Decision) -> None:
    if entry.field not in _POINTS or not entry.value:
        return
    if not entry.out_of:
        raise CellFault(entry.subject, entry.value, "is for no question with points. Empty it.")
    most = maximum_in(entry.out_of)
    least = -most if entry.field is Field.ADJUST else 0
    if not least <= float(entry.value) <= most:
        remedy = f"Write a number from {points(least)} to {points(most)}."
        raise CellFault(entry.subject, entry.value, f"is not a mark. {remedy}")
