"""The web page of an imported project and of an imported notebook, from import to the mark."""

import json
import subprocess
import sys

import pytest

from autograder.files import write_tree
from tests.support.reports import browser  # noqa: F401
from tests.support.web_student import visiting

pytestmark = pytest.mark.slow

CARDS = "def value(rank):\n    return min(rank, 10)\n"
HANDS = """from game.cards import value


def total(ranks):
    return sum(value(rank) for rank in ranks)


def is_bust(ranks):
    return total(ranks) > 21
"""
PROJECT = {
    "src/game/__init__.py": "",
    "src/game/cards.py": CARDS,
    "src/game/hands.py": HANDS,
    "tests/test_game.py": """from game.cards import value
from game.hands import is_bust, total


def test_value():
    assert [value(3), value(12)] == [3, 10]


def test_total():
    assert total([3, 12]) == 13


def test_is_bust():
    assert not is_bust([1, 10, 10]) and is_bust([2, 10, 10])
""",
}


def cell(source, kind="code", **nbgrader):
    metadata = {"nbgrader": {"schema_version": 3, **nbgrader}} if nbgrader else {}
    run = {"outputs": [], "execution_count": None} if kind == "code" else {}
    return {"cell_type": kind, "metadata": metadata, "source": source, **run}


CELLS = [
    cell("# Centring\n\nTake the **mean** away from each number.</div>", "markdown"),
    cell("import numpy as np\ndata = np.array([1.0, 2.0, 6.0])", grade_id="data", locked=True),
    cell(
        "def centre(x):\n    ### BEGIN SOLUTION\n    return x - x.mean()\n    ### END SOLUTION",
        grade_id="centre",
        solution=True,
    ),
    cell(
        "assert centre(data).tolist() == [-2, -1, 3]\n"
        "### BEGIN HIDDEN TESTS\nassert centre(np.array([7919.0]))[0] == 0\n### END HIDDEN TESTS",
        grade_id="test_centre",
        grade=True,
        locked=True,
        points=4,
    ),
]


@pytest.fixture
def autograder(tmp_path):
    def run(*arguments, cwd=tmp_path / "course"):
        subprocess.run([sys.executable, "-m", "autograder", *arguments], cwd=cwd, check=True)

    run("init", "course", cwd=tmp_path)
    return run


@pytest.fixture
def graded(autograder, tmp_path):
    def graded(name, student):
        saved = student.save()
        write_tree(tmp_path, {f"class/sam/{student.saved_as}": saved.read_bytes()})
        autograder("grade", name, tmp_path / "class", "--out", tmp_path / "out")
        return json.loads((tmp_path / "out/results.json").read_text())["submissions"][0]

    return graded


def test_a_project(autograder, graded, browser, tmp_path):  # noqa: F811
    write_tree(tmp_path / "solved", {path: text.encode() for path, text in PROJECT.items()})
    autograder("import", "game", tmp_path / "solved", "--files", "src/game/*s.py")
    autograder("web", "game")
    with visiting(browser, tmp_path / "course/build/web/game.html") as student:
        page = student.page
        assert "Next task: value" in student.check()
        student.write(CARDS)
        page.click("#files [value='src/game/hands.py']")
        student.write(HANDS.replace("> 21", ">= 21") + "print(total([2, 13]))\n")
        assert student.run_file().startswith("12 ")
        page.click("#files [value='src/game/cards.py']")
        assert "Line 9 of src/game/hands.py" in student.check()
        assert page.inner_text(".marked").strip() == "return total(ranks) >= 21"

        bust = next(task for task in graded("game", student)["tasks"] if task["line"])
        assert (bust["task"], bust["path"], bust["line"]) == ("is_bust", "src/game/hands.py", 9)
        assert "src/game/hands.py" in (tmp_path / "out/feedback/sam.html").read_text("utf-8")
        saved = student.save().read_bytes()
        assert "CPU time" in student.check(HANDS.replace("return sum", "while True: sum"))
        page.click("#more")
        page.click("#reset")
        student.open("game.zip", saved)
        page.wait_for_selector("#notice:has-text('Opened')")
        page.click("#files [value='src/game/hands.py']")
        assert "Every check here passes" in student.check(HANDS)


def test_a_notebook(autograder, graded, browser, tmp_path):  # noqa: F811
    notebook = {"cells": CELLS, "metadata": {}, "nbformat": 4, "nbformat_minor": 2}
    (tmp_path / "centring.ipynb").write_text(json.dumps(notebook))
    autograder("import", "centring", tmp_path / "centring.ipynb")
    autograder("web", "centring")
    with visiting(browser, tmp_path / "course/build/web/centring.html") as student:
        page, blank = student.page, student.code
        assert "7919" not in blank and page.inner_text("main strong:text-is('mean')")
        wrong = blank.replace("raise NotImplementedError()", "return x + x.mean()")
        assert "Line 3 of cell 3" in student.check(wrong)
        assert page.inner_text(".marked").strip() == "return x + x.mean()"
        assert student.run_file(f"{wrong}centre(data)").startswith("array([4., 5., 9.])")
        assert "CPU time" in student.check(wrong.replace("return x +", "while True: x +"))
        assert "Every check here passes" in student.check(wrong.replace("x + x", "x - x"))
        assert graded("centring", student)["score"] == 4
