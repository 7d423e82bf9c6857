"""The file that Blackboard's gradebook gives for working offline."""

import re

from autograder.files import text_cell
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.roster_file import RosterFile, is_excused
from autograder.model.errors import KitError
from autograder.tables import TableRow

GRADE_HEADING = re.compile(
    r"(?P<title>.+?) \[[^\[\]:]+: *(?P<maximum>\d[\d.,]*) *(?P<display>[^\[\]]*)\] *\|\d+",
    re.DOTALL,
)
_NOT_POINTS = ("percentage", "letter", "text", "complete/incomplete")
_NOTES = ("Grading Notes", "Notes Format")
COMMENTS = ("Feedback to Learner", "Feedback Format")


def recognises(sheet: RosterFile) -> bool:
    headings = sheet.keys
    return "username" in headings and (
        "last access" in headings or any(re.search(r"\| ?\d+$", text) for text in headings)
    )


def read(sheet: RosterFile) -> Roster:
    headings = sheet.titled(GRADE_HEADING)
    column = sheet.grade_column(headings)
    if (display := headings[column]["display"]).casefold() in _NOT_POINTS:
        raise KitError(
            f'The column "{headings[column]["title"]}" is shown as {display}, so Blackboard would '
            "not read points as points. Set its Primary Display to Score, and download it again."
        )
    username, names = sheet.column("Username"), sheet.columns("First Name", "Last Name")
    public = sheet.columns("Username", "Student ID", "Email", "Email Address")
    # Notes and feedback come only with a download of one column, and belong to that column.
    following = range(column + 1, column + 5)
    notes = [place for place in sheet.columns(*_NOTES) if place in following]
    comments = [place for place in sheet.columns(*COMMENTS) if place in following]

    def entry(row: TableRow) -> RosterEntry:
        student = sheet.id(row, username)
        return RosterEntry(
            student,
            row.joined(names),
            (*map(text_cell, row.at(names[::-1])), student, *row.at(notes)),
            row.ids(public),
            excused=is_excused(row[column]),
            comment=row.joined(comments[:1]),
            grade_cell=row[column],
            # In any language, words such as `Needs Grading(17.00)` stand for an attempt.
            handed_in=(bool(re.search(r"[^\W\d]", row[column])) and not is_excused(row[column]))
            or None,
        )

    # Blackboard never writes three decimals that are all zero.
    maximum = re.sub(r"[.,]000$", "000", headings[column]["maximum"])
    return Roster(
        "blackboard",
        sheet.distinct((row, entry(row)) for row in sheet.student_rows(username)),
        (*sheet.headings_at(names[::-1]), "Username", *sheet.headings_at(notes)),
        sheet.headings[column],
        sheet.maximum(maximum),
        COMMENTS[0] if comments else "",
    )
