"""Answers questions about the student's code from its syntax tree, without running it."""

import ast
import warnings
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from typing import Any

from autograder.model.text import clipped

Loop = ast.For | ast.While


class Outline:
    """A file's syntax tree, with the statement that each line belongs to."""

    def __init__(self, code: str) -> None:
        self.lines = code.split("\n")
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(code)
        self.statements = list(_statements(self.tree))
        self.at = {line: node for node in self.statements for line in own_lines(node)}
        """The statement that each line belongs to."""
        self.parts = cache(self._parts)
        self.loops = {node.lineno: node for node in self.statements if isinstance(node, Loop)}

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that hold this one, from its parent out to its function or the file."""
        while node in self.parents:
            node = self.parents[node]
            yield node
            if isinstance(node, ast.FunctionDef):
                return

    def function_of(self, node: ast.AST) -> ast.FunctionDef | None:
        return next((n for n in self.ancestors(node) if isinstance(n, ast.FunctionDef)), None)

    def text(self, line: int) -> str:
        """Return the statement on this line, without the block beneath it."""
        return " ".join(self.lines[number - 1].strip() for number in own_lines(self.at[line]))

    def _parts(self, line: int) -> list[ast.AST]:
        """Return every node of the statement on this line, but not of the block beneath it."""
        lines = own_lines(self.at[line])
        roots = [node for node in self.statements if node.lineno in lines]
        nodes = dict.fromkeys(node for root in roots for node in ast.walk(root))
        return [node for node in nodes if getattr(node, "lineno", 0) in lines]


outline_of = lru_cache(maxsize=1)(Outline)


def own_lines(statement: ast.stmt) -> range:
    """Return a statement's lines. For an `if`, a loop or a `def`, only those of its heading."""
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
    """Return the names in these nodes, in the order written. `self.w` counts as one name."""
    found = []
    for part in (part for node in nodes for part in ast.walk(node)):
        match part:
            case ast.Attribute(value=ast.Name(id="self")):
                found.append((part.lineno, part.col_offset, f"self.{part.attr}"))
            case ast.Name() if part.id != "self":
                found.append((part.lineno, part.col_offset, part.id))
    return list(dict.fromkeys(name for _, _, name in sorted(found)))


def find_nodes(node: ast.AST, kind: Any) -> list[Any]:
    """Return the nodes of this kind that are anywhere inside `node`."""
    return [part for part in ast.walk(node) if isinstance(part, kind)]


def target_of(node: ast.Assign | ast.AugAssign) -> ast.expr:
    return node.targets[0] if isinstance(node, ast.Assign) else node.target


def names_assigned(node: ast.AST) -> list[str]:
    """Return the variables that are given a value inside a node."""
    return [name.id for name in find_nodes(node, ast.Name) if isinstance(name.ctx, ast.Store)]


def names_read(node: ast.AST) -> list[str]:
    """Return the names that are read inside a node."""
    return [name.id for name in find_nodes(node, ast.Name) if isinstance(name.ctx, ast.Load)]


def unused_parameters(function: ast.FunctionDef) -> list[str]:
    grown = [statement.target for statement in find_nodes(function, ast.AugAssign)]
    used = {"self", "cls", *names_read(function), *variables(*grown)}
    return [argument.arg for argument in function.args.args if argument.arg not in used]


def returned_parts(statement: ast.stmt | None) -> list[ast.expr]:
    """Return `p` and `q` for `return p, q`, and nothing for a statement that returns no value."""
    if not (isinstance(statement, ast.Return) and statement.value):
        return []
    return statement.value.elts if isinstance(statement.value, ast.Tuple) else [statement.value]


def is_empty_start(node: ast.expr) -> bool:
    """Whether this is what a total or a collection starts from: 0, [], "" or np.zeros(...)."""
    return ast.unparse(node) in ("0", "0.0", "[]", "{}", "''") or called_name(node).startswith(
        "zeros"
    )


def called_name(node: ast.AST) -> str:
    """Return "print" for `print(x)`, "append" for `items.append(x)`, and "" for what is no call."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def quoted(node: ast.AST) -> str:
    return f"`{clipped(ast.unparse(node), 60)}`"
