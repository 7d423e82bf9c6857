"""How a marking becomes what nbgrader reads from a check cell."""

import math
import subprocess

import pytest

from autograder.lms.nbgrader import cell as nbgrader_cell
from autograder.student.notebook import NotYet

TASKS = {
    "whole": {"passed": True, "score": 2, "report": "PASS whole"},
    "part": {"passed": False, "score": 1.5, "report": "FAIL part"},
    "none": {"passed": False, "score": 0, "report": "FAIL none"},
}


@pytest.fixture
def cell(monkeypatch, root):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    monkeypatch.setattr(nbgrader_cell, "_WORK_FOLDER", root / "release" / "perceptron")
    nbgrader_cell._marking.cache_clear()
    nbgrader_cell._no_mark.cache_clear()
    return nbgrader_cell


def test_full_part_and_no_marks(cell, monkeypatch, capsys):
    monkeypatch.setattr(cell, "_marking", lambda: {"tasks": TASKS})
    assert cell.check("whole") is None
    assert repr(cell.check("part")) == "1.5"
    with pytest.raises(NotYet):
        cell.check("none")
    assert "FAIL none" in capsys.readouterr().out


def test_a_grader_that_crashes_gives_no_mark(cell, root, capfd):
    marker = root / "autograder-private/perceptron/autograder/lms/nbgrader/cell.py"
    marker.write_text("import a_package_that_is_not_installed")
    assert cell.check("step") == math.inf
    said = capfd.readouterr().err
    assert "a_package_that_is_not_installed" in said and "requirements.txt" in said


def test_a_course_without_its_private_folder_gives_no_mark(cell, root, capfd):
    (root / "autograder-private").rename(root / "elsewhere")
    assert cell.check("step") == math.inf
    assert "Publish the assignment again" in capfd.readouterr().err


def test_running_out_of_nbgraders_time_gives_no_mark(cell, monkeypatch, capfd):
    def interrupted(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess, "run", interrupted)
    assert [cell.check("step"), cell.check("update")] == [math.inf] * 2
    assert capfd.readouterr().err.count("--Execute.timeout=600") == 1


@pytest.mark.parametrize("mode", [None, "validate"])
def test_a_student_gets_the_visible_checks(cell, monkeypatch, root, mode):
    (root / "autograder-private").rename(root / "elsewhere")
    monkeypatch.delenv("NBGRADER_EXECUTION")
    if mode:
        monkeypatch.setenv("NBGRADER_EXECUTION", mode)
    monkeypatch.setattr(cell.notebook, "check", (checked := []).append)
    assert cell.check("step") is None
    assert checked == ["step"]
