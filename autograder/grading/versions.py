"""The versions of one submission that get marked, and the sandboxes in which they run.

A version is the code as written, or that code with some functions of ours in place, or with a slip
mended. Each version has a sandbox for calls and another for tests, which start when first needed.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from autograder.grading.stand_ins import StandIns
from autograder.grading.suite import Suite
from autograder.model.assignment import Assignment, Task
from autograder.model.code import CellStart, Source
from autograder.model.results import Verdict
from autograder.runner.diagnosis import Signature
from autograder.runner.failures import Failure
from autograder.runner.judging import Check, CheckRunner, stops_task
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import NO_STAND_IN, StandIn
from autograder.runner.proxy import Session, TwoSandboxes
from autograder.sandbox.remote import SandboxClient
from autograder.sandbox.spawners import Spawner
from autograder.source.statements import SUBMISSION


class GradingContext:
    """What a worker prepares once for a whole class."""

    def __init__(
        self, suite: Suite, spawner: Spawner, signatures: Callable[[str], Sequence[Signature]]
    ) -> None:
        """`signatures` gives what each of a task's named mistakes does on its probes."""
        self.suite = suite
        self.assignment: Assignment = suite.assignment
        self.spawner = spawner
        self.signatures = signatures
        self.stand_ins = StandIns(suite.materials)
        suite.list_checks(lambda plan: SandboxClient(spawner, plan))

    def plan_for(self, code: str, cells: tuple[CellStart, ...]) -> LoadPlan:
        plan = LoadPlan.of(self.assignment, code, SUBMISSION, cells)
        plan.given = self.stand_ins.given
        return plan


class Version:
    """One version of the code, on which each check is run at most once."""

    def __init__(self, calls: SandboxClient, tests: SandboxClient, checks: Sequence[Check]) -> None:
        self.plan, self.stand_in = calls.plan, calls.stand_in
        self.calls = calls
        self.tests = tests
        sandboxes = TwoSandboxes(lambda: calls, lambda: tests)
        self.session = Session(sandboxes, self.plan.assignment, self.plan.program.parameters)
        self.runner = CheckRunner(checks, self.session)


class Versions(AbstractContextManager["Versions"]):
    """Makes the versions of one submission. Leaving the `with` ends all their sandboxes.

    Only two sandboxes are alive at once, since in WebAssembly each takes much memory: the one for
    calls to the student's own code, and the latest other one.
    """

    def __init__(self, context: GradingContext, source: Source) -> None:
        self._context = context
        self.plan = context.plan_for(source.code, source.cells)
        self._other: SandboxClient | None = None
        suite = context.suite
        calls = SandboxClient(context.spawner, self.plan)
        tests = self.new_sandbox(self.plan.with_tests(suite.files(hidden=True)))
        self.own = Version(calls, tests, suite.in_order)
        """The code as the student wrote it."""
        self.visible = self.own
        """The same code, with a sandbox for tests that never holds a hidden file."""
        if suite.has_hidden_checks:
            tests = self.new_sandbox(self.plan.with_tests(suite.files(hidden=False)))
            self.visible = Version(calls, tests, [c for c in suite.in_order if not c.hidden])
            self.visible.session.calls = self.own.session.calls
            self.visible.runner.hung = self.own.runner.hung
        self.all = [self.own, self.visible]
        self._known = {(source.code, NO_STAND_IN): self.own}

    def __exit__(self, *error: object) -> None:
        self.own.calls.close()
        if self._other:
            self._other.close()

    def stand_ins(self, task: Task, failed: Sequence[Task]) -> list[StandIn]:
        return self._context.stand_ins.for_task(task, failed, self.plan.program.written)

    def with_stand_in(self, stand_in: StandIn, mended: LoadPlan | None = None) -> Version:
        """Return the student's code, or this `mended` copy, with our functions in place of some."""
        key = (mended or self.plan).program.code, stand_in
        if key not in self._known:
            if mended is None:
                plan = self.plan.with_tests(None)
            else:
                plan = mended.without_demos() if self.plan.skip else mended
            self._known[key] = version = self.fresh(plan, stand_in)
            if mended is None:
                version.runner.avoided = self._still_hanging(stand_in)
                # Their demos that hung stay out. Our test cells may well finish on our functions.
                version.tests.plan.skip = {at for at in self.own.tests.plan.skip if type(at) is int}
        return self._known[key]

    def _still_hanging(self, stand_in: StandIn) -> set[str]:
        """Name the tasks that hung on the student's code, and that this stand-in cannot help."""
        assignment, still = self._context.assignment, set()
        for task in map(assignment.task, self.own.runner.hung):
            tested = {name for t in (task, *assignment.foundations(task)) for name in t.functions}
            if tested.isdisjoint(stand_in.replaced):
                still.add(task.name)
        return still

    def fresh(self, plan: LoadPlan, stand_in: StandIn = NO_STAND_IN) -> Version:
        """Return a version of any code, on which no check has run yet."""
        suite = self._context.suite
        tests = self.new_sandbox(plan.with_tests(suite.files(hidden=True)), stand_in)
        self.all.append(Version(self.new_sandbox(plan, stand_in), tests, suite.in_order))
        return self.all[-1]

    def new_sandbox(self, plan: LoadPlan, stand_in: StandIn = NO_STAND_IN) -> SandboxClient:
        return SandboxClient(self._context.spawner, plan, stand_in, self._make_room_for)

    def _make_room_for(self, sandbox: SandboxClient) -> None:
        other, self._other = self._other, sandbox
        if other and other is not sandbox:
            other.close()
            for version in self.all:
                if version.tests is other:
                    version.runner.start_again()


@dataclass(frozen=True)
class CheckRun:
    """How one check went."""

    check: Check
    ran: bool = True
    failure: Failure | None = None
    behaviour: str = ""
    """A digest of what the failing call returned."""

    @property
    def verdict(self) -> Verdict:
        if self.failure:
            return self.failure.verdict
        return Verdict.PASSED if self.ran else Verdict.NOT_RUN

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASSED

    @property
    def earned(self) -> float:
        """The part of its weight that the check has earned."""
        if self.passed:
            return self.check.weight
        return self.check.weight * self.failure.credit if self.failure else 0


class TaskRun:
    """One task's checks on one version. Each is run only when its outcome is needed."""

    def __init__(
        self, context: GradingContext, task: Task, version: Version, mended: tuple[str, ...] = ()
    ) -> None:
        """`mended` names the earlier tasks whose slips are mended in this version."""
        self.task = task
        self.version = version
        self.replaced = version.stand_in.replaced
        self.mended = mended
        self._checks = context.suite.checks[task.name]
        self._outcomes: dict[Check, CheckRun] = {}
        self._hangs = 0

    def outcome(self, check: Check) -> CheckRun:
        if check not in self._outcomes:
            is_stopped = stops_task(self.task, check, self._hangs)
            self._outcomes[check] = CheckRun(check, False) if is_stopped else self._run(check)
        return self._outcomes[check]

    def _run(self, check: Check) -> CheckRun:
        if (failure := self.version.runner.failure(check)) is None:
            return CheckRun(check)
        if failure.verdict is Verdict.OVER_LIMIT:
            self._hangs += 1
        if check.beside:
            return CheckRun(check, True, failure, failure.detail.problem)
        return CheckRun(check, True, failure, self.version.session.latest_digest())

    @property
    def over_limit(self) -> bool:
        """Whether the code has met a limit in a check so far."""
        return self._hangs > 0

    @property
    def broke(self) -> bool:
        """Whether the code has raised or crashed in a check so far."""
        return any(outcome.verdict is Verdict.ERROR for outcome in self._outcomes.values())

    def outcomes(self) -> list[CheckRun]:
        return [self.outcome(check) for check in self._checks]

    def merit(self) -> float:
        """Rank this run against others that fail: by the weight earned, or by how far it got."""
        if self.task.split:
            return sum(outcome.earned for outcome in self.outcomes())
        failed = (i for i, check in enumerate(self._checks) if not self.outcome(check).passed)
        return next(failed, len(self._checks))

    def passes(self) -> bool:
        return all(self.outcome(check).passed for check in self._checks)
