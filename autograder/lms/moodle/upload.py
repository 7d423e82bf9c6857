"""Moodle's two uploads: the grading worksheet and the zip of feedback files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from autograder.lms.moodle.download import as_in_file_names
from autograder.lms.upload import Upload, UploadRow, staff_comments
from autograder.model.standing import Standing
from autograder.model.text import some
from autograder.reports.student import group_page

_OVERWRITE = "Allow updating records that have been modified more recently in Moodle"


def write_upload(upload: Upload) -> list[str]:
    roster = upload.roster
    headings = [roster.headings[0], roster.grade_heading, roster.headings[1]]

    def row(mark: UploadRow) -> list[str]:
        identifier, graded_at = mark.entry.cells
        comment = [_unfiltered(upload.html_comment(mark))] if roster.comment_heading else []
        return [identifier, mark.grade, graded_at, *comment]

    if roster.comment_heading:
        headings.append(roster.comment_heading)
    grades = upload.write_grades(headings, map(row, upload.marks))
    steps = [
        "In Moodle, open the assignment's Submissions tab. Under Actions, choose \"Upload grading "
        f'worksheet" and pick {grades}. Keep UTF-8 and the comma.',
        f'On a regrade, or if any of these students has a grade already, tick "{_OVERWRITE}". '
        "Otherwise Moodle skips them without a word.",
    ]
    in_groups = any(entry.group for entry in roster.entries)
    recipients: dict[str, list[Standing]] = defaultdict(list)
    for mark in upload.marks:
        if mark.standing.attempts or (staff_comments(mark.standing) and not in_groups):
            # Moodle may read a number as a group's, and then only the download's own are safe.
            number = mark.standing.origin.owner if in_groups else mark.entry.student
            recipients[number].append(mark.standing)
    unreached = [standing.student for standing in recipients.pop("", [])]
    if recipients:
        feedback = upload.write_feedback(_feedback_files(upload, recipients))
        steps.append(
            f'Under Actions, choose "Upload feedback files in a zip" and pick {feedback}. It needs '
            '"Feedback files" ticked in the assignment\'s settings.'
        )
    if unreached:
        steps.append(
            "The zip cannot reach the default group, or a group's work that came another way. "
            f"Send their page in feedback/ another way to: {some(unreached)}."
        )
    if in_groups and not roster.comment_heading:
        steps += upload.unsent_comments()
    return steps


def _unfiltered(comment: str) -> str:
    """Keep Moodle from making a smiley of `len(y)`, or a link of a file's name."""
    return comment.replace("<p>", '<p><span class="nolink">').replace("</p>", "</span></p>")


def _feedback_files(
    upload: Upload, recipients: Mapping[str, Sequence[Standing]]
) -> Iterator[tuple[str, bytes]]:
    groups = {as_in_file_names(entry.group) for entry in upload.roster.entries if entry.group}
    for number, (standing, *_) in recipients.items():
        label = as_in_file_names(standing.origin.label or standing.name)
        # A group's number reaches every member, so its page holds nothing that is one member's.
        page = (
            group_page(upload.assignment, label, upload.feedback(standing)).encode()
            if label in groups
            else upload.page_of(standing)
        )
        name = label.lstrip(".~ ") or "Participant"
        yield f"{name}_{number}_assignsubmission_file_/feedback.html", page
