"""The central rule: a mistake is charged once. A task passes if any fair version of the code does.

In the perceptron assignment, say that `step` uses `>` for `>=`, and `train` returns too early.

- `step` fails as submitted. It builds on nothing, so it is lost.
- `update` fails as submitted, since it calls `step`. With our `step` standing in, it is earned.
- `train` fails as submitted, and with our `step` too. It is lost, for a mistake of its own.
- The task `gates` also tests `train`, so our `train` cannot stand in. But one small edit mends
  the student's `train`. With `mend_credit`, `gates` is tried on the mended file, and earned.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from autograder.grading.mends import Mends
from autograder.grading.versions import TaskRun, Versions
from autograder.model.assignment import Task


class FollowThrough:
    """Chooses the versions of one submission's code on which each task is tried."""

    def __init__(self, versions: Versions, mends: Mends) -> None:
        self._assignment = versions.suite.assignment
        self._versions = versions
        self._mends = mends

    def best_runs(self, task: Task, failed: list[Task]) -> list[TaskRun]:
        """Return a run that passes, or else runs that show the task's own fault, the best first.

        `failed` lists the tasks that this task builds on and that were not earned.
        """
        submitted = self._versions.submitted_runs[task]
        assisted = self._with_stand_ins(task, failed)
        first_tries = [*assisted, submitted] if self.would_hang(task) else [submitted, *assisted]
        for run in first_tries:
            if run.passes():
                return [run]

        mended = []
        if self._assignment.mend_credit and self._mends.mended_among(failed):
            mended = self._mends.runs(task, failed)
        for run in chain(mended, self._with_other_tasks_replaced(task, failed, assisted)):
            if run.passes():
                return [run]

        # A `split` task can earn a share of its points on any of these runs. For other tasks, a
        # run with stand-ins is preferred, since it shows this task's mistake and no earlier one.
        if task.split:
            return _best_first([*assisted, submitted, *mended])
        return _best_first(assisted or [submitted])

    def would_hang(self, task: Task) -> bool:
        """Whether an earlier function, which this task probably calls, ran out of time."""
        runs = self._versions.submitted_runs
        return any(runs[earlier].met_a_limit for earlier in self._replaceable_foundations(task))

    def _replaceable_foundations(self, task: Task) -> list[Task]:
        """List the tasks that this one builds on, except any that test the same function."""
        foundations = self._assignment.foundations(task)
        return [each for each in foundations if set(each.functions).isdisjoint(task.functions)]

    def _with_stand_ins(self, task: Task, replaced: Sequence[Task]) -> list[TaskRun]:
        """Return a run of `task` for each of our versions of the `replaced` tasks' functions."""
        stand_ins = self._versions.stand_ins(task, replaced)
        return [TaskRun(task, self._versions.with_stand_in(stand_in)) for stand_in in stand_ins]

    def _with_other_tasks_replaced(
        self, task: Task, failed: list[Task], assisted: Sequence[TaskRun]
    ) -> Iterator[TaskRun]:
        """Yield runs with stand-ins for only some `failed` tasks, then for what those build on."""
        # Code that raises with all our stand-ins may rely on a quirk of the student's own function.
        if all(run.raised for run in assisted):
            for count in reversed(range(len(failed))):
                yield from self._with_stand_ins(task, failed[:count])
        # A function may pass its own checks, yet be the reason that the later tasks fail.
        suspects = set(failed)
        for earlier in suspects.intersection(self._replaceable_foundations(task)):
            suspects.update(self._assignment.foundations(earlier))
        if suspects != set(failed) and not any(run.met_a_limit for run in assisted):
            in_order = [each for each in self._assignment.foundations(task) if each in suspects]
            yield from self._with_stand_ins(task, in_order)


def _best_first(runs: list[TaskRun]) -> list[TaskRun]:
    """Sort failed runs by how far they got. In a tie, a wrong answer comes before a crash."""
    return sorted(runs, key=lambda run: (-run.progress(), run.raised))
