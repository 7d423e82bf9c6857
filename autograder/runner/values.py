"""Writes values for a report, and reads a result as numbers."""

import math
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

_MOST_ITEMS_SHOWN = 24
_LONGEST_SHOWN = 200
_LONGEST_SOURCE = 2500


def shown(value: Any, depth: int = 0, digits: int = 12) -> str:
    """Write a value for a beginner to read: arrays as lists, and long ones cut short."""
    if isinstance(value, np.ndarray | np.generic):
        is_small = max(value.size, *value.shape, 0) <= 200
        value = value.tolist() if is_small else list(np.atleast_1d(value)[: _MOST_ITEMS_SHOWN + 1])
    if isinstance(value, float):
        return repr(float(f"{value:.{digits}g}")) if abs(value) > 1e-300 else repr(value)
    if isinstance(value, list | tuple | dict | set | frozenset):
        most = _MOST_ITEMS_SHOWN if depth < 3 else 3
        return _collection(value, lambda item: shown(item, depth + 1, digits), most)
    text = repr(value)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 3]}..."


def as_python(value: Any) -> str:
    """Write a value as Python source code. A value that would fill a screen is cut short."""
    if isinstance(value, np.ndarray) and value.size < _LONGEST_SOURCE // 3:
        is_usual = value.dtype in (float, int, np.int64, bool)
        dtype = "" if is_usual and value.size else f", dtype='{value.dtype.name}'"
        if value.size:
            text = f"np.array({as_python(value.tolist())}{dtype})"
        else:
            text = f"np.zeros({value.shape}{dtype})"
    elif isinstance(value, list | tuple | dict | set | frozenset):
        text = _collection(value, as_python, _LONGEST_SOURCE)
    elif isinstance(value, float) and not math.isfinite(value):
        text = f"float('{value}')"
    else:
        text = shown(value) if isinstance(value, np.ndarray) else repr(value)
    return text if len(text) <= _LONGEST_SOURCE else shown(value)


def _collection(value: Any, write: Callable[[Any], str], most: int) -> str:
    """Write the first `most` items of a collection, inside its own kind of brackets."""
    if isinstance(value, dict):
        parts = [f"{write(key)}: {write(item)}" for key, item in islice(value.items(), most)]
    elif isinstance(value, list | tuple):
        parts = [write(item) for item in value[:most]]
    else:
        parts = sorted(map(write, value))[:most]
    text = ", ".join([*parts, "..."] if len(value) > most else parts)
    if isinstance(value, list):
        return f"[{text}]"
    if isinstance(value, tuple):
        return f"({text},)" if len(value) == 1 else f"({text})"
    return f"{{{text}}}" if parts or isinstance(value, dict) else "set()"


def numeric_array(value: Any, kind: type = np.float64) -> np.ndarray | None:
    """Return a number, or a list or table of numbers, as an array. Anything else gives None."""
    if not _only_numbers(value, "biuf" if kind is np.float64 else "biufc"):
        return None
    try:
        return np.array(value, dtype=kind)
    except (ValueError, OverflowError):
        return None


def _only_numbers(value: Any, kinds: str) -> bool:
    """Whether each item is a number whose `dtype.kind` is in `kinds`. The string "1" is not."""
    if isinstance(value, (list, tuple)):
        is_flat = {bool, int, float}.issuperset(map(type, value))
        return is_flat or all(_only_numbers(item, kinds) for item in value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in kinds
    return isinstance(value, int | float) or (isinstance(value, complex) and "c" in kinds)
