"""Writes and reads adjustments.csv, the sheet with a row for each student.

Only what its editor changed is taken from it. A row or a column that is not there says nothing,
so deleting one, or the whole sheet, loses nothing.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from autograder.files import text_cell
from autograder.gradebook.attempts import latest_attempts
from autograder.gradebook.counted_attempt import Rules, current_summary, picked_attempt
from autograder.gradebook.records import (
    ABOUT_AN_ANSWER,
    ABOUT_FILES,
    Attempt,
    Decision,
    Field,
    Identity,
    Record,
    maximum_in,
    scale_of,
)
from autograder.gradebook.sheets.cells import (
    VERSION,
    CellFault,
    Merge,
    RowVersion,
    cell_fault,
    cell_of,
    decision_at,
    from_headings,
    read_version,
    refuse_faults,
)
from autograder.gradebook.standings import natural_order
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.standing import Standing, Status
from autograder.model.text import clipped, some
from autograder.tables import bare_id, csv_bytes, heading_key, loose_id, number

ADJUSTMENTS_FILE = "adjustments.csv"

_STUDENT, _NAME, _MARKED_ATTEMPT, _ATTEMPTS = "student", "name", "marked attempt", "attempts"
_FILLED_IN = (_STUDENT, _NAME, _MARKED_ATTEMPT, _ATTEMPTS, VERSION)
_BEFORE_MARKS = (Field.OVERRIDE, Field.REASON, Field.EXTENSION, Field.EXCUSED, Field.ATTEMPT)
_AFTER_MARKS = (Field.NOTES, Field.COMMENT, Field.ADJUST, Field.FILE)
_FIELDS = (*_BEFORE_MARKS, *_AFTER_MARKS)
_OF_QUESTION = re.compile(r"(?P<name>[\w ]+?) (?:\(out of (?P<most>[\d.,]+)\)|comment)")
_UNKNOWN_FILES = "unknown"

# A spreadsheet would round these ids or turn them into dates, so they get an apostrophe.
_FRAGILE_ID = re.compile(
    r"'.*|\d{12,}|\d+([-/.,:e]\d+)+|true|false"
    r"|(jan|feb|mar(ch)?|apr(il)?|may|june?|july?|aug|sept?|oct|nov|dec)-?\d{1,4}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Column:
    """A column of decisions."""

    field: Field
    question: str = ""
    maximum: float | None = None

    @property
    def heading(self) -> str:
        if self.field is Field.ANSWER_MARK:
            return f"{self.question} (out of {points(self.maximum or 0)})"
        return f"{self.question} comment" if self.question else self.field


@dataclass(frozen=True)
class _SavedRow:
    number: int
    filled_in: Mapping[str, str]
    """The cells that the kit fills in, by heading."""
    cells: Mapping[_Column, str]
    version: RowVersion | None

    @property
    def student(self) -> str:
        return self.filled_in.get(_STUDENT, "")

    @property
    def has_entries(self) -> bool:
        return any(self.cells.values())


def adjustments_csv(
    book: Gradebook, rules: Rules, standings: Sequence[Standing], delimiter: str
) -> bytes:
    """Return the sheet, with the decisions so far. Semicolons bring decimal commas with them."""
    assignment, state = rules.assignment, book.version
    marked = {standing.student: standing.attempt for standing in standings}
    students = {*marked, *filter(book.all_in_force, book.decisions)}
    numbers = Counter(loose_id(student) for student in students if student.isdecimal())
    columns = _columns(book, assignment)
    scales = {"": scale_of(assignment)} | {q.name: scale_of(q) for q in assignment.questions}

    def cell(record: Record, decision: Decision) -> str:
        if decision.field is Field.ATTEMPT and (picked := picked_attempt(book, record)):
            return str(picked.number)
        return cell_of(decision, record, assignment, delimiter == ";")

    def row(student: str) -> list[object]:
        record, counted = book.record(student), marked.get(student, 0)
        attempts = {attempt.number: attempt.fingerprint for attempt in record.attempts}
        files = attempts.get(counted, "")
        decisions: list[Decision | None] = [None] * len(columns)
        if student in book.decisions:
            decisions = [book.in_force(student, c.field, files, c.question) for c in columns]
        shows = tuple(decision.number for decision in decisions if decision)
        is_set_aside = any(
            d and d.sets_aside and not record.is_doubtful_excusal(d) for d in decisions
        )
        is_unmatched = record.is_unmatched or is_set_aside
        who = record.identity.roster_ids
        is_fragile = numbers[loose_id(student)] > 1 or _FRAGILE_ID.fullmatch(student)
        return [
            f"'{student}" if is_fragile else text_cell(student),
            text_cell(record.name),
            *(cell(record, decision) if decision else "" for decision in decisions),
            counted or "",
            " | ".join(_described(book, student, attempt, rules) for attempt in record.attempts),
            RowVersion(state, scales, attempts, counted, shows, who, is_unmatched),
        ]

    headings = [_STUDENT, _NAME, *(c.heading for c in columns), _MARKED_ATTEMPT, _ATTEMPTS, VERSION]
    return csv_bytes([headings, *map(row, sorted(students, key=natural_order))], delimiter)


def _columns(book: Gradebook, assignment: Assignment) -> list[_Column]:
    """Return the columns. A question that is gone keeps its columns while they hold anything."""
    questions = assignment.questions
    marks = {q.name: _Column(Field.ANSWER_MARK, q.name, q.points) for q in questions if q.points}
    comments = {q.name: _Column(Field.ANSWER_COMMENT, q.name) for q in questions}
    for old in chain.from_iterable(map(book.all_in_force, book.decisions)):
        if old.field is Field.ANSWER_MARK:
            maximum = maximum_in(old.out_of) if old.out_of else None
            marks.setdefault(old.question, _Column(old.field, old.question, maximum))
        elif old.field is Field.ANSWER_COMMENT:
            comments.setdefault(old.question, _Column(old.field, old.question))
    before, after = map(_Column, _BEFORE_MARKS), map(_Column, _AFTER_MARKS)
    return [*before, *marks.values(), *after, *comments.values()]


def _described(book: Gradebook, student: str, attempt: Attempt, rules: Rules) -> str:
    summary = current_summary(book, student, attempt, rules)
    if not (summary and summary.tasks):
        summary = current_summary(book, student, replace(attempt, confirmed=True), rules) or summary
    if summary and summary.tasks:
        outcome = f"{points(sum(task.score for task in summary.tasks))} from the checks"
    else:
        outcome = "needs attention" if attempt.problem or summary else "not marked"
    when = ""
    if attempt.submitted_at:
        when = f" at {attempt.submitted_at.isoformat(' ', 'minutes')}"
    elif attempt.origin.keys and len(book.record(student).attempts) > 1:
        # With no time to go by, staff tell attempts apart by where they came from.
        name, source = attempt.origin.keys[0], book.imports[attempt.first_import].source
        when = f" ({name} in {source})" if source else f" ({name})"
    return f"attempt {attempt.number}{when}: {outcome}"


def read_adjustments(merge: Merge, table: Sequence[Sequence[str]], place: str) -> None:
    """Enter what the sheet says, or raise `KitError` with its faults."""
    book = merge.book
    faults: list[str] = []
    chosen: dict[tuple[str, str], _SavedRow] = {}
    by_loose_id: dict[str, list[str]] = {}
    for student in book.records:
        by_loose_id.setdefault(loose_id(student), []).append(student)
    for row in _rows(book, merge.assignment, table, place):
        try:
            written = _written_id(row.student, by_loose_id)
            for student in _students_of(book, written, row.version):
                # Two rows that we wrote may be one person's by now, and then both are taken.
                is_ours = row.version or written in book.reported
                key = student, written if is_ours else student
                first = chosen.get(key)
                if first is None or not first.has_entries:
                    chosen[key] = row
                elif row.has_entries and row.cells != first.cells:
                    raise CellFault(f"student: is also in row {first.number}. Merge the two rows.")
        except CellFault as fault:
            if row.has_entries:
                faults.append(f"{place}, row {row.number}, column {fault}")
    for (student, written), row in chosen.items():
        try:
            if row.has_entries or student in book.decisions:
                _take_row(merge, book.record(student), written, row)
        except CellFault as fault:
            faults.append(f"{place}, row {row.number}, column {fault}")
    refuse_faults(faults)


def named_file(names: Sequence[str], cell: str) -> str | None:
    """Return the file that a `file` cell means: its whole path, or an ending that no other has."""
    fitting = [name for name in names if clipped(name, 200) == cell]
    fitting = fitting or [name for name in names if name.endswith(f"/{cell}")]
    return fitting[0] if len(fitting) == 1 else None


def _written_id(cell: str, by_loose_id: Mapping[str, Sequence[str]]) -> str:
    """Return the id that a `student` cell had before a spreadsheet dropped its zeros."""
    if not cell:
        raise CellFault("student: is empty. Enter the student's id, as in grades.csv.")
    for spelling in (cell.removeprefix("'"), cell, bare_id(cell)):
        alike = by_loose_id.get(loose_id(spelling), [])
        if sum(student.strip() == spelling for student in alike) > 1:
            raise CellFault(f"student: {cell} fits ids that differ only in spaces. Rename one.")
        if len(alike) > 1 and cell.isdecimal() and not cell.startswith("0"):
            raise CellFault(
                f"student: {cell} could be {' or '.join(alike)}, since spreadsheets drop leading "
                f"zeros. Write the whole id after an apostrophe, such as '{alike[0]}."
            )
        if spelling in alike or len(alike) == 1:
            return spelling if spelling in alike else alike[0]
    return cell.removeprefix("'")


def _students_of(book: Gradebook, written: str, version: RowVersion | None) -> list[str]:
    """Return the present id of the row's student, or of each member if the row was a group's."""
    if version is None and written in book.records:
        return [written]
    return book.owners.present_ids(written, version.identity if version else Identity()) or [
        written
    ]


def _take_row(merge: Merge, record: Record, written: str, row: _SavedRow) -> None:
    """Enter the row's changed cells. `written` is the id in the row, which may be a former one."""
    book, student = merge.book, record.student
    seen = book.decisions_seen(row.version.state) if row.version else None
    version = row.version or _guessed_version(book, record, row)
    in_row = _decisions_in_row(book, student, written, version)
    # These are the fingerprints of the attempt that the row showed, and of the one that will count.
    shown = counted = version.attempts.get(version.marked, "")
    taken = set()
    # The attempt comes first: whoever picks one means their other new entries for it.
    for column, cell in sorted(row.cells.items(), key=lambda c: c[0].field is not Field.ATTEMPT):
        field, question = column.field, column.question
        entry = Decision(student, field, "", question, shown if field in ABOUT_FILES else "")
        entry = replace(entry, out_of=version.out_of.get(question, ""), identity=version.identity)
        if field is Field.ATTEMPT:
            arrived = record.attempt(number(cell))
            picked = arrived.fingerprint if arrived else ""
            entry = replace(entry, picked=version.attempts.get(int(number(cell) or 0), picked))
        elif field is Field.EXCUSED:
            entry = replace(entry, sets_aside=_was_unmatched(book, record, version))
        elif column.maximum and not entry.out_of and not _is_current(column, merge.assignment):
            # The question has changed since, and only the heading says what the mark is out of.
            entry = replace(entry, out_of=f"{question}/{points(column.maximum)}/")
        elif field in ABOUT_FILES and field not in ABOUT_AN_ANSWER and counted != shown:
            # The row picks another attempt. A cell that was changed too is meant for that one.
            before = decision_at(book.history(student, field, shown, among=in_row), seen or 0)
            if cell and merge.value(entry, cell) != (before.value if before else ""):
                entry = replace(entry, files=counted)
        if decision := merge.take(entry, cell, seen, in_row):
            _check(book, record, version, decision)
            taken.add(field)
            if field is Field.ATTEMPT and decision.value:
                counted = decision.picked
    unexplained = book.value(student, Field.OVERRIDE) and not book.in_force(student, Field.REASON)
    if unexplained and taken & {Field.OVERRIDE, Field.REASON}:
        raise CellFault(f"{Field.REASON}: is empty. Say why the mark is overridden.")


def _decisions_in_row(
    book: Gradebook, student: str, written: str, version: RowVersion
) -> list[Decision]:
    """Return the decisions that the row showed or, if it does not say, all those under its id."""
    if version.shows is not None:
        return [book.log[str(number)] for number in version.shows if str(number) in book.log]
    made = book.decisions.get(student, ())
    return [decision for decision in made if loose_id(decision.student) == loose_id(written)]


def _was_unmatched(book: Gradebook, record: Record, version: RowVersion) -> bool:
    """Whether the row's editor saw it as work that has no owner."""
    if version.shows is not None:
        return version.is_unmatched
    reported = book.reported.get(record.student)
    return record.is_unmatched and not (reported and reported.status is Status.GRADED)


def _guessed_version(book: Gradebook, record: Record, row: _SavedRow) -> RowVersion:
    """Return what the editor of a row with no version had in view, as far as can be told."""
    reported = book.reported.get(row.student.removeprefix("'")) or book.reported.get(record.student)
    attempts = {attempt.number: attempt.fingerprint for attempt in record.attempts}
    if row.filled_in.get(_ATTEMPTS) and not reported:
        # Another gradebook wrote the row, and numbered the attempts in its own way.
        numbers = re.findall(r"(?:^|\| )attempt (\d+)", row.filled_in[_ATTEMPTS])
        attempts = dict.fromkeys(map(int, numbers), _UNKNOWN_FILES)
    marked = int(number(row.filled_in.get(_MARKED_ATTEMPT, "")) or 0)
    if not marked and reported:
        marked = reported.attempt
    if not marked and record.attempts:
        marked = latest_attempts(record.attempts)[-1].number
    return RowVersion("", {}, {marked: _UNKNOWN_FILES, **attempts} if marked else attempts, marked)


def _check(book: Gradebook, record: Record, version: RowVersion, decision: Decision) -> None:
    """Raise `CellFault` if a new decision makes no sense for this student."""
    field, value = decision.field, decision.value
    if not value:
        return
    if field is Field.ATTEMPT and int(value) not in version.attempts and not decision.picked:
        known = ", ".join(str(attempt.number) for attempt in record.attempts)
        remedy = f"Write one of {known}, or empty" if known else "Empty"
        raise cell_fault(field, value, f"is not an attempt of this student. {remedy} the cell.")
    if field is Field.ANSWER_MARK and not decision.files:
        raise CellFault(
            f"{decision.question}: this student has no answer to mark. Empty the cell, "
            "and use `override` if they are to have a mark."
        )
    if field in (Field.OVERRIDE, Field.ADJUST) and not (record.listed or version.attempts):
        raise CellFault(
            f"student: {clipped(record.student, 40)!r} is not in this class. Copy the id from "
            "grades.csv, or add the student with --roster."
        )
    if field is Field.FILE:
        digest = next((a.digest for a in record.attempts if a.fingerprint == decision.files), "")
        names = list(book.files(digest))
        if names and not named_file(names, value):
            raise cell_fault(field, value, f"is not one file of theirs. They have {some(names)}.")


def _rows(
    book: Gradebook, assignment: Assignment, table: Sequence[Sequence[str]], place: str
) -> Iterator[_SavedRow]:
    rows = from_headings(table, _STUDENT, place)
    top, titles = next(rows)
    asked = [d.question for made in book.decisions.values() for d in made if d.question]
    names = {heading_key(name): name for name in (*asked, *(q.name for q in assignment.questions))}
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
                    f"Move it to one of: {', '.join(_FIELDS)}, or a question's column."
                )
        pairs = list(zip_longest(columns, row[: len(columns)], fillvalue=""))
        filled_in = {column: cell for column, cell in pairs if isinstance(column, str)}
        cells = {column: cell for column, cell in pairs if isinstance(column, _Column)}
        yield _SavedRow(position, filled_in, cells, read_version(filled_in.get(VERSION, "")))


def _column(title: str, questions: Mapping[str, str]) -> _Column | str | None:
    """Return a column of decisions, the heading of one that we fill in, or None if unknown."""
    key = heading_key(title)
    if key in _FIELDS:
        return _Column(Field(key))
    if key in _FILLED_IN:
        return key
    if key in questions:
        return _Column(Field.ANSWER_MARK, questions[key])
    match = _OF_QUESTION.fullmatch(key)
    if match and match["most"]:
        question = questions.get(match["name"], match["name"].replace(" ", "_"))
        return _Column(Field.ANSWER_MARK, question, number(match["most"]))
    if match and match["name"] in questions:
        return _Column(Field.ANSWER_COMMENT, questions[match["name"]])
    return None


def _is_current(column: _Column, assignment: Assignment) -> bool:
    """Whether a column of marks has the name and the points that its question has now."""
    return any(
        (q.name, q.points) == (column.question, column.maximum) for q in assignment.questions
    )
