"""Moodle's offline grading worksheet."""

import html
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from statistics import mode

from autograder.lms.moodle import columns
from autograder.lms.moodle.columns import NEVER, PARTICIPANT, WorksheetColumns
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.roster_file import RosterFile
from autograder.lms.times import unreadable_time, written_time
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.tables import TableRow, number

_NO = re.compile(r"n.{0,3}|false|ei|hayır|không|tidak|όχι|не|нет|ні|לא|لا|否|いいえ|아니[오요]")
# An extension is the only part of a status with a year. Its date follows a colon or the words.
_EXTENSION = re.compile(r" - [^\d:：]*[:：]?((?:(?! - ).)*\d{4}.*?)[ -]*$")
_LOCKED = "Moodle says that their grade cannot be changed: it is locked or overridden there"
_DRAFT = (
    "Moodle has this as a draft that was never submitted. To mark it all the same, put its number "
    "under `attempt` in adjustments.csv."
)
_REOPENED = (
    "Moodle has reopened their attempt, and has no new work yet. Wait for it, or give an override "
    "in adjustments.csv."
)
_RELEASE = (
    "Marking workflow is on, so nobody sees a grade until it is released. Select everyone on the "
    'Submissions tab, choose "Change marking state" and pick Released.'
)


def recognises(sheet: RosterFile) -> bool:
    return columns.is_english(sheet) or columns.by_order(sheet) is not None


def read(sheet: RosterFile) -> Roster:
    at = (not columns.is_english(sheet) and columns.by_order(sheet)) or columns.by_heading(sheet)
    rows = sheet.student_rows(None)
    overrides = _overrides([row[at.due] for row in rows], sheet.assignment)
    return Roster(
        "moodle",
        sheet.distinct((row, _entry(sheet, row, at, overrides)) for row in rows),
        sheet.headings_at([at.identifier, at.graded_at]),
        sheet.headings[at.grade],
        _maximum(sheet, rows, at.maximum),
        "" if at.comments is None else sheet.headings[at.comments],
        last_steps=(_RELEASE,) * at.has_workflow,
    )


def _entry(
    sheet: RosterFile, row: TableRow, at: WorksheetColumns, overrides: Mapping[str, datetime]
) -> RosterEntry:
    if not (participant := PARTICIPANT.fullmatch(row[at.identifier])):
        raise sheet.fault(
            row, 'the identifier is not like "Participant 4". Download the worksheet again.'
        )
    assignment, written = sheet.assignment, row[at.submitted_at]
    status = row[at.status].replace("–", "-")
    state, submitted_at = columns.state_of(status), written_time(written, assignment)
    granted = match[1].strip() if (match := _EXTENSION.search(status)) else ""
    # As in Moodle, an extension comes before a user's or a group's override.
    extension = written_time(granted, assignment) if granted else overrides.get(row[at.due])
    problem = ""
    if columns.is_draft(status):
        problem = _DRAFT
    elif state == "reopened":
        problem = _REOPENED
    elif written not in ("", NEVER) and not submitted_at:
        problem = unreadable_time(written, assignment)
    elif granted and not extension:
        problem = unreadable_time(granted, assignment)
    is_absent = state == "no submission" or (written == NEVER and not state.startswith("submitted"))
    return RosterEntry(
        participant["number"],
        row[at.name],
        (row[at.identifier], row[at.graded_at] or NEVER),
        row.ids(at.public_ids),
        grade_cell=row[at.grade],
        comment=html.escape(row[at.comments]),
        closed=_LOCKED if _NO.fullmatch(row[at.changeable].casefold()) else "",
        group=row[at.group],
        problem=problem,
        handed_in=bool(problem) or not is_absent,
        submitted_at=submitted_at,
        extension=extension,
    )


def _overrides(cells: Sequence[str], assignment: Assignment) -> dict[str, datetime]:
    """The due dates that are later than the class's own, which the other rows repeat."""
    dates = {cell: date for cell in set(cells) if (date := written_time(cell, assignment))}
    usual = assignment.late.due if assignment.late else None
    if usual not in dates.values():
        usual = dates.get(mode(cells or [""]))
    return {cell: date for cell, date in dates.items() if usual is None or date > usual}


def _maximum(sheet: RosterFile, rows: Sequence[TableRow], column: int | None) -> float:
    if column is None:
        raise KitError(
            f'{sheet.label} has no column "Maximum Grade", so the assignment is not graded in '
            "points. Set its grade type to Point, and download the worksheet again."
        )
    maximum = sheet.maximum(rows[0][column])
    for row in rows:
        if number(row[column]) != maximum:
            raise sheet.fault(
                row, "the maximum grade differs from the first row's. Download the worksheet again."
            )
    return maximum
