"""Runs a call line by line, and notes what an explanation will need."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any, NamedTuple

from autograder.explain.outline import Outline
from autograder.explain.passes import Passes
from autograder.explain.words import family
from autograder.runner.loader import Stop

STEPS = 20_000
"""How many lines are watched. A count, so that every machine tells the same story."""
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")

Trusted = Mapping[str, Sequence[Sequence[str]]]
"""For each function that passes its checks, the families of value that they give each parameter."""


class OutOfSteps(Stop):
    """Ends a call that is known to run out of time."""


class Misfit(NamedTuple):
    """An argument of a family that the function's own checks never pass."""

    function: str
    parameter: str
    value: Any
    wanted: Sequence[str]


@dataclass
class Activation:
    """One call of one of the student's functions. Statements go by their first line."""

    frame: FrameType
    arguments: dict[str, Any]
    passes: Passes | None = None
    statement: int = 0
    finished: dict[int, int] = field(default_factory=dict)
    """The step at which each statement last ran to its end."""
    misfits: dict[int, list[Misfit]] = field(default_factory=dict)
    """For each statement's latest run, those of its first call that had any."""

    @property
    def name(self) -> str:
        return self.frame.f_code.co_qualname.rpartition("<locals>.")[2]


class Watcher:
    """Watches one call from a check, and all of the student's calls beneath it."""

    def __init__(self, outline: Outline, filename: str, trusted: Trusted, endless: bool) -> None:
        self.outline = outline
        self.filename = filename
        self.trusted = trusted
        self.steps = 0
        self.stack: list[Activation] = []
        self.activations: dict[FrameType, Activation] = {}
        self.recorded: dict[int, Passes] = {}
        """By depth, the first call that entered a loop, outside the functions that pass."""
        self.gave_none: dict[str, int] = {}
        """By function, the last statement of a call that returned None."""
        self.at_raise: dict[FrameType, dict[str, Any]] = {}
        self._endless = endless

    def run(self, call: Callable[[], Any]) -> Any:
        before = sys.gettrace(), sys.breakpointhook
        # The student has been through their breakpoints once already.
        sys.breakpointhook = lambda *args, **kwargs: None
        sys.settrace(self._called)
        try:
            return call()
        finally:
            sys.settrace(before[0])
            sys.breakpointhook = before[1]

    def _called(self, frame: FrameType, event: str, value: Any) -> Any:
        code = frame.f_code
        if code.co_filename != self.filename:
            return None
        if code.co_name in COMPREHENSIONS:
            return self._counted
        if frame not in self.activations:
            names, given = code.co_varnames[: code.co_argcount], frame.f_locals
            arguments = {name: given[name] for name in names if name in given}
            self.activations[frame] = Activation(frame, arguments)
            self._note_misfits(self.activations[frame])
        self.stack.append(self.activations[frame])
        return self._traced

    def _note_misfits(self, called: Activation) -> None:
        if self.stack and (caller := self.stack[-1]).statement not in caller.misfits:
            families = self.trusted.get(called.name, ())
            if found := [
                Misfit(called.name, name, value, wanted)
                for (name, value), wanted in zip(called.arguments.items(), families, strict=False)
                if family(value) not in wanted
            ]:
                caller.misfits[caller.statement] = found

    def _counted(self, frame: FrameType, event: str, value: Any) -> Any:
        self.steps += event == "line"
        if event == "exception":
            self.at_raise[frame] = dict(frame.f_locals)
        elif self.steps > STEPS:
            if self._endless:
                raise OutOfSteps
            sys.settrace(None)
        return self._counted

    def _traced(self, frame: FrameType, event: str, value: Any) -> Any:
        self._counted(frame, event, value)
        activation = self.activations[frame]
        if event == "line" and frame.f_lineno in self.outline.at:
            self._reach(activation, frame.f_lineno)
        elif event == "return":
            self.stack.pop()
            if value is None:
                self.gave_none[frame.f_code.co_name] = activation.statement
            if activation.passes and not frame.f_code.co_flags & CO_GENERATOR:
                activation.passes.leave("return")
        return self._traced

    def _reach(self, activation: Activation, line: int) -> None:
        if (statement := self.outline.at[line].lineno) != activation.statement:
            activation.finished[activation.statement] = self.steps
            activation.misfits.pop(statement, None)
            activation.statement = statement
        if not activation.passes and line in self.outline.loops:
            depth = len(self.stack)
            record = depth not in self.recorded and not any(
                each.name in self.trusted for each in self.stack[1:]
            )
            activation.passes = Passes(self.outline, activation.frame, record)
            if record:
                self.recorded[depth] = activation.passes
        if activation.passes:
            activation.passes.reach(line, self.steps)
