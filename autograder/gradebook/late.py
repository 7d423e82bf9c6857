"""The late policy. Nothing here is stored, so a new due date or extension takes effect at once."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from autograder.model.assignment import SPEC_FILE, Assignment, LatePolicy
from autograder.model.errors import KitError

Extension = float | datetime
"""Extra days, or a new due date. A date with no zone is in the zone of the due date."""

# A bare `-05` counts only straight after a time of day, since a date ends in the same way.
_OFFSET = re.compile(
    r"(?:(?<=\d)Z| ?(?<![A-Z])(?:UTC|GMT)| Z|(?:(?<=:\d\d)|(?<=[AP]M)) ?(?=[-−+]))"
    r" ?(?:(?P<sign>[-−+])(?P<hours>0?\d|1[0-4])(?::?(?P<minutes>00|30|45))?)?$",
    re.IGNORECASE,
)


@dataclass(frozen=True, order=True)
class Lateness:
    """How late a submission is. Of two values, the smaller costs the student less."""

    past_last_date: bool = False
    days: int = 0
    """Days started since the deadline."""


def lateness(policy: LatePolicy, submitted_at: datetime, *extensions: Extension | None) -> Lateness:
    """Say how late work is under the longest extension. One before the due date is ignored."""
    return min(
        _lateness(policy, zone, submitted_at, extension)
        for extension in (None, *filter(None, extensions))
        for zone in _zones_to_try(policy, submitted_at, extension)
    )


def penalty(policy: LatePolicy, late: Lateness, earned: float, max_score: float) -> float:
    """Return the points to take off, which are never more than the work earned."""
    if late.past_last_date:
        return round(earned, 2)
    percent = min(policy.max_percent, late.days * policy.percent_per_day)
    return round(min(earned, max_score * percent / 100), 2)


def require_same_due_date(
    assignment: Assignment, theirs: datetime | None, lms: str, remedy: str = ""
) -> None:
    """Raise `KitError` if the LMS has a due date, and it differs from ours by a minute or more."""
    if assignment.late and theirs and abs(theirs - assignment.late.due) >= timedelta(minutes=1):
        shown = f"{theirs.astimezone(assignment.late.due.tzinfo):%a %d %b %Y %H:%M}"
        raise other_due_date(assignment, lms, f"is {shown}", remedy)


def other_due_date(assignment: Assignment, lms: str, theirs: str, remedy: str = "") -> KitError:
    """Return the error for another due date. `theirs` describes it, as in "is Fri 05 Mar 2027"."""
    assert assignment.late
    due = assignment.late.due
    return KitError(
        f"{lms}'s due date {theirs}, but `due` in assignments/{assignment.name}/{SPEC_FILE} is "
        f"{due:%a %d %b %Y %H:%M} ({assignment.late.zone or due.tzname()}). Correct whichever is "
        f"wrong, and run this again. {remedy}".strip()
    )


def split_offset(text: str) -> tuple[str, tzinfo | None]:
    """Take an offset such as `GMT-5` (five hours behind), `+05:30` or `Z` off a time's end."""
    if not (found := _OFFSET.search(text)):
        return text, None
    offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
    if found["sign"] in ("-", "−"):
        offset = -offset
    return text[: found.start()], timezone(offset)


def course_zones(policy: LatePolicy) -> Iterator[tzinfo | None]:
    """Yield the due date's zone and, if that is a bare offset, every zone that it could mean."""
    yield policy.due.tzinfo
    if not policy.zone:
        yield from _zones_with_offset(policy.due, policy.due.utcoffset())


@cache
def all_zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in sorted(available_timezones())]


@cache
def _zones_with_offset(moment: datetime, offset: timedelta | None) -> list[ZoneInfo]:
    return [zone for zone in all_zones() if moment.astimezone(zone).utcoffset() == offset]


def _zones_to_try(
    policy: LatePolicy, submitted_at: datetime, extension: Extension | None
) -> Iterable[tzinfo | None]:
    """Return the due date's zone, or all that it could mean if an hour would change the result."""
    zone, hour_sooner = policy.due.tzinfo, submitted_at.astimezone(UTC) - timedelta(hours=1)
    results = {_lateness(policy, zone, time, extension) for time in (submitted_at, hour_sooner)}
    return course_zones(policy) if len(results) > 1 else [zone]


def _lateness(
    policy: LatePolicy, zone: tzinfo | None, submitted_at: datetime, extension: Extension | None
) -> Lateness:
    """Count the late days on the clocks of `zone`, where a day may have 23 hours, or 25."""

    def placed(date: datetime) -> datetime:
        return date.astimezone(zone) if date.tzinfo else date.replace(tzinfo=zone)

    due = placed(policy.due)
    if isinstance(extension, datetime):
        due = placed(extension)
    elif extension:
        due += timedelta(days=extension)
    time = submitted_at.astimezone(UTC) - timedelta(minutes=policy.grace_minutes)
    if time <= due:
        return Lateness()
    days = max(1, math.ceil((placed(time) - due) / timedelta(days=1)))
    return Lateness(policy.last_date is not None and time > placed(policy.last_date), days)
