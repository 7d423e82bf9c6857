"""Recognises a download by its shape, and works out whose each file is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autograder.intake.archive import class_files
from autograder.lms import plain
from autograder.lms.bundle import Context
from autograder.lms.roster import Lms, Roster
from autograder.model import KitError, Submission
from autograder.student.spec import Assignment


@dataclass(frozen=True)
class Download:
    lms: str
    """An `Lms`: where the students' ids come from."""
    submissions: Sequence[Submission]
    roster: Roster | None = None
    notes: Sequence[str] = ()
    proposed_mapping: str | None = None
    """The text of a mapping file, for the instructor to confirm."""

    @property
    def deducts_lateness(self) -> bool:
        """Whether the LMS applies its own late policy to the marks that it is given."""
        return Lms.CANVAS in (self.lms, self.roster and self.roster.lms)


def read_download(
    path: Path,
    assignment: Assignment,
    *,
    roster: Path | None = None,
    mapping: Path | None = None,
    column: str | None = None,
) -> Download:
    """Read a class, or one submission. Raise `KitError` if it, or the roster, cannot be used."""
    if roster or mapping or column:
        raise KitError("Rosters and mapping files cannot be read yet.")
    context = Context(assignment, None)
    found = plain.bundles(path, class_files(path), context)
    submissions = [Submission(bundle.owner, files=bundle.files) for bundle in found]
    return Download(Lms.PLAIN, submissions, notes=context.notes)
