"""The late policy, and extensions as staff type them.

This file is copied into Gradescope's autograder, so it must import no other gradebook module.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from autograder.model.assignment import SPEC_FILE, Assignment, LatePolicy
from autograder.model.errors import KitError

Extension = float | datetime
"""Extra days, or a new due date. A date with no zone is in the zone of the due date."""

# A UTC offset at the end of a time. A bare `-05` counts only after a time, not in `2027-03-05`.
_OFFSET = re.compile(
    r"(?:(?<=\d)Z| ?(?<![A-Z])(?:UTC|GMT)| Z|(?:(?<=:\d\d)|(?<=[AP]M)) ?(?=[-−+]))"
    r" ?(?:(?P<sign>[-−+])(?P<hours>0?\d|1[0-4])(?::?(?P<minutes>00|30|45))?)?$",
    re.IGNORECASE,
)
_MAX_DAYS = 366
_FORMS = "Write a number of days, or a new due date as year-month-day, such as 2027-03-06T23:59."
_DAYS = re.compile(r"([-+]?\d*[.,]?\d+)\s*(d|days?)?", re.IGNORECASE)
# Splits `6 march 2027 at 5pm` or `2027-03-06t17:00` into the day and the time of day, if any.
_DAY_AND_CLOCK = re.compile(
    r"(?P<day>.+?)(?:(?:[ ,]+(?:at )?|(?<=\d)t)"
    r"(?P<clock>\d\d?(?::\d\d){1,2}|\d\d?(?::\d\d){0,2} ?[ap]m))?"
)
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]* ")
_CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p", "%I:%M:%S%p")
_DAY_FORMATS = ["%Y %m %d", "%y %m %d", "%Y %b %d", "%Y %B %d"] + [
    f"{day_and_month} {year}"
    for day_and_month in ("%m %d", "%d %m", "%d %b", "%d %B", "%b %d", "%B %d")
    for year in ("%Y", "%y")
]


@dataclass(frozen=True, order=True)
class Lateness:
    """How late a submission is. Of two values, the smaller costs the student less."""

    past_last_date: bool = False
    days: int = 0
    """The days since the deadline, rounded up."""


def lateness(policy: LatePolicy, submitted_at: datetime, *extensions: Extension | None) -> Lateness:
    """Say how late work is under the longest extension. An extension never shortens the time."""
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
    """Return the error that the LMS's due date is not ours. `theirs` is like "is Fri 05 Mar"."""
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
    """Yield the due date's zone. If that is only an offset, also yield each zone that has it."""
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
) -> list[tzinfo | None]:
    """Return the due date's zone, or all `course_zones` if an hour of summer time could matter."""
    zone, hour_sooner = policy.due.tzinfo, submitted_at.astimezone(UTC) - timedelta(hours=1)
    results = {_lateness(policy, zone, at, extension) for at in (submitted_at, hour_sooner)}
    return list(course_zones(policy)) if len(results) > 1 else [zone]


def _lateness(
    policy: LatePolicy, zone: tzinfo | None, submitted_at: datetime, extension: Extension | None
) -> Lateness:
    """Count the late days on the clocks of `zone`, where a day may have 23 hours, or 25."""

    def placed(moment: datetime) -> datetime:
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)

    due = placed(policy.due)
    if isinstance(extension, datetime):
        due = placed(extension)
    elif extension:
        due += timedelta(days=extension)
    handed_in = submitted_at.astimezone(UTC) - timedelta(minutes=policy.grace_minutes)
    if handed_in <= due:
        return Lateness()
    days = max(1, math.ceil((placed(handed_in) - due) / timedelta(days=1)))
    return Lateness(policy.last_date is not None and handed_in > placed(policy.last_date), days)


def read_extension(cell: str, policy: LatePolicy | None) -> str:
    """Return an `extension` cell as extra days (`2.5`) or as a due date (`2027-03-06T23:59`).

    Raise `ValueError` unless the cell has one meaning. The time of day defaults to the due date's.
    """
    if match := _DAYS.fullmatch(cell):
        days = float(match[1].replace(",", "."))
        if not 0 <= days <= _MAX_DAYS:
            raise ValueError(f"is not from 0 to {_MAX_DAYS} days. {_FORMS}")
        return f"{abs(days):.10g}"
    text, offset = split_offset(re.sub(r"([ap])\.m\.?", r"\1m", " ".join(cell.lower().split())))
    parts = _DAY_AND_CLOCK.fullmatch(text) if len(text) <= 100 else None
    if not parts:
        raise ValueError(f"is not a date that can be read. {_FORMS}")
    day, clock = _day(parts["day"], policy), policy.due.time() if policy else time(23, 59)
    if parts["clock"]:
        clocks = _readings(parts["clock"].replace(" ", ""), _CLOCK_FORMATS)
        if not clocks:
            raise ValueError(f"has a time of day that does not exist. {_FORMS}")
        clock = clocks[0].time()
    return date_cell(datetime.combine(day, clock, offset))


def date_cell(moment: datetime) -> str:
    """Write a date as `2027-03-06T23:59`. The T stops spreadsheets from reformatting it."""
    return moment.isoformat(timespec="seconds" if moment.second else "minutes")


def _day(text: str, policy: LatePolicy | None) -> date:
    """Try every order of day, month and year, and accept the text only if one date results."""
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b|(?<=sep)t\b", "", text)  # `6th of sept`: `6 sep`
    text = " ".join(re.split(r"[-/., ]+", text)).strip()
    weekday = _WEEKDAY.match(text)
    words = text[weekday.end() :] if weekday else text
    readings = _readings(words, _DAY_FORMATS)
    if not readings:
        raise ValueError(f"is not a date that can be read. {_FORMS}")
    if policy:
        year = timedelta(days=_MAX_DAYS + 1)
        readings = [day for day in readings if abs(day.replace(tzinfo=UTC) - policy.due) <= year]
    if not readings:
        raise ValueError("is over a year from the due date. Check the year.")
    first, *others = readings
    if others:
        raise ValueError(f"could be {first:%d %B %Y} or {others[0]:%d %B %Y}. {_FORMS}")
    if weekday and weekday[1] != f"{first:%a}".lower():
        raise ValueError(f"names another weekday: {first:%d %B %Y is a %A}. Correct one of them.")
    return first.date()


def _readings(text: str, formats: Sequence[str]) -> list[datetime]:
    """Return each different value that the text has in one of these `strptime` formats."""
    found = []
    for form in formats:
        with suppress(ValueError):
            found.append(datetime.strptime(text, form))
    return list(dict.fromkeys(found))
