"""A small nbgrader source notebook, and ways to answer it."""

import json

from autograder.authoring.notebook import code_cell, nbgrader_metadata, notebook_bytes, text_cell
from autograder.files import write_tree
from autograder.importing.draft import ImportOptions
from autograder.importing.find_project import find_project
from autograder.importing.from_notebook import draft_from_notebook


def plain(source):
    return code_cell(source, "")


def text(source):
    return text_cell(source, "")


def given(name, source):
    return code_cell(source, "", nbgrader_metadata(name))


def answer(name, source, points=None):
    return code_cell(source, "", nbgrader_metadata(name, solution=True, points=points))


def checks(name, points, source, hidden=""):
    if hidden:
        source += f"\n### BEGIN HIDDEN TESTS\n{hidden}\n### END HIDDEN TESTS"
    return code_cell(source, "", nbgrader_metadata(name, points=points))


def notebook(cells):
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    cells = [{key: value for key, value in cell.items() if key != "id"} for cell in cells]
    cells = [cell | {"source": "".join(cell["source"])} for cell in cells]
    document = {"cells": cells, "metadata": {"kernelspec": kernel}}
    return notebook_bytes(document | {"nbformat": 4, "nbformat_minor": 4})


SQUARES = '''\
def squares(n):
    """The squares of 1 to n."""
    ### BEGIN SOLUTION
    return [i * i for i in range(1, n + 1)]
    ### END SOLUTION'''
TOTAL = """\
def total(n):
    ### BEGIN SOLUTION
    return sum(squares(n))
    ### END SOLUTION"""
WHY = "### BEGIN SOLUTION\nEach is odd.\n### END SOLUTION"
SCHEME = "=== BEGIN MARK SCHEME ===\nOne for a tidy layout.\n=== END MARK SCHEME ==="
CELLS = [
    text("# Squares\n\nWe start as follows:"),
    plain("%precision 2\n!echo Hello\nimport numpy as np\nprint('Hello')"),
    given("setup", "LIMIT = 3\nreadings = list(np.loadtxt('readings.txt'))"),
    text("## Exercise 1 (2 points)"),
    answer("a_squares", SQUARES),
    given("demo", "squares(LIMIT)"),
    checks(
        "cell-0a1b2c3d4e", 2, "assert squares(LIMIT) == [1, 4, 9]", "assert squares(73)[-1] == 5329"
    ),
    answer("a_total", TOTAL),
    checks("total", 3, "assert total(2) == 5"),
    text("## Drop the negative readings"),
    answer("a_clean", "readings = [r for r in readings if r >= 0]"),
    checks("cell-1b2c3d4e5f", 1, "assert len(readings) == 3"),
    text("## Double them"),
    answer("a_double", "readings = [2 * r for r in readings]"),
    checks("cell-2c3d4e5f60", 2, "", "assert readings == list(np.loadtxt('doubled.txt'))"),
    answer("a_sign", "def sign(x):\n    return (x > 0) - (x < 0)"),
    checks("sign", 2, "score = 0\nscore += sign(4) == 1\nscore += sign(0) == 0\nscore"),
    text("Why are the gaps between squares odd numbers?"),
    text_cell(WHY, "", nbgrader_metadata("why", solution=True, points=1)),
    answer(
        "cube", "def cube(x):\n    ### BEGIN SOLUTION\n    return x**3\n    ### END SOLUTION", 1
    ),
    text_cell(
        f"Be tidy.\n{SCHEME}",
        "",
        {"nbgrader": {**nbgrader_metadata("tidy")["nbgrader"], "task": True, "points": 0}},
    ),
]
FILES = {"readings.txt": "1\n-2\n3\n4\n", "doubled.txt": "2\n6\n8\n"}
FULL = {"squares": 2, "total": 3, "drop_the_negative_readings": 1, "double_them": 2, "sign": 2}


def imported(folder, cells=CELLS, files=FILES, **options):
    contents = {name: content.encode() for name, content in files.items()}
    write_tree(folder, {"week 1.ipynb": notebook(cells), **contents})
    return draft_from_notebook(
        "week1", find_project("week1", [folder / "week 1.ipynb"]), ImportOptions(**options)
    )


def id_of(cell):
    return cell["metadata"].get("nbgrader", {}).get("grade_id")


def changed(content, **sources):
    """The cells of a notebook, with other text in some, or without those that are given None."""
    cells = json.loads(content)["cells"]
    cells = [cell | {"source": sources.get(id_of(cell), cell["source"])} for cell in cells]
    return [cell for cell in cells if cell["source"] is not None]
