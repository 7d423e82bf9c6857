"""The ways in which a check can end badly, and their plain explanations."""

from functools import cache
from typing import Any

import pytest

from autograder.student.results import Detail, Verdict
from autograder.student.spec import Limits
from autograder.student.text import clipped


class Failure(pytest.fail.Exception):  # type: ignore[name-defined,misc]
    """A check did not pass. It is no `Exception`, so `pytest.raises` cannot swallow it."""

    def __init__(
        self, verdict: Verdict, detail: Detail, function: str = "", advice: str = ""
    ) -> None:
        super().__init__(detail.problem, pytrace=False)
        self.verdict = verdict
        self.detail = detail
        self.function = function
        """The student's function in which it happened, where that is known."""
        self.advice = advice
        """In our words alone, so that it may be shown for a hidden check."""


class Interrupted(Exception):
    """Student code gave no answer. The message completes a sentence about it."""

    def __init__(self, verdict: Verdict, what_happened: str, advice: str = "") -> None:
        super().__init__(what_happened)
        self.verdict = verdict
        self.advice = advice


def out_of_cpu(limits: Limits) -> Interrupted:
    what = f"used more than {limits.cpu_seconds:g} s of CPU time and was stopped"
    return Interrupted(Verdict.OVER_LIMIT, what, "Can every loop in it end, whatever the data?")


def overslept(limits: Limits) -> Interrupted:
    what = f"waited for more than {limits.asleep_seconds:g} s and was stopped"
    return Interrupted(
        Verdict.OVER_LIMIT, what, "Take out time.sleep and anything else that waits."
    )


def out_of_memory(limits: Limits) -> Interrupted:
    what = f"used more than {limits.memory_mib} MiB of memory and was stopped"
    return Interrupted(Verdict.OVER_LIMIT, what, "Does a list or array grow without end?")


_CATCHABLE = {
    kind.__name__: kind
    for kind in (
        *(ValueError, TypeError, KeyError, IndexError, LookupError, AttributeError, NameError),
        *(ZeroDivisionError, OverflowError, ArithmeticError, AssertionError, RuntimeError),
        Exception,
    )
}
_ADVICE = {
    "RecursionError": "A function keeps calling itself and never stops.",
    "EOFError": "Nobody is at the keyboard during a check: use the arguments, not input().",
    "PermissionError": "Graded code may not write files, use the network or start processes.",
    "NameError": "Check the spelling, and that the name gets a value before this line.",
}


def raised(error: dict[str, Any], subject: str, limits: Limits) -> Failure:
    """Explain an exception of the student's, as `runtime.described` reported it."""
    kinds, function, line = error["kinds"], error["function"] or subject, error["line"]
    message = clipped(error["message"], 400).rstrip(".")
    place = f" on line {line}" if line else ""
    verdict, make = Verdict.ERROR, Failure
    if "NotImplementedError" in kinds:
        verdict = Verdict.UNWRITTEN
        problem = f"{function} is not written yet. Put your code in place of the raise{place}."
    elif "Undefined" in kinds:
        verdict, problem = Verdict.UNWRITTEN, f"{message}."
    elif "MemoryError" in kinds:
        verdict = Verdict.OVER_LIMIT
        problem = f"{function} asked for more than {limits.memory_mib} MiB of memory{place}."
    elif "SystemExit" in kinds:
        problem = f"{function} tried to end the program{place}. Use return to leave a function."
    elif "TooLarge" in kinds:
        problem = f"What {function} returned cannot be checked: {message}."
    elif "SyntaxError" in kinds:
        problem = f"{function} has a syntax error: {message}."
    else:
        advice = next((f" {_ADVICE[kind]}" for kind in kinds if kind in _ADVICE), "")
        said = f": {message}" if message else ""
        problem = f"{function} raised {clipped(kinds[0], 60)}{place}{said}.{advice}"
        if "RecursionError" not in kinds:
            make = _catchable(next((kind for kind in kinds if kind in _CATCHABLE), ""))
    return make(verdict, Detail(problem, line=line), function)


@cache
def _catchable(kind: str) -> type[Failure]:
    """A failure that `pytest.raises(kind)` does catch, for checks that expect an error."""
    return type(kind, (Failure, _CATCHABLE[kind]), {}) if kind else Failure
