"""Rewrites expressions from templates, and adds what one may lack: an index, a call or a factor."""

import ast
import re

from autograder.search.edits import RAREST, Aspect, Code, Edit, Edits, Scope, Splice, loaded

_ATOMS = (ast.Name, ast.Constant, ast.Call, ast.Attribute, ast.Subscript, ast.List, ast.Dict)
_ENCLOSED = re.compile(r"[(\[]@@[)\],]")
_WORKED_OUT = (ast.Assign, ast.AugAssign, ast.Return)
_REDUCTIONS = ("sum", "len", "list")
_CONVERSIONS = ("abs", "tuple", "float", "int", "str", "sorted")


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
        """Keep only one part of a node, as when `abs(x)` becomes `x`."""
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


class Additions(Rewriter):
    """Yields what may be missing around an expression, which depends on what it is used for."""

    def of(self, node: ast.expr) -> Edits:
        parent = self._scope.parents[node]
        is_called = isinstance(parent, ast.Call) and parent.func is node
        if not (is_called or isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)):
            yield from self._in_its_role(node, parent)

    def _in_its_role(self, node: ast.expr, parent: ast.AST) -> Edits:
        scope, into = self._scope, self._into
        if isinstance(node, ast.Slice | ast.Starred | ast.Lambda | ast.JoinedStr):
            return
        if isinstance(node, ast.Name) and node.id not in (*scope.variables, *scope.outside.values):
            return
        if getattr(parent, "test", None) is node or isinstance(parent, ast.BoolOp):
            yield from into(node, Aspect.CONDITION, 3.5, "(not @@)")
            if not isinstance(node, ast.Compare | ast.BoolOp):
                yield from into(node, Aspect.CONDITION, 4.5, "(@@ == 0)", "(@@ > 0)", "(@@ == 1)")
            return
        if getattr(parent, "iter", None) is node:
            wrapped = "range(@@)", "range(len(@@))", "enumerate(@@)", "list(@@)", "zip(*@@)"
            yield from into(node, Aspect.LOOP, 2.5, *wrapped)
            yield from into(node, Aspect.LOOP, 4.5, "reversed(@@)", "@@[1:]", "@@.items()")
            if isinstance(node, ast.Tuple):
                yield from into(node, Aspect.LOOP, 1, f"zip({self._code.of(node).strip('()')})")
            if isinstance(node, ast.Call) and node.args and isinstance(node.args[-1], ast.Call):
                yield from into(node, Aspect.LOOP, 3, *map(self._code.of, node.args[-1].args))
            return
        is_number = isinstance(parent, ast.Compare | ast.Slice | ast.Return)
        is_number |= getattr(parent, "slice", None) is node
        is_bound = isinstance(parent, ast.Call) and getattr(parent.func, "id", "") == "range"
        if isinstance(parent, ast.Return):
            aspect = Aspect.RETURN
        elif isinstance(parent, ast.Compare):
            aspect = Aspect.COMPARISON
        elif is_bound:
            aspect = Aspect.LOOP
        else:
            aspect = Aspect.INDEX if is_number else Aspect.SHAPE
        if not isinstance(node, ast.Constant | ast.Tuple | ast.List):
            if is_number or is_bound:
                yield from into(node, aspect, 2.5 if is_bound else 4, "(@@ + 1)", "(@@ - 1)")
                yield from into(node, aspect, 2.5 if is_bound else 4.5, "len(@@)")
            if isinstance(node, ast.Name | ast.Subscript | ast.Call):
                for name in scope.counters(node)[:2]:
                    if name not in loaded(node):
                        yield from into(
                            node, Aspect.INDEX, 4 + scope.unused_bonus(name), f"@@[{name}]"
                        )
                yield from into(node, Aspect.INDEX, 5.5, "@@[0]", "@@[1]", "@@[-1]")
        is_whole = isinstance(parent, _WORKED_OUT) or (
            isinstance(parent, ast.Tuple) and isinstance(scope.parents[parent], _WORKED_OUT)
        )
        if isinstance(parent, ast.BinOp | ast.Call) or is_whole:
            yield from self._as_a_term(node, is_whole, aspect)

    def _as_a_term(self, node: ast.expr, is_whole: bool, aspect: Aspect) -> Edits:
        scope, into = self._scope, self._into
        yield from into(node, aspect, 5 if is_whole else 6, "[@@]", "(@@,)")
        if isinstance(node, ast.Constant):
            return
        is_formula = isinstance(node, ast.BinOp)
        rarity = 4.5 if is_whole or is_formula else 6.5
        yield from into(node, Aspect.ARITHMETIC, rarity - 1, "(-@@)")
        yield from into(node, aspect, rarity, *(f"{name}(@@)" for name in _REDUCTIONS))
        if self._numpy:
            yield from into(node, aspect, 5, "@@.T")
            wrapped = (f"{self._numpy}.{name}(@@)" for name in ("array", "mean", "sum"))
            yield from into(node, aspect, rarity + 0.5, *wrapped)
        own = [name for name, taken in scope.outside.functions.items() if len(taken) == 1]
        own = [name for name in own if name != getattr(scope.root, "name", "")]
        yield from into(node, Aspect.UNFINISHED, rarity, *(f"{name}(@@)" for name in own))
        if is_whole:
            yield from into(node, aspect, 5.5, "@@.copy()", "@@[::-1]")
            yield from into(node, aspect, 6, *(f"{name}(@@)" for name in _CONVERSIONS))
        if is_whole or is_formula:
            counters, used = scope.counters(node)[:1], loaded(node)
            names = [name for name in scope.available(node) if name not in used]
            for name in names:
                rarity = 1.5 * scope.unused_bonus(name) + (5.5 if is_formula and is_whole else 6.5)
                terms = name, *(f"{name}[{counter}]" for counter in counters if counter != name)
                factors = [f"(@@ {sign} {term})" for term in terms for sign in "*+"]
                yield from into(node, Aspect.ARITHMETIC, rarity, *factors)
                others = f"(@@ - {name})", f"(@@ / {name})"
                yield from into(node, Aspect.ARITHMETIC, rarity + 1, *others)
            sizes = (f"(@@ / len({name}))" for name in scope.parameters[:2])
            yield from into(node, Aspect.ARITHMETIC, 6, *sizes)
