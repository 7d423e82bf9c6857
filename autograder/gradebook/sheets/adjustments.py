"""Writes and reads adjustments.csv, the sheet with a row for each student.

Only the cells that staff changed are taken from it. Deleting a row, a column or the whole sheet
takes no decision back.

A row's `version` cell has three extra keys. `shows` lists the numbers of the decisions in the
row, `who` is `Identity.roster_ids`, and `unmatched` says that the row is for work with no owner.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from autograder.files import spreadsheet_text
from autograder.gradebook.attempts import Attempt, latest_attempts
from autograder.gradebook.records import (
    ABOUT_FILES,
    Decision,
    Field,
    Identity,
    maximum_in,
    scales_of,
)
from autograder.gradebook.sheets import cells
from autograder.gradebook.sheets.cells import VERSION, CellFault, Merge, RowVersion
from autograder.gradebook.standings import natural_order
from autograder.gradebook.store import Gradebook, Record
from autograder.model.results import points
from autograder.model.standing import Standing
from autograder.model.text import clipped, first_few
from autograder.tables import TableFile, bare_id, heading_key, loose_id, number

ADJUSTMENTS_FILE = "adjustments.csv"

# The columns, in order. The kit fills in `_FIRST` and `_LAST`, and staff fill in the others.
_FIRST, _LAST = ("student", "name"), ("marked attempt", "attempts", VERSION)
_BEFORE_MARKS = (Field.OVERRIDE, Field.REASON, Field.EXTENSION, Field.EXCUSED, Field.ATTEMPT)
_AFTER_MARKS = (Field.NOTES, Field.COMMENT, Field.ADJUST, Field.FILE)
# The heading of a question's column: `why (out of 3)`, `why` or `why comment`.
_OF_QUESTION = re.compile(r"(?P<name>.+?)( \(out of (?P<most>[\d.,]+)\)|(?P<comment> comment))?$")

# A spreadsheet would round these ids or turn them into dates, so they get an apostrophe.
_FRAGILE_ID = re.compile(
    r"'.*|\d{12,}|\d+([-/.,:e]\d+)+|true|false"
    r"|(jan|feb|mar(ch)?|apr(il)?|may|june?|july?|aug|sept?|oct|nov|dec)-?\d{1,4}",
    re.IGNORECASE,
)


class _Column(NamedTuple):
    field: Field
    question: str = ""
    maximum: float | None = None

    @property
    def heading(self) -> str:
        if self.field is Field.ANSWER_MARK:
            return f"{self.question} (out of {points(self.maximum or 0)})"
        return f"{self.question} comment" if self.question else self.field


class _SavedRow(NamedTuple):
    """A row as staff saved it. `cells` has all its cells by heading, `entries` the decisions."""

    number: int
    cells: Mapping[str, str]
    entries: Mapping[_Column, str]

    @property
    def has_entries(self) -> bool:
        return any(self.entries.values())


def adjustments_rows(book: Gradebook, standings: Sequence[Standing]) -> Iterator[list[object]]:
    """Yield the headings, and then each student's row with the decisions so far."""
    columns, scales = _columns(book), scales_of(book.assignment)
    yield [*_FIRST, *(column.heading for column in columns), *_LAST]
    marked = {standing.student: standing.attempt for standing in standings}
    students = {student for student in book.decisions if book.record(student).all_in_force()}
    students.update(marked)
    numbers = Counter(loose_id(student) for student in students if student.isdecimal())
    for student in sorted(students, key=natural_order):
        record, counted = book.record(student), marked.get(student, 0)
        fingerprint = record.fingerprint_of(counted)
        decisions = [record.in_force(c.field, fingerprint, c.question) for c in columns]
        shows = [decision for decision in decisions if decision]
        is_set_aside = any(decision.sets_aside for decision in shows) and record.is_excused
        words = _version_words(record.person.roster_ids, shows, record.is_unmatched or is_set_aside)
        attempts = {attempt.number: attempt.fingerprint for attempt in record.attempts}
        is_fragile = numbers[loose_id(student)] > 1 or _FRAGILE_ID.fullmatch(student)
        yield [
            f"'{student}" if is_fragile else spreadsheet_text(student),
            spreadsheet_text(record.person.name),
            *(cells.cell_of(record, decision) for decision in decisions),
            counted or "",
            " | ".join(_attempt_text(record, attempt) for attempt in record.attempts),
            RowVersion(book.version, scales, attempts, counted, words),
        ]


def _version_words(who: str, shows: Sequence[Decision], is_unmatched: bool) -> dict[str, str]:
    return {
        "shows": ".".join(str(decision.number) for decision in shows) or "0",
        "who": who,
        "unmatched": "yes" if is_unmatched else "",
    }


def _columns(book: Gradebook) -> list[_Column]:
    """Return the columns. A deleted question keeps its columns while they hold anything."""
    questions = book.assignment.questions
    marks = {q.name: _Column(Field.ANSWER_MARK, q.name, q.points) for q in questions if q.points}
    comments = {q.name: _Column(Field.ANSWER_COMMENT, q.name) for q in questions}
    for student in book.decisions:
        for old in book.record(student).all_in_force():
            maximum = maximum_in(old.out_of) if old.out_of else None
            if old.question:
                columns = marks if old.field is Field.ANSWER_MARK else comments
                columns.setdefault(old.question, _Column(old.field, old.question, maximum))
    before, after = map(_Column, _BEFORE_MARKS), map(_Column, _AFTER_MARKS)
    return [*before, *marks.values(), *after, *comments.values()]


def _attempt_text(record: Record, attempt: Attempt) -> str:
    """Describe an attempt, as in `attempt 2 at 2027-03-04 21:07-05:00: 18 from the checks`."""
    summary = record.summary(attempt.fingerprint)
    if not (summary and summary.marked_with.startswith(record.book.checks)):
        outcome = "needs attention" if attempt.problem else "not marked"
    elif summary.tasks:
        outcome = f"{points(sum(task.score for task in summary.tasks))} from the checks"
    else:
        outcome = "needs attention"
    when = ""
    if attempt.submitted_at:
        when = f" at {attempt.submitted_at.isoformat(' ', 'minutes')}"
    elif attempt.origin.keys and len(record.attempts) > 1:
        # With no time to go by, staff tell attempts apart by where they came from.
        source = record.book.imports[attempt.first_import].source or "a download"
        when = f" ({attempt.origin.keys[0]} in {source})"
    return f"attempt {attempt.number}{when}: {outcome}"


def read_adjustments(merge: Merge, table: TableFile) -> None:
    """Enter the cells that staff changed in a saved sheet."""
    book = merge.book
    by_loose_id = defaultdict(list)
    for student in book.records:
        by_loose_id[loose_id(student)].append(student)
    asked = [d.question for d in book.log.values()] + [q.name for q in book.assignment.questions]
    questions = {heading_key(question): question for question in asked}

    # Staff may have added a second row for a student. Then we take the row that has entries.
    chosen: dict[str, _SavedRow] = {}
    for row_number, by_heading in table.under_headings("student"):
        with merge.row(row_number):
            row = _SavedRow(row_number, by_heading, _entries(by_heading, questions))
            written = _written_id(row, by_loose_id)
            first = chosen.get(written)
            if not written:
                continue
            if first is None or not first.has_entries:
                chosen[written] = row
            elif row.has_entries and row.entries != first.entries:
                raise CellFault("student", written, f"is also in row {first.number}. Merge them.")

    for written, row in chosen.items():
        version = cells.read_version(row.cells.get(VERSION, ""))
        if version is None and written in book.records:
            students = [written]
        else:
            students = book.owners.present_ids(written, _identity(version))
        for record in map(book.record, students):
            if row.has_entries or record.decisions:
                with merge.row(row.number):
                    _take_row(merge, record, row, _version_or_guess(version, record, written, row))


def named_file(names: Sequence[str], cell: str) -> str | None:
    """Return the one file that a `file` cell names, by its whole path or the end of its path."""
    fitting = [name for name in names if clipped(name, 200) == cell]
    fitting = fitting or [name for name in names if name.endswith(f"/{cell}")]
    return fitting[0] if len(fitting) == 1 else None


def _entries(row: Mapping[str, str], questions: Mapping[str, str]) -> dict[_Column, str]:
    """Return the row's cells for decisions. `questions` has each name under its `heading_key`."""
    entries = {}
    for heading, cell in row.items():
        parts = _OF_QUESTION.match(heading)
        if heading in _BEFORE_MARKS or heading in _AFTER_MARKS:
            entries[_Column(Field(heading))] = cell
        elif heading in _FIRST or heading in _LAST:
            continue
        elif parts and (parts["name"] in questions or parts["most"]):
            field = Field.ANSWER_COMMENT if parts["comment"] else Field.ANSWER_MARK
            question = questions.get(parts["name"], parts["name"].replace(" ", "_"))
            entries[_Column(field, question, number(parts["most"] or ""))] = cell
        elif cell:
            cause = "is in a column that the gradebook does not keep. Move it, to `notes` say."
            raise CellFault(clipped(heading, 40), cell, cause)
    return entries


def _written_id(row: _SavedRow, by_loose_id: Mapping[str, Sequence[str]]) -> str:
    """Return the id that a `student` cell had before a spreadsheet dropped its zeros.

    If the id is ambiguous, raise `CellFault` for a row with entries, and return "" for any other.
    """
    cell = row.cells["student"]
    if not cell and row.has_entries:
        raise CellFault("student", cell, "is empty. Enter the student's id, as in grades.csv.")
    may_have_lost_zeros = cell.isdecimal() and not cell.startswith("0")
    for spelling in (cell.removeprefix("'"), cell, bare_id(cell)):
        alike = by_loose_id.get(loose_id(spelling), [])
        exact = [student for student in alike if student.strip() == spelling]
        if len(alike) == 1 or (len(exact) == 1 and not may_have_lost_zeros):
            return (exact or alike)[0]
        if alike and row.has_entries:
            remedy = f"Write the whole id after an apostrophe, such as '{alike[0]}."
            raise CellFault("student", cell, f"could be {' or '.join(alike)}. {remedy}")
        if alike:
            return ""
    return cell.removeprefix("'")


def _identity(version: RowVersion | None) -> Identity:
    if version is None:
        return Identity()
    newest = version.attempts[max(version.attempts)] if version.attempts else ""
    return Identity(version.words.get("who", ""), newest)


def _version_or_guess(
    version: RowVersion | None, record: Record, written: str, row: _SavedRow
) -> RowVersion:
    """Return the row's version, with guesses for the parts that a script or an older kit left out.

    `written` is the id in the row, which may be a former one.
    """
    if version and "shows" in version.words:
        return version
    reported = record.book.reported.get(written) or record.book.reported.get(record.student)
    if version is None:
        attempts = {attempt.number: attempt.fingerprint for attempt in record.attempts}
        if row.cells.get("attempts") and not reported:
            # Another gradebook wrote the row, and numbered the attempts in its own way.
            numbers = re.findall(r"(?:^|\| )attempt (\d{1,9})", row.cells["attempts"])
            attempts = dict.fromkeys(map(int, numbers), "unknown")
        marked = int(number(row.cells.get("marked attempt", "")) or 0)
        if not marked and reported:
            marked = reported.attempt
        if not marked and record.attempts:
            marked = latest_attempts(record.attempts)[-1].number
        version = RowVersion("", {}, attempts, marked)
    fingerprint = version.attempts.get(version.marked, "")
    under_that_id = (d for d in record.decisions if loose_id(d.student) == loose_id(written))
    shows = [d for d in under_that_id if d in record.history(d.field, fingerprint, d.question)]
    had_mark = reported and reported.score is not None
    return replace(version, words=_version_words("", shows, record.is_unmatched and not had_mark))


def _take_row(merge: Merge, record: Record, row: _SavedRow, version: RowVersion) -> None:
    """Enter the row's changed cells."""
    book = merge.book
    seen = book.decisions_seen(version.state)
    in_row = [book.log[n] for n in version.words["shows"].split(".") if n in book.log]
    # `in_view` is the fingerprint of the attempt that the row showed; `counted`, of the one picked.
    in_view = counted = version.attempts.get(version.marked, "")
    taken = set()
    # Read `attempt` first, since the row's other new entries are for the attempt that it picks.
    for column in sorted(row.entries, key=lambda column: column.field is not Field.ATTEMPT):
        field, question, cell = column.field, column.question, row.entries[column]
        in_cell = [d for d in in_row if d.field is field and d.question == question]
        shown = cells.decision_at(in_cell, seen)
        entry = Decision(
            record.student,
            field,
            "",
            question,
            files=in_view if field in ABOUT_FILES else "",
            out_of=version.out_of.get(question) or _scale_in_heading(book, column),
            sets_aside=field is Field.EXCUSED and bool(version.words.get("unmatched")),
            identity=_identity(version),
        )
        if field is Field.ATTEMPT:
            picked = int(number(cell) or 0)
            arrived_since = record.fingerprint_of(picked)
            entry = replace(entry, picked=version.attempts.get(picked, arrived_since))
        elif field in ABOUT_FILES and not question and counted != in_view:
            # The row picks another attempt. A cell that was changed too is meant for that one.
            unchanged = shown.value if shown else ""
            if merge.value(entry, cell) not in ("", unchanged):
                entry, shown = replace(entry, files=counted), None
        if decision := merge.take(entry, cell, shown, seen):
            _check_decision(record, version, decision)
            taken.add(field)
            if field is Field.ATTEMPT and decision.value:
                counted = decision.picked
    unexplained = record.value(Field.OVERRIDE) and not record.in_force(Field.REASON)
    if unexplained and taken & {Field.OVERRIDE, Field.REASON}:
        raise CellFault(Field.REASON, "", "is empty. Say why the mark is overridden.")


def _scale_in_heading(book: Gradebook, column: _Column) -> str:
    """Return the scale in the column's heading if the question has changed since, or else ""."""
    asked = [(question.name, question.points) for question in book.assignment.questions]
    if column.maximum and (column.question, column.maximum) not in asked:
        return f"{column.question}/{points(column.maximum)}/"
    return ""


def _check_decision(record: Record, version: RowVersion, decision: Decision) -> None:
    """Raise `CellFault` if a new decision makes no sense for this student."""
    field, value = decision.field, decision.value
    if not value:
        return
    if field is Field.ATTEMPT and float(value) not in version.attempts and not decision.picked:
        raise CellFault(field, value, "is not an attempt of this student. See `attempts`.")
    if field is Field.ANSWER_MARK and not decision.files:
        cause = "is for a student with no answer to mark. Empty the cell, or use `override`."
        raise CellFault(decision.question, value, cause)
    is_in_class = record.student in record.book.records or version.attempts
    if field in (Field.OVERRIDE, Field.ADJUST) and not is_in_class:
        remedy = "Copy the id from grades.csv, or add the student with --roster."
        raise CellFault("student", record.student, f"is not in this class. {remedy}")
    if field is Field.FILE:
        digest = next((a.digest for a in record.attempts if a.fingerprint == decision.files), "")
        names = list(record.book.files(digest))
        if names and not named_file(names, value):
            raise CellFault(
                field, value, f"is not one file of theirs. They have {first_few(names)}."
            )
