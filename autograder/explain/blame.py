"""Traces a crash back to the line that made the wrong value.

A line is blamed only if the run shows it is wrong. If two lines could be at fault, neither is.
"""

import ast
import builtins
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from autograder.explain.errors import Cause, explain_error
from autograder.explain.frame import Frame, Unknown
from autograder.explain.outline import called_name, quoted, variables
from autograder.explain.watcher import Watcher
from autograder.explain.words import TABLE, brief, family, is_code, is_sequence, kind
from autograder.model.code import mention


def blame(error: Exception, frames: list[Frame], watcher: Watcher) -> tuple[Cause, Frame]:
    """Explain a crash in the last of these frames. Also returns the frame to show values from."""
    cause, trusted = explain_error(error, frames[-1]), watcher.options.trusted
    for place, frame in enumerate(frames):
        # No argument can make a name exist, so a NameError is never the caller's fault.
        if place > 0 and frame.name in trusted and not isinstance(error, NameError):
            return _blame_the_caller(cause, frames[: place + 1], watcher)
    return _blame_an_operand(cause, frames[-1], watcher), frames[-1]


def _blame_an_operand(cause: Cause, frame: Frame, watcher: Watcher) -> Cause:
    """Find the line on which an operand of the failed operation got its wrong value."""
    if cause.line:
        return cause
    suspects = cause.suspects or frame.operands
    for suspect in suspects:
        with suppress(Unknown):
            if found := _origin_of_value(frame, suspect, watcher):
                return Cause(f"{cause.words} {found.words}", suspects, found.line)
    # If the operands are still exactly what the check passed in, this line must be at fault.
    names = [n.id for node in suspects for n in ast.walk(node) if isinstance(n, ast.Name)]
    is_certain = bool(suspects) and all(_is_beyond_doubt(frame, name) for name in names)
    return Cause(cause.words, suspects, frame.line if is_certain else None)


def _is_beyond_doubt(frame: Frame, name: str) -> bool:
    """Whether a name is a library's, or a parameter that still holds what the check passed."""
    if name not in frame.locals:
        value = frame.globals.get(name, getattr(builtins, name, None))
        made_in = getattr(getattr(value, "__code__", None), "co_filename", "")
        return is_code(value) and made_in != frame.filename
    is_as_given = name in frame.arguments and frame.arguments[name] is frame.locals[name]
    return is_as_given and frame.caller is None and name != "self"


def _blame_the_caller(cause: Cause, frames: list[Frame], watcher: Watcher) -> tuple[Cause, Frame]:
    """Explain a crash inside the last of these frames, whose function passes its own checks."""
    *callers, called = frames
    frame = callers.pop()
    # In `g(f(x))`, `f` may have accepted a wrong `x`, so look at every call on the line.
    calls = [each for each in watcher.frames.values() if each.caller is frame]
    on_this_line = [each for each in calls if each.called_from == frame.statement.lineno]
    called = next((each for each in on_this_line if _unexpected_arguments(each, watcher)), called)
    unexpected = _unexpected_arguments(called, watcher)
    if not unexpected:
        advice = f"{called.name} passes its own checks, so look first at what {mention(frame.line)}"
        return Cause(f"{cause.words} {advice} gives it.", frame.operands), frame
    parameter, value, wanted = unexpected[0]
    # If the caller only passed on one of its own arguments, go up to that function's caller.
    while callers and any(value is given for given in frame.arguments.values()):
        frame = callers.pop()
    argument = _argument_with(frame, value)
    given = f"{quoted(argument)}, which is " if argument else ""
    words = (
        f"{called.name} needs {' or '.join(wanted)} as its {parameter}, but "
        f"{mention(frame.line)} passes {given}{kind(value)}."
    )
    origin = frame.last_assignment(argument) if argument else None
    suspects = [argument] if argument else []
    if any(family(other) in wanted for _, other, _ in unexpected):
        if isinstance(origin, ast.Assign):
            where = f"here, and on {mention(origin.lineno)}"
            return Cause(f"{words} Are the names in the right order, {where}?", suspects), frame
        return Cause(f"{words} Are the arguments in the order of its def?", (), frame.line), frame
    if argument and (found := _origin_of_value(frame, argument, watcher)):
        return Cause(f"{words} {found.words}", suspects, found.line), frame
    if isinstance(origin, ast.Assign):
        return Cause(f"{words} It got that value on {mention(origin.lineno)}.", suspects), frame
    if family(value) == TABLE and len(value) > 1 and family(value[0]) in wanted:
        words += " That is every row at once. Is one row meant, as a loop would give them?"
    return Cause(words, suspects, frame.line), frame


def _unexpected_arguments(called: Frame, watcher: Watcher) -> list[tuple[str, Any, Sequence[str]]]:
    """Find the arguments of a sort that the function's checks never pass, such as a list for `z`.

    Returns the parameter, its value, and the sorts that the checks do pass.
    """
    expected = watcher.options.trusted.get(called.name, ())
    pairs = zip(called.arguments.items(), expected, strict=False)
    return [(name, value, sorts) for (name, value), sorts in pairs if family(value) not in sorts]


def _argument_with(frame: Frame, value: Any) -> ast.expr | None:
    """Find the argument on the failed line that has this value."""
    arguments = [each for part in frame.parts if isinstance(part, ast.Call) for each in part.args]
    # Try variables first. A variable must hold this very object, but `a + b` need only equal it.
    for argument in sorted(arguments, key=lambda each: not isinstance(each, ast.Name)):
        with suppress(Unknown):
            found = frame.value(argument)
            if found is value or (type(argument) is not ast.Name and brief(found) == brief(value)):
                return argument
    return None


def _origin_of_value(frame: Frame, suspect: ast.expr, watcher: Watcher) -> Cause | None:
    """Say how `suspect` came by the wrong sort of value, if the run shows it."""
    value, made, origin = (
        frame.value(suspect),
        frame.expression_behind(suspect),
        frame.last_assignment(suspect),
    )
    name, function = ast.unparse(suspect), called_name(made)
    calls = [each for each in watcher.frames.values() if each.name.split(".")[-1] == function]
    if value is None and calls:
        words = f"{function} gave back None, as a function does when it ends without a return."
        last = calls[-1].statement
        drops_a_value = isinstance(last, ast.Expr) and not isinstance(
            last.value, ast.Call | ast.Constant
        )
        return Cause(words, line=last.lineno if drops_a_value else None)
    if value is None and function:
        words = f"{function} does its work and gives back None, which {mention(made.lineno)} uses."
        return Cause(words, line=None if function == "get" else made.lineno)
    if callable(value) and isinstance(made, ast.Name | ast.Attribute):
        return Cause(f"Without round brackets, {quoted(made)} is not called.", line=made.lineno)
    if origin is None:
        return None
    place = mention(origin.lineno)
    if isinstance(value, tuple) and calls:
        words = f"{function} returns {len(value)} values, and {place} puts them all into `{name}`."
        return Cause(words, line=origin.lineno)
    before = frame.arguments.get(name, value)
    if family(before) != family(value):
        # The line may only have passed on the wrong shape of another variable.
        others = [other for other in variables(made) if other not in frame.arguments]
        is_certain = not any(is_sequence(frame.locals.get(other)) for other in others)
        words = f"`{name}` arrived as {kind(before)}, and {place} changed that."
        return Cause(words, line=origin.lineno if is_certain else None)
    return None
