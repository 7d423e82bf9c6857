"""Gets a submission loaded although some of its top-level statements hang or crash Python.

A sandbox says which statement it is about to run. If it then meets a limit, the `LoadPlan` leaves
that statement out, and the `BaseClient` starts again.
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

_HANGS_BEFORE_NO_DEMOS = 3
_HANGS_BEFORE_ONLY_DEFINITIONS = 4
_MOST_HANGS = 6
_MOST_HANGS_IN_TEST_CELLS = 30
_LIMITS_FOR_ALL_STATEMENTS = 10
_WAYS_TO_RUN_A_SCRIPT = {"subprocess", "runpy", "reload", "import_module", "exec_module"}


@dataclass
class LoadPlan:
    """How to load one submission. It remembers what hung, so that a hang is paid for once."""

    assignment: Assignment
    program: Program
    cells: tuple[CellStart, ...] = ()
    given: str = ""
    """The code of the stub's ready-made functions, which are defined first."""
    tests: PytestFiles | None = None
    """The files for a sandbox that runs tests beside the code. None for one that answers calls."""
    skip: set[Position] = field(default_factory=set)
    """The statements that are left out."""
    stopped: list[Note] = field(default_factory=list)
    """A note for each of the student's statements that hung."""
    hopeless: Interrupted | None = None
    """Why we gave up loading this code, if we have."""
    follows: "LoadPlan | None" = None
    """Another plan for the same code. We skip every statement that hung there."""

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
        """Return a plan for another sandbox. It learns from this one, and passes nothing back."""
        return replace(self, tests=tests, skip=set(), stopped=[], follows=self)

    def without_demos(self) -> "LoadPlan":
        """Return a plan of its own for the search, which loads the code many times."""
        # A constant stays: the function that was meant to read it may be the one with the slip.
        demos = {position for position in self.demos if self.program.steps[position].names.reads}
        return replace(self, skip=self.skip | demos, stopped=[])

    @cached_property
    def demos(self) -> frozenset[int]:
        """The positions of the steps that no check needs."""
        program, assignment = self.program, self.assignment
        # Notebooks imported by release 0.2 copy each value that a test reads to `x_at_task`.
        endings = tuple(f"_at_{task.name}" for task in assignment.tasks)
        values = {name for found in program.names for name in found.binds if name.endswith(endings)}
        values |= set(assignment.functions)
        if self.tests and runs_as_written(assignment):
            text = b"\n".join(self._python_files()).decode(errors="replace")
            values |= set(re.findall(r"\w+", text))
            if values & _WAYS_TO_RUN_A_SCRIPT and not assignment.notebook:
                return frozenset()
        values -= {step.defines for step in program.steps}
        return program.demos - needed_for(values, program.names)

    def _python_files(self) -> list[bytes]:
        files = self.tests.contents if self.tests else {}
        return [content for path, content in files.items() if path.endswith(".py")]

    def request(self, stand_in: StandIn = NO_STAND_IN) -> LoadRequest:
        """Return the message that loads the code. Raises `Interrupted` if we have given up."""
        if self.follows:
            self.skip |= self.follows.skip
            self.hopeless = self.hopeless or self.follows.hopeless
        if self.hopeless:
            raise self.hopeless
        rule = ImportRule(self.assignment.packages, local_names(self.assignment))
        files = [self.program.code.encode(errors="replace"), *self._python_files()]
        imports = sorted(filter(rule.allows_package, imported_modules(files)))
        return LoadRequest(
            # A due date can hold a time zone that the sandbox does not know.
            assignment=replace(self.assignment, late=None),
            program=self.program,
            cells=self.cells,
            given=self.given,
            tests=self.tests,
            skip=frozenset(self.skip),
            stand_in=stand_in,
            imports=tuple(imports),
        )

    def leave_out(self, position: Position, interruption: Interrupted, hangs: int) -> None:
        """Change the plan after the statement at `position` hung. `hangs` counts such failures."""
        steps = range(len(self.program.steps))
        if isinstance(position, str):
            if position in self.skip or len(self.skip) > len(steps) + _MOST_HANGS_IN_TEST_CELLS:
                self.hopeless = interruption
            self.skip.add(position)
            return
        if hangs >= _MOST_HANGS or position not in steps:
            self.hopeless = interruption
            return
        shares_a_limit = not runs_as_written(self.assignment)
        # Earlier demos may have used up the time, so a needed statement gets another chance.
        is_after_demos = any(demo < position for demo in self.demos - self.skip)
        if position in self.demos or not (shares_a_limit and is_after_demos):
            self.skip.add(position)
            message = f"This statement was left out, because it {interruption}."
            self.stopped.append(Note(self.program.steps[position].line, message))
        if shares_a_limit or hangs == _HANGS_BEFORE_NO_DEMOS:
            self.skip |= self.demos
        if shares_a_limit and hangs == _HANGS_BEFORE_ONLY_DEFINITIONS:
            self.skip |= set(steps) - self.program.definitions

    def notes(self, dropped: Sequence[tuple[int, str]]) -> list[Note]:
        """Return the notes on the statements that hung, and on those that a sandbox `dropped`."""
        notes = [*self.stopped, *(Note(line, clipped(message, 400)) for line, message in dropped)]
        return sorted(notes, key=lambda note: note.line or 0)


class BaseClient(ABC):
    """Our end of one sandbox. It loads the code when first needed, and again after a hang."""

    def __init__(self, plan: LoadPlan, stand_in: StandIn = NO_STAND_IN) -> None:
        self.plan = plan
        self.stand_in = stand_in
        self.notes: list[Note] | None = None
        """What the first load left out."""
        self.is_starting = False
        """Whether the sandbox is loading, and has run none of the student's code yet."""
        self._running: Position = FINISHED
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
        """Load the code. Raises `Interrupted` if that fails whatever is left out."""
        while True:
            request = self.plan.request(self.stand_in)
            self._running, self.is_starting = FINISHED, True
            try:
                dropped = self._load(request)
                break
            except Interrupted as interruption:
                self._leave_out(interruption)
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
                if self._running == FINISHED or self.plan.hopeless:
                    raise
                self._leave_out(interruption)

    def perform_all(self, requests: Sequence[Request]) -> Iterator[Reply]:
        """Send the requests at once. The caller has to take every reply."""
        if not self.is_loaded:
            self.start()
            requests = [requests[0]._replace(first=True), *requests[1:]]
        self._running, self._seconds_at_request = FINISHED, self.cpu_seconds
        yield from self._replies(requests)

    def _on_progress(self, position: Position) -> None:
        self._running = position
        if self.is_starting:
            # The generous limit for starting ends before the student's first statement.
            self.is_starting, self._seconds_at_request = False, self.cpu_seconds
            self._restart_limits()
        elif runs_as_written(self.plan.assignment):
            # Each statement has its own limits, up to a total that no sandbox can talk us out of.
            total = _LIMITS_FOR_ALL_STATEMENTS * self.plan.assignment.limits.cpu_seconds
            if self.cpu_seconds - self._seconds_at_request < total:
                self._restart_limits()

    def _leave_out(self, interruption: Interrupted) -> None:
        if not isinstance(self._running, str):
            self._hangs += 1
        self.plan.leave_out(self._running, interruption, self._hangs)


# forward
Client = BaseClient
# end forward
