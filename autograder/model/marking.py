"""The result of marking one submission: a part for the student, and a part for staff."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from autograder.model.code import CellStart
from autograder.model.results import Detail, Note, TaskResult, Verdict


class Confinement(StrEnum):
    """The kind of sandbox in which a submission's code ran, as `results.json` records it."""

    LANDLOCK = "landlock"
    """Landlock, seccomp and rlimits."""
    OTHER_USER = "other-user"
    """The code runs as another user, in a private root folder, under seccomp and rlimits."""
    WASM = "wasm"
    """Python compiled to WebAssembly, in a Deno process that has no permissions."""
    NONE = "none"


class ConfinementPolicy(StrEnum):
    """Which kinds of confinement a run accepts."""

    REQUIRED = "required"
    """Use a Linux sandbox if the machine has one, and otherwise WebAssembly."""
    WASM = "wasm"
    OPTIONAL = "optional"
    """Use a Linux sandbox if the machine has one, and otherwise run the code unconfined."""

    def accepts(self, confinement: Confinement) -> bool:
        if self is ConfinementPolicy.WASM:
            return confinement is Confinement.WASM
        return self is ConfinementPolicy.OPTIONAL or confinement is not Confinement.NONE


@dataclass(frozen=True)
class Feedback:
    """All that a student may see of a marking."""

    filename: str
    text: str
    """The code as the student wrote it."""
    tasks: tuple[TaskResult, ...]
    notes: tuple[Note, ...] = ()
    answers: Mapping[str, str] = field(default_factory=dict)
    """The written answers, by question."""
    picture: str = ""
    """One `<svg>` element, drawn by the assignment from the student's results."""
    cells: tuple[CellStart, ...] = ()
    """For a notebook or a project, where each of its cells or files begins in `text`."""
    answer_pictures: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By question, the plots that its answer drew, each as a PNG or JPEG in base64."""

    @property
    def score(self) -> float:
        return round(sum(task.score for task in self.tasks), 2)


@dataclass(frozen=True)
class StaffCheck:
    """A failed check in full. It can hold hidden inputs, so it is never on a student's page."""

    task: str
    title: str
    hidden: bool
    verdict: Verdict
    detail: Detail


@dataclass(frozen=True)
class Marking:
    """What the grader found in one submission. It has either `feedback` or a `problem`."""

    feedback: Feedback | None = None
    problem: str = ""
    """Why there is no mark, for staff to read."""
    grader_fault: bool = False
    """Whether the grader or the machine caused the problem. If so, the next run tries again."""
    confinement: Confinement = Confinement.NONE
    staff_checks: tuple[StaffCheck, ...] = ()
    behaviours: Mapping[str, str] = field(default_factory=dict)
    """For each failed task, a digest that is equal when two submissions fail in the same way."""
    mends: Mapping[str, str] = field(default_factory=dict)
    """By task, the small edits that make it pass all its checks, as in `line 17: > to >=`."""
    candidates: Mapping[str, str] = field(default_factory=dict)
    """If staff have to choose among several files, the code of each one by its name."""
