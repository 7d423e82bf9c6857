"""Times commands."""

import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

Command = Sequence[str | Path]


def seconds(
    command: Command,
    cwd: Path,
    env: Mapping[str, str] | None = None,
    worst_status: int = 0,
    until: str = "",
) -> float:
    """How long the command takes to end, or to print a line that has `until` in it."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        lines = [(time.perf_counter(), line) for line in process.stdout]
    ends = [at for at, line in lines if until in line] if until else [time.perf_counter()]
    if not (ends and 0 <= process.returncode <= worst_status):
        raise SystemExit(f"{command} failed:\n{''.join(line for _, line in lines)}")
    return ends[0] - start


@contextmanager
def peak_megabytes() -> Iterator[list[float]]:
    """Collect the resident memory of every process that is started inside, twice a second."""
    sizes, done = [0.0], threading.Event()

    def sample() -> None:
        while not done.wait(0.5):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    sizes.append(process.memory_info().rss / 1e6)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield sizes
    finally:
        done.set()
        sampler.join()
