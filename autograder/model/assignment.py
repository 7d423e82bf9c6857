"""The types that hold what `assignment.toml` says. `course/validation.py` checks that file."""

import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

SPEC_FILE = "assignment.toml"
HINTS_FILE = "hints.json"
ALL_VISIBLE_FILE = "autograder/no_hidden_checks"
"""A release has an empty file of this name if its assignment has no hidden checks."""
VISIBLE_FILES = "test_visible*.py"
HIDDEN_FILES = "test_hidden*.py"
FIXTURES_FILE = "fixtures.py"
"""If `helpers` lists this module, the checks use it as their conftest.py."""
ANY_PACKAGE = "*"
"""If `packages` lists this, student code may import every installed package."""


@dataclass(frozen=True)
class Limits:
    """How much CPU time and memory student code may use in one check."""

    cpu_seconds: float = 1
    memory_mib: int = 512

    @property
    def asleep_seconds(self) -> float:
        """The longest that one call of `time.sleep` may take."""
        return 2 * self.cpu_seconds


@dataclass(frozen=True)
class Task:
    """A part of an assignment that has its own points and checks."""

    name: str
    points: float
    title: str = ""
    functions: tuple[str, ...] = ()
    """The functions, classes or values under test. By default, the one with the task's name."""
    builds_on: tuple[str, ...] = ()
    """The earlier tasks whose functions this task's code may call."""
    only_with: tuple[str, ...] = ()
    """Earlier tasks that must pass before this one can earn points."""
    split: bool = False
    """Whether the checks share the points by weight, in place of all or nothing."""
    checks: tuple[str, ...] = ()
    """Patterns for the names of its tests, classes or files. `@pytest.mark.task` overrides."""
    forbidden: tuple[str, ...] = ()
    """What its code may not use, such as `sorted` or `numpy.dot`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "functions", self.functions or (self.name,))
        object.__setattr__(self, "title", self.title or self.name)


@dataclass(frozen=True)
class Question:
    """A question that staff mark by hand."""

    name: str
    prompt: str
    points: float = 0
    code: bool = False
    """Whether a notebook asks for the answer in a code cell."""
    cell: str = ""
    """In an imported notebook, the `grade_id` of its cell, if that is not the question's name."""

    @property
    def variable(self) -> str:
        """The name of the variable that holds the answer in a `.py` file, such as `WHY_XOR`."""
        return self.name.upper()


@dataclass(frozen=True)
class LatePolicy:
    """When work is due, what lateness costs, and which of a student's attempts counts."""

    due: datetime
    percent_per_day: float
    grace_minutes: float = 0
    zone: str = ""
    """A time zone such as America/New_York. If it is given, `due` is local time there."""
    max_percent: float = 100
    last_date: datetime | None = None
    """Work that is handed in after this date earns nothing."""
    count: Literal["latest", "best"] = "latest"

    def __post_init__(self) -> None:
        if not self.zone:
            return
        # A bad zone or date is reported by validation, and a student's machine may have no zones.
        with suppress(LookupError, ValueError, OSError, AttributeError):
            from zoneinfo import ZoneInfo

            zone = ZoneInfo(self.zone)
            due = self.due.astimezone(zone) if self.due.tzinfo else self.due.replace(tzinfo=zone)
            object.__setattr__(self, "due", due)

    @property
    def closes_at(self) -> datetime | None:
        """`last_date`, with the time zone of `due` if it has none of its own."""
        if self.last_date is None or self.last_date.tzinfo:
            return self.last_date
        return self.last_date.replace(tzinfo=self.due.tzinfo)


@dataclass(frozen=True)
class Assignment:
    """The work that students hand in, with the tasks and questions that make up its mark."""

    name: str
    title: str
    tasks: tuple[Task, ...]
    questions: tuple[Question, ...] = ()
    limits: Limits = field(default_factory=Limits)
    packages: tuple[str, ...] = ("numpy",)
    """What student code may import beyond the standard library, by import name."""
    data: tuple[str, ...] = ()
    """Files that ship with the assignment, and that student code may read."""
    late: LatePolicy | None = None
    helpers: tuple[str, ...] = ()
    """Files among `data` that the checks and student code may import."""
    module: str = ""
    """The name by which checks import the student's code. By default, the assignment's."""
    hidden_checks: bool = True
    """Whether there are hidden checks. If true, a missing file of hidden checks is an error."""
    mend_credit: bool = False
    """Whether the grader may mend a slip in an earlier task, to mark a task that builds on it."""
    files: tuple[str, ...] = ()
    """For a project, the paths of the Python files that students write, such as `src/deck.py`."""
    notebook: str = ""
    """For an imported notebook, its file name. The notebook is run cell by cell."""
    tests: tuple[str, ...] = ()
    """The paths of ordinary pytest or unittest files, in the order in which they run.

    The file in `assignments/` holds the visible tests. If `solutions/` has the same file, the
    grader runs that version instead, and its extra tests are the hidden ones.
    """
    left_out: tuple[str, ...] = ()
    """Patterns for tests in those files that are not run and do not count."""
    python_path: tuple[str, ...] = ()
    """Folders such as `src` from which code is imported, after the assignment's own folder."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "module", self.module or self.name)

    @property
    def filename(self) -> str:
        return f"{self.name}.py"

    @property
    def student_files(self) -> tuple[str, ...]:
        """The paths of the Python files that students write. Most assignments have one."""
        if self.files or self.notebook:
            return self.files
        return (self.filename,)

    @property
    def max_score(self) -> float:
        # Points have two decimals, and as floats 0.7 + 0.1 falls short of 0.8.
        return round(sum(t.points for t in self.tasks) + sum(q.points for q in self.questions), 2)

    @property
    def functions(self) -> tuple[str, ...]:
        """The names of the functions, classes and values that students write, in task order."""
        return tuple(dict.fromkeys(name for task in self.tasks for name in task.functions))

    def task(self, name: str) -> Task:
        return {task.name: task for task in self.tasks}[name]

    def foundations(self, task: Task) -> tuple[Task, ...]:
        """The tasks that `task` builds on, directly or not, in order."""
        names = set(task.builds_on)
        for earlier in reversed(self.tasks):
            if earlier.name in names:
                names.update(earlier.builds_on)
        return tuple(earlier for earlier in self.tasks if earlier.name in names)


def matches_test(patterns: Iterable[str], test_id: str) -> bool:
    """Whether any pattern matches the test that pytest calls `test_id`.

    `tests/test_deck.py::Shuffle::test_once[3]` is matched by that whole id, and by any run of its
    parts, such as `test_deck.py`, `Shuffle` or `Shuffle::test_o*`.
    """
    without_case = test_id.partition("[")[0]
    path, *inside = without_case.split("::")
    names = set()
    for file in (path, path.rpartition("/")[2]):
        parts = [file, *inside]
        names |= {"::".join(parts[i:j]) for i, j in combinations(range(len(parts) + 1), 2)}
    return any(
        pattern == test_id or any(fnmatchcase(name, pattern) for name in names)
        for pattern in patterns
    )


def assignment_from(name: str, table: dict[str, Any]) -> Assignment:
    """Build an assignment from its TOML table, whose keys are the names of the fields above."""

    def with_tuples(entry: dict[str, Any]) -> dict[str, Any]:
        return {key: tuple(v) if isinstance(v, list) else v for key, v in entry.items()}

    converted = {
        "name": name,
        "tasks": [Task(**with_tuples(entry)) for entry in table["tasks"]],
        "questions": [Question(**entry) for entry in table.get("questions", ())],
        "limits": Limits(**table.get("limits", {})),
        "late": LatePolicy(**table["late"]) if "late" in table else None,
        "packages": list(dict.fromkeys(["numpy", *table.get("packages", ())])),
        "data": list(dict.fromkeys([*table.get("data", ()), *table.get("helpers", ())])),
    }
    return Assignment(**with_tuples(table | converted))


def read_assignment(folder: Path) -> Assignment:
    """Read a release's assignment. The name is in the file because students rename folders."""
    table = tomllib.loads((folder / SPEC_FILE).read_text("utf-8-sig"))
    return assignment_from(table["name"], table)
