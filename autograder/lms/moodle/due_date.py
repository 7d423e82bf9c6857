"""Compares Moodle's due date with the late policy's, and finds each student's own later date.

The worksheet has a "Due date" column only once some student or group has an override. Without it,
the date shows only in the status, as in "Submitted for grading - 2 hours 5 mins late". All times
are on the teacher's clocks, so a profile in another zone looks like another due date.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from autograder.gradebook.late import course_zones, other_due_date, require_same_due_date
from autograder.lms.times import written_time
from autograder.model.assignment import Assignment, LatePolicy
from autograder.model.text import clipped, some

# An extension is the only part of a status with a year. Its date follows a colon or the words.
_EXTENSION = re.compile(r" - [^\d:：]*[:：]?((?:(?! - ).)*\d{4}.*?)[ -]*$")
_AMOUNT = re.compile(r"(\d{1,3}) ?([^\d\s]*)")
_UNITS = ("year", "day", "hour", "min", "sec", "")
_UNIT_SECONDS = (365 * 86_400, 86_400, 3_600, 60, 1, 0)
_MINUTE = timedelta(minutes=1)
_REMEDY = (
    "If the two agree, your Moodle profile is in another time zone than the course: set it to the "
    "course's. After any change in Moodle, download the grading worksheet again."
)


@dataclass(frozen=True)
class Timing:
    """What one row of the worksheet says about time."""

    name: str
    status: str
    submitted_at: datetime | None
    due_cell: str | None
    """None if there is no such column. It is empty under an override that sets no due date."""

    @property
    def late_remark(self) -> str:
        """The part of the status that says how late or overdue the work is, if it does."""
        _, *remarks = _EXTENSION.sub("", self.status).split(" - ")
        return next((remark.strip("- ") for remark in remarks if _AMOUNT.search(remark)), "")


def granted_extension(status: str) -> str:
    """Return the date in "... - Extension granted until: DATE", as it is written."""
    match = _EXTENSION.search(status)
    return match[1].strip() if match else ""


def personal_due_date(timing: Timing, assignment: Assignment) -> datetime | None:
    """Return this student's own later due date. As in Moodle, an extension beats an override."""
    if granted := granted_extension(timing.status):
        return written_time(granted, assignment)
    if timing.due_cell == "" and not timing.late_remark:
        due = timing.submitted_at  # Their override has no due date, so nothing is late.
    else:
        due = written_time(timing.due_cell or "", assignment)
    return due if due and assignment.late and due > assignment.late.due else None


def check_due_date(timings: Sequence[Timing], assignment: Assignment) -> bool:
    """Raise `KitError` if the class's due date in Moodle is not the late policy's.

    Return True if the worksheet proves the two equal, and so proves that it uses the course's zone.
    """
    if (policy := assignment.late) is None:
        return False
    dates = Counter(filter(None, (written_time(t.due_cell or "", assignment) for t in timings)))
    if dates:
        # Any number of students may have a later date than the class's, but few an earlier one.
        # Take the commonest date. In a tie prefer ours, and then the earliest.
        usual = min(dates, key=lambda date: (-dates[date], date != policy.due, date))
        if usual < policy.due or all(abs(date - policy.due) >= _MINUTE for date in dates):
            require_same_due_date(assignment, usual, "Moodle", _REMEDY)
        return True
    if not _shows_a_due_date(timings):
        return False
    plain = [t for t in timings if t.due_cell is None and not granted_extension(t.status)]
    handed_in = [(t, t.submitted_at) for t in plain if t.submitted_at]
    # A remark on lateness comes first, since it gives Moodle's date.
    for timing, time in sorted(handed_in, key=lambda pair: not pair[0].late_remark):
        if not _agrees(timing.late_remark, time, policy):
            raise other_due_date(assignment, "Moodle", _implied_date(timing, time), _REMEDY)
    return any(timing.late_remark for timing, _ in handed_in)


def doubt_on_due_date(timings: Sequence[Timing], assignment: Assignment) -> str:
    """Say what to check if we find work late, and the worksheet shows no due date at all.

    Moodle writes the same worksheet if it has no due date, and if its date has not yet come.
    """
    policy = assignment.late
    if policy is None or _shows_a_due_date(timings):
        return ""
    times = ((t.name, t.submitted_at) for t in timings if not granted_extension(t.status))
    late = {name: time for name, time in times if time and time > policy.due}
    if not late:
        return ""
    theirs = (
        f"is {max(late.values()):%a %d %b %Y %H:%M} or later, or not set (the work of "
        f"{some(list(late))} is on time there)"
    )
    return str(other_due_date(assignment, "Moodle", theirs, _REMEDY))


def _shows_a_due_date(timings: Sequence[Timing]) -> bool:
    return any(timing.due_cell is not None or timing.late_remark for timing in timings)


def _agrees(remark: str, time: datetime, policy: LatePolicy) -> bool:
    """Whether Moodle's remark, such as "2 hours late" or none, fits our due date for this work."""
    if not remark:
        return time <= policy.due
    for zone in course_zones(policy):
        late = time.replace(tzinfo=zone).astimezone(UTC) - policy.due
        if any(least - _MINUTE < late < most + _MINUTE for least, most in _durations(remark)):
            return True
    return False


def _durations(remark: str) -> list[tuple[timedelta, timedelta]]:
    """Return the least and the most that "2 days 5 hours" can mean. Moodle drops smaller units.

    Outside English the units are unknown, so there is a pair for each unit that may come first.
    """
    amounts = _AMOUNT.findall(remark)
    first = int(amounts[0][0])
    second = int(amounts[1][0]) if len(amounts) > 1 else 0
    unit = amounts[0][1].removesuffix("s")
    if unit in _UNITS[:-1] and remark.endswith(" late"):
        places = [_UNITS.index(unit)]
    else:
        places = list(range(len(_UNITS) - min(len(amounts), 2)))
    ranges = []
    for place in places:
        large, small = _UNIT_SECONDS[place : place + 2]
        least = timedelta(seconds=first * large + second * small)
        ranges.append((least, least + timedelta(seconds=small)))
    return ranges


def _implied_date(timing: Timing, time: datetime) -> str:
    """Finish the sentence "Moodle's due date ..." from what this row says about lateness."""
    work = f"the work of {clipped(timing.name, 60)}, handed in on {time:%a %d %b %Y %H:%M},"
    if not timing.late_remark:
        return f"is {time:%a %d %b %Y %H:%M} or later, or not set ({work} is on time there)"
    evidence = f"({work} is {clipped(timing.late_remark, 60)!r} there)"
    (least, _), *others = _durations(timing.late_remark)
    if others:
        return f"is another {evidence}"
    due = (time.astimezone(UTC) - least).astimezone(time.tzinfo)
    return f"is about {due:%a %d %b %Y %H:%M} {evidence}"
