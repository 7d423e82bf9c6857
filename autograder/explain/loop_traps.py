"""The rules for traps in loops. `traps.py` defines a `Rule`, and lists these in `_RULES`."""

import ast
import re
from collections.abc import Sized

import numpy as np

from autograder.explain.frame import Frame
from autograder.explain.outline import (
    Loop,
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


def loop_variable_changed(frame: Frame, node: ast.Assign | ast.AugAssign) -> str | None:
    """Spot `for w in weights: w = w - 1`, which leaves `weights` as it was."""
    target, loop = target_of(node), next(iter(frame.loops), None)
    if not (isinstance(target, ast.Name) and isinstance(loop, ast.For)):
        return None
    if target.id not in names_assigned(loop.target) or called_name(loop.iter) == "range":
        return None
    # `+=` changes an array or a list in place, but never a number or a text.
    is_in_place = type(node) is ast.AugAssign and type(frame.peek(target)) in (np.ndarray, list)
    below = [each for each in find_nodes(loop, ast.stmt) if each.lineno > node.lineno]
    if is_in_place or any(re.search(rf"\b{target.id}\b", ast.unparse(each)) for each in below):
        return None
    opening = "On a plain number, this" if isinstance(node, ast.AugAssign) else "This"
    return (
        f"{opening} changes only the loop's variable `{target.id}`, and not the item that it came "
        "from. The next pass replaces it."
    )


def overwritten_in_loop(frame: Frame, node: ast.Assign) -> str | None:
    """Spot `tally = x[i]` in a loop, where `tally` started as 0 and was meant to grow."""
    target, parent = node.targets[0], frame.outline.parents[node]
    name, *indices = variables(target)
    # An `if` with no `else` picks out one pass, as in a search for the best item.
    is_chosen = isinstance(parent, ast.If) and not parent.orelse
    if is_chosen or isinstance(node.value, ast.Constant) or is_empty_start(node.value):
        return None

    # If a loop or an assignment sets one of the indices, each pass stores in another place.
    def sets_an_index(node: ast.AST) -> bool:
        return not set(indices).isdisjoint(names_assigned(node))

    for_loops = [loop for loop in frame.loops if isinstance(loop, ast.For)]
    loop = next((each for each in for_loops if not sets_an_index(each.target)), None)
    if loop is None or find_nodes(loop, ast.Break | ast.Return):
        return None
    assignments = find_nodes(frame.function, ast.Assign | ast.AugAssign)
    if any(map(sets_an_index, assignments)) or _is_read_in(loop, name):
        return None
    above = [each for each in assignments if each.lineno < loop.lineno]
    if not any(name in names_assigned(each) and _starts_empty(each) for each in above):
        return None
    return (
        f"Each pass of the loop on {mention(loop.lineno)} replaces {quoted(target)}, "
        "so only the last pass counts."
    )


def _is_read_in(loop: ast.For, name: str) -> bool:
    """Whether a loop uses `name` anywhere but on the left of an `=`."""
    uses = [each for each in find_nodes(loop, ast.Name) if each.id == name]
    targets = [each for each in find_nodes(loop, ast.Assign) if name in variables(each.targets[0])]
    return len(uses) > len(targets)


def _starts_empty(statement: ast.Assign) -> bool:
    """Whether this is like `tally = 0`, or `tally, count = 0, 0`."""
    values = getattr(statement.value, "elts", None) or [statement.value]
    return any(map(is_empty_start, values))


def started_afresh_in_loop(frame: Frame, node: ast.Assign) -> str | None:
    """Spot `tally = 0` inside the loop that adds to `tally`, which is used after that loop."""
    loop, name = frame.outline.parents[node], ast.unparse(node.targets[0])
    if not (isinstance(loop, Loop) and is_empty_start(node.value)):
        return None
    uses = [each for each in loop.body if each is not node and name in variables(each)]
    below = [s for s in find_nodes(frame.function, ast.stmt) if s.lineno > (loop.end_lineno or 0)]
    if len(uses) == 1 and _adds_to(uses[0], name) and name in variables(*below):
        return f"This starts `{name}` afresh on every pass of its loop, so only the last counts."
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


def condition_never_changes(frame: Frame, node: ast.While) -> str | None:
    names = variables(node.test)
    are_numbers = all(is_number(frame.locals.get(name)) for name in names)
    if not names or not are_numbers or set(names) & set(names_assigned(node)):
        return None
    either = " or ".join(f"`{name}`" for name in names)
    return f"Nothing in this loop changes {either}, so its condition stays as it is."


def return_on_first_pass(frame: Frame, node: ast.Return) -> str | None:
    if not frame.loops:
        return None
    loop = frame.loops[-1]
    if not _always_returns(loop.body) or find_nodes(loop, ast.Continue):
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


def counter_reused(frame: Frame, node: ast.For) -> str | None:
    """Spot `for i` inside another `for i`, whose `i` is still needed afterwards."""
    name = ast.unparse(node.target)
    for outer in (loop for loop in frame.loops if isinstance(loop, ast.For)):
        later = [s for s in outer.body if s.lineno > node.lineno and not isinstance(s, ast.For)]
        if ast.unparse(outer.target) == name and any(name in names_read(each) for each in later):
            return f"This overwrites the `{name}` that the loop on {mention(outer.lineno)} uses."
    return None


def shortened_while_looping(frame: Frame, node: ast.Call) -> str | None:
    if not (isinstance(node.func, ast.Attribute) and node.func.attr in ("remove", "pop")):
        return None
    items = frame.peek(node.func.value)
    for loop in frame.loops:
        is_over_items = isinstance(loop, ast.For) and frame.peek(loop.iter) is items
        if type(items) is list and is_over_items and not find_nodes(loop, ast.Break | ast.Return):
            return "This shortens the list that its loop goes through, so the loop skips items."
    return None
