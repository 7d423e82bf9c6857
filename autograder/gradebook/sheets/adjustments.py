"""Writes and reads adjustments.csv, the sheet with a row for each student.

Only what its editor changed is taken from it. A row or a column that is not there says nothing,
so deleting one, or the whole sheet, loses nothing.

A row's `version` has three words of its own. `shows` lists the numbers of the decisions in the
row, `who` is `Identity.roster_ids`, and `unmatched` says that the row is for work with no owner.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from autograder.files import text_cell
from autograder.gradebook.attempts import Attempt, latest_attempts
from autograder.gradebook.owners import Person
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
from autograder.gradebook.standings import natural_order, picked_attempt
from autograder.gradebook.store import Gradebook
from autograder.model.results import points
from autograder.model.standing import Standing
from autograder.model.text import clipped, some
from autograder.tables import TableFile, bare_id, heading_key, loose_id, number

ADJUSTMENTS_FILE = "adjustments.csv"

_FIRST, _LAST = ("student", "name"), ("marked attempt", "attempts", VERSION)
"""The kit fills in these columns, on either side of the decisions."""
_BEFORE_MARKS = (Field.OVERRIDE, Field.REASON, Field.EXTENSION, Field.EXCUSED, Field.ATTEMPT)
_AFTER_MARKS = (Field.NOTES, Field.COMMENT, Field.ADJUST, Field.FILE)
_OF_QUESTION = re.compile(r"(?P<name>.+?)( \(out of (?P<most>[\d.,]+)\)|(?P<comment> comment))?")

# A spreadsheet would round these ids or turn them into dates, so they get an apostrophe.
_FRAGILE_ID = re.compile(
    r"'.*|\d{12,}|\d+([-/.,:e]\d+)+|true|false"
    r"|(jan|feb|mar(ch)?|apr(il)?|may|june?|july?|aug|sept?|oct|nov|dec)-?\d{1,4}",
    re.IGNORECASE,
)


class _Column(NamedTuple):
    """A column of decisions."""

    field: Field
    question: str = ""
    maximum: float | None = None

    @property
    def heading(self) -> str:
        if self.field is Field.ANSWER_MARK:
            return f"{self.question} (out of {points(self.maximum or 0)})"
        return f"{self.question} comment" if self.question else self.field


def adjustments_rows(book: Gradebook, standings: Sequence[Standing]) -> Iterator[list[object]]:
    """Yield the headings, and then each student's row with the decisions so far."""
    columns, scales = _columns(book), scales_of(book.assignment)
    yield [*_FIRST, *(column.heading for column in columns), *_LAST]
    marked = {standing.student: standing.attempt for standing in standings}
    students = {*marked, *filter(book.all_in_force, book.decisions)}
    numbers = Counter(loose_id(student) for student in students if student.isdecimal())
    for student in sorted(students, key=natural_order):
        person, counted = book.person(student), marked.get(student, 0)
        files = person.fingerprint_of(counted)
        decisions = [book.in_force(student, c.field, files, c.question) for c in columns]
        is_set_aside = any(d and d.sets_aside for d in decisions) and book.is_excused(student)
        words = {
            "shows": ".".join(str(decision.number) for decision in decisions if decision) or "0",
            "who": person.identity.roster_ids,
            "unmatched": "yes" if person.is_unmatched or is_set_aside else "",
        }
        attempts = {attempt.number: attempt.fingerprint for attempt in person.attempts}
        is_fragile = numbers[loose_id(student)] > 1 or _FRAGILE_ID.fullmatch(student)
        yield [
            f"'{student}" if is_fragile else text_cell(student),
            text_cell(person.name),
            *(_cell(book, person, decision) for decision in decisions),
            counted or "",
            " | ".join(_described(book, person, attempt) for attempt in person.attempts),
            RowVersion(book.version, scales, attempts, counted, words),
        ]


def _columns(book: Gradebook) -> list[_Column]:
    """Return the columns. A question that is gone keeps its columns while they hold anything."""
    questions = book.assignment.questions
    marks = {q.name: _Column(Field.ANSWER_MARK, q.name, q.points) for q in questions if q.points}
    comments = {q.name: _Column(Field.ANSWER_COMMENT, q.name) for q in questions}
    for student in book.decisions:
        for old in book.all_in_force(student):
            maximum = maximum_in(old.out_of) if old.out_of else None
            if old.question:
                columns = marks if old.field is Field.ANSWER_MARK else comments
                columns.setdefault(old.question, _Column(old.field, old.question, maximum))
    before, after = map(_Column, _BEFORE_MARKS), map(_Column, _AFTER_MARKS)
    return [*before, *marks.values(), *after, *comments.values()]


def _cell(book: Gradebook, person: Person, decision: Decision | None) -> str:
    if (
        decision
        and decision.field is Field.ATTEMPT
        and (picked := picked_attempt(person, decision))
    ):
        return str(picked.number)
    return cells.cell_of(book, person.student, decision)


def _described(book: Gradebook, person: Person, attempt: Attempt) -> str:
    """Describe an attempt, as in `attempt 2 at 2027-03-04 21:07-05:00: 18 from the checks`."""
    summary = book.summary(person.student, attempt.fingerprint)
    if not (summary and summary.marked_with.startswith(book.checks)):
        outcome = "needs attention" if attempt.problem else "not marked"
    elif summary.tasks:
        outcome = f"{points(sum(task.score for task in summary.tasks))} from the checks"
    else:
        outcome = "needs attention"
    when = ""
    if attempt.submitted_at:
        when = f" at {attempt.submitted_at.isoformat(' ', 'minutes')}"
    elif attempt.origin.keys and len(person.attempts) > 1:
        # With no time to go by, staff tell attempts apart by where they came from.
        source = book.imports[attempt.first_import].source or "a download"
        when = f" ({attempt.origin.keys[0]} in {source})"
    return f"attempt {attempt.number}{when}: {outcome}"


def read_adjustments(merge: Merge, table: TableFile) -> None:
    """Enter what the sheet says."""
    book = merge.book
    by_loose_id = defaultdict(list)
    for student in book.people:
        by_loose_id[loose_id(student)].append(student)
    asked = [d.question for d in book.log.values()] + [q.name for q in book.assignment.questions]
    questions = {heading_key(question): question for question in asked}

    # Staff may have added a row for a student who has one. Then the row with entries is taken.
    chosen: dict[str, tuple[int, dict[str, str], dict[_Column, str]]] = {}
    for row_number, row in table.under_headings("student"):
        with merge.row(row_number):
            entries = _entries(row, questions)
            written = _written_id(row["student"], by_loose_id, any(entries.values()))
            first_number, _, first = chosen.get(written, (0, {}, {}))
            if not any(first.values()):
                chosen[written] = row_number, row, entries
            elif any(entries.values()) and entries != first:
                raise CellFault(
                    "student", written, f"is also in row {first_number}. Merge the two."
                )

    for written, (row_number, row, entries) in chosen.items():
        version = cells.read_version(row.get(VERSION, ""))
        students = [written]
        if version or written not in book.people:
            students = book.owners.present_ids(written, _identity(version))
        for student in students:
            if written and (any(entries.values()) or student in book.decisions):
                in_view = version or _guessed_version(book, student, written, row)
                with merge.row(row_number):
                    _take_row(merge, book.person(student), written, in_view, entries)


def named_file(names: Sequence[str], cell: str) -> str | None:
    """Return the file that a `file` cell means: its whole path, or an ending that no other has."""
    fitting = [name for name in names if clipped(name, 200) == cell]
    fitting = fitting or [name for name in names if name.endswith(f"/{cell}")]
    return fitting[0] if len(fitting) == 1 else None


def _entries(row: Mapping[str, str], questions: Mapping[str, str]) -> dict[_Column, str]:
    """Return the row's cells for decisions. `questions` has each name under its `heading_key`."""
    entries = {}
    for heading, cell in row.items():
        parts = _OF_QUESTION.fullmatch(heading)
        if heading in (*_BEFORE_MARKS, *_AFTER_MARKS):
            entries[_Column(Field(heading))] = cell
        elif heading in (*_FIRST, *_LAST):
            continue
        elif parts and (parts["name"] in questions or parts["most"]):
            field = Field.ANSWER_COMMENT if parts["comment"] else Field.ANSWER_MARK
            question = questions.get(parts["name"], parts["name"].replace(" ", "_"))
            entries[_Column(field, question, number(parts["most"] or ""))] = cell
        elif cell:
            cause = "is in a column that the gradebook does not keep. Move it, to `notes` say."
            raise CellFault(clipped(heading, 40), cell, cause)
    return entries


def _written_id(cell: str, by_loose_id: Mapping[str, Sequence[str]], has_entries: bool) -> str:
    """Return the id that a `student` cell had before a spreadsheet dropped its zeros.

    A row whose id is unclear is refused if it has entries, and is otherwise nobody's.
    """
    if not cell and has_entries:
        raise CellFault("student", cell, "is empty. Enter the student's id, as in grades.csv.")
    may_have_lost_zeros = cell.isdecimal() and not cell.startswith("0")
    for spelling in (cell.removeprefix("'"), cell, bare_id(cell)):
        alike = by_loose_id.get(loose_id(spelling), [])
        exact = [student for student in alike if student.strip() == spelling]
        if len(alike) == 1 or (len(exact) == 1 and not may_have_lost_zeros):
            return (exact or alike)[0]
        if alike and has_entries:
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


def _guessed_version(
    book: Gradebook, student: str, written: str, row: Mapping[str, str]
) -> RowVersion:
    """Return what the editor of a row with no version had in view, as far as can be told."""
    person, reported = (
        book.person(student),
        book.reported.get(written) or book.reported.get(student),
    )
    attempts = {attempt.number: attempt.fingerprint for attempt in person.attempts}
    if row.get("attempts") and not reported:
        # Another gradebook wrote the row, and numbered the attempts in its own way.
        numbers = re.findall(r"(?:^|\| )attempt (\d{1,9})", row["attempts"])
        attempts = dict.fromkeys(map(int, numbers), "unknown")
    marked = int(number(row.get("marked attempt", "")) or (reported.attempt if reported else 0))
    if not marked and person.attempts:
        marked = latest_attempts(person.attempts)[-1].number
    return RowVersion("", {}, attempts, marked)


def _take_row(
    merge: Merge, person: Person, written: str, version: RowVersion, entries: Mapping[_Column, str]
) -> None:
    """Enter the row's changed cells. `written` is the id in the row, which may be a former one."""
    book, student = merge.book, person.student
    seen = book.decisions_seen(version.state)
    # These are the fingerprints of the attempt that the row showed, and of the one that will count.
    in_view = counted = version.attempts.get(version.marked, "")
    taken = set()
    # The attempt comes first: whoever picks one means their other new entries for it.
    for column in sorted(entries, key=lambda column: column.field is not Field.ATTEMPT):
        field, question, cell = column.field, column.question, entries[column]
        entry = Decision(student, field, "", question, in_view if field in ABOUT_FILES else "")
        entry = replace(entry, out_of=_scale(book, version, column), identity=_identity(version))
        shown = cells.decision_at(_shown_in_cell(book, entry, written, version), seen)
        if field is Field.ATTEMPT:
            picked = int(number(cell) or 0)
            entry = replace(
                entry, picked=version.attempts.get(picked, person.fingerprint_of(picked))
            )
        elif field is Field.EXCUSED:
            entry = replace(entry, sets_aside=_was_unmatched(book, person, version))
        elif field in ABOUT_FILES and not question and counted != in_view:
            # The row picks another attempt. A cell that was changed too is meant for that one.
            unchanged = shown.value if shown else ""
            if merge.value(entry, cell) not in ("", unchanged):
                entry, shown = replace(entry, files=counted), None
        if decision := merge.take(entry, cell, shown, seen):
            _check(book, person, version, decision)
            taken.add(field)
            if field is Field.ATTEMPT and decision.value:
                counted = decision.picked
    unexplained = book.value(student, Field.OVERRIDE) and not book.in_force(student, Field.REASON)
    if unexplained and taken & {Field.OVERRIDE, Field.REASON}:
        raise CellFault(Field.REASON, "", "is empty. Say why the mark is overridden.")


def _scale(book: Gradebook, version: RowVersion, column: _Column) -> str:
    """Return what the column was out of, by the row's version or else by a changed heading."""
    now = scales_of(book.assignment).get(column.question)
    if column.question in version.out_of:
        return version.out_of[column.question]
    if column.maximum and not (now and maximum_in(now) == column.maximum):
        return f"{column.question}/{points(column.maximum)}/"
    return ""


def _was_unmatched(book: Gradebook, person: Person, version: RowVersion) -> bool:
    """Whether the row's editor saw it as work that has no owner."""
    if "shows" in version.words:
        return "unmatched" in version.words
    reported = book.reported.get(person.student)
    return person.is_unmatched and not (reported and reported.score is not None)


def _shown_in_cell(
    book: Gradebook, entry: Decision, written: str, version: RowVersion
) -> list[Decision]:
    """Return the decisions that the cell may have shown. A student's other ids had other rows."""
    if "shows" in version.words:
        in_row = filter(None, map(book.log.get, version.words["shows"].split(".")))
        return [d for d in in_row if (d.field, d.question) == (entry.field, entry.question)]
    history = book.history(entry.student, entry.field, entry.files, entry.question)
    return [decision for decision in history if loose_id(decision.student) == loose_id(written)]


def _check(book: Gradebook, person: Person, version: RowVersion, decision: Decision) -> None:
    """Raise `CellFault` if a new decision makes no sense for this student."""
    field, value = decision.field, decision.value
    if not value:
        return
    if field is Field.ATTEMPT and int(value) not in version.attempts and not decision.picked:
        raise CellFault(field, value, "is not an attempt of this student. See `attempts`.")
    if field is Field.ANSWER_MARK and not decision.files:
        cause = "is for a student with no answer to mark. Empty the cell, or use `override`."
        raise CellFault(decision.question, value, cause)
    is_in_class = person.student in book.people or version.attempts
    if field in (Field.OVERRIDE, Field.ADJUST) and not is_in_class:
        remedy = "Copy the id from grades.csv, or add the student with --roster."
        raise CellFault("student", person.student, f"is not in this class. {remedy}")
    if field is Field.FILE:
        digest = next((a.digest for a in person.attempts if a.fingerprint == decision.files), "")
        names = list(book.files(digest))
        if names and not named_file(names, value):
            raise CellFault(field, value, f"is not one file of theirs. They have {some(names)}.")
