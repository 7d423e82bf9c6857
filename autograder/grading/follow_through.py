"""The central rule: a mistake is charged once. A task passes if any fair version of the code does.

Say that `step` uses `>` for `>=`, and `train` returns from inside its loop.

- `step` fails as written. It builds on nothing, so it is lost.
- `update` fails as written, since it calls `step`. With our `step` standing in, it is earned.
- `train` fails as written, and with our `step` too. It is lost, for a mistake of its own.
- `gates` tests `train` again, so our `train` cannot stand in. But one small edit mends theirs. With
  `mend_credit`, it is tried on the mended file, and earned.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from autograder.grading.mends import Mends
from autograder.grading.versions import TaskRun, Versions
from autograder.model.assignment import Task
from autograder.model.results import Verdict


class FollowThrough:
    """Chooses the versions of one submission's code on which each task is tried."""

    def __init__(self, versions: Versions, mends: Mends) -> None:
        self._assignment = versions.suite.assignment
        self._versions = versions
        self._mends = mends
        self.own = {task: TaskRun(task, versions.own) for task in self._assignment.tasks}
        """Each task on the code as the student wrote it."""

    def best_runs(self, task: Task, failed: list[Task]) -> list[TaskRun]:
        """Return a run that passes, or else runs that show the task's own fault, the best first.

        `failed` are the tasks that it builds on and that were not earned.
        """
        own, assisted = self.own[task], self._with_ours(task, failed)
        in_order = [*assisted, own] if self.would_hang(task) else [own, *assisted]
        for run in in_order:
            if run.passes():
                return [run]
        mended = []
        if self._assignment.mend_credit and self._mends.mended_among(failed):
            mended = self._mends.runs(task, failed)
        for run in chain(mended, self._with_other_replacements(task, failed, assisted)):
            if run.passes():
                return [run]
        # A `split` task earns a share on any of these runs. Any other is explained with our help.
        runs = [*assisted, own, *mended] if task.split else assisted or [own]
        return sorted(runs, key=lambda run: (-run.merit(), run.count(Verdict.ERROR) > 0))

    def would_hang(self, task: Task) -> bool:
        """Whether an earlier function, which this task probably calls, ran out of time."""
        return any(self.own[each].count(Verdict.OVER_LIMIT) for each in self._replaceable(task))

    def _replaceable(self, task: Task) -> list[Task]:
        """List the tasks that this one builds on, except those that test the same code."""
        earlier = self._assignment.foundations(task)
        return [each for each in earlier if set(each.functions).isdisjoint(task.functions)]

    def _with_ours(self, task: Task, replaced: Sequence[Task]) -> list[TaskRun]:
        stand_ins = self._versions.stand_ins(task, replaced)
        return [TaskRun(task, self._versions.with_stand_in(stand_in)) for stand_in in stand_ins]

    def _with_other_replacements(
        self, task: Task, failed: list[Task], assisted: Sequence[TaskRun]
    ) -> Iterator[TaskRun]:
        """Yield runs with other tasks replaced, when replacing the `failed` ones did not help."""
        # Code that breaks on all our versions may rely on a quirk of the student's latest function.
        if all(run.count(Verdict.ERROR) for run in assisted):
            for fewer in reversed(range(len(failed))):
                yield from self._with_ours(task, failed[:fewer])
        # A function that passes alone may be what spoiled a failed task, and now this one too.
        suspects = set(failed)
        for earlier in suspects.intersection(self._replaceable(task)):
            suspects.update(self._assignment.foundations(earlier))
        if suspects != set(failed) and not any(run.count(Verdict.OVER_LIMIT) for run in assisted):
            more = [each for each in self._assignment.foundations(task) if each in suspects]
            yield from self._with_ours(task, more)
