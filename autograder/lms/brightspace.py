"""D2L Brightspace: its download, its grades export, the upload, and publishing."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autograder.course import Materials
from autograder.lms import Lms, RosterFormat
from autograder.lms.reader import DownloadReader, Files
from autograder.lms.roster import Roster, RosterEntry, RosterFile, is_excused, name_words
from autograder.lms.times import time_problem, written_time
from autograder.lms.upload import Upload
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.submission import IdKind, MatchingFacts, Origin, Submission
from autograder.model.text import first_few
from autograder.tables import TableRow

# A name looks like `51234-80077 - Sam Okafor - Mar 4, 2026 907 PM - perceptron.py`.
_IN_PART = r"(?:(?! - )[^/])"  # This matches a character that is not `/` and starts no ` - `.
_FILE_NAME = re.compile(
    r"(?P<key>(?P<user>[0-9]+)-(?P<assignment>[0-9]+) - (?P<name>[^/]+?) - "
    rf"(?P<time>{_IN_PART}{{0,30}}(?<!\d)20\d\d(?!\d){_IN_PART}{{0,20}} \d{_IN_PART}{{0,12}}))"
    r"(?: - |/)(?P<file>.*)",
    re.DOTALL,
)
_NUMBER_IN_NAME = re.compile(r"[^\s(),]*\d[^\s(),]*")
_GRADE_HEADING = re.compile(r"(?P<title>.+?) Points Grade\s*(<.*>)?", re.IGNORECASE | re.DOTALL)
_MAXIMUM = re.compile(r"Max ?Points: ?([^\s>]+)", re.IGNORECASE)
_ID_HEADINGS = ("OrgDefinedId", "Username")
_LAST_HEADING = "End-of-Line Indicator"


def is_download(reader: DownloadReader) -> bool:
    return reader.is_mostly_named(_FILE_NAME.fullmatch)


def read_download(reader: DownloadReader) -> None:
    groups = reader.group_files(_FILE_NAME)
    numbers = {parts["assignment"] for parts, _ in groups}
    if len(numbers) == 1:
        reader.title = f"assignment {numbers.pop()}"
    attempts = [_attempt(parts, files, reader.assignment) for parts, files in groups]
    if reader.roster:
        _add_with_owners(reader, reader.roster, attempts)
    else:
        for work in attempts:
            reader.add(replace(work, origin=replace(work.origin, unmatched=True)))
    others = [file for file in reader.files if not _FILE_NAME.fullmatch(file.name)]
    reader.add_strays(file for file in others if file.name != "index.html")


def _attempt(parts: re.Match[str], files: Files, assignment: Assignment) -> Submission:
    time = written_time(parts["time"], assignment)
    return Submission(
        parts["user"],
        parts["name"],
        tuple(files),
        submitted_at=time,
        problem="" if time else time_problem(parts["time"], assignment),
        origin=Origin(keys=(parts["key"],), owner=parts["user"]),
        # The user number in a file's name is on no roster, so it is only a temporary id.
        matching=MatchingFacts(kind=IdKind.NONE, provisional=True),
    )


def _add_with_owners(reader: DownloadReader, roster: Roster, attempts: list[Submission]) -> None:
    """Match attempts by a student number, as in `Sam Okafor 00102`. A name alone is a guess."""
    by_name: dict[frozenset[str], list[RosterEntry]] = defaultdict(list)
    for entry in roster.entries:
        by_name[_name_without_numbers(entry.name)].append(entry)
    senders = {(work.student, _name_without_numbers(work.name)) for work in attempts}
    namesakes = Counter(name for _, name in senders)

    matched_numbers = []
    for work in attempts:
        name = _name_without_numbers(work.name)
        numbers = _NUMBER_IN_NAME.findall(work.name)
        numbered = roster.matches(IdKind.PUBLIC, *numbers)
        certain = [entry for entry in numbered if _is_certain_match(entry, name, numbers)]
        guesses = by_name[name] if name else []
        why = "Brightspace's download lacks the id that its grade import needs."
        if len(certain) == 1:
            reader.add(work, certain)
            matched_numbers += re.findall(r"\d+", work.name)
        elif len(guesses) > 1 or (guesses and namesakes[name] > 1):
            students = first_few([entry.student for entry in guesses], 20)
            why += f" Several students are named {work.name}; the roster has {students}."
            reader.add_unmatched(work, why)
        else:
            reader.add_unmatched(work, why, guesses)
    reader.roster = roster.with_zeros_of(matched_numbers)


def _name_without_numbers(name: str) -> frozenset[str]:
    """Return the words of a name, without any student number among them."""
    return frozenset(word for word in name_words(name) if not re.search(r"\d", word))


def _is_certain_match(entry: RosterEntry, name: frozenset[str], numbers: Sequence[str]) -> bool:
    """Whether a match by number can be trusted: `Group 7` must not pass for student 7.

    The name has to agree too. If the roster has no names, the number has to be long.
    """
    if entry.name:
        return _name_without_numbers(entry.name) == name
    return min(map(len, numbers)) > 4


def is_roster(sheet: RosterFile) -> bool:
    return bool(sheet.columns("OrgDefinedId", _LAST_HEADING) or sheet.titles(_GRADE_HEADING))


def read_roster(sheet: RosterFile) -> Roster:
    grade = sheet.grade_column(sheet.titles(_GRADE_HEADING))
    if not (id_columns := sheet.columns(*_ID_HEADINGS)):
        raise KitError(
            f"{sheet.label} has neither OrgDefinedId nor Username. Export the grades again, with "
            "Both as the key field."
        )
    rows = sheet.student_rows(id_columns[0])

    # Brightspace needs only one id column. Avoid a numeric one, which may have lost leading zeros.
    numeric = [key for key in id_columns if any(row[key].isdecimal() for row in rows)]
    intact = [key for key in id_columns if key not in numeric and all(row[key] for row in rows)]
    uploaded_ids = intact if intact and numeric else id_columns
    names = sheet.columns("First Name", "Last Name")
    email = sheet.columns("Email")

    def entry(row: TableRow) -> RosterEntry:
        # The username is the student's id, unless that cell is empty.
        id_column = id_columns[-1] if row[id_columns[-1]].strip("#") else id_columns[0]
        return RosterEntry(
            sheet.student_id(row, id_column),
            row.joined(names),
            cells=row.at(uploaded_ids),
            public_ids=row.ids(id_columns + email),
            excused=is_excused(row[grade]),
            grade_cell=row[grade],
        )

    maximum = _MAXIMUM.search(sheet.headings[grade])
    return Roster(
        "brightspace",
        sheet.entries(rows, entry),
        headings=tuple(name for name in _ID_HEADINGS if sheet.column(name) in uploaded_ids),
        grade_heading=sheet.headings[grade],
        maximum=sheet.maximum(maximum[1]) if maximum else None,
    )


def write_upload(upload: Upload) -> list[str]:
    roster = upload.roster
    rows = [(*row.entry.cells, row.grade, "#") for row in upload.rows]
    grades = upload.write_grades((*roster.headings, roster.grade_heading, _LAST_HEADING), rows)
    return [
        f"In Brightspace, open Grades, then Enter Grades, choose Import and pick {grades}. Read "
        "its list of errors before you confirm. Students see the marks at once.",
        "The import has no place for feedback. Attach each student's page in feedback/ to their "
        "submission.",
        upload.unsent_comments(),
    ]


def publish(materials: Materials, folder: Path, web_page: bytes = b"") -> list[str]:
    from autograder.lms import publishing  # It is slow to import, and grading never needs it.

    assignment = materials.assignment
    path = publishing.write_handout_cartridge(materials, folder, web_page)
    settings = {
        "Name": assignment.title,
        "Submission Type": "File submission",
        "Grade Out Of": f"{points(assignment.max_score)}, in the grade book",
        "Instructions": publishing.instructions(assignment),
    }
    return [
        "In the Brightspace course, open Course Admin, Import/Export/Copy Components, Import "
        f"Components, and pick {path}. That adds the handout and the files.",
        publishing.settings_step("Under Assignments, create one", assignment, settings),
    ]


ROSTER = RosterFormat("Brightspace's grades export", is_roster, read_roster, write_upload)
LMS = Lms("brightspace", "Brightspace", is_download, read_download, ROSTER)
