"""Which of the gradebook's marks may go to Canvas, and on what scale."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from autograder.lms.download import Download
from autograder.lms.returns import GRADES_FILE
from autograder.lms.roster import Lms, Roster, RosterEntry
from autograder.lms.upload import LEFT_OUT_FILE, write_upload
from autograder.model import Standing
from autograder.publish.canvas.replies import Activity, Row
from autograder.student.spec import Assignment


@dataclass(frozen=True)
class Grades:
    by_student: dict[str, str]
    left_out: list[str]
    """Lines that say who has a mark that may not go, and why."""


def uploadable(
    assignment: Assignment,
    download: Download,
    standings: Sequence[Standing],
    activity: Activity,
    rows: Mapping[str, Row],
) -> Grades:
    """What upload/ would hold if Canvas's gradebook were exported now, so both obey one rule."""
    entries = tuple(
        RosterEntry(student, "", (student,), grade=row.mark, handed_in=bool(row.attempt))
        for student, row in rows.items()
    )
    roster = Roster(Lms.CANVAS, entries, ("student",), "grade", activity.points_possible)
    with TemporaryDirectory() as scratch:
        grades, left_out = Path(scratch, GRADES_FILE), Path(scratch, LEFT_OUT_FILE)
        now = replace(download, roster=roster)
        write_upload(Path(scratch), assignment, now, standings, lambda standing: None)
        return Grades(
            {row["student"]: row["grade"] for row in csv.DictReader(_lines(grades))},
            list(filter(None, _lines(left_out))),
        )


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8-sig").splitlines() if path.exists() else []
