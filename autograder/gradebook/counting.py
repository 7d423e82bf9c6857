"""Which of a student's attempts can count, and which of those have yet to be marked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from autograder.gradebook.decisions import Topic
from autograder.gradebook.late import Lateness, lateness
from autograder.gradebook.ordering import may_displace
from autograder.gradebook.records import Attempt, Record, Summary
from autograder.gradebook.store import Gradebook
from autograder.model.assignment import Assignment
from autograder.model.marking import ConfinementPolicy
from autograder.tables import number


@dataclass(frozen=True)
class Rules:
    """All that a standing depends on, apart from the gradebook."""

    assignment: Assignment
    checks: str
    """The digest of the present materials. A marking made with others does not count."""
    deduct_lateness: bool = True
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
    """The one that staff chose, or empty for all of them."""
    marked_with: str


def pinned_attempt(book: Gradebook, record: Record) -> Attempt | None:
    """The attempt that staff chose. That means its files, whatever number they have now."""
    pin = book.in_force(record.student, Topic.ATTEMPT)
    if pin is None or pin.rivals:
        return None
    alike = [attempt for attempt in record.attempts if attempt.fingerprint == pin.terms]
    return min(alike, key=lambda attempt: str(attempt.number) != pin.value, default=None)


def contenders(book: Gradebook, record: Record, rules: Rules) -> list[Attempt]:
    """The attempts whose marks decide which counts, the latest last. Mostly there is only that."""
    if book.in_force(record.student, Topic.ATTEMPT):
        pinned = pinned_attempt(book, record)
        if pinned and pinned.digest and not pinned.unmatched_key:
            return [replace(pinned, problem="", confirmed=True)]
        return [pinned] if pinned else []
    if not record.latest:
        return []
    *unordered, latest = record.latest_attempts
    if not all(may_displace(latest, attempt) for attempt in unordered):
        return []
    earlier = [a for a in record.attempts if a is not latest and not a.problem]
    if rules.counts_best:
        return [*earlier, latest]
    if unordered:
        return [*(attempt for attempt in unordered if not attempt.problem), latest]
    if earlier and lateness_of(book, record, latest, rules).past_last_date:
        in_time = [a for a in earlier if not lateness_of(book, record, a, rules).past_last_date]
        return [max(in_time, key=_handed_in, default=latest)]
    return [latest]


def lateness_of(book: Gradebook, record: Record, attempt: Attempt, rules: Rules) -> Lateness:
    policy = rules.assignment.late
    if not (policy and rules.deduct_lateness and attempt.submitted_at):
        return Lateness()
    cell = book.value(record.student, Topic.EXTENSION)
    ours = datetime.fromisoformat(cell) if "T" in cell else number(cell)
    theirs = record.enrolment.extension if record.enrolment else None
    return lateness(policy, attempt.submitted_at, ours, theirs)


def current_summary(
    book: Gradebook, student: str, attempt: Attempt, rules: Rules
) -> Summary | None:
    """Of the attempt's marking, if that was made as it would be made now."""
    summary = book.summary(student, attempt.fingerprint)
    if summary is None:
        return None
    # Staff's word that the work belongs here changes nothing if it was marked without that.
    ways = (attempt, replace(attempt, confirmed=False)) if summary.tasks else (attempt,)
    is_current = any(summary.marked_with == _marked_with(book, student, a, rules) for a in ways)
    return summary if is_current else None


def unmarked(book: Gradebook, rules: Rules, confinement: ConfinementPolicy) -> Iterator[Unmarked]:
    """The attempts that can count, and have no marking that still serves."""
    for student, record in book.records.items():
        attempts = {a.digest: a for a in contenders(book, record, rules) if not a.problem}
        for attempt in attempts.values():
            summary = current_summary(book, student, attempt, rules)
            if summary is None or (summary.tasks and not confinement.accepts(summary.confinement)):
                file = book.value(student, Topic.FILE, attempt.fingerprint)
                yield Unmarked(student, attempt, file, _marked_with(book, student, attempt, rules))


def _marked_with(book: Gradebook, student: str, attempt: Attempt, rules: Rules) -> str:
    file = book.value(student, Topic.FILE, attempt.fingerprint)
    return f"{rules.checks} {attempt.confirmed:d} {file}"


def _handed_in(attempt: Attempt) -> float:
    time = attempt.submitted_at or attempt.imported_at
    return time.timestamp() if time else 0
