"""A student's final mark: their marking, with staff decisions and lateness applied."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from autograder.model.marking import Confinement, Marking
from autograder.model.submission import Origin


class Status(StrEnum):
    """Whether a student has a mark, as `results.json` says it."""

    GRADED = "graded"
    MISSING = "missing"
    NEEDS_ATTENTION = "needs_attention"


class Category(StrEnum):
    """How the summary counts a student. Each is in exactly one, so the counts add up."""

    GRADED = "graded"
    MISSING_ZERO = "given 0 for missing work"
    AWAITING_MARKS = "waiting for written marks"
    NEEDS_ATTENTION = "needs attention"
    MISSING = "missing"
    EXCUSED = "excused"


@dataclass(frozen=True)
class TaskScore:
    """A short form of `TaskResult`, small enough to keep in memory for a whole class."""

    task: str
    score: float
    max_score: float
    mistake: str | None = None
    hint: str = ""
    assisted_by: tuple[str, ...] = ()
    """The student's functions that were replaced by right ones, in order to mark this task."""
    behaviour: str = ""
    """A digest that is equal when two submissions fail the task in the same way."""
    symptom: str = ""
    """The title of the failure that the student is shown."""
    line: int | None = None
    mend: str | None = None
    """For staff, the small edits that make the task pass, as in `line 17: > to >=`."""
    mended: tuple[str, ...] = ()
    """The earlier tasks that we corrected with a small edit, to mark this one."""
    path: str = ""
    """In a project, the file that holds `line`."""

    @property
    def passed(self) -> bool:
        # A task that carries no points scores 0 either way. It has a symptom only if it failed.
        return self.score >= self.max_score if self.max_score else not self.symptom


@dataclass(frozen=True)
class Answer:
    """A student's written answer, with its mark and comment."""

    question: str
    text: str
    max_score: float
    score: float | None = None
    """None until staff mark it."""
    comment: str = ""
    """From staff, for the student to read."""


@dataclass(frozen=True)
class Standing:
    """One student's status and final mark. Every report and upload is made from standings."""

    student: str
    name: str
    status: Status
    score: float | None = None
    """The final mark. It is None unless the status is `graded`."""
    reason: str = ""
    """Why the submission needs attention."""
    filename: str = ""
    tasks: tuple[TaskScore, ...] = ()
    answers: tuple[Answer, ...] = ()
    awaits_marks: bool = False
    """Whether the only reason for having no mark is that a written answer is still unmarked.

    `adjustment` and `late_penalty` are then what they would be if that answer got full marks.
    """
    comment: str = ""
    """From staff, for the student to read."""
    earned: float | None = None
    """The points from the checks and the written answers. None until all of those are marked."""
    adjustment: float = 0
    """Points that staff added, or took off if negative. `score` includes them. 0 if overridden."""
    late_penalty: float = 0
    """Points already taken off `score`."""
    days_late: int = 0
    past_last_date: bool = False
    """Whether the work came after the last date, so that the penalty takes all its points."""
    override_reason: str = ""
    """Why staff set `score` by hand. Every override has a reason, so "" means no override."""
    excused: bool = False
    submitted_at: datetime | None = None
    attempts: int = 0
    attempt: int = 0
    """The number of the attempt that counts, from 1. 0 if there is none."""
    confinement: Confinement | None = None
    origin: Origin = field(default_factory=Origin)
    revision: str = ""
    """A text that changes whenever the student's marking does. Empty if there is no marking."""

    @property
    def category(self) -> Category:
        if self.excused:
            return Category.EXCUSED
        if self.status is Status.NEEDS_ATTENTION:
            return Category.AWAITING_MARKS if self.awaits_marks else Category.NEEDS_ATTENTION
        if self.status is Status.MISSING:
            return Category.MISSING
        return Category.GRADED if self.attempts or self.override_reason else Category.MISSING_ZERO


MarkingOf = Callable[[Standing], Marking | None]
"""A function that fetches a standing's full marking from the gradebook."""


@dataclass(frozen=True)
class ClassMarks:
    """A class's standings, as read from its folder in `grades/`."""

    lms: str
    """The name of the LMS that the students' ids come from."""
    standings: list[Standing]
    marking_of: MarkingOf
    """This can be called only inside the `with open_marks(...)` block."""
