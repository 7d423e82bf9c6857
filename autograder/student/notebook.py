"""What a notebook's check and plot cells call.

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
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autograder.model.assignment import SPEC_FILE, Assignment, read_assignment
from autograder.model.code import CellStart, Source
from autograder.runner.load_plan import LoadPlan
from autograder.source.statements import DEFINITIONS, Names, compile_program, first_line
from autograder.student import NotYet, require
from autograder.student.cli import figures_of
from autograder.student.report import Terminal, left_to_do
from autograder.student.work import save_kernel_code

_WRAPPING_MAGIC = re.compile(r"\A\s*%%(time|capture|prun)\b.*")


@dataclass(frozen=True)
class _Cell:
    number: int
    code: str
    readable: bool


@dataclass(frozen=True)
class _Statement:
    node: ast.stmt
    text: str
    cell: int


def check(task: str, details: bool = False) -> None:
    """Run the visible checks of `task`, and of the tasks that it builds on.

    With `details`, the report also shows the whole call and the student's variables.
    """
    require("numpy", "pytest")
    folder = _folder()
    assignment = read_assignment(folder)
    _require(assignment, task)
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
        # The kernel sees neither the text cells, nor what a fresh run would make of the others.
        steps = [
            *left_to_do(assignment, source),
            "Restart the kernel and run all the cells, to see that every check still passes.",
            f"Save this notebook, {assignment.name}.ipynb, and hand it in.",
        ]
        print("", *Terminal().to_do(steps), sep="\n")


def _run_and_print(command: list[str]) -> bool:
    """Print each line as it comes, so that the scores need not wait for the search."""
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
    """Show the `figures(student)` of one of the assignment's modules."""
    folder = _folder()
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


def _folder() -> Path:
    for folder in (Path(__file__).resolve().parents[2], Path.cwd()):
        if (folder / SPEC_FILE).exists() and (folder / "grade.py").exists():
            return folder
    raise NotYet("The checks are not here. Open this notebook from the folder that you unzipped.")


def _require(assignment: Assignment, name: str) -> None:
    if name not in (known := [task.name for task in assignment.tasks]):
        raise NotYet(f"There is no task {name}. Choose from: {', '.join(known)}.")
    task = assignment.task(name)
    cells = list(_cells())
    for function in (f for each in (*assignment.foundations(task), task) for f in each.functions):
        defining = re.compile(rf"^ ?(def|class)\s+{function}\b", re.MULTILINE)
        latest = next((cell for cell in reversed(cells) if defining.search(cell.code)), None)
        # The kernel still holds an older version, which is not what would be handed in.
        if latest and not latest.readable:
            raise NotYet(
                f"Python could not read {function} in cell [{latest.number}]. "
                "Fix the error shown under that cell, and run it again."
            )
        if function not in _shell().user_ns:
            raise NotYet(f"{function} is not defined yet. Run the cells above, from the top.")


def _kernel_source(assignment: Assignment) -> Source:
    """Join the kernel's current statements, and note the cell and the line that each came from."""
    text, starts = "", []
    for statement in _current(list(_history()), assignment):
        # Blank lines keep each statement on the line that it has in its cell.
        starts.append(CellStart(statement.cell, text.count("\n") + 1, in_kernel=True))
        text += "\n" * (first_line(statement.node) - 1) + f"{statement.text}\n"
    return Source("this notebook", text, text, cells=tuple(starts))


def _cells() -> Iterator[_Cell]:
    shell = _shell()
    for number, raw in enumerate(shell.history_manager.input_hist_raw):
        # IPython drops blank lines from the top of a cell, but its editor still counts them.
        body = _WRAPPING_MAGIC.sub("", raw)
        blank = "\n" * body[: len(body) - len(body.lstrip())].count("\n")
        try:
            code = blank + shell.transform_cell(body).lstrip("\n")
            compile_program(code, "cell")
        except (SyntaxError, ValueError):
            yield _Cell(number, body, readable=False)
        else:
            yield _Cell(number, code, readable=True)


def _history() -> Iterator[_Statement]:
    for cell in (cell for cell in _cells() if cell.readable):
        lines = cell.code.split("\n")
        for node in ast.parse(cell.code).body:
            decorators = lines[first_line(node) - 1 : node.lineno - 1]
            text = "\n".join([*decorators, ast.get_source_segment(cell.code, node) or ""])
            yield _Statement(node, text, cell.number)


def _current(history: list[_Statement], assignment: Assignment) -> list[_Statement]:
    """Keep the latest definitions and what they depend on, so that experiments do not run again."""
    alive = _shell().user_ns.keys()
    redefined: set[str] = set()
    kept = []
    for statement in reversed(history):
        node, names = statement.node, Names(statement.node)
        if isinstance(node, DEFINITIONS):
            if node.name in redefined or node.name not in alive:
                continue
            redefined.add(node.name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            if not names.binds & {"*", *alive}:
                continue
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Name):
            # `old_step = step` keeps the earlier definition in use.
            redefined.discard(node.value.id)
        kept.append(statement)
    kept.reverse()
    demos = LoadPlan(assignment, compile_program(_joined(kept), "cells"), "cells").demos
    return [statement for index, statement in enumerate(kept) if index not in demos]


def _joined(statements: list[_Statement]) -> str:
    return "".join(f"{statement.text}\n" for statement in statements)
