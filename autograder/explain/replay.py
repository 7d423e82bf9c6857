"""Makes a failed call again under watch, and says what happened. It runs beside student code."""

import ast
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import astuple
from typing import Any, NamedTuple

from autograder.explain.blame import blame_misfit, blame_operation, chooser
from autograder.explain.causes import cause_of
from autograder.explain.causes.rule import Cause
from autograder.explain.outline import outline_of
from autograder.explain.passes import RunningLoop
from autograder.explain.scene import Scene, quoted, scenes_of
from autograder.explain.watching import STEPS, OutOfSteps, Trusted, Watcher
from autograder.explain.words import brief
from autograder.model.results import Table
from autograder.runner.loader import Stop, message_of

MOST_LINKS = 8
MOST_VALUES = 8
_FIRST_CALLS = 6
ENDLESS = "endless"


class Account(NamedTuple):
    """What a watched call did, in plain data."""

    ending: str
    """The name of the exception, or `ENDLESS`, or "" if the call returned."""
    problem: str = ""
    line: int | None = None
    chain: tuple[tuple[str, int], ...] = ()
    values: tuple[str, ...] = ()
    table: tuple[Any, ...] | None = None


def replay(
    function: Callable[..., Any],
    setting: tuple[str, str, Trusted, bool],
    /,
    *args: Any,
    **kwargs: Any,
) -> tuple[Any, Account]:
    """What the call returns, and an account of it. `setting` is what `Watcher` needs."""
    filename, code, trusted, endless = setting
    watcher = Watcher(outline_of(code), filename, trusted, endless)
    with warnings.catch_warnings(action="ignore"):
        try:
            result = watcher.run(lambda: function(*args, **kwargs))
        except OutOfSteps as stop:
            return None, _endless(watcher, scenes_of(stop, watcher))
        except (Stop, MemoryError):
            raise
        except Exception as error:
            return None, _crash(error, scenes_of(error, watcher))
    tables = (watcher.recorded[depth].table() for depth in sorted(watcher.recorded))
    return result, Account("", table=_fields(next(filter(None, tables), None)))


def _crash(error: Exception, scenes: list[Scene]) -> Account:
    name = type(error).__name__
    if not scenes:
        return Account(name)
    if isinstance(error, RecursionError):
        return _recursion(scenes)
    trusted = next((scene for scene in scenes[1:] if scene.function in scene.watcher.trusted), None)
    # No argument can make a name exist.
    if trusted and trusted.caller and not isinstance(error, NameError):
        cause, scene = _in_trusted_code(error, scenes[-1], trusted.function, trusted.caller)
    else:
        scene = scenes[-1]
        cause = blame_operation(scene, _what_happened(error, scene))
    values = scene.values(list(cause.suspects))[:MOST_VALUES]
    return Account(name, cause.words, cause.line, _chain(scenes), tuple(values))


def _what_happened(error: Exception, scene: Scene) -> Cause:
    """In our words where we have any, and else in Python's."""
    headline = f"{scene.function} raised {type(error).__name__} on line {scene.line}"
    if cause := cause_of(error, said := message_of(error).rstrip("."), scene):
        return cause._replace(words=f"{headline}. {cause.words}")
    return Cause(f"{headline}: {said}." if said else f"{headline}.")


def _in_trusted_code(
    error: Exception, last: Scene, trusted: str, caller: Scene
) -> tuple[Cause, Scene]:
    """The crash is beneath a function that passes its checks. Gives the scene to show, too."""
    line = caller.statement.lineno
    if misfits := caller.activation.misfits.get(line):
        cause = blame_misfit(caller, line, misfits)
        result = (
            f"The {type(error).__name__} in {last.function} comes from what was passed, since "
            f"{trusted} passes its own checks."
        )
        return cause._replace(words=f"{cause.words} {result}"), chooser(caller, misfits[0])
    advice = f"{trusted} passes its own checks, so look first at what line {line} gives it."
    words = f"{_what_happened(error, last).words} {advice}"
    return Cause(words, getattr(caller.node, "args", ())), caller


def _recursion(scenes: list[Scene]) -> Account:
    # How deep Python goes, and so where it gives up, differs between machines.
    scenes = scenes[: 10 * _FIRST_CALLS]
    [((function, line), _)] = Counter((s.function, s.line) for s in scenes).most_common(1)
    given = [scene.activation.arguments.values() for scene in scenes if scene.function == function]
    calls = [f"{function}({', '.join(brief(value, 30) for value in each)})" for each in given]
    words = (
        f"{function} keeps calling itself from line {line}, until Python gives up with a "
        f"RecursionError. Its first calls are {', '.join(calls[:_FIRST_CALLS])}. "
        "Which case should end them, and is it ever reached?"
    )
    return Account("RecursionError", words, None, _chain(scenes))


def _endless(watcher: Watcher, scenes: list[Scene]) -> Account:
    """Point at the innermost loop that has been going round for most of the run."""
    lasting = [
        (depth, loop)
        for depth, scene in enumerate(scenes)
        for loop in (scene.activation.passes.running if scene.activation.passes else ())
        if loop.since < STEPS / 2 and loop.passes > 1
    ]
    if not lasting:
        return Account(ENDLESS)
    depth, loop = lasting[-1]
    scene, line = scenes[depth], loop.node.lineno
    words = f"The loop on line {line} was still going after {loop.passes} passes."
    why = _why_endless(scene, loop)
    trusted = any(each.function in watcher.trusted for each in scenes[1 : depth + 1])
    return Account(
        ENDLESS,
        f"{words} {why}".strip(),
        line if why and not trusted else None,
        (*_chain(scenes[:depth]), (scene.function, line)),
        table=_fields(scene.activation.passes.table() if scene.activation.passes else None),
    )


def _why_endless(scene: Scene, loop: RunningLoop) -> str:
    """Nothing, for a `for` loop that may only be long."""
    node = loop.node
    if isinstance(node, ast.For):
        calls = [ast.unparse(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)]
        growing = {f"{ast.unparse(node.iter)}.{verb}" for verb in ("append", "insert", "extend")}
        grows = growing.intersection(calls)
        return f"It adds to {quoted(node.iter)} while going through it." if grows else ""
    if isinstance(node.test, ast.Constant):
        return "Only a break or a return can end it, and none is reached."
    if scene.is_a(node.test, list | dict | set | str):
        return f"It runs until {quoted(node.test)} is empty. What should empty it, and does it?"
    return f"{quoted(node.test)} stays true. What should make it false, and does that happen?"


def _chain(scenes: list[Scene]) -> tuple[tuple[str, int], ...]:
    return tuple(dict.fromkeys((scene.function, scene.line) for scene in scenes))[-MOST_LINKS:]


def _fields(table: Table | None) -> tuple[Any, ...] | None:
    return astuple(table) if table else None
