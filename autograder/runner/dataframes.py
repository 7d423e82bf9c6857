"""pandas values as parts that can cross. pandas is imported only once one of them turns up."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograder.runner.plain_data import MAX_BYTES, TooLarge
from autograder.runner.values import shown

# One more than `shown` writes, so that it ends in dots.
_SHOWN_ROWS = 25

Recipe = tuple[type, Callable[[Any], Any], Callable[..., Any]]


def is_table(value: Any) -> bool:
    """Whether it is a DataFrame or a Series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(type(value), pandas.DataFrame | pandas.Series)


def same_table(one: Any, other: Any) -> bool:
    labels = zip(one.axes, other.axes, strict=True)
    named = one.ndim == 2 or one.name == other.name
    return bool(named and all(a.identical(b) for a, b in labels) and one.equals(other))


def table_source(table: Any) -> str:
    """Python that makes it, if it is small. pandas's own text spreads over many lines."""
    start = table.iloc[:_SHOWN_ROWS]
    columns = start.tolist() if table.ndim == 1 else {n: c.tolist() for n, c in start.items()}
    labels = start.index.tolist()
    index = "" if labels == list(range(len(labels))) else f", index={shown(labels)}"
    return f"pd.{type(table).__name__}({shown(columns)}{index})"


def pandas_recipes() -> Iterator[Recipe]:
    """Each type, a subclass before its base, with how to take it apart and put it together."""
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

    def extension(dtype: str, *items: Any) -> Any:
        # NumPy's own types would let a few bytes ask for any amount of memory.
        if "dateutil" in dtype or isinstance(kind := pd.api.types.pandas_dtype(dtype), np.dtype):
            raise TypeError("this is no type of pandas")
        return pd.array(list(items), kind)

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
    yield type(pd.NA), lambda it: (), lambda: pd.NA
    yield type(pd.NaT), lambda it: (), lambda: pd.NaT


def _values(column: Any) -> Any:
    return column.to_numpy(copy=True) if isinstance(column.dtype, np.dtype) else column.array
