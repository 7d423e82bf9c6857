"""Edits that rewrite code by a table of patterns, or add a missing index, call or term.

What may be missing depends on the expression's `Usage`. For example, a loop over `n` may have been
meant as a loop over `range(n)`, and a result may lack a sign, an index or a factor.
"""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from autograder.explain.outline import names_read
from autograder.search.edits import RAREST, Aspect, Edit, Edits, Scope

_PLACEHOLDER = re.compile(r"\b[A-C]\b")
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Attribute, ast.Subscript)
_STORES_OR_RETURNS = (ast.Assign, ast.AugAssign, ast.Return)
_UNUSED_TERM_BONUS = 3
"""An edit that adds an otherwise unused variable is likelier, so its rarity drops by this."""


class Usage(Enum):
    """What a piece of code is used for. One piece can have several usages."""

    EXPRESSION = auto()
    STATEMENT = auto()
    CONDITION = auto()
    BARE_CONDITION = auto()
    """A condition that compares nothing, as in `if count:`."""
    LOOPED_OVER = auto()
    RANGE_BOUND = auto()
    POSITION = auto()
    """An index, or a bound of a slice."""
    COMPARED = auto()
    RETURNED = auto()
    VARIABLE = auto()
    """A variable, an item of one, or a call."""
    TERM = auto()
    """Any operand, argument or result, even a constant."""
    RESULT = auto()
    """All that a line stores or returns, or one item of a tuple that it stores or returns."""
    FORMULA = auto()
    """A result, or a piece of arithmetic such as `lr * x`."""
    OPERAND = auto()
    """An operand or an argument that is not itself a formula."""


class Rewrite(NamedTuple):
    """Code of the form `old`, in the given usage, may have been meant as any of `new`.

    In these forms, each of `A`, `B` and `C` stands for any expression.
    """

    usage: Usage
    old: str
    new: list[str]
    aspect: Aspect
    rarity: float


_REWRITES = [
    Rewrite(Usage.EXPRESSION, "A if B else C", ["C if B else A"], Aspect.CONDITION, 2.5),
    Rewrite(Usage.EXPRESSION, "A[B][C]", ["A[C][B]"], Aspect.INDEX, 2.5),
    Rewrite(Usage.EXPRESSION, "A[B:]", ["A[B]"], Aspect.INDEX, 4),
    Rewrite(Usage.EXPRESSION, "A[:B]", ["A[B]"], Aspect.INDEX, 4),
    Rewrite(Usage.EXPRESSION, "A[::B]", ["A[:B]"], Aspect.INDEX, 4),
    Rewrite(Usage.EXPRESSION, "A[:, B]", ["A[B]"], Aspect.INDEX, 4),
    Rewrite(Usage.EXPRESSION, "range(A)", ["range(1, A)"], Aspect.LOOP, 4),
    Rewrite(Usage.EXPRESSION, "range(A, B)", ["range(1, A, B)"], Aspect.LOOP, 4),
    Rewrite(Usage.EXPRESSION, "[A]", ["A", "(A,)"], Aspect.SHAPE, 4),
    Rewrite(Usage.CONDITION, "A", ["not A"], Aspect.CONDITION, 3.5),
    Rewrite(Usage.BARE_CONDITION, "A", ["A == 0", "A > 0", "A == 1"], Aspect.CONDITION, 4.5),
    Rewrite(Usage.LOOPED_OVER, "A, B", ["zip(A, B)"], Aspect.LOOP, 1),
    Rewrite(Usage.LOOPED_OVER, "A, B, C", ["zip(A, B, C)"], Aspect.LOOP, 1),
    Rewrite(Usage.LOOPED_OVER, "A", ["range(A)", "range(len(A))"], Aspect.LOOP, 2.5),
    Rewrite(Usage.LOOPED_OVER, "A", ["enumerate(A)", "list(A)", "zip(*A)"], Aspect.LOOP, 2.5),
    Rewrite(Usage.LOOPED_OVER, "A", ["reversed(A)", "A[1:]", "A.items()"], Aspect.LOOP, 4.5),
    Rewrite(Usage.RANGE_BOUND, "A", ["A + 1", "A - 1", "len(A)"], Aspect.LOOP, 2.5),
    Rewrite(Usage.POSITION, "A", ["A + 1", "A - 1", "len(A)"], Aspect.INDEX, 4),
    Rewrite(Usage.COMPARED, "A", ["A + 1", "A - 1", "len(A)"], Aspect.COMPARISON, 4),
    Rewrite(Usage.RETURNED, "A", ["A + 1", "A - 1"], Aspect.RETURN, 4),
    Rewrite(Usage.VARIABLE, "A", ["A[0]", "A[1]", "A[-1]"], Aspect.INDEX, 5.5),
    Rewrite(Usage.TERM, "A", ["[A]", "(A,)"], Aspect.SHAPE, 5.5),
    Rewrite(Usage.OPERAND, "A", ["A.T"], Aspect.SHAPE, 5),
    Rewrite(Usage.OPERAND, "A", ["-A"], Aspect.ARITHMETIC, 5.5),
    Rewrite(Usage.OPERAND, "A", ["sum(A)", "len(A)", "list(A)"], Aspect.SHAPE, 6.5),
    Rewrite(Usage.FORMULA, "A", ["-A"], Aspect.ARITHMETIC, 3.5),
    Rewrite(Usage.FORMULA, "A", ["sum(A)", "len(A)", "list(A)"], Aspect.SHAPE, 4.5),
    Rewrite(Usage.FORMULA, "A", ["A.T", "np.array(A)", "np.mean(A)", "np.sum(A)"], Aspect.SHAPE, 5),
    Rewrite(Usage.RESULT, "A", ["A.copy()", "A[::-1]"], Aspect.SHAPE, 5.5),
    Rewrite(Usage.RESULT, "A", ["abs(A)", "int(A)", "float(A)", "str(A)"], Aspect.UNFINISHED, 6),
    Rewrite(Usage.RESULT, "A", ["tuple(A)", "sorted(A)"], Aspect.UNFINISHED, 6),
    Rewrite(Usage.STATEMENT, "A == B", ["A = B"], Aspect.ASSIGNMENT, 0.5),
    Rewrite(Usage.STATEMENT, "++A", ["A += 1"], Aspect.OPERATOR, 0.5),
    Rewrite(Usage.STATEMENT, "--A", ["A -= 1"], Aspect.OPERATOR, 0.5),
    Rewrite(Usage.STATEMENT, "A = B", ["A.append(B)"], Aspect.ASSIGNMENT, 5.5),
    Rewrite(Usage.STATEMENT, "break", ["continue"], Aspect.STATEMENT, 2.5),
    Rewrite(Usage.STATEMENT, "continue", ["break"], Aspect.STATEMENT, 2.5),
    Rewrite(Usage.STATEMENT, "pass", ["break"], Aspect.STATEMENT, 2.5),
]


def rewrites_of(scope: Scope, node: ast.expr | ast.stmt) -> Edits:
    """Yield this node's edits from the table, and then those that add one of the file's names."""
    usages = [Usage.STATEMENT] if isinstance(node, ast.stmt) else list(_usages(scope, node))
    for usage in usages:
        for form, rewrite in _rows_for(usage, type(node).__name__):
            parts: dict[str, ast.expr] = {}
            if _matches(form, node, parts):
                yield from _rewritten(scope, node, rewrite, parts)
    if isinstance(node, ast.stmt):
        return
    if Usage.VARIABLE in usages:
        yield from _missing_index(scope, node)
    if Usage.FORMULA in usages:
        yield from _missing_helper(scope, node, rarity=4.5)
        is_whole_formula = Usage.RESULT in usages and isinstance(node, ast.BinOp)
        yield from _missing_term(scope, node, rarity=5.5 if is_whole_formula else 6.5)
    elif Usage.OPERAND in usages:
        yield from _missing_helper(scope, node, rarity=6.5)


def _usages(scope: Scope, node: ast.expr) -> Iterator[Usage]:
    """Yield each usage that a node has. The `t` in `w = t - y` is a variable, term and operand."""
    yield Usage.EXPRESSION
    parent = scope.parents[node]
    if not _is_a_value(scope, node):
        return
    if getattr(parent, "test", None) is node or isinstance(parent, ast.BoolOp):
        yield Usage.CONDITION
        if not isinstance(node, ast.Compare | ast.BoolOp):
            yield Usage.BARE_CONDITION
        return
    if getattr(parent, "iter", None) is node:
        yield Usage.LOOPED_OVER
        return
    if isinstance(node, ast.Name | ast.Subscript | ast.Call):
        yield Usage.VARIABLE
    if not isinstance(node, ast.Constant | ast.Tuple | ast.List):
        match parent:
            case ast.Call(func=ast.Name(id="range")):
                yield Usage.RANGE_BOUND
            case ast.Slice() | ast.Subscript() if getattr(parent, "value", None) is not node:
                yield Usage.POSITION
            case ast.Compare():
                yield Usage.COMPARED
            case ast.Return():
                yield Usage.RETURNED
    outer = scope.parents[parent] if isinstance(parent, ast.Tuple) else parent
    is_result = isinstance(outer, _STORES_OR_RETURNS)
    if not (is_result or isinstance(parent, ast.BinOp | ast.Call)):
        return
    yield Usage.TERM
    if isinstance(node, ast.Constant):
        return
    if is_result:
        yield Usage.RESULT
    yield Usage.FORMULA if is_result or isinstance(node, ast.BinOp) else Usage.OPERAND


def _is_a_value(scope: Scope, node: ast.expr) -> bool:
    """Whether this is data that the line uses, and not a target or a function that it calls."""
    if isinstance(node, ast.Slice | ast.Starred | ast.Lambda | ast.JoinedStr):
        return False
    if isinstance(node, ast.Name) and node.id not in (*scope.variables, *scope.globals.values):
        return False
    is_target = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
    return not (is_target or scope.is_called(node))


@cache
def _rows_for(usage: Usage, node_type: str) -> list[tuple[ast.AST, Rewrite]]:
    """Return the table's rows that may fit such a node, each with the syntax tree of its `old`."""
    fitting = ("Name", node_type)
    return [(form, row) for form, row in _parsed_rows(usage) if type(form).__name__ in fitting]


@cache
def _parsed_rows(usage: Usage) -> list[tuple[ast.AST, Rewrite]]:
    rows = [row for row in _REWRITES if row.usage is usage]
    if usage is Usage.STATEMENT:
        return [(ast.parse(row.old).body[0], row) for row in rows]
    return [(ast.parse(row.old, mode="eval").body, row) for row in rows]


def _matches(form: Any, node: Any, parts: dict[str, ast.expr]) -> bool:
    """Whether a node has this form. Stores in `parts` what each capital letter stands for."""
    if isinstance(form, ast.Name) and form.id.isupper():
        parts[form.id] = node
        return isinstance(node, ast.expr)
    if type(form) is not type(node):
        return False
    if isinstance(form, list):
        pairs = zip(form, node, strict=False)
        return len(form) == len(node) and all(_matches(*pair, parts) for pair in pairs)
    if isinstance(form, ast.AST):
        fields = (field for field in form._fields if field != "ctx")
        return all(_matches(getattr(form, field), getattr(node, field), parts) for field in fields)
    return bool(form == node)


def _rewritten(
    scope: Scope, node: ast.expr | ast.stmt, rewrite: Rewrite, parts: dict[str, ast.expr]
) -> Edits:
    """Yield an edit for each new form of a row, with the student's text in place of its letters."""
    numpy = scope.globals.numpy
    texts = {"np": numpy}
    for letter, part in parts.items():
        texts[letter], texts[letter.lower()] = scope.term(part), scope.code.text_of(part)
    is_operand = isinstance(scope.parents.get(node), _OPERATIONS)
    for new in rewrite.new:
        if not numpy and (new.startswith("np.") or new.endswith(".T")):
            continue
        text = _as_format_string(new).format_map(texts)
        if is_operand and (" " in new or new.startswith("-")):
            text = f"({text})"
        pattern = f"{rewrite.old} to {new}"
        yield scope.edit(node, text, rewrite.aspect, rarity=rewrite.rarity, pattern=pattern)


@cache
def _as_format_string(form: str) -> str:
    """Turn `A.append(B)` into `{A}.append({b})`. `{A}` may get brackets, and `{b}` never."""

    def field(letter: re.Match[str]) -> str:
        before, after = form[: letter.start()], form[letter.end() :]
        stands_alone = before.endswith(("(", "[", "= ")) and after[:1] in ("", ")", "]")
        return "{" + (letter[0].lower() if stands_alone else letter[0]) + "}"

    return _PLACEHOLDER.sub(field, form.replace("np.", "{np}."))


def _missing_index(scope: Scope, node: ast.expr) -> Edits:
    """Change `x` to `x[i]`, for each of the two innermost loops' variables."""
    for counter in scope.loop_variables(node)[:2]:
        if counter not in names_read(node):
            text, rarity = f"{scope.term(node)}[{counter}]", scope.rarity_with(counter, 4)
            yield scope.edit(node, text, Aspect.INDEX, rarity=rarity, pattern=f"add [{counter}]")


def _missing_helper(scope: Scope, node: ast.expr, rarity: float) -> Edits:
    """Change `z` to `step(z)`, for each other function of the student's that has one parameter."""
    for name, parameters in scope.globals.functions.items():
        if len(parameters) == 1 and name != scope.name:
            text = f"{name}({scope.code.text_of(node)})"
            yield scope.edit(node, text, Aspect.UNFINISHED, rarity=rarity, pattern=f"add {name}")


def _missing_term(scope: Scope, node: ast.expr, rarity: float) -> Edits:
    """Change `w * x` to `w * x + b`, `w * x * lr`, `w * x / len(t)` and so on."""
    formula = scope.term(node)
    is_operand = isinstance(scope.parents[node], _OPERATIONS)

    def followed_by(ending: str, rarity: float) -> Edit:
        text = f"({formula} {ending})" if is_operand else f"{formula} {ending}"
        return scope.edit(node, text, Aspect.ARITHMETIC, rarity=rarity, pattern=f"add {ending}")

    used, innermost = names_read(node), scope.loop_variables(node)[:1]
    for name in scope.available(node):
        if name in used:
            continue
        with_name = rarity if scope.reads[name] else rarity - _UNUSED_TERM_BONUS
        for term in [name, *(f"{name}[{counter}]" for counter in innermost if counter != name)]:
            yield followed_by(f"* {term}", with_name)
            yield followed_by(f"+ {term}", with_name)
        if with_name + 1 <= RAREST:
            yield followed_by(f"- {name}", with_name + 1)
            yield followed_by(f"/ {name}", with_name + 1)
    for name in scope.parameters[:2]:
        yield followed_by(f"/ len({name})", rarity=6)
