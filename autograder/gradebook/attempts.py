"""Makes one person's submissions into numbered attempts, and finds the latest.

Where two attempts both have times, those say which is the later. Failing that, the LMS's sequence
numbers do, and failing those, the order of import. Files that staff grade by themselves come after
all that was imported before them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from autograder.gradebook.records import Attempt, Import, StoredSubmission

MISMATCHED = "The zip and the roster may be of different days: download both again."


class ImportedCopy(NamedTuple):
    """A submission as one import held it. A later download may hold another copy of it."""

    position: int
    submission: StoredSubmission


def attempts_of(
    copies: Sequence[ImportedCopy], imports: Sequence[Import], numbered: list[str]
) -> tuple[Attempt, ...]:
    """Return one person's attempts, by number.

    `numbered` holds the label of each attempt that they have ever had, and new ones are appended.
    """
    groups = _by_attempt(_without_wrong_times(copies), imports)
    pairs = zip(_numbers(groups, numbered), groups, strict=True)
    attempts = (_attempt(number, group, imports) for number, group in pairs)
    return tuple(sorted(attempts, key=lambda attempt: attempt.number))


def latest_attempts(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the attempts that nothing shows to have been replaced, in the order of import.

    Usually there is one. Of several, the last is taken as the latest only because it was imported
    last, so it does not count unasked if it earns less.
    """
    if len(attempts) < 2:
        return list(attempts)
    latest = [a for a in attempts if not any(_is_earlier(a, other) for other in attempts)]
    latest.sort(key=lambda attempt: (attempt.first_import, attempt.number))
    alone = {a.graded_alone_in: a for a in reversed(attempts) if a.graded_alone_in is not None}
    if not alone:
        return latest
    # By grading these files alone, staff chose them over all that had been imported until then.
    chosen = alone[max(alone)]
    since = [attempt for attempt in latest if attempt.first_import > max(alone)]
    if any(_is_earlier(chosen, attempt) for attempt in since):
        return since
    return [chosen, *since]


def why_no_latest(attempts: Sequence[Attempt]) -> str:
    """Say why the downloads do not agree on which attempt is the latest. Empty if they do."""
    if len(attempts) < 2:
        return ""
    *others, last = latest_attempts(attempts)
    if last.graded_alone_in is not None:
        return ""
    together = [a for a in others if a.first_import == last.first_import]
    if together:
        return f"Attempts {_listed([*together, last])} differ, and nothing says which is later."
    if last.submitted_at is None:
        return ""
    if tied := [a for a in others if a.submitted_at == last.submitted_at]:
        return f"Attempts {_listed([*tied, last])} differ, but bear the same time. {MISMATCHED}"
    # If only the time is new, the roster may be timing a resubmission that this zip lacks.
    times = [a.submitted_at for a in attempts if a.submitted_at and a is not last]
    before = [a for a in attempts if times and a.submitted_at == max(times)]
    is_retimed = before and all(a.digest == last.digest and not a.problem for a in before)
    if is_retimed and last.origin.timed_by_roster:
        both = _listed([*before, last])
        return f"Attempts {both} are the same files under different times. {MISMATCHED}"
    return ""


def _listed(attempts: Sequence[Attempt]) -> str:
    return " and ".join(map(str, sorted(attempt.number for attempt in attempts)))


def attempt_label(submission: StoredSubmission) -> str:
    """Return the text by which the gradebook remembers which number an attempt was given."""
    time = submission.submitted_at.isoformat() if submission.submitted_at else ""
    return f"{submission.fingerprint} {time} {submission.origin.sequence or ''}"


def _is_earlier(one: Attempt, other: Attempt) -> bool:
    """Whether the downloads themselves show that `one` came first."""
    if one.submitted_at and other.submitted_at:
        if one.submitted_at != other.submitted_at:
            return one.submitted_at < other.submitted_at
        if bool(one.problem) != bool(other.problem):
            return bool(one.problem)  # An incomplete download gives way to a whole one.
    first, second = one.origin.sequence, other.origin.sequence
    return first is not None and second is not None and first < second


def _without_wrong_times(copies: Sequence[ImportedCopy]) -> Sequence[ImportedCopy]:
    """Drop each time that came from grading a zip with the roster of another day.

    Say that file A has only ever come with Monday, and file B has come with Monday and with Friday.
    Then Monday is A's time, and B was handed in on Friday.
    """
    timed = [s for _, s in copies if s.submitted_at and not s.problem]
    pairs = {(s.submitted_at, s.digest) for s in timed}
    count = Counter(digest for _, digest in pairs)
    taken = {time for time, digest in pairs if count[digest] == 1}
    from_rosters = {(s.submitted_at, s.digest) for s in timed if s.origin.timed_by_roster}
    wrong = [(time, digest) for time, digest in from_rosters if time in taken and count[digest] > 1]
    if not wrong:
        return copies
    # We drop one at a time, so that no files are left without any.
    corrected = []
    for position, submission in copies:
        if (submission.submitted_at, submission.digest) == min(wrong):
            submission = replace(submission, submitted_at=None)
        corrected.append(ImportedCopy(position, submission))
    return _without_wrong_times(corrected)


def _attempt(number: int, copies: Sequence[ImportedCopy], imports: Sequence[Import]) -> Attempt:
    """Make one attempt of these copies, going by the copy that tells the most."""

    def knows_most(copy: ImportedCopy) -> tuple[bool, bool, int]:
        """Only an LMS's download with its roster tells a draft or a group from the rest."""
        from_lms = not copy.submission.origin.filed_by_hand
        has_roster = bool(imports[copy.position].roster)
        return from_lms, from_lms and has_roster, copy.position

    best = max(copies, key=knows_most).submission
    first = min(position for position, _ in copies)
    times = [s.submitted_at for _, s in copies if s.submitted_at]
    return Attempt(
        number,
        best.digest,
        times[-1] if times else None,
        best.problem,
        best.origin,
        confirmed=any(imports[position].confirmed for position, _ in copies),
        first_import=first,
        imported_at=imports[first].at,
        graded_alone_in=max((p for p, s in copies if s.origin.alone), default=None),
    )


def _by_attempt(
    copies: Sequence[ImportedCopy], imports: Sequence[Import]
) -> list[list[ImportedCopy]]:
    """Group one person's copies into attempts, in order of arrival.

    The same files are one attempt, unless their times or sequence numbers differ.
    """
    if not copies:
        return []
    if all(submission is copies[0].submission for _, submission in copies):
        return [list(copies)]  # This shortcut serves most students in most runs.
    groups: list[list[ImportedCopy]] = []
    # Those that have a time or a number come first, so that the others can join the latest of them.
    for copy in sorted(copies, key=lambda s: (_order(s.submission) == (0, 0), s.position)):
        any_time = imports[copy.position].corrects_clock
        alike = [g for g in groups if _is_repeat(copy.submission, g, any_time)]
        if alike:
            max(alike, key=lambda group: _order(group[0].submission)).append(copy)
        else:
            groups.append([copy])

    def arrival(group: Sequence[ImportedCopy]) -> tuple[int, tuple[float, int], str]:
        first = group[0].submission
        return min(copy.position for copy in group), _order(first), first.digest

    return sorted(groups, key=arrival)


def _is_repeat(new: StoredSubmission, attempt: Sequence[ImportedCopy], any_time: bool) -> bool:
    """Whether `new` is another copy of this attempt. With `any_time`, times are not compared."""
    first, time = attempt[0].submission, new.submitted_at
    sequences = {new.origin.sequence, first.origin.sequence} - {None}
    if new.digest != first.digest or len(sequences) > 1:
        return False
    known = [s.submitted_at for _, s in attempt if s.submitted_at]
    if any_time or time is None or not known:
        return True
    # A download's clock is read in the due date's zone, so a new due date can change the zone.
    return any(time in (old, old.replace(tzinfo=time.tzinfo)) for old in known)


def _order(submission: StoredSubmission) -> tuple[float, int]:
    time = submission.submitted_at
    return time.timestamp() if time else 0, submission.origin.sequence or 0


def _numbers(groups: Sequence[Sequence[ImportedCopy]], numbered: list[str]) -> list[int]:
    """Give each attempt the number that it had before, or else the next one."""
    labels = [attempt_label(group[0].submission) for group in groups]
    for label in labels:
        if label not in numbered:
            # An attempt's label changes when a download brings the time that it lacked before.
            files = label.partition(" ")[0] + " "
            free = [
                i for i, old in enumerate(numbered) if old.startswith(files) and old not in labels
            ]
            if free:
                numbered[free[-1]] = label
            else:
                numbered.append(label)
    return [numbered.index(label) + 1 for label in labels]
