"""From the verdicts of the visible checks to a `Report`, on the student's own machine.

The report is given twice. The first has the tasks' scores, and comes at once. The second adds the
advice on the first unfinished task, which has to wait for the explanation and the search.
"""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from autograder.model.assignment import ALL_VISIBLE_FILE, HINTS_FILE, Assignment, Task
from autograder.model.code import Source
from autograder.model.results import Note, TaskResult, Verdict
from autograder.runner.diagnosis import Signature, diagnose, read_probes
from autograder.runner.failures import Failure
from autograder.runner.judging import Check
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import PerformAll
from autograder.runner.proxy import Session
from autograder.student.advice import Finding
from autograder.student.report import Report, Terminal, left_to_do, report_of, with_other_file
from autograder.student.work import Unreadable

_SEARCH_CUT_SHORT = (
    "The search for the line at fault was cut short, because this computer is slow or busy. "
    "Close other programs, and check again."
)


@dataclass(frozen=True)
class CheckedWork:
    """What the pytest plugin knows once it has run the visible checks."""

    folder: Path
    assignment: Assignment
    source: Source
    notes: Sequence[Note]
    session: Session
    plan: LoadPlan
    checks: Sequence[Check]
    failures: Mapping[Task, Sequence[Failure]]
    """For each task whose checks ran, in order. A task that is waiting has no entry."""
    result_of: Callable[[Task], TaskResult]
    tasks: Sequence[Task]
    """The tasks to list."""
    all_hidden: Sequence[Task]
    """The tasks that cannot be checked here, since all their checks are hidden."""
    whole: bool
    """False if the student chose one task."""
    path: Path
    """What the student's code sees as `__file__`."""


class SearchSandbox(Protocol):
    """Where the search runs edited code."""

    @property
    def perform_all(self) -> PerformAll: ...

    @property
    def close(self) -> Callable[[], object]: ...


@dataclass(frozen=True)
class FrontEnd:
    """Takes the terminal's place, as the web page does."""

    show: Callable[[Report], object]
    search_sandbox: Callable[[LoadPlan, Path], SearchSandbox] | None = None
    """Makes the sandbox for the search. By default that is another process."""


FRONT_END: ContextVar[FrontEnd | None] = ContextVar("front_end", default=None)


def report_on(
    work: CheckedWork, write: Callable[[str], object], colour: bool, details: bool
) -> None:
    """Give the report on checked work. `write` prints, unless there is another front end."""
    front_end = FRONT_END.get() or _terminal(write, colour, details)
    results = [work.result_of(task) for task in work.tasks]
    report = _report(work, results)
    focus = report.focus
    if focus is None or focus.example is None:
        front_end.show(report)
        return
    task = work.assignment.task(focus.task)
    if focus.example.verdict is Verdict.UNWRITTEN:
        front_end.show(with_other_file(report, work.assignment, work.folder))
        return
    if not (work.failures.get(task) and _is_about_a_check(focus, work)):
        front_end.show(report)
        return
    front_end.show(replace(report, advice=None, notes=(), finished=False))
    from autograder.search.subprocess_sandbox import SubprocessSandbox

    new_sandbox = front_end.search_sandbox or SubprocessSandbox
    # Another process takes a while to start, which it does during the explanation.
    with closing(new_sandbox(work.plan.without_demos(), work.path)) as sandbox:
        results[results.index(focus)] = _searched(work, _explained(work, task), sandbox)
    report = _report(work, results)
    if getattr(sandbox, "ran_out_of_time", False):
        report = replace(report, notes=(Finding(_SEARCH_CUT_SHORT), *report.notes))
    front_end.show(report)


def report_unreadable(error: Exception, write: Callable[[str], object]) -> None:
    """Say why the work could not be loaded, so that no check has run."""
    front_end = FRONT_END.get() or _terminal(write, colour=False, details=False)
    if isinstance(error, Unreadable):
        front_end.show(Report(error.filename, unreadable=error.finding))
    else:
        front_end.show(Report("", unreadable=Finding(str(error))))


def _terminal(write: Callable[[str], object], colour: bool, details: bool) -> FrontEnd:
    terminal = Terminal(colour, details)

    def show(report: Report) -> None:
        write(terminal.next_part(report))
        sys.stdout.flush()

    return FrontEnd(show)


def _is_about_a_check(result: TaskResult, work: CheckedWork) -> bool:
    """False if the task is lost for using a forbidden name, which needs no explaining."""
    return any(check.title == result.checks[0].title for check in work.checks)


def _report(work: CheckedWork, results: Sequence[TaskResult]) -> Report:
    has_hidden = not (work.folder / ALL_VISIBLE_FILE).exists()
    unchecked = [task.name for task in work.all_hidden]
    report = report_of(work.source, results, work.notes, has_hidden, unchecked)
    checked_all = work.whole and {*work.tasks, *work.all_hidden} == {*work.assignment.tasks}
    if checked_all and all(result.passed for result in results):
        steps = left_to_do(work.assignment, work.source)
        return replace(report, left_to_do=steps, hand_in=work.source.filename)
    return report


def _explained(work: CheckedWork, task: Task) -> TaskResult:
    """Return the task's result with its explanation and, if one fits, its named mistake."""
    from autograder.explain.explainer import Explainer

    Explainer(work.session, work.plan, work.failures).explain(work.failures[task])
    hints = work.folder / HINTS_FILE
    entries = json.loads(hints.read_bytes()) if hints.exists() else []
    signatures = [Signature(**entry) for entry in entries if entry["task"] == task.name]
    probes = read_probes(work.folder).get(task.name, {})
    return diagnose(work.result_of(task), signatures, probes, work.session)


def _searched(work: CheckedWork, result: TaskResult, sandbox: SearchSandbox) -> TaskResult:
    """Add the line at fault, if the search finds one. It is the line that marking would give."""
    from autograder.search.edits import Code
    from autograder.search.slips import Case, find_slip

    code, task = Code(work.plan.program.code), work.assignment.task(result.task)
    hangs = any(check.verdict is Verdict.OVER_LIMIT for check in result.checks)
    case = Case(work.assignment, task, code, code, work.checks, hangs)
    slip = find_slip(case, sandbox.perform_all, pairs=not result.mistake)
    return slip.shown_in(result) if slip else result
