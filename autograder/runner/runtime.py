"""Holds the student's code, and answers requests about it in plain data.

This same module runs in the grader's confined sandbox and on the student's own machine.
"""

import importlib
import io
import operator
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from autograder.runner import plain_data
from autograder.runner.limits import Stop
from autograder.runner.loader import StudentCode, Undefined
from autograder.runner.messages import LoadRequest, Notes, Progress, Reply, Request, describe
from autograder.runner.plain_data import Handle, Tagged
from autograder.runner.seeding import seed_generators
from autograder.source.statements import Step

if TYPE_CHECKING:
    from autograder.runner.pytest_session import PytestSession

Tracer = Callable[[FrameType, str, Any], Any]
Operations = Mapping[str, Callable[..., Any]]

_PRINTED_BYTES = 2000
_ALL_OUTPUT_CHARACTERS = 2**20
_MISSING = object()


def _is_value(module: Any, name: str) -> bool:
    """Whether a global is a value, as opposed to a function, a class or nothing at all."""
    found = getattr(module, name, _MISSING)
    if found is ...:
        raise Undefined(f"{name} has no value yet. Put your answer in place of the three dots")
    return found is not _MISSING and not callable(found)


_OPERATIONS: Operations = {
    "call": operator.call,
    "get": getattr,
    "set": setattr,
    "delete": delattr,
    "item": operator.getitem,
    "len": len,
    "bool": bool,
    "list": list,
    "is_value": _is_value,
}


class Runtime:
    """Loads one submission, answers requests, and keeps the objects that handles refer to."""

    def __init__(self, operations: Operations | None = None) -> None:
        """`operations` adds to `_OPERATIONS`. `explain/` and `search/` each pass their own."""
        self._operations = {**_OPERATIONS, **(operations or {})}
        self.capture = Capture()
        self.tests: PytestSession | None = None
        self.use_module(None)

    def load(self, request: LoadRequest, progress: Progress) -> Notes:
        """Load the code, and with `request.tests` also collect those tests."""
        with self.capture:
            for name in request.imports:
                with suppress(Exception), warnings.catch_warnings(action="ignore"):
                    importlib.import_module(name)
            seed_generators()
            self._code = StudentCode(request, progress)
            if request.tests:
                # Most assignments never need pytest here, and it is slow to import.
                from autograder.runner.pytest_session import PytestSession

                self.tests = PytestSession(self._code, request, self)
            else:
                self.use_module(self._code.only_module())
        return self._code.notes

    def reload(self, steps: Sequence[Step], progress: Progress) -> None:
        """Load an edited copy of the same code, for the search for the faulty line."""
        seed_generators()
        self._code.use_steps(list(enumerate(steps)), progress)
        self._code.is_traced = True
        with self.capture:
            self.use_module(None if self.tests else self._code.only_module())
            if self.tests:
                self.tests.reload()

    def use_module(self, module: ModuleType | None) -> None:
        """Make this module the one that requests refer to, and forget all handles."""
        self._module = module
        self._objects: list[Any] = []
        self._handle_numbers: dict[int, int] = {}
        self._changed_globals: dict[str, Any] = {}

    @property
    def module(self) -> ModuleType:
        """The module that the `student` fixture stands for."""
        if self._module is None:
            assert self.tests is not None
            self._module = self.tests.student_module()
        return self._module

    def lend(self, value: Any) -> Handle:
        """Return the handle by which requests can refer to this object."""
        # An object keeps its handle, so that a check can tell that `fit` returned `self`.
        number = self._handle_numbers.setdefault(id(value), len(self._objects))
        if number == len(self._objects):
            self._objects.append(value)
        return Handle(number, type(value).__name__[:60])

    def perform(self, request: Request, tracer: Tracer | None = None) -> Reply:
        """Answer a request. A `tracer` is given to `sys.settrace` while the operation runs."""
        if self.tests and request.is_test:
            was_traced = self._code.is_traced
            # Any extra operation comes from `explain/` or `search/`, and runs under a tracer.
            self._code.is_traced = was_traced or request.operation not in _OPERATIONS
            try:
                return self._reply(request, tracer)._replace(extra=tuple(self.tests.report()))
            finally:
                self._code.is_traced = was_traced
        if request.first:
            seed_generators()
            self._restore_globals()
        if request.target is None and request.operation in ("set", "delete"):
            name = request.arguments[0]
            self._changed_globals.setdefault(name, vars(self.module).get(name, _MISSING))
        return self._reply(request, tracer)

    def _restore_globals(self) -> None:
        """Undo the previous check's changes to globals, such as `student.RATE = 2`."""
        while self._changed_globals:
            name, value = self._changed_globals.popitem()
            vars(self.module)[name] = value
            if value is _MISSING:
                del vars(self.module)[name]

    def _reply(self, request: Request, tracer: Tracer | None) -> Reply:
        """Run a request's operation, and gather its result or error, changes and output."""
        value = error = None
        arguments: list[Any] = []
        streams = (io.StringIO(), io.StringIO()) if request.all_output else ()
        with self.capture:
            if streams:
                sys.stdout, sys.stderr = streams
            try:
                arguments = plain_data.map_items(request.arguments, self._from_data)
                value = plain_data.plain(
                    self._run_operation(request, arguments, tracer), self._as_data
                )
            except (Stop, KeyboardInterrupt):
                raise
            except BaseException as raised:
                error = describe(raised, self._code.filename)
                if self.tests:
                    self.tests.note_crash(raised)
            try:
                changed = [
                    (index, plain_data.plain(now, self._as_data))
                    for index, now in enumerate(arguments)
                    if _may_have_changed(request.arguments[index], now)
                ]
            except Exception as raised:
                # The code has made an argument too large to send back.
                value, changed = None, []
                error = error or describe(raised, self._code.filename)
        output = [each.getvalue()[:_ALL_OUTPUT_CHARACTERS] for each in streams if not each.closed]
        return Reply(value, error, changed, self.capture.printed, tuple(output))

    def _run_operation(self, request: Request, arguments: list[Any], tracer: Tracer | None) -> Any:
        operation, target = self._operations[request.operation], self._target(request)
        positional = len(arguments) - len(request.keywords)
        named = dict(zip(request.keywords, arguments[positional:], strict=True))
        if tracer:
            sys.settrace(tracer)
        try:
            return operation(target, *arguments[:positional], **named)
        finally:
            if tracer:
                sys.settrace(None)

    def _target(self, request: Request) -> Any:
        target = request.target
        if self.tests and request.is_test:
            return self.tests.function_for(target)
        if not isinstance(target, str):
            return self.module if target is None else self._from_data(target)
        function = getattr(self.module, target, None)
        if not callable(function):
            raise Undefined.missing(target)
        return function

    def _from_data(self, value: Any) -> Any:
        """Turn an item of an argument into what the student's code is given."""
        if type(value) is Tagged:
            if value.tag == plain_data.TABLE:
                return plain_data.table_from(value)
            # The only other tag is for one of the student's own functions, by name.
            return getattr(self.module, value.parts[0])
        if type(value) is Handle:
            return self._objects[value.number]
        return value.copy() if type(value) is np.ndarray else value

    def _as_data(self, value: Any) -> Handle | Tagged:
        if plain_data.is_table(value):
            # A table that holds other objects, or is too large to copy, is used through a handle.
            with suppress(TypeError, plain_data.TooLarge):
                return plain_data.table_as_data(value)
        return self.lend(value)


def _may_have_changed(sent: Any, now: Any) -> bool:
    """Whether an argument has to be sent back to the check."""
    if type(sent) is np.ndarray:
        return (sent.shape, sent.dtype, sent.tobytes()) != (now.shape, now.dtype, now.tobytes())
    return type(sent) in (list, tuple, dict, Tagged)


class _OutputBuffer(io.BytesIO):
    """Keeps the start of what is printed, and drops the rest as it comes."""

    name = "<output>"

    def write(self, data: Any) -> int:
        super().write(data[: max(0, _PRINTED_BYTES - self.tell())])
        return len(data)

    def close(self) -> None:
        pass


class _OutputStream(io.TextIOWrapper):
    def getvalue(self) -> str:
        """Return the output. Tests written for Gradescope expect `sys.stdout` to be a StringIO."""
        self.flush()
        return bytes(self.buffer.getvalue()).decode(errors="replace")  # type: ignore[attr-defined]


class Capture:
    """Inside its `with`, standard input is empty and what is printed is kept here."""

    def __init__(self) -> None:
        self._buffer = _OutputBuffer()
        self._stream = self._new_stream()
        self._outer_streams: list[tuple[Any, Any, Any]] = []

    def _new_stream(self) -> _OutputStream:
        return _OutputStream(self._buffer, "utf-8", errors="backslashreplace", newline="\n")

    @property
    def printed(self) -> str:
        """The start of what was printed during the latest `with`."""
        return self._buffer.getvalue().decode(errors="replace")

    def __enter__(self) -> None:
        self._outer_streams.append((sys.stdin, sys.stdout, sys.stderr))
        self._buffer.seek(0)
        self._buffer.truncate()
        sys.stdin, sys.stdout, sys.stderr = io.StringIO(), self._stream, self._stream

    def __exit__(self, *exception: object) -> None:
        sys.stdin, sys.stdout, sys.stderr = self._outer_streams.pop()
        try:
            self._stream.flush()
        except ValueError:
            # Student code has detached the stream, to wrap it in an encoding of its own.
            self._stream = self._new_stream()
