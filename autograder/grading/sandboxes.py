"""The sandboxes that one submission needs: its own, and one for each other version of its code."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from autograder.grading.context import GradingContext
from autograder.grading.sessions import MarkingSession
from autograder.grading.stand_ins import NO_STAND_IN, StandIn
from autograder.model.assignment import Task
from autograder.runner.limits import out_of_cpu
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import Reply, Request
from autograder.runner.recording import PerformAll
from autograder.sandbox.remote import SandboxClient
from autograder.search.trials import BACKSTOP_SECONDS


class Sandboxes(ExitStack):
    """A sandbox starts when it is first used. Leaving the `with` ends them all."""

    def __init__(self, context: GradingContext, code: str) -> None:
        super().__init__()
        self._context = context
        self.plan = context.plan_for(code)
        self.own = self.new(self.plan)
        self._sessions: dict[tuple[str, StandIn], MarkingSession] = {}
        self._searches: dict[tuple[bool, StandIn], SandboxClient] = {}
        self._sessions[code, NO_STAND_IN] = MarkingSession(self.own, self.plan)

    def stand_ins(self, task: Task, failed: Sequence[Task]) -> list[StandIn]:
        return self._context.stand_ins.for_task(task, failed, self.plan.program.written)

    def session(self, stand_in: StandIn = NO_STAND_IN, code: str | None = None) -> MarkingSession:
        """The student's code, or this mended `code`, with our functions in place of some."""
        key = code or self.plan.program.code, stand_in
        if key not in self._sessions:
            plan = self._plan_of(key[0])
            self._sessions[key] = MarkingSession(self.new(plan, stand_in), plan)
        return self._sessions[key]

    def for_search(self, hidden: bool, stand_in: StandIn = NO_STAND_IN) -> PerformAll:
        """A sandbox for edited copies. The one that finds lines never sees anything `hidden`."""
        if (hidden, stand_in) not in self._searches:
            self._searches[hidden, stand_in] = self.new(self.plan.without_demos(), stand_in)
        return partial(self._within_backstop, self._searches[hidden, stand_in])

    def _within_backstop(
        self, sandbox: SandboxClient, requests: Sequence[Request]
    ) -> Iterator[Reply]:
        """Steps do not count the time that is spent inside C, so all searches share a CPU limit."""
        replies = sandbox.perform_all(requests)
        for _ in requests:
            if sum(each.cpu_seconds for each in self._searches.values()) > BACKSTOP_SECONDS:
                sandbox.close()
                raise out_of_cpu(self.plan.assignment.limits)
            yield next(replies)

    def like(self, session: MarkingSession) -> SandboxClient:
        """A fresh sandbox with the same code as that session's."""
        code, stand_in = next(key for key, each in self._sessions.items() if each is session)
        return self.new(self._plan_of(code), stand_in)

    def _plan_of(self, code: str) -> LoadPlan:
        if code == self.plan.program.code:
            return replace(self.plan, skip=set(), stopped=[], follows=self.plan)
        plan = self._context.plan_for(code)
        return plan.without_demos() if self.plan.skip else plan

    def new(self, plan: LoadPlan, stand_in: StandIn = NO_STAND_IN) -> SandboxClient:
        sandbox = SandboxClient(self._context.spawner, plan, stand_in.replaced, stand_in.steps)
        return self.enter_context(closing(sandbox))
