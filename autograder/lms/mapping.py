"""The mapping file, in which the instructor says whose a file is."""

import csv
import io
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.files import text_cell
from autograder.lms.bundle import Bundle, Context
from autograder.lms.roster import Roster, RosterEntry, loose_id
from autograder.lms.roster_file import heading_key
from autograder.model.errors import KitError
from autograder.model.submission import HandedInFile, MappingRow
from autograder.model.text import clipped, some
from autograder.tables import bare_id, read_table

MAPPING_FILE = "mapping.csv"

_FILE, _STUDENT = "file", "student"
_FINGERPRINT = re.compile(r"#([0-9a-f]{8,16})\Z")


@dataclass(frozen=True)
class MappingRule:
    """A row of the mapping file, as it was typed."""

    place: str
    file: str
    student: str


def saved_mapping(folder: Path) -> Path | None:
    """The mapping file in an output folder, in whichever format it was saved last."""
    paths = folder / MAPPING_FILE, (folder / MAPPING_FILE).with_suffix(".xlsx")
    return max(filter(Path.is_file, paths), key=os.path.getmtime, default=None)


def read_mapping(path: Path) -> list[MappingRule]:
    table = read_table(path)
    label, rows = table.label, table.filled_rows
    for place, top in enumerate(rows):
        headings = list(map(heading_key, top.cells))
        if _FILE in headings and _STUDENT in headings:
            file, student = headings.index(_FILE), headings.index(_STUDENT)
            return [
                MappingRule(f"{label}, row {row.number}", row[file], bare_id(row[student]))
                for row in rows[place + 1 :]
                if row[file] and row[student]
            ]
    raise KitError(f"{label} needs two columns headed `{_FILE}` and `{_STUDENT}`. Add that row.")


def apply_mapping(
    found: Sequence[Bundle],
    files: Sequence[HandedInFile],
    rules: Sequence[MappingRule],
    context: Context,
) -> list[Bundle]:
    """Give each bundle that a rule names to that rule's student, whoever had it before.

    Unless the rule names a person, the gradebook then holds it to the files that it was for.
    """
    by_key: dict[str, list[int]] = defaultdict(list)
    by_owner: dict[str, list[int]] = defaultdict(list)
    for place, bundle in enumerate(found):
        by_key[_plain(bundle.key)].append(place)
        by_owner[loose_id(bundle.owner)].append(place)
    by_name = _by_name(found, files) if rules else {}
    members: dict[int, dict[str, RosterEntry]] = defaultdict(dict)
    rows: dict[int, list[MappingRow]] = defaultdict(list)
    by_file_name: set[int] = set()
    strangers: dict[int, str] = {}
    for rule in rules:
        file, fingerprint = _file_of(rule, by_key)
        places = by_key.get(file) or by_owner.get(loose_id(bare_id(file)), [])
        entry, refusal = _student(rule, context.roster), ""
        if not places:
            places = sorted(by_name.get(file.removesuffix("/"), ()))
            if len(places) > 1:
                keys = some([found[place].key for place in places], 3)
                refusal = f"{rule.place}: {clipped(file, 80)} fits {keys}. Name one of them."
                places = []
            by_file_name.update(places)
        for place in places:
            if entry:
                members[place][entry.student] = entry
                rows[place].append(MappingRow(file, entry.student, fingerprint))
            else:
                strangers[place] = (
                    f"{rule.place}: the student {clipped(rule.student, 40)!r} is not on the "
                    "roster. Use their id as grades.csv shows it."
                )
        if not places:
            row = MappingRow(file, entry.student if entry else rule.student, fingerprint)
            context.spare_rows[row] = refusal
    # One student who has left holds up neither the class nor the rest of their group.
    context.notes.extend(sorted({strangers[place] for place in strangers.keys() & members.keys()}))
    settled = list(found)
    for place in {*members, *strangers}:
        owners = tuple(members[place].values())
        why_unmatched = "" if owners else strangers[place]
        means_files = place in by_file_name or _means_files(found[place], rows[place])
        mapped_by = tuple(rows[place]) if means_files else ()
        origin = replace(found[place].origin, unlisted_group=False, mapped_by=mapped_by)
        settled[place] = replace(
            found[place], members=owners, why_unmatched=why_unmatched, origin=origin
        )
    return settled


def mapping_rows(rules: Sequence[MappingRule], roster: Roster | None) -> list[MappingRow]:
    """The rules whose students are known, for comparing with the work that is already stored."""
    return [
        MappingRow(file, entry.student, fingerprint)
        for rule in rules
        if (entry := _student(rule, roster))
        for file, fingerprint in [_file_of(rule, ())]
    ]


def _file_of(rule: MappingRule, keys: Container[str]) -> tuple[str, str]:
    """The name, and the fingerprint if it ends in one that is not part of one of the `keys`."""
    file = _plain(rule.file.removeprefix("'"))
    ending = file not in keys and _FINGERPRINT.search(file)
    return (file[: ending.start()], ending[1]) if ending else (file, "")


def _plain(name: str) -> str:
    """A name as it compares, whether it was typed, pasted from a page or listed by macOS."""
    return unicodedata.normalize("NFKC", name)


def _means_files(bundle: Bundle, rows: Sequence[MappingRow]) -> bool:
    """Whether the rows settle one hand-in, and not who an LMS's number is or who is in a group."""
    has_any_name = bundle.origin.filed_by_hand and not bundle.submitted_at
    displaced = {member.student for member in bundle.members} - {row.student for row in rows}
    return has_any_name or bool(displaced) or any(row.fingerprint for row in rows)


def _by_name(found: Sequence[Bundle], files: Sequence[HandedInFile]) -> dict[str, set[int]]:
    """The bundles under each path in the download, and under each file's or folder's own name."""
    # A bundle renames its files, but keeps their readers.
    holders: dict[object, list[int]] = defaultdict(list)
    for place, bundle in enumerate(found):
        for file in bundle.files:
            if not file.is_folder:
                holders[file.read].append(place)
    places: dict[str, set[int]] = defaultdict(set)
    for file in files:
        for name in (file.name, *file.name.split("/")):
            places[_plain(name)].update(holders[file.read])
    return places


def proposal(found: Sequence[Bundle], rules: Sequence[MappingRule]) -> str | None:
    """A mapping file with the rules so far, and a row for each unmatched bundle."""
    rows = {_file_cell(b): _proposed_row(b) for b in found if b.why_unmatched}
    if not any(bundle.why_unmatched for bundle in found):
        return None
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([_FILE, _STUDENT, "name in the download", "name on the roster", "why"])
    writer.writerows([text_cell(rule.file), text_cell(rule.student)] for rule in rules)
    writer.writerows(map(text_cell, (file, *row)) for file, row in rows.items())
    return text.getvalue()


def _file_cell(bundle: Bundle) -> str:
    """The student's number, where there is one that also covers their later attempts."""
    return bundle.owner if bundle.provisional else bundle.key


def _proposed_row(bundle: Bundle) -> list[str]:
    guess = bundle.guesses[0] if len(bundle.guesses) == 1 else RosterEntry("", "")
    choices = [f"{entry.student} ({entry.name})" for entry in bundle.guesses]
    why = bundle.why_unmatched + (f" Among: {some(choices, 50)}." if len(choices) > 1 else "")
    return [guess.student, bundle.name, guess.name, why]


def _student(rule: MappingRule, roster: Roster | None) -> RosterEntry | None:
    if roster is None:
        return RosterEntry(rule.student, "")
    own = roster.find(rule.student)
    found = [own] if own and own.student == rule.student else roster.find_any(rule.student)
    if len(found) > 1:
        raise KitError(
            f"{rule.place}: the student {clipped(rule.student, 40)!r} fits "
            f"{some([entry.student for entry in found])}. Use their id as grades.csv shows it."
        )
    return found[0] if found else None
