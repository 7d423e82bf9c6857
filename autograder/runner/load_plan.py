"""Gets a program loaded although some of its top-level statements hang or crash."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from autograder.model.assignment import Assignment
from autograder.model.results import Note
from autograder.model.text import clipped
from autograder.runner.limits import Interrupted
from autograder.runner.messages import LoadRequest, Notes
from autograder.runner.runtime import packed
from autograder.source.statements import Program, needed_for

_TRIES_WITH_CONSTANTS = 4
_TRIES = 6

LoadOnce = Callable[[LoadRequest, Callable[[int], None]], Notes]


@dataclass
class LoadPlan:
    """How to load one submission. It remembers what hung, so that a hang is paid for once."""

    assignment: Assignment
    program: Program
    filename: str
    given: bytes = packed(())
    skip: set[int] = field(default_factory=set)
    stopped: list[Note] = field(default_factory=list)
    hopeless: Interrupted | None = None
    follows: "LoadPlan | None" = None
    """A plan to learn from, and to which nothing is passed back."""

    @cached_property
    def demos(self) -> frozenset[int]:
        """The steps that no check needs. A value that a task asks for is not among them."""
        names, assignment = self.program.names, self.assignment
        # An imported notebook copies the values that each test cell reads.
        endings = tuple(f"_at_{task.name}" for task in assignment.tasks)
        values = {name for found in names for name in found.binds if name.endswith(endings)}
        values |= set(assignment.functions) - self.program.lines.keys()
        return self.program.demos - needed_for(values, names) if values else self.program.demos

    def without_demos(self) -> "LoadPlan":
        """A plan of its own, for code that is loaded many times."""
        # A constant stays: the function that was meant to read it may be the one with the slip.
        steps = enumerate(self.program.steps)
        constants = {place for place, step in steps if {*step.code.co_names} <= {*step.binds}}
        return replace(self, skip=self.skip | (self.demos - constants), stopped=[])

    def load(
        self, once: LoadOnce, replaced: tuple[str, ...] = (), reference: bytes = b""
    ) -> list[Note]:
        """Call `once` until it gets through, leaving out more each time. Returns the notes."""
        request = LoadRequest(
            name=self.assignment.name,
            filename=self.filename,
            path=f"./{self.assignment.filename}",
            packages=self.assignment.packages,
            steps=packed(self.program.steps),
            given=self.given,
            protected=(*self.assignment.functions, *self.program.tools),
            replaced={name: self.program.parameters.get(name, []) for name in replaced},
            reference=reference,
            helpers=self.assignment.helpers,
            asked_for=self.assignment.functions,
        )
        if self.follows:
            self.skip |= self.follows.skip
            self.hopeless = self.hopeless or self.follows.hopeless
        tries = 0
        while self.hopeless is None:
            reached = [0]
            try:
                notes = once(request._replace(skip=frozenset(self.skip)), reached.append)
            except Interrupted as interruption:
                tries += 1
                self._leave_out(reached[-1], interruption, tries)
            else:
                dropped = [Note(line, clipped(message, 400)) for line, message in notes]
                return sorted([*self.stopped, *dropped], key=lambda note: note.line or 0)
        raise self.hopeless

    def _leave_out(self, index: int, interruption: Interrupted, tries: int) -> None:
        program = self.program
        if tries == _TRIES or index not in range(len(program.steps)):
            self.hopeless = interruption
            return
        # Earlier demos may have used up the time, so a needed statement gets another chance.
        if index in self.demos or not any(i < index for i in self.demos - self.skip):
            self.skip.add(index)
            message = f"This statement was left out, because it {interruption}."
            self.stopped.append(Note(program.steps[index].line, message))
        self.skip |= self.demos
        if tries == _TRIES_WITH_CONSTANTS:
            self.skip |= set(range(len(program.steps))) - program.definitions
