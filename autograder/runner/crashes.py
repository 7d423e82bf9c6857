"""Explains an exception that student code raised."""

import re
from functools import cache

from autograder.model.assignment import Limits
from autograder.model.results import Detail, Verdict
from autograder.model.text import clipped
from autograder.runner.failures import Failure
from autograder.runner.raised import Raised
from autograder.source.statements import LEFT_IN

_CATCHABLE = {
    kind.__name__: kind
    for kind in (
        *(ValueError, TypeError, KeyError, IndexError, LookupError, AttributeError, NameError),
        *(ZeroDivisionError, OverflowError, ArithmeticError, AssertionError, RuntimeError),
        Exception,
    )
}
_MISLEADING = re.compile(r" Use a\.(any\(\)|empty).*")
_ADVICE = {
    "RecursionError": "A function keeps calling itself and never stops.",
    "EOFError": "Nobody is at the keyboard during a check: use the arguments, not input().",
    "NameError": "Check the spelling, and that the name gets a value before this line.",
}


def raised(error: Raised, subject: str, limits: Limits) -> Failure:
    """The failure that an exception of the student's makes of a call to `subject`."""
    kinds, function, line = error.kinds, error.function or subject, error.line
    message = clipped(_MISLEADING.sub("", error.message), 400).rstrip(".")
    place = f" on line {line}" if line else ""
    verdict, make, explicable = Verdict.ERROR, Failure, ""
    if "NotImplementedError" in kinds and message == LEFT_IN:
        problem = (
            f"{function} still has the stub's raise{place}. It ends the function, so the code "
            "below that line never runs."
        )
    elif "NotImplementedError" in kinds:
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
        problem = f"{function} has a syntax error: {message}{'.' * (message[-1:] != '?')}"
    else:
        advice = next((f" {_ADVICE[kind]}" for kind in kinds if kind in _ADVICE), "")
        said, explicable = f": {message}" if message else "", kinds[0]
        problem = f"{function} raised {clipped(kinds[0], 60)}{place}{said}.{advice}"
        if "RecursionError" not in kinds:
            make = _catchable(next((kind for kind in kinds if kind in _CATCHABLE), ""))
    failure = make(verdict, Detail(problem, line=line), function)
    failure.raised, failure.endless = explicable, "MemoryError" in kinds
    return failure


@cache
def _catchable(kind: str) -> type[Failure]:
    """A failure that `pytest.raises(kind)` does catch, for checks that expect an error."""
    return type(kind, (Failure, _CATCHABLE[kind]), {}) if kind else Failure
