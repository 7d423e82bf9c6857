"""Runs the visible checks on the student's own machine, and gives the report.

The report is given twice. The first has the tasks' scores, and comes at once. The second adds the
advice on the first unfinished task, which has to wait for the explanation and the search.
"""

import ast
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from autograder.model.assignment import (
    ALL_VISIBLE_FILE,
    HINTS_FILE,
    VISIBLE_FILES,
    Task,
    read_assignment,
)
from autograder.model.results import TaskResult, Verdict
from autograder.runner.diagnosis import PROBES_FILE, Signature, diagnose, read_probes
from autograder.runner.failures import Failure
from autograder.runner.judging import (
    Check,
    CheckRunner,
    ListedTest,
    add_last_call,
    checks_from,
    list_tests,
    task_result,
    too_many_hangs,
)
from autograder.runner.limits import Watchdog
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient, Unloadable
from autograder.runner.messages import PytestFiles
from autograder.runner.proxy import Session, TwoSandboxes
from autograder.search.patching import PatchingRuntime
from autograder.source.check_files import sandbox_test_paths
from autograder.source.forbidden import Breach, find_breach, with_breach
from autograder.source.statements import FUNCTIONS, SUBMISSION
from autograder.student.advice import Finding
from autograder.student.report import Report, left_to_do, pointing_to_other_file, report_of
from autograder.student.work import Unreadable, read_work

NO_SCORE = "Stopped before the checks had finished, so there is no score."
_SEARCH_CUT_SHORT = (
    "The search for the line at fault was cut short, because this computer is slow or busy. "
    "Close other programs, and check again."
)


@dataclass(frozen=True)
class FrontEnd:
    """Where the reports go: the terminal, or the web page."""

    show: Callable[[Report], object]
    search_sandbox: Callable[[LoadPlan, Path], Any] | None = None
    """Makes the sandbox in which the search runs edited code. By default it is another process."""


FRONT_END: ContextVar[FrontEnd | None] = ContextVar("front_end", default=None)
"""How `cli.check` passes a front end to the pytest plugin. None means the terminal."""


class CheckFiles:
    """The files of visible checks in an assignment's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.assignment = assignment = read_assignment(folder)
        listed = [path for path in assignment.tests if (folder / path).is_file()]
        named = sorted(path.name for path in folder.glob(VISIBLE_FILES))
        self.paths = tuple(dict.fromkeys([*listed, *named]))
        self.contents = {
            path: (folder / path).read_bytes()
            for path in (*assignment.data, PROBES_FILE, "examples.py", *self.paths)
            if path.endswith(".py") and (folder / path).is_file()
        }
        """The bytes of the files of checks, and of the modules that they may import, by path."""
        self.ordinary = tuple(sandbox_test_paths(assignment, self.paths, self.contents))
        """The paths of the files of ordinary tests, which run beside the student's code."""


class HomeRun:
    """One run of the visible checks on the student's work."""

    def __init__(self, files: CheckFiles, file: Path | None, stderr: int) -> None:
        """Load the work, or `file` in its place. Raises `Unreadable` if no check could run.

        If the code hangs and cannot be stopped, its line is printed to file descriptor `stderr`.
        """
        self._files = files
        self._assignment = assignment = files.assignment
        self._path = files.folder / assignment.filename
        self._source = source = read_work(assignment, files.folder, file)
        # A debugger pauses the watchdog's thread too, which must not be taken for a hang.
        watchdog = Watchdog(assignment.limits, None if sys.gettrace() else stderr)
        # A debugger can list the code only if it is compiled under its file's own name.
        name = SUBMISSION if source.cells else str((file or self._path).resolve())
        plan = LoadPlan.of(assignment, source.code, name, source.cells)
        calls = InProcessClient(plan, self._path, watchdog, PatchingRuntime)
        with_tests = plan.with_tests(PytestFiles(files.contents, files.paths))
        tests = InProcessClient(with_tests, self._path, watchdog, PatchingRuntime)
        self._sandbox = tests if files.ordinary else calls
        try:
            self._sandbox.start_or_explain(source.filename)
        except Unloadable as error:
            raise Unreadable(Finding(str(error))) from None
        self._session = Session(TwoSandboxes(calls, tests), assignment, plan.program.parameters)
        self._listed = list_tests(tests)[0] if files.ordinary else []
        self._outcomes: dict[Check, Failure | None] = {}
        self.stopped_early = False
        """Whether pytest's `-x` or `--maxfail` ended the run before its last check."""
        self.tasks: list[Task] = []
        """The tasks that the student has asked to check."""
        self.breaches: dict[Task, Breach] = {}
        """The use of a forbidden name, for each task that has one."""

    def tests_in(self, path: str) -> list[ListedTest]:
        """List a file's ordinary tests. If the file could not be imported, read its source."""
        listed = [test for test in self._listed if test.id.startswith(f"{path}::")]
        return listed or list(_tests_as_written(path, ast.parse(self._files.contents[path]).body))

    def choose(
        self,
        tests: Sequence[ListedTest],
        items: Mapping[str, pytest.Item],
        task_name: str | None,
        is_filtered: bool,
    ) -> list[Check]:
        """Make the tests into checks, and return those to run, task by task.

        `items` has pytest's collected tests by id, without ordinary tests. `task_name` comes from
        `--task`. `is_filtered` is true if the student chose only some tests, as with `-k`.
        """
        checks = checks_from(tests, self._assignment, items)
        known = [task.name for task in self._assignment.tasks]
        if task_name is None:
            self.tasks = list(self._assignment.tasks)
        elif task_name in known:
            chosen = self._assignment.task(task_name)
            self.tasks = [*self._prerequisites(chosen), chosen]
        else:
            choices = ", ".join(known)
            raise pytest.UsageError(f"There is no task {task_name}. Choose from: {choices}.")
        self._runner = CheckRunner(checks, self._session)
        self._checks = {task: [c for c in checks if c.task == task.name] for task in self.tasks}
        self._is_filtered = is_filtered
        self._checks_everything = task_name is None and not is_filtered
        for task in self.tasks:
            if breach := find_breach(self._source.code, self._assignment, task):
                self.breaches[task] = breach
        return [check for task in self.tasks for check in self._checks[task]]

    def reason_to_skip(self, check: Check) -> str:
        """Say why this check should not run, or return "" if it should."""
        task = self._assignment.task(check.task)
        if waiting := self._waiting_on(task):
            return f"waiting on {' and '.join(waiting)}"
        verdicts = [failure.verdict for failure in self._failures(task)]
        if too_many_hangs(task, check, verdicts.count(Verdict.OVER_LIMIT)):
            return "an earlier check of this task ran out of time"
        return ""

    def failure(self, check: Check) -> Failure | None:
        """Run a check, and return its failure if it fails."""
        self._outcomes[check] = self._runner.failure(check)
        return self._outcomes[check]

    def give_report(self, front_end: FrontEnd) -> None:
        """Show the report. If a failure has to be investigated, show the scores first."""
        results = {
            task: self._result(task)
            for task in self.tasks
            if self._checks[task] or task in self.breaches
        }
        report = self._report(results)
        if report.focus is None or report.focus.example is None:
            front_end.show(report)
            return
        task = self._assignment.task(report.focus.task)
        if task in self.breaches or report.focus.example.verdict is Verdict.UNWRITTEN:
            front_end.show(pointing_to_other_file(report, self._assignment, self._files.folder))
            return
        front_end.show(replace(report, advice=None, notes=(), finished=False))
        results[task], is_cut_short = self._investigate(task, front_end)
        report = self._report(results)
        if is_cut_short:
            report = replace(report, notes=(Finding(_SEARCH_CUT_SHORT), *report.notes))
        front_end.show(report)

    def _prerequisites(self, task: Task) -> list[Task]:
        foundations = self._assignment.foundations(task)
        return [t for t in self._assignment.tasks if t in foundations or t.name in task.only_with]

    def _failures(self, task: Task) -> list[Failure]:
        outcomes = [self._outcomes.get(check) for check in self._checks.get(task, ())]
        return [failure for failure in outcomes if failure]

    def _waiting_on(self, task: Task) -> tuple[str, ...]:
        """Name the failed tasks that have to pass before this one is checked."""
        return tuple(other.name for other in self._prerequisites(task) if self._failures(other))

    def _result(self, task: Task) -> TaskResult:
        results = []
        for check in self._checks[task]:
            if check not in self._outcomes:
                results.append(check.not_run())
            else:
                failure = self._outcomes[check]
                results.append(check.result(failure, failure.for_student if failure else None))
        result = task_result(task, results)
        if task in self.breaches:
            return with_breach(result, task, self.breaches[task])
        return replace(result, waiting_on=self._waiting_on(task))

    def _report(self, results: Mapping[Task, TaskResult]) -> Report:
        source, sandbox = self._source, self._sandbox
        left_out = [note for report in self._runner.reports.values() for note in report.notes]
        notes = [*source.notes, *(sandbox.notes or ()), *sandbox.plan.notes(left_out)]
        has_hidden = not (self._files.folder / ALL_VISIBLE_FILE).exists()
        unchecked = [task.name for task in self.tasks if not self._checks[task]]
        report = report_of(
            source,
            list(results.values()),
            list(dict.fromkeys(notes)),
            visible_only=has_hidden,
            unchecked=() if self._is_filtered else unchecked,
        )
        if self.stopped_early:
            return replace(report, tasks=(), score=NO_SCORE)
        if self._checks_everything and all(result.passed for result in results.values()):
            steps = left_to_do(self._assignment, source)
            return replace(report, left_to_do=steps, hand_in=source.filename)
        return report

    def _investigate(self, task: Task, front_end: FrontEnd) -> tuple[TaskResult, bool]:
        """Explain a failed task, name its mistake and search for its line, as marking does.

        Returns the task's result, and whether the search ran out of time.
        """
        # Work that passes should not have to wait for these imports.
        from autograder.explain.explainer import Explainer
        from autograder.search.edits import Code
        from autograder.search.slips import Case, find_slip
        from autograder.search.subprocess_sandbox import SubprocessSandbox

        folder, session = self._files.folder, self._session
        checks = [check for each in self.tasks for check in self._checks[each]]
        tests = PytestFiles(self._files.contents, self._files.paths)
        needs_tests = any(check.runs_in_sandbox for check in checks)
        plan = replace(self._sandbox.plan, tests=tests if needs_tests else None, learns_from=None)
        new_sandbox = front_end.search_sandbox or SubprocessSandbox
        # The search's process is slow to start, so start it before we work on the explanation.
        with closing(new_sandbox(plan.without_demos(), self._path)) as sandbox:
            tried = [t for t in self.tasks if self._checks[t] and not self._waiting_on(t)]
            failures = {each: self._failures(each) for each in tried}
            add_last_call(failures[task][0], task, session)
            Explainer(session, plan, failures).explain(failures[task])
            probes = read_probes(folder).get(task.name, {})
            result = diagnose(self._result(task), _signatures(folder, task), probes, session)
            code = Code(plan.program.code)
            hangs = any(check.verdict is Verdict.OVER_LIMIT for check in result.checks)
            case = Case(self._assignment, task, code, code, checks, hangs)
            if slip := find_slip(case, sandbox.perform_all, try_two_edits=not result.mistake):
                result = slip.shown_in(result)
        return result, getattr(sandbox, "ran_out_of_time", False)


def _signatures(folder: Path, task: Task) -> list[Signature]:
    """Read what each of a task's named mistakes returns on its probes."""
    file = folder / HINTS_FILE
    entries = json.loads(file.read_bytes()) if file.exists() else []
    return [Signature(**entry) for entry in entries if entry["task"] == task.name]


def _tests_as_written(prefix: str, body: list[ast.stmt], task: str = "") -> Iterator[ListedTest]:
    """Find tests without running their file. `task` is from the enclosing class's `mark.task`."""
    for node in body:
        if not isinstance(node, (ast.ClassDef, *FUNCTIONS)):
            continue
        decorators = " ".join(map(ast.unparse, node.decorator_list))
        mark = re.search(r"\.task\('(\w+)'", decorators)
        own_task = mark[1] if mark else task
        if isinstance(node, ast.ClassDef):
            yield from _tests_as_written(f"{prefix}::{node.name}", node.body, own_task)
        elif node.name.startswith("test"):
            yield ListedTest(f"{prefix}::{node.name}", ast.get_docstring(node) or "", own_task)
