"""Edited functions in a form that is quick to compile, which is most of the cost of trying one.

Docstrings and annotations are left out. An edit within one expression leaves a hole there, so the
function is compiled once for all such edits, and each of them only compiles its own expression.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from types import CodeType

from autograder.search.edits import Code, Patch, Splice, overlap
from autograder.source.statements import DEFINITIONS

_EXPRESSION = "<edited expression>"
HOLE = f"(eval({_EXPRESSION!r}, {{**globals(), **locals()}}))"
# These would act differently inside `eval`, or could hide it.
_UNSUITED = re.compile(r":=|\b(lambda|yield|await|eval|globals|locals|vars)\b")


class Abridged:
    """Makes patches of one file, each with the `mended` splices too."""

    def __init__(self, code: Code, mended: Sequence[Splice]) -> None:
        self._code = code
        self._mended = mended
        functions = [node for node in code.tree.body if isinstance(node, ast.FunctionDef)]
        self._extras = {code.span(node): list(self._extras_of(node)) for node in functions}
        suited = [node for node in functions if not _UNSUITED.search(code.of(node))]
        holes = (Splice(*code.span(part), HOLE) for node in suited for part in _expressions(node))
        self._holes = [hole for hole in holes if not overlap([hole, *mended])]
        self._holed: dict[Splice, list[Patch]] = {}

    def patches(self, splices: Sequence[Splice]) -> list[Patch]:
        start, end = min(splices).start, max(splices).end
        hole = next((hole for hole in self._holes if hole.start <= start < end <= hole.end), None)
        if hole is None:
            return self._without_extras(splices)
        if hole not in self._holed:
            self._holed[hole] = self._without_extras([hole])
        expression = self._code.spliced(splices, hole.start, hole.end)
        return [Patch(*patch[:3], expression * (HOLE in patch.text)) for patch in self._holed[hole]]

    def _without_extras(self, splices: Sequence[Splice]) -> list[Patch]:
        splices = [*self._mended, *splices]
        for (start, end), extras in self._extras.items():
            if any(start <= each.start < end for each in splices):
                splices += [] if overlap([*splices, *extras]) else extras
        return self._code.patches(splices)

    def _extras_of(self, function: ast.FunctionDef) -> Iterator[Splice]:
        parts: list[ast.expr | ast.stmt | None]
        parts = [function.returns, *(argument.annotation for argument in function.args.args)]
        parts += function.body[:1] if ast.get_docstring(function, clean=False) else []
        for part in filter(None, parts):
            yield Splice(
                *self._code.span(part), "(" + "\n" * self._code.of(part).count("\n") + "0)"
            )


def _expressions(node: ast.AST) -> Iterator[ast.expr]:
    """The whole expressions of the statements that run in this function's own frame."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and not isinstance(child, DEFINITIONS):
            yield from filter(None, (getattr(child, n, None) for n in ("value", "test", "iter")))
            yield from _expressions(child)


def filled(code: CodeType, expression: CodeType) -> CodeType:
    """The compiled patch, with `expression` in its hole."""
    constants = [
        filled(c, expression) if type(c) is CodeType else expression if c == _EXPRESSION else c
        for c in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))
