"""Sessions that keep their calls, for the picture and for partial credit."""

from collections.abc import Iterator
from contextlib import contextmanager

from autograder.runner.calls import Call
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import Reply, Request
from autograder.runner.plain_data import Handle
from autograder.runner.proxy import Sandbox, Session
from autograder.runner.recording import fingerprint
from autograder.sandbox.remote import SandboxClient

_MOST_BYTES = 2**20


class MarkingSession(Session):
    """The calls to one version of the student's code."""

    def __init__(self, sandbox: SandboxClient, plan: LoadPlan) -> None:
        super().__init__(sandbox, plan.assignment, plan.program.parameters)
        self.client = sandbox
        self.answered: list[tuple[Request, Reply]] | None = None
        """While this is a list, it gets each call and its reply."""

    def send(self, call: Call, request: Request) -> Reply:
        reply = super().send(call, request)
        if self.answered is not None and len(fingerprint(reply)) < _MOST_BYTES:
            self.answered.append((request, reply))
        return reply

    @contextmanager
    def answering_again(self) -> Iterator[None]:
        """For the picture, which repeats the longest calls of the checks."""
        answered, self.answered = self.answered or [], None
        self.sandbox = _Remembering(self.client, answered)
        try:
            yield
        finally:
            self.sandbox = self.client


def _key(request: Request) -> bytes:
    return fingerprint(request._replace(first=False))


class _Remembering:
    def __init__(self, sandbox: Sandbox, answered: list[tuple[Request, Reply]]) -> None:
        self._sandbox = sandbox
        self._answered = {_key(request): reply for request, reply in answered}
        self._is_first = True

    def perform(self, request: Request) -> Reply:
        if (reply := self._answered.get(_key(request))) and _is_plain(request, reply):
            return reply
        request, self._is_first = request._replace(first=self._is_first), False
        return self._sandbox.perform(request)


def _is_plain(request: Request, reply: Reply) -> bool:
    """An object's number, and its state, depend on all that its sandbox did before."""
    return not request.crossing and Handle.__name__.encode() not in fingerprint([request, reply])


class Recorder:
    """Passes requests on to a sandbox, and keeps them with their replies."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.requests: list[Request] = []
        self.replies: list[Reply] = []

    def perform(self, request: Request) -> Reply:
        self.requests.append(request)
        self.replies.append(self._sandbox.perform(request))
        return self.replies[-1]
