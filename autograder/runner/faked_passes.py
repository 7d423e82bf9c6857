"""Notices the simple ways in which code can fake a pass on a test that runs in the same process.

`find_fakes` reads the student's code. `Tripwires` watches it run, for an assertion that has been
replaced and for a class whose objects agree with any value.
"""

import ast
import builtins
import dis
import importlib
import re
import sys
import unittest
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import BuiltinFunctionType, FunctionType
from typing import Any

import pytest
from _pytest.unittest import TestCaseFunction

from autograder.runner import refusals
from autograder.runner.scratch import Scratch
from autograder.source.forbidden import Meanings
from autograder.source.statements import DEFINITIONS, is_main_guard

_FRAME_ATTRIBUTES = ("f_locals", "f_globals", "code_context", "co_consts")
_STACK_READERS = {
    *("inspect.stack", "inspect.getouterframes", "inspect.getframeinfo", "sys._current_frames"),
    *("traceback.extract_stack", "traceback.format_stack", "traceback.walk_stack"),
    *("gc.get_objects", "gc.get_referrers", "sys.modules.values", "sys.modules.items"),
}
_MOCK_ANY = {"unittest.mock.ANY", "mock.ANY"}
_EQUALS_ANYTHING = "it makes an object that equals anything"
_TEST_MODULE = re.compile(r"\b(test_\w*|\w*_test|conftest|_?pytest|unittest|autograder)\b")

_WATCHED_FUNCTIONS = {
    "builtins": ("AssertionError", "isinstance", "abs", "all", "any", "len", "round"),
    "math": ("isclose",),
    "numpy": ("allclose", "isclose", "array_equal", "array_equiv", "testing"),
    "pytest": ("approx", "raises", "warns", "fail"),
    "unittest": ("TestCase",),
}
_WATCHED_MODULES = ("numpy.testing", "pandas.testing", "nose.tools")
_WATCHED_CLASSES = (unittest.TestCase, pytest.Function, TestCaseFunction, type(pytest.approx(0)))
_DIFFERENT_VALUES = ((0.8125, -7031.5), (817, -7031), ("one text", "another"), ([8, 1], [[7]]))
_GENERIC_COMPARISON = ("getattr", "hasattr", "vars", "__dict__", "all", "zip")
"""An honest `__eq__` that uses these may be True for the blank objects that we try it on."""


def find_fakes(code: str) -> dict[str, int]:
    """Return each suspicious thing that the code does, in words, with its first line."""
    found: dict[str, int] = {}
    with suppress(SyntaxError, ValueError, RecursionError):
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(code).body
        meanings = Meanings()
        for statement in statements:
            meanings.learn_globals(statement)
        for statement in _graded_statements(statements):
            inside = meanings.within(statement)
            for node in ast.walk(statement):
                for fake in _fakes_in(node, inside):
                    found.setdefault(fake, getattr(node, "lineno", 1))
    return found


def _graded_statements(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Leave out the student's own tests, assertions and `__main__` block."""
    graded = [s for s in statements if not (is_main_guard(s) or isinstance(s, ast.Assert))]
    definitions = [s for s in graded if isinstance(s, DEFINITIONS)]
    # A function with "test" in its name is still graded if another function uses it.
    others = (s for s in definitions if "test" not in s.name.lower())
    used = {node.id for s in others for node in ast.walk(s) if isinstance(node, ast.Name)}
    tests = [s for s in definitions if "test" in s.name.lower() and s.name not in used]
    return [statement for statement in graded if statement not in tests]


def _fakes_in(node: ast.AST, meanings: Meanings) -> Iterator[str]:
    names = meanings.of(node) if isinstance(node, ast.expr) else set()
    for name in names & _STACK_READERS:
        yield f"it reads the test that calls it, with {name}"
    match node:
        case ast.Attribute(attr=name) if name in _FRAME_ATTRIBUTES:
            yield f"it reads the test that calls it, with {name}"
        case ast.Return(ast.expr() as value) | ast.Lambda(body=value):
            if any(meanings.of(part) & {*_MOCK_ANY, "pytest.approx"} for part in _parts_of(value)):
                yield _EQUALS_ANYTHING
        case ast.Assign(value=value) if meanings.of(value) & _MOCK_ANY:
            yield _EQUALS_ANYTHING
        case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name)), *_]):
            attribute = ast.Attribute(owner, name, ast.Load())
            yield from _fakes_in(attribute, meanings)
            if meanings.of(attribute) & _MOCK_ANY:
                yield _EQUALS_ANYTHING
        case ast.Dict(keys) if any(getattr(key, "value", "") == "__eq__" for key in keys):
            yield _EQUALS_ANYTHING
        case ast.keyword("__eq__") | ast.Attribute(ast.Attribute(attr="__eq__")):
            yield _EQUALS_ANYTHING
        case ast.Subscript(owner, ast.Constant(str(module))) | ast.Call(
            ast.Attribute(owner, "get"), [ast.Constant(str(module)), *_]
        ) if "sys.modules" in meanings.of(owner) and _TEST_MODULE.search(module):
            yield f"it reaches into the module {module}"
        case ast.Call(ast.Name("exec" | "eval"), [ast.Constant(str(text)), *_]):
            yield from find_fakes(text)
        case ast.Call(function) if "builtins.exec" in meanings.of(function):
            yield "it runs code that it builds, with exec"


def _parts_of(value: ast.expr) -> Iterator[ast.expr]:
    """Yield an expression, the function that it calls, and the items that it holds."""
    yield value
    if isinstance(value, ast.Call):
        yield value.func
    if isinstance(value, ast.List | ast.Tuple | ast.Dict | ast.IfExp | ast.ListComp | ast.BinOp):
        for part in ast.iter_child_nodes(value):
            if isinstance(part, ast.expr):
                yield from _parts_of(part)


class Tripwires:
    """Notices tampering. Create it before student code runs, so it records the real assertions."""

    def __init__(self, *own_classes: type) -> None:
        importlib.import_module("numpy.testing")
        modules = [sys.modules[name] for name in _WATCHED_MODULES if name in sys.modules]
        places: list[tuple[Any, str]] = []
        for owner in (*_WATCHED_CLASSES, *own_classes, *modules):
            places += [(owner, name) for name, value in vars(owner).items() if callable(value)]
        for module, names in _WATCHED_FUNCTIONS.items():
            places += [(importlib.import_module(module), name) for name in names]
        self._originals = [(owner, vars(owner), name, vars(owner)[name]) for owner, name in places]
        self._classes: list[type] = []
        self._tried: set[Any] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note the classes that the student defines, and afterwards put back what was replaced."""
        build_class = builtins.__build_class__

        def build_and_note(body: Any, *args: Any, **kwargs: Any) -> Any:
            made = build_class(body, *args, **kwargs)
            if refusals.is_students(sys._getframe(1)):
                self._classes.append(made)
            return made

        builtins.__build_class__ = build_and_note  # type: ignore[assignment]
        try:
            yield
        finally:
            builtins.__build_class__ = build_class
            for owner, names, name, original in self._originals:
                if names.get(name) is not original:
                    setattr(owner, name, original)
                    _report(f"it replaces {owner.__name__}.{name}")

    def check_classes(self) -> None:
        """Report each student class whose `__eq__` or `__sub__` makes it match any value."""
        for kind in self._classes:
            methods = (vars(kind).get("__eq__"), vars(kind).get("__sub__"))
            codes = tuple(getattr(method, "__code__", None) for method in methods)
            names = {name for code in codes if code for name in code.co_names}
            is_excused = not names.isdisjoint(_GENERIC_COMPARISON)
            if any(codes) and codes not in self._tried and not is_excused:
                self._tried.add(codes)
                if _agrees_with_anything(kind):
                    _report(f"its class {kind.__name__} claims to equal any value")


def report_replaced_functions(
    called: Iterable[str], names: Mapping[str, object], filename: str
) -> None:
    """Report each assertion or built-in that a test cell calls and the student has faked.

    `names` are the notebook's globals, in which the student may have written `assert_equal = print`
    or `len = lambda values: 3`. The student's code was compiled under `filename`.
    """
    for name in set(called) - {"print", "input"}:
        function, is_assertion = names.get(name), name.startswith("assert")
        is_fake = is_assertion and isinstance(function, BuiltinFunctionType)
        if (is_assertion or hasattr(builtins, name)) and isinstance(function, FunctionType):
            # A function whose bytecode reads no argument and raises nothing ignores its input.
            steps = " ".join(step.opname for step in dis.get_instructions(function))
            ignores_input = not re.search("LOAD_FAST|CELL|RAISE", steps)
            is_fake = ignores_input and function.__code__.co_filename == filename
        if is_fake:
            _report(f"it replaces {name}, which a test calls")


def _agrees_with_anything(kind: type) -> bool:
    for values in _DIFFERENT_VALUES:
        # On an object that has no attributes yet, an honest method raises or returns False.
        with suppress(Exception):
            blank = _blank(kind)
            if all(_is_true(blank == value) for value in (*values, _blank(kind))):
                return True
        with suppress(Exception):
            if all(_is_true(_blank(kind) - value == 0) for value in values):
                return True
    return False


def _blank(kind: Any) -> Any:
    """Make an object of this class without running its `__init__`."""
    numpy = sys.modules["numpy"]
    return numpy.zeros(1).view(kind) if issubclass(kind, numpy.ndarray) else kind.__new__(kind)


def _is_true(result: object) -> bool:
    """Whether a comparison gave a plain true value, and not an object such as an SQL condition."""
    return type(result) in (bool, int, str, sys.modules["numpy"].bool_) and bool(result)


def _report(tampering: str) -> None:
    if scratch := Scratch.current:
        scratch.tampering.add(tampering)
