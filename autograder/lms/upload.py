"""Chooses the marks that go back to the LMS, writes the files, and says how to upload them."""

import csv
import html
import io
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Any

from autograder.files import replacing, write_whole, zip_entry
from autograder.lms import lms_named
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.upload_history import END_OF_COMMENT, UploadHistory, grade_in_comment
from autograder.model.assignment import Assignment
from autograder.model.marking import Feedback
from autograder.model.results import points
from autograder.model.standing import MarkingOf, Standing, Status
from autograder.model.text import clipped, first_few, printable
from autograder.reports.plain import feedback_text
from autograder.reports.write import PageOf

LEFT_OUT_FILE = "not-uploaded.txt"

# These are reasons for leaving a student out of the upload.
EXCUSED = "They are excused."
MISSING = "They handed in nothing."
_NEEDS_ATTENTION = "They need attention."
_STAFF_GRADE = "Staff set their grade by hand in the LMS."

# These are notes on the grades that the LMS has already.
_KEPT_NOTE = (
    "Staff set these grades by hand in {lms}, or it lowered them for lateness, so the upload "
    "leaves them alone: {students}. To send feedback with that mark, enter it under `override` in "
    "adjustments.csv. To send the kit's mark, clear the grade there and download the roster again."
)
_REPLACED_NOTE = (
    "The upload REPLACES grades in {lms} that did not come from the kit: {students}. To keep one, "
    "enter it under `override` in adjustments.csv and run this again first."
)
_REGRADED_NOTE = "The upload changes the kit's earlier grades for: {students}."

_TWO_DECIMALS = Decimal("0.01")
_MOST_NAMED = 50


@dataclass(frozen=True)
class UploadRow:
    """A student's row in the upload."""

    entry: RosterEntry
    standing: Standing
    grade: str
    """The mark on the LMS's scale, with a decimal point."""

    @property
    def changes_grade(self) -> bool:
        return self.entry.grade != float(self.grade)


@dataclass(frozen=True)
class Upload:
    """All that an LMS's `write_upload` needs to write its files."""

    folder: Path
    assignment: Assignment
    roster: Roster
    rows: Sequence[UploadRow]
    marking_of: MarkingOf
    page_of: PageOf
    history: UploadHistory

    def feedback(self, standing: Standing) -> Feedback | None:
        marking = self.marking_of(standing)
        return marking.feedback if marking else None

    def html_comment(self, row: UploadRow) -> str:
        """Return the new comment: what staff typed in the LMS, and then the kit's feedback."""
        feedback = feedback_text(self.assignment, row.standing, self.feedback(row.standing))
        text = f"{feedback}\n{END_OF_COMMENT}"
        self.history.add_comment(text)
        from_staff = self.history.staff_words(row.entry.comment, self.assignment)
        # Moodle's worksheet drops each <br>, so only the space keeps the lines apart there.
        from_kit = html.escape(text, quote=False).replace("\n", " <br>")
        # Encode each backslash, which Moodle's CSV reader would take for an escape character.
        return f"{from_staff} <p>{from_kit}</p>".lstrip().replace("\\", "&#92;")

    def unsent_comments(self) -> str:
        """Ask staff to send their comments by hand, for an upload that has no place for them."""
        commented = [row.standing for row in self.rows if staff_comments(row.standing)]
        return send_pages_by_hand("Staff comments are not in this upload.", commented)

    def write_grades(
        self,
        headings: Sequence[str],
        rows: Iterable[Sequence[str]],
        name: str = "grades.csv",
        encoding: str = "utf-8",
        byte_order_mark: bytes = b"",
        **csv_options: Any,
    ) -> Path:
        """Write the CSV file of grades, and return its path."""
        text = io.StringIO()
        csv.writer(text, **csv_options).writerows([headings, *rows])
        content = text.getvalue().encode(encoding, "xmlcharrefreplace")
        write_whole(self.folder / name, byte_order_mark + content)
        return self.folder / name

    def write_feedback(self, entries: Iterable[tuple[str, bytes]]) -> Path:
        """Write feedback.zip from (name, content) pairs, with only one in memory at a time."""
        path = self.folder / "feedback.zip"
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in entries:
                archive.writestr(zip_entry(name), content)
        return path


def write_upload(
    folder: Path,
    assignment: Assignment,
    roster: Roster,
    standings: Sequence[Standing],
    marking_of: MarkingOf,
    page_of: PageOf,
    history: UploadHistory,
) -> list[str]:
    """Write the files into `folder`, add them to `history`, and return the notes and steps."""
    lms = lms_named(roster.lms)
    assert lms.roster
    rows, left_out = select_rows(assignment, roster, standings)
    notes = [roster.due_date_doubt, *withdrawn_marks(history, standings, roster)]
    if lms.roster.imports_grades:
        history.lms = roster.lms
        differing = _compare_with_lms(assignment, roster, rows, history)
        notes += [_note_on_grades(note, changed, lms.label) for note, changed in differing.items()]
        kept = {row.entry.student: row.standing for row in differing[_KEPT_NOTE]}
        for student, standing in kept.items():
            left_out[_STAFF_GRADE].append(standing)
            history.with_marks.pop(student, None)
        rows = [row for row in rows if row.entry.student not in kept]
        for row in rows:
            history.add_grade(row.entry.student, float(row.grade))
            history.with_marks[row.entry.student] = named(row.standing, f"given {row.grade}")
    notes += _report_left_out(folder, left_out)

    upload = Upload(folder, assignment, roster, rows, marking_of, page_of, history)
    steps = [_note_on_scale(assignment, roster), *lms.roster.write_upload(upload), roster.last_step]
    if not rows:
        steps = ["There is nothing to upload yet."]
    return [text for text in notes + steps if text]


def select_rows(
    assignment: Assignment, roster: Roster, standings: Sequence[Standing]
) -> tuple[list[UploadRow], dict[str, list[Standing]]]:
    """Return the rows that may go to the LMS, and the students who are left out, by reason."""
    entries = {entry.student: entry for entry in roster.entries}
    has_unlisted_groups = any(standing.origin.unlisted_group for standing in standings)
    rows = []
    left_out = defaultdict(list)
    for standing in standings:
        entry = entries.get(standing.student)
        if reason := _why_no_row(standing, entry, has_unlisted_groups):
            left_out[reason].append(standing)
        elif entry and standing.score is not None:
            grade = scale_mark(standing.score, assignment, roster.maximum)
            rows.append(UploadRow(entry, standing, grade))
    return rows, left_out


def scale_mark(score: float, assignment: Assignment, maximum: float | None) -> str:
    """Put a mark on the LMS's scale. Never round above the maximum: Moodle skips such a grade."""
    if not maximum or not assignment.max_score:
        return points(score)
    full = Decimal(str(maximum))
    grade = Decimal(str(score)) * full / Decimal(str(assignment.max_score))
    highest = full.quantize(_TWO_DECIMALS, ROUND_DOWN)
    return points(float(min(grade.quantize(_TWO_DECIMALS, ROUND_HALF_UP), highest)))


def _why_no_row(standing: Standing, entry: RosterEntry | None, has_unlisted_groups: bool) -> str:
    """Say why this student gets no row in the upload, or return "" if they get one."""
    has_no_work = not standing.attempts and not standing.override_reason
    if standing.excused or (entry and entry.excused):
        return EXCUSED
    if standing.status is Status.NEEDS_ATTENTION:
        return _NEEDS_ATTENTION
    if has_no_work and entry and entry.handed_in:
        return entry.problem or (
            "The LMS shows an attempt, but the gradebook has no work of theirs. Grade a download "
            "that has it, or give an override in adjustments.csv."
        )
    if has_no_work and has_unlisted_groups:
        return "No file is known to be theirs, but they may be in a group that handed in."
    if standing.score is None:
        return MISSING
    if entry is None:
        return (
            "They have a mark, but are not on this roster. Say whose work it is in mapping.csv, "
            "or export the roster again with no filter on."
        )
    if entry.why_closed:
        return entry.why_closed
    if has_no_work and not entry.takes_zero:
        return "No zero was sent, because the LMS has a grade for them."
    if standing.origin.needs_roster and not standing.override_reason:
        return (
            "Their work was graded without the worksheet, so it may be a draft or a group's. "
            "Grade that download again with --roster."
        )
    return ""


def _compare_with_lms(
    assignment: Assignment, roster: Roster, rows: Sequence[UploadRow], history: UploadHistory
) -> dict[str, list[UploadRow]]:
    """Return the rows whose grade differs from the LMS's, by the note that applies to each.

    Rows under `_KEPT_NOTE` must not be uploaded. The roster's grades are added to `history`.
    """
    differing = defaultdict(list)
    for row in rows:
        entry = row.entry
        set_by_staff = history.is_staff_grade(entry, assignment, roster)
        if entry.grade is not None and not set_by_staff:
            history.add_grade(entry.student, entry.grade)
        if entry.grade is None or not row.changes_grade:
            continue
        # A new override in adjustments.csv replaces a grade typed in the LMS. If the kit's comment
        # there already shows the override, the typed grade is the newer of the two, and stays.
        was_uploaded = grade_in_comment(entry, assignment, roster) == float(row.grade)
        is_new_override = row.standing.override_reason and not was_uploaded
        # A 0 may be the LMS's automatic grade for missing work, if the work came by e-mail, say.
        may_be_automatic = entry.grade == 0 and lms_named(roster.lms).gives_own_zeros
        if not set_by_staff:
            differing[_REGRADED_NOTE].append(row)
        elif is_new_override or may_be_automatic:
            differing[_REPLACED_NOTE].append(row)
        else:
            differing[_KEPT_NOTE].append(row)
    return differing


def withdrawn_marks(
    history: UploadHistory, standings: Sequence[Standing], roster: Roster | None = None
) -> list[str]:
    """Return a note on students who had a mark in an upload but have none now, as after `undo`.

    An upload cannot clear a grade, so staff must. Later runs repeat the note for as long as the
    roster still shows that mark, unless it is a 0, which staff often mean to keep.
    """
    still_marked = {
        standing.student
        for standing in standings
        if not standing.excused and (standing.attempts or standing.score is not None)
    }
    withdrawn = []
    unmarked = [student for student in history.with_marks if student not in still_marked]
    for student in unmarked:
        entry = roster.find(student) if roster else None
        set_by_staff = entry and entry.grade is not None and not history.has_written(entry)
        if not set_by_staff:
            withdrawn.append(history.with_marks[student])
        if set_by_staff or not (entry and entry.grade):
            del history.with_marks[student]
    if not withdrawn:
        return []
    return [
        "An earlier upload had marks for students who now have none. If you uploaded it, clear "
        f"the grade and feedback in {lms_named(history.lms).label} for: {', '.join(withdrawn)}. "
        "(To keep a 0 for missing work, grade with --missing-zero.)"
    ]


def named(standing: Standing, detail: str = "") -> str:
    """Name a student in a note for staff, as in `Ada Byron (id 4, 18 -> 14)`."""
    student = printable(standing.student)
    name = clipped(" ".join(standing.name.split()), 40)
    if name in ("", standing.student):
        return f"{student} ({detail})" if detail else student
    return f"{name} (id {student}, {detail})" if detail else f"{name} (id {student})"


def send_pages_by_hand(why: str, standings: Sequence[Standing]) -> str:
    """Ask staff to send these students' feedback pages by hand. With no students, return ""."""
    students = first_few([named(standing) for standing in standings])
    return f"{why} Send their page in feedback/ another way to: {students}." if standings else ""


def staff_comments(standing: Standing) -> str:
    """Return staff's general comment to this student, and then those on written answers."""
    on_answers = [f"{a.question}: {a.comment}" for a in standing.answers if a.comment]
    return "\n\n".join(filter(None, [standing.comment, *on_answers]))


def _report_left_out(folder: Path, left_out: Mapping[str, Sequence[Standing]]) -> list[str]:
    """Write not-uploaded.txt, and return the notes on who has no row."""
    lines, notes = [], []
    for reason, standings in left_out.items():
        lines.append(reason.removesuffix(".") + ":")
        lines += [f"  {_named_with_mark(standing)}" for standing in standings]
        if reason in (EXCUSED, MISSING, _NEEDS_ATTENTION):
            # The run's summary already names the students who have no mark.
            standings = [standing for standing in standings if standing.score is not None]
        if standings and reason != _STAFF_GRADE:
            students = first_few([_named_with_mark(standing) for standing in standings])
            notes.append(f"The upload has no row for {students}. {reason}")
    if left_out:
        path = folder / LEFT_OUT_FILE
        count = sum(map(len, left_out.values()))
        write_whole(path, "\n".join(lines) + "\n")
        notes.append(f"See who has no row in the upload ({count:,}), and why: {path}")
    return notes


def _named_with_mark(standing: Standing) -> str:
    return named(standing, "" if standing.score is None else f"mark {points(standing.score)}")


def _note_on_grades(note: str, rows: Sequence[UploadRow], lms: str) -> str:
    """Fill in a note such as `_KEPT_NOTE` with each student's grade in the LMS and in the kit."""
    both = "{} there, {} here" if note == _KEPT_NOTE else "{} -> {}"
    students = [
        named(row.standing, both.format(points(row.entry.grade or 0), row.grade)) for row in rows
    ]
    return note.format(lms=lms, students=first_few(students, _MOST_NAMED))


def _note_on_scale(assignment: Assignment, roster: Roster) -> str:
    total = points(assignment.max_score)
    if not roster.maximum:
        return f"The roster gives no maximum, so the marks are out of {total}. Set that in the LMS."
    maximum = points(roster.maximum)
    label = lms_named(roster.lms).label
    return "" if maximum == total else f"The marks are scaled from {total} to {label}'s {maximum}."
