"""An assignment's checks, which are collected once and then run as often as needed.

This process collects those that it judges itself. The rest, which run beside the student's code,
are listed by a sandbox that holds the reference, so that no student has a say in the list.
"""

import importlib
import sys
from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from autograder.course.folder import HANDOUT_FILE, PICTURE_FILE, VISIBLE_FILE, Materials
from autograder.files import write_tree
from autograder.model.assignment import FIXTURES_FILE
from autograder.model.errors import KitError
from autograder.runner.diagnosis import read_probes
from autograder.runner.judging import (
    Check,
    Fixtures,
    ListedTest,
    checks_from,
    describe_test,
    list_tests,
    quiet_options,
)
from autograder.runner.limits import Interrupted
from autograder.runner.load_plan import Client, LoadPlan
from autograder.runner.messages import PytestFiles
from autograder.runner.scratch import MAX_MIB
from autograder.source.check_files import beside_paths, part_for_outside
from autograder.source.statements import SUBMISSION

_listings: dict[tuple[str, bool], list[ListedTest]] = {}
"""The reference's tests, by the digest of the materials. A worker may open many `Suite`s."""


class Suite:
    """A pytest plugin that hands itself to `use`, in place of pytest's own loop."""

    def __init__(self, materials: Materials, folder: Path, use: Callable[["Suite"], None]) -> None:
        self.materials = materials
        self.assignment = materials.assignment
        self.folder = folder
        self.has_hidden_checks = bool(materials.hidden_checks)
        self.in_order: list[Check] = []
        """Every check, in the order in which pytest would run them. See `list_checks`."""
        self.checks: dict[str, list[Check]] = {}
        """The same checks, by task."""
        self._use = use
        self._problems: list[str] = []
        self._files = materials.files_beside_student(hidden=True)
        self._paths = self._check_paths(hidden=True)
        self._beside = beside_paths(self.assignment, self._paths, self._files)
        self._items: dict[str, pytest.Item] = {}

    def _check_paths(self, hidden: bool) -> tuple[str, ...]:
        files = self.materials.visible_checks | (self.materials.hidden_checks if hidden else {})
        listed = [path for path in self.assignment.tests if path in files]
        return tuple(dict.fromkeys([*listed, *files]))

    def files(self, hidden: bool) -> PytestFiles:
        """Return the files for a sandbox that runs tests. It has the data files already."""
        return self._all_files if hidden else self._visible_files

    @cached_property
    def _all_files(self) -> PytestFiles:
        return self._for_sandbox(hidden=True)

    @cached_property
    def _visible_files(self) -> PytestFiles:
        return self._for_sandbox(hidden=False)

    def _for_sandbox(self, hidden: bool) -> PytestFiles:
        public = self.materials.public
        contents = {
            path: content
            for path, content in self.materials.files_beside_student(hidden).items()
            if path.endswith(".py") or content is not public.get(path)
        }
        contents.pop(HANDOUT_FILE, None)
        return PytestFiles(contents, self._check_paths(hidden))

    def open(self) -> None:
        """Collect the checks and call `use`. Raises `KitError` if they cannot be collected."""
        outside = {path: self._files[path] for path in self._paths if path not in self._beside}
        for path in self._beside:
            if part := part_for_outside(self.assignment, path, self._files):
                outside[path] = part
        # The folder has no reference, which a check could import and grade by mistake.
        if not self.folder.exists():
            write_tree(self.folder, {**self._files, **outside, "pytest.ini": b""})
        if not outside and self._beside:
            self._take([])
            self._use(self)
            return
        files = [str(self.folder / path) for path in outside]
        arguments = files or [f"--ignore-glob={self.folder}/*", str(self.folder)]
        self._stopped: BaseException | None = KitError("pytest could not start.")
        options = [*quiet_options(), "-pno:logging", "-pno:warnings"]
        if self._beside:
            # A conftest.py may import the student's module, which is only in the sandbox.
            options.append("--noconftest")
        pytest.main([*arguments, *options], [self, Fixtures()])
        if self._stopped:
            raise self._stopped

    def pytest_collection(self, session: pytest.Session) -> None:
        sys.path.insert(0, str(self.folder))
        if FIXTURES_FILE in self.assignment.helpers:
            try:
                module = importlib.import_module(Path(FIXTURES_FILE).stem)
                session.config.pluginmanager.register(module, FIXTURES_FILE)
            except Exception as error:
                self._problems.append(f"{FIXTURES_FILE}: {error!r}")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._problems.append(str(report.longrepr).replace(f"{self.folder}/", ""))

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        try:
            self._take(session.items)
            self._use(self)
            self._stopped = None
        except BaseException as error:
            self._stopped = error
        return True

    def _take(self, items: list[pytest.Item]) -> None:
        if self._problems:
            raise self._unloadable("\n".join(self._problems))
        for item in items:
            is_mixed = item.nodeid.partition("::")[0] in self._beside
            if not is_mixed or "student" in getattr(item, "fixturenames", ()):
                self._items[item.nodeid] = item
        if str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))
        try:
            self.probes = read_probes(self.folder)
            has_picture = (self.folder / PICTURE_FILE).exists()
            self.picture: Any = importlib.import_module("picture").picture if has_picture else None
        except Exception as error:
            raise self._unloadable(repr(error)) from None

    def _unloadable(self, cause: str) -> KitError:
        return KitError(f"The checks of {self.assignment.name} cannot be loaded: {cause}")

    def list_checks(self, new_sandbox: Callable[[LoadPlan], Client]) -> None:
        """Fill in `checks` and `in_order`, unless that has been done."""
        if self.checks:
            return
        tests = {test.id: test for test in self._listed(new_sandbox, hidden=True)}
        tests |= {name: describe_test(item) for name, item in self._items.items()}
        in_order = list(tests.values())
        if self._items:
            in_order.sort(key=lambda test: self._paths.index(_path_of(test)))
        visible_files, hidden_files = self.materials.visible_checks, self.materials.hidden_checks
        hidden = {test.id for test in in_order if _path_of(test) in hidden_files}
        if visible_files.keys() & hidden_files.keys():
            hidden -= {test.id for test in self._listed(new_sandbox, hidden=False)}
        try:
            self.in_order = checks_from(in_order, self.assignment, self._items, frozenset(hidden))
        except pytest.UsageError as error:
            raise self._unloadable(str(error)) from None
        checks = {
            task.name: [check for check in self.in_order if check.task == task.name]
            for task in self.assignment.tasks
        }
        bare = [task for task, found in checks.items() if not found]
        if bare and not self.materials.visible_only:
            raise KitError(
                f"assignments/{self.assignment.name}/{VISIBLE_FILE}: the task {bare[0]} has no "
                f'check. Add one, marked @pytest.mark.task("{bare[0]}"), '
                "or name one in its `checks`."
            )
        self.checks = checks

    def _listed(self, new_sandbox: Callable[[LoadPlan], Client], hidden: bool) -> list[ListedTest]:
        """List the tests that run beside the code, as pytest collects them with the reference."""
        if not self._beside:
            return []
        materials, files = self.materials, self.files(hidden)
        if (key := (materials.digest, hidden and not materials.visible_only)) in _listings:
            return _listings[key]
        if sum(map(len, files.contents.values())) > MAX_MIB * 2**20:
            raise self._unloadable(
                f"the files in solutions/{self.assignment.name} take more than {MAX_MIB} MiB, and "
                "each sandbox needs a copy. Remove those that no test reads."
            )
        plan = LoadPlan.of(
            self.assignment, materials.reference, SUBMISSION, materials.reference_cells
        )
        plan.tests = files._replace(paths=tuple(p for p in files.paths if p in self._beside))
        try:
            with closing(new_sandbox(plan)) as sandbox:
                tests, problems = list_tests(sandbox)
        except Interrupted as stop:
            raise self._unloadable(f"importing them {stop}.") from None
        if problems:
            said = (f"{path}: {problem}" if path else problem for path, problem in problems.items())
            raise self._unloadable("\n".join(said))
        _listings[key] = tests
        return tests


def _path_of(test: ListedTest) -> str:
    return test.id.partition("::")[0]
