"""The versions of one submission that get marked, and the sandboxes in which they run.

A version is the code as written, or that code with some functions of ours in place, or with a slip
mended. Each version has a sandbox for calls and another for tests, which start when first needed.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from autograder.grading.stand_ins import stand_ins_for
from autograder.grading.suite import Suite
from autograder.model.assignment import Task
from autograder.model.code import CellStart, Source
from autograder.model.results import Detail, Verdict
from autograder.runner.failures import Failure
from autograder.runner.judging import Check, CheckRunner, stops_task
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import NO_STAND_IN, StandIn
from autograder.runner.proxy import Session, TwoSandboxes
from autograder.sandbox.remote import SandboxClient
from autograder.source.statements import SUBMISSION


class Version:
    """One version of the code, on which each check is run at most once."""

    def __init__(self, calls: SandboxClient, tests: SandboxClient, checks: Sequence[Check]) -> None:
        self.plan, self.stand_in = calls.plan, calls.stand_in
        self.calls = calls
        self.tests = tests
        self.checks = checks
        sandboxes = TwoSandboxes(calls, tests)
        self.session = Session(sandboxes, self.plan.assignment, self.plan.program.parameters)
        self.runner = CheckRunner(checks, self.session)


class Versions(AbstractContextManager["Versions"]):
    """Makes the versions of one submission. Leaving the `with` ends all their sandboxes.

    Only two sandboxes are alive at once, since in WebAssembly each takes much memory: the one for
    calls to the student's own code, and the latest other one.
    """

    def __init__(self, suite: Suite, source: Source) -> None:
        self.suite = suite
        self.source = source
        self._plan = plan = self.plan_for(source.code, source.cells)
        self._latest_sandbox: SandboxClient | None = None
        calls = SandboxClient(suite.spawner, plan)
        self.own = Version(calls, self.new_sandbox(plan.with_tests(suite.all_files)), suite.checks)
        """The code as the student wrote it."""
        self.visible = self.own
        """The same code, with a sandbox for tests that never holds a hidden file."""
        if suite.materials.hidden_checks:
            tests = self.new_sandbox(plan.with_tests(suite.visible_files))
            visible_checks = [check for check in suite.checks if not check.hidden]
            self.visible = Version(calls, tests, visible_checks)
            self.visible.session.calls = self.own.session.calls
            self.visible.runner.hung = self.own.runner.hung
        self.all = [self.own, self.visible]
        self._by_code = {(source.code, NO_STAND_IN): self.own}

    def __exit__(self, *error: object) -> None:
        self.own.calls.close()
        if self._latest_sandbox:
            self._latest_sandbox.close()

    def plan_for(self, code: str, cells: tuple[CellStart, ...]) -> LoadPlan:
        plan = LoadPlan.of(self.suite.assignment, code, SUBMISSION, cells)
        plan.given = self.suite.given_functions
        return plan

    def stand_ins(self, task: Task, failed: Sequence[Task]) -> list[StandIn]:
        """List what may take the place of the `failed` tasks' code, when marking `task`."""
        return stand_ins_for(self.suite.materials, task, failed, self._plan.program.written)

    def with_stand_in(self, stand_in: StandIn) -> Version:
        """Return the student's code with our functions in place of some of theirs."""
        key = self.source.code, stand_in
        if key not in self._by_code:
            version = self._by_code[key] = self.fresh(self._plan.with_tests(None), stand_in)
            # The student's statements that hung, which have numbers, stay out. Our own test cells
            # get another chance, since they may well finish with our functions.
            hung_statements = self.own.tests.plan.skip
            version.tests.plan.skip = {place for place in hung_statements if type(place) is int}
            version.runner.avoided = self._still_hanging(stand_in)
        return self._by_code[key]

    def _still_hanging(self, stand_in: StandIn) -> set[str]:
        """Name the tasks that hung on the student's code, and that use nothing that is replaced."""
        assignment, names = self.suite.assignment, set()
        for task in map(assignment.task, self.own.runner.hung):
            tasks = [task, *assignment.foundations(task)]
            if not any(name in each.functions for each in tasks for name in stand_in.replaced):
                names.add(task.name)
        return names

    def mended(self, plan: LoadPlan, stand_in: StandIn) -> Version:
        """Return an edited copy of the student's code, with our functions in place of some."""
        key = plan.program.code, stand_in
        if key not in self._by_code:
            # If a demo hung in the student's code, it would hang here too.
            plan = plan.without_demos() if self._plan.skip else plan
            self._by_code[key] = self.fresh(plan, stand_in)
        return self._by_code[key]

    def of_ours(self, code: str) -> Version:
        """Return a version of the reference or of a variant."""
        return self.fresh(self.plan_for(code, self.suite.materials.reference_cells), NO_STAND_IN)

    def fresh(self, plan: LoadPlan, stand_in: StandIn) -> Version:
        """Return a version on which no check has run yet."""
        tests = self.new_sandbox(plan.with_tests(self.suite.all_files), stand_in)
        version = Version(self.new_sandbox(plan, stand_in), tests, self.suite.checks)
        self.all.append(version)
        return version

    def new_sandbox(self, plan: LoadPlan, stand_in: StandIn = NO_STAND_IN) -> SandboxClient:
        return SandboxClient(self.suite.spawner, plan, stand_in, self._make_room_for)

    def _make_room_for(self, sandbox: SandboxClient) -> None:
        """End the previous sandbox, as this one is about to start."""
        previous, self._latest_sandbox = self._latest_sandbox, sandbox
        if previous and previous is not sandbox:
            previous.close()
            for version in self.all:
                if version.tests is previous:
                    version.runner.start_again()


class TaskRun:
    """One task's checks on one version. Each is run only when its verdict is needed."""

    def __init__(self, task: Task, version: Version, mended: tuple[str, ...] = ()) -> None:
        self.task = task
        self.version = version
        self.replaced = version.stand_in.replaced
        self.mended = mended
        """The names of the earlier tasks whose slips are mended in this version."""
        self.checks = [check for check in version.checks if check.task == task.name]
        self.behaviours: dict[Check, str] = {}
        """For each check that ran and failed: text that is equal for equal wrong results."""
        self._failures: dict[Check, Failure | None] = {}

    def failure(self, check: Check) -> Failure | None:
        """Return None if the check passes. After a timeout, the verdict may be `NOT_RUN`."""
        if check in self._failures:
            return self._failures[check]
        failure: Failure | None
        if stops_task(self.task, check, self.count(Verdict.OVER_LIMIT)):
            failure = Failure(Verdict.NOT_RUN, Detail(""))
        elif failure := self.version.runner.failure(check):
            session = self.version.session
            behaviour = failure.detail.problem if check.beside else session.latest_digest()
            self.behaviours[check] = behaviour
        self._failures[check] = failure
        return failure

    def failures(self) -> dict[Check, Failure]:
        """Run all the checks, and return the failures of those that do not pass."""
        return {check: failure for check in self.checks if (failure := self.failure(check))}

    def passes(self) -> bool:
        return not any(map(self.failure, self.checks))

    def count(self, verdict: Verdict) -> int:
        """Count the checks that have failed with this verdict so far."""
        return sum(failure.verdict is verdict for failure in self._failures.values() if failure)

    def earned(self, check: Check) -> float:
        """Return the part of its weight that the check has earned."""
        failure = self.failure(check)
        return check.weight * failure.credit if failure else check.weight

    def merit(self) -> float:
        """Rank this run against others that fail: by the weight earned, or by how far it got."""
        if self.task.split:
            return sum(map(self.earned, self.checks))
        failed = (place for place, check in enumerate(self.checks) if self.failure(check))
        return next(failed, len(self.checks))
