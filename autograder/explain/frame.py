"""One call of one of the student's functions: where it has got to, and what its variables hold."""

import ast
import builtins
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from types import FrameType, ModuleType, TracebackType
from typing import Any

import numpy as np

from autograder.explain.loop_table import LoopTable
from autograder.explain.outline import Loop, Outline, quoted, variables
from autograder.explain.words import is_tool, kind


class Unknown(Exception):
    """A value cannot be worked out again without changing something, or at all."""


class Frame:
    """Wraps one of Python's frames, for the rules that find traps and explain crashes."""

    def __init__(self, raw: FrameType, outline: Outline, caller: "Frame | None") -> None:
        self.outline = outline
        self.caller = caller
        self.called_from = caller.line if caller else 0
        self.name = raw.f_code.co_qualname.rpartition("<locals>.")[2]
        self.filename = raw.f_code.co_filename
        self.globals = raw.f_globals
        self.locals = dict(raw.f_locals)
        """The variables as they were when the watcher last looked."""
        parameters = raw.f_code.co_varnames[: raw.f_code.co_argcount]
        self.arguments = {name: self.locals[name] for name in parameters if name in self.locals}
        self.line = 0
        """The first line of the statement that is running, or the line at which it crashed."""
        self.finished: dict[int, int] = {}
        """By first line, the step at which each statement last ran to its end."""
        self.loop_table: LoopTable | None = None
        self.failed: Any = None
        """After a crash, the expression that raised, or else its statement."""

    def stop_at(self, entry: TracebackType) -> None:
        """Note the place in this function that a traceback names."""
        self.line = entry.tb_lineno
        positions = entry.tb_frame.f_code.co_positions()
        first_line, *span = next(islice(positions, entry.tb_lasti // 2, None))
        self.failed = self.statement
        for node in (node for node in self.parts if isinstance(node, ast.expr)):
            # Python starts a method call that spans lines at the method's name.
            is_split = isinstance(node, ast.Call) and node.lineno != first_line
            if span == [
                node.end_lineno,
                span[1] if is_split else node.col_offset,
                node.end_col_offset,
            ]:
                self.failed = node

    @property
    def statement(self) -> ast.stmt:
        return self.outline.at[self.line]

    @property
    def parts(self) -> list[ast.AST]:
        return self.outline.parts(self.line)

    @property
    def function(self) -> ast.FunctionDef | ast.Module:
        return self.outline.function_of(self.statement) or self.outline.tree

    @property
    def loops(self) -> list[Loop]:
        """The loops around the statement, the innermost first."""
        return [node for node in self.outline.around(self.statement) if isinstance(node, Loop)]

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
        # Python does not say which part of a condition or a comprehension it was.
        read = [n for n in self.parts if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
        return [name for name in read if name.id in self.locals]

    def value(self, node: ast.AST) -> Any:
        """Work an expression out again. Raises `Unknown`."""
        scope = self.globals | self.locals
        # Most of what is asked for is a plain variable, and compiling it is slow.
        if isinstance(node, ast.Name) and node.id in scope:
            return scope[node.id]
        called = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
        with suppress(Exception):
            if all(map(self._is_harmless, called)):
                # A function may change its arguments, which have yet to be shown.
                given = [name for name in variables(node) if called and name in scope]
                scope |= {name: deepcopy(scope[name]) for name in given if not is_tool(scope[name])}
                return eval(f"({ast.unparse(node)})", scope)
        raise Unknown

    def _is_harmless(self, function: ast.expr) -> bool:
        """Whether calling this again is safe. A method such as `pop` would change its object."""
        if isinstance(function, ast.Attribute):
            return self.is_a(function.value, ModuleType | np.ndarray | str)
        return self.value(function) is not next

    def peek(self, node: ast.AST) -> Any:
        """Work out an expression only if that calls nothing but `reshape`, or else return `...`."""
        called = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
        is_quick = all(getattr(function, "attr", "") == "reshape" for function in called)
        return self.value(node) if is_quick else ...

    def is_a(self, node: ast.AST, sort: Any) -> bool:
        with suppress(Unknown):
            return isinstance(self.value(node), sort)
        return False

    def about(self, *nodes: ast.AST) -> str:
        """Say what some expressions are, as in "`x` is text and `n` is one number"."""
        said = (f"{quoted(node)} is {kind(self.value(node))}" for node in nodes)
        return " and ".join(dict.fromkeys(said))

    def assigns(self, line: int, name: str) -> bool:
        """Whether the statement on this line gives `name` a value."""
        parts = self.outline.parts(line)
        targets = [node for node in parts if isinstance(getattr(node, "ctx", None), ast.Store)]
        return name in map(ast.unparse, targets)

    def origin(self, node: ast.expr) -> ast.stmt | None:
        """Find the statement of this call that last gave this variable a value."""
        lines = [line for line in self.finished if self.assigns(line, ast.unparse(node))]
        return self.outline.at[max(lines, key=self.finished.__getitem__)] if lines else None

    def behind(self, node: ast.expr) -> ast.expr:
        """Return the expression that this variable was last set to, or else `node` itself."""
        origin = self.origin(node)
        if isinstance(origin, ast.Assign) and not isinstance(origin.targets[0], ast.Tuple):
            return origin.value
        return node

    def is_a_function_outside(self, name: str) -> bool:
        """Whether `name` would be a function, if this one had no variable of that name."""
        return callable(self.globals.get(name, getattr(builtins, name, None)))
