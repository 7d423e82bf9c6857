"""Marks one submission: each task's score, its named mistake, and the line to look at.

All that the student will be shown is gathered first, while their sandbox has seen only visible
inputs and their own code. Only then does it get the hidden inputs. Every other version of their
code has another sandbox, from which only verdicts are taken.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from autograder.explain.asking import Explainer
from autograder.grading.context import GradingContext
from autograder.grading.follow_through import FollowThrough
from autograder.grading.mends import Mends
from autograder.grading.prices import price
from autograder.grading.sandboxes import Sandboxes
from autograder.grading.task_run import CheckRun, TaskRun
from autograder.model.assignment import Task
from autograder.model.code import Source
from autograder.model.marking import Feedback, Marking, StaffCheck
from autograder.model.results import CheckResult, Detail, TaskResult, Verdict
from autograder.runner.calls import Call
from autograder.runner.diagnosis import diagnose
from autograder.runner.failures import Failure
from autograder.runner.judging import Check, task_result
from autograder.runner.plain_data import digest
from autograder.source.forbidden import Breach, find_breach, with_breach

_MAX_PICTURE_CHARACTERS = 60_000


def mark_source(context: GradingContext, source: Source, search: bool) -> Marking:
    with Sandboxes(context, source.code) as sandboxes:
        return _Marker(context, source, sandboxes, search).marking()


class _Marker:
    def __init__(
        self, context: GradingContext, source: Source, sandboxes: Sandboxes, search: bool
    ) -> None:
        self._search = search
        self._context = context
        self._assignment = context.assignment
        self._source = source
        self._sandboxes = sandboxes
        self._session = sandboxes.session()
        self._session.answered = [] if context.suite.picture else None
        self._mends = Mends(context, source, sandboxes)
        self._follow_through = FollowThrough(context, sandboxes, self._mends)
        self._own = self._follow_through.own
        self._diagnosed: dict[str, TaskRun] = {}
        self._results: dict[str, TaskResult] = {}
        self._staff_checks: list[StaffCheck] = []
        self._behaviours: dict[str, str] = {}

    def marking(self) -> Marking:
        examples = self._visible_failures()
        picture = self._picture()
        notes = sorted(
            [*self._source.notes, *(self._sandboxes.own.notes or ())], key=lambda n: n.line or 0
        )
        # From here on the student's code may have seen hidden inputs.
        for task in self._assignment.tasks:
            self._results[task.name] = self._mark(task, examples)
        # This runs checks on the reference, so it waits until the student's have all been run.
        for name, run in self._diagnosed.items():
            result = self._results[name]
            earned = price(self._context, self._sandboxes, run, result.mistake)
            self._results[name] = replace(result, score=max(result.score, earned))
        source, tasks = self._source, tuple(self._results.values())
        return Marking(
            Feedback(
                source.filename,
                source.text,
                tasks,
                tuple(notes),
                source.answers,
                picture,
                source.cells,
                source.answer_pictures,
            ),
            confinement=self._context.spawner.confinement,
            staff_checks=tuple(self._staff_checks),
            behaviours=self._behaviours,
            mends=self._mends.accounts,
        )

    def _visible_failures(self) -> dict[Check, Failure]:
        failures: dict[Check, Failure] = {}
        by_task: dict[Task, list[Failure]] = {}
        for task, own in self._own.items():
            required = [self._own[self._assignment.task(name)] for name in task.only_with]
            would_hang = self._follow_through.would_hang(task)
            if not (would_hang or any(run.over_limit for run in required)):
                by_task[task] = []
                for check in self._context.suite.checks[task.name]:
                    if not check.hidden and (failure := own.outcome(check).failure):
                        failures[check] = failure
                        by_task[task].append(failure)
        explainer, explained = Explainer(self._session, self._sandboxes.plan, by_task), set()
        for task, found in by_task.items():
            # A later task that tests the same code would only tell the same story.
            if found and task.functions not in explained:
                explainer.explain(found)
                explained.add(task.functions)
        return failures

    def _mark(self, task: Task, examples: Mapping[Check, Failure]) -> TaskResult:
        suite = self._context.suite
        if waiting := tuple(name for name in task.only_with if not self._results[name].passed):
            skipped = [check.not_run() for check in suite.checks[task.name]]
            return replace(task_result(task, skipped), waiting_on=waiting)
        if breach := find_breach(self._source.code, self._assignment, task):
            return self._mark_breach(task, breach)
        failed = [t for t in self._assignment.foundations(task) if not self._results[t.name].passed]
        best, *others = self._follow_through.best_runs(task, failed)
        outcomes = best.outcomes()
        result = task_result(task, _with_examples(outcomes, examples, best.replaced))
        unwritten = result.example is not None and result.example.verdict is Verdict.UNWRITTEN
        result = replace(result, assisted_by=() if unwritten else best.replaced, mended=best.mended)
        if result.passed:
            return result
        self._record_for_staff(task, outcomes)
        signatures = () if unwritten else self._context.signatures(task.name)
        # The mistake may show itself only beside the style of helper that the student wrote for.
        for run in [best, *(other for other in others if other.replaced)]:
            result = diagnose(result, signatures, suite.probes.get(task.name, {}), run.session)
            if result.mistake or run.over_limit:
                break
        self._diagnosed[task.name] = run
        searched = self._search and not unwritten
        if searched and (slip := self._mends.search(best, failed, bool(result.mistake))):
            result = slip.shown_in(result)
        return result

    def _mark_breach(self, task: Task, breach: Breach) -> TaskResult:
        skipped = [check.not_run() for check in self._context.suite.checks[task.name]]
        result = with_breach(task_result(task, skipped), task, breach)
        rule = result.checks[0]
        assert rule.detail is not None
        self._staff_checks.append(
            StaffCheck(task.name, rule.title, False, rule.verdict, rule.detail)
        )
        self._behaviours[task.name] = digest(breach.name)
        return result

    def _record_for_staff(self, task: Task, outcomes: Sequence[CheckRun]) -> None:
        for outcome in outcomes:
            if failure := outcome.failure:
                check = outcome.check
                self._staff_checks.append(
                    StaffCheck(
                        task.name, check.title, check.hidden, failure.verdict, failure.detail
                    )
                )
        self._behaviours[task.name] = digest(
            [
                o.failure and (str(o.failure.verdict), type(o.failure).__name__, o.behaviour)
                for o in outcomes
            ]
        )

    def _picture(self) -> str:
        if not self._context.suite.picture:
            return ""
        session = self._session
        has_hung = any(run.over_limit for run in self._own.values())
        returned = {call.key for call in session.calls} - set(session.hung) if has_hung else None

        def refusal(call: Call) -> Failure | None:
            if returned is None or call.key in returned:
                return None
            return Failure(Verdict.NOT_RUN, Detail("This call might never end."))

        # A picture that cannot be drawn from what the student returns is no reason to hold a mark.
        with session.answering_again(), session.check(refusal), suppress(Failure, Exception):
            picture = str(self._context.suite.picture(session.student))
            return picture if len(picture) <= _MAX_PICTURE_CHARACTERS else ""
        return ""


def _with_examples(
    outcomes: Sequence[CheckRun], examples: Mapping[Check, Failure], replaced: Sequence[str]
) -> list[CheckResult]:
    """These verdicts, each with a detail only where one of `examples` tells the same story."""
    found = {
        outcome: example
        for outcome in outcomes
        if (example := examples.get(outcome.check))
        and example.verdict is outcome.verdict
        and example.function not in replaced
    }
    # Prefer examples that an earlier mistake has not coloured.
    same = {
        o: f.for_student for o, f in found.items() if o.failure and o.failure.detail == f.detail
    }
    shown = same or {o: _with_warning(f.for_student, replaced) for o, f in found.items()}
    return [
        o.check.result(o.failure, shown.get(o)) if o.ran else o.check.not_run() for o in outcomes
    ]


def _with_warning(detail: Detail, replaced: Sequence[str]) -> Detail:
    warning = f"This example ran with your own {' and '.join(replaced)}, which also affects it."
    return replace(detail, problem=f"{warning} {detail.problem}".strip(), line=None)
