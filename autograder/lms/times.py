"""Reads the times that an LMS writes for people: in their language, and seldom with a zone.

A time that could mean two things is not read. Under a late policy, that work then needs attention.
"""

import re
import unicodedata
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from importlib import import_module
from zoneinfo import ZoneInfo

from autograder.gradebook.late import all_zones, course_zones, split_offset
from autograder.model.assignment import SPEC_FILE, Assignment
from autograder.model.text import clipped

_YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")
# The last digits are the clock. A file's name cannot hold a colon, so it may be `907` or `21 h 07`.
_TIME = re.compile(r"(?P<day>.*\D)(?P<hour>\d\d?)(?: ?[:.h] ?)?(?P<minute>\d\d)(?P<words>\D*)")
_ZONE_ABBREVIATION = re.compile(r"\b(?![AP]M$)[A-Z]{3,5}$")  # A last word such as CET.
_SECONDS = re.compile(r"(?<=\d[:.]\d\d)[:.](\d\d)(?=\D*$)")  # The `:55` of `21:07:55 CET`.
# In 3/4/2026, either number may be the month. In 4/4/2026 that makes no difference.
_AMBIGUOUS_DATE = re.compile(r"(?<!\d)(0?\d|1[012])[./-] ?(?!\1\D)(0?\d|1[012])[./-] ?20\d\d")
_WEEKDAY_IN_BRACKETS = re.compile(r"\(\D*\)")
_O_CLOCK = re.compile(r"o'clock|\bu(hr|ur)\b|[.\s]", re.IGNORECASE)
_TIMESTAMP = re.compile(r"(?P<time>.+?\d)(?: +(?P<zone>[A-Za-z][\w/+-]*))?")
_MOST_CHARACTERS = 100
_MONTHS = "january february march april may june july august september october november december"
# LMSs write these abbreviations, but the time zone database lacks them. A key is hours from UTC.
_OTHER_ABBREVIATIONS = {
    -5: "COT ECT PET",
    -4: "AMT BOT CLT VET",
    -3: "ART BRT CLST UYT",
    1: "MEZ",
    2: "MESZ",
    3: "AST TRT",
    4: "AMT AZT GET GST",
    6: "BST",
    7: "ICT",
    8: "MYT PHT SGT",
}


def written_time(text: str, assignment: Assignment) -> datetime | None:
    """Read `Mar 4, 2026 907 PM` or `4 de março de 2026, 21:07`. Return None if it is uncertain."""
    text, offset = split_offset(text[:_MOST_CHARACTERS])
    time = clock_time(_ZONE_ABBREVIATION.sub("", text))
    if time is None:
        return None
    if offset:
        return time.replace(tzinfo=offset)
    if abbreviation := _ZONE_ABBREVIATION.search(text):
        return _in_zone_called(abbreviation[0], time, assignment)
    return in_course_zone(time, assignment)


def clock_time(text: str) -> datetime | None:
    """Read a date and a time of day that name no zone. The result has none either."""
    text = text[:_MOST_CHARACTERS]
    seconds = _SECONDS.search(text)
    parts = _TIME.fullmatch(_SECONDS.sub("", text))
    if not parts or not _YEAR.search(parts["day"]) or _AMBIGUOUS_DATE.search(parts["day"]):
        return None
    day = _WEEKDAY_IN_BRACKETS.sub(" ", parts["day"])
    # dateparser is slow. Leaving out the minutes lets all the times in one hour share a call.
    hour = _unambiguous_hour(f"{day} {parts['hour']}:00 {_O_CLOCK.sub('', parts['words'])}")
    minute = int(parts["minute"])
    second = int(seconds[1]) if seconds else 0
    if hour is None or max(minute, second) > 59:
        return None
    return hour.replace(minute=minute, second=second)


@cache
def _unambiguous_hour(text: str) -> datetime | None:
    """Read a date and an hour. Return None if two languages would read different dates.

    `listopada` is November in Polish and October in Croatian. A weekday beside it settles which.
    """
    if english := _parse_date(text, "en"):
        return english
    if (time := _parse_date(text)) is None:
        return None
    words = re.findall(r"[^\s\d.,]+", text.casefold())
    meanings = [meaning for word in words for meaning in _month_names().get(word, ())]
    for language, month in meanings:
        if month != time.month and _parse_date(text, language) not in (None, time):
            return None
    return time


def _parse_date(text: str, *languages: str) -> datetime | None:
    import dateparser

    # With NORMALIZE on, dateparser drops accents, which turns March into January in Thai.
    time = dateparser.parse(
        unicodedata.normalize("NFC", text),
        languages=list(languages) or None,
        settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"], "NORMALIZE": False},
    )
    return time if time and time.tzinfo is None else None


@cache
def _month_names() -> dict[str, set[tuple[str, int]]]:
    """For each name of a month, list the languages that use it and its number in each."""
    names = defaultdict(set)
    for language in import_module("dateparser.data").language_order:
        words = import_module(f"dateparser.data.date_translation_data.{language}").info
        for number, month in enumerate(_MONTHS.split(), 1):
            for name in words.get(month, ()):
                names[name.casefold()].add((language, number))
    return dict(names)


def in_course_zone(time: datetime, assignment: Assignment) -> datetime:
    """Give a time the due date's zone or, if there is no late policy, this computer's zone."""
    if assignment.late:
        return time.replace(tzinfo=assignment.late.due.tzinfo)
    return time.astimezone()


def _in_zone_called(name: str, time: datetime, assignment: Assignment) -> datetime | None:
    """Put a time in the zone that an abbreviation names, or return None if that is uncertain.

    AST may be Atlantic or Arabian time. So under a late policy the abbreviation must fit the
    course's own zone. Without a policy, it must have a single meaning.
    """
    if name in ("UTC", "GMT"):
        return time.replace(tzinfo=UTC)
    meanings = _offsets_called(name, time.year)
    if assignment.late is None:
        return time.replace(tzinfo=timezone(min(meanings))) if len(meanings) == 1 else None
    for zone in course_zones(assignment.late):
        # The hour that repeats when the clocks go back has two offsets.
        for fold in (0, 1):
            offset = time.replace(tzinfo=zone, fold=fold).utcoffset()
            if offset is not None and offset in meanings:
                return time.replace(tzinfo=timezone(offset))
    return None


@cache
def _offsets_called(name: str, year: int) -> set[timedelta]:
    """Return every offset from UTC that this abbreviation stands for, in winter or in summer."""
    seasons = [datetime(year, month, 1, tzinfo=zone) for zone in all_zones() for month in (1, 7)]
    known = {time.utcoffset() or timedelta() for time in seasons if time.tzname() == name}
    others = [hours for hours, names in _OTHER_ABBREVIATIONS.items() if name in names.split()]
    return known | {timedelta(hours=hours) for hours in others}


def stamped_time(stamp: str, assignment: Assignment) -> datetime | None:
    """Read a program's timestamp, such as `2027-03-04 21:07:55.12 UTC`. With no zone, it is UTC."""
    if not (parts := _TIMESTAMP.fullmatch(stamp.removesuffix("Z").strip())):
        return None
    zone = parts["zone"] or "UTC"
    try:
        time = datetime.fromisoformat(re.sub(r" +(?=[-+]\d)", "", parts["time"]))
        if time.tzinfo:
            return time
        if "/" in zone:
            return time.replace(tzinfo=ZoneInfo(zone))
        return _in_zone_called(zone.upper(), time, assignment)
    except (ValueError, LookupError, OverflowError, OSError):
        return None


def is_in_another_zone(text: str, assignment: Assignment) -> bool:
    """Whether the time is unreadable only because it names a zone that is not the course's."""
    without_zone = _ZONE_ABBREVIATION.sub("", text[:_MOST_CHARACTERS])
    return clock_time(without_zone) is not None and written_time(text, assignment) is None


def time_problem(text: str, assignment: Assignment) -> str:
    """Say why work cannot be marked if its time is unreadable. With no late policy, return ""."""
    if assignment.late is None:
        return ""
    remedy = "Download it again with the LMS's language set to English"
    if is_in_another_zone(text, assignment):
        remedy = (
            f"It is not in the course's zone. Under [late] in {SPEC_FILE}, set `zone` to the one "
            "that the LMS uses, and write `due` on its clocks"
        )
    return (
        f"The time {clipped(text, 60)!r} cannot be read, so the work may be late. {remedy}. Or "
        "give an override in adjustments.csv."
    )
