"""Edits that add what may be missing around an expression: an index, a call or a factor."""

import ast

from autograder.search.edits import Aspect, Edits
from autograder.search.rewriter import Rewriter
from autograder.search.scope import loaded

_WORKED_OUT = (ast.Assign, ast.AugAssign, ast.Return)
_REDUCTIONS = ("sum", "len", "list")
_CONVERSIONS = ("abs", "tuple", "float", "int", "str", "sorted")


class Additions(Rewriter):
    """What may be missing depends on what the expression is used for."""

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
        aspect = Aspect.LOOP if is_bound else Aspect.INDEX if is_number else Aspect.SHAPE
        aspect = Aspect.COMPARISON if isinstance(parent, ast.Compare) else aspect
        aspect = Aspect.RETURN if isinstance(parent, ast.Return) else aspect
        if not isinstance(node, ast.Constant | ast.Tuple | ast.List):
            if is_number or is_bound:
                yield from into(node, aspect, 2.5 if is_bound else 4, "(@@ + 1)", "(@@ - 1)")
                yield from into(node, aspect, 2.5 if is_bound else 4.5, "len(@@)")
            if isinstance(node, ast.Name | ast.Subscript | ast.Call):
                for name in scope.counters(node)[:2]:
                    if name not in loaded(node):
                        yield from into(node, Aspect.INDEX, 4 + scope.oddness(name), f"@@[{name}]")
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
        yield from into(node, Aspect.CALL, rarity, *(f"{name}(@@)" for name in own))
        if is_whole:
            yield from into(node, aspect, 5.5, "@@.copy()", "@@[::-1]")
            yield from into(node, aspect, 6, *(f"{name}(@@)" for name in _CONVERSIONS))
        if is_whole or is_formula:
            counters, used = scope.counters(node)[:1], loaded(node)
            names = [name for name in scope.available(node) if name not in used]
            for name in names:
                rarity = 6.5 + 1.5 * scope.oddness(name) - (is_formula and is_whole)
                terms = name, *(f"{name}[{counter}]" for counter in counters if counter != name)
                factors = [f"(@@ {sign} {term})" for term in terms for sign in "*+"]
                yield from into(node, Aspect.ARITHMETIC, rarity, *factors)
                others = f"(@@ - {name})", f"(@@ / {name})"
                yield from into(node, Aspect.ARITHMETIC, rarity + 1, *others)
            sizes = (f"(@@ / len({name}))" for name in scope.parameters[:2])
            yield from into(node, Aspect.ARITHMETIC, 6, *sizes)
