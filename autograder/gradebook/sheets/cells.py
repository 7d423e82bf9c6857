"""What the two sheets share: how a decision is spelt in a cell, and how a cell is taken in."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from autograder.files import text_cell
from autograder.gradebook.decisions import Decision, Topic, maximum_in, spelt, terms_of
from autograder.gradebook.holds import cause_to_check, choices
from autograder.gradebook.records import Record
from autograder.gradebook.sheets.extensions import date_cell, read_extension
from autograder.gradebook.sheets.merging import as_seen, merged
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.text import clipped, printable
from autograder.tables import number

CHECK = "[check]"
"""Starts a cell that staff have to look at again. Such a cell enters nothing."""

_POINTS = (Topic.OVERRIDE, Topic.ADJUST, Topic.ANSWER_MARK)
_TEXTS = (Topic.COMMENT, Topic.ANSWER_COMMENT, Topic.NOTES, Topic.REASON)
_YES, _NO = ("yes", "y", "x", "ex", "excused", "true", "1"), ("no", "n", "false", "0")
_MAX_FAULTS_SHOWN = 10
_UNCHANGED = "Nothing was changed. Correct the sheet, save it and run this again."


class CellFault(Exception):
    """A row cannot be taken. The message names the column, the cause and the remedy."""


@dataclass
class Merge:
    """Takes the cells of one file into the gradebook."""

    book: Gradebook
    assignment: Assignment
    source: str
    overruled: list[str] = field(default_factory=list)
    """The cells that give way to a decision which their editor had not seen."""

    def take(self, entry: Decision, cell: str, seen: int | None) -> Decision | None:
        """Enter what `cell` says, where `entry` is what it is about. Return what was added."""
        history = self.book.history(entry.student, entry.topic, entry.files, entry.question)
        if _is_unsettled(entry, cell, history, seen):
            if history or seen is not None:
                return None
            raise cell_fault(entry.subject, cell, "is not settled. Write what is to count.")
        value = self.value(entry, cell, history if seen is None else [as_seen(history, seen)])
        entry = replace(entry, value=value, source=self.source, blind=seen is None)
        entry = replace(entry, terms=self._terms(entry) if value else "")
        if decision := merged(entry, history, seen):
            self.check_range(entry)
            self.book.decide(decision)
        elif history and history[-1].value != value:
            self.overruled.append(f"{entry.student} ({entry.subject})")
        return decision

    def value(self, entry: Decision, cell: str, shown: Sequence[Decision | None] = ()) -> str:
        try:
            value = _value(entry.topic, cell, self.assignment) if cell else ""
        except ValueError as error:
            raise cell_fault(entry.subject, cell, str(error)) from None
        return next((d.value for d in shown if d and _is_garbled(value, d.value)), value)

    def check_range(self, entry: Decision) -> None:
        if entry.topic not in _POINTS or not entry.value:
            return
        if not (terms := self._terms(entry)):
            raise cell_fault(
                entry.subject, entry.value, "is for no question with points. Empty it."
            )
        most = maximum_in(terms)
        least = -most if entry.topic is Topic.ADJUST else 0
        if not least <= float(entry.value) <= most:
            remedy = f"Write a number from {points(least)} to {points(most)}."
            raise cell_fault(entry.subject, entry.value, f"is not a mark. {remedy}")

    def _terms(self, entry: Decision) -> str:
        """Points mean what they did when the sheet was written, unless they cannot."""
        if entry.topic not in _POINTS:
            return entry.terms if entry.topic is Topic.ATTEMPT else ""
        if entry.terms and abs(float(entry.value)) <= maximum_in(entry.terms):
            return entry.terms
        if not entry.question:
            return terms_of(self.assignment)
        asked = (q for q in self.assignment.questions if q.name == entry.question and q.points)
        return next(map(terms_of, asked), "")


def _is_unsettled(
    entry: Decision, cell: str, history: Sequence[Decision], seen: int | None
) -> bool:
    """Whether the cell still starts with the `[check]` that we put there. A comment may too."""
    if not cell.startswith(CHECK):
        return False
    if entry.topic not in _TEXTS:
        return True
    if seen is None:
        return " or " in cell
    shown = as_seen(history, seen)
    return bool(shown and shown.rivals)


def cell_fault(column: str, cell: str, cause: str) -> CellFault:
    return CellFault(f"{column}: {clipped(cell, 40)!r} {cause}")


def refuse_faults(faults: Sequence[str]) -> None:
    if faults:
        rest = len(faults) - _MAX_FAULTS_SHOWN
        more = [f"... and {rest} more rows."] if rest > 0 else []
        raise KitError("\n".join([*faults[:_MAX_FAULTS_SHOWN], *more, _UNCHANGED]))


def heading_key(title: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", title).casefold().split())


def from_headings(
    table: Sequence[Sequence[str]], heading: str, place: str
) -> Iterator[tuple[int, Sequence[str]]]:
    """Number the rows that hold anything, from the one with that heading on."""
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
    if decision is None:
        return ""
    value = decision.value
    if decision.topic in (*_POINTS, Topic.EXTENSION):
        value = value.replace(".", ",") if decimal_comma else value
    else:
        value = text_cell(value)
    if decision.rivals:
        return f"{CHECK} {' or '.join(choices(decision))}"
    return f"{CHECK} {value}" if cause_to_check(decision, record, assignment) else value


def csv_bytes(rows: Iterable[Sequence[object]], delimiter: str = ",") -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    # Excel reads accents wrongly without the byte order mark.
    return text.getvalue().encode("utf-8-sig")


def _value(topic: Topic, cell: str, assignment: Assignment) -> str:
    """The one spelling of what a cell says. Raise `ValueError` with the cause and the remedy."""
    if topic in (*_POINTS, Topic.ATTEMPT):
        figure = number(cell.replace("−", "-"))
        if topic is Topic.ATTEMPT and (figure is None or not figure.is_integer()):
            raise ValueError("is not an attempt of this student. Write its number.")
        if figure is None or round(figure, 2) != figure:
            raise ValueError("is not a mark. Write a number, to two decimals at most.")
        return spelt(figure)
    if topic is Topic.EXTENSION:
        extension = read_extension(cell, assignment.late)
        return date_cell(extension) if isinstance(extension, datetime) else spelt(extension)
    if topic is Topic.EXCUSED:
        if cell.casefold() not in (*_YES, *_NO):
            raise ValueError("is neither yes nor no. Write yes, or empty the cell.")
        return "yes" if cell.casefold() in _YES else "no"
    return unguarded(printable("\n".join(cell.splitlines())))


def unguarded(cell: str) -> str:
    """The text without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell == text_cell(cell[1:]) else cell


def _is_garbled(text: str, original: str) -> bool:
    """Whether `text` is only `original`, saved in a code page that lacks some of its letters."""
    if "?" not in text or len(text) != len(original):
        return False
    return all(new == old or not old.isascii() for new, old in zip(text, original, strict=True))
