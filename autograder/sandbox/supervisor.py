"""Talks to one sandbox, and holds it to its limits from the outside."""

import signal
import time
from typing import Any

import psutil

from autograder.model.assignment import Limits
from autograder.model.results import Verdict
from autograder.runner.limits import Interrupted, out_of_cpu, out_of_memory, out_of_space, overslept
from autograder.sandbox import codec
from autograder.sandbox.child import (
    OUT_OF_MEMORY_STATUS,
    OUT_OF_SPACE_STATUS,
    OVERSLEPT_STATUS,
    READY,
)
from autograder.sandbox.process import KILLED
from autograder.sandbox.spawners import GraderFault, Spawner

_START_SECONDS = 300
_TICK_SECONDS = 0.02
_CHUNK_BYTES = 2**16
_BYTES_PER_CHECK = 4 * codec.MAX_TAIL_BYTES
# The sandbox measures its own sleep and files exactly. Our rougher measures only have to catch
# code that gets round that, so they allow this many times the limit.
_MARGIN = 1.5
# The machine is too busy if a sandbox waits this many times its CPU limit without using that up.
_STARVED_FACTOR = 100
_ENDED = (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
_STOPPED_FROM_OUTSIDE = {KILLED, -signal.SIGTERM, -getattr(signal, "SIGHUP", signal.SIGTERM)}


class Supervisor:
    """Starts a sandbox and exchanges messages with it. After any `Interrupted`, it has ended.

    A tick is one short wait in which the sandbox sent nothing. Waiting is counted in ticks and not
    by the clock, so the time for which a laptop is suspended counts against no student.
    """

    def __init__(self, spawner: Spawner, limits: Limits) -> None:
        self._limits = limits
        self._process = spawner.start()
        self._buffer = bytearray()
        self._decoder = codec.Decoder()
        self._cpu_at_last_tick = self._cpu_at_last_file_check = 0.0
        self._status = 0
        self._is_sending = False
        self.alive = True
        self._process.channel.settimeout(_START_SECONDS)
        try:
            greeting = self._decoder.decode(self._process.channel.recv(_CHUNK_BYTES))
        except (OSError, codec.Garbled):
            greeting = ""
        if greeting != READY:
            self._end(at_rest=False)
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
        seconds = factor * self._limits.cpu_seconds * self._process.slowdown
        self._cpu_limit = seconds + self._process.grace_seconds
        self._cpu_start = self._cpu_latest = self._process.cpu_seconds()

    @property
    def cpu_seconds(self) -> float:
        """The CPU time used when we last measured it, scaled to a sandbox of ordinary speed."""
        return (self._cpu_latest - self._cpu_when_ready) / self._process.slowdown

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
                raise self._cut_off() from None
        self._is_sending = False

    def receive(self) -> Any:
        try:
            self._fill(codec.HEADER.size)
            size = codec.message_size(self._buffer)
            self._fill(size)
            message, self._buffer = self._buffer[:size], self._buffer[size:]
            return self._decoder.decode(message)
        except codec.Garbled:
            raise self.garbled() from None

    def garbled(self) -> Interrupted:
        """End a sandbox that sent nonsense, and return the error to raise."""
        what = "gave the grader an answer that is too large or cannot be read"
        return self._stop(Interrupted(Verdict.ERROR, what, "Return numbers, lists or arrays."))

    def end(self) -> None:
        """End a sandbox that is no longer needed."""
        # After half a message, student code would take whatever we sent next for the other half.
        self._end(at_rest=not self._is_sending)

    def _end(self, at_rest: bool) -> int:
        if self.alive:
            self.alive = False
            self._status = self._process.end(at_rest)
            self._process.channel.close()
            if self._process.scratch:
                self._process.scratch.remove()
        return self._status

    def _stop(self, interruption: Interrupted) -> Interrupted:
        self._end(at_rest=False)
        return interruption

    def _fill(self, size: int) -> None:
        """Wait until the buffer holds `size` bytes."""
        while len(self._buffer) < size:
            try:
                chunk = self._process.channel.recv(_CHUNK_BYTES)
            except TimeoutError:
                self._tick()
                continue
            except OSError:
                chunk = b""
            if not chunk:
                raise self._cut_off()
            self._buffer += chunk
            self._received += len(chunk)
            if self._received > _BYTES_PER_CHECK:
                raise self.garbled()
            self._check_cpu_and_files()

    def _check_cpu_and_files(self) -> None:
        used = self._cpu_latest = self._process.cpu_seconds()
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
            self._end(at_rest=False)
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

    def _cut_off(self) -> Interrupted:
        """Return the error for a closed channel. The sandbox's exit status says why it closed."""
        while self._state() not in _ENDED:
            time.sleep(_TICK_SECONDS)
            self._tick()
        status = self._end(at_rest=False)
        if status in _STOPPED_FROM_OUTSIDE:
            raise GraderFault("the student's process was stopped from outside")
        if status == OVERSLEPT_STATUS:
            return overslept(self._limits)
        if status == OUT_OF_MEMORY_STATUS:
            return out_of_memory(self._limits)
        if status == OUT_OF_SPACE_STATUS:
            return out_of_space()
        if status < 0:
            what = f"crashed Python ({signal.strsignal(-status)})"
            return Interrupted(Verdict.ERROR, what, "Look for endless recursion, or for ctypes.")
        return Interrupted(Verdict.ERROR, "ended the program", "Use return to leave a function.")
