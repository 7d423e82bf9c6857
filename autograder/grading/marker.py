"""Marks one submission: each task's score, its named mistake, and the line to look at.

All that the student will be shown is gathered first, from sandboxes that have seen only visible
inputs and the student's own code. From every other sandbox, only verdicts reach the student.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from autograder.grading.follow_through import FollowThrough
from autograder.grading.holds import hold_if_in_doubt
from autograder.grading.mends import Mends, explain_failures
from autograder.grading.partial_credit import partial_credit
from autograder.grading.versions import CheckRun, GradingContext, TaskRun, Version, Versions
from autograder.model.assignment import Task
from autograder.model.code import Source
from autograder.model.marking import Feedback, Marking, StaffCheck
from autograder.model.results import CheckResult, Detail, Note, TaskResult, Verdict
from autograder.runner.calls import Call
from autograder.runner.diagnosis import diagnose
from autograder.runner.failures import Failure
from autograder.runner.judging import PICTURES, Check, task_result
from autograder.runner.limits import Interrupted
from autograder.runner.messages import MAX_NOTES, Reply, Request, fingerprint
from autograder.runner.plain_data import Handle, digest
from autograder.runner.proxy import NotPlain, Sandbox
from autograder.source.forbidden import Breach, find_breach, with_breach
from autograder.source.notebook import pictures_to_show

_MAX_PICTURE_CHARACTERS = 60_000
_MAX_REMEMBERED_BYTES = 2**20


def mark_source(context: GradingContext, source: Source, search: bool) -> Marking:
    """Mark the code. Without the `search` there are no lines, mends or mend credit."""
    with Versions(context, source) as versions:
        return _Marker(context, source, versions, search).marking()


class _Marker:
    def __init__(
        self, context: GradingContext, source: Source, versions: Versions, search: bool
    ) -> None:
        self._search = search
        self._context = context
        self._assignment = context.assignment
        self._source = source
        self._versions = versions
        self._mends = Mends(context, source, versions)
        self._follow_through = FollowThrough(context, versions, self._mends)
        self._own = self._follow_through.own
        self._best: list[TaskRun] = []
        self._diagnosed: dict[str, TaskRun] = {}
        self._results: dict[str, TaskResult] = {}
        self._staff_checks: list[StaffCheck] = []
        self._behaviours: dict[str, str] = {}

    def marking(self) -> Marking:
        session = self._versions.own.session
        memory = session.sandbox = _Remembering(session.sandbox, bool(self._context.suite.picture))
        self._versions.own.runner.run_tests()
        examples = self._visible_failures()
        notes, plots = self._notes(), self._plots()
        self._explain(examples)
        picture = self._picture(memory)
        # From here on, the sandbox that answers calls may have seen hidden inputs.
        for task in self._assignment.tasks:
            self._results[task.name] = self._mark(task, examples)
        # This runs checks on the reference, so it waits until the student's have all been run.
        for name, run in self._diagnosed.items():
            result = self._results[name]
            earned = partial_credit(self._context, self._versions, run, result.mistake)
            self._results[name] = replace(result, score=max(result.score, earned))
        source, tasks = self._source, tuple(self._results.values())
        hold_if_in_doubt(self._context, source, self._versions, tasks, self._best)
        feedback = Feedback(
            filename=source.filename,
            text=source.text,
            tasks=tasks,
            notes=notes,
            answers=source.answers,
            picture=picture,
            cells=source.cells,
            answer_pictures={**source.answer_pictures, **plots},
        )
        return Marking(
            feedback,
            confinement=self._context.spawner.confinement,
            staff_checks=tuple(self._staff_checks),
            behaviours=self._behaviours,
            mends=self._mends.accounts,
        )

    def _visible_failures(self) -> dict[Check, Failure]:
        """Run the visible checks, and return those failures that the student may be shown."""
        failures: dict[Check, Failure] = {}
        self._tried: list[Task] = []
        for task, own in self._own.items():
            required = [self._own[self._assignment.task(name)] for name in task.only_with]
            if self._follow_through.would_hang(task) or any(run.over_limit for run in required):
                continue
            self._tried.append(task)
            for check in self._context.suite.checks[task.name]:
                if not check.hidden and (failure := own.outcome(check).failure):
                    failures[check] = failure
        for check in self._context.suite.in_order:
            # What a test says beside hidden files could quote them. A limit is told in our words.
            if check.beside and check in failures and not failures[check].advice:
                del failures[check]
                if again := self._versions.visible.runner.failure(check):
                    failures[check] = again
        return failures

    def _explain(self, examples: Mapping[Check, Failure]) -> None:
        checks = self._context.suite.checks
        by_task = {
            task: [examples[check] for check in checks[task.name] if check in examples]
            for task in self._tried
        }
        explain_failures(self._versions.visible, by_task)

    def _notes(self) -> tuple[Note, ...]:
        """Say which statements were left out, as far as a sandbox with nothing hidden has seen."""
        own, visible = self._versions.own, self._versions.visible
        left_out = own.calls.notes
        if left_out is None and _left_out_of_tests(own):
            visible.runner.run_tests()
            left_out = _left_out_of_tests(visible)
        return tuple(sorted([*self._source.notes, *(left_out or ())], key=lambda n: n.line or 0))

    def _plots(self) -> dict[str, tuple[str, ...]]:
        """Return the plots of a notebook's hand-marked cells, by question."""
        asked = [question.name for question in self._assignment.questions if question.code]
        if not (asked and self._assignment.notebook):
            return {}
        # Students see their plots, so these cannot come from beside hidden tests.
        try:
            drawn = self._versions.visible.tests.perform(Request("call", PICTURES, [], [], True))
        except Interrupted:
            return {}
        found = drawn.value if type(drawn.value) is dict else {}
        lists = {name: found[name] for name in asked if type(found.get(name)) in (list, tuple)}
        return {
            name: pictures_to_show([plot for plot in plots if type(plot) is str])
            for name, plots in lists.items()
        }

    def _mark(self, task: Task, examples: Mapping[Check, Failure]) -> TaskResult:
        suite = self._context.suite
        if waiting := tuple(name for name in task.only_with if not self._results[name].passed):
            skipped = [check.not_run() for check in suite.checks[task.name]]
            return replace(task_result(task, skipped), waiting_on=waiting)
        if breach := find_breach(self._source.code, self._assignment, task):
            return self._mark_breach(task, breach)
        failed = [t for t in self._assignment.foundations(task) if not self._results[t.name].passed]
        best, *others = self._follow_through.best_runs(task, failed)
        self._best.append(best)
        outcomes = best.outcomes()
        result = task_result(task, _with_examples(outcomes, examples, best.replaced))
        unwritten = result.example is not None and result.example.verdict is Verdict.UNWRITTEN
        result = replace(result, assisted_by=() if unwritten else best.replaced, mended=best.mended)
        if result.passed:
            return result
        self._record_for_staff(task, outcomes)
        signatures = () if unwritten else self._context.signatures(task.name)
        probes = suite.probes.get(task.name, {})
        # The mistake may show itself only beside the style of helper that the student wrote for.
        for run in [best, *(other for other in others if other.replaced)]:
            result = diagnose(result, signatures, probes, run.version.session)
            if result.mistake or run.over_limit:
                break
        self._diagnosed[task.name] = run
        if self._search and not unwritten:
            slip = self._mends.search(best, failed, bool(result.mistake))
            result = slip.shown_in(result) if slip else result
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
        behaviours: list[tuple[str, str, str] | None] = []
        for outcome in outcomes:
            check, failure = outcome.check, outcome.failure
            if failure is None:
                behaviours.append(None)
                continue
            behaviours.append((str(failure.verdict), type(failure).__name__, outcome.behaviour))
            self._staff_checks.append(
                StaffCheck(task.name, check.title, check.hidden, failure.verdict, failure.detail)
            )
        self._behaviours[task.name] = digest(behaviours)

    def _picture(self, memory: "_Remembering") -> str:
        """Draw the assignment's picture from what the student's code returns."""
        if not self._context.suite.picture:
            return ""
        session = self._versions.own.session
        has_hung = any(run.over_limit for run in self._own.values())
        returned = {call.key for call in session.calls} - set(session.hung) if has_hung else None

        def refusal(call: Call) -> Failure | None:
            if returned is None or call.key in returned:
                return None
            return Failure(Verdict.NOT_RUN, Detail("This call might never end."))

        picture = ""
        memory.answer_from_memory()
        # A picture that cannot be drawn from what the student returns is no reason to hold a mark.
        with session.check(refusal), suppress(Failure, NotPlain, Exception):
            picture = str(self._context.suite.picture(session.student))
        session.sandbox = memory.sandbox
        return picture if len(picture) <= _MAX_PICTURE_CHARACTERS else ""


class _Remembering:
    """Keeps the visible checks' replies, since the picture repeats their longest calls."""

    def __init__(self, sandbox: Sandbox, is_needed: bool) -> None:
        self.sandbox = sandbox
        self._is_recording = is_needed
        self._is_answering = self._has_asked = False
        self._replies: dict[bytes, Reply] = {}

    def answer_from_memory(self) -> None:
        self._is_recording, self._is_answering = False, True

    def perform(self, request: Request) -> Reply:
        if not (self._is_recording or self._is_answering):
            return self.sandbox.perform(request)
        key = fingerprint(request._replace(first=False))
        if self._is_answering:
            if key in self._replies:
                return self._replies[key]
            request, self._has_asked = request._replace(first=not self._has_asked), True
        reply = self.sandbox.perform(request)
        # An object's number, and its state, depend on all that its sandbox did before.
        both = key + fingerprint(reply)
        is_plain = len(both) < _MAX_REMEMBERED_BYTES and Handle.__name__.encode() not in both
        if self._is_recording and is_plain:
            self._replies[key] = reply
        return reply


def _left_out_of_tests(version: Version) -> list[Note]:
    dropped = (note for remarks in version.runner.remarks.values() for note in remarks.notes)
    return version.tests.plan.notes(list(dict.fromkeys(dropped))[:MAX_NOTES])


def _with_examples(
    outcomes: Sequence[CheckRun], examples: Mapping[Check, Failure], replaced: Sequence[str]
) -> list[CheckResult]:
    """Return these checks' results, with a detail where one of `examples` ended in the same way."""
    found = {
        outcome: example
        for outcome in outcomes
        if (example := examples.get(outcome.check))
        and example.verdict is outcome.verdict
        and example.function not in replaced
    }
    # An example ran on the student's own code, so prefer those that no earlier mistake affects.
    shown = {o: example.for_student for o, example in found.items() if _is_alike(o, example)}
    if not shown:
        shown = {o: _with_warning(example.for_student, replaced) for o, example in found.items()}
    return [
        o.check.result(o.failure, shown.get(o)) if o.ran else o.check.not_run() for o in outcomes
    ]


def _is_alike(outcome: CheckRun, example: Failure) -> bool:
    if outcome.failure and outcome.check.beside:
        return outcome.failure.detail.problem == example.detail.problem
    return outcome.failure is not None and outcome.failure.detail == example.detail


def _with_warning(detail: Detail, replaced: Sequence[str]) -> Detail:
    if not replaced:
        return detail
    warning = f"This example ran with your own {' and '.join(replaced)}, which also affects it."
    return replace(detail, problem=f"{warning} {detail.problem}".strip(), line=None)
