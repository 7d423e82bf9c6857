"""The functions that a notebook's check cells call in an nbgrader course. Students get this file.

For a student, a check cell runs the visible checks. Under `nbgrader autograde`, it asks the grader
in the course's private folder to mark the saved work, and gives nbgrader the score of its task.

One copy of this file lies beside the notebook, as nbgrader_cell.py. To mark the work, that copy
runs the copy in the private folder as a program.
"""

import io
import json
import math
import os
import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from autograder.model.assignment import read_assignment
from autograder.model.code import Source
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.marking import ConfinementPolicy, Feedback
from autograder.model.results import TaskResult
from autograder.student import NotYet, notebook
from autograder.student.report import Terminal, report_of

PRIVATE_FOLDER = "autograder-private"
CELL_FILE = "nbgrader_cell.py"

# nbgrader sets this environment variable to "autograde" or "validate".
_MODE_VARIABLE = "NBGRADER_EXECUTION"
_WORK_FOLDER = Path(__file__).resolve().parent


def check(task: str) -> float | None:
    """Check one task. nbgrader reads an error as 0, a number as part marks, and None as full."""
    mode = os.environ.get(_MODE_VARIABLE)
    is_staff = mode == "autograde" or (mode == "validate" and _private_folder() is not None)
    if not is_staff:
        with warnings.catch_warnings(action="ignore"):
            notebook.check(task)
        return None
    from IPython.display import clear_output

    marking = _marking()
    # A delayed warning from student code may appear in this cell. nbgrader would then score it 0.
    clear_output()
    result = marking.get("tasks", {}).get(task)
    if result is None:
        cause = marking.get("problem", f"There is no task {task}. Run generate_assignment again.")
        if mode != "autograde":
            raise NotYet(cause)
        return _no_mark(cause)
    print(result["report"])
    if result["passed"]:
        return None
    if result["score"]:
        return float(result["score"])
    raise NotYet(f"{task} is not earned.")


def draw(module_name: str) -> None:
    """Draw plots for a student. Under nbgrader they are skipped, since they carry no marks."""
    if _MODE_VARIABLE not in os.environ:
        notebook.draw(module_name)


def _private_folder() -> Path | None:
    name = read_assignment(_WORK_FOLDER).name
    places = (folder / PRIVATE_FOLDER / name for folder in _WORK_FOLDER.parents)
    return next((place for place in places if place.is_dir()), None)


@cache
def _marking() -> dict[str, Any]:
    """Have the private grader mark the work, once for all the check cells."""
    if (private := _private_folder()) is None:
        return {"problem": f"The course has no {PRIVATE_FOLDER}/. Publish the assignment again."}
    try:
        run = subprocess.run(
            [sys.executable, "-m", "autograder.lms.nbgrader.cell", str(_WORK_FOLDER)],
            cwd=private,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except KeyboardInterrupt:
        return {"problem": "nbgrader's time for one cell ran out. Add --Execute.timeout=600."}
    if run.returncode:
        last_line = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        remedy = f"For {sys.executable}, install {private / 'requirements.txt'}."
        return {"problem": f"The grader failed ({last_line}). {remedy}"}
    marking: dict[str, Any] = json.loads(run.stdout)
    return marking


@cache
def _no_mark(cause: str) -> float:
    """Tell staff the cause, and return a score above any maximum.

    nbgrader then stores no mark, reports this submission, and goes on to the next.
    """
    try:
        # Under ipykernel, this is the terminal of nbgrader itself.
        terminal = sys.stderr.fileno()
    except io.UnsupportedOperation:
        terminal = 2
    os.write(terminal, f"No mark for {_WORK_FOLDER}: {cause}\n".encode(errors="backslashreplace"))
    return math.inf


def cell_report(feedback: Feedback, task: TaskResult) -> str:
    """Return the text of a task's check cell. The first task's also has notes on the whole file."""
    source = Source(feedback.filename, feedback.text, feedback.text, cells=feedback.cells)
    notes = feedback.notes if task is feedback.tasks[0] else ()
    report = report_of(source, [task], notes, visible_only=False)
    return Terminal(details=True, plain=True).next_part(report).rstrip()


def _mark_folder(folder: Path) -> dict[str, Any]:
    """Mark the work in `folder`. The result may reach the student, so it holds nothing hidden."""
    # Only the private copy of the kit has these modules.
    from autograder.course import Course
    from autograder.grading.pool import Job, mark_all
    from autograder.intake.archive import folder_files

    try:
        materials = Course(Path.cwd()).materials(Path.cwd().name)
        published = {*materials.public, CELL_FILE}
        job = Job("", [file for file in folder_files(folder) if file.name not in published])
        # Requiring confinement would protect nothing: nbgrader has run this code unconfined.
        policy = ConfinementPolicy.OPTIONAL
        [(_, marking)] = mark_all(materials, [job], workers=1, confinement=policy)
    except (KitError, NeedsAttention) as error:
        return {"problem": str(error)}
    if (feedback := marking.feedback) is None:
        return {"problem": marking.problem}
    tasks = {}
    for task in feedback.tasks:
        report = cell_report(feedback, task)
        tasks[task.task] = {"passed": task.passed, "score": task.score, "report": report}
    return {"tasks": tasks}


if __name__ == "__main__":
    json.dump(_mark_folder(Path(sys.argv[1])), sys.stdout)
