"""Finds and reads the student's work on their own machine: a file, a project or a notebook."""

import ast
import importlib.util
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from autograder.explain.syntax import syntax_advice
from autograder.model.assignment import Assignment
from autograder.model.code import CellStart, Source, joined_files
from autograder.model.results import Note
from autograder.source.added_modules import added_modules
from autograder.source.newer_syntax import marking_python, too_new
from autograder.source.statements import DEFINITIONS, compile_program, is_unwritten
from autograder.student.advice import Finding, quoted_line

KERNEL_SUFFIX = ".kernel"
"""The suffix of the JSON file in which a check cell hands the kernel's code to grade.py."""
_SKIPPED_FOLDERS = ("autograder", "venv", "__pycache__")
_MOST_FILES_TO_READ = 30


class Unreadable(Exception):
    """The student's work cannot be run at all. `finding` says why, and what to do."""

    def __init__(self, finding: Finding, filename: str = "") -> None:
        place = f" Look at {finding.line.place}." if finding.line else ""
        super().__init__(finding.cause + place)
        self.finding = finding
        self.filename = filename


def usual_files(assignment: Assignment) -> tuple[str, ...]:
    """Name the files that hold a student's work, unless they choose another with `--file`."""
    if assignment.notebook:
        return (*assignment.files, assignment.notebook)
    return assignment.student_files


def read_work(assignment: Assignment, folder: Path, file: Path | None = None) -> Source:
    """Read the work in a release's `folder`, or `file` in its place. Raises `Unreadable`."""
    source = _read(assignment, folder, file)
    try:
        compile_program(source.code, source.filename)
    except (SyntaxError, ValueError) as error:
        raise Unreadable(_syntax_finding(error, source), source.filename) from None
    python = marking_python()
    if found := too_new(source.code, python):
        line, advice = found
        cause = f"Your work is marked with Python {python}, which cannot read this line."
        finding = Finding(cause, quoted_line(line, source.text, source.cells), advice)
        raise Unreadable(finding, source.filename)
    return source


def _read(assignment: Assignment, folder: Path, file: Path | None) -> Source:
    """Read the work and join its files and cells into one text, without compiling it."""
    if file and file.suffix == KERNEL_SUFFIX:
        fields = json.loads(file.read_bytes())
        cells = tuple(CellStart(**cell) for cell in fields["cells"])
        return Source(fields["filename"], fields["text"], fields["code"], cells=cells)
    paths = {name: folder / name for name in usual_files(assignment)}
    if file:
        paths[_name_replaced_by(file, list(paths))] = file
    if not assignment.files:
        [path] = paths.values()
        return _read_file(assignment, path)
    # If a project's file is missing, only the checks that need it fail, as under the grader.
    present = [name for name in assignment.files if paths[name].exists() or paths[name] == file]
    texts = {name: _text_of(paths[name]) for name in present}
    others = list(_python_files(folder))
    texts |= added_modules(assignment, texts, others, lambda path: _text_of(folder / path))
    text, starts = joined_files(texts)
    if not assignment.notebook:
        names = [str(file) if paths[name] == file else name for name in present]
        return Source(", ".join(names) or "an empty folder", text, text, cells=starts)
    notebook, lines = _read_file(assignment, paths[assignment.notebook]), text.count("\n")
    moved = [replace(cell, first_line=cell.first_line + lines) for cell in notebook.cells]
    filename = ", ".join([*present, notebook.filename])
    return Source(filename, text + notebook.text, text + notebook.code, cells=(*starts, *moved))


def _python_files(folder: Path) -> Iterator[str]:
    """Yield the path of each Python file in a release, except the kit's and installed ones."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name for name in folders if name.isidentifier() and name not in _SKIPPED_FOLDERS
        ]
        for name in names:
            if name.endswith(".py"):
                yield Path(parent, name).relative_to(folder).as_posix()


def _name_replaced_by(file: Path, names: Sequence[str]) -> str:
    """Say which of the usual files `--file` stands for: `deck (1).py` stands for `src/deck.py`."""
    same_kind = [name for name in names if Path(name).suffix == file.suffix] or names
    same_name = [name for name in same_kind if file.stem.startswith(Path(name).stem)]
    if same_name or len(same_kind) == 1:
        return max(same_name or same_kind, key=lambda name: len(Path(name).stem))
    cause = f"{file.name} could stand for any of {', '.join(names)}. Give it one of those names."
    raise Unreadable(Finding(cause))


def _read_file(assignment: Assignment, file: Path) -> Source:
    """Read one Python file or notebook."""
    text = _text_of(file)
    if file.suffix != ".ipynb" and not assignment.notebook:
        return Source(file.name, text, _with_raw_answers(text, assignment))
    # This import is here so that checking a plain Python file need not wait for it.
    from autograder.source.notebook import (
        defined_in_text_cells,
        is_script,
        notebook_source,
        read_cells,
    )

    if file.suffix != ".ipynb" and not is_script(text):
        return Source(file.name, text, text)
    try:
        source = notebook_source(file.name, text, imported=bool(assignment.notebook))
    except ValueError:
        cause = f"{file.name} is damaged or cut short. Open it, save it again, and check once more."
        raise Unreadable(Finding(cause)) from None
    missing = [name for name in assignment.functions if f"def {name}(" not in source.code]
    said = "`{}` is in cell {}, which is a Markdown cell, so it did not run. Change it to Code."
    in_text = defined_in_text_cells(read_cells(text), missing)
    notes = [Note(None, said.format(name, cell)) for name, cell in in_text.items()]
    return replace(source, notes=(*source.notes, *notes))


def _with_raw_answers(text: str, assignment: Assignment) -> str:
    """Make each written answer a raw string, so that a backslash in it is no syntax error."""
    for question in assignment.questions:
        opening = rf"(?m)^({question.variable}\s*(?::\s*str\s*)?=\s*)(?=[\"'])"
        text = re.sub(opening, r"\1r", text)
    return text


def _text_of(file: Path) -> str:
    try:
        return importlib.util.decode_source(file.read_bytes())
    except FileNotFoundError:
        cause = (
            f"{file.name} is not in {file.parent}. Put your work there, under exactly that name."
        )
    except OSError as error:
        cause = f"{file} cannot be read: {error.strerror}."
    except (SyntaxError, ValueError):
        cause = f"{file.name} is not saved as UTF-8 text. Choose Save As, with the encoding UTF-8."
    raise Unreadable(Finding(cause))


def _syntax_finding(error: SyntaxError | ValueError, source: Source) -> Finding:
    """Explain why Python cannot compile the code. An error with no line comes from a null byte."""
    if not isinstance(error, SyntaxError) or not error.lineno:
        return Finding(f"{source.filename} is not saved as UTF-8 text. Save it again as UTF-8.")
    line = quoted_line(error.lineno, source.text, source.cells)
    assert line is not None
    said = error.msg if error.msg.endswith("?") else f"{error.msg}."
    cause = f"Python cannot read this line: {said}"
    return Finding(cause, line, syntax_advice(error.msg, line.text))


def save_kernel_code(source: Source, folder: Path) -> Path:
    """Write a kernel's code, with the cell that each line came from, for `--file` to read."""
    file = folder / f"notebook{KERNEL_SUFFIX}"
    file.write_text(json.dumps(asdict(source)), "utf-8")
    return file


def written_elsewhere(
    assignment: Assignment, folder: Path, checked: str, functions: Sequence[str]
) -> str | None:
    """Name a file in `folder`, other than the `checked` ones, that has any of these functions.

    Some students write in the notebook, or in a second download such as `mlp (1).py`, but check
    the untouched stub. Of several such files, this names the one that was saved last.
    """
    skipped = {*assignment.data, *assignment.tests, *checked.split(", ")}
    files = [*folder.glob("[!.]*.py"), *folder.glob("[!.]*.ipynb")]
    files = [file for file in files if file.is_file() and file.name not in skipped]
    files.sort(key=lambda file: file.stat().st_mtime, reverse=True)
    for file in files[:_MOST_FILES_TO_READ]:
        with suppress(Unreadable, SyntaxError, ValueError, RecursionError):
            for node in ast.parse(_read_file(assignment, file).code).body:
                is_wanted = isinstance(node, DEFINITIONS) and node.name in functions
                if is_wanted and not is_unwritten(node):
                    return file.name
    return None
