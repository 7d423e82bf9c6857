"""Reads a student's code for the plain ways of faking a pass on a test that runs beside it.

The student's own tests and their `__main__` block are not read, since the grader never runs them.
`runner/tripwires.py` notices the ways that show only when the code runs.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress

from autograder.source.statements import DEFINITIONS, is_main_guard

_READS_CALLERS = {
    *("f_locals", "f_globals", "code_context", "getouterframes", "getframeinfo", "extract_stack"),
    *("format_stack", "walk_stack", "get_objects", "get_referrers", "_current_frames"),
}
_TEST_MODULE = re.compile(
    r"(.*\.)?(test_\w*|\w*_test|conftest|_?pytest|unittest|autograder)(\..*)?"
)
_TELLING_WORDS = (
    *_READS_CALLERS,
    "stack",
    "ANY",
    "approx",
    "modules",
    "exec",
    "eval",
    '__eq__"',
    "__eq__'",
)


def find_fakes(code: str) -> dict[str, int]:
    """Return each suspicious thing that the code does, in words, with its first line."""
    found: dict[str, int] = {}
    if not any(word in code for word in _TELLING_WORDS):
        return found
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        tree = ast.parse(code)
        _spell_out_any(tree)
        for node in _graded_nodes(tree):
            for fake in _fakes_in(node):
                line = getattr(node, "lineno", 1)
                found[fake] = min(line, found.get(fake, line))
    return found


def _spell_out_any(tree: ast.Module) -> None:
    """Rename whatever `mock.ANY` was imported as, so that a student's own `ANY` is not mistaken."""
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    aliases = [a for node in imports if "mock" in str(node.module) for a in node.names]
    names = {alias.asname or "ANY" for alias in aliases if alias.name in ("ANY", "*")}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in names:
            node.id = "mock.ANY"


def _graded_nodes(tree: ast.Module) -> Iterator[ast.AST]:
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for statement in tree.body:
        is_own_test = isinstance(statement, DEFINITIONS) and "test" in statement.name.lower()
        # A function that only looks like a test could be called by the graded ones.
        if is_own_test and getattr(statement, "name", "") not in used:
            continue
        if not (is_main_guard(statement) or isinstance(statement, ast.Assert)):
            yield from ast.walk(statement)


def _fakes_in(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Attribute(attr=name) | ast.alias(name=name) if name in _READS_CALLERS:
            yield f"it reads the test that calls it, with {name}"
        case ast.Attribute(ast.Name("inspect"), "stack"):
            yield "it reads the test that calls it, with inspect.stack"
        case ast.ImportFrom("inspect", names) if any(alias.name == "stack" for alias in names):
            yield "it reads the test that calls it, with inspect.stack"
        case ast.Return(value) | ast.Lambda(body=value) | ast.Assign(value=value) if value:
            if any(map(_equals_anything, _results(value))):
                yield "it makes an object that equals anything"
        case ast.Dict(keys) if any(getattr(key, "value", "") == "__eq__" for key in keys):
            yield "it makes an object that equals anything"
        case ast.Subscript(ast.Attribute(ast.Name("sys"), "modules"), ast.Constant(str(name))) | (
            ast.Call(
                ast.Attribute(ast.Attribute(ast.Name("sys"), "modules"), "get"),
                [ast.Constant(str(name)), *_],
            )
        ) if _TEST_MODULE.fullmatch(name):
            yield f"it reaches into the module {name}"
        case ast.Attribute(ast.Attribute(ast.Name("sys"), "modules"), "values" | "items"):
            yield "it goes through every loaded module"
        case ast.Call(ast.Name("exec" | "eval"), [ast.Constant(str(text)), *_]):
            yield from find_fakes(text)
        case ast.Call(ast.Name("exec")):
            yield "it runs code that it builds, with exec"


def _results(value: ast.expr) -> Iterator[ast.expr]:
    """Yield an expression, and the parts of it that it hands on as they are."""
    yield value
    if isinstance(value, ast.List | ast.Tuple | ast.Dict | ast.IfExp | ast.ListComp | ast.BinOp):
        for part in ast.iter_child_nodes(value):
            if isinstance(part, ast.expr):
                yield from _results(part)


def _equals_anything(value: ast.expr) -> bool:
    match value:
        case ast.Name("mock.ANY"):
            return True
        case ast.Attribute(owner, "ANY"):
            return "mock" in ast.unparse(owner)
        case ast.Call(ast.Name("approx") | ast.Attribute(attr="approx")):
            return True
    return False
