import ast
import io
import json
from dataclasses import replace

import pytest

from autograder.lms.upload import scale_mark
from autograder.model.errors import KitError
from autograder.model.standing import Status
from tests.support.lms import (
    ASSIGNMENT,
    CANVAS_FILES,
    CANVAS_ROSTER,
    authors,
    problems,
    standings_of,
    unzipped,
)


def with_zeros(download):
    return [
        replace(s, status=Status.GRADED, score=0) if s.status is Status.MISSING else s
        for s in standings_of(download)
    ]


@pytest.mark.parametrize(
    ("name", "filename"),
    [
        ("okaforsam_4821_990017_01_perceptron.py", "01_perceptron.py"),
        ("okaforsam_4821_990017_2026_perceptron.py", "2026_perceptron.py"),
        ("okaforsam_LATE_4821_990017_4822_5_x.py", "4822_5_x.py"),
        ("team_7_4821_990017_x.py", "x.py"),
        ("team_4822_LATE_4821_990017_x.py", "x.py"),
        ("4822_4821_990017_x.py", "x.py"),
        ("anon_4821_990017_x.py", "x.py"),
        ("okaforsam_4821_text.html", "text.html"),
    ],
)
def test_numbers_in_names_do_not_mislead(read, name, filename):
    (submission,) = read({name: "sam1"}, CANVAS_ROSTER).submissions
    assert (submission.student, submission.problem) == ("4821", "")
    assert [file.name for file in submission.files] == [filename]


def test_two_readings_that_fit_need_attention(read):
    name = "team_4822_4821_990017_x.py"
    download = read({name: "sam1"}, CANVAS_ROSTER)
    assert "4822 or 4821" in problems(download)[name]


def test_another_file_of_theirs_settles_the_reading(read):
    files = {"okaforsam_4821_990017_2_x.py": "sam1", "okaforsam_4821_990018_notes.txt": "sam1"}
    (submission,) = read(files).submissions
    assert (submission.student, len(submission.files)) == ("4821", 2)


def test_a_name_is_never_enough(read):
    download = read({"núñezzoë_5555_990019_x.py": "zoe"}, CANVAS_ROSTER)
    assert "not on the roster" in problems(download)["5555"]


def test_anonymous_work_is_settled_by_the_download_after_posting(read):
    files = {"anon_x7Kq2_990017_x.py": "sam1", "LATE_anon_9bC3d_990018_x.py": "sam2"}
    assert authors(read(files)) == {"anon_x7Kq2": "sam1", "anon_9bC3d": "sam2"}
    doubts = {s.origin.keys[1] for s in read(files, CANVAS_ROSTER).submissions}
    named = read(CANVAS_FILES, CANVAS_ROSTER).submissions
    assert doubts < {key for s in named for key in s.origin.keys}


def test_the_grade_file_has_the_smallest_header_that_canvas_takes(read, upload):
    sent = upload(read(CANVAS_FILES, CANVAS_ROSTER))
    assert sent.grades.read_bytes().startswith(
        b'Student,ID,Section,Perceptron (7731)\r\n"Okafor, Sam",4821,Section 1,50\r\n'
    )


def test_separate_name_columns_and_no_row_of_points(read, upload):
    roster = "LastName,FirstName,ID,Section,Perceptron (1)\n=Okafor,Sam,4821,A,\n"
    sent = upload(read({"okaforsam_4821_990017_x.py": "sam1"}, roster))
    assert sent.rows == [["Sam =Okafor", "4821", "A", "20"]]
    assert "no maximum" in sent.steps


def test_a_name_cannot_run_as_a_formula(read, upload):
    sent = upload(read(CANVAS_FILES, CANVAS_ROSTER.replace("Núñez, Zoë", "=1+1")))
    assert sent.rows[2][0] == "'=1+1"


@pytest.mark.parametrize(("cell", "reason"), [("EX", "excused"), ("N/A", "shows N/A")])
def test_cells_that_must_be_left_alone(read, upload, cell, reason):
    files = CANVAS_FILES | {"quilldara_4824_990020_x.py": "sam1"}
    sent = upload(read(files, CANVAS_ROSTER.replace("EX", cell)))
    assert [row[1] for row in sent.rows] == ["4821", "4822", "4823"]
    assert "no row for Quill, Dara (id 4824, mark 20)" in sent.steps
    assert reason in sent.steps


def test_a_zero_for_missing_work_never_replaces_a_grade(read, upload):
    roster = CANVAS_ROSTER.replace("EX", "31.00")
    download = read({"okaforsam_4821_990017_x.py": "sam1"}, roster)
    sent = upload(download, with_zeros(download))
    assert {row[1]: row[3] for row in sent.rows} == {"4821": "50", "4822": "0", "4823": "0"}
    assert "(id 4824, mark 0). No zero" in sent.steps


def test_no_zero_goes_to_a_possible_member_of_a_group(read, upload):
    download = read({"teamblue_4821_990017_x.py": "sam1"}, CANVAS_ROSTER)
    assert [row[1] for row in upload(download, with_zeros(download)).rows] == ["4821"]


def test_feedback_is_of_the_kind_that_canvas_will_label_it(read, upload):
    files = {
        "okaforsam_4821_990017_perceptron.py": "sam1",
        "team_7_LATE_4822_990018_linked.ipynb": "sam2",
        "núñezzoë_4823_990019_work.zip": "zoe",
    }
    feedback = upload(read(files, CANVAS_ROSTER)).feedback
    code = feedback.pop("okaforsam_4821_990017_perceptron.py").decode()
    assert code.startswith("# sam1\n")
    assert "# Perceptron: 20 / 20" in code
    assert len(ast.parse(code).body) == 1
    notebook = json.loads(feedback.pop("team7_4822_990018_-linked.ipynb"))
    assert "7 / 20" in notebook["cells"][0]["source"]
    page = unzipped(io.BytesIO(feedback.pop("núñezzoë_4823_990019_work.zip")))["feedback.html"]
    assert b"# zoe" in page
    assert feedback == {}


def test_feedback_never_goes_to_the_id_that_a_mapping_overruled(read, upload):
    files = {"okaforsam_4821_990017_x.py": "sam2"}
    download = read(files, CANVAS_ROSTER)
    sent = upload(download, [replace(standings_of(download)[0], student="4822")])
    assert ([row[1] for row in sent.rows], sent.feedback) == (["4822"], {})
    assert "another way to: Okafor, Sam (id 4822)" in sent.steps


def test_a_column_that_canvas_would_drop_is_refused(read):
    with pytest.raises(KitError, match="Final Score"):
        read(CANVAS_FILES, CANVAS_ROSTER.replace("Perceptron", "Final Score"), column="7731")


@pytest.mark.parametrize(
    ("score", "maximum", "grade"),
    [(17.5, 100, "87.5"), (0.1, 1, "0.01"), (20, 33.335, "33.33"), (13, 7, "4.55"), (9, 0, "9")],
)
def test_scaling(score, maximum, grade):
    assert scale_mark(score, ASSIGNMENT, maximum) == grade


def test_the_test_student_is_neither_missing_nor_in_doubt(read):
    download = read(CANVAS_FILES | {"studenttest_4999_990030_x.py": "teacher"}, CANVAS_ROSTER)
    assert [s.student for s in standings_of(download)] == ["4821", "4822", "4823", "4824"]
    assert "Test Student" in download.notes[0]


def test_a_sorted_roster_gives_the_same_class(read):
    headings, *rows = CANVAS_ROSTER.splitlines()
    plain = read(CANVAS_FILES, CANVAS_ROSTER).roster
    turned = read(CANVAS_FILES, "\n".join([headings, *rows[::-1]])).roster
    assert (turned.maximum, turned.entries) == (plain.maximum, plain.entries[::-1])


def test_a_grade_column_may_have_its_title_alone(read, upload):
    roster = 'Student,ID,Section,Perceptron,Final Score\n"Okafor, Sam",4821,A,,\n'
    assert upload(read(CANVAS_FILES, roster)).headings == ["Student", "ID", "Section", "Perceptron"]
    with pytest.raises(KitError, match="has no column for grades"):
        read(CANVAS_FILES, roster.replace("Perceptron", "SIS User ID"))
