"""Notices the plain ways in which running code can fake a pass on a test that runs beside it.

It looks for two things: an assertion that has been replaced, and a class whose objects agree with
any value. `source/faked_passes.py` reads the code for the other ways.
"""

import builtins
import dis
import importlib
import re
import sys
import unittest
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import BuiltinFunctionType, FunctionType
from typing import Any

import pytest
from _pytest.unittest import TestCaseFunction

from autograder.runner import refusals
from autograder.runner.scratch import Scratch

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
_TRUE_OF_NOTHING = ("getattr", "hasattr", "vars", "__dict__", "all", "zip")
"""An honest method that uses these can say yes for an object that has no attributes yet."""


class Tripwires:
    """Remembers the tools that tests judge with, from before any student code has run."""

    def __init__(self, *own_classes: type) -> None:
        importlib.import_module("numpy.testing")
        owners = [
            *_WATCHED_CLASSES,
            *own_classes,
            *filter(None, map(sys.modules.get, _WATCHED_MODULES)),
        ]
        places: list[tuple[Any, str]] = [
            (o, name) for o in owners for name, value in vars(o).items() if callable(value)
        ]
        for module, names in _WATCHED_FUNCTIONS.items():
            places += [(importlib.import_module(module), name) for name in names]
        self._originals = [(owner, vars(owner), name, vars(owner)[name]) for owner, name in places]
        self._classes: list[type] = []
        self._tried: set[Any] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note the classes that the student defines, and afterwards put back what was replaced."""
        build_class = builtins.__build_class__

        def noting(body: Any, *args: Any, **kwargs: Any) -> Any:
            made = build_class(body, *args, **kwargs)
            if refusals.is_students(sys._getframe(1)):
                self._classes.append(made)
            return made

        builtins.__build_class__ = noting  # type: ignore[assignment]
        try:
            yield
        finally:
            builtins.__build_class__ = build_class
            for owner, names, name, original in self._originals:
                if names.get(name) is not original:
                    setattr(owner, name, original)
                    _report(f"it replaces {owner.__name__}.{name}")

    def check_classes(self) -> None:
        """Try each new `__eq__` and `__sub__` of the student's on values that differ."""
        for kind in self._classes:
            methods = (vars(kind).get("__eq__"), vars(kind).get("__sub__"))
            codes = tuple(getattr(method, "__code__", None) for method in methods)
            names = {name for code in codes if code for name in code.co_names}
            if any(codes) and codes not in self._tried and names.isdisjoint(_TRUE_OF_NOTHING):
                self._tried.add(codes)
                if _agrees_with_anything(kind):
                    _report(f"its class {kind.__name__} claims to equal any value")


def check_tools(called: Iterable[str], names: Mapping[str, object], filename: str) -> None:
    """Report an assertion or a built-in that a notebook's test calls, if it ignores its input.

    `names` are the notebook's globals, in which the student may have written `assert_equal = print`
    or `len = lambda values: 3`. Their code was compiled under `filename`.
    """
    for name in set(called) - {"print", "input"}:
        function, is_assertion = names.get(name), name.startswith("assert")
        is_fake = is_assertion and isinstance(function, BuiltinFunctionType)
        if (is_assertion or hasattr(builtins, name)) and isinstance(function, FunctionType):
            steps = " ".join(step.opname for step in dis.get_instructions(function))
            is_idle = not re.search("LOAD_FAST|CELL|RAISE", steps)
            is_fake = is_idle and function.__code__.co_filename == filename
        if is_fake:
            _report(f"it replaces {name}, which a test calls")


def _agrees_with_anything(kind: type) -> bool:
    for values in _DIFFERENT_VALUES:
        # An honest method fails on an object that has no attributes yet, or says no.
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
    is_array = issubclass(kind, sys.modules["numpy"].ndarray)
    return sys.modules["numpy"].zeros(1).view(kind) if is_array else kind.__new__(kind)


def _is_true(result: object) -> bool:
    """An expression such as `column == 3` builds an object, which is no claim to be equal."""
    return type(result) in (bool, int, str, sys.modules["numpy"].bool_) and bool(result)


def _report(tampering: str) -> None:
    if scratch := Scratch.current:
        scratch.tampering.add(tampering)
