"""Chooses the marks that go back to the LMS, writes the files, and says how to upload them."""

import codecs
import csv
import html
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal
from pathlib import Path

from autograder.files import replacing, write_whole, zip_entry
from autograder.lms import lms_named
from autograder.lms.download import Download
from autograder.lms.roster import Roster, RosterEntry
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.marking import Feedback
from autograder.model.results import points
from autograder.model.standing import MarkingOf, Standing, Status
from autograder.model.submission import Origin
from autograder.model.text import clipped, printable, some
from autograder.reports.plain import feedback_text
from autograder.reports.write import PageOf

GRADES_FILE = "grades.csv"
FEEDBACK_FILE = "feedback.zip"

_END = "(End of the automatic feedback.)"
LEFT_OUT_FILE = "not-uploaded.txt"
LeftOut = Mapping[str, Sequence[Standing]]
"""Students without a row, by the reason."""

_CENT = Decimal("0.01")
_EXCUSED = "They are excused"
_NEEDS_ATTENTION = "They need attention"
_MISSING = "They handed in nothing"


@dataclass(frozen=True)
class UploadRow:
    """A student's row in the upload."""

    entry: RosterEntry
    standing: Standing
    grade: str
    """On the LMS's scale, with a decimal point."""


@dataclass(frozen=True)
class Upload:
    """All that an LMS's folder needs to write its files."""

    folder: Path
    assignment: Assignment
    roster: Roster
    marks: Sequence[UploadRow]
    marking_of: MarkingOf
    page_of: PageOf

    def feedback(self, standing: Standing) -> Feedback | None:
        marking = self.marking_of(standing)
        return marking.feedback if marking else None

    def html_comment(self, mark: UploadRow) -> str:
        """An upload replaces the LMS's comment, so repeat whatever of that is not the kit's own."""
        text = feedback_text(self.assignment, mark.standing, self.feedback(mark.standing))
        title = r"\s+".join(map(re.escape, html.escape(self.assignment.title).split()))
        end = r"\s+".join(map(re.escape, _END.split()))
        earlier = rf"(?s)(<p>)?{title}:\s+[\d.]+\s+/\s+[\d.]+(.*{end}(</p>)?|.*)"
        theirs = re.sub(earlier, " ", mark.entry.comment).strip()
        ours = html.escape(f"{text}\n{_END}").replace("\n", "<br>")
        # PHP's CSV reader takes a backslash for an escape.
        return f"{theirs}<p>{ours}</p>".replace("\\", "&#92;")

    def unsent_comments(self) -> list[str]:
        """The step that is needed where the LMS's files have no place for comments."""
        students = [mark.entry.student for mark in self.marks if staff_comments(mark.standing)]
        step = "Staff comments are not in this upload. Paste them in, or send their page in"
        return [f"{step} feedback/, for: {some(students)}."] if students else []

    def write_grades(
        self,
        headings: Sequence[str],
        rows: Iterable[Sequence[str]],
        name: str = GRADES_FILE,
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
        with replacing(self.folder / FEEDBACK_FILE) as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in entries:
                archive.writestr(zip_entry(name), content)
        return self.folder / FEEDBACK_FILE


def named(standing: Standing, detail: str = "") -> str:
    """Name a student in a note for staff, as in `Ada Byron (id 4, 18 -> 14)`."""
    name = clipped(" ".join(standing.name.split()), 40)
    if name in ("", standing.student):
        return f"{standing.student} ({detail})" if detail else standing.student
    return f"{name} (id {standing.student}{', ' if detail else ''}{detail})"


def staff_comments(standing: Standing) -> str:
    """What staff wrote to this student, on the whole and on each written answer."""
    on_answers = (f"{a.question}: {a.comment}" for a in standing.answers if a.comment)
    return "\n\n".join(filter(None, [standing.comment, *on_answers]))


def write_upload(
    folder: Path,
    assignment: Assignment,
    download: Download,
    standings: Sequence[Standing],
    marking_of: MarkingOf,
    page_of: PageOf,
) -> list[str]:
    """Write into `folder`, and return the steps. They start with whoever has no row."""
    roster, marks, left_out = select_marks(assignment, download, standings)
    kind = lms_named(roster.lms).roster
    assert kind
    steps = kind.write_upload(Upload(folder, assignment, roster, marks, marking_of, page_of))
    steps += roster.last_steps
    if not marks:
        steps = ["There is nothing to upload yet."]
    return [*_left_out(folder, left_out), *_remarks(assignment, roster, marks), *steps]


def select_marks(
    assignment: Assignment, download: Download, standings: Sequence[Standing]
) -> tuple[Roster, list[UploadRow], LeftOut]:
    """The marks that may go to the LMS, on its scale, and who is left out."""
    if download.roster is None:
        raise KitError("An upload needs the LMS's gradebook file. Give it with --roster.")
    roster = download.roster
    entries = {entry.student: entry for entry in roster.entries}
    owners = _owners(download)
    has_groups = any(standing.origin.unlisted_group for standing in standings)
    marks: list[UploadRow] = []
    left_out: dict[str, list[Standing]] = defaultdict(list)
    for standing in standings:
        entry = entries.get(standing.student)
        if reason := _why_no_row(standing, entry, owners, has_groups):
            left_out[reason].append(standing)
        elif entry and standing.score is not None:
            marks.append(
                UploadRow(entry, standing, scale_mark(standing.score, assignment, roster.maximum))
            )
    return roster, marks, left_out


def scale_mark(score: float, assignment: Assignment, maximum: float | None) -> str:
    """The mark on the LMS's scale. It is never rounded past the maximum, which Moodle skips."""
    if not maximum or not assignment.max_score:
        return points(score)
    full = Decimal(str(maximum))
    grade = Decimal(str(score)) * full / Decimal(str(assignment.max_score))
    return points(
        float(min(grade.quantize(_CENT, ROUND_HALF_UP), full.quantize(_CENT, ROUND_DOWN)))
    )


def _owners(download: Download) -> dict[str, set[str]]:
    """Whose each bundle of this download is. An unmatched one is nobody's."""
    owners: dict[str, set[str]] = defaultdict(set)
    for submission in download.submissions:
        if submission.origin.unmatched:
            owners.setdefault(_key(submission.origin), set())
        else:
            owners[_key(submission.origin)].add(printable(submission.student))
    owners.pop("", None)
    return dict(owners)


def _key(origin: Origin) -> str:
    return origin.keys[0] if origin.keys else ""


def _why_no_row(
    standing: Standing,
    entry: RosterEntry | None,
    owners: Mapping[str, set[str]],
    has_groups: bool,
) -> str:
    by_hand = bool(standing.override_reason)
    if standing.excused or (entry and entry.excused):
        return _EXCUSED
    if standing.status is Status.NEEDS_ATTENTION:
        return _NEEDS_ATTENTION
    if entry and entry.handed_in and not standing.attempts and not by_hand:
        return entry.problem.removesuffix(".") or (
            "The LMS shows an attempt, but no file is known to be theirs. Match the unmatched "
            "files, download the submissions again, or give an override in adjustments.csv"
        )
    if has_groups and not standing.attempts and not by_hand:
        return "No file is known to be theirs, but they may be in a group that handed in"
    if standing.score is None:
        return _MISSING
    if entry is None:
        return "They have a mark, but are not on this roster. Export it again, with no filter on"
    if entry.closed or by_hand:
        return entry.closed
    if not standing.attempts:
        return "" if entry.takes_zero else "No zero was sent, because the LMS has a grade for them"
    # A row of the mapping means particular files, and another student's may bear the same name.
    key = "" if standing.origin.mapped_by else _key(standing.origin)
    if standing.student not in owners.get(key, {standing.student}):
        return (
            "Their mark is from files that are no longer known to be theirs. Check mapping.csv, "
            "or give an override in adjustments.csv"
        )
    if standing.origin.needs_roster:
        return (
            "Their work was graded without the worksheet, so it may be a draft or a group's. "
            "Grade that download again with --roster"
        )
    return ""


def left_out_lines(left_out: LeftOut) -> Iterator[str]:
    for reason, standings in left_out.items():
        yield f"{reason}:"
        yield from (f"  {_described(standing)}" for standing in standings)


def _left_out(folder: Path, left_out: LeftOut) -> Iterator[str]:
    for reason, standings in left_out.items():
        # Whoever simply has no mark is in the run's summary already.
        told = reason in (_EXCUSED, _NEEDS_ATTENTION, _MISSING)
        if named := [s.student for s in standings if s.score is not None or not told]:
            yield f"The upload has no row for {some(named)}. {reason}."
    if left_out:
        write_whole(folder / LEFT_OUT_FILE, "\n".join([*left_out_lines(left_out), ""]))
        count = sum(map(len, left_out.values()))
        yield f"See who has no row in the upload ({count:,}), and why: {folder / LEFT_OUT_FILE}"


def _described(standing: Standing) -> str:
    mark = "" if standing.score is None else f"(mark: {points(standing.score)})"
    parts = (standing.student, standing.name, mark)
    return printable("  ".join(" ".join(part.split()) for part in parts if part))


def _remarks(assignment: Assignment, roster: Roster, marks: Sequence[UploadRow]) -> Iterator[str]:
    if not marks:
        return
    ours, lms = points(assignment.max_score), lms_named(roster.lms)
    if not roster.maximum:
        yield f"The roster gives no maximum, so the marks are out of {ours}. Set that in the LMS."
    elif points(roster.maximum) != ours:
        yield f"The marks are scaled from {ours} to {lms.label}'s {points(roster.maximum)}."
    replaced = [m.entry.student for m in marks if m.entry.grade not in (None, float(m.grade))]
    if replaced and lms.roster and lms.roster.imports_grades:
        yield f"The upload replaces a different grade in {lms.label} for: {some(replaced)}."
