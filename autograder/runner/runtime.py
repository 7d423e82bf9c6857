"""Holds the student's code, and answers requests about it in plain data.

The grader's confined sandbox and the student's own machine both run exactly this.
"""

import importlib
import io
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from autograder.runner.dataframes import TABLE, is_table, table_as_data, table_from
from autograder.runner.loader import Stop, StudentCode, Undefined
from autograder.runner.messages import LoadRequest, Notes, Progress, Reply, Request, describe
from autograder.runner.plain_data import Handle, Tagged, TooLarge, plain
from autograder.runner.seeding import seed_generators
from autograder.source.statements import Step

if TYPE_CHECKING:
    from autograder.runner.pytest_session import PytestSession

Tracer = Callable[[FrameType, str, Any], Any]
Operations = Mapping[str, Callable[..., Any]]

_PRINTED_BYTES = 2000
_ALL_OUTPUT_CHARACTERS = 2**20
_CONTAINERS = {list, tuple, dict, Tagged}
_MISSING = object()


def _is_value(module: Any, name: str) -> bool:
    """Whether a global is a value, as opposed to a function, a class or nothing at all."""
    found = getattr(module, name, _MISSING)
    if found is ...:
        raise Undefined.blank(name)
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
    "value": _is_value,
}


class Runtime:
    """One submission, and the objects of the student's to which a check holds handles."""

    def __init__(self, operations: Operations | None = None) -> None:
        """`operations` are further things to do with a target, such as to replay a call."""
        self._operations = {**_OPERATIONS, **(operations or {})}
        self.capture = Capture()
        self.tests: PytestSession | None = None
        self.hold(None)

    def load(self, request: LoadRequest, progress: Progress) -> Notes:
        """Load the code, and with `request.tests` also collect those tests."""
        self._filename = request.filename
        with self.capture:
            for name in request.imports:
                with suppress(Exception), warnings.catch_warnings(action="ignore"):
                    importlib.import_module(name)
            seed_generators()
            self._code = StudentCode(request, progress)
            if request.tests:
                # Most assignments never need pytest here, and it is slow to import.
                from autograder.runner.pytest_session import PytestSession

                self.hold(None)
                self.tests = PytestSession(self._code, request, self)
            else:
                self.hold(self._code.only_module())
        return self._code.notes

    def reload(self, steps: Sequence[Step], progress: Progress) -> None:
        """Load an edited copy of the same code, as cheaply as possible."""
        seed_generators()
        self._code.use_steps(list(enumerate(steps)), progress)
        self._code.is_watched = True
        with self.capture:
            if self.tests:
                self.hold(None)
                self.tests.reload()
            else:
                self.hold(self._code.only_module())

    def hold(self, module: ModuleType | None) -> None:
        """Answer for this module from now on, and forget every object that was handed out."""
        self._module = module
        self._objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._changed_globals: dict[str, Any] = {}

    @property
    def module(self) -> ModuleType:
        """The module that the `student` fixture stands for."""
        if self._module is None:
            assert self.tests is not None
            self._module = self.tests.student_module()
        return self._module

    def perform(self, request: Request, tracer: Tracer | None = None) -> Reply:
        """A `tracer` follows the student's code. Its caller puts back the one from before."""
        if request.is_test:
            assert self.tests is not None
            was_watched = self._code.is_watched
            self._code.is_watched = was_watched or request.operation not in _OPERATIONS
            try:
                reply = self._perform(request, tracer)
                return reply._replace(extra=tuple(self.tests.remarks()))
            finally:
                self._code.is_watched = was_watched
        if request.first:
            seed_generators()
            self._restore_globals()
        if request.target is None and request.operation in ("set", "delete"):
            name = request.arguments[0]
            self._changed_globals.setdefault(name, vars(self.module).get(name, _MISSING))
        return self._perform(request, tracer)

    def _restore_globals(self) -> None:
        """Undo the last check's `student.RATE = 2` and `del student.step`."""
        while self._changed_globals:
            name, value = self._changed_globals.popitem()
            if value is _MISSING:
                vars(self.module).pop(name, None)
            else:
                vars(self.module)[name] = value

    def _perform(self, request: Request, tracer: Tracer | None) -> Reply:
        sent, keywords = request.arguments, request.keywords
        before = {i: _state(value) for i, value in enumerate(sent) if type(value) is np.ndarray}
        arguments: list[Any] = []
        value = error = None
        output: list[str] = []
        with self.capture:
            try:
                arguments = [self._resolve(argument) for argument in sent]
                positional = len(arguments) - len(keywords)
                named = dict(zip(keywords, arguments[positional:], strict=True))
                operation, target = self._operations[request.operation], self._target(request)
                if tracer:
                    sys.settrace(tracer)
                try:
                    if request.all_output:
                        with _all_output(output):
                            result = operation(target, *arguments[:positional], **named)
                    else:
                        result = operation(target, *arguments[:positional], **named)
                finally:
                    if tracer:
                        sys.settrace(None)
                value = plain(result, self._as_data)
            except (Stop, KeyboardInterrupt):
                raise
            except BaseException as raised:
                error = describe(raised, self._filename)
                if self.tests:
                    self.tests.note_crash(raised)
            try:
                changed = [
                    (i, plain(now, self._as_data))
                    for i, now in enumerate(arguments)
                    if type(sent[i]) in _CONTAINERS or (i in before and _state(now) != before[i])
                ]
            except Exception as raised:
                value, changed, error = None, [], error or describe(raised, self._filename)
        return Reply(value, error, changed, self.capture.printed, tuple(output))

    def _target(self, request: Request) -> Any:
        target = request.target
        if self.tests and request.is_test:
            return self.tests.function_for(target)
        if not isinstance(target, str):
            return self.module if target is None else self._resolve(target)
        if not callable(function := getattr(self.module, target, None)):
            raise Undefined.missing(target)
        return function

    def _resolve(self, value: Any) -> Any:
        """Turn an argument into what the student's code is given."""
        kind = type(value)
        if kind is list or kind is tuple:
            return kind(map(self._resolve, value))
        if kind is dict:
            return {key: self._resolve(item) for key, item in value.items()}
        if kind is Tagged:
            # The only other tag is for one of the student's own functions, by name.
            return table_from(value) if value.tag == TABLE else getattr(self.module, value.parts[0])
        return self._objects[value.number] if kind is Handle else value

    def _as_data(self, value: Any) -> Handle | Tagged:
        if is_table(value):
            # One that holds other objects, or is too large to copy, is used through a handle.
            with suppress(TypeError, TooLarge):
                return table_as_data(value)
        return self.keep(value)

    def keep(self, value: Any) -> Handle:
        """Return the handle by which requests can refer to this object."""
        # One handle for one object, so that a check can tell that `fit` returned `self`.
        number = self._numbers.setdefault(id(value), len(self._objects))
        if number == len(self._objects):
            self._objects.append(value)
        return Handle(number, type(value).__name__[:60])


def _state(array: np.ndarray) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.tobytes()


@contextmanager
def _all_output(output: list[str]) -> Iterator[None]:
    """Add to `output` what is written to standard output, and what to standard error."""
    out, err = io.StringIO(), io.StringIO()
    try:
        with redirect_stdout(out), redirect_stderr(err):
            yield
    finally:
        output += [stream.getvalue()[:_ALL_OUTPUT_CHARACTERS] for stream in (out, err)]


class _Sink(io.RawIOBase):
    """Keeps the start of what is printed, and drops the rest as it comes."""

    name = "<output>"

    def __init__(self) -> None:
        self.kept = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if len(self.kept) < _PRINTED_BYTES:
            self.kept += data[: _PRINTED_BYTES - len(self.kept)]
        return len(data)

    def close(self) -> None:
        pass


class Capture:
    """Takes the place of the keyboard and the screen, inside its `with`."""

    def __init__(self) -> None:
        self._sink = _Sink()
        self._output = self._opened()
        self._outer_streams: list[tuple[Any, Any, Any]] = []

    @property
    def printed(self) -> str:
        """The start of what was printed during the latest `with`."""
        return self._sink.kept.decode(errors="replace")

    def __enter__(self) -> None:
        self._outer_streams.append((sys.stdin, sys.stdout, sys.stderr))
        self._sink.kept.clear()
        sys.stdin, sys.stdout, sys.stderr = io.StringIO(), self._output, self._output

    def __exit__(self, *exception: object) -> None:
        sys.stdin, sys.stdout, sys.stderr = self._outer_streams.pop()
        try:
            self._output.flush()
        except ValueError:
            # Student code detached or closed the stream, to wrap it in an encoding of its own.
            self._output = self._opened()

    def _opened(self) -> io.TextIOWrapper:
        stream = io.TextIOWrapper(self._sink, "utf-8", "backslashreplace", "\n")

        def getvalue() -> str:
            stream.flush()
            return self.printed

        # Gradescope's runner keeps the output in a StringIO, and tests written for it read that.
        vars(stream)["getvalue"] = getvalue
        return stream
