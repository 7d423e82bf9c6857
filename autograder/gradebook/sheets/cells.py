"""What the sheets share: how a decision is spelt in a cell, and how a saved cell is merged.

Each row has a `version` cell that says what its editor had in view. Say that a sheet was written
when Ada's `override` was empty, and a colleague has since entered 15:

    the sheet says    result
    nothing           15 stands: this editor did not touch the cell
    15                15 stands
    12                a conflict, and Ada has no mark until someone chooses
"""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from autograder.files import text_cell
from autograder.gradebook.records import (
    Decision,
    Field,
    Identity,
    Record,
    maximum_in,
    number_text,
    scale_of,
)
from autograder.gradebook.sheets.extensions import date_cell, read_extension
from autograder.gradebook.standings import why_in_doubt
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.text import clipped, printable
from autograder.tables import heading_key, number

VERSION = "version"
CHECK = "[check]"
"""Starts a cell that staff have to look at again. Such a cell enters nothing."""

_POINTS = (Field.OVERRIDE, Field.ADJUST, Field.ANSWER_MARK)
_TEXTS = (Field.COMMENT, Field.ANSWER_COMMENT, Field.NOTES, Field.REASON)
_YES, _NO = ("yes", "y", "x", "ex", "excused", "true", "1"), ("no", "n", "false", "0")
_MAX_FAULTS_SHOWN = 10
_UNCHANGED = "Nothing was changed. Correct the sheet, save it and run this again."
# One person's own copy, such as adjustments-ada.csv. Browsers and Finder make the other endings.
_OWN_COPY = re.compile(r"[a-z]+-(?!copy\b|\d{1,2}\.)\w", re.IGNORECASE)

_STATE = re.compile(r"v(0|\d+\.\w+)")
_SCALE = re.compile(r"(\w*)/\d+(\.\d+)?(/\w*)?")
_ATTEMPT = re.compile(r"(\*?)(\d{1,9}):(\w*)")
_NAMED_WORD = re.compile(r"(\w+)=([\w.]+)")


@dataclass(frozen=True)
class RowVersion:
    """A row's `version` cell, such as `v12.9c01d4e7 /20 1:3fa9 *2:77b0 shows=4.9`.

    It names files by their fingerprints, so that it means the same in any other gradebook.
    """

    state: str
    """The gradebook's version when the row was written."""
    out_of: Mapping[str, str]
    """What the row's points are out of, by question, and under "" for the total."""
    attempts: Mapping[int, str] = dataclasses.field(default_factory=dict)
    """Each attempt's fingerprint, by its number."""
    marked: int = 0
    """The number of the attempt that counted."""
    shows: tuple[int, ...] | None = None
    """The numbers of the decisions in the row's cells. None where the row does not say."""
    who: str = ""
    """See `Identity.roster_ids`."""
    is_unmatched: bool = False
    """The row is for work that has no owner, so `excused` sets that aside."""
    answer: str = ""
    """In the sheet of answers, a digest of the answer and one of the marks that it had."""
    editor: str = ""
    save: int = 0
    """Rises with each save that this editor makes in answers.html."""

    @property
    def identity(self) -> Identity:
        return Identity(self.who, self.attempts[max(self.attempts)] if self.attempts else "")

    def __str__(self) -> str:
        words = [f"v{self.state}", *self.out_of.values()]
        for attempt, files in self.attempts.items():
            words.append(f"*{attempt}:{files}" if attempt == self.marked else f"{attempt}:{files}")
        if self.shows is not None:
            words.append("shows=" + (".".join(map(str, self.shows)) or "0"))
        named = {
            "who": self.who,
            "unmatched": "yes" if self.is_unmatched else "",
            "answer": self.answer,
        }
        return " ".join([*words, *(f"{name}={word}" for name, word in named.items() if word)])


def read_version(cell: str) -> RowVersion | None:
    first, *words = cell.split() or [""]
    state = _STATE.fullmatch(first)
    if not state:
        return None
    attempts = list(filter(None, map(_ATTEMPT.fullmatch, words)))
    named = {match[1]: match[2] for match in map(_NAMED_WORD.fullmatch, words) if match}
    shows = tuple(int(word) for word in named.get("shows", "").split(".") if word.isdecimal())
    return RowVersion(
        state[1],
        {match[1]: match[0] for match in map(_SCALE.fullmatch, words) if match},
        {int(match[2]): match[3] for match in attempts},
        marked=next((int(match[2]) for match in attempts if match[1]), 0),
        shows=shows or None,
        who=named.get("who", ""),
        is_unmatched="unmatched" in named,
        answer=named.get("answer", ""),
        editor=named.get("editor", ""),
        save=int(named["save"]) if named.get("save", "").isdecimal() else 0,
    )


class CellFault(Exception):
    """A row cannot be taken. The message names the column, the cause and the remedy."""


@dataclass
class Merge:
    """Takes the cells of one saved file into the gradebook."""

    book: Gradebook
    assignment: Assignment
    source: str
    overruled: list[str] = dataclasses.field(default_factory=list)
    """The cells that gave way to a decision which their editor had not seen."""

    def take(
        self, entry: Decision, cell: str, seen: int | None, in_row: Sequence[Decision] | None = None
    ) -> Decision | None:
        """Enter what `cell` says, and return the decision that was added, if any.

        `entry` says whose cell it is, and which. `seen` is how many decisions there were when the
        sheet was written, or None if that is unknown. `in_row` holds the decisions that the row
        showed then, which were another id's if the student has had several.
        """
        about = entry.student, entry.field, entry.files, entry.question
        history = self.book.history(*about)
        shown = None if seen is None else decision_at(self.book.history(*about, in_row), seen)
        if _is_unsettled(entry, cell, shown, seen):
            if history or seen is not None:
                return None
            raise cell_fault(entry.subject, cell, "is not settled. Write what is to count.")
        value = self.value(entry, cell, history if seen is None else [shown])
        entry = replace(
            entry,
            value=value,
            source=self.source,
            unversioned=seen is None,
            out_of=self._scale(replace(entry, value=value)),
            picked=entry.picked if value else "",
            sets_aside=entry.sets_aside and value == "yes",
        )
        if seen is None:
            decision = _merged_unversioned(entry, history)
        else:
            decision = _merged(entry, history, shown, seen)
        if decision:
            self.check_range(entry)
            self.book.decide(decision)
        elif history and history[-1].value != value and self._may_be_meant(entry, history, seen):
            self.overruled.append(f"{entry.student} ({entry.subject})")
        return decision

    def value(self, entry: Decision, cell: str, shown: Sequence[Decision | None] = ()) -> str:
        """Return the cell as a decision would hold it, or raise `CellFault`.

        Text that a spreadsheet has only garbled keeps the spelling that it has in `shown`.
        """
        try:
            value = _value(entry.field, cell, self.assignment) if cell else ""
        except ValueError as error:
            raise cell_fault(entry.subject, cell, str(error)) from None
        return next((d.value for d in shown if d and _is_garbled(value, d.value)), value)

    def check_range(self, entry: Decision) -> None:
        if entry.field not in _POINTS or not entry.value:
            return
        scale = self._scale(entry)
        if not scale:
            cause = "is for no question with points. Empty it."
            raise cell_fault(entry.subject, entry.value, cause)
        most = maximum_in(scale)
        least = -most if entry.field is Field.ADJUST else 0
        if not least <= float(entry.value) <= most:
            remedy = f"Write a number from {points(least)} to {points(most)}."
            raise cell_fault(entry.subject, entry.value, f"is not a mark. {remedy}")

    def _may_be_meant(self, entry: Decision, history: Sequence[Decision], seen: int | None) -> bool:
        """Whether the editor of an outdated cell may have meant it to replace a later decision.

        They did not if the cell is as they got it, and all the later decisions are other people's.
        """
        if seen is None:
            return True
        later = [decision for decision in history if decision.number > seen]
        return any(d.source == self.source or d.value == entry.value != "" for d in later)

    def _scale(self, entry: Decision) -> str:
        """Return what the points are out of: the sheet's maximum or, if they exceed it, today's."""
        if entry.field not in _POINTS or not entry.value:
            return ""
        if entry.out_of and abs(float(entry.value)) <= maximum_in(entry.out_of):
            return entry.out_of
        if not entry.question:
            return scale_of(self.assignment)
        asked = (q for q in self.assignment.questions if q.name == entry.question and q.points)
        return next(map(scale_of, asked), "")


def decision_at(history: Sequence[Decision], seen: int) -> Decision | None:
    """Return what a cell held when the gradebook had `seen` decisions."""
    return next((decision for decision in reversed(history) if decision.number <= seen), None)


def cell_fault(column: str, cell: str, cause: str) -> CellFault:
    return CellFault(f"{column}: {clipped(cell, 40)!r} {cause}")


def refuse_faults(faults: Sequence[str]) -> None:
    if faults:
        rest = len(faults) - _MAX_FAULTS_SHOWN
        more = [f"... and {rest} more rows."] if rest > 0 else []
        raise KitError("\n".join([*faults[:_MAX_FAULTS_SHOWN], *more, _UNCHANGED]))


def from_headings(
    table: Sequence[Sequence[str]], heading: str, place: str
) -> Iterator[tuple[int, Sequence[str]]]:
    """Yield each row that holds anything, with its number, from the one with that heading on."""
    rows = [(position, row) for position, row in enumerate(table, 1) if any(row)]
    for index, (_, row) in enumerate(rows):
        if heading in map(heading_key, row):
            return iter(rows[index:])
    raise KitError(
        f"{place} has no column headed `{heading}`. Restore the headings, or delete the file: "
        "the next run writes it again with every decision that was read before."
    )


def cell_of(
    decision: Decision | None, record: Record, assignment: Assignment, decimal_comma: bool
) -> str:
    """Spell a decision for its cell."""
    if decision is None:
        return ""
    if decision.conflicts:
        return f"{CHECK} {' or '.join(decision.choices)}"
    value = decision.value
    if decision.field not in (*_POINTS, Field.EXTENSION):
        value = text_cell(value)
    elif decimal_comma:
        value = value.replace(".", ",")
    return f"{CHECK} {value}" if why_in_doubt(decision, record, assignment) else value


def without_apostrophe(cell: str) -> str:
    """Return the text without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell == text_cell(cell[1:]) else cell


def _merged(
    entry: Decision, history: Sequence[Decision], shown: Decision | None, seen: int
) -> Decision | None:
    """Return the decision to add for a cell that showed `shown` when its sheet was written."""
    own = [decision for decision in history if _same_editor(entry, decision)]
    own_since = [decision for decision in own if decision.number > seen]
    if not own_since and _is_untouched(entry, shown):
        return None
    is_new_conflict = history and history[-1].conflicts and history[-1].number > seen
    if own and is_new_conflict and own[-1].value in history[-1].values:
        return _revised_conflict(entry, own[-1].value, history)
    if _is_untouched(entry, shown) and own_since[-1] is not history[-1]:
        return None  # They have withdrawn an entry that someone else has replaced anyway.
    # Whoever keeps a copy of their own has seen all that they have entered from it since.
    if accepted := [decision for decision in own_since if not decision.conflicts]:
        shown, seen = accepted[-1], accepted[-1].number
    if _is_untouched(entry, shown):
        return None
    if not history:
        return entry if entry.value else None
    last = history[-1]
    later = [decision for decision in history if decision.number > seen]
    if any(entry.meaning == decision.meaning for decision in later):
        return None  # It was taken from this sheet before, and whatever followed it stands.
    has_seen_last = last == shown or (not last.conflicts and _is_untouched(last, shown))
    is_still_empty = not (later or last.fills_cell)
    return entry if has_seen_last or is_still_empty else _in_conflict(entry, last)


def _revised_conflict(entry: Decision, before: str, history: Sequence[Decision]) -> Decision | None:
    """Let an editor who gave `before` change their side of a conflict that they have not seen.

    If Ada gave 3 and Bo gave 2, Ada's later 4 leaves `2 or 4`. Her later 2, or an empty cell,
    settles it.
    """
    others = tuple(value for value in history[-1].values if value != before)
    if entry.value == before or not others:
        return None
    if entry.value and entry.value not in others:
        return replace(entry, conflicts=others)
    # What is left is not this editor's, so they cannot replace it without a new conflict.
    left = next((d for d in reversed(history) if d.value == others[-1]), entry)
    source = f"a correction in {entry.source}"
    return replace(
        left,
        student=entry.student,
        value=others[-1],
        conflicts=others[:-1],
        editor="",
        source=source,
    )


def _merged_unversioned(entry: Decision, history: Sequence[Decision]) -> Decision | None:
    """Return the decision to add for a cell of a sheet that has no `version` column.

    Such a sheet may be of any age, so it replaces only what came from another such sheet.
    """
    if not history:
        return entry if entry.value else None
    last = history[-1]
    if not entry.value or entry.value == last.value:
        return None
    if any(decision.value == entry.value for decision in history):
        return _in_conflict(entry, last) if last.unversioned else None
    is_free = not last.conflicts and (last.unversioned or not last.value)
    return entry if is_free else _in_conflict(entry, last)


def _same_editor(entry: Decision, earlier: Decision) -> bool:
    if entry.editor:
        return entry.editor == earlier.editor
    return bool(_OWN_COPY.match(entry.source)) and entry.source == earlier.source


def _is_untouched(entry: Decision, shown: Decision | None) -> bool:
    """Whether a cell says just what it said when its sheet was written."""
    if shown is None:
        return not entry.value
    return entry.meaning == shown.meaning and not shown.conflicts


def _in_conflict(entry: Decision, last: Decision) -> Decision | None:
    return None if entry.value in last.values else replace(entry, conflicts=last.values)


def _is_unsettled(entry: Decision, cell: str, shown: Decision | None, seen: int | None) -> bool:
    """Whether the cell still has the `[check]` that we put there. A comment may have its own."""
    if not cell.startswith(CHECK):
        return False
    if entry.field not in _TEXTS:
        return True
    return " or " in cell if seen is None else bool(shown and shown.conflicts)


def _value(field: Field, cell: str, assignment: Assignment) -> str:
    """Return the one spelling of what a cell says, or raise `ValueError` with cause and remedy."""
    if field in (*_POINTS, Field.ATTEMPT):
        figure = number(cell.replace("−", "-"))
        if field is Field.ATTEMPT and (figure is None or not figure.is_integer()):
            raise ValueError("is not an attempt of this student. Write its number.")
        if figure is None or round(figure, 2) != figure:
            raise ValueError("is not a mark. Write a number of points, to two decimals at most.")
        return number_text(figure)
    if field is Field.EXTENSION:
        extension = read_extension(cell, assignment.late)
        return date_cell(extension) if isinstance(extension, datetime) else number_text(extension)
    if field is Field.EXCUSED:
        if cell.casefold() not in (*_YES, *_NO):
            raise ValueError("is neither yes nor no. Write yes, or empty the cell.")
        return "yes" if cell.casefold() in _YES else "no"
    return without_apostrophe(printable("\n".join(cell.splitlines())))


def _is_garbled(text: str, original: str) -> bool:
    """Whether `text` is only `original`, saved in a code page that lacks some of its letters."""
    if "?" not in text or len(text) != len(original):
        return False
    return all(new == old or not old.isascii() for new, old in zip(text, original, strict=True))
