"""Which line is to blame for a crash. Where it could be one of two, it is neither."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from autograder.explain.causes.rule import Cause
from autograder.explain.outline import variables
from autograder.explain.scene import Scene, Unknown, quoted, text_of
from autograder.explain.watching import Misfit
from autograder.explain.words import brief, family, is_sequence, is_tool, kind


def blame_operation(scene: Scene, cause: Cause) -> Cause:
    """Follow what the failing operation was given back to where it went wrong."""
    if cause.line:
        return cause
    suspects = cause.suspects or scene.operands
    for suspect in suspects:
        if story := _story(scene, suspect):
            return Cause(f"{cause.words} {story.words}".strip(), suspects, story.line)
    names = [name for name in variables(*suspects) if not _is_tool(scene, name)]
    # Nothing but this line has touched what the check itself passed.
    calls = [part for node in suspects for part in ast.walk(node) if isinstance(part, ast.Call)]
    untouched = suspects and all(_came_from_check(scene, name) for name in names)
    untouched = untouched and not any(_is_theirs(scene, call) for call in calls)
    return Cause(cause.words, suspects, scene.line if untouched else None)


def chooser(scene: Scene, misfit: Misfit) -> Scene:
    """Who chose this argument. A helper that only hands on what it was given is not to blame."""
    while scene.caller and any(misfit.value is v for v in scene.activation.arguments.values()):
        scene = scene.caller
    return scene


def blame_misfit(caller: Scene, line: int, misfits: Sequence[Misfit]) -> Cause:
    """This line of `caller` gave the wrong sort of thing to a function that passes its checks."""
    misfit = misfits[0]
    if (scene := chooser(caller, misfit)) is not caller:
        line = scene.statement.lineno
    argument = _argument(scene, line, misfit.value)
    given = f"{quoted(argument)}, which is " if argument else ""
    words = (
        f"{misfit.function} needs {' or '.join(misfit.wanted)} as its {misfit.parameter}, but "
        f"line {line} passes {given}{kind(misfit.value)}."
    )
    if len(misfits) > 1 and any(family(other.value) in misfit.wanted for other in misfits):
        return Cause(f"{words} Are the arguments in the order of its def?", line=line)
    if argument and (story := _story(scene, argument)):
        return Cause(f"{words} {story.words}", [argument], story.line)
    if argument and (made := scene.behind(argument)) is not argument:
        return Cause(f"{words} It got that value on line {made.lineno}.", [argument])
    return Cause(words, [argument] if argument else [], line)


def _argument(scene: Scene, line: int, value: Any) -> ast.expr | None:
    """The argument on this line that has this value."""
    calls = [part for part in scene.watcher.outline.parts(line) if isinstance(part, ast.Call)]
    alike = []
    for argument in (a for call in calls for a in [*call.args, *(k.value for k in call.keywords)]):
        with suppress(Unknown):
            if (found := scene.value(argument)) is value:
                return argument
            # An expression makes a new object each time.
            if not isinstance(argument, ast.Name) and brief(found) == brief(value):
                alike.append(argument)
    return alike[0] if alike else None


def _story(scene: Scene, suspect: ast.expr) -> Cause | None:
    """How `suspect` came by the wrong sort of value, where the run shows it."""
    try:
        value = scene.value(suspect)
    except Unknown:
        return None
    name, made = text_of(suspect), scene.behind(suspect)
    origin = scene.origin(name)
    if value is None and isinstance(made, ast.Call):
        return _none_story(scene, made)
    if isinstance(value, type) and made is suspect:
        return Cause("It names a kind of value. Which variable is meant?", line=made.lineno)
    if callable(value) and isinstance(made, ast.Name | ast.Attribute):
        return Cause(f"Without round brackets, {quoted(made)} is not called.", line=made.lineno)
    if origin is None:
        return None
    if isinstance(value, tuple) and isinstance(made, ast.Call) and _is_theirs(scene, made):
        returns = f"{text_of(made.func)} returns {len(value)} values"
        words = f"{returns}, and line {origin.lineno} puts them all into the one name `{name}`."
        return Cause(words, line=origin.lineno)
    if misfits := scene.activation.misfits.get(origin.lineno):
        return (
            blame_misfit(scene, origin.lineno, misfits) if origin is not scene.statement else None
        )
    before = scene.activation.arguments.get(name, value)
    if family(before) != family(value):
        words = f"`{name}` arrived as {kind(before)}, and line {origin.lineno} changed that."
        # The line may only have passed on the wrong shape of another variable.
        others = [other for other in variables(made) if other != name and scene.origin(other)]
        suspicious = any(is_sequence(scene.locals.get(other)) for other in others)
        return Cause(words, line=None if suspicious else origin.lineno)
    return None


def _none_story(scene: Scene, call: ast.Call) -> Cause:
    name = text_of(call.func).rpartition(".")[2]
    if not _is_theirs(scene, call):
        words = f"{name} does its work and gives back None, which line {call.lineno} then uses."
        return Cause(words, line=call.lineno if name != "get" else None)
    last = scene.watcher.outline.at.get(scene.watcher.gave_none.get(name, 0))
    words = f"{name} gave back None, as a function does when it ends without returning a value."
    dropped = isinstance(last, ast.Expr) and not isinstance(last.value, ast.Call | ast.Constant)
    return Cause(words, line=last.lineno if last and dropped else None)


def _is_theirs(scene: Scene, call: ast.Call) -> bool:
    try:
        code = getattr(scene.value(call.func), "__code__", None)
    except Unknown:
        return False
    return bool(code and code.co_filename == scene.watcher.filename)


def _is_tool(scene: Scene, name: str) -> bool:
    return name not in scene.locals and (
        scene.hidden_function(name) or is_tool(scene.globals.get(name))
    )


def _came_from_check(scene: Scene, name: str) -> bool:
    return scene.caller is None and scene.is_as_given(name)
