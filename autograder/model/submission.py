"""The files that a student handed in, and what the download says about their owner."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import IO


@dataclass(frozen=True)
class HandedInFile:
    """A file that is read only when needed, so that a class never sits in memory at once."""

    name: str
    """The student's own relative path, with `/`. It is text to show, never a path to open."""
    read: Callable[[], bytes]
    """Raises `NeedsAttention` if the file is damaged or past a limit."""
    open: Callable[[], IO[bytes]] | None = None
    """Opens the file with no limit on its size. This is for an LMS's own records, not for work."""
    is_folder: bool = False
    """Folders are listed too, so that a student with an empty folder is not overlooked."""


@dataclass(frozen=True)
class Origin:
    """Where a submission came from, as far as its download says."""

    keys: tuple[str, ...] = ()
    """The names by which downloads identify this work. The first is the name in this download.

    Canvas renames files in an anonymous download, so the second key there is one that never
    changes, such as `attachment 4711`. Further keys are the whole names of its files.
    """
    unmatched: bool = False
    """Nobody is known to own the files."""
    filed_by_hand: bool = False
    """Staff, not an LMS, named the files, as in a plain folder or with work sent by e-mail."""
    alone: bool = False
    """The files were graded by themselves, and not as part of a class."""
    sequence: int | None = None
    """A number that rises with time among a student's attempts, where the download has one."""
    timed_by_roster: bool = False
    """The roster, not the download, says when the work came in and whether it is a draft."""
    lms_deducts: bool = False
    """The work was handed in to an LMS that applies its own late policy."""
    needs_roster: bool = False
    """Only the roster can say whether this is a draft or group work, and no roster was given."""
    unlisted_group: bool = False
    """The work seems to be a group's, and nothing says who else is in the group."""
    owner: str = ""
    """The student's or group's id in the download. Feedback is uploaded under this id."""
    label: str = ""
    """The student's or group's name that the download gives with `owner`."""
    return_names: tuple[str, ...] = ()
    """The file names under which the LMS takes feedback on this attempt."""


class IdKind(StrEnum):
    """Which of a roster's ids a download's id may be matched with."""

    ANY = "any"
    LMS = "lms"
    """Only the LMS's own id for the student."""
    PUBLIC = "public"
    """Only a student number, a login or an e-mail address."""
    NONE = "none"


@dataclass(frozen=True)
class MatchingFacts:
    """The facts that are kept so that a later roster or mapping file can find the work's owner."""

    written_id: str = ""
    """The id as the download has it, such as a file's stem or a Canvas user id."""
    kind: IdKind = IdKind.ANY
    provisional: bool = False
    """Whether `written_id` is an LMS's internal number that no roster has, as in Brightspace."""
    paths: tuple[str, ...] = ()
    """The whole paths of the files in the download. A mapping row may use any part of one."""
    guesses: tuple[str, ...] = ()
    """The ids of the likely owners, for staff to confirm."""
    problem_once_matched: str = ""
    """For unmatched work, the problem that would remain if it had an owner."""


@dataclass(frozen=True)
class Submission:
    """What one student handed in at one time, as found in a download."""

    student: str
    """The student's id, from the download and its roster. A mapping file may change it later."""
    name: str = ""
    files: tuple[HandedInFile, ...] = ()
    submitted_at: datetime | None = None
    """A time with a zone, or None where the download does not say."""
    problem: str = ""
    """Why the work must not be marked yet: for example, it is a draft, or its owner is in doubt."""
    origin: Origin = field(default_factory=Origin)
    matching: MatchingFacts = field(default_factory=MatchingFacts)
