"""Marks for written answers: the rows that markers are shown, and the rows that they save.

Students who gave the same answer, and have the same mark for it, share one row in answers.csv and
in answers.html. The row's `version` has `answer=A.M`, where A is a digest of the answer and M of
its mark and comment. No student is named, so a saved row still fits after ids have changed.

answers.html adds `editor=` and `save=`. Each save has all of one marker's entries and a higher
number than the last, so an older save is ignored once a newer one has been read.
"""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from autograder.files import spreadsheet_text
from autograder.gradebook.records import ABOUT_AN_ANSWER, Decision, Field, scale_of
from autograder.gradebook.sheets import cells
from autograder.gradebook.sheets.cells import VERSION, CellFault, Merge, RowVersion
from autograder.gradebook.standings import why_in_doubt
from autograder.gradebook.store import Gradebook, Record
from autograder.model.assignment import Question
from autograder.model.results import points
from autograder.model.standing import Standing
from autograder.model.text import first_few
from autograder.tables import TableFile

ANSWERS_FILE = "answers.csv"

_FIELDS = {"mark": Field.ANSWER_MARK, "comment": Field.ANSWER_COMMENT}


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
    """0 for the question's first answer to arrive, 1 for the next, and so on. Answers are dealt
    to markers by this number, so a late answer moves no other answer to a different marker."""
    version: RowVersion
    mark_doubt: str = ""
    """Why the mark cannot stand as it is, such as a conflict between two markers."""
    comment_doubt: str = ""

    @property
    def needs_mark(self) -> bool:
        """Whether anyone's total depends on the mark. An excused student's, say, does not."""
        is_needed = any(not (s.excused or s.override_reason) for s in self.students)
        return is_needed and self.question.points > 0


@dataclass(frozen=True)
class AnswerSheet:
    """All that answers.csv and answers.html show."""

    groups: Sequence[AnswerGroup] = ()
    model_answers: Mapping[str, str] = field(default_factory=dict)
    gradebook: str = ""
    """The name under which a browser keeps a marker's entries for this class."""
    saves: Mapping[str, int] = field(default_factory=dict)
    """By marker, the number of the latest save that the gradebook has read."""


def answer_sheet(
    book: Gradebook, standings: Sequence[Standing], model_answers: Mapping[str, str]
) -> AnswerSheet:
    """Group the class's answers, and store in the gradebook the `turn` of each new one."""
    settings = book.settings
    groups: list[AnswerGroup] = []
    for question in book.assignment.questions:
        name = question.name
        next_turn = sum(known.startswith(f"{name} ") for known in settings.turns)
        by_key: dict[str, AnswerGroup] = {}
        for standing, fingerprint, text in _answers_to_show(book, name, standings):
            record = book.record(standing.student)
            answer = _answer_digest(record, fingerprint, name)
            turn = settings.turns.setdefault(f"{name} {answer}", next_turn)
            next_turn = max(next_turn, turn + 1)
            given = [record.in_force(f, fingerprint, name) for f in ABOUT_AN_ANSWER]
            key = f"{answer}.{_marks_digest(given)}"
            if key not in by_key:
                mark, comment = (cells.cell_of(record, decision) for decision in given)
                comment = cells.without_apostrophe(comment)
                doubts = [why_in_doubt(record, d) if d else "" for d in given]
                version = RowVersion(
                    book.version, {name: scale_of(question)}, words={"answer": key}
                )
                by_key[key] = AnswerGroup(question, text, [], mark, comment, turn, version, *doubts)
            by_key[key].students.append(standing)
        groups += sorted(by_key.values(), key=lambda group: group.turn)
    settings.identity = settings.identity or secrets.token_hex(8)
    return AnswerSheet(groups, model_answers, settings.identity, settings.saves)


def answers_rows(sheet: AnswerSheet, delimiter: str) -> Iterator[list[object]]:
    """Yield the headings of answers.csv, and then its rows."""
    headings = ["question", "answer", "mark", "out of", "comment", "model answer", "half"]
    yield [*headings, "students", VERSION]
    for group in sheet.groups:
        yield [
            group.question.name,
            spreadsheet_text(group.text or "(No answer was found. Look in the student's files.)"),
            group.mark,
            points(group.question.points).replace(".", "," if delimiter == ";" else "."),
            spreadsheet_text(group.comment),
            spreadsheet_text(sheet.model_answers.get(group.question.name, "")),
            group.turn % 2 + 1,
            spreadsheet_text(first_few([standing.student for standing in group.students], 20)),
            group.version,
        ]


def read_answers(merge: Merge, table: TableFile) -> int:
    """Enter what a marker's file says. Return how many rows are for answers that nobody gave."""
    book, unplaced = merge.book, 0
    writers: dict[str, dict[str, dict[str, str]]] = {}
    for row_number, row in table.under_headings(VERSION):
        entries = {_FIELDS[heading]: cell for heading, cell in row.items() if heading in _FIELDS}
        version = cells.read_version(row[VERSION])
        with merge.row(row_number):
            if not (version and version.answer and len(version.out_of) == 1):
                if any(entries.values()):
                    raise CellFault(VERSION, row[VERSION], "is not as written, so fits no answer.")
                continue
            editor, save = version.words.get("editor", ""), version.words.get("save", "")
            if save.isdecimal():
                if int(save) < book.settings.saves.get(editor, 0):
                    continue
                book.settings.saves[editor] = int(save)
            ((question, out_of),) = version.out_of.items()
            if question not in writers:
                writers[question] = _writers(book, question)
            students = writers[question].get(version.answer.partition(".")[0], {})
            blank = Decision("", Field.ANSWER_MARK, "", question, out_of=out_of, shared=True)
            if not students and any(entries.values()):
                unplaced += 1
                seen = book.decisions_seen(version.state)
                for column, cell in entries.items():
                    merge.check(replace(blank, field=column), cell, seen)
            for student, fingerprint in students.items():
                entry = replace(blank, student=student, files=fingerprint, editor=editor)
                _take_row(merge, entry, version, entries)
    return unplaced


def _writers(book: Gradebook, question: str) -> dict[str, dict[str, str]]:
    """Return, for each answer's digest, the students who gave it and their files' fingerprints."""
    writers: dict[str, dict[str, str]] = defaultdict(dict)
    for student, record in book.records.items():
        for fingerprint in (attempt.fingerprint for attempt in record.attempts):
            writers[_answer_digest(record, fingerprint, question)][student] = fingerprint
    return writers


def _take_row(merge: Merge, entry: Decision, version: RowVersion, row: Mapping[Field, str]) -> None:
    """Enter a row's mark and comment for one student, if that student was shown in this row."""
    record, seen = merge.book.record(entry.student), merge.book.decisions_seen(version.state)
    held = {f: record.history(f, entry.files, entry.question) for f in ABOUT_AN_ANSWER}
    shown = {column: cells.decision_at(history, seen) for column, history in held.items()}
    if seen is None and any(held.values()):
        return  # The row comes from another gradebook, so it replaces nothing in this one.
    if seen is not None and not version.answer.endswith(_marks_digest(list(shown.values()))):
        return  # This student had a different mark, and so was shown in a different row.
    for column, cell in row.items():
        merge.take(replace(entry, field=column), cell, shown[column], seen)


def share_marks(book: Gradebook, standings: Sequence[Standing]) -> None:
    """Copy an answer's mark and comment to the students who hand in the same answer later."""
    for question, column in product(book.assignment.questions, ABOUT_AN_ANSWER):
        given: dict[str, list[Decision]] = defaultdict(list)
        without: list[tuple[str, str, str]] = []
        for standing, fingerprint, _ in _answers_to_show(book, question.name, standings):
            record = book.record(standing.student)
            answer = _answer_digest(record, fingerprint, question.name)
            history = record.history(column, fingerprint, question.name)
            if not history:
                without.append((answer, standing.student, fingerprint))
            elif history[-1].shared:
                given[answer].append(history[-1])
        for answer, student, fingerprint in without:
            all_agree = len({(d.value, d.conflicts, d.out_of) for d in given[answer]}) == 1
            first = given[answer][0] if all_agree else None
            if first and first.value and not first.conflicts:
                source = f"the same answer from {first.student}"
                book.decide(replace(first, student=student, files=fingerprint, source=source))


def _answers_to_show(
    book: Gradebook, question: str, standings: Sequence[Standing]
) -> Iterator[tuple[Standing, str, str]]:
    """Yield each student who gets a row, the fingerprint of their files, and what they wrote.

    A blank answer gets 0 and no row. An answer that was not found needs a mark, so it gets a row,
    and keeps that row once it is marked.
    """
    for standing in standings:
        record = book.record(standing.student)
        fingerprint = record.fingerprint_of(standing.attempt)
        for answer in (answer for answer in standing.answers if answer.question == question):
            awaits_mark = answer.max_score > 0 and answer.score is None
            was_marked = record.in_force(Field.ANSWER_MARK, fingerprint, question)
            if awaits_mark or was_marked or record.answer(fingerprint, question):
                yield standing, fingerprint, answer.text


def _answer_digest(record: Record, fingerprint: str, question: str) -> str:
    """Return a digest of the answer or, if no answer was found, of the attempt's fingerprint."""
    return _digest(record.answer(fingerprint, question) or f"\0{fingerprint}")


def _marks_digest(given: Sequence[Decision | None]) -> str:
    """Return a digest that is equal for students who have the same mark and comment."""
    marks = [(d.value, d.conflicts, d.out_of) if d and d.fills_cell else None for d in given]
    return _digest(repr(marks))[:8]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
