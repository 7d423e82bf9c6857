"""Python's traps: lines that run without an error, but do not do what they seem to do.

Just before a statement runs, each of its nodes is shown to the rules for that kind of node, with
the variables' real values. A rule's sentence says what the line does, and not what it should be.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sized
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from autograder.explain.frame import Frame
from autograder.explain.outline import (
    Loop,
    callee,
    is_empty_start,
    loaded,
    quoted,
    stored,
    variables,
)
from autograder.explain.words import is_number
from autograder.model.code import mention
from autograder.model.text import listed

_IN_PLACE = ("append", "extend", "insert", "remove", "sort", "reverse", "clear")
_RETURNS_A_NEW_VALUE = re.compile(
    r"sorted|reversed|abs|round|sum|mean|min|max|list|append|as(array|type)|array|reshape|"
    r"transpose|flatten|dot|concatenate|[hv]stack|delete|clip|copy|exp|log|add|where|"
    r"drop(na|_duplicates)?|fillna|rename|replace|sort_(values|index)|(re)?set_index|assign"
)


class Trap(NamedTuple):
    """A trap that has sprung, and the line to which the student is sent."""

    line: int
    sentence: str


Rule = Callable[[Frame, Any], str | Trap | None]
"""Returns a sentence about the node's own line, or a `Trap` on another line, or None."""
_RULES: dict[type, list[Rule]] = defaultdict(list)


def _rule_for(*kinds: type) -> Callable[[Rule], None]:
    def register(rule: Rule) -> None:
        for kind in kinds:
            _RULES[kind].append(rule)

    return register


def traps_in_statement(frame: Frame) -> Iterator[Trap]:
    """Yield the traps in the statement that is about to run."""
    for node in frame.parts:
        for rule in _RULES.get(type(node), ()):
            # The student's own objects can raise anything when they are looked at.
            with suppress(Exception):
                if found := rule(frame, node):
                    yield (
                        found
                        if isinstance(found, Trap)
                        else Trap(getattr(node, "lineno", 0), found)
                    )


def printed_for_returned(frame: Frame, result: Any) -> Iterator[Trap]:
    """Spot a function that ends in `print`, although its caller wants a result."""
    ends_in_print = isinstance(last := frame.statement, ast.Expr) and callee(last.value) == "print"
    is_wanted = not (frame.caller and isinstance(frame.caller.statement, ast.Expr))
    if result is None and ends_in_print and is_wanted and frame.name != "<module>":
        yield Trap(frame.line, f"print only shows a value. {frame.name} then gives back None.")


def result_dropped(frame: Frame, result: Any) -> Iterator[Trap]:
    """Spot a call of the student's own function whose result nothing keeps."""
    call = frame.caller.statement if frame.caller else None
    if isinstance(call, ast.Expr) and callee(call.value) == frame.name:
        # A function may change a list in place, and also return it.
        harmless = {id(None), *map(id, frame.arguments.values())}
        if any(
            id(part) not in harmless for part in (result if type(result) is tuple else [result])
        ):
            said = f"Nothing keeps what {frame.name} returns here, so its result is lost."
            yield Trap(call.lineno, said)


def _inside(node: ast.AST, kind: Any) -> list[Any]:
    """Return the nodes of this kind that are anywhere inside `node`."""
    return [part for part in ast.walk(node) if isinstance(part, kind)]


def _target(node: ast.Assign | ast.AugAssign) -> ast.expr:
    return node.targets[0] if isinstance(node, ast.Assign) else node.target


@_rule_for(ast.Expr)
def _stores_nothing(frame: Frame, node: ast.Expr) -> str | None:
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
            return (
                f"{quoted(called)} changes nothing: it returns a new value, and this line drops it."
            )
    return None


def _changes_nothing(frame: Frame, call: ast.Call) -> bool:
    name = callee(call)
    # A third argument of a NumPy function may be where its result goes.
    if {"out", "inplace"} & {keyword.arg for keyword in call.keywords} or len(call.args) > 2:
        return False
    if not isinstance(call.func, ast.Attribute):
        return name not in frame.globals and bool(_RETURNS_A_NEW_VALUE.fullmatch(name))
    owner = frame.peek(call.func.value)
    if owner is np or type(owner).__module__.startswith(("numpy", "pandas")):
        return bool(_RETURNS_A_NEW_VALUE.fullmatch(name))
    return isinstance(owner, str) and name != "index"


@_rule_for(ast.Assign)
def _sign_after_equals(frame: Frame, node: ast.Assign) -> str | None:
    if found := re.match(r"[^=]*\s=([+-])\s|[^=]*=(\+)", frame.outline.text(node.lineno)):
        sign = found[1] or found[2]
        return f"`={sign}` is not `{sign}=`. It is `=` and a sign, so the old value is lost."
    return None


@_rule_for(ast.Assign, ast.Return)
def _none_kept(frame: Frame, node: ast.Assign | ast.Return) -> str | None:
    match node.value:
        case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _IN_PLACE:
            if type(frame.peek(owner)) in (list, np.ndarray):
                return f"`{name}` changes the list itself and gives back None, which is kept here."
    return None


@_rule_for(ast.Name, ast.Attribute)
def _never_called(frame: Frame, node: ast.Name | ast.Attribute) -> str | None:
    parent = frame.outline.parents[node]
    is_operand = isinstance(parent, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.Expr)
    is_operand |= isinstance(parent, ast.Compare) and not isinstance(
        parent.ops[0], ast.Is | ast.IsNot
    )
    is_operand |= node in (getattr(parent, "test", None), getattr(parent, "iter", None))
    is_kept = isinstance(parent, ast.Assign | ast.Return | ast.Tuple | ast.List | ast.Dict)
    is_kept |= callee(parent) == "append" and node in getattr(parent, "args", ())
    is_variable = getattr(node, "id", "") in frame.locals or not isinstance(node.ctx, ast.Load)
    if is_variable or not (is_operand or is_kept):
        return None
    value = frame.peek(node)
    is_own = isinstance(value, FunctionType) and value.__globals__ is frame.globals
    is_method = callable(value) and not isinstance(getattr(value, "__self__", np), ModuleType)
    if not (is_own or is_method) or (is_kept and _may_be_called_later(frame)):
        return None
    return f"Without round brackets, {quoted(node)} is never called: this is the function itself."


def _may_be_called_later(frame: Frame) -> bool:
    """Whether this line stores in an attribute, or its function calls a variable or an item."""
    if any("." in name for name in variables(*getattr(frame.statement, "targets", ()))):
        return True
    own = {*frame.locals, *stored(frame.function)}
    called = [call.func for call in _inside(frame.function, ast.Call)]
    return any(isinstance(each, ast.Subscript) or ast.unparse(each) in own for each in called)


@_rule_for(ast.Assign, ast.AugAssign)
def _loop_variable_changed(frame: Frame, node: ast.Assign | ast.AugAssign) -> str | None:
    target, loop = _target(node), next(iter(frame.loops), None)
    if not (isinstance(target, ast.Name) and isinstance(loop, ast.For)):
        return None
    if target.id not in stored(loop.target) or callee(loop.iter) == "range":
        return None
    # `+=` changes an array or a list in place, but never a number or a text.
    is_in_place = type(node) is ast.AugAssign and type(frame.peek(target)) in (np.ndarray, list)
    below = [each for each in _inside(loop, ast.stmt) if each.lineno > node.lineno]
    if is_in_place or any(re.search(rf"\b{target.id}\b", ast.unparse(each)) for each in below):
        return None
    opening = "On a plain number, this" if isinstance(node, ast.AugAssign) else "This"
    return (
        f"{opening} changes only the loop's variable `{target.id}`, and not the item that it came "
        "from. The next pass replaces it."
    )


@_rule_for(ast.Assign)
def _overwritten_in_loop(frame: Frame, node: ast.Assign) -> str | None:
    """Spot `total = x[i]` in a loop, where `total` started as 0 and was meant to grow."""
    name, *indices = variables(target := node.targets[0])
    # If a loop or an assignment sets one of the indices, each pass stores in another place.
    loops = [loop for loop in frame.loops if isinstance(loop, ast.For)]
    loops = [loop for loop in loops if set(indices).isdisjoint(stored(loop.target))]
    if any({*indices} & {*stored(s)} for s in _inside(frame.function, ast.Assign | ast.AugAssign)):
        return None
    parent = frame.outline.parents[node]
    # An `if` with no `else` picks out one pass, as in a search for the best item.
    is_chosen = isinstance(parent, ast.If) and not parent.orelse
    if not loops or is_chosen or isinstance(node.value, ast.Constant) or is_empty_start(node.value):
        return None
    loop = loops[0]
    targets = [each.targets[0] for each in _inside(loop, ast.Assign)]
    mentions = [each for each in _inside(loop, ast.Name) if each.id == name]
    is_used = len(mentions) > sum(name in variables(each) for each in targets)
    if is_used or _inside(loop, ast.Break | ast.Return):
        return None
    for start in _inside(frame.function, ast.Assign):
        values = getattr(start.value, "elts", None) or [start.value]
        if (
            start.lineno < loop.lineno
            and name in stored(start)
            and any(map(is_empty_start, values))
        ):
            return (
                f"Each pass of the loop on {mention(loop.lineno)} replaces {quoted(target)}, "
                "so only the last pass counts."
            )
    return None


@_rule_for(ast.Assign)
def _started_afresh_in_loop(frame: Frame, node: ast.Assign) -> str | None:
    """Spot `total = 0` inside the loop that adds to `total`, which is used after that loop."""
    loop, name = frame.outline.parents[node], ast.unparse(node.targets[0])
    if not (isinstance(loop, Loop) and is_empty_start(node.value)):
        return None
    uses = [each for each in loop.body if each is not node and name in variables(each)]
    below = [s for s in _inside(frame.function, ast.stmt) if s.lineno > (loop.end_lineno or 0)]
    if len(uses) == 1 and _adds_to(uses[0], name) and name in variables(*below):
        return (
            f"This starts `{name}` afresh on every pass of its loop, so only the last one counts."
        )
    return None


def _adds_to(statement: ast.stmt, name: str) -> bool:
    match statement:
        case ast.AugAssign(target=ast.Name(id=target)) | ast.Assign(targets=[ast.Name(id=target)]):
            return target == name
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=owner)))):
            return owner == name
        case ast.If(body=[only], orelse=[]):
            return name not in variables(statement.test) and _adds_to(only, name)
    return False


@_rule_for(ast.While)
def _condition_never_changes(frame: Frame, node: ast.While) -> str | None:
    names = variables(node.test)
    are_numbers = all(is_number(frame.locals.get(name)) for name in names)
    if not names or not are_numbers or set(names) & set(stored(node)):
        return None
    either = " or ".join(f"`{name}`" for name in names)
    return f"Nothing in this loop changes {either}, so its condition stays as it is."


@_rule_for(ast.Return)
def _return_on_first_pass(frame: Frame, node: ast.Return) -> str | None:
    if not frame.loops:
        return None
    loop = frame.loops[-1]
    if not _always_returns(loop.body) or _inside(loop, ast.Continue):
        return None
    # If there is only one item, the early return is not why this call went wrong.
    items = loop.iter if isinstance(loop, ast.For) else None
    if items and frame.is_a(items, Sized) and len(frame.value(items)) < 2:
        return None
    return (
        f"The loop on {mention(loop.lineno)} always reaches a return in its first pass. "
        "That ends the function, so there is never a second pass."
    )


def _always_returns(block: list[ast.stmt]) -> bool:
    """Whether every path through this block of statements reaches a `return`."""
    branches = [each for each in block if isinstance(each, ast.If)]
    in_both = any(_always_returns(each.body) and _always_returns(each.orelse) for each in branches)
    return in_both or any(isinstance(each, ast.Return) for each in block)


@_rule_for(ast.For)
def _counter_reused(frame: Frame, node: ast.For) -> str | None:
    name = ast.unparse(node.target)
    for outer in (loop for loop in frame.loops if isinstance(loop, ast.For)):
        later = [s for s in outer.body if s.lineno > node.lineno and not isinstance(s, ast.For)]
        if ast.unparse(outer.target) == name and any(name in loaded(each) for each in later):
            return f"This overwrites the `{name}` that the loop on {mention(outer.lineno)} uses."
    return None


@_rule_for(ast.Call)
def _shortened_while_looping(frame: Frame, node: ast.Call) -> str | None:
    if not (isinstance(node.func, ast.Attribute) and node.func.attr in ("remove", "pop")):
        return None
    items = frame.peek(node.func.value)
    for loop in (loop for loop in frame.loops if isinstance(loop, ast.For)):
        if frame.peek(loop.iter) is items is not ... and not _inside(loop, ast.Break | ast.Return):
            return "This shortens the list that its loop goes through, so the loop skips items."
    return None


@_rule_for(ast.BinOp, ast.Assign, ast.BoolOp)
def _misleading_form(frame: Frame, node: ast.AST) -> str | None:
    """Spot `[[0] * h] * n`, `x ^ 2`, `a = b = []` and `x == 1 or 2`."""
    match node:
        case ast.BinOp(
            op=ast.Mult(), left=ast.List(elts=[ast.BinOp(left=ast.List()) | ast.List()])
        ):
            changes_a_row = re.compile(r"\]\[.*\]\s*[-+*/]?=[^=]|\]\.append")
            if any(map(changes_a_row.search, frame.outline.lines)):
                return "Every row of this is the same list, so changing one row changes them all."
        case ast.BinOp(op=ast.BitXor(), right=ast.Constant(value=2 | 3)):
            return "In Python, ^ does not mean 'to the power of'. Powers use **."
        case ast.Assign(targets=[_, _, *_], value=ast.List() | ast.Dict() | ast.Call()):
            if is_empty_start(node.value):
                names = listed([*map(quoted, node.targets)])
                return f"{names} are names for one and the same value, so they change together."
        case ast.BoolOp(op=ast.Or(), values=[ast.Compare(), ast.Constant(value=value), *_]) if (
            value
        ):
            return f"After `or`, {value!r} is not compared with anything. It always counts as true."
    return None


@_rule_for(ast.Compare, ast.Call)
def _compared_with_itself(frame: Frame, node: ast.Compare | ast.Call) -> str | None:
    sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else node.args
    if len(sides) != 2 or callee(node) not in ("", "array_equal", "allclose"):
        return None
    one, other = map(frame.peek, sides)
    if one is other and isinstance(one, list | dict | np.ndarray):
        names = set(map(ast.unparse, sides))
        # In code that changes no array in place, the two are the same for a good reason.
        changes = [
            _target(each) for each in _inside(frame.outline.tree, ast.Assign | ast.AugAssign)
        ]
        grown = [each.target for each in _inside(frame.outline.tree, ast.AugAssign)]
        if not (names & {*variables(*grown)} or any(type(t) is ast.Subscript for t in changes)):
            return None
        for step in _inside(frame.function, ast.Assign):
            if names == {ast.unparse(step.targets[0]), ast.unparse(step.value)}:
                return (
                    f"{quoted(sides[0])} and {quoted(sides[1])} are two names for one array or "
                    f"list, so they never differ. The `=` on {mention(step.lineno)} makes no copy."
                )
    return None


@_rule_for(ast.Compare)
def _never_equal(frame: Frame, node: ast.Compare) -> str | None:
    one, other = frame.peek(node.left), frame.peek(node.comparators[0])
    if isinstance(node.ops[0], ast.Is | ast.IsNot) and one is not None and other is not None:
        if isinstance(one, float | np.generic) or isinstance(other, float | np.generic):
            return "`is` asks whether two values are one object. Equal numbers often are not."
    elif isinstance(node.ops[0], ast.Eq | ast.NotEq) and type(one) is list and type(other) is int:
        return f"{quoted(node.left)} is a whole list, and a list is never equal to a number."
    return None


@_rule_for(ast.BinOp)
def _list_repeated(frame: Frame, node: ast.BinOp) -> str | None:
    if not isinstance(node.op, ast.Mult):
        return None
    for side, other in ((node.left, node.right), (node.right, node.left)):
        items = frame.peek(side) if isinstance(side, ast.Name) else None
        is_numbers = type(items) is list and len(items) > 1 and all(map(is_number, items))
        if is_numbers and type(frame.peek(other)) is int:
            return f"{quoted(side)} is a list, so `*` repeats it. It does not multiply its items."
    return None


@_rule_for(ast.AugAssign)
def _list_grows(frame: Frame, node: ast.AugAssign) -> str | None:
    items, more = frame.peek(node.target), frame.peek(node.value)
    is_pairwise = isinstance(more, np.ndarray) or isinstance(node.value, ast.ListComp)
    if type(items) is list and is_pairwise and len(items) == len(more) > 1 and not frame.loops:
        return f"{quoted(node.target)} is a list, so `+=` only makes it longer."
    return None


@_rule_for(ast.Assign, ast.AugAssign)
def _fraction_in_integer_array(frame: Frame, node: ast.Assign | ast.AugAssign) -> Trap | None:
    target = _target(node)
    array = frame.peek(target.value) if isinstance(target, ast.Subscript) else None
    if not (isinstance(array, np.ndarray) and array.dtype.kind in "iu"):
        return None
    if not np.any(np.asarray(frame.value(node.value)) % 1):
        return None
    name = variables(target)[0]
    made = frame.origin(ast.Name(name)) or node
    said = f"`{name}` is an array of integers, so {mention(node.lineno)} loses its fractions."
    return Trap(made.lineno, said)


@_rule_for(ast.Dict)
def _key_twice(frame: Frame, node: ast.Dict) -> Trap | None:
    keys = [key for key in node.keys if isinstance(key, ast.Constant)]
    for place, key in enumerate(keys):
        if any(key.value == earlier.value for earlier in keys[:place]):
            said = f"This dict has the key {key.value!r} twice. The second replaces the first."
            return Trap(key.lineno, said)
    return None


@_rule_for(ast.Constant)
def _texts_joined(frame: Frame, node: ast.Constant) -> str | None:
    text = frame.outline.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset]
    if node.value and re.fullmatch(rb"""(["'])\w*\1\s*(["'])\w*\2""", text):
        return f"With no comma between them, Python joins two texts into one: {node.value!r}."
    return None


@_rule_for(ast.BinOp)
def _column_with_flat_array(frame: Frame, node: ast.BinOp) -> str | None:
    # With `a[:, None] - b` one asks for every pair on purpose.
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


@_rule_for(ast.Call)
def _list_outlives_the_call(frame: Frame, node: ast.Call) -> Trap | None:
    """Spot a list that is filled on each call, but made only once: as a default, or outside."""
    function = frame.function
    if not (isinstance(node.func, ast.Attribute) and node.func.attr in ("append", "extend")):
        return None
    name, items = ast.unparse(node.func.value), frame.peek(node.func.value)
    effect = f"So it still holds what earlier calls put in it, on {mention(node.lineno)}."
    defaults = getattr(frame.globals.get(frame.name), "__defaults__", None) or ()
    if isinstance(function, ast.FunctionDef) and any(items is default for default in defaults):
        return Trap(function.lineno, f"The default for `{name}` is made only once. {effect}")
    is_of_class = any(items is value for value in vars(type(frame.locals.get("self"))).values())
    is_returned = any(name in loaded(each) for each in _inside(function, ast.Return))
    if is_of_class or (is_returned and name not in frame.locals):
        owners = "for all the objects of its class" if is_of_class else f"outside {frame.name}"
        for made in frame.outline.statements:
            is_outside = isinstance(made, ast.Assign) and not frame.outline.function_of(made)
            if is_outside and stored(made) == [name.removeprefix("self.")]:
                return Trap(made.lineno, f"`{name}` is made only once, {owners}. {effect}")
    return None


@_rule_for(ast.Assign)
def _never_read(frame: Frame, node: ast.Assign) -> str | None:
    """Spot a forgotten `self.` in `__init__`, and results that are unpacked and then ignored."""
    target, names = node.targets[0], stored(node.targets[0])
    used = {"_", *loaded(frame.function), *frame.globals}
    if not names or used.intersection(names):
        return None
    if frame.name.endswith(".__init__"):
        return (
            f"Without `self.`, `{names[0]}` belongs to this call alone, and is gone when it ends."
        )
    if isinstance(target, ast.Tuple) and len(target.elts) == len(names) and callee(node.value):
        return f"Nothing ever reads {listed([*map(quoted, target.elts)])}, so this result is lost."
    return None
