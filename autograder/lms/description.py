"""`Lms`, the record that describes an LMS to the rest of the kit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from autograder.lms.bundle import Bundle, Context
from autograder.lms.roster import Roster
from autograder.lms.roster_file import RosterFile
from autograder.model.submission import HandedInFile

if TYPE_CHECKING:
    from autograder.course import Materials
    from autograder.lms.upload import Upload

Files = Sequence[HandedInFile]


@dataclass(frozen=True)
class RosterFormat:
    """The gradebook file that an LMS exports, and the upload that is made from it."""

    label: str
    """What messages call the file, such as "Moodle's grading worksheet"."""
    recognises: Callable[[RosterFile], bool]
    read: Callable[[RosterFile], Roster]
    write_upload: Callable[["Upload"], list[str]]
    """Writes the files, and returns the steps that follow."""
    imports_grades: bool = True
    """False if the LMS takes no grades, so that the upload is only for staff's records."""


@dataclass(frozen=True)
class Lms:
    """How one LMS's download, roster and upload are read and written, and how it behaves."""

    name: str
    """The name of its file or folder, which `--lms` takes and the gradebook stores."""
    label: str
    own_files: Callable[[str, Files, Roster | None], Files | None]
    """Recognises a download. Given a folder's name, its files and any roster, it returns the files
    to grade, or None if they did not come from this LMS."""
    bundles: Callable[[Files, Context], list[Bundle]]
    """Sorts those files into attempts, and says whose each is."""
    roster: RosterFormat | None = None
    has_own_ids: bool = True
    """False if staff choose the ids, as in Gradescope. Any LMS's roster can then match them."""
    has_serial_ids: bool = False
    """Its ids are numbers that never start with a zero."""
    deducts_lateness: bool = False
    """It takes its own late penalty off work that was handed in there, so the kit must not."""
    gives_own_zeros: bool = True
    """It can give 0 for missing work by itself, so the upload does not take a 0 for staff's."""
    times_in_roster: bool = False
    """The roster, not the download, says when work came in and whether it is a draft."""
    listing_root: Callable[[Path], Path] = Path
    """Finds the submissions inside a larger folder, such as `submitted/` in an nbgrader course."""

    def publish(self, materials: "Materials", folder: Path, web_page: bytes = b"") -> list[str]:
        """Write what the LMS imports into `folder`, and return the steps that follow."""
        module = import_module(f"{__package__}.{self.name}")
        if hasattr(module, "__path__"):
            # An LMS with a folder keeps `publish` in `package.py`, which grading never imports.
            module = import_module(f"{module.__name__}.package")
        return list(module.publish(materials, folder, web_page))
