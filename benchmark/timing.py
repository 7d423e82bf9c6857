"""Times commands, and measures their memory."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

Command = Sequence[str | Path]
AUTOGRADER = [sys.executable, "-m", "autograder"]


class Clock:
    """Says which time `seconds` returns. On a busy machine only CPU time means anything."""

    counts_cpu = False


def seconds(
    command: Command,
    cwd: Path,
    env: Mapping[str, str] | None = None,
    worst_status: int = 0,
    until: str = "",
) -> float:
    """Return how long the command takes to end, or to print a line that has `until` in it.

    CPU time is always that of the whole command, with every process that it started.
    """
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        lines = [(time.perf_counter(), line) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    ends = [at for at, line in lines if until in line] if until else [time.perf_counter()]
    if not (ends and 0 <= process.returncode <= worst_status):
        raise SystemExit(f"{command} failed:\n{''.join(line for _, line in lines)}")
    return usage.ru_utime + usage.ru_stime if Clock.counts_cpu else ends[0] - start


def megabytes_of_children() -> list[float]:
    """Return the resident memory of each process that this one has started, at any depth."""
    sizes = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            sizes.append(process.memory_info().rss / 1e6)
    return sizes


@contextmanager
def sampled_megabytes() -> Iterator[list[float]]:
    """Collect the resident memory of every process that is started inside, twice a second."""
    sizes, done = [0.0], threading.Event()

    def sample() -> None:
        while not done.wait(0.5):
            sizes.extend(megabytes_of_children())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield sizes
    finally:
        done.set()
        sampler.join()
