"""Edits that put a statement somewhere else: in another block, or in another order."""

import ast
import re

from autograder.model.code import mention
from autograder.search.edits import Aspect, Code, Edit, Edits, Splice
from autograder.search.scope import LEAVING, LOOPS, Scope, is_docstring, loaded, stored
from autograder.source.statements import FUNCTIONS, first_line


class Moves:
    """Makes the moves within one scope."""

    def __init__(self, code: Code, scope: Scope) -> None:
        self._code = code
        self._scope = scope
        self._variables = {
            node: {*stored(node), *loaded(node)}.intersection(scope.variables)
            for node in scope.block_of
        }

    def of(self, node: ast.stmt) -> Edits:
        if isinstance(node, ast.If | ast.For):
            yield from self._else(node)
        if node in self._scope.block_of and self._code.begins_line(node):
            yield from self._moves(node)

    def _else(self, node: ast.If | ast.For) -> Edits:
        """An `else` that belongs to the loop around its `if`, or the other way round."""
        if not node.orelse or self._code.of(node.orelse[0]).startswith("elif"):
            return
        above = range(node.orelse[0].lineno, node.body[-1].end_lineno or 0, -1)
        line = next((n for n in above if self._code.lines[n - 1].lstrip().startswith("else")), 0)
        owner = self._scope.parents.get(node) if isinstance(node, ast.If) else node.body[-1]
        if line and isinstance(owner, (*LOOPS, ast.If)):
            margin = self._code.margin(owner.lineno)
            yield self._indented(line, node.orelse[-1].end_lineno or 0, margin, 2)

    def _indented(self, first: int, last: int, margin: str, rarity: float) -> Edit:
        start, end = self._code.offset(first), self._code.offset(last + 1)
        old = self._code.margin(first)
        text = re.sub(f"(?m)^{old}(?=.)", margin, self._code.text[start:end])
        way = "indent" if len(margin) > len(old) else "unindent"
        told = f"{way} it" if first == last else f"{way} it, down to {mention(last)}"
        return Edit(rarity, first, Aspect.INDENTATION, (Splice(start, end, text),), account=told)

    def _moves(self, node: ast.stmt) -> Edits:
        code, block, parent = self._code, self._scope.block_of[node], self._scope.parents[node]
        place, first, last = block.index(node), first_line(node), node.end_lineno or 0
        if code.of(node).startswith("elif") or isinstance(node, FUNCTIONS):
            return
        # Out of the blocks that it ends, with whatever follows it.
        for depth, outer in enumerate([parent, *self._scope.around(parent)][:-1][:3]):
            if place and isinstance(outer, ast.stmt) and outer.end_lineno == block[-1].end_lineno:
                rarity = 2 + depth + (node is not block[-1]) / 2
                yield self._indented(
                    first, outer.end_lineno or 0, code.margin(outer.lineno), rarity
                )
        # Into the blocks that end just above it, alone or with the next few.
        above = block[place - 1].end_lineno if place else 0
        for inner in self._scope.blocks:
            if inner is not block and inner[-1].end_lineno == above and inner[0].lineno < first:
                for more, end in enumerate(block[place : place + 4]):
                    margin = code.margin(inner[0].lineno)
                    yield self._indented(first, end.end_lineno or 0, margin, 2.5 + more / 2)
        yield from self._elsewhere(node, first, last)

    def _elsewhere(self, node: ast.stmt, first: int, last: int) -> Edits:
        """Before or after another statement that has to do with this one."""
        code, block = self._code, self._scope.block_of[node]
        start, end = code.offset(first), code.offset(last + 1)
        own = code.text[start:end].rstrip("\n") + "\n"
        gone = Splice(start, end, "" if len(block) > 1 else f"{code.margin(first)}pass\n")
        names = self._variables[node]
        leaves = any(isinstance(part, LEAVING) for part in ast.walk(node))
        # What has to be set up or worked out afresh in each pass is often left above the loop.
        loops_below = [s for s in block if isinstance(s, LOOPS) and s.lineno > last]
        places: dict[tuple[int, str], float] = {}
        for other, others in self._scope.block_of.items():
            if (
                first <= other.lineno <= last
                or is_docstring(other)
                or not self._code.begins_line(other)
            ):
                continue
            starts_loop = other is others[0] and self._scope.parents[other] in loops_below
            if not (leaves or starts_loop or names & self._variables[other]):
                continue
            is_near = others is block and abs(block.index(other) - block.index(node)) == 1
            crosses = isinstance(other, LOOPS) or isinstance(self._scope.parents[other], LOOPS)
            rarity = 3 if is_near else 4.5 if crosses and others is not block else 6
            if starts_loop and isinstance(node, ast.Assign):
                rarity = 2.5
            for line in (first_line(other), (other.end_lineno or 0) + 1):
                if not first <= line <= last + 1:
                    spot = line, code.margin(other.lineno)
                    places[spot] = min(places.get(spot, 9), rarity + abs(line - first) / 10)
        for (line, margin), rarity in places.items():
            text = re.sub(f"(?m)^{code.margin(first)}(?=.)", margin, own)
            at = code.offset(line)
            splice = Splice(at, at, text if code.text[at - 1] == "\n" else f"\n{text}")
            told = (
                f"move it above {mention(line)}"
                if line < first
                else f"move it below {mention(line - 1)}"
            )
            yield Edit(rarity, first, Aspect.ORDER, (gone, splice), account=told)
