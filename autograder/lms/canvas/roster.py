"""Canvas's gradebook export."""

import math
import re
from collections.abc import Sequence

from autograder.files import text_cell
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.roster_file import RosterFile, is_excused
from autograder.model.errors import KitError
from autograder.tables import TableRow

_GRADE_HEADING = re.compile(r"(?P<title>.+) \(\d+\)", re.DOTALL)
_BARE_HEADING = re.compile(
    r"(?!(Student|(Last|First)Name|(.+ )?ID|Root Account|Section|.*(Current|Final) \w+)$)"
    r"(?P<title>.+)"
)
_TOTAL = re.compile(r"(Current|Final) (Score|Points|Grade)|Override (Score|Grade)")
TEST_STUDENT = ("studenttest", "teststudent")
_NOT_ASSIGNED = "Canvas shows N/A: the assignment is not theirs, or is anonymous and not yet posted"


def recognises(sheet: RosterFile) -> bool:
    headings = sheet.keys
    return "id" in headings and bool(headings & {"student", "lastname"})


def read(sheet: RosterFile) -> Roster:
    # Canvas exports a column's id with its title, and imports the title alone too.
    column = sheet.grade_column(sheet.titled(_GRADE_HEADING) or sheet.titled(_BARE_HEADING))
    if total := _TOTAL.search(sheet.headings[column]):
        raise KitError(
            f'Canvas drops a column whose title holds "{total[0]}" when it imports grades. '
            "Rename the assignment there, and export the gradebook again."
        )
    user, section = sheet.column("ID"), sheet.column("Section")
    names = sheet.columns("Student") or sheet.columns("FirstName", "LastName")
    public = sheet.columns("SIS User ID", "SIS Login ID", "Integration ID")

    def entry(row: TableRow) -> RosterEntry:
        student, name = sheet.id(row, user), row.joined(names)
        if not student.isdecimal():
            raise sheet.fault(row, "the ID is not a number. Export the gradebook again.")
        return RosterEntry(
            student,
            name,
            (text_cell(name), student, text_cell(row[section])),
            row.ids(public),
            excused=is_excused(row[column]),
            grade_cell=row[column],
            closed=_NOT_ASSIGNED if row[column].upper() == "N/A" else "",
        )

    # Above the students come a row on posting, which has no name, and the row of points, whose
    # name may be translated. Sorting the sheet moves them.
    top = next((row.number for row in sheet.rows if row[user]), math.inf)
    points, students = [], []
    listed = {row.number for row in sheet.student_rows(user)}
    for row in sheet.rows:
        name = row.joined(names)
        if name and not row[user] and (row.number < top or name.casefold() == "points possible"):
            points += [row[column]] if row[column] else []
        elif row[user].isdecimal() or (row.number in listed and (name or row[user])):
            students.append(row)
    return Roster(
        "canvas",
        sheet.distinct((row, entry(row)) for row in students if not _is_test_student(row, names)),
        ("Student", "ID", "Section"),
        sheet.headings[column],
        sheet.maximum(points[0]) if points else None,
    )


def _is_test_student(row: TableRow, names: Sequence[int]) -> bool:
    return re.sub(r"\W", "", row.joined(names)).lower() in TEST_STUDENT
