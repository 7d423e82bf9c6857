"""What `python grade.py` prints in a release."""

import json
import subprocess
import sys

import pytest

from autograder.course.variants import with_code
from autograder.files import write_tree
from tests.support.authoring import solved_file

TWO_FAULTS = """
def update(x, t, w, b, lr):
    y = predict(x, w, b)
    w <- w + lr * (t - y) * x
    b = b - lr * (t - y)
    return w, b
"""


@pytest.fixture
def right(perceptron):
    return solved_file(perceptron)


@pytest.fixture(scope="module")
def folder(release, tmp_path_factory):
    """One copy for all these tests, so that Python compiles the kit in it only once."""
    write_tree(folder := tmp_path_factory.mktemp("release"), release)
    return folder


@pytest.fixture
def grade(release, folder):
    def run(files, *options, before=""):
        for path in (*folder.glob("perceptron*"), *folder.glob("*.ipynb")):
            path.unlink(missing_ok=True)
        work = {name: text.encode() for name, text in files.items()}
        write_tree(folder, {"perceptron.py": release["perceptron.py"], **work})
        code = f"{before}\nimport runpy\nrunpy.run_path('grade.py', run_name='__main__')"
        done = subprocess.run(
            [sys.executable, "-c", code, *options], cwd=folder, capture_output=True
        )
        return (done.stdout + done.stderr).decode()

    return run


def notebook(*cells):
    kinds = [{"cell_type": kind, "source": text, "metadata": {}} for kind, text in cells]
    return json.dumps({"cells": kinds, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})


def test_the_cause_comes_first_and_the_rest_on_request(grade, right):
    work = {"perceptron.py": with_code(right, TWO_FAULTS)}
    line = work["perceptron.py"].partition("w <- w")[0].count("\n") + 1
    short = grade(work)
    in_order = [
        "for perceptron.py",
        "Python has no arrow",
        f"line {line}:  w <- w",
        "called ",
        "--details",
    ]
    places = [short.index(words) for words in in_order]
    assert places == sorted(places)
    assert len(short.splitlines()) <= 28
    row = "b         is -0.25, but should be 0.75"
    assert row not in short
    assert row in grade(work, "--details")


@pytest.mark.parametrize("name", ["perceptron (1).py", "perceptron.ipynb"])
def test_work_beside_an_untouched_stub_is_noticed_and_can_be_checked(grade, right, name):
    text = notebook(("code", right)) if name.endswith(".ipynb") else right
    assert f'python grade.py --file "{name}"' in grade({name: text})
    said = grade({name: text}, "--file", name)
    assert f"Score: 20/20 on the visible checks only, for {name}." in said


def test_a_cell_that_was_turned_into_markdown_is_the_cause(grade):
    cells = ("code", "import numpy as np"), ("markdown", "def step(z):\n    return int(z >= 0)")
    said = grade({"mine.ipynb": notebook(*cells)}, "--file", "mine.ipynb")
    assert "TODO  step\n      `step` is in cell 2, which is a Markdown cell" in said


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("def step(z):\nreturn z", "line 2:  return z\nIndent with spaces"),
        ('WHY_XOR = """C:\\users\\x"""', "Score: 0/20"),
    ],
)
def test_a_syntax_error_is_shown_on_its_line_unless_it_is_in_a_written_answer(grade, code, said):
    assert said in grade({"perceptron.py": code})


def test_one_task_is_checked_with_those_that_it_builds_on(grade, right):
    assert "Score: 10/10" in grade({"perceptron.py": right}, "--task", "update")
    [said] = grade({}, "--task", "nope").strip().splitlines()
    assert "There is no task nope. Choose from: step, " in said


def test_a_search_that_is_cut_short_says_so(grade, right):
    hurry = "from autograder.search import subprocess_sandbox as s; s.WALL_SECONDS = 0"
    said = grade({"perceptron.py": right.replace("z >= 0", "z > 0")}, before=hurry)
    assert "was cut short, because this computer is slow or busy" in said
