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
from operator import attrgetter

from autograder.gradebook.late import course_zones, other_due_date, require_same_due_date
from autograder.lms.times import written_time
from autograder.model.assignment import Assignment, LatePolicy
from autograder.model.text import clipped

# An extension is the only part of a status with a year. Its date follows a colon or the words.
_EXTENSION = re.compile(r" - [^\d:：]*[:：]?((?:(?! - ).)*\d{4}.*?)[ -]*$")
_AMOUNT = re.compile(r"(\d{1,3}) ?([^\d\s]*)")
_UNITS = ("year", "day", "hour", "min", "sec", "")
_UNIT_SECONDS = (365 * 86_400, 86_400, 3_600, 60, 1, 0)
_MINUTE = timedelta(minutes=1)
_SHOWN = "%a %d %b %Y %H:%M"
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

    @property
    def extension_text(self) -> str:
        """The date in "... - Extension granted until: DATE", as it is written."""
        match = _EXTENSION.search(self.status)
        return match[1].strip() if match else ""

    def own_due_date(self, assignment: Assignment) -> datetime | None:
        """Return this student's later due date. As in Moodle, an extension beats an override."""
        if self.extension_text:
            return written_time(self.extension_text, assignment)
        if self.due_cell == "" and not self.late_remark:
            due = self.submitted_at  # Their override has no due date, so nothing is late.
        else:
            due = written_time(self.due_cell or "", assignment)
        return due if due and assignment.late and due > assignment.late.due else None


def check_due_date(timings: Sequence[Timing], assignment: Assignment) -> bool:
    """Raise `KitError` if the class's due date in Moodle is not the late policy's.

    Return True if the worksheet proves the two equal, and so proves that it uses the course's zone.
    """
    policy = assignment.late
    if policy is None or not _shows_a_due_date(timings):
        return False
    dates = Counter(filter(None, (written_time(t.due_cell or "", assignment) for t in timings)))
    if dates:
        # Any number of students may have a later date than the class's, but few an earlier one.
        # Take the commonest date. In a tie prefer ours, and then the earliest.
        usual = min(dates, key=lambda date: (-dates[date], date != policy.due, date))
        if usual < policy.due or all(abs(date - policy.due) >= _MINUTE for date in dates):
            require_same_due_date(assignment, usual, "Moodle", _REMEDY)
        return True
    rows = [t for t in timings if t.submitted_at and t.due_cell is None and not t.extension_text]
    # A row with a remark on lateness comes first, since it gives Moodle's date.
    for timing in sorted(rows, key=lambda timing: not timing.late_remark):
        if theirs := _other_date(timing, policy):
            raise other_due_date(assignment, "Moodle", theirs, _REMEDY)
    return any(timing.late_remark for timing in rows)


def doubt_on_due_date(timings: Sequence[Timing], assignment: Assignment) -> str:
    """Say what to check if we find work late, and the worksheet shows no due date at all.

    Moodle writes the same worksheet if it has no due date, and if its date has not yet come.
    """
    if assignment.late is None or _shows_a_due_date(timings):
        return ""
    rows = [timing for timing in timings if timing.submitted_at and not timing.extension_text]
    last = max(rows, key=attrgetter("submitted_at"), default=None)
    theirs = last and _other_date(last, assignment.late)
    return str(other_due_date(assignment, "Moodle", theirs, _REMEDY)) if theirs else ""


def _shows_a_due_date(timings: Sequence[Timing]) -> bool:
    return any(timing.due_cell is not None or timing.late_remark for timing in timings)


def _other_date(timing: Timing, policy: LatePolicy) -> str:
    """Finish the sentence "Moodle's due date ...", or return "" if this row fits our due date."""
    time = timing.submitted_at
    remark = timing.late_remark
    assert time
    work = f"the work of {clipped(timing.name, 60)}, handed in on {time:{_SHOWN}},"
    if not remark:
        theirs = f"is {time:{_SHOWN}} or later, or not set ({work} is on time there)"
        return theirs if time > policy.due else ""
    durations = _durations(remark)
    for zone in course_zones(policy):
        late = time.replace(tzinfo=zone).astimezone(UTC) - policy.due
        if any(least - _MINUTE < late < most + _MINUTE for least, most in durations):
            return ""
    due = (time.astimezone(UTC) - durations[0][0]).astimezone(time.tzinfo)
    theirs = f"about {due:{_SHOWN}}" if len(durations) == 1 else "another"
    return f"is {theirs} ({work} is {clipped(remark, 60)!r} there)"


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
