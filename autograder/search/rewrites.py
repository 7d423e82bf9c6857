"""The edits that can be written as a table: code of one form, and what may have been meant.

In a form, each capital letter stands for any expression. In what was meant, `NAME` stands for each
variable in turn, `COUNTER` for a loop's variable, and `HELPER` for a function of the student's.
"""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from autograder.explain.outline import loaded
from autograder.search.edits import Aspect, Edits, Scope

_PLACEHOLDER = re.compile(r"\b(?:[A-F]|NAME|COUNTER|HELPER|np)\b")
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Attribute, ast.Subscript)
_WORKED_OUT = (ast.Assign, ast.AugAssign, ast.Return)


class Role(Enum):
    """What a piece of code is used for, which decides what may be missing around it."""

    ANY = auto()
    CONDITION = auto()
    LOOPED_OVER = auto()
    RANGE_BOUND = auto()
    POSITION = auto()
    COMPARED = auto()
    OPERAND = auto()
    RESULT = auto()
    """All that a line stores or returns."""
    FORMULA = auto()
    """A result, or a part of one such as `lr * x`."""
    VARIABLE = auto()
    """A variable, an item of one, or a call."""
    STATEMENT = auto()


class Rewrite(NamedTuple):
    """Code of the form `old`, in the given role, may have been meant as any of `new`."""

    role: Role
    old: str
    new: list[str]
    aspect: Aspect
    rarity: float


_REWRITES = [
    Rewrite(Role.ANY, "-1", ["0"], Aspect.VALUE, 2),
    Rewrite(Role.ANY, "-A", ["A"], Aspect.ARITHMETIC, 2),
    Rewrite(Role.ANY, "not A", ["A"], Aspect.CONDITION, 2),
    Rewrite(Role.ANY, "A if B else C", ["C if B else A"], Aspect.CONDITION, 2.5),
    Rewrite(Role.ANY, "A - F(B)", ["F(A - B)"], Aspect.BRACKETS, 3.5),
    Rewrite(Role.ANY, "F(A) + B", ["F(A + B)"], Aspect.BRACKETS, 3.5),
    Rewrite(Role.ANY, "F(A + B)", ["A + F(B)", "F(A) + B"], Aspect.BRACKETS, 3.5),
    Rewrite(Role.ANY, "F(A - B)", ["A - F(B)", "F(A) - B"], Aspect.BRACKETS, 3.5),
    Rewrite(Role.ANY, "A[B][C]", ["A[C][B]"], Aspect.INDEX, 2.5),
    Rewrite(Role.ANY, "A[B]", ["A", "B"], Aspect.INDEX, 3.5),
    Rewrite(Role.ANY, "A[B]", ["A(B)"], Aspect.BRACKETS, 4),
    Rewrite(Role.ANY, "A[B]", ["A[B:]", "A[:B]"], Aspect.INDEX, 5.5),
    Rewrite(Role.ANY, "A.shape", ["A.shape[0]", "A.shape[1]"], Aspect.INDEX, 4),
    Rewrite(Role.ANY, "A.append(B, C)", ["A.append((B, C))"], Aspect.CALL, 2),
    Rewrite(Role.ANY, "range(len(A))", ["A"], Aspect.LOOP, 3),
    Rewrite(Role.ANY, "range(A)", ["range(1, A)"], Aspect.LOOP, 4),
    Rewrite(Role.ANY, "[A]", ["A", "(A,)"], Aspect.SHAPE, 4),
    Rewrite(Role.ANY, "A[B:]", ["A[B]"], Aspect.INDEX, 4),
    Rewrite(Role.ANY, "A[:B]", ["A[B]"], Aspect.INDEX, 4),
    Rewrite(Role.CONDITION, "A", ["not A"], Aspect.CONDITION, 3.5),
    Rewrite(Role.CONDITION, "A", ["A == 0", "A > 0", "True"], Aspect.CONDITION, 4.5),
    Rewrite(Role.LOOPED_OVER, "A, B", ["zip(A, B)"], Aspect.LOOP, 1),
    Rewrite(Role.LOOPED_OVER, "A", ["range(A)", "range(len(A))"], Aspect.LOOP, 2.5),
    Rewrite(Role.LOOPED_OVER, "A", ["enumerate(A)", "list(A)"], Aspect.LOOP, 2.5),
    Rewrite(Role.LOOPED_OVER, "A", ["reversed(A)", "A[1:]", "A.items()"], Aspect.LOOP, 4.5),
    Rewrite(Role.RANGE_BOUND, "A", ["A + 1", "A - 1", "len(A)"], Aspect.LOOP, 2.5),
    Rewrite(Role.POSITION, "A", ["A + 1", "A - 1", "len(A)"], Aspect.INDEX, 4),
    Rewrite(Role.COMPARED, "A", ["A + 1", "A - 1", "len(A)"], Aspect.COMPARISON, 4),
    Rewrite(Role.VARIABLE, "A", ["A[COUNTER]"], Aspect.INDEX, 4),
    Rewrite(Role.VARIABLE, "A", ["A[0]", "A[1]", "A[-1]"], Aspect.INDEX, 5.5),
    Rewrite(Role.OPERAND, "A", ["A.T"], Aspect.SHAPE, 5),
    Rewrite(Role.OPERAND, "A", ["-A"], Aspect.ARITHMETIC, 5.5),
    Rewrite(Role.OPERAND, "A", ["[A]", "(A,)", "sum(A)", "len(A)"], Aspect.SHAPE, 6),
    Rewrite(Role.FORMULA, "A", ["-A"], Aspect.ARITHMETIC, 3.5),
    Rewrite(Role.FORMULA, "A", ["sum(A)", "len(A)", "list(A)"], Aspect.SHAPE, 4.5),
    Rewrite(Role.FORMULA, "A", ["HELPER(A)"], Aspect.UNFINISHED, 4.5),
    Rewrite(Role.FORMULA, "A", ["np.array(A)", "np.mean(A)", "np.sum(A)"], Aspect.SHAPE, 5),
    Rewrite(Role.FORMULA, "A", ["A * NAME", "A + NAME", "A / len(NAME)"], Aspect.ARITHMETIC, 6),
    Rewrite(Role.FORMULA, "A", ["A * NAME[COUNTER]"], Aspect.ARITHMETIC, 6.5),
    Rewrite(Role.RESULT, "A", ["A + 1", "A - 1"], Aspect.ARITHMETIC, 5),
    Rewrite(Role.RESULT, "A", ["[A]", "(A,)", "A.T", "A.copy()", "A[::-1]"], Aspect.SHAPE, 5.5),
    Rewrite(Role.RESULT, "A", ["abs(A)", "int(A)", "float(A)", "str(A)"], Aspect.UNFINISHED, 6),
    Rewrite(Role.RESULT, "A", ["tuple(A)", "sorted(A)"], Aspect.UNFINISHED, 6),
    Rewrite(Role.RESULT, "A", ["A - NAME", "A / NAME"], Aspect.ARITHMETIC, 6.5),
    Rewrite(Role.STATEMENT, "A == B", ["A = B"], Aspect.ASSIGNMENT, 0.5),
    Rewrite(Role.STATEMENT, "++A", ["A += 1"], Aspect.OPERATOR, 0.5),
    Rewrite(Role.STATEMENT, "--A", ["A -= 1"], Aspect.OPERATOR, 0.5),
    Rewrite(Role.STATEMENT, "print(A)", ["return A"], Aspect.RESULT, 1.5),
    Rewrite(Role.STATEMENT, "A = B", ["B = A"], Aspect.ASSIGNMENT, 4.5),
    Rewrite(Role.STATEMENT, "A = B", ["return B"], Aspect.RESULT, 5),
    Rewrite(Role.STATEMENT, "A = B", ["A[COUNTER] = B"], Aspect.INDEX, 5),
    Rewrite(Role.STATEMENT, "A = B", ["A.append(B)"], Aspect.ASSIGNMENT, 5.5),
    Rewrite(Role.STATEMENT, "A += B", ["A = A + B", "A.append(B)"], Aspect.ASSIGNMENT, 3.5),
    Rewrite(Role.STATEMENT, "A -= B", ["A = A - B"], Aspect.ASSIGNMENT, 3.5),
    Rewrite(Role.STATEMENT, "A *= B", ["A = A * B"], Aspect.ASSIGNMENT, 3.5),
    Rewrite(Role.STATEMENT, "return A", ["break"], Aspect.STATEMENT, 5),
    Rewrite(Role.STATEMENT, "return A", ["return NAME"], Aspect.RETURN, 5),
    Rewrite(Role.STATEMENT, "return A", ["return 0", "return []"], Aspect.RETURN, 6),
    Rewrite(Role.STATEMENT, "return A", ["return True", "return False"], Aspect.RETURN, 6),
    Rewrite(Role.STATEMENT, "break", ["continue"], Aspect.STATEMENT, 2.5),
    Rewrite(Role.STATEMENT, "continue", ["break"], Aspect.STATEMENT, 2.5),
    Rewrite(Role.STATEMENT, "pass", ["break"], Aspect.STATEMENT, 2.5),
]


def rewrites_of(scope: Scope, node: ast.expr | ast.stmt) -> Edits:
    """Yield the edits from every row of the table that fits this node."""
    for role in _roles(scope, node):
        for form, rewrite in _forms(role):
            parts: dict[str, ast.expr] = {}
            if _matches(form, node, parts):
                yield from _rewritten(scope, node, rewrite, parts)


def _rewritten(
    scope: Scope, node: ast.expr | ast.stmt, rewrite: Rewrite, parts: dict[str, ast.expr]
) -> Edits:
    for template in rewrite.new:
        is_operation = " " in template or template.startswith("-")
        needs_brackets = is_operation and isinstance(scope.parents.get(node), _OPERATIONS)
        for words in _choices(scope, node, template):
            text, rarity = _filled(scope, template, parts, words), rewrite.rarity
            if needs_brackets:
                text = f"({text})"
            if variable := words.get("NAME") or words.get("COUNTER"):
                rarity = scope.rarity_with(variable, rarity)
            yield scope.edit(node, text, rewrite.aspect, rarity, pattern=f"{template} {words}")


@cache
def _forms(role: Role) -> list[tuple[ast.AST, Rewrite]]:
    """Return the rows for one role, each after the syntax tree of its form."""
    rows = [row for row in _REWRITES if row.role is role]
    if role is Role.STATEMENT:
        return [(ast.parse(row.old).body[0], row) for row in rows]
    return [(ast.parse(row.old, mode="eval").body, row) for row in rows]


def _roles(scope: Scope, node: ast.expr | ast.stmt) -> Iterator[Role]:
    """Yield each role that a node has. The `t` in `w = t - y` is a variable and an operand."""
    if isinstance(node, ast.stmt):
        yield Role.STATEMENT
        return
    yield Role.ANY
    parent = scope.parents[node]
    if not _is_a_value(scope, node):
        return
    if getattr(parent, "test", None) is node or isinstance(parent, ast.BoolOp):
        yield Role.CONDITION
        return
    if getattr(parent, "iter", None) is node:
        yield Role.LOOPED_OVER
        return
    if isinstance(node, ast.Name | ast.Subscript | ast.Call):
        yield Role.VARIABLE
    match parent:
        case ast.Call(func=ast.Name(id="range")):
            yield Role.RANGE_BOUND
        case ast.Slice() | ast.Subscript() if getattr(parent, "value", None) is not node:
            yield Role.POSITION
        case ast.Compare():
            yield Role.COMPARED
        case ast.BinOp() | ast.Call():
            yield Role.OPERAND
            if isinstance(node, ast.BinOp):
                yield Role.FORMULA
    holder = scope.parents[parent] if isinstance(parent, ast.Tuple) else parent
    if isinstance(holder, _WORKED_OUT):
        yield from (Role.RESULT, Role.FORMULA)


def _is_a_value(scope: Scope, node: ast.expr) -> bool:
    """Whether a value is worked out here. A constant, a target or a function's name is not."""
    match node:
        case ast.Constant() | ast.Slice() | ast.Starred() | ast.Lambda():
            return False
        case ast.Name(id=name) if name not in (*scope.variables, *scope.outside.values):
            return False
    is_called = getattr(scope.parents[node], "func", None) is node
    return not is_called and not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def _choices(scope: Scope, node: ast.AST, template: str) -> list[dict[str, str]]:
    """Return each way to choose what a template's `NAME`, `COUNTER`, `HELPER` and `np` mean."""
    options = {}
    if "NAME" in template or "COUNTER" in template:
        used = loaded(node) if isinstance(node, ast.expr) else []
        options["NAME"] = [name for name in scope.available(node) if name not in used]
        options["COUNTER"] = [name for name in scope.counters(node)[:2] if name not in used]
    if "HELPER" in template:
        functions = scope.outside.functions
        options["HELPER"] = [f for f in functions if len(functions[f]) == 1 and f != scope.name]
    options["np"] = [scope.outside.numpy] if scope.outside.numpy else []
    words = [word for word in options if word in template]
    combinations = product(*(options[word] for word in words))
    return [dict(zip(words, chosen, strict=True)) for chosen in combinations]


def _matches(form: Any, node: Any, parts: dict[str, ast.expr]) -> bool:
    """Whether a node has this form. `parts` is told what each capital letter stands for."""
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


def _filled(scope: Scope, template: str, parts: dict[str, ast.expr], words: dict[str, str]) -> str:
    """Put the student's own text in place of a template's capitals."""

    def text_for(placeholder: re.Match[str]) -> str:
        if placeholder[0] in words:
            return words[placeholder[0]]
        part = parts[placeholder[0]]
        before, after = template[: placeholder.start()], template[placeholder.end() :]
        stands_alone = before.endswith(("(", "[", "= ", "return ")) and after[:1] in ")]"
        return scope.code.text_of(part) if stands_alone else scope.term(part)

    return _PLACEHOLDER.sub(text_for, template)
