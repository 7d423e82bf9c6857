"""What a check asks of a sandbox, and what comes back. Every reply is plain data."""

import io
import marshal
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from autograder.model.assignment import Assignment
from autograder.model.code import CellStart
from autograder.source.statements import Program, Step, compile_program

MAX_NOTES = 20
_LONGEST_TEXT = 1000

Notes = list[tuple[int, str]]
"""The statements that loading left out: each one's line, and the reason."""

Position = int | str
"""A top-level statement: a step's position in the student's code, or the key of an instructor's."""
Progress = Callable[[Position], None]
"""Is told each statement's position before it runs, so that one which hangs can be left out."""
FINISHED = -1
"""The position that says that no top-level statement is running."""


class StandIn(NamedTuple):
    """Our version of some functions, to take the place of the student's."""

    replaced: tuple[str, ...] = ()
    files: tuple[tuple[str, bytes], ...] = ()
    """For each of the student's files, the `packed` part of the reference that these need."""
    cells: tuple[tuple[str, Any], ...] = ()
    """For a notebook, our answer cells by `grade_id`. See `runner/cells.py`."""


NO_STAND_IN = StandIn()


class PytestFiles(NamedTuple):
    """The instructor's files that a sandbox needs in order to run tests beside student code."""

    contents: Mapping[str, bytes]
    paths: tuple[str, ...]
    """The files that pytest collects, in order."""


class LoadRequest(NamedTuple):
    """The first message to a sandbox, with the code to load. The answer is `Notes`."""

    assignment: Assignment
    filename: str
    """The name under which the code was compiled."""
    code: str
    cells: tuple[CellStart, ...]
    steps: bytes
    given: bytes
    """The stub's ready-made functions, which are defined first."""
    protected: tuple[str, ...]
    """The names that a demo may not rebind."""
    parameters: dict[str, list[str]]
    """The names of the parameters of each of the student's functions."""
    imports: tuple[str, ...]
    """Packages to import before the time limit starts."""
    stand_in: StandIn
    tests: PytestFiles | None
    skip: frozenset[Position]


class Request(NamedTuple):
    """One thing that a check does with the student's code, such as a call."""

    operation: str
    target: Any
    """A function's name, a `Handle`, a test's id, or None for the student's module."""
    arguments: list[Any]
    keywords: list[str]
    """The names of the last arguments."""
    first: bool
    """The first request of a check starts the limits and the random numbers afresh."""
    all_output: bool = False
    """Whether the check reads what is printed, so that it needs more than the start of it."""

    @property
    def is_test(self) -> bool:
        """Whether the target is a whole test, such as `test_deck.py::test_shuffle`."""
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
    """What came of a request."""

    value: Any
    error: Raised | None
    changed: list[tuple[int, Any]]
    """The arguments that the call may have altered, by position."""
    printed: str
    extra: tuple[Any, ...] = ()
    """For a test, its `Remarks`. With `all_output`, standard output and standard error."""


class Remarks(NamedTuple):
    """What a sandbox says about a test, beside whether it passed."""

    score: float | None = None
    """The share of its points that the test awarded with `set_score`, if it called that."""
    refused: str = ""
    """What the sandbox refused to let the student's code do during the test."""
    tampering: Sequence[str] = ()
    """The ways in which the student's code has interfered with the tests so far."""
    notes: Sequence[tuple[int, str]] = ()
    """The statements that have been left out so far."""
    refused_lines: Sequence[tuple[int, str]] = ()
    """Those statements that were left out because of a refusal, each with what was refused."""


class Exchange(NamedTuple):
    """A request that a check has made, kept so that it can be made again."""

    request: Request
    handle: Any = None
    """The `Handle` that came back, if one did."""


PerformAll = Callable[[Sequence[Request]], Iterator[Reply]]
"""Yields a sandbox's replies in order, and raises `Interrupted` at a request that stopped it."""


def packed(program: Program) -> bytes:
    """Turn a program's steps into bytes. They only ever travel towards student code."""
    compiled = marshal.dumps([tuple(step) for step in program.steps])
    source = program.code, program.filename, program.file_starts
    return marshal.dumps((sys.hexversion, compiled, source), 4)


def unpacked(steps: bytes) -> list[Step]:
    if not steps:
        return []
    version, compiled, source = marshal.loads(steps)
    if version == sys.hexversion:
        return [Step(*fields) for fields in marshal.loads(compiled)]
    # WebAssembly has another version of Python, which cannot run our bytecode.
    return list(compile_program(*source).steps)


def message_of(error: BaseException) -> str:
    try:
        return str(error.msg if isinstance(error, SyntaxError) else error)
    except Exception:
        return ""


def describe(error: BaseException, filename: str) -> Raised:
    """Describe `error` in terms of the code that was compiled as `filename`."""
    function, line = "", None
    for frame, number in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename == filename:
            function, line = frame.f_code.co_qualname.partition(".<")[0], number
    if isinstance(error, SyntaxError):
        line = error.lineno or line
    if isinstance(error, MemoryError):
        # The frames hold whatever filled the memory.
        traceback.clear_frames(error.__traceback__)
    return Raised(
        [kind.__name__ for kind in type(error).__mro__],
        message_of(error)[:_LONGEST_TEXT],
        "" if function.startswith("<") else function[:_LONGEST_TEXT],
        line if is_line(line) else None,
    )


def read_raised(fields: Any) -> Raised | None:
    """Read what a sandbox says was raised. Returns None if it does not have that form."""
    match fields:
        case ([str(), *_] as kinds, str(message), str(function), line) if (
            line is None or is_line(line)
        ) and all(isinstance(kind, str) for kind in kinds):
            return Raised(list(kinds), message[:_LONGEST_TEXT], function[:_LONGEST_TEXT], line)
    return None


def read_remarks(fields: Any) -> Remarks:
    """Read what a sandbox says about a test. Anything of the wrong form counts as nothing."""
    match fields:
        case (None | float() as score, str(refused), list(tampering), notes, lines) if are_notes(
            notes
        ) and are_notes(lines):
            if score is not None:
                # This also turns NaN into 0.
                score = round(min(score, 1), 4) if score > 0 else 0
            ways = [str(way)[:_LONGEST_TEXT] for way in tampering[:MAX_NOTES]]
            return Remarks(score, refused[:_LONGEST_TEXT], ways, notes, lines)
    return Remarks()


def are_notes(notes: Any) -> bool:
    return type(notes) is list and len(notes) <= MAX_NOTES and all(map(_is_note, notes))


def _is_note(note: Any) -> bool:
    return type(note) is tuple and list(map(type, note)) == [int, str]


def is_line(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**31


def fingerprint(value: Any) -> bytes:
    """Return bytes that are equal only for plain data of the same types and values."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, 5)
    # Without a memo, it does not matter which equal parts are one object.
    pickler.fast = True
    pickler.dump(value)
    return buffer.getvalue()
