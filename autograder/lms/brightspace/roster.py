"""Brightspace's grades export."""

import re

from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.roster_file import RosterFile, is_excused
from autograder.model.errors import KitError
from autograder.tables import TableRow

_GRADE_HEADING = re.compile(r"(?P<title>.+?) Points Grade\s*(<.*>)?", re.IGNORECASE | re.DOTALL)
_MAXIMUM = re.compile(r"Max ?Points: ?([^\s>]+)", re.IGNORECASE)
LAST_HEADING = "End-of-Line Indicator"


def recognises(sheet: RosterFile) -> bool:
    headings = sheet.keys
    return bool(headings & {"orgdefinedid", LAST_HEADING.casefold()}) or any(
        _GRADE_HEADING.fullmatch(heading) for heading in headings
    )


def read(sheet: RosterFile) -> Roster:
    column = sheet.grade_column(sheet.titled(_GRADE_HEADING))
    if not (keys := sheet.columns("OrgDefinedId", "Username")):
        raise KitError(
            f"{sheet.label} has neither OrgDefinedId nor Username. Export the grades again, with "
            "Both as the key field."
        )
    rows = sheet.student_rows(keys[0])
    # Either key will do for the import, so one whose leading zeros may be gone stays out of it.
    sent = [key for key in keys if all(row[key] and not row[key].isdecimal() for row in rows)]
    sent = sent if any(row[key].isdecimal() for key in keys for row in rows) and sent else keys
    names, email = sheet.columns("First Name", "Last Name"), sheet.columns("Email")

    def entry(row: TableRow) -> RosterEntry:
        key = keys[-1] if row[keys[-1]].strip("#") else keys[0]
        return RosterEntry(
            sheet.id(row, key),
            row.joined(names),
            row.at(sent),
            row.ids(keys + email),
            excused=is_excused(row[column]),
            grade_cell=row[column],
        )

    maximum = _MAXIMUM.search(sheet.headings[column])
    return Roster(
        "brightspace",
        sheet.distinct((row, entry(row)) for row in rows),
        tuple(key for key in ("OrgDefinedId", "Username") if sheet.column(key) in sent),
        sheet.headings[column],
        sheet.maximum(maximum[1]) if maximum else None,
    )
