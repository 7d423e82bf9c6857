"""Lets a test call the student's code in a thread, although a sandbox cannot start one.

Tests do that to put a time limit on a call. Here the call is made in the test's own thread, when
the test waits for it. A second thread is refused, since the two could not run at once.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from autograder.runner import refusals


@contextmanager
def threads_in_turn(crashes: list[BaseException]) -> Iterator[None]:
    """Patch threads and thread pools to run in this thread. Threads' errors go in `crashes`."""
    waiting: list[object] = []

    def postpone(work: object) -> None:
        refusals.refuse_student("threading.start", sys._getframe(2))
        # A test starts a timer to stop a slow call. The check's own limits do that, so drop it.
        if isinstance(work, threading.Timer):
            return
        if waiting:
            raise PermissionError("a test may start only one thread at a time")
        waiting.append(work)

    def start(thread: threading.Thread) -> None:
        postpone(thread)

    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        if thread in waiting:
            waiting.clear()
            with _time_limit(timeout):
                try:
                    thread.run()
                except (Exception, SystemExit) as error:
                    crashes.append(error)

    def submit(pool: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        future: Future[Any] = Future()
        postpone(future)

        def result(timeout: float | None = None) -> Any:
            if future in waiting:
                waiting.clear()
                with _time_limit(timeout):
                    try:
                        future.set_result(function(*args, **kwargs))
                    except Exception as error:
                        future.set_exception(error)
            return Future.result(future)

        vars(future)["result"] = result
        return future

    with (
        patch.multiple(threading.Thread, start=start, join=join),
        patch.object(ThreadPoolExecutor, "submit", submit),
    ):
        yield


@contextmanager
def _time_limit(seconds: float | None) -> Iterator[None]:
    """Raise afterwards if the work took too long. CPU time is used, since load cannot alter it."""
    start = time.process_time()
    yield
    if seconds is not None and time.process_time() - start > seconds:
        raise TimeoutError(f"this took longer than the {seconds:g} s that the test allows")
