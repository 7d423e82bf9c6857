"""Tries edited code on a task's checks, cheaply and within a count of steps.

Most edits are wrong in the very call that the student's own code got wrong. So edits are first
screened: the sandbox repeats that call for a whole batch of them, and the check is run on each
different reply. Only an edit that gets past this has all the checks run in full.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle

from autograder.model.assignment import Limits
from autograder.model.results import Verdict
from autograder.runner.failures import Failure
from autograder.runner.judging import Check, run_check
from autograder.runner.limits import Interrupted
from autograder.runner.messages import (
    PerformAll,
    Raised,
    Reply,
    Request,
    fingerprint,
    read_reply,
)
from autograder.runner.proxy import Sandbox, Session
from autograder.search.patching import (
    OUT_OF_STEPS,
    STEPS_REQUEST,
    Patches,
    outcome,
    patch_request,
    screen_request,
)

BACKSTOP_SECONDS = 15
"""CPU time for all the searches of one submission, whose steps take a few seconds at most."""

# A step is one line of the student's code. Other work is charged as steps, by its usual time.
_COST_OF_A_LOAD = 120
_COST_OF_A_REQUEST = 150
_COST_OF_A_LOST_SANDBOX = 150_000

_STEPS_FOR_A_CHECK = 40_000
_LEAST_STEPS_FOR_A_CALL = 400
_STEPS_FOR_AN_UNFINISHED_CALL = 4000
_MOST_CALLS = 500

Call = tuple[Request, Reply]


def limits_for_a_batch(limits: Limits) -> Limits:
    """Return limits for a whole batch of edits. Steps end each edit long before these do."""
    return replace(limits, cpu_seconds=3 * limits.cpu_seconds)


@dataclass
class Example:
    """A check that some version of the code fails, and the calls that led to the failure."""

    check: Check
    passed: int
    """How many checks passed before this one."""
    calls: list[Call]
    wrong_parts: frozenset[str]
    """The parts of the result that are wrong, such as `dW1` and `db2`."""
    ran: frozenset[int]
    """The lines that the calls ran."""
    to_repeat: list[Request] = field(default_factory=list)
    """The last calls, which give the same failure by themselves. Empty if none do."""
    steps: int = 0
    """How many steps an edited version may use for those calls."""
    scores: dict[str, float] = field(default_factory=dict)
    """The score of each `outcome` of those calls that has been seen."""

    @cached_property
    def repeated_places(self) -> list[int]:
        """The places in `calls` at which an edited version's replies are put."""
        if len(self.to_repeat) > 1:
            return list(range(len(self.calls)))
        # A check may make its last call more than once, and the same reply serves each time.
        requests = [fingerprint(request._replace(first=False)) for request, _ in self.calls]
        return [place for place, request in enumerate(requests) if request == requests[-1]]

    @property
    def error(self) -> Raised | None:
        return self.calls[-1][1].error if self.calls else None

    @property
    def crash_line(self) -> int | None:
        return self.error.line if self.error else None

    @property
    def endless(self) -> bool:
        return self.error is not None and OUT_OF_STEPS in self.error.kinds


class _Recorder:
    """Passes a check's calls on to the sandbox, and records them."""

    def __init__(self, perform_all: PerformAll, patch: Request) -> None:
        self._perform_all = perform_all
        self._waiting = [patch]
        """The patch is sent along with the first call, which saves a round trip."""
        self.calls: list[Call] = []
        self.is_lost = False
        """Whether the sandbox has been ended, as at a limit on time or memory."""

    def perform(self, request: Request) -> Reply:
        if len(self.calls) == _MOST_CALLS:
            raise Interrupted(Verdict.OVER_LIMIT, "was called too often")
        requests, self._waiting = [*self._waiting, request], []
        try:
            *_, reply = self._perform_all(requests)
        except Interrupted:
            self.is_lost = True
            raise
        self.calls.append((request, reply))
        return reply


class _Playback:
    """Answers a check from recorded calls, for as long as it asks what it asked before."""

    def __init__(self, calls: list[Call], first_changed: int) -> None:
        """`first_changed` is the place of the first new reply. Later requests may differ."""
        self._calls = calls
        self._first_changed = first_changed
        self._place = -1
        self.has_left_the_record = False

    def perform(self, request: Request) -> Reply:
        self._place += 1
        if self._place < len(self._calls):
            recorded, reply = self._calls[self._place]
            if self._place <= self._first_changed or fingerprint(request) == fingerprint(recorded):
                return reply
        self.has_left_the_record = True
        raise Interrupted(Verdict.NOT_RUN, "was not recorded")


class Trials:
    """Runs edited copies of one file in one sandbox, until `steps_left` is used up."""

    def __init__(
        self, perform_all: PerformAll, new_session: Callable[[Sandbox], Session], steps: int
    ) -> None:
        self._perform_all = perform_all
        self._new_session = new_session
        self.steps_left = steps

    def failure(self, patches: Patches, checks: Sequence[Check]) -> Example | None:
        """Run the checks on freshly loaded code, up to the first that fails."""
        sandbox = _Recorder(self._perform_all, patch_request(patches, _STEPS_FOR_A_CHECK))
        session = self._new_session(sandbox)
        for passed, check in enumerate(checks):
            sandbox.calls = []
            failure = run_check(check, session)
            self.steps_left -= _COST_OF_A_REQUEST * len(sandbox.calls)
            if sandbox.is_lost:
                self.steps_left -= _COST_OF_A_LOST_SANDBOX
                sandbox.calls = []
            if failure:
                _, ran = self._charge_steps()
                return Example(check, passed, sandbox.calls, _wrong_parts(failure), ran)
        self._charge_steps()
        return None

    def prepare_to_screen(self, example: Example, patches: Patches) -> None:
        """Find the calls that repeat this version's failure: the last one, or else all of them."""
        if not example.calls or self._can_repeat(example, patches, example.calls[-1:]):
            return
        # Objects are numbered from the load onwards, so record this check alone, on a fresh load.
        alone = self.failure(patches, [example.check]) if example.passed else example
        if alone and alone.calls:
            example.calls = alone.calls
            self._can_repeat(example, patches, example.calls)

    def _can_repeat(self, example: Example, patches: Patches, calls: list[Call]) -> bool:
        """Whether these calls give the same replies again. If so, note them in `example`."""
        requests = [request for request, _ in calls]
        limit = _STEPS_FOR_AN_UNFINISHED_CALL if example.endless else _STEPS_FOR_A_CHECK
        try:
            _, *replies = self._perform_all([patch_request(patches, limit), *requests])
        except Interrupted:
            self.steps_left -= _COST_OF_A_LOST_SANDBOX
            return False
        used, ran = self._charge_steps()
        if outcome(replies) != outcome([reply for _, reply in calls]):
            return False
        # An edited version may take four times as long as this one.
        least = _STEPS_FOR_AN_UNFINISHED_CALL if example.error else _LEAST_STEPS_FOR_A_CALL
        example.steps = least if example.endless else max(least, 4 * used)
        example.to_repeat, example.ran = requests, ran
        example.scores[outcome(replies)] = 0
        return True

    def screen(self, example: Example, batch: Sequence[Patches]) -> list[float]:
        """Score each version: 1 if it gets past the failure, else the share of parts it mends.

        The list is shorter than `batch` if the steps are used up.
        """
        if not example.to_repeat:
            return [1] * len(batch)
        scores: list[float] = []
        at_once = len(batch)
        overhead = _COST_OF_A_LOAD + _COST_OF_A_REQUEST * (len(example.to_repeat) - 1)
        while len(scores) < len(batch) and self.steps_left > 0:
            done = len(scores)
            if runs := self._repeat(example, batch[done : done + at_once]):
                # Each version is charged in turn, so it does not matter how a batch was divided.
                for used, score in runs:
                    if self.steps_left > 0:
                        self.steps_left -= used + overhead
                        scores.append(score)
            elif at_once > 1:
                # Some version has met a limit. Trying them one at a time shows which.
                at_once = 1
            else:
                self.steps_left -= _COST_OF_A_LOST_SANDBOX
                scores.append(0)
        return scores

    def _repeat(self, example: Example, batch: Sequence[Patches]) -> list[tuple[int, float]]:
        """Repeat the failing calls on each version, and return the steps it used and its score.

        The list is shorter than `batch` if time ran out, and empty if the sandbox's process died.
        """
        request = screen_request(batch, example.steps, example.to_repeat, known=example.scores)
        try:
            [answer] = self._perform_all([request])
        except Interrupted:
            return []
        runs = []
        # Student code can forge a sandbox's reply, so check the reply's form.
        said = answer.value if isinstance(answer.value, list) else []
        for run in said[: len(batch)]:
            match run:
                case [int(used), str(name), list(fields)] if used >= 0:
                    if name not in example.scores:
                        replies = [reply for reply in map(read_reply, fields) if reply]
                        example.scores[name] = self._score(example, replies)
                    runs.append((used, example.scores[name]))
        return runs

    def _score(self, example: Example, replies: list[Reply]) -> float:
        """Run the check on the recorded calls, with these new replies to the repeated ones."""
        if len(replies) != len(example.to_repeat):
            return 0
        calls = list(example.calls)
        for place, reply in zip(example.repeated_places, cycle(replies)):
            request, _ = calls[place]
            calls[place] = request, reply
        sandbox = _Playback(calls, first_changed=example.repeated_places[0])
        failure = run_check(example.check, self._new_session(sandbox))
        if failure is None or sandbox.has_left_the_record:
            return 1
        still_wrong = _wrong_parts(failure)
        if still_wrong and still_wrong < example.wrong_parts:
            return 1 - len(still_wrong) / len(example.wrong_parts)
        return 0

    def _charge_steps(self) -> tuple[int, frozenset[int]]:
        """Charge the steps run since the latest patch. Returns their number and their lines."""
        with suppress(Interrupted):
            [reply] = self._perform_all([STEPS_REQUEST])
            match reply.value:
                case [int(used), list(lines)] if used >= 0:
                    self.steps_left -= used
                    return used, frozenset(line for line in lines if type(line) is int)
        self.steps_left = 0
        return 0, frozenset()


def _wrong_parts(failure: Failure) -> frozenset[str]:
    return frozenset(name for name, _ in failure.detail.parts)
