"""Holds the student's code, and answers requests about it in plain data.

The grader's confined sandbox and the student's own machine both run exactly this.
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

from autograder.runner.limits import Stop
from autograder.runner.loader import StudentCode, Undefined
from autograder.runner.messages import LoadRequest, Notes, Progress, Reply, Request, describe
from autograder.runner.plain_data import (
    TABLE,
    Handle,
    Tagged,
    TooLarge,
    is_table,
    map_items,
    plain,
    table_as_data,
    table_from,
)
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
    """One submission, and the objects of the student's to which a check holds handles."""

    def __init__(self, operations: Operations | None = None) -> None:
        """`operations` are further things to do with a target, such as to replay a call."""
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
        """Load an edited copy of the same code, as cheaply as possible."""
        seed_generators()
        self._code.use_steps(list(enumerate(steps)), progress)
        self._code.is_traced = True
        with self.capture:
            self.use_module(None if self.tests else self._code.only_module())
            if self.tests:
                self.tests.reload()

    def use_module(self, module: ModuleType | None) -> None:
        """Answer for this module from now on, and forget every object that was handed out."""
        self._module = module
        self._objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._changed_globals: dict[str, Any] = {}

    # forward
    hold = use_module
    # end forward

    @property
    def module(self) -> ModuleType:
        """The module that the `student` fixture stands for."""
        if self._module is None:
            assert self.tests is not None
            self._module = self.tests.student_module()
        return self._module

    def lend(self, value: Any) -> Handle:
        """Return the handle by which requests can refer to this object."""
        # One handle for one object, so that a check can tell that `fit` returned `self`.
        number = self._numbers.setdefault(id(value), len(self._objects))
        if number == len(self._objects):
            self._objects.append(value)
        return Handle(number, type(value).__name__[:60])

    def perform(self, request: Request, tracer: Tracer | None = None) -> Reply:
        """Answer a request. A `tracer` follows the student's code, and is then switched off."""
        if self.tests and request.is_test:
            was_watched = self._code.is_traced
            self._code.is_traced = was_watched or request.operation not in _OPERATIONS
            try:
                return self._reply(request, tracer)._replace(extra=tuple(self.tests.remarks()))
            finally:
                self._code.is_traced = was_watched
        if request.first:
            seed_generators()
            self._restore_globals()
        if request.target is None and request.operation in ("set", "delete"):
            name = request.arguments[0]
            self._changed_globals.setdefault(name, vars(self.module).get(name, _MISSING))
        return self._reply(request, tracer)

    def _restore_globals(self) -> None:
        """Undo the last check's `student.RATE = 2` and `del student.step`."""
        while self._changed_globals:
            name, value = self._changed_globals.popitem()
            vars(self.module)[name] = value
            if value is _MISSING:
                del vars(self.module)[name]

    def _reply(self, request: Request, tracer: Tracer | None) -> Reply:
        value = error = None
        arguments: list[Any] = []
        streams = (io.StringIO(), io.StringIO()) if request.all_output else ()
        with self.capture:
            if streams:
                sys.stdout, sys.stderr = streams
            try:
                arguments = map_items(request.arguments, self._from_data)
                value = plain(self._operate(request, arguments, tracer), self._as_data)
            except (Stop, KeyboardInterrupt):
                raise
            except BaseException as raised:
                error = describe(raised, self._code.filename)
                if self.tests:
                    self.tests.note_crash(raised)
            try:
                changed = [
                    (index, plain(now, self._as_data))
                    for index, now in enumerate(arguments)
                    if _may_have_changed(request.arguments[index], now)
                ]
            except Exception as raised:
                value, changed, error = None, [], error or describe(raised, self._code.filename)
        output = tuple(s.getvalue()[:_ALL_OUTPUT_CHARACTERS] for s in streams if not s.closed)
        return Reply(value, error, changed, self.capture.printed, output)

    def _operate(self, request: Request, arguments: list[Any], tracer: Tracer | None) -> Any:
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
        if not callable(function := getattr(self.module, target, None)):
            raise Undefined.missing(target)
        return function

    def _from_data(self, value: Any) -> Any:
        """Turn an item of an argument into what the student's code is given."""
        if type(value) is Tagged:
            # The only other tag is for one of the student's own functions, by name.
            return table_from(value) if value.tag == TABLE else getattr(self.module, value.parts[0])
        if type(value) is Handle:
            return self._objects[value.number]
        return value.copy() if type(value) is np.ndarray else value

    def _as_data(self, value: Any) -> Handle | Tagged:
        if is_table(value):
            # One that holds other objects, or is too large to copy, is used through a handle.
            with suppress(TypeError, TooLarge):
                return table_as_data(value)
        return self.lend(value)


def _may_have_changed(sent: Any, now: Any) -> bool:
    """Whether an argument has to be sent back to the check."""
    if type(sent) is np.ndarray:
        return (sent.shape, sent.dtype, sent.tobytes()) != (now.shape, now.dtype, now.tobytes())
    return type(sent) in (list, tuple, dict, Tagged)


class _Sink(io.BytesIO):
    """Keeps the start of what is printed, and drops the rest as it comes."""

    name = "<output>"

    def write(self, data: Any) -> int:
        super().write(data[: max(0, _PRINTED_BYTES - self.tell())])
        return len(data)

    def close(self) -> None:
        pass


class _Screen(io.TextIOWrapper):
    def getvalue(self) -> str:
        """Gradescope keeps the output in a StringIO, and tests that were written for it read it."""
        self.flush()
        return bytes(self.buffer.getvalue()).decode(errors="replace")  # type: ignore[attr-defined]


class Capture:
    """Takes the place of the keyboard and the screen, inside its `with`."""

    def __init__(self) -> None:
        self._sink = _Sink()
        self._screen = _Screen(self._sink, "utf-8", "backslashreplace", "\n")
        self._outer_streams: list[tuple[Any, Any, Any]] = []

    @property
    def printed(self) -> str:
        """The start of what was printed during the latest `with`."""
        return self._sink.getvalue().decode(errors="replace")

    def __enter__(self) -> None:
        self._outer_streams.append((sys.stdin, sys.stdout, sys.stderr))
        self._sink.truncate(self._sink.seek(0))
        sys.stdin, sys.stdout, sys.stderr = io.StringIO(), self._screen, self._screen

    def __exit__(self, *exception: object) -> None:
        sys.stdin, sys.stdout, sys.stderr = self._outer_streams.pop()
        try:
            self._screen.flush()
        except ValueError:
            # Student code has detached the stream, to wrap it in an encoding of its own.
            self._screen = _Screen(self._sink, "utf-8", "backslashreplace", "\n")
