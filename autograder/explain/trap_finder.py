"""Looks for Python's traps in one watched call. The traps themselves are in `traps`."""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

from autograder.explain.inspection import (
    FrameValues,
    Loop,
    Outline,
    Unknown,
    is_read,
    unused_parameters,
)
from autograder.explain.words import listed
from autograder.model.code import mention

MOST_TRAPS = 6
_RUNS_LOOKED_AT = 12


class Trap(NamedTuple):
    """A trap that has sprung, and the line to which the student is sent."""

    line: int | None
    sentence: str


class Site(FrameValues):
    """A statement that is about to run."""

    def __init__(self, outline: Outline, frame: FrameType, line: int) -> None:
        self.outline = outline
        self.statement = outline.at[line]
        self.function = outline.function_of(self.statement) or outline.tree
        self.locals, self.globals = dict(frame.f_locals), frame.f_globals

    def peek(self, node: ast.AST) -> Any:
        """Work out an expression that calls nothing but `reshape`. Any other gives `Ellipsis`."""
        found = [part for part in ast.walk(node) if isinstance(part, ast.Call)]
        has_calls = any(method(call)[1] != "reshape" for call in found)
        return ... if has_calls else self.value(node)

    def parent(self, node: ast.AST) -> Any:
        return next(self.outline.around(node))

    @property
    def loops(self) -> list[Loop]:
        """The loops around the statement, the innermost first."""
        return [node for node in self.outline.around(self.statement) if isinstance(node, Loop)]

    def repeats(self, loop: Loop) -> bool:
        """Whether a loop may have a second pass. If not, a fault in it is not this call's."""
        with suppress(Unknown, TypeError):
            return isinstance(loop, ast.While) or len(self.value(loop.iter)) > 1
        return True

    def statements(self, kind: Any = ast.stmt) -> list[Any]:
        """Return the function's statements of this kind."""
        return [node for node in ast.walk(self.function) if isinstance(node, kind)]

    def is_read_after(self, name: str, line: int | None, last: int | None = None) -> bool:
        """Whether the function uses `name` below `line`, and not below `last` if that is given."""
        below = [s for s in self.statements() if (line or 0) < s.lineno <= (last or s.lineno)]
        return is_read(name, *below)


TrapRule = Callable[[Site, Any], str | Trap | None]
"""Returns a sentence about the node's own line, or a `Trap` on another line, or None."""


class TrapRules:
    """The rules, by the kind of node that they look at."""

    def __init__(self) -> None:
        self.for_first_run: dict[type, list[TrapRule]] = defaultdict(list)
        self.for_later_runs: dict[type, list[TrapRule]] = defaultdict(list)

    def add(self, *kinds: type, needs_values: bool = True) -> Callable[[TrapRule], None]:
        """Try the decorated rule on each node of these kinds: once, if it reads only the code."""

        def register(rule: TrapRule) -> None:
            for kind in kinds:
                self.for_first_run[kind].append(rule)
                if needs_values:
                    self.for_later_runs[kind].append(rule)

        return register


class TrapFinder:
    """Collects the traps of one watched call, at most one for each line."""

    def __init__(self, outline: Outline, rules: TrapRules) -> None:
        self._outline = outline
        self._rules = rules
        self._looks: Counter[int] = Counter()
        self._nodes: dict[int, list[ast.AST]] = {}
        self._found: dict[int, tuple[object, str]] = {}
        """By line, the rule that fitted and its sentence."""
        self._unused = ""

    def see_statement(self, frame: FrameType, line: int) -> None:
        """Look at the statement on this line, which is about to run."""
        self._looks[line] += 1
        if self._looks[line] > _RUNS_LOOKED_AT:
            return
        site = Site(self._outline, frame, line)
        if not self._nodes and isinstance(site.function, ast.FunctionDef):
            self._see_parameters(site.function)
        rules = self._rules.for_later_runs
        if line not in self._nodes:
            rules = self._rules.for_first_run
            self._nodes[line] = [node for node in self._outline.parts(line) if type(node) in rules]
        for node in self._nodes[line]:
            for rule in rules.get(type(node), ()):
                # The student's own objects can raise anything when they are looked at.
                with suppress(Exception):
                    if found := rule(site, node):
                        if isinstance(found, str):
                            found = Trap(getattr(node, "lineno", line), found)
                        self._found.setdefault(found.line or line, (rule, found.sentence))

    def _see_parameters(self, function: ast.FunctionDef) -> None:
        if unused := [f"`{name}`" for name in unused_parameters(function) if name[0] != "_"]:
            noun = "parameter" if len(unused) == 1 else "parameters"
            self._unused = f"{function.name} never uses its {noun} {listed(unused)}."

    def see_return(self, frame: FrameType, line: int, value: Any) -> None:
        """Look at a call that has returned `value`, after it ran the statement on `line` last."""
        statement = self._outline.at.get(line)
        if value is None and isinstance(statement, ast.Expr) and calls(statement.value, "print"):
            caller = self._outline.at.get(frame.f_back.f_lineno) if frame.f_back else None
            is_theirs = frame.f_back and frame.f_back.f_code.co_filename == frame.f_code.co_filename
            # A function that is called only for its printing is not meant to return anything.
            if not (is_theirs and isinstance(caller, ast.Expr)) and self._outline.function_of(
                statement
            ):
                said = f"print only shows a value. {frame.f_code.co_name} then gives back None."
                self._found.setdefault(line, ("print", said))

    def see_result(self, line: int, function: str, value: Any, arguments: Iterable[Any]) -> None:
        """Look at what the statement on `line` does with the result of a student's function."""
        statement = self._outline.at.get(line)
        if not (isinstance(statement, ast.Expr) and calls(statement.value, function)):
            return
        parts, given = value if type(value) is tuple else (value,), list(map(id, arguments))
        # A function may change a list in place, and also return it.
        if any(part is not None and id(part) not in given for part in parts):
            said = f"Nothing keeps what {function} returns here, so its result is lost."
            self._found.setdefault(line, ("dropped", said))

    def found(self) -> tuple[tuple[int | None, str], ...]:
        """Return each kind of trap with its first line, or failing that an unused parameter."""
        by_rule: dict[object, list[int]] = defaultdict(list)
        for line, (rule, _) in self._found.items():
            by_rule[rule].append(line)
        traps: list[tuple[int | None, str]] = []
        for first, *others in map(sorted, by_rule.values()):
            same = f" The same goes for {listed([*map(mention, others[:3])])}." if others else ""
            traps.append((first, self._found[first][1] + same))
        if self._unused and not traps:
            traps.append((None, self._unused))
        return tuple(traps[:MOST_TRAPS])


def calls(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") in names


def method(node: ast.AST) -> tuple[str, str]:
    """Split a call such as `items.append(1)` into "items" and "append". Others give two ""."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return ast.unparse(node.func.value), node.func.attr
    return "", ""
