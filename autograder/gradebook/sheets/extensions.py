"""Reads and writes an extension's cell, which spreadsheets like to reformat."""

import re
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo

from autograder.gradebook.late import Extension
from autograder.model.assignment import LatePolicy
from autograder.tables import number

MAX_DAYS = 366

_FORMS = "Write a number of days, or a new due date as year-month-day, such as 2027-03-06T23:59."
_DAYS = re.compile(r"([-+]?\d*[.,]?\d+)\s*(d|days?)?", re.IGNORECASE)


def read_extension(cell: str, policy: LatePolicy | None) -> Extension:
    """Raise `ValueError`, with the cause and the remedy, unless the cell has one meaning."""
    if match := _DAYS.fullmatch(cell):
        days = number(match[1])
        if days is None or not 0 <= days <= MAX_DAYS:
            raise ValueError(f"is not from 0 to {MAX_DAYS} days. {_FORMS}")
        return days
    date = _date(cell, policy.due.time() if policy else time(23, 59))
    if policy and abs(date.replace(tzinfo=UTC) - policy.due) > timedelta(days=MAX_DAYS + 1):
        raise ValueError("is over a year from the due date. Check the year.")
    return date


def date_cell(date: datetime) -> str:
    """Spell a date with a T in it, which spreadsheets leave alone."""
    return date.isoformat(timespec="seconds" if date.second else "minutes")


def _date(cell: str, usual_time: time) -> datetime:
    from dateutil import parser  # Only a sheet with a date in it pays for this.

    year_first = re.match(r"\d{4}\D", cell)
    try:
        # Two defaults show up whatever the cell leaves out; two orders, whether it is ambiguous.
        first, again, swapped = (
            parser.parse(cell, default=default, dayfirst=day_first, tzinfos=_zone)
            for default, day_first in (
                (datetime(2000, 1, 1, 0), False),
                (datetime(2004, 3, 3, 1), False),
                (datetime(2000, 1, 1, 0), not year_first),
            )
        )
    except (ValueError, OverflowError):
        raise ValueError(f"is not a date that can be read. {_FORMS}") from None
    if first.date() != again.date():
        raise ValueError(f"lacks the year, the month or the day. {_FORMS}")
    if first != swapped:
        raise ValueError(f"could be {first:%d %B %Y} or {swapped:%d %B %Y}. {_FORMS}")
    return first if first == again else datetime.combine(first, usual_time, first.tzinfo)


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None and name in (None, "UTC", "GMT", "Z"):
        return timezone(timedelta(seconds=offset))
    if name:
        raise ValueError(f"{name} can stand for several zones")
    return None
