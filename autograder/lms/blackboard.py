"""Blackboard Learn: its download, its Grade Center file, the upload, and publishing."""

import codecs
import csv
import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from autograder.course import Materials
from autograder.files import spreadsheet_text
from autograder.intake import kinds
from autograder.intake.text import decoded
from autograder.lms import Lms, RosterFormat, times
from autograder.lms.reader import DownloadReader, Files
from autograder.lms.roster import Roster, RosterEntry, RosterFile, is_excused
from autograder.lms.upload import Upload
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.results import points
from autograder.model.submission import IdKind, Origin, Submission
from autograder.model.text import first_few
from autograder.tables import TableRow, heading_key

# A name looks like `Lab_1_sokafor_attempt_2026-03-04-21-07-55_perceptron.py`. Its `prefix` is the
# assignment's title and the username. Other languages translate "attempt".
_FILE_NAME = re.compile(
    r"(?P<key>(?P<prefix>[^/]+?_[^/]+?)_[^\W\d_]+_(?P<time>\d{4}(-\d\d){5}))(\.txt|_(?P<file>.+))",
    re.DOTALL,
)
_RECEIPT_NAME = re.compile(r"[^:]+: *(?P<name>.*) \((?P<username>[^()]+)\)\s*")
_RECEIPT_FILE = re.compile(r"(?m)^\s+Original filename: (.+?)\r?\n\s+Filename: (.+?)\r?$")
# A heading looks like `Perceptron [Total Pts: 50 Score] |660123`.
_GRADE_HEADING = re.compile(
    r"(?P<title>.+?) \[[^\[\]:]+: *(?P<maximum>\d[\d.,]*) *(?P<display>[^\[\]]*)\] *\|\d+",
    re.DOTALL,
)
_DISPLAYS_NOT_IN_POINTS = ("percentage", "letter", "text", "complete/incomplete")
_NOTE_HEADINGS = ("Grading Notes", "Notes Format")
_COMMENT_HEADINGS = ("Feedback to Learner", "Feedback Format")
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class _Receipt:
    """The .txt file that Blackboard adds to each attempt."""

    name: str = ""
    title: str = ""
    date: str = ""
    originals: dict[str, str] = field(default_factory=dict)
    """Maps each file's name in the download to the name that the student gave the file."""


def is_download(reader: DownloadReader) -> bool:
    return reader.is_mostly_named(_FILE_NAME.fullmatch)


def read_download(reader: DownloadReader) -> None:
    groups = reader.group_files(_FILE_NAME)
    receipts = [_read_receipt(parts, files) for parts, files in groups]
    titles = sorted({receipt.title for receipt in receipts if receipt.title})
    if len(titles) > 1:
        raise KitError(
            f"The download holds several assignments: {first_few(titles)}. "
            "Give each its own folder."
        )
    prefixes = {parts["prefix"] for parts, _ in groups}
    title = titles[0] if titles else _title_without_receipts(prefixes, reader)
    reader.title = title

    # Blackboard garbles some names so much that only the receipt says whose the file is.
    others = {file.name: file for file in reader.files if not _FILE_NAME.fullmatch(file.name)}
    for (parts, named), receipt in zip(groups, receipts, strict=True):
        garbled = [others.pop(name) for name in receipt.originals if name in others]
        work = _attempt(parts, [*named, *garbled], receipt, reader.assignment)
        if title and parts["prefix"].startswith(f"{title}_"):
            username = parts["prefix"].removeprefix(f"{title}_")
            origin = replace(work.origin, owner=username)
            reader.add_by_id(replace(work, student=username, origin=origin), IdKind.LMS)
        else:
            why = "Without its receipt (.txt), nothing says where the username in this name starts."
            reader.add_unmatched(work, why)
    reader.add_strays(others.values())


def _read_receipt(parts: re.Match[str], files: Files) -> _Receipt:
    """Read only a receipt's first lines and last list of files. Students can type the rest."""
    try:
        text = "".join(decoded(file.read()) for file in files if file.name == f"{parts['key']}.txt")
    except NeedsAttention:
        return _Receipt()
    lines = text.split("\n", 3)
    date = lines[2].partition(":")[2].strip() if len(lines) > 2 else ""
    who = _RECEIPT_NAME.fullmatch(lines[0][:500])
    if not who or not parts["prefix"].casefold().endswith(f"_{who['username']}".casefold()):
        return _Receipt()
    title = parts["prefix"][: -len(who["username"]) - 1]
    pairs = _RECEIPT_FILE.findall(text.rpartition("\nFiles:")[2]) if "\nFiles:" in text else []
    originals = {stored: original for original, stored in pairs}
    return _Receipt(name=who["name"], title=title, date=date, originals=originals)


def _title_without_receipts(prefixes: set[str], reader: DownloadReader) -> str:
    """Return the title in prefixes such as `Lab_1_s_okafor`, or "" if it is not certain.

    Both the title and the username may hold underscores, so `Lab`, `Lab_1` and `Lab_1_s` are all
    possible. The best title starts every prefix, and leaves the most usernames on the roster.
    """
    roster = reader.roster
    first = min(prefixes)
    possible = [first[: underscore.start()] for underscore in re.finditer("_", first)]
    on_roster = {}
    for title in possible:
        if all(prefix.startswith(f"{title}_") for prefix in prefixes):
            usernames = [prefix.removeprefix(f"{title}_") for prefix in prefixes]
            on_roster[title] = sum(1 for name in usernames if roster and roster.find(name))
    best = [title for title in on_roster if on_roster[title] == max(on_roster.values())]

    known_titles = [reader.assignment.name, reader.assignment.title]
    if roster and (heading := _GRADE_HEADING.fullmatch(roster.grade_heading)):
        known_titles.insert(0, heading["title"])
    # With one student, distrust the roster: `Lab_j_smith` could be j_smith's work or smith's.
    candidates = list(on_roster) if len(prefixes) == 1 else best
    for known in known_titles:
        for title in candidates:
            if heading_key(title) == heading_key(known):
                return title
    is_certain = len(best) == 1 or (roster is None and len(prefixes) > 1)
    return max(best, key=len, default="") if is_certain else ""


def _attempt(
    parts: re.Match[str], files: Files, receipt: _Receipt, assignment: Assignment
) -> Submission:
    """Return one attempt. Its files get back their original names, and the receipt is left out."""
    key = parts["key"]
    problem = ""
    originals = {name.removeprefix(f"{key}_"): own for name, own in receipt.originals.items()}
    files = [file for file in files if file.name != f"{key}.txt"]
    files = [replace(file, name=originals.get(file.name, file.name)) for file in files]

    # Prefer the receipt's time, which may name a time zone. The time in a file's name never does.
    time = times.written_time(receipt.date, assignment) or _time_in_name(parts["time"], assignment)
    if assignment.late and times.is_in_another_zone(receipt.date, assignment):
        time = None
        problem = times.time_problem(receipt.date, assignment)

    absent = set(originals.values()) - {file.name for file in files}
    lost = sorted(filter(kinds.is_named_as_work, absent))
    if lost and len(files) < len(originals):
        problem = (
            f"The receipt lists {first_few(lost)}, which the download lacks. Download it again."
        )
    work = Submission(parts["prefix"], receipt.name, tuple(files), origin=Origin(keys=(key,)))
    return replace(work, submitted_at=time, problem=problem)


def _time_in_name(text: str, assignment: Assignment) -> datetime | None:
    try:
        return times.in_course_zone(datetime.strptime(text, "%Y-%m-%d-%H-%M-%S"), assignment)
    except (ValueError, OverflowError):
        return None


def is_roster(sheet: RosterFile) -> bool:
    has_column_ids = any(re.search(r"\| ?\d+$", heading) for heading in sheet.headings)
    return bool(sheet.columns("Username") and (has_column_ids or sheet.columns("Last Access")))


def read_roster(sheet: RosterFile) -> Roster:
    grade = sheet.grade_column(sheet.titles(_GRADE_HEADING))
    title, maximum, display = _GRADE_HEADING.findall(sheet.headings[grade])[0]
    if display.casefold() in _DISPLAYS_NOT_IN_POINTS:
        raise KitError(
            f'The column "{title}" is shown as {display}, so Blackboard would not read points as '
            "points. Set its Primary Display to Score, and download it again."
        )

    username = sheet.column("Username")
    names = sheet.columns("First Name", "Last Name")
    surname_first = sheet.columns("Last Name", "First Name")
    public = sheet.columns("Username", "Student ID", "Email", "Email Address")
    # Notes and feedback come only with a download of one column, and follow that column.
    following = range(grade + 1, grade + 5)
    notes = [column for column in sheet.columns(*_NOTE_HEADINGS) if column in following]
    comments = [column for column in sheet.columns(*_COMMENT_HEADINGS) if column in following]

    def entry(row: TableRow) -> RosterEntry:
        student = sheet.student_id(row, username)
        # Words in a grade cell, such as `Needs Grading(17.00)`, mean that work was handed in.
        has_attempt = re.search(r"[^\W\d]", row[grade]) and not is_excused(row[grade])
        return RosterEntry(
            student,
            row.joined(names),
            cells=(*map(spreadsheet_text, row.at(surname_first)), student, *row.at(notes)),
            public_ids=row.ids(public),
            excused=is_excused(row[grade]),
            comment=row.joined(comments[:1]),
            grade_cell=row[grade],
            handed_in=True if has_attempt else None,
        )

    return Roster(
        "blackboard",
        sheet.entries(sheet.student_rows(username), entry),
        headings=(*sheet.headings_at(surname_first), "Username", *sheet.headings_at(notes)),
        grade_heading=sheet.headings[grade],
        # Blackboard never writes three decimals that are all zero, so `1,000` is a thousand.
        maximum=sheet.maximum(re.sub(r"[.,]000$", "000", maximum)),
        comment_heading=_COMMENT_HEADINGS[0] if comments else "",
    )


def write_upload(upload: Upload) -> list[str]:
    """Write the grades with the encoding and the separator of Blackboard's own file."""
    roster = upload.roster
    grade_column = roster.headings.index("Username") + 1
    headings = [*roster.headings, *(_COMMENT_HEADINGS if roster.comment_heading else ())]
    headings.insert(grade_column, roster.grade_heading)
    rows = []
    for row in upload.rows:
        cells = list(row.entry.cells)
        cells.insert(grade_column, row.grade)
        if roster.comment_heading:
            cells += [upload.html_comment(row), "SMART_TEXT"]
        rows.append(cells)

    utf_16 = _UTF_16.get(roster.table.byte_order_mark)
    grades = upload.write_grades(
        headings,
        rows,
        name="grades.xls" if utf_16 else "grades.csv",
        encoding=utf_16 or roster.table.code_page or "utf-8",
        byte_order_mark=roster.table.byte_order_mark,
        delimiter="\t" if utf_16 else ",",
        quoting=csv.QUOTE_ALL,
    )
    step = (
        f"In Blackboard Ultra, open the Gradebook, choose Upload Gradebook and pick {grades}. Tick "
        "the one column, upload, and post any grade that is not yet posted. (In the Original view: "
        "Full Grade Center, Work Offline, Upload.)"
    )
    if roster.comment_heading:
        return [step]
    advice = "To send feedback too, give --roster a download of this one column with its comments."
    return [step, advice, upload.unsent_comments()]


def publish(materials: Materials, folder: Path, web_page: bytes = b"") -> list[str]:
    from autograder.lms import publishing  # It is slow to import, and grading never needs it.

    assignment = materials.assignment
    path = publishing.write_handout_cartridge(materials, folder, web_page)
    settings = {
        "Name": assignment.title,
        "Grade using": "Points",
        "Maximum points": points(assignment.max_score),
        "Instructions": publishing.instructions(assignment),
    }
    return [
        "In Blackboard Ultra, on the Course Content page, open the menu (...), then Import "
        f"Content, Import Course Content, and pick {path}. That adds the handout and the files. "
        "(In the Original view: Packages and Utilities, Import Package.)",
        publishing.settings_step("Under +, Create, make an Assignment", assignment, settings),
        "Make the assignment and the imported items visible to students.",
    ]


ROSTER = RosterFormat("Blackboard's Grade Center download", is_roster, read_roster, write_upload)
LMS = Lms("blackboard", "Blackboard", is_download, read_download, ROSTER)
