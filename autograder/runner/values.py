"""Writes values for a report, and reads a result as numbers."""

import math
from itertools import islice
from typing import Any

import numpy as np

_MOST_SHOWN = 24
_LONGEST_SHOWN = 200
_LONGEST_SOURCE = 2500
# More than can fit, since an item and its comma take three characters.
_MOST_ITEMS = _LONGEST_SOURCE // 2


def shown(value: Any, depth: int = 0, digits: int = 12) -> str:
    """Write a value for a beginner to read: arrays as lists, and long ones cut short."""
    if isinstance(value, np.ndarray | np.generic):
        small = max(value.size, *value.shape, 0) <= 200
        value = value.tolist() if small else list(np.atleast_1d(value)[: _MOST_SHOWN + 1])
    if isinstance(value, float):
        return repr(float(f"{value:.{digits}g}")) if abs(value) > 1e-300 else repr(value)
    most = _MOST_SHOWN if depth < 3 else 3
    if isinstance(value, list | tuple):
        parts = [shown(item, depth + 1, digits) for item in value[:most]]
    elif isinstance(value, dict):
        pairs = islice(value.items(), most)
        parts = [f"{shown(key)}: {shown(item, depth + 1, digits)}" for key, item in pairs]
    elif isinstance(value, set | frozenset):
        parts = sorted(shown(item, depth + 1, digits) for item in value)[:most]
    else:
        text = repr(value)
        return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 3]}..."
    return _bracketed(value, [*parts, "..."] if len(value) > most else parts)


def numeric_array(value: Any, kind: type = np.float64) -> np.ndarray | None:
    """Return a number, or a list or table of numbers, as an array. Anything else gives None."""
    if not _only_numbers(value, "biuf" if kind is np.float64 else "biufc"):
        return None
    try:
        return np.array(value, dtype=kind)
    except (ValueError, OverflowError):
        return None


def _only_numbers(value: Any, kinds: str) -> bool:
    # NumPy alone would turn "1" and None into floats.
    if isinstance(value, (list, tuple)):
        is_flat = {bool, int, float}.issuperset(map(type, value))
        return is_flat or all(_only_numbers(item, kinds) for item in value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in kinds
    return isinstance(value, int | float) or (isinstance(value, complex) and "c" in kinds)


def as_python(value: Any) -> str:
    """Write an argument as Python that makes the same value, unless that would fill a screen."""
    text = _source(value)
    return text if len(text) <= _LONGEST_SOURCE else shown(value)


def _source(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return _array_source(value)
    if isinstance(value, list | tuple):
        return _bracketed(value, [_source(item) for item in value[:_MOST_ITEMS]])
    if isinstance(value, dict):
        return _bracketed(value, [f"{_source(k)}: {_source(v)}" for k, v in value.items()])
    if isinstance(value, set | frozenset):
        return _bracketed(value, sorted(map(_source, value)))
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def _array_source(array: np.ndarray) -> str:
    if array.size > _MOST_ITEMS:
        return shown(array)
    usual = array.dtype in (float, int, np.int64, bool) and array.size
    dtype = "" if usual else f", dtype='{array.dtype.name}'"
    if not array.size:
        return f"np.zeros({array.shape}{dtype})"
    return f"np.array({_source(array.tolist())}{dtype})"


def _bracketed(collection: Any, parts: list[str]) -> str:
    text = ", ".join(parts)
    if isinstance(collection, list):
        return f"[{text}]"
    if isinstance(collection, tuple):
        return f"({text},)" if len(collection) == 1 else f"({text})"
    return f"{{{text}}}" if parts or isinstance(collection, dict) else "set()"
