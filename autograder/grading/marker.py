"""Marks one submission: each task's score, its named mistake, and the line to look at.

All that the student will be shown is gathered first, from sandboxes that have seen only visible
inputs and the student's own code. From every other sandbox, only verdicts reach the student.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from autograder.grading.follow_through import FollowThrough
from autograder.grading.holds import reasons_to_hold
from autograder.grading.mends import Mends, explain_failures
from autograder.grading.named_mistakes import partial_credit, signatures
from autograder.grading.versions import TaskRun, Version, Versions
from autograder.model.assignment import Task
from autograder.model.errors import NeedsAttention
from autograder.model.marking import Feedback, Marking, StaffCheck
from autograder.model.results import Detail, Note, TaskResult, Verdict, points
from autograder.runner.diagnosis import diagnose
from autograder.runner.failures import Failure
from autograder.runner.judging import PICTURES, Check, task_result
from autograder.runner.limits import Interrupted
from autograder.runner.messages import MAX_NOTES, Reply, Request, fingerprint
from autograder.runner.plain_data import Handle, digest
from autograder.runner.proxy import Call, NotPlain, Sandbox
from autograder.source.forbidden import find_breach, with_breach
from autograder.source.notebook import pictures_to_show

_MAX_PICTURE_CHARACTERS = 60_000
_MAX_CACHED_BYTES = 2**20


class Marker:
    """Marks one submission. Without the `search` there are no lines, mends or mend credit."""

    def __init__(self, versions: Versions, search: bool) -> None:
        self._versions = versions
        self._search = search
        self._suite = versions.suite
        self._assignment = versions.suite.assignment
        self._mends = Mends(versions)
        self._follow_through = FollowThrough(versions, self._mends)
        self._results: dict[str, TaskResult] = {}
        self._deciding_runs: list[TaskRun] = []
        self._named_mistakes: list[tuple[TaskRun, str]] = []
        self._staff_checks: list[StaffCheck] = []
        self._behaviours: dict[str, str] = {}

    def marking(self) -> Marking:
        """Return the marking, or raise `NeedsAttention` if the mark is in doubt."""
        versions, source = self._versions, self._versions.source
        session = versions.own.session
        sandbox = session.sandbox
        if self._suite.picture:
            session.sandbox = _CachingSandbox(sandbox)
        versions.own.runner.run_tests()
        examples = self._visible_failures()
        notes, plots = self._notes(), self._plots()
        explain_failures(versions.visible, examples)
        picture = ""
        if isinstance(session.sandbox, _CachingSandbox):
            session.sandbox.is_recording = False
            picture = self._picture()
        session.sandbox = sandbox

        # From here on, the sandbox that answers calls may have seen hidden inputs.
        for task in self._assignment.tasks:
            self._results[task.name] = self._mark(task, examples.get(task, {}))
        # This runs checks on the reference, so it waits until the student's have all been run.
        for run, mistake in self._named_mistakes:
            result = self._results[run.task.name]
            earned = partial_credit(versions, run, mistake)
            self._results[result.task] = replace(result, score=max(result.score, earned))

        feedback = Feedback(
            filename=source.filename,
            text=source.text,
            tasks=tuple(self._results.values()),
            notes=notes,
            answers=source.answers,
            picture=picture,
            cells=source.cells,
            answer_pictures={**source.answer_pictures, **plots},
        )
        if reason := next(reasons_to_hold(versions, self._deciding_runs), ""):
            most = sum(task.points for task in self._assignment.tasks)
            raise NeedsAttention(
                f"{reason} The tests gave {points(feedback.score)} of {points(most)}. "
                "Read the work, and put its mark under `override` in adjustments.csv."
            )
        return Marking(
            feedback,
            confinement=self._suite.spawner.confinement,
            staff_checks=tuple(self._staff_checks),
            behaviours=self._behaviours,
            mends=self._mends.descriptions,
        )

    def _visible_failures(self) -> dict[Task, dict[Check, Failure]]:
        """Run the visible checks, and return the failures that the student may be shown.

        A task that would probably hang, as an earlier one did, is not run and has no entry.
        """
        own = self._follow_through.own
        by_task: dict[Task, dict[Check, Failure]] = {}
        for task, run in own.items():
            required = [own[self._assignment.task(name)] for name in task.only_with]
            required_hung = any(earlier.count(Verdict.OVER_LIMIT) for earlier in required)
            if required_hung or self._follow_through.would_hang(task):
                continue
            by_task[task] = {}
            for check in run.checks:
                failure = None if check.hidden else run.failure(check)
                if failure and failure.verdict is not Verdict.NOT_RUN:
                    by_task[task][check] = failure

        # What a test says beside hidden files could quote them, so it is run again without those.
        # A failure with `advice` is about a limit, and holds only our own words.
        for check in self._suite.checks:
            failures = by_task.get(self._assignment.task(check.task), {})
            if check.beside and check in failures and not failures[check].advice:
                if again := self._versions.visible.runner.failure(check):
                    failures[check] = again
                else:
                    del failures[check]
        return by_task

    def _notes(self) -> tuple[Note, ...]:
        """Say which statements were left out, as far as a sandbox with nothing hidden has seen."""
        own, visible = self._versions.own, self._versions.visible
        left_out = own.calls.notes
        if left_out is None and _left_out_of_tests(own):
            visible.runner.run_tests()
            left_out = _left_out_of_tests(visible)
        notes = [*self._versions.source.notes, *(left_out or ())]
        return tuple(sorted(notes, key=lambda note: note.line or 0))

    def _plots(self) -> dict[str, tuple[str, ...]]:
        """Return the plots of a notebook's hand-marked cells, by question."""
        asked = [question.name for question in self._assignment.questions if question.code]
        if not (asked and self._assignment.notebook):
            return {}
        # Students see their plots, so these cannot come from beside hidden tests.
        try:
            drawn = self._versions.visible.tests.perform(Request.for_test(PICTURES)).value
        except Interrupted:
            return {}
        plots = {}
        for name in asked:
            if type(drawn) is dict and isinstance(drawn.get(name), list | tuple):
                plots[name] = pictures_to_show([plot for plot in drawn[name] if type(plot) is str])
        return plots

    def _picture(self) -> str:
        """Draw the assignment's picture from what the student's code returns."""
        session = self._versions.own.session
        has_hung = any(run.count(Verdict.OVER_LIMIT) for run in self._follow_through.own.values())
        returned = {call.key for call in session.calls} - set(session.hung) if has_hung else None

        def refusal(call: Call) -> Failure | None:
            """After a timeout, allow only the calls that are known to return."""
            if returned is None or call.key in returned:
                return None
            return Failure(Verdict.NOT_RUN, Detail("This call might never end."))

        picture = ""
        # A picture that cannot be drawn from what the student returns is no reason to hold a mark.
        with session.check(refusal), suppress(Failure, NotPlain, Exception):
            picture = str(self._suite.picture(session.student))
        return picture if len(picture) <= _MAX_PICTURE_CHARACTERS else ""

    def _mark(self, task: Task, examples: Mapping[Check, Failure]) -> TaskResult:
        """Score one task. `examples` are its visible failures on the student's own code."""
        not_run = task_result(task, [check.not_run() for check in self._suite.checks_of(task)])
        if waiting := tuple(name for name in task.only_with if not self._results[name].passed):
            return replace(not_run, waiting_on=waiting)
        if breach := find_breach(self._versions.source.code, self._assignment, task):
            # The task uses a forbidden name. That rule is shown as its first check.
            result = with_breach(not_run, task, breach)
            rule = result.checks[0]
            assert rule.detail is not None
            staff_check = StaffCheck(task.name, rule.title, False, rule.verdict, rule.detail)
            self._staff_checks.append(staff_check)
            self._behaviours[task.name] = digest(breach.name)
            return result

        foundations = self._assignment.foundations(task)
        failed = [earlier for earlier in foundations if not self._results[earlier.name].passed]
        best, *others = self._follow_through.best_runs(task, failed)
        self._deciding_runs.append(best)
        details = _details_to_show(best, examples)
        checks = [check.result(best.failure(check), details.get(check)) for check in best.checks]
        result = replace(task_result(task, checks), mended=best.mended)
        if not result.passed:
            self._record_for_staff(best)
        if result.example and result.example.verdict is Verdict.UNWRITTEN:
            return result
        result = replace(result, assisted_by=best.replaced)
        if result.passed:
            return result

        # The mistake may show only with the style of stand-in that the student's code relies on.
        result = self._with_mistake(result, [best, *(run for run in others if run.replaced)])
        if self._search and (slip := self._mends.search(best, failed, bool(result.mistake))):
            return slip.shown_in(result)
        return result

    def _with_mistake(self, result: TaskResult, runs: list[TaskRun]) -> TaskResult:
        """Add the named mistake that the first of these runs shows, if any does."""
        known = signatures(self._suite, result.task)
        probes = self._suite.probes.get(result.task, {})
        for run in runs:
            result = diagnose(result, known, probes, run.version.session)
            if result.mistake:
                self._named_mistakes.append((run, result.mistake))
            if result.mistake or run.count(Verdict.OVER_LIMIT):
                break
        return result

    def _record_for_staff(self, run: TaskRun) -> None:
        """Keep the failures with their hidden inputs, and a digest that groups equal mistakes."""
        task, behaviours = run.task.name, []
        for check, failure in run.failures().items():
            verdict = failure.verdict
            if verdict is Verdict.NOT_RUN:
                continue
            staff_check = StaffCheck(task, check.title, check.hidden, verdict, failure.detail)
            self._staff_checks.append(staff_check)
            behaviours.append(
                [check.id, str(verdict), type(failure).__name__, run.behaviours[check]]
            )
        self._behaviours[task] = digest(behaviours)


class _CachingSandbox:
    """Records the visible checks' replies, since the picture repeats their longest calls."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.is_recording = True
        """Once this is False, a recorded request is answered without asking the sandbox."""
        self._sandbox = sandbox
        self._replies: dict[bytes, Reply] = {}
        self._picture_has_asked = False

    def perform(self, request: Request) -> Reply:
        key = fingerprint(request._replace(first=False))
        if self.is_recording:
            reply = self._sandbox.perform(request)
            # An object's number, and its state, depend on all that its sandbox did before.
            both = key + fingerprint(reply)
            if len(both) < _MAX_CACHED_BYTES and Handle.__name__.encode() not in both:
                self._replies[key] = reply
            return reply
        if key in self._replies:
            return self._replies[key]
        # The picture's limits start with its first request that reaches the sandbox.
        request = request._replace(first=not self._picture_has_asked)
        self._picture_has_asked = True
        return self._sandbox.perform(request)


def _left_out_of_tests(version: Version) -> list[Note]:
    """Return a note for each statement that the version's sandbox for tests has left out."""
    dropped = (note for remarks in version.runner.remarks.values() for note in remarks.notes)
    return version.tests.plan.notes(list(dict.fromkeys(dropped))[:MAX_NOTES])


def _details_to_show(run: TaskRun, examples: Mapping[Check, Failure]) -> dict[Check, Detail]:
    """Choose the `examples`, which ran on the student's own code, that fail as this run does.

    Those that an earlier mistake affects are chosen only if there are no others, and then say so.
    """
    unaffected, affected = {}, {}
    for check, failure in run.failures().items():
        example = examples.get(check)
        if example is None or example.verdict is not failure.verdict:
            continue
        if example.function in run.replaced:
            continue
        detail = example.for_student
        has_same_words = check.beside and failure.detail.problem == example.detail.problem
        if has_same_words or failure.detail == example.detail:
            unaffected[check] = detail
        elif run.replaced:
            theirs = " and ".join(run.replaced)
            problem = f"This example ran with your own {theirs}, which also affects it. "
            problem += detail.problem
            affected[check] = replace(detail, problem=problem.strip(), line=None)
        else:
            affected[check] = detail
    return unaffected or affected
