"""The `student` fixture, and how a check's calls reach a sandbox.

`Student` is the fixture, and `student.step` is a `Remote`. Each use of one goes to the `Session`,
which sends a `Request` to its `Sandbox` and turns the `Reply` into a value or a `Failure`.
"""

import copy
import operator
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from autograder.model.assignment import Assignment
from autograder.model.results import Detail, Verdict
from autograder.model.text import clipped
from autograder.runner import plain_data
from autograder.runner.failures import Failure, failure_for
from autograder.runner.limits import Interrupted, Stop
from autograder.runner.messages import Reply, Request, SandboxReport, SentRequest
from autograder.runner.plain_data import Handle, Tagged
from autograder.runner.seeding import seed_generators
from autograder.runner.values import as_python, shown
from autograder.source.statements import SUBMISSION

_NO_RESULT = object()
_MOST_EARLIER_CALLS = 12


class Sandbox(Protocol):
    """Anything that answers requests about the student's code, such as a `BaseClient`."""

    def perform(self, request: Request) -> Reply:
        """Answer as `Runtime.perform` does, or raise `Interrupted`."""


class TwoSandboxes(NamedTuple):
    """Sends tests to one sandbox and calls to another, so that no call can read a test's file."""

    for_calls: Sandbox
    for_tests: Sandbox

    def perform(self, request: Request) -> Reply:
        return (self.for_tests if request.is_test else self.for_calls).perform(request)


class NotPlain(BaseException):
    """A check passed an argument that is not plain data, so the check must run in the sandbox."""


@dataclass
class Call:
    """One use of the student's code, with its result. A report shows a check's latest `Call`."""

    label: str
    """What was used, as a report writes it, such as `step` or `deck.draw`."""
    arguments: list[Any]
    names: list[str] | None
    """Each argument's name, or "" to show none. None if this is not a call, as in `deck.top`."""
    earlier: Sequence["Call"] = ()
    """The check's earlier calls, if this one uses an object whose state depends on them."""
    variable: str = ""
    """The name that a report gives the result, such as `deck` in `deck = Deck()`."""
    result: Any = _NO_RESULT
    printed: str = ""

    @property
    def key(self) -> str:
        """A hash that is equal for two calls that should end in the same way."""
        return plain_data.digest([[call.label, call.arguments] for call in (*self.earlier, self)])

    def __str__(self) -> str:
        if self.names is None:
            return self.label
        named = zip(self.names, map(as_python, self.arguments), strict=True)
        arguments = [f"{name}={value}" if name else value for name, value in named]
        return f"{self.label}({', '.join(arguments)})"


CallGuard = Callable[[Call], Failure | None]
"""A function that sees each call before it is sent, and returns a `Failure` to prevent it."""


class Session:
    """Sends the checks' calls to one sandbox, and keeps what a report needs to describe them."""

    def __init__(
        self, sandbox: Sandbox, assignment: Assignment, parameters: Mapping[str, Sequence[str]]
    ) -> None:
        self.sandbox = sandbox
        self.assignment = assignment
        self.parameters = parameters
        """The names of the parameters of each of the student's top-level functions."""
        self.student = Student(self)
        self.calls: list[Call] = []
        """The calls of all checks so far."""
        self.hung_calls: dict[str, Failure] = {}
        """The failures of the calls that exceeded a limit, by `Call.key`."""
        self.latest_report = SandboxReport()
        """What the sandbox reported about the latest test that ran inside it."""
        self._in_check = False
        self.start_check()

    def start_check(self, guard: CallGuard | None = None) -> None:
        """Forget the previous check."""
        self.latest_call: Call | None = None
        self.sent_requests: list[SentRequest] = []
        """All that this check has asked of the sandbox."""
        self.final_failure: Failure | None = None
        """A failure, such as a timeout, that counts even if the check catches it."""
        self.grader_error: BaseException | None = None
        """An error of the grader's own during this check, which then has no verdict."""
        self.must_run_in_sandbox = False
        """Whether this check stopped at an argument that is not plain data, such as a function."""
        self._guard = guard
        self._streams = sys.stdout, sys.stderr
        self._function_calls: list[Call] = []
        self._variables: dict[Handle, str] = {}
        self._originals: dict[int, tuple[Any, Any]] = {}
        """Each argument that a call has changed, with a copy from before, by its `id`."""
        self._lent_objects: dict[Handle, Any] = {}

    @contextmanager
    def check(self, guard: CallGuard | None = None) -> Iterator[None]:
        """Run the `with` block as one check."""
        seed_generators()
        self.start_check(guard)
        token, self._in_check = CURRENT.set(self), True
        try:
            yield
        finally:
            CURRENT.reset(token)
            # Undo the changes to arguments, which may be constants that other checks use too.
            for container, original in self._originals.values():
                plain_data.refill(container, original)
            self._in_check, self._originals = False, {}

    def known_hang(self, call: Call) -> Failure | None:
        """A `CallGuard` that fails a call at once if the same call has hung before."""
        return self.hung_calls.get(call.key) if self.hung_calls else None

    def latest_digest(self) -> str:
        """Return the digest of what this check's latest call returned."""
        return plain_data.digest([self.latest_call.result] if self.latest_call else [])

    def detail(self, problem: str, expected: str = "") -> Detail:
        """Describe a failure in terms of this check's latest call."""
        if (call := self.latest_call) is None:
            return Detail(problem, expected=expected)
        lines = [f"{old.variable} = {old}" if old.variable else str(old) for old in call.earlier]
        if len(lines) == _MOST_EARLIER_CALLS:
            lines.insert(0, "...")
        return Detail(
            problem,
            called="\n".join(clipped(line, 4000) for line in [*lines, str(call)]),
            returned="" if call.result is _NO_RESULT else clipped(shown(call.result), 600),
            expected=expected,
            # A warning begins "<submission>:12:", which would mean nothing to the student.
            printed=call.printed.replace(f"{SUBMISSION}:", "line "),
        )

    def request(self, operation: str, target: Any, label: str, /, *args: Any, **kwargs: Any) -> Any:
        """Have the sandbox do `operation`, such as "call", to `target`. Reports show `label`."""
        originals = [*args, *kwargs.values()]
        arguments = plain_data.plain(originals, self._as_data)
        # A check that has replaced the streams, as `capsys` does, is given all that is printed.
        captures_output = self._in_check and (sys.stdout, sys.stderr) != self._streams
        is_first = not self.sent_requests
        request = Request(operation, target, arguments, list(kwargs), is_first, captures_output)
        call = self._call_for(request, label)
        reply = self._send(request, call)
        if captures_output:
            for stream, text in zip((sys.stdout, sys.stderr), reply.extra, strict=False):
                stream.write(str(text))
        self._copy_back(reply, originals, label)
        if reply.error:
            self._fail(failure_for(reply.error, label, self.detail(""), self.assignment.limits))
        call.result = reply.value
        name = label if operation == "get" else f"{label}(...)"
        if type(reply.value) is Handle:
            self.sent_requests[-1] = SentRequest(request, reply.value)
            if operation == "call":
                name = self._variable_for(reply.value, call)
        if operation == "get":
            self._record(call)
        return self._from_data(reply.value, name, writable=operation != "get")

    def _call_for(self, request: Request, label: str) -> Call:
        """Describe a request for reports. A call of a function becomes the latest call."""
        uses_an_object = any(type(part) is Handle for part in [request.target, *request.arguments])
        earlier = self._function_calls[-_MOST_EARLIER_CALLS:] if uses_an_object else []
        call = Call(label, request.arguments, names=None, earlier=earlier)
        if request.operation == "call":
            known = self.parameters.get(label, ())
            positional = len(request.arguments) - len(request.keywords)
            # Two or more arguments are easier to read with the names of their parameters.
            names = known[:positional] if 1 < positional <= len(known) else [""] * positional
            call.names = [*names, *request.keywords]
            self._function_calls.append(call)
            self._record(call)
        return call

    def _record(self, call: Call) -> None:
        if self.calls:
            # Results can be large, and only the latest is ever reported.
            self.calls[-1].result = _NO_RESULT
        self.calls.append(call)
        self.latest_call = call

    def _variable_for(self, handle: Handle, call: Call) -> str:
        """Name the object that a call returned after its class: `deck`, then `deck_2`."""
        if handle not in self._variables:
            # `CardDeck` becomes `card_deck`.
            name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", handle.kind).lower()
            if name in self._variables.values():
                name += f"_{len(self._variables) + 1}"
            self._variables[handle] = call.variable = name
        return self._variables[handle]

    def _send(self, request: Request, call: Call) -> Reply:
        """Return the sandbox's reply. Fails the check if the call hangs, crashes or is refused."""
        if self.final_failure and self.final_failure.verdict is Verdict.OVER_LIMIT:
            raise self.final_failure
        if self._guard and (refused := self._guard(call)):
            self._fail(refused)
        self.sent_requests.append(SentRequest(request))
        try:
            reply = self.sandbox.perform(request)
        except Interrupted as stop:
            failure = self.failure_from(call.label, stop)
            if stop.verdict is Verdict.OVER_LIMIT:
                self.hung_calls[call.key] = failure
            self._fail(failure)
        except (Exception, KeyboardInterrupt, Stop):
            raise
        except BaseException as error:
            # This is an error in the grader itself. Record it, in case the check catches it.
            self.grader_error = error
            raise
        call.printed = clipped(reply.printed, 1000)
        return reply

    def failure_from(self, subject: str, stop: Interrupted) -> Failure:
        """Return the failure of a check whose call of `subject` was interrupted."""
        detail = self.detail(f"{subject} {stop}. {stop.advice}".strip())
        failure = Failure(stop.verdict, detail, advice=stop.advice)
        failure.endless, failure.sent_requests = stop.endless, tuple(self.sent_requests)
        return failure

    def _fail(self, failure: Failure) -> NoReturn:
        failure.sent_requests = failure.sent_requests or tuple(self.sent_requests)
        # Only the failures that `pytest.raises` may catch are instances of `Exception`.
        if not isinstance(failure, Exception):
            self.final_failure = self.final_failure or failure
        raise failure

    def _copy_back(self, reply: Reply, originals: list[Any], label: str) -> None:
        """Update the check's arguments with the changes that student code made to its copies."""

        def keep_original(container: Any) -> None:
            if id(container) not in self._originals and self._in_check:
                self._originals[id(container)] = container, copy.copy(container)

        for index, data in reply.changed:
            if index >= len(originals):
                continue
            changed = self._from_data(data, label)
            result = plain_data.copy_back(originals[index], changed, keep_original)
            if isinstance(result, np.ndarray) and result is not originals[index]:
                problem = f"{label} changed the size of an array that it was given."
                self._fail(Failure(Verdict.ERROR, self.detail(f"{problem} Make a new array.")))

    def _as_data(self, value: Any) -> Handle | Tagged:
        """Turn an argument that is not a built-in value into something that a request can hold."""
        if isinstance(value, Remote):
            target = value._target
            return target if isinstance(target, Handle) else Tagged("function", (target,))
        if plain_data.is_table(value):
            with suppress(TypeError):
                return plain_data.table_as_data(value)
        # Only an `InProcessClient` has `lend`, since no object has to leave this process.
        if lend := getattr(self.sandbox, "lend", None):
            handle: Handle = lend(value)
            self._lent_objects[handle] = value
            return handle
        self.must_run_in_sandbox = True
        raise NotPlain

    def _from_data(self, data: Any, label: str, writable: bool = True) -> Any:
        """Turn the plain data of a reply into what the check is given."""

        def convert(value: Any) -> Any:
            if isinstance(value, Handle):
                return self._lent_objects.get(value, Remote(self, value, label))
            if isinstance(value, Tagged):
                with suppress(Exception):
                    return plain_data.table_from(value)
                raise Failure(Verdict.ERROR, self.detail(f"The table from {label} cannot be read."))
            if isinstance(value, np.ndarray):
                value = value.copy()
                # `model.w[0] = 5` would change only this copy, so make that an error.
                value.flags.writeable = writable
            return value

        return plain_data.map_items(data, convert)


CURRENT: ContextVar[Session] = ContextVar("session")
"""The session of the check that is running."""


class Student:
    """The student's file: `student.step(0.0)` calls their `step`."""

    _session: Session

    def __init__(self, session: Session) -> None:
        vars(self)["_session"] = session

    def _request(self, operation: str, name: str, *args: Any) -> Any:
        """Do `operation` to a global of the student's. The name also serves as the label."""
        return self._session.request(operation, None, name, name, *args)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        session = self._session
        if name not in session.assignment.functions:
            return self._request("get", name)
        # If no `def` made this name, it may hold a value, such as the answer to a question.
        if name not in session.parameters and self._request("is_value", name):
            return self._request("get", name)
        return Remote(session, target=name, label=name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._request("set", name, value)

    def __delattr__(self, name: str) -> None:
        self._request("delete", name)


class Remote:
    """Stands for a function or object in the sandbox. It equals nothing but itself."""

    _session: Session
    _target: str | Handle
    _label: str

    def __init__(self, session: Session, target: str | Handle, label: str) -> None:
        vars(self).update(_session=session, _target=target, _label=label)

    def _request(self, operation: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._session.request(operation, self._target, self._label, *args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._request("call", *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        # Allow `a.__sub__(1)` but never `a - 1`, with which a fake object could pass `a - 1 == 0`.
        if name.startswith("__") and not callable(getattr(operator, name, None)):
            raise AttributeError(name)
        return self._session.request("get", self._target, f"{self._label}.{name}", name)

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
        if not isinstance(other, Remote):
            return False
        return other._session is self._session and other._target == self._target

    def __hash__(self) -> int:
        return hash(self._target)

    def __repr__(self) -> str:
        return str(self._target)
