"""One task's checks against one version of a submission, each run at most once and if needed."""

from dataclasses import dataclass

from autograder.grading.context import GradingContext
from autograder.grading.sessions import MarkingSession
from autograder.model.assignment import Task
from autograder.model.results import Verdict
from autograder.runner.failures import Failure
from autograder.runner.judging import Check, run_check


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


class TaskRun:
    """`replaced` names the functions that are ours here, and `mended` the tasks that we mended."""

    def __init__(
        self,
        context: GradingContext,
        task: Task,
        session: MarkingSession,
        replaced: tuple[str, ...] = (),
        mended: tuple[str, ...] = (),
    ) -> None:
        self.session = session
        self.replaced = replaced
        self.mended = mended
        self.task = task
        self._checks = context.suite.checks[task.name]
        self._outcomes: dict[Check, CheckRun] = {}
        self.over_limit = False

    def outcome(self, check: Check) -> CheckRun:
        if check not in self._outcomes:
            self._outcomes[check] = CheckRun(check, False) if self.over_limit else self._run(check)
        return self._outcomes[check]

    def _run(self, check: Check) -> CheckRun:
        if (failure := run_check(check, self.session)) is None:
            return CheckRun(check)
        self.over_limit = failure.verdict is Verdict.OVER_LIMIT
        return CheckRun(check, True, failure, self.session.latest_digest())

    @property
    def broke(self) -> bool:
        """Whether the code has raised or crashed in a check so far."""
        return any(outcome.verdict is Verdict.ERROR for outcome in self._outcomes.values())

    def outcomes(self) -> list[CheckRun]:
        return [self.outcome(check) for check in self._checks]

    def merit(self) -> float:
        """The weight of the checks that pass. Where one failure loses all, how many come first."""
        if self.task.split:
            return sum(outcome.check.weight for outcome in self.outcomes() if outcome.passed)
        failed = (i for i, check in enumerate(self._checks) if not self.outcome(check).passed)
        return next(failed, len(self._checks))

    def passes(self) -> bool:
        return all(self.outcome(check).passed for check in self._checks)
