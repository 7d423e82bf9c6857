"""Runs the search's edited code on a student's own machine, in a process of its own.

The search's budget is a count of steps, so its result is the same on any machine. The clocks here
only end an edit that is stuck inside one long operation, where no step is counted.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from autograder.runner import ONE_THREAD
from autograder.runner.limits import Interrupted, Watchdog, out_of_cpu
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient
from autograder.runner.messages import Reply, Request
from autograder.runner.processes import python_command, take_standard_streams
from autograder.search.patching import PatchingRuntime
from autograder.search.trials import limits_for_a_batch

WALL_SECONDS = 90
"""The time for a whole search, which needs a few seconds. After it, the search is cut short."""
_STUCK_CPU_SECONDS = 3


class SubprocessSandbox:
    """A process for edited code. It starts at once, so that it is ready when the search begins."""

    def __init__(self, plan: LoadPlan, path: Path) -> None:
        self._plan = plan
        self._path = path
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline = time.monotonic() + WALL_SECONDS
        self._start()

    @property
    def ran_out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def _start(self) -> "subprocess.Popen[bytes]":
        self._process = subprocess.Popen(
            python_command(__name__),
            env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONBREAKPOINT": "0"} | ONE_THREAD,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._send((self._plan, self._path))
        return self._process

    def _send(self, message: object) -> None:
        assert self._process and self._process.stdin
        with suppress(OSError):
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def perform_all(self, requests: Sequence[Request]) -> Iterator[Reply]:
        """Yield each request's reply. If the process dies, the next batch starts another."""
        limits = self._plan.assignment.limits
        if self.ran_out_of_time:
            raise out_of_cpu(limits)
        process = self._process or self._start()
        assert process.stdout is not None
        backstop = threading.Timer(self._deadline - time.monotonic(), process.kill)
        backstop.start()
        try:
            self._send(requests)
            for _ in requests:
                yield pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            raise out_of_cpu(limits) from None
        finally:
            backstop.cancel()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            # Leaving `with` closes the process's input, and waits for it to tidy up and end.
            with suppress(OSError), process:
                pass


def main() -> None:
    """Answer batches of requests, until the input ends or an edit meets a limit."""
    requests, replies = take_standard_streams()
    plan, path = pickle.load(requests)
    limits = limits_for_a_batch(plan.assignment.limits)
    gc.enable()  # `python_command` starts this process with garbage collection off.
    with suppress(EOFError, Interrupted, KeyboardInterrupt):
        sandbox = InProcessClient(plan, path, Watchdog(limits), PatchingRuntime)
        sandbox.start()
        _limit_memory(limits.memory_mib)
        while batch := pickle.load(requests):
            _limit_cpu(limits.cpu_seconds + _STUCK_CPU_SECONDS)
            try:
                for reply in sandbox.perform_all(batch):
                    pickle.dump(reply, replies)
            finally:
                replies.flush()


def _limit_cpu(seconds: float) -> None:
    """Have the system end this process after so much more CPU time. Windows has no such limit."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):
            hard = resource.getrlimit(resource.RLIMIT_CPU)[1]
            resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time() + seconds) + 1, hard))


def _limit_memory(memory_mib: int) -> None:
    """Limit how much more memory this process may map. Only Linux enforces such a limit."""
    if sys.platform == "linux":
        import resource

        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        limit = mapped + 2 * memory_mib * 2**20
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
