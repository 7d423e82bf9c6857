"""Posts marks and feedback through Canvas's API, one student at a time, and reads them back.

The record of what was posted is the kit's own comment in Canvas. So it cannot be lost in a crash,
or disagree with Canvas, and a colleague's machine sees it too.
"""

import hashlib
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from autograder.lms.canvas import ATTACHMENT_KEY
from autograder.lms.canvas.api import CanvasError, CanvasSubmission, Progress, try_each
from autograder.lms.canvas.pull import CanvasClass
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.upload import EXCUSED, MISSING, select_rows, staff_comments
from autograder.model.errors import KitError
from autograder.model.standing import ClassMarks, Standing
from autograder.model.text import some
from autograder.reports.student import student_page

_OUR_COMMENT = re.compile(
    r"Mark: (?P<grade>[0-9]+(\.[0-9]+)?)\. .* \(autograder (?P<digest>[0-9a-f]{12})\)", re.DOTALL
)
_RESUBMITTED = "They have handed in again since the pull. Pull and grade again."
_NOT_GRADED = "The work that was pulled last has not been graded. Run `autograder grade` on it."


@dataclass(frozen=True)
class _Wanted:
    """The mark and the feedback that one student should have in Canvas."""

    standing: Standing
    grade: str
    """The mark on Canvas's scale."""
    digest: str
    """This ends the kit's comment, and changes whenever the attempt or its feedback does."""


class Push:
    """Sorts the class by what a push would do. Nothing changes in Canvas until `apply`.

    A `row` is one student's submission, mark and comments, as Canvas has them.
    """

    def __init__(self, pulled: CanvasClass, marks: ClassMarks, overwrite: Collection[str]) -> None:
        """`overwrite` has the ids of the students whose marks from staff may be replaced."""
        self._pulled = pulled
        self._marks = marks
        self._overwrite = overwrite
        self._rows = pulled.submissions
        self._attempts = _require_ready(pulled, marks)
        if unknown := sorted({*overwrite} - {"all", *self._rows}):
            raise KitError(f"--overwrite takes a Canvas id, or all. Nobody has {unknown[0]}.")
        self.wanted: dict[str, _Wanted] = {}
        self.left_alone: dict[str, list[str]] = {}
        """The students who are excused or handed in nothing, under that reason."""
        self.held: dict[str, str] = {}
        """What staff have to settle before each of these students' marks can go."""
        self.to_post: dict[str, str] = {}
        """What would be posted for each student, such as `17 -> 18 and feedback`."""

        self._choose_marks()
        self._hold_divided_groups()
        for student in self.wanted:
            changes = self._changes(self._rows[student])
            if changes and student not in self.held:
                self.to_post[student] = changes

    def apply(self, progress: Progress) -> dict[str, str]:
        """Post the marks. Return, by student, why Canvas does not show their mark and feedback."""
        reasons = dict.fromkeys(self.to_post, "Canvas does not show it. Run this again.")
        # If Canvas keeps failing we stop posting, but still read back what has arrived.
        with suppress(CanvasError):
            for student, cause in try_each(self.to_post, self._post, "Posting", progress):
                reasons[student] = cause
        try:
            now = self._pulled.canvas.submissions(self._pulled.theirs)
        except CanvasError as error:
            raise KitError(f"Marks may be in Canvas, but none were read back. {error}") from None
        return {s: reasons[s] for s in self.to_post if s not in now or self._changes(now[s])}

    def _choose_marks(self) -> None:
        """Apply upload/'s rules to the roster that Canvas would export now, and then our own."""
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
        roster = Roster("canvas", entries, maximum=self._pulled.theirs.points_possible)
        uploads, left_out = select_rows(self._pulled.ours, roster, self._marks.standings)
        for reason, standings in left_out.items():
            if reason in (EXCUSED, MISSING):
                self.left_alone[reason] = [standing.student for standing in standings]
            else:
                self.held |= {standing.student: standing.reason or reason for standing in standings}

        known = {standing.student for standing in self._marks.standings}
        for student, row in self._rows.items():
            if student not in known and row.attempt and not row.excused:
                self.held[student] = _NOT_GRADED if self._attempts.get(student) else _RESUBMITTED

        for upload in uploads:
            standing = upload.standing
            student = standing.student
            content = f"{self._attempts.get(student)} ".encode() + self._page(standing)
            wanted = _Wanted(standing, upload.grade, hashlib.sha256(content).hexdigest()[:12])
            if obstacle := self._obstacle(wanted, self._rows[student]):
                self.held[student] = obstacle
            else:
                self.wanted[student] = wanted

    def _hold_divided_groups(self) -> None:
        """Hold back each group whose members' marks differ, since Canvas would pass one on."""
        for group in self._pulled.canvas.groups_sharing_a_mark(self._pulled.theirs):
            members = [s for s in sorted(group) if s in self._rows and not self._rows[s].excused]
            grades = {s: self.wanted[s].grade if s in self.wanted else "none" for s in members}
            if len(set(grades.values())) <= 1:
                continue
            marks = some([f"{self._rows[s].user.name} ({s}) has {grades[s]}" for s in members])
            for student in members:
                if student in self.wanted and self._lacks_mark(self._rows[student]):
                    self.held[student] = (
                        f"Canvas would pass this mark on to the whole group, but {marks}. Give "
                        "overrides, excuse a member in Canvas, or grade students individually."
                    )

    def _obstacle(self, wanted: _Wanted, row: CanvasSubmission) -> str:
        """Say why this mark must not be posted, or return "" if it may be."""
        student = wanted.standing.student
        if row.excused:
            return EXCUSED
        if row.attempt != self._attempts.get(student):
            return _RESUBMITTED
        if row.attempt and not self._was_graded(wanted.standing, row):
            return _NOT_GRADED

        comment = self._our_last_comment(row)
        our_last_mark = float(comment["grade"]) if comment else None
        is_ours = row.mark in (float(wanted.grade), our_last_mark)
        is_automatic = not comment and _is_for_missing_work(row)
        if is_ours or is_automatic or student in self._overwrite or "all" in self._overwrite:
            return ""
        return (
            f"Staff made the mark in Canvas {row.grade_cell or 'empty'}, and the kit has "
            f"{wanted.grade}. To replace it, add --overwrite {student}."
        )

    def _was_graded(self, standing: Standing, row: CanvasSubmission) -> bool:
        """Whether the gradebook has seen the work that Canvas has."""
        if standing.origin.owner != standing.student:
            # The work that counts came another way, such as by e-mail.
            return self._pulled.is_graded_since_pull()
        seen = {key for key in standing.origin.keys if key.startswith(ATTACHMENT_KEY)}
        return seen == {f"{ATTACHMENT_KEY}{file.id}" for file in row.attachments}

    def _our_last_comment(self, row: CanvasSubmission) -> re.Match[str] | None:
        for comment in sorted(row.submission_comments, key=lambda c: c.id, reverse=True):
            match = _OUR_COMMENT.fullmatch(comment.comment.strip())
            # A student can write the same words.
            if match and comment.attachments and str(comment.author_id) not in self._rows:
                return match
        return None

    def _lacks_mark(self, row: CanvasSubmission) -> bool:
        # After a resubmission, Canvas wants even the same mark given again.
        grade = float(self.wanted[str(row.user_id)].grade)
        return row.mark != grade or row.grade_matches_current_submission is False

    def _lacks_feedback(self, row: CanvasSubmission) -> bool:
        wanted = self.wanted[str(row.user_id)]
        comment = self._our_last_comment(row)
        return not comment or comment.group("grade", "digest") != (wanted.grade, wanted.digest)

    def _changes(self, row: CanvasSubmission) -> str:
        """Say what Canvas lacks for this student, or return "" if it has everything."""
        grade = self.wanted[str(row.user_id)].grade
        changes = []
        if self._lacks_mark(row):
            changes.append(f"{row.grade_cell} -> {grade}" if row.grade_cell else grade)
        if self._lacks_feedback(row):
            changes.append("feedback")
        return " and ".join(changes)

    def _post(self, student: str) -> None:
        """Post one student's mark and feedback. Raise `CanvasError` if anything is in the way.

        Canvas's bulk call would be quicker, but it drops files silently and cannot look first.
        """
        canvas = self._pulled.canvas
        wanted = self.wanted[student]
        file = None
        path = f"assignments/{self._pulled.theirs.id}/submissions/{student}"
        if self._lacks_feedback(self._rows[student]):
            # Nobody sees the file until a comment names it.
            page = self._page(wanted.standing)
            file = canvas.upload(f"{path}/comments/files", "feedback.html", page)
        # A large class takes minutes, so look again at the last moment.
        row = canvas.submission(path)
        if obstacle := self._obstacle(wanted, row):
            raise CanvasError(obstacle)

        fields: dict[str, Any] = {}
        if self._lacks_mark(row):
            fields["submission"] = {"posted_grade": wanted.grade}
            fields["prefer_points_over_scheme"] = True
        if file and self._lacks_feedback(row):
            attempt = {"attempt": row.attempt} if row.attempt else {}
            fields["comment"] = {"text_comment": _comment(wanted), "file_ids": [file.id], **attempt}
        if fields:
            canvas.call(CanvasSubmission, "PUT", path, **fields)

    def _page(self, standing: Standing) -> bytes:
        marking = self._marks.marking_of(standing)
        feedback = marking.feedback if marking else None
        return student_page(self._pulled.ours, standing, feedback).encode()


def _require_ready(pulled: CanvasClass, marks: ClassMarks) -> dict[str, int | None]:
    """Raise `KitError` unless these marks can go to Canvas. Return the pulled attempts."""
    theirs = pulled.theirs
    if not theirs.published:
        raise KitError(f'"{theirs.name}" takes no marks until it is published in Canvas.')
    if theirs.grading_type in ("pass_fail", "not_graded") or not theirs.points_possible:
        raise KitError(f'"{theirs.name}" takes no points. In Canvas, have it graded in points.')
    attempts = pulled.pulled_attempts()
    if attempts is None or marks.lms != "canvas":
        raise KitError(
            f"The marks in {pulled.out} are not from a pull, so a resubmission would go unnoticed. "
            f"Run `autograder canvas pull {pulled.ours.name}`, and grade that."
        )
    return attempts


def _comment(wanted: _Wanted) -> str:
    text = f"Mark: {wanted.grade}. The attached page has your feedback."
    if from_staff := staff_comments(wanted.standing):
        text += f"\n\nFrom the course staff: {from_staff}"
    return f"{text} (autograder {wanted.digest})"


def _is_for_missing_work(row: CanvasSubmission) -> bool:
    """Whether Canvas gave this mark by itself for missing work, which has come in since."""
    by_nobody = "grader_id" in row.model_fields_set and row.grader_id is None
    return by_nobody and row.attempt == 1 and row.grade_matches_current_submission is False
