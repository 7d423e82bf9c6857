"""The functions that a notebook's check cells and plot cells call.

The code that the kernel has run is written to a file, and checked as `python grade.py` checks any
file. So the report is the same, and nothing that the code does can take the kernel down.
"""

import ast
import io
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from autograder.model.assignment import SPEC_FILE, Assignment, Task, read_assignment
from autograder.model.code import CellStart, Source
from autograder.runner.load_plan import LoadPlan
from autograder.source.statements import DEFINITIONS, IMPORTS, Names, compile_program, first_line
from autograder.student import NotYet, require
from autograder.student.cli import figures_of
from autograder.student.report import Terminal, left_to_do
from autograder.student.work import save_kernel_code

# In a cell that starts with one of these IPython magics, the rest is ordinary Python.
_WRAPPING_MAGIC = re.compile(r"\A\s*%%(time|capture|prun)\b.*")


class _Cell(NamedTuple):
    """A cell that the kernel has run. Its `number` is the one in brackets beside it."""

    number: int
    code: str
    is_valid: bool


def check(task: str, details: bool = False) -> None:
    """Run the visible checks of `task`, and of the tasks that it builds on.

    With `details`, the report also shows the whole call and the student's variables.
    """
    require("numpy", "pytest")
    folder = _release_folder()
    assignment = read_assignment(folder)
    known = [each.name for each in assignment.tasks]
    if task not in known:
        raise NotYet(f"There is no task {task}. Choose from: {', '.join(known)}.")
    _require_defined(assignment, assignment.task(task))
    source = _kernel_source(assignment)
    with tempfile.TemporaryDirectory() as scratch:
        options = [f"--task={task}", f"--file={save_kernel_code(source, Path(scratch))}"]
        if details:
            options.append("--details")
        passed = _run_and_print([sys.executable, str(folder / "grade.py"), *options])
    if not passed:
        raise NotYet(
            "Put right what the report names, run that function's cell, and then run this again."
        )
    if task == assignment.tasks[-1].name:
        # We cannot see the text cells or know that a fresh run would pass, so remind the student.
        steps = [
            *left_to_do(assignment, source),
            "Restart the kernel and run all the cells, to see that every check still passes.",
            f"Save this notebook, {assignment.name}.ipynb, and hand it in.",
        ]
        print("", *Terminal().to_do(steps), sep="\n")


def _run_and_print(command: list[str]) -> bool:
    """Run a command, print each line of output as it comes, and return whether it succeeded."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
    return process.returncode == 0


def draw(module_name: str) -> None:
    """Call `figures(student)` in plots.py or explore.py, and show the figures under the cell."""
    folder = _release_folder()
    with tempfile.TemporaryDirectory() as scratch:
        file = save_kernel_code(_kernel_source(read_assignment(folder)), Path(scratch))
        figures = figures_of(folder, module_name, file)
    from IPython.display import Image, display
    from matplotlib import pyplot

    for figure in figures.values():
        figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
        pyplot.close(figure)
        display(Image(picture.getvalue()))


def _shell() -> Any:
    from IPython import get_ipython

    if (shell := get_ipython()) is None:
        raise NotYet("This works only in a notebook. For a .py file, run: python grade.py")
    return shell


def _release_folder() -> Path:
    for folder in (Path(__file__).resolve().parents[2], Path.cwd()):
        if (folder / SPEC_FILE).exists() and (folder / "grade.py").exists():
            return folder
    raise NotYet("The checks are not here. Open this notebook from the folder that you unzipped.")


def _require_defined(assignment: Assignment, task: Task) -> None:
    """Stop unless the kernel has the latest version of each function that the task needs."""
    cells = list(_cells())
    for each in (*assignment.foundations(task), task):
        for function in each.functions:
            defining = re.compile(rf"^ ?(def|class)\s+{function}\b", re.MULTILINE)
            latest = next((cell for cell in reversed(cells) if defining.search(cell.code)), None)
            if latest and not latest.is_valid:
                raise NotYet(
                    f"Python could not read {function} in cell [{latest.number}]. "
                    "Fix the error shown under that cell, and run it again."
                )
            if function not in _shell().user_ns:
                raise NotYet(f"{function} is not defined yet. Run the cells above, from the top.")


def _cells() -> Iterator[_Cell]:
    """Yield each cell that the kernel has run, with its magics turned into Python."""
    shell = _shell()
    for number, raw in enumerate(shell.history_manager.input_hist_raw):
        body = _WRAPPING_MAGIC.sub("", raw)
        # IPython drops blank lines from the top of a cell, but its editor still counts them.
        leading_space = body.removesuffix(body.lstrip())
        blank = "\n" * leading_space.count("\n")
        try:
            code = blank + shell.transform_cell(body).lstrip("\n")
            compile_program(code, "cell")
        except (SyntaxError, ValueError):
            yield _Cell(number, body, is_valid=False)
        else:
            yield _Cell(number, code, is_valid=True)


def _current_statements() -> list[tuple[_Cell, ast.stmt]]:
    """List what the kernel has run, without failed imports and replaced or deleted definitions."""
    valid = [cell for cell in _cells() if cell.is_valid]
    history = [(cell, node) for cell in valid for node in ast.parse(cell.code).body]
    latest = {node.name: node for _, node in history if isinstance(node, DEFINITIONS)}
    # `from x import *` binds the name "*", and is always kept.
    alive = {"*", *_shell().user_ns}

    def is_current(node: ast.stmt) -> bool:
        if isinstance(node, DEFINITIONS):
            return latest[node.name] is node and node.name in alive
        if isinstance(node, IMPORTS):
            return bool(Names(node).binds & alive)
        return True

    return [(cell, node) for cell, node in history if is_current(node)]


def _joined(statements: Sequence[tuple[_Cell, ast.stmt]]) -> Source:
    """Join statements into one text, and note the cell and the line that each came from."""
    text, starts = "", []
    for cell, node in statements:
        starts.append(CellStart(cell.number, text.count("\n") + 1, in_kernel=True))
        decorators = cell.code.split("\n")[first_line(node) - 1 : node.lineno - 1]
        # Blank lines keep each statement on the line that it has in its cell.
        text += "\n" * (first_line(node) - 1)
        text += "\n".join([*decorators, ast.get_source_segment(cell.code, node) or "", ""])
    return Source("this notebook", text, text, cells=tuple(starts))


def _kernel_source(assignment: Assignment) -> Source:
    """Return the kernel's definitions and what they depend on. Demos are left out."""
    statements = _current_statements()
    demos = LoadPlan.of(assignment, _joined(statements).code, "cells").demos
    return _joined([each for index, each in enumerate(statements) if index not in demos])
