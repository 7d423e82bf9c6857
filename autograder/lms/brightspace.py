"""D2L Brightspace: its download, its grades export, the upload, and publishing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from autograder.lms.bundle import Bundle, Context, mostly_named, unmatched_work
from autograder.lms.description import Files, Lms, RosterFormat
from autograder.lms.roster import Roster, RosterEntry, name_words
from autograder.lms.roster_file import RosterFile, is_excused
from autograder.lms.times import unreadable_time, written_time, zone_notes
from autograder.lms.upload import Upload
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.submission import HandedInFile, Origin
from autograder.model.text import some
from autograder.tables import TableRow

if TYPE_CHECKING:
    from autograder.course import Materials

# As in `51234-80077 - Sam Okafor - Mar 4, 2026 907 PM - perceptron.py`.
_PART = r"(?:(?! - )[^/])"
_ENTRY = re.compile(
    r"(?P<key>(?P<user>[0-9]+)-(?P<assignment>[0-9]+) - (?P<name>[^/]+?) - "
    rf"(?P<time>{_PART}{{0,30}}(?<!\d)20\d\d(?!\d){_PART}{{0,20}} \d{_PART}{{0,12}}))"
    r"(?: - |/)(?P<file>.*)",
    re.DOTALL,
)
_NAMESAKES = 20
_GRADE_HEADING = re.compile(r"(?P<title>.+?) Points Grade\s*(<.*>)?", re.IGNORECASE | re.DOTALL)
_MAXIMUM = re.compile(r"Max ?Points: ?([^\s>]+)", re.IGNORECASE)
_LAST_HEADING = "End-of-Line Indicator"


def own_files(name: str, files: Files, roster: Roster | None) -> Files | None:
    return files if mostly_named(files, _ENTRY.fullmatch) else None


def bundles(files: Sequence[HandedInFile], context: Context) -> list[Bundle]:
    events: dict[tuple[str, ...], list[HandedInFile]] = defaultdict(list)
    others = []
    for file in files:
        if entry := _ENTRY.fullmatch(file.name):
            own_name = entry["file"] or file.name
            events[entry.group("key", "user", "name", "time", "assignment")].append(
                HandedInFile(own_name, file.read)
            )
        elif file.name != "index.html":
            others.append(file)
    times = {time: written_time(time, context.assignment) for _, _, _, time, _ in events}
    found = [
        Bundle(
            key,
            tuple(theirs),
            user,
            name,
            provisional=True,
            submitted_at=times[time],
            problem="" if times[time] else unreadable_time(time, context.assignment),
            title=f"assignment {number}",
            origin=Origin(owner=user),
        )
        for (key, user, name, time, number), theirs in events.items()
    ]
    context.notes.extend(zone_notes(context.assignment, "The download"))
    if context.roster:
        found = _with_owners(found, context.roster)
    return found + unmatched_work(others, context)


def _with_owners(found: Sequence[Bundle], roster: Roster) -> list[Bundle]:
    """Match each attempt to the roster by a student number beside the name, if it has one.

    The number that starts a file's name is in no export. A name alone gives only a guess.
    """
    by_name: dict[frozenset[str], list[RosterEntry]] = defaultdict(list)
    for entry in roster.entries:
        by_name[name_words(entry.name)].append(entry)
    namesakes = Counter(name for _, name in {(b.owner, _without_numbers(b.name)) for b in found})
    owned = []
    for bundle in found:
        name = _without_numbers(bundle.name)
        numbers = re.findall(r"[^\s(),]*\d[^\s(),]*", bundle.name)
        numbered = {e.student: e for text in numbers for e in roster.find_public(text)}
        certain = [e for e in numbered.values() if _is_theirs(e, name, numbers)]
        if len(certain) == 1:
            owned.append(replace(bundle, members=tuple(certain)))
            continue
        alike = by_name.get(name_words(bundle.name)) or (by_name.get(name, []) if name else [])
        why_unmatched = "Brightspace's download lacks the id that its grade import needs."
        if len(alike) > 1 or (alike and namesakes[name] > 1):
            students = some([entry.student for entry in alike[:_NAMESAKES]], _NAMESAKES)
            why_unmatched += (
                f" Several students are named {bundle.name}; the roster has {students}."
            )
            alike = []
        owned.append(replace(bundle, why_unmatched=why_unmatched, guesses=tuple(alike)))
    return owned


def _without_numbers(name: str) -> frozenset[str]:
    return frozenset(word for word in name_words(name) if not re.search(r"\d", word))


def _is_theirs(entry: RosterEntry, name: frozenset[str], numbers: Sequence[str]) -> bool:
    """Whether a match by number can be trusted: `Group 7` must not pass for student 7.

    The name has to agree too. If the roster has no names, the number has to be long.
    """
    if entry.name:
        return _without_numbers(entry.name) == name
    return min(map(len, numbers)) > 4


def is_roster(sheet: RosterFile) -> bool:
    if sheet.keys & {"orgdefinedid", _LAST_HEADING.casefold()}:
        return True
    return any(map(_GRADE_HEADING.fullmatch, sheet.keys))


def read_roster(sheet: RosterFile) -> Roster:
    column = sheet.grade_column(sheet.titled(_GRADE_HEADING))
    if not (keys := sheet.columns("OrgDefinedId", "Username")):
        raise KitError(
            f"{sheet.label} has neither OrgDefinedId nor Username. Export the grades again, with "
            "Both as the key field."
        )
    rows = sheet.student_rows(keys[0])
    # The import needs only one of the two ids, so leave out one that may have lost leading zeros.
    intact = [key for key in keys if all(row[key] and not row[key].isdecimal() for row in rows)]
    has_bare_numbers = any(row[key].isdecimal() for key in keys for row in rows)
    sent = intact if intact and has_bare_numbers else keys
    names, email = sheet.columns("First Name", "Last Name"), sheet.columns("Email")

    def entry(row: TableRow) -> RosterEntry:
        key = keys[-1] if row[keys[-1]].strip("#") else keys[0]
        return RosterEntry(
            sheet.id(row, key),
            row.joined(names),
            row.at(sent),
            row.ids(keys + email),
            excused=is_excused(row[column]),
            grade_cell=row[column],
        )

    maximum = _MAXIMUM.search(sheet.headings[column])
    return Roster(
        "brightspace",
        sheet.distinct((row, entry(row)) for row in rows),
        tuple(key for key in ("OrgDefinedId", "Username") if sheet.column(key) in sent),
        sheet.headings[column],
        sheet.maximum(maximum[1]) if maximum else None,
    )


def write_upload(upload: Upload) -> list[str]:
    roster = upload.roster
    rows = ((*row.entry.cells, row.grade, "#") for row in upload.rows)
    grades = upload.write_grades((*roster.headings, roster.grade_heading, _LAST_HEADING), rows)
    return [
        f"In Brightspace, open Grades, then Enter Grades, choose Import and pick {grades}. Read "
        "its list of errors before you confirm. Students see the marks at once.",
        "The import has no place for feedback. Attach each student's page in feedback/ to their "
        "submission.",
        *upload.unsent_comments(),
    ]


def publish(materials: "Materials", folder: Path, web_page: bytes = b"") -> Iterator[str]:
    from autograder.lms import publishing  # Slow to import, and grading never needs it.

    assignment = materials.assignment
    path, settings = publishing.publish_handout(materials, folder, web_page)
    yield (
        "In the Brightspace course, open Course Admin, Import/Export/Copy Components, Import "
        f"Components, and pick {path}. That adds the handout and the files."
    )
    yield publishing.settings_step(
        "Under Assignments, create one with these settings:",
        assignment,
        {
            "Name": assignment.title,
            "Submission Type": "File submission",
            "Grade Out Of": f"{points(assignment.max_score)}, in the grade book",
            **settings,
        },
    )


LMS = Lms(
    "brightspace",
    "Brightspace",
    own_files,
    bundles,
    RosterFormat("Brightspace's grades export", is_roster, read_roster, write_upload),
)
