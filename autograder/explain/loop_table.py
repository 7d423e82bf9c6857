"""Counts the passes of one call's loops, and tabulates its variables after each."""

import ast
from dataclasses import dataclass
from types import FrameType

from autograder.explain.outline import Loop, own_lines, stored, variables
from autograder.explain.words import brief, is_tool
from autograder.model.code import mention
from autograder.model.results import Table

MOST_ROWS = 12
MOST_COLUMNS = 10
_CELL_LENGTH = 48
_TABLE_WIDTH = 220


@dataclass
class RunningLoop:
    """A loop that has been entered and not yet left."""

    node: Loop
    since: int
    """The step of the whole run at which it was entered."""
    passes: int = 0
    in_pass: bool = False


class LoopTable:
    """Follows the loops of one frame. With `record`, it keeps a row of values for each pass."""

    def __init__(self, frame: FrameType, record: bool) -> None:
        self.running: list[RunningLoop] = []
        self._frame = frame
        self._record = record
        self._loops: list[Loop] = []
        self._names: list[str] = []
        self._rows: list[tuple[str, dict[str, str]]] = []

    def reach(self, line: int, loop: Loop | None, step: int) -> None:
        """Take note that the call has reached this line, where `loop` may begin."""
        while self.running and line not in _lines_of(self.running[-1].node):
            # A loop on one line comes back to it once more, only to find that it is over.
            if self.running[-1].node.body[0].lineno not in own_lines(self.running[-1].node):
                self._end_pass(" break")
            self.running.pop()
        if loop and self.running and self.running[-1].node is loop:
            self._end_pass()
        elif loop:
            self._begin_pass()
            if self._record and not self.running and loop not in self._loops:
                self._loops.append(loop)
                self._names = variables(*self._loops)
                self._add_row("before")
            self.running.append(RunningLoop(loop, step))
        if self.running and line >= self.running[-1].node.body[0].lineno:
            self._begin_pass()

    def leave(self) -> None:
        """Take note that the call has returned."""
        values = self._values()
        if self.running and self.running[-1].in_pass:
            self._rows.append((f"{self._label()} return", values))
        elif self._rows and values != self._rows[-1][1]:
            self._rows.append(("return", values))

    def table(self) -> Table | None:
        if not self._loops:
            return None
        function, line = self._frame.f_code.co_name, mention(self._loops[0].lineno)
        labels = [label for label, _ in self._rows]
        if not any(label[0].isdigit() for label in labels):
            return Table(f"In {function}, the loop on {line} made no pass at all.", (), ())
        loops = "loops" if len(self._loops) > 1 else f"loop on {line}"
        caption = f"The variables of {function} after each pass of its {loops}."
        if any("." in label.strip(".") for label in labels):
            caption += " Pass 1.2 is the outer loop's first, and the inner loop's second."
        columns = self._columns()
        rows = [(label, *(row.get(name, "") for name in columns)) for label, row in self._rows]
        return Table(caption, ("pass", *columns), tuple(rows)) if columns else None

    def _columns(self) -> list[str]:
        """Choose the variables that change or that a loop sets, the narrowest first."""
        seen = {name: {row[name] for _, row in self._rows if name in row} for name in self._names}
        tests = [loop.test for loop in self._loops if isinstance(loop, ast.While)]
        watched = {*variables(*tests), *(name for loop in self._loops for name in stored(loop))}
        wanted = [
            name for name, cells in seen.items() if len(cells) > 1 or (cells and name in watched)
        ]
        width = {name: max(map(len, [name, *seen[name]])) + 2 for name in wanted}
        fitting = sorted(wanted, key=width.__getitem__)[:MOST_COLUMNS]
        while sum(width[name] for name in fitting) > _TABLE_WIDTH:
            fitting.pop()
        return [name for name in wanted if name in fitting]

    def _begin_pass(self) -> None:
        if self.running and not (loop := self.running[-1]).in_pass:
            loop.passes, loop.in_pass = loop.passes + 1, True

    def _end_pass(self, how: str = "") -> None:
        if self.running[-1].in_pass and len(self.running) <= 2:
            self._add_row(self._label() + how)
        self.running[-1].in_pass = False

    def _label(self) -> str:
        return ".".join(str(loop.passes) for loop in self.running)

    def _add_row(self, label: str) -> None:
        if not self._record or len(self._rows) > MOST_ROWS:
            return
        row = (label, self._values()) if len(self._rows) < MOST_ROWS else ("...", {})
        # The end of an outer pass is worth a row only if it adds to that of its last inner pass.
        last_label, last_values = self._rows[-1] if self._rows else ("", None)
        if not (last_label.startswith(f"{label}.") and row[1] == last_values):
            self._rows.append(row)

    def _values(self) -> dict[str, str]:
        scope = self._frame.f_globals | self._frame.f_locals
        own = getattr(scope.get("self"), "__dict__", {})
        if isinstance(own, dict):
            scope.update({f"self.{name}": value for name, value in own.items()})
        known = [name for name in self._names if name in scope and not is_tool(scope[name])]
        return {name: brief(scope[name], _CELL_LENGTH) for name in known if name != "_"}


def _lines_of(loop: Loop) -> range:
    """Return the lines of a loop, without those of its `else`."""
    return range(loop.lineno, (loop.body[-1].end_lineno or 0) + 1)
