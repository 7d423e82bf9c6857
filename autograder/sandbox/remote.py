"""A submission in a sandbox of its own, which is started again whenever it has been lost."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from autograder.model.results import Note, Verdict
from autograder.runner.limits import Interrupted, out_of_cpu, out_of_memory
from autograder.runner.load_plan import LoadPlan
from autograder.runner.loader import MAX_NOTES, Stop
from autograder.runner.messages import ANSWER, LoadRequest, Notes, Reply, Request
from autograder.runner.raised import read_raised
from autograder.sandbox.spawners import Spawner
from autograder.sandbox.supervisor import Supervisor

# Answering costs this process about as much as asking costs the sandbox.
_CALLBACK_ALLOWANCE = 3
_ALARM_REPEAT_SECONDS = 0.5


class SandboxClient:
    """What `proxy.Session` talks to under the grader. It believes nothing that a sandbox says."""

    def __init__(
        self, spawner: Spawner, plan: LoadPlan, replaced: tuple[str, ...] = (), ours: bytes = b""
    ) -> None:
        self._spawner = spawner
        self._plan = plan
        self._replaced = replaced
        self._ours = ours
        self._supervisor: Supervisor | None = None
        self._cpu_of_the_ended = 0.0
        self.notes: list[Note] | None = None
        """What the first load left out."""

    @property
    def cpu_seconds(self) -> float:
        """What all its processes have used."""
        return self._cpu_of_the_ended + (self._supervisor.cpu_seconds if self._supervisor else 0)

    def start(self) -> None:
        notes = self._plan.load(self._load_once, self._replaced, self._ours)
        self.notes = notes if self.notes is None else self.notes

    def perform(self, request: Request) -> Reply:
        [reply] = self.perform_all([request])
        return reply

    def perform_all(self, requests: Sequence[Request]) -> Iterator[Reply]:
        """Send the requests in one message. The caller has to take every reply."""
        if not (self._supervisor and self._supervisor.alive):
            self.start()
            requests = [requests[0]._replace(first=True), *requests[1:]]
        supervisor = self._supervisor
        assert supervisor is not None
        for place, request in enumerate(requests):
            if not supervisor.alive:
                raise out_of_memory(self._plan.assignment.limits)
            if request.first:
                supervisor.reset()
            if place == 0:
                supervisor.send([list(each) for each in requests])
            receive = self._reply_after_callbacks if request.calls_back else Supervisor.receive
            yield self._checked(receive(supervisor), supervisor)

    def _checked(self, fields: Any, supervisor: Supervisor) -> Reply:
        if not _is_reply(fields):
            raise supervisor.garbled()
        reply = Reply(*fields)._replace(error=read_raised(fields[1]))
        if reply.error and "MemoryError" in reply.error.kinds:
            # Whatever filled the memory may still be there, and would fail other tasks.
            self.close()
        return reply

    def _reply_after_callbacks(self, supervisor: Supervisor) -> Any:
        limits = self._plan.assignment.limits
        try:
            with _cpu_alarm(_CALLBACK_ALLOWANCE * limits.cpu_seconds):
                while _is_request(message := supervisor.receive()):
                    reply = ANSWER.get()(Request(*message))
                    if not supervisor.alive:
                        raise Interrupted(Verdict.ERROR, "ended during a callback")
                    supervisor.send(reply)
        except Stop:
            supervisor.end()
            raise out_of_cpu(limits) from None
        return message

    def close(self) -> None:
        if self._supervisor:
            self._supervisor.end()

    def _load_once(self, request: LoadRequest, starting: Callable[[int], None]) -> Notes:
        self._cpu_of_the_ended = self.cpu_seconds
        self._supervisor = Supervisor(self._spawner, self._plan.assignment.limits)
        self._supervisor.send(list(request))
        while type(reply := self._supervisor.receive()) is int:
            starting(reply)
        if type(reply) is list and len(reply) <= MAX_NOTES and all(map(_is_note, reply)):
            return reply
        raise self._supervisor.garbled()


@contextmanager
def _cpu_alarm(seconds: float) -> Iterator[None]:
    """A callback runs here, out of the supervisor's sight, on arguments that the student chose."""

    def stop(*cause: object) -> NoReturn:
        raise Stop

    usable = sys.platform != "win32" and threading.current_thread() is threading.main_thread()
    if not usable or signal.getitimer(signal.ITIMER_PROF)[0]:
        yield
        return
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, _ALARM_REPEAT_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _is_request(message: Any) -> bool:
    match message:
        case (str(), _, list(), list(keywords), False, tuple()) if type(message) is tuple:
            return all(type(keyword) is str for keyword in keywords)
    return False


def _is_note(note: Any) -> bool:
    return isinstance(note, tuple) and list(map(type, note)) == [int, str]


def _is_reply(reply: Any) -> bool:
    match reply:
        case [_, error, list(changed), str(), None | tuple()]:
            return all(map(_is_change, changed)) and (error is None or bool(read_raised(error)))
    return False


def _is_change(change: Any) -> bool:
    return isinstance(change, tuple) and len(change) == 2 and _is_index(change[0])


def _is_index(value: Any) -> bool:
    return type(value) is int and value >= 0
