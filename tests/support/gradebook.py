"""A small assignment, and a marker that needs no worker."""

import csv
import io
from dataclasses import dataclass, replace
from datetime import datetime

from autograder.gradebook.imports import add_import, save_submission
from autograder.gradebook.records import Import
from autograder.gradebook.standings import attempts_to_mark, standings
from autograder.gradebook.store import now
from autograder.model.assignment import Assignment, LatePolicy, Question, Task
from autograder.model.marking import Confinement, ConfinementPolicy, Feedback, Marking
from autograder.model.results import CheckResult, TaskResult, Verdict
from autograder.model.submission import HandedInFile, Origin, Submission


@dataclass(frozen=True)
class Rules:
    """What a run is given, apart from the work."""

    assignment: Assignment
    checks: str
    missing_zero: bool = False

    def apply_to(self, book):
        book.assignment, book.checks = self.assignment, self.checks
        book.settings.missing_zero = self.missing_zero


DUE = datetime.fromisoformat("2027-03-04T23:59:00-05:00")
SUMS = Assignment("sums", "Sums", (Task("add", 20),))
RULES = Rules(SUMS, "checks")
LATE = replace(RULES, assignment=replace(SUMS, late=LatePolicy(DUE, 10)))
WRITTEN = replace(RULES, assignment=replace(SUMS, questions=(Question("why", "Why?", 3),)))


def work(student, text="20", **fields):
    """A submission whose text is its score, then its written answer."""
    return Submission(student, files=(HandedInFile("sums.py", text.encode),), **fields)


def email(student, text="20"):
    """Work that staff grade by itself, so that it counts even if it earns less."""
    return work(student, text, origin=Origin((student,), filed_by_hand=True, alone=True))


def marking(text, confinement=Confinement.LANDLOCK):
    score, _, answer = text.partition(" ")
    check = CheckResult("It adds.", Verdict.PASSED if score == "20" else Verdict.FAILED)
    task = TaskResult("add", "add", float(score), 20, (check,))
    feedback = Feedback("sums.py", text, (task,), answers={"why": answer})
    return Marking(feedback, confinement=confinement)


def import_batch(book, submissions, roster=None):
    found = tuple(save_submission(book, submission) for submission in submissions)
    add_import(book, Import(0, now(), found, roster and tuple(roster)))


def graded(book, *submissions, rules=RULES, roster=None):
    rules.apply_to(book)
    import_batch(book, submissions, roster)
    for record, attempt in list(attempts_to_mark(book, ConfinementPolicy.REQUIRED)):
        (content,) = book.files(attempt.digest).values()
        record.save_marking(attempt, marking(content.decode()))
    return {standing.student: standing for standing in standings(book)}


def scores(standings):
    return {student: standing.score for student, standing in standings.items()}


def read_rows(path):
    text = path.read_bytes().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def write_rows(path, rows):
    rows = list(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def sheet_rows(folder):
    return {row["student"]: row for row in read_rows(folder / "adjustments.csv")}


def edit_sheet(folder, student, cells, rows=None):
    """Edit the sheet as it is now or, with `rows`, as someone opened it earlier."""
    rows = rows or sheet_rows(folder)
    rows[student] |= cells
    write_rows(folder / "adjustments.csv", rows.values())
