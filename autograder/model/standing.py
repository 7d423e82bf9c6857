"""Where a student stands, once staff decisions are applied to their marking."""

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
    """A task's result without its evidence, so that those of a whole class fit in memory."""

    task: str
    score: float
    max_score: float
    mistake: str | None = None
    hint: str = ""
    assisted_by: tuple[str, ...] = ()
    """The failed earlier tasks whose functions were replaced by ours, to mark this one."""
    behaviour: str = ""
    """A digest that is equal when two submissions fail the task in the same way."""
    symptom: str = ""
    """The title of the failure that the student is shown."""
    line: int | None = None
    mend: str | None = None
    mended: tuple[str, ...] = ()
    """The earlier tasks that we corrected with a small edit, to mark this one."""
    path: str = ""
    """In a project, the file that holds `line`."""


@dataclass(frozen=True)
class Answer:
    """A student's written answer, with what staff made of it."""

    question: str
    text: str
    max_score: float
    score: float | None = None
    """None until staff mark it."""
    comment: str = ""
    """From staff, for the student to read."""


@dataclass(frozen=True)
class Standing:
    """Where one student stands after staff decisions. Every report and upload is made from it."""

    student: str
    name: str
    status: Status
    score: float | None = None
    """The final mark. Only `graded` has one."""
    reason: str = ""
    """Why the submission needs attention."""
    filename: str = ""
    tasks: tuple[TaskScore, ...] = ()
    answers: tuple[Answer, ...] = ()
    awaits_marks: bool = False
    """Only a written answer that staff have yet to mark keeps the student from a mark.

    `adjustment` and `late_penalty` are then what they would be if that answer got full marks.
    """
    comment: str = ""
    """From staff, for the student to read."""
    earned: float | None = None
    """The points from the checks and the written answers. None until all of those are marked."""
    adjustment: float = 0
    """Points from staff, already in `score`. Negative if taken off, and 0 under an override."""
    late_penalty: float = 0
    """Points already taken off `score`."""
    days_late: int = 0
    past_last_date: bool = False
    """Whether the work came after the last date, so that the penalty is all that it earned."""
    override_reason: str = ""
    """Set exactly when staff gave `score` by hand."""
    excused: bool = False
    submitted_at: datetime | None = None
    attempts: int = 0
    attempt: int = 0
    """The number of the attempt that counts, from 1. 0 if there is none."""
    confinement: Confinement | None = None
    origin: Origin = field(default_factory=Origin)
    revision: str = ""
    """Changes whenever the marking behind this standing does. Empty if there is none."""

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
"""Fetches the full marking behind a standing."""


@dataclass(frozen=True)
class ClassMarks:
    """A class's standings, as a graded folder holds them."""

    lms: str
    """The name of the LMS that the students' ids come from."""
    standings: list[Standing]
    marking_of: MarkingOf
    """This can be called only while the folder is open."""
