"""What a student handed in, and the code chosen from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO


class FolderContent:
    """What a folder has in place of a file's `read`. It is listed so that no student is missed."""

    def __call__(self) -> bytes:
        return b""


@dataclass(frozen=True)
class HandedInFile:
    """A file that is read only when needed, so that a class never sits in memory at once."""

    name: str
    """The student's own relative path, with `/`. It is text to show, never a path to open."""
    read: Callable[[], bytes]
    """Raises `NeedsAttention` if the file is damaged or past a limit."""
    open: Callable[[], IO[bytes]] | None = None
    """A stream with no limit on its length, for an LMS's own records."""

    @property
    def is_folder(self) -> bool:
        return isinstance(self.read, FolderContent)


@dataclass(frozen=True)
class MappingRow:
    """A row of the mapping file that says whose some files are."""

    file: str
    student: str
    fingerprint: str = ""
    """The start of the files' digest, if the row gives it after a `#`."""


@dataclass(frozen=True)
class Origin:
    """Where an attempt came from, as far as its download says."""

    keys: tuple[str, ...] = ()
    """The names by which downloads know these files, whoever gets the mark. This one's is first."""
    unmatched: bool = False
    """Nobody is known to own the files. A later download settles that under their only key."""
    mapped_by: tuple[MappingRow, ...] = ()
    """The rows that gave the files their owners, unless those rows name a person's id."""
    filed_by_hand: bool = False
    """Staff named the files after the student, as they do with work sent by e-mail."""
    alone: bool = False
    """They were graded by themselves, and not as part of a class."""
    sequence: int | None = None
    """A number that rises with time among a student's attempts, where the download has one."""
    needs_roster: bool = False
    """It came without the roster that alone tells a draft, or a group's work, from the rest."""
    unlisted_group: bool = False
    """The work seems to be a group's, and nothing says who else is in it."""
    owner: str = ""
    """The id in the download, which may be a group's. Feedback goes back under it."""
    label: str = ""
    """The name beside that id."""
    return_names: tuple[str, ...] = ()
    """The file names under which the LMS takes feedback on this attempt."""


@dataclass(frozen=True)
class Submission:
    """One attempt by one student, as found in a download."""

    student: str
    name: str = ""
    files: tuple[HandedInFile, ...] = ()
    submitted_at: datetime | None = None
    """With a zone. None where the download does not say."""
    problem: str = ""
    """Why this must not be marked as it stands: a draft, say, or a doubt about whose it is."""
    origin: Origin = field(default_factory=Origin)
