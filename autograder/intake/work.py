"""Reads one handed-in file as code, with notes for its author."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice

from autograder.course import Materials
from autograder.intake import limits
from autograder.intake.answers import answers_in
from autograder.intake.notebook import Cell, is_notebook, notebook_cells
from autograder.intake.originals import without_tests
from autograder.intake.repair import CELL_BREAK, Repair, SyntaxFault, repair_cells
from autograder.intake.text import as_source
from autograder.model.assignment import Assignment
from autograder.model.code import CellStart
from autograder.model.errors import NeedsAttention
from autograder.model.results import Note
from autograder.source.magics import as_python
from autograder.source.statements import DEFINITIONS, Names, counting_definitions, is_unwritten

_MAX_NOTES = 20
_TOKEN = re.compile(r"\w+|\S|\n")


@dataclass(frozen=True)
class Work:
    """One handed-in file, read as code."""

    name: str
    text: str
    repair: Repair
    definitions: Mapping[str, ast.stmt]
    """For each name, the definition that counts: the last, unless that is the bare stub."""
    answers: Mapping[str, Sequence[str]]
    cells: Sequence[Cell]
    starts: tuple[CellStart, ...]

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def broken(self) -> dict[int, str]:
        """For each line of a function with a syntax error, that function as it was typed."""
        found: dict[int, str] = {}
        for fault in self.repair.faults:
            if fault.name:
                typed = "\n".join(self.lines[number].rstrip() for number in fault.span)
                found |= {number + 1: typed for number in fault.span}
        return found


@dataclass
class Allowance:
    """How much more code one submission may have parsed."""

    characters: int = limits.CODE_CHARACTERS
    tokens: int = limits.CODE_TOKENS
    uncounted: str = ""
    """Code whose tokens need no counting yet, since even its characters are within that limit."""

    def spend(self, text: str) -> None:
        self.characters -= len(text)
        if self.characters >= 0:
            self.uncounted += f" {text}"
        if len(self.uncounted) > self.tokens:
            self.tokens -= sum(1 for _ in islice(_TOKEN.finditer(self.uncounted), self.tokens + 1))
            self.uncounted = ""
        if min(self.characters, self.tokens) < 0:
            raise NeedsAttention(
                f"The code is past the limit of {limits.CODE_CHARACTERS:,} characters or "
                f"{limits.CODE_TOKENS:,} words and symbols. Ask for it without pasted data."
            )


def read_work(name: str, text: str, materials: Materials, allowance: Allowance) -> Work | None:
    """None for a file that plainly holds neither a task's function nor an answer."""
    assignment = materials.assignment
    values = [name for name in assignment.functions if name not in materials.definitions]
    cells: list[Cell] = []
    written: dict[int, str] = {}
    if is_notebook(name, text):
        cells = notebook_cells(text)
        numbered = enumerate(without_tests(cells, materials), 1)
        written = {n: cell.source for n, cell in numbered if cell.is_code and cell.source.strip()}
        allowance.spend(text := CELL_BREAK.join(written.values()))
        repair = repair_cells([as_python(cell) for cell in written.values()])
    elif _may_hold_work(text, assignment, values):
        allowance.spend(text)
        repair = repair_cells([text := as_source(text)])
    else:
        return None
    lengths = ((cell + CELL_BREAK).count("\n") for cell in written.values())
    return Work(
        name,
        text,
        repair,
        counting_definitions([*_named(repair.tree), *_values(repair.tree, values)]),
        {q.name: list(answers_in(q, materials, cells, text, repair)) for q in assignment.questions},
        cells,
        tuple(map(CellStart, written, accumulate(lengths, initial=1))),
    )


def _may_hold_work(text: str, assignment: Assignment, values: Sequence[str]) -> bool:
    """A quick look, which spares parsing every other file of a folder."""
    functions = "|".join(map(re.escape, assignment.functions))
    signs = [rf"(?i:f|define|function|class)[\s\\]++(?:{functions})\b"]
    signs.append(rf"(?:{functions})\s*+=\s*+lambda")
    signs += map(re.escape, [*values, *(question.variable for question in assignment.questions)])
    return bool(re.search("|".join(signs), text))


def _values(tree: ast.Module, wanted: Sequence[str]) -> Iterator[tuple[str, ast.stmt]]:
    """The statements that set the names whose answer is a value."""
    for node in tree.body if wanted else ():
        yield from ((name, node) for name in Names(node).binds.intersection(wanted))


def _named(parent: ast.AST) -> Iterator[tuple[str, ast.stmt]]:
    """The global definitions in order, those under an `if` or a `try` included."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, DEFINITIONS):
            yield node.name, node
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            yield from ((name.id, node) for name in node.targets if isinstance(name, ast.Name))
        elif isinstance(node, ast.If | ast.Try | ast.With | ast.ExceptHandler):
            yield from _named(node)


def notes_on(work: Work, assignment: Assignment) -> list[Note]:
    """Syntax errors, those that cost a function first, and functions that a cell's type hides."""
    faults = sorted(work.repair.faults, key=lambda fault: not fault.name)
    notes = [Note(fault.line, _explain(fault, work)) for fault in faults[:_MAX_NOTES]]
    notes.sort(key=lambda note: note.line or 0)
    if more := faults[_MAX_NOTES:]:
        notes.append(Note(None, f"There are more syntax errors: {len(more):,} are not listed."))
    for name in assignment.functions:
        missing = name not in work.definitions or is_unwritten(work.definitions[name])
        prose = (cell.source.lstrip() for cell in work.cells if not cell.is_code)
        if missing and any(text.startswith(f"def {name}(") for text in prose):
            said = f"{name} is in a cell that is not a code cell, so it was not graded."
            notes.append(Note(None, f"{said} Change that cell's type to Code."))
    return notes


def _explain(fault: SyntaxFault, work: Work) -> str:
    error = fault.message if fault.message.endswith("?") else f"{fault.message}."
    if not fault.name:
        return f"This statement was left out, because it has a syntax error: {error}"
    said = f"{fault.name} cannot run, because it has a syntax error: {error}"
    counted = work.definitions.get(fault.name)
    if counted and counted.lineno - 1 not in fault.span:
        return f"{said} The later {fault.name} on line {counted.lineno} was graded."
    for name, node in _named(work.repair.tree):
        if name == fault.name and node.lineno <= fault.span.start and not is_unwritten(node):
            return f"{said} The last definition counts, so it replaces that on line {node.lineno}."
    return said
