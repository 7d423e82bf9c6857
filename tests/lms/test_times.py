from dataclasses import replace
from datetime import datetime

import pytest

from autograder.lms.times import time_problem, written_time
from autograder.model.assignment import LatePolicy
from tests.support.lms import ASSIGNMENT, WITH_DUE_DATE


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("Mar 4, 2026 907 PM", "03-04T21:07"),
        ("Mar 4, 2026 1205 AM", "03-04T00:05"),
        ("Mar 4, 2026 1205 PM", "03-04T12:05"),
        ("Sep 14, 2026 9:07\u202fp.m.", "09-14T21:07"),
        ("4 March 2026 2107", "03-04T21:07"),
        ("martes, 3 de noviembre de 2026, 21:07", "11-03T21:07"),
        ("10 mars 2026 21 h 07", "03-10T21:07"),
        ("4 maart 2026 0907", "03-04T09:07"),
        ("4 de março de 2026 2107", "03-04T21:07"),
        ("4 mar. 2026 907 p. m.", "03-04T21:07"),
        ("Mittwoch, 4. März 2026, 21:07 Uhr", "03-04T21:07"),
        ("keskiviikko, 4. maaliskuuta 2026, 21.07", "03-04T21:07"),
        ("2026年 03月 4日(水曜日) 21:07", "03-04T21:07"),
        ("2026년 3월 04일 (수) 오후 9:07", "03-04T21:07"),
        ("2026年 03月 4日(三) 21:07", "03-04T21:07"),
        ("2026-03-04 21:07", "03-04T21:07"),
        ("March 2026 2107", None),
        ("Feb 30, 2026 907 PM", None),
        ("03/04/2026 21:07", None),
        ("-", None),
        ("7. listopada 2026. 21:07", None),
        ("srijeda, 7. listopada 2026., 21:07", "10-07T21:07"),
        ("sobota, 7 listopada 2026, 21:07", "11-07T21:07"),
        ("7. lis 2026 21:07", None),
        ("21 ਜੂਨ 2026, 9:07 PM", "06-21T21:07"),
        ("9 มี.ค. 2026, 12:07", "03-09T12:07"),
        ("4 de marc\u0327o de 2026 2107", "03-04T21:07"),
    ],
)
def test_written_times(text, time):
    found = written_time(text, WITH_DUE_DATE)
    assert (found and found.isoformat()) == (time and f"2026-{time}:00-05:00")


def course_in(zone):
    return replace(ASSIGNMENT, late=LatePolicy(datetime(2026, 3, 4, 23, 59), 10, zone=zone))


@pytest.mark.parametrize(
    ("zone", "ending", "offset"),
    [
        ("Asia/Riyadh", "AST", "+03:00"),
        ("America/Halifax", "AST", "-04:00"),
        ("Asia/Dhaka", "BST", "+06:00"),
        ("Asia/Dubai", "GST", "+04:00"),
        ("Asia/Shanghai", "CST", "+08:00"),
        ("America/Chicago", "CST", "-06:00"),
        ("Asia/Jerusalem", "IST", "+02:00"),
        ("Asia/Manila", "PST", "+08:00"),
        ("Europe/Berlin", "MEZ", "+01:00"),
        ("Asia/Riyadh", "UTC", "+00:00"),
        ("Asia/Riyadh", "GMT-5", "-05:00"),
        ("Asia/Riyadh", "GMT+05:30", "+05:30"),
        ("Asia/Riyadh", "+03", "+03:00"),
    ],
)
def test_the_zone_at_the_end_of_a_time(zone, ending, offset):
    time = written_time(f"Wednesday, March 4, 2026 7:30:00 PM {ending}", course_in(zone))
    assert time.isoformat() == f"2026-03-04T19:30:00{offset}"


@pytest.mark.parametrize("name", ["EST", "CST", "XYZT"])
def test_an_abbreviation_for_other_clocks_is_not_read(name):
    text, course = f"March 4, 2026 7:30 PM {name}", course_in("Asia/Riyadh")
    assert written_time(text, course) is None
    assert "not in the course's zone" in time_problem(text, course)


@pytest.mark.parametrize("course", [course_in("America/New_York"), WITH_DUE_DATE])
@pytest.mark.parametrize(("name", "offset"), [("EDT", "-04:00"), ("EST", "-05:00")])
def test_the_hour_that_comes_twice(course, name, offset):
    assert written_time(f"November 1, 2026 1:30 AM {name}", course).isoformat().endswith(offset)
