"""Runs student code in this very process, so that debuggers work. This is no security barrier."""

import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from autograder.model.assignment import read_assignment
from autograder.model.code import Source
from autograder.runner import refusals, seeding
from autograder.runner.import_stubs import apply_import_rules
from autograder.runner.limits import Interrupted, Watchdog, out_of_space
from autograder.runner.load_plan import SECONDS_TO_START, BaseClient, LoadPlan
from autograder.runner.messages import LoadRequest, Notes, Reply, Request
from autograder.runner.plain_data import Handle
from autograder.runner.proxy import CURRENT, Session, Student
from autograder.runner.runtime import Runtime
from autograder.runner.scratch import Scratch, is_loaded_from
from autograder.source.check_files import local_names

T = TypeVar("T")
_CPU_LIMITS_FOR_A_PLOT = 5


class Unloadable(Exception):
    """The student's file cannot be run at all. The message says why, and what to do."""


class InProcessClient(BaseClient):
    """Runs code as a sandbox would: in a scratch folder, with the same limits and refusals."""

    def __init__(
        self,
        plan: LoadPlan,
        path: Path,
        watchdog: Watchdog,
        new_runtime: Callable[[], Runtime] = Runtime,
    ) -> None:
        """`path` is the student's file. The assignment's data files are in the same folder."""
        super().__init__(plan)
        self._watchdog = watchdog
        self._new_runtime = new_runtime
        self._data_folder = path.parent.resolve()
        self._remove_scratch: Callable[[], object] = lambda: None
        self._is_loaded = False
        refusals.install()
        apply_import_rules()
        seeding.seed_the_unseeded()

    @property
    def cpu_seconds(self) -> float:
        return time.process_time()

    @property
    def is_loaded(self) -> bool:
        return self._is_loaded

    def close(self) -> None:
        """Remove the scratch folder now, and not when this object or the process ends."""
        self._remove_scratch()

    def lend(self, value: Any) -> Handle:
        """Return a handle through which any object can be passed to the student's code."""
        return self._runtime.lend(value)

    def start_or_explain(self, filename: str) -> None:
        """Load the student's file now. Raises `Unloadable` if that cannot be done."""
        try:
            self.start()
        except Interrupted as stop:
            remedy = "Move top-level code under `if __name__ == '__main__':`."
            raise Unloadable(f"Loading {filename} {stop}. {remedy}") from None

    def _restart_limits(self) -> None:
        self._watchdog.reset()

    def _load(self, request: LoadRequest) -> Notes:
        self.close()
        self._scratch = Scratch.create(self._data_folder, request.assignment.data)
        self._remove_scratch = weakref.finalize(self, _remove, self._scratch, os.getpid())
        self._imports = _PrivateImports(request)
        self._runtime = self._new_runtime()
        # The runtime must not keep this object, and with it the scratch folder, alive.
        client = weakref.proxy(self)

        def progress(position: Any) -> None:
            client._check_space()
            client._on_progress(position)

        self._watchdog.reset(extra_seconds=SECONDS_TO_START)
        notes = self._run(lambda: self._runtime.load(request, progress))
        self._is_loaded = True
        return notes

    def _replies(self, requests: Sequence[Request]) -> Iterator[Reply]:
        # A batch of requests shares the limits of one check.
        if requests[0].first or len(requests) > 1:
            self._watchdog.reset()
            if self.plan.tests is None:
                self._scratch.make_room()
        replies: list[Reply] = []
        try:
            self._run(lambda: replies.extend(map(self._runtime.perform, requests)))
        except Interrupted:
            # pytest cannot go on from the middle of a test, so the rest get a new session.
            self._is_loaded = self.plan.tests is None
            # If every request finished before the limit was noticed, blame the last request.
            yield from replies[: len(requests) - 1]
            raise
        yield from replies

    def _run(self, work: Callable[[], T]) -> T:
        try:
            with self._scratch.in_use(), self._imports.in_use():
                return self._watchdog.run(work)
        finally:
            self._check_space()

    def _check_space(self) -> None:
        if self._scratch.has_overflowed():
            raise out_of_space()


def _remove(scratch: Scratch, owner_pid: int) -> None:
    # A forked process has copies of its parent's objects, but the folders are still the parent's.
    if os.getpid() == owner_pid:
        scratch.remove()


class _PrivateImports:
    """Gives one in-process sandbox its own modules, import path and settings, while it runs.

    This process may hold other modules of the same names: its own copy of a helper, or those of
    another version of the student's code.
    """

    def __init__(self, request: LoadRequest) -> None:
        assignment, tests = request.assignment, request.tests
        names = local_names(assignment, tests.contents if tests else ())
        self._names = {assignment.name, *(names - sys.stdlib_module_names - {"autograder"})}
        self._has_tests = tests is not None
        self._modules: dict[str, ModuleType] = {}
        self._main = sys.modules["__main__"]
        self._path, self._meta_path = list(sys.path), list(sys.meta_path)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Use the sandbox's modules and settings inside the `with`, and the usual ones after it."""
        added = refusals.ENVIRONMENT.keys() - os.environ.keys() if self._has_tests else set()
        os.environ.update({name: refusals.ENVIRONMENT[name] for name in added})
        wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        self._swap()
        try:
            yield
        finally:
            self._swap()
            sys.dont_write_bytecode = wrote_bytecode
            for name in added:
                os.environ.pop(name, None)

    def _swap(self) -> None:
        """Exchange the modules and paths that this object keeps with those in `sys`."""
        # Searching every module is slow, and only a sandbox with tests can have local packages.
        candidates = list(sys.modules) if self._has_tests else self._names & sys.modules.keys()
        names = [name for name in candidates if name.partition(".")[0] in self._names]
        taken = {name: sys.modules.pop(name) for name in names if not _is_installed(name)}
        sys.modules.update(self._modules)
        self._modules = taken
        self._main, sys.modules["__main__"] = sys.modules["__main__"], self._main
        self._path, sys.path = sys.path, self._path
        self._meta_path, sys.meta_path = sys.meta_path, self._meta_path


def _is_installed(name: str) -> bool:
    """Whether a module is installed. A student's `src/numpy/` must not make us unload NumPy."""
    folders = [Path(folder) for folder in sys.path if folder.endswith("-packages")]
    return any(is_loaded_from(sys.modules[name], folder) for folder in folders)


class _ClientForPlots(InProcessClient):
    """Gives each call its own limits, because a plot calls the student's code many times."""

    def perform(self, request: Request) -> Reply:
        if Scratch.current is self._scratch:
            # This request comes from a callback, inside an outer call whose limits still apply.
            return self._runtime.perform(request)
        self._watchdog.reset()
        return super().perform(request)


class _SessionForPlots(Session):
    """Lets a plot go on after one call has failed."""

    def request(self, operation: str, target: Any, label: str, /, *args: Any, **kwargs: Any) -> Any:
        self.final_failure = None
        return super().request(operation, target, label, *args, **kwargs)


def load(folder: Path, source: Source) -> Student:
    """Return a `student` object for drawing plots, which gets more CPU time than a check."""
    assignment = read_assignment(folder)
    plan = LoadPlan.of(assignment, source.code, source.filename, source.cells)
    limits = replace(
        assignment.limits, cpu_seconds=_CPU_LIMITS_FOR_A_PLOT * assignment.limits.cpu_seconds
    )
    client = _ClientForPlots(plan, folder / assignment.filename, Watchdog(limits))
    client.start_or_explain(source.filename)
    session = _SessionForPlots(client, assignment, plan.program.parameters)
    CURRENT.set(session)
    return session.student
