"""Reads Canvas's gradebook export, and writes the grades and feedback that go back as files."""

import json
import math
import re
from collections.abc import Iterator, Sequence

from autograder.files import text_cell, zipped
from autograder.intake import kinds
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.roster_file import RosterFile, is_excused
from autograder.lms.upload import Upload, UploadRow, named, staff_comments
from autograder.model.errors import KitError
from autograder.model.text import some
from autograder.reports.plain import feedback_text
from autograder.tables import TableRow

_GRADE_HEADING = re.compile(r"(?P<title>.+) \(\d+\)", re.DOTALL)
_BARE_HEADING = re.compile(
    r"(?!(Student|(Last|First)Name|(.+ )?ID|Root Account|Section|.*(Current|Final) \w+)$)"
    r"(?P<title>.+)"
)
_TOTAL = re.compile(r"(Current|Final) (Score|Points|Grade)|Override (Score|Grade)")
TEST_STUDENT = ("studenttest", "teststudent")
_NEVER_RUN: dict[str, object] = {"outputs": [], "execution_count": None}
_NOT_ASSIGNED = "Canvas shows N/A: the assignment is not theirs, or is anonymous and not yet posted"


def is_roster(sheet: RosterFile) -> bool:
    return "id" in sheet.keys and bool(sheet.keys & {"student", "lastname"})


def read_roster(sheet: RosterFile) -> Roster:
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
            points.append(row[column])
        elif row[user].isdecimal() or (row.number in listed and (name or row[user])):
            students.append(row)
    return Roster(
        "canvas",
        sheet.distinct((row, entry(row)) for row in students if not _is_test_student(row, names)),
        ("Student", "ID", "Section"),
        sheet.headings[column],
        sheet.maximum(next(filter(None, points))) if any(points) else None,
    )


def _is_test_student(row: TableRow, names: Sequence[int]) -> bool:
    return re.sub(r"\W", "", row.joined(names)).lower() in TEST_STUDENT


def write_upload(upload: Upload) -> list[str]:
    roster = upload.roster
    rows = ((*row.entry.cells, row.grade) for row in upload.rows)
    grades = upload.write_grades((*roster.headings, roster.grade_heading), rows)
    steps = [f"In Canvas, open Grades, choose Import, pick {grades} and save the changes."]
    reached: list[UploadRow] = []
    unreached: list[str] = []
    for row in upload.rows:
        origin = row.standing.origin
        if origin.return_names and origin.owner == row.entry.student:
            reached.append(row)
        elif row.standing.attempts or staff_comments(row.standing):
            unreached.append(named(row.standing))
    if reached:
        feedback = upload.write_feedback(_feedback_files(upload, reached))
        steps.append(
            f"On the assignment's page, choose Re-Upload Submissions and pick {feedback}. Canvas "
            "skips anyone who has resubmitted since the download."
        )
    if unreached:
        steps.append(
            "Canvas takes feedback only on a file that the student handed in there. Send their "
            f"page in feedback/ another way to: {some(unreached)}."
        )
    return steps


def _feedback_files(upload: Upload, rows: Sequence[UploadRow]) -> Iterator[tuple[str, bytes]]:
    """Yield each student's feedback. It has their file's name, so it must have its format too."""
    for row in rows:
        standing, feedback = row.standing, upload.feedback(row.standing)
        names = standing.origin.return_names
        graded = standing.filename.partition("/")[0]
        # Prefer the file that was graded, and then any that could hold work.
        name = max(names, key=lambda n: (n.endswith(f"_{graded}"), kinds.is_named_as_work(n)))
        text = feedback_text(upload.assignment, standing, feedback)
        if kinds.suffix(name) == "zip":
            yield name, zipped({"feedback.html": upload.page_of(standing)})
        elif kinds.suffix(name) == "ipynb":
            yield name, _notebook(text, feedback.text if feedback else "")
        else:
            # Below the code, so that the line numbers in the feedback stay true.
            comments = "".join(f"# {line}".rstrip() + "\n" for line in text.splitlines())
            code = f"{feedback.text.rstrip()}\n\n\n" if feedback else ""
            yield name, f"{code}# Feedback\n#\n{comments}".encode(errors="replace")


def _notebook(text: str, code: str) -> bytes:
    indented = "".join(f"    {line}\n" for line in text.splitlines())
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": f"# Feedback\n\n{indented}"},
        {"cell_type": "code", "metadata": {}, "source": code, **_NEVER_RUN},
    ]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}).encode()
