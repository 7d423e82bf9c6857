"""Tries edited code on a task's checks, cheaply and within a count of steps.

Most edits are wrong in the very call that the student's own code got wrong. So the sandbox
repeats that call for a whole batch of edits at once, and the check is run on the recorded replies,
once for each different outcome. Only an edit that gets past it has the checks run in full.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from autograder.model.assignment import Limits
from autograder.model.results import Verdict
from autograder.runner.failures import Failure
from autograder.runner.judging import Check, run_check
from autograder.runner.limits import Interrupted
from autograder.runner.messages import PerformAll, Raised, Reply, Request, fingerprint
from autograder.runner.proxy import Sandbox, Session
from autograder.search.edits import Patch
from autograder.search.patching import (
    OUT_OF_STEPS,
    outcome,
    patch_request,
    recall_request,
    screen_request,
    steps_request,
)

BACKSTOP_SECONDS = 15
"""CPU time for all the searches of one submission, whose steps take a few seconds at most."""

# A step is one line of the student's code. The other costs are in steps of about the same time.
_LOAD_STEPS = 120
_REQUEST_STEPS = 150
_BACKSTOP_STEPS = 150_000
_STEPS_FOR_A_CHECK = 40_000
_LEAST_STEPS_FOR_A_CALL = 400
_STEPS_FOR_AN_UNFINISHED_CALL = 4000
_SLOWER_THAN_THEIRS = 4
_LIMITS_FOR_A_BATCH = 3
_MOST_CALLS = 500
_STEPS_AT_ONCE = 150_000


def limits_for_a_batch(limits: Limits) -> Limits:
    """Return limits for a whole batch of edits. Steps end each edit long before these do."""
    return replace(limits, cpu_seconds=_LIMITS_FOR_A_BATCH * limits.cpu_seconds)


@dataclass
class Example:
    """A check that some version of the code fails, and the calls that led to the failure."""

    check: Check
    passed: int
    """How many checks came before it."""
    calls: list[tuple[Request, Reply]]
    ran: frozenset[int] = frozenset()
    """The lines that those calls ran."""
    steps: int = 0
    """How many steps an edited version may use for those calls."""
    decisive: int | None = None
    """The index of the first call that must be repeated. None if repeating gives other results."""
    wrong_parts: frozenset[str] = frozenset()
    """The parts of the result that are wrong, such as `dW1` and `db2`."""
    verdicts: dict[str, float] = field(default_factory=lambda: {"": 0})
    """For each outcome of the repeated calls that has been seen, how much of the failure is gone.

    It is 1 if the check accepts the outcome, and else the share of `wrong_parts` now right.
    """

    @cached_property
    def repeats(self) -> list[int]:
        """The indices of the earlier calls that have the same arguments as the last."""
        *earlier, last = (fingerprint(request._replace(first=False)) for request, _ in self.calls)
        return [place for place, call in enumerate(earlier) if call == last]

    @property
    def error(self) -> Raised | None:
        return self.calls[-1][1].error if self.calls else None

    @property
    def crash_line(self) -> int | None:
        return self.error.line if self.error else None

    @property
    def endless(self) -> bool:
        return self.error is not None and OUT_OF_STEPS in self.error.kinds


def _wrong_parts(failure: Failure) -> frozenset[str]:
    return frozenset(name for name, _ in failure.detail.parts)


class _Live:
    """Passes a check's calls on to the sandbox, and records them."""

    def __init__(self, perform_all: PerformAll, first: list[Request]) -> None:
        self._perform_all = perform_all
        self._waiting = first
        self.calls: list[tuple[Request, Reply]] = []
        self.lost = False

    def perform(self, request: Request) -> Reply:
        if len(self.calls) == _MOST_CALLS:
            raise Interrupted(Verdict.OVER_LIMIT, "was called too often")
        requests, self._waiting = [*self._waiting, request], []
        try:
            *_, reply = self._perform_all(requests)
        except Interrupted:
            self.lost = True
            raise
        self.calls.append((request, reply))
        return reply


class _Recorded:
    """Answers from a record. After the reply at `changed`, the check may ask for other things."""

    def __init__(self, requests: list[Request], replies: list[Reply], changed: int) -> None:
        self._calls = enumerate(zip(requests, replies, strict=True))
        self._changed = changed
        self.exhausted = False

    def perform(self, request: Request) -> Reply:
        for place, (recorded, reply) in self._calls:
            if place <= self._changed or fingerprint(request) == fingerprint(recorded):
                return reply
            break
        self.exhausted = True
        raise Interrupted(Verdict.NOT_RUN, "was not recorded")


class Trials:
    """Runs edited copies of one file in one sandbox, until `steps_left` is used up."""

    def __init__(
        self, perform_all: PerformAll, new_session: Callable[[Sandbox], Session], steps: int
    ) -> None:
        self._perform_all = perform_all
        self._new_session = new_session
        self.steps_left = steps

    def failure(self, patches: list[Patch], checks: Sequence[Check]) -> Example | None:
        """Run the checks on freshly loaded code, up to the first that fails."""
        sandbox = _Live(self._perform_all, [patch_request(patches, _STEPS_FOR_A_CHECK, lines=True)])
        session = self._new_session(sandbox)
        example = None
        for passed, check in enumerate(checks):
            sandbox.calls = []
            failed = run_check(check, session)
            self.steps_left -= _REQUEST_STEPS * len(sandbox.calls)
            if failed:
                example = Example(check, passed, [] if sandbox.lost else sandbox.calls)
                example.wrong_parts = _wrong_parts(failed)
                break
        if sandbox.lost:
            self.steps_left -= _BACKSTOP_STEPS
        _, ran = self._count()
        return replace(example, ran=ran) if example else None

    def study(self, example: Example, patches: list[Patch]) -> None:
        """Find the fewest calls that repeat a failure, and the lines that they run."""
        if not example.calls or self._repeats(example, patches, len(example.calls) - 1):
            return
        # Objects are numbered from the load on, so the record has to begin there too.
        alone = self.failure(patches, [example.check]) if example.passed else example
        if alone and alone.calls:
            example.calls = alone.calls
            self._repeats(example, patches, 0)

    def _repeats(self, example: Example, patches: list[Patch], start: int) -> bool:
        """Whether the calls from `start` on repeat the failure. If so, note them in `example`."""
        requests, recorded = zip(*example.calls[start:], strict=True)
        limit = _STEPS_FOR_AN_UNFINISHED_CALL if example.endless else _STEPS_FOR_A_CHECK
        try:
            _, *replies = self._perform_all([patch_request(patches, limit, lines=True), *requests])
        except Interrupted:
            self.steps_left -= _BACKSTOP_STEPS
            return False
        used, ran = self._count()
        if outcome(replies) != outcome(recorded):
            return False
        least = _STEPS_FOR_AN_UNFINISHED_CALL if example.error else _LEAST_STEPS_FOR_A_CALL
        example.steps = least if example.endless else max(least, _SLOWER_THAN_THEIRS * used)
        example.decisive, example.ran, example.verdicts[outcome(replies)] = start, ran, 0
        return True

    def screen(self, example: Example, batch: Sequence[list[Patch]]) -> list[float]:
        """Say how far each of these versions gets past the example's failure, from 0 to 1."""
        if example.decisive is None:
            return [1] * len(batch)
        requests = [request for request, _ in example.calls[example.decisive :]]
        verdicts: list[float] = []
        at_once = len(batch)
        while len(verdicts) < len(batch) and self.steps_left > 0:
            end = min(len(batch), len(verdicts) + 1 + _STEPS_AT_ONCE // example.steps)
            # However the sandbox divides these up, they cost the same.
            while part := batch[len(verdicts) : end][:at_once]:
                if found := self._verdicts(example, part, requests):
                    verdicts += found
                elif at_once > 1:
                    at_once = 1
                else:
                    # The one that met the backstop is discarded.
                    self.steps_left -= _BACKSTOP_STEPS
                    verdicts.append(0)
                    break
        return verdicts + [0.0] * (len(batch) - len(verdicts))

    def _verdicts(
        self, example: Example, batch: Sequence[list[Patch]], requests: list[Request]
    ) -> list[float]:
        """Repeat the failing calls on each edited version, and return its verdict.

        The list is shorter than `batch` if time ran out, and empty if the sandbox's process died.
        """
        size = len(requests)
        try:
            [reply] = self._perform_all([screen_request(batch, example.steps, requests)])
            match reply.value:
                case [int(used), list(found)] if used >= 0:
                    outcomes = list(map(str, found[: len(batch)]))
                case _:
                    return []
            unseen = [seen for seen in dict.fromkeys(outcomes) if seen not in example.verdicts]
            recalls = [recall_request(seen, place) for seen in unseen for place in range(size)]
            replies = list(self._perform_all(recalls)) if recalls else []
        except Interrupted:
            return []
        for number, seen in enumerate(unseen):
            example.verdicts[seen] = self._judge(example, replies[number * size :][:size])
        self.steps_left -= used + len(outcomes) * (_LOAD_STEPS + _REQUEST_STEPS * (size - 1))
        return [example.verdicts[seen] for seen in outcomes]

    def _judge(self, example: Example, replies: list[Reply]) -> float:
        """Run the check on the recorded calls, with these replies in place of the last ones."""
        # In WebAssembly, the sandbox has another name for the same outcome.
        if (known := example.verdicts.get(outcome(replies))) is not None:
            return known
        requests, answers = map(list, zip(*example.calls, strict=True))
        answers[-len(replies) :] = replies
        for place in example.repeats if len(replies) == 1 else ():
            answers[place] = replies[0]
        changed = min([len(answers) - len(replies), *example.repeats])
        sandbox = _Recorded(requests, answers, changed)
        failure = run_check(example.check, self._new_session(sandbox))
        if failure is None or sandbox.exhausted:
            return 1
        still_wrong = _wrong_parts(failure)
        if still_wrong and still_wrong < example.wrong_parts:
            return 1 - len(still_wrong) / len(example.wrong_parts)
        return 0

    def _count(self) -> tuple[int, frozenset[int]]:
        """Charge the steps that the sandbox has run since the latest patch."""
        with suppress(Interrupted):
            [reply] = self._perform_all([steps_request()])
            match reply.value:
                case [int(used), list(lines)] if used >= 0:
                    self.steps_left -= used
                    return used, frozenset(line for line in lines if type(line) is int)
        self.steps_left = 0
        return 0, frozenset()
