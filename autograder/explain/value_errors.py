"""Puts errors in indexing, looping and arithmetic into a beginner's words, with a rule for each."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from autograder.explain.crash_frame import (
    Cause,
    CrashFrame,
    Rule,
    all_about,
    float_story,
    joining,
    rules_in,
)
from autograder.explain.inspection import Unknown, quoted
from autograder.explain.words import brief, counted, is_number, is_sequence, kind
from autograder.model.code import mention

RULES: list[Rule] = []
rule = rules_in(RULES)


@rule("not subscriptable|invalid index to scalar|not support item assignment|too many indices")
def _no_items(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    if not (item := frame.subscript):
        return None
    value, about = frame.value(item.value), frame.about(item.value)
    if callable(value):
        return Cause(f"{about}. A function is called with round brackets.", line=frame.line)
    if isinstance(value, tuple | str | range):
        return Cause(f"{about}, whose items cannot be changed.", line=frame.line)
    if is_sequence(value):
        takes = "1 index" if value.ndim == 1 else f"{value.ndim} indices"
        return Cause(f"{about}, which takes {takes}. {quoted(item)} gives more.", [item.value])
    if isinstance(value, Iterable) and not is_number(value):
        return Cause(f"{about}, whose items have no positions, as a list's do.", [item.value])
    return Cause(f"{about}, so it has no items for {quoted(item)} to pick.", [item.value])


@rule("only integers, slices|indices must be|used as indices|out of range|out of bounds for axis")
def _bad_index(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    if not (item := frame.subscript):
        return None
    if isinstance(item.value, ast.List | ast.Tuple):
        words = f"Square brackets straight after {quoted(item.value)} pick one of its items."
        return Cause(f"{words} Is a comma missing before them?", line=frame.line)
    whole = frame.value(item.value)
    indices = item.slice.elts if isinstance(item.slice, ast.Tuple) else [item.slice]
    if not isinstance(whole, np.ndarray) and len(indices) > 1:
        return Cause(f"{frame.about(item.value)}, which takes one index at a time.", [item.value])
    sizes = np.shape(whole) if isinstance(whole, np.ndarray) else [len(whole)]
    for axis, (index, size) in enumerate(zip(indices, sizes, strict=False)):
        if isinstance(index, ast.Slice):
            ends = [end for end in (index.lower, index.upper) if end and frame.is_a(end, float)]
            if not ends:
                continue
            return Cause(f"A slice needs whole numbers, but {float_story(frame, ends[0])}", ends)
        position = frame.value(index)
        if isinstance(whole, np.ndarray) and _picks_several(position):
            # Indices and axes no longer go one to one, and NumPy's own words name the axis.
            return None
        if not isinstance(position, int | np.integer):
            but = float_story(frame, index) if is_number(position) else f"{frame.about(index)}."
            words = f"A position has to be a whole number, but in {quoted(item)}, {but}"
        elif not -size <= position < size:
            noun = ("row", "column")[axis] if len(sizes) == 2 else "item"
            along = f" along axis {axis}" if len(sizes) > 2 else ""
            has = f"has {counted(size, noun)}{along}, so its last position is {size - 1}"
            words = f"{quoted(item)} asks for position {position}, but {quoted(item.value)} "
            words += f"{has if size else 'is empty'}."
            if isinstance(whole, list) and isinstance(item.ctx, ast.Store):
                words += " Assigning to a position does not make a list longer."
                if not whole:
                    return Cause(words, line=frame.line)
            words += _counter_story(frame, index) if size else ""
        else:
            continue
        if loop := frame.loop_over_items(index):
            words += (
                f" The loop on {mention(loop.lineno)} hands out the items of {quoted(loop)} "
                "themselves, not their positions."
            )
        return Cause(words, [index, item.value], loop.lineno if loop else None)
    return None


def _counter_story(frame: CrashFrame, index: ast.expr) -> str:
    """If a position that is too large is a loop's counter, say what that loop counts."""
    match frame.origin(ast.unparse(index)):
        case ast.For(iter=ast.Call(func=ast.Name(id="range")) as counts, lineno=line):
            story = f" {quoted(index)} counts through {quoted(counts)}, on {mention(line)}."
            if re.search(r"len\(|\.shape|\.size", ast.unparse(counts)):
                return story
            return f"{story} Should that loop stop sooner, or do the positions need their own loop?"
    return ""


def _picks_several(index: object) -> bool:
    """Whether it is one of the indices that NumPy takes besides numbers and slices."""
    if is_sequence(index):
        return np.asarray(index).dtype.kind in "biu"
    return index is None or index is ...


@rule(r"x not in list|is not in list")
def _not_in_list(frame: CrashFrame, match: re.Match[str]) -> Cause:
    whole, item = frame.operands[:2]
    return Cause(f"{quoted(whole)} does not hold {brief(frame.value(item))} at this point.")


@rule("is an empty sequence|iterable argument is empty|pop from (an )?empty")
def _empty(frame: CrashFrame, match: re.Match[str]) -> Cause:
    return Cause(f"{quoted(frame.operands[0])} is empty at this point, so no item can be taken.")


@rule("pop index out of range")
def _pop_too_far(frame: CrashFrame, match: re.Match[str]) -> Cause:
    whole, position = frame.operands
    asked = brief(frame.value(position))
    return Cause(f"pop takes a position. {frame.about(whole)}, with no position {asked}.")


@rule("unhashable type")
def _set_for_dict(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    if not (sets := [part for part in frame.parts if isinstance(part, ast.Set)]):
        return None
    words = "Braces without colons make a set, which cannot hold lists. A dict has `key: value`."
    return Cause(words, line=sets[0].elts[0].lineno)


@rule("^KeyError")
def _no_key(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    if not ((item := frame.subscript) and frame.is_a(item.value, dict)):
        return None
    key, keys = brief(frame.value(item.slice)), list(frame.value(item.value))
    has = f"Its keys are {brief(keys)}." if keys else "It is empty."
    words = f"{quoted(item.value)} has no key {key}. {has}"
    if isinstance(frame.statement, ast.AugAssign) and frame.statement.target is item:
        return Cause(f"{words} A key needs a first value before it can grow.", line=frame.line)
    return Cause(words)


@rule(r"(too many|not enough) values to unpack|cannot unpack non-iterable")
def _unpacking(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    names = frame.node
    if not isinstance(names, ast.Tuple | ast.List):
        return None
    words = f"{quoted(names)} needs {counted(len(names.elts), 'value')}"
    for part in frame.loops:
        if part.target is names:
            if isinstance(part.iter, ast.Tuple):
                return Cause(
                    f"{words} on each pass. With commas, this loop takes all of "
                    f"{quoted(part.iter.elts[0])} first, and not an item from each side by side.",
                    line=frame.line,
                )
            first = next(iter(frame.value(part.iter)), None)
            words += f" on each pass, but the first item of {quoted(part.iter)} is {kind(first)}."
            return Cause(words, [part.iter], frame.line)
    return Cause(f"{words}, but {all_about(frame, frame.operands)}.")


@rule("is not (a container or )?iterable|iteration over a 0-d array")
def _not_iterable(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    if isinstance(frame.node, ast.AugAssign):
        return joining(frame, frame.node.target)
    looped = [loop.iter for loop in frame.loops]
    searched = frame.operands[-1:] if isinstance(frame.node, ast.Compare) else frame.operands
    for node in [*searched, *looped]:
        if is_number(value := frame.value(node)) or not isinstance(value, Iterable):
            words = f"{frame.about(node)}, so it has no items to go through."
            if node in looped and isinstance(value, int):
                return Cause(
                    f"{words} To repeat that often, a loop needs a range.", [node], frame.line
                )
            return Cause(words, [node])
    return None


@rule("inhomogeneous shape|setting an array element with a sequence|broadcast input array")
def _does_not_fit(frame: CrashFrame, match: re.Match[str]) -> Cause:
    given = getattr(frame.statement, "value", None)
    if given and (item := frame.subscript):
        room = kind(frame.value(item))
        return Cause(f"{quoted(item)} has room for {room}, but {frame.about(given)}.", [given])
    return Cause("NumPy cannot make one array out of parts that have different sizes.")


@rule("truth value of an (empty )?array")
def _array_as_condition(frame: CrashFrame, match: re.Match[str]) -> Cause:
    tests = [getattr(part, "test", None) for part in frame.parts]
    tests += [each for loop in frame.loops for each in getattr(loop, "ifs", ())]
    tests += [each for part in frame.parts if isinstance(part, ast.BoolOp) for each in part.values]
    for test in [*filter(None, tests), *frame.operands]:
        sides = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
        if many := [
            side for side in sides if frame.is_a(side, np.ndarray) and frame.value(side).ndim
        ]:
            words = f"{frame.about(many[0])}, so there is one answer for each of its items."
            words += " To decide item by item, you need a loop."
            return Cause(f"Python needs a single yes or no here. But {words}", many[:1])
    return Cause("Python needs a single yes or no here, but has one for each item of an array.")


@rule(r"for \^|bitwise_xor")
def _caret(frame: CrashFrame, match: re.Match[str]) -> Cause:
    return Cause("In Python, ^ does not mean 'to the power of'. Powers use **.", line=frame.line)


@rule("can't multiply sequence|can only concatenate|operand type|not supported between|^UFuncTy")
def _operand_types(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    values = [frame.value(node) for node in frame.operands]
    # In `sum(words)` or `sorted(mixed)` it is the items that clash, and Python names their types.
    if isinstance(frame.node, ast.Call) and len(values) == 1 and "bad operand" not in match.string:
        return None
    words = f"{all_about(frame, frame.operands)}."
    if "Cannot cast" in match.string:
        first = quoted(frame.operands[0])
        return Cause(f"{first} is an array of integers, so it cannot take in fractions.")
    lists = [node for node in frame.operands if frame.is_a(node, list | tuple)]
    if "between" in match[0]:
        if lists and any(map(is_number, values)):
            return Cause(f"{words} To compare each of its items with a number, you need a loop.")
        return Cause(f"{words} Python cannot say which of those is larger.")
    adds = isinstance(getattr(frame.node, "op", None), ast.Add)
    if any(isinstance(value, str) for value in values):
        joins = " And + joins text only to other text." if adds else ""
        return Cause(f"{words} Text is not a number, even when it looks like one.{joins}")
    if lists:
        if adds:
            return joining(frame, lists[0])
        why = "That cannot be done to a whole list or tuple. It needs a loop, or a NumPy array."
        return Cause(f"{words} {why}", lists)
    return Cause(f"{words} This arithmetic cannot be done with that.")


@rule("could not be broadcast together|non-broadcastable output")
def _broadcast(frame: CrashFrame, match: re.Match[str]) -> Cause:
    words = f"{_shapes(frame)} Item-by-item arithmetic needs sizes that agree, from the right."
    if isinstance(getattr(frame.node, "op", None), ast.Mult) and "," in match.string:
        first, second = (np.shape(frame.value(node)) for node in frame.operands)
        if max(len(first), len(second)) > 1 and first[-1:] == second[:1]:
            words += " Note that * is not the matrix product."
    return Cause(words + _flat_transpose(frame))


def _flat_transpose(frame: CrashFrame) -> str:
    """Say so if the line uses `.T` on an array that has only one dimension."""
    for part in frame.parts:
        if isinstance(part, ast.Attribute) and part.attr == "T":
            with suppress(Unknown):
                if np.ndim(frame.value(part.value)) == 1:
                    return f" {quoted(part.value)} is flat, so `.T` does not make it a column."
    return ""


@rule("^ValueError: (matmul|shapes .* not aligned)")
def _matrix_product(frame: CrashFrame, match: re.Match[str]) -> Cause:
    if "enough dimensions" in match.string:
        return Cause(f"{all_about(frame, frame.operands)}. @ needs an array on each side.")
    why = "A matrix product needs the last size of the first to equal the first size of the second."
    transposed = _flat_transpose(frame)
    if transposed and all(np.ndim(frame.value(node)) == 1 for node in frame.operands):
        # With `w.T @ x` a student means one number, and with `x @ w.T` a table.
        if "T" not in [getattr(node, "attr", "") for node in frame.operands[1:]]:
            return Cause(f"{_shapes(frame)} Their lengths must be equal. Did one of them change?")
        return Cause(f"{_shapes(frame)}{transposed} For a table of every pair, see np.outer.")
    return Cause(f"{_shapes(frame)} {why}{transposed}")


def _shapes(frame: CrashFrame) -> str:
    if len(frame.operands) != 2:
        raise Unknown
    try:
        a, b = (f"{quoted(n)} has the shape {np.shape(frame.value(n))}" for n in frame.operands)
    except ValueError:
        raise Unknown from None
    return f"{a}, and {b}."


@rule("numpy boolean subtract")
def _boolean_subtract(frame: CrashFrame, match: re.Match[str]) -> Cause:
    return Cause("NumPy does not subtract one True or False from another. It needs 1 and 0.")


@rule("^ZeroDivisionError")
def _by_zero(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    if "power" in match.string or len(frame.operands) != 2:
        return None
    return Cause(
        f"{quoted(frame.operands[1])} is 0 here, and nothing can be divided by 0.",
        frame.operands[1:],
    )


@rule("math domain error|expected a (positive|nonnegative) input")
def _domain(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    if not (isinstance(frame.node, ast.Call) and frame.operands):
        return None
    given = brief(frame.value(frame.operands[0]))
    return Cause(f"{quoted(frame.node.func)} has no answer for {given}.")
