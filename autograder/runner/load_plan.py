"""Gets a submission loaded although some of its top-level statements hang or crash Python.

A sandbox says which statement it is about to run. If that exceeds a limit, the `LoadPlan` leaves
that statement out, and the client loads the code again in a new sandbox.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from autograder.model.assignment import Assignment
from autograder.model.code import CellStart
from autograder.model.results import Note
from autograder.model.text import clipped
from autograder.runner.import_stubs import ImportRule
from autograder.runner.limits import Interrupted
from autograder.runner.messages import (
    FINISHED,
    NO_STAND_IN,
    LoadRequest,
    Notes,
    Position,
    PytestFiles,
    Reply,
    Request,
    StandIn,
)
from autograder.source.check_files import imported_modules, local_names, runs_as_written
from autograder.source.statements import Program, compile_program, needed_for

SECONDS_TO_START = 60
"""CPU time for importing packages and starting pytest, before any of the student's code runs."""

# Each hang costs a whole time limit, so the more there are, the more of the file we skip.
_HANGS_TO_SKIP_ALL_DEMOS = 3
_HANGS_TO_LOAD_ONLY_DEFINITIONS = 4
_HANGS_TO_GIVE_UP = 6
_MOST_HANGS_IN_TEST_CELLS = 30
_CPU_LIMITS_FOR_A_WHOLE_FILE = 10
_WAYS_TO_RUN_A_SCRIPT = {"subprocess", "runpy", "reload", "import_module", "exec_module"}


@dataclass
class LoadPlan:
    """How to load one submission. It remembers what hung, so that we wait for a hang only once."""

    assignment: Assignment
    program: Program
    cells: tuple[CellStart, ...] = ()
    given: Program | None = None
    """The stub's ready-made functions, which are defined before the student's code runs."""
    tests: PytestFiles | None = None
    """The test files to run beside the student's code, or None if the sandbox only gets calls."""
    skip: set[Position] = field(default_factory=set)
    """The statements that are left out."""
    hang_notes: list[Note] = field(default_factory=list)
    """A note for each of the student's statements that hung."""
    gave_up: Interrupted | None = None
    """Why we gave up loading this code, if we have."""
    learns_from: "LoadPlan | None" = None
    """The plan that `with_tests` copied. A statement that it skips is skipped here too."""

    @classmethod
    def of(
        cls, assignment: Assignment, code: str, filename: str, cells: tuple[CellStart, ...] = ()
    ) -> "LoadPlan":
        """Compile `code` as this assignment needs it. Raises SyntaxError as Python would."""
        if not runs_as_written(assignment):
            return cls(assignment, compile_program(code, filename), cells)
        starts = tuple(cell.first_line for cell in cells if cell.path) or (1,)
        # A module that the student added to a project is loaded like those that were asked for.
        paths = [*assignment.files, *(cell.path for cell in cells if cell.path)]
        assignment = replace(assignment, files=tuple(dict.fromkeys(paths)))
        return cls(assignment, compile_program(code, filename, starts), cells)

    def with_tests(self, tests: PytestFiles | None) -> "LoadPlan":
        """Copy this plan for a sandbox that runs `tests`. A hang there changes only the copy."""
        return replace(self, tests=tests, skip=set(), hang_notes=[], learns_from=self)

    def without_demos(self) -> "LoadPlan":
        """Return a copy that skips the demos, for the search, which loads the code many times."""
        # An unused constant such as `RATE = 2` stays, as an edit may make a function read it.
        demos = {position for position in self.demos if self.program.steps[position].names.reads}
        return replace(self, skip=self.skip | demos, hang_notes=[])

    @cached_property
    def demos(self) -> frozenset[int]:
        """The positions of the steps that no check needs, such as `print(train(X, y))`."""
        program, assignment = self.program, self.assignment
        wanted = set(assignment.functions)
        # Notebooks imported by release 0.2 copy each value that a test reads to `x_at_task`.
        endings = tuple(f"_at_{task.name}" for task in assignment.tasks)
        wanted |= {name for step in program.steps for name in step.binds if name.endswith(endings)}
        if self.tests and runs_as_written(assignment):
            # Any word in the tests may be the name of a global that they read.
            text = b"\n".join(self._python_files()).decode(errors="replace")
            wanted |= set(re.findall(r"\w+", text))
            if wanted & _WAYS_TO_RUN_A_SCRIPT and not assignment.notebook:
                return frozenset()
        # No need to look for defined names: `program.demos` has no step that a definition needs.
        wanted -= {step.defines for step in program.steps}
        return program.demos - needed_for(wanted, program.names)

    def _python_files(self) -> list[bytes]:
        files = self.tests.contents if self.tests else {}
        return [content for path, content in files.items() if path.endswith(".py")]

    def request(self, stand_in: StandIn = NO_STAND_IN) -> LoadRequest:
        """Return the message that loads the code. Raises `Interrupted` if we have given up."""
        if self.learns_from:
            self.skip |= self.learns_from.skip
            self.gave_up = self.gave_up or self.learns_from.gave_up
        if self.gave_up:
            raise self.gave_up
        rule = ImportRule(self.assignment.packages, local_names(self.assignment))
        imports = [text.encode() for each in self.program.names for text in each.import_statements]
        imported = imported_modules([*imports, *self._python_files()])
        return LoadRequest(
            # A due date can hold a time zone that the sandbox does not know.
            assignment=replace(self.assignment, late=None),
            program=self.program,
            cells=self.cells,
            given=self.given,
            tests=self.tests,
            skip=frozenset(self.skip),
            stand_in=stand_in,
            imports=tuple(sorted(filter(rule.allows_package, imported))),
        )

    def record_hang(self, position: Position, interruption: Interrupted, hangs: int) -> None:
        """Decide what to skip, now that `position` has hung. `hangs` counts the hangs so far."""
        all_steps = range(len(self.program.steps))
        if isinstance(position, str):
            # The statement is the instructor's, in a notebook's test cell.
            if position in self.skip or len(self.skip) > len(all_steps) + _MOST_HANGS_IN_TEST_CELLS:
                self.gave_up = interruption
            self.skip.add(position)
        elif hangs >= _HANGS_TO_GIVE_UP or position not in all_steps:
            self.gave_up = interruption
        elif runs_as_written(self.assignment):
            # Each statement has its own limits, so the one that was running is to blame.
            self._skip_step(position, interruption)
            if hangs == _HANGS_TO_SKIP_ALL_DEMOS:
                self.skip |= self.demos
        else:
            # The whole file shares one time limit, which earlier demos may have used up. So we skip
            # all demos, and try a needed statement again if a demo ran before it.
            ran_after_a_demo = any(demo < position for demo in self.demos - self.skip)
            if position in self.demos or not ran_after_a_demo:
                self._skip_step(position, interruption)
            self.skip |= self.demos
            if hangs == _HANGS_TO_LOAD_ONLY_DEFINITIONS:
                self.skip |= set(all_steps) - self.program.definitions

    def _skip_step(self, position: int, interruption: Interrupted) -> None:
        self.skip.add(position)
        message = f"This statement was left out, because it {interruption}."
        self.hang_notes.append(Note(self.program.steps[position].line, message))

    def notes(self, dropped: Sequence[tuple[int, str]]) -> list[Note]:
        """Return a note for each statement that hung, or that failed and is in `dropped`."""
        notes = [
            *self.hang_notes,
            *(Note(line, clipped(message, 400)) for line, message in dropped),
        ]
        return sorted(notes, key=lambda note: note.line or 0)


class BaseClient(ABC):
    """Sends requests to one sandbox. It loads the code when first needed, and again after a hang.

    `SandboxClient` runs the code in a confined process, and `InProcessClient` in this process.
    """

    def __init__(self, plan: LoadPlan, stand_in: StandIn = NO_STAND_IN) -> None:
        self.plan = plan
        self.stand_in = stand_in
        self.notes: list[Note] | None = None
        """The notes on the statements that were left out when the code first loaded."""
        self.is_starting = False
        """Whether the sandbox is loading, and has run none of the student's code yet."""
        self._running_statement: Position = FINISHED
        self._hangs = 0
        self._seconds_at_request = 0.0

    @property
    @abstractmethod
    def cpu_seconds(self) -> float:
        """The CPU time that the student's code has used so far."""

    @property
    @abstractmethod
    def is_loaded(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _load(self, request: LoadRequest) -> Notes:
        """Load the code in a fresh sandbox, passing each position to `_on_progress`."""

    @abstractmethod
    def _replies(self, requests: Sequence[Request]) -> Iterator[Reply]:
        """Yield the loaded sandbox's replies, or raise `Interrupted`."""

    @abstractmethod
    def _restart_limits(self) -> None: ...

    def start(self) -> None:
        """Load the code, skipping what hangs. Raises `Interrupted` if the plan gives up."""
        while True:
            request = self.plan.request(self.stand_in)
            self._running_statement, self.is_starting = FINISHED, True
            try:
                dropped = self._load(request)
                break
            except Interrupted as interruption:
                self._record_hang(interruption)
        self.is_starting = False
        if self.notes is None:
            self.notes = self.plan.notes(dropped)

    def perform(self, request: Request) -> Reply:
        """Answer as `Runtime.perform` does, or raise `Interrupted`."""
        while True:
            try:
                [reply] = self.perform_all([request])
                return reply
            except Interrupted as interruption:
                # A test can import a file or run a notebook's cells, and a demo there can hang.
                if self._running_statement == FINISHED or self.plan.gave_up:
                    raise
                self._record_hang(interruption)

    def perform_all(self, requests: Sequence[Request]) -> Iterator[Reply]:
        """Send the requests at once. The caller has to take every reply."""
        if not self.is_loaded:
            self.start()
            requests = [requests[0]._replace(first=True), *requests[1:]]
        self._running_statement, self._seconds_at_request = FINISHED, self.cpu_seconds
        yield from self._replies(requests)

    def _on_progress(self, position: Position) -> None:
        """Note which statement is about to run. Restart the limits if it is to have its own."""
        self._running_statement = position
        if self.is_starting:
            # The generous limit for starting ends before the student's first statement.
            self.is_starting, self._seconds_at_request = False, self.cpu_seconds
            self._restart_limits()
        elif runs_as_written(self.plan.assignment):
            # Each statement has its own limits. We cap the total, as code can fake its progress.
            total = _CPU_LIMITS_FOR_A_WHOLE_FILE * self.plan.assignment.limits.cpu_seconds
            if self.cpu_seconds - self._seconds_at_request < total:
                self._restart_limits()

    def _record_hang(self, interruption: Interrupted) -> None:
        if not isinstance(self._running_statement, str):
            self._hangs += 1
        self.plan.record_hang(self._running_statement, interruption, self._hangs)
