"""Reads and writes the `extension` cell of adjustments.csv, which spreadsheets like to reformat."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from autograder.gradebook.late import Extension, split_offset
from autograder.model.assignment import LatePolicy
from autograder.tables import number

MAX_DAYS = 366

_FORMS = "Write a number of days, or a new due date as year-month-day, such as 2027-03-06T23:59."
_DAYS = re.compile(r"([-+]?\d*[.,]?\d+)\s*(d|days?)?", re.IGNORECASE)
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


def read_extension(cell: str, policy: LatePolicy | None) -> Extension:
    """Return extra days or a new due date. Raise `ValueError` unless the cell has one meaning.

    A date with no time of day has that of the due date.
    """
    if match := _DAYS.fullmatch(cell):
        days = number(match[1])
        if days is None or not 0 <= days <= MAX_DAYS:
            raise ValueError(f"is not from 0 to {MAX_DAYS} days. {_FORMS}")
        return days
    text, offset = split_offset(re.sub(r"([ap])\.m\.?", r"\1m", " ".join(cell.lower().split())))
    if len(text) > 100 or not (parts := _DAY_AND_CLOCK.fullmatch(text)):
        raise ValueError(f"is not a date that can be read. {_FORMS}")
    day, clock = _day(parts["day"], policy), policy.due.time() if policy else time(23, 59)
    if parts["clock"]:
        if not (clocks := _readings(parts["clock"].replace(" ", ""), _CLOCK_FORMATS)):
            raise ValueError(f"has a time of day that does not exist. {_FORMS}")
        clock = clocks[0].time()
    return datetime.combine(day, clock, offset)


def date_cell(moment: datetime) -> str:
    """Spell a date with a T in it, which spreadsheets leave alone."""
    return moment.isoformat(timespec="seconds" if moment.second else "minutes")


def _day(text: str, policy: LatePolicy | None) -> date:
    """Try every order of day, month and year, and accept the text only if one date results."""
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b|(?<=sep)t\b", "", text)
    text = " ".join(re.split(r"[-/., ]+", text)).strip()
    weekday = _WEEKDAY.match(text)
    words = text[weekday.end() :] if weekday else text
    readings = _readings(words, _DAY_FORMATS)
    if not readings and len(words.split()) == 2:
        raise ValueError(f"lacks the year, the month or the day. {_FORMS}")
    if not readings:
        raise ValueError(f"is not a date that can be read. {_FORMS}")
    if policy:
        year = timedelta(days=MAX_DAYS + 1)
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
    found = []
    for form in formats:
        with suppress(ValueError):
            found.append(datetime.strptime(text, form))
    return list(dict.fromkeys(found))
