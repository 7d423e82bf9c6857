"""The limits that student code can meet, and the words in which a student is told of each."""

import sys
import time
from collections.abc import Callable
from typing import ClassVar, NoReturn

from autograder.model.assignment import Limits
from autograder.model.results import Verdict
from autograder.runner.scratch import MAX_ENTRIES, MAX_MIB
from autograder.source.statements import STOP

_really_sleep = time.sleep
_SHORTENED_SECONDS = 0.001
_PAUSES_PER_LIMIT = 100


class Stop(BaseException):
    """Raised inside student code to end it at a limit, where its process cannot be killed."""


class Interrupted(Exception):
    """Student code gave no answer. The message says what it did, as in "used too much time"."""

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
    return Interrupted(
        Verdict.OVER_LIMIT, what, "Can every loop in it end, whatever the data?", True
    )


def overslept(limits: Limits) -> Interrupted:
    what = f"waited for more than {limits.asleep_seconds:g} s and was stopped"
    return Interrupted(
        Verdict.OVER_LIMIT, what, "Take out time.sleep and anything else that waits."
    )


def out_of_memory(limits: Limits) -> Interrupted:
    what = f"used more than {limits.memory_mib} MiB of memory and was stopped"
    return Interrupted(Verdict.OVER_LIMIT, what, "Does a list or array grow without end?", True)


def out_of_space() -> Interrupted:
    what = f"wrote more than {MAX_MIB} MiB or {MAX_ENTRIES:,} files and was stopped"
    return Interrupted(Verdict.OVER_LIMIT, what, "Does a loop write to a file at every step?", True)


class Pauses:
    """Takes the place of `time.sleep`. It all but skips short pauses, and calls `stop` at a limit.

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
        # Tests sleep too, and so does a debugger on the student's machine.
        if STOP not in sys._getframe(1).f_globals:
            _really_sleep(seconds)
            return
        wait = seconds if Pauses.are_timed else min(seconds, _SHORTENED_SECONDS)
        self._asked += seconds
        self._waited += wait
        if max(seconds, self._waited, self._asked / _PAUSES_PER_LIMIT) > self._limit:
            self._stop()
        _really_sleep(wait)
