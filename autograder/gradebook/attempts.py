"""Makes one person's submissions into numbered attempts, and finds the latest.

Where two attempts both have times, those say which is the later. Failing that, the LMS's sequence
numbers do, and failing those, the order of import. Files that staff grade by themselves come after
all that was imported before them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from autograder.gradebook.records import FINGERPRINT_LENGTH, Attempt, Import, StoredSubmission


class Sighting(NamedTuple):
    """A submission in one import. `position` counts the imports from 0."""

    position: int
    submission: StoredSubmission


def attempts_of(
    sightings: Sequence[Sighting], imports: Sequence[Import], numbered: list[str]
) -> tuple[Attempt, ...]:
    """Return one person's attempts, by number.

    `numbered` holds the label of each attempt that they have ever had, and new ones are appended.
    """
    groups = _by_attempt(_without_wrong_times(sightings), imports)
    pairs = zip(_numbers(groups, numbered), groups, strict=True)
    attempts = (_attempt(number, group, imports) for number, group in pairs)
    return tuple(sorted(attempts, key=lambda attempt: attempt.number))


def latest_attempts(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the attempts that nothing shows to have been replaced, in the order of import.

    Usually there is one. If there are several, only the order of import speaks for the last.
    """
    if len(attempts) < 2:
        return list(attempts)
    latest = [a for a in attempts if not any(_is_earlier(a, other) for other in attempts)]
    latest.sort(key=lambda attempt: (attempt.first_import, attempt.number))
    chosen = max(attempts, key=_last_graded_alone)
    if chosen.graded_alone_in is None:
        return latest
    since = [a for a in latest if a.first_import > chosen.graded_alone_in]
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
    stale = "The zip and the roster may be of different days: download both again."
    together = [a for a in others if a.first_import == last.first_import]
    if together:
        return f"Attempts {numbers_of([*together, last])} differ, and nothing says which is later."
    if last.submitted_at is None:
        return ""
    if tied := [a for a in others if a.submitted_at == last.submitted_at]:
        return f"Attempts {numbers_of([*tied, last])} differ, but bear the same time. {stale}"
    # The roster's new time may belong to work that this zip does not have yet.
    times = [a.submitted_at for a in attempts if a.submitted_at and a is not last]
    before = [a for a in attempts if times and a.submitted_at == max(times)]
    is_retimed = before and all(a.digest == last.digest and not a.problem for a in before)
    if is_retimed and last.origin.timed_by_roster:
        both = numbers_of([*before, last])
        return f"Attempts {both} are the same files under different times. {stale}"
    return ""


def numbers_of(attempts: Sequence[Attempt]) -> str:
    return " and ".join(map(str, sorted(attempt.number for attempt in attempts)))


def attempt_label(submission: StoredSubmission) -> str:
    """Return the text by which the gradebook remembers which number an attempt was given."""
    time = submission.submitted_at.isoformat() if submission.submitted_at else ""
    return f"{submission.digest[:FINGERPRINT_LENGTH]} {time} {submission.origin.sequence or ''}"


def _last_graded_alone(attempt: Attempt) -> int:
    return -1 if attempt.graded_alone_in is None else attempt.graded_alone_in


def _is_earlier(one: Attempt, other: Attempt) -> bool:
    """Whether the downloads themselves show that `one` came first."""
    if one.submitted_at and other.submitted_at:
        if one.submitted_at != other.submitted_at:
            return one.submitted_at < other.submitted_at
        if bool(one.problem) != bool(other.problem):
            return bool(one.problem)  # An incomplete download gives way to a whole one.
    first, second = one.origin.sequence, other.origin.sequence
    return first is not None and second is not None and first < second


def _without_wrong_times(sightings: Sequence[Sighting]) -> Sequence[Sighting]:
    """Drop each time that came from grading a zip with the roster of another day.

    Say that file A has only ever come with Monday, and file B has come with Monday and with Friday.
    Then Monday is A's time, and B was handed in on Friday.
    """
    timed = [s for _, s in sightings if s.submitted_at and s.origin.timed_by_roster]
    pairs = {(s.submitted_at, s.digest) for s in timed if not s.problem}
    count = Counter(digest for _, digest in pairs)
    taken = {time for time, digest in pairs if count[digest] == 1}
    wrong = [(time, digest) for time, digest in pairs if time in taken and count[digest] > 1]
    if not wrong:
        return sightings
    # We drop one at a time, so that no files are left without any.
    dropped = min(wrong)
    corrected = [
        Sighting(
            position, replace(s, submitted_at=None) if (s.submitted_at, s.digest) == dropped else s
        )
        for position, s in sightings
    ]
    return _without_wrong_times(corrected)


def _attempt(number: int, sightings: Sequence[Sighting], imports: Sequence[Import]) -> Attempt:
    def knows_most(sighting: Sighting) -> tuple[bool, bool, int]:
        """Only an LMS's download with its roster tells a draft or a group from the rest."""
        from_lms = not sighting.submission.origin.filed_by_hand
        has_roster = bool(imports[sighting.position].roster)
        return from_lms, from_lms and has_roster, sighting.position

    best = max(sightings, key=knows_most).submission
    first = min(position for position, _ in sightings)
    times = [s.submitted_at for _, s in sightings if s.submitted_at]
    return Attempt(
        number,
        best.digest,
        times[-1] if times else None,
        best.problem,
        best.origin,
        confirmed=any(imports[position].confirmed for position, _ in sightings),
        first_import=first,
        imported_at=imports[first].at,
        graded_alone_in=max((p for p, s in sightings if s.origin.alone), default=None),
    )


def _by_attempt(sightings: Sequence[Sighting], imports: Sequence[Import]) -> list[list[Sighting]]:
    """Group one person's sightings into attempts, in order of arrival.

    The same files are one attempt, unless their times or sequence numbers differ.
    """
    if not sightings:
        return []
    if all(submission is sightings[0].submission for _, submission in sightings):
        return [list(sightings)]
    groups: list[list[Sighting]] = []
    # Those that have a time or a number come first, so that the others can join the latest of them.
    for sighting in sorted(sightings, key=lambda s: (_order(s.submission) == (0, 0), s.position)):
        any_time = imports[sighting.position].corrects_clock
        alike = [g for g in groups if _is_repeat(sighting.submission, g, any_time)]
        if alike:
            max(alike, key=lambda group: _order(group[0].submission)).append(sighting)
        else:
            groups.append([sighting])
    return sorted(groups, key=lambda g: (min(p for p, _ in g), _order(g[0][1]), g[0][1].digest))


def _is_repeat(new: StoredSubmission, attempt: Sequence[Sighting], any_time: bool) -> bool:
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


def _numbers(groups: Sequence[Sequence[Sighting]], numbered: list[str]) -> list[int]:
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
