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
from autograder.runner.judging import Check, add_last_call
from autograder.runner.limits import out_of_cpu
from autograder.runner.messages import NO_STAND_IN, PerformAll, Reply, Request, StandIn
from autograder.sandbox.remote import SandboxClient
from autograder.search.edits import Code, Edit, Splice, overlap
from autograder.search.slips import Case, Slip, find_slip
from autograder.search.trials import BACKSTOP_SECONDS
from autograder.source.forbidden import find_breach

# With more failed tasks than this, the rest can wait for the next attempt.
_MOST_TASKS = 8


def explain_failures(visible: Version, failures: Mapping[Task, Mapping[Check, Failure]]) -> None:
    """Add an explanation to the first of each task's visible failures."""
    by_task = {task: list(found.values()) for task, found in failures.items()}
    explainer, explained = Explainer(visible.session, visible.plan, by_task), set()
    for task, found in by_task.items():
        # A later task that tests the same code would only tell the same story.
        if found and task.functions not in explained:
            add_last_call(found[0], task, visible.session)
            explainer.explain(found)
            explained.add(task.functions)


class Mends:
    """The small edits that make one submission's failed tasks pass.

    Throughout, `failed` lists the tasks that a task builds on and that were not earned.
    """

    def __init__(self, versions: Versions) -> None:
        self._versions = versions
        self._assignment = versions.suite.assignment
        self._cells = versions.source.cells
        self._code, self._written = Code(versions.source.code), Code(versions.source.text)
        self._searches = 0
        self._sandboxes: dict[tuple[bool, bool, StandIn], SandboxClient] = {}
        self._passing_at_home: set[Task] = set()
        """The failed tasks that only hidden checks catch."""
        self._edits: dict[Task, Edit] = {}
        """For each task that one small edit mends, that edit."""
        self.descriptions: dict[str, str] = {}
        """For staff: the edits that make each task pass, in words."""

    def mended_among(self, tasks: Sequence[Task]) -> list[Task]:
        return [task for task in tasks if task in self._edits]

    def runs(self, task: Task, failed: Sequence[Task], edit: Edit | None = None) -> list[TaskRun]:
        """Try `task` with each `failed` task mended or, if it cannot be, replaced by ours."""
        splices = [*self._splices(failed), *(edit.splices if edit else ())]
        if overlap(splices):
            return []
        code = self._code.spliced(splices)
        try:
            if find_breach(code, self._assignment, task):
                return []
            plan = self._versions.plan_for(code, self._cells_after(splices))
        except (SyntaxError, ValueError, RecursionError):
            return []
        mended = tuple(earlier.name for earlier in self.mended_among(failed))
        unmended = [earlier for earlier in failed if earlier not in self._edits]
        stand_ins = [*self._versions.stand_ins(task, unmended), NO_STAND_IN]
        return [TaskRun(task, self._versions.mended(plan, each), mended) for each in stand_ins]

    def search(self, run: TaskRun, failed: Sequence[Task], is_named: bool) -> Slip | None:
        """Look for what mends this failed run's task. Returns what the student may be shown."""
        task = run.task
        if all(check.hidden for check in run.failures()):
            self._passing_at_home.add(task)
        if (mended := self.mended_among(failed)) and self._passes(task, failed):
            # The task has no slip of its own.
            edits = [self.descriptions[earlier.name] for earlier in mended]
            self.descriptions[task.name] = "; ".join(edits)
            return None
        self._searches += 1
        if self._searches > _MOST_TASKS:
            return None

        # First search with the visible checks, as the student's own machine would.
        shown = None
        unmended = [earlier for earlier in failed if earlier not in self._edits]
        if task not in self._passing_at_home and self._passing_at_home.issuperset(unmended):
            failed_at_home = [each for each in failed if each not in self._passing_at_home]
            case = self._case(run, failed_at_home, hidden=False)
            shown = find_slip(case, self._sandbox(hidden=False), pairs=not is_named)
            if self._keep_if_it_mends(shown, task, failed):
                return shown
            if not (shown and shown.mends) and not unmended:
                # No edit passes the visible checks, so none can pass them all.
                return shown

        # Then search with all the checks, which can give staff a mend, but the student no line.
        if all(set(task.functions).isdisjoint(earlier.functions) for earlier in unmended):
            stand_in = [*self._versions.stand_ins(task, unmended), NO_STAND_IN][0]
            case = self._case(run, failed, hidden=True)
            slip = find_slip(case, self._sandbox(hidden=True, stand_in=stand_in), pairs=False)
            self._keep_if_it_mends(slip, task, failed)
        return shown

    def _case(self, run: TaskRun, failed: Sequence[Task], hidden: bool) -> Case:
        checks = (self._versions.own if hidden else self._versions.visible).checks
        verdicts = [failure.verdict for check, failure in run.failures().items() if check in checks]
        hangs = Verdict.OVER_LIMIT in verdicts
        splices = self._splices(failed)
        return Case(self._assignment, run.task, self._code, self._written, checks, hangs, splices)

    def _sandbox(self, hidden: bool, stand_in: StandIn = NO_STAND_IN) -> PerformAll:
        """Return a sandbox for edited copies. The one that finds lines sees nothing `hidden`."""
        with_tests = any(check.beside for check in self._versions.suite.checks)
        key = hidden, with_tests, stand_in
        if key not in self._sandboxes:
            version = self._versions.own if hidden else self._versions.visible
            plan = version.tests.plan if with_tests else version.plan
            self._sandboxes[key] = self._versions.new_sandbox(plan.without_demos(), stand_in)
        return partial(self._within_cpu_limit, self._sandboxes[key])

    def _within_cpu_limit(
        self, sandbox: SandboxClient, requests: Sequence[Request]
    ) -> Iterator[Reply]:
        """Yield the replies. A search counts lines and not time, so all share one CPU limit too."""
        replies = sandbox.perform_all(requests)
        for _ in requests:
            if sum(each.cpu_seconds for each in self._sandboxes.values()) > BACKSTOP_SECONDS:
                sandbox.close()
                raise out_of_cpu(self._assignment.limits)
            yield next(replies)

    def _keep_if_it_mends(self, slip: Slip | None, task: Task, failed: Sequence[Task]) -> bool:
        if not (slip and slip.mends and self._passes(task, failed, slip.edit)):
            return False
        self.descriptions[task.name] = self._code.account(slip.edit, self._cells)
        if slip.single:
            self._edits[task] = slip.edit
        return True

    def _passes(self, task: Task, failed: Sequence[Task], edit: Edit | None = None) -> bool:
        runs = self.runs(task, failed, edit)
        return bool(runs) and runs[0].passes()

    def _splices(self, tasks: Sequence[Task]) -> tuple[Splice, ...]:
        """Return the changes to the text that mend these tasks, as far as any do."""
        edits = [self._edits[task] for task in self.mended_among(tasks)]
        return tuple(dict.fromkeys(splice for edit in edits for splice in edit.splices))

    def _cells_after(self, splices: Sequence[Splice]) -> tuple[CellStart, ...]:
        """Return where each file or cell begins once these edits have added or removed lines."""
        cells = []
        for cell in self._cells:
            above = [each for each in splices if each.start < self._code.offset(cell.first_line)]
            added = sum(each.text.count("\n") for each in above)
            removed = sum(self._code.text.count("\n", each.start, each.end) for each in above)
            cells.append(replace(cell, first_line=cell.first_line + added - removed))
        return tuple(cells)
