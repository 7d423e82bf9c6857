"""Finds written answers, in a top-level string or in a notebook's cell."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise

from autograder.intake.notebook import Cell
from autograder.intake.repair import Repaired
from autograder.intake.text import as_source
from autograder.student.spec import Question

_NOT_THEIR_WORDS = re.compile("YOUR ANSWER HERE|### (?:BEGIN|END) SOLUTION")
_TRIPLE_QUOTES = re.compile("[\"“”]{3}|['‘’]{3}")
_EATEN_BACKSLASH = re.compile("[\a\b\t\v\f\r]")


def answers_in(
    question: Question, cells: Sequence[Cell], text: str, repair: Repaired
) -> Iterator[str]:
    """Each answer that is more than the placeholder."""
    for answer in (*_in_cells(question, cells), *_in_code(question, text, repair)):
        if words := textwrap.dedent(_NOT_THEIR_WORDS.sub("", answer)).strip():
            yield words


def _in_cells(question: Question, cells: Sequence[Cell]) -> list[str]:
    labels = (question.name, f"answer-{question.name}")
    prose = [cell for cell in cells if not cell.is_code]
    if labelled := [cell.source for cell in prose if any(name in cell.labels for name in labels)]:
        return labelled
    # With the metadata stripped, the answer is the cell below the question.
    prompt = " ".join(question.prompt.split())
    return [
        below.source
        for above, below in pairwise(cells)
        if not (above.is_code or below.is_code or below.source.lstrip().startswith("#"))
        and prompt in " ".join(above.source.split())
    ][-1:]


def _in_code(question: Question, text: str, repair: Repaired) -> Iterator[str]:
    lines = text.split("\n")
    for node in repair.tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if getattr(target, "id", "") == question.variable:
                value = getattr(node.value, "value", None)
                # In an ordinary string, \theta starts with a tab.
                if isinstance(value, str) and not _EATEN_BACKSLASH.search(value):
                    yield as_source(value)
                else:
                    yield _as_typed("\n".join(lines[node.lineno - 1 : node.end_lineno]))
    # A slip in the quotes must not lose the answer.
    assignment = re.compile(rf"\s*{re.escape(question.variable)}\s*(?::\s*str\s*)?=")
    starts = [f.span.start for f in repair.faults if assignment.match(lines[f.span.start])]
    definitions = [node.lineno - 1 for node in repair.tree.body if hasattr(node, "name")]
    for start in starts[-1:]:
        stop = next((line for line in definitions if line > start), len(lines))
        yield _as_typed("\n".join(lines[start:stop]))


def _as_typed(statement: str) -> str:
    value = statement.partition("=")[2]
    if len(pieces := _TRIPLE_QUOTES.split(value)) > 1:
        return max(pieces[:2], key=lambda piece: len(piece.strip()))
    return value.strip().partition("\n\n")[0].strip("\"'“”‘’")
