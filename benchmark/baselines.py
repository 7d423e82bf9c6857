"""What the kit is compared with. Both are given the easier job: no endless loops."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from autograder.course import Materials
from autograder.files import write_tree
from benchmark.classes import Student
from benchmark.timing import seconds

NBGRADER = [sys.executable, "-m", "nbgrader"]
# nbgrader starts alembic by name, and a release's Makefile starts python3.
ACTIVATED = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
# Installed plugins would only slow plain pytest down.
PLAIN = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
TRAIN = "train(np.array([[0., 0], [0, 1], [1, 0], [1, 1]]), np.array({}), np.zeros(2), 0., .25, 20)"
ASSERTS = {
    "step": "assert (step(1.0), step(0.0), step(-1.0)) == (1, 1, 0)",
    "weighted_sum": "assert weighted_sum(np.array([2., 3]), np.array([4., -1]), .5) == 5.5",
    "update": "assert update(np.array([1., 2]), 1, np.array([.5, -1]), .25, .5)[1] == .75",
    "train": f"assert list({TRAIN.format([0, 1, 1, 1])}[2]) == [2, 2, 1, 0]",
    "gates": f"assert {TRAIN.format([0, 0, 0, 1])}[2][-1] == 0",
    "xor": f"assert len({TRAIN.format([0, 1, 1, 0])}[2]) == 20",
}


def _cell(name: str, source: str, points: int = 0) -> nbformat.NotebookNode:
    test = bool(points)
    marks = {"schema_version": 3, "grade_id": name, "grade": test, "locked": test}
    marks |= {"solution": not test} | ({"points": points} if test else {})
    return new_code_cell(source, metadata={"nbgrader": marks})


def _notebook(code: str) -> bytes:
    # The kit never loads matplotlib, so nbgrader is spared it too.
    code = "\n".join(line for line in code.split("\n") if "plt" not in line)
    cells = [_cell("answers", code), *(_cell(name, test, 1) for name, test in ASSERTS.items())]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.writes(new_notebook(cells=cells, metadata={"kernelspec": kernel})).encode()


def perceptron_by_nbgrader(folder: Path, students: list[Student], processes: int) -> float:
    """Return nbgrader's seconds for each of these students' files, as a plain notebook."""
    submissions = {student.id: _notebook(student.code) for student in students}
    return nbgrader_seconds(folder, {"p.ipynb": _notebook("pass")}, submissions, processes)


def nbgrader_seconds(
    folder: Path, source: dict[str, bytes], submissions: dict[str, bytes], processes: int = 1
) -> float:
    """Return the seconds for each submitted notebook, less the time that nbgrader takes to start.

    `source` holds the instructor's notebook and its data files.
    """
    [notebook] = [name for name in source if name.endswith(".ipynb")]
    courses = [folder / str(index) for index in range(processes)]
    for index, course in enumerate(courses):
        write_tree(course / "source/ps", source)
        for student in list(submissions)[index::processes]:
            write_tree(course / "submitted" / student / "ps", {notebook: submissions[student]})
        seconds([*NBGRADER, "generate_assignment", "ps"], course, ACTIVATED)

    def autograde() -> float:
        with ThreadPoolExecutor(processes) as threads:
            command = [*NBGRADER, "autograde", "ps"]
            return max(threads.map(lambda course: seconds(command, course, ACTIVATED), courses))

    whole = autograde()
    if len(list(folder.glob("*/autograded/*/ps/*.ipynb"))) != len(submissions):
        raise SystemExit("nbgrader did not grade every submission.")
    # A second run finds everything graded, so it does nothing but start.
    each = (whole - autograde()) / len(submissions)
    print(f"{processes} x nbgrader autograde, {len(submissions)} submissions: {each:.2f} s each")
    return each


def cold_pytest_seconds(folder: Path, materials: Materials, students: list[Student]) -> float:
    """Return the seconds for each submission, with both suites in a new, unconfined pytest."""
    plugin = {"conftest.py": b'pytest_plugins = ["autograder.student.plugin"]\n'}
    write_tree(folder, {**materials.public, **materials.private, **plugin})
    total = 0.0
    for student in students:
        (folder / "perceptron.py").write_text(student.code, "utf-8")
        total += seconds([sys.executable, "-m", "pytest", "-q"], folder, PLAIN, worst_status=1)
    return total / len(students)
