"""Explains a submission's failures, and searches for the small edits that make its tasks pass.

A *slip* is a small mistake, such as `>` for `>=`, and a *mend* is the edit that undoes it. An edit
counts as a mend only if the whole edited file then passes all the task's checks. This is the only
module through which grading reaches `explain` and `search`.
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

_MAX_SEARCHED_TASKS = 8


def explain_failures(visible: Version, failures: Mapping[Task, Mapping[Check, Failure]]) -> None:
    """Add an explanation to the first of each task's visible failures."""
    by_task = {task: list(found.values()) for task, found in failures.items()}
    explainer = Explainer(visible.session, visible.plan, by_task)
    explained = set()
    for task, found in by_task.items():
        # A later task that tests the same code would only repeat the explanation.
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
        self._code = Code(versions.source.code)
        self._code_with_syntax_errors = Code(versions.source.text)
        self._searched_tasks = 0
        self._sandboxes: dict[tuple[Version, StandIn], SandboxClient] = {}
        self._caught_only_by_hidden: set[Task] = set()
        """The failed tasks that pass all their visible checks."""
        self._edits: dict[Task, Edit] = {}
        """For each task that one small edit mends, that edit."""
        self.descriptions: dict[str, str] = {}
        """For staff: the edits that make each task pass, such as "line 89: unindent it"."""

    def mended_among(self, tasks: Sequence[Task]) -> list[Task]:
        return [task for task in tasks if task in self._edits]

    def _unmended_among(self, tasks: Sequence[Task]) -> list[Task]:
        return [task for task in tasks if task not in self._edits]

    def runs(self, task: Task, failed: Sequence[Task], edit: Edit | None = None) -> list[TaskRun]:
        """Return runs of `task` on the code after the `failed` tasks' mends and any extra `edit`.

        A failed task with no mend gets a stand-in. If the edits overlap or are invalid, return [].
        """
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
        stand_ins = [*self._versions.stand_ins(task, self._unmended_among(failed)), NO_STAND_IN]
        return [TaskRun(task, self._versions.edited(plan, each), mended) for each in stand_ins]

    def search(self, run: TaskRun, failed: list[Task], *, has_named_mistake: bool) -> Slip | None:
        """Look for a mend for this failed run's task. Return the slip to show the student, if any.

        A slip is shown only if the visible checks alone lead to it.
        """
        task = run.task
        if all(check.hidden for check in run.failures()):
            self._caught_only_by_hidden.add(task)
        mended, unmended = self.mended_among(failed), self._unmended_among(failed)
        if mended and self._passes(task, failed):
            # The earlier tasks' mends make this task pass too, so it has no slip of its own.
            edits = [self.descriptions[earlier.name] for earlier in mended]
            self.descriptions[task.name] = "; ".join(edits)
            return None
        self._searched_tasks += 1
        if self._searched_tasks > _MAX_SEARCHED_TASKS:
            return None

        # Use the visible checks only if this task fails one, and no unmended earlier task does.
        shown = None
        hidden_only = self._caught_only_by_hidden
        if task not in hidden_only and hidden_only.issuperset(unmended):
            visible = self._versions.visible
            # Leave out mends found through hidden checks, or their lines could reach the student.
            case = self._case(run, visible, [each for each in mended if each not in hidden_only])
            shown = find_slip(
                case, self._perform_all_for(visible), try_two_edits=not has_named_mistake
            )
            if self._keep_if_it_mends(shown, task, failed):
                return shown
            passes_visible_checks = shown is not None and shown.mends
            if not passes_visible_checks and not unmended:
                # No edit passes the visible checks, so none can pass them all.
                return shown
        self._search_with_all_checks(run, failed)
        return shown

    def _search_with_all_checks(self, run: TaskRun, failed: Sequence[Task]) -> None:
        """Look for a mend for staff and for `mend_credit`. The student is not shown its line."""
        task, unmended = run.task, self._unmended_among(failed)
        if any(set(task.functions) & set(earlier.functions) for earlier in unmended):
            # An earlier task tests the same function, and the search found no mend for it there.
            return
        stand_ins = self._versions.stand_ins(task, unmended)
        stand_in = stand_ins[0] if stand_ins else NO_STAND_IN
        perform = self._perform_all_for(self._versions.submitted, stand_in)
        slip = find_slip(
            self._case(run, self._versions.submitted, failed), perform, try_two_edits=False
        )
        self._keep_if_it_mends(slip, task, failed)

    def _case(self, run: TaskRun, version: Version, to_mend: Sequence[Task]) -> Case:
        """Return the input for `find_slip`: `version`'s checks, and the code with earlier mends."""
        failures = [failure for check, failure in run.failures().items() if check in version.checks]
        return Case(
            assignment=self._assignment,
            task=run.task,
            code=self._code,
            written=self._code_with_syntax_errors,
            checks=version.checks,
            hangs=any(failure.verdict is Verdict.OVER_LIMIT for failure in failures),
            mended=self._splices(to_mend),
        )

    def _perform_all_for(self, version: Version, stand_in: StandIn = NO_STAND_IN) -> PerformAll:
        """Return a function that runs requests in a sandbox with only `version`'s files."""
        key = version, stand_in
        if key not in self._sandboxes:
            has_ordinary_tests = any(check.runs_in_sandbox for check in self._versions.suite.checks)
            plan = version.test_sandbox.plan if has_ordinary_tests else version.plan
            self._sandboxes[key] = self._versions.new_sandbox(plan.without_demos(), stand_in)
        return partial(self._within_cpu_limit, self._sandboxes[key])

    def _within_cpu_limit(
        self, sandbox: SandboxClient, requests: Sequence[Request]
    ) -> Iterator[Reply]:
        """Yield the sandbox's replies, until this submission's searches use up their CPU time."""
        replies = sandbox.perform_all(requests)
        for _ in requests:
            if sum(each.cpu_seconds for each in self._sandboxes.values()) > BACKSTOP_SECONDS:
                sandbox.close()
                raise out_of_cpu(self._assignment.limits)
            yield next(replies)

    def _keep_if_it_mends(self, slip: Slip | None, task: Task, failed: Sequence[Task]) -> bool:
        """Record the slip's edit if the task passes with it, and return whether it does."""
        if not (slip and slip.mends and self._passes(task, failed, slip.edit)):
            return False
        self.descriptions[task.name] = self._code.describe(slip.edit, self._cells)
        if slip.single:
            self._edits[task] = slip.edit
        return True

    def _passes(self, task: Task, failed: Sequence[Task], edit: Edit | None = None) -> bool:
        runs = self.runs(task, failed, edit)
        return bool(runs) and runs[0].passes()

    def _splices(self, tasks: Sequence[Task]) -> tuple[Splice, ...]:
        """Return the changes to the text that the mends of these tasks make, each change once."""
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
