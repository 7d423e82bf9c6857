"""The versions of one submission that get marked, and the sandboxes in which they run.

A version is the submitted code, or that code with stand-ins (our own right functions) in place of
failed ones, or with a slip mended. Each version has two sandboxes, which start when first needed.
One answers the calls of `student` checks, and the other runs ordinary tests.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from autograder.grading.stand_ins import stand_ins_for
from autograder.grading.suite import Suite
from autograder.model.assignment import Task
from autograder.model.code import CellStart, Source
from autograder.model.results import Detail, Verdict
from autograder.runner.failures import Failure
from autograder.runner.judging import Check, CheckRunner, too_many_hangs
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import NO_STAND_IN, StandIn
from autograder.runner.proxy import Session, TwoSandboxes
from autograder.sandbox.remote import SandboxClient
from autograder.source.statements import SUBMISSION


class Version:
    """One version of the code, on which each check is run at most once."""

    def __init__(self, calls: SandboxClient, tests: SandboxClient, checks: Sequence[Check]) -> None:
        self.plan, self.stand_in = calls.plan, calls.stand_in
        self.call_sandbox = calls
        self.test_sandbox = tests
        self.checks = checks
        sandboxes = TwoSandboxes(calls, tests)
        self.session = Session(sandboxes, self.plan.assignment, self.plan.program.parameters)
        self.runner = CheckRunner(checks, self.session)


class Versions(AbstractContextManager["Versions"]):
    """Makes the versions of one submission. Leaving the `with` ends all their sandboxes.

    Only two sandboxes are alive at once, since in WebAssembly each takes much memory: the one for
    calls to the submitted code, and whichever other sandbox started last.
    """

    def __init__(self, suite: Suite, source: Source) -> None:
        self.suite = suite
        self.source = source
        self._plan = plan = self.plan_for(source.code, source.cells)
        self._latest_sandbox: SandboxClient | None = None
        calls = SandboxClient(suite.spawner, plan)
        tests = self.new_sandbox(plan.with_tests(suite.all_files))
        self.submitted = Version(calls, tests, suite.checks)
        """The code as the student wrote it."""
        tasks = suite.assignment.tasks
        self.submitted_runs = {task: TaskRun(task, self.submitted) for task in tasks}
        self.visible = self.submitted
        """The same code, with only the visible checks and their files."""
        if suite.materials.hidden_checks:
            tests = self.new_sandbox(plan.with_tests(suite.visible_files))
            visible_checks = [check for check in suite.checks if not check.hidden]
            self.visible = Version(calls, tests, visible_checks)
            # Both versions run the same code, so they share what is known of its calls and hangs.
            self.visible.session.calls = self.submitted.session.calls
            self.visible.runner.hung_tasks = self.submitted.runner.hung_tasks
        self.all = [self.submitted, self.visible]
        self._by_code = {(source.code, NO_STAND_IN): self.submitted}

    def __exit__(self, *error: object) -> None:
        self.submitted.call_sandbox.close()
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
            # Keep skipping the student's statements that hung. Our test cells may finish now, so
            # they run again. In `skip`, a statement is an int and a test cell is a str.
            hung = self.submitted.test_sandbox.plan.skip
            version.test_sandbox.plan.skip = {each for each in hung if type(each) is int}
            version.runner.avoided_tasks = self._still_hanging(stand_in)
        return self._by_code[key]

    def _still_hanging(self, stand_in: StandIn) -> set[str]:
        """Name the tasks that hung on the submitted code, and that this stand-in cannot help."""
        assignment, names = self.suite.assignment, set()
        for task in map(assignment.task, self.submitted.runner.hung_tasks):
            tasks = [task, *assignment.foundations(task)]
            if all(set(each.functions).isdisjoint(stand_in.replaced) for each in tasks):
                names.add(task.name)
        return names

    def edited(self, plan: LoadPlan, stand_in: StandIn) -> Version:
        """Return the version for an edited copy of the student's code, which `plan` loads."""
        key = plan.program.code, stand_in
        if key not in self._by_code:
            # If loading the submitted code hung, skip demos such as `print(train(X, y))` here too.
            plan = plan.without_demos() if self._plan.skip else plan
            self._by_code[key] = self.fresh(plan, stand_in)
        return self._by_code[key]

    def of_instructor_code(self, code: str) -> Version:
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
        """End the previous sandbox, because `sandbox` is about to start."""
        previous, self._latest_sandbox = self._latest_sandbox, sandbox
        if previous and previous is not sandbox:
            previous.close()
            for version in self.all:
                if version.test_sandbox is previous:
                    version.runner.start_again()


class TaskRun:
    """One task's checks on one version. A check is run only when its verdict is needed."""

    def __init__(self, task: Task, version: Version, mended: tuple[str, ...] = ()) -> None:
        self.task = task
        self.version = version
        self.replaced = version.stand_in.replaced
        self.mended = mended
        """The names of the earlier tasks whose slips are mended in this version."""
        self.checks = [check for check in version.checks if check.task == task.name]
        self.outcomes: dict[Check, str] = {}
        """For each check that ran and failed: its message, or a digest of the wrong result."""
        self._failures: dict[Check, Failure | None] = {}

    def failure(self, check: Check) -> Failure | None:
        """Return the check's failure, or None if it passes. After a timeout it may be `NOT_RUN`."""
        if check in self._failures:
            return self._failures[check]
        failure: Failure | None
        if too_many_hangs(self.task, check, self._count(Verdict.OVER_LIMIT)):
            failure = Failure(Verdict.NOT_RUN, Detail(""))
        else:
            failure = self.version.runner.failure(check)
            if failure and check.runs_in_sandbox:
                self.outcomes[check] = failure.detail.problem
            elif failure:
                self.outcomes[check] = self.version.session.latest_digest()
        self._failures[check] = failure
        return failure

    def failures(self) -> dict[Check, Failure]:
        """Run all the checks, and return the failure of each check that does not pass."""
        return {check: failure for check in self.checks if (failure := self.failure(check))}

    def passes(self) -> bool:
        return not any(map(self.failure, self.checks))

    @property
    def met_a_limit(self) -> bool:
        """Whether the code has run out of time, memory or space in any check so far."""
        return self._count(Verdict.OVER_LIMIT) > 0

    @property
    def raised(self) -> bool:
        """Whether the code has raised an error, or crashed, in any check so far."""
        return self._count(Verdict.ERROR) > 0

    def _count(self, verdict: Verdict) -> int:
        return [failure.verdict for failure in self._failures.values() if failure].count(verdict)

    def progress(self) -> float:
        """Say how far the run got: the weight earned if `split`, else the first failure's index."""
        if self.task.split:
            return sum(map(self._weight_earned, self.checks))
        failed = (position for position, check in enumerate(self.checks) if self.failure(check))
        return next(failed, len(self.checks))

    def _weight_earned(self, check: Check) -> float:
        failure = self.failure(check)
        return check.weight * failure.credit if failure else check.weight
