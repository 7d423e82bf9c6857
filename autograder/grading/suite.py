"""An assignment's checks, which are collected once and then run as often as needed.

The worker itself collects the `student` checks. Ordinary tests, which run beside the student's
code, are listed by a sandbox that holds the reference, so that no student can change the list.
"""

import importlib
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from _pytest.config import _prepareconfig

from autograder.course.folder import HANDOUT_FILE, PICTURE_FILE, VISIBLE_FILE, Materials
from autograder.files import write_tree
from autograder.grading.stand_ins import given_functions
from autograder.model.assignment import FIXTURES_FILE, Task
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
    start_session,
)
from autograder.runner.limits import Interrupted, Watchdog
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient
from autograder.runner.messages import PytestFiles
from autograder.runner.proxy import Session, TwoSandboxes
from autograder.runner.scratch import MAX_MIB, take_modules_from
from autograder.sandbox.guards import GuardChoice
from autograder.sandbox.remote import SandboxClient
from autograder.source.check_files import sandbox_test_paths, without_sandbox_tests
from autograder.source.statements import SUBMISSION, compile_program

_listings: dict[bool, list[ListedTest]] = {}
"""Caches `Suite._ordinary_tests`, since a worker that cannot fork makes many `Suite`s."""


class Suite:
    """All that a worker prepares for marking a class. Raises `KitError` if a check is unusable."""

    def __init__(self, materials: Materials, folder: Path, guards: GuardChoice) -> None:
        self.materials = materials
        self.assignment = materials.assignment
        self.digest = materials.digest
        self.given_functions = compile_program(given_functions(materials), "<our version>")
        self.folder = folder
        """The folder that holds the checks. It lacks the reference, so no check can import that."""
        self.all_files = _files_for_a_sandbox(materials, hidden=True)
        self.visible_files = _files_for_a_sandbox(materials, hidden=False)
        self._data_folder = guards.data_folder
        self._import_settings = list(sys.path), list(sys.meta_path)
        self._config: pytest.Config | None = None
        files = materials.files_beside_student(hidden=True)
        self._ordinary_paths = sandbox_test_paths(self.assignment, self.all_files.paths, files)
        """The paths of the files that hold ordinary tests."""
        paths = self._write_folder(files)
        try:
            items = self._collect_here(paths)
            self.probes = read_probes(folder)
            has_picture = (folder / PICTURE_FILE).exists()
            self.picture: Any = importlib.import_module("picture").picture if has_picture else None
        except KitError:
            raise
        except (Exception, SystemExit) as error:
            raise self._unloadable(repr(error)) from None
        self.spawner = guards.spawner
        self.checks = self._all_checks(items)
        """Every check, in the order in which pytest would run them."""

    def close(self) -> None:
        """Unload the checks' modules, so that no state in them reaches the next submission."""
        if self._config:
            self._config._ensure_unconfigure()
        sys.path[:], sys.meta_path[:] = self._import_settings
        take_modules_from(self.folder)

    def checks_of(self, task: Task) -> list[Check]:
        return [check for check in self.checks if check.task == task.name]

    def unconfined_session(self, code: str, cpu_seconds: float | None = None) -> Session:
        """Load the instructor's own `code` in this process, just as a student's machine would."""
        assignment, limits = self.assignment, self.assignment.limits
        if cpu_seconds and cpu_seconds < limits.cpu_seconds:
            limits = replace(limits, cpu_seconds=cpu_seconds)
        plan = LoadPlan.of(assignment, code, assignment.filename, self.materials.reference_cells)
        path = self._data_folder / assignment.filename
        calls = InProcessClient(plan, path, Watchdog(limits))
        tests = InProcessClient(plan.with_tests(self.all_files), path, Watchdog(limits))
        return Session(TwoSandboxes(calls, tests), assignment, plan.program.parameters)

    def _write_folder(self, files: dict[str, bytes]) -> list[str]:
        """Write the checks to `folder`, and return the paths of the files with `student` checks."""
        paths = [path for path in self.all_files.paths if path not in self._ordinary_paths]
        to_collect = {path: files[path] for path in paths}
        for path in self._ordinary_paths:
            # Of a file with both kinds of test, the worker imports only the `student` checks.
            if part := without_sandbox_tests(self.assignment, path, files):
                to_collect[path] = part
        if not self.folder.exists():
            write_tree(self.folder, {**files, **to_collect, "pytest.ini": b""})
        return list(to_collect)

    def _collect_here(self, paths: list[str]) -> dict[str, pytest.Item]:
        """Have pytest collect these files, and return their `student` checks, by id."""
        if not paths:
            sys.path.append(str(self.folder))
            return {}
        arguments = [str(self.folder / path) for path in paths]
        arguments += [*quiet_options(), "-pno:logging", "-pno:warnings"]
        if self._ordinary_paths:
            # A conftest.py may import the student's module, which is only in the sandbox.
            arguments.append("--noconftest")

        config = self._config = _prepareconfig(arguments, [self, Fixtures()])
        session = start_session(config)
        sys.path.insert(0, str(self.folder))
        if FIXTURES_FILE in self.assignment.helpers:
            module = importlib.import_module(Path(FIXTURES_FILE).stem)
            config.pluginmanager.register(module, FIXTURES_FILE)
        config.hook.pytest_collection(session=session)
        items = {}
        for item in session.items:
            uses_student = "student" in getattr(item, "fixturenames", ())
            if uses_student or _path_of(item.nodeid) not in self._ordinary_paths:
                items[item.nodeid] = item
        return items

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """pytest calls this hook for each file and class that it has tried to collect."""
        if not report.passed:
            text = str(report.longrepr).replace(f"{self.folder}/", "")
            # For a syntax error, pytest lists its own frames before the file and the line.
            start = max(text.find("\nE     File "), 0)
            raise self._unloadable(text[start:])

    def _all_checks(self, items: dict[str, pytest.Item]) -> list[Check]:
        """Join the checks that were collected here with those that a sandbox lists."""
        visible_paths, hidden_paths = self.materials.visible_checks, self.materials.hidden_checks
        by_id = {test.id: test for test in self._ordinary_tests(hidden=True)}
        by_id |= {test_id: describe_test(item) for test_id, item in items.items()}
        tests = list(by_id.values())
        if items:
            tests.sort(key=lambda test: self.all_files.paths.index(_path_of(test.id)))
        hidden = {test_id for test_id in by_id if _path_of(test_id) in hidden_paths}
        # A private file may replace a public one. Then only the tests that it adds are hidden.
        if visible_paths.keys() & hidden_paths.keys():
            hidden -= {test.id for test in self._ordinary_tests(hidden=False)}
        try:
            checks = checks_from(tests, self.assignment, items, frozenset(hidden))
        except pytest.UsageError as error:
            raise self._unloadable(str(error)) from None

        checked = {check.task for check in checks}
        for task in self.assignment.tasks:
            if task.name not in checked and not self.materials.visible_only:
                raise KitError(
                    f"assignments/{self.assignment.name}/{VISIBLE_FILE}: the task {task.name} has "
                    f'no check. Add one, marked @pytest.mark.task("{task.name}"), '
                    "or name one in its `checks`."
                )
        return checks

    def _ordinary_tests(self, *, hidden: bool) -> list[ListedTest]:
        """Have a sandbox with the reference list the ordinary tests, and hidden ones if asked."""
        if not self._ordinary_paths:
            return []
        if hidden in _listings:
            return _listings[hidden]
        materials = self.materials
        files = self.all_files if hidden else self.visible_files
        if sum(map(len, files.contents.values())) > MAX_MIB * 2**20:
            raise self._unloadable(
                f"the files in solutions/{self.assignment.name} take more than {MAX_MIB} MiB, and "
                "each sandbox needs a copy. Remove those that no test reads."
            )

        plan = LoadPlan.of(
            self.assignment, materials.reference, SUBMISSION, materials.reference_cells
        )
        paths = tuple(path for path in files.paths if path in self._ordinary_paths)
        plan.tests = files._replace(paths=paths)
        try:
            with closing(SandboxClient(self.spawner, plan)) as sandbox:
                tests, problems = list_tests(sandbox)
        except Interrupted as stop:
            raise self._unloadable(f"importing them {stop}.") from None
        if problems:
            lines = (f"{path}: {text}" if path else text for path, text in problems.items())
            raise self._unloadable("\n".join(lines))
        _listings[hidden] = tests
        return tests

    def _unloadable(self, cause: str) -> KitError:
        return KitError(f"The checks of {self.assignment.name} cannot be loaded: {cause}")


def _files_for_a_sandbox(materials: Materials, hidden: bool) -> PytestFiles:
    """Return the files that a sandbox needs to run tests, except the public data that it has."""
    contents = {
        path: content
        for path, content in materials.files_beside_student(hidden).items()
        if path.endswith(".py") or content is not materials.public.get(path)
    }
    contents.pop(HANDOUT_FILE, None)
    checks = materials.visible_checks | (materials.hidden_checks if hidden else {})
    listed_first = [path for path in materials.assignment.tests if path in checks]
    return PytestFiles(contents, tuple(dict.fromkeys([*listed_first, *checks])))


def _path_of(test_id: str) -> str:
    return test_id.partition("::")[0]
