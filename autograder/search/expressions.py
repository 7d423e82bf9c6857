"""Edits that put another operator, value, name or call in place of the one that is written."""

import ast
import math
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import combinations, pairwise, permutations, product

import numpy as np

from autograder.explain.outline import names_assigned
from autograder.search.edits import Aspect, Edit, Edits, Scope, Span, Splice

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
_CONFUSED_FUNCTIONS = [
    ("min", "max"),
    ("argmin", "argmax"),
    ("any", "all"),
    ("len", "sum", "mean"),
    ("log", "log10", "log2", "exp"),
    ("floor", "ceil"),
    ("int", "float"),
    ("zeros", "ones"),
    ("dot", "outer", "multiply"),
    ("list", "tuple", "set"),
    ("keys", "values", "items"),
    ("append", "extend", "push"),
    ("pop", "remove"),
    ("index", "count"),
    ("upper", "lower"),
]
_METHODS = sorted({name for kind in (list, dict, set, str, np.ndarray) for name in dir(kind)})
_NUMBER_OR_KEYWORD = re.compile(r"-?[\d.]+|True|False|None")
_NEEDS_BRACKETS = re.compile(r"[-+]|/.*[*/]|\*\*")
"""Finds arithmetic whose meaning brackets can change: `a + b`, `a / b * c` or `a ** b`."""
_MOST_ITEMS = 6
_MOST_ARGUMENTS = _MOST_TERMS = 8


def expression_edits(scope: Scope, node: ast.expr) -> Edits:
    """Yield the edits of this one node, and not those of the nodes inside it."""
    match node:
        case ast.Compare():
            for left, right in pairwise([node.left, *node.comparators]):
                gap = scope.code.between(left, right)
                yield from other_operators(scope, gap, Aspect.COMPARISON, rarity=1)
        case ast.BoolOp():
            for left, right in pairwise(node.values):
                gap = scope.code.between(left, right)
                yield from other_operators(scope, gap, Aspect.CONDITION, rarity=2)
            for kept in node.values:
                yield _keep_only(scope, node, kept, Aspect.CONDITION, rarity=3.5)
        case ast.UnaryOp():
            aspect = Aspect.CONDITION if isinstance(node.op, ast.Not) else Aspect.ARITHMETIC
            yield _keep_only(scope, node, node.operand, aspect, rarity=2)
            if isinstance(node.operand, ast.Constant):
                yield scope.edit(node, "0", Aspect.VALUE, rarity=2)
        case ast.BinOp():
            yield from _other_arithmetic(scope, node)
            yield from _other_brackets(scope, node)
        case ast.Constant():
            yield from _other_values(scope, node)
        case ast.Name():
            yield from _other_names(scope, node)
        case ast.Attribute():
            yield from _other_attributes(scope, node)
        case ast.Subscript():
            yield from _other_indexing(scope, node)
        case ast.Call():
            yield from _other_arguments(scope, node)
            yield from _missing_arguments(scope, node)
            yield from _without_the_call(scope, node)
        case ast.Tuple() | ast.List():
            yield from _other_items(scope, node)


def other_operators(scope: Scope, span: Span, aspect: Aspect, rarity: float) -> Edits:
    """Change the operator that stands in this span of the text."""
    if found := _OPERATOR.search(scope.code.text, *span):
        old = " ".join(found[0].split())
        for rank, new in enumerate(_OPERATORS.get(old, ())):
            yield scope.edit(found.span(), new, aspect, rarity=rarity + min(rank, 2))


def _replacements(
    scope: Scope, node: ast.expr, texts: Iterable[str], aspect: Aspect, rarity: float
) -> Edits:
    """Put each of these texts in the node's place, unless it is already there."""
    old = scope.code.text_of(node)
    return (scope.edit(node, text, aspect, rarity=rarity) for text in texts if text != old)


def _keep_only(scope: Scope, node: ast.expr, part: ast.expr, aspect: Aspect, rarity: float) -> Edit:
    """Keep only one part of a node, as when `abs(x)` becomes `x`."""
    dropped = scope.code.text_with(node, part, "_")
    return scope.edit(node, scope.term(part), aspect, rarity=rarity, pattern=dropped)


def _swaps(scope: Scope, nodes: Sequence[ast.expr], aspect: Aspect, rarity: float) -> Edits:
    """Swap each two of these nodes."""
    for one, other in combinations(nodes, 2):
        first, second = scope.term(one), scope.term(other)
        if first != second:
            splices = Splice(*scope.code.span(one), second), Splice(*scope.code.span(other), first)
            words = f"swap {first} and {second}"
            yield Edit(rarity, one.lineno, aspect, splices, pattern=words, description=words)


def _other_arithmetic(scope: Scope, node: ast.BinOp) -> Edits:
    """Swap the operands, change the operator, or drop an operand."""
    left, right, aspect = node.left, node.right, Aspect.ARITHMETIC
    if not isinstance(node.op, ast.Mult):
        # The order round a `+` matters only for texts and lists.
        rarity = 5 if isinstance(node.op, ast.Add) else 1.5
        yield from _swaps(scope, [left, right], aspect, rarity)
    yield from other_operators(scope, scope.code.between(left, right), aspect, rarity=2)
    yield _keep_only(scope, node, left, aspect, rarity=3)
    yield _keep_only(scope, node, right, aspect, rarity=3.5)


def _other_brackets(scope: Scope, node: ast.BinOp) -> Edits:
    """Add, drop or move a pair of brackets in a formula."""
    code, parent = scope.code, scope.parents[node]
    # Brackets go round each run of terms, so that `a * b - c * d` can become `a * (b - c) * d`.
    terms = [*_terms(scope, node.left), *_terms(scope, node.right)]
    whole = terms[0][0], terms[-1][1]
    for (start, _), (_, end) in combinations(terms[:_MOST_TERMS], 2):
        run = code.text[start:end]
        if _NEEDS_BRACKETS.search(run) and (start, end) != whole:
            yield scope.edit((start, end), f"({run})", Aspect.BRACKETS, rarity=3)
    for start, end in terms:
        if code.text[start] == "(":
            yield scope.edit(
                (start, end), code.text[start + 1 : end - 1], Aspect.BRACKETS, rarity=5
            )
    for side in (node.left, node.right):
        # `1 - log(p)` becomes `log(1 - p)`.
        if isinstance(side, ast.Call) and len(side.args) == 1 and not side.keywords:
            formula = code.text_with(node, side, scope.term(side.args[0]))
            text = _call(code.text_of(side.func), [formula])
            pattern = f"move the {type(node.op).__name__} into {code.text_of(side.func)}"
            yield scope.edit(node, text, Aspect.BRACKETS, rarity=3.5, pattern=pattern)
        # `exp(1 + z)` becomes `1 + exp(z)`.
        if isinstance(parent, ast.Call) and parent.args == [node] and not parent.keywords:
            call = _call(code.text_of(parent.func), [code.text_of(side)])
            text = f"({code.text_with(node, side, call)})"
            yield scope.edit(parent, text, Aspect.BRACKETS, rarity=3.5)


def _terms(scope: Scope, node: ast.expr) -> list[Span]:
    """Return the span of each term in a chain such as `a * (b - c) + d`, which has three."""
    start, end = scope.code.span(node)
    if scope.code.text[start - 1 : start] == "(" and scope.code.text[end : end + 1] == ")":
        return [(start - 1, end + 1)]
    if isinstance(node, ast.BinOp):
        return [*_terms(scope, node.left), *_terms(scope, node.right)]
    return [(start, end)]


def _other_values(scope: Scope, node: ast.Constant) -> Edits:
    """Change a truth value, a number or a text."""
    value = node.value
    if isinstance(value, bool) or value is None:
        yield from _replacements(scope, node, [repr(not value)], Aspect.VALUE, rarity=2)
        yield from _replacements(scope, node, ["0", "None", "False"], Aspect.VALUE, rarity=4)
    elif isinstance(value, int | float) and abs(value) < 1e15:
        by_rarity: dict[float, list[float]] = {
            1: [exact for exact in (math.e, math.pi) if abs(exact - value) < 0.03],
            2.5: [value + 1, value - 1, 0],
            3.5: [-value, 1, float(value)],
            5: [2, -1, 0.5, value / 2],
        }
        for rarity, others in by_rarity.items():
            yield from _replacements(scope, node, map(repr, others), Aspect.VALUE, rarity)
        for name in scope.available(node):
            rarity = scope.rarity_with(name, 6)
            yield from _replacements(scope, node, [name, f"len({name})"], Aspect.VALUE, rarity)
    elif isinstance(value, str):
        if _NUMBER_OR_KEYWORD.fullmatch(value) or value in scope.variables:
            yield scope.edit(node, value, Aspect.VALUE, rarity=1.5, pattern="drop the quotes")
        similar = get_close_matches(value[:50], scope.texts, n=_MOST_ITEMS, cutoff=0)
        # Of two spellings, the later one is taken to be the slip.
        rarity = 3.5 - node.lineno / 10_000
        yield from _replacements(scope, node, map(repr, similar), Aspect.VALUE, rarity)


def _other_names(scope: Scope, node: ast.Name) -> Edits:
    """Put another name in place of a variable, a module, a misspelt name or a function."""
    name, numpy, functions = node.id, scope.globals.numpy, scope.globals.functions
    from_numpy = [f"{numpy}.{name}"] if numpy and name in np.__all__ else []
    if name in scope.variables:
        yield from _other_variables(scope, node)
    elif numpy and name in ("math", "numpy"):
        yield from _replacements(scope, node, [numpy], Aspect.CALL, rarity=2)
    elif name in scope.undefined:
        known = {other.casefold(): other for other in [*scope.globals.names, *scope.variables]}
        near = [known[each] for each in get_close_matches(name.casefold(), known, cutoff=0.5)]
        yield from _replacements(scope, node, [*near, *from_numpy], Aspect.NAME, rarity=0)
        yield from _replacements(scope, node, scope.available(node), Aspect.NAME, rarity=1)
    elif name in functions:
        yield from _replacements(scope, node, functions, Aspect.CALL, rarity=3.5)
        if not scope.is_called(node):
            brackets = _call("", functions[name])
            pattern = f"add {brackets}"
            yield scope.edit(node, name + brackets, Aspect.CALL, rarity=2, pattern=pattern)
    elif name in scope.globals.values:
        others = [*scope.globals.values, *scope.available(node)]
        yield from _replacements(scope, node, others, Aspect.NAME, rarity=4)
    else:
        others = [*_confused_with(name), *from_numpy]
        yield from _replacements(scope, node, others, Aspect.CALL, rarity=3)


def _other_variables(scope: Scope, node: ast.Name) -> Edits:
    """Put each other variable in this one's place. One with a similar name is tried sooner."""
    name, is_read = node.id, isinstance(node.ctx, ast.Load)
    counters, statement = scope.loop_variables(node), scope.statement_of(node)
    candidates = scope.available(node) if is_read else scope.variables
    if is_read and (copy := scope.copies.get(name, "")) in candidates:
        # The shared pattern lets one edit replace every parameter on this line by its copy.
        pattern = f"use the copy on line {node.lineno}"
        yield scope.edit(node, copy, Aspect.NAME, rarity=2.5, pattern=pattern)
    left_out = [name]
    if is_read and counters and isinstance(statement, ast.AugAssign):
        # `x += x` in a loop fills the memory within a few dozen steps.
        left_out += names_assigned(statement)
    for other in candidates:
        rarity = scope.rarity_with(other, 4.5) if is_read else 6
        looks_alike = other[0].lower() == name[0].lower() or other in name or name in other
        if looks_alike or (name in counters and other in counters):
            rarity -= 1.5
        if other not in left_out:
            yield scope.edit(node, other, Aspect.NAME, rarity=rarity)


def _confused_with(name: str) -> list[str]:
    return [other for group in _CONFUSED_FUNCTIONS if name in group for other in group]


def _other_attributes(scope: Scope, node: ast.Attribute) -> Edits:
    """Change the name after a dot. If it is not called, also drop it, call it or index it."""
    owner, meant = scope.code.text_of(node.value), _confused_with(node.attr)
    known = np.__all__ if owner == scope.globals.numpy else _METHODS
    if owner == "self":
        meant = [each.attr for each in scope.nodes if isinstance(each, ast.Attribute)]
    elif node.attr not in known:
        meant += get_close_matches(node.attr, known, n=2)
    _, end = scope.code.span(node)
    for new in sorted(set(meant) - {node.attr}):
        yield scope.edit((end - len(node.attr), end), new, Aspect.CALL, rarity=3)
    if scope.is_called(node):
        return
    text = scope.code.text_of(node)
    yield _keep_only(scope, node, node.value, Aspect.SHAPE, rarity=3)
    yield scope.edit(node, f"len({owner})", Aspect.CALL, rarity=3)
    yield scope.edit(node, f"{text}()", Aspect.CALL, rarity=3, pattern="add ()")
    for index in ("[0]", "[1]"):
        yield scope.edit(node, text + index, Aspect.INDEX, rarity=4, pattern=f"A to A{index}")


def _other_indexing(scope: Scope, node: ast.Subscript) -> Edits:
    """Change `x[i]` to `x`, `i`, `x(i)`, `x[i:]` or `x[:i]`."""
    yield _keep_only(scope, node, node.value, Aspect.INDEX, rarity=3.5)
    if isinstance(node.ctx, ast.Load) and not isinstance(node.slice, ast.Slice):
        whole, index = scope.term(node.value), scope.code.text_of(node.slice)
        yield _keep_only(scope, node, node.slice, Aspect.INDEX, rarity=3.5)
        yield scope.edit(node, _call(whole, [index]), Aspect.BRACKETS, rarity=4)
        slices = [f"{whole}[{index}:]", f"{whole}[:{index}]"]
        yield from _replacements(scope, node, slices, Aspect.INDEX, rarity=5.5)


def _other_arguments(scope: Scope, node: ast.Call) -> Edits:
    """Swap, drop, move or group the arguments of a call."""
    function, given = scope.code.text_of(node.func), _argument_texts(scope, node)
    positional = node.args[:_MOST_ARGUMENTS]
    yield from _swaps(scope, positional, Aspect.CALL, rarity=3.2)
    if node.keywords:
        text, pattern = _call(function, given[:-1]), f"drop {node.keywords[-1].arg}"
        yield scope.edit(node, text, Aspect.CALL, rarity=2.5, pattern=pattern)
    for place in range(min(len(given), _MOST_ARGUMENTS)):
        fewer = given[:place] + given[place + 1 :]
        yield scope.edit(node, _call(function, fewer), Aspect.CALL, rarity=4)
    for old_place, new_place in permutations(range(len(positional)), 2):
        # To move an argument by one place is to swap it, which has been done.
        if abs(old_place - new_place) > 1:
            moved = list(given)
            moved.insert(new_place, moved.pop(old_place))
            yield scope.edit(node, _call(function, moved), Aspect.CALL, rarity=5)
    if len(given) > 1 and function.endswith((".append", ".add")):
        yield scope.edit(node, _call(function, [_call("", given)]), Aspect.CALL, rarity=2)


def _missing_arguments(scope: Scope, node: ast.Call) -> Edits:
    """Add an argument, or call another of the student's functions with its own arguments."""
    function, given = scope.code.text_of(node.func), _argument_texts(scope, node)
    match function.rpartition(".")[2]:
        case "sort" | "sorted":
            keywords = ["reverse=True"]
        case "sum" | "mean" | "max" | "min" if scope.globals.numpy:
            keywords = ["axis=0", "axis=1"]
        case "array" | "zeros_like":
            keywords = ["dtype=float"]
        case _:
            keywords = []
    for keyword in keywords:
        yield scope.edit(node, _call(function, [*given, keyword]), Aspect.CALL, rarity=3)
    own_functions = scope.globals.functions
    if function not in own_functions:
        return
    available = scope.available(node)
    if len(given) < len(own_functions[function]):
        for name, place in product(available, range(len(given) + 1)):
            more = [*given[:place], name, *given[place:]]
            yield scope.edit(node, _call(function, more), Aspect.CALL, rarity=2)
    # Try each other function, passing it the variables that are named like its parameters.
    for name, parameters in own_functions.items():
        if set(parameters) <= set(available) and name != scope.name:
            yield from _replacements(scope, node, [_call(name, parameters)], Aspect.CALL, rarity=3)


def _argument_texts(scope: Scope, node: ast.Call) -> list[str]:
    return [*map(scope.code.text_of, node.args), *map(scope.code.text_of, node.keywords)]


def _call(function: str, arguments: Sequence[str]) -> str:
    return f"{function}({', '.join(arguments)})"


def _without_the_call(scope: Scope, node: ast.Call) -> Edits:
    """Drop a call, or read its brackets as an index or as a multiplication."""
    called, function = node.func, scope.code.text_of(node.func)
    if isinstance(called, ast.Attribute) and not function.startswith(f"{scope.globals.numpy}."):
        yield _keep_only(scope, node, called.value, Aspect.CALL, rarity=3.5)
    yield _keep_only(scope, node, node.args[0] if node.args else called, Aspect.CALL, rarity=3)
    is_looped_over = getattr(scope.parents[node], "iter", None) is node
    if is_looped_over and node.args and isinstance(node.args[-1], ast.Call):
        # A loop over `range(len(x))` becomes a loop over `x`.
        inner = map(scope.code.text_of, node.args[-1].args)
        yield from _replacements(scope, node, inner, Aspect.LOOP, rarity=3)
    if len(node.args) == 1 and function not in scope.globals.names:
        rarity = 4 if isinstance(called, ast.Attribute) else 1
        indexed = f"{function}[{scope.code.text_of(node.args[0])}]"
        yield scope.edit(node, indexed, Aspect.BRACKETS, rarity=rarity, pattern="( to [")
        bracket = scope.code.text.index("(", scope.code.span(called)[1])
        times = scope.edit((bracket, bracket + 1), " * (", Aspect.ARITHMETIC, rarity=rarity)
        yield times._replace(description="add *")


def _other_items(scope: Scope, node: ast.Tuple | ast.List) -> Edits:
    """Swap or drop items, change a list to a tuple or back, or read `0,5` as `0.5`."""
    aspect = Aspect.RETURN if isinstance(scope.parents[node], ast.Return) else Aspect.NAME
    yield from _swaps(scope, node.elts[:_MOST_ITEMS], aspect, rarity=3)
    for one, other in pairwise(node.elts[: _MOST_ITEMS + 1]):
        start, end = scope.code.between(one, other)
        if re.fullmatch(r"\d,\d", scope.code.text[start - 1 : end + 1]):
            yield scope.edit((start, end), ".", Aspect.VALUE, rarity=2)
    if len(node.elts) > _MOST_ITEMS:
        return
    items = [scope.code.text_of(item) for item in node.elts]
    own_brackets, other_brackets = "({})", "[{}]"
    if isinstance(node, ast.List):
        own_brackets, other_brackets = other_brackets, own_brackets
    yield scope.edit(node, other_brackets.format(", ".join(items)), Aspect.SHAPE, rarity=4)
    for place in range(len(items)):
        fewer = ", ".join(items[:place] + items[place + 1 :])
        yield scope.edit(node, own_brackets.format(fewer), aspect, rarity=4.5)
