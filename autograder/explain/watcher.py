"""Follows a call line by line, and notes what an explanation will need."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any, NamedTuple

from autograder.explain.inspection import outline_of
from autograder.explain.loop_table import LoopTable
from autograder.explain.trap_finder import TrapFinder
from autograder.explain.traps import RULES
from autograder.explain.words import family
from autograder.runner.loader import Stop

STEPS = 20_000
"""How many lines are watched. A count, so that every machine tells the same story."""
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")

Trusted = Mapping[str, Sequence[Sequence[str]]]
"""For each function that passes its checks, the families of value that they give each parameter."""


class Setting(NamedTuple):
    """What a sandbox has to be told in order to watch a call."""

    filename: str
    code: str
    trusted: Trusted
    endless: bool
    """Whether the call is known to run out of time, so that it has to be stopped."""
    other_tasks: Sequence[str]
    """The functions and classes of the other tasks, whose traps are not this task's."""


class OutOfSteps(Stop):
    """Ends a call that is known to run out of time."""


class BadArgument(NamedTuple):
    """An argument of a sort that its function's checks never pass, such as a list for a number."""

    function: str
    parameter: str
    value: Any
    wanted: Sequence[str]


@dataclass
class Activation:
    """One call of one of the student's functions. A statement is known by its first line."""

    frame: FrameType
    arguments: dict[str, Any]
    loops: LoopTable | None = None
    statement: int = 0
    """The statement that is running."""
    finished: dict[int, int] = field(default_factory=dict)
    """The step at which each statement last ran to its end."""
    bad_arguments: dict[int, list[BadArgument]] = field(default_factory=dict)
    """By statement, the bad arguments that it passed the last time that it ran."""

    @property
    def name(self) -> str:
        return self.frame.f_code.co_qualname.rpartition("<locals>.")[2]


class Watcher:
    """Watches one call from a check, and all of the student's calls beneath it."""

    def __init__(self, setting: Setting) -> None:
        self.outline = outline_of(setting.code)
        self.filename = setting.filename
        self.trusted = setting.trusted
        self.traps = TrapFinder(self.outline, RULES)
        self.steps = 0
        self.last_statement: int | None = None
        """Where the latest of the student's functions to return did so."""
        self.stack: list[Activation] = []
        self.activations: dict[FrameType, Activation] = {}
        self.recorded: dict[int, LoopTable] = {}
        """By depth of call, the first loops that ran outside the functions that pass."""
        self.gave_none: dict[str, int] = {}
        """By function, the last statement of a call that returned None."""
        self.at_raise: dict[FrameType, dict[str, Any]] = {}
        """The variables of each frame at the moment when an exception reached it."""
        self._endless = setting.endless
        self._other_tasks = set(setting.other_tasks)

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
            self._note_bad_arguments(self.activations[frame])
        self.stack.append(self.activations[frame])
        return self._traced

    def _note_bad_arguments(self, called: Activation) -> None:
        if self.stack and (caller := self.stack[-1]).statement not in caller.bad_arguments:
            families = self.trusted.get(called.name, ())
            if found := [
                BadArgument(called.name, name, value, wanted)
                for (name, value), wanted in zip(called.arguments.items(), families, strict=False)
                if family(value) not in wanted
            ]:
                caller.bad_arguments[caller.statement] = found

    def _counted(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "line":
            self.steps += 1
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
            self.last_statement = activation.statement or None
            has_raised = frame in self.at_raise
            if self._is_in_this_task() and not has_raised:
                self.traps.see_return(frame, activation.statement, value)
            self.stack.pop()
            if self.stack and self._is_in_this_task() and not has_raised:
                arguments = activation.arguments.values()
                self.traps.see_result(self.stack[-1].statement, activation.name, value, arguments)
            if value is None:
                self.gave_none[frame.f_code.co_name] = activation.statement
            if activation.loops and not frame.f_code.co_flags & CO_GENERATOR:
                activation.loops.leave("return")
        return self._traced

    def _is_in_this_task(self) -> bool:
        return self._other_tasks.isdisjoint(each.name.partition(".")[0] for each in self.stack)

    def _reach(self, activation: Activation, line: int) -> None:
        if (statement := self.outline.at[line].lineno) != activation.statement:
            activation.finished[activation.statement] = self.steps
            activation.bad_arguments.pop(statement, None)
            activation.statement = statement
            if self._is_in_this_task():
                self.traps.see_statement(activation.frame, statement)
        if not activation.loops and line in self.outline.loops:
            depth = len(self.stack)
            record = depth not in self.recorded and not any(
                each.name in self.trusted for each in self.stack[1:]
            )
            activation.loops = LoopTable(self.outline, activation.frame, record)
            if record:
                self.recorded[depth] = activation.loops
        if activation.loops:
            activation.loops.reach(line, self.steps)
