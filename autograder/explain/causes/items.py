"""Errors in indexing, unpacking and looping."""

import ast
import re
from collections.abc import Iterable

import numpy as np

from autograder.explain.causes.rule import Cause, all_about, float_story, joining, rule
from autograder.explain.scene import Scene, quoted
from autograder.explain.words import brief, counted, is_number, is_sequence, kind


@rule("not subscriptable|invalid index to scalar|not support item assignment|too many indices")
def _no_items(scene: Scene, match: re.Match[str]) -> Cause | None:
    if not (item := scene.subscript):
        return None
    value, about = scene.value(item.value), scene.about(item.value)
    if callable(value):
        return Cause(f"{about}. A function is called with round brackets.", line=scene.line)
    if isinstance(value, tuple | str | range):
        return Cause(f"{about}, whose items cannot be changed.", line=scene.line)
    if is_sequence(value):
        takes = "1 index" if value.ndim == 1 else f"{value.ndim} indices"
        return Cause(f"{about}, which takes {takes}. {quoted(item)} gives more.", [item.value])
    if isinstance(value, Iterable) and not is_number(value):
        return Cause(f"{about}, whose items have no positions, as a list's do.", [item.value])
    return Cause(f"{about}, so it has no items for {quoted(item)} to pick.", [item.value])


@rule("only integers, slices|indices must be|used as indices|out of range|out of bounds for axis")
def _bad_index(scene: Scene, match: re.Match[str]) -> Cause | None:
    if not (item := scene.subscript):
        return None
    whole = scene.value(item.value)
    indices = item.slice.elts if isinstance(item.slice, ast.Tuple) else [item.slice]
    if not isinstance(whole, np.ndarray) and len(indices) > 1:
        return Cause(f"{scene.about(item.value)}, which takes one index at a time.", [item.value])
    sizes = np.shape(whole) if isinstance(whole, np.ndarray) else [len(whole)]
    for axis, (index, size) in enumerate(zip(indices, sizes, strict=False)):
        if isinstance(index, ast.Slice):
            ends = [end for end in (index.lower, index.upper) if end and scene.is_a(end, float)]
            if not ends:
                continue
            return Cause(f"A slice needs whole numbers, but {float_story(scene, ends[0])}", ends)
        position = scene.value(index)
        if isinstance(whole, np.ndarray) and _picks_several(position):
            # Indices and axes no longer go one to one, and NumPy's own words name the axis.
            return None
        if not isinstance(position, int | np.integer):
            but = float_story(scene, index) if is_number(position) else f"{scene.about(index)}."
            words = f"A position has to be a whole number, but in {quoted(item)}, {but}"
        elif not -size <= position < size:
            noun = ("row", "column")[axis] if len(sizes) == 2 else "item"
            along = f" along axis {axis}" * (len(sizes) > 2)
            has = f"has {counted(size, noun)}{along}, so its last position is {size - 1}"
            words = f"{quoted(item)} asks for position {position}, but {quoted(item.value)} "
            words += f"{has if size else 'is empty'}."
            if isinstance(whole, list) and isinstance(item.ctx, ast.Store):
                words += " Assigning to a position does not make a list longer."
        else:
            continue
        if loop := scene.loop_over_items(index):
            words += (
                f" The loop on line {loop.lineno} hands out the items of {quoted(loop)} "
                "themselves, not their positions."
            )
        return Cause(words, [index, item.value], loop.lineno if loop else None)
    return None


def _picks_several(index: object) -> bool:
    """Whether it is one of the indices that NumPy takes besides numbers and slices."""
    if is_sequence(index):
        return np.asarray(index).dtype.kind in "biu"
    return index is None or index is ...


@rule(r"x not in list|is not in list")
def _not_in_list(scene: Scene, match: re.Match[str]) -> Cause:
    whole, item = scene.operands[:2]
    return Cause(f"{quoted(whole)} does not hold {brief(scene.value(item))} at this point.")


@rule("is an empty sequence|iterable argument is empty|pop from (an )?empty")
def _empty(scene: Scene, match: re.Match[str]) -> Cause:
    return Cause(f"{quoted(scene.operands[0])} is empty at this point, so no item can be taken.")


@rule("pop index out of range")
def _pop_too_far(scene: Scene, match: re.Match[str]) -> Cause:
    whole, position = scene.operands
    asked = brief(scene.value(position))
    return Cause(f"pop takes a position. {scene.about(whole)}, with no position {asked}.")


@rule("^KeyError")
def _no_key(scene: Scene, match: re.Match[str]) -> Cause | None:
    if not ((item := scene.subscript) and scene.is_a(item.value, dict)):
        return None
    key, keys = brief(scene.value(item.slice)), list(scene.value(item.value))
    has = f"Its keys are {brief(keys)}." if keys else "It is empty."
    return Cause(f"{quoted(item.value)} has no key {key}. {has}")


@rule(r"(too many|not enough) values to unpack|cannot unpack non-iterable")
def _unpacking(scene: Scene, match: re.Match[str]) -> Cause | None:
    names = scene.node
    if not isinstance(names, ast.Tuple | ast.List):
        return None
    words = f"{quoted(names)} needs {counted(len(names.elts), 'value')}"
    for part in scene.loops:
        if part.target is names:
            if isinstance(part.iter, ast.Tuple):
                return Cause(
                    f"{words} on each pass. With commas, this loop takes all of "
                    f"{quoted(part.iter.elts[0])} first, and not an item from each side by side.",
                    line=scene.line,
                )
            first = next(iter(scene.value(part.iter)), None)
            words += f" on each pass, but the first item of {quoted(part.iter)} is {kind(first)}."
            return Cause(words, [part.iter], scene.line)
    return Cause(f"{words}, but {all_about(scene, scene.operands)}.")


@rule("is not (a container or )?iterable|iteration over a 0-d array")
def _not_iterable(scene: Scene, match: re.Match[str]) -> Cause | None:
    if isinstance(scene.node, ast.AugAssign):
        return joining(scene, scene.node.target)
    looped = [loop.iter for loop in scene.loops]
    searched = scene.operands[-1:] if isinstance(scene.node, ast.Compare) else scene.operands
    for node in [*searched, *looped]:
        if is_number(value := scene.value(node)) or not isinstance(value, Iterable):
            words = f"{scene.about(node)}, so it has no items to go through."
            if node in looped and isinstance(value, int):
                return Cause(
                    f"{words} To repeat that often, a loop needs a range.", [node], scene.line
                )
            return Cause(words, [node])
    return None


@rule("inhomogeneous shape|setting an array element with a sequence|broadcast input array")
def _does_not_fit(scene: Scene, match: re.Match[str]) -> Cause:
    given = getattr(scene.statement, "value", None)
    if given and (item := scene.subscript):
        room = kind(scene.value(item))
        return Cause(f"{quoted(item)} has room for {room}, but {scene.about(given)}.", [given])
    return Cause("NumPy cannot make one array out of parts that have different sizes.")
