"""Reads one handed-in file as code, with notes for its author."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from autograder.course import Materials
from autograder.intake import kinds, limits
from autograder.intake.answers import answers_in, pictures_in
from autograder.intake.checkpoints import without_tests
from autograder.intake.syntax_errors import SyntaxFault, ValidCode, isolate_errors
from autograder.model.assignment import Assignment
from autograder.model.code import CellStart, line_in_words
from autograder.model.errors import NeedsAttention
from autograder.model.results import Note
from autograder.source.notebook import Cell, as_source, join_cells, read_cells, turned_to_text
from autograder.source.statements import DEFINITIONS, Names, counting_definitions, is_unwritten

_MAX_NOTES = 20
_OPENING = re.compile(r'\s*+\{\s*+(?:"|\Z)')
_NOTEBOOK_KEY = re.compile(r'"(?:cells|cell_type|worksheets|nbformat)"\s*:')
_TOKEN = re.compile(r"\w+|\S|\n")


@dataclass(frozen=True)
class ParsedFile:
    """One handed-in file, read as code."""

    name: str
    text: str
    valid: ValidCode
    definitions: Mapping[str, ast.stmt]
    """For each name, the definition that counts: the last, unless that is the bare stub."""
    answers: Mapping[str, Sequence[str]]
    cells: Sequence[Cell]
    starts: tuple[CellStart, ...]
    pictures: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The pictures that a notebook has saved in its written answers, by question."""

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def broken(self) -> dict[int, str]:
        """For each line of a function with a syntax error, that function as it was typed."""
        found: dict[int, str] = {}
        for fault in self.valid.faults:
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


def unreadable_kind(name: str, content: bytes) -> str:
    """Describe a file that a student may have meant as their work, but that holds no code."""
    kind = kinds.kind_by_content(content) or ("" if content else kinds.kind_by_name(name))
    if kinds.is_archive(kind) or kinds.is_document(kind) or kinds.suffix(name) == "pyc":
        return kind
    if not kinds.is_named_as_work(name):
        return ""
    if kinds.suffix(name) == "zip" and (not content or b"\0" in content):
        return "a zip that is damaged or empty"
    is_emptied = not content and kinds.basename(name) != "__init__.py"
    return kind or ("empty, or is not text" if is_emptied else "")


def is_notebook(name: str, text: str) -> bool:
    """This goes by content, since a notebook gets saved as .py or .txt, and code as .ipynb."""
    if kinds.suffix(name) == "ipynb":
        return bool(_OPENING.match(text) or _NOTEBOOK_KEY.search(text))
    return bool(_OPENING.match(text) and _NOTEBOOK_KEY.search(text))


def notebook_cells(text: str) -> list[Cell]:
    # Outputs are parsed too, and a small value takes far more memory than its text.
    if sum(map(text.count, ",[{")) > limits.NOTEBOOK_VALUES:
        raise NeedsAttention(
            f"It is past the limit of {limits.NOTEBOOK_VALUES:,} values in a notebook. "
            "Clear its outputs and grade it again."
        )
    try:
        cells = read_cells(text)
    except ValueError:
        raise NeedsAttention(
            "It is a notebook that is cut short or damaged. Ask for it again."
        ) from None
    if len(cells) > limits.NOTEBOOK_CELLS:
        raise NeedsAttention(
            f"It is past the limit of {limits.NOTEBOOK_CELLS:,} cells. Ask for the code alone."
        )
    return cells


def parse_file(
    name: str, text: str, materials: Materials, allowance: Allowance
) -> ParsedFile | None:
    """Parse a file, unless it plainly holds neither a task's function nor an answer."""
    assignment = materials.assignment
    values = [name for name in assignment.functions if name not in materials.definitions]
    cells: list[Cell] = []
    starts: tuple[CellStart, ...] = ()
    if is_notebook(name, text):
        cells = notebook_cells(text)
        runnable = without_tests(cells, materials)
        allowance.spend("\n\n".join(cell.source for cell in runnable if cell.is_code))
        joined = join_cells(runnable, imported=False)
        text, starts = joined.text, joined.starts
        valid = isolate_errors(joined.pieces, joined.first_lines)
    elif _may_hold_work(text, assignment, values):
        allowance.spend(text)
        text = as_source(text)
        valid = isolate_errors([text])
    else:
        return None
    return ParsedFile(
        name,
        text,
        valid,
        counting_definitions([*named_definitions(valid.tree), *_values(valid.tree, values)]),
        {q.name: list(answers_in(q, materials, cells, text, valid)) for q in assignment.questions},
        cells,
        starts,
        pictures_in(materials, cells),
    )


def _may_hold_work(text: str, assignment: Assignment, values: Sequence[str]) -> bool:
    """Take a quick look, which spares parsing every other file of a folder."""
    functions = "|".join(map(re.escape, assignment.functions))
    signs = [rf"(?i:f|define|function|class)[\s\\]++(?:{functions})\b"]
    signs.append(rf"(?:{functions})\s*+=\s*+lambda")
    signs += map(re.escape, [*values, *(question.variable for question in assignment.questions)])
    return bool(re.search("|".join(signs), text))


def _values(tree: ast.Module, wanted: Sequence[str]) -> Iterator[tuple[str, ast.stmt]]:
    """The statements that set the names whose answer is a value."""
    for node in tree.body if wanted else ():
        yield from ((name, node) for name in Names(node).binds.intersection(wanted))


def named_definitions(parent: ast.AST) -> Iterator[tuple[str, ast.stmt]]:
    """The global definitions in order, those under an `if` or a `try` included."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, DEFINITIONS):
            yield node.name, node
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            yield from ((name.id, node) for name in node.targets if isinstance(name, ast.Name))
        elif isinstance(node, ast.If | ast.Try | ast.With | ast.ExceptHandler):
            yield from named_definitions(node)


def notes_on(work: ParsedFile, assignment: Assignment) -> list[Note]:
    """Tell the student of syntax errors, and of functions that are in Markdown cells."""
    faults = sorted(work.valid.faults, key=lambda fault: not fault.name)
    notes = [Note(fault.line, _explain(fault, work)) for fault in faults[:_MAX_NOTES]]
    notes.sort(key=lambda note: note.line or 0)
    if more := faults[_MAX_NOTES:]:
        notes.append(Note(None, f"There are more syntax errors: {len(more):,} are not listed."))
    missing = [
        name
        for name in assignment.functions
        if name not in work.definitions or is_unwritten(work.definitions[name])
    ]
    for name, number in turned_to_text(work.cells, missing).items():
        said = f"`{name}` is in cell {number}, which is a Markdown cell, so it did not run."
        notes.append(Note(None, f"{said} Change that cell's type to Code."))
    return notes


def _explain(fault: SyntaxFault, work: ParsedFile) -> str:
    error = fault.message if fault.message.endswith("?") else f"{fault.message}."
    if not fault.name:
        return f"This statement was left out, because it has a syntax error: {error}"
    said = f"{fault.name} cannot run, because it has a syntax error: {error}"
    counted = work.definitions.get(fault.name)
    if counted and counted.lineno - 1 not in fault.span:
        place = line_in_words(work.starts, counted.lineno)
        return f"{said} The later {fault.name} on {place} was graded."
    for name, node in named_definitions(work.valid.tree):
        if name == fault.name and node.lineno <= fault.span.start and not is_unwritten(node):
            place = line_in_words(work.starts, node.lineno)
            return f"{said} The last definition counts, so it replaces that on {place}."
    return said
