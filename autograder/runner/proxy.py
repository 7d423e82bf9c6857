"""A check's side of the talk with a sandbox, and the `student` fixture.

`Student` is the fixture, and `student.step` is a `Remote`. Each use of one goes to the `Session`,
which sends a `Request` to its `Sandbox` and turns the `Reply` into a value or a `Failure`.
"""

import copy
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, ClassVar, NoReturn, Protocol

import numpy as np

from autograder.model.assignment import Assignment
from autograder.model.results import Detail, Verdict
from autograder.model.text import clipped
from autograder.runner.bridge.ambient import Ambient
from autograder.runner.bridge.check_end import CheckEnd, Theirs
from autograder.runner.bridge.copies import refill
from autograder.runner.bridge.mirrors import far_of
from autograder.runner.calls import Call, Expression, Transcript
from autograder.runner.chance import seed_generators
from autograder.runner.copy_back import Resized, copy_back
from autograder.runner.crashes import raised
from autograder.runner.failures import Failure
from autograder.runner.limits import Interrupted
from autograder.runner.loader import Stop
from autograder.runner.messages import Exchange, Reply, Request
from autograder.runner.plain_data import Handle, plain
from autograder.runner.values import shown


class Sandbox(Protocol):
    """Wherever the student's code runs."""

    def perform(self, request: Request) -> Reply:
        """Answer as `Runtime.perform` does, or raise `Interrupted`."""


class Session:
    """The calls made to one sandbox, check by check."""

    running: ClassVar["Session | None"] = None
    """The one whose check is under way. Unlike `CURRENT`, a check's threads see it too."""

    def __init__(
        self,
        sandbox: Sandbox,
        assignment: Assignment,
        parameters: Mapping[str, Sequence[str]],
        hung: dict[str, Failure] | None = None,
    ) -> None:
        self.sandbox = sandbox
        self.assignment = assignment
        self.parameters = parameters
        """The names of the parameters of each of the student's top-level functions."""
        self.student = Student(self)
        self.hung = {} if hung is None else hung
        """The calls that ran out of time, by key."""
        self.calls: list[Call] = []
        self._begin(None)

    def _begin(self, refusal: Callable[[Call], Failure | None] | None) -> None:
        self.transcript = Transcript(self.calls, self.parameters)
        self.exchanges: list[Exchange] = []
        """All that this check has asked of the sandbox."""
        self.fatal: Failure | None = None
        """A failure of this check that must stand even if the check catches it."""
        self.fault: BaseException | None = None
        """What went wrong on our side during this check, which then has no verdict."""
        self.ambient = Ambient()
        self.open_bridge: CheckEnd | None = None
        self._first = True
        self._refusal = refusal
        self._originals: dict[int, tuple[Any, Any]] = {}

    @contextmanager
    def check(self, refusal: Callable[[Call], Failure | None] | None = None) -> Iterator[None]:
        """Give the code inside one check's limits. `refusal` can fail a call without making it."""
        seed_generators()
        self._begin(refusal)
        token, outer, Session.running = CURRENT.set(self), Session.running, self
        try:
            yield
        finally:
            if self.open_bridge:
                self.open_bridge.close()
            CURRENT.reset(token)
            Session.running = outer
            # The check will run again, and its inputs may be a module's constants.
            for container, original in self._originals.values():
                refill(container, original)
            self.open_bridge, self._originals = None, {}

    @property
    def bridge(self) -> CheckEnd:
        """This check's bridge, which carries whatever plain data cannot."""
        self.open_bridge = self.open_bridge or CheckEnd(self)
        return self.open_bridge

    @property
    def is_untouched(self) -> bool:
        """Whether the latest check has asked nothing of the student's code."""
        return self._first

    def known_hang(self, call: Call) -> Failure | None:
        return self.hung.get(call.key) if self.hung and call.stands_alone else None

    def latest_digest(self) -> str:
        """The digest of what this check's latest call returned."""
        return self.transcript.digest()

    def detail(self, problem: str, expected: str = "") -> Detail:
        """Describe a failure in terms of this check's latest call."""
        return self.transcript.detail(problem, expected)

    def request(self, operation: str, target: Any, label: str, /, *args: Any, **kwargs: Any) -> Any:
        """Have the sandbox do `operation`, such as "call", to `target`, which reports call `label`.

        It goes as plain data if that will serve, and otherwise over the bridge.
        """
        originals = [*args, *kwargs.values()]
        try:
            bridged = self.open_bridge or self.ambient.hears_output
            arguments = None if bridged else plain(originals, _handle_of)
        except _NotPlain:
            arguments = None
        if arguments is None:
            value = self.bridge.request(operation, target, label, args, kwargs)
            value = plain(value, _unmirrored)
            made = self.transcript.variables.get(value, "") if type(value) is Handle else ""
        else:
            request = Request(operation, target, arguments, [*kwargs], self._first)
            value, made = self._request_plainly(request, label, originals)
        if operation == "get":
            return self._wrap(value, _dotted(label, args[0]), writable=False)
        return self._wrap(value, made or f"{label}(...)")

    def _request_plainly(
        self, request: Request, label: str, originals: list[Any]
    ) -> tuple[Any, str]:
        transcript, operation = self.transcript, request.operation
        call = transcript.call(label, request.arguments, request.keywords)
        if type(request.target) is Handle:
            call.story = tuple(transcript.story)
        if operation == "call":
            transcript.record(call)
        self.exchanges.append(Exchange(request))
        reply = self.send(call, request)
        try:
            for index, value in reply.changed:
                if index < len(originals):
                    copy_back(originals[index], self._wrap(value, label), self.before_changing)
        except Resized:
            problem = f"{label} changed the size of an array that it was given. Make a new array."
            self.fail(Failure(Verdict.ERROR, self.detail(problem)))
        made = transcript.add_to_story(call, reply.value) if operation == "call" else ""
        if reply.error:
            self.fail(self.failure_from(reply, call))
        call.result = reply.value
        if type(reply.value) is Handle:
            self.exchanges[-1] = Exchange(request, reply.value)
        if operation == "get":
            name = _dotted(label, request.arguments[0])
            transcript.record(Expression(name, [], [], reply.value, story=call.story))
        return reply.value, made

    def send(self, call: Call, request: Request) -> Reply:
        """Get the sandbox's reply, or fail the check because there can be none."""
        if self.fatal and self.fatal.verdict is Verdict.OVER_LIMIT:
            raise self.fatal
        if self._refusal and (refused := self._refusal(call)):
            self.fail(refused)
        if self._first:
            request, self._first = request._replace(first=True), False
        try:
            reply = self.sandbox.perform(request)
        except Interrupted as stop:
            detail = self.detail(f"{call.label} {stop}. {stop.advice}".strip())
            failure = Failure(stop.verdict, detail, advice=stop.advice)
            failure.endless = stop.endless
            if stop.verdict is Verdict.OVER_LIMIT and call.stands_alone:
                self.hung[call.key] = failure
            self.fail(failure)
        except (Exception, KeyboardInterrupt, Stop):
            raise
        except BaseException as fault:
            self.fault = fault
            raise
        call.printed = reply.printed and clipped(reply.printed, 1000)
        return reply

    def failure_from(self, reply: Reply, call: Call) -> Failure:
        assert reply.error is not None
        failure = raised(reply.error, call.label, self.assignment.limits)
        failure.detail = replace(self.detail(failure.detail.problem), line=failure.detail.line)
        failure.exchanges = tuple(self.exchanges)
        return failure

    def fail(self, failure: Failure) -> NoReturn:
        failure.exchanges = failure.exchanges or tuple(self.exchanges)
        if not isinstance(failure, Exception):
            self.fatal = self.fatal or failure
        raise failure

    def before_changing(self, container: Any) -> None:
        """Keep what one of the check's containers holds, to put back when the check ends."""
        if id(container) not in self._originals and Session.running is self:
            self._originals[id(container)] = container, copy.copy(container)

    def _wrap(self, value: Any, label: str, writable: bool = True) -> Any:
        if isinstance(value, (int, float)):
            return value
        if isinstance(value, Handle):
            if value.kind in ("DataFrame", "Series") and "pandas" in self.assignment.packages:
                table = self.bridge.request("refresh", value, label, aside=True)
                return Remote(self, value, label) if far_of(table) else table
            return Remote(self, value, label)
        if isinstance(value, (list, tuple)):
            return type(value)(self._wrap(item, label, writable) for item in value)
        if isinstance(value, dict):
            return {key: self._wrap(item, label, writable) for key, item in value.items()}
        if isinstance(value, np.ndarray):
            value = value.copy()
            # `model.w[0] = 5` would change only this copy, so make it fail aloud.
            value.flags.writeable = writable
        return Remote(self, value.target, label) if type(value) is Theirs else value


CURRENT: ContextVar[Session] = ContextVar("session")


class Student:
    """The student's file: `student.step(0.0)` calls their `step`."""

    _session: Session
    _functions: tuple[str, ...]

    def __init__(self, session: Session) -> None:
        vars(self).update(_session=session, _functions=session.assignment.functions)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        session = self._session
        if name not in self._functions:
            return session.request("get", None, "", name)
        # Only the sandbox knows whether a name that no `def` made is a class, a value or missing.
        if name not in session.parameters:
            request = Request("value", None, [name], [], False)
            call = Expression(name, [], [])
            if (reply := session.send(call, request)).error:
                session.fail(session.failure_from(reply, call))
            if reply.value is True:
                return session.request("get", None, "", name)
        return Remote(session, name, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._session.bridge.request("set", None, "", [name, value])

    def __delattr__(self, name: str) -> None:
        self._session.bridge.request("delete", None, "", [name])


class Remote:
    """A function or object of the student's. It equals nothing but itself."""

    _session: Session
    _target: str | Handle
    _label: str

    def __init__(self, session: Session, target: str | Handle, label: str) -> None:
        vars(self).update(_session=session, _target=target, _label=label)

    def _request(self, operation: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._session.request(operation, self._target, self._label, *args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._session.request("call", self._target, self._label, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        # Operators work only by name: were `result - 1` passed on, an object could fake a match.
        if name.startswith("__") and not callable(getattr(operator, name, None)):
            raise AttributeError(name)
        return self._request("get", name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._request("set", name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._request("item", key)

    def __len__(self) -> int:
        return int(self._request("len"))

    def __bool__(self) -> bool:
        return self._request("bool") is True

    def __iter__(self) -> Iterator[Any]:
        items: list[Any] = self._request("list")
        return iter(items)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Remote) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Session, str | Handle]:
        return self._session, self._target

    def _stands_for(self) -> Theirs:
        return Theirs(self._target)

    def __repr__(self) -> str:
        return shown(self._target) if isinstance(self._target, Handle) else self._target


class _NotPlain(Exception):
    pass


def _handle_of(value: Any) -> Handle:
    if isinstance(value, Remote) and isinstance(value._target, Handle):
        return value._target
    raise _NotPlain


def _unmirrored(value: Any) -> Any:
    if not (far := far_of(value)):
        return value
    return far.reference if isinstance(far.reference, Handle) else Theirs(far.reference)


def _dotted(label: str, name: str) -> str:
    return f"{label}.{name}" if label else name
