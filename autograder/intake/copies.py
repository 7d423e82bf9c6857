"""Tells which of a submission's files are untouched stubs, and which hold the same work."""

import ast
from collections.abc import Iterable, Sequence
from functools import lru_cache

from autograder.intake.parsed_file import ParsedFile, plain_file
from autograder.model.errors import DifferentWork
from autograder.model.text import some
from autograder.source.notebook import clear_solutions
from autograder.source.statements import DEFINITIONS, Names, is_unwritten, needed_for


def only_version(copies: Iterable[tuple[ParsedFile, object]]) -> ParsedFile:
    """Return the first file, if all hold equal work. Each comes with the work that it holds."""
    by_work: dict[object, ParsedFile] = {}
    for file, work in copies:
        by_work.setdefault(work, file)
    first, *others = by_work.values()
    if others:
        texts = {file.name: file.joined.text for file in by_work.values()}
        raise DifferentWork(
            f"These files hold different work: {some(list(texts))}. "
            "Ask which one counts, and put its name under `file` in adjustments.csv.",
            texts,
        )
    return first


def code_behind(file: ParsedFile, functions: Sequence[str]) -> str:
    """Spell out these functions and all that they use, without comments, layout or demos."""
    counting = file.definitions.values()
    nodes = [n for n in file.valid.tree.body if n in counting or not isinstance(n, DEFINITIONS)]
    names = [Names(node) for node in nodes]
    for found in names:
        # A function that sets a global provides it, and a demo that mentions one changes nothing.
        found.binds |= found.globals
        found.changes -= set(functions) - found.alters
    # A function with a syntax error is compared as it was typed.
    lines = file.joined.text.split("\n")
    broken = {index + 1: fault.span for fault in file.valid.faults for index in fault.span}
    # The order of statements matters only among those that set the same names.
    by_names: dict[str, list[str]] = {}
    for index in sorted(needed_for([*functions, "*"], names)):
        key = " ".join(sorted(names[index].binds or names[index].changes))
        texts, text = by_names.setdefault(key, []), without_layout(nodes[index])
        if span := broken.get(nodes[index].lineno):
            text = "\n".join(lines[span.start : span.stop])
        if texts[-1:] != [text]:  # A duplicated cell says nothing new.
            texts.append(text)
    return repr(sorted(by_names.items()))


def without_layout(node: ast.AST) -> str:
    """Write code in a standard form. This takes the docstrings and each `pass` out of the tree."""
    for part in ast.walk(node):
        if isinstance(part, (ast.Module, *DEFINITIONS)):
            part.body = [statement for statement in part.body if not _does_nothing(statement)]
    try:
        return ast.unparse(node)
    except (RecursionError, ValueError):
        # Long chains and huge numbers cannot be written out, so such code equals no other.
        return repr(node)


def is_untouched(statements: Iterable[ast.stmt], reference: str) -> bool:
    """Whether each statement is blank, or is as the stub of this reference gives it."""
    return all(_is_blank_or_given(node, reference) for node in statements)


def _is_blank_or_given(node: ast.stmt, reference: str) -> bool:
    match node:
        case ast.ClassDef():
            return is_untouched(node.body, reference)
        case ast.FunctionDef() if is_unwritten(node) or all(map(_does_nothing, node.body)):
            return True
        case ast.Assign(value=ast.Constant(value=value)) if value in (None, ...):
            return True
    return _does_nothing(node) or without_layout(node) in _given_statements(reference)


@lru_cache(maxsize=16)
def _given_statements(reference: str) -> frozenset[str]:
    """Spell out the statements of the stub, at its top level and in its classes."""
    stub = clear_solutions(reference, "raise NotImplementedError")
    if stub == reference:
        return frozenset()
    top_level = plain_file("", stub).valid.tree.body
    members = [part for node in top_level if isinstance(node, ast.ClassDef) for part in node.body]
    return frozenset(map(without_layout, [*top_level, *members]))


def _does_nothing(node: ast.stmt) -> bool:
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or isinstance(node, ast.Pass)
