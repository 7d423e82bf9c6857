"""The ways in which an edit rewrites an expression."""

import ast
import re

from autograder.search.edits import RAREST, Aspect, Code, Edit, Edits, Splice
from autograder.search.scope import Scope

_ATOMS = (ast.Name, ast.Constant, ast.Call, ast.Attribute, ast.Subscript, ast.List, ast.Dict)
_ENCLOSED = re.compile(r"[(\[]@@[)\],]")


class Rewriter:
    """Makes edits of the expressions in one scope."""

    def __init__(self, code: Code, scope: Scope) -> None:
        self._code = code
        self._scope = scope
        self._numpy = scope.outside.numpy

    def _into(self, node: ast.expr, aspect: Aspect, rarity: float, *templates: str) -> Edits:
        """Rewrite a node as each template, where `@@` stands for the node itself."""
        if rarity > RAREST:
            return
        start, end = self._code.span(node)
        old = self._code.text[start:end]
        is_atom = isinstance(node, _ATOMS)
        for template in templates:
            bare = is_atom or _ENCLOSED.search(template)
            new = template.replace("@@", old if bare else f"({old})")
            pattern = template if "@@" in template else f"{old} to {new}"
            if new != old:
                yield Edit(rarity, node.lineno, aspect, (Splice(start, end, new),), pattern)

    def _reduced(self, node: ast.expr, part: ast.expr, aspect: Aspect, rarity: float) -> Edit:
        """Keep only one part of a node."""
        text = self._term(part)
        pattern = self._code.spliced([Splice(*self._code.span(part), "@@")], *self._code.span(node))
        return Edit(rarity, node.lineno, aspect, (Splice(*self._code.span(node), text),), pattern)

    def _swapped(self, one: ast.expr, other: ast.expr, aspect: Aspect, rarity: float) -> Edits:
        first, second = self._term(one), self._term(other)
        if first != second:
            splices = Splice(*self._code.span(one), second), Splice(*self._code.span(other), first)
            pattern = f"swap {first} and {second}"
            yield Edit(rarity, one.lineno, aspect, splices, pattern, pattern)

    def _term(self, node: ast.expr) -> str:
        return self._code.of(node) if isinstance(node, _ATOMS) else f"({self._code.of(node)})"
