"""Runs the search for slips on a submission's failed tasks, and keeps what mends each.

The student's line comes from the visible checks, in a sandbox that sees no others. Whether an edit
mends a task is then decided as any mark is: by all of its checks, on the whole edited file.
"""

from collections.abc import Sequence

from autograder.grading.context import GradingContext
from autograder.grading.sandboxes import Sandboxes
from autograder.grading.stand_ins import NO_STAND_IN
from autograder.grading.task_run import TaskRun
from autograder.model.assignment import Task
from autograder.model.code import Source
from autograder.model.results import Verdict
from autograder.search.edits import Code, Edit, Splice, overlap
from autograder.search.slips import Case, Slip, find_slip
from autograder.source.forbidden import find_breach

# With more failed tasks than this, the rest can wait for the next attempt.
_MOST_TASKS = 8


class Mends:
    """The small edits that make one submission's failed tasks pass."""

    def __init__(self, context: GradingContext, source: Source, sandboxes: Sandboxes) -> None:
        self._context = context
        self._assignment = context.assignment
        self._sandboxes = sandboxes
        self._code, self._written = Code(source.code), Code(source.text)
        self._edits: dict[Task, Edit] = {}
        self._passing_at_home: set[Task] = set()
        self._searches = 0
        self.accounts: dict[str, str] = {}
        """For staff: what makes each task pass."""

    def among(self, tasks: Sequence[Task]) -> list[Task]:
        """Those of these tasks that one small edit mends."""
        return [task for task in tasks if task in self._edits]

    def runs(self, task: Task, failed: Sequence[Task], edit: Edit | None = None) -> list[TaskRun]:
        """`task` on the file with the `failed` tasks mended, or where they cannot be, replaced."""
        splices = [*self._splices(failed), *(edit.splices if edit else ())]
        if overlap(splices):
            return []
        code, unmended = self._code.spliced(splices), [t for t in failed if t not in self._edits]
        stand_ins = [*self._sandboxes.stand_ins(task, unmended), NO_STAND_IN]
        mended = tuple(earlier.name for earlier in self.among(failed))
        try:
            if find_breach(code, self._assignment, task):
                return []
            return [
                TaskRun(self._context, task, session, stand_in.replaced, mended)
                for stand_in in stand_ins
                for session in [self._sandboxes.session(stand_in, code)]
            ]
        except (SyntaxError, ValueError, RecursionError):
            return []

    def search(self, run: TaskRun, failed: Sequence[Task], is_named: bool) -> Slip | None:
        """Look for what mends the task of this failed run. Returns what its student may be shown.

        `failed` are the tasks that it builds on and that were not earned.
        """
        task, unmended = run.task, [t for t in failed if t not in self._edits]
        if all(each.passed or each.check.hidden for each in run.outcomes()):
            self._passing_at_home.add(task)
        if (mended := self.among(failed)) and self._passes(task, failed):
            self.accounts[task.name] = "; ".join(self.accounts[t.name] for t in mended)
            return None
        self._searches, shown = self._searches + 1, None
        if self._searches > _MOST_TASKS:
            return None
        if task not in self._passing_at_home and self._passing_at_home.issuperset(unmended):
            case = self._case(run, [t for t in failed if t not in self._passing_at_home], False)
            shown = find_slip(case, self._sandboxes.for_search(hidden=False), pairs=not is_named)
            # What fails the visible checks cannot pass them all.
            if self._keep(task, failed, shown) if shown and shown.mends else not unmended:
                return shown
        if all(set(task.functions).isdisjoint(earlier.functions) for earlier in unmended):
            stand_in = next(iter(self._sandboxes.stand_ins(task, unmended)), NO_STAND_IN)
            sandbox = self._sandboxes.for_search(True, stand_in)
            self._keep(task, failed, find_slip(self._case(run, failed, True), sandbox, pairs=False))
        return shown

    def _case(self, run: TaskRun, failed: Sequence[Task], hidden: bool) -> Case:
        everything = (check for found in self._context.suite.checks.values() for check in found)
        return Case(
            self._assignment,
            run.task,
            self._code,
            self._written,
            [check for check in everything if hidden or not check.hidden],
            any(
                o.verdict is Verdict.OVER_LIMIT and (hidden or not o.check.hidden)
                for o in run.outcomes()
            ),
            self._splices(failed),
        )

    def _passes(self, task: Task, failed: Sequence[Task], edit: Edit | None = None) -> bool:
        return any(run.passes() for run in self.runs(task, failed, edit)[:1])

    def _keep(self, task: Task, failed: Sequence[Task], slip: Slip | None) -> bool:
        if not (slip and slip.mends and self._passes(task, failed, slip.edit)):
            return False
        self.accounts[task.name] = self._code.account(slip.edit)
        if slip.single:
            self._edits[task] = slip.edit
        return True

    def _splices(self, tasks: Sequence[Task]) -> tuple[Splice, ...]:
        edits = (self._edits[task] for task in self.among(tasks))
        return tuple(dict.fromkeys(splice for edit in edits for splice in edit.splices))
