"""Holds the student's code and answers requests about it in plain data.

The grader's confined sandbox and the student's own machine both run exactly this.
"""

import inspect
import marshal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from autograder.runner.bridge.sandbox_end import OPERATIONS, SandboxEnd
from autograder.runner.capture import Capture
from autograder.runner.chance import seed_generators
from autograder.runner.loader import Helpers, Loader, Stop, Undefined, replaced
from autograder.runner.messages import ANSWER, LoadRequest, Notes, Reply, Request
from autograder.runner.plain_data import Handle, plain
from autograder.runner.raised import describe
from autograder.source.statements import Step, compile_program

Tracer = Callable[[FrameType, str, Any], Any]


def _replay(*args: Any, **kwargs: Any) -> Any:
    # Right work should not wait for this import.
    from autograder.explain.replay import replay

    return replay(*args, **kwargs)


_CONTAINERS = {list, tuple, dict}
_HOLDERS = {*_CONTAINERS, Handle}


def _is_value(module: Any, name: str) -> bool:
    if (found := getattr(module, name, print)) is ...:
        raise Undefined.blank(name)
    return not callable(found)


_OPERATIONS: dict[str, Callable[..., Any]] = {**OPERATIONS, "replay": _replay, "value": _is_value}


def packed(steps: tuple[Step, ...]) -> bytes:
    """Steps as bytes. They only ever travel towards student code, never back."""
    compiled = marshal.dumps([tuple(step) for step in steps])
    return marshal.dumps((sys.hexversion, compiled, [step.origin for step in steps]), 4)


def unpacked(steps: bytes) -> list[Step]:
    version, compiled, origins = marshal.loads(steps)
    if version == sys.hexversion:
        return [Step(*fields) for fields in marshal.loads(compiled)]
    # WebAssembly has a Python of its own.
    return [compile_program(code, filename).steps[index] for code, filename, index in origins]


class Runtime:
    """One student's module, and the objects of theirs to which a check holds handles."""

    def __init__(self, ask: Callable[[Request], Reply] = lambda it: ANSWER.get()(it)) -> None:
        self.ask = ask
        """Puts a request to the check, about an object that it has lent."""
        self.helpers = Helpers()
        self.asked_for: tuple[str, ...] = ()
        self._bridge: SandboxEnd | None = None
        self.capture = Capture()
        self._objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self.module: Any = None
        self.filename = self.source = ""

    def load(self, request: LoadRequest, starting: Callable[[int], None]) -> Notes:
        """Load the code afresh, and tell `starting` the position of each step before it runs."""
        self.filename = request.filename
        self.helpers, self.asked_for = Helpers(request.helpers, request.packages), request.asked_for
        place = request.name, request.path, request.packages, self.helpers
        seed_generators()
        with self.capture, replaced(sys.modules, request.name, None):
            ours = {}
            if request.replaced:
                reference = Loader(*place)
                reference.run(unpacked(request.reference))
                ours = {
                    name: _called_as(getattr(reference.module, name), parameters)
                    for name, parameters in request.replaced.items()
                }
            loader = Loader(*place)
            loader.run(unpacked(request.given))
            steps = unpacked(request.steps)
            self.source = steps[0].origin[0] if steps else ""
            # A given function with a syntax error would cost every task that calls it.
            given = vars(loader.module)
            spoilt = {i for i, step in enumerate(steps) if step.broken and step.defines in given}
            loader.run(steps, set(request.protected), request.skip | spoilt, ours, starting)
        self.hold(loader.module)
        return loader.notes

    def hold(self, module: Any) -> None:
        """Answer for this module from now on, and forget every object that was handed out."""
        self.module, self._objects, self._numbers, self._bridge = module, [], {}, None

    def perform(self, request: Request, tracer: Tracer | None = None) -> Reply:
        """A `tracer` follows the student's code. Its caller puts back the one from before."""
        if request.first:
            seed_generators()
            if self._bridge:
                self._bridge.close()
                self._bridge = None
        # Between requests, at home, this name is that of what the checks import.
        outside = sys.modules.get(name := self.module.__name__)
        sys.modules[name] = self.module
        try:
            if request.crossing is None:
                return self._perform_plainly(request, tracer)
            self._bridge = self._bridge or SandboxEnd(self)
            if tracer:
                sys.settrace(tracer)
            return self._bridge.perform(request)
        finally:
            sys.modules[name] = outside or self.module

    def _perform_plainly(self, request: Request, tracer: Tracer | None) -> Reply:
        operation, target, sent, keywords, *_ = request
        before = {i: _state(value) for i, value in enumerate(sent) if type(value) is np.ndarray}
        arguments = [self.resolve(value) if type(value) in _HOLDERS else value for value in sent]
        positional = len(arguments) - len(keywords)
        named = dict(zip(keywords, arguments[positional:], strict=True)) if keywords else {}
        value = error = None
        with self.capture:
            try:
                function = self._target(target)
                if tracer:
                    sys.settrace(tracer)
                try:
                    result = _OPERATIONS[operation](function, *arguments[:positional], **named)
                finally:
                    if tracer:
                        sys.settrace(None)
                value = plain(result, self.keep)
            except (Stop, KeyboardInterrupt):
                raise
            except BaseException as raised:
                error = describe(raised, self.filename)
            try:
                changed = [
                    (i, plain(now, self.keep))
                    for i, now in enumerate(arguments)
                    if type(sent[i]) in _CONTAINERS or (i in before and _state(now) != before[i])
                ]
            except Exception as raised:
                value, changed, error = None, [], error or describe(raised, self.filename)
        return Reply(value, error, changed, self.capture.printed)

    def _target(self, target: str | Handle | None) -> Any:
        if not isinstance(target, str):
            return self.module if target is None else self.resolve(target)
        if not callable(function := getattr(self.module, target, None)):
            raise Undefined.missing(target)
        return function

    def resolve(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(self.resolve, value))
        if isinstance(value, dict):
            return {key: self.resolve(item) for key, item in value.items()}
        return self._objects[value.number] if isinstance(value, Handle) else value

    def keep(self, value: Any) -> Handle:
        # One handle for one object, so that a check can tell that `fit` returned `self`.
        number = self._numbers.setdefault(id(value), len(self._objects))
        if number == len(self._objects):
            self._objects.append(value)
        return Handle(number, type(value).__name__[:60])


def _called_as(ours: Any, theirs: list[str]) -> Any:
    """Let our function take the student's names for its parameters, and any that they added."""
    if not inspect.isfunction(ours):
        return ours
    names = inspect.getfullargspec(ours).args
    if len(theirs) < len(names) or set(theirs) == set(names):
        return ours

    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(theirs, args, strict=False)) | kwargs
        pairs = zip(names, theirs, strict=False)
        return ours(**{name: given[their] for name, their in pairs if their in given})

    return call


def _state(array: np.ndarray) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.tobytes()
