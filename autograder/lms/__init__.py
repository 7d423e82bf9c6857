"""Reads what each learning management system (LMS) exports, and writes what it imports.

Each LMS has a file that ends with an `Lms` record. To add one, copy `brightspace.py`, and put the
new name in `NAMES`. A large LMS has a folder: its `__init__.py` is that same file, and its
`package.py` does the publishing.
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
"""The order in which to try them on a download. The most distinctive file names come first."""
PLAIN = "plain"
"""The name for a plain folder of work, with no LMS behind it."""


@dataclass(frozen=True)
class RosterFormat:
    """The gradebook file that an LMS exports, and the upload that is made from it."""

    label: str
    """What messages call the file, such as "Moodle's grading worksheet"."""
    recognises: Callable[[RosterFile], bool]
    read: Callable[[RosterFile], Roster]
    write_upload: Callable[[Upload], list[str]]
    """Writes the files, and returns the steps that staff take next."""
    imports_grades: bool = True
    """False if the LMS takes no grades, so that the upload is only for staff's records."""


@dataclass(frozen=True)
class Lms:
    """The functions that read and write one LMS's files, and the ways in which it differs."""

    name: str
    """The name of its file or folder, which `--lms` takes and the gradebook stores."""
    label: str
    recognises: Callable[[DownloadReader], bool]
    """Says whether the reader's files came from this LMS."""
    read: Callable[[DownloadReader], None]
    """Sorts the reader's files into submissions, and adds each one to the reader."""
    roster: RosterFormat | None = None
    has_own_ids: bool = True
    """False if staff choose the ids, as in Gradescope. Any LMS's roster can then match them."""
    has_serial_ids: bool = False
    """Its ids are numbers that never start with a zero."""
    gives_own_zeros: bool = True
    """It can give a 0 for missing work by itself."""

    def publish(self, materials: Materials, folder: Path, web_page: bytes = b"") -> list[str]:
        """Write what the LMS imports into `folder`, and return the steps that staff take next."""
        module = import_module(f"{__name__}.{self.name}")
        if hasattr(module, "__path__"):
            module = import_module(f"{module.__name__}.package")
        return list(module.publish(materials, folder, web_page))


def lms_named(name: str) -> Lms:
    lms: Lms = import_module(f"{__name__}.{name}").LMS
    return lms


def every_lms() -> list[Lms]:
    return [lms_named(name) for name in NAMES]
