"""A course that the first release left behind goes on working, with the same marks.

`course-0.1.0.tar.xz` is what `autograder init` wrote at commit 51471ec, cut down to the perceptron
with four variants, and given a late policy and 4 points for why_xor. That version then graded two
Moodle downloads and a file sent by e-mail into it, and took one decision of each kind.
`from_python.py` is the example from its docs.
"""

import json
import os
import runpy
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from typer.testing import CliRunner

from autograder.classrun import open_marks
from autograder.cli.commands import app
from autograder.course import Course
from autograder.model.errors import KitError
from tests.support.gradebook import edit_sheet, read_rows, sheet_rows

MARKS = {"1": 23.5, "2": 15.6, "3": 20, "4": 19, "5": 20, "6": None, "7": None}
OUT = Path("grades/perceptron")
GRADE = ["grade", "perceptron", "--roster", "export.csv", "--unconfined", "--jobs", "1"]


@pytest.fixture(autouse=True)
def materials(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("course-0.1.0.tar.xz")) as archive:
        for member in archive:
            (path := tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    monkeypatch.chdir(tmp_path)
    return Course(tmp_path).materials("perceptron")


def autograder(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def marks():
    results = json.loads((OUT / "results.json").read_bytes())
    return {entry["student"]: entry["score"] for entry in results["submissions"]}


@pytest.mark.slow
def test_it_verifies_and_releases():
    assert (verified := autograder("verify")).exit_code == 0, verified.output
    assert autograder("release").exit_code == 0
    with zipfile.ZipFile("build/release/perceptron.zip") as release:
        assert b"raise NotImplementedError" in release.read("perceptron/perceptron.py")


def test_it_grades_to_the_same_marks_and_keeps_a_copy_of_its_gradebook(capsys):
    gradebook, old_sheet = (OUT / "gradebook.sqlite").read_bytes(), sheet_rows(OUT)
    assert marks() == MARKS
    graded = autograder(*GRADE, "submissions.zip")
    assert (graded.exit_code, marks(), "Changed" in graded.output) == (0, MARKS, False)
    assert (OUT / "gradebook-format-1.sqlite").read_bytes() == gradebook
    for student, row in sheet_rows(OUT).items():
        assert {**row, "attempts": ""}.items() >= {**old_sheet[student], "attempts": ""}.items()
    uploaded = [row["Grade"] for row in read_rows(OUT / "upload/grades.csv")]
    assert uploaded == ["97.92", "65", "83.33", "79.17", "83.33"]

    runpy.run_path("from_python.py")
    printed = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert {student: None if s == "None" else float(s) for student, s in printed} == MARKS

    # The old mapping row still means the file that it was written for.
    Path("perceptron.py").write_text("def step(z):\n    return 0\n")
    assert autograder(*GRADE, "perceptron.py").exit_code == 1
    assert MARKS.items() < marks().items()


def test_an_edit_to_the_old_sheet_counts_and_the_old_sheet_then_undoes_nothing(materials):
    def appeal():
        with open_marks(materials, OUT) as held:
            return held.standings[3].score

    old_sheet = sheet_rows(OUT)
    edit_sheet(OUT, "4", {"override": "21"})
    assert appeal() == 21
    edit_sheet(OUT, "4", {"override": "22"})
    assert appeal() == 22
    edit_sheet(OUT, "4", {}, old_sheet)
    assert appeal() == 22


@pytest.mark.parametrize(("seconds_newer", "score"), [(-60, 19), (60, 21)])
def test_a_workbook_that_the_old_version_ignored_stays_ignored(materials, seconds_newer, score):
    workbook = openpyxl.Workbook()
    workbook.active.append(["student", "override"])
    workbook.active.append(["4", 21])
    workbook.save(OUT / "adjustments.xlsx")
    saved = (OUT / "adjustments.csv").stat().st_mtime + seconds_newer
    os.utime(OUT / "adjustments.xlsx", (saved, saved))
    for _ in range(2):
        with open_marks(materials, OUT) as held:
            assert held.standings[3].score == score


def test_an_old_override_means_the_old_maximum(materials):
    changed = replace(materials, assignment=replace(materials.assignment, questions=()))
    with open_marks(changed, OUT) as held:
        assert "the maximum was 24" in held.standings[3].reason


def test_a_damaged_old_gradebook_is_left_as_it_is(materials):
    path = OUT / "gradebook.sqlite"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE records SET record = replace(record, 'digest', 'digesu')")
    before = path.read_bytes()
    with pytest.raises(KitError, match="is damaged"), open_marks(materials, OUT):
        pass
    assert (path.read_bytes(), list(OUT.glob("*gradebook*"))) == (before, [path])
