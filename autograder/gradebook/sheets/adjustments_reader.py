"""Reads a saved adjustments.csv into the gradebook.

Only what its editor changed is taken. A row or a column that is not there says nothing, so deleting
one, or the whole sheet, loses nothing.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from autograder.gradebook.decisions import ABOUT_AN_ANSWER, ABOUT_FILES, Decision, Topic
from autograder.gradebook.records import Record
from autograder.gradebook.sheets import adjustments as sheet
from autograder.gradebook.sheets.adjustments import Column, without_zeros
from autograder.gradebook.sheets.cells import (
    CellFault,
    Merge,
    cell_fault,
    from_headings,
    heading_key,
    refuse_faults,
)
from autograder.gradebook.sheets.merging import as_seen
from autograder.gradebook.sheets.version import VERSION, RowVersion, read_version
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.text import clipped, some
from autograder.tables import number

_SHOWN = (sheet.STUDENT, sheet.NAME, sheet.MARKED_ATTEMPT, sheet.ATTEMPTS, VERSION)
_OF_QUESTION = re.compile(r"(\w+)(?: \(out of ([\d.,]+)\)|[ _](comment))?")
_UNKNOWN_FILES = "unknown"


@dataclass(frozen=True)
class _SavedRow:
    number: int
    shown: Mapping[str, str]
    """The cells that the kit fills in, by heading."""
    cells: Mapping[Column, str]

    @property
    def entries(self) -> list[str]:
        return list(self.cells.values())


def read_adjustments(merge: Merge, table: Sequence[Sequence[str]], place: str) -> None:
    """Enter what the sheet says, or raise `KitError` with its faults."""
    faults: list[str] = []
    chosen: dict[str, _SavedRow] = {}
    owner = _owner_finder(merge.book)
    for row in _rows(merge.book, merge.assignment, table, place):
        try:
            student = owner(row.shown.get(sheet.STUDENT, ""))
            first = chosen.get(student)
            if first is None or not any(first.entries):
                chosen[student] = row
            elif any(row.entries) and row.entries != first.entries:
                raise CellFault(f"student: is also in row {first.number}. Merge the two rows.")
        except CellFault as fault:
            if any(row.entries):
                faults.append(f"{place}, row {row.number}, column {fault}")
    for student, row in chosen.items():
        try:
            if any(row.entries) or student in merge.book.decisions:
                _take_row(merge, merge.book.record(student), row)
        except CellFault as fault:
            faults.append(f"{place}, row {row.number}, column {fault}")
    refuse_faults(faults)


def follow_ids(book: Gradebook) -> None:
    """A row added ahead of its student's work may have lost the id's zeros, or its capitals."""
    if not (early := [student for student in book.decisions if not book.record(student).listed]):
        return
    listed = _by_loose_id(book)
    for student in early:
        if len(alike := listed.get(_loose(student), [])) != 1:
            continue
        for decision in book.all_in_force(student):
            if not book.history(alike[0], decision.topic, decision.files, decision.question):
                book.decide(replace(decision, student=alike[0]))
                book.decide(replace(decision, value="", rivals=(), source=f"now under {alike[0]}"))


def _take_row(merge: Merge, record: Record, row: _SavedRow) -> None:
    book, student = merge.book, record.student
    written = read_version(row.shown.get(VERSION, ""))
    seen = book.decisions_seen(written.state) if written else None
    version = written or _guessed_version(book, record, row)
    shown = counted = version.attempts.get(version.marked, "")
    taken = set()
    # The attempt comes first: whoever picks one means their other new entries for it.
    for column, cell in sorted(row.cells.items(), key=lambda c: c[0].topic is not Topic.ATTEMPT):
        topic, terms = column.topic, version.terms.get(column.question, "")
        entry = Decision(student, topic, "", column.question, shown if topic in ABOUT_FILES else "")
        if topic is Topic.ATTEMPT:
            arrived = record.attempt(number(cell))
            terms = arrived.fingerprint if arrived else ""
            terms = version.attempts.get(int(number(cell) or 0), terms)
        elif column.out_of and not terms and column not in _mark_columns(merge.assignment):
            terms = f"{column.question}/{points(column.out_of)}/"
        elif topic in ABOUT_FILES and topic not in ABOUT_AN_ANSWER and counted != shown:
            before = as_seen(book.history(student, topic, shown), seen or 0)
            if cell and merge.value(entry, cell) != (before and before.value):
                entry = replace(entry, files=counted)
        if decision := merge.take(replace(entry, terms=terms), cell, seen):
            _check(book, record, version, decision)
            taken.add(topic)
            if topic is Topic.ATTEMPT and decision.value:
                counted = decision.terms
    unexplained = book.value(student, Topic.OVERRIDE) and not book.in_force(student, Topic.REASON)
    if unexplained and taken & {Topic.OVERRIDE, Topic.REASON}:
        raise CellFault(f"{Topic.REASON}: is empty. Say why the mark is overridden.")


def _guessed_version(book: Gradebook, record: Record, row: _SavedRow) -> RowVersion:
    """What the editor of a row with no version had in view, as far as can be told."""
    reported = book.reported.get(record.student)
    attempts = {attempt.number: attempt.fingerprint for attempt in record.attempts}
    marked = int(number(row.shown.get(sheet.MARKED_ATTEMPT, "")) or 0)
    if row.shown.get(sheet.ATTEMPTS) and not reported:
        # Another gradebook wrote it, and numbered the attempts in its own way.
        numbers = re.findall(r"attempt (\d+)", row.shown[sheet.ATTEMPTS])
        attempts = dict.fromkeys(map(int, numbers), _UNKNOWN_FILES)
    latest = record.latest[0] if len(record.latest) == 1 else 0
    marked = marked or (reported.attempt if reported else 0) or latest
    return RowVersion("", {}, {marked: _UNKNOWN_FILES, **attempts} if marked else attempts, marked)


def _check(book: Gradebook, record: Record, version: RowVersion, decision: Decision) -> None:
    topic, value = decision.topic, decision.value
    if not value:
        return
    if topic is Topic.ATTEMPT and int(value) not in version.attempts and not decision.terms:
        known = ", ".join(str(attempt.number) for attempt in record.attempts)
        remedy = f"Write one of {known}, or empty" if known else "Empty"
        raise cell_fault(topic, value, f"is not an attempt of this student. {remedy} the cell.")
    if topic is Topic.ANSWER_MARK and not decision.files:
        raise CellFault(
            f"{decision.question}: this student has no answer to mark. Empty the cell, "
            "and use `override` if they are to have a mark."
        )
    if topic in (Topic.OVERRIDE, Topic.ADJUST) and not (record.listed or version.attempts):
        raise CellFault(
            f"student: {clipped(record.student, 40)!r} is not in this class. Copy the id from "
            "grades.csv, or add the student with --roster."
        )
    if topic is Topic.FILE:
        digest = next((a.digest for a in record.attempts if a.fingerprint == decision.files), "")
        if (names := list(book.files(digest))) and not named_file(names, value):
            raise cell_fault(topic, value, f"is not one file of theirs. They have {some(names)}.")


def named_file(names: Sequence[str], cell: str) -> str | None:
    """The file that a `file` cell means: its whole path, or an ending that fits no other."""
    fitting = [n for n in names if clipped(n, 200) == cell] or [
        name for name in names if name.endswith(f"/{cell}")
    ]
    return fitting[0] if len(fitting) == 1 else None


def _rows(
    book: Gradebook, assignment: Assignment, table: Sequence[Sequence[str]], place: str
) -> Iterator[_SavedRow]:
    rows = from_headings(table, sheet.STUDENT, place)
    top, titles = next(rows)
    asked = [d.question for made in book.decisions.values() for d in made if d.question]
    names = {name.casefold(): name for name in (*asked, *(q.name for q in assignment.questions))}
    columns = [_column(title, names) for title in titles]
    for title, column in zip(titles, columns, strict=True):
        if column and columns.count(column) > 1:
            raise KitError(f"{place}, row {top}: there are two columns {title}. Delete one.")
    for position, row in rows:
        for index, cell in enumerate(row):
            if cell and (index >= len(columns) or columns[index] is None):
                title = titles[index] if index < len(titles) else ""
                raise KitError(
                    f"{place}, row {position}, column {clipped(title, 40) or index + 1}: "
                    f"{clipped(cell, 40)!r} is in a column that the gradebook does not keep. "
                    f"Move it to one of: {', '.join(sheet.TOPICS)}, or a question's column."
                )
        filled = list(zip(columns, [*row, *[""] * len(columns)], strict=False))
        shown = {column: cell for column, cell in filled if isinstance(column, str)}
        yield _SavedRow(position, shown, {c: cell for c, cell in filled if isinstance(c, Column)})


def _column(title: str, questions: Mapping[str, str]) -> Column | str | None:
    """Return a column of decisions, the heading of one that we fill in, or None if unknown."""
    key = heading_key(title)
    if (spaced := key.replace("_", " ")) in sheet.TOPICS:
        return Column(Topic(spaced))
    if spaced in _SHOWN:
        return spaced
    if key in questions:
        return Column(Topic.ANSWER_MARK, questions[key])
    if not (match := _OF_QUESTION.fullmatch(key)) or not (match[2] or match[3]):
        return None
    question = questions.get(match[1], match[1])
    if match[3]:
        return Column(Topic.ANSWER_COMMENT, question) if match[1] in questions else None
    return Column(Topic.ANSWER_MARK, question, number(match[2]))


def _mark_columns(assignment: Assignment) -> list[Column]:
    return [Column(Topic.ANSWER_MARK, q.name, q.points) for q in assignment.questions]


def _loose(student: str) -> str:
    return without_zeros(student.strip()).casefold()


def _by_loose_id(book: Gradebook) -> dict[str, list[str]]:
    students = defaultdict(list)
    for student, record in book.records.items():
        if record.listed:
            students[_loose(student)].append(student)
    return students


def _owner_finder(book: Gradebook) -> Callable[[str], str]:
    listed = _by_loose_id(book)

    def owner(cell: str) -> str:
        if not cell:
            raise CellFault("student: is empty. Enter the student's id, as in grades.csv.")
        bare = cell.removeprefix("'")
        alike = listed.get(_loose(bare), [])
        if sum(student.strip() == bare for student in alike) > 1:
            raise CellFault(f"student: {cell} fits ids that differ only in spaces. Rename one.")
        if len(alike) > 1 and cell.isdecimal() and not cell.startswith("0"):
            raise CellFault(
                f"student: {cell} could be {' or '.join(alike)}, since spreadsheets drop leading "
                f"zeros. Write the whole id after an apostrophe, such as '{alike[0]}."
            )
        exact = (student for student in (bare, cell) if book.record(student).listed)
        return next(exact, alike[0] if len(alike) == 1 else bare)

    return owner
