"""The class as an LMS's gradebook file lists it, and helpers for reading any such file."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from autograder.lms import every_lms, lms_named
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.submission import IdKind
from autograder.model.text import clipped, first_few
from autograder.tables import IdIndex, TableFile, TableRow, bare_id, heading_key, number, read_table

_MOST_TITLE_ROWS = 10
_TOTAL_LABEL = re.compile(r"\b(totals?|sum|average|mean|median)\b:?$", re.IGNORECASE)
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)  # 1.23E+11
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1.000 is one, or a thousand.
# These are the letters that Unicode does not take apart into a plain one and an accent.
_LOOK_ALIKES = str.maketrans("łđðıħŧø", "lddihto")


@dataclass(frozen=True)
class RosterEntry:
    """One student's row in an LMS's gradebook file."""

    student: str
    name: str
    cells: tuple[str, ...] = ()
    """The cells that the upload copies from this row. `Roster.headings` has their headings."""
    public_ids: tuple[str, ...] = ()
    """The ids that mean something outside the LMS: student number, login, e-mail address."""
    excused: bool = False
    grade_cell: str = ""
    """The grade that the LMS has now: a number on its own scale, or words such as `EX`."""
    comment: str = ""
    """The feedback that the LMS holds already, as HTML."""
    why_closed: str = ""
    """Why the LMS would ignore a mark for this student. Empty if it would take one."""
    group: str = ""
    problem: str = ""
    """Why their work must not be marked yet, such as that it is only a draft."""
    handed_in: bool | None = None
    """Whether the LMS has work of theirs. None where the file does not say."""
    submitted_at: datetime | None = None
    extension: datetime | None = None
    """The due date that the LMS has granted this student."""

    @property
    def grade(self) -> float | None:
        return number(self.grade_cell)

    @property
    def takes_zero(self) -> bool:
        """Whether a 0 for missing work is safe: the LMS shows no work, and no grade above 0."""
        return not self.handed_in and (self.grade_cell in ("", "-") or self.grade == 0)


@dataclass(frozen=True)
class Roster:
    """A class list, with the headings and the layout that its upload has to copy."""

    lms: str
    entries: tuple[RosterEntry, ...]
    headings: tuple[str, ...] = ()
    grade_heading: str = ""
    maximum: float | None = None
    """The LMS's full mark. None where the file gives none."""
    comment_heading: str = ""
    due_date_doubt: str = ""
    """A warning for staff, if the LMS's due date seems to be later than the policy's, or unset."""
    last_step: str = ""
    """A step for staff to take after the upload, such as releasing Moodle's grades."""
    table: TableFile = field(default_factory=lambda: TableFile("", []))
    """The file's encoding and separator. Its rows are not kept."""

    def find(self, student: str) -> RosterEntry | None:
        """Return the one student with this LMS id, if there is one. Leading zeros may differ."""
        found = self.matches(IdKind.LMS, student)
        return found[0] if len(found) == 1 else None

    def matches(self, kind: IdKind, *ids: str) -> list[RosterEntry]:
        """Return the students who have any of `ids`. Only their ids of this `kind` count."""
        found = [entry for some_id in ids for entry in self._indexes[kind].find(some_id)]
        return list(dict.fromkeys(found))

    def with_zeros_of(self, students: Iterable[str]) -> "Roster":
        """Put back leading zeros that a spreadsheet took: `42` is `0042` if `students` has that."""
        numbers = {student for student in students if student.isdecimal()}
        full_ids = {}
        for full_id in sorted(numbers):
            entry = self.find(full_id)
            if entry and entry.student not in numbers and len(full_id) > len(entry.student):
                full_ids[entry.student] = full_id
        if not full_ids or lms_named(self.lms).has_serial_ids:
            return self
        # If the download's ids are all equally long, pad the other students' ids to that length.
        widths = set(map(len, numbers))
        width = widths.pop() if len(widths) == 1 else 0
        entries = []
        for entry in self.entries:
            old = entry.student
            new = full_ids.get(old, old.zfill(width)) if old.isdecimal() else old
            cells = tuple(new if cell == old else cell for cell in entry.cells)
            entries.append(replace(entry, student=new, cells=cells))
        return replace(self, entries=tuple(entries))

    @cached_property
    def _indexes(self) -> dict[IdKind, IdIndex[RosterEntry]]:
        own = [(entry.student, entry) for entry in self.entries]
        public = [(known, entry) for entry in self.entries for known in entry.public_ids]
        pairs = {IdKind.LMS: own, IdKind.PUBLIC: public, IdKind.ANY: own + public}
        return {kind: IdIndex(pairs[kind]) for kind in pairs}


@dataclass(frozen=True)
class RosterFile:
    """An LMS's gradebook file as a table, with the helpers that each LMS's `read_roster` uses."""

    label: str
    headings: list[str]
    rows: list[TableRow]
    """The rows below the headings, without blank ones."""
    assignment: Assignment
    wanted_column: str | None
    """The value of --column."""

    def columns(self, *names: str) -> list[int]:
        """Return the column of each of these headings that the file has, in the order given."""
        keys = [heading_key(heading).replace(" ", "") for heading in self.headings]
        wanted = [heading_key(name).replace(" ", "") for name in names]
        return [keys.index(key) for key in wanted if key in keys]

    def column(self, name: str) -> int | None:
        return min(self.columns(name), default=None)

    def headings_at(self, columns: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.headings[column] for column in columns)

    def titles(self, pattern: re.Pattern[str]) -> dict[int, str]:
        """Return the pattern's named group `title`, for each column whose heading matches."""
        matches = enumerate(map(pattern.fullmatch, self.headings))
        return {column: match["title"] for column, match in matches if match}

    def grade_column(self, titles: Mapping[int, str]) -> int:
        """Choose the column in `titles` that --column names, or else the assignment's own."""
        wanted = self.wanted_column or self.assignment.name
        keys = {heading_key(wanted), heading_key(self.wanted_column or self.assignment.title)}
        found = [column for column in titles if heading_key(titles[column]) in keys]
        if self.wanted_column:
            # The option may also be a whole heading, or the id at its end, as in `Quiz (7730)`.
            endings = (f"({wanted})", f"|{wanted}")
            found += [
                column
                for column in titles.keys() - found
                if heading_key(self.headings[column]) in keys
                or self.headings[column].endswith(endings)
            ]
        if len(found) == 1:
            return found[0]
        if not titles:
            raise KitError(
                f"{self.label} has no column for grades. Create the assignment in the LMS, with "
                "points, and export the file again."
            )
        # The message lists only so many columns, so those with a similar title go first.
        alike = [column for column in titles if heading_key(wanted) in heading_key(titles[column])]
        listed = found or alike + [column for column in titles if column not in alike]
        choices = first_few([f'"{heading}"' for heading in self.headings_at(listed)], 20)
        count = "several grade columns" if found else "no grade column"
        raise KitError(
            f'{self.label} has {count} titled "{wanted}". Name one with --column: {choices}.'
        )

    def student_rows(self, id_column: int | None) -> list[TableRow]:
        """Return the rows without the remarks and totals that someone added to the table."""
        has_names = any(len(_text_cells(row)) > 1 for row in self.rows[:_MOST_TITLE_ROWS])
        return [row for row in self.rows if _is_student(row, id_column, has_names)]

    def student_id(self, row: TableRow, column: int | None) -> str:
        """Return the student's id, or raise `KitError` if it is empty or was rounded."""
        student = bare_id(row[column])
        if not student:
            raise self.fault(row, "the student's id is empty")
        if _ROUNDED_ID.fullmatch(student):
            raise self.fault(row, f"a spreadsheet has rounded the id to {student}")
        return student

    def maximum(self, cell: str) -> float:
        """Read the LMS's full mark. `1.000` is refused, since it may be 1 or a thousand."""
        place = f"{self.label} gives the maximum grade as {clipped(cell, 40)!r}"
        if _AMBIGUOUS_NUMBER.fullmatch(cell):
            raise KitError(f"{place}, which has two readings. Write it with two decimals, or none.")
        if (value := number(cell)) is None or value < 0:
            raise KitError(f"{place}, which is not a number of points. Export the file again.")
        return value

    def entries(
        self, rows: Iterable[TableRow], read_row: Callable[[TableRow], RosterEntry]
    ) -> tuple[RosterEntry, ...]:
        """Read each student's row. Drop repeats, and refuse two different rows with one id."""
        seen: dict[str, tuple[int, RosterEntry]] = {}
        for row in rows:
            entry = read_row(row)
            first_row, first = seen.setdefault(entry.student, (row.number, entry))
            if first != entry:
                student = clipped(entry.student, 40)
                raise self.fault(row, f"the id {student} is also in row {first_row}")
        if not seen:
            raise KitError(f"{self.label} lists no students. Export it again, with no filter on.")
        return tuple(entry for _, entry in seen.values())

    def fault(self, row: TableRow, cause: str) -> KitError:
        """Return the error for something wrong in one row."""
        return KitError(
            f"{self.label}, row {row.number}: {cause}. Export the file again, and use it without "
            "opening it in a spreadsheet."
        )


def read_roster(path: Path, assignment: Assignment, column: str | None = None) -> Roster:
    """Read any LMS's gradebook file. `column` names the grade column, if the title does not."""
    table = read_table(path)
    rows = table.filled_rows
    formats = [lms.roster for lms in every_lms() if lms.roster]
    # Someone may have put a title above the table, so try each of the first rows as the headings.
    for place, top in enumerate(rows[:_MOST_TITLE_ROWS]):
        below = [row for row in rows[place:] if row.cells != top.cells]
        sheet = RosterFile(table.label, top.cells, below, assignment, column)
        for kind in formats:
            if len(set(top.cells)) > 1 and kind.recognises(sheet):
                for row in below:
                    if any(row.cells[len(top.cells) :]):
                        raise sheet.fault(row, "there are more cells than headings")
                return replace(kind.read(sheet), table=replace(table, rows=[]))
    cause = _why_unrecognised(rows[:_MOST_TITLE_ROWS], [kind.label for kind in formats])
    raise KitError(f"{table.label} {cause} {table.encoding_note}".strip())


def is_excused(cell: str) -> bool:
    return cell.casefold() in ("ex", "exempt", "excused")


def name_words(name: str) -> frozenset[str]:
    """Return the words of a name, without order, case, accents or punctuation."""
    # For a letter that its code page lacks, a spreadsheet puts a look-alike or a question mark.
    plain = unicodedata.normalize("NFKD", name).casefold().translate(_LOOK_ALIKES)
    words = [re.sub(r"\W", "", word) for word in re.split(r"[\s_,-]", plain) if "?" not in word]
    return frozenset(words) - {""}


def _is_student(row: TableRow, id_column: int | None, others_have_names: bool) -> bool:
    """Whether the row is a student's, and not a remark or a total that someone added."""
    words = _text_cells(row)
    if not any(row.cells[1:]) and (id_column != 0 or " " in row[0]):
        return False  # This is a remark, alone in the first cell.
    if not words:
        return bool(row[id_column].strip("#"))
    if len(words) > 1 or words[0] != next(filter(None, row.cells)):
        return True
    # This row is one cell of text and then numbers, as in `Moyenne, 14, 12`. In any language, it is
    # a total if the other rows have names and this one has nothing like an id.
    has_id = re.search(r"[\d@#]", words[0]) or row[id_column].isdecimal()
    return not _TOTAL_LABEL.search(words[0]) and bool(has_id or not others_have_names)


def _text_cells(row: TableRow) -> list[str]:
    """Return the cells that are neither empty nor numbers."""
    return [cell for cell in row.cells if cell.strip("#-") and number(cell.rstrip("%")) is None]


def _why_unrecognised(rows: Sequence[TableRow], known_files: Sequence[str]) -> str:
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
    return (
        f"is not a gradebook file that the kit knows. Give {', or '.join(known_files)}. "
        "If it is one, leave its columns as they were exported, or export it again in English."
    )
