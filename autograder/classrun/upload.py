"""Writes upload/, hides it while it may be out of date, and records the grades in past uploads."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from autograder.files import write_whole
from autograder.gradebook.store import Gradebook
from autograder.layout import UPLOADING, source_digest
from autograder.lms.download import Download
from autograder.lms.roster import Roster
from autograder.lms.upload import withdrawn_marks, write_upload
from autograder.lms.upload_history import UploadHistory
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.standing import Standing
from autograder.reports.write import PageOf
from autograder.tables import read_table

UPLOAD_FOLDER = "upload"

_SET_ASIDE = ".earlier-upload"
_UNFINISHED = ".unfinished-upload"
_RECORD_FILE = ".uploads.json"


@dataclass
class _Record:
    """The contents of .uploads.json."""

    history: UploadHistory = field(default_factory=UploadHistory)
    digest: str = ""
    """A digest of the last upload's inputs and files. If it is unchanged, the files are reused."""
    steps: list[str] = field(default_factory=list)


def refuse_moved_due_date(download: Download, assignment: Assignment, build: Path) -> None:
    """Stop if the roster suggests that staff moved the due date which our LMS package had set.

    If we built no package, the LMS may have no due date at all, so the upload's steps only warn.
    """
    roster = download.roster
    if roster and roster.due_date_doubt and any((build / roster.lms).glob(f"{assignment.name}.*")):
        raise KitError(roster.due_date_doubt)


def set_upload_aside(out: Path) -> None:
    """Hide upload/ before any mark changes, so that an interrupted run leaves no stale upload."""
    if (out / UPLOAD_FOLDER).exists():
        _remove(out / _SET_ASIDE)
        (out / UPLOAD_FOLDER).rename(out / _SET_ASIDE)


def renew_upload(
    book: Gradebook, out: Path, roster: Roster, standings: Sequence[Standing], page_of: PageOf
) -> list[str]:
    """Write upload/, or put the last one back if it would be the same. Return the next steps."""
    folder, earlier, unfinished = out / UPLOAD_FOLDER, out / _SET_ASIDE, out / _UNFINISHED
    record, assignment = _read_record(out), book.assignment
    inputs = _digest(source_digest(UPLOADING), folder, assignment, roster, *standings)
    if record.digest == inputs + _files_digest(earlier):
        earlier.rename(folder)
        return record.steps
    if not record.digest:
        _learn_last_upload(record.history, earlier, assignment, roster)
    _remove(earlier, unfinished)
    # Build under a temporary name, so that staff cannot upload marks without their feedback.
    unfinished.mkdir()
    steps = write_upload(
        unfinished, assignment, roster, standings, book.marking_of, page_of, record.history
    )
    record.steps = [step.replace(_UNFINISHED, UPLOAD_FOLDER) for step in steps]
    record.digest = inputs + _files_digest(unfinished)
    write_whole(out / _RECORD_FILE, json.dumps(asdict(record)))
    unfinished.rename(folder)
    return record.steps


def discard_upload(out: Path, standings: Sequence[Standing]) -> list[str]:
    """Delete the last upload, in a run with no roster. Say whose marks to clear in the LMS."""
    record = _read_record(out)
    if notes := withdrawn_marks(record.history, standings):
        write_whole(out / _RECORD_FILE, json.dumps(asdict(record)))
    if (out / _SET_ASIDE).exists():
        notes.append("The earlier upload/ was removed. Grade with --roster to write it again.")
    _remove(out / _SET_ASIDE, out / _UNFINISHED)
    return notes


def _read_record(out: Path) -> _Record:
    """Read .uploads.json. If it is lost, we assume that staff entered the grades in the LMS."""
    try:
        stored = json.loads((out / _RECORD_FILE).read_bytes())
        return _Record(UploadHistory(**stored["history"]), stored["digest"], stored["steps"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return _Record()


def _learn_last_upload(
    history: UploadHistory, earlier: Path, assignment: Assignment, roster: Roster
) -> None:
    """Fill `history` from the last upload's own files, for a folder with no .uploads.json."""
    for path in earlier.glob("grades.*"):
        with suppress(KitError):
            rows = read_table(path).rows
            history.add_comments_in((cell for row in rows for cell in row), assignment)
            history.add_grades_in(rows, roster)


def _digest(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def _files_digest(folder: Path) -> str:
    """Return a digest that changes when a file is lost, added, or saved again by a spreadsheet."""
    stats = {path.relative_to(folder): path.stat() for path in sorted(folder.rglob("*"))}
    return _digest(*((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()))


def _remove(*folders: Path) -> None:
    for folder in filter(Path.exists, folders):
        shutil.rmtree(folder)
