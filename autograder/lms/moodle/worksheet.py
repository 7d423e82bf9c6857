"""Reads Moodle's offline grading worksheet, whose headings are in the teacher's language.

In English, columns are found by heading. In other languages they are found by their fixed order:

    Identifier, [Full name, ids...], Status, [three dates], [Group], [Marker], Grade, Maximum,
    [Workflow state], Grade can be changed, Submitted, [Online text], Graded, [Feedback comments]

The worksheet has a "Due date" column only once a student or group has dates of their own, which
Moodle calls an override. Otherwise only a status such as "... - 2 hours 5 mins late" shows the due
date. Times are in the teacher's time zone, so a wrong zone in Moodle looks like a wrong due date.
"""

import html
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from autograder.gradebook.late import course_zones, other_due_date, require_same_due_date
from autograder.lms.roster import Roster, RosterEntry, RosterFile
from autograder.lms.times import clock_time, time_problem, written_time
from autograder.model.assignment import Assignment, LatePolicy
from autograder.model.errors import KitError
from autograder.model.text import clipped
from autograder.tables import TableRow, number

PARTICIPANT = re.compile(r"(?P<word>\D+?)\s*(?P<number>[0-9]+)")  # `Participant 4`
NEVER = "-"
"""What the worksheet has in place of a time, for something that has not happened."""

_YEAR_THEN_CLOCK = re.compile(r"\d{4}\D.*\d ?[:.h] ?\d\d")
_MAIN_HEADINGS = (
    "Identifier",
    "Status",
    "Grade",
    "Last modified (submission)",
    "Last modified (grade)",
)
_MOST_TIME_CHARACTERS = 60
# This matches Moodle's "No" in many languages. `n.{0,3}` covers no, non, nein, nej, não and so on.
_NO = re.compile(r"n.{0,3}|false|ei|hayır|không|tidak|όχι|не|нет|ні|לא|لا|否|いいえ|아니[오요]")
_GRADE_LOCKED = "Moodle says that their grade cannot be changed: it is locked or overridden there."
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
# This finds the date in ` - Extension granted until: DATE`. No other part of a status has a year.
_EXTENSION = re.compile(r" - [^\d:：]*[:：]?((?:(?! - ).)*\d{4}.*?)[ -]*$")
_NUMBER_AND_UNIT = re.compile(r"(\d{1,3}) ?([^\d\s]*)")
_UNITS = ("year", "day", "hour", "min", "sec", "")
_UNIT_SECONDS = (365 * 86_400, 86_400, 3_600, 60, 1, 0)  # The length of each of `_UNITS`.
_MINUTE = timedelta(minutes=1)
_TIME_FORMAT = "%a %d %b %Y %H:%M"
_DUE_DATE_REMEDY = (
    "If the two agree, your Moodle profile is in another time zone than the course: set it to the "
    "course's. After any change in Moodle, download the grading worksheet again."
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


@dataclass(frozen=True)
class _Timing:
    """What one row of the worksheet says about time."""

    name: str
    status: str
    submitted_at: datetime | None
    due_cell: str | None
    """The "Due date" cell: None without that column, or "" if the student has no due date."""

    @property
    def late_remark(self) -> str:
        """The part of the status such as `2 hours 5 mins late`, or "" if there is none."""
        remarks = _EXTENSION.sub("", self.status).split(" - ")[1:]
        return next((text.strip("- ") for text in remarks if _NUMBER_AND_UNIT.search(text)), "")

    @property
    def extension_text(self) -> str:
        """The date in "... - Extension granted until: DATE", as it is written."""
        match = _EXTENSION.search(self.status)
        return match[1].strip() if match else ""

    def own_due_date(self, assignment: Assignment) -> datetime | None:
        """Return the student's extension. With none, return an override that gives more time."""
        if self.extension_text:
            return written_time(self.extension_text, assignment)
        if self.due_cell == "" and not self.late_remark:
            due = self.submitted_at  # Their override has no due date, so nothing is late.
        else:
            due = written_time(self.due_cell or "", assignment)
        is_later = due and assignment.late and due > assignment.late.due
        return due if is_later else None


def _columns_by_heading(sheet: RosterFile) -> _Columns:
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


def _columns_by_order(sheet: RosterFile) -> _Columns | None:
    """Find the columns by their order and contents. Return None for any other file."""
    rows = sheet.student_rows(None)
    identifiers = [PARTICIPANT.fullmatch(row[0]) for row in rows]
    if not all(identifiers) or len({match["word"] for match in identifiers if match}) != 1:
        return None
    cells = [{row[column] for row in rows} for column in range(len(sheet.headings))]

    def columns_of(is_value: Callable[[str], bool], blank: str, first: int) -> set[int]:
        """Return the columns, from `first` on, whose cells all pass `is_value` or are `blank`."""
        return {c for c in range(first, len(cells)) if all(map(is_value, cells[c] - {blank}))}

    # Find "Submitted" first: it is the first column of times that stands 3 or 4 after the grades.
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
        public_ids=[c for c in range(2, status) if _has_no_repeats(rows, c)],
        due=status + 2 if has_dates else None,
        group=group if group < grade and "" not in cells[group] else None,
        has_workflow=has_workflow,
        changeable=submitted - 1,
        submitted_at=submitted,
        comments=graded + 1 if any(sheet.headings[graded + 1 : graded + 2]) else None,
    )


def _state(status: str) -> str:
    """Return the first part of a status: `Submitted - 2 hours late` gives `submitted`."""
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


def _has_no_repeats(rows: Sequence[TableRow], column: int) -> bool:
    filled = [row[column] for row in rows if row[column]]
    return len(filled) == len(set(filled))


def _is_time(cell: str) -> bool:
    """Whether the cell looks like a time, in any calendar and whether or not it can be read."""
    is_short = len(cell) <= _MOST_TIME_CHARACTERS
    return is_short and " - " not in cell and bool(_YEAR_THEN_CLOCK.search(cell))


def is_roster(sheet: RosterFile) -> bool:
    in_english = sheet.columns("Last modified (grade)", "Grade can be changed", "Identifier")
    return bool(in_english) or _columns_by_order(sheet) is not None


def read_roster(sheet: RosterFile) -> Roster:
    """Read the worksheet. Raise `KitError` if it shows a due date other than the late policy's."""
    # An incomplete language pack leaves some headings in English, so one or two prove nothing.
    is_translated = len(sheet.columns(*_MAIN_HEADINGS)) < len(_MAIN_HEADINGS) - 1
    by_order = _columns_by_order(sheet) if is_translated else None
    at = by_order or _columns_by_heading(sheet)
    rows = sheet.student_rows(None)
    assignment = sheet.assignment
    timings = [_timing(row, at, assignment) for row in rows]
    is_zone_known = _check_due_date(timings, assignment)
    return Roster(
        "moodle",
        sheet.entries(rows, lambda row: _entry(sheet, row, at, is_zone_known)),
        headings=sheet.headings_at([at.identifier, at.graded_at]),
        grade_heading=sheet.headings[at.grade],
        maximum=_maximum(sheet, rows, at.maximum),
        comment_heading="" if at.comments is None else sheet.headings[at.comments],
        due_date_doubt=_due_date_warning(timings, assignment),
        last_step=_RELEASE if at.has_workflow else "",
    )


def _timing(row: TableRow, at: _Columns, assignment: Assignment) -> _Timing:
    return _Timing(
        name=row[at.name] or row[at.identifier],
        status=row[at.status].replace("–", "-"),
        submitted_at=written_time(row[at.submitted_at], assignment),
        due_cell=None if at.due is None else row[at.due],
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
        problem = time_problem(unread[0], assignment) if unread else ""
    return RosterEntry(
        participant["number"],
        row[at.name],
        cells=(row[at.identifier], _time_for_upload(row[at.graded_at], assignment, is_zone_known)),
        public_ids=row.ids(at.public_ids),
        grade_cell=row[at.grade],
        # The worksheet has the comment as plain text, except that an apostrophe may be `&#39;`.
        comment=html.escape(re.sub("&#(x27|0?39);", "'", row[at.comments]), quote=False),
        why_closed=_GRADE_LOCKED if _NO.fullmatch(row[at.changeable].casefold()) else "",
        group=row[at.group],
        problem=problem,
        handed_in=bool(problem) or not is_absent,
        submitted_at=timing.submitted_at,
        extension=timing.own_due_date(assignment),
    )


def _time_for_upload(graded_at: str, assignment: Assignment, is_zone_known: bool) -> str:
    """Rewrite "Last modified (grade)" so that Moodle can read it back.

    Moodle skips a row whose grade has changed since this time. Moodle writes the time in the
    teacher's language and zone, but reads it only in English, and by default in the server's zone.
    """
    time = written_time(graded_at, assignment) if is_zone_known else clock_time(graded_at)
    return time.isoformat(" ", "minutes") if time else (graded_at or NEVER)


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


def _check_due_date(timings: Sequence[_Timing], assignment: Assignment) -> bool:
    """Raise `KitError` if the class's due date in Moodle is not the late policy's.

    Return True if the two dates are seen to agree, which proves that the time zones agree too.
    """
    policy = assignment.late
    if policy is None or not _shows_a_due_date(timings):
        return False
    dates = Counter(filter(None, (written_time(t.due_cell or "", assignment) for t in timings)))
    if dates:
        # Any number of students may have a later date than the class's, but few an earlier one.
        # Take the commonest date. In a tie prefer the policy's, and then the earliest.
        usual = min(dates, key=lambda date: (-dates[date], date != policy.due, date))
        if usual < policy.due or all(abs(date - policy.due) >= _MINUTE for date in dates):
            require_same_due_date(assignment, usual, "Moodle", _DUE_DATE_REMEDY)
        return True
    rows = [t for t in timings if t.submitted_at and t.due_cell is None and not t.extension_text]
    # Check rows that say "2 hours late" first, since Moodle's due date can be worked out from them.
    for timing in sorted(rows, key=lambda timing: not timing.late_remark):
        if mismatch := _describe_mismatch(timing, policy):
            raise other_due_date(assignment, "Moodle", mismatch, _DUE_DATE_REMEDY)
    return any(timing.late_remark for timing in rows)


def _due_date_warning(timings: Sequence[_Timing], assignment: Assignment) -> str:
    """Return a warning if work is late by the policy, but the worksheet shows no due date at all.

    That happens both if Moodle has no due date, and if Moodle's due date has not come yet.
    """
    if assignment.late is None or _shows_a_due_date(timings):
        return ""
    rows = [timing for timing in timings if timing.submitted_at and not timing.extension_text]
    last = max(rows, key=attrgetter("submitted_at"), default=None)
    mismatch = _describe_mismatch(last, assignment.late) if last else ""
    return str(other_due_date(assignment, "Moodle", mismatch, _DUE_DATE_REMEDY)) if mismatch else ""


def _shows_a_due_date(timings: Sequence[_Timing]) -> bool:
    return any(timing.due_cell is not None or timing.late_remark for timing in timings)


def _describe_mismatch(timing: _Timing, policy: LatePolicy) -> str:
    """Finish the sentence "Moodle's due date ...", or return "" if this row fits the policy."""
    time = timing.submitted_at
    remark = timing.late_remark
    assert time
    work = f"the work of {clipped(timing.name, 60)}, handed in on {time:{_TIME_FORMAT}},"
    if not remark:
        mismatch = f"is {time:{_TIME_FORMAT}} or later, or not set ({work} is on time there)"
        return mismatch if time > policy.due else ""
    durations = _possible_durations(remark)
    for zone in course_zones(policy):
        late = time.replace(tzinfo=zone).astimezone(UTC) - policy.due
        if any(least - _MINUTE < late < most + _MINUTE for least, most in durations):
            return ""
    due = (time.astimezone(UTC) - durations[0][0]).astimezone(time.tzinfo)
    mismatch = f"about {due:{_TIME_FORMAT}}" if len(durations) == 1 else "another"
    return f"is {mismatch} ({work} is {clipped(remark, 60)!r} there)"


def _possible_durations(remark: str) -> list[tuple[timedelta, timedelta]]:
    """Return the least and the most that "2 days 5 hours" can mean. Moodle drops smaller units.

    Outside English we cannot read the units, so we return a range for each unit that it could be.
    """
    amounts = _NUMBER_AND_UNIT.findall(remark)
    first = int(amounts[0][0])
    second = int(amounts[1][0]) if len(amounts) > 1 else 0
    unit = amounts[0][1].removesuffix("s")
    if unit in _UNITS[:-1] and remark.endswith(" late"):
        first_units = [_UNITS.index(unit)]
    else:
        first_units = list(range(len(_UNITS) - min(len(amounts), 2)))
    ranges = []
    for index in first_units:
        unit_seconds, next_unit_seconds = _UNIT_SECONDS[index : index + 2]
        least = timedelta(seconds=first * unit_seconds + second * next_unit_seconds)
        ranges.append((least, least + timedelta(seconds=next_unit_seconds)))
    return ranges
