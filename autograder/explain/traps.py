"""Python's traps: lines that run without an error, but do not do what they seem to do.

Just before a statement runs, each of its nodes is shown to the rules for that kind of node, with
the variables' real values. A rule's sentence says what the line does, and not what it should be.
"""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from autograder.explain import loop_traps
from autograder.explain.frame import Frame
from autograder.explain.outline import (
    called_name,
    find_nodes,
    is_empty_start,
    names_assigned,
    names_read,
    quoted,
    target_of,
    variables,
)
from autograder.explain.words import is_number
from autograder.model.code import mention
from autograder.model.text import listed

_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Expr)
_STORES_OR_RETURNS = (ast.Assign, ast.Return, ast.Tuple, ast.List, ast.Dict)
_CHANGES_A_ROW = re.compile(r"\]\[.*\]\s*[-+*/]?=[^=]|\]\.append")
_TWO_QUOTED_WORDS = re.compile(rb"""(["'])\w*\1\s*(["'])\w*\2""")
_IN_PLACE = ("append", "extend", "insert", "remove", "sort", "reverse", "clear")
_RETURNS_A_NEW_VALUE = re.compile(
    r"sorted|reversed|abs|round|sum|mean|min|max|list|append|as(array|type)|array|reshape|"
    r"transpose|flatten|dot|concatenate|[hv]stack|delete|clip|copy|exp|log|add|where|"
    r"drop(na|_duplicates)?|fillna|rename|replace|sort_(values|index)|(re)?set_index|assign"
)


class Trap(NamedTuple):
    """A trap that the code ran into, and the line to which the student is sent."""

    line: int
    sentence: str


Rule = Callable[[Frame, Any], str | Trap | None]
"""Returns a sentence about the node's own line, or a `Trap` on another line, or None."""


def traps_in_statement(frame: Frame) -> Iterator[Trap]:
    """Yield the traps in the statement that is about to run."""
    for node in frame.parts:
        for rule in _rules_for(type(node).__name__):
            # The student's own objects can raise anything when they are looked at.
            with suppress(Exception):
                found = rule(frame, node)
                if isinstance(found, Trap):
                    yield found
                elif found:
                    yield Trap(getattr(node, "lineno", frame.line), found)


@cache
def _rules_for(node_type: str) -> list[Rule]:
    return [rule for rule, kinds in _RULES.items() if issubclass(getattr(ast, node_type), kinds)]


def printed_for_returned(frame: Frame, result: Any) -> Iterator[Trap]:
    """Spot a function that ends in `print(total)`, although its caller wants a result."""
    last, call = frame.statement, frame.outline.at.get(frame.called_from)
    ends_in_print = isinstance(last, ast.Expr) and called_name(last.value) == "print"
    is_wanted = frame.name != "<module>" and not isinstance(call, ast.Expr)
    if result is None and ends_in_print and is_wanted:
        yield Trap(frame.line, f"print only shows a value. {frame.name} then gives back None.")


def result_dropped(frame: Frame, result: Any) -> Iterator[Trap]:
    """Spot `double(x)` alone on a line, where the student's `double` returns a new value."""
    call = frame.outline.at.get(frame.called_from)
    if isinstance(call, ast.Expr) and called_name(call.value) == frame.name:
        parts = result if type(result) is tuple else [result]
        # A function may change a list in place, and also return it.
        argument_ids = {id(argument) for argument in frame.arguments.values()}
        if any(part is not None and id(part) not in argument_ids for part in parts):
            said = f"Nothing keeps what {frame.name} returns here, so its result is lost."
            yield Trap(call.lineno, said)


def _stores_nothing(frame: Frame, node: ast.Expr) -> str | None:
    """Spot a line that has no effect, such as `x == 1`, `x + 1`, `++x` or `sorted(items)`."""
    match node.value:
        case ast.Compare(ops=[ast.Lt()]) if "<-" in frame.outline.text(node.lineno):
            return "Python has no arrow: it reads `<-` as 'less than minus', and stores nothing."
        case ast.Compare(ops=[ast.Eq()]):
            return "`==` only compares, so this line stores nothing."
        case ast.UnaryOp(operand=ast.UnaryOp()):
            return "Python has no `++` or `--`: it reads them as two signs, and stores nothing."
        case ast.BinOp():
            return "This line works out a value, but stores it nowhere, so nothing changes."
        case ast.Call(func=called) as call if _changes_nothing(frame, call):
            return f"{quoted(called)} changes nothing. It returns a new value, which is dropped."
    return None


def _changes_nothing(frame: Frame, call: ast.Call) -> bool:
    """Whether a call only returns a new value, as `sorted(items)` and `text.upper()` do."""
    name = called_name(call)
    asks_for_in_place = any(keyword.arg in ("out", "inplace") for keyword in call.keywords)
    # A third argument of a NumPy function may be where its result goes.
    if asks_for_in_place or len(call.args) > 2:
        return False
    if not isinstance(call.func, ast.Attribute):
        return name not in frame.globals and bool(_RETURNS_A_NEW_VALUE.fullmatch(name))
    owner = frame.peek(call.func.value)
    if owner is np or type(owner).__module__.startswith(("numpy", "pandas")):
        return bool(_RETURNS_A_NEW_VALUE.fullmatch(name))
    return isinstance(owner, str) and name != "index"


def _sign_after_equals(frame: Frame, node: ast.Assign) -> str | None:
    """Spot `total =+ x` and `total =- x`, where `+=` or `-=` was meant."""
    if found := re.match(r"[^=]*\s=([+-])\s|[^=]*=(\+)", frame.outline.text(node.lineno)):
        sign = found[1] or found[2]
        return f"`={sign}` is not `{sign}=`. It is `=` and a sign, so the old value is lost."
    return None


def _none_kept(frame: Frame, node: ast.Assign | ast.Return) -> str | None:
    """Spot `items = items.append(x)` and `return items.sort()`."""
    match node.value:
        case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _IN_PLACE:
            if type(frame.peek(owner)) in (list, np.ndarray):
                return f"`{name}` changes the list itself and gives back None, which is kept here."
    return None


def _never_called(frame: Frame, node: ast.Name | ast.Attribute) -> str | None:
    """Spot a function or method that is used as a value, as in `y = predict` or `x.sum + b`."""
    parent = frame.outline.parents[node]
    is_condition = node in (getattr(parent, "test", None), getattr(parent, "iter", None))
    is_compared = isinstance(parent, ast.Compare) and type(parent.ops[0]) not in (ast.Is, ast.IsNot)
    is_operand = is_condition or is_compared or isinstance(parent, _OPERATIONS)
    is_appended = called_name(parent) == "append" and node in getattr(parent, "args", ())
    is_kept = is_appended or isinstance(parent, _STORES_OR_RETURNS)
    is_local = isinstance(node, ast.Name) and node.id in frame.locals
    is_read = isinstance(node.ctx, ast.Load)
    if is_local or not is_read or not (is_operand or is_kept):
        return None
    value = frame.peek(node)
    is_own = isinstance(value, FunctionType) and value.__globals__ is frame.globals
    # A method's `__self__` is its object. A built-in function's `__self__` is a module.
    is_bound = callable(value) and hasattr(value, "__self__")
    is_method = is_bound and not isinstance(value.__self__, ModuleType)
    if not (is_own or is_method) or (is_kept and _may_be_called_later(frame)):
        return None
    return f"Without round brackets, {quoted(node)} is never called: this is the function itself."


def _may_be_called_later(frame: Frame) -> bool:
    """Whether a stored function may be called later, as after `self.f = g`, or by `fs[0](x)`."""
    targets = getattr(frame.statement, "targets", ())
    if any(name.startswith("self.") for name in variables(*targets)):
        return True
    own = {*frame.locals, *names_assigned(frame.function)}
    called = [call.func for call in find_nodes(frame.function, ast.Call)]
    return any(isinstance(each, ast.Subscript) or ast.unparse(each) in own for each in called)


def _misleading_form(frame: Frame, node: ast.AST) -> str | None:
    """Spot `[[0] * h] * n`, `x ^ 2`, `a = b = []` and `x == 1 or 2`."""
    match node:
        case ast.BinOp(op=ast.Mult(), left=ast.List(elts=[row])):
            is_list = ast.unparse(row).startswith("[") or called_name(row) == "zeros"
            if is_list and any(_CHANGES_A_ROW.search(line) for line in frame.outline.lines):
                return "Every row of this is the same list, so changing one row changes them all."
        case ast.BinOp(op=ast.BitXor(), right=ast.Constant(value=2 | 3)):
            return "In Python, ^ does not mean 'to the power of'. Powers use **."
        case ast.Assign(targets=[_, _, *_], value=ast.List() | ast.Dict() | ast.Call()):
            if is_empty_start(node.value):
                names = listed([*map(quoted, node.targets)])
                return f"{names} are names for one and the same value, so they change together."
        case ast.BoolOp(op=ast.Or(), values=[ast.Compare(), ast.Constant(value=value), *_]):
            said = f"After `or`, {value!r} is not compared with anything. It always counts as true."
            return said if value else None
    return None


def _compared_with_itself(frame: Frame, node: ast.expr) -> str | None:
    """Spot `old == w` or `w - old`, where `old = w` was meant to make a copy."""
    match node:
        case ast.Compare(left=one, comparators=[other], ops=[ast.Eq() | ast.NotEq()]):
            pass
        case ast.BinOp(left=one, op=ast.Sub(), right=other):
            pass
        case ast.Call(args=[one, other]) if called_name(node) in ("array_equal", "allclose"):
            pass
        case _:
            return None
    value = frame.peek(one)
    if not (isinstance(value, list | dict | np.ndarray) and value is frame.peek(other)):
        return None
    names = {ast.unparse(one), ast.unparse(other)}
    for step in find_nodes(frame.function, ast.Assign):
        is_alias = names == {ast.unparse(step.targets[0]), ast.unparse(step.value)}
        if is_alias and _changes_in_place(frame, names):
            return (
                f"{quoted(one)} and {quoted(other)} are two names for one array or list, so they "
                f"never differ. The `=` on {mention(step.lineno)} makes no copy."
            )
    return None


def _changes_in_place(frame: Frame, names: set[str]) -> bool:
    """Whether the file has any `x[i] = ...`, or a `+=` on one of `names`, so a copy matters."""
    for statement in find_nodes(frame.outline.tree, ast.Assign | ast.AugAssign):
        target = target_of(statement)
        is_grown = isinstance(statement, ast.AugAssign) and ast.unparse(target) in names
        if is_grown or isinstance(target, ast.Subscript):
            return True
    return False


def _never_equal(frame: Frame, node: ast.Compare) -> str | None:
    """Spot `is` between numbers, and `==` between a list and a number."""
    one, other = frame.peek(node.left), frame.peek(node.comparators[0])
    if isinstance(node.ops[0], ast.Is | ast.IsNot) and one is not None and other is not None:
        if isinstance(one, float | np.generic) or isinstance(other, float | np.generic):
            return "`is` asks whether two values are one object. Equal numbers often are not."
    elif isinstance(node.ops[0], ast.Eq | ast.NotEq) and type(one) is list and type(other) is int:
        return f"{quoted(node.left)} is a whole list, and a list is never equal to a number."
    return None


def _list_repeated(frame: Frame, node: ast.BinOp) -> str | None:
    """Spot `prices * 2` on a list of numbers, where doubling each item was meant."""
    if not isinstance(node.op, ast.Mult):
        return None
    for side, other in ((node.left, node.right), (node.right, node.left)):
        items = frame.peek(side) if isinstance(side, ast.Name) else None
        is_numbers = type(items) is list and len(items) > 1 and all(map(is_number, items))
        if is_numbers and type(frame.peek(other)) is int:
            return f"{quoted(side)} is a list, so `*` repeats it. It does not multiply its items."
    return None


def _list_grows(frame: Frame, node: ast.AugAssign) -> str | None:
    """Spot `w += change` on a list, where adding item by item was meant."""
    items, more = frame.peek(node.target), frame.peek(node.value)
    is_pairwise = isinstance(more, np.ndarray) or isinstance(node.value, ast.ListComp)
    if type(items) is list and is_pairwise and len(items) == len(more) > 1 and not frame.loops:
        return f"{quoted(node.target)} is a list, so `+=` only makes it longer."
    return None


def _fraction_in_integer_array(frame: Frame, node: ast.Assign | ast.AugAssign) -> Trap | None:
    """Spot `counts[i] = 0.5` on an array of integers. Points at the line that made the array."""
    target = target_of(node)
    array = frame.peek(target.value) if isinstance(target, ast.Subscript) else None
    if not (isinstance(array, np.ndarray) and array.dtype.kind in "iu"):
        return None
    fractional_parts = np.asarray(frame.value(node.value)) % 1
    if not np.any(fractional_parts):
        return None
    name = variables(target)[0]
    made = frame.last_assignment(ast.Name(name)) or node
    said = f"`{name}` is an array of integers, so {mention(node.lineno)} loses its fractions."
    return Trap(made.lineno, said)


def _key_twice(frame: Frame, node: ast.Dict) -> Trap | None:
    """Spot `{"a": 1, "a": 2}`, which keeps only the second value."""
    keys = [key for key in node.keys if isinstance(key, ast.Constant)]
    for place, key in enumerate(keys):
        if any(key.value == earlier.value for earlier in keys[:place]):
            said = f"This dict has the key {key.value!r} twice. The second replaces the first."
            return Trap(key.lineno, said)
    return None


def _texts_joined(frame: Frame, node: ast.Constant) -> str | None:
    """Spot `["a" "b"]`, which lacks a comma."""
    # A node's columns count bytes, and not characters.
    line = frame.outline.lines[node.lineno - 1].encode()
    text = line[node.col_offset : node.end_col_offset]
    if node.value and _TWO_QUOTED_WORDS.fullmatch(text):
        return f"With no comma between them, Python joins two texts into one: {node.value!r}."
    return None


def _column_with_flat_array(frame: Frame, node: ast.BinOp) -> str | None:
    """Spot `a - b` with the shapes (4, 1) and (4,), which NumPy broadcasts to (4, 4)."""
    # A student who writes `a[:, None] - b` wants every pair.
    if not isinstance(node.op, ast.Add | ast.Sub) or "None" in ast.unparse(node):
        return None
    shapes: list[Any] = [getattr(frame.peek(side), "shape", ()) for side in (node.left, node.right)]
    flat, column = sorted(shapes)
    if len(flat) == 1 and flat[0] > 1 and column == (*flat, 1):
        return (
            f"One of {quoted(node.left)} and {quoted(node.right)} is a column and one is flat, so "
            f"NumPy pairs every item with every other, into the shape {flat * 2}."
        )
    return None


def _list_outlives_the_call(frame: Frame, node: ast.Call) -> Trap | None:
    """Spot `seen.append(x)`, where `seen` is made only once: as a default, or outside the def."""
    function = frame.function
    if not (isinstance(node.func, ast.Attribute) and node.func.attr in ("append", "extend")):
        return None
    name, items = ast.unparse(node.func.value), frame.peek(node.func.value)
    effect = f"So it still holds what earlier calls put in it, on {mention(node.lineno)}."
    defaults = getattr(frame.globals.get(frame.name), "__defaults__", None) or ()
    if isinstance(function, ast.FunctionDef) and any(items is default for default in defaults):
        return Trap(function.lineno, f"The default for `{name}` is made only once. {effect}")
    class_attributes = vars(type(frame.locals.get("self")))
    is_of_class = any(items is value for value in class_attributes.values())
    is_returned = any(name in names_read(each) for each in find_nodes(function, ast.Return))
    if is_of_class or (is_returned and name not in frame.locals):
        owners = "for all the objects of its class" if is_of_class else f"outside {frame.name}"
        for made in frame.outline.statements:
            is_outside = isinstance(made, ast.Assign) and not frame.outline.function_of(made)
            if is_outside and names_assigned(made) == [name.removeprefix("self.")]:
                return Trap(made.lineno, f"`{name}` is made only once, {owners}. {effect}")
    return None


def _never_read(frame: Frame, node: ast.Assign) -> str | None:
    """Spot `size = n` for `self.size = n` in `__init__`, and `a, b = f()` with neither read."""
    target, names = node.targets[0], names_assigned(node.targets[0])
    used = {"_", *names_read(frame.function), *frame.globals}
    if not names or used.intersection(names):
        return None
    if frame.name.endswith(".__init__"):
        return f"Without `self.`, `{names[0]}` belongs to this call alone, and ends with it."
    if not isinstance(target, ast.Tuple):
        return None
    are_plain_names = len(target.elts) == len(names)
    if are_plain_names and called_name(node.value):
        return f"Nothing ever reads {listed([*map(quoted, target.elts)])}, so this result is lost."
    return None


# Each rule, and the kinds of node that it looks at. Only a line's first trap is reported.
_RULES: dict[Rule, Any] = {
    _stores_nothing: ast.Expr,
    _sign_after_equals: ast.Assign,
    _none_kept: ast.Assign | ast.Return,
    _never_called: ast.Name | ast.Attribute,
    loop_traps.loop_variable_changed: ast.Assign | ast.AugAssign,
    loop_traps.overwritten_in_loop: ast.Assign,
    loop_traps.started_afresh_in_loop: ast.Assign,
    loop_traps.condition_never_changes: ast.While,
    loop_traps.return_on_first_pass: ast.Return,
    loop_traps.counter_reused: ast.For,
    loop_traps.shortened_while_looping: ast.Call,
    _misleading_form: ast.BinOp | ast.Assign | ast.BoolOp,
    _compared_with_itself: ast.Compare | ast.BinOp | ast.Call,
    _never_equal: ast.Compare,
    _list_repeated: ast.BinOp,
    _list_grows: ast.AugAssign,
    _fraction_in_integer_array: ast.Assign | ast.AugAssign,
    _key_twice: ast.Dict,
    _texts_joined: ast.Constant,
    _column_with_flat_array: ast.BinOp,
    _list_outlives_the_call: ast.Call,
    _never_read: ast.Assign,
}
