"""The requests that a check sends to a sandbox, and the replies that come back.

Student code can make a sandbox say anything, so the `read_` functions check the form of a reply.
"""

import io
import pickle
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from autograder.model.assignment import Assignment
from autograder.model.code import CellStart
from autograder.model.results import Detail, Table
from autograder.model.text import clipped
from autograder.source.statements import Program

MAX_NOTES = 20
_LONGEST_TEXT = 1000

Notes = list[tuple[int, str]]
"""The statements that loading left out: each one's line, and the reason."""
Position = int | str
"""Identifies a top-level statement: the student's by its index, the instructor's by a string."""
FINISHED = -1
"""This position means that no top-level statement is running."""
Progress = Callable[[Position], None]
"""A function that is called before each statement, so that we know which statement hung."""


class StandIn(NamedTuple):
    """The instructor's version of the `replaced` functions, to use instead of the student's."""

    replaced: tuple[str, ...] = ()
    files: tuple[tuple[str, str], ...] = ()
    """The path of each of the student's files, with the instructor's code for that file."""
    cells: tuple[tuple[str, Any], ...] = ()
    """For a notebook, the instructor's answer cells by `grade_id`. See `runner/cells.py`."""


NO_STAND_IN = StandIn()


class PytestFiles(NamedTuple):
    """The instructor's files that a sandbox needs in order to run tests beside student code."""

    contents: Mapping[str, bytes]
    paths: tuple[str, ...]
    """The files that pytest collects, in order."""


class LoadRequest(NamedTuple):
    """The first message to a sandbox, which answers with `Notes`. See `LoadPlan` for the fields."""

    assignment: Assignment
    program: Program
    cells: tuple[CellStart, ...]
    given: Program | None
    tests: PytestFiles | None
    skip: frozenset[Position]
    stand_in: StandIn
    imports: tuple[str, ...]
    """The packages to import before the time limit starts."""


class Request(NamedTuple):
    """One thing that a check does with the student's code, such as a call."""

    operation: str
    """A name such as "call" or "get", from `_OPERATIONS` in `runtime.py`."""
    target: Any
    """A function's name, a `Handle`, a test's id, or None for the student's module."""
    arguments: list[Any]
    keywords: list[str]
    """The names of the keyword arguments, whose values come last in `arguments`."""
    first: bool
    """Whether it is a check's first request, which resets the limits and the random numbers."""
    all_output: bool = False
    """Whether to send back all that is printed, for `capsys`, and not just the start."""

    @classmethod
    def for_test(cls, test_id: str) -> "Request":
        """Return the request to run a whole test, such as `test_deck.py::test_shuffle`."""
        return cls("call", test_id, [], [], first=True)

    @property
    def is_test(self) -> bool:
        return isinstance(self.target, str) and "::" in self.target


class Raised(NamedTuple):
    """What student code raised, and where."""

    kinds: list[str]
    """The names of the exception's class and its bases, nearest first."""
    message: str
    function: str
    """The innermost function of the student's that was running, or "" outside any."""
    line: int | None


class Reply(NamedTuple):
    """A sandbox's answer to a `Request`."""

    value: Any
    error: Raised | None
    changed: list[tuple[int, Any]]
    """The index and new value of each argument that the call may have changed."""
    printed: str
    extra: tuple[Any, ...] = ()
    """For a test, the fields of its `SandboxReport`. With `all_output`, stdout and stderr."""


class SandboxReport(NamedTuple):
    """What a sandbox reports about a test that it ran, apart from whether the test passed."""

    score: float | None = None
    """The share of its points that the test awarded with `set_score`, if it called that."""
    refused: str = ""
    """What the sandbox refused to let the student's code do during the test."""
    tampering: Sequence[str] = ()
    """The ways in which the student's code has interfered with the tests so far."""
    notes: Sequence[tuple[int, str]] = ()
    """The statements that have been left out so far."""
    refused_lines: Sequence[tuple[int, str]] = ()
    """The line of each statement that tried something the sandbox refuses, and what it tried."""


class SentRequest(NamedTuple):
    """A request that a check made, and any `Handle` in its reply, kept for repeating the check."""

    request: Request
    handle: Any = None


PerformAll = Callable[[Sequence[Request]], Iterator[Reply]]
"""The type of `BaseClient.perform_all`, which sends several requests at once."""


def message_of(error: BaseException) -> str:
    """Return an exception's message, or "" if the student's own `__str__` fails."""
    try:
        return str(error.msg if isinstance(error, SyntaxError) else error)
    except Exception:
        return ""


def describe(error: BaseException, filename: str) -> Raised:
    """Describe `error`, with the innermost function and line that it reached in `filename`."""
    function, line = "", None
    for frame, number in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename == filename:
            # Code in `train.<locals>.helper` counts as part of `train`.
            function, line = frame.f_code.co_qualname.partition(".<")[0], number
    if isinstance(error, SyntaxError):
        line = error.lineno or line
    if isinstance(error, MemoryError):
        # The frames' variables hold whatever filled the memory, so free them.
        traceback.clear_frames(error.__traceback__)
    return Raised(
        kinds=[kind.__name__ for kind in type(error).__mro__],
        message=message_of(error)[:_LONGEST_TEXT],
        function="" if function.startswith("<") else function[:_LONGEST_TEXT],
        line=line if is_line(line) else None,
    )


def read_reply(fields: Any) -> Reply | None:
    """Read a sandbox's reply. Returns None if it does not have that form."""
    match fields:
        case [value, error_fields, list(changed), str(printed), tuple(extra)]:
            error = _read_raised(error_fields)
            if (error or error_fields is None) and all(map(_is_change, changed)):
                return Reply(value, error, changed, printed, extra)
    return None


def _is_change(pair: Any) -> bool:
    return type(pair) is tuple and len(pair) == 2 and type(pair[0]) is int and pair[0] >= 0


def _read_raised(fields: Any) -> Raised | None:
    """Read what a sandbox says was raised. Returns None if it does not have that form."""
    match fields:
        case ([_, *_] as kinds, str(message), str(function), line):
            message, function = message[:_LONGEST_TEXT], function[:_LONGEST_TEXT]
            return Raised(list(map(str, kinds)), message, function, line if is_line(line) else None)
    return None


def read_report(fields: Any) -> SandboxReport:
    """Read a sandbox's report on a test. A report of the wrong form is taken as empty."""
    match fields:
        case (None | float() as score, str(refused), list(tampering), notes, refused_lines):
            if score is not None:
                # This also turns NaN into 0.
                score = round(min(score, 1), 4) if score > 0 else 0
            ways = [str(way)[:_LONGEST_TEXT] for way in tampering[:MAX_NOTES]]
            if are_notes(notes) and are_notes(refused_lines):
                return SandboxReport(score, refused[:_LONGEST_TEXT], ways, notes, refused_lines)
    return SandboxReport()


def read_detail(fields: Any) -> Detail:
    """Read what a sandbox says about a failed test: the problem, and perhaps the evidence."""
    match fields:
        case (str(problem), str(called), str(returned), str(expected), [*tables]):
            return Detail(
                problem=clipped(problem, 800),
                called=clipped(called, 4000),
                returned=clipped(returned, 600),
                expected=clipped(expected, 600),
                tables=tuple(filter(None, map(_read_table, tables[:3]))),
            )
        case (str(problem),):
            return Detail(clipped(problem, 800))
    return Detail("The test gave no verdict that can be read.")


def _read_table(fields: Any) -> Table | None:
    match fields:
        case (str(caption), [*columns], [*rows]):
            rows = [row for row in rows[:100] if type(row) is tuple and len(row) == len(columns)]
            texts = [tuple(clipped(str(cell), 80) for cell in row) for row in [columns, *rows]]
            return Table(clipped(caption, 300), texts[0], tuple(texts[1:]))
    return None


def are_notes(notes: Any) -> bool:
    """Whether a value from a sandbox has the form of `Notes`."""
    if type(notes) is not list or len(notes) > MAX_NOTES:
        return False
    return all(type(note) is tuple and list(map(type, note)) == [int, str] for note in notes)


def is_line(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**31


def fingerprint(value: Any) -> bytes:
    """Return bytes that are equal only for plain data of the same types and values."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, 5)
    # This turns off pickle's memo, with which `[a, a]` would differ from `[a, copy_of_a]`.
    pickler.fast = True
    pickler.dump(value)
    return buffer.getvalue()
