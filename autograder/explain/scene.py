"""The place where a crash happened: its expression, and the values that it saw."""

import ast
import builtins
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from types import FrameType, ModuleType, TracebackType
from typing import Any

import numpy as np

from autograder.explain.outline import variables
from autograder.explain.watching import COMPREHENSIONS, Activation, Watcher
from autograder.explain.words import is_tool, kind, statement_about

_MOST_CHARACTERS = 60


class Unknown(Exception):
    """A value cannot be worked out again without changing something, or at all."""


class Scene:
    """One of the student's functions, at the moment when an exception passed through it."""

    def __init__(self, watcher: Watcher, entry: TracebackType, outer: "Scene | None") -> None:
        frame, self.line = entry.tb_frame, entry.tb_lineno
        self.watcher = watcher
        self.activation = watcher.activations.get(frame) or Activation(frame, {})
        self.caller = outer
        self.locals: dict[str, Any] = watcher.at_raise.get(frame) or dict(frame.f_locals)
        if outer and frame.f_code.co_name in COMPREHENSIONS:
            self.activation, self.caller = outer.activation, outer.caller
            self.locals = outer.locals | self.locals
        self.globals = frame.f_globals
        self.statement = watcher.outline.at[self.line]
        self._span = next(islice(frame.f_code.co_positions(), entry.tb_lasti // 2, None))

    @property
    def function(self) -> str:
        return self.activation.name

    @property
    def parts(self) -> list[ast.AST]:
        return self.watcher.outline.parts(self.line)

    @property
    def loops(self) -> list[ast.For | ast.comprehension]:
        """The statement itself if it is a `for`, and the clauses of its comprehensions."""
        parts = self.parts
        clauses = [clause for part in parts for clause in getattr(part, "generators", ())]
        return [*(part for part in parts if isinstance(part, ast.For)), *clauses]

    @property
    def text(self) -> str:
        return self.watcher.outline.text(self.line)

    @property
    def subscript(self) -> ast.Subscript | None:
        """The `x[i]` that raised."""
        node = self.node.target if isinstance(self.node, ast.AugAssign) else self.node
        return node if isinstance(node, ast.Subscript) else None

    @property
    def node(self) -> Any:
        """The expression that raised, or else its statement."""
        _, end_line, column, end_column = self._span
        ending = [
            node
            for node in self.parts
            if isinstance(node, ast.expr)
            and (node.end_lineno, node.end_col_offset) == (end_line, end_column)
        ]
        exact = [node for node in ending if node.col_offset == column]
        # Python starts a method call that spans lines at the method's name.
        spanning = [n for n in ending if isinstance(n, ast.Call) and n.lineno != self._span[0]]
        return [*exact, *spanning, self.statement][0]

    @property
    def operands(self) -> list[ast.expr]:
        """What the failing operation was given."""
        match node := self.node:
            case ast.BinOp(left=left, right=right):
                return [left, right]
            case ast.AugAssign(target=left, value=right) | ast.Subscript(value=left, slice=right):
                return [left, right]
            case ast.Compare(left=left, comparators=others):
                return [left, *others]
            case ast.UnaryOp(operand=only) | ast.Attribute(value=only) | ast.For(iter=only):
                return [only]
            case ast.Call(func=ast.Attribute(value=owner)) if not self.is_a(owner, ModuleType):
                return [owner, *node.args]
            case ast.Call(args=arguments):
                return list(arguments)
        value = getattr(self.statement, "value", None)
        return [value] if value and isinstance(node, ast.Tuple | ast.List) else []

    def value(self, node: ast.AST) -> Any:
        """Work an expression out again. Raises `Unknown`."""
        scope = self.globals | self.locals
        calls = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
        with suppress(Exception):
            if all(map(self._harmless, calls)):
                # A function may change its arguments, which have yet to be shown.
                given = [name for name in variables(node) if calls and name in scope]
                scope |= {name: deepcopy(scope[name]) for name in given if not is_tool(scope[name])}
                return eval(f"({ast.unparse(node)})", scope)
        raise Unknown

    def _harmless(self, function: ast.expr) -> bool:
        if isinstance(function, ast.Attribute):
            return isinstance(self.value(function.value), ModuleType | np.ndarray | str)
        return self.value(function) is not next

    def is_a(self, node: ast.AST, sort: Any) -> bool:
        try:
            return isinstance(self.value(node), sort)
        except Unknown:
            return False

    def about(self, node: ast.AST) -> str:
        """As in "`x` is an array of 2 numbers"."""
        return f"{quoted(node)} is {kind(self.value(node))}"

    def values(self, first: list[ast.expr]) -> list[str]:
        """Say what these expressions are, and then the variables of the whole statement."""
        read = [n for n in self.parts if isinstance(n, ast.Name | ast.Attribute)]
        names = variables(*(n for n in read if isinstance(n.ctx, ast.Load)))
        nodes = [node for node in first if variables(node)]
        said = {}
        for node in [*nodes, *(ast.parse(name, mode="eval").body for name in names)]:
            try:
                if not is_tool(value := self.value(node)):
                    said[text_of(node)] = statement_about(text_of(node), value)
            except Unknown:
                continue
        return list(said.values())

    def origin(self, name: str) -> ast.stmt | None:
        """The statement of this call that last gave `name` a value."""
        outline, finished = self.watcher.outline, self.activation.finished
        lines = [line for line in finished if line and outline.assigns(line, name)]
        return outline.at[max(lines, key=finished.__getitem__)] if lines else None

    def behind(self, node: ast.expr) -> ast.expr:
        """The expression that a variable was last set to. Anything else stands for itself."""
        origin = self.origin(ast.unparse(node))
        whole = isinstance(origin, ast.Assign) and not isinstance(origin.targets[0], ast.Tuple)
        return origin.value if whole and isinstance(origin, ast.Assign) else node

    def loop_over_items(self, index: ast.expr) -> ast.expr | None:
        """The list or array whose items a loop hands out as `index`, if there is one."""
        name = ast.unparse(index)
        for loop in [*self.loops, self.origin(name)]:
            if isinstance(loop, ast.For | ast.comprehension) and ast.unparse(loop.target) == name:
                return loop.iter if self.is_a(loop.iter, list | tuple | np.ndarray) else None
        return None

    def is_as_given(self, name: str) -> bool:
        """Whether `name` is a parameter that still holds what the caller passed."""
        given = self.activation.arguments
        return name in given and given[name] is self.locals.get(name)

    def hidden_function(self, name: str) -> bool:
        """Whether `name` would be a function, if this one had no variable of that name."""
        return callable(self.globals.get(name, getattr(builtins, name, None)))


def scenes_of(error: BaseException, watcher: Watcher) -> list[Scene]:
    """The student's functions that were running, the outermost first."""
    scenes: list[Scene] = []
    entry = error.__traceback__
    while entry:
        if _is_theirs(entry.tb_frame, entry.tb_lineno, watcher):
            scene = Scene(watcher, entry, scenes[-1] if scenes else None)
            if scenes and scene.activation is scenes[-1].activation:
                scenes.pop()
            scenes.append(scene)
        entry = entry.tb_next
    return scenes


def _is_theirs(frame: FrameType, line: int, watcher: Watcher) -> bool:
    return frame.f_code.co_filename == watcher.filename and line in watcher.outline.at


def text_of(node: ast.AST) -> str:
    text = ast.unparse(node)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 3]}..."


def quoted(node: ast.AST) -> str:
    return f"`{text_of(node)}`"
