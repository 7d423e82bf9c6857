"""Errors in arithmetic and in conditions."""

import ast
import re

import numpy as np

from autograder.explain.causes.rule import Cause, all_about, joining, rule
from autograder.explain.scene import Scene, Unknown, quoted
from autograder.explain.words import brief


@rule("truth value of an (empty )?array")
def _array_as_condition(scene: Scene, match: re.Match[str]) -> Cause:
    tests = [getattr(part, "test", None) for part in scene.parts]
    tests += [each for loop in scene.loops for each in getattr(loop, "ifs", ())]
    tests += [each for part in scene.parts if isinstance(part, ast.BoolOp) for each in part.values]
    for test in [*filter(None, tests), *scene.operands]:
        sides = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
        if many := [
            side for side in sides if scene.is_a(side, np.ndarray) and scene.value(side).ndim
        ]:
            words = f"{scene.about(many[0])}, so there is one answer for each of its items."
            return Cause(f"Python needs a single yes or no here. But {words}", many[:1])
    return Cause("Python needs a single yes or no here, but has one for each item of an array.")


@rule(r"for \^|bitwise_xor")
def _caret(scene: Scene, match: re.Match[str]) -> Cause:
    return Cause("In Python, ^ does not mean 'to the power of'. Powers use **.", line=scene.line)


@rule("can't multiply sequence|can only concatenate|operand type|not supported between|^UFuncTy")
def _operand_types(scene: Scene, match: re.Match[str]) -> Cause | None:
    values = [scene.value(node) for node in scene.operands]
    # In `sum(words)` or `sorted(mixed)` it is the items that clash, and Python names their types.
    if isinstance(scene.node, ast.Call) and len(values) == 1 and "bad operand" not in match.string:
        return None
    words = f"{all_about(scene, scene.operands)}."
    if "Cannot cast" in match.string:
        first = quoted(scene.operands[0])
        return Cause(f"{first} is an array of integers, so it cannot take in fractions.")
    if "between" in match[0]:
        return Cause(f"{words} Python cannot say which of those is larger.")
    adds = isinstance(getattr(scene.node, "op", None), ast.Add)
    if any(isinstance(value, str) for value in values):
        joins = " And + joins text only to other text." * adds
        return Cause(f"{words} Text is not a number, even when it looks like one.{joins}")
    if lists := [node for node in scene.operands if scene.is_a(node, list | tuple)]:
        if adds:
            return joining(scene, lists[0])
        why = "That cannot be done to a whole list or tuple, only to its items or to a NumPy array."
        return Cause(f"{words} {why}", lists)
    return Cause(f"{words} This arithmetic cannot be done with that.")


@rule("could not be broadcast together|non-broadcastable output")
def _broadcast(scene: Scene, match: re.Match[str]) -> Cause:
    words = f"{_shapes(scene)} Item-by-item arithmetic needs sizes that agree, from the right."
    if isinstance(getattr(scene.node, "op", None), ast.Mult) and "," in match.string:
        first, second = (np.shape(scene.value(node)) for node in scene.operands)
        if max(len(first), len(second)) > 1 and first[-1:] == second[:1]:
            words += " Note that * is not the matrix product."
    return Cause(words)


@rule("^ValueError: (matmul|shapes .* not aligned)")
def _matrix_product(scene: Scene, match: re.Match[str]) -> Cause:
    if "enough dimensions" in match.string:
        return Cause(f"{all_about(scene, scene.operands)}. @ needs an array on each side.")
    why = "A matrix product needs the last size of the first to equal the first size of the second."
    return Cause(f"{_shapes(scene)} {why}")


def _shapes(scene: Scene) -> str:
    if len(scene.operands) != 2:
        raise Unknown
    try:
        a, b = (f"{quoted(n)} has the shape {np.shape(scene.value(n))}" for n in scene.operands)
    except ValueError:
        raise Unknown from None
    return f"{a}, and {b}."


@rule("numpy boolean subtract")
def _boolean_subtract(scene: Scene, match: re.Match[str]) -> Cause:
    return Cause("NumPy does not subtract one True or False from another. It needs 1 and 0.")


@rule("^ZeroDivisionError")
def _by_zero(scene: Scene, match: re.Match[str]) -> Cause | None:
    if "power" in match.string or len(scene.operands) != 2:
        return None
    return Cause(
        f"{quoted(scene.operands[1])} is 0 here, and nothing can be divided by 0.",
        scene.operands[1:],
    )


@rule("math domain error|expected a (positive|nonnegative) input")
def _domain(scene: Scene, match: re.Match[str]) -> Cause | None:
    if not (isinstance(scene.node, ast.Call) and scene.operands):
        return None
    given = brief(scene.value(scene.operands[0]))
    return Cause(f"{quoted(scene.node.func)} has no answer for {given}.")
