"""The class as an LMS's gradebook file lists it, and finding a student there by id."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from autograder.lms import lms_named
from autograder.tables import IdIndex, TableFile, number

# The letters that Unicode does not take apart into a plain one and an accent.
_LOOK_ALIKES = str.maketrans("łđðıħŧø", "lddihto")


@dataclass(frozen=True)
class RosterEntry:
    """One student's row in an LMS's gradebook file."""

    student: str
    name: str
    cells: tuple[str, ...] = ()
    """The cells of this row that the upload copies, under `Roster.headings`."""
    public_ids: tuple[str, ...] = ()
    """The ids that mean something outside the LMS: student number, login, e-mail address."""
    excused: bool = False
    grade_cell: str = ""
    """The grade that the LMS has now: a number on its own scale, or words such as `EX`."""
    comment: str = ""
    """The feedback that the LMS holds already, as HTML."""
    closed: str = ""
    """Why the LMS would ignore a mark for this student. Empty if it would take one."""
    group: str = ""
    problem: str = ""
    """Why their work must not be marked yet, such as that it is only a draft."""
    handed_in: bool | None = None
    """Whether the LMS has work of theirs. None where the file does not say."""
    submitted_at: datetime | None = None
    extension: datetime | None = None
    """The due date that the LMS has granted this student."""

    @property
    def grade(self) -> float | None:
        return number(self.grade_cell)

    @property
    def takes_zero(self) -> bool:
        """Whether a 0 for missing work is safe: the LMS shows no work, and no grade above 0."""
        return not self.handed_in and (self.grade_cell in ("", "-") or self.grade == 0)


@dataclass(frozen=True)
class Roster:
    """A class list, with the headings and the layout that its upload has to copy."""

    lms: str
    entries: tuple[RosterEntry, ...]
    headings: tuple[str, ...] = ()
    grade_heading: str = ""
    maximum: float | None = None
    """The LMS's full mark. None where the file gives none."""
    comment_heading: str = ""
    due_date_doubt: str = ""
    """What to check, if the LMS has either a later due date than ours or none at all."""
    last_step: str = ""
    """A step for staff to take after the upload, such as releasing Moodle's grades."""
    table: TableFile = field(default_factory=lambda: TableFile("", []))
    """The file's encoding and separator. Its rows are not kept."""

    def find(self, student: str) -> RosterEntry | None:
        """Look up the LMS's own id, which may have lost its leading zeros on either side."""
        found = self._by_id.find(student)
        return found[0] if len(found) == 1 else None

    def find_public(self, public_id: str) -> list[RosterEntry]:
        """Return everyone with this student number, login or e-mail address."""
        return self._by_public_id.find(public_id)

    def find_any(self, some_id: str) -> list[RosterEntry]:
        """Return everyone whom an id of unknown kind could mean."""
        return self._by_any_id.find(some_id)

    def with_zeros_of(self, students: Iterable[str]) -> "Roster":
        """Put back the leading zeros that a spreadsheet took, going by the ids in a download."""
        numbers = {student for student in students if student.isdecimal()}
        lost = {}
        for full_id in sorted(numbers):
            entry = self.find(full_id)
            if entry and entry.student not in numbers and len(full_id) > len(entry.student):
                lost[entry.student] = full_id
        if not lost or lms_named(self.lms).has_serial_ids:
            return self
        # If the download's ids are all equally long, pad the other students' ids to that length.
        widths = set(map(len, numbers))
        width = max(widths) if len(widths) == 1 else 0

        def restored(entry: RosterEntry) -> RosterEntry:
            old = entry.student
            new = lost.get(old, old.zfill(width) if old.isdecimal() else old)
            cells = tuple(new if cell == old else cell for cell in entry.cells)
            return replace(entry, student=new, cells=cells)

        return replace(self, entries=tuple(map(restored, self.entries)))

    @cached_property
    def _by_id(self) -> IdIndex[RosterEntry]:
        return IdIndex((entry.student, entry) for entry in self.entries)

    @cached_property
    def _by_public_id(self) -> IdIndex[RosterEntry]:
        return IdIndex((known, entry) for entry in self.entries for known in entry.public_ids)

    @cached_property
    def _by_any_id(self) -> IdIndex[RosterEntry]:
        return IdIndex((known, e) for e in self.entries for known in (e.student, *e.public_ids))


def name_words(name: str) -> frozenset[str]:
    """Return the words of a name, without order, case, accents or punctuation."""
    # For a letter that its code page lacks, a spreadsheet puts a look-alike or a question mark.
    plain = unicodedata.normalize("NFKD", name).casefold().translate(_LOOK_ALIKES)
    spaced = re.sub(r"[\s_,-]+", " ", plain)
    words = (re.sub(r"\W", "", word) for word in spaced.split() if "?" not in word)
    return frozenset(filter(None, words))
