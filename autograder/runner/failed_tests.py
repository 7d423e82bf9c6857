"""Explains a failed ordinary test: whose error it was, its message, and the call that failed.

Throughout, `filename` is the name under which the student's code was compiled.
"""

import dis
import inspect
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import pytest

from autograder.runner.loader import RanOutOfTime, Undefined
from autograder.runner.messages import message_of
from autograder.runner.scratch import Scratch
from autograder.runner.values import as_python, shown
from autograder.source.statements import STOP

_MOST_CALLS = 300
_GENERATOR_FLAGS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_USELESS_LINE = re.compile(r"\s*|\s*\+\s+(where|and)\s+<.*|.*\b[Uu]se .?-vv?\b.*")
"""Lines of pytest's message to drop: blank ones, `+ where <function f>`, and "Use -v to..."."""


def is_students_error(error: BaseException, filename: str, scratch: Scratch) -> bool:
    """Whether the student's code raised the error, as opposed to an assertion of the test."""
    if isinstance(error, Undefined | MemoryError | RanOutOfTime):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, AssertionError | pytest.fail.Exception):
        # Look only at the frame that raised: student code may have called a mock that asserts.
        frames = frames[-1:]
    return any(frame.f_code.co_filename in {filename, *scratch.student_files} for frame in frames)


def describe_failure(error: BaseException, filename: str, scratch: Scratch) -> str:
    """Return pytest's message for a failure, and the line of the test at which it stopped."""
    said = message_of(error).strip()
    if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
        said = f"The test was skipped, and a skip is not a pass. {said}"
    elif not isinstance(error, AssertionError | pytest.fail.Exception):
        said = f"The test stopped with {type(error).__name__}: {said}"
    lines = [line for line in said.split("\n") if not _USELESS_LINE.fullmatch(line)]
    lines += map(str, getattr(error, "__notes__", ()))
    test_line = _line_of_test(error, filename, scratch)
    # Unbalanced brackets mean part of a longer statement, which would only puzzle the student.
    if 0 < len(test_line) < 200 and test_line.count("(") == test_line.count(")"):
        lines.append(f"The test's line: {test_line}")
    return without_addresses("\n".join(lines), scratch) or "An assertion in the test failed."


def _line_of_test(error: BaseException, filename: str, scratch: Scratch) -> str:
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        name = frame.f_code.co_filename
        is_test_cell = name != filename and name.startswith("<") and STOP in frame.f_globals
        if is_test_cell or Path(name) in scratch.test_files:
            return linecache.getline(name, number).strip()
    return ""


def without_addresses(text: str, scratch: Scratch) -> str:
    """Remove memory addresses and the grader's folders, which differ from run to run."""
    text = text[:2000].replace(f"{scratch.folder}{os.sep}", "")
    text = re.sub(r" at 0x[0-9a-fA-F]+| id='\d+'| from '[^']*'(?=>)", "", text)
    return re.sub(r"<(?:built-in )?function (\S+)>", r"\1", text)


class _FinishedCall(NamedTuple):
    """A call from a test into the student's code."""

    text: str
    returned: str
    start_of_repr: str
    """How the result begins in pytest's message, which shortens long values."""
    made_at: tuple[CodeType, int]


def find_last_call(run: Callable[[], BaseException | None], filename: str) -> tuple[str, ...]:
    """Run a failing test again, and return the call that it failed on, as ("add(1, 2)", "4").

    The call has to be on the line that failed, or have its result in the error message. If there is
    no such call, the tuple is empty.
    """
    calls: list[_FinishedCall] = []
    running: list[str] = []

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        if running or frame.f_code.co_filename != filename or len(calls) > _MOST_CALLS:
            return None
        frame.f_trace_lines = False
        running.append(_call_text(frame))
        return on_return

    def on_return(frame: FrameType, event: str, value: Any) -> Any:
        if event == "return":
            text, caller = running.pop(), frame.f_back
            if text and caller and not _is_raising(frame):
                made_at = caller.f_code, caller.f_lineno
                calls.append(_FinishedCall(text, shown(value), repr(value)[:20], made_at))
        return on_return

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        error = run()
    finally:
        sys.settrace(previous)
    if error is None or not 0 < len(calls) <= _MOST_CALLS:
        return ()
    lines = {(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)}
    found = [call for call in calls if call.made_at in lines]
    if not found and calls[-1].start_of_repr in message_of(error):
        found = [calls[-1]]
    return (found[-1].text, found[-1].returned) if found else ()


def _is_raising(frame: FrameType) -> bool:
    """Whether a frame that is ending does so by an exception, and not at a `return`."""
    return not dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def _call_text(frame: FrameType) -> str:
    """Return a starting call as text, such as `add(1, 2)`, or "" if it is not a plain function."""
    code = frame.f_code
    is_function = code.co_flags & inspect.CO_NEWLOCALS and not code.co_flags & _GENERATOR_FLAGS
    if not is_function or code.co_name.startswith(("<", "__")):
        return ""
    given = inspect.getargvalues(frame)
    values = given.locals
    positional = [values[name] for name in given.args[: code.co_argcount]]
    positional += values.get(given.varargs or "", ())
    named = {name: values[name] for name in given.args[code.co_argcount :]}
    named |= values.get(given.keywords or "", {})
    name = code.co_name
    if given.args[:1] == ["self"]:
        name = f"{type(positional.pop(0)).__name__.lower()}.{name}"
    parts = [*map(as_python, positional), *(f"{k}={as_python(v)}" for k, v in named.items())]
    return f"{name}({', '.join(parts)})"
