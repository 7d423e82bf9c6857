"""Moodle's "Download all submissions", in each of its layouts."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autograder.lms.bundle import Bundle, Context, assign_owner, mostly_named, unmatched_work
from autograder.lms.description import Files
from autograder.lms.moodle.worksheet import PARTICIPANT
from autograder.lms.roster import Roster, RosterEntry, name_words
from autograder.lms.times import zone_notes
from autograder.model.errors import KitError
from autograder.model.submission import HandedInFile, Origin
from autograder.model.text import some

# As in `Sam Okafor_4_assignsubmission_file/perceptron.py`.
_ENTRY = re.compile(
    r"(?P<key>(?P<label>[^/]*?)(_(?P<number>[0-9]+))?)"
    r"_assignsubmission_[a-z0-9]+(?P<layout>_?/|_)(?P<file>.*)",
    re.DOTALL,
)
# Moodle names the zip COURSE-ASSIGNMENT-NUMBER. A name with a date in it was chosen by a person.
_ZIP_NAME = re.compile(r"(?!.*\d{4}(-\d\d){1,2}\b).+-.+-(?P<number>\d{2,})( ?\(\d+\))?(\.zip)?")
_DROPPED = re.compile(r"""[\x00-\x1f\x7f`&<>"|':\\/]""")
_IN_FOLDERS = 'Tick "Download submissions in folders" in Moodle, and download them again.'


@dataclass(frozen=True)
class _Entry:
    """The files under one name and number. The number is a participant's or a group's."""

    key: str
    label: str
    number: str
    files: tuple[HandedInFile, ...]


def own_files(name: str, files: Files, roster: Roster | None) -> Files | None:
    return files if mostly_named(files, _ENTRY.fullmatch) else None


def bundles(files: Sequence[HandedInFile], context: Context) -> list[Bundle]:
    named = _ZIP_NAME.fullmatch(context.folder)
    title = f"assignment {named['number']}" if named else ""
    return [replace(bundle, title=title) for bundle in _bundles(files, context)]


def _bundles(files: Sequence[HandedInFile], context: Context) -> list[Bundle]:
    entries = [(file, _ENTRY.fullmatch(file.name)) for file in files]
    grouped: dict[tuple[str, str, str], list[HandedInFile]] = defaultdict(list)
    for file, entry in entries:
        if entry:
            theirs = grouped[entry["key"], entry["label"], entry["number"] or ""]
            theirs.append(HandedInFile(entry["file"] or file.name, file.read))
    works = [_Entry(*names, tuple(theirs)) for names, theirs in grouped.items()]
    if any(entry and entry["layout"] == "_" for _, entry in entries):
        context.notes.append(
            "This download has no folders, and then Moodle lets a file in a student's subfolder "
            f"replace one of the same name. Is more than one file allowed? {_IN_FOLDERS}"
        )
    others = unmatched_work((file for file, entry in entries if not entry), context)
    if (roster := context.roster) is None:
        context.notes.append(
            "Without the grading worksheet as --roster, drafts look like submissions and a "
            "group counts as one student."
        )
        return _without_worksheet(works) + others
    context.notes.extend(zone_notes(context.assignment, "The worksheet"))
    found = [_by_number(work, roster, context) for work in works]
    # In some languages we may have read the marker's column as the group's, so ask the download.
    if any(entry.group for entry in roster.entries) and not _is_individual(works, roster):
        return _in_groups(works, roster, context) + others
    _refuse_other_worksheet(works, found, roster)
    return found + others


def _bundle(work: _Entry) -> Bundle:
    origin = Origin(owner=work.number, label=work.label)
    name = "" if work.label == "Participant" else work.label
    names = Counter(file.name for file in work.files if not file.name.endswith("/"))
    twice = [filename for filename, uses in names.items() if uses > 1]
    problem = f"The download has several files named {some(twice)}. {_IN_FOLDERS}" if twice else ""
    owner = work.number or work.label
    return Bundle(work.key, work.files, owner, name, problem=problem, origin=origin)


def _without_worksheet(works: Sequence[_Entry]) -> list[Bundle]:
    uses = Counter(work.number for work in works)
    why_unmatched = "Another name in this download has the same number. Are two downloads mixed?"
    return [
        replace(
            _bundle(work),
            why_unmatched=why_unmatched if work.number and uses[work.number] > 1 else "",
            origin=Origin(needs_roster=True),
        )
        for work in works
    ]


def _is_individual(works: Sequence[_Entry], roster: Roster) -> bool:
    """Whether every folder bears a student's own name and number, and none a group's."""
    groups = tuple({as_in_file_names(entry.group) for entry in roster.entries} - {""})
    return not any(work.label.startswith(groups) for work in works) and all(
        (entry := roster.find(work.number)) and _bears_name(work.label, entry) for work in works
    )


def _by_number(work: _Entry, roster: Roster, context: Context) -> Bundle:
    entry = roster.find(work.number)
    if entry is None or _bears_name(work.label, entry):
        return assign_owner(_bundle(work), context, [entry])
    why_unmatched = (
        f"The download has {work.label} as {work.number}, who in the worksheet is "
        f"{entry.name or 'anonymous'}. {roster.table.encoding_note}"
    ).strip()
    return replace(_bundle(work), why_unmatched=why_unmatched, guesses=(entry,))


def _bears_name(label: str, entry: RosterEntry) -> bool:
    """Whether the label holds this student's name. Groups and some sites put more in front."""
    identifier = PARTICIPANT.fullmatch(entry.cells[0])
    names = [entry.name, "Participant", identifier["word"] if identifier else ""]
    return any(name and name_words(name) <= name_words(label) for name in names)


def _refuse_other_worksheet(
    works: Sequence[_Entry], found: Sequence[Bundle], roster: Roster
) -> None:
    """Refuse another assignment's worksheet, whose different numbering would swap marks."""
    names = {name_words(entry.name) for entry in roster.entries}
    unfit = [work for work, bundle in zip(works, found, strict=True) if bundle.why_unmatched]
    renumbered = [work for work in unfit if name_words(work.label) in names]
    if len(renumbered) > 1 or (unfit and len(unfit) == len(works)):
        keys = some([work.key for work in renumbered or unfit], 3)
        numbers = "names and numbers do" if any(names) else "numbers, which come without names, do"
        raise _other_worksheet(f"its participants' {numbers} not fit the download ({keys})", roster)


def _other_worksheet(evidence: str, roster: Roster) -> KitError:
    if code_page := roster.table.code_page:
        return KitError(
            f"The worksheet's encoding is not UTF-8, and read as {code_page}, {evidence}. Download "
            "the grading worksheet again, and use it without saving it."
        )
    return KitError(
        f"The worksheet seems to be another assignment's: {evidence}. Download the grading "
        "worksheet and the submissions from the same assignment, and use both as they are."
    )


def _in_groups(works: Sequence[_Entry], roster: Roster, context: Context) -> list[Bundle]:
    """Match group work. Moodle 4.1 and later give one copy a group; older ones, one a member."""
    members: dict[str, list[RosterEntry]] = defaultdict(list)
    for entry in roster.entries:
        members[as_in_file_names(entry.group)].append(entry)
    uses = Counter(as_in_file_names(work.label) for work in works)
    found = []
    for work in works:
        name = as_in_file_names(work.label)
        group = members.get(name)
        if not group and not work.number:  # Only the default group has no number.
            group = members.get("")
        member = roster.find(work.number)
        if group:
            found.append(_for_group(work, group, uses[name]))
        elif member and _is_members_copy(work, member):
            found.append(assign_owner(_bundle(work), context, [member]))
        else:
            why_unmatched = (
                f"The worksheet has no group {work.label}, nor a member of it by that number."
            )
            found.append(replace(_bundle(work), owner=work.key, why_unmatched=why_unmatched))
    if found and not any(bundle.members or bundle.guesses for bundle in found):
        keys = some([work.key for work in works], 3)
        raise _other_worksheet(f"its groups do not fit the download ({keys})", roster)
    return found


def _is_members_copy(work: _Entry, member: RosterEntry) -> bool:
    """Whether this is a member's copy of group work, as in `Team A-Zoë Núñez_2`."""
    group = as_in_file_names(member.group)
    in_front = not group or re.match(rf"{re.escape(group)} ?-", as_in_file_names(work.label))
    return bool(in_front) and _bears_name(work.label, member)


def _for_group(work: _Entry, members: Sequence[RosterEntry], uses: int) -> Bundle:
    """Give the work to the group's members, unless two groups may share its name."""
    bundle = _bundle(work)
    spellings = sorted({member.group for member in members})
    if len(spellings) > 1:
        why_unmatched = f"Moodle gives the groups {some(spellings)} the same name in a download."
    elif uses > 1:
        why_unmatched = (
            f"Several groups are named {work.label}, and the worksheet cannot tell them apart."
        )
    elif len({member.handed_in for member in members}) > 1:
        why_unmatched = (
            f"The worksheet says that some of {work.label} handed in and some did not, so two "
            "groups may have that name."
        )
    else:
        return replace(bundle, members=tuple(members))
    return replace(bundle, owner=work.key, why_unmatched=why_unmatched, guesses=tuple(members))


def as_in_file_names(name: str) -> str:
    """Return a name as Moodle writes it in a file's name."""
    name = _DROPPED.sub("", unicodedata.normalize("NFC", name)).replace("_", " ")
    return " ".join(name.split())
