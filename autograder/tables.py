"""Reads a CSV or .xlsx table, as an LMS wrote it or as a spreadsheet in any locale saved it."""

import codecs
import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from autograder.intake import kinds
from autograder.intake.archive import storable_name
from autograder.intake.limits import FILE_BYTES, MIB
from autograder.intake.text import encoding_of
from autograder.model.errors import KitError

T = TypeVar("T")

_MAX_WORKBOOK_CELLS = 5_000_000
_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 50
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# A first line such as `sep=;` tells Excel the delimiter.
_EXCEL_DELIMITER = re.compile(rf'"?sep=([{_DELIMITERS}])"?[{_DELIMITERS}]*(?=[\r\n])')
_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]{1,15}[.,]?|[0-9]{0,15}[.,][0-9]+)(E[-+]0[0-9])?")
# A number with separators between its thousands, such as `1.000,5` or `1 000.5`.
_GROUPED_NUMBER = re.compile(
    r"[-+]?[0-9]{1,3}(?P<group>[.,'’\s])[0-9]{3}((?P=group)[0-9]{3}){0,3}"
    r"((?!(?P=group))[.,][0-9]+)?"
)


@dataclass(frozen=True)
class TableRow:
    """A row's number in a spreadsheet, and its cells. `row[None]` and missing cells are ""."""

    number: int
    cells: list[str]

    def __getitem__(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def at(self, columns: Iterable[int]) -> tuple[str, ...]:
        return tuple(self[column] for column in columns)

    def joined(self, columns: Iterable[int]) -> str:
        return " ".join(filter(None, self.at(columns)))

    def ids(self, columns: Iterable[int]) -> tuple[str, ...]:
        return tuple(map(bare_id, self.at(columns)))


@dataclass(frozen=True)
class TableFile:
    """The cells of a CSV file or of a workbook's first sheet, and how the file was written."""

    label: str
    rows: list[list[str]]
    """Blank rows are kept, so `rows[0]` is a spreadsheet's row 1. Each cell is stripped."""
    delimiter: str = ","
    byte_order_mark: bytes = b""
    code_page: str = ""
    """The guessed encoding, such as cp1252. It is empty for UTF-8 and UTF-16."""

    @property
    def filled_rows(self) -> list[TableRow]:
        return [TableRow(number, cells) for number, cells in enumerate(self.rows, 1) if any(cells)]

    @property
    def encoding_note(self) -> str:
        """A note that the encoding was guessed. It is empty for a Unicode file."""
        if not self.code_page:
            return ""
        return (
            f"{self.label} is not in UTF-8, so its encoding was guessed: {self.code_page}. If "
            "names or notes look wrong, save it as CSV UTF-8 or .xlsx."
        )

    def under_headings(self, *needed: str) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield the number and the cells of each filled row below the row with these headings.

        Each cell's key is the `heading_key` of its heading, or else its column's number.
        """
        rows = iter(self.filled_rows)
        top = next((row for row in rows if set(needed) <= set(map(heading_key, row.cells))), None)
        if top is None:
            titles = " and ".join(f"`{heading}`" for heading in needed)
            raise KitError(f"{self.label} has no row of headings with {titles}. Put that row back.")
        headings = {column: heading_key(title) for column, title in enumerate(top.cells)}
        for row in rows:  # The iterator goes on below the headings.
            if row.cells == top.cells:
                continue
            cells: dict[str, str] = {}
            for column in range(max(len(row.cells), len(headings))):
                heading = headings.get(column) or str(column + 1)
                if cells.setdefault(heading, row[column]) != row[column]:
                    raise KitError(f"{self.label} has two columns {top[column]}. Delete one.")
            yield row.number, cells


def read_table(source: Path | bytes, label: str = "The table") -> TableFile:
    """Read a table's cells as text, or raise `KitError`. `label` names a `source` that is bytes."""
    if isinstance(source, Path):
        label = storable_name(str(source))
        source = _content(source, label)
    if kinds.is_zip(source):
        try:
            with warnings.catch_warnings(action="ignore"):
                return TableFile(label, _workbook_rows(source, label))
        except KitError:
            raise
        except Exception:  # openpyxl lets through whatever its zip and XML readers raise.
            raise _not_a_table(label) from None
    encoding = encoding_of(source)
    text = source.decode(encoding, "replace").lstrip("\ufeff")
    if kinds.kind_by_content(source) or "\0" in text:
        raise _not_a_table(label)
    # One cell can hold a student's whole online text.
    csv.field_size_limit(FILE_BYTES)
    if named := _EXCEL_DELIMITER.match(text):
        delimiter, text = named[1], text[named.end() :].lstrip("\r\n")
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _delimiter_score(text, candidate))
    rows: list[list[str]] = []
    lines = (line.rstrip(" ") for line in io.StringIO(text, newline=""))
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            rows.append([cell.strip() for cell in row])
    except csv.Error:
        raise KitError(
            f"{label}, row {len(rows) + 1}: a quotation mark is out of place, or the file is cut "
            "short. Correct it, or get the file again."
        ) from None
    mark = next(filter(source.startswith, _BYTE_ORDER_MARKS), b"")
    is_unicode = codecs.lookup(encoding).name.startswith(("utf", "ascii"))
    return TableFile(label, rows, delimiter, mark, "" if is_unicode else encoding)


def number(cell: str) -> float | None:
    """Read `17.5`, `17,5` or `1.000,00`. A lone comma or point is always the decimal mark."""
    cell = unicodedata.normalize("NFKC", cell).strip()
    if not _PLAIN_NUMBER.fullmatch(cell):
        grouped = _GROUPED_NUMBER.fullmatch(cell)
        if not grouped:
            return None
        cell = cell.replace(grouped["group"], "")
    return float(cell.replace(",", "."))


def bare_id(cell: str) -> str:
    """Strip what spreadsheets put around an id: `#42`, `'42`, `="42"` and `42.00` are all `42`."""
    cell = cell.removeprefix("#").removeprefix("'")
    if cell.startswith('="'):
        cell = cell[1:].strip('"')
    whole = re.fullmatch(r"(\d+)[.,]0{1,2}", cell)
    return whole[1] if whole else cell


def loose_id(student: str) -> str:
    """Return the form in which ids are compared, so that `0042` equals `42` and `Ada` equals `ada`.

    A spreadsheet drops the leading zeros of a number, and a file system may change the capitals.
    """
    student = unicodedata.normalize("NFC", student).strip().casefold()
    if student.isdecimal():
        return student.lstrip("0") or "0"
    return student


class IdIndex(Generic[T]):
    """Looks values up by id. The exact spelling is tried first, and then `loose_id`."""

    def __init__(self, pairs: Iterable[tuple[str, T]]) -> None:
        self._exact: dict[str, list[T]] = {}
        for known_id, value in pairs:
            if known_id:
                self._exact.setdefault(known_id, []).append(value)

    @cached_property
    def _loose(self) -> dict[str, list[T]]:
        loose: dict[str, list[T]] = {}
        for known_id, values in self._exact.items():
            loose.setdefault(loose_id(known_id), []).extend(values)
        return loose

    def find(self, wanted: str) -> list[T]:
        """Return the values that have this id, without repeats."""
        found = self._exact.get(wanted) or self._loose.get(loose_id(wanted), [])
        return list(dict.fromkeys(found))


def heading_key(heading: str) -> str:
    """Return the form in which headings are compared: `Override_Reason` is `override reason`."""
    return " ".join(unicodedata.normalize("NFKC", heading).casefold().replace("_", " ").split())


def csv_bytes(rows: Iterable[Sequence[object]], delimiter: str = ",", code_page: str = "") -> bytes:
    """Return a CSV file, in `code_page` if that can spell all the text and otherwise in UTF-8."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    with suppress(UnicodeEncodeError):
        if code_page:
            return text.getvalue().encode(code_page)
    # Without its byte order mark, Excel would garble the accents.
    return text.getvalue().encode("utf-8-sig")


def _workbook_rows(content: bytes, label: str) -> list[list[str]]:
    too_large = KitError(
        f"{label} is past the limit of {FILE_BYTES // MIB} MiB unpacked, or of "
        f"{_MAX_WORKBOOK_CELLS:,} cells. Save the one sheet as CSV UTF-8."
    )
    entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
    if sum(entry.file_size for entry in entries) > FILE_BYTES:
        raise too_large
    rows, cells = [], 0
    values, formulas = _first_sheet(content, formulas=False), _first_sheet(content, formulas=True)
    for row, with_formulas in zip(values, formulas, strict=True):
        cells += len(row) + 1
        if cells > _MAX_WORKBOOK_CELLS:
            raise too_large
        for cell, typed in zip(row, with_formulas, strict=True):
            # Type "f" is a formula. A formula that gave empty text has value None and type "str".
            if typed.data_type == "f" and cell.value is None and cell.data_type != "str":
                raise KitError(
                    f"{label}, cell {cell.coordinate}: the file holds a formula there, but not its "
                    "value. Open the file in a spreadsheet and save it, or type the value."
                )
        rows.append(list(map(_as_typed, row)))
    return rows


def _first_sheet(content: bytes, formulas: bool) -> Iterator[Sequence[Any]]:
    """Return the first visible sheet's rows, with either its formulas or their stored values."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=not formulas)
    sheet = next(sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    sheet.reset_dimensions()  # Some programs store the wrong size.
    return iter(sheet.iter_rows())


def _as_typed(cell: Any) -> str:
    """Return a workbook's cell as someone would type it into a CSV file."""
    value = cell.value
    if value is None:
        return ""
    # Quoted, escaped and bracketed parts of a format are only decoration, as in `0" hours"`.
    number_format = re.sub(r'"[^"]*"|\\.|\[[^]]*\]', "", cell.number_format).lower()
    if isinstance(value, datetime):
        # A date is stored as its midnight, so only the format tells a typed 00:00 from no time.
        if value.time() == time(0) and "h" not in number_format:
            return value.date().isoformat()
        return value.isoformat(" ", "seconds" if value.second else "minutes")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    # A spreadsheet keeps 15 digits, so a longer id is spelt as rounded: `1.23456789012346E+17`.
    return f"{value * 100:.15G}%" if "%" in number_format else f"{value:.15G}"


def _not_a_table(label: str) -> KitError:
    return KitError(
        f"{label} is neither a CSV file nor an .xlsx workbook, or is damaged. Give the file as "
        "the LMS exported it, or save the sheet as CSV UTF-8."
    )


def _content(path: Path, label: str) -> bytes:
    if not path.is_file():
        raise KitError(f"There is no file {label}. Check the path.")
    if path.stat().st_size > FILE_BYTES:
        raise KitError(
            f"{label} is past the limit of {FILE_BYTES // MIB} MiB. Export fewer columns."
        )
    return path.read_bytes()


def _delimiter_score(text: str, delimiter: str) -> tuple[int, int, int]:
    """Score a possible delimiter. The true one splits every row, and into equally many cells."""
    reader = csv.reader(io.StringIO(text[:MIB], newline=""), delimiter=delimiter)
    widths = [len(row) for row in islice(reader, _SAMPLE_ROWS) if len(row) > 1]
    return len(widths), max(Counter(widths).values(), default=0), max(widths, default=0)
