"""Edits that put another operator, value, name or call in place of the one that is written."""

import ast
import math
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import combinations, pairwise, permutations, product

import numpy as np

from autograder.explain.outline import stored
from autograder.search.edits import Aspect, Edit, Edits, Scope, Splice

# What may have been meant in place of each operator, the likeliest first.
_OPERATORS = {
    "<": ["<=", ">", ">=", "==", "!="],
    "<=": ["<", ">=", ">", "==", "!="],
    ">": [">=", "<", "<=", "!=", "=="],
    ">=": [">", "<=", "<", "==", "!="],
    "==": ["!=", "<=", ">=", "<", ">", " in "],
    "!=": ["==", "<", ">"],
    "is": ["=="],
    "is not": ["!="],
    "in": ["not in", "=="],
    "not in": ["in", "!="],
    "and": ["or"],
    "or": ["and"],
    "+": ["-", "*"],
    "-": ["+", "*"],
    "*": ["@", "+", "/", "-"],
    "/": ["*", "//", "-"],
    "//": ["/", "%"],
    "%": ["//", "/"],
    "**": ["*"],
    "^": ["**"],
    "@": ["*"],
    "&": [" and "],
    "|": [" or "],
    "=": ["+=", "-="],
    "=+": ["+="],
    "=-": ["-=", "+="],
    "+=": ["-=", "=", "*="],
    "-=": ["+=", "="],
    "*=": ["+=", "="],
    "/=": ["*=", "//="],
}
_OPERATOR = re.compile(r"not\s+in|is\s+not|[a-z]+|[-+*/%@^&|<>=!]+")
# Beginners mix up the functions and methods within each of these groups.
_ALIKE = [
    *[("min", "max"), ("argmin", "argmax"), ("any", "all"), ("len", "sum", "mean")],
    *[("log", "log10", "log2", "exp"), ("floor", "ceil"), ("int", "float"), ("zeros", "ones")],
    *[("dot", "outer", "multiply"), ("list", "tuple", "set"), ("keys", "values", "items")],
    *[("append", "extend", "push"), ("pop", "remove"), ("index", "count"), ("upper", "lower")],
]
_MISSING_KEYWORDS = {
    **dict.fromkeys(["sort", "sorted"], ("reverse=True",)),
    **dict.fromkeys(["sum", "mean", "max", "min"], ("axis=0", "axis=1")),
    **dict.fromkeys(["array", "zeros_like"], ("dtype=float",)),
}
_METHODS = sorted({name for kind in (list, dict, set, str, np.ndarray) for name in dir(kind)})
_LOOKS_LIKE_CODE = re.compile(r"-?[\d.]+|True|False|None")
_MOST_ITEMS = 6


def expression_edits(scope: Scope, node: ast.expr) -> Edits:
    match node:
        case ast.Compare():
            for left, right in pairwise([node.left, *node.comparators]):
                yield from other_operators(scope, left, right, Aspect.COMPARISON, 1)
        case ast.BoolOp():
            for left, right in pairwise(node.values):
                yield from other_operators(scope, left, right, Aspect.CONDITION, 2)
            for kept in node.values:
                yield _only(scope, node, kept, Aspect.CONDITION, 3.5)
        case ast.BinOp():
            yield from _arithmetic(scope, node)
        case ast.Constant():
            yield from _other_values(scope, node)
        case ast.Name():
            yield from _other_names(scope, node)
        case ast.Attribute():
            yield from _other_attributes(scope, node)
        case ast.Call():
            yield from _other_arguments(scope, node)
            yield from _without_the_call(scope, node)
        case ast.Tuple() | ast.List() if len(node.elts) <= _MOST_ITEMS:
            yield from _other_items(scope, node)


def other_operators(
    scope: Scope, left: ast.expr, right: ast.expr, aspect: Aspect, rarity: float
) -> Edits:
    """Change the operator that stands between two nodes."""
    code = scope.code
    end = code.span(right)[0]
    # In `total =+ x`, Python reads the sign as a part of the right side.
    if code.text[end - 1 : end + 1] in ("=+", "=-"):
        end, rarity = end + 1, 0.5
    if found := _OPERATOR.search(code.text, code.span(left)[1], end):
        old, line = " ".join(found[0].split()), code.line_at(found.start())
        for place, new in enumerate(_OPERATORS.get(old, ())):
            splice = Splice(*found.span(), new)
            yield Edit(rarity + min(place, 2), line, aspect, (splice,), f"{old} to {new}")


def _into(
    scope: Scope, node: ast.expr, texts: Iterable[str], aspect: Aspect, rarity: float
) -> Edits:
    """Put each of these texts in the node's place, unless it is already there."""
    old = scope.code.text_of(node)
    return (scope.edit(node, text, aspect, rarity) for text in texts if text != old)


def _only(scope: Scope, node: ast.expr, part: ast.expr, aspect: Aspect, rarity: float) -> Edit:
    """Keep only one part of a node, as when `abs(x)` becomes `x`."""
    dropped = scope.code.spliced([Splice(*scope.code.span(part), "_")], *scope.code.span(node))
    return scope.edit(node, scope.term(part), aspect, rarity, pattern=dropped)


def _swaps(scope: Scope, nodes: Sequence[ast.expr], aspect: Aspect, rarity: float) -> Edits:
    """Let each two of these nodes change places."""
    for one, other in combinations(nodes, 2):
        first, second = scope.term(one), scope.term(other)
        if first != second:
            splices = Splice(*scope.code.span(one), second), Splice(*scope.code.span(other), first)
            words = f"swap {first} and {second}"
            yield Edit(rarity, one.lineno, aspect, splices, pattern=words, account=words)


def _arithmetic(scope: Scope, node: ast.BinOp) -> Edits:
    if not isinstance(node.op, ast.Mult):
        rarity = 5 if isinstance(node.op, ast.Add) else 1.5
        yield from _swaps(scope, [node.left, node.right], Aspect.ARITHMETIC, rarity)
    yield from other_operators(scope, node.left, node.right, Aspect.ARITHMETIC, 2)
    yield _only(scope, node, node.left, Aspect.ARITHMETIC, 3)
    yield _only(scope, node, node.right, Aspect.ARITHMETIC, 3.5)
    # Brackets go round each run of terms, so that `a * b - c * d` can become `a * (b - c) * d`.
    terms = [*_terms(scope, node.left), *_terms(scope, node.right)][:8]
    for (start, _), (_, end) in combinations(terms, 2):
        run = scope.code.text[start:end]
        if re.search(r"[-+]|/.*[*/]|\*\*", run) and (start, end) != (terms[0][0], terms[-1][1]):
            yield Edit(3, node.lineno, Aspect.BRACKETS, (Splice(start, end, f"({run})"),), run)
    for start, end in terms:
        if (term := scope.code.text[start:end]).startswith("("):
            yield Edit(5, node.lineno, Aspect.BRACKETS, (Splice(start, end, term[1:-1]),), term)


def _terms(scope: Scope, node: ast.expr) -> list[tuple[int, int]]:
    """Return the span of each term in a chain such as `a * (b - c) + d`, which has three."""
    start, end = scope.code.span(node)
    if scope.code.text[start - 1 : start] == "(" and scope.code.text[end : end + 1] == ")":
        return [(start - 1, end + 1)]
    if isinstance(node, ast.BinOp):
        return [*_terms(scope, node.left), *_terms(scope, node.right)]
    return [(start, end)]


def _other_values(scope: Scope, node: ast.Constant) -> Edits:
    value = node.value
    if isinstance(value, bool) or value is None:
        yield from _into(scope, node, [repr(not value)], Aspect.VALUE, 2)
        yield from _into(scope, node, ["0", "None", "False"], Aspect.VALUE, 4)
    elif isinstance(value, int | float) and abs(value) < 1e15:
        by_rarity: dict[float, list[object]] = {
            1: [exact for exact in (math.e, math.pi) if abs(exact - value) < 0.03],
            2.5: [value + 1, value - 1, 0],
            3.5: [-value, 1, float(value)],
            5: [2, -1, 0.5, value / 2, [value]],
        }
        for rarity, others in by_rarity.items():
            yield from _into(scope, node, map(repr, others), Aspect.VALUE, rarity)
        for name in scope.available(node):
            rarity = scope.rarity_with(name, 6)
            yield from _into(scope, node, [name, f"len({name})"], Aspect.VALUE, rarity)
    elif isinstance(value, str) and (_LOOKS_LIKE_CODE.fullmatch(value) or value in scope.variables):
        yield scope.edit(node, value, Aspect.VALUE, 1.5, pattern="drop the quotes")
    elif isinstance(value, str):
        texts = [each.value for each in scope.nodes if isinstance(each, ast.Constant)]
        quoted = sorted({repr(text) for text in texts if isinstance(text, str)})[:_MOST_ITEMS]
        # Of two spellings, the later one is taken to be the slip.
        yield from _into(scope, node, quoted, Aspect.VALUE, 3.5 - node.lineno / 10_000)


def _other_names(scope: Scope, node: ast.Name) -> Edits:
    name, outside = node.id, scope.outside
    from_numpy = [f"{outside.numpy}.{name}"] if outside.numpy and name in np.__all__ else []
    if name in scope.variables:
        yield from _other_variables(scope, node)
    elif outside.numpy and name in ("math", "numpy"):
        yield from _into(scope, node, [outside.numpy], Aspect.CALL, 2)
    elif name in scope.undefined:
        known = {other.casefold(): other for other in [*outside.names, *scope.variables]}
        near = [known[each] for each in get_close_matches(name.casefold(), known, cutoff=0.5)]
        yield from _into(scope, node, [*near, *from_numpy], Aspect.NAME, 0)
        yield from _into(scope, node, scope.available(node), Aspect.NAME, 1)
    elif name in outside.functions:
        yield from _into(scope, node, outside.functions, Aspect.CALL, 3.5)
        if getattr(scope.parents[node], "func", None) is not node:
            arguments = _call("", outside.functions[name])
            yield scope.edit(node, name + arguments, Aspect.CALL, 2, pattern=f"add {arguments}")
    elif name in outside.values:
        yield from _into(scope, node, [*outside.values, *scope.available(node)], Aspect.NAME, 4)
    else:
        yield from _into(scope, node, [*_alike(name), *from_numpy], Aspect.CALL, 3)


def _other_variables(scope: Scope, node: ast.Name) -> Edits:
    name, is_read = node.id, isinstance(node.ctx, ast.Load)
    counters, statement = scope.counters(node), scope.statement_of(node)
    # `x += x` in a loop fills the memory within a few dozen steps.
    growing = stored(statement) if counters and isinstance(statement, ast.AugAssign) else []
    candidates = scope.available(node) if is_read else scope.variables
    for other in candidates:
        rarity = scope.rarity_with(other, 4.5) if is_read else 6
        look_alike = other[0].lower() == name[0].lower() or other in name or name in other
        if look_alike or (name in counters and other in counters):
            rarity -= 1.5
        if not (is_read and other in growing):
            yield from _into(scope, node, [other], Aspect.NAME, rarity)


def _alike(name: str) -> list[str]:
    return [other for group in _ALIKE if name in group for other in group]


def _other_attributes(scope: Scope, node: ast.Attribute) -> Edits:
    owner, meant = scope.code.text_of(node.value), _alike(node.attr)
    known = np.__all__ if owner == scope.outside.numpy else _METHODS
    if owner == "self":
        meant = [each.attr for each in scope.nodes if isinstance(each, ast.Attribute)]
    elif node.attr not in known:
        meant += get_close_matches(node.attr, known, n=2)
    end = scope.code.span(node)[1]
    for new in (name for name in meant if name != node.attr):
        splice = Splice(end - len(node.attr), end, new)
        yield Edit(3, node.lineno, Aspect.CALL, (splice,), f"{node.attr} to {new}")
    if getattr(scope.parents[node], "func", None) is not node:
        yield _only(scope, node, node.value, Aspect.SHAPE, 3)
        called = f"{scope.code.text_of(node)}()"
        yield from _into(scope, node, [called, f"len({owner})"], Aspect.CALL, 3)


def _other_arguments(scope: Scope, node: ast.Call) -> Edits:
    """Swap, move, drop or add an argument, or call another of the student's functions."""
    function, available = scope.code.text_of(node.func), scope.available(node)
    given = [*map(scope.code.text_of, node.args), *map(scope.code.text_of, node.keywords)]
    yield from _swaps(scope, node.args[:8], Aspect.CALL, 3.2)
    for keyword in node.keywords[-1:]:
        text = _call(function, given[:-1])
        yield scope.edit(node, text, Aspect.CALL, 2.5, pattern=f"drop {keyword.arg}")
    fewer = [_call(function, given[:place] + given[place + 1 :]) for place in range(len(given))]
    yield from _into(scope, node, fewer, Aspect.CALL, 4)
    for old_place, new_place in permutations(range(len(node.args[:8])), 2):
        moved = list(given)
        moved.insert(new_place, moved.pop(old_place))
        yield scope.edit(node, _call(function, moved), Aspect.CALL, 5)
    for keyword_text in _MISSING_KEYWORDS.get(function.rpartition(".")[2], ()):
        yield scope.edit(node, _call(function, [*given, keyword_text]), Aspect.CALL, 3)
    if len(given) < len(scope.outside.functions.get(function, ())):
        for name, place in product(available, range(len(given) + 1)):
            text = _call(function, [*given[:place], name, *given[place:]])
            yield scope.edit(node, text, Aspect.CALL, 2)
    # Here the arguments are the variables that have the names of the parameters.
    for name, parameters in scope.outside.functions.items():
        fits = function in scope.outside.functions and set(parameters) <= set(available)
        if fits and name != scope.name:
            yield from _into(scope, node, [_call(name, parameters)], Aspect.CALL, 3)


def _call(function: str, arguments: Sequence[str]) -> str:
    return f"{function}({', '.join(arguments)})"


def _without_the_call(scope: Scope, node: ast.Call) -> Edits:
    """Drop a call, or read its brackets as an index or as a multiplication."""
    called, function = node.func, scope.code.text_of(node.func)
    if isinstance(called, ast.Attribute) and not function.startswith(f"{scope.outside.numpy}."):
        yield _only(scope, node, called.value, Aspect.CALL, 3.5)
    yield _only(scope, node, node.args[0] if node.args else called, Aspect.CALL, 3)
    if len(node.args) == 1 and function not in scope.outside.names:
        rarity = 4 if isinstance(called, ast.Attribute) else 1
        indexed = f"{function}[{scope.code.text_of(node.args[0])}]"
        yield scope.edit(node, indexed, Aspect.BRACKETS, rarity, pattern="( to [")
        start = scope.code.text.index("(", scope.code.span(called)[1])
        splice = Splice(start, start + 1, " * (")
        yield Edit(rarity, node.lineno, Aspect.ARITHMETIC, (splice,), "add *", "add *")


def _other_items(scope: Scope, node: ast.Tuple | ast.List) -> Edits:
    aspect = Aspect.RETURN if isinstance(scope.parents[node], ast.Return) else Aspect.NAME
    yield from _swaps(scope, node.elts, aspect, 3)
    items = [scope.code.text_of(item) for item in node.elts]
    own, other = ("[{}]", "({})") if isinstance(node, ast.List) else ("({})", "[{}]")
    yield scope.edit(node, other.format(", ".join(items)), Aspect.SHAPE, 4)
    for place in range(len(items)):
        fewer = ", ".join(items[:place] + items[place + 1 :])
        yield scope.edit(node, own.format(fewer), aspect, 4.5)
    # Many languages write 0.5 as 0,5.
    decimal = re.sub(r"(?<=\d),(?=\d)", ".", scope.code.text_of(node))
    yield from _into(scope, node, [decimal], Aspect.VALUE, 2)
