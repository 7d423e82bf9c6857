"""The limits on student code, and the message that a student gets for exceeding each one.

On the student's machine the `Watchdog` enforces the limits, without using fork or signals.
"""

import faulthandler
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import ClassVar, NoReturn, TypeVar

from autograder.model.assignment import Limits
from autograder.model.results import Verdict
from autograder.runner.scratch import MAX_ENTRIES, MAX_MIB
from autograder.source.statements import STOP

T = TypeVar("T")
_really_sleep = time.sleep
_SHORTENED_SECONDS = 0.001
_TOTAL_SLEEP_FACTOR = 100
_POLL_SECONDS = 0.02
_SECONDS_UNTIL_STUCK = 15


class Stop(BaseException):
    """Raised inside student code to stop it at a limit, when we cannot just kill its process."""


class Interrupted(Exception):
    """Student code was stopped or crashed. The message is a phrase, like "used too much time"."""

    def __init__(
        self, verdict: Verdict, what_happened: str, advice: str = "", endless: bool = False
    ) -> None:
        super().__init__(what_happened)
        self.verdict = verdict
        self.advice = advice
        self.endless = endless
        """Whether a loop that never ends is the likely cause."""


def out_of_cpu(limits: Limits) -> Interrupted:
    what = f"used more than {limits.cpu_seconds:g} s of CPU time and was stopped"
    advice = "Can every loop in it end, whatever the data?"
    return Interrupted(Verdict.OVER_LIMIT, what, advice, endless=True)


def overslept(limits: Limits) -> Interrupted:
    what = f"waited for more than {limits.asleep_seconds:g} s and was stopped"
    advice = "Take out time.sleep and anything else that waits."
    return Interrupted(Verdict.OVER_LIMIT, what, advice)


def out_of_memory(limits: Limits) -> Interrupted:
    what = f"used more than {limits.memory_mib} MiB of memory and was stopped"
    advice = "Does a list or array grow without end?"
    return Interrupted(Verdict.OVER_LIMIT, what, advice, endless=True)


def out_of_space() -> Interrupted:
    what = f"wrote more than {MAX_MIB} MiB or {MAX_ENTRIES:,} files and was stopped"
    advice = "Does a loop write to a file at every step?"
    return Interrupted(Verdict.OVER_LIMIT, what, advice, endless=True)


class Pauses:
    """Takes the place of `time.sleep`. It cuts each pause to 1 ms, and calls `stop` at a limit.

    A loop that pauses at each epoch, so that its author can watch, is still right. We add up the
    seconds that the code asks for, which are the same on an idle machine and a busy one.
    """

    are_timed: ClassVar[bool] = False
    """True while a test that reads the clock is running. Each pause then takes its full time."""

    def __init__(self, limit_seconds: float, stop: Callable[[], NoReturn]) -> None:
        self._limit = limit_seconds
        self._stop = stop
        self.reset()

    def reset(self) -> None:
        self._asked = self._waited = 0.0

    def sleep(self, seconds: float) -> None:
        # Only the student's modules have this global. Tests and debuggers sleep as usual.
        if STOP not in sys._getframe(1).f_globals:
            _really_sleep(seconds)
            return
        wait = seconds if Pauses.are_timed else min(seconds, _SHORTENED_SECONDS)
        self._asked += seconds
        self._waited += wait
        if max(seconds, self._waited, self._asked / _TOTAL_SLEEP_FACTOR) > self._limit:
            self._stop()
        _really_sleep(wait)


class Watchdog:
    """Stops code that exceeds a limit. It counts CPU time, so a pause in a debugger costs nothing.

    One long operation inside C, such as `10**10**10`, cannot be interrupted. If `stderr` is a file
    descriptor, the process then writes there which line was running, and exits.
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
        """Start counting time and memory from zero. This may be called while `run` is running."""
        running_for = 0.0 if self._start is None else self._clock() - self._start
        self._cpu_seconds = -running_for - extra_seconds
        self._peak_before = _peak_mib()
        self._pauses.reset()

    def run(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, or raise `Interrupted` if it exceeds a limit."""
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
        """Do the work while a thread watches the limits. The web page replaces this method."""
        done, thread_id = threading.Event(), threading.get_ident()
        watcher = threading.Thread(target=self._watch, args=(thread_id, done, start), daemon=True)
        self._postpone_exit()
        try:
            try:
                watcher.start()
                return work()
            finally:
                with self._lock:
                    done.set()
        finally:
            # Set the event again, because `Stop` may have interrupted the `finally` block above.
            done.set()
            watcher.join()
            if self._stderr is not None:
                faulthandler.cancel_dump_traceback_later()

    def _excess(self, cpu_seconds: float) -> Interrupted | None:
        """Return the interruption for the limit that has been exceeded, if one has."""
        if _peak_mib() - self._peak_before > self._limits.memory_mib:
            return out_of_memory(self._limits)
        return out_of_cpu(self._limits) if cpu_seconds > self._limits.cpu_seconds else None

    def _watch(self, thread_id: int, done: threading.Event, start: float) -> None:
        while not done.wait(_POLL_SECONDS):
            self._postpone_exit()
            with self._lock:
                excess = self._excess(self._cpu_seconds + self._clock() - start)
                if excess and not done.is_set():
                    self._reason = excess
                    _raise_stop_in(thread_id)

    def _postpone_exit(self) -> None:
        """Restart the timer that ends the process if code in C keeps the watcher from running."""
        if self._stderr is not None:
            seconds = _SECONDS_UNTIL_STUCK + self._limits.cpu_seconds
            faulthandler.dump_traceback_later(seconds, exit=True, file=self._stderr)

    def _overslept(self) -> NoReturn:
        self._reason = overslept(self._limits)
        raise Stop


def _raise_stop_in(thread: int) -> None:
    # Sandboxes import this module too, and have no use for ctypes.
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Stop))


def _peak_mib() -> float:
    """Return the most memory that this process has held, or 0 where the system does not say."""
    if sys.platform not in ("linux", "darwin"):
        return 0
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
