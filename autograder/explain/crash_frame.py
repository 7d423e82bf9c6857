"""A function that was running at a crash, and what the rules that explain a crash share."""

import ast
import builtins
import re
from collections.abc import Callable, Sequence
from itertools import islice
from types import FrameType, ModuleType, TracebackType
from typing import Any, NamedTuple

import numpy as np

from autograder.explain.inspection import FrameValues, Unknown, quoted, text_of, variables
from autograder.explain.watcher import COMPREHENSIONS, Activation, Watcher
from autograder.explain.words import brief, is_tool, statement_about


class CrashFrame(FrameValues):
    """One of the student's functions, at the moment when an exception passed through it."""

    def __init__(self, watcher: Watcher, entry: TracebackType, outer: "CrashFrame | None") -> None:
        raw, self.line = entry.tb_frame, entry.tb_lineno
        self.watcher = watcher
        self.activation = watcher.activations.get(raw) or Activation(raw, {})
        self.caller = outer
        self.locals = watcher.at_raise.get(raw) or dict(raw.f_locals)
        if outer and raw.f_code.co_name in COMPREHENSIONS:
            self.activation, self.caller = outer.activation, outer.caller
            self.locals = outer.locals | self.locals
        self.globals = raw.f_globals
        self.statement = watcher.outline.at[self.line]
        self._span = next(islice(raw.f_code.co_positions(), entry.tb_lasti // 2, None))

    @property
    def function(self) -> str:
        return self.activation.name

    @property
    def parts(self) -> list[ast.AST]:
        return self.watcher.outline.parts(self.line)

    @property
    def loops(self) -> list[ast.For | ast.comprehension]:
        """The loops on this line: a `for` statement, and the clauses of its comprehensions."""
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
        """The expressions that the failing operation was given, such as `a` and `b` in `a + b`."""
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
        """Find the statement of this call that last gave `name` a value."""
        outline, finished = self.watcher.outline, self.activation.finished
        lines = [line for line in finished if line and outline.assigns(line, name)]
        return outline.at[max(lines, key=finished.__getitem__)] if lines else None

    def behind(self, node: ast.expr) -> ast.expr:
        """Return the expression that this variable was last set to, or else `node` itself."""
        origin = self.origin(ast.unparse(node))
        if isinstance(origin, ast.Assign) and not isinstance(origin.targets[0], ast.Tuple):
            return origin.value
        return node

    def loop_over_items(self, index: ast.expr) -> ast.expr | None:
        """Find the list or array whose items a loop hands out as `index`, if there is one."""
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


def frames_of(error: BaseException, watcher: Watcher) -> list[CrashFrame]:
    """Return the student's functions that were running, the outermost first."""
    frames: list[CrashFrame] = []
    entry = error.__traceback__
    while entry:
        if _is_theirs(entry.tb_frame, entry.tb_lineno, watcher):
            frame = CrashFrame(watcher, entry, frames[-1] if frames else None)
            if frames and frame.activation is frames[-1].activation:
                frames.pop()
            frames.append(frame)
        entry = entry.tb_next
    return frames


def _is_theirs(frame: FrameType, line: int, watcher: Watcher) -> bool:
    return frame.f_code.co_filename == watcher.filename and line in watcher.outline.at


class Cause(NamedTuple):
    """Why an expression raised."""

    words: str
    suspects: Sequence[ast.expr] = ()
    """The operands that may hold the wrong thing. By default, all of them."""
    line: int | None = None
    """The line at fault, where the kind of error settles that."""


Explain = Callable[[CrashFrame, re.Match[str]], Cause | None]


class Rule(NamedTuple):
    """One way to explain an error. It is tried if `pattern` is in the error's name and message.

    `explain` returns None, or raises `Unknown`, if the code is not of the kind that it knows.
    """

    pattern: str
    explain: Explain


def rules_in(rules: list[Rule]) -> Callable[[str], Callable[[Explain], None]]:
    """Return a decorator `@rule(pattern)`, which adds the function beneath it to `rules`."""
    return lambda pattern: lambda explain: rules.append(Rule(pattern, explain))


def all_about(frame: CrashFrame, nodes: Sequence[ast.expr]) -> str:
    """Say what each expression is, as in "`x` is text and `n` is one number"."""
    if not nodes:
        raise Unknown
    unclear = [node for node in nodes if not isinstance(node, ast.Constant)]
    return " and ".join(dict.fromkeys(map(frame.about, unclear or nodes)))


def float_story(frame: CrashFrame, node: ast.expr) -> str:
    """Say that an expression is a float, and why if a division made it one."""
    divides = any(isinstance(part, ast.Div) for part in ast.walk(frame.behind(node)))
    why = " Dividing with / always gives a float." if divides else ""
    return f"{quoted(node)} is the float {brief(frame.value(node))}.{why}"


def joining(frame: CrashFrame, whole: ast.expr) -> Cause:
    """Explain `items + 1` or `items += 1`, where `whole` is the list or tuple."""
    sort = type(frame.value(whole)).__name__
    words = f"{all_about(frame, frame.operands)}. On a {sort}, + only joins on another {sort}."
    if sort == "tuple":
        words += " A tuple of one item needs a comma."
    return Cause(words, [whole], frame.line if isinstance(frame.node, ast.AugAssign) else None)
