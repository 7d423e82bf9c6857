"""x"""

import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import mode

from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.roster_file import RosterFile
from autograder.lms.times import unreadable_time, written_time
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.tables import TableRow, number

PARTICIPANT = re.compile(r"(?P<word>\D+?)\s*(?P<number>[0-9]+)")
NEVER = "-"

_TIME = re.compile(r"\d{4}\D.*\d ?[:.h] ?\d\d")
_REMARK = re.compile("[(（]")
_LONGEST_TIME = 60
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


@dataclass(frozen=True)
class WorksheetColumns:
    """Where each fact is, counted from 0. None if the worksheet lacks it."""

    identifier: int
    status: int
    grade: int
    graded_at: int
    maximum: int | None
    name: int | None
    public_ids: Sequence[int]
    due: int | None
    """Only there once the assignment has overrides."""
    group: int | None
    has_workflow: bool
    changeable: int | None
    submitted_at: int | None
    comments: int | None


def is_english(sheet: RosterFile) -> bool:
    return bool(sheet.columns("Last modified (grade)", "Grade can be changed", "Identifier"))


def by_heading(sheet: RosterFile) -> WorksheetColumns:
    def needed(name: str) -> int:
        if (column := sheet.column(name)) is None:
            raise KitError(
                f'{sheet.label} has no column "{name}". Download the grading worksheet again, '
                "and use it as it is."
            )
        return column

    workflow = sheet.columns("Marking workflow state", "Marking state")
    return WorksheetColumns(
        identifier=sheet.column("Identifier") or 0,
        status=needed("Status"),
        grade=needed("Grade"),
        graded_at=needed("Last modified (grade)"),
        maximum=sheet.column("Maximum Grade"),
        name=sheet.column("Full name"),
        public_ids=sheet.columns("Email address", "ID number", "Username"),
        due=sheet.column("Due date"),
        group=sheet.column("Group"),
        has_workflow=bool(workflow),
        changeable=sheet.column("Grade can be changed"),
        submitted_at=sheet.column("Last modified (submission)"),
        comments=sheet.column("Feedback comments"),
    )


def by_order(sheet: RosterFile) -> WorksheetColumns | None:
    """None unless the file has a worksheet's shape."""
    rows = sheet.student_rows(None)
    words = {(match := PARTICIPANT.fullmatch(row[0])) and match["word"] for row in rows}
    if len(words) != 1 or None in words:
        return None
    cells = [{row[column] for row in rows} for column in range(len(sheet.headings))]
    grades = [c for c in range(2, len(cells)) if all(not t or _is_number(t) for t in cells[c])]
    times = [c for c in range(len(cells)) if all(t == NEVER or _is_time(t) for t in cells[c])]
    # The first time that follows a grade, its maximum and whether it can be changed.
    submitted = next((c for c in times if {c - 3, c - 4} & {*grades} and c - 1 not in times), 0)
    if not submitted or not (graded := next((c for c in times if c > submitted), 0)):
        return None
    has_workflow = submitted - 2 not in grades and {submitted - 3, submitted - 4} <= {*grades}
    grade = submitted - 3 - has_workflow
    dates = [c for c in range(2, grade) if all(not t or _is_time(t) for t in cells[c])]
    before_grade = [c for c in range(1, grade) if c not in dates][-2 - has_workflow :]
    if not before_grade:
        return None
    status = max(before_grade, key=lambda column: _as_status(rows, column, submitted))
    has_dates = {status + 1, status + 2, status + 3} <= {*dates}
    group = status + (4 if has_dates else 1)
    return WorksheetColumns(
        identifier=0,
        status=status,
        grade=grade,
        graded_at=graded,
        maximum=grade + 1 if grade + 1 in grades else None,
        name=1 if status > 1 else None,
        public_ids=[c for c in range(2, status) if _differs_for_each(rows, c)],
        due=status + 2 if has_dates else None,
        group=group if group < grade and "" not in cells[group] else None,
        has_workflow=has_workflow,
        changeable=submitted - 1,
        submitted_at=submitted,
        comments=graded + 1 if any(sheet.headings[graded + 1 : graded + 2]) else None,
    )


def state_of(status: str) -> str:
    """The status without what Moodle appends on lateness, grading and extensions."""
    return status.partition(" -")[0].casefold()


def is_draft(status: str) -> bool:
    """A draft, and no other state, has a remark in brackets: `Bozza (non consegnato)`."""
    return bool(_REMARK.search(state_of(status))) or state_of(status).startswith("draft")


def _as_status(rows: Sequence[TableRow], column: int, submitted: int) -> tuple[int, ...]:
    """How well a column would do as the status, which has few states and follows the time."""
    cells = [row[column] for row in rows]
    absent = {state_of(row[column]) for row in rows if row[submitted] == NEVER}
    present = {state_of(row[column]) for row in rows if row[submitted] != NEVER}
    is_possible = all(cell and "@" not in cell for cell in cells) and not absent & present
    states = len(absent) + sum(not is_draft(state) for state in present)
    return is_possible, -states, any(" -" in cell for cell in cells), column


def _differs_for_each(rows: Sequence[TableRow], column: int) -> bool:
    filled = [row[column] for row in rows if row[column]]
    return len(filled) == len(set(filled))


def _is_number(cell: str) -> bool:
    return number(cell) is not None


def _is_time(cell: str) -> bool:
    """In any calendar, readable or not."""
    return len(cell) <= _LONGEST_TIME and " - " not in cell and bool(_TIME.search(cell))


def is_roster(sheet: RosterFile) -> bool:
    return is_english(sheet) or by_order(sheet) is not None


def read_roster(sheet: RosterFile) -> Roster:
    at = (not is_english(sheet) and by_order(sheet)) or by_heading(sheet)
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
    state, submitted_at = state_of(status), written_time(written, assignment)
    granted = match[1].strip() if (match := _EXTENSION.search(status)) else ""
    # As in Moodle, an extension comes before a user's or a group's override.
    extension = written_time(granted, assignment) if granted else overrides.get(row[at.due])
    problem = ""
    if is_draft(status):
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
