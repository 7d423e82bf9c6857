"""Follows a call line by line, and notes its loops, its arguments and its traps."""

import ast
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any, NamedTuple

from autograder.explain.inspection import Loop, Outline, outline_of, own_lines, variables
from autograder.explain.trap_finder import TrapFinder
from autograder.explain.traps import RULES
from autograder.explain.words import brief, family, is_tool
from autograder.model.code import mention
from autograder.model.results import Table
from autograder.runner.loader import Stop

MOST_ROWS = 12
MOST_COLUMNS = 10
_CELL_LENGTH = 48
_ROOM = 220
_DEEPEST_LOOP = 2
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
class RunningLoop:
    """A loop that has been entered and not yet left."""

    node: Loop
    since: int
    """The step of the whole run at which it was entered."""
    passes: int = 0
    in_pass: bool = False


class LoopTable:
    """Counts the passes of one call's loops. With `record`, it keeps a row of values for each."""

    def __init__(self, outline: Outline, frame: FrameType, record: bool) -> None:
        self.running: list[RunningLoop] = []
        self._outline = outline
        self._frame = frame
        self._record = record
        self._loops: list[Loop] = []
        self._names: list[str] = []
        self._rows: list[tuple[str, dict[str, str]]] = []
        self._cut_short = False

    def reach(self, line: int, step: int) -> None:
        """Take note that the call has reached this line, at this step of the whole run."""
        while self.running and not _holds(self.running[-1].node, line):
            # A loop on one line comes back to it once more, only to find that it is over.
            if _on_one_line(self.running[-1].node):
                self.running[-1].in_pass = False
            self._end_pass(" break")
            self.running.pop()
        entered = self._outline.loops.get(line)
        if entered and self.running and self.running[-1].node is entered:
            self._end_pass()
        elif entered:
            self._begin_pass()
            self._enter(entered, step)
        if self.running and line >= self.running[-1].node.body[0].lineno:
            self._begin_pass()

    def leave(self, how: str) -> None:
        """The call is over. `how` labels its last row."""
        if self.running and self.running[-1].in_pass:
            self._add_row(f"{self._label()} {how}", always=True)
        elif self._rows and (self._cut_short or self._values() != self._rows[-1][1]):
            self._add_row(how, always=True)

    def table(self) -> Table | None:
        if not self._loops:
            return None
        columns, left_out = self._columns()
        rows = [(label, *(row.get(name, "") for name in columns)) for label, row in self._rows]
        if self._cut_short:
            rows.insert(MOST_ROWS, ("...", *[""] * len(columns)))
        labels = [label for label, _ in self._rows]
        function, line = self._frame.f_code.co_name, self._loops[0].lineno
        if not any(label[0].isdigit() for label in labels):
            return Table(f"In {function}, the loop on {mention(line)} made no pass at all.", (), ())
        caption = f"The variables of {function} after each pass of its loop on {mention(line)}."
        if len(self._loops) > 1:
            caption = f"The variables of {function} after each pass of its loops."
        if any("." in label for label in labels):
            caption += " Pass 1.2 is the outer loop's first, and the inner loop's second."
        if left_out:
            caption += f" There is no room for {', '.join(left_out)}."
        return Table(caption, ("pass", *columns), tuple(rows)) if columns else None

    def _columns(self) -> tuple[list[str], list[str]]:
        """Choose among the variables that the loops use. Returns those that fit, and the rest."""
        seen = {name: {row[name] for _, row in self._rows if name in row} for name in self._names}
        width = {name: max(map(len, [name, *cells])) + 2 for name, cells in seen.items()}
        nodes = [node for loop in self._loops for node in ast.walk(loop)]
        awaited = variables(*(node.test for node in nodes if isinstance(node, ast.While)))
        stored = variables(*filter(_is_set, nodes))
        wanted = [name for name in awaited if seen[name] and width[name] < _CELL_LENGTH / 2]
        changing = [name for name in self._names if len(seen[name]) > 1]
        wanted += sorted(changing, key=width.__getitem__)
        wanted += [name for name in stored if seen[name]]
        wanted, room = list(dict.fromkeys(wanted)), _ROOM
        fitting: list[str] = []
        for name in wanted:
            if width[name] <= room and len(fitting) < MOST_COLUMNS:
                fitting.append(name)
                room -= width[name]
        return sorted(fitting, key=self._names.index), [n for n in wanted if n not in fitting]

    def _enter(self, loop: Loop, step: int) -> None:
        outermost = not self.running
        self.running.append(RunningLoop(loop, step))
        if self._record and outermost and loop not in self._loops:
            self._loops.append(loop)
            self._names = variables(*self._loops)
            self._add_row("before")

    def _begin_pass(self) -> None:
        if self.running and not (loop := self.running[-1]).in_pass:
            loop.passes, loop.in_pass = loop.passes + 1, True

    def _end_pass(self, how: str = "") -> None:
        if (loop := self.running[-1]).in_pass:
            loop.in_pass = False
            if len(self.running) <= _DEEPEST_LOOP:
                self._add_row(self._label() + how)

    def _label(self) -> str:
        return ".".join(str(loop.passes) for loop in self.running)

    def _add_row(self, label: str, always: bool = False) -> None:
        if not self._record:
            return
        if len(self._rows) >= MOST_ROWS and not always:
            self._cut_short = True
            return
        values = self._values()
        # The end of an outer pass is worth a row only if it adds to that of its last inner pass.
        last_label, last_values = self._rows[-1] if self._rows else ("", None)
        if not (last_label.startswith(f"{label}.") and values == last_values):
            self._rows.append((label, values))

    def _values(self) -> dict[str, str]:
        scope = {**self._frame.f_globals, **self._frame.f_locals}
        own = getattr(scope.get("self"), "__dict__", {})
        if isinstance(own, dict):
            scope.update({f"self.{name}": value for name, value in own.items()})
        known = [name for name in self._names if name in scope and not is_tool(scope[name])]
        return {name: brief(scope[name], _CELL_LENGTH) for name in known if name != "_"}


def _holds(loop: Loop, line: int) -> bool:
    return loop.lineno <= line <= (loop.body[-1].end_lineno or line)


def _on_one_line(loop: Loop) -> bool:
    return loop.body[0].lineno in own_lines(loop)


def _is_set(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)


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
        self.returned: Activation | None = None
        """The latest call of one of the student's functions to return."""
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
            self.returned = activation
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
