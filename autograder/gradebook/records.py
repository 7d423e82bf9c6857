"""The facts that the gradebook stores, as JSON under these field names.

Imports and decisions are only ever added. Who owns a file, and which attempt is the latest, are
never stored: each run works them out again.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

from autograder.model.assignment import Assignment, Question
from autograder.model.code import CellStart, place_of
from autograder.model.marking import Confinement, Marking
from autograder.model.results import points
from autograder.model.standing import Status, TaskScore
from autograder.model.submission import MatchingFacts, Origin

FINGERPRINT_LENGTH = 16


@dataclass(frozen=True)
class StoredSubmission:
    """A `Submission` whose files have been saved in the gradebook."""

    student: str
    digest: str
    """The key for `Gradebook.files`. It is empty if there are no files, or they were unreadable."""
    name: str = ""
    submitted_at: datetime | None = None
    problem: str = ""
    origin: Origin = field(default_factory=Origin)
    matching: MatchingFacts = field(default_factory=MatchingFacts)

    @property
    def fingerprint(self) -> str:
        return self.digest[:FINGERPRINT_LENGTH]

    @property
    def key(self) -> str:
        """The name of these files in their download, such as `ann` for ann.py."""
        return self.origin.keys[0] if self.origin.keys else self.student

    @property
    def name_and_contents(self) -> tuple[str, str]:
        """A pair that identifies this work in any download. See `Origin.keys`."""
        lasting_key = self.origin.keys[1] if len(self.origin.keys) > 1 else self.key
        return lasting_key, self.digest

    @property
    def name_may_be_anyones(self) -> bool:
        """Whether another student's files could come under this name, as `perceptron.py` can."""
        return self.origin.filed_by_hand and not self.submitted_at

    @property
    def why_unmatched(self) -> str:
        """Why the download and its roster gave these files to nobody. Empty if matched."""
        if self.origin.unmatched and self.problem != self.matching.problem_once_matched:
            return self.problem
        return ""


@dataclass(frozen=True)
class Enrolment:
    """A student's row in a roster."""

    student: str
    name: str = ""
    public_ids: tuple[str, ...] = ()
    """The ids that mean something outside the LMS: student number, login, e-mail address."""
    excused: bool = False
    takes_zero: bool = True
    """`--missing-zero` may give them 0, since the LMS shows neither work nor a grade for them."""
    extension: datetime | None = None
    submitted_at: datetime | None = None
    problem: str = ""


@dataclass(frozen=True)
class Import:
    """One download, one roster or both, as a run was given them. Only `undone_at` ever changes."""

    number: int
    """The number that staff give to `undo`. It is 0 for work converted from format 1."""
    at: datetime
    submissions: tuple[StoredSubmission, ...] = ()
    roster: tuple[Enrolment, ...] | None = None
    lms: str = ""
    """The LMS that the students' ids come from."""
    title: str = ""
    """What the download calls the assignment."""
    confirmed: bool = False
    """Staff have said that the work is this assignment's, although it looks like another's."""
    corrects_clock: bool = False
    """The times differ from an earlier import's only by time zone, so they are not new attempts."""
    source: str = ""
    by: str = ""
    new_attempts: int = 0
    undone_at: datetime | None = None


@dataclass(frozen=True)
class MappingRow:
    """A row of the mapping file, with the files that it meant when it was first read."""

    file: str
    student: str
    place: str = ""
    """The row's location, for messages: `mapping.csv, row 3`."""
    source: str | None = None
    """Its file's path, or "" for mapping.csv. None once staff reuse the row for a newer file."""
    name: str = ""
    """The files' key or id in downloads. It is empty until a download has held the files."""
    fingerprints: tuple[str, ...] | None = None
    """The contents that the row covers. None if it covers later attempts too."""
    since: int | None = None
    """From the import at this position on, new files of this name are left unmatched."""


@dataclass(frozen=True)
class Identity:
    """What was known of a student when a decision was made. It finds them if their id changes."""

    roster_ids: str = ""
    """Checksums of their public ids, joined by dots. It is empty if they were on no roster."""
    fingerprint: str = ""
    """The fingerprint of their newest attempt."""


@dataclass(frozen=True)
class Summary:
    """The part of a marking that standings need, small enough to hold for a whole class."""

    marked_with: str = ""
    """What `Record._marked_with` returned at the time of marking. `--regrade` empties it."""
    revision: str = ""
    """A digest of the whole marking, by which reports know whether a page is out of date."""
    confinement: Confinement = Confinement.NONE
    problem: str = ""
    filename: str = ""
    tasks: tuple[TaskScore, ...] = ()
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


@dataclass
class Settings:
    """What a gradebook remembers from one run to the next, apart from its students."""

    assignment: str = ""
    purpose: str = ""
    missing_zero: bool = False
    mapping_source: str = ""
    """The path of the mapping file that was used last. It is empty for the folder's own."""
    old_copy: str = ""
    """The name of the backup made on converting an old format. It is cleared once a run says so."""
    unfinished_undo: str = ""
    """The note on the last `undo`. It is cleared when a run finishes and prints it."""
    delimiter: str = ","
    code_page: str = ""
    """Staff get adjustments.csv back with the separator and encoding that they saved it with."""
    sheets: dict[str, str] = field(default_factory=dict)
    """By file name, the digest of each sheet as it was last read or written."""
    identity: str = ""
    """A random name under which answers.html keeps this class's unsaved marks in the browser."""
    saves: dict[str, int] = field(default_factory=dict)
    """For each person marking, the number of the last save from answers.html that has been read."""
    turns: dict[str, int] = field(default_factory=dict)
    """The `AnswerGroup.turn` of each written answer, by its question and digest."""


class Field(StrEnum):
    """The kind of cell that a decision is in. The first nine are headings of adjustments.csv."""

    OVERRIDE = "override"
    REASON = "override reason"
    EXTENSION = "extension"
    EXCUSED = "excused"
    ATTEMPT = "attempt"
    NOTES = "notes"
    COMMENT = "comment"
    ADJUST = "adjust"
    FILE = "file"
    ANSWER_MARK = "mark"
    ANSWER_COMMENT = "answer comment"
    OWNER = "owner of"
    """A row of the mapping file. It is logged only so that history.csv can list it."""


ABOUT_AN_ANSWER = (Field.ANSWER_MARK, Field.ANSWER_COMMENT)
"""These decisions hold for any attempt that answers the question in the same words."""
ABOUT_FILES = (Field.COMMENT, Field.ADJUST, Field.FILE, *ABOUT_AN_ANSWER)
"""These decisions do not pass to a resubmission."""


@dataclass(frozen=True)
class Decision:
    """One cell that staff filled in, changed or emptied, and what it was about at the time."""

    student: str
    """The student's id at the time. With `identity`, it finds them under a later id."""
    field: Field
    value: str
    """The cell's text, with `1,50` stored as `1.5`. Empty text withdraws the last decision."""
    question: str = ""
    files: str = ""
    """For the fields in `ABOUT_FILES`, the fingerprint of the attempt that staff had in view."""
    out_of: str = ""
    """For a number of points, what it was out of. See `scale_of`."""
    picked: str = ""
    """For `attempt` and a mapping row, the fingerprint of the files that were meant."""
    sets_aside: bool = False
    """`excused` was entered for a file with no owner, to ignore it and not to excuse anyone."""
    conflicts: tuple[str, ...] = ()
    """Other values that colleagues put in the same cell. Staff have yet to choose among them."""
    source: str = ""
    """The name of the file that the decision was read from."""
    unversioned: bool = False
    """The row had no usable `version`, so we cannot tell which decisions its author had seen."""
    shared: bool = False
    """It came from answers.csv or answers.html, so it is for everyone who gave that answer."""
    editor: str = ""
    """Identifies who was marking in answers.html, so that their own correction is no conflict."""
    identity: Identity = Identity()
    other_ids: tuple[str, ...] = ()
    """The student's former ids whose decisions were on the same row when this one was made."""
    by: str = ""
    at: datetime | None = None
    number: int = 0
    """Its place in the gradebook's history, from 1."""
    stamp: str = ""
    """A random part of `Gradebook.version`, so that no other gradebook has the same version."""

    @property
    def fills_cell(self) -> bool:
        """Whether the decision fills its cell, rather than empties it."""
        return bool(self.value or self.conflicts)

    @property
    def meaning(self) -> tuple[str, str, str, bool]:
        """The fields to compare, to learn whether two decisions say the same."""
        return self.value, self.out_of, self.picked, self.sets_aside

    @property
    def values(self) -> tuple[str, ...]:
        """The values that are in conflict, the earliest first, or else the one value."""
        return *self.conflicts, self.value

    @property
    def choices(self) -> str:
        """The values in conflict as one text, such as `15 or 12`."""
        return " or ".join(value or "(empty)" for value in self.values)

    @property
    def subject(self) -> str:
        """The decision's column, in words for a message."""
        if self.field is Field.ANSWER_COMMENT:
            return f"{self.question} comment"
        return self.question or self.field


def scale_of(about: Assignment | Question) -> str:
    """Say what points are out of: `/20` for the total, and `why/3/9f2c1a` for a question.

    The last part is a digest of the question's wording.
    """
    if isinstance(about, Assignment):
        return f"/{points(about.max_score)}"
    prompt = hashlib.sha256(" ".join(about.prompt.split()).encode()).hexdigest()[:6]
    return f"{about.name}/{points(about.points)}/{prompt}"


def scales_of(assignment: Assignment) -> dict[str, str]:
    """Return the present scale of each question by its name, and that of the total under ""."""
    of_questions = {q.name: scale_of(q) for q in assignment.questions if q.points}
    return {"": scale_of(assignment), **of_questions}


def maximum_in(scale: str) -> float:
    """Return 3.0 for `why/3/9f2c1a`."""
    return float(scale.split("/")[1])


def number_text(number: float) -> str:
    """Format a number for `Decision.value`. Adding 0 turns -0.0 into 0."""
    return f"{number + 0:.10g}"


def summary_of(marking: Marking, marked_with: str, revision: str) -> Summary:
    feedback, summary = marking.feedback, Summary(marked_with, revision, marking.confinement)
    if feedback is None:
        return replace(summary, problem=marking.problem)
    tasks = tuple(
        TaskScore(
            task.task,
            task.score,
            task.max_score,
            task.mistake,
            task.hint,
            task.assisted_by,
            behaviour=marking.behaviours.get(task.task, ""),
            symptom=task.example.title if task.example else "",
            line=_line_in_file(feedback.cells, task.line) if task.line else None,
            path=place_of(feedback.cells, task.line).path if task.line else "",
            mend=marking.mends.get(task.task),
            mended=task.mended,
        )
        for task in feedback.tasks
    )
    pictures = {
        question: hashlib.sha256(" ".join(drawn).encode()).hexdigest()[:FINGERPRINT_LENGTH]
        for question, drawn in feedback.answer_pictures.items()
        if drawn
    }
    return replace(
        summary,
        filename=feedback.filename,
        tasks=tasks,
        answers=feedback.answers,
        pictures=pictures,
    )


def _line_in_file(cells: Sequence[CellStart], line: int) -> int:
    """Turn a line number in the joined code into one in its file, or in the notebook's code."""
    place = place_of(cells, line)
    if place.path:
        return place.line
    return line - next((cell.first_line for cell in cells if not cell.path), 1) + 1
