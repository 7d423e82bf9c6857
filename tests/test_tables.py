import csv
import io
import re
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.files import unzipped, zipped
from autograder.model.errors import KitError
from autograder.tables import csv_bytes, loose_id, number, read_table

ROWS = [["name", "id", "mark"], ["Núñez, Zoë", "007", "17,5"], ["a; b", "8", 'two\n"lines"']]


def written(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_any_delimiter_and_encoding(delimiter, encoding):
    table = read_table(written(ROWS, delimiter).encode(encoding))
    assert (table.rows, table.delimiter) == (ROWS, delimiter)


@given(
    st.lists(st.lists(st.text('ab1,;" ').map(str.strip), min_size=3, max_size=3), max_size=8),
    st.sampled_from(",;\t"),
)
def test_cells_never_mislead_about_the_delimiter(rows, delimiter):
    rows = [ROWS[0], *rows]
    assert read_table(written(rows, delimiter).encode()).rows == rows


def test_excels_delimiter_line_and_blank_rows():
    assert read_table(b"sep=;\r\na,b;c\r\n\r\n;\r\n").rows == [["a,b", "c"], [], ["", ""]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"xl/workbook.xml": b""}), "neither a CSV file nor"),
        (b"\xd0\xcf\x11\xe0rest", "neither a CSV file nor"),
        (b'a,b\n1,"cut\n2,3\n', "row 2: a quotation mark"),
    ],
)
def test_what_is_no_table_says_why(content, cause):
    with pytest.raises(KitError, match=cause):
        read_table(content)


def test_cells_are_found_under_their_headings():
    table = read_table(b"Week 3\nStudent,Override_Reason\nada,Ill,stray\nStudent,Override_Reason\n")
    cells = {"student": "ada", "override reason": "Ill", "3": "stray"}
    assert list(table.under_headings("student")) == [(3, cells)]
    with pytest.raises(KitError, match="two columns Adjust"):
        list(read_table(b"student,adjust,Adjust\nada,1,2\n").under_headings("student"))


def test_missing_file(tmp_path):
    with pytest.raises(KitError, match="no file"):
        read_table(tmp_path / "roster.csv")


def test_numbers():
    cells = ["17.5", "17,5", " -2 ", ",5", "1,000.50", "1.000,50", "1 000,50", "５０", "5,0E+01"]
    assert list(map(number, cells)) == [17.5, 17.5, -2, 0.5, 1000.5, 1000.5, 1000.5, 50, 50]
    assert set(map(number, ["", "-", "EX", "nan", "inf", "1e3", "7/20", "85%", "1,2,3"])) == {None}


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Петров, Иван", "Сидорова, Анна"]),
        ("cp1250", ["Dvořák, Jiří", "Wałęsa, Łukasz", "Šťastná, Růžena"]),
        ("cp932", ["山田 太郎", "佐藤 花子", "鈴木 一郎"]),
        ("mac_roman", ["Müller, Jörg", "Lefèvre, Éloïse", "Núñez, Zoë"]),
    ],
)
def test_other_code_pages_are_read_and_named(encoding, names):
    table = read_table(written([["name", "id"], *([n, "7"] for n in names)], ",").encode(encoding))
    assert [row[0] for row in table.rows[1:]] == names
    assert "encoding was guessed" in table.encoding_note


@pytest.mark.parametrize("encoding", ["gbk", "cp850", "koi8-r", "utf-8-sig"])
def test_text_goes_back_as_it_came_whatever_the_guess(encoding):
    content = "name,note\r\nZoë王伟,Петровß\r\n".encode(encoding, "ignore")
    table = read_table(content)
    assert csv_bytes(table.rows, ",", table.code_page) == content


def workbook(rows, formats=()):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cell, number_format in zip(book.active[1], formats, strict=False):
        cell.number_format = number_format
    book.save(content)
    return content.getvalue()


def test_a_workbooks_cells_read_as_they_were_typed():
    times = [date(2026, 11, 2), datetime(2026, 11, 2), datetime(2026, 11, 2, 23, 59, 30)]
    table = read_table(workbook([["Петров ", "007", 4821, 0.1 + 0.2, None, 20.0], [], times]))
    assert table.rows == [
        ["Петров", "007", "4821", "0.3", "", "20"],
        [],
        ["2026-11-02", "2026-11-02 00:00", "2026-11-02 23:59:30"],
    ]
    assert table.encoding_note == ""


def test_a_percentage_in_a_workbook_is_no_plain_number():
    table = read_table(workbook([[0.8, 0.175, 3, None]], ["0%", "0.0%", '0" %"', "0%"]))
    assert table.rows == [["80%", "17.5%", "3", ""]]


@pytest.mark.parametrize(
    ("stored", "value"), [(b"><f>1+2</f><v>3</v>", "3"), (b' t="str"><f>""</f><v></v>', "")]
)
def test_a_formula_needs_its_stored_value(stored, value):
    content = workbook([["mark", "=1+2"]])
    with pytest.raises(KitError, match="cell B1: the file holds a formula there, but not its"):
        read_table(content)
    parts, sheet = unzipped(content), "xl/worksheets/sheet1.xml"
    parts[sheet] = re.sub(rb'(?<=<c r="B1").*?(?=</c>)', stored, parts[sheet])
    assert read_table(zipped(parts)).rows == [["mark", value]]


def test_ids_compare_without_leading_zeros_or_capitals():
    assert list(map(loose_id, ["0042", "000", "Ada", "0a"])) == ["42", "0", "ada", "0a"]


def test_a_huge_workbook_is_refused_unread():
    with pytest.raises(KitError, match="past the limit"):
        read_table(zipped({"xl/workbook.xml": bytes(65 * 2**20)}))
