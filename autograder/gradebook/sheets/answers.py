"""Marks for written answers: the rows that markers are shown, and the rows that they save.

Students who gave the same answer share one row, in answers.csv and in answers.html. Each row's
`version` cell names the answer by a digest, so a saved row still fits after ids have changed.

The page saves all of one marker's entries each time, and numbers its saves. So only a marker's
highest number is read, in whatever order the files were copied.
"""

import dataclasses
import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from autograder.files import text_cell
from autograder.gradebook.records import ABOUT_AN_ANSWER, Decision, Field, scale_of
from autograder.gradebook.sheets.cells import (
    CHECK,
    VERSION,
    CellFault,
    Merge,
    RowVersion,
    cell_of,
    decision_at,
    from_headings,
    read_version,
    refuse_faults,
    without_apostrophe,
)
from autograder.gradebook.standings import counted_fingerprint, why_in_doubt
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Assignment, Question
from autograder.model.results import points
from autograder.model.standing import Standing
from autograder.model.text import some
from autograder.tables import csv_bytes, heading_key

ANSWERS_FILE = "answers.csv"

_HEADINGS = {Field.ANSWER_MARK: "mark", Field.ANSWER_COMMENT: "comment"}
_MOST_STUDENTS_NAMED = 20
_NOT_FOUND = "(No answer was found. Look in the student's files.)"


@dataclass(frozen=True)
class AnswerGroup:
    """The students who gave the same answer to a question, and have the same mark for it."""

    question: Question
    text: str
    """Empty if no answer was found in work that may hold one."""
    students: list[Standing]
    mark: str
    """The mark as a cell spells it, such as `1,5` or `[check] 2 or 3`."""
    comment: str
    turn: int
    """0 for the question's first answer to arrive, 1 for the next, and so on. Markers take the
    answers in turn, so one that arrives late moves none of the others to another marker."""
    version: RowVersion
    mark_doubt: str = ""
    """Why the mark cannot stand as it is, such as a conflict between two markers."""
    comment_doubt: str = ""

    @property
    def needs_mark(self) -> bool:
        """Whether anyone's total depends on the mark. An excused student's, say, does not."""
        counts = any(not (s.excused or s.override_reason) for s in self.students)
        return counts and self.question.points > 0


@dataclass(frozen=True)
class AnswerSheet:
    """All that answers.csv and answers.html show."""

    groups: Sequence[AnswerGroup] = ()
    model_answers: Mapping[str, str] = dataclasses.field(default_factory=dict)
    gradebook: str = ""
    """The name under which a browser keeps a marker's entries for this class."""
    saves: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """By marker, the number of the latest save that the gradebook has read."""


@dataclass(frozen=True)
class AnswerRow:
    """One row of a file that a marker saved."""

    question: str
    version: RowVersion
    cells: Mapping[Field, str]


def answer_sheet(
    book: Gradebook,
    assignment: Assignment,
    standings: Sequence[Standing],
    model_answers: Mapping[str, str],
    decimal_comma: bool,
) -> AnswerSheet:
    """Group the class's answers, and store in the gradebook the `turn` of each new one."""
    if not assignment.questions:
        return AnswerSheet()
    groups: list[AnswerGroup] = []
    all_turns = dict(book.settings.turns)
    for question in assignment.questions:
        prefix = f"{question.name} "
        next_turn = sum(name.startswith(prefix) for name in all_turns)
        by_key: dict[str, AnswerGroup] = {}
        for standing, files, text in _answers_to_show(book, question, standings):
            student, record = standing.student, book.record(standing.student)
            answer = _answer_digest(book, student, files, question.name)
            if prefix + answer not in all_turns:
                all_turns[prefix + answer] = next_turn
                next_turn += 1
            given = [book.in_force(student, f, files, question.name) for f in ABOUT_AN_ANSWER]
            key = f"{answer}.{_marks_digest(given)}"
            if key not in by_key:
                mark, comment = (cell_of(d, record, assignment, decimal_comma) for d in given)
                doubts = [why_in_doubt(d, record, assignment) if d else "" for d in given]
                version = RowVersion(book.version, {question.name: scale_of(question)}, answer=key)
                turn = all_turns[prefix + answer]
                by_key[key] = AnswerGroup(
                    question, text, [], mark, without_apostrophe(comment), turn, version, *doubts
                )
            by_key[key].students.append(standing)
        groups += sorted(by_key.values(), key=lambda group: group.turn)
    identity = book.settings.identity or secrets.token_hex(8)
    book.settings = replace(book.settings, identity=identity, turns=all_turns)
    return AnswerSheet(groups, model_answers, identity, book.settings.saves)


def answers_csv(sheet: AnswerSheet, delimiter: str) -> bytes:
    headings = ["question", "answer", "mark", "out of", "comment", "model answer", "half"]
    rows = (
        [
            group.question.name,
            text_cell(group.text or _NOT_FOUND),
            group.mark,
            points(group.question.points).replace(".", "," if delimiter == ";" else "."),
            text_cell(group.comment),
            text_cell(sheet.model_answers.get(group.question.name, "")),
            group.turn % 2 + 1,
            text_cell(some([s.student for s in group.students], _MOST_STUDENTS_NAMED)),
            group.version,
        ]
        for group in sheet.groups
    )
    return csv_bytes([[*headings, "students", VERSION], *rows], delimiter)


def read_answers(merge: Merge, table: Sequence[Sequence[str]], place: str) -> list[AnswerRow]:
    """Return a saved file's rows, or raise `KitError`. They are entered once work is marked."""
    rows = from_headings(table, VERSION, place)
    headings = [heading_key(title) for title in next(rows)[1]]
    found, faults = [], []
    for position, row in rows:
        named = dict.fromkeys(headings, "") | dict(zip(headings, row, strict=False))
        cells = {field: named[title] for field, title in _HEADINGS.items() if title in named}
        version = read_version(named[VERSION])
        try:
            if version and version.answer and len(version.out_of) == 1:
                ((question, out_of),) = version.out_of.items()
                mark = cells.get(Field.ANSWER_MARK, "")
                entry = Decision("", Field.ANSWER_MARK, "", question, out_of=out_of)
                if not mark.startswith(CHECK):
                    merge.check_range(replace(entry, value=merge.value(entry, mark)))
                found.append(AnswerRow(question, version, cells))
            elif any(cells.values()):
                raise CellFault(f"{VERSION}: is not as it was written, so the row fits no answer.")
        except CellFault as fault:
            faults.append(f"{place}, row {position}, column {fault}")
    refuse_faults(faults)
    return found


def enter_sheets(book: Gradebook, saved: Sequence[tuple[Merge, Sequence[AnswerRow]]]) -> list[str]:
    """Enter the rows of each saved file, and return notes for staff."""
    if not saved:
        return []
    latest = dict(book.settings.saves)
    for version in (row.version for _, rows in saved for row in rows if row.version.save):
        latest[version.editor] = max(version.save, latest.get(version.editor, 0))
    book.settings = replace(book.settings, saves=latest)

    # For each question and answer: the students who gave it, and their files' fingerprints.
    writers: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    questions = {row.question for _, rows in saved for row in rows}
    for student, record in book.records.items():
        for attempt, question in product(record.attempts, questions):
            answer = _answer_digest(book, student, attempt.fingerprint, question)
            writers[question, answer][student] = attempt.fingerprint

    notes = []
    for merge, rows in saved:
        unplaced = 0
        for row in rows:
            if row.version.save < latest.get(row.version.editor, 0):
                continue  # A later save by the same marker replaces this one.
            students = writers[row.question, row.version.answer.partition(".")[0]]
            if not students and any(row.cells.values()):
                unplaced += 1
            for student, files in students.items():
                _enter_row(merge, row, student, files)
        if unplaced:
            notes.append(
                f"{merge.source} marks answers that nobody here has given ({unplaced:,}). "
                "They are left out."
            )
    return notes


def _enter_row(merge: Merge, row: AnswerRow, student: str, files: str) -> None:
    """Give a row's cells to one student who wrote its answer, unless they were in another row."""
    book, version, question = merge.book, row.version, row.question
    seen = book.decisions_seen(version.state)
    histories = {f: book.history(student, f, files, question) for f in ABOUT_AN_ANSWER}
    if seen is None:
        if any(histories.values()):
            return  # The row comes from another gradebook, so it replaces nothing in this one.
    else:
        marks_then = [decision_at(history, seen) for history in histories.values()]
        if not version.answer.endswith(_marks_digest(marks_then)):
            return  # This student had a different mark, and so was shown in a different row.
    for field, cell in row.cells.items():
        entry = Decision(student, field, "", question, files, version.out_of[question])
        entry = replace(entry, shared=True, editor=version.editor)
        if not (field is Field.ANSWER_MARK and cell.startswith(CHECK)):
            merge.take(entry, cell, seen)


def share_marks(book: Gradebook, assignment: Assignment, standings: Sequence[Standing]) -> None:
    """Pass an answer's mark and comment on to those who hand in the same answer later."""
    for question in assignment.questions:
        writers: dict[str, dict[str, str]] = defaultdict(dict)
        for standing, files, _ in _answers_to_show(book, question, standings):
            answer = _answer_digest(book, standing.student, files, question.name)
            writers[answer][standing.student] = files
        for files_by_student, field in product(writers.values(), ABOUT_AN_ANSWER):
            if len(files_by_student) > 1:
                _share(book, files_by_student, field, question.name)


def _share(book: Gradebook, files: Mapping[str, str], field: Field, question: str) -> None:
    """Copy the mark or comment to those who never had one, if all who have one agree.

    `files` maps each student who gave the answer to the fingerprint of their files.
    """
    histories = {s: book.history(s, field, files[s], question) for s in files}
    given = [history[-1] for history in histories.values() if history and history[-1].shared]
    all_agree = len({_marks_digest([decision]) for decision in given}) == 1
    if not all_agree or given[0].conflicts or not given[0].value:
        return
    shared = replace(given[0], source=f"the same answer from {given[0].student}")
    for student, history in histories.items():
        if not history:
            book.decide(replace(shared, student=student, files=files[student]))


def _answers_to_show(
    book: Gradebook, question: Question, standings: Sequence[Standing]
) -> Iterator[tuple[Standing, str, str]]:
    """Yield each student who gets a row, the fingerprint of their files, and what they wrote.

    An answer that was left blank earns 0 unseen. One that was not found needs a mark, so it gets
    a row, and keeps that row once it is marked.
    """
    for standing in standings:
        for answer in standing.answers:
            if answer.question != question.name:
                continue
            student = standing.student
            files = counted_fingerprint(book.record(student), standing)
            awaits_mark = answer.max_score > 0 and answer.score is None
            is_written = book.answer(student, files, question.name)
            was_marked = book.in_force(student, Field.ANSWER_MARK, files, question.name)
            if is_written or awaits_mark or was_marked:
                yield standing, files, answer.text


def _answer_digest(book: Gradebook, student: str, files: str, question: str) -> str:
    """Name an answer by its words and pictures or, if none was found, by the files to look in."""
    return _digest(book.answer(student, files, question) or f"\0{files}")


def _marks_digest(given: Sequence[Decision | None]) -> str:
    """Return a digest that is equal for students who have the same mark and comment."""
    cells = [(d.value, d.conflicts, d.out_of) if d and d.fills_cell else None for d in given]
    return _digest(repr(cells))[:8]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
