"""The `student` fixture, and how a check's calls reach a sandbox.

`Student` is the fixture, and `student.step` is a `Remote`. Each use of one goes to the `Session`,
which sends a `Request` to its `Sandbox` and turns the `Reply` into a value or a `Failure`.
"""

import copy
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NoReturn, Protocol

import numpy as np

from autograder.model.assignment import Assignment
from autograder.model.results import Detail, Table, Verdict
from autograder.model.text import clipped
from autograder.runner.calls import Call, Expression, Transcript
from autograder.runner.crashes import raised
from autograder.runner.dataframes import is_table, table_as_data, table_from
from autograder.runner.failures import Failure
from autograder.runner.limits import Interrupted, out_of_cpu
from autograder.runner.loader import RanOutOfTime, Stop
from autograder.runner.messages import Exchange, Remarks, Reply, Request, read_remarks
from autograder.runner.plain_data import Handle, Resized, Tagged, copy_back, plain, refill
from autograder.runner.seeding import seed_generators
from autograder.runner.values import shown


class Sandbox(Protocol):
    """Wherever the student's code runs. One in this very process also has `lend(object)`."""

    def perform(self, request: Request) -> Reply:
        """Answer as `Runtime.perform` does, or raise `Interrupted`."""


class TwoSandboxes:
    """Sends tests to one sandbox and calls to another, so that no call can read a test's file."""

    def __init__(self, for_calls: Callable[[], Sandbox], for_tests: Callable[[], Sandbox]) -> None:
        self._for_calls = for_calls
        self._for_tests = for_tests

    def perform(self, request: Request) -> Reply:
        return (self._for_tests if request.is_test else self._for_calls)().perform(request)


class NotPlain(BaseException):
    """A check passed an object that cannot be copied, so it has to run beside the code."""


class Session:
    """The calls made to one sandbox, check by check."""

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
        """The failures of the calls that ran out of time, by `Call.key`."""
        self.calls: list[Call] = []
        self.remarks = Remarks()
        """What the sandbox said about the latest test."""
        self._in_check = False
        self._begin(None)

    def _begin(self, refusal: Callable[[Call], Failure | None] | None) -> None:
        self.transcript = Transcript(self.calls, self.parameters)
        self.exchanges: list[Exchange] = []
        """All that this check has asked of the sandbox."""
        self.fatal: Failure | None = None
        """A failure of this check that must stand even if the check catches it."""
        self.fault: BaseException | None = None
        """What went wrong on our side during this check, which then has no verdict."""
        self.passed_an_object = False
        """Whether this check has passed something that is not plain data, such as a function."""
        self.note_streams()
        self._first = True
        self._refusal = refusal
        self._originals: dict[int, tuple[Any, Any]] = {}
        self._lent: dict[Handle, Any] = {}

    def note_streams(self) -> None:
        """A check that replaces these, as `capsys` does, is given all that the student prints."""
        self._streams = sys.stdout, sys.stderr

    @contextmanager
    def check(self, refusal: Callable[[Call], Failure | None] | None = None) -> Iterator[None]:
        """Run the `with` block as one check. `refusal` can fail a call before it is made."""
        seed_generators()
        self._begin(refusal)
        token, self._in_check = CURRENT.set(self), True
        try:
            yield
        finally:
            CURRENT.reset(token)
            # The check will run again, and its inputs may be a module's constants.
            for container, original in self._originals.values():
                refill(container, original)
            self._in_check, self._originals = False, {}

    @property
    def needs_to_run_beside(self) -> bool:
        """Whether the latest check stopped at an object that it could not pass to the sandbox."""
        return self.passed_an_object and not hasattr(self.sandbox, "lend")

    @property
    def is_untouched(self) -> bool:
        """Whether the latest check has asked nothing of the student's code."""
        return self._first

    def known_hang(self, call: Call) -> Failure | None:
        return self.hung.get(call.key) if self.hung and call.stands_alone else None

    def latest_digest(self) -> str:
        """Return the digest of what this check's latest call returned."""
        return self.transcript.digest()

    def detail(self, problem: str, expected: str = "") -> Detail:
        """Describe a failure in terms of this check's latest call."""
        return self.transcript.detail(problem, expected)

    def run_test(self, test_id: str) -> Failure | None:
        """Have the sandbox run one of its tests, and return the failure, if it fails."""
        self._begin(None)
        self.remarks = Remarks()
        call, request = Expression("Your code", [], []), Request("call", test_id, [], [], True)
        call.stands_alone = False
        self.exchanges.append(Exchange(request))
        try:
            reply = self.send(call, request)
        except Failure as stopped:
            return stopped
        self.remarks = read_remarks(reply.extra)
        score = self.remarks.score
        # As on Gradescope, a score that the test has set stands however the test then ends.
        if score == 1 or (score is None and reply.value is True):
            return None
        if reply.error and RanOutOfTime.__name__ in reply.error.kinds:
            # A limit is told in our words alone, so it may be shown from beside hidden tests too.
            failure, call.printed = self._stopped(call, out_of_cpu(self.assignment.limits)), ""
        elif reply.error:
            failure = self.failure_from(reply, call)
        elif reply.value is True:
            failure = Failure(Verdict.FAILED, Detail(f"The test gave {score:.0%} of its points."))
        else:
            failure = Failure(Verdict.FAILED, _read_detail(reply.value))
        failure.detail = replace(failure.detail, printed=call.printed)
        failure.exchanges, failure.credit = tuple(self.exchanges), score or 0
        return failure

    def request(self, operation: str, target: Any, label: str, /, *args: Any, **kwargs: Any) -> Any:
        """Have the sandbox do `operation`, such as "call", to `target`. Reports call it `label`."""
        originals = [*args, *kwargs.values()]
        arguments = plain(originals, self._as_data)
        hears = self._in_check and (sys.stdout, sys.stderr) != self._streams
        request = Request(operation, target, arguments, [*kwargs], self._first, hears)
        value, made = self._exchange(request, label, originals)
        if operation == "get":
            return self._wrap(value, _dotted(label, args[0]), writable=False)
        return self._wrap(value, made or f"{label}(...)")

    def _as_data(self, value: Any) -> Handle | Tagged:
        """Turn an argument that is not a built-in value into something that a request can hold."""
        if isinstance(value, Remote):
            target = value._target
            return target if isinstance(target, Handle) else Tagged("function", (target,))
        if is_table(value):
            with suppress(TypeError):
                return table_as_data(value)
        self.passed_an_object = True
        if lend := getattr(self.sandbox, "lend", None):
            handle: Handle = lend(value)
            self._lent[handle] = value
            return handle
        raise NotPlain

    def _exchange(self, request: Request, label: str, originals: list[Any]) -> tuple[Any, str]:
        transcript, operation = self.transcript, request.operation
        call = transcript.call(label, request.arguments, request.keywords)
        if type(request.target) is Handle:
            call.story = tuple(transcript.story)
        if operation == "call":
            transcript.record(call)
        self.exchanges.append(Exchange(request))
        reply = self.send(call, request)
        if request.all_output:
            for stream, text in zip((sys.stdout, sys.stderr), reply.extra, strict=False):
                stream.write(str(text))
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
            failure = self._stopped(call, stop)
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

    def _stopped(self, call: Call, stop: Interrupted) -> Failure:
        detail = self.detail(f"{call.label} {stop}. {stop.advice}".strip())
        failure = Failure(stop.verdict, detail, advice=stop.advice)
        failure.endless = stop.endless
        return failure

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
        if id(container) not in self._originals and self._in_check:
            self._originals[id(container)] = container, copy.copy(container)

    def _wrap(self, value: Any, label: str, writable: bool = True) -> Any:
        """Turn the plain data of a reply into what the check is given."""
        if isinstance(value, (int, float)):
            return value
        if isinstance(value, Handle):
            return self._lent[value] if value in self._lent else Remote(self, value, label)
        if isinstance(value, Tagged):
            return self._table(value, label)
        if isinstance(value, (list, tuple)):
            return type(value)(self._wrap(item, label, writable) for item in value)
        if isinstance(value, dict):
            return {key: self._wrap(item, label, writable) for key, item in value.items()}
        if isinstance(value, np.ndarray):
            value = value.copy()
            # `model.w[0] = 5` would change only this copy, so make it fail aloud.
            value.flags.writeable = writable
        return value

    def _table(self, data: Tagged, label: str) -> Any:
        try:
            return table_from(data)
        except Exception:
            problem = f"The table from {label} cannot be read."
        raise Failure(Verdict.ERROR, self.detail(problem))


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
        self._session.request("set", None, "", name, value)

    def __delattr__(self, name: str) -> None:
        self._session.request("delete", None, "", name)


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
        # A check has to write `a.__sub__(1)`. If `a - 1` worked, an object could always give 0.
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

    def __repr__(self) -> str:
        return shown(self._target) if isinstance(self._target, Handle) else self._target


def _read_detail(fields: Any) -> Detail:
    """Read what a sandbox says about a failed test: the problem, and perhaps the evidence."""
    match fields:
        case (str(problem), str(called), str(returned), str(expected), [*tables]):
            return Detail(
                problem=clipped(problem, 800),
                called=clipped(called, 4000),
                returned=clipped(returned, 600),
                expected=clipped(expected, 600),
                tables=tuple(filter(None, map(_read_table, tables[:3]))),
            )
        case (str(problem),):
            return Detail(clipped(problem, 800))
    return Detail("The test gave no verdict that can be read.")


def _read_table(fields: Any) -> Table | None:
    match fields:
        case (str(caption), [*columns], [*rows]):
            whole = [row for row in rows[:100] if type(row) is tuple and len(row) == len(columns)]
            heads, *cells = [tuple(clipped(str(c), 80) for c in row) for row in [columns, *whole]]
            return Table(clipped(caption, 300), heads, tuple(cells))
    return None


def _dotted(label: str, name: str) -> str:
    return f"{label}.{name}" if label else name
