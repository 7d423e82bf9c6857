"""Explains a submission's failures and searches for its slips, and keeps what mends each task.

This is the only module through which grading reaches `explain` and `search`. The student's line
comes from the visible checks, in a sandbox that sees no others. Whether an edit mends a task is
then decided as any mark is: by all of its checks, on the whole edited file.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from autograder.explain.explainer import Explainer
from autograder.grading.versions import TaskRun, Version, Versions
from autograder.model.assignment import Task
from autograder.model.code import CellStart
from autograder.model.results import Verdict
from autograder.runner.failures import Failure
from autograder.runner.judging import add_last_call
from autograder.runner.limits import out_of_cpu
from autograder.runner.messages import NO_STAND_IN, PerformAll, Reply, Request, StandIn
from autograder.sandbox.remote import SandboxClient
from autograder.search.edits import Code, Edit, Splice, overlap
from autograder.search.slips import Case, Slip, find_slip
from autograder.search.trials import BACKSTOP_SECONDS
from autograder.source.forbidden import find_breach

# With more failed tasks than this, the rest can wait for the next attempt.
_MOST_TASKS = 8


def explain_failures(visible: Version, by_task: Mapping[Task, Sequence[Failure]]) -> None:
    """Add an explanation to the first failure of each task."""
    explainer, explained = Explainer(visible.session, visible.plan, by_task), set()
    for task, failures in by_task.items():
        # A later task that tests the same code would only tell the same story.
        if failures and task.functions not in explained:
            add_last_call(failures[0], task, visible.session)
            explainer.explain(failures)
            explained.add(task.functions)


class Mends:
    """The small edits that make one submission's failed tasks pass."""

    def __init__(self, versions: Versions) -> None:
        self._versions = versions
        self._assignment = versions.suite.assignment
        self._cells = versions.source.cells
        self._code, self._written = Code(versions.source.code), Code(versions.source.text)
        self._edits: dict[Task, Edit] = {}
        self._passing_at_home: set[Task] = set()
        self._searches = 0
        self._sandboxes: dict[tuple[bool, bool, StandIn], SandboxClient] = {}
        self.accounts: dict[str, str] = {}
        """For staff: the edit that makes each task pass, in words."""

    def among(self, tasks: Sequence[Task]) -> list[Task]:
        """Choose those of these tasks that one small edit mends."""
        return [task for task in tasks if task in self._edits]

    def runs(self, task: Task, failed: Sequence[Task], edit: Edit | None = None) -> list[TaskRun]:
        """Try `task` with each `failed` task mended or, if it cannot be, replaced by ours."""
        splices = [*self._splices(failed), *(edit.splices if edit else ())]
        if overlap(splices):
            return []
        code, unmended = self._code.spliced(splices), [t for t in failed if t not in self._edits]
        stand_ins = [*self._versions.stand_ins(task, unmended), NO_STAND_IN]
        mended = tuple(earlier.name for earlier in self.among(failed))
        try:
            if find_breach(code, self._assignment, task):
                return []
            plan = self._versions.plan_for(code, self._cells_after(splices))
        except (SyntaxError, ValueError, RecursionError):
            return []
        versions = (self._versions.mended(plan, stand_in) for stand_in in stand_ins)
        return [TaskRun(task, version, mended) for version in versions]

    def _cells_after(self, splices: Sequence[Splice]) -> tuple[CellStart, ...]:
        """Return where each file or cell begins once these edits have added or removed lines."""
        cells = []
        for cell in self._cells:
            above = [each for each in splices if each.start < self._code.offset(cell.first_line)]
            added = sum(each.text.count("\n") for each in above)
            removed = sum(self._code.text.count("\n", each.start, each.end) for each in above)
            cells.append(replace(cell, first_line=cell.first_line + added - removed))
        return tuple(cells)

    def search(self, run: TaskRun, failed: Sequence[Task], is_named: bool) -> Slip | None:
        """Look for what mends the task of this failed run. Returns what its student may be shown.

        `failed` are the tasks that it builds on and that were not earned.
        """
        task, unmended = run.task, [t for t in failed if t not in self._edits]
        if all(check.hidden for check in run.failures()):
            self._passing_at_home.add(task)
        if (mended := self.among(failed)) and self._passes(task, failed):
            self.accounts[task.name] = "; ".join(self.accounts[t.name] for t in mended)
            return None
        self._searches, shown = self._searches + 1, None
        if self._searches > _MOST_TASKS:
            return None
        if task not in self._passing_at_home and self._passing_at_home.issuperset(unmended):
            case = self._case(run, [t for t in failed if t not in self._passing_at_home], False)
            shown = find_slip(case, self._sandbox(hidden=False), pairs=not is_named)
            if shown and shown.mends:
                if self._keep(task, failed, shown):
                    return shown
            elif not unmended:
                # No edit passes the visible checks, so none can pass them all.
                return shown
        if all(set(task.functions).isdisjoint(earlier.functions) for earlier in unmended):
            stand_in = next(iter(self._versions.stand_ins(task, unmended)), NO_STAND_IN)
            sandbox = self._sandbox(True, stand_in)
            self._keep(task, failed, find_slip(self._case(run, failed, True), sandbox, pairs=False))
        return shown

    def _sandbox(self, hidden: bool, stand_in: StandIn = NO_STAND_IN) -> PerformAll:
        """Return a sandbox for edited copies. The one that finds lines sees nothing `hidden`."""
        with_tests = any(check.beside for check in self._versions.suite.checks)
        if (key := (hidden, with_tests, stand_in)) not in self._sandboxes:
            version = self._versions.own if hidden else self._versions.visible
            plan = version.tests.plan if with_tests else version.plan
            self._sandboxes[key] = self._versions.new_sandbox(plan.without_demos(), stand_in)
        return partial(self._within_backstop, self._sandboxes[key])

    def _within_backstop(
        self, sandbox: SandboxClient, requests: Sequence[Request]
    ) -> Iterator[Reply]:
        """Steps do not count the time that is spent inside C, so all searches share a CPU limit."""
        replies = sandbox.perform_all(requests)
        for _ in requests:
            if sum(each.cpu_seconds for each in self._sandboxes.values()) > BACKSTOP_SECONDS:
                sandbox.close()
                raise out_of_cpu(self._assignment.limits)
            yield next(replies)

    def _case(self, run: TaskRun, failed: Sequence[Task], hidden: bool) -> Case:
        checks = (self._versions.own if hidden else self._versions.visible).checks
        verdicts = [failure.verdict for check, failure in run.failures().items() if check in checks]
        hangs, splices = Verdict.OVER_LIMIT in verdicts, self._splices(failed)
        return Case(self._assignment, run.task, self._code, self._written, checks, hangs, splices)

    def _passes(self, task: Task, failed: Sequence[Task], edit: Edit | None = None) -> bool:
        return any(run.passes() for run in self.runs(task, failed, edit)[:1])

    def _keep(self, task: Task, failed: Sequence[Task], slip: Slip | None) -> bool:
        if not (slip and slip.mends and self._passes(task, failed, slip.edit)):
            return False
        self.accounts[task.name] = self._code.account(slip.edit, self._cells)
        if slip.single:
            self._edits[task] = slip.edit
        return True

    def _splices(self, tasks: Sequence[Task]) -> tuple[Splice, ...]:
        edits = (self._edits[task] for task in self.among(tasks))
        return tuple(dict.fromkeys(splice for edit in edits for splice in edit.splices))
