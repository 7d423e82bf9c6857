"""Errors in calling a function."""

import ast
import re

import numpy as np

from autograder.explain.causes.rule import Cause, all_about, float_story, rule
from autograder.explain.scene import Scene, quoted
from autograder.explain.words import counted, is_number, is_sequence, kind

_IN_PLACE = ("append", "extend", "insert", "remove", "reverse", "sort")


@rule("^EOFError")
def _no_keyboard(scene: Scene, match: re.Match[str]) -> Cause:
    words = "Nobody is at the keyboard during a check: use the arguments, not input()."
    return Cause(words, line=scene.line)


@rule("object is not callable")
def _not_callable(scene: Scene, match: re.Match[str]) -> Cause | None:
    if not isinstance(scene.node, ast.Call):
        return None
    called = scene.node.func
    name, value = ast.unparse(called), scene.value(called)
    if scene.hidden_function(name) and name in scene.locals:
        origin = scene.origin(name)
        words = (
            f"{scene.about(called)} here, and that variable hides the function of the same name."
        )
        return Cause(words, [called], origin.lineno if origin else None)
    words = f"Round brackets straight after {quoted(called)} call it, but it is {kind(value)}."
    if is_number(value):
        words += " Unlike in maths, multiplying always needs its sign."
    elif is_sequence(value) or isinstance(value, dict | str):
        words += " Items are picked with square brackets."
    return Cause(words, [called], scene.line)


@rule(r"^TypeError: ([\w.<>]+)\(\) (missing \d+ req|takes .* given|got an unexp|got multiple)")
def _arguments(scene: Scene, match: re.Match[str]) -> Cause | None:
    if not isinstance(call := scene.node, ast.Call):
        return None
    function = scene.value(call.func)
    if not (code := getattr(function, "__code__", None)):
        return Cause(match.string.partition(": ")[2] + ".", line=scene.line)
    names = list(code.co_varnames[: code.co_argcount])
    if hasattr(function, "__self__") and names[:1] != ["self"]:
        words = f"{match[1]} is a method, so Python passes it the object first. Where is `self`?"
        return Cause(words, line=code.co_firstlineno)
    taken = ", ".join(names[hasattr(function, "__self__") :])
    given = ", ".join(ast.unparse(argument) for argument in [*call.args, *call.keywords])
    return Cause(f"{match[1]} takes ({taken}), but this call gives it ({given}).", line=scene.line)


@rule("cannot be interpreted as an integer|only integer scalar arrays can be converted")
def _not_a_count(scene: Scene, match: re.Match[str]) -> Cause | None:
    wrong = [node for node in scene.operands if not scene.is_a(node, int | np.integer)]
    if not (isinstance(scene.node, ast.Call) and wrong):
        return None
    words, value = f"{quoted(scene.node.func)} needs a whole number", scene.value(wrong[-1])
    if is_number(value):
        return Cause(f"{words}, but {float_story(scene, wrong[-1])}", wrong[-1:])
    words += f", but {scene.about(wrong[-1])}."
    if ast.unparse(scene.node.func) == "range" and is_sequence(value):
        words += " Do you mean how many items it has?"
    return Cause(words, wrong[-1:], scene.line)


@rule(r"only (length-1|size-1|0-dimensional) arrays can be conv|must be real number, not list")
def _not_one_number(scene: Scene, match: re.Match[str]) -> Cause | None:
    many = [node for node in scene.operands if is_sequence(scene.value(node))]
    if not (isinstance(scene.node, ast.Call) and many):
        return None
    words = f"{quoted(scene.node.func)} takes one number, but {scene.about(many[0])}."
    if getattr(scene.value(scene.node.func), "__module__", "") == "math":
        words += " NumPy's functions work on every item of an array, and those of math do not."
    return Cause(words, many)


@rule(r"has no len\(\)|len\(\) of unsized")
def _no_length(scene: Scene, match: re.Match[str]) -> Cause:
    return Cause(f"{all_about(scene, scene.operands)}, so it has no length.")


@rule("Cannot interpret '.*' as a data type")
def _shape_in_pieces(scene: Scene, match: re.Match[str]) -> Cause:
    words = (
        "NumPy took the second argument for a type. A shape is one argument, in its own brackets."
    )
    return Cause(words, line=scene.line)


@rule(r"axis (-?\d+) is out of bounds for array of dimension (\d+)")
def _no_axis(scene: Scene, match: re.Match[str]) -> Cause:
    has = counted(int(match[2]), "dimension")
    return Cause(f"The array has {has}, and axes count from 0, so it has no axis {match[1]}.")


@rule("'NoneType'")
def _changes_in_place(scene: Scene, match: re.Match[str]) -> Cause | None:
    for node in scene.operands:
        if isinstance(node, ast.Call) and (name := getattr(node.func, "attr", "")) in _IN_PLACE:
            words = f"{name} changes the list itself, and gives back None, which this line uses."
            return Cause(words, line=scene.line)
    return None
