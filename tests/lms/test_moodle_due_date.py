"""The course's due date is Wednesday 4 March 2026 at 23:59."""

import re
from dataclasses import replace

import pytest

from autograder.classrun.upload import refuse_moved_due_date
from autograder.files import write_tree
from autograder.model.errors import KitError
from tests.support.lms import ASSIGNMENT, MOODLE_FILES, WITH_DUE_DATE, problems

IN_NEW_YORK = replace(WITH_DUE_DATE, late=replace(WITH_DUE_DATE.late, zone="America/New_York"))
STUDENTS = ((4, "Sam Okafor"), (5, "Sam Okafor"), (2, "Zoë Núñez"))


def sheet(*rows, graded_at="-"):
    """Each row is (remark in the status, time in March), and then any due date in March."""
    column = '"Due date",' if len(rows[0]) > 2 else ""
    text = (
        f'Identifier,"Full name",Status,{column}Grade,"Maximum Grade","Grade can be changed",'
        '"Last modified (submission)","Last modified (grade)"\n'
    )
    for (number, name), (remark, *times) in zip(STUDENTS, rows, strict=False):
        time, *due = (t and '"{} March 2026, {}"'.format(*t.split()) for t in times)
        status = f'"Submitted for grading - {remark} -  -"'
        cells = [f"Participant {number}", name, status, *due, "", "20", "Yes", time, graded_at]
        text += ",".join(cells) + "\n"
    return text


@pytest.mark.parametrize("course", [WITH_DUE_DATE, IN_NEW_YORK])
@pytest.mark.parametrize(
    "row",
    [
        ("Graded", "4 23:59"),
        ("30 secs late", "4 23:59"),
        ("2 hours 5 mins late - Graded", "5 02:04"),
        ("1 day late", "6 00:30"),
        ("5 days 11 hours late", "10 12:30"),
        ("2 horas 5 minutos después", "5 02:04"),
        ("1 hour late - Extension granted until: Friday, 6 March 2026, 11:59 PM", "7 00:59"),
    ],
)
def test_the_same_due_date_passes(read, course, row):
    assert "4" not in problems(read(MOODLE_FILES, sheet(row), of=course))


@pytest.mark.parametrize(
    ("rows", "theirs"),
    [
        ([("", "4 20:00", "6 23:59")] * 3, "is Fri 06 Mar 2026 23:59"),
        ([("", "4 20:00", "4 20:59")] * 2 + [("", "4 20:00", "4 23:59")], "04 Mar 2026 20:59"),
        ([("", "4 20:00"), ("3 hours 1 min late", "5 00:00")], "is about Wed 04 Mar 2026 20:59"),
        ([("", "6 10:00"), ("1 hour late", "7 00:59")], "is about Fri 06 Mar 2026 23:59"),
        (
            [("", "6 10:00"), ("Assignment is overdue by: 2 days", "")],
            "is Fri 06 Mar 2026 10:00 or later, or not set",
        ),
        ([("3 Stunden 1 Minute zu spät", "5 00:00")], "'3 Stunden 1 Minute zu spät' there"),
    ],
)
def test_another_due_date_stops_the_run(read, rows, theirs):
    with pytest.raises(KitError) as error:
        read(MOODLE_FILES, sheet(*rows), of=IN_NEW_YORK)
    assert theirs in str(error.value)
    assert "is Wed 04 Mar 2026 23:59 (America/New_York). Correct" in str(error.value)
    assert read(MOODLE_FILES, sheet(*rows), of=ASSIGNMENT).roster.entries


def test_a_worksheet_that_shows_no_due_date_stops_the_run_if_we_set_one(read, upload, tmp_path):
    download = read(MOODLE_FILES, sheet(("", "6 10:00")), of=IN_NEW_YORK)
    both = "Moodle's due date is Fri 06 Mar 2026 10:00 or later, or not set.*Wed 04 Mar 2026 23:59"
    refuse_moved_due_date(download, IN_NEW_YORK, tmp_path)
    assert re.match(both, upload(download).steps)
    write_tree(tmp_path / "moodle", {"perceptron.mbz": b""})
    with pytest.raises(KitError, match=both):
        refuse_moved_due_date(download, IN_NEW_YORK, tmp_path)


def test_later_dates_are_extensions_even_for_most_of_the_class(read):
    roster = sheet(("", "4 20:00", "4 23:59"), *[("", "6 20:00", "6 23:59")] * 2)
    entries = read(MOODLE_FILES, roster, of=IN_NEW_YORK).roster.entries
    assert [entry.extension and entry.extension.day for entry in entries] == [None, 6, 6]


def test_nothing_is_late_under_an_override_with_no_due_date(read):
    roster = sheet(("", "4 20:00", "4 23:59"), ("", "9 20:00", ""))
    entry = read(MOODLE_FILES, roster, of=IN_NEW_YORK).roster.entries[1]
    assert entry.extension == entry.submitted_at


@pytest.mark.parametrize(
    ("row", "sent"),
    [(("1 hour late", "5 00:59"), "2026-03-06 09:30-05:00"), (("", "4 20:00"), "2026-03-06 09:30")],
)
def test_the_time_of_grading_goes_back_as_moodle_can_read_it(read, upload, row, sent):
    roster = sheet(row, graded_at='"viernes, 6 de marzo de 2026, 09:30"')
    assert upload(read(MOODLE_FILES, roster, of=IN_NEW_YORK)).rows[0][2] == sent
