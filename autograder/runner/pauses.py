"""What `time.sleep` does in student code: short pauses are all but skipped, and long ones stop it.

A loop that pauses at each epoch, so that its author can watch, is still right. Adding up what is
asked for gives the same verdict on an idle machine and a busy one.
"""

import sys
import time
from collections.abc import Callable
from typing import NoReturn

from autograder.source.statements import STOP

_REALLY_SLEEP = time.sleep
_REAL_SECONDS = 0.001
_PAUSES_PER_LIMIT = 100


class Pauses:
    """Adds up the pauses of one check, and calls `stop` when they pass the limit."""

    def __init__(self, limit_seconds: float, stop: Callable[[], NoReturn]) -> None:
        self._limit = limit_seconds
        self._stop = stop
        self.reset()

    def reset(self) -> None:
        self._asked = self._waited = 0.0

    def sleep(self, seconds: float) -> None:
        # A debugger shares the process on the student's machine, and sleeps too.
        if STOP not in sys._getframe(1).f_builtins:
            _REALLY_SLEEP(seconds)
            return
        wait = min(seconds, _REAL_SECONDS)
        self._asked += seconds
        self._waited += wait
        if max(seconds, self._waited, self._asked / _PAUSES_PER_LIMIT) > self._limit:
            self._stop()
        _REALLY_SLEEP(wait)
