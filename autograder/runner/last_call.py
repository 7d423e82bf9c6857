"""Finds the call of the student's code on which an ordinary test failed, for the report."""

import dis
import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from autograder.runner.messages import message_of
from autograder.runner.values import as_python, shown

_MOST_CALLS = 300
_LAZY = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass
class _Call:
    text: str
    made_at: tuple[CodeType, int]
    returned: str = ""
    as_pytest_shows_it: str = ""


def find_last_call(run: Callable[[], BaseException | None], filename: str) -> tuple[str, ...]:
    """Run a failing test again, and return its call and the result as text, or else nothing.

    The call has to be on the line that failed, or else its result has to be in the message.
    """
    calls: list[_Call] = []
    depth = 0

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal depth
        if depth or frame.f_code.co_filename != filename or len(calls) > _MOST_CALLS:
            return None
        depth += 1
        frame.f_trace_lines = False
        caller, code = frame.f_back, frame.f_code
        is_plain = not (code.co_name.startswith(("<", "__")) or code.co_flags & _LAZY)
        if not (caller and is_plain and code.co_flags & inspect.CO_NEWLOCALS):
            return until_return(None)
        calls.append(_Call(_call_text(frame), (caller.f_code, caller.f_lineno)))
        return until_return(calls[-1])

    def until_return(call: _Call | None) -> Callable[..., Any]:
        def on_event(frame: FrameType, event: str, value: Any) -> Any:
            nonlocal depth
            if event == "return":
                depth -= 1
                if call and not _is_raising(frame):
                    call.returned, call.as_pytest_shows_it = shown(value), repr(value)[:20]
            return on_event

        return on_event

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        error = run()
    finally:
        sys.settrace(previous)
    if error is None or len(calls) > _MOST_CALLS:
        return ()
    lines = {(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)}
    finished, said = [call for call in calls if call.returned], message_of(error)
    found = [call for call in finished if call.made_at in lines]
    if not found and finished and finished[-1].as_pytest_shows_it in said:
        found = finished[-1:]
    return (found[-1].text, found[-1].returned) if found else ()


def _is_raising(frame: FrameType) -> bool:
    """Whether a frame that is ending does so by an exception, and not at a `return`."""
    return not dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def _call_text(frame: FrameType) -> str:
    given = inspect.getargvalues(frame)
    code, values = frame.f_code, given.locals
    positional = [values[name] for name in given.args[: code.co_argcount]]
    positional += values.get(given.varargs or "", ())
    named = {name: values[name] for name in given.args[code.co_argcount :]}
    named |= values.get(given.keywords or "", {})
    name = code.co_name
    if given.args[:1] == ["self"]:
        name = f"{type(positional.pop(0)).__name__.lower()}.{name}"
    parts = [*map(as_python, positional), *(f"{k}={as_python(v)}" for k, v in named.items())]
    return f"{name}({', '.join(parts)})"
