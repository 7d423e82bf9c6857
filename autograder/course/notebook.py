"""The instructor's copy of an imported nbgrader notebook, and what students get of each cell."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache

from autograder.model.assignment import Assignment, Question, Task, matches_test
from autograder.source.notebook import (
    CODE_STUB,
    TEXT_STUB,
    Cell,
    Role,
    cell_as_python,
    clear_solutions,
    lines_between_marks,
    name_for,
    read_cells,
    syntax_error_in,
)

TESTS_FILE = "test_cells.py"
_MARK_KINDS = ("SOLUTION", "HIDDEN TESTS", "MARK SCHEME")


class SourceNotebook:
    """The instructor's notebook, with its solutions, hidden tests and mark schemes."""

    def __init__(self, content: bytes) -> None:
        self.cells = [_with_role(cell) for cell in read_cells(content.decode("utf-8-sig"))]
        """Every cell has a `grade_id`. If nbgrader gave the third cell none, its id is `#3`."""
        self.by_id = {cell.grade_id: cell for cell in self.cells}
        self.tests = [cell for cell in self.cells if cell.role is Role.TEST]

    @cached_property
    def released(self) -> dict[str, str]:
        """Each cell's text as students get it, by the cell's id."""
        return {cell.grade_id: released_text(cell) for cell in self.cells}

    def task_of(self, cell: Cell, assignment: Assignment) -> Task | None:
        """Find the task whose `checks` name this test cell."""
        ids = [f"{TESTS_FILE}::{name}" for name in check_names(cell)]
        for task in assignment.tasks:
            if any(matches_test(task.checks, test_id) for test_id in ids):
                return task
        return None

    def cell_of(self, question: Question) -> Cell | None:
        """Find the cell that is marked by hand for this question."""
        wanted = name_for(question.cell or question.name)
        return next((cell for cell in self.cells if name_for(cell.grade_id) == wanted), None)

    def answer_cell(self, question: Question) -> Cell | None:
        """Find a question's answer cell. A hand-marked test cell uses the nearest one above it."""
        cell = self.cell_of(question)
        if cell is None or cell.role is not Role.TEST:
            return cell
        above = [other for other in self.cells[: cell.number] if other.role is Role.ANSWER]
        return above[-1] if above else None

    def model_answers(self, assignment: Assignment) -> dict[str, str]:
        """Return the solution and the mark scheme of each question, by its name."""
        answers = {}
        for question in assignment.questions:
            cell, answer = self.cell_of(question), self.answer_cell(question)
            parts = [private_text(answer)] if answer else []
            if cell and cell is not answer:
                parts += ["# Its test was:", without_marks(cell.source)]
            answers[question.name] = "\n".join(parts).strip("\n") or "There is no model answer."
        return answers


@lru_cache(maxsize=4)
def source_notebook(content: bytes) -> SourceNotebook:
    """Read a source notebook once, however many submissions are compared with it."""
    return SourceNotebook(content)


def _with_role(cell: Cell) -> Cell:
    """Correct a role that does not fit the cell, and give each plain cell an id."""
    role = cell.role if cell.grade_id else Role.PLAIN
    if role is Role.TEST and not cell.is_code:
        role = Role.TASK
    if role is Role.GIVEN and "BEGIN SOLUTION" in cell.source:
        role = Role.ANSWER
    grade_id = f"#{cell.number}" if role is Role.PLAIN else cell.grade_id
    return replace(cell, role=role, grade_id=grade_id)


def solution_lines(cell: Cell) -> set[int]:
    """Return the numbers of the lines that students write: all, in an answer with no marks."""
    marked = lines_between_marks(cell.source, "SOLUTION")
    if cell.role is Role.ANSWER and not marked:
        return set(range(1, cell.source.count("\n") + 2))
    return marked


def hidden_lines(text: str) -> set[int]:
    """Return the line numbers of hidden tests and mark schemes."""
    return lines_between_marks(text, "HIDDEN TESTS") | lines_between_marks(text, "MARK SCHEME")


def as_hidden(tests: str) -> str:
    return f"### BEGIN HIDDEN TESTS\n{tests}\n### END HIDDEN TESTS"


def without_hidden(text: str) -> str:
    hidden = hidden_lines(text)
    return "\n".join(line for n, line in enumerate(text.split("\n"), 1) if n not in hidden)


def released_text(cell: Cell) -> str:
    """Return the cell as students get it."""
    stub = CODE_STUB if cell.is_code else TEXT_STUB
    if cell.role is Role.ANSWER and "BEGIN SOLUTION" not in cell.source:
        return stub
    return without_hidden(clear_solutions(cell.source, stub))


def answered_text(cell: Cell) -> str:
    """Return the cell as students get it, but with its solution."""
    return without_marks(without_hidden(cell.source))


def private_text(cell: Cell) -> str:
    """Return the lines of a cell that students do not get."""
    private = solution_lines(cell) | hidden_lines(cell.source)
    lines = enumerate(cell.source.split("\n"), 1)
    return without_marks("\n".join(line for number, line in lines if number in private))


def without_marks(text: str) -> str:
    return "\n".join(line for line in text.split("\n") if not _is_mark(line))


def _is_mark(line: str) -> bool:
    return any(f"{edge} {kind}" in line for edge in ("BEGIN", "END") for kind in _MARK_KINDS)


def whole_code(cell: Cell) -> str:
    """Return the cell as plain Python, with its solutions and hidden tests, line for line."""
    scheme = lines_between_marks(cell.source, "MARK SCHEME")
    lines = enumerate(cell.source.split("\n"), 1)
    kept = ["" if number in scheme or _is_mark(line) else line for number, line in lines]
    return cell_as_python("\n".join(kept), keep_magics=True)


def solution_mark_faults(notebook: SourceNotebook) -> Iterator[str]:
    """Report unpaired BEGIN and END marks. A misspelt mark would put an answer in the release."""
    for cell in notebook.cells:
        for kind in _MARK_KINDS:
            edges = re.findall(f"(BEGIN|END) {kind}", cell.source)
            if edges != ["BEGIN", "END"] * (len(edges) // 2):
                yield (
                    f"cell {cell.number}: BEGIN {kind} and END {kind} do not pair up. "
                    "Put one above and one below each such part."
                )


def check_names(cell: Cell) -> list[str]:
    """Name a test cell's checks: `test_ID` for its visible part, `test_ID_hidden` for the rest."""
    name = f"test_{name_for(cell.grade_id)}"
    if not hidden_lines(cell.source):
        return [name]
    return [name, f"{name}_hidden"] if _tests_something(released_text(cell)) else [f"{name}_hidden"]


def _tests_something(text: str) -> bool:
    """Whether a test cell's visible part checks anything, as opposed to just preparing inputs."""
    code = cell_as_python(text)
    if syntax_error_in(code):
        return False
    steps = [node for node in ast.parse(code).body if not isinstance(node, ast.FunctionDef)]
    for node in (part for step in steps for part in ast.walk(step)):
        match node:
            case ast.Expr(ast.Call(ast.Name(id="print" | "display"))):
                continue
            case ast.Assert() | ast.Raise() | ast.Expr(ast.Call()):
                return True
    return False
