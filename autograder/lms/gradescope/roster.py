"""Gradescope's file of scores, which lists the class."""

from autograder.files import text_cell
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.roster_file import RosterFile
from autograder.tables import TableRow


def recognises(sheet: RosterFile) -> bool:
    headings = sheet.keys
    return {"sid", "email"} <= headings


def read(sheet: RosterFile) -> Roster:
    ids = sheet.columns("SID", "Email")
    names = sheet.columns("Name") or sheet.columns("First Name", "Last Name")
    score, maximum = sheet.column("Total Score"), sheet.column("Max Points")
    status = sheet.column("Status")

    def entry(row: TableRow) -> RosterEntry:
        return RosterEntry(
            sheet.id(row, ids[0] if row[ids[0]] else ids[1]),
            row.joined(names),
            tuple(map(text_cell, (row.joined(names), *row.ids(ids)))),
            row.ids(ids),
            grade_cell=row[score],
            handed_in=row[status].casefold() != "missing" if row[status] else None,
        )

    cell = next((row[maximum] for row in sheet.rows if row[maximum]), "")
    return Roster(
        "gradescope",
        sheet.distinct((row, entry(row)) for row in sheet.student_rows(ids[0])),
        ("Name", "SID", "Email"),
        "Total Score",
        sheet.maximum(cell) if cell else sheet.assignment.max_score,
    )
