"""What each check asks of the reference, recorded once, so that most checks need not be run.

A check that gets the very replies that the reference gave must pass. So the recorded requests are
put to the student's code one by one, and the check itself runs only after a different reply. The
code is never asked anything that the check would not have asked.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import starmap

from autograder.grading.forks import in_a_fork
from autograder.grading.suite import Suite
from autograder.runner.calls import Call
from autograder.runner.failures import Failure
from autograder.runner.judging import Check, run_check
from autograder.runner.limits import Interrupted
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import Reply, Request
from autograder.runner.plain_data import Handle
from autograder.runner.proxy import Sandbox, Session
from autograder.runner.recording import fingerprint
from autograder.sandbox.remote import Encoded, SandboxClient

_MOST_BYTES = 2**20
_READS_THE_CLOCK = re.compile(rb"\b(import|from)\b.*\b(time|timeit|datetime)\b")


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
    def answering_through(self, sandbox: Sandbox) -> Iterator[None]:
        self.sandbox = sandbox
        try:
            yield
        finally:
            self.sandbox = self.client

    def answering_again(self) -> AbstractContextManager[None]:
        """For the picture, which repeats the longest calls of the checks."""
        answered, self.answered = self.answered or [], None
        return self.answering_through(_Remembering(self.client, answered))


class Rehearsal:
    """One check's run on the reference. Its replies never go to a sandbox."""

    def __init__(self, recorder: "Recorder", calls: list[Call]) -> None:
        self._exchanges = list(zip(recorder.requests, recorder.replies, strict=True))
        self._usual = list(starmap(Encoded, self._exchanges))
        self._calls = [Call(call.label, call.arguments, call.names, None) for call in calls]

    def run(self, check: Check, session: MarkingSession) -> Failure | None:
        if session.hung:
            # Only the check knows which of its calls would hang again.
            return run_check(check, session)
        for place, usual in enumerate(self._usual):
            reply: Reply | Interrupted
            try:
                reply = session.client.perform_usual(usual)
            except Interrupted as stop:
                reply = stop
            if reply is not usual.reply:
                so_far = [*self._exchanges[:place], (usual.request, reply)]
                with session.answering_through(_CatchingUp(session.client, iter(so_far))):
                    return run_check(check, session)
        session.calls += self._calls
        if session.answered is not None:
            session.answered += self._exchanges
        return None


def _key(request: Request) -> bytes:
    return fingerprint(request._replace(first=False))


class _CatchingUp:
    """Answers the calls that have been made already, and passes the rest on."""

    def __init__(
        self, sandbox: Sandbox, calls: Iterator[tuple[Request, Reply | Interrupted]]
    ) -> None:
        self._sandbox = sandbox
        self._calls = calls

    def perform(self, request: Request) -> Reply:
        made, reply = next(self._calls, (request, None))
        if reply is None or _key(made) != _key(request):
            self._calls = iter(())
            return self._sandbox.perform(request)
        if isinstance(reply, Interrupted):
            raise reply
        return reply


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


def rehearse(suite: Suite, reference: Session) -> dict[Check, Rehearsal]:
    """Record the checks that the reference passes, and whose verdict its replies alone decide."""
    files = {**suite.materials.public, **suite.materials.private}
    del files[suite.assignment.filename]
    if any(name.endswith(".py") and _READS_THE_CLOCK.search(code) for name, code in files.items()):
        return {}
    rehearsals = {}
    for check in (check for checks in suite.checks.values() for check in checks):
        # Checks can keep what they saw, and no student may be marked with the reference's results.
        passed, rehearsal = in_a_fork(partial(_record, check, reference)) or (False, None)
        if not passed:
            return {}
        if rehearsal:
            rehearsals[check] = rehearsal
    return rehearsals


def _record(check: Check, reference: Session) -> tuple[bool, Rehearsal | None]:
    reference.sandbox = recorder = Recorder(reference.sandbox)
    if run_check(check, reference):
        return False, None
    exchanges = list(zip(recorder.requests, recorder.replies, strict=True))
    is_usable = all(starmap(_is_plain, exchanges)) and len(fingerprint(exchanges)) < _MOST_BYTES
    return True, Rehearsal(recorder, reference.calls) if exchanges and is_usable else None
