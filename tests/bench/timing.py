"""Times whole commands."""

import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

Command = Sequence[str | Path]


def seconds(
    command: Command, cwd: Path, env: Mapping[str, str] | None = None, worst_status: int = 0
) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if not 0 <= done.returncode <= worst_status:
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start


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
