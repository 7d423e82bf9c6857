"""DataFrames and Series reach student code, and come back, as they were."""

import numpy as np
import pytest

from autograder.runner.plain_data import TABLE, Tagged, table_from
from autograder.student.checks import difference

pd = pytest.importorskip("pandas")
DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris", name="day")
FRAME = pd.DataFrame(
    {
        "number": [1.5, np.nan, 3],
        "text": ["a", None, "c"],
        "mixed": [1, "b", (2,)],
        "count": pd.array([1, None, 3], "Int64"),
        "kind": pd.Categorical(["x", "y", "x"], ordered=True),
        "band": pd.cut([1, 5, 9], 2),
        "when": DAYS,
        "naive": pd.to_datetime(["2024-01-01", None, "2024-01-03"]),
        "month": pd.period_range("2024-01", periods=3, freq="M"),
    }
)


@pytest.fixture(scope="module")
def student(load):
    return load("def f(table, change=None): return eval(change or 'table.copy()')")[0].student


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.set_index(["text", "kind"]),
        FRAME[["number", "number"]].set_axis(DAYS),
        FRAME.groupby("kind", observed=True).agg({"number": ["sum", "max"]}),
        FRAME.iloc[:0],
        pd.DataFrame(),
        FRAME["count"],
        FRAME.dtypes,
        FRAME["text"].value_counts(),
        FRAME["when"].dt.date,
        FRAME["when"].dt.time,
        FRAME["naive"].diff(),
        FRAME["naive"].describe(),
        FRAME.iloc[::2],
        pd.Series([np.timedelta64(1, "D"), "a"]),
    ],
)
def test_a_table_crosses_whole(student, table):
    same = pd.testing.assert_frame_equal if table.ndim == 2 else pd.testing.assert_series_equal
    same(student.f(table), table)


@pytest.mark.parametrize(
    ("rows", "column"),
    [
        (10**12, ("int64", [1])),
        (1, ("U9999999", ["a"])),
        (1, ("datetime64[us, dateutil//etc/localtime]", np.array([1]))),
        (4_000_000, ("int64", [1])),
    ],
)
def test_a_few_bytes_cannot_ask_for_much_memory_or_a_file(rows, column):
    index = "RangeIndex", [None], [0, rows, 1], None
    with pytest.raises((TypeError, ValueError), match=r"too many rows|this type|Length mismatch"):
        table_from(Tagged(TABLE, ("", 1, index, "name", [column])))


def test_a_change_in_place_shows_in_the_checks_own_table(student):
    table = FRAME.copy()
    assert student.f(table, "table.pop('number')").sum() == 4.5
    assert table.equals(FRAME.drop(columns="number"))


def test_expect_compares_tables():
    table = pd.DataFrame({"a": [1.0, np.nan]})
    assert difference(table + 1e-12, table) is None
    assert "are different" in difference(table + 1, table)
    assert "should be a DataFrame" in difference([1.0], table)


def test_a_report_writes_a_table_on_one_line(student):
    student.f(pd.DataFrame({"a": [1, 2]}, index=["x", "y"]), "table['a'].reset_index(drop=True)")
    detail = student._session.detail("")
    assert "pd.DataFrame({'a': [1, 2]}, index=['x', 'y'])" in detail.called
    assert detail.returned == "pd.Series([1, 2])"
