"""Posts marks and feedback through Canvas's API, one student at a time, and reads them back.

The record of what was posted is the kit's own comment in Canvas. So it cannot be lost in a crash,
or disagree with Canvas, and a colleague's machine sees it too.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from autograder.lms.canvas.client import (
    CanvasAssignment,
    CanvasClient,
    CanvasSubmission,
    Comment,
    row_path,
)
from autograder.lms.canvas.connection import FAILURES_IN_A_ROW, CanvasError
from autograder.lms.canvas.download import attachment_key
from autograder.lms.canvas.pull import Progress, PullFolder, markable_activity
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.upload import left_out_lines, select_rows, staff_comments
from autograder.lms.upload_history import UploadHistory
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.standing import ClassMarks, Standing, Status
from autograder.model.text import some
from autograder.reports.student import student_page

FEEDBACK_PAGE = "feedback.html"

_COMMENT = "Mark: {grade}. The attached page has your feedback.{said} (autograder {digest})"
_OUR_COMMENT = re.compile(
    r"Mark: (?P<grade>[0-9]+(\.[0-9]+)?)\. .* \(autograder [0-9a-f]{12}\)", re.DOTALL
)
EVERYONE = "all"

_RESUBMITTED = "They have handed in again since the pull. Pull and grade again."
_NOT_GRADED = "The work that was pulled last has not been graded. Run `autograder grade` on it."
_EXCUSED = "They are excused in Canvas."
_GROUP = (
    "Canvas would pass this mark on to the whole group, whose marks differ: {marks}. Give "
    "overrides, excuse a member in Canvas, or have Canvas grade each student individually."
)


@dataclass(frozen=True)
class Posting:
    """The mark and the comment that one student should have in Canvas."""

    student: str
    grade: str
    """On Canvas's scale."""
    comment: str
    attempt: int | None
    """Canvas's number for the attempt that was pulled and marked."""

    def lacks_mark(self, row: CanvasSubmission) -> bool:
        # After a resubmission, Canvas wants even the same mark given again.
        return row.mark != float(self.grade) or row.grade_matches_current_submission is False

    def lacks_feedback(self, row: CanvasSubmission, students: Collection[str]) -> bool:
        last = _last_comment(row, students)
        return last is None or _mark_and_digest(last.comment) != _mark_and_digest(self.comment)


def posting(student: str, grade: str, page: bytes, comments: str, attempt: int | None) -> Posting:
    digest = hashlib.sha256(f"{attempt} ".encode() + page).hexdigest()[:12]
    said = f"\n\nFrom the course staff: {comments}" if comments else ""
    return Posting(student, grade, _COMMENT.format(grade=grade, said=said, digest=digest), attempt)


def _mark_and_digest(comment: str) -> list[str]:
    """Return a comment's mark and digest. Canvas may tidy the text between them."""
    words = comment.split()
    return [words[1], words[-1]]


def staff_change(wanted: Posting, row: CanvasSubmission, students: Collection[str]) -> str:
    """Describe Canvas's mark if staff set it. Return "" if it is the wanted one, or our last."""
    last = _last_comment(row, students)
    match = _OUR_COMMENT.fullmatch(last.comment.strip()) if last else None
    if row.mark in (float(wanted.grade), float(match["grade"]) if match else None):
        return ""
    if not last and _is_for_missing_work(row):
        return ""
    held = "was cleared" if row.mark is None else f"is {points(row.mark)}"
    return f"The mark in Canvas {held}, which is not the kit's doing. The kit has {wanted.grade}."


def _is_for_missing_work(row: CanvasSubmission) -> bool:
    """Whether Canvas gave this mark by itself for missing work, which has come in since."""
    by_nobody = "grader_id" in row.model_fields_set and row.grader_id is None
    return by_nobody and row.attempt == 1 and row.grade_matches_current_submission is False


def _last_comment(row: CanvasSubmission, students: Collection[str]) -> Comment | None:
    """Return the kit's latest comment on this submission."""
    ours = [
        comment
        for comment in row.submission_comments
        # A student can write the same words.
        if str(comment.author_id) not in students
        if comment.attachments and _OUR_COMMENT.fullmatch(comment.comment.strip())
    ]
    return max(ours, key=lambda comment: comment.id, default=None)


@dataclass
class PushPlan:
    """What a push would post, and whom it would leave alone."""

    activity: CanvasAssignment
    rows: dict[str, CanvasSubmission]
    overwrite: Collection[str]
    to_post: list[Posting] = field(default_factory=list)
    up_to_date: list[Posting] = field(default_factory=list)
    held: dict[str, str] = field(default_factory=dict)
    """By student, what staff have to settle before a mark can go."""
    left_out: list[str] = field(default_factory=list)
    """The lines that say whose marks are left out, as they would be from upload/."""
    excused: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def obstacle(self, wanted: Posting, row: CanvasSubmission) -> str:
        """Say why this mark must not be posted, or return "" if it may be."""
        if row.excused:
            return _EXCUSED
        if row.attempt != wanted.attempt:
            return _RESUBMITTED
        if EVERYONE in self.overwrite or wanted.student in self.overwrite:
            return ""
        change = staff_change(wanted, row, self.rows)
        return f"{change} To replace it, add --overwrite {wanted.student}." if change else ""

    def has_arrived(self, wanted: Posting, row: CanvasSubmission) -> bool:
        return not wanted.lacks_mark(row) and not wanted.lacks_feedback(row, self.rows)


def plan_push(
    client: CanvasClient,
    assignment: Assignment,
    pulled: PullFolder,
    marks: ClassMarks,
    overwrite: Collection[str],
) -> PushPlan:
    """Compare the gradebook with Canvas, and sort the class by what a push would do."""
    activity = markable_activity(client, assignment)
    _require_points(activity)
    if (record := pulled.record(client.address.of_assignment(activity.id))) is None:
        raise KitError(
            f"Nothing was pulled into {pulled.out}, so a resubmission would go unnoticed. Run "
            f"`autograder canvas pull {assignment.name}`, and grade that."
        )
    if marks.lms != "canvas":
        raise KitError(f"The marks in {pulled.out} are not by Canvas's ids. Grade the pull first.")
    plan = PushPlan(activity, client.rows(activity), overwrite)
    if unknown := sorted({*overwrite} - {EVERYONE, *plan.rows}):
        raise KitError(f"--overwrite takes a Canvas id, or {EVERYONE}. Nobody has {unknown[0]}.")
    marked = list(_with_marks(plan, marks.standings, record.attempts, pulled.is_graded))
    uploads, left_out = select_rows(assignment, _roster(plan), marked, UploadHistory())
    plan.left_out = list(left_out_lines(left_out))
    for mark in uploads:
        standing, student = mark.standing, mark.entry.student
        page = _page(assignment, marks, standing)
        wanted = posting(
            student, mark.grade, page, staff_comments(standing), record.attempts.get(student)
        )
        if obstacle := plan.obstacle(wanted, plan.rows[student]):
            plan.held[student] = obstacle
        elif plan.has_arrived(wanted, plan.rows[student]):
            plan.up_to_date.append(wanted)
        else:
            plan.to_post.append(wanted)
    if activity.shares_marks:
        _hold_divided_groups(plan, client.groups(activity))
    return plan


def apply_push(
    client: CanvasClient,
    assignment: Assignment,
    marks: ClassMarks,
    plan: PushPlan,
    progress: Progress,
) -> dict[str, str]:
    """Post the marks. Return, by student, why Canvas does not show their mark and feedback."""
    standings = {standing.student: standing for standing in marks.standings}
    reasons = {wanted.student: "Not tried, since Canvas kept failing." for wanted in plan.to_post}
    failures = 0
    for done, wanted in enumerate(plan.to_post, 1):
        page = _page(assignment, marks, standings[wanted.student])
        try:
            obstacle = _post(client, plan, wanted, page)
            failures = 0
            reasons[wanted.student] = obstacle or "Canvas took it, but does not show it."
        except CanvasError as error:
            reasons[wanted.student] = str(error)
            if error.is_general:
                failures += 1
            if failures == FAILURES_IN_A_ROW:
                break
        progress("Posting", done, len(plan.to_post))
    try:
        now = client.rows(plan.activity)
    except CanvasError as error:
        raise KitError(
            f"Some marks may be in Canvas, but none could be read back. {error}"
        ) from None
    return {
        wanted.student: reasons[wanted.student]
        for wanted in plan.to_post
        if wanted.student not in now or not plan.has_arrived(wanted, now[wanted.student])
    }


def _require_points(activity: CanvasAssignment) -> None:
    if not activity.published:
        raise KitError(f'"{activity.name}" takes no marks until it is published in Canvas.')
    if activity.grading_type in ("pass_fail", "not_graded") or not activity.points_possible:
        raise KitError(
            f'"{activity.name}" takes no points. In Canvas, give it points and set "Display Grade '
            'as" to Points.'
        )


def _with_marks(
    plan: PushPlan,
    standings: list[Standing],
    attempts: dict[str, int | None],
    graded_since_pull: bool,
) -> Iterator[Standing]:
    """Yield the students who have a mark for their present work. Record the rest in `plan`."""
    for standing in standings:
        student, row = standing.student, plan.rows.get(standing.student)
        if standing.excused or (row and row.excused):
            plan.excused.append(student)
        elif row and row.attempt != attempts.get(student):
            plan.held[student] = _RESUBMITTED
        elif row and row.attempt and not _was_graded(standing, row, graded_since_pull):
            plan.held[student] = _NOT_GRADED
        elif standing.status is Status.NEEDS_ATTENTION:
            plan.held[student] = standing.reason
        elif standing.score is None:
            plan.missing.append(student)
        else:
            yield standing
    known = {standing.student for standing in standings}
    for student, row in plan.rows.items():
        if student not in known and row.attempt and not row.excused:
            plan.held[student] = _NOT_GRADED if attempts.get(student) else _RESUBMITTED


def _was_graded(standing: Standing, row: CanvasSubmission, graded_since_pull: bool) -> bool:
    """Whether the gradebook has seen the work that Canvas has."""
    origin = standing.origin
    if origin.owner != row.student:
        return graded_since_pull  # The work that counts came another way, such as by e-mail.
    seen = {key for key in origin.keys if key.startswith(attachment_key(""))}
    return seen == {attachment_key(file.id) for file in row.attachments}


def _roster(plan: PushPlan) -> Roster:
    """Build the roster that Canvas would export now, so that a push obeys upload/'s rules."""
    entries = tuple(
        RosterEntry(student, "", grade_cell=row.grade_cell, handed_in=bool(row.attempt))
        for student, row in plan.rows.items()
    )
    return Roster("canvas", entries, maximum=plan.activity.points_possible)


def _hold_divided_groups(plan: PushPlan, groups: Iterable[set[str]]) -> None:
    """Hold back each group whose members' marks differ.

    Canvas passes a mark on to all who are in the group now, unless they are excused there.
    """
    grades = {wanted.student: wanted.grade for wanted in (*plan.to_post, *plan.up_to_date)}
    to_change = {w.student for w in plan.to_post if w.lacks_mark(plan.rows[w.student])}
    for group in groups:
        reached = [s for s in sorted(group & plan.rows.keys()) if not plan.rows[s].excused]
        if len(set(map(grades.get, reached))) > 1:
            marks = some(
                [f"{plan.rows[s].user.name} ({s}) has {grades.get(s, 'none')}" for s in reached]
            )
            plan.held |= {s: _GROUP.format(marks=marks) for s in reached if s in to_change}
    plan.to_post = [wanted for wanted in plan.to_post if wanted.student not in plan.held]


def _post(client: CanvasClient, plan: PushPlan, wanted: Posting, page: bytes) -> str:
    """Post one student's mark and feedback. Return what stood in the way, if anything did.

    Canvas's bulk call would be quicker, but it drops files silently and cannot look first.
    """
    path, planned = row_path(plan.activity, wanted.student), plan.rows[wanted.student]
    # Nobody sees the file until a comment names it.
    needs_file = wanted.lacks_feedback(planned, plan.rows)
    file = client.upload(f"{path}/comments/files", FEEDBACK_PAGE, page) if needs_file else None
    # A large class takes minutes, so look again at the last moment.
    row = client.row(plan.activity, wanted.student)
    if obstacle := plan.obstacle(wanted, row):
        return obstacle
    fields: dict[str, Any] = {}
    if wanted.lacks_mark(row):
        fields |= {"submission": {"posted_grade": wanted.grade}, "prefer_points_over_scheme": True}
    if file and wanted.lacks_feedback(row, plan.rows):
        attempt = {"attempt": wanted.attempt} if wanted.attempt else {}
        fields["comment"] = {"text_comment": wanted.comment, "file_ids": [file.id], **attempt}
    if fields:
        client.call(CanvasSubmission, "PUT", path, **fields)
    return ""


def _page(assignment: Assignment, marks: ClassMarks, standing: Standing) -> bytes:
    marking = marks.marking_of(standing)
    return student_page(assignment, standing, marking.feedback if marking else None).encode()
