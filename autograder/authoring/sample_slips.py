"""The slips that students make in any assignment, applied to working code."""

import ast

from autograder.course.variants import with_code
from autograder.source.statements import DEFINITIONS, FUNCTIONS

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def colon_left_out(source: str, name: str) -> str:
    """Break the syntax of the definition `name` at its last colon."""
    lines, definition = source.split("\n"), _function(source, name)
    for index in reversed(range(definition.lineno - 1, definition.end_lineno or 0)):
        head, colon, tail = lines[index].rpartition(":")
        broken = "\n".join([*lines[:index], head + tail, *lines[index + 1 :]])
        if colon and not _parses(broken):
            return broken
    return source


def name_misspelt(source: str, name: str) -> str:
    """Type the last letter twice in the last name that the definition `name` reads."""
    body = (node for statement in _function(source, name).body for node in ast.walk(statement))
    reads = [node for node in body if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    if not reads:
        return source
    last = max(reads, key=lambda node: (node.lineno, node.col_offset))
    lines = source.split("\n")
    # The parser counts columns in bytes.
    line, end = lines[last.lineno - 1].encode(), last.end_col_offset
    lines[last.lineno - 1] = line[:end].decode() + last.id[-1] + line[end:].decode()
    return "\n".join(lines)


def endless_loop(source: str, name: str) -> str:
    lines, last = source.split("\n"), _function(source, name).body[-1]
    loop = ["done = False", "while not done:", "    finished = True"]
    lines[last.lineno - 1 : last.lineno - 1] = [" " * last.col_offset + line for line in loop]
    return "\n".join(lines)


def only_written(stub: str, source: str, name: str) -> str:
    """The stub, with the one definition `name` taken from `source`."""
    return with_code(stub, ast.get_source_segment(source, _definition(source, name)) or "")


def with_prompt(source: str) -> str:
    return f'{source}\n\nprint("It works!")\ninput("Press Enter to close.")\n'


def _definition(source: str, name: str) -> _Definition:
    body = ast.parse(source).body
    return {n.name: n for n in body if isinstance(n, DEFINITIONS)}[name]


def _function(source: str, name: str) -> _Definition:
    """The function `name`, or the largest method of the class `name`."""
    definition = _definition(source, name)
    if isinstance(definition, FUNCTIONS):
        return definition
    methods = [node for node in definition.body if isinstance(node, FUNCTIONS)]
    return max(methods, key=lambda method: len(list(ast.walk(method))), default=definition)


def _parses(source: str) -> bool:
    try:
        ast.parse(source)
    except SyntaxError:
        return False
    return True
