"""Edits that replace a part of an expression: an operator, a value, a name, an index or a call."""

import ast
import difflib
import math
import re
from collections.abc import Iterable
from itertools import combinations

import numpy as np

from autograder.search.additions import Rewriter
from autograder.search.edits import LOOPS, Aspect, Edit, Edits, Splice, stored

# What may have been meant in place of each operator, function or method, the likeliest first.
_MEANT = {
    **{"<": "<= > >= == !=", "<=": "< >= > == !=", ">": ">= < <= != ==", ">=": "> <= < == !="},
    **{"==": "!= <= >= < > in", "!=": "== < >", "is": "==", "is not": "!=", "in": "not_in =="},
    **{"not in": "in !=", "+": "- *", "-": "+ *", "*": "@ + / -", "/": "* // -", "//": "/ %"},
    **{"%": "// /", "**": "*", "^": "**", "@": "*", "&": "and", "|": "or", "and": "or"},
    **{"or": "and", "min": "max", "max": "min", "any": "all", "all": "any", "len": "sum"},
    **{"sum": "mean len", "mean": "sum", "append": "extend", "extend": "append", "pop": "remove"},
    **{"remove": "pop", "log10": "log", "log2": "log", "log": "exp", "exp": "log", "int": "float"},
    **{"ones": "zeros", "zeros": "ones", "dot": "outer multiply", "multiply": "dot"},
    **{"outer": "dot", "index": "count", "count": "index", "tuple": "list", "list": "tuple"},
    **{"argmin": "argmax", "argmax": "argmin", "keys": "values items", "values": "keys items"},
    **{"upper": "lower", "lower": "upper", "floor": "ceil", "ceil": "floor", "set": "list"},
}
_OPERATOR = re.compile(r"not\s+in|is\s+not|[a-z]+|[-+*/%@^&|<>=!]+")
_METHODS = sorted({name for kind in (list, dict, set, str, np.ndarray) for name in dir(kind)})


class Replacements(Rewriter):
    """Yields the edits of an expression. Those of an `ast.Compare` are in `_compare`, and so on."""

    def of(self, node: ast.expr) -> Edits:
        if method := getattr(self, f"_{type(node).__name__.lower()}", None):
            yield from method(node)

    def _operator(self, left: ast.expr, right: ast.expr, aspect: Aspect, rarity: float) -> Edits:
        start, end = self._code.span(left)[1], self._code.span(right)[0]
        if found := _OPERATOR.search(self._code.text, start, end):
            old = " ".join(found[0].split())
            for place, new in enumerate(_MEANT.get(old, "").split()):
                text = f" {new.replace('_', ' ')} " if new[0].isalpha() else new
                splice, line = Splice(*found.span(), text), self._code.line_at(found.start())
                yield Edit(rarity + min(place, 2), line, aspect, (splice,), f"{old} to {new}")

    def _compare(self, node: ast.Compare) -> Edits:
        for left, right in zip([node.left, *node.comparators], node.comparators, strict=False):
            yield from self._operator(left, right, Aspect.COMPARISON, 1)

    def _boolop(self, node: ast.BoolOp) -> Edits:
        for left, right in zip(node.values, node.values[1:], strict=False):
            yield from self._operator(left, right, Aspect.CONDITION, 2)
        for kept in node.values:
            yield self._reduced(node, kept, Aspect.CONDITION, 3.5)

    def _unaryop(self, node: ast.UnaryOp) -> Edits:
        aspect = Aspect.CONDITION if isinstance(node.op, ast.Not) else Aspect.ARITHMETIC
        yield self._reduced(node, node.operand, aspect, 2)
        if isinstance(node.operand, ast.Constant):
            yield from self._into(node, Aspect.VALUE, 2, "0")

    def _binop(self, node: ast.BinOp) -> Edits:
        left, right = node.left, node.right
        if not isinstance(node.op, ast.Mult):
            rarity = 5 if isinstance(node.op, ast.Add) else 1.5
            yield from self._swapped(left, right, Aspect.ARITHMETIC, rarity)
        yield from self._operator(left, right, Aspect.ARITHMETIC, 2)
        yield self._reduced(node, left, Aspect.ARITHMETIC, 3)
        yield self._reduced(node, right, Aspect.ARITHMETIC, 3.5)
        for call in (left, right):
            if isinstance(call, ast.Call) and len(call.args) == 1 and not call.keywords:
                yield from self._inside_the_call(node, call)
        outer = self._scope.parents[node]
        if not (
            isinstance(outer, ast.BinOp) and self._code.text[self._code.span(node)[0] - 1] != "("
        ):
            yield from self._regrouped(node)

    def _inside_the_call(self, node: ast.BinOp, call: ast.Call) -> Edits:
        """`1 - log(p)` becomes `log(1 - p)`."""
        argument = Splice(*self._code.span(call), self._term(call.args[0]))
        inside = self._code.spliced([argument], *self._code.span(node))
        yield from self._into(node, Aspect.BRACKETS, 3.5, f"{self._code.of(call.func)}({inside})")

    def _regrouped(self, node: ast.BinOp) -> Edits:
        """Put brackets round each run of terms in a chain such as `a * b - c * d`, or drop them."""
        terms: list[tuple[int, int]] = []

        def gather(part: ast.expr) -> None:
            start, end = self._code.span(part)
            text = self._code.text
            if part is not node and text[start - 1 : start] == "(" and text[end : end + 1] == ")":
                terms.append((start - 1, end + 1))
            elif isinstance(part, ast.BinOp):
                gather(part.left)
                gather(part.right)
            else:
                terms.append((start, end))

        gather(node)
        for (start, _), (_, end) in combinations(terms[:8], 2):
            old = self._code.text[start:end]
            if (start, end) != (terms[0][0], terms[-1][1]) and re.search(
                "[-+]|/.*[*/]|\\*\\*", old
            ):
                splice = Splice(start, end, f"({old})")
                yield Edit(3, node.lineno, Aspect.BRACKETS, (splice,), splice.text)
        for start, end in terms:
            if (old := self._code.text[start:end])[0] == "(":
                yield Edit(5, node.lineno, Aspect.BRACKETS, (Splice(start, end, old[1:-1]),), old)

    def _constant(self, node: ast.Constant) -> Edits:
        value = node.value
        if isinstance(value, bool) or value is None:
            yield from self._into(node, Aspect.VALUE, 2, repr(not value))
            yield from self._into(node, Aspect.VALUE, 4, "0", "None", "False")
        elif isinstance(value, int | float) and abs(value) < 1e15:
            near = [c for c in (math.e, math.pi) if abs(c - value) < 0.03]
            yield from self._into(node, Aspect.VALUE, 1, *map(repr, near))
            yield from self._into(node, Aspect.VALUE, 2.5, *map(repr, (value + 1, value - 1, 0)))
            yield from self._into(node, Aspect.VALUE, 3.5, *map(repr, (-value, 1, float(value))))
            yield from self._into(node, Aspect.VALUE, 5, *map(repr, (2, -1, 0.5, value / 2)))
            for name in self._scope.available(node):
                rarity = 6 + self._scope.unused_bonus(name)
                yield from self._into(node, Aspect.VALUE, rarity, name, f"len({name})")
        elif isinstance(value, str):
            if re.fullmatch(r"-?[\d.]+|True|False|None", value) or value in self._scope.variables:
                start, end = self._code.span(node)
                yield Edit(1.5, node.lineno, Aspect.VALUE, (Splice(start, end, value),), "unquote")
            texts = (n.value for n in self._scope.nodes if isinstance(n, ast.Constant))
            others = dict.fromkeys(text for text in texts if isinstance(text, str))
            near_texts = difflib.get_close_matches(value[:50], others, 6, 0)
            # Of two spellings, the later one is taken to be the slip.
            rarity = 3.5 - node.lineno / 10_000
            yield from self._into(node, Aspect.VALUE, rarity, *map(repr, near_texts))

    def _name(self, node: ast.Name) -> Edits:
        scope, name = self._scope, node.id
        is_read = isinstance(node.ctx, ast.Load)
        if is_read and name in scope.undefined:
            known = {other.casefold(): other for other in [*scope.outside.names, *scope.variables]}
            near = [known[n] for n in difflib.get_close_matches(name.casefold(), known, 3, 0.5)]
            if self._numpy and name in ("numpy", "math"):
                near.append(self._numpy)
            if self._numpy and name in dir(np):
                near.append(f"{self._numpy}.{name}")
            yield from self._into(node, Aspect.NAME, 0, *near)
            yield from self._into(node, Aspect.NAME, 1, *scope.available(node))
        elif name in scope.variables:
            statement = scope.statement_of(node)
            # `x += x` in a loop fills the memory within a few dozen steps.
            looping = any(isinstance(outer, LOOPS) for outer in scope.around(statement))
            grows = stored(statement) if looping and isinstance(statement, ast.AugAssign) else []
            if is_read and (copy := scope.copies.get(name)) in scope.available(node):
                # `weights` for `w` and `bias` for `b`, on one line, are one slip.
                for edit in self._into(node, Aspect.NAME, 2.5, copy or name):
                    yield edit._replace(pattern=f"the copy, on line {node.lineno}")
            counters = scope.counters(node)
            for other in scope.available(node) if is_read else scope.variables:
                alike = other[0].lower() == name[0].lower() or other in name or name in other
                alike |= name in counters and other in counters
                rarity = 4.5 + scope.unused_bonus(other) if is_read else 6
                if alike:
                    rarity -= 1.5
                if not (is_read and other in grows):
                    yield from self._into(node, Aspect.NAME, rarity, other)
        elif name in scope.outside.functions:
            yield from self._into(node, Aspect.CALL, 3.5, *scope.outside.functions)
            if not scope.outside.functions[name]:
                yield from self._into(node, Aspect.CALL, 2, "@@()")
            elif getattr(scope.parents[node], "func", None) is not node:
                parameters = ", ".join(scope.outside.functions[name])
                yield from self._into(node, Aspect.CALL, 2, f"@@({parameters})")
        elif name in scope.outside.values:
            yield from self._into(node, Aspect.NAME, 4, *scope.outside.values)
            yield from self._into(node, Aspect.NAME, 4, *scope.available(node))
        elif self._numpy and name == "math":
            yield from self._into(node, Aspect.CALL, 2, self._numpy)
        else:
            yield from self._into(node, Aspect.CALL, 3, *_MEANT.get(name, "").split())
            if self._numpy and name in dir(np):
                yield from self._into(node, Aspect.CALL, 4, f"{self._numpy}.@@")

    def _attribute(self, node: ast.Attribute) -> Edits:
        end, owner = self._code.span(node)[1], self._code.of(node.value)
        meant = _MEANT.get(node.attr, "").split()
        if owner == "self":
            meant = [n.attr for n in self._scope.nodes if isinstance(n, ast.Attribute)]
        elif node.attr not in (known := dir(np) if owner == self._numpy else _METHODS):
            meant += difflib.get_close_matches(node.attr, known, 2)
            if node.attr == "push":
                meant.append("append")
        for new in dict.fromkeys(name for name in meant if name != node.attr):
            splice = Splice(end - len(node.attr), end, new)
            yield Edit(3, node.lineno, Aspect.CALL, (splice,), f"{node.attr} to {new}")
        if isinstance(parent := self._scope.parents[node], ast.Call) and parent.func is node:
            return
        yield self._reduced(node, node.value, Aspect.SHAPE, 3)
        if owner not in self._scope.outside.modules:
            yield from self._into(node, Aspect.CALL, 3, "@@()", f"len({owner})")
            yield from self._into(node, Aspect.INDEX, 4, "@@[0]", "@@[1]")

    def _subscript(self, node: ast.Subscript) -> Edits:
        whole, index = self._term(node.value), self._code.of(node.slice)
        yield self._reduced(node, node.value, Aspect.INDEX, 3.5)
        if isinstance(node.slice, ast.Slice):
            yield from self._into(node, Aspect.INDEX, 4, f"{whole}[{index.replace(':', '', 1)}]")
        elif isinstance(node.ctx, ast.Load):
            yield from self._into(node, Aspect.BRACKETS, 4, f"{whole}({index})")
            yield self._reduced(node, node.slice, Aspect.INDEX, 3.5)
            yield from self._into(
                node, Aspect.INDEX, 5.5, f"{whole}[{index}:]", f"{whole}[:{index}]"
            )
        if isinstance(node.value, ast.Subscript):
            yield from self._swapped(node.value.slice, node.slice, Aspect.INDEX, 2.5)

    def _call(self, node: ast.Call) -> Edits:
        function, scope = self._code.of(node.func), self._scope
        given = [*map(self._code.of, node.args), *map(self._code.of, node.keywords)]
        available = scope.available(node)

        def calls(rarity: float, lists: Iterable[list[str]]) -> Edits:
            texts = (f"{function}({', '.join(arguments)})" for arguments in lists)
            return self._into(node, Aspect.CALL, rarity, *texts)

        for one, other in combinations(node.args[:8], 2):
            yield from self._swapped(one, other, Aspect.CALL, 3.2)
        for keyword in node.keywords[-1:]:
            rest = calls(2.5, [given[:-1]])
            yield from (edit._replace(pattern=f"drop {keyword.arg}") for edit in rest)
        places = range(min(len(node.args), 8))
        yield from calls(4, (given[:i] + given[i + 1 :] for i in range(min(len(given), 8))))
        moves = ((given[:i] + given[i + 1 :], given[i], j) for i in places for j in places)
        yield from calls(5, ([*rest[:j], moved, *rest[j:]] for rest, moved, j in moves))
        wanted = scope.outside.functions.get(function)
        if wanted is not None and len(wanted) > len(given):
            gaps = ((name, i) for name in available for i in range(len(given) + 1))
            yield from calls(2, ([*given[:i], name, *given[i:]] for name, i in gaps))
        for name, parameters in scope.outside.functions.items() if wanted else ():
            if set(parameters) <= set(available) and name != getattr(scope.root, "name", ""):
                text = f"{name}({', '.join(parameters)})"
                yield from self._into(node, Aspect.CALL, 3, text)
        method = function.rpartition(".")[2]
        if method in ("sorted", "sort"):
            yield from calls(2, [[*given, "reverse=True"]])
        elif method in ("sum", "mean", "max", "min") and self._numpy:
            yield from calls(3, ([*given, f"axis={axis}"] for axis in (0, 1)))
        elif method in ("array", "zeros_like") or function == "range":
            yield from calls(4, [["1", *given] if function == "range" else [*given, "dtype=float"]])
        if (
            isinstance(node.func, ast.Attribute)
            and scope.outside.modules.get(function.partition(".")[0]) is None
        ):
            yield self._reduced(node, node.func.value, Aspect.CALL, 3.5)
        if len(given) == 1 and node.args and isinstance(inner := node.args[0], ast.BinOp):
            # `exp(1 + z)` becomes `1 + exp(z)`.
            for part in (inner.left, inner.right):
                called = Splice(*self._code.span(part), f"{function}({self._code.of(part)})")
                outside = self._code.spliced([called], *self._code.span(inner))
                yield from self._into(node, Aspect.BRACKETS, 3.5, f"({outside})")
        if node.args:
            yield self._reduced(node, node.args[0], Aspect.CALL, 3)
        else:
            yield self._reduced(node, node.func, Aspect.BRACKETS, 4)
        if len(given) == 1 and not (wanted or function in scope.outside.names):
            rarity = 4 if isinstance(node.func, ast.Attribute) else 1
            yield from self._into(node, Aspect.BRACKETS, rarity, f"{function}[{given[0]}]")
            start = self._code.text.index("(", self._code.span(node.func)[1])
            splice = Splice(start, start + 1, " * (")
            yield Edit(rarity, node.lineno, Aspect.ARITHMETIC, (splice,), "times", "add *")
        if len(given) > 1 and method in ("append", "add"):
            yield from calls(2, [[f"({', '.join(given)})"]])

    def _tuple(self, node: ast.Tuple | ast.List) -> Edits:
        returned = isinstance(self._scope.parents[node], ast.Return)
        aspect = Aspect.RETURN if returned else Aspect.NAME
        for one, other in combinations(node.elts[:6], 2):
            yield from self._swapped(one, other, aspect, 3)
        items = [self._code.of(item) for item in node.elts]
        if len(items) <= 6:
            brackets = "[{}]" if isinstance(node, ast.List) else "({})"
            shorter = (", ".join(items[:i] + items[i + 1 :]) for i in range(len(items)))
            yield from self._into(node, aspect, 4.5, *map(brackets.format, shorter))
            listed = ", ".join(items)
            others = f"[{listed}]", f"({listed},)" if len(items) == 1 else f"({listed})"
            yield from self._into(node, Aspect.SHAPE, 4, *others)
        for one, other in zip(node.elts[:6], node.elts[1:], strict=False):
            start, end = self._code.span(one)[1], self._code.span(other)[0]
            if self._code.text[start - 1 : end + 1].replace(",", "", 1).isdigit():
                yield Edit(2, node.lineno, Aspect.VALUE, (Splice(start, end, "."),), "decimal")

    _list = _tuple

    def _ifexp(self, node: ast.IfExp) -> Edits:
        yield from self._swapped(node.body, node.orelse, Aspect.CONDITION, 2.5)
