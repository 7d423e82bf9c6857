"""Repeats a failed call, follows it line by line, and says what happened. Runs in the sandbox."""

import ast
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import Any, NamedTuple

from autograder.explain.blame import blame
from autograder.explain.frame import Frame, LoopTable, Unknown
from autograder.explain.outline import (
    Loop,
    Outline,
    quoted,
    returned_parts,
    unused_parameters,
    variables,
)
from autograder.explain.watcher import STEPS, OutOfSteps, Watcher, WatchOptions
from autograder.explain.words import brief, is_code, is_number, statement_about
from autograder.model.code import mention
from autograder.model.text import listed
from autograder.runner.limits import Stop
from autograder.runner.messages import message_of

ENDLESS = "endless"
MOST_LINKS = 8


class Trace(NamedTuple):
    """What a watched call did, in plain data."""

    ending: str
    """The name of the exception, or `ENDLESS`, or "" if the call returned."""
    problem: str = ""
    line: int | None = None
    """The line that is to blame for an exception, or else the one on which the call returned."""
    chain: Sequence[tuple[int, str]] = ()
    """The line and the name of each function that was running at a crash."""
    values: Sequence[str] = ()
    """Sentences such as "n is 3", on a crash's variables or on a call's intermediate numbers."""
    tables: tuple[Any, ...] = ()
    """A `Table` of the variables, if the call ran a loop. The sandbox sends it as a tuple."""
    traps: Sequence[tuple[int, str]] = ()
    """The line and the sentence of each trap. An unused parameter has the line 0."""
    ran: Sequence[int] = ()
    """The statements that the function ran before it returned, each by its first line."""


def replay(
    function: Callable[..., Any], options: Sequence[Any], /, *args: Any, **kwargs: Any
) -> tuple[Any, Trace]:
    """Return what the call returns, and its trace. `options` has the fields of a `WatchOptions`."""
    watcher, result = Watcher(WatchOptions(*options)), None
    with warnings.catch_warnings(action="ignore"):
        try:
            result = watcher.run(lambda: function(*args, **kwargs))
        except OutOfSteps as stop:
            trace = _endless(watcher.frames_of(stop), watcher)
        except (Stop, MemoryError):
            raise
        except Exception as error:
            trace = _crashed(error, watcher)
        else:
            trace = _returned(watcher)
    return result, trace._replace(traps=_traps(watcher))


def _traps(watcher: Watcher) -> list[tuple[int, str]]:
    """List each trap's sentence once. With no trap, name the parameters that are never used."""
    # Sentences that differ only in their quoted names count as the same.
    lines = defaultdict(list)
    for trap in watcher.traps.values():
        lines[re.sub("`.*?`", "", trap.sentence)].append(trap.line)
    traps = []
    for first, *others in map(sorted, lines.values()):
        same = f" The same goes for {listed([*map(mention, others[:3])])}." if others else ""
        traps.append((first, watcher.traps[first].sentence + same))
    frames = [frame for frame in watcher.frames.values() if frame.line]
    own = [frame.function for frame in frames if frame.name not in watcher.options.other_tasks]
    function = own[0] if own else None
    if traps or not isinstance(function, ast.FunctionDef):
        return traps
    unused = [f"`{name}`" for name in unused_parameters(function) if name[0] != "_"]
    noun = "parameter" if len(unused) == 1 else "parameters"
    return [(0, f"{function.name} never uses its {noun} {listed(unused)}.")] if unused else []


def _returned(watcher: Watcher) -> Trace:
    """Say where a call returned, and which numbers it had worked out by then."""
    tables = _first_table(*(watcher.tables[depth] for depth in sorted(watcher.tables)))
    frame = watcher.returned
    # The watcher stops after `STEPS` lines, so it has not seen how a longer call ended.
    if frame is None or not frame.line or watcher.steps > STEPS:
        return Trace("", tables=tables)
    # A variable that is set only inside a loop would show nothing but the last pass.
    assignments = [step for step in frame.function.body if isinstance(step, ast.Assign)]
    names = variables(*(target for step in assignments for target in step.targets))
    shown_already = {*frame.arguments, *map(ast.unparse, returned_parts(frame.statement))}
    numbers = [name for name in names if is_number(frame.locals.get(name))]
    values = [f"`{n}` is {brief(frame.locals[n])}" for n in numbers if n not in shown_already]
    ran = [*frame.finished, frame.line]
    return Trace("", line=frame.line, values=values, tables=tables, ran=ran)


def _crashed(error: Exception, watcher: Watcher) -> Trace:
    """Explain a crash, and give the values of its suspects and of its statement's variables."""
    name, frames = type(error).__name__, watcher.frames_of(error)
    if not frames:
        return call_refused(name, message_of(error), watcher.outline)
    if isinstance(error, RecursionError):
        # How deep Python goes, and so where it gives up, differs between machines.
        return _recursion(frames[:60])
    cause, frame = blame(error, frames, watcher)
    read = [n for n in frame.parts if isinstance(getattr(n, "ctx", None), ast.Load)]
    suspects = [ast.unparse(node) for node in cause.suspects if variables(node)]
    values = []
    for text in dict.fromkeys([*suspects, *variables(*read)]):
        with suppress(Unknown, SyntaxError):
            if not is_code(value := frame.value(ast.parse(text, mode="eval").body)):
                values.append(statement_about(text, value))
    return Trace(name, cause.words, cause.line, _chain(frames), values)


def call_refused(error: str, said: str, outline: Outline) -> Trace:
    """Explain an error before any of the student's lines ran: their `def` does not fit the call."""
    match = re.match(r"(\w+\.)?(\w+)\(\) (missing|takes|got an unexpected)", said)
    functions = [each for each in outline.statements if isinstance(each, ast.FunctionDef)]
    named = [function for function in functions if match and function.name == match[2]]
    if not match or len(named) != 1:
        return Trace(error)
    words = f"The check calls {match[2]} as the task asks, but this `def` does not fit."
    if match[1] and [argument.arg for argument in named[0].args.args[:1]] != ["self"]:
        words = f"{match[2]} is a method, so its first parameter has to be `self`."
    return Trace(error, f"{words} Python says: {said}.", named[0].lineno)


def _recursion(frames: list[Frame]) -> Trace:
    """Explain a RecursionError by the line that called most often, and by its first calls."""
    places = Counter((frame.name, frame.line) for frame in frames)
    function, line = max(places, key=lambda place: places[place])
    given = [frame.arguments.values() for frame in frames if frame.name == function][:6]
    calls = [f"{function}({', '.join(brief(value, 30) for value in each)})" for each in given]
    words = (
        f"{function} keeps calling itself from {mention(line)}, until Python gives up with a "
        f"RecursionError. Its first calls are {', '.join(calls)}. "
        "Which case should end them, and is it ever reached?"
    )
    return Trace("RecursionError", words, None, _chain(frames))


def _endless(frames: list[Frame], watcher: Watcher) -> Trace:
    """Point at the innermost loop that has been going round for most of the run."""
    lasting = [
        (depth, loop)
        for depth, frame in enumerate(frames, 1)
        for loop in (frame.loop_table.running if frame.loop_table else [])
        if loop.since < STEPS / 2 and loop.passes > 1
    ]
    if not lasting:
        return Trace(ENDLESS)
    depth, loop = lasting[-1]
    frames, line, why = frames[:depth], loop.node.lineno, _why_endless(loop.node)
    frames[-1].line = line
    words = f"The loop on {mention(line)} was still going after {loop.passes} passes. {why}"
    is_blamed = why and not any(frame.name in watcher.options.trusted for frame in frames[1:])
    tables = _first_table(frames[-1].loop_table)
    return Trace(ENDLESS, words.strip(), line if is_blamed else None, _chain(frames), tables=tables)


def _why_endless(loop: Loop) -> str:
    """Say why a loop does not end. Returns "" for a `for` loop that may only be long."""
    if isinstance(loop, ast.For):
        grows = f"{ast.unparse(loop.iter)}.append(" in ast.unparse(loop)
        return f"It adds to {quoted(loop.iter)} while going through it." if grows else ""
    if isinstance(loop.test, ast.Constant):
        return "Only a break or a return can end it, and none is reached."
    return f"{quoted(loop.test)} stays true. What should make it false, and does that happen?"


def _chain(frames: list[Frame]) -> list[tuple[int, str]]:
    return list(dict.fromkeys((frame.line, frame.name) for frame in frames))[-MOST_LINKS:]


def _first_table(*loop_tables: LoopTable | None) -> tuple[Any, ...]:
    """Return the first table that has anything to show, in the form of `Trace.tables`."""
    for loop_table in loop_tables:
        if loop_table and (table := loop_table.table()):
            return (astuple(table),)
    return ()
