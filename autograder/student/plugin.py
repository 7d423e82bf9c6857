"""The pytest plugin on the student's machine: the `student` fixture and the report."""

import os
import sys
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pytest

from autograder.model.assignment import (
    VISIBLE_FILES,
    Task,
    read_assignment,
)
from autograder.model.results import TaskResult, Verdict
from autograder.model.text import printable
from autograder.runner.bridge.ambient import Ambient
from autograder.runner.failures import Failure
from autograder.runner.fixtures import prepare_checks
from autograder.runner.judging import MARKER, Check, check_of, failure_of, task_result
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient, Unloadable, start_sandbox
from autograder.runner.proxy import Session
from autograder.runner.watchdog import Watchdog
from autograder.source.forbidden import Breach, find_breach, with_breach
from autograder.source.statements import compile_program
from autograder.student.home import CheckedWork, report_on, report_unreadable
from autograder.student.work import Unreadable, read_work


def pytest_addoption(parser: pytest.Parser) -> None:
    try:
        parser.addoption("--task", help="Check only this task, and those that it builds on.")
    except ValueError:
        # Another assignment has added it, and their modules have the same names.
        raise pytest.UsageError("Run pytest inside the folder of one assignment.") from None
    parser.addoption("--file", type=Path, help="Check this file in place of the usual one.")
    parser.addoption("--details", action="store_true", help="Show the whole call and variables.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", MARKER)
    config.pluginmanager.register(VisibleChecks(config))
    # The report takes the place of pytest's tracebacks, unless the student asks for those.
    if config.getoption("tbstyle", "") == "auto":
        config.option.tbstyle = "no"
    # pytest's debugger reads these, but grade.py leaves out the plugin that sets them.
    for name, default in {"color": "auto", "code_highlight": "yes"}.items():
        vars(config.option).setdefault(name, default)
    if not os.isatty(1):
        os.environ["PYTHONBREAKPOINT"] = "0"


class VisibleChecks:
    """Runs the checks of one assignment on the student's file, and reports on them."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._checks: dict[pytest.Item, Check] = {}
        self._outcomes: dict[pytest.Item, Failure | None] = {}
        self._tasks: list[Task] = []
        self._all_hidden: list[Task] = []
        self._unloadable = Exception()
        self._interrupted = False
        self._debugger: Any = None
        # pytest is not capturing yet, so this is the student's real terminal.
        self._terminal = os.dup(2)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if collector.path.match(VISIBLE_FILES):
            self._prepare(collector.path.parent)

    def _prepare(self, folder: Path) -> None:
        if not hasattr(self, "_folder"):
            self._folder, self._assignment = folder, read_assignment(folder)
            prepare_checks(self._config, self._assignment, folder)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        ours = [i for i in items if i.path.match(VISIBLE_FILES) or i.get_closest_marker("task")]
        if not ours:
            # These are the student's own tests, which pytest reports in its usual way.
            self._config.pluginmanager.unregister(self)
            if self._config.getoption("tbstyle", "") == "no":
                self._config.option.tbstyle = "auto"
            return
        self._prepare(ours[0].path.parent)
        checks = [check_of(item, self._assignment) for item in ours]
        self._tasks = self._wanted()
        self._checks = {c.item: c for t in self._tasks for c in checks if c.task == t.name}
        items[:] = self._checks
        if not self._config.option.keyword:
            self._all_hidden = [t for t in self._tasks if all(c.task != t.name for c in checks)]

    @cached_property
    def _breaches(self) -> dict[Task, Breach]:
        tasks = self._tasks if self._loaded else ()
        found = {t: find_breach(self._plan.program.code, self._assignment, t) for t in tasks}
        return {task: breach for task, breach in found.items() if breach}

    def _wanted(self) -> list[Task]:
        tasks, name = self._assignment.tasks, self._config.option.task
        if name is None:
            return list(tasks)
        if name not in (known := [task.name for task in tasks]):
            raise pytest.UsageError(f"There is no task {name}. Choose from: {', '.join(known)}.")
        wanted = self._assignment.task(name)
        return [*self._before(wanted), wanted]

    def _before(self, task: Task) -> list[Task]:
        foundations = self._assignment.foundations(task)
        return [t for t in self._assignment.tasks if t in foundations or t.name in task.only_with]

    @cached_property
    def _loaded(self) -> Session | None:
        path = self._folder / self._assignment.filename
        file = (self._config.option.file or path).resolve()
        # A debugger can stop every thread, the watchdog's too.
        watchdog = Watchdog(self._assignment.limits, None if sys.gettrace() else self._terminal)
        try:
            self._source = read_work(self._assignment, self._folder, self._config.option.file)
            # A debugger can list the code only if it is compiled under its file's own name.
            name = self._source.filename if self._source.cells else str(file)
            self._plan = LoadPlan(self._assignment, compile_program(self._source.code, name), name)
            self._sandbox = start_sandbox(lambda: InProcessClient(self._plan, path, watchdog), file)
        except (Unreadable, Unloadable) as error:
            self._unloadable = error
            return None
        return Session(self._sandbox, self._assignment, self._plan.program.parameters)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._loaded is None:
            pytest.fail(printable(str(self._unloadable)), pytrace=False)
        # Only now has pytest put its own streams in place, which are no change by the check.
        self._loaded.ambient = Ambient()
        task = self._assignment.task(self._checks[item].task)
        if waiting := self._waiting_on(task):
            pytest.skip(f"waiting on {' and '.join(waiting)}")
        if any(failure.verdict is Verdict.OVER_LIMIT for failure in self._failures(task)):
            pytest.skip("an earlier check of this task ran out of time")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        if self._loaded is None:
            return (yield)
        with self._loaded.check():
            return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        # As under the grader, each check has its own fixtures, whatever their scope.
        item.session._setupstate.teardown_exact(None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        outcome = yield
        if self._debugger and self._debugger.quitting:
            pytest.exit("You left the debugger.")
        if (
            self._loaded
            and (call.when == "call" or outcome.failed)
            and not self._outcomes.get(item)
        ):
            error = call.excinfo.value if call.excinfo else None
            self._outcomes[item] = failure = failure_of(error, self._loaded)
            if failure and not outcome.failed:
                outcome.outcome, outcome.longrepr = "failed", failure.detail.problem
        return outcome

    def pytest_enter_pdb(self, pdb: Any) -> None:
        self._debugger = pdb

    def pytest_keyboard_interrupt(self) -> None:
        self._interrupted = True

    def _failures(self, task: Task) -> list[Failure]:
        ran = self._outcomes.items()
        return [found for item, found in ran if found and self._checks[item].task == task.name]

    def _waiting_on(self, task: Task) -> tuple[str, ...]:
        return tuple(earlier.name for earlier in self._before(task) if self._failures(earlier))

    def _result(self, task: Task) -> TaskResult:
        results = [
            check.result(failure, failure.for_student if failure else None)
            if item in self._outcomes
            else check.not_run()
            for item, check in self._checks.items()
            if check.task == task.name
            for failure in [self._outcomes.get(item)]
        ]
        result = task_result(task, results)
        if breach := self._breaches.get(task):
            return with_breach(result, task, breach)
        return replace(result, waiting_on=self._waiting_on(task))

    def _write_report(self, write: Callable[[str], object], colour: bool) -> None:
        if self._interrupted:
            write("Stopped before the checks had finished, so there is no score.\n")
            return
        if self._loaded is None:
            report_unreadable(self._unloadable, write)
            return
        checked = {check.task for check in self._checks.values()}
        tasks = [t for t in self._assignment.tasks if t.name in checked or t in self._breaches]
        work = CheckedWork(
            folder=self._folder,
            assignment=self._assignment,
            source=self._source,
            notes=[*self._source.notes, *self._sandbox.notes],
            session=self._loaded,
            plan=self._plan,
            checks=list(self._checks.values()),
            failures={t: self._failures(t) for t in tasks if not self._waiting_on(t)},
            result_of=self._result,
            tasks=tasks,
            all_hidden=self._all_hidden,
            whole=not self._config.option.task,
            path=self._folder / self._assignment.filename,
        )
        report_on(work, write, colour, self._config.option.details)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._tasks and not self._config.option.collectonly:
            if self._config.option.tbstyle == "no":
                terminalreporter.reportchars = ""
            terminalreporter.write("\n")
            self._write_report(
                partial(terminalreporter.write, flush=True), terminalreporter.hasmarkup
            )
            terminalreporter.write("\n")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._tasks and session.exitstatus in (0, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = int(bool(self._breaches) or self._loaded is None)
        if self._tasks and not self._config.pluginmanager.has_plugin("terminalreporter"):
            self._write_report(sys.stdout.write, _colour_wanted())

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            os.write(
                self._terminal, f"The checks could not be loaded:\n{report.longrepr}\n".encode()
            )


def _colour_wanted() -> bool:
    return sys.stdout.isatty() and os.name != "nt" and not os.environ.get("NO_COLOR")
