"""Chooses the marks that go back to the LMS, writes the files, and says how to upload them."""

import codecs
import csv
import html
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal
from pathlib import Path

from autograder.files import replacing, write_whole, zip_entry
from autograder.lms import lms_named
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.upload_history import END_OF_COMMENT, UploadHistory, grade_in_comment, shows
from autograder.model.assignment import Assignment
from autograder.model.marking import Feedback
from autograder.model.results import points
from autograder.model.standing import MarkingOf, Standing, Status
from autograder.model.text import clipped, printable, some
from autograder.reports.plain import feedback_text
from autograder.reports.write import PageOf

LEFT_OUT_FILE = "not-uploaded.txt"
LeftOut = dict[str, list[Standing]]
"""Students without a row, by the reason."""

_CENT = Decimal("0.01")
_EXCUSED = "They are excused"
_NEEDS_ATTENTION = "They need attention"
_MISSING = "They handed in nothing"
_STAFF_GRADE = "Staff set their grade by hand in the LMS"
_MOST_NAMED = 50


@dataclass(frozen=True)
class UploadRow:
    """A student's row in the upload."""

    entry: RosterEntry
    standing: Standing
    grade: str
    """On the LMS's scale, with a decimal point."""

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
        dialect: type[csv.Dialect] = csv.excel,
    ) -> Path:
        with replacing(self.folder / name) as file:
            file.write(byte_order_mark)
            writer = csv.writer(codecs.getwriter(encoding)(file, "xmlcharrefreplace"), dialect)
            writer.writerow(headings)
            writer.writerows(rows)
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
    roster_format = lms_named(roster.lms).roster
    assert roster_format
    rows, left_out = select_rows(assignment, roster, standings, history)
    notes = withdrawn_marks(history, standings, roster)
    if roster_format.imports_grades:
        rows, on_grades = _compare_with_lms(assignment, roster, rows, left_out, history)
        notes += on_grades
        history.lms = roster.lms
        for row in rows:
            history.add_grade(row.entry.student, float(row.grade))
            history.with_marks[row.entry.student] = named(row.standing, f"given {row.grade}")
    upload = Upload(folder, assignment, roster, rows, marking_of, page_of, history)
    steps = [*_scale_note(assignment, roster), *roster_format.write_upload(upload)]
    steps = [*steps, roster.last_step] if rows else ["There is nothing to upload yet."]
    notes += _report_left_out(folder, left_out)
    return list(filter(None, [roster.due_date_doubt, *notes, *steps]))


def select_rows(
    assignment: Assignment, roster: Roster, standings: Sequence[Standing], history: UploadHistory
) -> tuple[list[UploadRow], LeftOut]:
    """Return the marks that may go to the LMS, on its scale, and who is left out."""
    entries = {entry.student: entry for entry in roster.entries}
    has_groups = any(standing.origin.unlisted_group for standing in standings)
    rows: list[UploadRow] = []
    left_out: LeftOut = defaultdict(list)
    for standing in standings:
        entry = entries.get(standing.student)
        if reason := _why_no_row(standing, entry, has_groups, standing.student in history.grades):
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


def _why_no_row(
    standing: Standing, entry: RosterEntry | None, has_groups: bool, had_row: bool
) -> str:
    """Say why this student gets no row in the upload, or return "" if they get one."""
    overridden = bool(standing.override_reason)
    if standing.excused or (entry and entry.excused):
        return _EXCUSED
    if standing.status is Status.NEEDS_ATTENTION:
        return _NEEDS_ATTENTION
    if not standing.attempts and not overridden:
        if entry and entry.handed_in and had_row and not entry.problem:
            return "Their work is no longer in the gradebook. To bring it back, grade it again"
        if entry and entry.handed_in:
            return entry.problem.removesuffix(".") or (
                "The LMS shows an attempt, but no file is known to be theirs. Download the "
                "submissions again, match any unmatched file, or give an override in "
                "adjustments.csv"
            )
        if has_groups:
            return "No file is known to be theirs, but they may be in a group that handed in"
    if standing.score is None:
        return _MISSING
    if entry is None and standing.origin.filed_by_hand:
        return (
            "They have a mark, but nobody on this roster has that id. Say whose work it is in "
            "mapping.csv, or export the roster again with no filter on"
        )
    if entry is None:
        return "They have a mark, but are not on this roster. Export it again, with no filter on"
    if entry.closed:
        return entry.closed
    if overridden:
        return ""
    if not standing.attempts:
        return "" if entry.takes_zero else "No zero was sent, because the LMS has a grade for them"
    if standing.origin.needs_roster:
        return (
            "Their work was graded without the worksheet, so it may be a draft or a group's. "
            "Grade that download again with --roster"
        )
    return ""


def _compare_with_lms(
    assignment: Assignment,
    roster: Roster,
    rows: Sequence[UploadRow],
    left_out: LeftOut,
    history: UploadHistory,
) -> tuple[list[UploadRow], list[str]]:
    """Return the rows to send, and notes on the grades in the LMS that they keep or replace."""
    lms, full = lms_named(roster.lms), roster.maximum or assignment.max_score
    sent, kept = [], []
    by_hand: list[str] = []
    regraded: list[str] = []
    for row in rows:
        entry, standing = row.entry, row.standing
        by_staff = history.is_staff_grade(entry, assignment, full)
        if entry.grade is not None and not by_staff:
            history.add_grade(entry.student, entry.grade)
        if entry.grade is None or not row.changes_grade:
            sent.append(row)
            continue
        # A new override beats a grade typed in the LMS. If our comment there shows the override
        # already, then it is the typed grade that is newer.
        overrules = standing.override_reason and (
            grade_in_comment(entry, assignment, full) != float(row.grade)
        )
        may_be_automatic = lms.gives_own_zeros and entry.grade == 0
        if by_staff and not overrules and not may_be_automatic:
            kept.append(named(standing, f"{points(entry.grade)} there, {row.grade} here"))
            left_out[_STAFF_GRADE].append(standing)
            history.with_marks.pop(entry.student, None)
            continue
        sent.append(row)
        change = named(standing, f"{points(entry.grade)} -> {row.grade}")
        (by_hand if by_staff else regraded).append(change)
    notes = []
    if kept:
        notes.append(
            f"Staff set these grades by hand in {lms.label}, so the upload leaves them alone: "
            f"{some(kept, _MOST_NAMED)}. To send feedback with that mark, enter it under "
            "`override` in adjustments.csv. To send the kit's mark, clear the grade there and "
            "download the roster again."
        )
    if kept and lms.deducts_lateness:
        notes[-1] += f" A grade that {lms.label} lowered for lateness looks the same to the kit."
    if by_hand:
        notes.append(
            f"The upload REPLACES grades in {lms.label} that did not come from the kit: "
            f"{some(by_hand, _MOST_NAMED)}. To keep one, enter it under `override` in "
            "adjustments.csv and run this again first."
        )
    if regraded:
        notes.append(f"The upload changes the kit's earlier grades for: {some(regraded)}.")
    return sent, notes


def withdrawn_marks(
    history: UploadHistory, standings: Sequence[Standing], roster: Roster | None = None
) -> list[str]:
    """Name the students whose mark was in an upload and has been withdrawn since, as by `undo`.

    An upload cannot empty a grade, so staff must. A student is named once, and again for as long
    as the roster shows that mark.
    """
    still_marked = {
        standing.student
        for standing in standings
        if not standing.excused and (standing.attempts or standing.score is not None)
    }
    missing = {standing.student for standing in standings if not standing.excused} - still_marked
    withdrawn, advice = [], ""
    for student in [student for student in history.with_marks if student not in still_marked]:
        entry = roster.find(student) if roster else None
        is_there = entry and any(shows(entry, grade) for grade in history.grades[student])
        if is_there or not entry or entry.grade is None:  # Any other grade is staff's own.
            withdrawn.append(history.with_marks[student])
            if student in missing and history.with_marks[student].endswith("given 0)"):
                advice = " To keep a 0 for missing work instead, grade with --missing-zero."
        # A 0 for missing work is often meant to stay, so it is not brought up again.
        if not (is_there and entry and entry.grade):
            del history.with_marks[student]
    if not withdrawn:
        return []
    return [
        "An earlier upload had marks for students who now have none. If you uploaded it, clear "
        f"the grade and feedback in {lms_named(history.lms).label} for: {', '.join(withdrawn)}."
        + advice
    ]


def named(standing: Standing, detail: str = "") -> str:
    """Name a student in a note for staff, as in `Ada Byron (id 4, 18 -> 14)`."""
    name = clipped(" ".join(standing.name.split()), 40)
    if name in ("", standing.student):
        name, facts = printable(standing.student), [detail]
    else:
        facts = [f"id {printable(standing.student)}", detail]
    return f"{name} ({', '.join(filter(None, facts))})" if any(facts) else name


def staff_comments(standing: Standing) -> str:
    """Return what staff wrote to this student, on the whole and on each written answer."""
    on_answers = (f"{a.question}: {a.comment}" for a in standing.answers if a.comment)
    return "\n\n".join(filter(None, [standing.comment, *on_answers]))


def left_out_lines(left_out: Mapping[str, Sequence[Standing]]) -> Iterator[str]:
    for reason, standings in left_out.items():
        yield f"{reason}:"
        yield from (f"  {_with_mark(standing)}" for standing in standings)


def _report_left_out(folder: Path, left_out: LeftOut) -> Iterator[str]:
    """Write not-uploaded.txt, and yield the notes on who has no row."""
    for reason, standings in left_out.items():
        if reason in (_EXCUSED, _NEEDS_ATTENTION, _MISSING):
            # Whoever simply has no mark is in the run's summary already.
            standings = [standing for standing in standings if standing.score is not None]
        if standings and reason != _STAFF_GRADE:
            yield f"The upload has no row for {some(list(map(_with_mark, standings)))}. {reason}."
    if left_out:
        write_whole(folder / LEFT_OUT_FILE, "\n".join([*left_out_lines(left_out), ""]))
        count = sum(map(len, left_out.values()))
        yield f"See who has no row in the upload ({count:,}), and why: {folder / LEFT_OUT_FILE}"


def _with_mark(standing: Standing) -> str:
    return named(standing, "" if standing.score is None else f"mark {points(standing.score)}")


def _scale_note(assignment: Assignment, roster: Roster) -> Iterator[str]:
    ours, label = points(assignment.max_score), lms_named(roster.lms).label
    if not roster.maximum:
        yield f"The roster gives no maximum, so the marks are out of {ours}. Set that in the LMS."
    elif points(roster.maximum) != ours:
        yield f"The marks are scaled from {ours} to {label}'s {points(roster.maximum)}."
