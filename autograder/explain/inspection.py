"""Looks into the student's code: its statements by line, and the values of its expressions."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from autograder.explain.words import is_tool, kind

Loop = ast.For | ast.While
_MOST_CHARACTERS = 60


class Outline:
    """Which statement and which loop each line of a file belongs to."""

    def __init__(self, code: str) -> None:
        self.lines = code.split("\n")
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(code)
        self.statements = list(_statements(self.tree))
        self.at = {line: node for node in self.statements for line in own_lines(node)}
        self.loops = {node.lineno: node for node in self.statements if isinstance(node, Loop)}

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that hold this one, from its parent out to its function or the file."""
        while node in self._parents:
            node = self._parents[node]
            yield node
            if isinstance(node, ast.FunctionDef):
                return

    def function_of(self, node: ast.AST) -> ast.FunctionDef | None:
        return next((n for n in self.around(node) if isinstance(n, ast.FunctionDef)), None)

    def text(self, line: int) -> str:
        """The statement on this line, without the block beneath it."""
        lines = own_lines(self.at[line]) if line in self.at else [line]
        return " ".join(self.lines[number - 1].strip() for number in lines)

    def parts(self, line: int) -> list[ast.AST]:
        """Every node of the statement on this line, but not of the block beneath it."""
        lines = own_lines(self.at[line])
        roots = [node for node in self.statements if node.lineno in lines]
        nodes = dict.fromkeys(node for root in roots for node in ast.walk(root))
        return [node for node in nodes if getattr(node, "lineno", 0) in lines]

    def assigns(self, line: int, name: str) -> bool:
        """Whether the statement on this line gives `name` a value."""
        return any(
            isinstance(getattr(node, "ctx", None), ast.Store) and ast.unparse(node) == name
            for node in self.parts(line)
        )


@lru_cache(maxsize=1)
def outline_of(code: str) -> Outline:
    return Outline(code)


def own_lines(statement: ast.stmt) -> range:
    """A statement's lines. For an `if`, a loop or a `def`, those of its heading."""
    last = statement.end_lineno
    if hasattr(statement, "body") or isinstance(statement, ast.Match):
        heading = [getattr(statement, field, None) for field in ("test", "iter", "subject")]
        last = next((part.end_lineno for part in heading if part), None)
    return range(statement.lineno, (last or statement.lineno) + 1)


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, ast.expr):
            yield from _statements(child)


def variables(*nodes: ast.AST) -> list[str]:
    """The names in these nodes, and those of the form `self.w`, in the order of the text."""
    found = [
        part
        for node in nodes
        for part in ast.walk(node)
        if isinstance(part, ast.Name)
        or (isinstance(part, ast.Attribute) and getattr(part.value, "id", "") == "self")
    ]
    found.sort(key=lambda part: (part.lineno, part.col_offset))
    names = (part.id if isinstance(part, ast.Name) else f"self.{part.attr}" for part in found)
    return [name for name in dict.fromkeys(names) if name != "self"]


def is_read(name: str, *nodes: ast.AST) -> bool:
    """Whether any of these nodes uses the value of `name`. `name += 1` counts as a use."""
    for part in (part for node in nodes for part in ast.walk(node)):
        if isinstance(part, ast.Name) and part.id == name and isinstance(part.ctx, ast.Load):
            return True
        if isinstance(part, ast.AugAssign) and getattr(part.target, "id", "") == name:
            return True
    return False


def assigned(node: ast.AST) -> set[str]:
    """Return the names that are given a value anywhere inside `node`."""
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def always_returns(block: list[ast.stmt]) -> bool:
    """Whether every path through this block of statements reaches a `return`."""
    return any(
        isinstance(s, ast.Return)
        or (isinstance(s, ast.If) and always_returns(s.body) and always_returns(s.orelse))
        for s in block
    )


def returned_parts(statement: ast.stmt | None) -> list[ast.expr]:
    """Return `w` and `b` for `return w, b`, and nothing for a statement that returns no value."""
    match statement:
        case ast.Return(value=ast.Tuple(elts=parts)):
            return parts
        case ast.Return(value=ast.expr() as only):
            return [only]
    return []


def is_empty_start(node: ast.expr) -> bool:
    """Whether this is what a total or a collection starts from: 0, [], "" or np.zeros(...)."""
    text = ast.unparse(node)
    return text in ("0", "0.0", "[]", "{}", "''") or bool(re.match(r"\w+\.zeros(_like)?\(", text))


def unused_parameters(function: ast.FunctionDef) -> list[str]:
    names = [argument.arg for argument in function.args.args]
    return [n for n in names if n not in ("self", "cls") and not is_read(n, *function.body)]


def text_of(node: ast.AST) -> str:
    text = ast.unparse(node)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 3]}..."


def quoted(node: ast.AST) -> str:
    return f"`{text_of(node)}`"


class Unknown(Exception):
    """A value cannot be worked out again without changing something, or at all."""


class FrameValues:
    """Works out expressions with the variables of one of the student's running functions."""

    locals: dict[str, Any]
    globals: dict[str, Any]

    def value(self, node: ast.AST) -> Any:
        """Work an expression out again. Raises `Unknown`."""
        scope = self.globals | self.locals
        # Most of what is asked for is a plain variable, and compiling it is slow.
        if isinstance(node, ast.Name) and node.id in scope:
            return scope[node.id]
        calls = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
        with suppress(Exception):
            if all(map(self._harmless, calls)):
                # A function may change its arguments, which have yet to be shown.
                given = [name for name in variables(node) if calls and name in scope]
                scope |= {name: deepcopy(scope[name]) for name in given if not is_tool(scope[name])}
                return eval(f"({ast.unparse(node)})", scope)
        raise Unknown

    def _harmless(self, function: ast.expr) -> bool:
        """Whether calling this again is safe. A method such as `pop` would change its object."""
        if isinstance(function, ast.Attribute):
            return isinstance(self.value(function.value), ModuleType | np.ndarray | str)
        return self.value(function) is not next

    def is_a(self, node: ast.AST, sort: Any) -> bool:
        try:
            return isinstance(self.value(node), sort)
        except Unknown:
            return False

    def about(self, node: ast.AST) -> str:
        """Say what an expression is, as in "`x` is an array of 2 numbers"."""
        return f"{quoted(node)} is {kind(self.value(node))}"
