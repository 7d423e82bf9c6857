"""DataFrames and Series as plain data. pandas is imported only once one of them turns up.

The parts of a table may come from student code, so a value is only ever rebuilt by one of the
functions that are listed here.
"""

import math
import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from autograder.runner.plain_data import (
    ARRAY_TYPES,
    MAX_BYTES,
    MAX_ITEMS,
    Tagged,
    TooLarge,
)
from autograder.runner.plain_data import is_table as is_table
from autograder.runner.values import shown

TABLE = "table"
# One more than `shown` writes, so that it ends in dots.
_SHOWN_ROWS = 25
_SIMPLE_DTYPE = re.compile(r"[<>|][biufcUSOMm]\d{0,6}(\[\w+\])?")
_DATE = ("year", "month", "day")
_CLOCK = ("hour", "minute", "second", "microsecond", "tzinfo")

Recipe = tuple[type, Callable[[Any], Any], Callable[..., Any]]
"""A type, the function that takes one apart, and the function that puts it together."""


def table_as_data(table: Any) -> Tagged:
    """Take a table apart. Raises TypeError if it holds objects that are not plain data."""
    cells = 0

    def parts_of(value: Any) -> Any:
        nonlocal cells
        kind = type(value)
        is_numeric_array = kind is np.ndarray and value.dtype.char in ARRAY_TYPES
        cells += 1
        if cells > 2 * MAX_ITEMS:
            raise TooLarge("it has too many cells")
        if value is None or kind in (bool, int, float, complex, str, bytes):
            return value
        if is_numeric_array:
            return np.array(value, value.dtype.char, order="C")
        if kind in (list, tuple):
            return kind(map(parts_of, value))
        for tag, (known, take_apart, _) in _recipes().items():
            if isinstance(value, known):
                return Tagged(tag, tuple(map(parts_of, take_apart(value))))
        raise TypeError(f"a {kind.__name__} is not plain data")

    return Tagged(TABLE, (table_source(table), parts_of(table)))


def table_from(data: Tagged) -> Any:
    """Rebuild what `table_as_data` took apart. Data of another form can raise any Exception."""

    def built(value: Any) -> Any:
        if isinstance(value, Tagged):
            return _recipes()[value.tag][2](*map(built, value.parts))
        return type(value)(map(built, value)) if type(value) in (list, tuple) else value

    if not is_table(table := built(data.parts[1])):
        raise TypeError("this is no table")
    return table


def table_source(table: Any) -> str:
    """Write a table on one line, as the Python that makes it. A long one is cut short."""
    start = table.iloc[:_SHOWN_ROWS]
    columns = start.tolist() if table.ndim == 1 else {n: c.tolist() for n, c in start.items()}
    labels = start.index.tolist()
    index = "" if labels == list(range(len(labels))) else f", index={shown(labels)}"
    return f"pd.{type(table).__name__}({shown(columns)}{index})"


@cache
def _recipes() -> dict[str, Recipe]:
    """Return the recipes by tag. A subclass comes before its base."""
    return {recipe[0].__name__: recipe for recipe in chain(_pandas_recipes(), _cell_recipes())}


def _cell_recipes() -> Iterator[Recipe]:
    """Yield the recipes for the other things that a table's cells and labels usually hold."""
    from zoneinfo import ZoneInfo

    def dtype(code: str) -> np.dtype:
        if not _SIMPLE_DTYPE.fullmatch(code):
            raise TypeError("this is no simple type of array")
        return np.dtype(code)

    def array_parts(array: np.ndarray) -> Any:
        items = array.astype(np.int64) if array.dtype.kind in "Mm" else array
        return array.dtype.str, array.shape, *items.ravel().tolist()

    def array(code: str, shape: tuple[int, ...], *items: Any) -> np.ndarray:
        if math.prod(length or 1 for length in shape) * dtype(code).itemsize > MAX_BYTES:
            raise TooLarge("it is too large")
        return np.fromiter(items, dtype(code), math.prod(shape)).reshape(shape)

    def decimal(text: str) -> Decimal:
        if abs((value := Decimal(str(text))).adjusted()) > 10_000:
            raise TooLarge("the number has too many digits")
        return value

    yield np.ndarray, array_parts, array
    yield np.generic, lambda it: (np.array(it),), lambda array: array.reshape(())[()]
    yield np.dtype, lambda it: (it.str,), dtype
    yield dict, dict.items, lambda *pairs: dict(pairs)
    yield set, iter, lambda *items: set(items)
    yield Decimal, lambda it: (str(it),), decimal
    yield datetime, attrgetter(*_DATE, *_CLOCK), datetime
    yield date, attrgetter(*_DATE), date
    yield timedelta, attrgetter("days", "seconds", "microseconds"), timedelta
    yield timezone, lambda it: (it.utcoffset(None),), timezone
    yield ZoneInfo, lambda it: (it.key,), ZoneInfo


def _pandas_recipes() -> Iterator[Recipe]:
    import pandas as pd

    def series(values: Any, index: Any, name: Any) -> Any:
        return pd.Series(values, index, values.dtype, name, copy=True)

    def frame(index: Any, columns: Any, *values: Any) -> Any:
        rows = pd.RangeIndex(len(index))
        built = pd.DataFrame({i: series(part, rows, None) for i, part in enumerate(values)}, rows)
        built.index, built.columns = index, columns
        return built

    def index(values: Any, name: Any, frequency: str | None) -> Any:
        built = pd.Index(values, values.dtype, True, name, tupleize_cols=False)
        return type(built)(built, freq=frequency) if frequency else built

    def index_parts(it: Any) -> Any:
        is_timed = isinstance(it, pd.DatetimeIndex | pd.TimedeltaIndex)
        return _values(it), it.name, it.freqstr if is_timed else None

    def extension_type(name: str) -> Any:
        # NumPy's own types would let a few bytes ask for any amount of memory.
        if "dateutil" in name or isinstance(kind := pd.api.types.pandas_dtype(name), np.dtype):
            raise TypeError("this is no type of pandas")
        return kind

    def extension(dtype: str, *items: Any) -> Any:
        return pd.array(list(items), extension_type(dtype))

    def timestamp(moment: Any, zone: Any) -> Any:
        built = pd.Timestamp(moment)
        return built if zone is None else built.tz_localize("UTC").tz_convert(zone)

    def rows(start: int, stop: int, step: int, name: Any) -> Any:
        if len(range(start, stop, step)) > MAX_BYTES // 8:
            raise TooLarge("it has too many rows")
        return pd.RangeIndex(start, stop, step, name=name)

    yield (
        pd.DataFrame,
        lambda it: (it.index, it.columns, *(_values(column) for _, column in it.items())),
        frame,
    )
    yield pd.Series, lambda it: (_values(it), it.index, it.name), series
    yield pd.RangeIndex, lambda it: (it.start, it.stop, it.step, it.name), rows
    yield (
        pd.MultiIndex,
        lambda it: map(it.get_level_values, range(it.nlevels)),
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    )
    yield pd.Index, index_parts, index
    yield (
        pd.Categorical,
        lambda it: (it.codes.copy(), it.categories, it.ordered),
        pd.Categorical.from_codes,
    )
    yield pd.api.extensions.ExtensionArray, lambda it: (str(it.dtype), *it), extension
    yield pd.Timestamp, lambda it: (it.asm8, it.tzinfo), timestamp
    yield pd.Timedelta, lambda it: (it.asm8,), pd.Timedelta
    yield pd.Period, lambda it: (str(it), it.freqstr), pd.Period
    yield pd.Interval, lambda it: (it.left, it.right, it.closed), pd.Interval
    yield pd.api.extensions.ExtensionDtype, lambda it: (str(it),), extension_type
    yield type(pd.NA), lambda it: (), lambda: pd.NA
    yield type(pd.NaT), lambda it: (), lambda: pd.NaT


def _values(column: Any) -> Any:
    return column.to_numpy(copy=True) if isinstance(column.dtype, np.dtype) else column.array
