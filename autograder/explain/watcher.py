"""Follows a call line by line, and notes its functions, its loops and its traps."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any, NamedTuple

from autograder.explain.frame import Frame, LoopTable
from autograder.explain.outline import outline_of
from autograder.explain.traps import Trap, printed_for_returned, result_dropped, traps_in_statement
from autograder.runner.limits import Stop

STEPS = 20_000
"""How many lines are watched. Unlike a time limit, a count is the same on every machine."""
_RUNS_CHECKED_FOR_TRAPS = 12
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")

Trusted = Mapping[str, Sequence[Sequence[str]]]
"""For each function that passes its checks: per parameter, each `family` that the checks pass."""


class WatchOptions(NamedTuple):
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


class Watcher:
    """Watches one call from a check, and all of the student's calls beneath it."""

    def __init__(self, options: WatchOptions) -> None:
        self.options = options
        self.outline = outline_of(options.code)
        self.steps = 0
        self.frames: dict[FrameType, Frame] = {}
        """Every call of one of the student's functions, in the order in which they began."""
        self.returned: Frame | None = None
        """The latest of those calls to return."""
        self.traps: dict[int, Trap] = {}
        """The first trap that was found on each line."""
        self.tables: dict[int, LoopTable] = {}
        """For each call depth, the first call's loop table. Helpers that pass are left out."""
        self._stack: list[Frame] = []
        self._runs: Counter[int] = Counter()
        self._locals_at_raise: dict[FrameType, dict[str, Any]] = {}

    def run(self, call: Callable[[], Any]) -> Any:
        before = sys.gettrace(), sys.breakpointhook
        # Ignore `breakpoint()`: the student already stopped there when the check first ran.
        sys.breakpointhook = lambda *args, **kwargs: None
        sys.settrace(self._on_call)
        try:
            return call()
        finally:
            sys.settrace(before[0])
            sys.breakpointhook = before[1]

    def frames_of(self, error: BaseException) -> list[Frame]:
        """Return the student's functions that an error passed through, the outermost first."""
        frames: list[Frame] = []
        entry = error.__traceback__
        while entry:
            raw, caller = entry.tb_frame, frames[-1] if frames else None
            is_theirs = raw.f_code.co_filename == self.options.filename
            if is_theirs and entry.tb_lineno in self.outline.at:
                # A comprehension counts as a part of the function that it is in.
                if not (frames and raw.f_code.co_name in _COMPREHENSIONS):
                    frames.append(self.frames.get(raw) or Frame(raw, self.outline, caller))
                frames[-1].locals |= self._locals_at_raise.get(raw, raw.f_locals)
                frames[-1].stop_at(entry)
            entry = entry.tb_next
        return frames

    def _on_call(self, raw: FrameType, event: str, value: Any) -> Any:
        if raw.f_code.co_filename != self.options.filename:
            return None
        if raw.f_code.co_name not in _COMPREHENSIONS:
            if raw not in self.frames:
                self.frames[raw] = Frame(
                    raw, self.outline, self._stack[-1] if self._stack else None
                )
            self._stack.append(self.frames[raw])
        return self._on_event

    def _on_event(self, raw: FrameType, event: str, value: Any) -> Any:
        frame = self.frames.get(raw)
        if event == "exception":
            self._locals_at_raise[raw] = dict(raw.f_locals)
        elif event == "return" and frame:
            self._on_return(frame, raw, value)
        elif event == "line":
            self.steps += 1
            if self.steps > STEPS and self.options.endless:
                raise OutOfSteps
            if self.steps > STEPS:
                sys.settrace(None)
            elif frame and raw.f_lineno in self.outline.at:
                self._on_line(frame, raw)
        return self._on_event

    def _on_line(self, frame: Frame, raw: FrameType) -> None:
        if (first_line := self.outline.at[raw.f_lineno].lineno) != frame.line:
            if frame.line:
                frame.finished[frame.line] = self.steps
            frame.line = first_line
            self._runs[first_line] += 1
            if self._runs[first_line] <= _RUNS_CHECKED_FOR_TRAPS and self._is_in_this_task():
                frame.locals = dict(raw.f_locals)
                self._note(traps_in_statement(frame))
        loop = self.outline.loops.get(raw.f_lineno)
        if loop and not frame.loop_table:
            is_trusted = any(each.name in self.options.trusted for each in self._stack[1:])
            record = len(self._stack) not in self.tables and not is_trusted
            frame.loop_table = LoopTable(raw, record)
            if record:
                self.tables[len(self._stack)] = frame.loop_table
        if frame.loop_table:
            frame.loop_table.reach(raw.f_lineno, loop, self.steps)

    def _on_return(self, frame: Frame, raw: FrameType, value: Any) -> None:
        self.returned, frame.locals = frame, dict(raw.f_locals)
        has_returned = frame.line and raw not in self._locals_at_raise
        if has_returned and self._is_in_this_task():
            self._note(printed_for_returned(frame, value))
        self._stack.pop()
        if has_returned and self._is_in_this_task():
            self._note(result_dropped(frame, value))
        if has_returned and frame.loop_table and not raw.f_code.co_flags & CO_GENERATOR:
            frame.loop_table.leave()

    def _note(self, traps: Iterable[Trap]) -> None:
        for trap in traps:
            self.traps.setdefault(trap.line, trap)

    def _is_in_this_task(self) -> bool:
        running = (frame.name.partition(".")[0] for frame in self._stack)
        return not any(name in self.options.other_tasks for name in running)
