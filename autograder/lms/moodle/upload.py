"""Moodle's two uploads: the grading worksheet and the zip of feedback files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from autograder.lms.moodle.download import as_in_file_names
from autograder.lms.moodle.worksheet import NEVER
from autograder.lms.upload import Upload, UploadRow, named, staff_comments
from autograder.model.standing import Standing
from autograder.model.text import some
from autograder.reports.student import group_page

_STOCK_LIMIT_BYTES = 2 * 2**20
"""The largest upload that PHP takes until a site's administrator raises it."""


def write_upload(upload: Upload) -> list[str]:
    roster = upload.roster
    headings = [roster.headings[0], roster.grade_heading, roster.headings[1]]
    if roster.comment_heading:
        headings.append(roster.comment_heading)
    grades = upload.write_grades(headings, (_cells(upload, row) for row in upload.rows))
    changing = sum(row.changes_grade for row in upload.rows)
    return [
        "If anyone has uploaded or typed grades or comments in Moodle since you downloaded the "
        "grading worksheet, download it again, and run this again with it as --roster.",
        "In Moodle, open the assignment's Submissions tab. Under Actions, choose \"Upload grading "
        f'worksheet" and pick {grades}. Keep UTF-8 and the comma. Leave "Allow updating records '
        'that have been modified more recently" unticked: that protects what staff have typed.',
        'Press "Upload grading worksheet". The next page lists the changes, with "Set grade" for '
        f"{changing:,} of the students. Press Confirm, then Continue. If it lists fewer, Moodle is "
        "protecting changes made since your worksheet: start again with a fresh one. (If that does "
        "not help, set your profile's time zone to the server's.)",
        *_feedback_steps(upload),
    ]


def size_warning(path: Path, remedy: str) -> list[str]:
    """Return a step on what to do if Moodle refuses this file, unless every site would take it."""
    if (size := path.stat().st_size) <= _STOCK_LIMIT_BYTES:
        return []
    return [
        f"{path.name} is {size / 2**20:.1f} MB, and some sites take no more than 2 MB. If the "
        f"upload form shows a lower limit, ask the site's administrator to raise it, or {remedy}."
    ]


def _cells(upload: Upload, row: UploadRow) -> list[str]:
    identifier, graded_at = row.entry.cells
    grade = row.grade
    if float(grade) == 0 and row.entry.grade is None and graded_at != NEVER:
        # Moodle has a comment with no grade. It would skip 0 as no change, since PHP finds null
        # equal to 0. It stores five decimals, so this arrives as 0.
        grade = "0.000001"
    if not upload.roster.comment_heading:
        return [identifier, grade, graded_at]
    # The class keeps Moodle from making a smiley of `len(y)`, or a link of a file's name.
    comment = upload.html_comment(row).replace("<p>", '<p><span class="nolink">')
    return [identifier, grade, graded_at, comment.replace("</p>", "</span></p>")]


def _feedback_steps(upload: Upload) -> Iterator[str]:
    in_groups = any(entry.group for entry in upload.roster.entries)
    recipients: dict[str, list[Standing]] = defaultdict(list)
    for row in upload.rows:
        if row.standing.attempts or (staff_comments(row.standing) and not in_groups):
            # With groups, Moodle may read a student's number as a group's, so use the download's.
            number = row.standing.origin.owner if in_groups else row.entry.student
            recipients[number].append(row.standing)
    unreached = [named(standing) for standing in recipients.pop("", [])]
    if recipients:
        feedback = upload.write_feedback(_feedback_files(upload, recipients))
        yield (
            f'Under Actions, choose "Upload feedback files in a zip" and pick {feedback}. Press '
            '"Import feedback file(s)", then Confirm, then Continue. This needs "Feedback files" '
            "ticked in the assignment's settings."
        )
        yield from size_warning(feedback, "unzip it and upload its folders in several zips")
    if unreached:
        yield (
            "The zip cannot reach the default group, or a group's work that came another way. "
            f"Send their page in feedback/ another way to: {some(unreached)}."
        )
    if in_groups and not upload.roster.comment_heading:
        yield from upload.unsent_comments()


def _feedback_files(
    upload: Upload, recipients: Mapping[str, Sequence[Standing]]
) -> Iterator[tuple[str, bytes]]:
    groups = {as_in_file_names(entry.group) for entry in upload.roster.entries if entry.group}
    for number, (standing, *_) in recipients.items():
        label = as_in_file_names(standing.origin.label or standing.name)
        # Every member of a group gets its page, so that holds no member's own mark or comment.
        page = (
            group_page(upload.assignment, label, upload.feedback(standing)).encode()
            if label in groups
            else upload.page_of(standing)
        )
        name = label.lstrip(".~ ") or "Participant"
        yield f"{name}_{number}_assignsubmission_file_/feedback.html", page
