"""The types whose values cross as copies, each as a tag and its parts.

The parts may come from student code, so a value is only ever rebuilt by a function listed here.
"""

import builtins
import math
import re
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import chain
from operator import attrgetter, is_
from typing import Any

import numpy as np

from autograder.runner.dataframes import Recipe, is_table, pandas_recipes, same_table
from autograder.runner.plain_data import MAX_BYTES, MAX_ITEMS, TooLarge

_MUTABLE = {list, dict, set, bytearray, deque, Counter, OrderedDict, defaultdict, np.ndarray}
_LONG_LIST = 1000
_MAX_INT_BYTES = 2**17
_MAX_DECIMAL_EXPONENT = 10_000
_DTYPE = re.compile(r"[<>|][biufcUSOMm]\d{0,6}(\[\w+\])?")
_CLOCK = ("hour", "minute", "second", "microsecond", "tzinfo")


def _flat(mapping: Any) -> Iterable[Any]:
    # Unlike `items`, this hashes no key, which for a mirror would take a request.
    pairs = mapping.items() if type(mapping) is OrderedDict else dict.items(mapping)
    return chain.from_iterable(pairs)


def _pairs(*flat: Any) -> dict[Any, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _members(group: Any) -> Iterable[Any]:
    # The order of a set of text differs from process to process, and a request should not.
    return sorted(group) if all(type(member) is str for member in group) else group


def _within(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge("it is too large")


def _int(digits: bytes) -> int:
    _within(len(digits), _MAX_INT_BYTES)
    return int.from_bytes(digits, signed=True)


def _decimal(text: str) -> Decimal:
    _within(abs((value := Decimal(str(text))).adjusted()), _MAX_DECIMAL_EXPONENT)
    return value


def _range(*bounds: int) -> range:
    _within(len(value := range(*bounds)), MAX_ITEMS)
    return value


def _dtype(code: str) -> np.dtype:
    if not _DTYPE.fullmatch(code):
        raise TypeError("this is no simple type of array")
    return np.dtype(code)


def _array_parts(array: np.ndarray) -> Iterable[Any]:
    items = array.astype(np.int64) if array.dtype.kind in "Mm" else array
    return array.dtype.str, array.shape, *items.ravel().tolist()


def _array(code: str, shape: tuple[int, ...], *items: Any) -> np.ndarray:
    dtype = _dtype(code)
    _within(math.prod(length or 1 for length in shape) * dtype.itemsize, MAX_BYTES)
    return np.fromiter(items, dtype).reshape(shape)


def _standard_recipes() -> Iterator[Recipe]:
    yield int, lambda it: (it.to_bytes(it.bit_length() // 8 + 1, signed=True),), _int
    yield dict, _flat, _pairs
    yield set, _members, lambda *items: set(items)
    yield frozenset, _members, lambda *items: frozenset(items)
    yield bytearray, lambda it: (bytes(it),), lambda data: bytearray(memoryview(data))
    yield range, attrgetter("start", "stop", "step"), _range
    yield slice, attrgetter("start", "stop", "step"), slice
    yield deque, lambda it: (it.maxlen, *it), lambda most, *items: deque(items, most)
    yield Counter, _flat, lambda *flat: Counter(_pairs(*flat))
    yield OrderedDict, _flat, lambda *flat: OrderedDict(_pairs(*flat))
    yield (
        defaultdict,
        lambda it: (it.default_factory, *_flat(it)),
        lambda factory, *flat: defaultdict(factory, _pairs(*flat)),
    )
    yield type({}.keys()), iter, lambda *keys: dict.fromkeys(keys).keys()
    yield type({}.values()), iter, lambda *values: dict(enumerate(values)).values()
    yield type({}.items()), chain.from_iterable, lambda *flat: _pairs(*flat).items()
    yield types.EllipsisType, lambda it: (), lambda: ...
    yield types.NotImplementedType, lambda it: (), lambda: NotImplemented
    yield Fraction, Fraction.as_integer_ratio, lambda top, bottom: Fraction(top, int(bottom))
    yield Decimal, lambda it: (str(it),), _decimal
    yield date, attrgetter("year", "month", "day"), date
    yield time, attrgetter(*_CLOCK), time
    yield datetime, attrgetter("year", "month", "day", *_CLOCK), datetime
    yield timedelta, attrgetter("days", "seconds", "microseconds"), timedelta
    yield timezone, lambda it: (it.utcoffset(None),), timezone
    yield np.ndarray, _array_parts, _array
    yield np.generic, lambda it: (np.array(it),), lambda array: array.reshape(())[()]
    yield np.dtype, lambda it: (it.str,), _dtype


_STANDARD = {recipe[0].__name__: recipe for recipe in _standard_recipes()}
TYPES = {
    kind.__name__: kind
    for kind in (
        *np.sctypeDict.values(),
        *(k for k in vars(builtins).values() if type(k) is type and issubclass(k, BaseException)),
        *(object, type(None), bool, float, complex, str, bytes, list, tuple),
        *(recipe[0] for recipe in _STANDARD.values() if recipe[0] is not np.ndarray),
    )
}
"""The classes that are the same at both ends. Calling them is harmless, unlike `ndarray`."""


@cache
def _pandas() -> dict[str, Recipe]:
    return {f"pandas.{recipe[0].__name__}": recipe for recipe in pandas_recipes()}


def take_apart(value: Any) -> tuple[str, Iterable[Any]] | None:
    """The value's tag and parts, or None if it does not cross as a copy."""
    kind = type(value)
    tag = kind.__name__
    if issubclass(kind, np.ndarray | np.generic) and value.dtype.kind not in "biufcUSOMm":
        return None
    if issubclass(kind, np.generic | np.dtype):
        tag = "generic" if issubclass(kind, np.generic) else "dtype"
    elif kind.__module__.startswith("pandas") and "pandas" in sys.modules:
        found = (pair for pair in _pandas().items() if issubclass(kind, pair[1][0]))
        return next(((tag, recipe[1](value)) for tag, recipe in found), None)
    elif (kind.__module__, tag) == ("zoneinfo", "ZoneInfo"):
        return tag, [value.key]
    elif tag not in _STANDARD or _STANDARD[tag][0] is not kind:
        return None
    return tag, _STANDARD[tag][1](value)


def as_numbers(items: list[Any]) -> tuple[bool, bytes] | None:
    """A long list of ints, or of floats, crosses as bytes, so that a test can pass a million."""
    if len(items) < _LONG_LIST or (kinds := set(map(type, items))) not in ({int}, {float}):
        return None
    try:
        return int in kinds, np.array(items, "<i8" if int in kinds else "<f8").tobytes()
    except OverflowError:
        return None


def put_together(tag: str, parts: Iterable[Any]) -> Any:
    if tag == "numbers":
        whole, data = parts
        return np.frombuffer(data, "<i8" if whole else "<f8").tolist()
    if tag == "ZoneInfo":
        from zoneinfo import ZoneInfo

        return ZoneInfo(*parts)
    return (_pandas() if tag.startswith("pandas.") else _STANDARD)[tag][2](*parts)


def is_mutable(value: Any) -> bool:
    return type(value) in _MUTABLE or is_table(value)


def state_of(value: Any) -> Any:
    """What `has_changed` needs, to tell later whether this very container has been altered."""
    if type(value) is np.ndarray:
        return value.shape, value.tobytes()
    if is_table(value):
        return value.copy()
    return [*dict.values(value), *value] if isinstance(value, dict) else list(value)


def has_changed(value: Any, state: Any) -> bool:
    if type(state) is tuple:
        return bool(state_of(value) != state)
    if type(state) is not list:
        return not same_table(value, state)
    now = value if type(value) is list else state_of(value)
    return len(now) != len(state) or not all(map(is_, now, state))


def refill(target: Any, source: Any) -> None:
    """Give `target` the contents of `source`, which is of the same type."""
    if isinstance(target, np.ndarray):
        if target.flags.writeable and target.size == source.size:
            if target.shape != source.shape:
                target.resize(source.shape, refcheck=False)
            np.copyto(target, source, casting="unsafe")
    elif is_table(target):
        # pandas has no public way to change a table's columns, rows and types all at once.
        type(target).__init__(target, source)
    else:
        target.clear()
        (target.update if isinstance(target, dict | set) else target.extend)(source)
