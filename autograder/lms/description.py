"""The one record through which the rest of the kit knows an LMS."""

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
    """Takes a folder's name and files. Returns those that are this LMS's download, or None."""
    bundles: Callable[[Files, Context], list[Bundle]]
    """Sorts those files into attempts, and says whose each is."""
    roster: RosterFormat | None = None
    has_own_ids: bool = True
    """False where staff choose the ids, so that the work can join any class and any roster."""
    has_serial_ids: bool = False
    """Its ids are numbers that never start with a zero."""
    deducts_lateness: bool = False
    """It takes its own late penalty off work that was handed in there, so the kit must not."""
    keeps_staff_grades: bool = False
    """The upload leaves alone a grade that staff typed there, rather than warn and replace it."""
    times_in_roster: bool = False
    """The roster, not the download, says when work came in and whether it is a draft."""
    listing_root: Callable[[Path], Path] = Path
    """Narrows a folder that holds much else to the part with the submissions."""

    def publish(self, materials: "Materials", folder: Path, web_page: bytes = b"") -> list[str]:
        """Write what the LMS imports into `folder`, and return the steps that follow."""
        module = import_module(f"{__package__}.{self.name}")
        if hasattr(module, "__path__"):
            # An LMS with a folder has it in `package.py`, so that grading need not import that.
            module = import_module(f"{module.__name__}.package")
        return list(module.publish(materials, folder, web_page))
