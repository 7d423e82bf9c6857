"""The pytest plugin on the student's machine: the `student` fixture and the report.

This pytest runs the checks that use `student`. Ordinary tests are collected and run by another,
inside a sandbox in this process, just as under the grader. Here they only have an item each.
"""

import ast
import importlib
import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pytest

from autograder.model.assignment import (
    FIXTURES_FILE,
    SPEC_FILE,
    VISIBLE_FILES,
    Task,
    read_assignment,
)
from autograder.model.results import Note, TaskResult, Verdict
from autograder.model.text import printable
from autograder.runner.diagnosis import PROBES_FILE
from autograder.runner.failures import Failure
from autograder.runner.judging import (
    Check,
    CheckRunner,
    Fixtures,
    ListedTest,
    add_last_call,
    checks_from,
    describe_test,
    failure_of,
    list_tests,
    stops_task,
    task_result,
)
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient, InProcessSandboxes, Unloadable, start_sandbox
from autograder.runner.messages import PytestFiles
from autograder.runner.proxy import Session
from autograder.runner.watchdog import Watchdog
from autograder.search.patching import PatchingRuntime
from autograder.source.check_files import beside_paths
from autograder.source.forbidden import Breach, find_breach, with_breach
from autograder.source.statements import FUNCTIONS, SUBMISSION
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
    config.pluginmanager.register(VisibleChecks(config))
    # The report takes the place of pytest's tracebacks, unless the student asks for those.
    if config.getoption("tbstyle", "") == "auto":
        config.option.tbstyle = "no"
    # pytest's debugger reads these, but grade.py leaves out the plugin that sets them.
    for name, default in {"color": "auto", "code_highlight": "yes"}.items():
        vars(config.option).setdefault(name, default)
    config.pluginmanager.register(Fixtures())
    if not os.isatty(1):
        os.environ["PYTHONBREAKPOINT"] = "0"


class _Release:
    """An assignment's folder on the student's machine, and their code once it has been loaded."""

    def __init__(self, folder: Path, file: Path | None, terminal: int) -> None:
        self.folder = folder
        self.assignment = assignment = read_assignment(folder)
        self.unloadable = Exception()
        """Why the student's code cannot be run, if `session` is None."""
        self._file = file
        self._terminal = terminal
        listed = [path for path in assignment.tests if (folder / path).is_file()]
        named = sorted(path.name for path in folder.glob(VISIBLE_FILES))
        self.paths = tuple(dict.fromkeys([*listed, *named]))
        others = [*assignment.data, PROBES_FILE, "examples.py"]
        modules = [path for path in others if path.endswith(".py") and (folder / path).is_file()]
        contents = {path: (folder / path).read_bytes() for path in (*modules, *self.paths)}
        self.beside = beside_paths(assignment, self.paths, contents)
        self._files = PytestFiles(contents, self.paths)

    @cached_property
    def session(self) -> Session | None:
        assignment, path = self.assignment, self.folder / self.assignment.filename
        # A debugger can stop every thread, the watchdog's too.
        watchdog = Watchdog(assignment.limits, None if sys.gettrace() else self._terminal)

        def start(plan: LoadPlan) -> InProcessClient:
            new_sandbox = partial(InProcessClient, plan, path, watchdog, PatchingRuntime)
            return start_sandbox(new_sandbox, self.source.filename)

        try:
            self.source = source = read_work(assignment, self.folder, self._file)
            # A debugger can list the code only if it is compiled under its file's own name.
            name = SUBMISSION if source.cells else str((self._file or path).resolve())
            self._plan = LoadPlan.of(assignment, source.code, name, source.cells)
            tests = self._files._replace(paths=tuple(self.beside))
            sandboxes = InProcessSandboxes(self._plan, tests, start)
            self._sandbox = sandboxes.for_tests() if self.beside else sandboxes.for_calls()
            if len(self.beside) < len(self.paths):
                sandboxes.for_calls()
        except (Unreadable, Unloadable) as error:
            self.unloadable = error
            return None
        return Session(sandboxes, assignment, self._plan.program.parameters)

    @cached_property
    def _listing(self) -> list[ListedTest]:
        return list_tests(self.session.sandbox)[0] if self.session else []

    def tests_in(self, path: str) -> list[ListedTest]:
        """List a file's ordinary tests. If the student's code keeps it from loading, read it."""
        listed = [test for test in self._listing if test.id.startswith(f"{path}::")]
        return listed or list(_tests_as_written(path, ast.parse(self._files.contents[path]).body))

    def notes(self, runner: CheckRunner) -> list[Note]:
        """Say which of the student's statements were left out."""
        dropped = (note for remarks in runner.remarks.values() for note in remarks.notes)
        later = self._sandbox.plan.notes(list(dropped))
        return list(dict.fromkeys([*self.source.notes, *(self._sandbox.notes or ()), *later]))

    def plan_for(self, checks: list[Check]) -> LoadPlan:
        """Return a plan with which another sandbox can run these checks."""
        tests = self._files if any(check.beside for check in checks) else None
        return replace(self._sandbox.plan, tests=tests, follows=None)


def _tests_as_written(prefix: str, body: list[ast.stmt], task: str = "") -> Iterator[ListedTest]:
    for node in body:
        marks = [d for d in getattr(node, "decorator_list", ()) if ".task(" in ast.unparse(d)]
        own_task = task
        with suppress(AttributeError, IndexError):
            own_task = str(marks[0].args[0].value)
        if isinstance(node, ast.ClassDef):
            yield from _tests_as_written(f"{prefix}::{node.name}", node.body, own_task)
        elif isinstance(node, FUNCTIONS) and node.name.startswith("test"):
            yield ListedTest(f"{prefix}::{node.name}", ast.get_docstring(node) or "", own_task)


class _TestsBeside(pytest.File):
    """A file of ordinary tests. Only the sandbox imports it."""

    tests: list[ListedTest]

    def collect(self) -> Iterator[pytest.Item]:
        for test in self.tests:
            item = _TestBeside.from_parent(self, name=test.id.partition("::")[2])
            item.listed = test
            yield item


class _TestBeside(pytest.Item):
    listed: ListedTest
    run: Callable[[], Failure | None]

    def runtest(self) -> None:
        if failure := self.run():
            raise failure

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name


class VisibleChecks:
    """Runs the checks of one assignment on the student's file, and reports on them."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._checks: dict[pytest.Item, Check] = {}
        self._outcomes: dict[pytest.Item, Failure | None] = {}
        self._tasks: list[Task] = []
        self._all_hidden: list[Task] = []
        self._interrupted = False
        self._debugger: Any = None
        # pytest is not capturing yet, so this is the student's real terminal.
        self._terminal = os.dup(2)

    def _find_release(self, file: Path) -> bool:
        """Read the assignment that this file of tests belongs to. Returns whether there is one."""
        if not hasattr(self, "_release"):
            folder = next((each for each in file.parents if (each / SPEC_FILE).is_file()), None)
            if folder is None:
                return False
            self._release = _Release(folder, self._config.option.file, self._terminal)
            self._assignment = self._release.assignment
            sys.path.insert(0, str(folder))
            has_own_checks = len(self._release.beside) < len(self._release.paths)
            if has_own_checks and FIXTURES_FILE in self._assignment.helpers:
                fixtures = importlib.import_module(Path(FIXTURES_FILE).stem)
                self._config.pluginmanager.register(fixtures, FIXTURES_FILE)
        return file.is_relative_to(self._release.folder)

    def _path_of(self, file: Path) -> str:
        return file.relative_to(self._release.folder).as_posix() if self._find_release(file) else ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> Any:
        path = self._path_of(module_path)
        if not (path and path in self._release.beside):
            return None
        file = _TestsBeside.from_parent(parent, path=module_path)
        file.tests = self._release.tests_in(path)
        return file

    def _is_check(self, item: pytest.Item) -> bool:
        path = self._path_of(item.path)
        return bool(path and (path in self._release.paths or item.get_closest_marker("task")))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        ours = [item for item in items if self._is_check(item)]
        if not ours:
            # These are the student's own tests, which pytest reports in its usual way.
            self._config.pluginmanager.unregister(self)
            if self._config.getoption("tbstyle", "") == "no":
                self._config.option.tbstyle = "auto"
            return
        tests = {self._listed(item): item for item in ours}
        by_id = {test.id: item for test, item in tests.items()}
        here = {name: item for name, item in by_id.items() if not isinstance(item, _TestBeside)}
        self._in_order = checks = checks_from(list(tests), self._assignment, here)
        self._tasks = self._wanted()
        self._checks = {by_id[c.id]: c for t in self._tasks for c in checks if c.task == t.name}
        items[:] = self._checks
        if not self._config.option.keyword:
            self._all_hidden = [t for t in self._tasks if all(c.task != t.name for c in checks)]

    def _listed(self, item: pytest.Item) -> ListedTest:
        if isinstance(item, _TestBeside):
            return item.listed
        # A sandbox names a test from the assignment's folder, wherever this pytest was started.
        name = item.nodeid.partition("::")[2]
        return describe_test(item)._replace(id=f"{self._path_of(item.path)}::{name}")

    @property
    def _loaded(self) -> Session | None:
        return self._release.session

    @cached_property
    def _runner(self) -> CheckRunner:
        assert self._loaded is not None
        return CheckRunner(self._in_order, self._loaded)

    @cached_property
    def _breaches(self) -> dict[Task, Breach]:
        tasks = self._tasks if self._loaded else ()
        found = {t: find_breach(self._release.source.code, self._assignment, t) for t in tasks}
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

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._loaded is None:
            pytest.fail(printable(str(self._release.unloadable)), pytrace=False)
        # Only now has pytest put its own streams in place, which are no change by the check.
        self._loaded.note_streams()
        check = self._checks[item]
        task = self._assignment.task(check.task)
        if waiting := self._waiting_on(task):
            pytest.skip(f"waiting on {' and '.join(waiting)}")
        hangs = [failure.verdict for failure in self._failures(task)].count(Verdict.OVER_LIMIT)
        if stops_task(task, check, hangs):
            pytest.skip("an earlier check of this task ran out of time")
        if isinstance(item, _TestBeside):
            item.run = partial(self._runner.failure, check)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if self._loaded is None or isinstance(item, _TestBeside):
            return (yield)
        with self._loaded.check():
            result = yield
        self._checks[item].beside = self._loaded.passed_an_object
        return result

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
            if isinstance(item, _TestBeside) and (error is None or isinstance(error, Failure)):
                failure = error
            else:
                failure = failure_of(error, self._loaded)
            self._outcomes[item] = failure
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
            report_unreadable(self._release.unloadable, write)
            return
        checked = {check.task for check in self._checks.values()}
        tasks = [t for t in self._assignment.tasks if t.name in checked or t in self._breaches]
        release, checks = self._release, list(self._checks.values())
        failures = {t: self._failures(t) for t in tasks if not self._waiting_on(t)}
        if first := next((task for task, found in failures.items() if found), None):
            add_last_call(failures[first][0], first, self._loaded)
        work = CheckedWork(
            folder=release.folder,
            assignment=self._assignment,
            source=release.source,
            notes=release.notes(self._runner),
            session=self._loaded,
            plan=release.plan_for(checks),
            checks=checks,
            failures=failures,
            result_of=self._result,
            tasks=tasks,
            all_hidden=self._all_hidden,
            whole=not self._config.option.task,
            path=release.folder / self._assignment.filename,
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
