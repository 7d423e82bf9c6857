"""Changes the facts that owners are worked out from: the imports and the mapping's rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from autograder.gradebook.attempts import latest_attempts
from autograder.gradebook.owners import SHOWN_DIGITS, Files, plain_name
from autograder.gradebook.records import BoundRow, Decision, Field, Import, StoredSubmission
from autograder.gradebook.store import Gradebook, user_name
from autograder.intake.archive import contents
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.submission import MappingRow, Submission
from autograder.model.text import clipped, printable, some
from autograder.tables import bare_id

_NOTHING = "Nothing that could be marked was handed in. Ask for a .py or .ipynb file."
_FINGERPRINT = re.compile(r"#([0-9a-f]{8,16})\Z")


def stored(book: Gradebook, submission: Submission) -> StoredSubmission:
    """Save a submission's files in the gradebook."""
    digest, unreadable = "", ""
    try:
        if files := contents(submission.files):
            digest = book.save_files(files)
        else:
            unreadable = _NOTHING
    except NeedsAttention as error:
        unreadable = str(error)
    clues = submission.clues
    if unreadable and not clues.problem_once_matched:
        clues = replace(clues, problem_once_matched=unreadable)
    return StoredSubmission(
        printable(submission.student),
        digest,
        submission.name,
        with_fixed_offset(submission.submitted_at),
        submission.problem or unreadable,
        submission.origin,
        clues,
    )


def with_fixed_offset(time: datetime | None) -> datetime | None:
    """Drop a time's named zone, in which times compare wrongly when the clocks go back."""
    return datetime.fromisoformat(time.isoformat()) if time else None


def new_work(book: Gradebook, made: Import) -> set[tuple[str, str]]:
    """Return the key and digest of each submission that no live import has held."""
    return _work_in([made]) - _work_in(book.live_imports)


def add_import(book: Gradebook, made: Import) -> None:
    """Number an import and store it, unless it only says again what was last said."""
    live = book.live_imports
    if _is_repeat(made, live):
        return
    made = replace(
        made,
        number=max((earlier.number for earlier in book.imports), default=0) + 1,
        by=user_name(),
        new_attempts=len(new_work(book, made)) or int(_brings_back_earlier_work(book, made)),
        corrects_clock=_corrects_clock(made, live),
    )
    book.append_import(made)


def undo_import(book: Gradebook, number: int | None) -> list[Import]:
    """Undo that import, or the last to bring work, with any later runs on the same download."""
    live = [made for made in book.live_imports if made.number]
    if not live:
        raise KitError("There is no import to undo.")
    if number is None:
        chosen = max(live, key=lambda m: (m.new_attempts > 0, bool(m.submissions), m.number))
    elif not (found := [made for made in live if made.number == number]):
        raise KitError(f"There is no import {number} to undo. history.csv lists the imports.")
    else:
        chosen = found[0]
    later = [made for made in live if made.number > chosen.number and made.submissions]
    undone = [chosen, *(made for made in later if _is_same_download(made, chosen))]
    for position, made in enumerate(book.imports):
        if any(made is one for one in undone):
            book.mark_undone(position)
    return undone


def _work_in(imports: Iterable[Import]) -> set[tuple[str, str]]:
    return {(s.lasting_key, s.digest) for made in imports for s in made.submissions}


def _is_same_download(one: Import, other: Import) -> bool:
    """Whether both hold the same work, whoever it is given to. Two e-mails may hold one file."""
    digests = {submission.digest for submission in one.submissions}
    if len(digests) == 1:
        return _work_in([one]) == _work_in([other])
    return digests == {submission.digest for submission in other.submissions}


def _is_repeat(made: Import, live: Sequence[Import]) -> bool:
    def says(one: Import) -> tuple[object, ...]:
        return one.submissions, one.roster, one.lms, one.title

    if not made.submissions:
        rosters = [old.roster for old in live if old.roster]
        return not made.roster or rosters[-1:] == [made.roster]
    last = next((old for old in reversed(live) if _is_same_download(made, old)), None)
    if last is None or says(last) != says(made) or (made.confirmed and not last.confirmed):
        return False
    since = [old for old in live if old.number > last.number]
    if made.roster and any(old.roster not in (None, made.roster) for old in since):
        return False
    is_alone = any(submission.origin.alone for submission in made.submissions)
    return not (is_alone and any(old.submissions for old in since))


def _brings_back_earlier_work(book: Gradebook, made: Import) -> bool:
    """Whether staff are grading by itself a file that other work had followed."""
    alone = {(s.key, s.digest) for s in made.submissions if s.origin.alone}
    return bool(alone) and any(
        [attempt.digest for attempt in latest_attempts(book.record(person.student).attempts)]
        != [files.last.digest]
        for files in book.owners.files
        if (files.last.key, files.last.digest) in alone
        for person in files.owners
    )


def _corrects_clock(made: Import, live: Sequence[Import]) -> bool:
    """Whether all the unchanged files have moved in time as a change of zone would move them."""
    submissions = (submission for old in live for submission in old.submissions)
    before = {(s.key, s.digest): s.submitted_at for s in submissions if s.submitted_at}
    shifts = [
        s.submitted_at - before[s.key, s.digest]
        for s in made.submissions
        if s.submitted_at and (s.key, s.digest) in before
    ]
    if len(shifts) < 2 or max(shifts) - min(shifts) > timedelta(hours=1):
        return False
    quarters = [abs(shift) / timedelta(minutes=15) for shift in shifts]
    return all(count.is_integer() and 0 < count < 24 * 4 for count in quarters)


@dataclass(frozen=True)
class MappingReader:
    """Brings the gradebook's mapping rows up to date with a mapping file.

    A row that names a file is bound to the contents that the file has when the row is first read,
    since the next e-mail may well hold another student's `perceptron.py`.
    """

    book: Gradebook
    source: str
    """The mapping file's path, or empty for the folder's own."""
    download: Import
    """What this run was given. It has been added already."""
    since: int
    """How many imports there were before this run."""

    def read(self, typed: Sequence[MappingRow]) -> list[str]:
        """Replace the rows that were last read from this file. Return notes for staff."""
        book = self.book
        known = {(r.file, r.student): r for r in book.mapping if r.source == self.source and r.name}
        wanted = {(row.file, row.student): row for row in typed}
        gone = [row for key, row in known.items() if key not in wanted]
        rows = [
            replace(known[key], place=row.place) if key in known else self._bind(row, typed, gone)
            for key, row in wanted.items()
        ]
        notes = []
        added = [row for row in rows if (row.file, row.student) not in known and row.name]
        kept = [row for row in book.mapping if row.source != self.source and self._stays(row, rows)]
        for row in gone:
            if any(new.file == row.file for new in added) and not _overlaps(row, rows):
                kept.append(replace(row, source=None, since=None))
                notes.append(
                    f"The row for {row.file} now means the newer file of that name. The earlier "
                    f"one stays with {row.student}. To move it, add a row for {_unique_names(row)}."
                )
        book.mapping = (*rows, *kept)
        book.settings = replace(book.settings, mapping_source=self.source)
        for row in added:
            for files in row.fingerprints or ():
                owner = Decision(row.student, Field.OWNER, row.file, picked=files)
                book.decide(replace(owner, source=row.place))
        if unused := list(dict.fromkeys(row.file for row in rows if not row.name)):
            notes.append(f"The mapping names files that no download has held: {some(unused)}.")
        return notes

    def _stays(self, row: BoundRow, present: Sequence[BoundRow]) -> bool:
        """A row of another mapping file holds until its work is graded with this one."""
        named = self.book.owners.by_name.find(row.name) if row.name else []
        covered = [files for files in named if row in files.rows]
        is_regraded = covered and all(map(self._is_in_download, covered))
        return bool(row.name) and not is_regraded and not _overlaps(row, present)

    def _bind(
        self, row: MappingRow, typed: Sequence[MappingRow], gone: Sequence[BoundRow]
    ) -> BoundRow:
        """Find the files that a new row means."""
        owners = self.book.owners
        students = owners.named_in_row(row.student)
        if len(students) > 1:
            raise KitError(
                f"{row.place}: the student {clipped(row.student, 40)!r} fits "
                f"{some([person.student for person in students])}. Use their id as grades.csv "
                "shows it."
            )
        bound = BoundRow(row.file, row.student, row.place, self.source, since=self.since)
        same_file = [old for old in self.book.mapping if old.file == row.file and old.name]
        for old in same_file:
            is_same_student = old.student == row.student or (
                students and owners.named_in_row(old.student) == students
            )
            if is_same_student and old.source is not None:
                return replace(bound, name=old.name, fingerprints=old.fingerprints)
        name, named, is_exact = self._named(row.file, same_file)
        if not named:
            return bound
        highest = max(self._rank(files, gone) for files in named)
        best = [files for files in named if self._rank(files, gone) == highest]
        if not name and len(keys := list(dict.fromkeys(files.last.key for files in best))) > 1:
            raise KitError(
                f"{row.place}: {clipped(row.file, 80)} fits {some(keys, 3)}. Name one of them."
            )
        meant = best[0] if self._is_waiting(best[0]) else best[-1]
        has_any_name = meant.last.origin.filed_by_hand and not meant.last.submitted_at
        keeps = {p for r in typed if r.file == row.file for p in owners.named_in_row(r.student)}
        if name and not (is_exact or has_any_name or set(meant.members) - keeps):
            return replace(bound, name=name)  # It says who an LMS's number or a group is.
        together = [meant]
        if meant.rows and not is_exact:
            together = [files for files in named if files.rows == meant.rows]
        elif not is_exact and (self._is_waiting(meant) or not meant.last.origin.filed_by_hand):
            together = [files for files in named if files.owners == meant.owners and not files.rows]
        fingerprints = tuple(dict.fromkeys(files.fingerprint for files in together))
        return replace(bound, name=name or plain_name(meant.last.key), fingerprints=fingerprints)

    def _named(self, cell: str, same_file: Sequence[BoundRow]) -> tuple[str, list[Files], bool]:
        """Return the key or id in a `file` cell, the files that have it, and whether `#` follows.

        The key is empty if the cell holds a path, or part of one.
        """
        owners = self.book.owners
        name = plain_name(cell.removeprefix("'"))
        for key in (name, bare_id(name)):
            if found := owners.by_name.find(key):
                return key, found, False
        ending = _FINGERPRINT.search(name)
        if ending:
            name = name[: ending.start()]
        elif same_file:
            return "", owners.by_name.find(same_file[-1].name), False
        by_key = owners.by_name.find(name)
        found = by_key or owners.by_path.find(name.removesuffix("/"))
        fitting = [
            files for files in found if not ending or files.fingerprint.startswith(ending[1])
        ]
        return name if by_key else "", fitting, bool(ending)

    def _rank(self, files: Files, gone: Sequence[BoundRow]) -> tuple[bool, ...]:
        """Of the files that have had one name, a new row means those that rank highest."""
        in_download = self._is_in_download(files)
        is_waiting = self._is_waiting(files)
        lost_its_row = any(old in gone for old in files.rows)
        return (
            in_download and lost_its_row,
            is_waiting and files.owners[0].student != files.unique_name,
            is_waiting,
            in_download and not files.rows,
            lost_its_row,
            in_download,
        )

    def _is_waiting(self, files: Files) -> bool:
        """Whether the files are listed only under their own name, and have not been set aside."""
        (person, *_) = files.owners
        has_owner = person.rows or (files.rows and not files.why_unmatched)
        is_set_aside = self.book.is_excused(person.student) and not self._is_in_download(files)
        return not (has_owner or is_set_aside)

    def _is_in_download(self, files: Files) -> bool:
        return (files.last.lasting_key, files.last.digest) in self._work

    @cached_property
    def _work(self) -> set[tuple[str, str]]:
        return _work_in([self.download])


def _overlaps(row: BoundRow, others: Iterable[BoundRow]) -> bool:
    """Whether any of the others covers some of the same files."""
    for other in others:
        if other.name == row.name:
            if row.fingerprints is None or other.fingerprints is None:
                return True
            if set(row.fingerprints) & set(other.fingerprints):
                return True
    return False


def _unique_names(row: BoundRow) -> str:
    return some([f"{row.name}#{files[:SHOWN_DIGITS]}" for files in row.fingerprints or ()])
