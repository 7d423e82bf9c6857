"""The frozen types that the grader's packages hand to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from autograder.student.results import Detail, Note, TaskResult, Verdict


class KitError(Exception):
    """The command cannot go on. The message names the cause and the remedy."""


class NeedsAttention(Exception):
    """One submission cannot be given a mark. The message names the cause and the remedy."""


class Confinement(StrEnum):
    LANDLOCK = "landlock"
    """Landlock, seccomp and rlimits."""
    OTHER_USER = "other-user"
    """Another user in a private root folder, seccomp and rlimits."""
    NONE = "none"


@dataclass(frozen=True)
class HandedInFile:
    """A file that is read only when needed, so that a class never sits in memory at once."""

    name: str
    """The student's own relative path, with `/`. It is text to show, never a path to open."""
    read: Callable[[], bytes]
    """Raises `NeedsAttention` if the file is damaged or past a limit."""


@dataclass(frozen=True)
class Submission:
    """One attempt by one student, as found in a download."""

    student: str
    name: str = ""
    files: tuple[HandedInFile, ...] = ()
    submitted_at: datetime | None = None
    """With a zone. None where the download does not say."""
    problem: str = ""
    """Why this must not be marked as it stands: a draft, say, or a doubt about whose it is."""
    origin: Mapping[str, str] = field(default_factory=dict)
    """What the LMS module needs to return the mark. The gradebook keeps it unread."""


@dataclass(frozen=True)
class Source:
    """The code chosen from a submission."""

    filename: str
    text: str
    """What the student wrote; for a notebook, its code cells in order."""
    code: str
    """`text` made valid Python, line for line."""
    notes: tuple[Note, ...] = ()
    answers: Mapping[str, str] = field(default_factory=dict)
    """Written answers, by question. An unanswered question is absent."""


@dataclass(frozen=True)
class Feedback:
    """All that a student may see of a marking."""

    filename: str
    text: str
    tasks: tuple[TaskResult, ...]
    notes: tuple[Note, ...] = ()
    answers: Mapping[str, str] = field(default_factory=dict)
    picture: str = ""
    """One `<svg>` element, drawn by the assignment from the student's results."""

    @property
    def score(self) -> float:
        return round(sum(task.score for task in self.tasks), 2)


@dataclass(frozen=True)
class StaffCheck:
    """A failed check in full. It can hold hidden inputs, so no student renderer receives it."""

    task: str
    title: str
    hidden: bool
    verdict: Verdict
    detail: Detail


@dataclass(frozen=True)
class Marking:
    """The examiner's answer for one submission: feedback, or else a problem."""

    feedback: Feedback | None = None
    problem: str = ""
    grader_fault: bool = False
    """The problem is ours or the machine's, so the next run tries again."""
    confinement: Confinement = Confinement.NONE
    staff_checks: tuple[StaffCheck, ...] = ()
    behaviours: Mapping[str, str] = field(default_factory=dict)
    """For each failed task, a digest that is equal when two submissions fail in the same way."""


class Status(StrEnum):
    GRADED = "graded"
    MISSING = "missing"
    NEEDS_ATTENTION = "needs_attention"


@dataclass(frozen=True)
class TaskMark:
    """A task's result, small enough to hold for a whole class."""

    task: str
    score: float
    max_score: float
    mistake: str | None = None
    hint: str = ""
    assisted_by: tuple[str, ...] = ()
    behaviour: str = ""
    symptom: str = ""
    """The title of the failure that the student is shown."""


@dataclass(frozen=True)
class Answer:
    question: str
    text: str
    max_score: float
    score: float | None = None
    """None until staff mark it."""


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
    tasks: tuple[TaskMark, ...] = ()
    answers: tuple[Answer, ...] = ()
    late_penalty: float = 0
    """Points already taken off `score`."""
    days_late: int = 0
    override_reason: str = ""
    """Set exactly when staff gave `score` by hand."""
    excused: bool = False
    submitted_at: datetime | None = None
    attempts: int = 0
    attempt: int = 0
    """The number of the attempt that counts, from 1. 0 if there is none."""
    confinement: Confinement | None = None
    origin: Mapping[str, str] = field(default_factory=dict)
    revision: str = ""
    """Changes whenever the marking behind this standing does. Empty if there is none."""


MarkingOf = Callable[[Standing], Marking | None]
"""Fetches the full marking behind a standing."""
