import codecs

import pytest

from autograder.model.errors import KitError
from tests.support.lms import BLACKBOARD_FILES, BLACKBOARD_ROSTER, WITH_DUE_DATE, authors, problems

START = "Lab_1_s_okafor_attempt_2026-03-04-21-07-55"


def receipt(date="Wednesday, March 4, 2026 9:07:55 PM EST", stored=f"{START}_x.py", comment=""):
    return (
        f"Name: Sam (Jr) Okafor (s_okafor)\r\nAssignment: Lab_1\r\nDate Submitted: {date}\r\n"
        f"Current Grade: Needs Grading\r\n\r\nComments:\r\n{comment}\r\n\r\n"
        f"Files:\r\n\tOriginal filename: my work.py\r\n\tFilename: {stored}\r\n"
    ).encode()


@pytest.mark.parametrize("stored", [f"{START}_my20work.py", "mangled.py"])
def test_the_receipt_gives_the_username_and_the_files_names(read, stored):
    comment = f"Name: Al (okafor)\r\nFiles:\r\n\tOriginal filename: b.txt\r\n\tFilename: {stored}"
    files = {f"{START}.txt": receipt(stored=stored, comment=comment), stored: "sam1"}
    (submission,) = read(files).submissions
    assert (submission.student, submission.name) == ("s_okafor", "Sam (Jr) Okafor")
    assert [file.name for file in submission.files] == ["my work.py"]


@pytest.mark.parametrize(
    ("date", "time"),
    [
        ("Wednesday, March 4, 2026 9:07:55 PM EST", "21:07:55-05:00"),
        ("Wednesday, 4 March 2026 21:07:55 o'clock GMT", "21:07:55+00:00"),
        ("2026年3月4日", "21:07:55-05:00"),
    ],
)
def test_the_time_is_in_the_receipts_zone_or_the_due_dates(read, date, time):
    files = {f"{START}.txt": receipt(date), f"{START}_x.py": "sam1"}
    (submission,) = read(files, of=WITH_DUE_DATE).submissions
    assert submission.submitted_at.isoformat() == f"2026-03-04T{time}"


def test_a_receipt_in_another_zone_holds_the_work_only_under_a_late_policy(read):
    files = {f"{START}.txt": receipt("March 4, 2026 9:07:55 PM IST"), f"{START}_x.py": "sam1"}
    assert "set `zone`" in problems(read(files, of=WITH_DUE_DATE))["s_okafor"]
    assert problems(read(files)) == {}


def test_each_attempt_is_kept_apart(read):
    files = BLACKBOARD_FILES | {"Lab_1_okafor_attempt_2026-03-05-08-00-00_notes.txt": "later"}
    theirs = [s for s in read(files, BLACKBOARD_ROSTER).submissions if s.student == "okafor"]
    assert [(s.submitted_at.day, s.files[0].name) for s in theirs] == [
        (4, "perceptron.py"),
        (5, "notes.txt"),
    ]


def test_a_username_never_passes_for_its_own_ending(read):
    files = {"Perceptron_j_okafor_attempt_2026-03-04-21-07-55_x.py": "jo"}
    assert list(problems(read(files, BLACKBOARD_ROSTER))) == ["j_okafor"]
    alone = read({f"{START}_x.py": "sam1"}, BLACKBOARD_ROSTER)
    assert (authors(alone), len(problems(alone))) == ({}, 1)


def test_ids_that_differ_only_by_zeros_are_not_merged(read):
    files = BLACKBOARD_FILES | {"Lab_1_777_attempt_2026-03-05-08-00-00_x.py": "other"}
    download = read(files, BLACKBOARD_ROSTER)
    assert authors(download)["00777"] == "zoe"
    assert "other" not in authors(download).values()


def test_a_file_that_the_receipt_lists_is_missed(read):
    assert "my work.py" in problems(read({f"{START}.txt": receipt()}))["s_okafor"]


@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_the_upload_is_written_as_the_download_was(read, upload, mark, encoding):
    roster = mark + BLACKBOARD_ROSTER.replace(",", "\t").encode(encoding)
    sent = upload(read(BLACKBOARD_FILES, roster))
    assert sent.grades.name == "grades.xls"
    assert sent.grades.read_bytes().startswith(mark + '"Last Name"\t'.encode(encoding))
    assert sent.headings[-1] == "Perceptron [Total Pts: 50 Score] |660123"


def test_feedback_goes_in_its_column_and_notes_stay(read, upload):
    roster = (
        "Last Name,First Name,Username,Perceptron [Total Pts: 1.000 Score] |6,Grading Notes,"
        "Notes Format,Feedback to Learner,Feedback Format\n"
        "Okafor,Sam,s_okafor,,Saw me,HTML,<b>Hi</b>,\n"
    )
    sent = upload(read({f"{START}.txt": receipt(), f"{START}_x.py": "sam1"}, roster))
    assert ",".join(sent.headings) == roster.partition("\n")[0]
    ((*cells, comment, form),) = sent.rows
    assert (cells[2:], form) == (["s_okafor", "1000", "Saw me", "HTML"], "SMART_TEXT")
    assert comment.startswith("<b>Hi</b> <p>Perceptron: 20 / 20")


def test_a_column_shown_as_a_percentage_is_refused(read):
    with pytest.raises(KitError, match="Primary Display"):
        read(BLACKBOARD_FILES, BLACKBOARD_ROSTER.replace(": 50 Score", ": 50 Percentage"))


def test_a_row_may_hold_only_the_username(read):
    roster = "Username,Perceptron [Total Pts: 20 Score] |1\nokafor,\nnvale\nChecked by me\n"
    entries = read(BLACKBOARD_FILES, roster).roster.entries
    assert [entry.student for entry in entries] == ["okafor", "nvale"]


def test_a_student_with_one_name_and_a_number_is_no_row_of_totals(read):
    roster = BLACKBOARD_ROSTER + "Sukarti,,4410,,,,,\n"
    assert read(BLACKBOARD_FILES, roster).roster.find("4410").name == "Sukarti"
