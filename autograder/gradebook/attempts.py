"""Groups one person's submissions into numbered attempts, and finds the latest attempt.

Two attempts are ordered by their times if both have one, else by the LMS's sequence numbers, else
by the order of import. A file that staff grade by itself comes after all earlier imports.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from autograder.gradebook.records import FINGERPRINT_LENGTH, Import, StoredSubmission
from autograder.model.submission import Origin


class ImportedCopy(NamedTuple):
    """A submission as one import held it. A later download may hold another copy of it."""

    position: int
    imported: Import
    submission: StoredSubmission


@dataclass(frozen=True)
class Attempt:
    """One set of files that a student handed in, however many downloads have held it."""

    number: int
    """Counts from 1, in order of arrival. It never changes, since staff refer to it."""
    digest: str
    submitted_at: datetime | None
    problem: str
    origin: Origin
    confirmed: bool
    """Staff have said that the work is this assignment's, although it looks like another's."""
    first_import: int
    """The position of the first import that held it."""
    graded_alone_in: int | None
    """The position of the last import in which staff graded these files by themselves."""

    @property
    def fingerprint(self) -> str:
        return self.digest[:FINGERPRINT_LENGTH]


def attempts_of(copies: Sequence[ImportedCopy], numbered: list[str]) -> list[Attempt]:
    """Return one person's attempts, by number.

    `numbered` has the fingerprint of their attempt 1, then of attempt 2, and so on, including
    attempts that have been undone. New ones are appended to it.
    """
    if copies and all(copy.submission is copies[0].submission for copy in copies):
        groups = [list(copies)]  # The usual case: every import held the same submission.
    else:
        groups = _by_attempt(_without_wrong_times(copies))
    attempts: dict[int, Attempt] = {}
    for group in groups:
        fingerprint = group[0].submission.fingerprint
        numbers = (number for number, known in enumerate(numbered, 1) if known == fingerprint)
        free = [number for number in numbers if number not in attempts]
        if not free:
            numbered.append(fingerprint)
        number = free[0] if free else len(numbered)
        attempts[number] = _attempt(number, group)
    return [attempts[number] for number in sorted(attempts)]


def latest_attempts(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the attempts that nothing shows to have been replaced, in the order of import.

    Usually there is one. If there are several, the last to be imported is taken as the latest. That
    is a guess, so `standings` holds the student if that attempt earns less than another.
    """
    if len(attempts) < 2:
        return list(attempts)
    latest = [a for a in attempts if not any(_is_earlier(a, other) for other in attempts)]
    latest.sort(key=lambda attempt: (attempt.first_import, attempt.number))
    alone = {a.graded_alone_in: a for a in reversed(attempts) if a.graded_alone_in is not None}
    if not alone:
        return latest
    # By grading an attempt alone, staff chose it over every attempt imported before that.
    chosen = alone[max(alone)]
    since = [attempt for attempt in latest if attempt.first_import > max(alone)]
    if any(_is_earlier(chosen, attempt) for attempt in since):
        return since
    return [chosen, *since]


def is_order_in_doubt(attempts: Sequence[Attempt]) -> bool:
    """Whether the downloads leave it open, or disagree on, which attempt is the latest."""
    *others, last = latest_attempts(attempts)
    if last.graded_alone_in is not None:
        return False
    if any(other.first_import == last.first_import for other in others):
        return True
    if last.submitted_at and any(other.submitted_at == last.submitted_at for other in others):
        return True
    # If unchanged files have a new time, it may be the time of a resubmission that the zip lacks.
    times = [a.submitted_at for a in attempts if a.submitted_at and a is not last]
    if not (times and last.submitted_at and last.origin.timed_by_roster):
        return False
    previous = [attempt for attempt in attempts if attempt.submitted_at == max(times)]
    return all(attempt.digest == last.digest and not attempt.problem for attempt in previous)


def _is_earlier(one: Attempt, other: Attempt) -> bool:
    """Whether the downloads themselves show that `one` came first."""
    if one.submitted_at and other.submitted_at:
        if one.submitted_at != other.submitted_at:
            return one.submitted_at < other.submitted_at
        if bool(one.problem) != bool(other.problem):
            return bool(one.problem)  # If the times are equal, prefer the one with no problem.
    first, second = one.origin.sequence, other.origin.sequence
    return first is not None and second is not None and first < second


def _without_wrong_times(copies: Sequence[ImportedCopy]) -> list[ImportedCopy]:
    """Remove submission times that are wrong because zip and roster are from different days.

    Say that file A has only ever come with Monday, and file B has come with Monday and with Friday.
    Then Monday is A's time, and B was handed in on Friday.
    """
    times: dict[str, set[datetime]] = defaultdict(set)
    for _, _, submission in copies:
        if submission.submitted_at and not submission.problem:
            times[submission.digest].add(submission.submitted_at)
    taken = {min(known) for known in times.values() if len(known) == 1}
    corrected = []
    for position, imported, submission in copies:
        has_own_time = bool(times[submission.digest] - taken)
        if submission.origin.timed_by_roster and submission.submitted_at in taken and has_own_time:
            submission = replace(submission, submitted_at=None)
        corrected.append(ImportedCopy(position, imported, submission))
    return corrected


def _by_attempt(copies: Sequence[ImportedCopy]) -> list[list[ImportedCopy]]:
    """Group one person's copies into attempts, in order of arrival.

    The same files are one attempt, unless their times or sequence numbers differ.
    """
    groups: list[list[ImportedCopy]] = []
    # Copies with no time or sequence number go last, and join the latest attempt with their files.
    for copy in sorted(
        copies, key=lambda copy: (_time_and_sequence(copy) == (0, 0), copy.position)
    ):
        if alike := [group for group in groups if _is_repeat(copy, group)]:
            max(alike, key=lambda group: _time_and_sequence(group[0])).append(copy)
        else:
            groups.append([copy])

    def arrival(group: Sequence[ImportedCopy]) -> tuple[int, tuple[float, int], str]:
        return (
            min(copy.position for copy in group),
            _time_and_sequence(group[0]),
            group[0].submission.digest,
        )

    return sorted(groups, key=arrival)


def _is_repeat(copy: ImportedCopy, attempt: Sequence[ImportedCopy]) -> bool:
    """Whether `copy` is another copy of this attempt."""
    new, first, time = copy.submission, attempt[0].submission, copy.submission.submitted_at
    sequences = {new.origin.sequence, first.origin.sequence} - {None}
    if new.digest != first.digest or len(sequences) > 1:
        return False
    known = [s.submitted_at for _, _, s in attempt if s.submitted_at]
    if copy.imported.corrects_clock or time is None or not known:
        return True
    # Times in a download are read in the due date's zone, which staff may have changed since.
    return any(time in (old, old.replace(tzinfo=time.tzinfo)) for old in known)


def _time_and_sequence(copy: ImportedCopy) -> tuple[float, int]:
    """Return a sort key from the copy's time and sequence number. Each is 0 if it is unknown."""
    time = copy.submission.submitted_at
    return time.timestamp() if time else 0, copy.submission.origin.sequence or 0


def _attempt(number: int, copies: Sequence[ImportedCopy]) -> Attempt:
    """Make one attempt of these copies, with the details of the most reliable copy."""

    def reliability(copy: ImportedCopy) -> tuple[bool, bool, int]:
        """Rank highest an LMS's download with its roster, as only that shows drafts and groups."""
        from_lms = not copy.submission.origin.filed_by_hand
        return from_lms, from_lms and bool(copy.imported.roster), copy.position

    best = max(copies, key=reliability).submission
    times = [s.submitted_at for _, _, s in copies if s.submitted_at]
    return Attempt(
        number,
        best.digest,
        times[-1] if times else None,
        best.problem,
        best.origin,
        confirmed=any(copy.imported.confirmed for copy in copies),
        first_import=min(copy.position for copy in copies),
        graded_alone_in=max((p for p, _, s in copies if s.origin.alone), default=None),
    )
