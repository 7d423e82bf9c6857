"""Adds a download to what the gradebook already holds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Protocol

from autograder.gradebook.records import Attempt, Record, with_arrivals, without_doubts
from autograder.gradebook.store import Gradebook
from autograder.intake.archive import contents
from autograder.model import NeedsAttention, Submission
from autograder.student.text import printable


class RosterEntry(Protocol):
    @property
    def student(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def excused(self) -> bool: ...


def import_batch(
    book: Gradebook, submissions: Sequence[Submission], roster: Iterable[RosterEntry] | None
) -> None:
    """Record a batch. Students who are not in it keep all that they have."""
    _drop_settled_doubts(book, submissions)
    by_student: dict[str, list[Submission]] = defaultdict(list)
    for submission in submissions:
        by_student[printable(submission.student)].append(submission)
    for student, theirs in by_student.items():
        record = book.records.get(student) or Record(student)
        arrivals = [_attempt(book, submission, roster is not None) for submission in theirs]
        record = with_arrivals(record, arrivals)
        # A roster spells a name properly; a file name often does not.
        if not (record.on_roster and record.name):
            record = replace(record, name=max(s.name for s in theirs) or record.name)
        book.save(record)
    for entry in roster or ():
        student = printable(entry.student)
        record = book.records.get(student) or Record(student)
        name = entry.name or record.name
        book.save(replace(record, name=name, on_roster=True, excused_in_lms=entry.excused))


def _attempt(book: Gradebook, submission: Submission, with_roster: bool) -> Attempt:
    digest, problem = "", submission.problem
    try:
        if files := contents(submission.files):
            digest = book.save_files(files)
        elif not problem:
            problem = "Nothing that could be marked was handed in. Ask for a .py or .ipynb file."
    except NeedsAttention as error:
        problem = problem or str(error)
    # A fixed offset, since times in a named zone compare wrongly when the clocks go back.
    time = submission.submitted_at and datetime.fromisoformat(submission.submitted_at.isoformat())
    return Attempt(digest, time, problem, dict(submission.origin), with_roster)


def _drop_settled_doubts(book: Gradebook, submissions: Sequence[Submission]) -> None:
    settled = {key for s in submissions for key in s.origin.get("settles", "").split("\n") if key}
    listed_under: dict[str, set[str]] = defaultdict(set)
    for submission in submissions:
        if doubt := submission.origin.get("doubt"):
            listed_under[doubt].add(printable(submission.student))
    for record in list(book.records.values()):
        # A file that is still in doubt, but under another id, must not be listed twice either.
        gone = {
            doubt
            for doubt in (attempt.doubt for attempt in record.attempts)
            if (doubt in settled or doubt in listed_under)
            and record.student not in listed_under.get(doubt, ())
        }
        if gone:
            book.save(without_doubts(record, gone))
