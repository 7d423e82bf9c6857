"""Reads what each learning management system (LMS) exports, and writes what it imports.

Each LMS has a module that ends with an `Lms` record called `LMS`. To add one, copy
`brightspace.py`, and put the new name in `NAMES`. A large LMS has a folder instead, with the record
in `__init__.py` and the function `publish` in `package.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autograder.course import Materials
    from autograder.lms.reader import DownloadReader
    from autograder.lms.roster import Roster, RosterFile
    from autograder.lms.upload import Upload

NAMES = ("moodle", "brightspace", "blackboard", "canvas", "gradescope", "nbgrader")
"""A download is tried against each LMS in this order: the most distinctive file names first."""
PLAIN = "plain"
"""The name for a plain folder of work, with no LMS behind it."""


@dataclass(frozen=True)
class RosterFormat:
    """The functions that read an LMS's gradebook file (the roster), and write its upload."""

    label: str
    """What messages call the file, such as "Moodle's grading worksheet"."""
    recognises: Callable[[RosterFile], bool]
    read: Callable[[RosterFile], Roster]
    write_upload: Callable[[Upload], list[str]]
    """Writes the files, and returns the steps that staff take next. Empty steps are skipped."""
    imports_grades: bool = True
    """False if the LMS takes no grades, so that the upload is only for staff's records."""


@dataclass(frozen=True)
class Lms:
    """The functions that read and write one LMS's files, and the ways in which it differs."""

    name: str
    """The name of the LMS's module. `--lms` takes this name, and the gradebook stores it."""
    label: str
    recognises: Callable[[DownloadReader], bool]
    """Says whether the reader's files came from this LMS."""
    read: Callable[[DownloadReader], None]
    """Sorts the reader's files into submissions, and adds each one to the reader."""
    roster: RosterFormat | None = None
    has_own_ids: bool = True
    """False if staff choose the students' ids, as in Gradescope, so any LMS's roster will do."""
    has_serial_ids: bool = False
    """True if the LMS numbers its users 1, 2, 3..., so that no id starts with a zero."""
    gives_own_zeros: bool = True
    """True if the LMS can give a 0 for missing work automatically."""

    def publish(self, materials: Materials, folder: Path, web_page: bytes = b"") -> list[str]:
        """Write what the LMS imports into `folder`, and return the steps that staff take next."""
        module = import_module(f"{__name__}.{self.name}")
        if hasattr(module, "__path__"):  # This LMS has a folder.
            module = import_module(f"{module.__name__}.package")
        return list(module.publish(materials, folder, web_page))


def lms_named(name: str) -> Lms:
    lms: Lms = import_module(f"{__name__}.{name}").LMS
    return lms


def every_lms() -> list[Lms]:
    return [lms_named(name) for name in NAMES]
