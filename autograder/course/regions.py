"""Where the reference's solution marks stand, and what they mark."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from autograder.model.assignment import Assignment
from autograder.source.statements import Names

MARK = re.compile(r"\s*#+ *(BEGIN|END) SOLUTION[ #]*\s*")


@dataclass(frozen=True)
class Region:
    """The line numbers, from 1, of an opening mark and its closing mark."""

    begin: int
    end: int

    def touches(self, node: ast.stmt) -> bool:
        """Whether the statement holds the marks, or lies between them."""
        return self.begin < last_line(node) and node.lineno < self.end


def last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def regions(source: str) -> list[Region]:
    """The marked regions. `authoring.stub` reports marks that do not pair up."""
    marks = [n for n, line in enumerate(source.split("\n"), 1) if MARK.fullmatch(line)]
    return [Region(*pair) for pair in zip(marks[::2], marks[1::2], strict=False)]


def written_by(node: ast.stmt, marked: Iterable[Region]) -> set[str]:
    """The top-level names that a statement sets or alters, if students write any of it."""
    if not any(region.touches(node) for region in marked):
        return set()
    return set() if isinstance(node, ast.Import | ast.ImportFrom) else Names(node).sets


def written_names(source: str) -> list[str]:
    """Every top-level name whose code students write, wholly or in part, in the file's order."""
    marked = regions(source)
    found = (sorted(written_by(node, marked)) for node in ast.parse(source).body)
    return list(dict.fromkeys(name for names in found for name in names))


def answer_strings(
    tree: ast.Module, assignment: Assignment
) -> dict[str, ast.Assign | ast.AnnAssign]:
    """The top-level assignment that holds each written answer, by the question's name."""
    questions = {question.variable: question.name for question in assignment.questions}
    found: dict[str, ast.Assign | ast.AnnAssign] = {}
    for node in tree.body:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str()))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Constant(value=str()))
            ) if name in questions:
                found[questions[name]] = node
    return found
