"""DataFrames and Series as plain data. pandas is imported only once one of them turns up.

A table becomes its labels and its columns, and a column becomes its type's name and its values.
These may come from student code, so every size is checked before any memory is taken.
"""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any

import numpy as np

from autograder.runner.plain_data import ARRAY_TYPES, MAX_BYTES, Tagged, map_items, plain
from autograder.runner.values import shown

TABLE = "table"
# This is one more than `shown` writes, so that a longer table ends in dots.
_SHOWN_ROWS = 25


def table_as_data(table: Any) -> Tagged:
    """Take a table apart. Raises TypeError if it holds objects that are not plain data."""
    if table.ndim == 1:
        headings, columns = table.name, [table]
    else:
        headings, columns = _index_as_data(table.columns), [column for _, column in table.items()]
    parts = table.ndim, _index_as_data(table.index), headings, [*map(_column_as_data, columns)]
    return Tagged(TABLE, (_as_python(table), *plain(parts, _cell_as_data)))


def table_from(data: Tagged) -> Any:
    """Rebuild what `table_as_data` took apart. Data of another form can raise any Exception."""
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


def _as_python(table: Any) -> str:
    """Write a table on one line for a report, as the Python that makes it."""
    start = table.iloc[:_SHOWN_ROWS]
    columns = start.tolist() if table.ndim == 1 else {n: c.tolist() for n, c in start.items()}
    labels = start.index.tolist()
    index = "" if labels == list(range(len(labels))) else f", index={shown(labels)}"
    return f"pd.{type(table).__name__}({shown(columns)}{index})"


def _index_as_data(index: Any) -> tuple[Any, ...]:
    kind = type(index).__name__
    if kind == "RangeIndex":
        return kind, list(index.names), [index.start, index.stop, index.step], None
    levels = [_column_as_data(index.get_level_values(i)) for i in range(index.nlevels)]
    return kind, list(index.names), levels, index.freqstr if index.dtype.kind in "Mm" else None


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
    if dtype.kind in "Mm" and hasattr(values, "asi8"):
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
    return column.astype(dtype) if _dtype_from(dtype).kind in "Mm" else column


def _dtype_from(name: str) -> Any:
    import pandas as pd

    # A dateutil zone is read from any file, and a type such as "U9999999" takes any memory.
    dtype = None if "dateutil" in name else pd.api.types.pandas_dtype(name)
    if dtype is None or (isinstance(dtype, np.dtype) and dtype.char not in f"{ARRAY_TYPES}OMm"):
        raise TypeError("a table cannot have this type")
    return dtype


def _cell_as_data(cell: Any) -> Tagged:
    for tag, (kind, take_apart, _) in _cell_recipes().items():
        if isinstance(cell, kind):
            return Tagged(tag, plain(take_apart(cell), _cell_as_data))
    raise TypeError(f"a {type(cell).__name__} is not plain data")


def _cell_from(cell: Any) -> Any:
    if not isinstance(cell, Tagged):
        return cell
    _, _, rebuild = _cell_recipes()[cell.tag]
    return rebuild(*map_items(cell.parts, _cell_from))


@cache
def _cell_recipes() -> dict[str, tuple[Any, Callable[[Any], Any], Callable[..., Any]]]:
    """Give each other type of cell a function that takes one apart, and one that rebuilds it."""
    import pandas as pd

    def text(cell: Any) -> tuple[str]:
        return (str(cell),)

    return {
        "NA": (type(pd.NA), text, lambda _: pd.NA),
        "Timestamp": (pd.Timestamp | type(pd.NaT) | np.datetime64, text, pd.Timestamp),
        "Timedelta": (timedelta, text, pd.Timedelta),
        "Period": (pd.Period, lambda cell: (str(cell), cell.freqstr), pd.Period),
        "Interval": (pd.Interval, lambda cell: (cell.left, cell.right, cell.closed), pd.Interval),
        "datetime": (datetime, text, datetime.fromisoformat),
        "date": (date, text, date.fromisoformat),
        "time": (time, text, time.fromisoformat),
        "dtype": (np.dtype | pd.api.extensions.ExtensionDtype, text, _dtype_from),
    }
