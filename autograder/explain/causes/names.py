"""Errors in names and attributes."""

import ast
import builtins
import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from types import ModuleType

import numpy as np

from autograder.explain.causes.rule import Cause, rule
from autograder.explain.scene import Scene

_OTHER_LANGUAGES = {"null": "None", "nil": "None", "numpy": "np", "this": "self"}


def _nearest(name: str, known: Iterable[str]) -> str:
    names = sorted(other for other in known if other.isidentifier() and other[0] != "_")
    if same := [other for other in names if other.lower() == name.lower()]:
        return f" Capitals matter: it is not `{same[0]}`."
    # Python has so many short names of its own that one is near almost anything.
    own = [other for other in names if other not in vars(builtins)]
    near = get_close_matches(name, own, 1, 0.75) or get_close_matches(name, names, 1, 0.9)
    return f" The nearest name is `{near[0]}`." if near else ""


@rule(r"^NameError: name '(\w+)'")
def _undefined(scene: Scene, match: re.Match[str]) -> Cause:
    name, known = match[1], [*scene.locals, *scene.globals, *vars(builtins)]
    if name in getattr(scene.locals.get("self"), "__dict__", ()) or hasattr(
        type(scene.locals.get("self")), name
    ):
        advice = " What belongs to the object is reached through `self.`"
    elif _OTHER_LANGUAGES.get(name) in known:
        advice = f" Here it is called `{_OTHER_LANGUAGES[name]}`."
    elif name == "np" or (name in sys.stdlib_module_names and f"{name}." in scene.text):
        return Cause(f"`{name}` is used, but has not been imported.")
    elif not (advice := _nearest(name, known)) and name in np.__all__ and f"{name}(" in scene.text:
        advice = " NumPy has a function of that name, and NumPy's names start with `np.`"
    advice = advice or f" No line of {scene.function} gives it a value, and it is no parameter."
    return Cause(f"Nothing called `{name}` exists at this point.{advice}", line=scene.line)


@rule(r"^UnboundLocalError: .*?'(\w+)'")
def _unbound(scene: Scene, match: re.Match[str]) -> Cause:
    name = match[1]
    here = scene.line if scene.watcher.outline.assigns(scene.line, name) else None
    if scene.hidden_function(name) and f"{name}(" in scene.text:
        return Cause(
            f"{scene.function} has a variable called `{name}`, which hides the function `{name}` "
            "on every line of it. One name cannot be both.",
            line=here,
        )
    if name in scene.globals:
        return Cause(
            f"{scene.function} assigns to `{name}`, so it has a `{name}` of its own, apart from "
            "the one outside. Its own has no value yet.",
            line=here,
        )
    return Cause(f"`{name}` has no value yet: no line that gives it one has run.", line=here)


@rule(r"^AttributeError: .* has no attribute '(\w+)'")
def _no_attribute(scene: Scene, match: re.Match[str]) -> Cause | None:
    name = match[1]
    owners = [n.value for n in scene.parts if isinstance(n, ast.Attribute) and n.attr == name]
    if not owners:
        return None
    value = scene.value(owner := owners[0])
    advice = near = "" if value is None else _nearest(name, dir(value))
    if isinstance(value, np.ndarray | tuple) and hasattr(list, name):
        advice, near = " Only a list has that.", ""
    elif isinstance(value, list | tuple) and hasattr(np.ndarray, name):
        advice, near = " NumPy arrays have one, but lists and tuples do not.", ""
    certain = near or isinstance(value, ModuleType)
    words = f"{scene.about(owner)}, which has no `.{name}`.{advice}"
    return Cause(words, [owner], scene.line if certain else None)
