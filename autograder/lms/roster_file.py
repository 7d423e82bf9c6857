"""What every LMS's gradebook file has in common: headings, a row per student, a grade column."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.lms import every_lms
from autograder.lms.roster import Roster, RosterEntry
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.text import clipped, some
from autograder.tables import TableFile, TableRow, bare_id, heading_key, number, read_table

_TITLE_ROWS = 10
_SUMMARY = re.compile(r"\b(totals?|sum|average|mean|median)\b:?$", re.IGNORECASE)
_EXCUSED = ("ex", "exempt", "excused")
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class RosterFile:
    """An LMS's gradebook file as a table, with the helpers that each `read_roster` uses."""

    table: TableFile
    headings: list[str]
    rows: list[TableRow]
    """The rows below the headings, without blank ones."""
    assignment: Assignment
    wanted_column: str | None
    """The value of --column."""

    @property
    def label(self) -> str:
        return self.table.label

    @property
    def keys(self) -> set[str]:
        """The headings, in a form that ignores case and spacing."""
        return set(map(heading_key, self.headings))

    def column(self, *names: str) -> int | None:
        """Return the first column that has any of these headings."""
        return min(self.columns(*names), default=None)

    def columns(self, *names: str) -> list[int]:
        """Return the column of each of these headings that the file has, in the order given."""
        keys = [heading_key(heading).replace(" ", "") for heading in self.headings]
        wanted = (heading_key(name).replace(" ", "") for name in names)
        return [keys.index(key) for key in wanted if key in keys]

    def student_rows(self, id_column: int | None) -> list[TableRow]:
        """Return the rows without the remarks and totals that someone added to the table."""
        most_words = max((len(_words(row)) for row in self.rows[:_TITLE_ROWS]), default=0)

        def is_student(row: TableRow) -> bool:
            if not any(row.cells[1:]) and (id_column != 0 or " " in row[0]):
                return False  # A remark, alone in the first cell.
            words = _words(row)
            if not words:
                return bool(row[id_column].strip("#"))
            if len(words) > 1 or words[0] != next(filter(None, row.cells)):
                return True
            # The row is one word and then numbers. That is a total in any language, if students'
            # rows have more words and this one has nothing like an id.
            has_id = re.search(r"[\d@#]", words[0]) or row[id_column].isdecimal()
            return not _SUMMARY.search(words[0]) and bool(has_id or most_words <= 1)

        return list(filter(is_student, self.rows))

    def headings_at(self, columns: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.headings[column] for column in columns)

    def titled(self, pattern: re.Pattern[str]) -> dict[int, re.Match[str]]:
        """Return the columns whose whole heading matches `pattern`, with each match."""
        matches = enumerate(map(pattern.fullmatch, self.headings))
        return {column: match for column, match in matches if match}

    def fault(self, row: TableRow, what: str) -> KitError:
        """Return the error for something wrong in one row."""
        return KitError(f"{self.label}, row {row.number}: {what}")

    def id(self, row: TableRow, column: int | None) -> str:
        """Return the student's id, or raise `KitError` if it is empty or was rounded."""
        cell = bare_id(row[column])
        if _ROUNDED_ID.fullmatch(cell):
            raise self.fault(
                row,
                f"a spreadsheet has rounded the id to {cell}. Export the file again, and use it "
                "without opening it.",
            )
        if not cell:
            raise self.fault(row, "the student's id is empty. Export the file again.")
        return cell

    def maximum(self, cell: str) -> float:
        """Read the LMS's full mark. `1.000` is refused, since it may be 1 or a thousand."""
        place = f"{self.label} gives the maximum grade as {clipped(cell, 40)!r}"
        if _THOUSANDS_OR_DECIMALS.fullmatch(cell):
            raise KitError(f"{place}, which has two readings. Write it with two decimals, or none.")
        if (value := number(cell)) is None or value < 0:
            raise KitError(f"{place}, which is not a number of points. Export the file again.")
        return value

    def grade_column(self, matches: Mapping[int, re.Match[str]]) -> int:
        """Choose among the columns that take grades, by the `title` in each one's heading."""
        titles = {column: match["title"] for column, match in matches.items()}
        wanted = self.wanted_column or self.assignment.name
        keys = {heading_key(wanted), heading_key(self.wanted_column or self.assignment.title)}
        found = [column for column in titles if heading_key(titles[column]) in keys]
        if self.wanted_column:
            # It may also be a whole heading, or the id at the end of one, as in `Quiz (7730)`.
            by_heading_or_id = [
                column
                for column in titles
                if heading_key(wanted) == heading_key(self.headings[column])
                or re.search(rf"[(|]{re.escape(wanted)}\)?$", self.headings[column])
            ]
            found = by_heading_or_id or found
        if len(found) == 1:
            return found[0]
        if not titles:
            raise KitError(
                f"{self.label} has no column for grades. Create the assignment in the LMS, with "
                "points, and export the file again."
            )
        near_first = sorted(titles, key=lambda c: heading_key(wanted) not in heading_key(titles[c]))
        choices = some([f'"{self.headings[column]}"' for column in found or near_first], 20)
        count = "several grade columns" if found else "no grade column"
        raise KitError(
            f'{self.label} has {count} titled "{wanted}". Name one with --column: {choices}. '
            f"{self.table.encoding_note}".strip()
        )

    def distinct(self, entries: Iterable[tuple[TableRow, RosterEntry]]) -> tuple[RosterEntry, ...]:
        """Drop repeated rows, and raise `KitError` if two different rows have one id."""
        seen: dict[str, tuple[TableRow, RosterEntry]] = {}
        for row, entry in entries:
            first, known = seen.setdefault(entry.student, (row, entry))
            if known != entry:
                raise self.fault(
                    row,
                    f"the id {clipped(entry.student, 40)} is also in row {first.number}. If a "
                    "spreadsheet has dropped leading zeros, export the file again.",
                )
        if not seen:
            raise KitError(f"{self.label} lists no students. Export it again, with no filter on.")
        return tuple(entry for _, entry in seen.values())


def _words(row: TableRow) -> list[str]:
    """Return the cells that are neither empty nor numbers."""
    return [cell for cell in row.cells if cell.strip("#-") and number(cell.rstrip("%")) is None]


def is_excused(cell: str) -> bool:
    return cell.casefold() in _EXCUSED


def read_roster(path: Path, assignment: Assignment, column: str | None = None) -> Roster:
    """Read any LMS's gradebook file. `column` names the grade column, if the title does not."""
    table = read_table(path)
    rows = table.filled_rows
    for place, top in enumerate(rows[:_TITLE_ROWS]):
        below = [row for row in rows[place:] if row.cells != top.cells]
        sheet = RosterFile(table, top.cells, below, assignment, column)
        for kind in filter(None, (lms.roster for lms in every_lms())):
            if len(sheet.keys) > 1 and kind.recognises(sheet):
                _refuse_shifted_cells(sheet)
                return replace(kind.read(sheet), table=replace(table, rows=[]))
    raise KitError(
        f"{table.label} {_why_unrecognised(rows[:_TITLE_ROWS])} {table.encoding_note}".strip()
    )


def _refuse_shifted_cells(sheet: RosterFile) -> None:
    for row in sheet.rows:
        if any(row.cells[len(sheet.headings) :]):
            raise sheet.fault(
                row,
                "there are more cells than headings. Export the file again, and use it as it is.",
            )


def _why_unrecognised(rows: Sequence[TableRow]) -> str:
    """Say what an unrecognised file is instead, and what to give in its place."""
    if not rows:
        return "is empty. Export it again."
    cells = {heading_key(cell) for row in rows for cell in row.cells}
    if "last downloaded from this course" in cells or any(c.endswith("(real)") for c in cells):
        return (
            "is Moodle's gradebook export, which has no participant numbers. Give the grading "
            'worksheet: in the assignment, turn on "Offline grading worksheet" under Feedback '
            'types, then choose "Download grading worksheet".'
        )
    choices = ", or ".join(lms.roster.label for lms in every_lms() if lms.roster)
    return (
        f"is not a gradebook file that the kit knows. Give {choices}. "
        "If it is one, leave its columns as they were exported, or export it again in English."
    )
