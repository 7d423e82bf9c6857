"""Recognises a download by its shape, and matches each of its files with the roster."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from autograder.intake.archive import class_files
from autograder.intake.listing import shown
from autograder.lms import PLAIN, every_lms, lms_named
from autograder.lms.bundle import Bundle, Context, by_top_name, inside, may_be_work
from autograder.lms.description import Lms
from autograder.lms.mapping import read_mapping
from autograder.lms.roster import Roster
from autograder.lms.roster_file import read_roster
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.submission import HandedInFile, IdKind, MappingFile, MatchingFacts, Submission
from autograder.tables import loose_id

_MOST_WRAPPING_FOLDERS = 4
_TABLES = (".csv", ".tsv", ".xls", ".xlsx", ".ods")


@dataclass(frozen=True)
class Download:
    """One batch of a class's work, with the roster and the mapping file that came with it."""

    lms: str
    """The name of the LMS that the students' ids come from."""
    submissions: Sequence[Submission]
    roster: Roster | None = None
    notes: Sequence[str] = ()
    title: str = ""
    """What the download's names or receipts call the assignment, if they do."""
    mapping: MappingFile | None = None
    """The gradebook applies this, to earlier downloads too."""


def read_download(
    path: Path,
    assignment: Assignment,
    *,
    roster: Path | None = None,
    mapping: Path | None = None,
    column: str | None = None,
    out: Path | None = None,
) -> Download:
    """Read a class, or one submission. Raise `KitError` if it, or the roster, cannot be used.

    `out` is the results' folder, which is nobody's work even if it lies inside `path`.
    """
    if column and not roster:
        raise KitError("--column names a column of the roster, so give --roster too.")
    if path.suffix.lower() in _TABLES and path.is_file():
        raise KitError(
            f"{shown(str(path))} is a table, not students' work. Give the zip or folder of "
            "submissions here, and the gradebook file with --roster (for make, ROSTER=)."
        )
    listed = read_roster(roster, assignment, column) if roster else None
    mapping_file = read_mapping(mapping) if mapping else None
    for known in every_lms():
        path = known.listing_root(path)
    lms, folder, files = _recognised(path, _outside(out, path, class_files(path)), listed)
    context = Context(assignment, listed, path, folder)
    if listed and listed.table.encoding_note:
        context.notes.append(listed.table.encoding_note)
    if listed and lms.has_own_ids and listed.lms != lms.name:
        given, needed = lms_named(listed.lms).roster, lms.roster
        raise KitError(
            f"{shown(str(path))} comes from {lms.label}, but the roster is "
            f"{given and given.label}. Give {needed and needed.label}."
        )
    found = lms.bundles(files, context)
    if not found and not listed:
        raise KitError(
            f"{shown(str(path))} holds no submissions. Give an LMS's download, or a folder with a "
            "subfolder or a .py, .ipynb or .zip file for each student."
        )
    found = _kept_apart(found)
    if listed:
        # Brightspace's number is on no roster, but the name beside it may hold the student's own.
        shown_ids = (
            re.findall(r"\d+", b.name) if b.provisional else [b.owner] for b in found if b.members
        )
        listed = listed.with_zeros_of(chain.from_iterable(shown_ids))
    # A bundle renames its files, but keeps their readers.
    paths = {file.read: file.name for file in files if not file.is_folder}
    submissions = [s for bundle in found for s in _submissions(bundle, lms, listed, paths)]
    titles = {bundle.title for bundle in found} - {""}
    title = titles.pop() if len(titles) == 1 else ""
    return Download(lms.name, submissions, listed, context.notes, title, mapping_file)


def _outside(out: Path | None, path: Path, files: list[HandedInFile]) -> list[HandedInFile]:
    """Leave out the results' own folder, if that lies in the download."""
    if out is None or not out.resolve().is_relative_to(path.resolve()):
        return files
    folder = shown(out.resolve().relative_to(path.resolve()).as_posix()) + "/"
    empty_parents = {folder[: end + 1] for end, letter in enumerate(folder) if letter == "/"}
    return [f for f in files if not f.name.startswith(folder) and f.name not in empty_parents]


def _recognised(
    path: Path, files: Sequence[HandedInFile], roster: Roster | None
) -> tuple[Lms, str, Sequence[HandedInFile]]:
    """Look for an LMS's shape, at the top and then inside any lone folder."""
    name, within = path.resolve().name, files
    for _ in range(_MOST_WRAPPING_FOLDERS):
        for lms in every_lms():
            if own := lms.own_files(name, within, roster):
                return lms, name, own
        work = list(filter(may_be_work, by_top_name(within)))
        if len(work) != 1 or not work[0].endswith("/"):
            break
        name, within = work[0][:-1], inside(work[0], within)
    return lms_named(PLAIN), name, files


def _kept_apart(found: Sequence[Bundle]) -> list[Bundle]:
    """Require exact ids where two differ only in zeros or capitals, as `0102` and `102` do."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for bundle in found:
        spellings[loose_id(bundle.owner)].add(bundle.owner)

    def kept_apart(bundle: Bundle) -> Bundle:
        if len(spellings[loose_id(bundle.owner)]) == 1:
            return bundle
        bundle = replace(bundle, needs_exact_id=True)
        if all(bundle.owner in (member.student, *member.public_ids) for member in bundle.members):
            return bundle
        why = "Another id in the download differs from this one only by leading zeros or capitals."
        return replace(bundle, members=(), why_unmatched=why)

    return list(map(kept_apart, found))


def _submissions(
    bundle: Bundle, lms: Lms, roster: Roster | None, paths: Mapping[Callable[[], bytes], str]
) -> Iterator[Submission]:
    """Yield a submission for each student whom the bundle belongs to, or one if there are none."""
    from_lms = not bundle.origin.filed_by_hand
    origin = replace(
        bundle.origin,
        keys=(bundle.key, *bundle.other_keys),
        unmatched=bool(bundle.why_unmatched) or (bundle.provisional and not bundle.members),
        timed_by_roster=from_lms and lms.times_in_roster,
        lms_deducts=from_lms and lms.deducts_lateness,
    )
    matching = MatchingFacts(
        bundle.owner,
        _id_kind(bundle, lms),
        bundle.provisional,
        tuple(paths[file.read] for file in bundle.files if file.read in paths),
        tuple(entry.student for entry in bundle.guesses),
        bundle.problem,
    )
    work = Submission(
        bundle.owner,
        bundle.name,
        bundle.files,
        bundle.submitted_at,
        bundle.problem,
        origin,
        matching,
    )
    if bundle.why_unmatched:
        yield replace(work, student=_unclaimed_id(bundle, roster), problem=bundle.why_unmatched)
        return
    if not bundle.members:
        yield work
    for member in bundle.members:
        # The roster's ids may have regained their leading zeros since the bundle was matched.
        entry = (roster.find(member.student) if roster else None) or member
        theirs = replace(work, student=entry.student, name=entry.name or work.name)
        if lms.times_in_roster:
            problem = work.problem or entry.problem
            theirs = replace(theirs, submitted_at=entry.submitted_at, problem=problem)
        yield theirs


def _id_kind(bundle: Bundle, lms: Lms) -> IdKind:
    """Say how another roster may match this bundle, if the one that came with it did not."""
    is_doubted = bundle.why_unmatched and not bundle.not_on_roster
    if is_doubted or bundle.provisional or bundle.needs_exact_id or lms.times_in_roster:
        return IdKind.NONE
    if bundle.origin.filed_by_hand:
        return IdKind.ANY
    return IdKind.LMS if lms.has_own_ids else IdKind.PUBLIC


def _unclaimed_id(bundle: Bundle, roster: Roster | None) -> str:
    """Return an id under which to list unmatched files. It must not be a real student's."""
    for candidate in (bundle.owner, bundle.key):
        if not (roster and roster.find(candidate)):
            return candidate
    return f"{bundle.key} (owner unknown)"
