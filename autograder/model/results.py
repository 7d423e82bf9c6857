"""What a student may be told about their work. Nothing here holds a hidden input."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    """How one check ended."""

    PASSED = "passed"
    FAILED = "failed"
    """The code gave a wrong result."""
    ERROR = "error"
    """The code raised an exception, exited or crashed."""
    UNWRITTEN = "unwritten"
    """The check reached code that the student has not written yet."""
    OVER_LIMIT = "over_limit"
    """The code ran out of CPU time, time asleep or memory."""
    NOT_RUN = "not_run"


VERDICTS = {
    Verdict.PASSED: "Passed",
    Verdict.FAILED: "Wrong answer",
    Verdict.ERROR: "Stopped with an error",
    Verdict.UNWRITTEN: "Reached unwritten code",
    Verdict.OVER_LIMIT: "Ran out of time or memory",
    Verdict.NOT_RUN: "Not run",
}


@dataclass(frozen=True)
class Note:
    """A remark on the student's code, such as that a statement was left out, and why."""

    line: int | None
    message: str


@dataclass(frozen=True)
class ChainLink:
    """One of the student's functions that was running at a crash, and the line it had reached."""

    function: str
    line: int
    text: str


@dataclass(frozen=True)
class Table:
    """Values to compare by eye, such as the student's variables after each pass of a loop."""

    caption: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    """Each row has a cell for every column."""


@dataclass(frozen=True)
class Detail:
    """Why a check did not pass. Every field may be empty, and may hold text from student code."""

    problem: str = ""
    """A plain sentence or two."""
    called: str = ""
    """The failing call as Python code, such as `step(0.0)`."""
    returned: str = ""
    expected: str = ""
    printed: str = ""
    line: int | None = None
    """The line of the student's code that is to blame, or None if that is not known."""
    chain: tuple[ChainLink, ...] = ()
    """The student's own calls that led to a crash, the outermost first."""
    values: tuple[str, ...] = ()
    """The values on the crashing line, such as `z is an array of 2 numbers: [0.0, 1.0]`."""
    tables: tuple[Table, ...] = ()
    parts: tuple[tuple[str, str], ...] = ()
    """The parts of a wrong result, the most useful first: `("b", "is 1, but should be 2")`."""
    wrong_form: bool = False
    """Whether the result has the wrong type or shape, so that its values were never compared."""
    source_of_part: str = ""
    """Sentences that say how the code computed `parts[0]`, without claiming a line is wrong."""
    traps: tuple[Note, ...] = ()
    """Notes on valid but misleading code that this check ran, such as `w <- w + 1`."""


@dataclass(frozen=True)
class CheckResult:
    """One check's verdict on one submission."""

    title: str
    verdict: Verdict
    hidden: bool = False
    hint: str = ""
    """The author's advice for anyone who fails this check."""
    detail: Detail | None = None
    """Why it failed. Never fill this from a sandbox that saw hidden inputs or the reference."""
    weight: float = 1
    credit: float = 0
    """The share of its weight, from 0 to 1, that a check still earns when it does not pass."""

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASSED


@dataclass(frozen=True)
class TaskResult:
    """One task's score, and what to tell the student about it."""

    task: str
    title: str
    score: float
    max_score: float
    checks: tuple[CheckResult, ...]
    mistake: str | None = None
    hint: str = ""
    """The hint of the named mistake, or else that of the failed check that is shown."""
    assisted_by: tuple[str, ...] = ()
    """The student's functions that were replaced by right ones, in order to mark this task."""
    waiting_on: tuple[str, ...] = ()
    """The unfinished tasks that kept this one from being tried."""
    line: int | None = None
    """The line that the student is told to look at, or None if none is known to be at fault."""
    pointer: str = ""
    """What kind of thing to look at on that line, as a sentence that does not give the fix."""
    mended: tuple[str, ...] = ()
    """The earlier tasks whose small mistake we corrected, in order to mark this one."""

    @property
    def passed(self) -> bool:
        return bool(self.checks) and all(check.passed for check in self.checks)

    @property
    def example(self) -> CheckResult | None:
        """The failure to show: the first with a detail, since checks run from small to large."""
        failures = [c for c in self.checks if c.verdict not in (Verdict.PASSED, Verdict.NOT_RUN)]
        if not failures:
            return None
        return next((check for check in failures if check.detail), failures[0])


def points(value: float) -> str:
    """Write a score as every report does: `2`, `2.5` or `0.33`."""
    return f"{value:.2f}".rstrip("0").rstrip(".")
