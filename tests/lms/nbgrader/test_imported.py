"""An imported notebook, graded from its own nbgrader course and published into another."""

import pytest
from typer.testing import CliRunner

from autograder.authoring.scaffold import write_assignment
from autograder.cli.commands import app
from autograder.course import Course
from autograder.lms.nbgrader.package import course_directory, publish
from tests.support.authoring import solution_notebook
from tests.support.nbgrader_course import OWN_CONFIG, export, files_in, hand_in, nbgrader
from tests.support.notebooks import CELLS, changed, imported, notebook

pytestmark = pytest.mark.slow

LOOKUP = "def squares(n):\n    return [1, 4, 9][:n]"


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """An nbgrader course, and the assignment that was imported from it."""
    root = tmp_path_factory.mktemp("own")
    (root / "nbgrader_config.py").write_text(OWN_CONFIG)
    materials = imported(root / "source" / "ps1", CELLS[:-1]).materials
    work = changed(solution_notebook(materials), a_squares=LOOKUP, why="YOUR ANSWER HERE", cube="")
    return root, materials, {"week 1.ipynb": notebook(work)}


def test_marks_go_back_into_its_own_course(course, tmp_path, monkeypatch):
    from nbgrader.converters import GenerateFeedback

    root, materials, work = course
    nbgrader(root, "generate_assignment", "ps1")
    hand_in(root, "ps1", "ada", work)
    write_assignment(Course(tmp_path), materials)
    monkeypatch.chdir(tmp_path)
    arguments = ["grade", "week1", str(root), "--nbgrader", str(root), "--jobs=1", "--unconfined"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert export(root) == {"ada": "8.0"}, result.output
    directory = course_directory(root)
    directory.assignment_id = "ps1"
    GenerateFeedback(directory).start()
    page = (root / "feedback/ada/ps1/week 1.html").read_text()
    assert "squares" in page and "5329" not in page


def test_stock_autograde_uses_the_hidden_tests_and_files(course, tmp_path):
    _, materials, work = course
    (tmp_path / "nbgrader_config.py").write_text(OWN_CONFIG)
    publish(materials, tmp_path)
    public = files_in(tmp_path / "source")
    assert "week1/doubled.txt" not in public and b"5329" not in public["week1/week 1.ipynb"]
    nbgrader(tmp_path, "generate_assignment", "week1")
    hand_in(tmp_path, "week1", "ada", work)
    nbgrader(tmp_path, "autograde", "week1", "--Execute.timeout=600")
    assert export(tmp_path) == {"ada": "8.0"}
