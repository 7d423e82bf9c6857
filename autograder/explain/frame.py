"""One call of one of the student's functions: its place, its variables, and its loops' passes."""

import ast
import builtins
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from types import FrameType, ModuleType, TracebackType
from typing import Any

import numpy as np

from autograder.explain.outline import Loop, Outline, names_assigned, own_lines, quoted, variables
from autograder.explain.words import brief, is_code, kind
from autograder.model.code import mention
from autograder.model.results import Table

MOST_ROWS = 12
MOST_COLUMNS = 10
_CELL_LENGTH = 48
_TABLE_WIDTH = 220


class Unknown(Exception):
    """An expression cannot be evaluated again: it would raise, or might change something."""


class Frame:
    """Wraps one of Python's frames, for the rules that find traps and explain crashes."""

    def __init__(self, raw: FrameType, outline: Outline, caller: "Frame | None") -> None:
        self.outline = outline
        self.caller = caller
        self.called_from = caller.line if caller else 0
        """The caller's line, or 0 if a check made this call."""
        self.name = raw.f_code.co_qualname.rpartition("<locals>.")[2]
        self.filename = raw.f_code.co_filename
        self.globals = raw.f_globals
        self.locals = dict(raw.f_locals)
        """The variables as they were when the watcher last looked."""
        parameters = raw.f_code.co_varnames[: raw.f_code.co_argcount]
        self.arguments = {name: self.locals[name] for name in parameters if name in self.locals}
        self.line: int = 0
        """The first line of the statement that is running, or the line at which it crashed."""
        self.finished: dict[int, int] = {}
        """For each statement's first line, the step count when that statement last finished."""
        self.loop_table: LoopTable | None = None
        self.failed: Any = None
        """After a crash, the expression that raised, or else its statement."""

    def stop_at(self, entry: TracebackType) -> None:
        """Set `line` and `failed` to the place in this function that a traceback names."""
        self.line = entry.tb_lineno
        positions = entry.tb_frame.f_code.co_positions()
        # `tb_lasti` counts bytes, and each instruction takes two.
        instruction = entry.tb_lasti // 2
        first_line, last_line, start, end = next(islice(positions, instruction, None))
        # Start with the line's first statement. In `for x in xs: print(x)`, that is the loop.
        self.failed = self.parts[0]
        for node in (node for node in self.parts if isinstance(node, ast.expr)):
            # If a method call spans lines, Python reports the method's name as its start.
            is_split = isinstance(node, ast.Call) and node.lineno != first_line
            ends_there = (node.end_lineno, node.end_col_offset) == (last_line, end)
            if ends_there and (is_split or node.col_offset == start):
                self.failed = node

    @property
    def statement(self) -> ast.stmt:
        return self.outline.at[self.line]

    @property
    def parts(self) -> list[ast.AST]:
        """Every node of the running statement, but not of the block beneath it."""
        return self.outline.parts(self.line)

    @property
    def function(self) -> ast.FunctionDef | ast.Module:
        return self.outline.function_of(self.statement) or self.outline.tree

    @property
    def loops(self) -> list[Loop]:
        """The loops around the statement, the innermost first."""
        return [node for node in self.outline.ancestors(self.statement) if isinstance(node, Loop)]

    @property
    def operands(self) -> list[ast.expr]:
        """The expressions that the failed operation was given, such as `a` and `b` in `a + b`."""
        match node := self.failed:
            case ast.BinOp(left=left, right=right) | ast.Subscript(value=left, slice=right):
                return [left, right]
            case ast.AugAssign(target=left, value=right):
                return [left, right]
            case ast.Compare():
                return [node.left, *node.comparators]
            case ast.UnaryOp(operand=only) | ast.Attribute(value=only) | ast.For(iter=only):
                return [only]
            case ast.Call(func=ast.Attribute(value=owner)) if not self.is_a(owner, ModuleType):
                return [owner, *node.args]
            case ast.Call():
                return list(node.args)
            case ast.Tuple() if isinstance(self.statement, ast.Assign):
                return [self.statement.value]
            case ast.Name() | ast.Raise() | ast.Assert():
                return []
        # Python does not say which part of a condition or comprehension failed, so take all.
        read = [n for n in self.parts if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
        return [name for name in read if name.id in self.locals]

    def value(self, node: ast.AST) -> Any:
        """Evaluate an expression with this call's variables. Raises `Unknown` if it cannot."""
        scope = self.globals | self.locals
        # Most expressions are plain variables, and looking one up is much faster than `eval`.
        if isinstance(node, ast.Name) and node.id in scope:
            return scope[node.id]
        called = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
        with suppress(Exception):
            if all(map(self._is_harmless, called)):
                # A call may change its arguments. It gets copies, as we still show the originals.
                at_risk = variables(node) if called else []
                for name in at_risk:
                    if name in scope and not is_code(scope[name]):
                        scope[name] = deepcopy(scope[name])
                return eval(f"({ast.unparse(node)})", scope)
        raise Unknown

    def _is_harmless(self, function: ast.expr) -> bool:
        """Whether calling this again is safe. A method such as `pop` would change its object."""
        if isinstance(function, ast.Attribute):
            return self.is_a(function.value, ModuleType | np.ndarray | str)
        return self.value(function) is not next

    def peek(self, node: ast.AST) -> Any:
        """Evaluate an expression if it calls nothing but `reshape`. Otherwise return `...`."""
        called = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
        is_quick = all(getattr(function, "attr", "") == "reshape" for function in called)
        return self.value(node) if is_quick else ...

    def is_a(self, node: ast.AST, sort: Any) -> bool:
        """Whether an expression's value has the type `sort`, as in `is_a(node, dict)`."""
        with suppress(Unknown):
            return isinstance(self.value(node), sort)
        return False

    def describe(self, *nodes: ast.AST) -> str:
        """Say what some expressions are, as in "`x` is text and `n` is one number"."""
        said = (f"{quoted(node)} is {kind(self.value(node))}" for node in nodes)
        return " and ".join(dict.fromkeys(said))

    def assigns(self, line: int, name: str) -> bool:
        """Whether the statement on this line gives `name` a value."""
        parts = self.outline.parts(line)
        targets = [node for node in parts if isinstance(getattr(node, "ctx", None), ast.Store)]
        return name in map(ast.unparse, targets)

    def last_assignment(self, node: ast.expr) -> ast.stmt | None:
        """Find the statement of this call that last gave this variable a value."""
        lines = [line for line in self.finished if self.assigns(line, ast.unparse(node))]
        return self.outline.at[max(lines, key=self.finished.__getitem__)] if lines else None

    def expression_behind(self, node: ast.expr) -> ast.expr:
        """Return the expression that this variable was last set to, or else `node` itself."""
        origin = self.last_assignment(node)
        if isinstance(origin, ast.Assign) and not isinstance(origin.targets[0], ast.Tuple):
            return origin.value
        return node

    def is_a_function_outside(self, name: str) -> bool:
        """Whether `name` is a global or built-in function, even if a local variable hides it."""
        return callable(self.globals.get(name, getattr(builtins, name, None)))


@dataclass
class RunningLoop:
    """A loop that has been entered and not yet left."""

    node: Loop
    since: int
    """How many lines the whole run had executed when the loop was entered."""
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
        """Note that the call has reached `line`. `loop` is the loop that starts there, if any."""
        while self.running and line not in _lines_of(self.running[-1].node):
            ended = self.running[-1].node
            # In a one-line loop, the final test looks like the start of a pass. That is no break.
            is_on_one_line = ended.body[0].lineno in own_lines(ended)
            if not is_on_one_line:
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
        """Return the recorded passes as a table, or None if there is nothing to show."""
        if not self._loops:
            return None
        function, line = self._frame.f_code.co_name, mention(self._loops[0].lineno)
        labels = [label for label, _ in self._rows]
        if not any(label[0].isdigit() for label in labels):
            return Table(f"In {function}, the loop on {line} made no pass at all.", (), ())
        loops = "loops" if len(self._loops) > 1 else f"loop on {line}"
        caption = f"The variables of {function} after each pass of its {loops}."
        has_inner_passes = any("." in label for label in labels if label != "...")
        if has_inner_passes:
            caption += " Pass 1.2 is the outer loop's first, and the inner loop's second."
        columns = self._columns()
        rows = [(label, *(row.get(name, "") for name in columns)) for label, row in self._rows]
        return Table(caption, ("pass", *columns), tuple(rows)) if columns else None

    def _columns(self) -> list[str]:
        """Choose the variables that change, or that a loop sets or tests. Drop the widest."""
        seen = {name: {row[name] for _, row in self._rows if name in row} for name in self._names}
        tests = [loop.test for loop in self._loops if isinstance(loop, ast.While)]
        assigned = {name for loop in self._loops for name in names_assigned(loop)}
        watched = {*variables(*tests), *assigned}
        changing = {name for name, cells in seen.items() if len(cells) > 1}
        wanted = [name for name in seen if seen[name] and name in changing | watched]
        width = {name: max(map(len, [name, *seen[name]])) + 2 for name in wanted}
        fitting = sorted(wanted, key=width.__getitem__)[:MOST_COLUMNS]
        while sum(width[name] for name in fitting) > _TABLE_WIDTH:
            fitting.pop()
        return [name for name in wanted if name in fitting]

    def _begin_pass(self) -> None:
        if self.running and not self.running[-1].in_pass:
            self.running[-1].passes += 1
            self.running[-1].in_pass = True

    def _end_pass(self, how: str = "") -> None:
        if self.running[-1].in_pass and len(self.running) <= 2:
            self._add_row(self._label() + how)
        self.running[-1].in_pass = False

    def _label(self) -> str:
        """Name the current pass: "1.2" is the outer loop's first and the inner loop's second."""
        return ".".join(str(loop.passes) for loop in self.running)

    def _add_row(self, label: str) -> None:
        if not self._record or len(self._rows) > MOST_ROWS:
            return
        row = (label, self._values()) if len(self._rows) < MOST_ROWS else ("...", {})
        last_label, last_values = self._rows[-1] if self._rows else ("", None)
        # Leave out the row for pass 1 if it would only repeat the row for pass 1.3 above it.
        follows_its_inner_pass = last_label.startswith(f"{label}.")
        if not (follows_its_inner_pass and row[1] == last_values):
            self._rows.append(row)

    def _values(self) -> dict[str, str]:
        """Return the text of each variable's cell, as in `{"i": "2", "self.size": "5"}`."""
        scope = self._frame.f_globals | self._frame.f_locals
        own = getattr(scope.get("self"), "__dict__", {})
        if isinstance(own, dict):
            scope.update({f"self.{name}": value for name, value in own.items()})
        known = [name for name in self._names if name in scope and not is_code(scope[name])]
        return {name: brief(scope[name], _CELL_LENGTH) for name in known if name != "_"}


def _lines_of(loop: Loop) -> range:
    """Return the lines of a loop, without those of its `else`."""
    return range(loop.lineno, (loop.body[-1].end_lineno or 0) + 1)
