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
from autograder.sandbox.spawners import START_SECONDS, GraderFault, Spawner

_TICK_SECONDS = 0.02
_CHUNK_BYTES = 2**16
_BYTES_PER_CHECK = 4 * codec.MAX_TAIL_BYTES
# The sandbox counts its own sleep and files exactly. These counts catch code that gets round that.
_MARGIN = 1.5
_STARVED_FACTOR = 100
_ENDED = (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
_FROM_OUTSIDE = {-getattr(signal, name, 9) for name in ("SIGKILL", "SIGTERM", "SIGHUP")}


class Supervisor:
    """After any `Interrupted`, the sandbox is gone.

    Time is counted in ticks that we waited, so a suspended laptop costs nobody anything.
    """

    def __init__(self, spawner: Spawner, limits: Limits) -> None:
        self._limits = limits
        self._process = spawner.start()
        self._cpu_limit = limits.cpu_seconds * self._process.slowdown
        self._buffer = bytearray()
        self._decoder = codec.Decoder()
        self._cpu_seen = self._cpu_at_last_look = 0.0
        self._status = 0
        self.alive = True
        self._process.channel.settimeout(START_SECONDS)
        try:
            greeting = self._decoder.decode(self._process.channel.recv(_CHUNK_BYTES))
        except (OSError, codec.Garbled):
            greeting = "it ended before it was ready"
        if greeting != READY:
            self.end()
            raise GraderFault(f"a process for student code could not start: {greeting}")
        self._process.channel.settimeout(_TICK_SECONDS)
        self.reset()
        self._cpu_when_ready = self._cpu_start

    def reset(self) -> None:
        """Start the limits afresh."""
        self._cpu_start = self._cpu_latest = self._process.cpu_seconds()
        self._ticks = self._ticks_asleep = self._received = 0

    @property
    def cpu_seconds(self) -> float:
        """All that the sandbox had used when last looked at, as on a sandbox of ordinary speed."""
        return (self._cpu_latest - self._cpu_when_ready) / self._process.slowdown

    def send(self, value: Any) -> None:
        self.send_encoded(codec.encode(value))

    def send_encoded(self, message: bytes) -> None:
        rest = memoryview(message)
        while rest:
            try:
                rest = rest[self._process.channel.send(rest) :]
            except TimeoutError:
                self._tick()
            except OSError:
                raise self._cut_off() from None

    def receive(self, familiar: bytes = b"") -> Any:
        """Returns `familiar` itself, undecoded, if the message is just that."""
        try:
            self._fill(codec.HEADER.size)
            self._fill(size := codec.message_size(self._buffer))
            message, self._buffer = self._buffer[:size], self._buffer[size:]
            return familiar if message == familiar else self._decoder.decode(message)
        except codec.Garbled:
            raise self.garbled() from None

    def garbled(self) -> Interrupted:
        what = "gave the grader an answer that is too large or cannot be read"
        return self._stop(Interrupted(Verdict.ERROR, what, "Return numbers, lists or arrays."))

    def end(self) -> int:
        if self.alive:
            self.alive = False
            self._status = self._process.end()
            self._process.channel.close()
            if self._process.scratch:
                self._process.scratch.remove()
        return self._status

    def _fill(self, size: int) -> None:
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
            self._check_use()

    def _check_use(self) -> None:
        used = self._cpu_latest = self._process.cpu_seconds()
        if self._process.scratch and used - self._cpu_at_last_look > _TICK_SECONDS:
            self._cpu_at_last_look = used
            if self._process.scratch.fullness() > _MARGIN:
                raise self._stop(out_of_space())
        if used - self._cpu_start > self._cpu_limit:
            raise self._stop(out_of_cpu(self._limits))

    def _tick(self) -> None:
        self._check_use()
        self._ticks += 1
        self._ticks_asleep = self._count_waiting()
        if self._ticks_asleep * _TICK_SECONDS > _MARGIN * self._limits.asleep_seconds:
            raise self._stop(overslept(self._limits))
        if self._ticks * _TICK_SECONDS > 60 + _STARVED_FACTOR * self._cpu_limit:
            self.end()
            raise GraderFault("the machine was too busy to run the student's code")

    def _count_waiting(self) -> int:
        if psutil.LINUX:
            return self._ticks_asleep + (self._state() == psutil.STATUS_SLEEPING)
        # Other systems call a waiting process running, but its CPU time stands still. On a busy
        # machine so does anybody's, now and then, so only an unbroken wait counts.
        before, self._cpu_seen = self._cpu_seen, self._process.cpu_seconds()
        return self._ticks_asleep + 1 if before == self._cpu_seen else 0

    def _state(self) -> str:
        try:
            return psutil.Process(self._process.pid).status()
        except psutil.NoSuchProcess:
            return psutil.STATUS_DEAD

    def _cut_off(self) -> Interrupted:
        """The channel has closed. Let the sandbox end by itself, so that its status says why."""
        while self._state() not in _ENDED:
            time.sleep(_TICK_SECONDS)
            self._tick()
        status = self.end()
        if status in _FROM_OUTSIDE:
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

    def _stop(self, interruption: Interrupted) -> Interrupted:
        self.end()
        return interruption
