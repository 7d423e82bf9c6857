"""Says what a value is in a beginner's words, which are the same on every machine."""

from numbers import Number
from types import ModuleType
from typing import Any

import numpy as np

from autograder.model.text import clipped, counted
from autograder.runner.plain_data import Handle, plain
from autograder.runner.values import shown

_SAMPLE = 20
TABLE = "a table of numbers"
_BY_DIMENSIONS = ("one number", "a list or array of numbers", TABLE)


def is_number(value: Any) -> bool:
    return isinstance(value, Number | np.bool_) or (type(value) is np.ndarray and not value.ndim)


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range | np.ndarray) and not is_number(value)


def is_code(value: Any) -> bool:
    """Whether it is a function, a class or a module, and so no value worth showing."""
    return callable(value) or isinstance(value, ModuleType)


def family(value: Any) -> str:
    """Name a value's broad type, such as "one number", "a table of numbers" or "a dict"."""
    if (dimensions := _dimensions(value)) is not None:
        return _BY_DIMENSIONS[min(dimensions, 2)]
    if is_sequence(value):
        return "a list"
    if isinstance(value, str) or value is None:
        return kind(value)
    return "a dict" if isinstance(value, dict) else "an object"


def _dimensions(value: Any, depth: int = 0) -> int | None:
    """Return 0 for a number, 1 for a list of numbers and so on, or None for anything else."""
    if is_number(value):
        return 0
    if isinstance(value, np.ndarray):
        return value.ndim
    if not is_sequence(value) or depth > 2:
        return None
    inner = {_dimensions(item, depth + 1) for item in value[:_SAMPLE]} or {0}
    dimensions = inner.pop()
    return None if dimensions is None or inner else dimensions + 1


def kind(value: Any) -> str:
    """Say what kind of value this is, as in `an array of shape (4, 2)`."""
    if value is None:
        return "None"
    if isinstance(value, bool | np.bool_):
        return "a truth value"
    if is_number(value):
        return "one number"
    if isinstance(value, str):
        return "text"
    if isinstance(value, np.ndarray):
        flat = value.ndim == 1 and value.dtype.kind in "iuf"
        return f"an array of {counted(len(value), 'number') if flat else f'shape {value.shape}'}"
    name = type(value).__name__
    if type(value) in (list, tuple, dict, set, range):
        return f"a {name} of {counted(len(value), 'item')}" if value else f"an empty {name}"
    if isinstance(value, type):
        return "a class"
    if is_code(value):
        return "a function" if callable(value) else "a module"
    return f"an object of the class {name}"


def brief(value: Any, length: int = 80) -> str:
    """Return a value as short text, without memory addresses or the student's own `__repr__`."""
    try:
        copy = plain(value, lambda other: Handle(0, type(other).__name__))
    except ValueError:
        return "..."
    return clipped(shown(copy, digits=6), length)


def statement_about(name: str, value: Any) -> str:
    """Describe a variable, as in `z is an array of 2 numbers: [0.0, 1.0]`."""
    if is_number(value):
        return f"{name} is {brief(value)}"
    has_contents = is_sequence(value) or isinstance(value, str | dict | set)
    contents = f": {brief(value)}" if has_contents else ""
    return f"{name} is {kind(value)}{contents}"
