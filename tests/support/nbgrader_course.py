"""Courses and submissions, made as an instructor and a student would make them."""

import ast
import csv
import json
import os
import subprocess
import sys
import sysconfig
from unittest import mock

from autograder.course.variants import with_code
from autograder.files import write_tree
from autograder.lms.nbgrader.package import course_directory

# nbgrader starts alembic and the kernel by name.
PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
OWN_CONFIG = """\
c = get_config()
c.CourseDirectory.course_id = "neurons101"
c.Autograde.exclude_overwriting = {"ps1": ["notes.py"]}
"""


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def nbgrader(root, *arguments, check=True):
    """Run the stock command in the course. Returns all that it printed."""
    run = subprocess.run(
        [sys.executable, "-m", "nbgrader", *arguments],
        cwd=root,
        env=os.environ | {"PATH": PATH, "IPYTHONDIR": str(root / ".ipython")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert not (check and run.returncode), run.stdout
    return run.stdout


# These four call what nbgrader's commands call, and spare the seconds that each takes to start.
def opened(root):
    from nbgrader.api import Gradebook

    return Gradebook(f"sqlite:///{root}/gradebook.db", "neurons101")


def export(root, column="score"):
    from nbgrader.plugins import CsvExportPlugin

    with opened(root) as book:
        CsvExportPlugin(to=str(root / "grades.csv")).export(book)
    with (root / "grades.csv").open() as file:
        return {row["student_id"]: row[column] for row in csv.DictReader(file)}


def generate_assignment(root):
    from nbgrader.converters import GenerateAssignment

    directory = course_directory(root)
    directory.assignment_id = "perceptron"
    with mock.patch.dict(os.environ, PATH=PATH):
        GenerateAssignment(directory, config=directory.config).start()


def generate_feedback(root):
    from nbgrader.converters import GenerateFeedback

    directory = course_directory(root)
    directory.assignment_id = "perceptron"
    GenerateFeedback(directory).start()


def answered(release_notebook, materials, code=""):
    """The released notebook, with a variant of the reference typed into its answer cells."""
    notebook = json.loads(release_notebook)
    given = {ast.dump(node) for node in ast.parse(materials.reference).body}
    nodes = ast.parse(with_code(materials.reference, code)).body
    cells = [cell for cell in notebook["cells"] if cell["id"].startswith("code-")]
    homes = {
        getattr(node, "name", None): cell
        for cell in cells
        for node in ast.parse("".join(cell["source"])).body
    }
    homes.pop(None, None)
    for cell in cells:
        cell["source"] = ""
    cell = cells[0]
    for node in nodes:
        cell = homes.get(name := getattr(node, "name", None), cell)
        if name in homes or ast.dump(node) not in given:
            cell["source"] += f"{ast.unparse(node)}\n\n"
    return json.dumps(notebook).encode()


def hand_in(root, name, student, changed, time="2027-03-04 21:07:55.123456 UTC"):
    """Put the whole release, with these files changed, where `nbgrader collect` would."""
    files = files_in(root / "release" / name)
    files |= {"timestamp.txt": time.encode(), "submission_secret.txt": student.encode()}
    write_tree(root / "submitted" / student / name, files | changed)
