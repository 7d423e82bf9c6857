"""Recognises which LMS a download came from, and has that LMS's module read it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.intake.archive import class_files, storable_name
from autograder.lms import PLAIN, Lms, every_lms, lms_named
from autograder.lms.nbgrader import submitted_folder
from autograder.lms.reader import DownloadReader, Files, inside, lone_folder
from autograder.lms.roster import Roster, read_roster
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.submission import IdKind, Submission
from autograder.tables import loose_id

_MOST_WRAPPING_FOLDERS = 4
_TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx", ".ods")


@dataclass(frozen=True)
class Download:
    """One batch of a class's work, with the roster and the mapping file that came with it."""

    lms: str
    """The name of the LMS that the students' ids come from."""
    submissions: Sequence[Submission]
    roster: Roster | None = None
    notes: Sequence[str] = ()
    title: str = ""
    """The assignment's title in the LMS, or "" if the download does not show it."""
    mapping: Path | None = None
    """The --mapping file. The gradebook reads it, and applies it to earlier downloads too."""


def read_download(
    path: Path,
    assignment: Assignment,
    *,
    roster: Path | None = None,
    mapping: Path | None = None,
    column: str | None = None,
    out: Path | None = None,
) -> Download:
    """Read a class, or one submission. Raise `KitError` if `path` or `roster` cannot be used.

    `out` is the folder for the results. If it lies inside `path`, its files are skipped.
    """
    if column and not roster:
        raise KitError("--column names a column of the roster, so give --roster too.")
    shown = storable_name(str(path))
    if path.suffix.lower() in _TABLE_SUFFIXES and path.is_file():
        raise KitError(
            f"{shown} is a table, not students' work. Give the zip or folder of "
            "submissions here, and the gradebook file with --roster (for make, ROSTER=)."
        )
    class_list = read_roster(roster, assignment, column) if roster else None

    path = submitted_folder(path)
    files = _list_files(path, out)
    reader = DownloadReader(assignment, class_list, path, folder=path.resolve().name, files=files)
    lms, reader = _recognise_lms(reader)
    if class_list and lms.roster and lms.has_own_ids and class_list.lms != lms.name:
        raise KitError(
            f"{shown} comes from {lms.label}, but the roster is "
            f"{lms_named(class_list.lms).label}'s. Give {lms.roster.label}."
        )
    if class_list and class_list.table.encoding_note:
        reader.notes.append(class_list.table.encoding_note)

    lms.read(reader)
    if not reader.submissions and not class_list:
        raise KitError(
            f"{shown} holds no submissions. Give an LMS's download, or a folder with a "
            "subfolder or a .py, .ipynb or .zip file for each student."
        )
    _keep_similar_ids_apart(reader)
    _restore_leading_zeros(reader)
    return Download(
        lms.name, reader.submissions, reader.roster, reader.notes, reader.title, mapping
    )


def _list_files(path: Path, out: Path | None) -> Files:
    """List the download, without the results' own folder and the folders that lead to it."""
    files = class_files(path)
    if out is None or not out.resolve().is_relative_to(path.resolve()):
        return files
    results = storable_name(out.resolve().relative_to(path.resolve()).as_posix()) + "/"
    files = [file for file in files if not file.name.startswith(results)]
    return [file for file in files if not (file.is_folder and results.startswith(file.name))]


def _recognise_lms(top_reader: DownloadReader) -> tuple[Lms, DownloadReader]:
    """Return the LMS whose file names these are, and a reader for the folder that holds them."""
    reader = top_reader
    for _ in range(_MOST_WRAPPING_FOLDERS):
        for lms in every_lms():
            if lms.recognises(reader):
                return lms, reader
        if not (folder := lone_folder(reader.files)):
            break
        reader = replace(reader, folder=folder, files=inside(folder, reader.files))
    return lms_named(PLAIN), top_reader


def _keep_similar_ids_apart(reader: DownloadReader) -> None:
    """Require exact ids where two differ only in zeros or capitals, as `0102` and `102` do."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for work in reader.submissions:
        spellings[loose_id(work.matching.written_id)].add(work.matching.written_id)

    why = "Another id in the download differs from this one only by leading zeros or capitals."
    found = reader.submissions
    reader.submissions = []
    for work in found:
        written_id = work.matching.written_id
        if len(spellings[loose_id(written_id)]) > 1:
            work = replace(work, matching=replace(work.matching, kind=IdKind.NONE))
            entry = reader.roster.find(work.student) if reader.roster else None
            if entry and written_id not in (entry.student, *entry.public_ids):
                reader.add_unmatched(replace(work, student=written_id, name=""), why)
                continue
        reader.submissions.append(work)


def _restore_leading_zeros(reader: DownloadReader) -> None:
    """Put back the leading zeros that a spreadsheet took from the roster's ids."""
    if reader.roster is None:
        return
    matched = [work.matching for work in reader.submissions if not work.origin.unmatched]
    ids = [matching.written_id for matching in matched if not matching.provisional]
    reader.roster = reader.roster.with_zeros_of(ids)
    for place, work in enumerate(reader.submissions):
        if entry := reader.roster.find(work.student):
            reader.submissions[place] = replace(work, student=entry.student)
