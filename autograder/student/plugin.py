"""The pytest plugin on the student's machine.

pytest finds the checks and applies its options, such as `-k` and `-x`. A `HomeRun` then runs each
check in the way that the grader does, and gives the report.
"""

import importlib
import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

import pytest

from autograder.model.assignment import FIXTURES_FILE, SPEC_FILE
from autograder.runner.judging import Check, Fixtures, ListedTest, describe_test
from autograder.student.home import FRONT_END, NO_SCORE, CheckFiles, FrontEnd, HomeRun
from autograder.student.report import Report, Terminal
from autograder.student.work import Unreadable


def pytest_addoption(parser: pytest.Parser) -> None:
    try:
        parser.addoption("--task", help="Check only this task, and those that it builds on.")
    except ValueError:
        # A second assignment has already added --task. Refuse, since their modules may clash.
        raise pytest.UsageError("Run pytest inside the folder of one assignment.") from None
    parser.addoption("--file", type=Path, help="Check this file in place of the usual one.")
    parser.addoption("--details", action="store_true", help="Show the whole call and variables.")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(VisibleChecks(config))
    config.pluginmanager.register(Fixtures())
    # pytest's debugger reads these options, but grade.py leaves out the plugin that sets them.
    vars(config.option).setdefault("color", "auto")
    vars(config.option).setdefault("code_highlight", "yes")
    # With no terminal to type in, a breakpoint() would wait for ever.
    if not os.isatty(1):
        os.environ["PYTHONBREAKPOINT"] = "0"


class _OrdinaryFile(pytest.File):
    """A file of ordinary tests. We do not import it: the sandbox does, and lists its tests."""

    list_tests: Callable[[], list[ListedTest]]

    def collect(self) -> Iterator[pytest.Item]:
        for test in self.list_tests():
            item = _OrdinaryTest.from_parent(self, name=test.id.partition("::")[2])
            item.test = test
            yield item


class _OrdinaryTest(pytest.Item):
    """Stands for a test in the sandbox, so that pytest can select it and count it."""

    test: ListedTest

    def runtest(self) -> None:
        raise NotImplementedError("`VisibleChecks` has the sandbox run this test.")


class VisibleChecks:
    """pytest's hooks, which run one assignment's checks and then show the report."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._files: CheckFiles | None = None
        self._run: HomeRun | None = None
        self._checks: dict[pytest.Item, Check] = {}
        self._checks_started = 0
        self._has_own_tests = False
        self._unreadable: Unreadable | None = None
        self._interrupted = False
        self._has_deselected = False
        self._debugger: Any = None
        self._traceback: TracebackType | None = None
        """Where the latest check raised. `--pdb` opens the debugger there."""
        # pytest is not capturing yet, so this is the student's real terminal.
        self._stderr = os.dup(2)

    def _load(self) -> HomeRun | None:
        """Load the student's work, on the first call only. Returns None if it is unreadable."""
        if self._files and not (self._run or self._unreadable):
            try:
                self._run = HomeRun(self._files, self._config.option.file, self._stderr)
            except Unreadable as error:
                self._unreadable = error
        return self._run

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> Any:
        """Keep pytest from importing a file of ordinary tests, which belongs in the sandbox."""
        folders = [folder for folder in module_path.parents if (folder / SPEC_FILE).is_file()]
        if folders and not self._files:
            self._files = self._open_assignment(folders[0])
        path = self._path_in_assignment(module_path)
        if not (self._files and path in self._files.ordinary):
            return None
        file = _OrdinaryFile.from_parent(parent, path=module_path)
        file.list_tests = partial(self._tests_in, path)
        return file

    def _tests_in(self, path: str) -> list[ListedTest]:
        run = self._load()
        return run.tests_in(path) if run else []

    def _open_assignment(self, folder: Path) -> CheckFiles:
        """Read the assignment's folder, and let its checks import its modules and fixtures."""
        files = CheckFiles(folder)
        sys.path.insert(0, str(folder))
        has_student_fixture_checks = files.ordinary != files.paths
        if has_student_fixture_checks and FIXTURES_FILE in files.assignment.helpers:
            fixtures = importlib.import_module(Path(FIXTURES_FILE).stem)
            self._config.pluginmanager.register(fixtures, FIXTURES_FILE)
        return files

    def _path_in_assignment(self, file: Path) -> str:
        """Return a file's path inside the assignment's folder, or "" if it is elsewhere."""
        if self._files and file.is_relative_to(self._files.folder):
            return file.relative_to(self._files.folder).as_posix()
        return ""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Keep the checks of the tasks that the student asked for, in the order of the tasks."""
        tests, items_by_id = [], {}
        for item in items:
            path = self._path_in_assignment(item.path)
            if self._files and path in self._files.paths:
                # The path in an id is relative to the assignment's folder, wherever pytest started.
                test_id = f"{path}::{item.nodeid.partition('::')[2]}"
                test = item.test if isinstance(item, _OrdinaryTest) else describe_test(item)
                tests.append(test._replace(id=test_id))
                items_by_id[test_id] = item
        if not tests:
            # Any other tests are the student's own, which pytest reports in its usual way.
            return
        self._has_own_tests = len(tests) < len(items)
        if run := self._load():
            collected = {k: v for k, v in items_by_id.items() if not isinstance(v, _OrdinaryTest)}
            checks = run.choose(tests, collected, self._config.option.task, self._is_filtered())
            self._checks = {items_by_id[check.id]: check for check in checks}
        items[:] = self._checks

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._has_deselected |= bool(items)

    def _is_filtered(self) -> bool:
        """Whether the student chose only some checks, with `-k` or by naming files or tests."""
        assert self._files is not None
        named = {Path(self._config.invocation_params.dir, a).resolve() for a in self._config.args}
        files = [(self._files.folder / path).resolve() for path in self._files.paths]
        return self._has_deselected or any(named.isdisjoint([f, *f.parents]) for f in files)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """Run a check ourselves, instead of letting pytest run it, and tell pytest the result."""
        if item not in self._checks or self._config.option.setuponly:
            return None
        self._checks_started += 1
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        capture: Any = self._config.pluginmanager.getplugin("capturemanager")
        with capture.item_capture("call", item) if capture else nullcontext():
            run = partial(self._run_check, self._checks[item])
            call = pytest.CallInfo.from_call(run, "call", reraise=(KeyboardInterrupt, Exception))
        if self._debugger and self._debugger.quitting:
            pytest.exit("You left the debugger.")
        report = pytest.TestReport.from_item_and_call(item, call)
        item.ihook.pytest_runtest_logreport(report=report)
        if report.failed:
            item.ihook.pytest_exception_interact(node=item, call=call, report=report)
        return True

    def _run_check(self, check: Check) -> None:
        assert self._run is not None
        if reason := self._run.reason_to_skip(check):
            pytest.skip(reason)
        self._traceback = None
        if failure := self._run.failure(check):
            failed = pytest.fail.Exception(failure.detail.problem, pytrace=False)
            raise failed.with_traceback(self._traceback)

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self) -> Generator[None, object, object]:
        """Keep a failed check's traceback for `--pdb`, since `CheckRunner` drops it."""
        try:
            return (yield)
        except BaseException as error:
            if self._config.option.usepdb:
                self._traceback = error.__traceback__
            raise

    def pytest_enter_pdb(self, pdb: Any) -> None:
        self._debugger = pdb

    def pytest_keyboard_interrupt(self) -> None:
        self._interrupted = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Show why a file of checks did not load, when pytest's own output is switched off."""
        if report.failed and not self._config.pluginmanager.has_plugin("terminalreporter"):
            os.write(self._stderr, f"The checks could not be loaded:\n{report.longrepr}\n".encode())

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Give the report, and set the exit status."""
        option = self._config.option
        if not (self._run or self._unreadable) or option.collectonly or option.setuponly:
            return
        if reporter := self._config.pluginmanager.getplugin("terminalreporter"):
            print("\n")
            # The report takes the place of pytest's tracebacks, unless the student asks for those.
            if option.tbstyle == "auto":
                option.tbstyle = "no"
                vars(reporter)["reportchars"] = ""
        front_end = FRONT_END.get() or FrontEnd(Terminal(details=option.details).show)
        if self._unreadable:
            front_end.show(Report(self._unreadable.filename, self._unreadable.finding))
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        elif self._interrupted:
            print(NO_SCORE)
        elif self._run and self._run.tasks:
            self._run.stopped_early = self._checks_started < len(self._checks)
            self._run.give_report(front_end)
            # A forbidden name fails the run, even if every check passed.
            if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
                session.exitstatus = 1 if self._run.breaches else 0
        if self._has_own_tests:
            print("\nYour own tests were not run. To run them, give pytest only their files.")
