import os
import shutil
import signal
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from autograder.grading import pool
from autograder.grading.pool import Job, mark_all
from autograder.grading.workers import Worker
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.marking import ConfinementPolicy
from autograder.model.submission import HandedInFile
from tests.support.grading import lost, on_linux

NAMES = ["plain_lists", "strict_threshold", "batch_update", "rate_ignored", "shuffled_rows"]


def job(key, code):
    return Job(key, [HandedInFile("perceptron.py", code.encode)])


def damaged():
    raise NeedsAttention("The zip is damaged.")


@pytest.fixture(scope="module")
def jobs(written):
    names = [*NAMES[:2], *NAMES]
    return [job(f"{name} {names[:n].count(name)}", written(name)) for n, name in enumerate(names)]


@pytest.fixture(scope="module")
def local(perceptron, jobs):
    return dict(mark_all(perceptron, jobs, workers=1, confinement=ConfinementPolicy.OPTIONAL))


def test_order_and_workers_change_no_marking(perceptron, jobs, local):
    unreadable = Job("zip", [HandedInFile("work.zip", damaged)])
    again = dict(
        mark_all(
            perceptron, [unreadable, *jobs[::-1]], workers=2, confinement=ConfinementPolicy.OPTIONAL
        )
    )
    assert again.pop("zip").problem == "The zip is damaged."
    assert again == local
    assert [local[f"{name} 0"].feedback.score for name in NAMES] == [20, 18, 15, 15, 15]


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        (b"\nimport absent_module\n", "cannot be loaded"),
        (b"\nraise SystemExit\n", "cannot be loaded: SystemExit"),
        (b"\ndef broken(:\n", 'cannot be loaded: \nE +File "test_hidden.py", line'),
        (
            b'\n@pytest.fixture(autouse=True)\ndef set_up():\n    raise OSError("no data")',
            "does not earn full marks",
        ),
        (b"\ndef test_loose(student):\n    pass\n", "belongs to no task"),
        (
            b'\n@pytest.mark.task("step")\ndef test_x(student):\n    "Skips."\n    pytest.skip()',
            "does not earn full marks",
        ),
    ],
)
def test_broken_checks_mark_nobody(perceptron, jobs, addition, message):
    private = {**perceptron.private}
    private["test_hidden.py"] += addition
    with pytest.raises(KitError, match=message):
        next(
            mark_all(
                replace(perceptron, private=private),
                jobs,
                workers=1,
                confinement=ConfinementPolicy.OPTIONAL,
            )
        )


def test_missing_hidden_checks_mark_nobody(kit, tmp_path):
    for folder in ("assignments/perceptron", "solutions/perceptron"):
        shutil.copytree(kit.root / folder, tmp_path / folder)
    (tmp_path / "solutions/perceptron/test_hidden.py").unlink()
    with pytest.raises(KitError, match=r"test_hidden\.py is missing"):
        replace(kit, root=tmp_path).materials("perceptron")


@pytest.mark.parametrize(
    ("free_mib", "policy", "workers"),
    [(3500, "WASM", 3), (3500, "OPTIONAL", 8), (300, "WASM", 1), (64_000, "WASM", 8)],
)
def test_there_are_no_more_workers_than_the_memory_holds(monkeypatch, free_mib, policy, workers):
    monkeypatch.setattr(pool, "cores", lambda: 8)
    free = SimpleNamespace(available=free_mib * 2**20)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: free)
    assert pool._affordable_workers(ConfinementPolicy[policy]) == workers


@on_linux
def test_a_sandbox_killed_from_outside_is_tried_again_and_never_a_lost_mark(perceptron, written):
    others = set(psutil.Process().children(recursive=True))
    worker = Worker(perceptron, confinement=ConfinementPolicy.OPTIONAL)
    worker.mark({"perceptron.py": written().encode()})
    launchers = []
    for process in set(psutil.Process().children(recursive=True)) - others:
        # The fork that did the marking may be just ending.
        with suppress(psutil.NoSuchProcess):
            if "autograder.sandbox.launcher" in process.cmdline():
                launchers.append(process)
    [launcher] = launchers

    def kill_the_first_sandbox():
        while not (sandboxes := launcher.children()):
            pass
        os.kill(sandboxes[0].pid, signal.SIGKILL)

    killer = threading.Thread(target=kill_the_first_sandbox, daemon=True)
    killer.start()
    slow_start = written(tail="\nimport threading\nthreading.Event().wait(0.3)\n")
    assert lost(worker.mark({"perceptron.py": slow_start.encode()})) == {}
    killer.join()
    worker.close()
    assert not launcher.is_running()


@pytest.mark.slow
def test_work_on_which_every_cluster_worker_dies_is_held_and_the_run_goes_on(perceptron, jobs):
    distributed = pytest.importorskip("distributed")
    dask = pytest.importorskip("dask")

    class EndsAWorker(dict):
        def __reduce_ex__(self, protocol):
            # Dask unpickles the files first. They are pickled again for our own worker.
            if distributed.worker.Worker._instances:
                os._exit(1)
            return EndsAWorker, ()

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster,
    ):
        mark = partial(mark_all, perceptron, confinement=ConfinementPolicy.OPTIONAL)
        work = [jobs[0], Job("fatal", EndsAWorker())]
        found = dict(mark(work, scheduler=cluster.scheduler_address))
    assert found["fatal"].grader_fault
    assert "several workers died" in found["fatal"].problem
    assert set(found) == {jobs[0].key, "fatal"}


@pytest.mark.slow
def test_a_cluster_gives_the_same_markings_though_a_worker_dies(perceptron, jobs, local):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        address = cluster.scheduler_address
        markings = mark_all(
            perceptron, jobs, scheduler=address, confinement=ConfinementPolicy.OPTIONAL
        )
        found = dict([next(markings)])
        psutil.Process(cluster.workers[0].pid).kill()
        found.update(markings)
    assert found == local
