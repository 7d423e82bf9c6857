"""What a check asks of student code, and what comes back. Every value is plain data."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from autograder.runner.raised import Raised

Notes = list[tuple[int, str]]
"""What loading left out: a line of the student's file, and why."""


class LoadRequest(NamedTuple):
    """The first message to a sandbox: the code to load. The answer is `Notes`."""

    name: str
    filename: str
    """The name that the code was compiled under."""
    path: str
    """What the code sees as `__file__`."""
    packages: tuple[str, ...]
    steps: bytes
    given: bytes
    """The stub's given statements, which run first."""
    protected: tuple[str, ...]
    """The names that a demo may not rebind."""
    replaced: dict[str, list[str]]
    """The functions to take from `reference`, each with the student's names for its parameters."""
    reference: bytes
    skip: frozenset[int] = frozenset()
    """The steps to leave out, by position."""
    helpers: tuple[str, ...] = ()
    """The files of the instructor's modules, which are in the working folder."""
    asked_for: tuple[str, ...] = ()
    """The names that the tasks ask the student to define."""


class Crossing(NamedTuple):
    """What a message over the bridge carries beside its values. See `bridge`."""

    start: int
    """The number of the first container that is new in this message."""
    extra: Any
    updates: list[Any]
    """The containers that crossed earlier and have changed since."""
    lends: bool = False


class Request(NamedTuple):
    """One thing that a check does with the student's code, such as a call."""

    operation: str
    target: Any
    """A function's name, a `Handle`, or None for the student's module."""
    arguments: list[Any]
    keywords: list[str]
    """The names of the last arguments."""
    first: bool
    """The first request of a check starts the limits and the random numbers afresh."""
    crossing: Crossing | None = None

    @property
    def calls_back(self) -> bool:
        """Whether the sandbox may ask the check something before it replies."""
        return self.crossing is not None and self.crossing[-1]


class Reply(NamedTuple):
    """What came of a request."""

    value: Any
    error: Raised | None
    changed: list[tuple[int, Any]]
    """The arguments that the call may have altered, by position."""
    printed: str
    crossing: Crossing | None = None


def _no_answer(request: Request) -> Reply:
    return Reply(None, None, [], "")


ANSWER: ContextVar[Callable[[Request], Reply]] = ContextVar("answer", default=_no_answer)
"""What answers the sandbox's own requests about the objects that a check lent."""


class Exchange(NamedTuple):
    """A request that a check has made, kept so that it can be made again."""

    request: Request
    handle: Any = None
    """The `Handle` that came back, if one did."""
