"""Marks one submission: each task's score, its named mistake, and the line to look at.

Student code could remember a hidden input and print it later. So marking has two stages. First the
visible checks run, and all that the student will be shown is gathered. Only then do the hidden
checks and our stand-ins run, and from those the student gets nothing but verdicts.
"""

from collections.abc import Mapping
from dataclasses import replace

from autograder.grading.follow_through import FollowThrough
from autograder.grading.holds import reason_to_hold
from autograder.grading.mends import Mends, explain_failures
from autograder.grading.named_mistakes import partial_credit, signatures
from autograder.grading.picture import Picture
from autograder.grading.versions import TaskRun, Version, Versions
from autograder.model.assignment import Task
from autograder.model.errors import NeedsAttention
from autograder.model.marking import Feedback, Marking, StaffCheck
from autograder.model.results import Detail, Note, TaskResult, Verdict, points
from autograder.runner.diagnosis import diagnose
from autograder.runner.failures import Failure
from autograder.runner.judging import PICTURES, Check, task_result
from autograder.runner.limits import Interrupted
from autograder.runner.messages import MAX_NOTES, Request
from autograder.runner.plain_data import digest
from autograder.source.forbidden import find_breach, with_breach
from autograder.source.notebook import pictures_to_show


class Marker:
    """Marks one submission. `search` says whether to look for faulty lines and their mends."""

    def __init__(self, versions: Versions, *, search: bool) -> None:
        self._versions = versions
        self._search = search
        self._suite = versions.suite
        self._assignment = versions.suite.assignment
        self._mends = Mends(versions)
        self._follow_through = FollowThrough(versions, self._mends)
        self._results: dict[str, TaskResult] = {}
        self._scoring_runs: list[TaskRun] = []
        self._runs_with_mistakes: list[tuple[TaskRun, str]] = []
        self._staff_checks: list[StaffCheck] = []
        self._failure_digests: dict[str, str] = {}

    def marking(self) -> Marking:
        """Return the marking, or raise `NeedsAttention` if the mark is in doubt."""
        versions, source = self._versions, self._versions.source

        # Stage 1 gathers what the student will be shown.
        picture = Picture(versions)
        versions.submitted.runner.run_tests()
        examples = self._visible_failures()
        notes, plots = _notes(versions), _plots(versions)
        explain_failures(versions.visible, examples)
        svg = picture.draw()

        # Stage 2 scores each task with all of its checks.
        for task in self._assignment.tasks:
            self._results[task.name] = self._mark_task(task, examples.get(task, {}))
        # Partial credit runs checks on the reference, so it waits until every task has been scored.
        for run, mistake in self._runs_with_mistakes:
            result = self._results[run.task.name]
            earned = partial_credit(versions, run, mistake)
            self._results[result.task] = replace(result, score=max(result.score, earned))

        feedback = Feedback(
            filename=source.filename,
            text=source.text,
            tasks=tuple(self._results.values()),
            notes=notes,
            answers=source.answers,
            picture=svg,
            cells=source.cells,
            answer_pictures={**source.answer_pictures, **plots},
        )
        if reason := reason_to_hold(versions, self._scoring_runs):
            out_of = sum(task.points for task in self._assignment.tasks)
            raise NeedsAttention(
                f"{reason} The tests gave {points(feedback.score)} of {points(out_of)}. "
                "Read the work, and put its mark under `override` in adjustments.csv."
            )
        return Marking(
            feedback,
            confinement=self._suite.spawner.confinement,
            staff_checks=tuple(self._staff_checks),
            behaviours=self._failure_digests,
            mends=self._mends.descriptions,
        )

    def _mark_task(self, task: Task, examples: Mapping[Check, Failure]) -> TaskResult:
        """Score one task. `examples` are its visible failures on the submitted code."""
        not_run = task_result(task, [check.not_run() for check in self._suite.checks_of(task)])
        waiting_on = tuple(name for name in task.only_with if not self._results[name].passed)
        if waiting_on:
            return replace(not_run, waiting_on=waiting_on)
        if breach := find_breach(self._versions.source.code, self._assignment, task):
            # The code uses a forbidden name. The broken rule is shown as the task's first check.
            result = with_breach(not_run, task, breach)
            rule = result.checks[0]
            assert rule.detail is not None
            self._staff_checks.append(
                StaffCheck(task.name, rule.title, rule.hidden, rule.verdict, rule.detail)
            )
            self._failure_digests[task.name] = digest(breach.name)
            return result

        foundations = self._assignment.foundations(task)
        failed = [earlier for earlier in foundations if not self._results[earlier.name].passed]
        best, *others = self._follow_through.best_runs(task, failed)
        self._scoring_runs.append(best)
        details = _details_to_show(best, examples)
        checks = [check.result(best.failure(check), details.get(check)) for check in best.checks]
        result = replace(task_result(task, checks), mended=best.mended, assisted_by=best.replaced)
        if result.passed:
            return result

        self._record_for_staff(best)
        if result.example and result.example.verdict is Verdict.UNWRITTEN:
            return replace(result, assisted_by=())
        # A mistake may show only with one of our stand-ins, such as one that updates in place.
        with_stand_ins = [run for run in others if run.replaced]
        result = self._name_the_mistake(result, [best, *with_stand_ins])
        if not self._search:
            return result
        slip = self._mends.search(best, failed, has_named_mistake=bool(result.mistake))
        return slip.shown_in(result) if slip else result

    def _name_the_mistake(self, result: TaskResult, runs: list[TaskRun]) -> TaskResult:
        """Try the probes on each run's code in turn, and add the first named mistake that fits."""
        known = signatures(self._suite, result.task)
        probes = self._suite.probes.get(result.task, {})
        for run in runs:
            result = diagnose(result, known, probes, run.version.session)
            if result.mistake:
                self._runs_with_mistakes.append((run, result.mistake))
            if result.mistake or run.met_a_limit:
                break
        return result

    def _record_for_staff(self, run: TaskRun) -> None:
        """Record the failures in full, and a digest for grouping students who fail the same way."""
        task, outcomes = run.task.name, []
        for check, failure in run.failures().items():
            verdict = failure.verdict
            if verdict is Verdict.NOT_RUN:
                continue
            staff_check = StaffCheck(task, check.title, check.hidden, verdict, failure.detail)
            self._staff_checks.append(staff_check)
            outcomes.append([check.id, str(verdict), type(failure).__name__, run.outcomes[check]])
        self._failure_digests[task] = digest(outcomes)

    def _visible_failures(self) -> dict[Task, dict[Check, Failure]]:
        """Run the visible checks, and return the failures that the student may be shown.

        A task that would probably hang, as an earlier one did, is not run and has no entry.
        """
        runs = self._versions.submitted_runs
        by_task: dict[Task, dict[Check, Failure]] = {}
        for task, run in runs.items():
            required = [runs[self._assignment.task(name)] for name in task.only_with]
            if any(each.met_a_limit for each in required) or self._follow_through.would_hang(task):
                continue
            by_task[task] = {}
            for check in run.checks:
                failure = None if check.hidden else run.failure(check)
                if failure and failure.verdict is not Verdict.NOT_RUN:
                    by_task[task][check] = failure

        # An ordinary test ran in a sandbox that holds the hidden tests, and its message could
        # quote them. So it is run again in a sandbox without them. A failure with `advice` needs
        # no second run: it is about a limit, and the kit wrote all of its text.
        for check in self._suite.checks:
            failures = by_task.get(self._assignment.task(check.task), {})
            if check.runs_in_sandbox and check in failures and not failures[check].advice:
                if safe_failure := self._versions.visible.runner.failure(check):
                    failures[check] = safe_failure
                else:
                    del failures[check]
        return by_task


def _details_to_show(run: TaskRun, examples: Mapping[Check, Failure]) -> dict[Check, Detail]:
    """Choose the examples that illustrate the failures of `run`, which gave the task its score.

    `run` may have used stand-ins, but the `examples` come from the submitted code. An example that
    an earlier task's mistake has changed is shown only if there is no other, with a warning.
    """
    unaffected, affected = {}, {}
    for check, failure in run.failures().items():
        example = examples.get(check)
        if example is None or example.verdict is not failure.verdict:
            continue
        if example.function in run.replaced:
            continue
        detail = example.for_student
        has_same_message = (
            check.runs_in_sandbox and failure.detail.problem == example.detail.problem
        )
        if has_same_message or failure.detail == example.detail:
            unaffected[check] = detail
        elif run.replaced:
            functions = " and ".join(run.replaced)
            warning = f"This example ran with your own {functions}, which also affects it."
            problem = f"{warning} {detail.problem}".strip()
            affected[check] = replace(detail, problem=problem, line=None)
        else:
            affected[check] = detail
    return unaffected or affected


def _notes(versions: Versions) -> tuple[Note, ...]:
    """Return the notes for the student, such as which top-level statements were left out."""
    left_out = versions.submitted.call_sandbox.notes
    if left_out is None and _left_out_by_test_sandbox(versions.submitted):
        # Only ordinary tests have run. Their notes could quote hidden files, so rerun without them.
        versions.visible.runner.run_tests()
        left_out = _left_out_by_test_sandbox(versions.visible)
    notes = [*versions.source.notes, *(left_out or ())]
    return tuple(sorted(notes, key=lambda note: note.line or 0))


def _left_out_by_test_sandbox(version: Version) -> list[Note]:
    dropped = (note for report in version.runner.reports.values() for note in report.notes)
    return version.test_sandbox.plan.notes(list(dict.fromkeys(dropped))[:MAX_NOTES])


def _plots(versions: Versions) -> dict[str, tuple[str, ...]]:
    """Return the plots that a notebook's hand-marked cells draw, by the name of the question."""
    assignment = versions.suite.assignment
    questions = [question.name for question in assignment.questions if question.code]
    if not (questions and assignment.notebook):
        return {}
    try:
        drawn = versions.visible.test_sandbox.perform(Request.for_test(PICTURES)).value
    except Interrupted:
        return {}
    plots = {}
    for name in questions:
        if type(drawn) is dict and isinstance(drawn.get(name), list | tuple):
            plots[name] = pictures_to_show([plot for plot in drawn[name] if type(plot) is str])
    return plots
