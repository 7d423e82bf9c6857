"""The student's code, indexed by line."""

import ast
import warnings
from collections.abc import Iterator
from functools import lru_cache

Loop = ast.For | ast.While


class Outline:
    """Which statement and which loop each line of a file belongs to."""

    def __init__(self, code: str) -> None:
        self._lines = code.split("\n")
        with warnings.catch_warnings(action="ignore"):
            self.statements = list(_statements(ast.parse(code)))
        self.at = {line: node for node in self.statements for line in own_lines(node)}
        self.loops = {node.lineno: node for node in self.statements if isinstance(node, Loop)}

    def text(self, line: int) -> str:
        """The statement on this line, without the block beneath it."""
        lines = own_lines(self.at[line]) if line in self.at else [line]
        return " ".join(self._lines[number - 1].strip() for number in lines)

    def parts(self, line: int) -> list[ast.AST]:
        """Every node of the statement on this line, but not of the block beneath it."""
        lines = own_lines(self.at[line])
        roots = [node for node in self.statements if node.lineno in lines]
        nodes = dict.fromkeys(node for root in roots for node in ast.walk(root))
        return [node for node in nodes if getattr(node, "lineno", 0) in lines]

    def assigns(self, line: int, name: str) -> bool:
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
    return [name for name in dict.fromkeys(map(ast.unparse, found)) if name != "self"]
