"""Reads an nbgrader source notebook as cells and top-level statements."""

import ast
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from autograder.authoring.jupyter import nbformat
from autograder.course.checkpoints import name_for
from autograder.course.regions import last_line
from autograder.importing.hiding import between_marks
from autograder.importing.neighbours import read_text
from autograder.intake.notebook import Role, role_of
from autograder.intake.text import as_source
from autograder.model.errors import KitError
from autograder.model.text import clipped
from autograder.source.magics import as_python
from autograder.source.statements import DEFINITIONS, Names, first_line

NOSE_TOOLS = "nose_tools"
"""The helper that takes the place of `nose.tools`, which today's Python cannot load."""
_AUTOTEST = re.compile(r"^\s*#.*\bAUTOTEST ", re.MULTILINE)
_MARKS = [f"{edge} {kind}" for edge in ("BEGIN", "END") for kind in ("SOLUTION", "HIDDEN TESTS")]


@dataclass(frozen=True, eq=False)
class SourceCell:
    """One cell of the instructor's notebook."""

    number: int
    place: str
    is_code: bool
    text: str
    role: Role
    label: str
    """Its grade_id."""
    points: float | None
    attachments: Mapping[str, Mapping[str, str]]

    @property
    def name(self) -> str:
        return name_for(self.label)

    @cached_property
    def secret(self) -> set[int]:
        """The lines of its solution. With no marks, nbgrader takes all of an answer cell."""
        whole = range(1, self.text.count("\n") + 2) if self.role is Role.ANSWER else ()
        return between_marks(self.text, "SOLUTION", self.place) or set(whole)

    @cached_property
    def hidden(self) -> set[int]:
        kinds = ("HIDDEN TESTS", "MARK SCHEME")
        return {line for kind in kinds for line in between_marks(self.text, kind, self.place)}

    def part(self, for_students: bool) -> str:
        """The text that students got, or else the text that they did not."""
        lines = enumerate(self.text.split("\n"), 1)
        kept = (line for n, line in lines if (n in self.secret or n in self.hidden) != for_students)
        return "\n".join(line for line in kept if not _is_mark(line)).strip("\n")


@dataclass(eq=False)
class CellStatement:
    """A top-level statement of a code cell, with the comments above it."""

    cell: SourceCell
    node: ast.stmt
    lines: list[tuple[str, bool]]
    """Each line, and whether it is part of a solution."""
    in_test: bool

    @cached_property
    def names(self) -> Names:
        return Names(self.node)

    @property
    def text(self) -> str:
        return "\n".join(line for line, _ in self.lines)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, DEFINITIONS)

    @cached_property
    def is_secret(self) -> bool:
        return any(secret and line.strip()[:1] not in ("", "#") for line, secret in self.lines)

    @cached_property
    def needs(self) -> set[str]:
        """The names that must exist before it runs: not the `i` of `for i in ...: print(i)`."""
        events: list[tuple[tuple[int, int], bool, str]] = []
        late: dict[ast.AST, tuple[int, int]] = {}
        for node in ast.walk(self.node):
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr | ast.For):
                last = node.iter if isinstance(node, ast.For) else node
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                end = (last.end_lineno or 0, last.end_col_offset or 0)
                late |= {part: end for target in targets for part in ast.walk(target)}
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                events.append(((node.lineno, -1), False, node.target.id))
            elif isinstance(node, ast.Name):
                stores, start = isinstance(node.ctx, ast.Store), (node.lineno, node.col_offset)
                events.append((late.get(node, start) if stores else start, stores, node.id))
            elif isinstance(node, ast.ExceptHandler | ast.alias | ast.FunctionDef) and node.name:
                events.append(((node.lineno, -1), True, getattr(node, "asname", "") or node.name))
        first = {name: stores for _, stores, name in sorted(events, reverse=True)}
        return self.names.reads - self.names.binds | {
            n for n in self.names.binds if first.get(n) is False
        }


def read_notebook(path: Path) -> list[SourceCell]:
    # nbformat logs each departure from its schema, and none of those matters here.
    logging.getLogger("traitlets").addHandler(logging.NullHandler())
    text = read_text(path)
    try:
        notebook = nbformat().convert(nbformat().reader.reads(text), 4)
        has_autotests = any(_AUTOTEST.search(cell.source) for cell in notebook.cells)
    except Exception:  # Its errors share no base class.
        raise KitError(f"{path} is not a notebook, or is damaged. Save it again.") from None
    language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
    if not language.lower().startswith("python"):
        raise KitError(f"{path} is written in {language}. Only Python can be graded.")
    if has_autotests:
        _write_out_autotests(notebook, path)
    cells = [_cell(path, number, cell) for number, cell in enumerate(notebook.cells, 1)]
    answers = [cell for cell in cells if cell.is_code and cell.role is Role.ANSWER]
    if not any(cell.role is Role.TEST for cell in cells):
        raise KitError(
            f"{path} has no nbgrader test cell. Give a notebook from nbgrader's source/."
        )
    if answers and all("NotImplementedError" in c.part(for_students=False) for c in answers):
        raise KitError(f"{path} is the students' version. Give the one in nbgrader's source/.")
    names = [cell.name for cell in cells if cell.points is not None]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise KitError(f"{path}: two graded cells have the id {repeated[0]}. Rename one.")
    return cells


def _write_out_autotests(notebook: Any, path: Path) -> None:
    """Have nbgrader run the notebook, and make its AUTOTEST lines into assertions."""
    from nbgrader.preprocessors import InstantiateTests

    places = (folder / "autotests.yml" for folder in path.resolve().parents)
    if (templates := next((place for place in places if place.is_file()), None)) is None:
        raise KitError(
            f"{path} has AUTOTEST lines. Put their autotests.yml in or above its folder."
        )
    notebook.metadata["kernelspec"] = {"name": "python3"}
    try:
        InstantiateTests(autotest_filename=str(templates)).preprocess(
            notebook, {"metadata": {"path": str(path.parent)}}
        )
    except Exception as error:
        cause = clipped(str(error).strip().rpartition("\n")[2], 200)
        raise KitError(f"nbgrader cannot run the AUTOTEST lines of {path}: {cause}") from None


def _cell(path: Path, number: int, cell: Any) -> SourceCell:
    nbgrader = cell.get("metadata", {}).get("nbgrader", {})
    is_graded, is_code = nbgrader.get("grade") or nbgrader.get("task"), cell.cell_type == "code"
    role = role_of(nbgrader)
    return SourceCell(
        number,
        f"{path}, cell {number}",
        is_code,
        as_source("".join(cell.source)),
        Role.TASK if role is Role.TEST and not is_code else role,
        nbgrader.get("grade_id") or f"cell-{number}",
        round(float(nbgrader.get("points") or 0), 2) if is_graded else None,
        cell.get("attachments", {}),
    )


def statements_of(cell: SourceCell, with_hidden: bool) -> list[CellStatement]:
    """Raises SyntaxError."""
    lines = cell.text.replace("nose.tools", NOSE_TOOLS).split("\n")
    gone = {n for n, line in enumerate(lines, 1) if _is_mark(line)}
    gone |= set() if with_hidden else cell.hidden
    code = as_python("\n".join("" if n in gone else line for n, line in enumerate(lines, 1)))
    return list(_statements(cell, code.split("\n"), ast.parse(code).body, gone))


def _statements(
    cell: SourceCell, lines: Sequence[str], nodes: Sequence[ast.stmt], gone: set[int]
) -> Iterator[CellStatement]:
    done = 0
    for node in nodes:
        span = range(done + 1, last_line(node) + 1)
        own = [(lines[n - 1], n in cell.secret) for n in span if n not in gone]
        if any(
            first_line(other) <= last_line(node) and first_line(node) <= last_line(other)
            for other in nodes
            if other is not node
        ):
            own = [(line, node.lineno in cell.secret) for line in ast.unparse(node).split("\n")]
        done = last_line(node)
        # A magic has become `pass`.
        if not isinstance(node, ast.Pass):
            yield CellStatement(
                cell, node, own, cell.role is Role.TEST or node.lineno in cell.hidden
            )


def _is_mark(line: str) -> bool:
    return any(mark in line for mark in (*_MARKS, "BEGIN MARK SCHEME", "END MARK SCHEME"))


def latest_setter(name: str, statements: Sequence[CellStatement]) -> CellStatement | None:
    """What last set `name`. A test that swaps one of the student's functions puts it back."""
    setters = [statement for statement in statements if name in statement.names.binds]
    theirs = [statement for statement in setters if not statement.in_test]
    return theirs[-1] if theirs and theirs[-1].is_definition else next(reversed(setters), None)
