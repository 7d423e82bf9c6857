"""Plain data: the only thing that passes between a check and student code.

Both sides see copies made here, on the student's machine as under the grader. That is why a
check behaves the same in both places, and why no student object can overrule `==`.
"""

import hashlib
import sys
from array import array
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_DEPTH = 32
MAX_ITEMS = 200_000
MAX_BYTES = 32 * 2**20
ARRAY_TYPES = "?bBhHiIlLqQefdgFDG"
_LISTED_ITEMS = 10_000
_COLLECTIONS = (list, tuple, deque, range, array, dict, set, frozenset)
_MAX_INT_BITS = 4096
_DIGEST_DECIMALS = 7


@dataclass(frozen=True)
class Handle:
    """Stands for an object that stays with the student's code."""

    number: int
    kind: str

    def __repr__(self) -> str:
        return f"<{self.kind} object>"


@dataclass(frozen=True)
class Tagged:
    """A value of some other type, such as a DataFrame or a date, taken apart into plain data."""

    tag: str
    parts: tuple[Any, ...]

    def __repr__(self) -> str:
        # The first part is the text for a report: a table as Python, or a function's name.
        return str(self.parts[0]) if self.parts else self.tag


class TooLarge(ValueError):
    """A value is too large to pass between a check and student code."""


def plain(value: Any, keep: Callable[[Any], Any]) -> Any:
    """Copy `value` as built-in types and numeric arrays. `keep` deals with any other object."""
    items = size = 0

    def copy(part: Any, depth: int) -> Any:
        nonlocal items, size
        kind = type(part)
        if kind is float or kind is bool or part is None or (kind is int and abs(part) < 2**63):
            return part
        if isinstance(part, np.ndarray):
            size += max(part.nbytes, *part.shape, 0)
        elif isinstance(part, (str, bytes)):
            size += len(part)
        elif isinstance(part, _COLLECTIONS):
            items += len(part)
        if items > MAX_ITEMS or size > MAX_BYTES or depth > MAX_DEPTH:
            raise TooLarge("it is too large, or contains itself")
        if kind is str or kind is bytes:
            return part
        if isinstance(part, np.ndarray):
            if part.dtype.char in ARRAY_TYPES:
                return np.array(part, part.dtype.char, order="C")
            return copy(part.tolist(), depth + 1)
        if isinstance(part, tuple):
            return tuple([copy(item, depth + 1) for item in part])
        if isinstance(part, (list, deque, range, array)):
            return [copy(item, depth + 1) for item in part]
        if isinstance(part, dict):
            return {copy(k, depth + 1): copy(v, depth + 1) for k, v in part.items()}
        if isinstance(part, (set, frozenset)):
            return frozenset(copy(item, depth + 1) for item in part)
        return _scalar(part, keep)

    return copy(value, 0)


def _scalar(value: Any, keep: Callable[[Any], Any]) -> Any:
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        if int(value).bit_length() > _MAX_INT_BITS:
            raise TooLarge("the number has too many digits")
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, complex | np.complexfloating):
        return complex(value)
    if isinstance(value, str):
        return "".join(value)
    return keep(value)


def map_items(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Copy nested lists, tuples and dicts, with `convert` applied to all else that they hold."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([map_items(item, convert) for item in value])
    if kind is dict:
        return {key: map_items(item, convert) for key, item in value.items()}
    return value if kind is float or kind is int else convert(value)


def copy_back(original: Any, changed: Any, before_changing: Callable[[Any], None]) -> Any:
    """Make a check's own argument show what the student's code did to its copy.

    Returns `original` if it could be changed in place, and otherwise `changed`.
    """
    if isinstance(original, list | tuple) and isinstance(changed, list | tuple):
        pairs = zip(original, changed, strict=False)
        items = [copy_back(old, new, before_changing) for old, new in pairs]
        changed = type(changed)([*items, *changed[len(items) :]])
    elif isinstance(original, dict) and isinstance(changed, dict):
        for key, new in changed.items():
            changed[key] = copy_back(original.get(key), new, before_changing)
    if isinstance(original, np.ndarray) and isinstance(changed, np.ndarray):
        # Another size would leave the check's views of the array pointing at freed memory.
        fits = (original.size, original.dtype.kind) == (changed.size, changed.dtype.kind)
    else:
        is_mutable = isinstance(changed, list | dict) or is_table(changed)
        fits = is_mutable and isinstance(original, type(changed))
    if not fits:
        return changed
    before_changing(original)
    refill(original, changed)
    return original


def refill(target: Any, source: Any) -> None:
    """Give a list, dict, array or table the contents of another of the same type."""
    if isinstance(target, np.ndarray):
        if target.flags.writeable and target.size == source.size:
            if target.shape != source.shape:
                target.resize(source.shape, refcheck=False)
            np.copyto(target, source, casting="unsafe")
    elif is_table(target):
        # pandas has no public way to change a table's columns, rows and types all at once.
        type(target).__init__(target, source)
    elif isinstance(target, dict):
        target.clear()
        target.update(source)
    else:
        target[:] = source


def is_table(value: Any) -> bool:
    """Whether a value is a DataFrame or a Series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(type(value), pandas.DataFrame | pandas.Series)


def digest(value: Any) -> str:
    """Hash a plain value. Equal values get one hash, whatever their types and rounding errors."""
    return hashlib.sha256(repr(_canonical(value)).encode()).hexdigest()[:16]


def _canonical(value: Any) -> Any:
    if isinstance(value, np.ndarray) and max(value.size, *value.shape, 0) > _LISTED_ITEMS:
        rounded = np.round(value.real.astype(float), _DIGEST_DECIMALS) + 0.0
        return value.shape, hashlib.sha256(rounded.tobytes()).hexdigest()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, dict):
        return sorted((repr(key), _canonical(item)) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return sorted(repr(_canonical(item)) for item in value)
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**53):
        return round(float(value), _DIGEST_DECIMALS) + 0.0
    return value if isinstance(value, int | str | bytes | complex | None) else "object"
