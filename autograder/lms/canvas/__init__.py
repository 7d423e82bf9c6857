"""Canvas: its submissions.zip, its gradebook export, and the files that go back to it.

`package.py` puts the assignment into Canvas. `pull_push.py` fetches the work and posts the marks
with no downloading or uploading by hand, through the client in `api.py`.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from autograder.files import spreadsheet_text, zipped
from autograder.intake import kinds
from autograder.lms import Lms, RosterFormat
from autograder.lms.reader import DownloadReader, by_top_name
from autograder.lms.roster import Roster, RosterEntry, RosterFile, is_excused, name_words
from autograder.lms.upload import Upload, send_pages_by_hand, staff_comments
from autograder.model.errors import KitError
from autograder.model.standing import Standing
from autograder.model.submission import HandedInFile, IdKind, Origin, Submission
from autograder.reports.plain import feedback_text
from autograder.tables import TableRow

# A name looks like `okaforsam_LATE_4821_990017_perceptron.py`, or `anon_x7Kq2_990017_a.py`.
_AFTER_USER = r"(?:(?P<attachment>[1-9][0-9]*)_(?P<file>[^/]+)|(?P<entry>(?:text|link)\.html))"
_ANONYMOUS = re.compile(rf"(?:LATE_)?(?P<user>anon_(?![0-9]+_)[A-Za-z0-9]+)_{_AFTER_USER}")
_AFTER_NAME = re.compile(rf"(?:_LATE|_late)?_(?P<user>[1-9][0-9]*)_{_AFTER_USER}")
_FIRST_NUMBER = re.compile(r"(?P<late>_LATE|_late)?_[0-9]+(?=_)")  # The user id may start here.
_GRADE_HEADING = re.compile(r"(?P<title>.+) \(\d+\)", re.DOTALL)
# This matches any heading except those of a student's details and of Canvas's totals.
_HEADING_WITHOUT_ID = re.compile(
    r"(?!(Student|(Last|First)Name|(.+ )?ID|Root Account|Section|.*(Current|Final) \w+)$)"
    r"(?P<title>.+)"
)
_TOTAL_HEADING = re.compile(r"(Current|Final) (Score|Points|Grade)|Override (Score|Grade)")
_TEST_STUDENT = ("studenttest", "teststudent")
_NOT_ASSIGNED = "Canvas shows N/A: the assignment is not theirs, or is anonymous and unposted."
ATTACHMENT_KEY = "attachment "
"""The start of a key such as `attachment 4711`, which stays the same if Canvas renames the file."""


@dataclass(frozen=True)
class _NameParts:
    """The parts of a file's name, such as `okaforsam_LATE_4821_990017_perceptron.py`."""

    key: str
    """The start of the name, up to the end of the user id."""
    name: str
    """The student's or the group's name. It is empty in an anonymous download."""
    user: str
    attachment: str
    filename: str


def is_download(reader: DownloadReader) -> bool:
    """Whether Canvas named these files. `lab_1_2_alice.py` only happens to fit its pattern."""
    if not reader.is_mostly_named(_ways_to_split):
        return False
    if reader.roster and reader.roster.lms == "canvas":
        return True
    all_splits = [_ways_to_split(name) for name in by_top_name(reader.files)]
    certain = [splits[0] for splits in all_splits if len(splits) == 1]
    users = {parts.user for parts in certain}
    named_users = {(parts.name, parts.user) for parts in certain}
    if len(users) > 1:
        # A real user id has one name. In `ann_1_2_a.py` and `bob_1_2_a.py`, the 1 is no user id.
        return 2 * len(users) > len(named_users)
    # With one user, require a different attachment id per file, too long for a day or a version.
    attachments = [parts.attachment for parts in certain if parts.attachment]
    numbers = {attachment for attachment in attachments if len(attachment) > 2}
    return len(named_users) < 2 and len(numbers) == len(attachments)


def read_download(reader: DownloadReader) -> None:
    roster = reader.roster
    files = []
    for file in reader.files:
        splits = _ways_to_split(file.name)
        on_roster = [parts for parts in splits if roster and roster.find(parts.user)]
        files.append((file, on_roster or splits))
    reader.add_strays(file for file, splits in files if not splits)

    # If a name splits in two ways, another file of the same student may show which is right.
    certain = {splits[0].key for _, splits in files if len(splits) == 1}
    groups: dict[str, dict[HandedInFile, _NameParts]] = defaultdict(dict)
    for file, splits in files:
        splits = [parts for parts in splits if parts.key in certain] or splits
        if len(splits) == 1:
            groups[splits[0].key][file] = splits[0]
        elif splits:
            users = [parts.user for parts in splits]
            why = f"The user id in this file's name could be {' or '.join(users)}."
            why += "" if roster else " Give --roster, which usually tells."
            origin = Origin(keys=(file.name,), lms_deducts=True)
            work = Submission(file.name, files=(file,), origin=origin)
            reader.add_unmatched(work, why, roster.matches(IdKind.LMS, *users) if roster else [])
    for group in groups.values():
        _add_work(reader, group)


def _ways_to_split(name: str) -> list[_NameParts]:
    """Return every way to split a file's name. In `team_3_4821_9_a.py` the user is 3 or 4821."""
    matches = [_ANONYMOUS.fullmatch(name)]
    number = _FIRST_NUMBER.search(name, 1)
    if number and not any(matches):
        # A student's or group's name may end in a number, so the id is the first or the second.
        starts = [number.start()] if number["late"] else [number.start(), number.end()]
        matches = [_AFTER_NAME.fullmatch(name, start) for start in starts]
    return [
        _NameParts(
            key=name[: match.end("user")],
            name=name[: match.start()],
            user=match["user"],
            attachment=match["attachment"] or "",
            filename=match["file"] or match["entry"],
        )
        for match in matches
        if match and not re.search(r"[\s/.]", name[: match.start()])
    ]


def _add_work(reader: DownloadReader, group: dict[HandedInFile, _NameParts]) -> None:
    """Add one submission: the files whose names start with the same name and user id."""
    first = next(iter(group.values()))
    attached = [parts for parts in group.values() if parts.attachment]
    entry = reader.roster.find(first.user) if reader.roster else None
    attachments = [ATTACHMENT_KEY + parts.attachment for parts in attached]
    origin = Origin(
        keys=(first.key, *attachments, *(file.name for file in group)),
        sequence=max((int(parts.attachment) for parts in attached), default=None),
        lms_deducts=True,
        unlisted_group=bool(entry and not _is_name_of(first.name, entry)),
        owner=first.user,
        return_names=tuple(map(_feedback_file_name, attached)),
    )
    files = tuple(replace(file, name=parts.filename) for file, parts in group.items())
    work = Submission(first.user, first.name, files, origin=origin)

    if reader.roster and not entry and first.name in _TEST_STUDENT:
        reader.notes.append("The work of Canvas's Test Student was left out.")
    elif reader.roster and not first.name:
        why = (
            "The download is anonymous, and Canvas imports no grades until they are posted. "
            "Grade without --roster for marks by anonymous id, or post and download again."
        )
        reader.add_unmatched(work, why)
    else:
        reader.add_by_id(work, IdKind.LMS)


def _is_name_of(name_in_file: str, entry: RosterEntry) -> bool:
    """Whether `name_in_file`, such as `okaforsam`, is this student's name and not a group's."""
    letters = "".join(name_words(name_in_file.replace("_", "")))
    return all(word in letters for word in name_words(entry.name))


def _feedback_file_name(parts: _NameParts) -> str:
    """Return the name under which Canvas takes feedback on this file.

    Canvas reads its first two numbers as ids, and skips the file if `link` follows the last `_`.
    """
    name = f"{parts.name.replace('_', '')}_" if parts.name else ""
    if name[:-1].isdecimal():
        name = f"student{name}"
    filename = re.sub(r"(^|_)link(?=[^_]*$)", r"\1-link", parts.filename.replace("\n", " "))
    return f"{name}{parts.user}_{parts.attachment}_{filename}"


def is_roster(sheet: RosterFile) -> bool:
    return bool(sheet.columns("ID") and sheet.columns("Student", "LastName"))


def read_roster(sheet: RosterFile) -> Roster:
    # Canvas exports headings such as `Perceptron (7731)`, but also imports a bare `Perceptron`.
    grade = sheet.grade_column(sheet.titles(_GRADE_HEADING) or sheet.titles(_HEADING_WITHOUT_ID))
    if total := _TOTAL_HEADING.search(sheet.headings[grade]):
        raise KitError(
            f'Canvas drops a column whose title holds "{total[0]}" when it imports grades. '
            "Rename the assignment there, and export the gradebook again."
        )

    user = sheet.column("ID")
    section = sheet.column("Section")
    names = sheet.columns("Student") or sheet.columns("FirstName", "LastName")
    public = sheet.columns("SIS User ID", "SIS Login ID", "Integration ID")

    def entry(row: TableRow) -> RosterEntry:
        student = sheet.student_id(row, user)
        name = row.joined(names)
        if not student.isdecimal():
            raise sheet.fault(row, "the ID is not a number")
        return RosterEntry(
            student,
            name,
            cells=(spreadsheet_text(name), student, spreadsheet_text(row[section])),
            public_ids=row.ids(public),
            excused=is_excused(row[grade]),
            grade_cell=row[grade],
            why_closed=_NOT_ASSIGNED if row[grade].upper() == "N/A" else "",
        )

    # Two rows without an id come above the students: "Manual Posting", which has no name, and
    # "Points Possible", whose name may be translated. In a sorted sheet they may be anywhere.
    first_student = next((row.number for row in sheet.rows if row[user]), math.inf)
    listed = {row.number for row in sheet.student_rows(user)}
    maximum = ""
    students = []
    for row in sheet.rows:
        name = row.joined(names).casefold()
        if name and not row[user] and (row.number < first_student or name == "points possible"):
            maximum = maximum or row[grade]
        elif re.sub(r"\W", "", name) in _TEST_STUDENT:
            continue
        elif row[user].isdecimal() or (row.number in listed and (name or row[user])):
            students.append(row)
    return Roster(
        "canvas",
        sheet.entries(students, entry),
        headings=("Student", "ID", "Section"),
        grade_heading=sheet.headings[grade],
        maximum=sheet.maximum(maximum) if maximum else None,
    )


def write_upload(upload: Upload) -> list[str]:
    roster = upload.roster
    rows = [(*row.entry.cells, row.grade) for row in upload.rows]
    grades = upload.write_grades((*roster.headings, roster.grade_heading), rows)
    steps = [f"In Canvas, open Grades, choose Import, pick {grades} and save the changes."]
    reached, unreached = [], []
    for row in upload.rows:
        standing = row.standing
        if standing.origin.return_names and standing.origin.owner == standing.student:
            reached.append(standing)
        elif standing.attempts or staff_comments(standing):
            unreached.append(standing)
    if reached:
        feedback = upload.write_feedback(_feedback_files(upload, reached))
        steps.append(
            f"On the assignment's page, choose Re-Upload Submissions and pick {feedback}. Canvas "
            "skips anyone who has resubmitted since the download."
        )
    why = "Canvas takes feedback only on a file that the student handed in there."
    return [*steps, send_pages_by_hand(why, unreached)]


def _feedback_files(upload: Upload, standings: Sequence[Standing]) -> Iterator[tuple[str, bytes]]:
    """Yield each feedback file. Canvas needs it named like the work, so we match the format too."""
    for standing in standings:
        feedback = upload.feedback(standing)
        names = standing.origin.return_names
        graded = standing.filename.partition("/")[0]
        # Prefer the file that was graded, and then any that could hold work.
        name = max(names, key=lambda n: (n.endswith(f"_{graded}"), kinds.is_named_as_work(n)))
        lines = feedback_text(upload.assignment, standing, feedback).splitlines()
        if kinds.suffix(name) == "zip":
            yield name, zipped({"feedback.html": upload.page_of(standing)})
        elif kinds.suffix(name) == "ipynb":
            yield name, _feedback_notebook(lines, feedback.text if feedback else "")
        else:
            # The comments go below the code, so that the line numbers in them stay true.
            comments = "".join(f"# {line}".rstrip() + "\n" for line in lines)
            code = f"{feedback.text.rstrip()}\n\n\n" if feedback else ""
            yield name, f"{code}# Feedback\n#\n{comments}".encode(errors="replace")


def _feedback_notebook(feedback: Sequence[str], code: str) -> bytes:
    indented = "".join(f"    {line}\n" for line in feedback)
    never_run: dict[str, object] = {"outputs": [], "execution_count": None}
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": f"# Feedback\n\n{indented}"},
        {"cell_type": "code", "metadata": {}, "source": code, **never_run},
    ]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}).encode()


ROSTER = RosterFormat("Canvas's gradebook export", is_roster, read_roster, write_upload)
LMS = Lms("canvas", "Canvas", is_download, read_download, ROSTER, has_serial_ids=True)
