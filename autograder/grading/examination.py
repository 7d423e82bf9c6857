"""Marks one submission, with follow-through credit and diagnosis.

Its code runs in several hosts. The clean one sees only visible inputs and the student's own code,
and is the only source of what the student is shown. Another takes the hidden inputs, and there is
one more for each set of our functions that stands in for theirs.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace

from autograder.grading.attempt import Attempt, Outcome
from autograder.grading.stand_ins import StandIn, StandIns
from autograder.grading.suite import Suite
from autograder.model import Feedback, Marking, Source, StaffCheck
from autograder.sandbox.remote import RemoteHost
from autograder.sandbox.starters import Starter
from autograder.student.diagnosis import Signature, diagnose
from autograder.student.failures import Failure
from autograder.student.judging import task_result
from autograder.student.loading import Recipe
from autograder.student.proxy import Call, Session
from autograder.student.results import CheckResult, Detail, TaskResult, Verdict
from autograder.student.spec import Task
from autograder.student.statements import compiled
from autograder.student.values import digest

_MAX_PICTURE_CHARACTERS = 60_000


@dataclass(frozen=True)
class Desk:
    """What an examiner prepares once for a whole class."""

    suite: Suite
    starter: Starter
    stand_ins: StandIns
    signatures: Mapping[str, Sequence[Signature]]


def examine(desk: Desk, source: Source) -> Marking:
    with ExitStack() as hosts:
        return _Examination(desk, source, hosts).marking()


class _Examination:
    def __init__(self, desk: Desk, source: Source, hosts: ExitStack) -> None:
        self._desk = desk
        self._assignment = desk.suite.assignment
        self._source = source
        self._hosts = hosts
        program = compiled(source.code, self._assignment.filename)
        self._recipe = Recipe(
            self._assignment, program, self._assignment.filename, desk.stand_ins.given
        )
        self._clean_host = hosts.enter_context(closing(RemoteHost(desk.starter, self._recipe)))
        self._clean = Session(self._clean_host, self._assignment, program.parameters)
        self._private: dict[StandIn, Session] = {}
        self._results: dict[str, TaskResult] = {}
        self._staff_checks: list[StaffCheck] = []
        self._behaviours: dict[str, str] = {}

    def marking(self) -> Marking:
        for task in self._assignment.tasks:
            self._results[task.name] = self._marked(task)
        picture = self._picture()
        notes = [*self._source.notes, *(self._clean_host.notes or ())]
        feedback = Feedback(
            self._source.filename,
            self._source.text,
            tuple(self._results.values()),
            tuple(sorted(notes, key=lambda note: note.line or 0)),
            self._source.answers,
            picture,
        )
        return Marking(
            feedback,
            confinement=self._desk.starter.confinement,
            staff_checks=tuple(self._staff_checks),
            behaviours=self._behaviours,
        )

    def _private_session(self, stand_in: StandIn) -> Session:
        if stand_in not in self._private:
            recipe = replace(self._recipe, skip=set(), stopped=[], follows=self._recipe)
            host = RemoteHost(self._desk.starter, recipe, stand_in.replaced, stand_in.steps)
            self._hosts.enter_context(closing(host))
            self._private[stand_in] = Session(host, self._assignment, recipe.program.parameters)
        return self._private[stand_in]

    def _marked(self, task: Task) -> TaskResult:
        suite, lines = self._desk.suite, self._recipe.program.lines
        if waiting := tuple(name for name in task.only_with if not self._results[name].passed):
            skipped = [check.not_run() for check in suite.checks[task.name]]
            return replace(task_result(task, skipped, lines), waiting_on=waiting)
        own = Attempt(suite, task, self._clean, self._private_session(StandIn((), b"")))
        failed = [t for t in self._assignment.foundations(task) if not self._results[t.name].passed]
        assisted = [
            Attempt(suite, task, session, session, stand_in.replaced)
            for stand_in in self._desk.stand_ins.for_task(task, failed)
            for session in [self._private_session(stand_in)]
        ]
        # Their own version of an earlier task may be the very loop that never ends.
        risky = bool(assisted) and any(_ran_out(self._results[t.name]) for t in failed)
        order = [*assisted, own] if risky else [own, *assisted]
        best = next((attempt for attempt in order if attempt.passes()), None)
        # Short of a pass, the run with our earlier functions is the one that shows this task alone.
        best = best or max([*assisted, own] if task.split else assisted or [own], key=Attempt.merit)
        outcomes = best.outcomes()
        result = task_result(task, _shown(outcomes, best, own), lines)
        unwritten = result.example is not None and result.example.verdict is Verdict.UNWRITTEN
        result = replace(result, assisted_by=() if unwritten else best.replaced)
        if result.passed:
            return result
        self._record_for_staff(task, outcomes)
        signatures = () if unwritten else self._desk.signatures.get(task.name, ())
        found = diagnose(signatures, suite.probes.get(task.name, {}), best.session)
        return replace(result, mistake=found.mistake, hint=found.hint) if found else result

    def _record_for_staff(self, task: Task, outcomes: Sequence[Outcome]) -> None:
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
        if not self._desk.suite.picture:
            return ""
        session = self._clean
        has_hung = any(map(_ran_out, self._results.values()))
        returned = {call.key for call in session.calls} - set(session.hung) if has_hung else None

        def refusal(call: Call) -> Failure | None:
            if returned is None or call.key in returned:
                return None
            return Failure(Verdict.NOT_RUN, Detail("This call might never end."))

        # A picture that cannot be drawn from what the student returns is no reason to hold a mark.
        with session.check(refusal), suppress(Failure, Exception):
            picture = str(self._desk.suite.picture(session.student))
            return picture if len(picture) <= _MAX_PICTURE_CHARACTERS else ""
        return ""


def _ran_out(result: TaskResult) -> bool:
    return any(check.verdict is Verdict.OVER_LIMIT for check in result.checks)


def _shown(outcomes: Sequence[Outcome], best: Attempt, own: Attempt) -> list[CheckResult]:
    """The verdicts of `best`, with details only from the clean host, which ran `own`."""
    details: dict[Outcome, Detail] = {}
    for outcome in outcomes:
        clean = outcome.failure and not outcome.check.hidden and own.outcome(outcome.check).failure
        if clean and clean.verdict is outcome.verdict and clean.function not in best.replaced:
            details[outcome] = clean.detail
    # Prefer examples that an earlier mistake has not coloured.
    same = {o: d for o, d in details.items() if o.failure and o.failure.detail == d}
    return [
        o.check.result(o.failure, (same or details).get(o)) if o.ran else o.check.not_run()
        for o in outcomes
    ]
