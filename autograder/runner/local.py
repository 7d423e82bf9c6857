"""Runs code in this very process, so that debuggers work. Only honest code is held back here."""

import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, TypeVar

from autograder.model.assignment import read_assignment
from autograder.model.code import Source
from autograder.runner import refusals, seeding, watchdog
from autograder.runner.import_stubs import apply_import_rules
from autograder.runner.limits import Interrupted, out_of_space
from autograder.runner.load_plan import SECONDS_TO_START, Client, LoadPlan
from autograder.runner.messages import LoadRequest, Notes, Progress, PytestFiles, Reply, Request
from autograder.runner.plain_data import Handle, plain
from autograder.runner.proxy import CURRENT, Session, Student, TwoSandboxes
from autograder.runner.runtime import Runtime
from autograder.runner.scratch import Scratch, is_loaded_from
from autograder.source.check_files import module_paths

T = TypeVar("T")
_PLOT_ALLOWANCE = 5


class Unloadable(Exception):
    """The student's file cannot be run at all. The message says why, and what to do."""


class AnyRuntime(Protocol):
    """A `Runtime`, or something that wraps one, as the search does."""

    def load(self, request: LoadRequest, progress: Progress) -> Notes: ...

    def perform(self, request: Request) -> Reply: ...

    def keep(self, value: Any) -> Handle: ...


class InProcessClient(Client):
    """Runs code as a sandbox would: in a scratch folder, with the same limits and refusals."""

    def __init__(
        self,
        plan: LoadPlan,
        path: Path,
        watchdog: watchdog.Watchdog,
        new_runtime: Callable[[], AnyRuntime] = Runtime,
    ) -> None:
        """The assignment's data lies beside `path`. Raises `Interrupted` if loading is hopeless."""
        super().__init__(plan)
        self._watchdog = watchdog
        self._new_runtime = new_runtime
        self._data_folder = path.parent.resolve()
        self._remove_scratch: Callable[[], object] = lambda: None
        self._is_loaded = False
        refusals.install()
        apply_import_rules()
        seeding.seed_the_unseeded()
        self.start()

    @property
    def cpu_seconds(self) -> float:
        return time.process_time()

    @property
    def is_loaded(self) -> bool:
        return self._is_loaded

    def close(self) -> None:
        """Remove the scratch folder, which otherwise goes with this object or the process."""
        self._remove_scratch()

    def lend(self, value: Any) -> Handle:
        """Let a check pass any object, such as a function, since the code runs beside it."""
        return self._runtime.keep(value)

    def _restart_limits(self) -> None:
        self._watchdog.reset()

    def _load(self, request: LoadRequest) -> Notes:
        self.close()
        self._scratch = Scratch.create(self._data_folder, request.assignment.data)
        self._remove_scratch = weakref.finalize(self, _remove, self._scratch, os.getpid())
        self._imports = _OwnImports(request, self._scratch.folder)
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
        """A batch shares the limits of one check."""
        if Scratch.current is self._scratch:
            # This comes from a check's callback, within a request that is already being watched.
            yield from map(self._answer, requests)
            return
        if requests[0].first or len(requests) > 1:
            self._watchdog.reset()
            if self.plan.tests is None:
                self._scratch.make_room()
        replies: list[Reply] = []
        try:
            self._run(lambda: replies.extend(map(self._answer, requests)))
        except Interrupted:
            # pytest cannot go on from the middle of a test, so the rest get a new session.
            self._is_loaded = self.plan.tests is None
            yield from replies[: len(requests) - 1]
            raise
        yield from replies

    def _answer(self, request: Request) -> Reply:
        copies = plain(request.arguments, lambda handle: handle)
        return self._runtime.perform(request._replace(arguments=copies))

    def _run(self, work: Callable[[], T]) -> T:
        try:
            with self._scratch.in_use(), self._imports.in_use():
                return self._watchdog.run(work)
        finally:
            self._check_space()

    def _check_space(self) -> None:
        if self._scratch.has_overflowed():
            raise out_of_space()


class InProcessSandboxes(TwoSandboxes):
    """A sandbox for calls and one for tests, both in this process. Each starts when needed."""

    def __init__(
        self, plan: LoadPlan, tests: PytestFiles, start: Callable[[LoadPlan], InProcessClient]
    ) -> None:
        self.for_calls = cache(lambda: start(plan))
        self.for_tests = cache(lambda: start(plan.with_tests(tests)))
        super().__init__(self.for_calls, self.for_tests)

    def lend(self, value: Any) -> Handle:
        return self.for_calls().lend(value)


def _remove(scratch: Scratch, owner: int) -> None:
    # A forked process has copies of its parent's objects, but the folders are still the parent's.
    if os.getpid() == owner:
        scratch.remove()


class _OwnImports:
    """Gives one in-process sandbox its own modules, import path and settings, while it runs.

    This process may hold other modules of the same names: its own copy of a helper, or those of
    another version of the student's code.
    """

    def __init__(self, request: LoadRequest, folder: Path) -> None:
        assignment, tests = request.assignment, request.tests
        paths = [assignment.filename, *module_paths(assignment), *assignment.helpers]
        paths += [path for path in (tests.contents if tests else ()) if path.endswith(".py")]
        parts = {part.removesuffix(".py") for path in paths for part in path.split("/")}
        self._names = {assignment.name, *(parts - sys.stdlib_module_names - {"autograder"})}
        if assignment.notebook:
            self._names.add("__main__")
        self._folder = folder
        self._has_packages = tests is not None
        self._environment = refusals.ENVIRONMENT if tests else {}
        self._modules: dict[str, ModuleType] = {}
        self._path, self._meta_path = list(sys.path), list(sys.meta_path)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        outer = self._take_modules()
        sys.modules.update(self._modules)
        if "__main__" in outer:
            sys.modules.setdefault("__main__", outer["__main__"])
        settings = sys.path, sys.meta_path, sys.dont_write_bytecode
        sys.path, sys.meta_path, sys.dont_write_bytecode = self._path, self._meta_path, True
        added = self._environment.keys() - os.environ.keys() if self._environment else ()
        os.environ.update({name: self._environment[name] for name in added})
        try:
            yield
        finally:
            for name in added:
                os.environ.pop(name, None)
            self._path, self._meta_path = sys.path, sys.meta_path
            sys.path, sys.meta_path, sys.dont_write_bytecode = settings
            self._modules = self._take_modules()
            sys.modules.update(outer)

    def _take_modules(self) -> dict[str, ModuleType]:
        """Take out of `sys.modules` the modules that have one of the sandbox's names."""
        if self._has_packages:
            names = [name for name in sys.modules if name.partition(".")[0] in self._names]
        else:
            names = [name for name in self._names if name in sys.modules]
        # A folder such as `src/numpy/` must not make us unload the installed package.
        return {name: sys.modules.pop(name) for name in names if not _is_installed(name)}


def _is_installed(name: str) -> bool:
    module = sys.modules[name]
    folders = [Path(folder) for folder in sys.path if folder.endswith("-packages")]
    return name != "__main__" and any(is_loaded_from(module, folder) for folder in folders)


class _PerCall(InProcessClient):
    """Gives each call its own limits, for plots that make a great many."""

    def perform(self, request: Request) -> Reply:
        self._watchdog.reset()
        return super().perform(request)


def start_sandbox(sandbox: Callable[[], InProcessClient], filename: str) -> InProcessClient:
    try:
        return sandbox()
    except Interrupted as stop:
        raise Unloadable(
            f"Loading {filename} {stop}. Move top-level code under `if __name__ == '__main__':`."
        ) from None


def load(folder: Path, source: Source) -> Student:
    """Return the student's code as checks get it, with room for the longer runs of a plot."""
    assignment = read_assignment(folder)
    plan = LoadPlan.of(assignment, source.code, source.filename, source.cells)
    limits = replace(assignment.limits, cpu_seconds=_PLOT_ALLOWANCE * assignment.limits.cpu_seconds)
    path = folder / assignment.filename
    sandbox = start_sandbox(
        lambda: _PerCall(plan, path, watchdog.Watchdog(limits)), source.filename
    )
    CURRENT.set(session := _Forgetful(sandbox, assignment, plan.program.parameters))
    return session.student


class _Forgetful(Session):
    """Lets a plot go on after one call has failed, and keeps no history."""

    def request(self, operation: str, target: Any, label: str, /, *args: Any, **kwargs: Any) -> Any:
        self.fatal = None
        self.calls.clear()
        return super().request(operation, target, label, *args, **kwargs)
