"""Fetches a class, and lays it out as Canvas's own download and gradebook export would be."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from autograder.files import text_cell, write_whole
from autograder.gradebook.database import locked
from autograder.gradebook.late import require_same_due_date
from autograder.intake.limits import MIB, ZIP_BYTES
from autograder.lms.canvas.client import (
    Attachment,
    CanvasAssignment,
    CanvasClient,
    CanvasSubmission,
)
from autograder.lms.canvas.connection import FAILURES_IN_A_ROW, CanvasError
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.tables import csv_bytes

Progress = Callable[[str, int, int], object]

_NOT_FETCHED = "not fetched from Canvas.txt"
_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|]+')
_NAME_BYTES = 100


class PullRecord(BaseModel, frozen=True):
    """What was pulled, for `push` to compare with what Canvas has by then."""

    address: str
    attempts: dict[str, int | None]


class PullFolder:
    """The paths of a pull's files, inside `out`, the folder that holds the marks."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = out / "canvas"
        self.submissions = self.folder / "submissions"
        self.roster = self.folder / "roster.csv"
        self.record_file = self.folder / "pull.json"

    @property
    def is_graded(self) -> bool:
        """Whether `autograder grade` has run here since the pull."""
        results = self.out / "results.json"
        return results.exists() and results.stat().st_mtime >= self.record_file.stat().st_mtime

    def record(self, address: str) -> PullRecord | None:
        """Read pull.json, if there is one. Raise `KitError` if it is for another assignment."""
        try:
            record = PullRecord.model_validate_json(self.record_file.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        if record.address != address:
            raise KitError(
                f"{self.out} holds the class of {record.address}, not of {address}. Check --url, "
                "or choose another folder with --out."
            )
        return record


@dataclass(frozen=True)
class PullResult:
    """What a pull found in Canvas."""

    activity: CanvasAssignment
    rows: dict[str, CanvasSubmission]
    failures: dict[str, str]
    """By student, why their work could not be fetched."""


def markable_activity(client: CanvasClient, assignment: Assignment) -> CanvasAssignment:
    """Find the assignment in Canvas. Raise `KitError` if it is absent, anonymous or moderated."""
    if (activity := client.activity(assignment)) is None:
        raise KitError(
            f'This Canvas course has no assignment called "{assignment.title}". Give --url the '
            f"assignment's own address, or create it: autograder canvas publish {assignment.name}"
        )
    if activity.anonymize_students or activity.moderated_grading:
        raise KitError(
            f'"{activity.name}" is anonymous or moderated, so marks cannot be matched to students '
            "and posted. Turn that off in Canvas, or grade its submissions.zip without a roster."
        )
    return activity


def pull(
    client: CanvasClient, assignment: Assignment, pulled: PullFolder, progress: Progress
) -> PullResult:
    """Fetch the class. The last pull is replaced only once this one is whole."""
    activity = markable_activity(client, assignment)
    require_same_due_date(assignment, activity.due_at, "Canvas")
    address = client.address.of_assignment(activity.id)
    with locked(pulled.out):
        if pulled.record(address) is None and pulled.folder.exists():
            raise KitError(f"{pulled.folder} is not a pull that can be read. Move it away.")
        if not (rows := client.rows(activity)):
            raise KitError(f'Canvas lists no students for "{activity.name}". Publish it first.')
        # Fetch into a new folder, or an interrupted pull would look like missing work.
        fresh = PullFolder(pulled.out / ".pulling")
        failures = _fetch_all(client, rows, pulled, fresh, progress)
        write_whole(fresh.roster, roster_csv(assignment, activity, rows.values()))
        record = PullRecord(address=address, attempts={s: row.attempt for s, row in rows.items()})
        write_whole(fresh.record_file, record.model_dump_json(indent=1))
        if pulled.folder.exists():
            pulled.folder.rename(fresh.out / "earlier")
        fresh.folder.rename(pulled.folder)
        shutil.rmtree(fresh.out)
    return PullResult(activity, rows, failures)


def roster_csv(
    assignment: Assignment, activity: CanvasAssignment, rows: Iterable[CanvasSubmission]
) -> bytes:
    column = f"{assignment.name} ({activity.id})"
    table = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", column],
        ["    Points Possible", "", "", "", "", points(activity.points_possible or 0)],
    ]
    for row in rows:
        name = text_cell(row.user.name)
        ids = [text_cell(text or "") for text in (row.user.sis_user_id, row.user.login_id)]
        table.append([name, row.student, *ids, "", "EX" if row.excused else row.grade_cell])
    return csv_bytes(table)


def _fetch_all(
    client: CanvasClient,
    rows: dict[str, CanvasSubmission],
    earlier: PullFolder,
    fresh: PullFolder,
    progress: Progress,
) -> dict[str, str]:
    """Download everyone's files into `fresh`. Return, by student, why any could not be fetched."""
    shutil.rmtree(fresh.out, ignore_errors=True)
    fresh.submissions.mkdir(parents=True)
    handed_in = [row for row in rows.values() if row.attempt]
    failures: dict[str, str] = {}
    unreachable = 0
    for done, row in enumerate(handed_in, 1):
        try:
            files = dict(_files(client, row, earlier.submissions))
            unreachable = 0
        except CanvasError as error:
            if error.is_general:
                unreachable += 1
            if unreachable == FAILURES_IN_A_ROW:
                raise
            failures[row.student] = str(error)
            # An empty file makes their work need attention, so that it does not count as missing.
            files = {f"{_owner(row)}_{file.id}_{_NOT_FETCHED}": b"" for file in row.attachments}
        for name, content in files.items():
            (fresh.submissions / name).write_bytes(content)
        progress("Fetching", done, len(handed_in))
    return failures


def _files(
    client: CanvasClient, row: CanvasSubmission, earlier: Path
) -> Iterator[tuple[str, bytes]]:
    if not row.attachments:
        yield f"{_owner(row)}_text.html", (row.body or "").encode()
    if sum(attachment.size or 0 for attachment in row.attachments) > ZIP_BYTES:
        raise CanvasError(
            f"It is past the limit of {ZIP_BYTES // MIB} MiB. Ask for the code alone."
        )
    for attachment in row.attachments:
        name = f"{_owner(row)}_{attachment.id}_{_file_name(attachment)}"
        # An attachment never changes, so the last pull's copy serves.
        kept = earlier / name
        is_kept = kept.is_file() and kept.stat().st_size == attachment.size
        yield name, kept.read_bytes() if is_kept else client.download(attachment)


def _owner(row: CanvasSubmission) -> str:
    """Return the start of a student's file names, such as `samokafor_4821`."""
    name = re.sub(r"[\W_]", "", row.user.name.casefold()).encode()[:_NAME_BYTES]
    letters = name.decode(errors="ignore")
    if not letters[:1].isalpha():
        letters = f"student{letters}"
    return f"{letters}_{row.student}"


def _file_name(attachment: Attachment) -> str:
    name = _UNSAFE_IN_NAMES.sub("_", attachment.display_name).strip(". ")
    name = name.encode()[-_NAME_BYTES:].decode(errors="ignore")
    # A name such as `12_a.py` or `text.html` would be misread as part of Canvas's own prefix.
    return re.sub(r"^(?:([0-9]+)_|(?=text\.html$|link\.html$))", r"\1-", name) or "file"
