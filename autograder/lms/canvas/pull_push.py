"""`canvas pull` and `canvas push`: fetching a class, and posting its marks and feedback.

A pull saves files in the format of Canvas's own download and gradebook export. A push's only record
of what it posted is the comment that it leaves on each submission. Unlike a local file, a comment
survives a crash here, always agrees with Canvas, and can be seen from a colleague's machine.
"""

import hashlib
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from autograder.files import spreadsheet_text, write_tree, write_whole
from autograder.gradebook.database import locked
from autograder.gradebook.late import require_same_due_date
from autograder.intake.limits import MIB, ZIP_BYTES
from autograder.lms.canvas import ATTACHMENT_KEY
from autograder.lms.canvas.api import Canvas, CanvasError, CanvasSubmission, Progress, try_each
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.upload import EXCUSED, MISSING, select_rows, staff_comments
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.standing import ClassMarks, Standing
from autograder.model.text import first_few
from autograder.reports.student import student_page
from autograder.tables import csv_bytes

_UNSAFE_IN_FILE_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|]+')
_MOST_NAME_BYTES = 100
_KIT_COMMENT = re.compile(
    r"Mark: (?P<grade>[0-9]+(\.[0-9]+)?)\. .* \(autograder (?P<digest>[0-9a-f]{12})\)", re.DOTALL
)
_RESUBMITTED = "They have handed in again since the pull. Pull and grade again."
_NOT_GRADED = "The work that was pulled last has not been graded. Run `autograder grade` on it."


class _PullRecord(BaseModel):
    """The contents of pull.json, which `push` uses to notice who has resubmitted since."""

    address: str
    attempts: dict[str, int | None]


class CanvasClass:
    """An assignment's submissions in Canvas, and their copy in `out`, the folder of marks."""

    def __init__(self, canvas: Canvas, assignment: Assignment, out: Path) -> None:
        found = canvas.find_assignment(assignment)
        if found is None:
            raise KitError(
                f'This Canvas course has no assignment called "{assignment.title}". Give --url '
                f"its own address, or create it: autograder canvas publish {assignment.name}"
            )
        if found.anonymize_students or found.moderated_grading:
            raise KitError(
                f'"{found.name}" is anonymous or moderated, so marks cannot be matched to '
                "students. Turn that off in Canvas, or grade its submissions.zip without a roster."
            )
        self.canvas = canvas
        self.assignment = assignment
        self.in_canvas = found
        self.out = out
        self.address = canvas.address.of_assignment(found.id)
        self.folder = out / "canvas"
        self.submissions = canvas.submissions(found)

    def pulled_attempts(self) -> dict[str, int | None] | None:
        """Return the number of each student's attempt in the last pull, if there was a pull."""
        try:
            record = _PullRecord.model_validate_json((self.folder / "pull.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        if record.address != self.address:
            raise KitError(
                f"{self.out} holds the class of {record.address}, not of {self.address}. Check "
                "--url, or choose another folder with --out."
            )
        return record.attempts

    def is_graded_since_pull(self) -> bool:
        results = self.out / "results.json"
        record = self.folder / "pull.json"
        return results.exists() and results.stat().st_mtime >= record.stat().st_mtime

    def pull(self, progress: Progress) -> dict[str, str]:
        """Fetch the class's work. Return the cause for each student whose work is not fetched."""
        require_same_due_date(self.assignment, self.in_canvas.due_at, "Canvas")
        if not self.submissions:
            raise KitError(f"Canvas lists no students for {self.address}. Publish it first.")
        with locked(self.out):
            if self.pulled_attempts() is None and self.folder.exists():
                raise KitError(f"{self.folder} is not a pull that can be read. Move it away.")
            # Fetch into a new folder, or an interrupted pull would look like missing work.
            scratch = self.out / ".pulling"
            shutil.rmtree(scratch, ignore_errors=True)
            failures = self._fetch_all(scratch / "new" / "submissions", progress)
            attempts = {student: row.attempt for student, row in self.submissions.items()}
            record = _PullRecord(address=self.address, attempts=attempts)
            write_whole(scratch / "new" / "pull.json", record.model_dump_json(indent=1))
            write_whole(scratch / "new" / "roster.csv", self._roster_csv())

            if self.folder.exists():
                self.folder.rename(scratch / "old")
            (scratch / "new").rename(self.folder)
            shutil.rmtree(scratch)
        return failures

    def _fetch_all(self, folder: Path, progress: Progress) -> dict[str, str]:
        def fetch(student: str) -> None:
            write_tree(folder, self._fetch_files(self.submissions[student]))

        folder.mkdir(parents=True)
        handed_in = [student for student, row in self.submissions.items() if row.attempt]
        failures = dict(try_each(handed_in, fetch, "Fetching", progress))
        for student in failures:
            row = self.submissions[student]
            # An empty file makes their work need attention, so that it does not count as missing.
            for file in row.attachments:
                (folder / f"{_name_prefix(row)}_{file.id}_not fetched from Canvas.txt").touch()
        return failures

    def _fetch_files(self, row: CanvasSubmission) -> dict[str, bytes]:
        """Fetch a student's files, and name them as Canvas's own download would."""
        if not row.attachments:
            return {f"{_name_prefix(row)}_text.html": (row.body or "").encode()}
        if sum(file.size or 0 for file in row.attachments) > ZIP_BYTES:
            raise CanvasError(f"It is over {ZIP_BYTES // MIB} MiB. Ask for the code alone.")
        files = {}
        for file in row.attachments:
            name = f"{_name_prefix(row)}_{file.id}_{_safe_name(file.display_name)}"
            # An attachment never changes, so the last pull's copy can be used again.
            earlier = self.folder / "submissions" / name
            is_kept = earlier.is_file() and earlier.stat().st_size == file.size
            files[name] = earlier.read_bytes() if is_kept else self.canvas.download(file)
        return files

    def _roster_csv(self) -> bytes:
        column = f"{self.assignment.name} ({self.in_canvas.id})"
        table = [
            ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", column],
            ["    Points Possible", "", "", "", "", points(self.in_canvas.points_possible or 0)],
        ]
        for student, row in self.submissions.items():
            ids = [
                spreadsheet_text(text or "") for text in (row.user.sis_user_id, row.user.login_id)
            ]
            table.append([spreadsheet_text(row.user.name), student, *ids, "", row.grade_cell])
        return csv_bytes(table)


def _name_prefix(row: CanvasSubmission) -> str:
    """Return the start of a student's file names, such as `samokafor_4821`."""
    name = re.sub(r"[\W_]", "", row.user.name.casefold())
    name = name.encode()[:_MOST_NAME_BYTES].decode(errors="ignore")
    return f"{name}_{row.user_id}" if name[:1].isalpha() else f"student{name}_{row.user_id}"


def _safe_name(name: str) -> str:
    name = _UNSAFE_IN_FILE_NAMES.sub("_", name).strip(". ")
    name = name.encode()[-_MOST_NAME_BYTES:].decode(errors="ignore")
    # A name such as `12_a.py` or `text.html` would be misread as part of Canvas's own prefix.
    return re.sub(r"^(?:([0-9]+)_|(?=text\.html$|link\.html$))", r"\1-", name) or "file"


@dataclass(frozen=True)
class _Posting:
    """The mark and the feedback that one student should have in Canvas."""

    standing: Standing
    grade: str
    """The mark on Canvas's scale."""
    digest: str
    """A hash of the attempt's number and the feedback page. The kit's comment ends with it."""


class Push:
    """Works out what to post for each student. Nothing changes in Canvas until `apply`.

    A `row` is one student's submission, mark and comments, as Canvas has them.
    """

    def __init__(self, pulled: CanvasClass, marks: ClassMarks, overwrite: Collection[str]) -> None:
        """For the student ids in `overwrite`, a mark that staff typed in Canvas is replaced."""
        self._pulled = pulled
        self._marks = marks
        self._overwrite = overwrite
        self._rows = pulled.submissions
        self._pulled_attempts = _require_ready(pulled, marks)
        if unknown := sorted({*overwrite} - {"all", *self._rows}):
            raise KitError(f"--overwrite takes a Canvas id, or all. Nobody has {unknown[0]}.")
        self.postings: dict[str, _Posting] = {}
        self.left_alone: dict[str, list[str]] = {}
        """The students who are excused or handed in nothing. The key is the reason."""
        self.held: dict[str, str] = {}
        """For each student whose mark is held back, what staff have to settle first."""
        self.to_post: dict[str, str] = {}
        """What would be posted for each student, such as `17 -> 18 and feedback`."""

        self._choose_marks()
        self._hold_groups_with_different_marks()
        for student in self.postings:
            changes = self._changes(self._rows[student])
            if changes and student not in self.held:
                self.to_post[student] = changes

    def apply(self, progress: Progress) -> dict[str, str]:
        """Post the marks. Return the cause for each student whose mark or feedback is missing."""
        reasons = dict.fromkeys(self.to_post, "Canvas does not show it. Run this again.")
        # If Canvas keeps failing we stop posting, but still read back what has arrived.
        with suppress(CanvasError):
            for student, cause in try_each(self.to_post, self._post, "Posting", progress):
                reasons[student] = cause
        try:
            now = self._pulled.canvas.submissions(self._pulled.in_canvas)
        except CanvasError as error:
            raise KitError(f"Marks may be in Canvas, but none were read back. {error}") from None
        return {
            student: reason
            for student, reason in reasons.items()
            if student not in now or self._changes(now[student])
        }

    def _choose_marks(self) -> None:
        """Put each student in `postings`, `left_alone` or `held`, by a file upload's rules."""
        entries = tuple(
            RosterEntry(
                student,
                row.user.name,
                excused=bool(row.excused),
                grade_cell=row.grade_cell,
                handed_in=bool(row.attempt),
            )
            for student, row in self._rows.items()
        )
        roster = Roster("canvas", entries, maximum=self._pulled.in_canvas.points_possible)
        uploads, left_out = select_rows(self._pulled.assignment, roster, self._marks.standings)
        for reason, standings in left_out.items():
            if reason in (EXCUSED, MISSING):
                self.left_alone[reason] = [standing.student for standing in standings]
            else:
                self.held |= {standing.student: standing.reason or reason for standing in standings}

        known = {standing.student for standing in self._marks.standings}
        for student, row in self._rows.items():
            if student not in known and row.attempt and not row.excused:
                was_pulled = self._pulled_attempts.get(student)
                self.held[student] = _NOT_GRADED if was_pulled else _RESUBMITTED

        for upload in uploads:
            standing = upload.standing
            student = standing.student
            attempt = self._pulled_attempts.get(student)
            content = f"{attempt} ".encode() + self._feedback_page(standing)
            posting = _Posting(standing, upload.grade, hashlib.sha256(content).hexdigest()[:12])
            if why := self._why_not_to_post(posting, self._rows[student]):
                self.held[student] = why
            else:
                self.postings[student] = posting

    def _hold_groups_with_different_marks(self) -> None:
        """Canvas gives one member's mark to the whole group, so post only if all marks agree."""
        for group in self._pulled.canvas.groups_sharing_a_mark(self._pulled.in_canvas):
            members = [s for s in sorted(group) if s in self._rows and not self._rows[s].excused]
            grades = {s: self.postings[s].grade if s in self.postings else "none" for s in members}
            if len(set(grades.values())) <= 1:
                continue
            marks = first_few([f"{self._rows[s].user.name} ({s}) has {grades[s]}" for s in members])
            for student in members:
                if student in self.postings and self._lacks_mark(self._rows[student]):
                    self.held[student] = (
                        f"Canvas would pass this mark on to the whole group, but {marks}. Give "
                        "overrides, excuse a member in Canvas, or grade students individually."
                    )

    def _why_not_to_post(self, posting: _Posting, row: CanvasSubmission) -> str:
        """Say why this mark must not be posted, or return "" if it may be."""
        student = posting.standing.student
        if row.excused:
            return EXCUSED
        if row.attempt != self._pulled_attempts.get(student):
            return _RESUBMITTED
        if row.attempt and not self._was_graded(posting.standing, row):
            return _NOT_GRADED

        comment = self._last_kit_comment(row)
        last_posted = float(comment["grade"]) if comment else None
        is_from_kit = row.mark in (float(posting.grade), last_posted)
        is_automatic = not comment and _is_automatic_mark(row)
        if is_from_kit or is_automatic or student in self._overwrite or "all" in self._overwrite:
            return ""
        return (
            f"Staff made the mark in Canvas {row.grade_cell or 'empty'}, and the kit has "
            f"{posting.grade}. To replace it, add --overwrite {student}."
        )

    def _was_graded(self, standing: Standing, row: CanvasSubmission) -> bool:
        """Whether the files that Canvas has now are the ones that were graded."""
        if standing.origin.owner != standing.student:
            # The work that counts came another way, such as by e-mail.
            return self._pulled.is_graded_since_pull()
        seen = {key for key in standing.origin.keys if key.startswith(ATTACHMENT_KEY)}
        return seen == {f"{ATTACHMENT_KEY}{file.id}" for file in row.attachments}

    def _last_kit_comment(self, row: CanvasSubmission) -> re.Match[str] | None:
        for comment in sorted(row.submission_comments, key=lambda c: c.id, reverse=True):
            match = _KIT_COMMENT.fullmatch(comment.comment.strip())
            # A student could type the same words, so a comment by a student does not count.
            if match and comment.attachments and str(comment.author_id) not in self._rows:
                return match
        return None

    def _lacks_mark(self, row: CanvasSubmission) -> bool:
        # After a resubmission, Canvas wants even the same mark given again.
        grade = float(self.postings[str(row.user_id)].grade)
        return row.mark != grade or row.grade_matches_current_submission is False

    def _lacks_feedback(self, row: CanvasSubmission) -> bool:
        posting = self.postings[str(row.user_id)]
        comment = self._last_kit_comment(row)
        return not comment or comment.group("grade", "digest") != (posting.grade, posting.digest)

    def _changes(self, row: CanvasSubmission) -> str:
        """Say what Canvas lacks for this student, or return "" if it has everything."""
        grade = self.postings[str(row.user_id)].grade
        changes = []
        if self._lacks_mark(row):
            changes.append(f"{row.grade_cell} -> {grade}" if row.grade_cell else grade)
        if self._lacks_feedback(row):
            changes.append("feedback")
        return " and ".join(changes)

    def _post(self, student: str) -> None:
        """Post one student's mark and feedback. Raise `CanvasError` if that must not be done.

        Canvas's bulk call is quicker, but it drops files silently, and overwrites newer changes.
        """
        canvas = self._pulled.canvas
        posting = self.postings[student]
        file = None
        path = f"assignments/{self._pulled.in_canvas.id}/submissions/{student}"
        if self._lacks_feedback(self._rows[student]):
            # Uploading first is safe: nobody sees the file until it is attached to a comment.
            page = self._feedback_page(posting.standing)
            file = canvas.upload(f"{path}/comments/files", "feedback.html", page)
        # A large class takes minutes, so check that nothing has changed since the push began.
        row = canvas.submission(path)
        if why := self._why_not_to_post(posting, row):
            raise CanvasError(why)

        fields: dict[str, Any] = {}
        if self._lacks_mark(row):
            fields["submission"] = {"posted_grade": posting.grade}
            fields["prefer_points_over_scheme"] = True
        if file and self._lacks_feedback(row):
            fields["comment"] = {"text_comment": _comment(posting), "file_ids": [file.id]}
            if row.attempt:
                fields["comment"]["attempt"] = row.attempt
        if fields:
            canvas.call(CanvasSubmission, "PUT", path, **fields)

    def _feedback_page(self, standing: Standing) -> bytes:
        marking = self._marks.marking_of(standing)
        feedback = marking.feedback if marking else None
        return student_page(self._pulled.assignment, standing, feedback).encode()


def _require_ready(pulled: CanvasClass, marks: ClassMarks) -> dict[str, int | None]:
    """Raise `KitError` unless these marks can go to Canvas. Return the pulled attempts."""
    in_canvas = pulled.in_canvas
    if not in_canvas.published:
        raise KitError(f'"{in_canvas.name}" takes no marks until it is published in Canvas.')
    if in_canvas.grading_type in ("pass_fail", "not_graded") or not in_canvas.points_possible:
        raise KitError(f'"{in_canvas.name}" takes no points. In Canvas, have it graded in points.')
    attempts = pulled.pulled_attempts()
    if attempts is None or marks.lms != "canvas":
        raise KitError(
            f"The marks in {pulled.out} are not from a pull, so a resubmission would go unnoticed. "
            f"Run `autograder canvas pull {pulled.assignment.name}`, and grade that."
        )
    return attempts


def _comment(posting: _Posting) -> str:
    text = f"Mark: {posting.grade}. The attached page has your feedback."
    if from_staff := staff_comments(posting.standing):
        text += f"\n\nFrom the course staff: {from_staff}"
    return f"{text} (autograder {posting.digest})"


def _is_automatic_mark(row: CanvasSubmission) -> bool:
    """Whether Canvas itself gave this mark for missing work, and the work has come in since."""
    by_nobody = "grader_id" in row.model_fields_set and row.grader_id is None
    return by_nobody and row.attempt == 1 and row.grade_matches_current_submission is False
