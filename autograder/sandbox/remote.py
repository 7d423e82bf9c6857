"""A submission in a sandbox of its own, which is started again whenever it has been lost."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograder.runner.limits import Interrupted, out_of_memory
from autograder.runner.load_plan import SECONDS_TO_START, Client, LoadPlan
from autograder.runner.messages import (
    NO_STAND_IN,
    LoadRequest,
    Notes,
    Reply,
    Request,
    StandIn,
    are_notes,
    read_raised,
)
from autograder.sandbox.spawners import GraderFault, Spawner
from autograder.sandbox.supervisor import Supervisor

_LONGEST_KEY = 200


class SandboxClient(Client):
    """What `proxy.Session` talks to under the grader. It believes nothing that a sandbox says."""

    def __init__(
        self,
        spawner: Spawner,
        plan: LoadPlan,
        stand_in: StandIn = NO_STAND_IN,
        before_starting: Callable[["SandboxClient"], None] = lambda sandbox: None,
    ) -> None:
        super().__init__(plan, stand_in)
        self._spawner = spawner
        self._before_starting = before_starting
        self._supervisor: Supervisor | None = None
        self._cpu_of_ended_processes = 0.0

    @property
    def cpu_seconds(self) -> float:
        running = self._supervisor.cpu_seconds if self._supervisor else 0
        return self._cpu_of_ended_processes + running

    @property
    def is_loaded(self) -> bool:
        return self._supervisor is not None and self._supervisor.alive

    def close(self) -> None:
        if self._supervisor:
            self._supervisor.end()

    def _restart_limits(self) -> None:
        assert self._supervisor is not None
        self._supervisor.reset_cpu()

    def _load(self, request: LoadRequest) -> Notes:
        self._before_starting(self)
        limits = request.assignment.limits
        self._cpu_of_ended_processes, self._supervisor = self.cpu_seconds, None
        self._supervisor = supervisor = Supervisor(self._spawner, limits)
        supervisor.reset(factor=1 + SECONDS_TO_START / limits.cpu_seconds)
        # A pickle only ever goes towards a sandbox.
        supervisor.send(pickle.dumps(request, 4))
        try:
            notes: Notes = self._receive(supervisor, allows_progress=True)
        except Interrupted as stop:
            packages = {name.partition(".")[0] for name in request.imports} - {"numpy"}
            if self.is_starting and packages:
                raise GraderFault(f"importing {', '.join(sorted(packages))} {stop}") from None
            raise
        if not are_notes(notes):
            raise supervisor.garbled()
        return notes

    def _replies(self, requests: Sequence[Request]) -> Iterator[Reply]:
        supervisor = self._supervisor
        assert supervisor is not None
        for place, request in enumerate(requests):
            if not supervisor.alive:
                raise out_of_memory(self.plan.assignment.limits)
            if request.first:
                supervisor.reset()
            if place == 0:
                supervisor.send([list(each) for each in requests])
            fields = self._receive(supervisor, allows_progress=self.plan.tests is not None)
            if not _is_reply(fields):
                raise supervisor.garbled()
            reply = Reply(*fields)._replace(error=read_raised(fields[1]))
            if reply.error and "MemoryError" in reply.error.kinds:
                # Whatever filled the memory may still be there, and would fail other tasks.
                self.close()
            yield reply

    def _receive(self, supervisor: Supervisor, allows_progress: bool) -> Any:
        """Return the next message that is not the position of a statement about to run."""
        while type(message := supervisor.receive()) in (int, str) and allows_progress:
            self._on_progress(message[:_LONGEST_KEY] if type(message) is str else message)
        return message


def _is_reply(reply: Any) -> bool:
    match reply:
        case [_, error, list(changed), str(), tuple()]:
            return all(map(_is_change, changed)) and (error is None or bool(read_raised(error)))
    return False


def _is_change(change: Any) -> bool:
    return isinstance(change, tuple) and len(change) == 2 and _is_index(change[0])


def _is_index(value: Any) -> bool:
    return type(value) is int and value >= 0
