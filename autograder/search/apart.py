"""The sandbox for the search on a student's own machine: a process apart from their own run."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autograder.model.assignment import Limits
from autograder.runner import ONE_THREAD
from autograder.runner.limits import Interrupted, out_of_cpu
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient
from autograder.runner.messages import ANSWER, Reply, Request
from autograder.runner.watchdog import Watchdog
from autograder.search.trials import BACKSTOP_SECONDS
from autograder.source.statements import compile_program

_BOOT = (
    "import sys; sys.path.insert(0, sys.argv[1]); "
    "from autograder.search.apart import serve; serve()"
)
_STUCK_SECONDS = 5
_LIMITS_FOR_A_BATCH = 3


class SandboxApart:
    """Starts at once, so that it is ready when the report has been printed."""

    def __init__(self, plan: LoadPlan, path: Path) -> None:
        self._plan = plan
        self._path = path
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline = time.monotonic() + 2 * BACKSTOP_SECONDS
        self._start()

    def _start(self) -> "subprocess.Popen[bytes]":
        plan = self._plan
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, str(Path(__file__).parents[2])],
            env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONBREAKPOINT": "0"} | ONE_THREAD,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._send((plan.assignment, plan.program.code, plan.filename, plan.skip, self._path))
        return self._process

    def _send(self, message: object) -> None:
        assert self._process and self._process.stdin
        with suppress(OSError):
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def perform_all(self, requests: Sequence[Request]) -> Iterator[Reply]:
        limits = self._plan.assignment.limits
        if (seconds_left := self._deadline - time.monotonic()) < 0:
            raise out_of_cpu(limits)
        process = self._process or self._start()
        assert process.stdout is not None
        # Its own watchdog cannot stop one long operation inside C.
        seconds = min(seconds_left, _STUCK_SECONDS + roomy(limits).cpu_seconds)
        backstop = threading.Timer(seconds, process.kill)
        backstop.start()
        try:
            self._send(requests)
            for _ in requests:
                while isinstance(message := pickle.load(process.stdout), Request):
                    self._send(ANSWER.get()(message))
                yield message
        except (EOFError, pickle.UnpicklingError):
            self.close()
            raise out_of_cpu(limits) from None
        finally:
            backstop.cancel()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            # With its input closed it leaves, and removes its scratch folder.
            with suppress(OSError), process:
                pass


def roomy(limits: Limits) -> Limits:
    """Limits for a whole batch of edits. Steps end each one long before these do."""
    return replace(limits, cpu_seconds=_LIMITS_FOR_A_BATCH * limits.cpu_seconds)


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    assignment, code, filename, skip, path = pickle.load(requests)
    plan = LoadPlan(assignment, compile_program(code, filename), filename, skip=skip)
    _limit_memory(assignment.limits.memory_mib)
    sandbox = InProcessClient(plan, path, Watchdog(roomy(assignment.limits)))

    def answer_until_reply() -> Reply:
        while not isinstance(message := pickle.load(requests), Reply):
            try:
                for reply in sandbox.perform_all(message):
                    pickle.dump(reply, replies)
            finally:
                replies.flush()
        return message

    def ask(request: Request) -> Reply:
        pickle.dump(request, replies)
        replies.flush()
        return answer_until_reply()

    ANSWER.set(ask)
    with suppress(EOFError, Interrupted, KeyboardInterrupt):
        answer_until_reply()


def _limit_memory(memory_mib: int) -> None:
    """Only Linux says what is mapped already, and holds a process to such a limit."""
    if sys.platform == "linux":
        import resource

        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_AS, (mapped + 2 * memory_mib * 2**20,) * 2)
