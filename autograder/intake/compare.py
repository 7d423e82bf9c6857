"""Tells an edited file from a stub, and a second copy from a second attempt."""

import ast
import re
from collections.abc import Sequence

from autograder.intake.work import Work
from autograder.source.statements import DEFINITIONS, Names, is_unwritten, needed_for

_GAP = re.compile(r"^[^\S\n]*+raise\s+NotImplementedError\b.*\n?", re.MULTILINE)
_RETURN = re.compile(r"\breturn\b")


def is_edited(work: Work, functions: Sequence[str]) -> bool:
    nodes = [work.definitions[name] for name in functions if name in work.definitions]
    return not all(_is_blank(node, work) for node in nodes)


def _is_blank(node: ast.stmt, work: Work) -> bool:
    if typed := work.broken.get(node.lineno):
        # Changing only its white space can break a stub.
        return bool(_GAP.match(typed.rpartition("\n")[2])) and not _RETURN.search(typed)
    if isinstance(node, ast.FunctionDef):
        return is_unwritten(node) or all(map(_does_nothing, node.body))
    if isinstance(node, ast.Assign):
        return ast.unparse(node.value) in ("...", "None")
    return is_unwritten(node)


def is_stub_of(stub: Work, filled: Work, functions: Sequence[str]) -> bool:
    """Whether `filled` is `stub` with its gaps filled in.

    This recognises a stub that comes with some code, such as a class whose `__init__` is given.
    """
    for name in functions:
        if name not in stub.definitions or name not in filled.definitions:
            return False
        pieces = _GAP.split(_spelt(stub.definitions[name], stub) + "\n")
        if len(pieces) == 1:
            return False
        whole, position = _spelt(filled.definitions[name], filled) + "\n", 0
        for piece in pieces:
            if (position := whole.find(piece, position)) < 0:
                return False
            position += len(piece)
    return True


def essence(work: Work, functions: Sequence[str]) -> dict[str, list[str]]:
    """The tasks' functions and all that they use, without comments, docstrings, layout or demos."""
    body = work.repair.tree.body
    nodes = [n for n in body if not isinstance(n, DEFINITIONS) or work.definitions[n.name] is n]
    names = [Names(node) for node in nodes]
    for found in names:
        # A function that sets a global provides it, and a demo that mentions one changes nothing.
        found.binds |= found.globals
        found.changes -= set(functions) - found.alters
    spellings: dict[str, list[str]] = {}
    for index in sorted(needed_for([*functions, "*"], names)):
        key = " ".join(sorted(names[index].binds or names[index].changes))
        # A duplicated cell says nothing new.
        if spellings.setdefault(key, [])[-1:] != [text := _spelt(nodes[index], work)]:
            spellings[key].append(text)
    return spellings


def _spelt(node: ast.stmt, work: Work) -> str:
    if typed := work.broken.get(node.lineno):
        return typed
    # The tree is never run, so it can lose its docstrings.
    for part in ast.walk(node):
        if isinstance(part, DEFINITIONS):
            part.body = [s for s in part.body if not _does_nothing(s)] or [ast.Pass()]
    try:
        return ast.unparse(node)
    except (RecursionError, ValueError):  # Long chains, huge numbers and some f-strings.
        return "\n".join(work.lines[node.lineno - 1 : node.end_lineno])


def _does_nothing(node: ast.stmt) -> bool:
    constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return constant or isinstance(node, ast.Pass)
