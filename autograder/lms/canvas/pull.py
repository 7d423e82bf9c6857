"""Fetches a class, and lays it out as Canvas's own download and gradebook export would be."""

import re
import shutil
from pathlib import Path

from pydantic import BaseModel, ValidationError

from autograder.files import text_cell, write_tree, write_whole
from autograder.gradebook.database import locked
from autograder.gradebook.late import require_same_due_date
from autograder.intake.limits import MIB, ZIP_BYTES
from autograder.lms.canvas.api import Canvas, CanvasError, CanvasSubmission, Progress, try_each
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.tables import csv_bytes

_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|]+')
_NAME_BYTES = 100


class _PullRecord(BaseModel):
    """The contents of pull.json, which `push` compares with what Canvas has by then."""

    address: str
    attempts: dict[str, int | None]


class CanvasClass:
    """An assignment's submissions in Canvas, and their copy in `out`, the folder of marks.

    `ours` is the assignment as the kit has it, and `theirs` is the same one as Canvas has it.
    """

    def __init__(self, canvas: Canvas, ours: Assignment, out: Path) -> None:
        if (theirs := canvas.find_assignment(ours)) is None:
            raise KitError(
                f'This Canvas course has no assignment called "{ours.title}". Give --url the '
                f"assignment's own address, or create it: autograder canvas publish {ours.name}"
            )
        if theirs.anonymize_students or theirs.moderated_grading:
            raise KitError(
                f'"{theirs.name}" is anonymous or moderated, so marks cannot be matched to '
                "students. Turn that off in Canvas, or grade its submissions.zip without a roster."
            )
        self.canvas = canvas
        self.ours = ours
        self.theirs = theirs
        self.out = out
        self.address = canvas.address.of_assignment(theirs.id)
        self.folder = out / "canvas"
        self.submissions = canvas.submissions(theirs)

    def pulled_attempts(self) -> dict[str, int | None] | None:
        """Return the number of each student's attempt in the last pull, if there was a pull."""
        try:
            record = _PullRecord.model_validate_json((self.folder / "pull.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        if record.address != self.address:
            raise KitError(
                f"{self.out} holds the class of {record.address}, not of {self.address}. Check "
                "--url, or choose another folder with --out."
            )
        return record.attempts

    def is_graded_since_pull(self) -> bool:
        results = self.out / "results.json"
        record = self.folder / "pull.json"
        return results.exists() and results.stat().st_mtime >= record.stat().st_mtime

    def pull(self, progress: Progress) -> dict[str, str]:
        """Fetch the class. Return, by student, why their work could not be fetched."""
        require_same_due_date(self.ours, self.theirs.due_at, "Canvas")
        if not self.submissions:
            raise KitError(f'Canvas lists no students for "{self.theirs.name}". Publish it first.')
        with locked(self.out):
            if self.pulled_attempts() is None and self.folder.exists():
                raise KitError(f"{self.folder} is not a pull that can be read. Move it away.")
            # Fetch into a new folder, or an interrupted pull would look like missing work.
            scratch = self.out / ".pulling"
            shutil.rmtree(scratch, ignore_errors=True)
            failures = self._fetch_all(scratch / "new" / "submissions", progress)
            attempts = {student: row.attempt for student, row in self.submissions.items()}
            record = _PullRecord(address=self.address, attempts=attempts)
            write_whole(scratch / "new" / "pull.json", record.model_dump_json(indent=1))
            write_whole(scratch / "new" / "roster.csv", self._roster())

            if self.folder.exists():
                self.folder.rename(scratch / "old")
            (scratch / "new").rename(self.folder)
            shutil.rmtree(scratch)
        return failures

    def _fetch_all(self, folder: Path, progress: Progress) -> dict[str, str]:
        def fetch(student: str) -> None:
            write_tree(folder, self._files(self.submissions[student]))

        folder.mkdir(parents=True)
        handed_in = [student for student, row in self.submissions.items() if row.attempt]
        failures = dict(try_each(handed_in, fetch, "Fetching", progress))
        for student in failures:
            row = self.submissions[student]
            # An empty file makes their work need attention, so that it does not count as missing.
            for file in row.attachments:
                (folder / f"{_owner(row)}_{file.id}_not fetched from Canvas.txt").touch()
        return failures

    def _files(self, row: CanvasSubmission) -> dict[str, bytes]:
        """Return a student's files, by their names in a download."""
        if not row.attachments:
            return {f"{_owner(row)}_text.html": (row.body or "").encode()}
        if sum(file.size or 0 for file in row.attachments) > ZIP_BYTES:
            raise CanvasError(f"It is over {ZIP_BYTES // MIB} MiB. Ask for the code alone.")
        files = {}
        for file in row.attachments:
            name = f"{_owner(row)}_{file.id}_{_safe_name(file.display_name)}"
            # An attachment never changes, so the last pull's copy serves.
            earlier = self.folder / "submissions" / name
            is_kept = earlier.is_file() and earlier.stat().st_size == file.size
            files[name] = earlier.read_bytes() if is_kept else self.canvas.download(file)
        return files

    def _roster(self) -> bytes:
        column = f"{self.ours.name} ({self.theirs.id})"
        table = [
            ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", column],
            ["    Points Possible", "", "", "", "", points(self.theirs.points_possible or 0)],
        ]
        for student, row in self.submissions.items():
            ids = [text_cell(text or "") for text in (row.user.sis_user_id, row.user.login_id)]
            table.append([text_cell(row.user.name), student, *ids, "", row.grade_cell])
        return csv_bytes(table)


def _owner(row: CanvasSubmission) -> str:
    """Return the start of a student's file names, such as `samokafor_4821`."""
    name = re.sub(r"[\W_]", "", row.user.name.casefold())
    name = name.encode()[:_NAME_BYTES].decode(errors="ignore")
    return f"{name}_{row.user_id}" if name[:1].isalpha() else f"student{name}_{row.user_id}"


def _safe_name(name: str) -> str:
    name = _UNSAFE_IN_NAMES.sub("_", name).strip(". ")
    name = name.encode()[-_NAME_BYTES:].decode(errors="ignore")
    # A name such as `12_a.py` or `text.html` would be misread as part of Canvas's own prefix.
    return re.sub(r"^(?:([0-9]+)_|(?=text\.html$|link\.html$))", r"\1-", name) or "file"
