"""Reads Moodle's offline grading worksheet, whose headings are in the teacher's language.

In English, columns are found by heading. In other languages they are found by their fixed order:

    Identifier, [Full name, ids...], Status, [three dates], [Group], [Marker], Grade, Maximum,
    [Workflow state], Grade can be changed, Submitted, [Online text], Graded, [Feedback comments]
"""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autograder.lms.moodle.due_date import Timing, check_due_date, doubt_on_due_date
from autograder.lms.roster import Roster, RosterEntry, RosterFile
from autograder.lms.times import clock_time, unreadable_time, written_time
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.tables import TableRow, number

PARTICIPANT = re.compile(r"(?P<word>\D+?)\s*(?P<number>[0-9]+)")
NEVER = "-"
"""What the worksheet has in place of a time, for something that has not happened."""

_TIME = re.compile(r"\d{4}\D.*\d ?[:.h] ?\d\d")
_MAIN_HEADINGS = (
    "Identifier",
    "Status",
    "Grade",
    "Last modified (submission)",
    "Last modified (grade)",
)
_LONGEST_TIME = 60
# This is "No" in the languages that we know of.
_NO = re.compile(r"n.{0,3}|false|ei|hayır|không|tidak|όχι|не|нет|ні|לא|لا|否|いいえ|아니[오요]")
_LOCKED = "Moodle says that their grade cannot be changed: it is locked or overridden there."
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
class _Columns:
    """The number of each column, counted from 0, or None if the worksheet lacks that column."""

    identifier: int
    status: int
    grade: int
    graded_at: int
    maximum: int | None
    name: int | None
    public_ids: Sequence[int]
    due: int | None
    """The worksheet has this column only once the assignment has overrides."""
    group: int | None
    has_workflow: bool
    changeable: int | None
    submitted_at: int | None
    comments: int | None


def _by_heading(sheet: RosterFile) -> _Columns:
    def needed(name: str) -> int:
        if (column := sheet.column(name)) is None:
            raise KitError(
                f'{sheet.label} has no column "{name}". Download the grading worksheet again, '
                "and use it as it is."
            )
        return column

    workflow = sheet.columns("Marking workflow state", "Marking state")
    return _Columns(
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


def _by_order(sheet: RosterFile) -> _Columns | None:
    """Find the columns by their order and contents. Return None if this is no worksheet."""
    rows = sheet.student_rows(None)
    identifiers = [PARTICIPANT.fullmatch(row[0]) for row in rows]
    if not all(identifiers) or len({match["word"] for match in identifiers if match}) != 1:
        return None
    cells = [{row[column] for row in rows} for column in range(len(sheet.headings))]

    def columns_of(is_value: Callable[[str], bool], blank: str, first: int) -> set[int]:
        """Return the columns from `first` on in which every cell is such a value, or blank."""
        return {c for c in range(first, len(cells)) if all(map(is_value, cells[c] - {blank}))}

    # Find "Submitted" first. It is the first time that comes three or four columns after a grade.
    numbers = columns_of(lambda cell: number(cell) is not None, blank="", first=2)
    times = columns_of(_is_time, blank=NEVER, first=0)
    after_a_grade = [c for c in times if {c - 3, c - 4} & numbers and c - 1 not in times]
    submitted = min(after_a_grade, default=0)
    graded = min((column for column in times if column > submitted), default=0)
    if not submitted or not graded:
        return None
    has_workflow = submitted - 2 not in numbers and {submitted - 3, submitted - 4} <= numbers
    grade = submitted - (4 if has_workflow else 3)

    # Between the status and the grade come only dates, the group and, with a workflow, the marker.
    dates = {column for column in columns_of(_is_time, blank="", first=2) if column < grade}
    before_grade = [column for column in range(1, grade) if column not in dates]
    candidates = before_grade[-3:] if has_workflow else before_grade[-2:]
    if not candidates:
        return None
    status = max(candidates, key=lambda column: _likeness_to_status(rows, column, submitted))
    has_dates = {status + 1, status + 2, status + 3} <= dates
    group = status + (4 if has_dates else 1)
    return _Columns(
        identifier=0,
        status=status,
        grade=grade,
        graded_at=graded,
        maximum=grade + 1 if grade + 1 in numbers else None,
        name=1 if status > 1 else None,
        public_ids=[c for c in range(2, status) if _differs_for_each(rows, c)],
        due=status + 2 if has_dates else None,
        group=group if group < grade and "" not in cells[group] else None,
        has_workflow=has_workflow,
        changeable=submitted - 1,
        submitted_at=submitted,
        comments=graded + 1 if any(sheet.headings[graded + 1 : graded + 2]) else None,
    )


def _state(status: str) -> str:
    """Return the status without what Moodle appends on lateness, grading and extensions."""
    return status.partition(" -")[0].casefold()


def _is_draft(state: str) -> bool:
    """Whether this is a draft, the only state with a remark in brackets: `Bozza (non inviata)`."""
    return "(" in state or "（" in state or state.startswith("draft")


def _likeness_to_status(rows: Sequence[TableRow], column: int, submitted: int) -> tuple[int, ...]:
    """Rank how likely this column is to be the status. Higher is likelier.

    The status has few values, and none is shared by students with and without a submission.
    """
    cells = [row[column] for row in rows]
    absent = {_state(row[column]) for row in rows if row[submitted] == NEVER}
    present = {_state(row[column]) for row in rows if row[submitted] != NEVER}
    is_possible = all(cell and "@" not in cell for cell in cells) and not absent & present
    states = len(absent) + sum(not _is_draft(state) for state in present)
    return is_possible, -states, any(" -" in cell for cell in cells), column


def _differs_for_each(rows: Sequence[TableRow], column: int) -> bool:
    filled = [row[column] for row in rows if row[column]]
    return len(filled) == len(set(filled))


def _is_time(cell: str) -> bool:
    """Whether the cell looks like a time, in any calendar and whether or not it can be read."""
    return len(cell) <= _LONGEST_TIME and " - " not in cell and bool(_TIME.search(cell))


def is_roster(sheet: RosterFile) -> bool:
    in_english = sheet.columns("Last modified (grade)", "Grade can be changed", "Identifier")
    return bool(in_english) or _by_order(sheet) is not None


def read_roster(sheet: RosterFile) -> Roster:
    """Read the worksheet. Raise `KitError` if it shows a due date other than the late policy's."""
    # An incomplete language pack leaves some headings in English, so one or two prove nothing.
    is_translated = len(sheet.columns(*_MAIN_HEADINGS)) < len(_MAIN_HEADINGS) - 1
    at = _by_order(sheet) if is_translated else None
    at = at or _by_heading(sheet)
    rows = sheet.student_rows(None)
    assignment = sheet.assignment
    timings = [_timing(row, at, assignment) for row in rows]
    is_zone_known = check_due_date(timings, assignment)
    return Roster(
        "moodle",
        sheet.entries(rows, lambda row: _entry(sheet, row, at, is_zone_known)),
        sheet.headings_at([at.identifier, at.graded_at]),
        sheet.headings[at.grade],
        _maximum(sheet, rows, at.maximum),
        "" if at.comments is None else sheet.headings[at.comments],
        due_date_doubt=doubt_on_due_date(timings, assignment),
        last_step=_RELEASE if at.has_workflow else "",
    )


def _timing(row: TableRow, at: _Columns, assignment: Assignment) -> Timing:
    return Timing(
        row[at.name] or row[at.identifier],
        row[at.status].replace("–", "-"),
        written_time(row[at.submitted_at], assignment),
        None if at.due is None else row[at.due],
    )


def _entry(sheet: RosterFile, row: TableRow, at: _Columns, is_zone_known: bool) -> RosterEntry:
    if not (participant := PARTICIPANT.fullmatch(row[at.identifier])):
        raise sheet.fault(row, 'the identifier is not like "Participant 4"')
    assignment = sheet.assignment
    submitted = row[at.submitted_at]
    timing = _timing(row, at, assignment)
    state = _state(timing.status)
    problem = ""
    is_absent = state == "no submission" or (
        submitted == NEVER and not state.startswith("submitted")
    )
    if _is_draft(state):
        problem = _DRAFT
    elif state == "reopened":
        problem = _REOPENED
    elif not is_absent:
        times = (submitted, timing.extension_text or row[at.due])
        unread = [t for t in times if t not in ("", NEVER) and not written_time(t, assignment)]
        problem = unreadable_time(unread[0], assignment) if unread else ""
    return RosterEntry(
        participant["number"],
        row[at.name],
        (row[at.identifier], _for_import(row[at.graded_at], assignment, is_zone_known)),
        row.ids(at.public_ids),
        grade_cell=row[at.grade],
        # The worksheet has the comment as plain text, but leaves an apostrophe's entity as it is.
        comment=html.escape(re.sub("&#(x27|0?39);", "'", row[at.comments]), quote=False),
        closed=_LOCKED if _NO.fullmatch(row[at.changeable].casefold()) else "",
        group=row[at.group],
        problem=problem,
        handed_in=bool(problem) or not is_absent,
        submitted_at=timing.submitted_at,
        extension=timing.own_due_date(assignment),
    )


def _for_import(graded_at: str, assignment: Assignment, is_zone_known: bool) -> str:
    """Rewrite "Last modified (grade)" so that Moodle can read it back.

    Moodle skips a row that it has changed since this time. It reads the time only in English, and
    by default in the server's zone, although it wrote it in the teacher's language and zone.
    """
    time = written_time(graded_at, assignment) if is_zone_known else clock_time(graded_at)
    return time.isoformat(" ", "minutes") if time else graded_at or NEVER


def _maximum(sheet: RosterFile, rows: Sequence[TableRow], column: int | None) -> float:
    if column is None:
        raise KitError(
            f'{sheet.label} has no column "Maximum Grade", so the assignment is not graded in '
            "points. Set its grade type to Point, and download the worksheet again."
        )
    maximum = sheet.maximum(rows[0][column])
    for row in rows:
        if number(row[column]) != maximum:
            raise sheet.fault(row, "the maximum grade differs from the first row's")
    return maximum
