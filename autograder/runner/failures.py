"""The `Failure` that a check raises, and the messages that describe errors in student code."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import pytest

from autograder.model.assignment import Limits
from autograder.model.results import ChainLink, Detail, Verdict
from autograder.model.text import clipped
from autograder.runner.messages import Raised, SentRequest
from autograder.source.statements import LEFTOVER_RAISE_MESSAGE

# A check can expect these errors from the student's code, with `pytest.raises`.
_CATCHABLE = {
    kind.__name__: kind
    for kind in (
        *(ValueError, TypeError, KeyError, IndexError, LookupError, AttributeError, NameError),
        *(ZeroDivisionError, OverflowError, ArithmeticError, AssertionError, RuntimeError),
        Exception,
    )
}
_ADVICE = {
    "RecursionError": " A function keeps calling itself and never stops.",
    "EOFError": " Nobody is at the keyboard during a check: use the arguments, not input().",
    "NameError": " Check the spelling, and that the name gets a value before this line.",
}
# Two parts are cut from an error message: "on line 3, ", whose number may be wrong for a notebook,
# and NumPy's advice to "Use a.any()", which is seldom what a beginner needs.
_UNHELPFUL = re.compile(r"^on line \d+, | Use a\.(any\(\)|empty).*")


class Failure(pytest.fail.Exception):  # type: ignore[name-defined,misc]
    """A check did not pass. This is not an `Exception`, so `pytest.raises` cannot swallow it."""

    def __init__(
        self, verdict: Verdict, detail: Detail, function: str = "", advice: str = ""
    ) -> None:
        super().__init__(detail.problem, pytrace=False)
        self.verdict = verdict
        self.detail = detail
        self.function = function
        """The student's function in which the failure happened, if that is known."""
        self.advice = advice
        """Fixed advice that quotes nothing from the run, so it may be shown for a hidden check."""
        self.raised = ""
        """The name of the exception, if student code raised one that can be explained."""
        self.endless = False
        """Whether the cause seems to be a loop that never ends."""
        self.sent_requests: Sequence[SentRequest] = ()
        """The requests that the check sent to the sandbox, so that `explain/` can repeat them."""
        self.explained: Detail | None = None
        """A fuller detail, once `explain/` has found the cause."""
        self.credit = 0.0
        """The share of its points that the check awarded itself, with `set_score`."""

    @property
    def for_student(self) -> Detail:
        """The detail to show to the student."""
        if self.explained or not self.raised:
            return self.explained or self.detail
        # Say where it crashed, but do not blame that line: the mistake is often on another.
        line = self.detail.line
        chain = (ChainLink(self.function, line, ""),) if line else ()
        return replace(self.detail, line=None, chain=chain)


def failure_for(error: Raised, subject: str, evidence: Detail, limits: Limits) -> Failure:
    """Turn what the student's code raised, in a call to `subject`, into the check's failure."""
    kinds, function = error.kinds, error.function or subject
    message = clipped(_UNHELPFUL.sub("", error.message), 400).rstrip(".")
    verdict, failure_class, raised = Verdict.ERROR, Failure, ""
    if "NotImplementedError" in kinds and message == LEFTOVER_RAISE_MESSAGE:
        problem = (
            f"{function} still has the stub's raise. It ends the function, so the code "
            "below that line never runs."
        )
    elif "NotImplementedError" in kinds:
        verdict = Verdict.UNWRITTEN
        problem = f"{function} is not written yet. Put your code in place of the `raise`."
    elif "Undefined" in kinds:
        verdict, problem = Verdict.UNWRITTEN, f"{message}."
    elif "MemoryError" in kinds:
        verdict = Verdict.OVER_LIMIT
        problem = f"{function} asked for more than {limits.memory_mib} MiB of memory."
    elif "SystemExit" in kinds:
        problem = f"{function} tried to end the program. Use return to leave a function."
    elif "TooLarge" in kinds:
        problem = f"What {function} returned cannot be checked: {message}."
    elif "SyntaxError" in kinds:
        problem = f"{function} has a syntax error: {message}{'' if message.endswith('?') else '.'}"
    else:
        advice = next((_ADVICE[kind] for kind in kinds if kind in _ADVICE), "")
        raised = kinds[0]
        said = f": {message}" if message else ""
        problem = f"{function} raised {clipped(raised, 60)}{said}.{advice}"
        if "RecursionError" not in kinds:
            nearest_kind = next((kind for kind in kinds if kind in _CATCHABLE), "")
            failure_class = _catchable(nearest_kind)
    failure = failure_class(verdict, replace(evidence, problem=problem, line=error.line), function)
    failure.raised, failure.endless = raised, "MemoryError" in kinds
    return failure


@cache
def _catchable(kind: str) -> type[Failure]:
    """Make a class of failure that `pytest.raises(kind)` catches, for checks that expect errors."""
    return type(kind, (Failure, _CATCHABLE[kind]), {}) if kind else Failure
