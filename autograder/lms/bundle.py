"""What each LMS's module finds in a download, and the helpers that those modules share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from autograder.intake import kinds
from autograder.lms.roster import Roster, RosterEntry
from autograder.model.assignment import Assignment
from autograder.model.submission import HandedInFile, Origin
from autograder.model.text import some


@dataclass(frozen=True)
class Context:
    """What an LMS's reader may consult besides the files."""

    assignment: Assignment
    roster: Roster | None
    path: Path
    folder: str
    """The name of the zip or folder that has the files at its top."""
    notes: list[str] = field(default_factory=list)
    """What the instructor should know about the download. Readers add to it."""


@dataclass(frozen=True)
class Bundle:
    """Files that a download keeps together, and what it says of whose they are.

    `download.py` makes a `Submission` of it for each of its members.
    """

    key: str
    """The start of the files' names. It is the same zipped or not, and with or without a roster."""
    files: tuple[HandedInFile, ...]
    owner: str
    """The id in the download. Without a roster it is the student's id."""
    name: str = ""
    members: tuple[RosterEntry, ...] = ()
    """Those on the roster who get the mark."""
    why_unmatched: str = ""
    """Why nobody gets the mark."""
    not_on_roster: bool = False
    """The only reason is that the roster lacks `owner`, so a later roster may settle it."""
    needs_exact_id: bool = False
    """Another id in the download differs from `owner` only by leading zeros or capitals."""
    guesses: tuple[RosterEntry, ...] = ()
    """Likely owners, for the instructor to confirm."""
    provisional: bool = False
    """`owner` is only the LMS's internal number, as in Brightspace. A real id replaces it later."""
    other_keys: tuple[str, ...] = ()
    """Other names for these same files. Canvas renames files in an anonymous download, so we also
    match them by attachment id, such as `attachment 4711`.
    """
    submitted_at: datetime | None = None
    problem: str = ""
    title: str = ""
    """What the download calls the assignment."""
    origin: Origin = field(default_factory=Origin)


def assign_owner(bundle: Bundle, context: Context, found: Sequence[RosterEntry | None]) -> Bundle:
    """Give the bundle to the student in `found`. If that holds none or several, say so."""
    entries = {entry.student: entry for entry in found if entry}
    if context.roster is None or len(entries) == 1:
        return replace(bundle, members=tuple(entries.values()))
    if entries:
        return replace(bundle, why_unmatched=f"The id {bundle.owner} fits {some(list(entries))}.")
    return replace(
        bundle,
        why_unmatched=f"The id {bundle.owner} is not on the roster. Export it again if they are "
        "new, or excuse them in adjustments.csv if they have left.",
        not_on_roster=True,
    )


def by_top_name(files: Iterable[HandedInFile]) -> dict[str, list[HandedInFile]]:
    """Group files by the first part of their paths: `a.py` for a loose file, `a/` for a folder."""
    groups: dict[str, list[HandedInFile]] = defaultdict(list)
    for file in files:
        top, slash, _ = file.name.partition("/")
        groups[top + slash].append(file)
    return dict(groups)


def inside(folder: str, files: Iterable[HandedInFile]) -> list[HandedInFile]:
    """Return the files of `folder`, named from there. An unreadable folder keeps its own name."""
    return [
        replace(file, name=file.name.removeprefix(folder) or folder)
        for file in files
        if file.name.startswith(folder) and (file.name != folder or not file.is_folder)
    ]


def may_be_work(top_name: str) -> bool:
    return top_name.endswith("/") or kinds.is_named_as_work(top_name)


def mostly_named(files: Sequence[HandedInFile], is_entry: Callable[[str], object]) -> bool:
    """Whether at least half of the files and folders at the top are named as `is_entry` expects."""
    tops = by_top_name(files)
    theirs = set(filter(is_entry, tops))
    return len(theirs) >= max(1, sum(top not in theirs and may_be_work(top) for top in tops))


def unmatched_work(files: Iterable[HandedInFile], context: Context) -> list[Bundle]:
    """Return, as unmatched, the work in an LMS's download that is not named as the LMS names it."""
    groups = by_top_name(files)
    note_left_out([top for top in groups if not may_be_work(top)], context)
    why_unmatched = "This is not named as the rest of the download is, so nothing says whose it is."
    origin = Origin(filed_by_hand=True)
    found = []
    for top, theirs in groups.items():
        if may_be_work(top) and any(not file.is_folder for file in theirs):
            name = top.removesuffix("/")
            found.append(
                Bundle(name, tuple(theirs), name, why_unmatched=why_unmatched, origin=origin)
            )
    return found


def note_left_out(names: Sequence[str], context: Context) -> None:
    if names:
        context.notes.append(f"Not taken as anyone's work: {some(names)}.")
