"""Marks many submissions at once, with a worker for each core that has the memory for one."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass

from autograder.course import Materials
from autograder.grading.workers import WorkerPool, cores
from autograder.intake.archive import contents
from autograder.model.errors import NeedsAttention
from autograder.model.marking import ConfinementPolicy, Marking
from autograder.model.submission import HandedInFile

_JOBS_PER_WORKER = 2
_WAITING_BYTES = 128 * 2**20
# What a worker and its sandboxes usually hold, with some room for the student's own data.
_WORKER_MIB, _WASM_WORKER_MIB = 250, 1000


@dataclass(frozen=True)
class Job:
    """One submission's files, and the key under which its marking comes back."""

    key: str
    files: Sequence[HandedInFile] | Mapping[str, bytes]
    """The files as they were handed in, or their unpacked contents by name."""
    accept: bool = False
    """Staff have confirmed that the code is meant for this assignment."""


def mark_all(
    materials: Materials,
    jobs: Iterable[Job],
    *,
    workers: int | None = None,
    confinement: ConfinementPolicy = ConfinementPolicy.REQUIRED,
    scheduler: str | None = None,
) -> Generator[tuple[str, Marking], None, None]:
    """Yield each job's key and marking, as they finish.

    Raises `KitError` if the reference does not pass, or if student code cannot be confined.
    """
    if scheduler:
        from autograder.grading.cluster import cluster_workers

        with cluster_workers(materials, scheduler, confinement) as (submit, count):
            yield from _markings(jobs, submit, count)
        return
    number = workers or _affordable_workers(confinement)
    with _local_pool(materials, number, confinement) as (pool, threads):
        yield from _markings(jobs, lambda *job: threads.submit(pool.mark, *job), lambda: number)


def _affordable_workers(confinement: ConfinementPolicy) -> int:
    """Return one worker for each core, or fewer if the free memory would not hold so many."""
    import psutil

    by_default = confinement is ConfinementPolicy.REQUIRED and sys.platform != "linux"
    in_webassembly = confinement is ConfinementPolicy.WASM or by_default
    each_mib = _WASM_WORKER_MIB if in_webassembly else _WORKER_MIB
    free_mib = psutil.virtual_memory().available // 2**20
    return max(1, min(cores(), int(free_mib // each_mib)))


def _markings(
    jobs: Iterable[Job],
    submit: Callable[[Mapping[str, bytes], bool], "Future[Marking]"],
    count: Callable[[], int],
) -> Iterator[tuple[str, Marking]]:
    """Read each job only shortly before its turn, so that a class never sits in memory."""
    running: dict[Future[Marking], tuple[str, int]] = {}

    def finished() -> Iterator[tuple[str, Marking]]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future)[0], future.result()

    for job in jobs:
        try:
            files = job.files if isinstance(job.files, Mapping) else contents(job.files)
        except NeedsAttention as doubt:
            yield job.key, Marking(problem=str(doubt))
            continue
        size = sum(map(len, files.values()))
        running[submit(files, job.accept)] = job.key, size
        while (
            len(running) >= _JOBS_PER_WORKER * count()
            or sum(size for _, size in running.values()) > _WAITING_BYTES
        ):
            yield from finished()
    while running:
        yield from finished()


@contextmanager
def _local_pool(
    materials: Materials, count: int, confinement: ConfinementPolicy
) -> Iterator[tuple[WorkerPool, ThreadPoolExecutor]]:
    pool, threads = WorkerPool(materials, confinement), ThreadPoolExecutor(count)
    try:
        yield pool, threads
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        pool.dismiss()
        threads.shutdown()
        pool.close()
