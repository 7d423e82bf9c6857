"""The class as an LMS's gradebook file lists it, and finding a student there by id."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from autograder.lms import lms_named
from autograder.tables import TableFile, number
from autograder.tables import loose_id as loose_id

# The letters that Unicode does not take apart into a plain one and an accent.
_LOOK_ALIKES = str.maketrans("łđðıħŧø", "lddihto")


@dataclass(frozen=True)
class RosterEntry:
    """One student's row in an LMS's gradebook file."""

    student: str
    name: str
    cells: tuple[str, ...] = ()
    """What the upload repeats of this student's row, under `Roster.headings`."""
    public_ids: tuple[str, ...] = ()
    """Those that mean something outside the LMS: student number, login, e-mail address."""
    excused: bool = False
    grade_cell: str = ""
    """What the LMS holds already: a number on its own scale, or words."""
    comment: str = ""
    """The feedback that the LMS holds already, as HTML."""
    closed: str = ""
    """Why the LMS would ignore a mark for this student."""
    group: str = ""
    problem: str = ""
    """Why their work in this LMS must not be marked as it stands: it is a draft, say."""
    handed_in: bool | None = None
    """None where the file does not say."""
    submitted_at: datetime | None = None
    extension: datetime | None = None
    """The due date that the LMS has granted this student."""

    @property
    def grade(self) -> float | None:
        return number(self.grade_cell)

    @property
    def takes_zero(self) -> bool:
        """Whether the LMS is known to hold neither work nor a mark that a 0 would replace."""
        return not self.handed_in and (self.grade_cell in ("", "-") or self.grade == 0)


@dataclass(frozen=True)
class Roster:
    """A class list, and what its upload has to repeat of the file that it came from."""

    lms: str
    entries: tuple[RosterEntry, ...]
    headings: tuple[str, ...] = ()
    grade_heading: str = ""
    maximum: float | None = None
    """The LMS's full mark. None where the file gives none."""
    comment_heading: str = ""
    first_step: str = ""
    last_step: str = ""
    """Anything that this file shows to be needed before the upload, and after it."""
    table: TableFile = field(default_factory=lambda: TableFile("", []))
    """How the file was written. Its rows are not kept."""

    def find(self, student: str) -> RosterEntry | None:
        """Look up the LMS's own id, which may have lost its leading zeros on either side."""
        found = _best(self._by_id, student)
        return found[0] if len(found) == 1 else None

    def find_public(self, public_id: str) -> list[RosterEntry]:
        return _best(self._by_public_id, public_id)

    def find_any(self, some_id: str) -> list[RosterEntry]:
        """Everyone whom an id of unknown kind could mean."""
        return _best(self._by_any_id, some_id)

    def with_zeros_of(self, students: Iterable[str]) -> "Roster":
        """Put back the leading zeros that a spreadsheet took, going by the ids in a download."""
        numbers = {student for student in students if student.isdecimal()}
        lost = {
            entry.student: number
            for number in sorted(numbers)
            if (entry := self.find(number)) and entry.student not in numbers
            if len(number) > len(entry.student)
        }
        if not lost or lms_named(self.lms).has_serial_ids:
            return self
        widths = set(map(len, numbers))
        width = max(widths) if len(widths) == 1 else 0

        def restored(entry: RosterEntry) -> RosterEntry:
            old = entry.student
            new = lost.get(old, old.zfill(width) if old.isdecimal() else old)
            cells = tuple(new if cell == old else cell for cell in entry.cells)
            return replace(entry, student=new, cells=cells)

        return replace(self, entries=tuple(map(restored, self.entries)))

    @cached_property
    def _by_id(self) -> "_Index":
        return _index((entry.student, entry) for entry in self.entries)

    @cached_property
    def _by_public_id(self) -> "_Index":
        return _index((known, entry) for entry in self.entries for known in entry.public_ids)

    @cached_property
    def _by_any_id(self) -> "_Index":
        return _index((known, e) for e in self.entries for known in (e.student, *e.public_ids))


_Index = dict[tuple[bool, str], dict[str, RosterEntry]]
"""By whether the spelling is exact, and the id; then by student."""


def name_words(name: str) -> frozenset[str]:
    """The words of a name in any order, without case, accents or punctuation."""
    # For a letter that its code page lacks, a spreadsheet puts a look-alike or a question mark.
    plain = unicodedata.normalize("NFKD", name).casefold().translate(_LOOK_ALIKES)
    spaced = re.sub(r"[\s_,-]+", " ", plain)
    words = (re.sub(r"\W", "", word) for word in spaced.split() if "?" not in word)
    return frozenset(filter(None, words))


def _index(pairs: Iterable[tuple[str, RosterEntry]]) -> _Index:
    index: _Index = defaultdict(dict)
    for known, entry in pairs:
        if known:
            index[True, known][entry.student] = entry
            index[False, loose_id(known)][entry.student] = entry
    return dict(index)


def _best(index: _Index, wanted: str) -> list[RosterEntry]:
    return list((index.get((True, wanted)) or index.get((False, loose_id(wanted)), {})).values())
