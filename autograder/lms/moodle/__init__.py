"""Moodle: its "Download all submissions" in each layout, and uploads of grades and feedback.

`worksheet.py` reads its roster, and `package.py` builds the assignment.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from autograder.lms import Lms, RosterFormat
from autograder.lms.moodle.worksheet import NEVER, PARTICIPANT, is_roster, read_roster
from autograder.lms.reader import DownloadReader, Files
from autograder.lms.roster import Roster, RosterEntry, name_words
from autograder.lms.upload import Upload, UploadRow, send_pages_by_hand, staff_comments
from autograder.model.errors import KitError
from autograder.model.standing import Standing
from autograder.model.submission import IdKind, MatchingFacts, Origin, Submission
from autograder.model.text import first_few
from autograder.reports.student import group_page

# A name looks like `Sam Okafor_4_assignsubmission_file/perceptron.py`. The label and the number
# are a participant's or a group's.
_FILE_NAME = re.compile(
    r"(?P<key>(?P<label>[^/]*?)(_(?P<number>[0-9]+))?)"
    r"_assignsubmission_[a-z0-9]+(?P<separator>_?/|_)(?P<file>.*)",
    re.DOTALL,
)
# Moodle names the zip COURSE-ASSIGNMENT-NUMBER. A name with a date in it was chosen by a person.
_ZIP_NAME = re.compile(r"(?!.*\d{4}(-\d\d){1,2}\b).+-.+-(?P<number>\d{2,})( ?\(\d+\))?(\.zip)?")
_NOT_IN_FILE_NAMES = re.compile(r"""[\x00-\x1f\x7f`&<>"|':\\/]""")
_DOWNLOAD_IN_FOLDERS = 'Tick "Download submissions in folders" in Moodle, and download them again.'
_USUAL_UPLOAD_LIMIT_BYTES = 2 * 2**20


def is_download(reader: DownloadReader) -> bool:
    return reader.is_mostly_named(_FILE_NAME.fullmatch)


def read_download(reader: DownloadReader) -> None:
    if zip_name := _ZIP_NAME.fullmatch(reader.folder):
        reader.title = f"assignment {zip_name['number']}"
    groups = reader.group_files(_FILE_NAME)
    if any(parts["separator"] == "_" for parts, _ in groups):
        reader.notes.append(
            "This download has no folders, and then Moodle lets a file in a student's subfolder "
            f"replace one of the same name. Is more than one file allowed? {_DOWNLOAD_IN_FOLDERS}"
        )

    submissions = [_submission(parts, files) for parts, files in groups]
    if (roster := reader.roster) is None:
        _add_without_worksheet(reader, submissions)
    elif _is_group_work(submissions, roster):
        _add_by_group(reader, roster, submissions)
    else:
        _add_by_student(reader, roster, submissions)
    reader.add_strays(file for file in reader.files if not _FILE_NAME.fullmatch(file.name))


def _submission(parts: re.Match[str], files: Files) -> Submission:
    label = parts["label"]
    number = parts["number"] or ""
    uses = Counter(file.name for file in files if not file.is_folder)
    repeated = [name for name in uses if uses[name] > 1]
    problem = f"The download has several files named {first_few(repeated)}. {_DOWNLOAD_IN_FOLDERS}"
    return Submission(
        number or label,
        "" if label == "Participant" else label,
        tuple(files),
        problem=problem if repeated else "",
        origin=Origin(keys=(parts["key"],), owner=number, label=label, timed_by_roster=True),
        # Each assignment numbers its participants afresh, so never match them on a later roster.
        matching=MatchingFacts(kind=IdKind.NONE),
    )


def _add_without_worksheet(reader: DownloadReader, submissions: Sequence[Submission]) -> None:
    reader.notes.append(
        "Without the grading worksheet as --roster, drafts look like submissions and a group "
        "counts as one student."
    )
    uses = Counter(work.student for work in submissions)
    for work in submissions:
        origin = replace(work.origin, owner="", label="", needs_roster=True)
        if uses[work.student] > 1:
            why = "Another name in this download has the same number. Are two downloads mixed?"
            reader.add_unmatched(replace(work, origin=origin), why)
        else:
            reader.add(replace(work, origin=origin))


def _add_by_student(reader: DownloadReader, roster: Roster, submissions: list[Submission]) -> None:
    """Match by number and name together, since another assignment's worksheet has other numbers."""
    unmatched = []
    for work in submissions:
        if participant := _participant(work, roster):
            reader.add(work, [participant])
            continue
        unmatched.append(work.origin)
        entry = roster.find(work.student)
        why = f"{work.origin.label} has number {work.student}, who in the worksheet is"
        if entry:
            reader.add_unmatched(work, f"{why} {entry.name or 'anonymous'}.", guesses=[entry])
        else:
            reader.add_unmatched(work, f"{why} absent. Download the worksheet again.")

    names = {name_words(entry.name) for entry in roster.entries}
    renumbered = [origin for origin in unmatched if name_words(origin.label) in names]
    if len(renumbered) > 1 or len(unmatched) == len(submissions):
        raise _wrong_worksheet_error(renumbered or unmatched, roster)


def _is_group_work(submissions: Sequence[Submission], roster: Roster) -> bool:
    """Whether the worksheet has groups, and some work in the download is not one student's.

    The worksheet alone is no proof: outside English, its "Marker" column can be taken for "Group".
    """
    groups = tuple({_as_in_file_names(entry.group) for entry in roster.entries} - {""})
    return bool(groups) and any(
        work.origin.label.startswith(groups) or not _participant(work, roster)
        for work in submissions
    )


def _add_by_group(reader: DownloadReader, roster: Roster, submissions: list[Submission]) -> None:
    """Match by the group's name. Before Moodle 4.1, each member has their own copy instead."""
    groups: dict[str, list[RosterEntry]] = defaultdict(list)
    for entry in roster.entries:
        groups[_as_in_file_names(entry.group)].append(entry)
    uses = Counter(_as_in_file_names(work.origin.label) for work in submissions)

    unmatched = []
    for work in submissions:
        name = _as_in_file_names(work.origin.label)
        members = groups[name]
        if not members and not work.origin.owner:
            # Only the default group has no number, and the worksheet may give it no name.
            members = groups[""]
        # Two groups can have one name here: `Team_A` and `Team A`, or the very same name.
        is_one_group = len({(member.group, member.handed_in) for member in members}) == 1
        unowned = replace(work, student=work.origin.keys[0])
        member = _participant(work, roster)
        if is_one_group and uses[name] == 1:
            reader.add(work, members)
        elif members:
            why = f"Several groups seem to have the same name in this download: {name}."
            reader.add_unmatched(unowned, why, members)
        elif member and _starts_with_group(name, member):
            reader.add(work, [member])
        else:
            unmatched.append(work.origin)
            reader.add_unmatched(unowned, f"The worksheet has no group or member {name}.")
    if len(unmatched) == len(submissions):
        raise _wrong_worksheet_error(unmatched, roster)


def _participant(work: Submission, roster: Roster) -> RosterEntry | None:
    """Return the student with the work's number, if the work's label has their name too."""
    if (entry := roster.find(work.origin.owner)) is None:
        return None
    # Anonymous work is labelled "Participant", in the worksheet's language or in English.
    identifier = PARTICIPANT.fullmatch(entry.cells[0])
    names = [entry.name, "Participant", identifier["word"] if identifier else ""]
    label = name_words(work.origin.label)
    return entry if any(name and name_words(name) <= label for name in names) else None


def _starts_with_group(label: str, member: RosterEntry) -> bool:
    """Whether `label` starts with the member's group, if any, as `Team A-Zoë Núñez` does."""
    group = _as_in_file_names(member.group)
    return not group or label.startswith((f"{group}-", f"{group} -"))


def _wrong_worksheet_error(unmatched: Sequence[Origin], roster: Roster) -> KitError:
    keys = first_few([origin.keys[0] for origin in unmatched], 3)
    return KitError(
        "The worksheet seems to be another assignment's: its names and numbers do not fit the "
        f"download ({keys}). Download the grading worksheet and the submissions from the same "
        f"assignment, and use both as they are. {roster.table.encoding_note}".strip()
    )


def _as_in_file_names(name: str) -> str:
    """Return a name as Moodle writes it in a file's name."""
    name = _NOT_IN_FILE_NAMES.sub("", unicodedata.normalize("NFC", name)).replace("_", " ")
    return " ".join(name.split())


def write_upload(upload: Upload) -> list[str]:
    roster = upload.roster
    headings = [roster.headings[0], roster.grade_heading, roster.headings[1]]
    if roster.comment_heading:
        headings.append(roster.comment_heading)
    grades = upload.write_grades(headings, (_upload_cells(upload, row) for row in upload.rows))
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


def size_warning(path: Path, remedy: str) -> str:
    """Say what to do if the file is over Moodle's usual limit on uploads. Otherwise return ""."""
    size = path.stat().st_size
    if size <= _USUAL_UPLOAD_LIMIT_BYTES:
        return ""
    return (
        f"{path.name} is {size / 2**20:.1f} MB, and some sites take no more than 2 MB. If the "
        f"upload form shows a lower limit, ask the site's administrator to raise it, or {remedy}."
    )


def _upload_cells(upload: Upload, row: UploadRow) -> list[str]:
    identifier, graded_at = row.entry.cells
    grade = row.grade
    if float(grade) == 0 and row.entry.grade is None and graded_at != NEVER:
        # If Moodle has a comment but no grade, it skips a 0 as unchanged, since in PHP null == 0.
        # Moodle keeps five decimals, so this number is a change and is then stored as 0.
        grade = "0.000001"
    if not upload.roster.comment_heading:
        return [identifier, grade, graded_at]
    # `nolink` keeps Moodle from making a smiley of `len(y)`, or a link of a file's name.
    comment = upload.html_comment(row).replace("<p>", '<p><span class="nolink">')
    return [identifier, grade, graded_at, comment.replace("</p>", "</span></p>")]


def _feedback_steps(upload: Upload) -> Iterator[str]:
    in_groups = any(entry.group for entry in upload.roster.entries)
    recipients: dict[str, list[Standing]] = defaultdict(list)
    for row in upload.rows:
        if row.standing.attempts or (staff_comments(row.standing) and not in_groups):
            # Moodle may mistake a student's number for a group's, so reuse the download's number.
            number = row.standing.origin.owner if in_groups else row.entry.student
            recipients[number].append(row.standing)
    unreached = recipients.pop("", [])
    if recipients:
        feedback = upload.write_feedback(_feedback_files(upload, recipients))
        yield (
            f'Under Actions, choose "Upload feedback files in a zip" and pick {feedback}. Press '
            '"Import feedback file(s)", then Confirm, then Continue. This needs "Feedback files" '
            "ticked in the assignment's settings."
        )
        yield size_warning(feedback, "unzip it and upload its folders in several zips")
    why = "The zip cannot reach the default group, or a group's work that came another way."
    yield send_pages_by_hand(why, unreached)
    if in_groups and not upload.roster.comment_heading:
        yield upload.unsent_comments()


def _feedback_files(
    upload: Upload, recipients: Mapping[str, Sequence[Standing]]
) -> Iterator[tuple[str, bytes]]:
    groups = {_as_in_file_names(entry.group) for entry in upload.roster.entries if entry.group}
    for number, members in recipients.items():
        standing = members[0]
        label = _as_in_file_names(standing.origin.label or standing.name)
        if label in groups:
            # Every member gets this page, so it holds no member's own mark or comment.
            page = group_page(upload.assignment, label, upload.feedback(standing)).encode()
        else:
            page = upload.page_of(standing)
        name = label.lstrip(".~ ") or "Participant"
        yield f"{name}_{number}_assignsubmission_file_/feedback.html", page


ROSTER = RosterFormat("Moodle's grading worksheet", is_roster, read_roster, write_upload)
LMS = Lms(
    "moodle",
    "Moodle",
    is_download,
    read_download,
    ROSTER,
    has_serial_ids=True,
    gives_own_zeros=False,
)
