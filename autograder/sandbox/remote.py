"""The worker's end of a sandbox. It believes nothing that the sandbox says.

A `Supervisor` exchanges messages with one process, and holds it to its limits from the outside. A
`SandboxClient` loads a submission into such a process, and into a new one whenever that is lost.
"""

import pickle
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import psutil

from autograder.model.assignment import Limits
from autograder.model.results import Verdict
from autograder.runner.limits import Interrupted, out_of_cpu, out_of_memory, out_of_space, overslept
from autograder.runner.load_plan import SECONDS_TO_START, BaseClient, LoadPlan
from autograder.runner.messages import (
    NO_STAND_IN,
    LoadRequest,
    Notes,
    Reply,
    Request,
    StandIn,
    are_notes,
    read_reply,
)
from autograder.sandbox import GraderFault, child, codec, linux
from autograder.sandbox.spawners import CHUNK_BYTES, KILLED, Spawner

_MAX_POSITION_LENGTH = 200
"""A sandbox names the statement or test cell that it is running. Longer names are cut."""
_START_SECONDS = 300
_TICK_SECONDS = 0.02
_MAX_BYTES_PER_CHECK = 4 * codec.MAX_TAIL_BYTES
# A sandbox measures its own sleep and files exactly, but hostile code could switch that off. So we
# also measure them roughly from outside, and allow this many times the limit.
_MARGIN = 1.5
# If we wait this many times the CPU limit and the sandbox is still below it, the machine is busy.
_STARVED_FACTOR = 100
_STOPPED_FROM_OUTSIDE = {KILLED, -signal.SIGTERM, -getattr(signal, "SIGHUP", signal.SIGTERM)}


class Supervisor:
    """Starts a sandbox and exchanges messages with it. At a limit, it ends the sandbox and raises.

    A tick is one short wait in which the sandbox sent nothing. Waiting is counted in ticks and not
    by the clock, so the time for which a laptop is suspended counts against no student.
    """

    def __init__(self, spawner: Spawner, limits: Limits) -> None:
        self._limits = limits
        self._spawner = spawner
        self._process = spawner.start()
        self._buffer = bytearray()
        self._cpu_latest = self._cpu_at_last_tick = self._cpu_at_last_file_check = 0.0
        self._status = 0
        self._is_sending = False
        self.alive = True

        self._process.channel.settimeout(_START_SECONDS)
        try:
            greeting = codec.decode(self._process.channel.recv(CHUNK_BYTES))
        except (OSError, codec.Garbled):
            greeting = ""
        if greeting != child.READY:
            self._end(is_idle=False)
            cause = greeting or self._process.last_error() or "it ended before it was ready"
            raise GraderFault(f"a process for student code could not start: {cause}")
        self._process.channel.settimeout(_TICK_SECONDS)
        self.reset()
        self._cpu_when_ready = self._cpu_start

    def reset(self, factor: float = 1) -> None:
        """Start every limit afresh."""
        self.reset_cpu(factor)
        self._ticks = self._ticks_asleep = self._received = 0

    def reset_cpu(self, factor: float = 1) -> None:
        """Start the CPU limit afresh. Until the next reset, it is `factor` times longer."""
        seconds = factor * self._limits.cpu_seconds * self._spawner.slowdown
        self._cpu_limit = seconds + self._spawner.grace_seconds
        self._cpu_start = self._read_cpu_clock()

    @property
    def cpu_seconds(self) -> float:
        """The CPU time used at the last measurement, divided by any slowdown of WebAssembly's."""
        return (self._cpu_latest - self._cpu_when_ready) / self._spawner.slowdown

    def send(self, value: Any) -> None:
        rest = memoryview(codec.encode(value))
        self._is_sending = True
        while rest:
            try:
                sent = self._process.channel.send(rest)
                rest = rest[sent:]
            except TimeoutError:
                self._tick()
            except OSError:
                raise self._why_it_closed() from None
        self._is_sending = False

    def receive(self) -> Any:
        try:
            self._receive_at_least(codec.HEADER.size)
            size = codec.message_size(self._buffer)
            self._receive_at_least(size)
            message, self._buffer = self._buffer[:size], self._buffer[size:]
            return codec.decode(message)
        except codec.Garbled:
            raise self.garbled() from None

    def garbled(self) -> Interrupted:
        """End a sandbox that sent nonsense, and return the error to raise."""
        what = "gave the grader an answer that is too large or cannot be read"
        return self._stop(Interrupted(Verdict.ERROR, what, "Return numbers, lists or arrays."))

    def end(self) -> None:
        """End a sandbox that is no longer needed."""
        # A process is reset for reuse by sending it a secret token. After a half-sent message,
        # student code would receive that token, so the process is not reused.
        self._end(is_idle=not self._is_sending)

    def _end(self, is_idle: bool) -> int:
        """End the process, and return its exit status. An idle process may be reused."""
        if self.alive:
            self.alive = False
            self._status = self._process.end(is_idle)
            self._process.channel.close()
            if self._process.scratch:
                self._process.scratch.remove()
        return self._status

    def _stop(self, interruption: Interrupted) -> Interrupted:
        self._end(is_idle=False)
        return interruption

    def _receive_at_least(self, size: int) -> None:
        """Wait until the buffer holds `size` bytes."""
        while len(self._buffer) < size:
            try:
                chunk = self._process.channel.recv(CHUNK_BYTES)
            except TimeoutError:
                self._tick()
                continue
            except OSError:
                chunk = b""
            if not chunk:
                raise self._why_it_closed()
            self._buffer += chunk
            self._received += len(chunk)
            if self._received > _MAX_BYTES_PER_CHECK:
                raise self.garbled()
            self._check_cpu_and_files()

    def _read_cpu_clock(self) -> float:
        """Return the seconds of CPU time that the process has used in all."""
        if psutil.LINUX:
            self._cpu_latest = time.clock_gettime(linux.cpu_clock(self._process.pid))
        else:
            # If the process has ended, we learn that from the channel.
            with suppress(psutil.Error):
                self._cpu_latest = sum(psutil.Process(self._process.pid).cpu_times()[:2])
        return self._cpu_latest

    def _check_cpu_and_files(self) -> None:
        used = self._read_cpu_clock()
        if self._process.scratch and used - self._cpu_at_last_file_check > _TICK_SECONDS:
            self._cpu_at_last_file_check = used
            if self._process.scratch.fullness() > _MARGIN:
                raise self._stop(out_of_space())
        if used - self._cpu_start > self._cpu_limit:
            raise self._stop(out_of_cpu(self._limits))

    def _tick(self) -> None:
        """Check every limit, after a tick in which the sandbox said nothing."""
        self._check_cpu_and_files()
        self._ticks += 1
        self._count_sleep()
        if self._ticks_asleep * _TICK_SECONDS > _MARGIN * self._limits.asleep_seconds:
            raise self._stop(overslept(self._limits))
        if self._ticks * _TICK_SECONDS > 60 + _STARVED_FACTOR * self._cpu_limit:
            self._end(is_idle=False)
            raise GraderFault("the machine was too busy to run the student's code")

    def _count_sleep(self) -> None:
        if psutil.LINUX:
            if self._state() == psutil.STATUS_SLEEPING:
                self._ticks_asleep += 1
            return
        # Other systems report a sleeping process as running, so we look for CPU time that stands
        # still. On a busy machine that also happens briefly to any process, so only an unbroken
        # stretch counts.
        stood_still = self._cpu_latest == self._cpu_at_last_tick
        self._ticks_asleep = self._ticks_asleep + 1 if stood_still else 0
        self._cpu_at_last_tick = self._cpu_latest

    def _state(self) -> str:
        try:
            return psutil.Process(self._process.pid).status()
        except psutil.NoSuchProcess:
            return psutil.STATUS_DEAD

    def _why_it_closed(self) -> Interrupted:
        """Return the error for a closed channel. The sandbox's exit status says why it closed."""
        while self._state() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
            time.sleep(_TICK_SECONDS)
            self._tick()
        status = self._end(is_idle=False)
        if status in _STOPPED_FROM_OUTSIDE:
            raise GraderFault("the student's process was stopped from outside")
        if status == child.OVERSLEPT_STATUS:
            return overslept(self._limits)
        if status == child.OUT_OF_MEMORY_STATUS:
            return out_of_memory(self._limits)
        if status == child.OUT_OF_SPACE_STATUS:
            return out_of_space()
        if status < 0:
            what = f"crashed Python ({signal.strsignal(-status)})"
            return Interrupted(Verdict.ERROR, what, "Look for endless recursion, or for ctypes.")
        return Interrupted(Verdict.ERROR, "ended the program", "Use return to leave a function.")


class SandboxClient(BaseClient):
    """Sends a `Session`'s requests to a confined process, and checks the form of each reply."""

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
        # Sending a pickle is safe. Nothing that comes back from a sandbox is unpickled.
        supervisor.send(pickle.dumps(request, 4))
        try:
            notes: Notes = self._receive(supervisor, allows_progress=True)
        except Interrupted as stop:
            packages = {name.partition(".")[0] for name in request.imports} - {"numpy"}
            if self.is_starting and packages:
                # None of the student's code has run yet, so this is the grader's fault.
                raise GraderFault(f"importing {', '.join(sorted(packages))} {stop}") from None
            raise
        if not are_notes(notes):
            raise supervisor.garbled()
        return notes

    def _replies(self, requests: Sequence[Request]) -> Iterator[Reply]:
        supervisor = self._supervisor
        assert supervisor is not None
        for index, request in enumerate(requests):
            if not supervisor.alive:
                # An earlier request of this batch ran out of memory, so we ended the sandbox.
                raise out_of_memory(self.plan.assignment.limits)
            if request.first:
                supervisor.reset()
            if index == 0:
                supervisor.send([list(each) for each in requests])
            fields = self._receive(supervisor, allows_progress=self.plan.tests is not None)
            reply = read_reply(fields)
            if reply is None:
                raise supervisor.garbled()
            if reply.error and "MemoryError" in reply.error.kinds:
                # Whatever filled the memory may still be there, and would fail other tasks.
                self.close()
            yield reply

    def _receive(self, supervisor: Supervisor, allows_progress: bool) -> Any:
        """Return the next reply. Before it, a sandbox may report each statement that it runs."""
        while True:
            message = supervisor.receive()
            if not allows_progress or type(message) not in (int, str):
                return message
            self._on_progress(message[:_MAX_POSITION_LENGTH] if type(message) is str else message)
