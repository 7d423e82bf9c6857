"""Python's traps: lines that run without an error, but do not do what they seem to do.

Just before a statement runs, `trap_finder` shows its nodes to the rules below. Each looks at
one kind of node, with the variables' real values, and returns a sentence if the trap has sprung.
A sentence says what the line does, and not what it should be.
"""

import ast
import re
from types import FunctionType, ModuleType

import numpy as np

from autograder.explain.inspection import (
    Loop,
    always_returns,
    assigned,
    is_empty_start,
    is_read,
    quoted,
    variables,
)
from autograder.explain.trap_finder import Site, Trap, TrapRules, calls, method
from autograder.explain.words import is_number, listed
from autograder.model.code import mention

_CHANGES_A_ROW = re.compile(r"\]\[.*\]\s*[-+*/]?=[^=]|\]\.append")
_GROWING = ("append", "extend", "insert")
_SHRINKING = ("remove", "pop")
_IN_PLACE = (*_GROWING, "remove", "sort", "reverse", "clear")
_PURE_FUNCTIONS = ("sorted", "reversed", "abs", "round", "sum", "min", "max", "list")
_PURE_IN_NUMPY = re.compile(
    r"append|as(array|type)|array|reshape|transpose|flatten|ravel|round|abs|sum|mean|dot|outer|"
    r"concatenate|[hv]stack|insert|delete|clip|copy|exp|log|add|subtract|multiply|where"
)
_PURE_IN_PANDAS = re.compile(
    r"drop(na|_duplicates)?|fillna|rename|replace|sort_(values|index)|(re)?set_index|astype|assign"
)

RULES = TrapRules()
trap = RULES.add


@trap(ast.Expr, needs_values=False)
def _stores_nothing(site: Site, node: ast.Expr) -> str | None:
    match node.value:
        case ast.Compare(ops=[ast.Lt()]) if "<-" in site.outline.text(node.lineno):
            return "Python has no arrow: it reads `<-` as 'less than minus', and stores nothing."
        case ast.Compare(ops=[ast.Eq()]):
            return "`==` only compares, so this line stores nothing."
        case ast.UnaryOp(operand=ast.UnaryOp()):
            return "Python has no `++` or `--`: it reads them as two signs, and stores nothing."
        case ast.BinOp():
            return "This line works out a value, but stores it nowhere, so nothing changes."
    return None


@trap(ast.Expr)
def _new_value_dropped(site: Site, node: ast.Expr) -> str | None:
    call = node.value
    if not isinstance(call, ast.Call) or {"out", "inplace"} & {k.arg for k in call.keywords}:
        return None
    if isinstance(call.func, ast.Attribute):
        owner, name = site.peek(call.func.value), call.func.attr
        if isinstance(owner, np.ndarray) or owner is np:
            is_pure = bool(_PURE_IN_NUMPY.fullmatch(name)) or (owner is np and name == "sort")
            # A third argument of a NumPy function may be where its result goes.
            is_pure = is_pure and (owner is not np or len(call.args) < 3)
        elif type(owner).__module__.startswith("pandas"):
            is_pure = bool(_PURE_IN_PANDAS.fullmatch(name))
        else:
            is_pure = isinstance(owner, str) and name != "index"
    else:
        is_pure = calls(call, *_PURE_FUNCTIONS) and ast.unparse(call.func) not in site.globals
    said = f"{quoted(call.func)} changes nothing: it returns a new value, and this line drops it."
    return said if is_pure else None


@trap(ast.Assign, needs_values=False)
def _sign_after_equals(site: Site, node: ast.Assign) -> str | None:
    if found := re.match(r"[^=]*\s=([+-])\s|[^=]*=(\+)", site.outline.text(node.lineno)):
        sign = found[1] or found[2]
        return (
            f"`={sign}` is not `{sign}=`: it is a plain `=` and a sign, so the old value is lost."
        )
    return None


@trap(ast.Assign, ast.Return)
def _none_kept(site: Site, node: ast.Assign | ast.Return) -> str | None:
    call = node.value
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        name = call.func.attr
        if name in _IN_PLACE and type(site.peek(call.func.value)) in (list, np.ndarray):
            return f"`{name}` changes the list itself and gives back None, which this line keeps."
    return None


@trap(ast.Name, ast.Attribute)
def _never_called(site: Site, node: ast.Name | ast.Attribute) -> str | None:
    parent = site.parent(node)
    is_operand = isinstance(parent, ast.BinOp | ast.Compare | ast.UnaryOp | ast.BoolOp | ast.Expr)
    is_operand |= node in (getattr(parent, "test", None), getattr(parent, "iter", None))
    is_kept = isinstance(parent, ast.Assign | ast.Return | ast.Tuple | ast.List | ast.Dict)
    is_kept |= method(parent)[1] == "append" and node is not parent.func
    if not (isinstance(node.ctx, ast.Load) and (is_operand or is_kept)):
        return None
    value = site.peek(node)
    is_own = isinstance(value, FunctionType) and value.__globals__ is site.globals
    is_method = not isinstance(getattr(value, "__self__", np), ModuleType) and callable(value)
    is_named_outright = isinstance(node, ast.Attribute) or node.id not in site.locals
    if not ((is_own or is_method) and is_named_outright):
        return None
    if isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.Is | ast.IsNot):
        return None
    # A function may be kept on purpose, to be called later through a variable.
    if is_kept and any("." in name for name in variables(*getattr(site.statement, "targets", ()))):
        return None
    indirect = {*site.locals, *assigned(site.function)}
    for call in site.statements(ast.Call) if is_kept else ():
        if isinstance(call.func, ast.Subscript) or ast.unparse(call.func) in indirect:
            return None
    return f"Without round brackets, {quoted(node)} is never called: this is the function itself."


@trap(ast.Assign, ast.AugAssign)
def _loop_variable_changed(site: Site, node: ast.Assign | ast.AugAssign) -> str | None:
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    if not isinstance(target, ast.Name):
        return None
    for loop in site.loops:
        if not isinstance(loop, ast.For) or target.id not in variables(loop.target):
            continue
        # `+=` changes an array or a list in place, but never a number or a text.
        is_in_place = type(node) is ast.AugAssign and type(site.peek(target)) in (np.ndarray, list)
        is_used = site.is_read_after(target.id, node.end_lineno, loop.end_lineno)
        is_used |= repr(target.id) in ast.unparse(loop)  # In quotes, which is another mistake.
        if is_in_place or is_used or calls(loop.iter, "range") or loop is not site.loops[0]:
            return None
        opening = "On a plain number, this" if isinstance(node, ast.AugAssign) else "This"
        return (
            f"{opening} changes only the loop's variable {quoted(target)}, and not the item that "
            "it came from. The next pass replaces it."
        )
    return None


@trap(ast.Assign, needs_values=False)
def _overwritten_in_loop(site: Site, node: ast.Assign) -> str | None:
    """Spot `total = x[i]` in a loop, where `total` started as 0 and was meant to grow."""
    name, *indices = variables(node.targets[0])
    parent = site.parent(node)
    # An `if` with no `else` picks out one pass, as in a search for the best item.
    is_chosen = isinstance(parent, ast.If) and not parent.orelse
    if is_chosen or isinstance(node.value, ast.Constant) or is_empty_start(node.value):
        return None
    # If a loop or an assignment sets one of the indices, each pass stores in another place.
    loops = [
        s for s in site.loops if isinstance(s, ast.For) and not assigned(s.target) & {*indices}
    ]
    if not loops or any(
        assigned(s) & {*indices} for s in site.statements(ast.Assign | ast.AugAssign)
    ):
        return None
    loop = loops[0]
    inside = list(ast.walk(loop))
    targets = [t for step in inside if isinstance(step, ast.Assign) for t in step.targets]
    stores = {part for target in targets for part in ast.walk(target)}
    is_used = any(getattr(part, "id", "") == name and part not in stores for part in inside)
    ends_early = any(isinstance(part, ast.Break | ast.Return) for part in inside)
    starts = [s for s in site.statements(ast.Assign) if s.lineno < loop.lineno]
    values = [
        v
        for s in starts
        if name in assigned(s)
        for v in getattr(s.value, "elts", None) or [s.value]
    ]
    began_empty = any(map(is_empty_start, values))
    if is_used or ends_early or not began_empty or "." in name:
        return None
    return (
        f"Each pass of the loop on {mention(loop.lineno)} replaces {quoted(node.targets[0])}, "
        "so only the last pass counts."
    )


@trap(ast.Assign, needs_values=False)
def _started_afresh_in_loop(site: Site, node: ast.Assign) -> str | None:
    loop, name = site.parent(node), ast.unparse(node.targets[0])
    if not (isinstance(loop, Loop) and is_empty_start(node.value)):
        return None
    uses = [part for part in loop.body if part is not node and name in variables(part)]
    is_only_added_to = len(uses) == 1 and _adds_to(uses[0], name)
    if is_only_added_to and site.is_read_after(name, loop.end_lineno):
        return (
            f"This starts `{name}` afresh on every pass of its loop, so only the last one counts."
        )
    return None


def _adds_to(statement: ast.stmt, name: str) -> bool:
    match statement:
        case ast.AugAssign(target=ast.Name(id=target)) | ast.Assign(targets=[ast.Name(id=target)]):
            return target == name
        case ast.Expr(value=call):
            return method(call)[0] == name
        case ast.If(body=[only], orelse=[]):
            return name not in variables(statement.test) and _adds_to(only, name)
    return False


@trap(ast.Return)
def _return_on_first_pass(site: Site, node: ast.Return) -> str | None:
    for loop in (loop for loop in site.loops[-1:] if always_returns(loop.body)):
        if ast.Continue not in map(type, ast.walk(loop)) and site.repeats(loop):
            return (
                f"The loop on {mention(loop.lineno)} always reaches a return in its first pass. "
                "That ends the function, so there is never a second pass."
            )
    return None


@trap(ast.For, needs_values=False)
def _counter_reused(site: Site, node: ast.For) -> str | None:
    name = ast.unparse(node.target)
    for outer in (loop for loop in site.loops if isinstance(loop, ast.For)):
        later = [s for s in outer.body if s.lineno > node.lineno and not isinstance(s, ast.For)]
        if ast.unparse(outer.target) == name and is_read(name, *later):
            return f"This overwrites the `{name}` that the loop on {mention(outer.lineno)} uses."
    return None


@trap(ast.Call)
def _changed_while_looping(site: Site, node: ast.Call) -> str | None:
    if method(node)[1] not in _SHRINKING:
        return None
    for loop in site.loops:
        ends = any(isinstance(part, ast.Break | ast.Return) for part in ast.walk(loop))
        if isinstance(loop, ast.For) and not ends and isinstance(node.func, ast.Attribute):
            items = site.peek(loop.iter)
            if type(items) is list and items is site.peek(node.func.value):
                return "This shortens the list that its loop goes through, so the loop skips items."
    return None


@trap(ast.BinOp, needs_values=False)
def _rows_shared(site: Site, node: ast.BinOp) -> str | None:
    match node:
        case ast.BinOp(op=ast.Mult(), left=ast.List(elts=[row])):
            is_list = isinstance(getattr(row, "left", row), ast.List) or is_empty_start(row)
            is_changed = any(map(_CHANGES_A_ROW.search, site.outline.lines))
            if is_list and is_changed and not isinstance(row, ast.Constant):
                return "Every row of this is the same list, so changing one row changes them all."
    return None


@trap(ast.Assign, needs_values=False)
def _one_array_for_two_names(site: Site, node: ast.Assign) -> str | None:
    if (
        len(node.targets) > 1
        and is_empty_start(node.value)
        and not isinstance(node.value, ast.Constant)
    ):
        names = listed([*map(quoted, node.targets)])
        return f"{names} are names for one and the same value, so changing one changes the other."
    return None


@trap(ast.Compare, ast.Call, ast.BinOp)
def _compared_with_itself(site: Site, node: ast.expr) -> str | None:
    match node:
        case ast.Compare(left=one, ops=[ast.Eq() | ast.NotEq()], comparators=[other]):
            pass
        case ast.BinOp(left=one, op=ast.Sub(), right=other):
            pass
        case ast.Call(args=[one, other]) if method(node)[1] in ("array_equal", "allclose"):
            pass
        case _:
            return None
    value = site.peek(one)
    if not (isinstance(value, list | dict | np.ndarray) and value is site.peek(other)):
        return None
    names = {ast.unparse(one), ast.unparse(other)}
    for step in site.statements(ast.Assign):
        if {*map(ast.unparse, [*step.targets, step.value])} == names and _changes(site, names):
            return (
                f"{quoted(one)} and {quoted(other)} are two names for one array or list, so they "
                f"never differ. The `=` on {mention(step.lineno)} makes no copy."
            )
    return None


def _changes(site: Site, names: set[str]) -> bool:
    """Whether the file changes an array in place. If it never does, it needs no copy."""
    return any(
        (isinstance(s, ast.AugAssign) and variables(s.target)[0] in names)
        or (isinstance(s, ast.Assign) and isinstance(s.targets[0], ast.Subscript))
        for s in site.outline.statements
    )


@trap(ast.Assign, ast.AugAssign)
def _fraction_in_integer_array(site: Site, node: ast.Assign | ast.AugAssign) -> Trap | None:
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    if not isinstance(target, ast.Subscript):
        return None
    array = site.peek(target.value)
    if not (isinstance(array, np.ndarray) and array.dtype.kind in "iu"):
        return None
    value = np.asarray(site.value(node.value))
    if value.dtype.kind != "f" or (value == np.trunc(value)).all():
        return None
    name = variables(target)[0]
    made = [s for s in site.statements(ast.Assign) if ast.unparse(s.targets[0]) == name]
    made = [statement for statement in made if statement.lineno < node.lineno]
    said = f"`{name}` is an array of integers, so {mention(node.lineno)} loses its fractions."
    return Trap(made[-1].lineno if made else node.lineno, said)


@trap(ast.Dict, needs_values=False)
def _key_twice(site: Site, node: ast.Dict) -> Trap | None:
    seen = set()
    for key in (key for key in node.keys if isinstance(key, ast.Constant)):
        if key.value in seen:
            said = f"This dict has the key {key.value!r} twice. The second replaces the first."
            return Trap(key.lineno, said)
        seen.add(key.value)
    return None


@trap(ast.Constant, needs_values=False)
def _texts_joined(site: Site, node: ast.Constant) -> str | None:
    text = site.outline.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset]
    if re.fullmatch(rb"""(["'])\w*\1\s*(["'])\w*\2""", text) and node.value:
        return f"With no comma between them, Python joins two texts into one: {node.value!r}."
    return None


@trap(ast.BoolOp, needs_values=False)
def _or_with_a_constant(site: Site, node: ast.BoolOp) -> str | None:
    match node:
        case ast.BoolOp(op=ast.Or(), values=[ast.Compare(), ast.Constant(value=value), *_]) if (
            value
        ):
            return f"After `or`, {value!r} is not compared with anything. It always counts as true."
    return None


@trap(ast.Compare)
def _never_equal(site: Site, node: ast.Compare) -> str | None:
    one, other = site.peek(node.left), site.peek(node.comparators[0])
    if isinstance(node.ops[0], ast.Is | ast.IsNot) and one is not None and other is not None:
        if isinstance(one, float | np.generic) or isinstance(other, float | np.generic):
            return "`is` asks whether two values are one object. Equal numbers often are not."
    elif isinstance(node.ops[0], ast.Eq | ast.NotEq) and type(one) is list and type(other) is int:
        return f"{quoted(node.left)} is a whole list, and a list is never equal to a number."
    return None


@trap(ast.While)
def _condition_never_changes(site: Site, node: ast.While) -> str | None:
    names = variables(node.test)
    are_numbers = all(is_number(site.locals.get(name)) for name in names)
    if not names or not are_numbers or set(names) & assigned(node):
        return None
    either = " or ".join(f"`{name}`" for name in names)
    return f"Nothing in this loop changes {either}, so its condition stays as it is."


@trap(ast.BinOp, needs_values=False)
def _caret_for_power(site: Site, node: ast.BinOp) -> str | None:
    if isinstance(node.op, ast.BitXor) and ast.unparse(node.right) in ("2", "3"):
        return "In Python, ^ does not mean 'to the power of'. Powers use **."
    return None


@trap(ast.BinOp, ast.AugAssign)
def _arithmetic_on_the_wrong_shape(site: Site, node: ast.BinOp | ast.AugAssign) -> str | None:
    sides = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
    one, other = map(site.peek, sides)
    is_pairwise = isinstance(other, np.ndarray) or isinstance(sides[1], ast.ListComp)
    is_list = type(one) is list and isinstance(node, ast.AugAssign) and not site.loops
    if is_list and is_pairwise and len(one) == len(other) > 1:
        return f"{quoted(sides[0])} is a list, so `+=` only makes it longer."
    # With `a[:, None] - b` one asks for every pair on purpose.
    if isinstance(node.op, ast.Add | ast.Sub) and "None" not in ast.unparse(node):
        shapes = sorted(np.shape(v) if isinstance(v, np.ndarray) else () for v in (one, other))
        if len(shapes[0]) == 1 and shapes[0][0] > 1 and shapes[1] == (*shapes[0], 1):
            return (
                f"One of {quoted(sides[0])} and {quoted(sides[1])} is a column and one is flat, so "
                f"NumPy pairs every item with every other, into the shape {shapes[0] * 2}."
            )
    for side, items, count in ((sides[0], one, other), (sides[1], other, one)):
        is_numbers = type(items) is list and len(items) > 1 and all(map(is_number, items))
        is_repeated = isinstance(node.op, ast.Mult) and type(count) is int
        if is_numbers and is_repeated and isinstance(side, ast.Name):
            return f"{quoted(side)} is a list, so `*` repeats it. It does not multiply its items."
    return None


@trap(ast.Call)
def _list_outlives_the_call(site: Site, node: ast.Call) -> Trap | None:
    name, action = method(node)
    if action not in _GROWING or not isinstance(node.func, ast.Attribute):
        return None
    items, function = site.peek(node.func.value), site.function
    if type(items) is not list or not isinstance(function, ast.FunctionDef):
        return None
    defaults = getattr(site.globals.get(function.name), "__defaults__", None) or ()
    own_class = vars(type(site.locals.get("self")))
    returned = [s for s in site.statements(ast.Return) if is_read(name, s)]
    effect = f"So it still holds what earlier calls put in it, on {mention(node.lineno)}."
    if any(items is default for default in defaults):
        return Trap(function.lineno, f"The default for `{name}` is made only once. {effect}")
    is_of_class = any(items is value for value in own_class.values())
    if not (is_of_class or (returned and name not in {*site.locals, *assigned(function)})):
        return None
    name = name.removeprefix("self.")
    outside = [s for s in site.outline.statements if not site.outline.function_of(s)]
    made = next(s for s in outside if isinstance(s, ast.Assign) and variables(*s.targets) == [name])
    owners = "for all the objects of its class" if is_of_class else f"outside {function.name}"
    return Trap(made.lineno, f"`{name}` is made only once, {owners}. {effect}")


@trap(ast.Assign, needs_values=False)
def _result_never_read(site: Site, node: ast.Assign) -> str | None:
    names = variables(*node.targets)
    is_plain = all(isinstance(t, ast.Name | ast.Tuple) for t in node.targets) and "_" not in names
    is_local = is_plain and not site.statements(ast.Global | ast.Nonlocal)
    if not is_local or any("." in name or is_read(name, site.function) for name in names):
        return None
    if getattr(site.function, "name", "") == "__init__":
        return (
            f"Without `self.`, `{names[0]}` belongs to this call alone, and is gone when it ends."
        )
    if len(names) > 1 and isinstance(node.value, ast.Call):
        return f"Nothing ever reads {listed([f'`{n}`' for n in names])}, so this result is lost."
    return None
