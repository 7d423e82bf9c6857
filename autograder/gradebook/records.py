"""What the gradebook holds on each student's work, and on the folder as a whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum

from autograder.model.code import CellStart, place_of
from autograder.model.marking import Confinement, Marking
from autograder.model.standing import Status, TaskMark
from autograder.model.submission import Origin


class Route(IntEnum):
    """How work reached the gradebook, from the least formal way to the most."""

    EMAIL = 0
    CLASS_FOLDER = 1
    LMS = 2


@dataclass(frozen=True)
class Attempt:
    """One set of files that a student handed in."""

    digest: str
    """Names the stored files. Empty if there are none, or they could not be read."""
    submitted_at: datetime | None = None
    problem: str = ""
    origin: Origin = field(default_factory=Origin)
    with_roster: bool = False
    """Whether a roster was at hand when `problem` was decided."""
    confirmed: bool = False
    """Staff have said that it is this assignment's, although its code looks like another's."""
    seems_older: bool = False
    """Its download bears signs of being older than work that was imported before it."""
    imported_at: datetime | None = None
    number: int = 0
    """From 1, in order of arrival. It never changes, since staff refer to it."""

    @property
    def fingerprint(self) -> str:
        """Stands for these files in any gradebook, and is short enough for a sheet's cell."""
        return self.digest[:16]

    @property
    def route(self) -> Route:
        if not self.origin.filed_by_hand:
            return Route.LMS
        return Route.EMAIL if self.origin.alone else Route.CLASS_FOLDER

    @property
    def unmatched_key(self) -> str:
        """For files whose owner is unknown, the key under which a later download settles it."""
        return self.origin.keys[0] if self.origin.unmatched else ""


@dataclass(frozen=True)
class Enrolment:
    """What the latest roster to list a student says of them."""

    excused: bool = False
    takes_zero: bool = True
    """Whether the LMS is known to hold neither work nor a mark that a 0 would replace."""
    extension: datetime | None = None


@dataclass(frozen=True)
class Record:
    """One student and all that they have handed in."""

    student: str
    name: str = ""
    enrolment: Enrolment | None = None
    attempts: tuple[Attempt, ...] = ()
    latest: tuple[int, ...] = ()
    """The number of the latest attempt, or of several that nothing puts in order."""
    last_number: int = 0
    """No number is used twice, even if its attempt turns out to be someone else's."""

    @property
    def listed(self) -> bool:
        """Whether they are in the class: on a roster, or with work."""
        return bool(self.enrolment or self.attempts)

    @property
    def latest_attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.number in self.latest]

    def attempt(self, number: float | None) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.number == number), None)


@dataclass(frozen=True)
class Summary:
    """The part of a marking that standings need, small enough to hold for a whole class."""

    marked_with: str = ""
    """The digest of the materials, and staff's choices about the files. Empty once outdated."""
    revision: str = ""
    confinement: Confinement = Confinement.NONE
    problem: str = ""
    filename: str = ""
    tasks: tuple[TaskMark, ...] = ()
    answers: Mapping[str, str] = field(default_factory=dict)
    pictures: Mapping[str, str] = field(default_factory=dict)
    """By question, a digest of the pictures in the answer, if it has any."""


@dataclass(frozen=True)
class Reported:
    """What the last finished run said of a student."""

    status: Status
    score: float | None
    attempt: int
    earned: float | None = None
    adjustment: float = 0


@dataclass(frozen=True)
class Cohort:
    """Whose marks a gradebook holds, and where their work comes from."""

    assignment: str = ""
    purpose: str = ""
    lms: str = ""
    lms_deducts: bool = False
    """Whether the LMS applies its own late policy."""
    titles: tuple[str, ...] = ()
    """What downloads have called the assignment."""


@dataclass(frozen=True)
class Settings:
    """What a gradebook remembers from one run to the next, apart from its students."""

    cohort: Cohort = field(default_factory=Cohort)
    missing_zero: bool = False
    upload_digest: str = ""
    upload_steps: tuple[str, ...] = ()
    delimiter: str = ","
    code_page: str = ""
    """Staff get adjustments.csv back with the separator and encoding that they saved it with."""
    sheets: Mapping[str, str] = field(default_factory=dict)
    """By file name, the digest of each sheet as it was last read or written."""
    identity: str = ""
    """A random word, by which a browser keeps this gradebook's marking apart from another's."""
    saves: Mapping[str, int] = field(default_factory=dict)
    """By marker, the number of the latest save from answers.html that has been read."""
    turns: Mapping[str, int] = field(default_factory=dict)
    """The order in which each written answer was first seen, so that it stays with its marker."""


@dataclass(frozen=True)
class Import:
    """A download that was new to the gradebook, or a download or roster that changed it."""

    number: int
    at: datetime
    by: str
    source: str
    new_attempts: int
    undone_at: datetime | None = None
    download: str = ""
    """A digest of the work in it, which is the same when it is graded again. Empty for no work."""


@dataclass(frozen=True)
class ImportEffect:
    """What an import changed, as it was before and after, so that it can be undone."""

    cohort: tuple[Cohort, Cohort]
    records: tuple[tuple[Record, Record], ...]
    attempts: tuple[tuple[str, int], ...] = ()
    """Each student and attempt that its download held, new or not."""


def summary_of(marking: Marking, marked_with: str, revision: str) -> Summary:
    if (feedback := marking.feedback) is None:
        return Summary(marked_with, revision, marking.confinement, marking.problem)
    tasks = tuple(
        TaskMark(
            task.task,
            task.score,
            task.max_score,
            task.mistake,
            task.hint,
            task.assisted_by,
            behaviour=marking.behaviours.get(task.task, ""),
            symptom=task.example.title if task.example else "",
            line=task.line and _line_in_file(feedback.cells, task.line),
            path=place_of(feedback.cells, task.line).path if task.line else "",
            mend=marking.mends.get(task.task),
            mended=task.mended,
        )
        for task in feedback.tasks
    )
    return Summary(
        marked_with, revision, marking.confinement, "", feedback.filename, tasks, feedback.answers
    )


def _line_in_file(cells: Sequence[CellStart], line: int) -> int:
    """Count a line of the joined code from the top of its file, or of the notebook's code."""
    place = place_of(cells, line)
    if place.path:
        return place.line
    return line - next((cell.first_line for cell in cells if not cell.path), 1) + 1
