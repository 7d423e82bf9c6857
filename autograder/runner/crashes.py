"""Words an exception that student code raised. `explain/` can say more, by repeating the call."""

import re
from functools import cache

from autograder.model.assignment import Limits
from autograder.model.results import Detail, Verdict
from autograder.model.text import clipped
from autograder.runner.failures import Failure
from autograder.runner.messages import Raised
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
_PLACE = r"^on line \d+, "
_ADVICE = {
    "RecursionError": "A function keeps calling itself and never stops.",
    "EOFError": "Nobody is at the keyboard during a check: use the arguments, not input().",
    "NameError": "Check the spelling, and that the name gets a value before this line.",
}


def raised(error: Raised, subject: str, limits: Limits) -> Failure:
    """Turn what the student's code raised, in a call to `subject`, into the check's failure."""
    kinds, function, line = error.kinds, error.function or subject, error.line
    message = clipped(_MISLEADING.sub("", error.message), 400).rstrip(".")
    verdict, make, explicable = Verdict.ERROR, Failure, ""
    if "NotImplementedError" in kinds and message == LEFT_IN:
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
        # The place is in `line`, and the sandbox's own number for it may be of another cell.
        problem = f"{function} has a syntax error: {re.sub(_PLACE, '', message)}"
        if not message.endswith("?"):
            problem += "."
    else:
        advice = next((f" {_ADVICE[kind]}" for kind in kinds if kind in _ADVICE), "")
        said, explicable = f": {message}" if message else "", kinds[0]
        problem = f"{function} raised {clipped(kinds[0], 60)}{said}.{advice}"
        if "RecursionError" not in kinds:
            make = _catchable(next((kind for kind in kinds if kind in _CATCHABLE), ""))
    failure = make(verdict, Detail(problem, line=line), function)
    failure.raised, failure.endless = explicable, "MemoryError" in kinds
    return failure


@cache
def _catchable(kind: str) -> type[Failure]:
    """Make a class of failure that `pytest.raises(kind)` catches, for checks that expect errors."""
    return type(kind, (Failure, _CATCHABLE[kind]), {}) if kind else Failure
