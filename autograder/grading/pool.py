"""Marks many submissions at once, on this machine's cores or on a Dask cluster."""

import sys
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from autograder.course import Materials
from autograder.grading.workers import WorkerPool, cores, grader_failed
from autograder.intake.archive import read_submission
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.marking import ConfinementPolicy, Marking
from autograder.model.submission import HandedInFile

Submit = Callable[[Mapping[str, bytes], bool], Future[Marking]]
"""A function that hands a submission to any free worker. Its arguments are `Worker.mark`'s."""

# Submissions are read ahead only this far, so that a whole class never sits in memory.
_MAX_WAITING_JOBS = 500
_MAX_WAITING_BYTES = 128 * 2**20
# The memory that a worker and its sandboxes usually need, with room for the student's own data.
_WORKER_MIB = 250
_WASM_WORKER_MIB = 1000

_pools_by_run: dict[str, WorkerPool] = {}
"""Used only inside a Dask worker: the pool that it keeps for each call of `mark_all`."""


@dataclass(frozen=True)
class Job:
    """One submission's files, and the key under which its marking comes back."""

    key: str
    files: Sequence[HandedInFile] | Mapping[str, bytes]
    """The files as they were handed in, or their unpacked contents by name."""
    accept: bool = False
    """Whether staff have confirmed that the code is meant for this assignment."""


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
    # For each job that has been sent to a worker, this holds its key and its size in bytes.
    waiting: dict[Future[Marking], tuple[str, int]] = {}

    def finished() -> Iterator[tuple[str, Marking]]:
        for future in wait(waiting, return_when=FIRST_COMPLETED).done:
            key, _ = waiting.pop(future)
            yield key, future.result()

    if scheduler:
        pool = _on_a_cluster(materials, confinement, scheduler)
    else:
        pool = _on_this_machine(materials, confinement, workers or _affordable_workers(confinement))
    with pool as submit:
        for job in jobs:
            files = job.files
            try:
                if not isinstance(files, Mapping):
                    files = read_submission(files)
            except NeedsAttention as doubt:
                yield job.key, Marking(problem=str(doubt))
                continue
            waiting[submit(files, job.accept)] = job.key, sum(map(len, files.values()))
            while (
                len(waiting) >= _MAX_WAITING_JOBS
                or sum(size for _, size in waiting.values()) > _MAX_WAITING_BYTES
            ):
                yield from finished()
        while waiting:
            yield from finished()


def _affordable_workers(confinement: ConfinementPolicy) -> int:
    """Return one worker for each core, or fewer if the free memory would not hold so many."""
    import psutil

    by_default = confinement is ConfinementPolicy.REQUIRED and sys.platform != "linux"
    in_webassembly = confinement is ConfinementPolicy.WASM or by_default
    each_mib = _WASM_WORKER_MIB if in_webassembly else _WORKER_MIB
    free_mib = psutil.virtual_memory().available // 2**20
    return max(1, min(cores(), free_mib // each_mib))


@contextmanager
def _on_this_machine(
    materials: Materials, confinement: ConfinementPolicy, count: int
) -> Iterator[Submit]:
    pool, threads = WorkerPool(materials, confinement), ThreadPoolExecutor(count)
    try:
        yield lambda files, accept: threads.submit(pool.mark, files, accept)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        pool.dismiss()
        threads.shutdown()
        pool.close()


@contextmanager
def _on_a_cluster(
    materials: Materials, confinement: ConfinementPolicy, scheduler: str
) -> Iterator[Submit]:
    try:
        import distributed
    except ImportError:
        raise KitError(
            '--scheduler needs Dask. In the kit\'s folder run: pip install ".[cluster]"'
        ) from None
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise KitError(
            f"No Dask scheduler could be reached at {scheduler}: {error}. "
            "Check the address, and for tls:// the certificates in Dask's configuration."
        ) from None
    run = uuid.uuid4().hex
    # Make the materials a task's result: Dask sends it once per machine, and remakes it if lost.
    shared = client.submit(replace, materials, key=f"materials-{run}")

    def submit(files: Mapping[str, bytes], accept: bool) -> Future[Marking]:
        future: Future[Marking] = Future()
        job = partial(_mark_in_the_cluster, run, materials.digest, confinement, files, accept)
        client.submit(job, shared, pure=False).add_done_callback(partial(_pass_on_result, future))
        return future

    with client:
        try:
            yield submit
        finally:
            with suppress(OSError):
                client.run(_close_pool_in_the_cluster, run, on_error="ignore")


def _pass_on_result(future: Future[Marking], dask_task: Any) -> None:
    from distributed import KilledWorker

    try:
        future.set_result(dask_task.result())
    except KilledWorker:
        # Hold only this submission. It may be the cause, and would then stop every later run too.
        future.set_result(grader_failed("several workers died while marking it"))
    except KitError as error:
        future.set_exception(error)
    except BaseException as error:
        remedy = "Marks so far are kept. Repair the cluster, and run this again."
        future.set_exception(KitError(f"The cluster failed: {error!r}. {remedy}"))


def _mark_in_the_cluster(
    run: str,
    digest: str,
    confinement: ConfinementPolicy,
    files: Mapping[str, bytes],
    accept: bool,
    materials: Materials,
) -> Marking:
    # The digest covers the kit's code. `replace` drops the cached one, so we get this machine's.
    if run not in _pools_by_run and replace(materials).digest != digest:
        raise KitError(
            "A worker has another version of the kit, and might give other marks. "
            "Install the same version on every machine."
        )
    return _pools_by_run.setdefault(run, WorkerPool(materials, confinement)).mark(files, accept)


def _close_pool_in_the_cluster(run: str) -> None:
    if pool := _pools_by_run.pop(run, None):
        pool.dismiss()
        pool.close()
