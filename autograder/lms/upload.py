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
from autograder.model.text import clipped, printable, some
from autograder.reports.plain import feedback_text
from autograder.reports.write import PageOf

LEFT_OUT_FILE = "not-uploaded.txt"

# These are reasons for leaving a student out of the upload.
EXCUSED = "They are excused."
MISSING = "They handed in nothing."
_NEEDS_ATTENTION = "They need attention."
_STAFF_GRADE = "Staff set their grade by hand in the LMS."

# These are notes on the grades that the LMS has already.
_KEPT = (
    "Staff set these grades by hand in {lms}, or it lowered them for lateness, so the upload "
    "leaves them alone: {students}. To send feedback with that mark, enter it under `override` in "
    "adjustments.csv. To send the kit's mark, clear the grade there and download the roster again."
)
_REPLACED = (
    "The upload REPLACES grades in {lms} that did not come from the kit: {students}. To keep one, "
    "enter it under `override` in adjustments.csv and run this again first."
)
_REGRADED = "The upload changes the kit's earlier grades for: {students}."

_CENT = Decimal("0.01")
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
        theirs = self.history.staff_words(row.entry.comment, self.assignment)
        # Moodle's worksheet drops each <br>, and the space keeps our lines apart there.
        ours = html.escape(text, quote=False).replace("\n", " <br>")
        # PHP's CSV reader takes a backslash for an escape.
        return f"{theirs} <p>{ours}</p>".lstrip().replace("\\", "&#92;")

    def unsent_comments(self) -> list[str]:
        """Ask staff to send their comments by hand, for an upload that has no place for them."""
        students = [named(row.standing) for row in self.rows if staff_comments(row.standing)]
        if not students:
            return []
        return [
            "Staff comments are not in this upload. Paste them in, or send their page in "
            f"feedback/, for: {some(students)}."
        ]

    def write_grades(
        self,
        headings: Sequence[str],
        rows: Iterable[Sequence[str]],
        name: str = "grades.csv",
        encoding: str = "utf-8",
        byte_order_mark: bytes = b"",
        **csv_options: Any,
    ) -> Path:
        text = io.StringIO()
        csv.writer(text, **csv_options).writerows([headings, *rows])
        content = text.getvalue().encode(encoding, "xmlcharrefreplace")
        write_whole(self.folder / name, byte_order_mark + content)
        return self.folder / name

    def write_feedback(self, entries: Iterable[tuple[str, bytes]]) -> Path:
        """Write the zip with one student's feedback in memory at a time."""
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
        kept = {row.entry.student: row.standing for row in differing[_KEPT]}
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
    """Return the marks that may go to the LMS and, under each reason, the students left out."""
    entries = {entry.student: entry for entry in roster.entries}
    has_groups = any(standing.origin.unlisted_group for standing in standings)
    rows = []
    left_out = defaultdict(list)
    for standing in standings:
        entry = entries.get(standing.student)
        if reason := _why_no_row(standing, entry, has_groups):
            left_out[reason].append(standing)
        elif entry and standing.score is not None:
            grade = scale_mark(standing.score, assignment, roster.maximum)
            rows.append(UploadRow(entry, standing, grade))
    return rows, left_out


def scale_mark(score: float, assignment: Assignment, maximum: float | None) -> str:
    """Put a mark on the LMS's scale. It is never rounded past the maximum, which Moodle skips."""
    if not maximum or not assignment.max_score:
        return points(score)
    full = Decimal(str(maximum))
    grade = Decimal(str(score)) * full / Decimal(str(assignment.max_score))
    rounded = min(grade.quantize(_CENT, ROUND_HALF_UP), full.quantize(_CENT, ROUND_DOWN))
    return points(float(rounded))


def _why_no_row(standing: Standing, entry: RosterEntry | None, has_groups: bool) -> str:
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
    if has_no_work and has_groups:
        return "No file is known to be theirs, but they may be in a group that handed in."
    if standing.score is None:
        return MISSING
    if entry is None:
        return (
            "They have a mark, but are not on this roster. Say whose work it is in mapping.csv, "
            "or export the roster again with no filter on."
        )
    if entry.closed:
        return entry.closed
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
    """Sort the rows that differ from a grade in the LMS by whether to keep or replace that grade.

    Each key is the note that tells staff so.
    """
    differing = defaultdict(list)
    for row in rows:
        entry = row.entry
        is_staffs = history.is_staff_grade(entry, assignment, roster)
        history.learn_from(entry, is_staffs, has_work=bool(row.standing.attempts))
        if entry.grade is None or not row.changes_grade:
            continue
        # A new override beats a grade typed in the LMS. If our comment there shows the override
        # already, then it is the typed grade that is newer.
        is_new_override = row.standing.override_reason and (
            grade_in_comment(entry, assignment, roster) != float(row.grade)
        )
        if not is_staffs:
            differing[_REGRADED].append(row)
        elif is_new_override or history.is_automatic_zero(entry):
            differing[_REPLACED].append(row)
        else:
            differing[_KEPT].append(row)
    return differing


def withdrawn_marks(
    history: UploadHistory, standings: Sequence[Standing], roster: Roster | None = None
) -> list[str]:
    """Name the students whose mark was in an upload and has been withdrawn since, as by `undo`.

    An upload cannot empty a grade, so staff must. A student is named once, and again for as long
    as the roster shows that mark. A 0 is often meant to stay, so it is named only once.
    """
    still_marked = {
        standing.student
        for standing in standings
        if not standing.excused and (standing.attempts or standing.score is not None)
    }
    withdrawn = []
    for student in [student for student in history.with_marks if student not in still_marked]:
        entry = roster.find(student) if roster else None
        is_staffs = entry and entry.grade is not None and not history.has_written(entry)
        if not is_staffs:
            withdrawn.append(history.with_marks[student])
        if is_staffs or not (entry and entry.grade):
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
    name = clipped(" ".join(standing.name.split()), 40)
    if name in ("", standing.student):
        name = printable(standing.student)
        facts = [detail]
    else:
        facts = [f"id {printable(standing.student)}", detail]
    return f"{name} ({', '.join(filter(None, facts))})" if any(facts) else name


def staff_comments(standing: Standing) -> str:
    """Return what staff wrote to this student, on the whole and on each written answer."""
    on_answers = [f"{a.question}: {a.comment}" for a in standing.answers if a.comment]
    return "\n\n".join(filter(None, [standing.comment, *on_answers]))


def _report_left_out(folder: Path, left_out: Mapping[str, Sequence[Standing]]) -> list[str]:
    """Write not-uploaded.txt, and return the notes on who has no row."""
    lines, notes = [], []
    for reason, standings in left_out.items():
        lines += [reason[:-1] + ":", *(f"  {_with_mark(standing)}" for standing in standings)]
        if reason in (EXCUSED, MISSING, _NEEDS_ATTENTION):
            # Whoever simply has no mark is in the run's summary already.
            standings = [standing for standing in standings if standing.score is not None]
        if standings and reason != _STAFF_GRADE:
            students = some([_with_mark(standing) for standing in standings])
            notes.append(f"The upload has no row for {students}. {reason}")
    if left_out:
        path = folder / LEFT_OUT_FILE
        count = sum(map(len, left_out.values()))
        write_whole(path, "\n".join(lines) + "\n")
        notes.append(f"See who has no row in the upload ({count:,}), and why: {path}")
    return notes


def _with_mark(standing: Standing) -> str:
    return named(standing, "" if standing.score is None else f"mark {points(standing.score)}")


def _note_on_grades(note: str, rows: Sequence[UploadRow], lms: str) -> str:
    """Fill in one of the notes above with each student, their grade in the LMS and ours."""
    both = "{} there, {} here" if note == _KEPT else "{} -> {}"
    students = [
        named(row.standing, both.format(points(row.entry.grade or 0), row.grade)) for row in rows
    ]
    return note.format(lms=lms, students=some(students, _MOST_NAMED))


def _note_on_scale(assignment: Assignment, roster: Roster) -> str:
    ours = points(assignment.max_score)
    if not roster.maximum:
        return f"The roster gives no maximum, so the marks are out of {ours}. Set that in the LMS."
    if (theirs := points(roster.maximum)) != ours:
        return f"The marks are scaled from {ours} to {lms_named(roster.lms).label}'s {theirs}."
    return ""
