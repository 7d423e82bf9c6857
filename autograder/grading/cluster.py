"""Sends the same jobs to a Dask cluster. Each Dask worker keeps a pool of our own workers."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from autograder.course import Materials
from autograder.grading.workers import WorkerPool, faulted
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy, Marking

Submit = Callable[[Mapping[str, bytes], bool], "Future[Marking]"]
# An adaptive cluster grows only if work is waiting, so we assume at least this many threads.
_LEAST_THREADS = 8
_RECOUNT_SECONDS = 5

_on_this_worker: dict[str, WorkerPool] = {}


@contextmanager
def cluster_workers(
    materials: Materials, scheduler: str, confinement: ConfinementPolicy
) -> Iterator[tuple[Submit, Callable[[], int]]]:
    """Yield a way to submit a job, and a way to count the cluster's threads."""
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
    # As a task's result, the materials travel once to each worker, and survive a worker's death.
    shared = client.submit(replace, materials, key=f"materials-{run}")

    def submit(files: Mapping[str, bytes], accept: bool) -> "Future[Marking]":
        result: Future[Marking] = Future()

        def settle(task: Any) -> None:
            try:
                result.set_result(task.result())
            except distributed.KilledWorker:
                result.set_result(faulted("several workers died while marking it"))
            except KitError as error:
                result.set_exception(error)
            except BaseException as error:
                remedy = "Marks so far are kept. Repair the cluster, and run this again."
                result.set_exception(KitError(f"The cluster failed: {error!r}. {remedy}"))

        arguments = run, shared, materials.digest, confinement, _Files(files), accept
        client.submit(_mark, *arguments, pure=False).add_done_callback(settle)
        return result

    @lru_cache(maxsize=1)
    def threads(period: float) -> int:
        """Ask the scheduler, but only once in each `period`."""
        return max(_LEAST_THREADS, sum(client.nthreads().values()))

    with client:
        try:
            yield submit, lambda: threads(time.monotonic() // _RECOUNT_SECONDS)
        finally:
            with suppress(OSError):
                client.run(_release, run, on_error="ignore")


class _Files:
    """Wraps a submission. Given a plain dict, Dask would search it for keys of its own."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self.contents = contents


def _mark(
    run: str,
    materials: Materials,
    digest: str,
    confinement: ConfinementPolicy,
    files: _Files,
    accept: bool,
) -> Marking:
    """Mark one submission. This runs on a Dask worker."""
    # The digest covers the kit's own code, and a copy of the materials works it out anew.
    if run not in _on_this_worker and replace(materials).digest != digest:
        raise KitError(
            "A worker has another version of the kit, and might give other marks. "
            "Install the same version on every machine."
        )
    pool = _on_this_worker.setdefault(run, WorkerPool(materials, confinement))
    return pool.mark(files.contents, accept)


def _release(run: str) -> None:
    if pool := _on_this_worker.pop(run, None):
        pool.dismiss()
        pool.close()
