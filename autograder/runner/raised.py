"""An exception of the student's as plain data. It is cheap to make: `explain/` does the rest."""

import traceback
from typing import Any, NamedTuple

from autograder.runner.loader import message_of

_LONGEST_TEXT = 1000


class Raised(NamedTuple):
    """What student code raised, and where."""

    kinds: list[str]
    """The names of the exception's class and its bases, nearest first."""
    message: str
    function: str
    """The innermost function of the student's that was running, or "" outside any."""
    line: int | None


def describe(error: BaseException, filename: str) -> Raised:
    """Describe `error` in terms of the code that was compiled as `filename`."""
    function, line = "", None
    for frame, number in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename == filename:
            function, line = frame.f_code.co_qualname.partition(".<")[0], number
    if isinstance(error, SyntaxError):
        line = error.lineno or line
    # The frames hold whatever filled the memory.
    traceback.clear_frames(error.__traceback__)
    return Raised(
        [kind.__name__ for kind in type(error).__mro__],
        message_of(error)[:_LONGEST_TEXT],
        "" if function.startswith("<") else function[:_LONGEST_TEXT],
        line if is_line(line) else None,
    )


def read_raised(fields: Any) -> Raised | None:
    """What a sandbox says was raised, or None if it does not have that form."""
    match fields:
        case ([str(), *_] as kinds, str(message), str(function), line) if (
            line is None or is_line(line)
        ) and all(isinstance(kind, str) for kind in kinds):
            return Raised(list(kinds), message[:_LONGEST_TEXT], function[:_LONGEST_TEXT], line)
    return None


def is_line(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**31
