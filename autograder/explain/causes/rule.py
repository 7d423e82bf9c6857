"""A rule that puts one kind of error into words, and what the rules share."""

import ast
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from autograder.explain.scene import Scene, Unknown, quoted
from autograder.explain.words import brief


class Cause(NamedTuple):
    """Why an expression raised."""

    words: str
    suspects: Sequence[ast.expr] = ()
    """The operands that may hold the wrong thing. By default, all of them."""
    line: int | None = None
    """The line at fault, where the kind of error settles that."""


Explain = Callable[[Scene, re.Match[str]], Cause | None]


class Rule(NamedTuple):
    """Is tried if `pattern` is in an error's name and message.

    `explain` gives None, or raises `Unknown`, where the scene is not one that it knows.
    """

    pattern: str
    explain: Explain


def rule(pattern: str) -> Callable[[Explain], Rule]:
    return lambda explain: Rule(pattern, explain)


def all_about(scene: Scene, nodes: Sequence[ast.expr]) -> str:
    if not nodes:
        raise Unknown
    unclear = [node for node in nodes if not isinstance(node, ast.Constant)]
    return " and ".join(dict.fromkeys(map(scene.about, unclear or nodes)))


def float_story(scene: Scene, node: ast.expr) -> str:
    divides = any(isinstance(part, ast.Div) for part in ast.walk(scene.behind(node)))
    why = " Dividing with / always gives a float." * divides
    return f"{quoted(node)} is the float {brief(scene.value(node))}.{why}"


def joining(scene: Scene, whole: ast.expr) -> Cause:
    """For `items + 1` and `items += 1`."""
    sort = type(scene.value(whole)).__name__
    words = f"{all_about(scene, scene.operands)}. On a {sort}, + only joins on another {sort}."
    if sort == "tuple":
        words += " A tuple of one item needs a comma."
    return Cause(words, [whole], scene.line if isinstance(scene.node, ast.AugAssign) else None)
