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

_FRAME_PARTS = ("f_locals", "f_globals", "code_context", "co_consts")
_READS_CALLERS = {
    *("inspect.stack", "inspect.getouterframes", "inspect.getframeinfo", "sys._current_frames"),
    *("traceback.extract_stack", "traceback.format_stack", "traceback.walk_stack"),
    *("gc.get_objects", "gc.get_referrers", "sys.modules.values", "sys.modules.items"),
}
_EQUALS_ANYTHING = {"unittest.mock.ANY", "mock.ANY", "pytest.approx"}
_TEST_MODULE = re.compile(r"\b(test_\w*|\w*_test|conftest|_?pytest|unittest|autograder)\b")


def find_fakes(code: str) -> dict[str, int]:
    """Return each suspicious thing that the code does, in words, with its first line."""
    found: dict[str, int] = {}
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        reader = _FakeFinder(ast.parse(code))
        for node in reader.graded_nodes():
            for fake in reader.fakes_in(node):
                line = getattr(node, "lineno", 1)
                found[fake] = min(line, found.get(fake, line))
    return found


class _FakeFinder:
    """Follows imports, so that a student's own `approx` or `stack` is not blamed."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._imported: dict[str, str] = {}
        self._defined = {node.name for node in tree.body if isinstance(node, DEFINITIONS)}
        for node in ast.walk(tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.ImportFrom):
                    # Of all that `from mock import *` brings in, only `ANY` matters.
                    name = "ANY" if alias.name == "*" and "mock" in str(node.module) else alias.name
                    self._imported[alias.asname or name] = f"{node.module}.{name}"
                else:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    self._imported[alias.asname or module] = module

    def graded_nodes(self) -> Iterator[ast.AST]:
        """Yield all of the code but the student's own tests, assertions and `__main__` block."""
        graded = [s for s in self._tree.body if not (is_main_guard(s) or isinstance(s, ast.Assert))]
        definitions = [s for s in graded if isinstance(s, DEFINITIONS)]
        # A function that only looks like a test could be called by the graded ones.
        others = (s for s in definitions if "test" not in s.name.lower())
        used = {node.id for s in others for node in ast.walk(s) if isinstance(node, ast.Name)}
        tests = [s for s in definitions if "test" in s.name.lower() and s.name not in used]
        for statement in graded:
            if statement not in tests:
                yield from ast.walk(statement)

    def _full_name(self, node: ast.AST | None) -> str:
        """Return a name such as `inspect.stack` however it was imported, or "" if it was not."""
        match node:
            case ast.Name(name):
                return self._imported.get(name, "")
            case ast.Attribute(owner, name) if known := self._full_name(owner):
                return f"{known}.{name}"
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]):
                return self._full_name(ast.Attribute(owner, name))
            case ast.Call(ast.Name("__import__"), [ast.Constant(str(module))]):
                return module
        return ""

    def fakes_in(self, node: ast.AST) -> Iterator[str]:
        if (name := self._full_name(node)) in _READS_CALLERS:
            yield f"it reads the test that calls it, with {name}"
        match node:
            case ast.Attribute(attr=name) if name in _FRAME_PARTS:
                yield f"it reads the test that calls it, with {name}"
            case ast.Return(value) | ast.Lambda(body=value) if value:
                if _EQUALS_ANYTHING.intersection(map(self._full_name, _handed_on(value))):
                    yield "it returns an object that equals anything"
            case ast.Assign(value=value) if self._full_name(value).endswith("mock.ANY"):
                yield "it makes an object that equals anything"
            case ast.Dict(keys) if any(getattr(key, "value", "") == "__eq__" for key in keys):
                yield "it makes an object that equals anything"
            case ast.keyword("__eq__") | ast.Attribute(ast.Attribute(attr="__eq__")):
                yield "it makes an object that equals anything"
            case ast.Subscript(owner, ast.Constant(str(module))) | ast.Call(
                ast.Attribute(owner, "get"), [ast.Constant(str(module)), *_]
            ) if self._full_name(owner) == "sys.modules" and _TEST_MODULE.search(module):
                yield f"it reaches into the module {module}"
            case ast.Call(ast.Name("exec" | "eval"), [ast.Constant(str(text)), *_]):
                yield from find_fakes(text)
            case ast.Call(ast.Name("exec")) if "exec" not in self._defined:
                yield "it runs code that it builds, with exec"


def _handed_on(value: ast.expr) -> Iterator[ast.expr]:
    """Yield an expression, the function that it calls, and the items that it holds."""
    yield value
    if isinstance(value, ast.Call):
        yield value.func
    if isinstance(value, ast.List | ast.Tuple | ast.Dict | ast.IfExp | ast.ListComp | ast.BinOp):
        for part in ast.iter_child_nodes(value):
            if isinstance(part, ast.expr):
                yield from _handed_on(part)
