"""Blackboard Learn: its download, its Grade Center file, the upload, and publishing."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from autograder.files import text_cell
from autograder.intake import kinds
from autograder.intake.text import decoded
from autograder.lms.bundle import Bundle, Context, assign_owner, mostly_named, unmatched_work
from autograder.lms.description import Files, Lms, RosterFormat
from autograder.lms.roster import Roster, RosterEntry
from autograder.lms.roster_file import RosterFile, is_excused
from autograder.lms.times import in_course_zone, written_time, zone_notes, zone_problem
from autograder.lms.upload import Upload, UploadRow
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.results import points
from autograder.model.submission import HandedInFile, Origin
from autograder.model.text import some
from autograder.tables import TableRow, heading_key

if TYPE_CHECKING:
    from autograder.course import Materials

# Any word may stand for "attempt", which other languages translate.
_ENTRY = re.compile(
    r"(?P<key>(?P<head>[^/]+?_[^/]+?)_[^\W\d_]+_(?P<time>\d{4}(-\d\d){5}))(\.txt|_(?P<file>.+))",
    re.DOTALL,
)
_NAME_LINE = re.compile(r"[^:]+: *(?P<name>.*) \((?P<username>[^()]+)\)\s*")
_FILE_PAIR = re.compile(r"^\s+Original filename: (.+?)\r?\n\s+Filename: (.+?)\r?$", re.MULTILINE)
_GRADE_HEADING = re.compile(
    r"(?P<title>.+?) \[[^\[\]:]+: *(?P<maximum>\d[\d.,]*) *(?P<display>[^\[\]]*)\] *\|\d+",
    re.DOTALL,
)
_NOT_POINTS = ("percentage", "letter", "text", "complete/incomplete")
_NOTES = ("Grading Notes", "Notes Format")
_COMMENTS = ("Feedback to Learner", "Feedback Format")
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class _Receipt:
    """The .txt file that Blackboard adds to each attempt."""

    name: str = ""
    username: str = ""
    date: str = ""
    originals: Mapping[str, str] = field(default_factory=dict)
    """The student's own name for each file, by its name in the download."""


@dataclass
class _AttemptFiles:
    """The files whose names start alike: `Lab_1_sokafor_attempt_2026-03-04-21-07-55`."""

    head: str
    """The assignment's title and the username, with an underscore between them."""
    time: str
    receipt: _Receipt = field(default_factory=_Receipt)
    files: list[HandedInFile] = field(default_factory=list)


def own_files(name: str, files: Files, roster: Roster | None) -> Files | None:
    return files if mostly_named(files, _ENTRY.fullmatch) else None


def bundles(files: Sequence[HandedInFile], context: Context) -> list[Bundle]:
    attempts: dict[str, _AttemptFiles] = {}
    others = []
    for file in files:
        if not (entry := _ENTRY.fullmatch(file.name)):
            others.append(file)
            continue
        attempt = attempts.setdefault(entry["key"], _AttemptFiles(entry["head"], entry["time"]))
        if entry["file"]:
            attempt.files.append(file)
        else:
            attempt.receipt = _receipt(file, entry["head"])
    listed = {name: a for a in attempts.values() for name in a.receipt.originals}
    for file in others:
        if file.name in listed:
            listed[file.name].files.append(file)
    title = _title(attempts.values(), context)
    if any(not attempt.receipt.date for attempt in attempts.values()):
        context.notes.extend(zone_notes(context.assignment, "The download"))
    found = [_bundle(key, attempt, title, context) for key, attempt in attempts.items()]
    return found + unmatched_work((file for file in others if file.name not in listed), context)


def _receipt(file: HandedInFile, head: str) -> _Receipt:
    """Read a receipt. Its middle is the student's own text, so we trust only its top and end."""
    try:
        text = decoded(file.read())
    except NeedsAttention:
        return _Receipt()
    first, _, date, *_ = [*text.split("\n", 3), "", ""]
    who = _NAME_LINE.fullmatch(first[:500])
    if not who or not head.casefold().endswith(f"_{who['username']}".casefold()):
        return _Receipt()
    pairs = _FILE_PAIR.findall(text.rpartition("\nFiles:")[2]) if "\nFiles:" in text else []
    originals = {stored: original for original, stored in pairs}
    return _Receipt(who["name"], who["username"], date.partition(":")[2].strip(), originals)


def _title(attempts: Collection[_AttemptFiles], context: Context) -> str | None:
    """Find the assignment's title, with which every file's name starts.

    A username follows it, and both may hold underscores. Receipts settle where the title ends.
    Without them, the best split is the one that gives the most usernames on the roster.
    """
    titles = {a.head[: -len(a.receipt.username) - 1] for a in attempts if a.receipt.username}
    if len(titles) > 1:
        raise KitError(
            f"The download holds several assignments: {some(sorted(titles))}. Give each a folder "
            "of its own."
        )
    if titles:
        return titles.pop()
    heads, roster = {attempt.head for attempt in attempts}, context.roster
    starts = Counter(head[: cut.start()] for head in heads for cut in re.finditer("_", head))
    shared = [start for start, uses in starts.items() if uses == len(heads)]
    known = [context.assignment.name, context.assignment.title]
    if roster and (heading := _GRADE_HEADING.fullmatch(roster.grade_heading)):
        known = [heading["title"], *known]
    on_roster = {
        start: sum(bool(roster and roster.find(head[len(start) + 1 :])) for head in heads)
        for start in shared
    }
    best = [start for start in shared if on_roster[start] == max(on_roster.values())]
    for name in known:
        # One student's `j_smith` must not pass for a classmate's `smith`.
        for start in shared if len(heads) == 1 else best:
            if heading_key(start) == heading_key(name):
                return start
    if len(best) == 1 or (best and roster is None and len(heads) > 1):
        return max(best, key=len)
    return None


def _bundle(key: str, attempt: _AttemptFiles, title: str | None, context: Context) -> Bundle:
    receipt = attempt.receipt
    files = tuple(
        HandedInFile(receipt.originals.get(f.name) or f.name.removeprefix(f"{key}_"), f.read)
        for f in attempt.files
    )
    bundle = Bundle(key, files, attempt.head, receipt.name, submitted_at=_time(attempt, context))
    if problem := zone_problem(receipt.date, context.assignment):
        bundle = replace(bundle, submitted_at=None, problem=problem)
    names = {file.name for file in files}
    lost = [n for n in receipt.originals.values() if n not in names and kinds.is_named_as_work(n)]
    if lost and len(files) < len(receipt.originals):
        problem = f"The receipt lists {some(lost)}, which the download lacks. Download it again."
        bundle = replace(bundle, problem=problem)
    if title is None or not attempt.head.startswith(f"{title}_"):
        why_unmatched = (
            "Without its receipt (.txt), nothing says where the username in this name starts."
        )
        return replace(bundle, why_unmatched=why_unmatched)
    username = attempt.head[len(title) + 1 :]
    entry = context.roster.find(username) if context.roster else None
    bundle = replace(bundle, owner=username, title=title, origin=Origin(owner=username))
    return assign_owner(bundle, context, [entry])


def _time(attempt: _AttemptFiles, context: Context) -> datetime | None:
    """Return the receipt's time, which may name its zone, or else the one in the file's name."""
    if time := written_time(attempt.receipt.date, context.assignment):
        return time
    with suppress(ValueError, OverflowError):
        time = datetime.strptime(attempt.time, "%Y-%m-%d-%H-%M-%S")
        return in_course_zone(time, context.assignment)
    return None


def is_roster(sheet: RosterFile) -> bool:
    headings = sheet.keys
    return "username" in headings and (
        "last access" in headings or any(re.search(r"\| ?\d+$", text) for text in headings)
    )


def read_roster(sheet: RosterFile) -> Roster:
    headings = sheet.titled(_GRADE_HEADING)
    column = sheet.grade_column(headings)
    if (display := headings[column]["display"]).casefold() in _NOT_POINTS:
        raise KitError(
            f'The column "{headings[column]["title"]}" is shown as {display}, so Blackboard would '
            "not read points as points. Set its Primary Display to Score, and download it again."
        )
    username, names = sheet.column("Username"), sheet.columns("First Name", "Last Name")
    public = sheet.columns("Username", "Student ID", "Email", "Email Address")
    # Notes and feedback come only with a download of one column, and belong to that column.
    following = range(column + 1, column + 5)
    notes = [place for place in sheet.columns(*_NOTES) if place in following]
    comments = [place for place in sheet.columns(*_COMMENTS) if place in following]

    def entry(row: TableRow) -> RosterEntry:
        student = sheet.id(row, username)
        has_words = re.search(r"[^\W\d]", row[column])
        return RosterEntry(
            student,
            row.joined(names),
            (*map(text_cell, row.at(names[::-1])), student, *row.at(notes)),
            row.ids(public),
            excused=is_excused(row[column]),
            comment=row.joined(comments[:1]),
            grade_cell=row[column],
            # In any language, words such as `Needs Grading(17.00)` stand for an attempt.
            handed_in=True if has_words and not is_excused(row[column]) else None,
        )

    # Blackboard never writes three decimals that are all zero, so `1,000` is a thousand.
    maximum = re.sub(r"[.,]000$", "000", headings[column]["maximum"])
    return Roster(
        "blackboard",
        sheet.distinct((row, entry(row)) for row in sheet.student_rows(username)),
        (*sheet.headings_at(names[::-1]), "Username", *sheet.headings_at(notes)),
        sheet.headings[column],
        sheet.maximum(maximum),
        _COMMENTS[0] if comments else "",
    )


class _QuotedCommas(csv.excel):
    quoting = csv.QUOTE_ALL


class _QuotedTabs(_QuotedCommas):
    delimiter = "\t"


def write_upload(upload: Upload) -> list[str]:
    """Write the grades with the encoding and the separator of Blackboard's own file."""
    roster = upload.roster
    grade_column = roster.headings.index("Username") + 1
    headings = [*roster.headings, *(_COMMENTS if roster.comment_heading else ())]
    headings.insert(grade_column, roster.grade_heading)

    def cells(row: UploadRow) -> list[str]:
        line = list(row.entry.cells)
        line.insert(grade_column, row.grade)
        if roster.comment_heading:
            line += [upload.html_comment(row), "SMART_TEXT"]
        return line

    utf_16 = _UTF_16.get(roster.table.byte_order_mark)
    grades = upload.write_grades(
        headings,
        map(cells, upload.rows),
        name="grades.xls" if utf_16 else "grades.csv",
        encoding=utf_16 or roster.table.code_page or "utf-8",
        byte_order_mark=roster.table.byte_order_mark,
        dialect=_QuotedTabs if utf_16 else _QuotedCommas,
    )
    steps = [
        f"In Blackboard Ultra, open the Gradebook, choose Upload Gradebook and pick {grades}. Tick "
        "the one column, upload, and post any grade that is not yet posted. (In the Original view: "
        "Full Grade Center, Work Offline, Upload.)"
    ]
    if not roster.comment_heading:
        steps.append(
            "To send feedback too, download this one column with its comments, and give that "
            "file as --roster."
        )
        steps += upload.unsent_comments()
    return steps


def publish(materials: "Materials", folder: Path, web_page: bytes = b"") -> Iterator[str]:
    from autograder.lms import publishing  # Slow to import, and grading never needs it.

    assignment = materials.assignment
    path, settings = publishing.publish_handout(materials, folder, web_page)
    yield (
        "In Blackboard Ultra, on the Course Content page, open the menu (...), then Import "
        f"Content, Import Course Content, and pick {path}. That adds the handout and the files. "
        "(In the Original view: Packages and Utilities, Import Package.)"
    )
    yield publishing.settings_step(
        "Choose +, Create, Assignment, give it these settings, and make all of it visible to "
        "students:",
        assignment,
        {
            "Name": assignment.title,
            "Grade using": "Points",
            "Maximum points": points(assignment.max_score),
            **settings,
        },
    )


LMS = Lms(
    "blackboard",
    "Blackboard",
    own_files,
    bundles,
    RosterFormat("Blackboard's Grade Center download", is_roster, read_roster, write_upload),
)
