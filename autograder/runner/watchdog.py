"""Stops an endless loop on the student's machine, with neither fork nor signals."""

import ctypes
import faulthandler
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

from autograder.model.assignment import Limits
from autograder.runner.limits import Interrupted, Pauses, Stop, out_of_cpu, out_of_memory, overslept

T = TypeVar("T")
_TICK_SECONDS = 0.02
_STUCK_SECONDS = 15


class Watchdog:
    """Holds work to the limits. It counts CPU time, so a pause in a debugger costs nothing.

    One long operation inside C cannot be interrupted. If `stderr` is a file descriptor, the process
    then writes there which line was running, and ends.
    """

    def __init__(self, limits: Limits, stderr: int | None = None) -> None:
        self._limits = limits
        self._stderr = stderr
        self._lock = threading.Lock()
        self._cpu_seconds = 0.0
        self._pauses = Pauses(limits.asleep_seconds, self._overslept)
        self._reason: Interrupted | None = None
        self._start: float | None = None
        self._peak_before = _peak_mib()

    def reset(self, extra_seconds: float = 0) -> None:
        """Start the limits afresh, between two pieces of work or in the middle of one."""
        running_for = 0.0 if self._start is None else self._clock() - self._start
        self._cpu_seconds = -running_for - extra_seconds
        self._peak_before = _peak_mib()
        self._pauses.reset()

    def run(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, or raise `Interrupted` if it meets a limit."""
        self._start = start = self._clock()
        originals = time.sleep, os._exit
        time.sleep, os._exit = self._pauses.sleep, sys.exit  # type: ignore[assignment]
        self._reason = None
        try:
            result = self._watched(work, start)
        except Stop:
            raise self._reason or out_of_cpu(self._limits) from None
        except MemoryError:
            raise out_of_memory(self._limits) from None
        finally:
            time.sleep, os._exit = originals
            self._cpu_seconds += self._clock() - start
            self._start = None
        if excess := self._excess(self._cpu_seconds):
            raise excess
        return result

    def _clock(self) -> float:
        return time.process_time()

    def _watched(self, work: Callable[[], T], start: float) -> T:
        """Do the work, raising Stop in it at a limit. The web page has its own, with no thread."""
        done, target = threading.Event(), ctypes.c_ulong(threading.get_ident())
        watcher = threading.Thread(target=self._watch, args=(target, done, start), daemon=True)
        self._postpone_exit()
        try:
            try:
                watcher.start()
                return work()
            finally:
                with self._lock:
                    done.set()
        finally:
            # `Stop` may have been raised in the block above, before that had set the event.
            done.set()
            watcher.join()
            if self._stderr is not None:
                faulthandler.cancel_dump_traceback_later()

    def _excess(self, cpu_seconds: float) -> Interrupted | None:
        if _peak_mib() - self._peak_before > self._limits.memory_mib:
            return out_of_memory(self._limits)
        return out_of_cpu(self._limits) if cpu_seconds > self._limits.cpu_seconds else None

    def _watch(self, target: ctypes.c_ulong, done: threading.Event, start: float) -> None:
        while not done.wait(_TICK_SECONDS):
            self._postpone_exit()
            with self._lock:
                excess = self._excess(self._cpu_seconds + self._clock() - start)
                if excess and not done.is_set():
                    self._reason = excess
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(target, ctypes.py_object(Stop))

    def _postpone_exit(self) -> None:
        if self._stderr is not None:
            seconds = _STUCK_SECONDS + self._limits.cpu_seconds
            faulthandler.dump_traceback_later(seconds, exit=True, file=self._stderr)

    def _overslept(self) -> NoReturn:
        self._reason = overslept(self._limits)
        raise Stop


def _peak_mib() -> float:
    """Return the most memory that this process has held, or 0 where the system does not say."""
    if sys.platform not in ("linux", "darwin"):
        return 0
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
