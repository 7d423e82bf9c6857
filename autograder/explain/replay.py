"""Makes a failed call again under watch, and says what happened. It runs in the sandbox.

A crash is blamed on a line only where the run shows it. If either of two lines could be at fault,
neither is named.
"""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import Any, NamedTuple

from autograder.explain import name_errors, value_errors
from autograder.explain.crash_frame import Cause, CrashFrame, frames_of
from autograder.explain.inspection import (
    Outline,
    Unknown,
    is_read,
    quoted,
    returned_parts,
    text_of,
    variables,
)
from autograder.explain.watcher import (
    STEPS,
    Activation,
    BadArgument,
    OutOfSteps,
    RunningLoop,
    Setting,
    Watcher,
)
from autograder.explain.words import TABLE, brief, family, is_number, is_sequence, is_tool, kind
from autograder.model.code import mention
from autograder.model.results import Table
from autograder.runner.loader import Stop
from autograder.runner.messages import message_of

MOST_LINKS = 8
MOST_VALUES = 8
_FIRST_CALLS = 6
ENDLESS = "endless"


class Trace(NamedTuple):
    """What a watched call did, in plain data."""

    ending: str
    """The name of the exception, or `ENDLESS`, or "" if the call returned."""
    problem: str = ""
    line: int | None = None
    """The line that is to blame for an exception, or else the one on which the call returned."""
    chain: tuple[tuple[str, int], ...] = ()
    values: tuple[str, ...] = ()
    """What a crash involved, or else the numbers that the function worked out on its way."""
    table: tuple[Any, ...] | None = None
    traps: tuple[tuple[int | None, str], ...] = ()
    ran: tuple[int, ...] = ()
    """The statements that the function ran before it returned, each by its first line."""


def replay(
    function: Callable[..., Any], setting: Sequence[Any], /, *args: Any, **kwargs: Any
) -> tuple[Any, Trace]:
    """Return what the call returns, and its trace. `setting` has the fields of a `Setting`."""
    watcher = Watcher(Setting(*setting))
    result, trace = _watched(watcher, lambda: function(*args, **kwargs))
    return result, trace._replace(traps=watcher.traps.found())


def _watched(watcher: Watcher, call: Callable[[], Any]) -> tuple[Any, Trace]:
    with warnings.catch_warnings(action="ignore"):
        try:
            result = watcher.run(call)
        except OutOfSteps as stop:
            return None, _endless(watcher, frames_of(stop, watcher))
        except (Stop, MemoryError):
            raise
        except Exception as error:
            return None, _crash(error, frames_of(error, watcher), watcher.outline)
    tables = (watcher.recorded[depth].table() for depth in sorted(watcher.recorded))
    trace = Trace("", table=_fields(next(filter(None, tables), None)))
    last = watcher.returned
    # Past its last step, the watcher has not seen how the call ended.
    if last is None or not last.statement or watcher.steps > STEPS:
        return result, trace
    ran = (*last.finished, last.statement)
    return result, trace._replace(line=last.statement, values=_numbers(last, watcher), ran=ran)


def _numbers(call: Activation, watcher: Watcher) -> tuple[str, ...]:
    """Give the numbers that a call worked out on its way, as in "`mean` is 2.5"."""
    outline, values = watcher.outline, call.frame.f_locals
    returning = outline.at[call.statement]
    # A variable that is set only inside a loop would show nothing but the last pass.
    body = getattr(outline.function_of(returning), "body", ())
    targets = [target for step in body if isinstance(step, ast.Assign) for target in step.targets]
    shown_already = {*call.arguments, *map(ast.unparse, returned_parts(returning))}
    names = [name for name in variables(*targets) if name not in shown_already]
    return tuple(f"`{n}` is {brief(values[n])}" for n in names if is_number(values.get(n)))


def _crash(error: Exception, frames: list[CrashFrame], outline: Outline) -> Trace:
    name = type(error).__name__
    if not frames:
        return call_refused(name, message_of(error), outline)
    if isinstance(error, RecursionError):
        return _recursion(frames)
    trusted = next((frame for frame in frames[1:] if frame.function in frame.watcher.trusted), None)
    # No argument can make a name exist.
    if trusted and trusted.caller and not isinstance(error, NameError):
        cause, frame = _in_trusted_code(error, frames[-1], trusted.function, trusted.caller)
    else:
        frame = frames[-1]
        cause = _blame_operation(frame, _what_happened(error, frame))
    values = frame.values(list(cause.suspects))[:MOST_VALUES]
    return Trace(name, cause.words, cause.line, _chain(frames), tuple(values))


def call_refused(error: str, said: str, outline: Outline) -> Trace:
    """Explain an error before any of the student's lines ran: their `def` does not fit the call."""
    if match := re.match(r"(\w+\.)?(\w+)\(\) (missing|takes|got an unexpected)", said):
        functions = [s for s in outline.statements if isinstance(s, ast.FunctionDef)]
        named = [function for function in functions if function.name == match[2]]
        if len(named) == 1:
            words = f"The check calls {match[2]} as the task asks, but this `def` does not fit."
            first = [argument.arg for argument in named[0].args.args[:1]]
            if match[1] and first != ["self"]:
                words = f"{match[2]} is a method, so its first parameter has to be `self`."
            return Trace(error, f"{words} Python says: {said}.", named[0].lineno)
    return Trace(error)


def _what_happened(error: Exception, frame: CrashFrame) -> Cause:
    """Explain the error by the first rule that fits, or else in Python's own words."""
    headline = f"{frame.function} raised {type(error).__name__} on {mention(frame.line)}"
    said = message_of(error).rstrip(".")
    for pattern, explain in (*name_errors.RULES, *value_errors.RULES):
        if match := re.search(pattern, f"{type(error).__name__}: {said}"):
            # The student's own objects can raise anything when they are looked at.
            with suppress(Exception):
                if cause := explain(frame, match):
                    return cause._replace(words=f"{headline}. {cause.words}")
    return Cause(f"{headline}: {said}." if said else f"{headline}.")


def _in_trusted_code(
    error: Exception, last: CrashFrame, trusted: str, caller: CrashFrame
) -> tuple[Cause, CrashFrame]:
    """Explain a crash inside a function that passes its checks. Also returns the frame to show."""
    line = caller.statement.lineno
    if bad_arguments := caller.activation.bad_arguments.get(line):
        cause = _blame_argument(caller, line, bad_arguments)
        return cause, _who_chose(caller, bad_arguments[0])
    advice = f"{trusted} passes its own checks, so look first at what {mention(line)} gives it."
    words = f"{_what_happened(error, last).words} {advice}"
    return Cause(words, getattr(caller.node, "args", ())), caller


def _recursion(frames: list[CrashFrame]) -> Trace:
    # How deep Python goes, and so where it gives up, differs between machines.
    frames = frames[: 10 * _FIRST_CALLS]
    [((function, line), _)] = Counter((s.function, s.line) for s in frames).most_common(1)
    given = [frame.activation.arguments.values() for frame in frames if frame.function == function]
    calls = [f"{function}({', '.join(brief(value, 30) for value in each)})" for each in given]
    words = (
        f"{function} keeps calling itself from {mention(line)}, until Python gives up with a "
        f"RecursionError. Its first calls are {', '.join(calls[:_FIRST_CALLS])}. "
        "Which case should end them, and is it ever reached?"
    )
    return Trace("RecursionError", words, None, _chain(frames))


def _endless(watcher: Watcher, frames: list[CrashFrame]) -> Trace:
    """Point at the innermost loop that has been going round for most of the run."""
    lasting = [
        (depth, loop)
        for depth, frame in enumerate(frames)
        for loop in (frame.activation.loops.running if frame.activation.loops else ())
        if loop.since < STEPS / 2 and loop.passes > 1
    ]
    if not lasting:
        return Trace(ENDLESS)
    depth, loop = lasting[-1]
    frame, line = frames[depth], loop.node.lineno
    words = f"The loop on {mention(line)} was still going after {loop.passes} passes."
    why = _why_endless(frame, loop)
    trusted = any(each.function in watcher.trusted for each in frames[1 : depth + 1])
    return Trace(
        ENDLESS,
        f"{words} {why}".strip(),
        line if why and not trusted else None,
        (*_chain(frames[:depth]), (frame.function, line)),
        table=_fields(frame.activation.loops.table() if frame.activation.loops else None),
    )


def _why_endless(frame: CrashFrame, loop: RunningLoop) -> str:
    """Say why a loop does not end. Returns "" for a `for` loop that may only be long."""
    node = loop.node
    if isinstance(node, ast.For):
        calls = [ast.unparse(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)]
        growing = {f"{ast.unparse(node.iter)}.{verb}" for verb in ("append", "insert", "extend")}
        grows = growing.intersection(calls)
        return f"It adds to {quoted(node.iter)} while going through it." if grows else ""
    if isinstance(node.test, ast.Constant):
        return "Only a break or a return can end it, and none is reached."
    if frame.is_a(node.test, list | dict | set | str):
        return f"It runs until {quoted(node.test)} is empty. What should empty it, and does it?"
    return f"{quoted(node.test)} stays true. What should make it false, and does that happen?"


def _chain(frames: list[CrashFrame]) -> tuple[tuple[str, int], ...]:
    return tuple(dict.fromkeys((frame.function, frame.line) for frame in frames))[-MOST_LINKS:]


def _fields(table: Table | None) -> tuple[Any, ...] | None:
    return astuple(table) if table else None


def _blame_operation(frame: CrashFrame, cause: Cause) -> Cause:
    """Follow what the failing operation was given back to where it went wrong."""
    if cause.line:
        return cause
    suspects = cause.suspects or frame.operands
    for suspect in suspects:
        if story := _story(frame, suspect):
            return Cause(f"{cause.words} {story.words}".strip(), suspects, story.line)
    names = [name for name in variables(*suspects) if not _is_tool(frame, name)]
    # Nothing but this line has touched what the check itself passed.
    calls = [part for node in suspects for part in ast.walk(node) if isinstance(part, ast.Call)]
    untouched = all(_came_from_check(frame, name) for name in names)
    untouched = untouched and not is_read("self", *suspects)
    if suspects and untouched and not any(_is_theirs(frame, call) for call in calls):
        return Cause(cause.words, suspects, frame.line)
    return Cause(cause.words, suspects)


def _who_chose(frame: CrashFrame, bad: BadArgument) -> CrashFrame:
    """Find the function that chose this argument. One that only hands it on is not to blame."""
    while frame.caller and any(bad.value is v for v in frame.activation.arguments.values()):
        frame = frame.caller
    return frame


def _blame_argument(caller: CrashFrame, line: int, bad_arguments: Sequence[BadArgument]) -> Cause:
    """Explain that `caller` gave the wrong sort of value to a function that passes its checks."""
    bad = bad_arguments[0]
    if (frame := _who_chose(caller, bad)) is not caller:
        line = frame.statement.lineno
    argument = _argument(frame, line, bad.value)
    given = f"{quoted(argument)}, which is " if argument else ""
    words = (
        f"{bad.function} needs {' or '.join(bad.wanted)} as its {bad.parameter}, but "
        f"{mention(line)} passes {given}{kind(bad.value)}."
    )
    if len(bad_arguments) > 1 and any(family(other.value) in bad.wanted for other in bad_arguments):
        origin = frame.origin(text_of(argument)) if argument else None
        if isinstance(origin, ast.Assign) and isinstance(origin.targets[0], ast.Tuple):
            where = f"here, and where {mention(origin.lineno)} unpacks them"
            return Cause(f"{words} Are the names in the right order, {where}?")
        return Cause(f"{words} Are the arguments in the order of its def?", line=line)
    if argument and (story := _story(frame, argument)):
        return Cause(f"{words} {story.words}", [argument], story.line)
    if argument and (made := frame.behind(argument)) is not argument:
        return Cause(f"{words} It got that value on {mention(made.lineno)}.", [argument])
    if family(bad.value) == TABLE and len(bad.value) > 1 and family(bad.value[0]) in bad.wanted:
        words += " That is every row at once. Is one row meant, as a loop would give them?"
    return Cause(words, [argument] if argument else [], line)


def _argument(frame: CrashFrame, line: int, value: Any) -> ast.expr | None:
    """Find the argument on this line that has this value."""
    calls = [part for part in frame.watcher.outline.parts(line) if isinstance(part, ast.Call)]
    alike = []
    for argument in (a for call in calls for a in [*call.args, *(k.value for k in call.keywords)]):
        with suppress(Unknown):
            if (found := frame.value(argument)) is value:
                return argument
            # An expression makes a new object each time.
            if not isinstance(argument, ast.Name) and brief(found) == brief(value):
                alike.append(argument)
    return alike[0] if alike else None


def _story(frame: CrashFrame, suspect: ast.expr) -> Cause | None:
    """Say how `suspect` came by the wrong sort of value, if the run shows it."""
    try:
        value = frame.value(suspect)
    except Unknown:
        return None
    name, made = text_of(suspect), frame.behind(suspect)
    origin = frame.origin(name)
    if value is None and isinstance(made, ast.Call):
        return _none_story(frame, made)
    if isinstance(value, type) and made is suspect:
        return Cause("It names a kind of value. Which variable is meant?", line=made.lineno)
    if callable(value) and isinstance(made, ast.Name | ast.Attribute):
        return Cause(f"Without round brackets, {quoted(made)} is not called.", line=made.lineno)
    if origin is None:
        return None
    if isinstance(value, tuple) and isinstance(made, ast.Call) and _is_theirs(frame, made):
        returns = f"{text_of(made.func)} returns {len(value)} values"
        words = f"{returns}, and {mention(origin.lineno)} puts them all into the one name `{name}`."
        return Cause(words, line=origin.lineno)
    if bad_arguments := frame.activation.bad_arguments.get(origin.lineno):
        return (
            _blame_argument(frame, origin.lineno, bad_arguments)
            if origin is not frame.statement
            else None
        )
    before = frame.activation.arguments.get(name, value)
    if family(before) != family(value):
        words = f"`{name}` arrived as {kind(before)}, and {mention(origin.lineno)} changed that."
        # The line may only have passed on the wrong shape of another variable.
        others = [other for other in variables(made) if other != name and frame.origin(other)]
        suspicious = any(is_sequence(frame.locals.get(other)) for other in others)
        return Cause(words, line=None if suspicious else origin.lineno)
    return None


def _none_story(frame: CrashFrame, call: ast.Call) -> Cause:
    name = text_of(call.func).rpartition(".")[2]
    if not _is_theirs(frame, call):
        words = f"{name} does its work and gives back None, which {mention(call.lineno)} then uses."
        return Cause(words, line=call.lineno if name != "get" else None)
    last = frame.watcher.outline.at.get(frame.watcher.gave_none.get(name, 0))
    words = f"{name} gave back None, as a function does when it ends without returning a value."
    dropped = isinstance(last, ast.Expr) and not isinstance(last.value, ast.Call | ast.Constant)
    return Cause(words, line=last.lineno if last and dropped else None)


def _is_theirs(frame: CrashFrame, call: ast.Call) -> bool:
    try:
        code = getattr(frame.value(call.func), "__code__", None)
    except Unknown:
        return False
    return bool(code is not None and code.co_filename == frame.watcher.filename)


def _is_tool(frame: CrashFrame, name: str) -> bool:
    return name not in frame.locals and (
        frame.hidden_function(name) or is_tool(frame.globals.get(name))
    )


def _came_from_check(frame: CrashFrame, name: str) -> bool:
    return frame.caller is None and frame.is_as_given(name)
