"""Parses handed-in text within the limits, and writes the student's notes on syntax errors."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from autograder.course import Materials
from autograder.intake import kinds, limits
from autograder.intake.syntax_errors import SyntaxFault, ValidCode, isolate_errors
from autograder.intake.text import python_text
from autograder.model.code import line_in_words
from autograder.model.errors import NeedsAttention
from autograder.model.results import Note
from autograder.source.notebook import (
    Cell,
    JoinedCells,
    as_source,
    defined_in_text_cells,
    read_cells,
)
from autograder.source.statements import DEFINITIONS, Names, effective_definitions, is_unwritten

_MAX_NOTES = 20
_JSON_OPENING = re.compile(r'\s*+\{\s*+(?:"|\Z)')
_NOTEBOOK_KEY = re.compile(r'"(?:cells|cell_type|worksheets|nbformat)"\s*:')
_PASTED_PUNCTUATION = re.compile("[‘’“”–—\u00a0]")
_TOKEN = re.compile(r"\w+|\S|\n")


@dataclass(frozen=True)
class ParsedFile:
    """A Python file, a notebook, or a project's joined files. It is parsed when first needed."""

    name: str
    joined: JoinedCells
    cells: Sequence[Cell] = ()
    """All the cells of a notebook, its text cells too."""

    @cached_property
    def valid(self) -> ValidCode:
        """The code with its syntax errors taken out, its tree, and those errors."""
        if not self.joined.starts:
            return isolate_errors([self.joined.text])
        return isolate_errors(self.joined.pieces, self.joined.first_lines)

    @cached_property
    def definitions(self) -> dict[str, ast.stmt]:
        """Each function or class by name. If one is defined twice, the last non-stub counts."""
        return effective_definitions(_named_definitions(self.valid.tree))

    def task_statements(self, materials: Materials) -> dict[str, ast.stmt]:
        """Return the statement that defines each of the tasks' functions, classes and variables."""
        asked_for = materials.assignment.functions
        found = {name: self.definitions[name] for name in asked_for if name in self.definitions}
        if values := set(asked_for) - set(materials.definitions):
            for node in self.valid.tree.body:
                found |= dict.fromkeys(Names(node).binds & values, node)
        return found


def plain_file(name: str, text: str) -> ParsedFile:
    text = as_source(text)
    return ParsedFile(name, JoinedCells(text, starts=(), pieces=(text,)))


def _named_definitions(parent: ast.AST) -> Iterator[tuple[str, ast.stmt]]:
    """Yield the global definitions in order, including any under an `if` or a `try`."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, DEFINITIONS):
            yield node.name, node
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            yield from ((name.id, node) for name in node.targets if isinstance(name, ast.Name))
        elif isinstance(node, ast.If | ast.Try | ast.With | ast.ExceptHandler):
            yield from _named_definitions(node)


@dataclass
class ParsingBudget:
    """How much more code of one submission may be parsed."""

    characters: int = limits.CODE_CHARACTERS
    tokens: int = limits.CODE_TOKENS

    def spend(self, text: str) -> None:
        """Count this code, and raise `NeedsAttention` if the submission is now past a limit."""
        self.characters -= len(text)
        self.tokens -= sum(1 for _ in islice(_TOKEN.finditer(text), limits.CODE_TOKENS + 1))
        if self.characters < 0 or self.tokens < 0:
            raise NeedsAttention(
                f"The code is past the limit of {limits.CODE_CHARACTERS:,} characters or "
                f"{limits.CODE_TOKENS:,} words and symbols. Ask for it without pasted data."
            )


def is_notebook(name: str, text: str) -> bool:
    """Tell a notebook by its content, since students save notebooks as .py, and code as .ipynb."""
    if kinds.suffix(name) == "ipynb":
        return bool(_JSON_OPENING.match(text) or _NOTEBOOK_KEY.search(text))
    return bool(_JSON_OPENING.match(text) and _NOTEBOOK_KEY.search(text))


def notebook_cells(text: str) -> list[Cell]:
    # Parsed JSON takes far more memory than its text, so its values are roughly counted first.
    if sum(map(text.count, ",[{")) > limits.NOTEBOOK_VALUES:
        limit = f"{limits.NOTEBOOK_VALUES:,} values in a notebook"
        raise NeedsAttention(f"It is past the limit of {limit}. Clear its outputs.")
    try:
        cells = read_cells(text)
    except ValueError:
        raise NeedsAttention("The notebook is cut short or damaged. Ask for it again.") from None
    if len(cells) > limits.NOTEBOOK_CELLS:
        limit = f"{limits.NOTEBOOK_CELLS:,} cells"
        raise NeedsAttention(f"It is past the limit of {limit}. Ask for the code alone.")
    return cells


def hold_if_encoding_is_in_doubt(file: ParsedFile, content: bytes) -> None:
    """Hold the work if a function's syntax error may come from our guess at the encoding."""
    # Null bytes mean UTF-16, about which there is no doubt.
    if b"\0" in content or python_text(content) is not None:
        return
    lines = file.joined.text.split("\n")
    for fault in file.valid.faults:
        if fault.name and not _PASTED_PUNCTUATION.sub("", lines[fault.line - 1]).isascii():
            raise NeedsAttention(
                f"Line {fault.line} of {file.name} cannot be read with certainty: the file is not "
                "UTF-8, and has no `coding:` line that fits. Ask for it saved as UTF-8."
            )


def notes_on(file: ParsedFile, functions: Sequence[str]) -> list[Note]:
    """Tell the student of syntax errors, and of any of `functions` that are in Markdown cells."""
    # The list is cut short, so put the errors that break a function or class first.
    faults = sorted(file.valid.faults, key=lambda fault: not fault.name)
    notes = [Note(fault.line, _syntax_error_note(fault, file)) for fault in faults[:_MAX_NOTES]]
    notes.sort(key=lambda note: note.line or 0)
    if more := faults[_MAX_NOTES:]:
        notes.append(Note(None, f"There are more syntax errors: {len(more):,} are not listed."))
    written = {name for name, node in file.definitions.items() if not is_unwritten(node)}
    missing = [name for name in functions if name not in written]
    own_cells = [cell for cell in file.cells if not cell.is_instructors]
    for name, number in defined_in_text_cells(own_cells, missing).items():
        cause = f"`{name}` is in cell {number}, which is a Markdown cell, so it did not run."
        notes.append(Note(None, f"{cause} Change that cell's type to Code."))
    return notes


def _syntax_error_note(fault: SyntaxFault, file: ParsedFile) -> str:
    error = fault.message if fault.message.endswith("?") else f"{fault.message}."
    if not fault.name:
        return f"This statement was left out, because it has a syntax error: {error}"
    message = f"{fault.name} cannot run, because it has a syntax error: {error}"
    named = _named_definitions(file.valid.tree)
    lines = [node.lineno for name, node in named if name == fault.name and not is_unwritten(node)]
    if len(lines) < 2:
        return message
    first, last = (line_in_words(file.joined.starts, line) for line in (lines[0], lines[-1]))
    return f"{message} It is defined on {first} and again on {last}, and the last one counts."
