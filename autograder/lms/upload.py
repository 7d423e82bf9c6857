"""Writes the files that go back to the LMS, and says how to upload them."""

from collections.abc import Sequence
from pathlib import Path

from autograder.lms.download import Download
from autograder.model import KitError, MarkingOf, Standing
from autograder.student.spec import Assignment


def write_upload(
    folder: Path,
    assignment: Assignment,
    download: Download,
    standings: Sequence[Standing],
    marking_of: MarkingOf,
) -> list[str]:
    raise KitError("Uploads cannot be written yet.")
