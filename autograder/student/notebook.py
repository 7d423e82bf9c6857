"""What a notebook's check and plot cells call.

The code that the kernel has run is written to a file, and checked as `python grade.py` checks any
file. So the report is the same, and nothing that the code does can take the kernel down.
"""

import ast
import importlib
import io
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autograder.model.assignment import SPEC_FILE, Assignment, read_assignment
from autograder.runner.load_plan import LoadPlan
from autograder.source.statements import DEFINITIONS, Names, compile_program, first_line
from autograder.student import NotYet, require
from autograder.student.report import to_do

_WRAPPING_MAGIC = re.compile(r"\A\s*%%(time|capture|prun)\b.*")
_THEIR_OWN_TEXT = re.compile(
    r"(?m)(^ {6}(?:called|returned|expected|printed|values) .*(?:\n {16}.*)*)"
)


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


def check(task: str) -> None:
    """Run the visible checks of `task`, and of the tasks that it builds on."""
    require("numpy", "pytest")
    folder = _folder()
    assignment = read_assignment(folder)
    _require(assignment, task)
    with _kernel_file(assignment) as (file, places):
        run = subprocess.run(
            [sys.executable, str(folder / "grade.py"), f"--task={task}", f"--file={file}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    print(_in_cell_terms(run.stdout, file.name, places), end="")
    if run.returncode:
        raise NotYet(f"{task} is not finished. Edit your code, run its cell, then run this again.")
    if task == assignment.tasks[-1].name:
        print(f"\n{_what_is_left(assignment)}")


def _what_is_left(assignment: Assignment) -> str:
    # The kernel sees neither the text cells, nor what a fresh run would make of the others.
    answers = [f"If you have not yet, answer in its cell: {q.prompt}" for q in assignment.questions]
    rerun = "Restart the kernel and run all the cells, to see that every check still passes."
    return to_do([*answers, rerun, f"Save this notebook, {assignment.name}.ipynb, and hand it in."])


def draw(module_name: str) -> None:
    """Show the `figures(student)` of one of the assignment's modules."""
    require("numpy", "matplotlib")
    from IPython.display import Image, display
    from matplotlib import pyplot

    from autograder.runner.failures import Failure
    from autograder.runner.local import Unloadable, load

    folder = _folder()
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    with _kernel_file(read_assignment(folder)) as (file, places):
        try:
            figures = importlib.import_module(module_name).figures(load(folder, file))
        except (Unloadable, Failure) as error:
            problem = _in_cell_terms(str(error), file.name, places)
            raise NotYet(f"Nothing was drawn. {problem}") from None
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


@contextmanager
def _kernel_file(assignment: Assignment) -> Iterator[tuple[Path, list[tuple[int, int]]]]:
    """A file of the kernel's code, and for each of its lines the cell and the line there."""
    statements = _current(list(_history()), assignment)
    places = [
        (statement.cell, first_line(statement.node) + offset)
        for statement in statements
        for offset in range(statement.text.count("\n") + 1)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, assignment.filename)
        file.write_text(_joined(statements), "utf-8")
        yield file, places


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
    """The latest definitions and what they depend on. Experiments are not run a second time."""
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


def _in_cell_terms(report: str, filename: str, places: list[tuple[int, int]]) -> str:
    def translated(match: re.Match[str]) -> str:
        if not 0 < int(match[2]) <= len(places):
            return match[0]
        cell, line = places[int(match[2]) - 1]
        lead = match[1] if match[1].endswith(" ") else "line "
        return f"{lead}{line} of cell [{cell}]"

    place = re.compile(rf"(\b[Ll]ine |{re.escape(filename)}:)(\d+)")
    parts = _THEIR_OWN_TEXT.split(report)
    parts[::2] = [place.sub(translated, part) for part in parts[::2]]
    return "".join(parts)
