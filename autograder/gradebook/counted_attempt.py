"""Says which of a student's attempts can count, and which of those have yet to be marked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from autograder.gradebook.attempts import latest_attempts, why_no_latest
from autograder.gradebook.late import Lateness, lateness
from autograder.gradebook.records import Attempt, Field, Record, Summary
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Assignment
from autograder.model.marking import ConfinementPolicy
from autograder.tables import number


@dataclass(frozen=True)
class Rules:
    """All that a standing depends on, apart from the gradebook."""

    assignment: Assignment
    checks: str
    """The digest of the present checks. A marking that was made with others does not count."""
    missing_zero: bool = False

    @property
    def counts_best(self) -> bool:
        return bool(self.assignment.late and self.assignment.late.count == "best")


@dataclass(frozen=True)
class Unmarked:
    """An attempt to mark, and what staff have said about its files."""

    student: str
    attempt: Attempt
    file: str
    """The file that staff chose, or empty for all of them."""
    marked_with: str


def picked_attempt(book: Gradebook, record: Record) -> Attempt | None:
    """Return the attempt that staff picked. They meant its files, whatever its number is now."""
    pick = book.in_force(record.student, Field.ATTEMPT)
    if pick is None or pick.conflicts:
        return None
    alike = [attempt for attempt in record.attempts if attempt.fingerprint == pick.picked]
    return min(alike, key=lambda attempt: str(attempt.number) != pick.value, default=None)


def candidates(book: Gradebook, record: Record, rules: Rules) -> list[Attempt]:
    """Return the attempts that could count, the latest last. Usually there is one.

    If there are several, their marks decide. If there are none, staff have to pick one.
    """
    if book.in_force(record.student, Field.ATTEMPT):
        picked = picked_attempt(book, record)
        if picked and picked.digest and not picked.origin.unmatched:
            # Picking a draft, or what looks like another assignment's file, accepts it.
            return [replace(picked, problem="", confirmed=True)]
        return [picked] if picked else []
    if len(record.attempts) < 2:
        return list(record.attempts)
    if why_no_latest(record.attempts):
        return []
    latest = latest_attempts(record.attempts)
    others = [a for a in record.attempts if a is not latest[-1] and not a.problem]
    if rules.counts_best:
        return [*others, latest[-1]]
    if lateness_of(book, record, latest[-1], rules).past_last_date:
        in_time = [a for a in others if not lateness_of(book, record, a, rules).past_last_date]
        latest = latest_attempts(in_time) or latest
    return [*(attempt for attempt in latest[:-1] if not attempt.problem), latest[-1]]


def lateness_of(book: Gradebook, record: Record, attempt: Attempt, rules: Rules) -> Lateness:
    """Work with no time is never late here. Canvas's downloads have none, and Canvas deducts."""
    policy = rules.assignment.late
    if not (policy and attempt.submitted_at):
        return Lateness()
    cell = book.value(record.student, Field.EXTENSION)
    ours = datetime.fromisoformat(cell) if "T" in cell else number(cell)
    theirs = record.enrolment.extension if record.enrolment else None
    return lateness(policy, attempt.submitted_at, ours, theirs)


def current_summary(
    book: Gradebook, student: str, attempt: Attempt, rules: Rules
) -> Summary | None:
    """Return the summary of the attempt's marking, unless the checks or staff's choices changed."""
    summary = book.summary(student, attempt.fingerprint)
    if summary is None or summary.marked_with == _marked_with(book, student, attempt, rules):
        return summary
    # Confirming that work is this assignment's changes nothing if it got a mark without that.
    unconfirmed = _marked_with(book, student, replace(attempt, confirmed=False), rules)
    return summary if summary.tasks and summary.marked_with == unconfirmed else None


def unmarked(book: Gradebook, rules: Rules, confinement: ConfinementPolicy) -> Iterator[Unmarked]:
    """Yield the attempts that can count, and have no marking that still serves."""
    for student, record in book.records.items():
        attempts = {a.digest: a for a in candidates(book, record, rules) if not a.problem}
        for attempt in attempts.values():
            summary = current_summary(book, student, attempt, rules)
            if summary is None or (summary.tasks and not confinement.accepts(summary.confinement)):
                file = book.value(student, Field.FILE, attempt.fingerprint)
                yield Unmarked(student, attempt, file, _marked_with(book, student, attempt, rules))


def _marked_with(book: Gradebook, student: str, attempt: Attempt, rules: Rules) -> str:
    file = book.value(student, Field.FILE, attempt.fingerprint)
    return f"{rules.checks} {attempt.confirmed:d} {file}"
