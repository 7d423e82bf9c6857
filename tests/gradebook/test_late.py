from datetime import datetime, timedelta

import pytest

from autograder.gradebook import late
from autograder.gradebook.late import read_extension
from autograder.model.assignment import LatePolicy

DUE = datetime.fromisoformat("2027-03-04T23:59:00-05:00")
POLICY = LatePolicy(DUE, percent_per_day=10, grace_minutes=15)


@pytest.mark.parametrize(
    ("after", "extension", "days"),
    [
        (timedelta(days=-3), None, 0),
        (timedelta(minutes=15), None, 0),
        (timedelta(minutes=15, seconds=1), None, 1),
        (timedelta(days=1, minutes=15), None, 1),
        (timedelta(days=1, minutes=16), None, 2),
        (timedelta(days=2), 2.0, 0),
        (timedelta(days=2), 0.5, 2),
        (timedelta(days=2), datetime(2027, 3, 6, 23, 59), 0),
        (timedelta(days=2), datetime.fromisoformat("2027-03-06T23:59Z"), 1),
        (timedelta(0), datetime(2027, 3, 1), 0),
    ],
)
def test_days_started_since_the_deadline(after, extension, days):
    assert late.lateness(POLICY, DUE + after, extension).days == days


@pytest.mark.parametrize("zone", ["", "America/New_York"])
@pytest.mark.parametrize(
    ("extension", "handed_in", "days"),
    [
        (3, "2026-11-02T23:30-05:00", 0),
        (datetime(2026, 11, 2, 23, 59), "2026-11-03T04:30Z", 0),
        (3, "2026-11-03T00:00-05:00", 1),
        (None, "2026-11-02T23:30-05:00", 3),
        (None, "2026-10-31T00:30-04:00", 1),
        (datetime.fromisoformat("2026-11-02T23:59-04:00"), "2026-11-02T23:30-05:00", 1),
    ],
)
def test_the_clocks_going_back_cost_nothing(zone, extension, handed_in, days):
    policy = LatePolicy(datetime.fromisoformat("2026-10-30T23:59-04:00"), 10, zone=zone)
    assert late.lateness(policy, datetime.fromisoformat(handed_in), extension).days == days


def test_a_due_date_with_no_offset_is_on_the_zones_clocks():
    policy = LatePolicy(datetime(2027, 3, 12, 23, 59), 10, zone="America/New_York")
    assert policy.due == datetime.fromisoformat("2027-03-13T04:59Z")
    assert late.lateness(policy, datetime.fromisoformat("2027-03-16T00:30-04:00"), 3).days == 1


def test_the_penalty_is_a_share_of_the_maximum_and_never_more_than_was_earned():
    assert late.penalty(POLICY, late.Lateness(days=2), earned=15, max_score=20) == 4
    assert late.penalty(POLICY, late.Lateness(days=30), earned=15, max_score=20) == 15


@pytest.mark.parametrize(
    ("cell", "meaning"),
    [
        ("2", 2),
        ("1,5", 1.5),
        ("3 days", 3),
        ("2027-03-06", datetime(2027, 3, 6, 23, 59)),
        ("2027-03-06T12:00", datetime(2027, 3, 6, 12)),
        ("2027-03-06T12:00+01:00", datetime.fromisoformat("2027-03-06T11:00Z")),
        ("3/16/2027 9:00 AM", datetime(2027, 3, 16, 9)),
        ("16.03.2027", datetime(2027, 3, 16, 23, 59)),
        ("6 March 2027 5pm GMT-5", datetime.fromisoformat("2027-03-06T17:00-05:00")),
        ("2027-03-06 17:00 UTC+5:30", datetime.fromisoformat("2027-03-06T17:00+05:30")),
        ("6 March 2027 5 p.m. -0500", datetime.fromisoformat("2027-03-06T17:00-05:00")),
        ("2027-03-06T17:00Z", datetime.fromisoformat("2027-03-06T17:00Z")),
        ("2027-03-06 00:00:30", datetime(2027, 3, 6, 0, 0, 30)),
        ("Saturday, March 6th, 2027 at 5:30 PM", datetime(2027, 3, 6, 17, 30)),
        ("3/16/27 9:00", datetime(2027, 3, 16, 9)),
        ("6-Mar-27", datetime(2027, 3, 6, 23, 59)),
        ("6 March 2027", datetime(2027, 3, 6, 23, 59)),
    ],
)
def test_an_extension_as_people_write_it(cell, meaning):
    spelling = read_extension(cell, POLICY)
    read_back = datetime.fromisoformat if isinstance(meaning, datetime) else float
    assert (read_back(spelling), read_extension(spelling, POLICY)) == (meaning, spelling)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("06/03/2027", "could be 03 June 2027 or 06 March 2027"),
        ("March 6", "not a date"),
        ("-1", "from 0 to 366"),
        ("46452", "from 0 to 366"),
        ("2072-03-06", "over a year"),
        ("2027-03-06 12:00 CST", "not a date"),
        ("6 March 2027 5pm EST-5", "not a date"),
        ("6 March 2027 17.30", "not a date"),
        ("6 March 2027 9-5pm", "not a date"),
        ("2027-13-03", "not a date"),
        ("2027-03-06 13:00 AM", "does not exist"),
        ("Friday 6 March 2027", "is a Saturday"),
        ("soon", "not a date"),
    ],
)
def test_an_unclear_extension_is_refused(cell, cause):
    with pytest.raises(ValueError, match=cause):
        read_extension(cell, POLICY)
