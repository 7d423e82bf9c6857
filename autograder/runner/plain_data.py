"""Plain data: the only thing that passes between a check and student code.

Plain data is numbers, text, numeric arrays and built-in collections of those. Both sides see only
copies, so a check behaves the same at home and when graded, and no student object can fake `==`.
"""

import hashlib
import sys
from array import array
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from autograder.runner.values import shown

MAX_DEPTH = 32
MAX_ITEMS = 200_000
MAX_BYTES = 32 * 2**20
ARRAY_TYPES = "?bBhHiIlLqQefdgFDG"
"""The `dtype.char` of each type of array that is plain data: booleans and numbers."""
TABLE = "table"
"""The `Tagged.tag` of a DataFrame or a Series. pandas is imported only when one is used."""
# This is one more row than `shown` writes, so that a longer table ends in "...".
_SHOWN_ROWS = 25
_LARGEST_ARRAY_AS_LIST = 10_000
_COLLECTIONS = (list, tuple, deque, range, array, dict, set, frozenset)
_TIME_KINDS = "Mm"
_MAX_INT_BITS = 4096
_DIGEST_DECIMALS = 7


@dataclass(frozen=True)
class Handle:
    """Refers to an object that is not plain data, and so stays in the sandbox."""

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


def plain(value: Any, convert_other: Callable[[Any], Any]) -> Any:
    """Copy `value` as plain data. Each part that is not plain goes through `convert_other`."""
    item_count = byte_count = 0

    def copy(part: Any, depth: int) -> Any:
        nonlocal item_count, byte_count
        kind = type(part)
        if kind is float or kind is bool or part is None or (kind is int and abs(part) < 2**63):
            return part
        if isinstance(part, np.ndarray):
            # An empty array can still have a huge shape, such as (10**12, 0).
            byte_count += max(part.nbytes, *part.shape, 0)
        elif isinstance(part, (str, bytes)):
            byte_count += len(part)
        elif isinstance(part, _COLLECTIONS):
            item_count += len(part)
        if item_count > MAX_ITEMS or byte_count > MAX_BYTES or depth > MAX_DEPTH:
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
        return _scalar(part, convert_other)

    return copy(value, 0)


def _scalar(value: Any, convert_other: Callable[[Any], Any]) -> Any:
    """Turn a value such as `np.float32(1)` or `Fraction(1, 2)` into Python's own type."""
    if isinstance(value, np.bool_):
        return bool(value)
    # A `timedelta64` is an `Integral`, so it would otherwise become an int below.
    if isinstance(value, np.timedelta64):
        return convert_other(value)
    if isinstance(value, Integral):
        if int(value).bit_length() > _MAX_INT_BITS:
            raise TooLarge("the number has too many digits")
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, complex | np.complexfloating):
        return complex(value)
    if isinstance(value, str):
        # For a subclass, `str(value)` would call the student's own `__str__`.
        return "".join(value)
    return convert_other(value)


def map_items(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Copy nested lists, tuples and dicts, calling `convert` on items other than int and float."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([map_items(item, convert) for item in value])
    if kind is dict:
        return {key: map_items(item, convert) for key, item in value.items()}
    return value if kind is float or kind is int else convert(value)


def copy_back(original: Any, changed: Any, before_changing: Callable[[Any], None]) -> Any:
    """Update a check's `original` argument to match the copy that the student's code `changed`.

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
        # Resizing the array would leave the check's views of it pointing at freed memory.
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
    """Return the one form that equal values share. Adding 0.0 below turns -0.0 into 0.0."""
    if isinstance(value, np.ndarray) and max(value.size, *value.shape, 0) > _LARGEST_ARRAY_AS_LIST:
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


def table_as_data(table: Any) -> Tagged:
    """Take a table apart, into its labels and each column's type and values.

    Raises TypeError if it holds objects that are not plain data.
    """
    if table.ndim == 1:
        headings, columns = table.name, [table]
    else:
        headings, columns = _index_as_data(table.columns), [column for _, column in table.items()]
    parts = table.ndim, _index_as_data(table.index), headings, [*map(_column_as_data, columns)]
    return Tagged(TABLE, (_table_as_python(table), *plain(parts, _cell_as_data)))


def table_from(data: Tagged) -> Any:
    """Rebuild what `table_as_data` took apart. Data of another form can raise any Exception.

    The data may come from student code, so every size is checked before any memory is taken.
    """
    import pandas as pd

    _, dimensions, labels, headings, values = map_items(data.parts, _cell_from)
    index = _index_from(*labels)
    rows = pd.RangeIndex(len(index))
    columns = [_column_from(*column).set_axis(rows) for column in values]
    if dimensions == 1:
        return columns[0].set_axis(index).rename(headings)
    frame = pd.DataFrame(dict(enumerate(columns)), rows)
    frame.index, frame.columns = index, _index_from(*headings)
    return frame


def _table_as_python(table: Any) -> str:
    """Write a table on one line for a report, as the Python that makes it."""
    start = table.iloc[:_SHOWN_ROWS]
    if table.ndim == 1:
        columns = start.tolist()
    else:
        columns = {name: column.tolist() for name, column in start.items()}
    labels = start.index.tolist()
    index = "" if labels == list(range(len(labels))) else f", index={shown(labels)}"
    return f"pd.{type(table).__name__}({shown(columns)}{index})"


def _index_as_data(index: Any) -> tuple[Any, ...]:
    """Take a pandas index apart, into the arguments of `_index_from`."""
    kind = type(index).__name__
    if kind == "RangeIndex":
        return kind, list(index.names), [index.start, index.stop, index.step], None
    levels = [_column_as_data(index.get_level_values(i)) for i in range(index.nlevels)]
    frequency = index.freqstr if index.dtype.kind in _TIME_KINDS else None
    return kind, list(index.names), levels, frequency


def _index_from(kind: str, names: list[Any], parts: list[Any], frequency: str | None) -> Any:
    import pandas as pd

    if kind == "RangeIndex":
        if len(range(*parts)) > MAX_BYTES // 8:
            raise ValueError("the table has too many rows")
        return pd.RangeIndex(*parts, name=names[0])
    levels = [_column_from(*level) for level in parts]
    if kind == "MultiIndex":
        return pd.MultiIndex.from_arrays(levels, names=names)
    index = pd.Index(levels[0], levels[0].dtype, name=names[0], tupleize_cols=False)
    return type(index)(index, freq=frequency) if frequency else index


def _column_as_data(column: Any) -> tuple[str, Any]:
    dtype, values = column.dtype, column.array
    if dtype.name == "category":
        return "category", (values.codes, _index_as_data(dtype.categories), dtype.ordered)
    if dtype.kind in _TIME_KINDS and hasattr(values, "asi8"):
        # Times travel as the whole numbers in which pandas keeps them.
        return str(dtype), values.asi8
    return str(dtype), column.to_numpy() if isinstance(dtype, np.dtype) else list(column)


def _column_from(dtype: str, values: Any) -> Any:
    import pandas as pd

    if dtype == "category":
        codes, categories, is_ordered = values
        return pd.Series(pd.Categorical.from_codes(codes, _index_from(*categories), is_ordered))
    if type(values) is list:
        return pd.Series(values, dtype=_dtype_from(dtype))
    column = pd.Series(values, copy=True)
    return column.astype(dtype) if _dtype_from(dtype).kind in _TIME_KINDS else column


def _dtype_from(name: str) -> Any:
    import pandas as pd

    # Refuse a dateutil time zone, which can name any file, and huge types such as "U9999999".
    dtype = None if "dateutil" in name else pd.api.types.pandas_dtype(name)
    if dtype is None or (isinstance(dtype, np.dtype) and dtype.char not in f"{ARRAY_TYPES}OMm"):
        raise TypeError("a table cannot have this type")
    return dtype


def _cell_as_data(cell: Any) -> Tagged:
    for tag, (kind, take_apart, _) in _cell_converters().items():
        if isinstance(cell, kind):
            return Tagged(tag, plain(take_apart(cell), _cell_as_data))
    raise TypeError(f"a {type(cell).__name__} is not plain data")


def _cell_from(cell: Any) -> Any:
    if not isinstance(cell, Tagged):
        return cell
    _, _, rebuild = _cell_converters()[cell.tag]
    return rebuild(*map_items(cell.parts, _cell_from))


@cache
def _cell_converters() -> dict[str, tuple[Any, Callable[[Any], Any], Callable[..., Any]]]:
    """For each tag, return the cell's type, and functions to take it apart and to rebuild it."""
    import pandas as pd

    def text(cell: Any) -> tuple[str]:
        return (str(cell),)

    return {
        "NA": (type(pd.NA), text, lambda _: pd.NA),
        "Timestamp": (pd.Timestamp | type(pd.NaT) | np.datetime64, text, pd.Timestamp),
        "Timedelta": (timedelta | np.timedelta64, text, pd.Timedelta),
        "Period": (pd.Period, lambda cell: (str(cell), cell.freqstr), pd.Period),
        "Interval": (pd.Interval, lambda cell: (cell.left, cell.right, cell.closed), pd.Interval),
        "datetime": (datetime, text, datetime.fromisoformat),
        "date": (date, text, date.fromisoformat),
        "time": (time, text, time.fromisoformat),
        "dtype": (np.dtype | pd.api.extensions.ExtensionDtype, text, _dtype_from),
    }
