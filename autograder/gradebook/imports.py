"""Changes the facts that owners are worked out from: the imports and the mapping's rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from autograder.gradebook.attempts import latest_attempts
from autograder.gradebook.owners import SHOWN_DIGITS, Files, plain_name
from autograder.gradebook.records import BoundRow, Decision, Field, Import, StoredSubmission
from autograder.gradebook.store import Gradebook, user_name
from autograder.intake.archive import contents
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.submission import MappingRow, Submission
from autograder.model.text import clipped, printable, some
from autograder.tables import IdIndex, bare_id

_NOTHING = "Nothing that could be marked was handed in. Ask for a .py or .ipynb file."
_FINGERPRINT = re.compile(r"#([0-9a-f]{8,16})\Z")


def save_submission(book: Gradebook, submission: Submission) -> StoredSubmission:
    """Save a submission's files in the gradebook."""
    digest, unreadable = "", ""
    try:
        if files := contents(submission.files):
            digest = book.save_files(files)
        else:
            unreadable = _NOTHING
    except NeedsAttention as error:
        unreadable = str(error)
    matching = submission.matching
    if unreadable and not matching.problem_once_matched:
        matching = replace(matching, problem_once_matched=unreadable)
    return StoredSubmission(
        printable(submission.student),
        digest,
        submission.name,
        with_fixed_offset(submission.submitted_at),
        submission.problem or unreadable,
        submission.origin,
        matching,
    )


def with_fixed_offset(time: datetime | None) -> datetime | None:
    """Drop a time's named zone, in which times compare wrongly when the clocks go back."""
    return datetime.fromisoformat(time.isoformat()) if time else None


def new_work(book: Gradebook, made: Import) -> set[tuple[str, str]]:
    """Return the key and digest of each submission that no live import has held."""
    return _work_in([made]) - _work_in(book.live_imports)


def add_import(book: Gradebook, made: Import) -> None:
    """Number an import and store it, unless it only repeats an earlier one."""
    live = book.live_imports
    if _is_repeat(made, live):
        return
    new_attempts = len(new_work(book, made))
    if not new_attempts and _brings_back_earlier_work(book, made):
        new_attempts = 1  # It changes which attempt counts, so `undo` should find it.
    made = replace(
        made,
        number=max((earlier.number for earlier in book.imports), default=0) + 1,
        by=user_name(),
        new_attempts=new_attempts,
        corrects_clock=_corrects_clock(made, live),
    )
    book.append_import(made)


def undo_import(book: Gradebook, number: int | None) -> list[Import]:
    """Undo that import, or the last to bring work, with any later runs on the same download."""
    if number and any(made.number == number and made.undone_at for made in book.imports):
        raise KitError(
            f"Import {number} has been undone already. To bring it back, grade it again."
        )
    live = {made.number: made for made in book.live_imports if made.number}
    if not live:
        raise KitError("There is no import to undo.")
    if number is None:
        number = max(live, key=lambda n: (live[n].new_attempts > 0, bool(live[n].submissions), n))
    if number not in live:
        raise KitError(f"There is no import {number} to undo. history.csv lists the imports.")
    chosen = live[number]
    later = [made for made in live.values() if made.number > number and made.submissions]
    undone = [chosen, *(made for made in later if _is_same_download(made, chosen))]
    for position, made in enumerate(book.imports):
        if any(made is one for one in undone):
            book.mark_undone(position)
    return undone


def _work_in(imports: Iterable[Import]) -> set[tuple[str, str]]:
    return {s.name_and_contents for made in imports for s in made.submissions}


def _is_same_download(one: Import, other: Import) -> bool:
    """Whether both hold the same contents. A single file must have the same name too."""
    digests = {submission.digest for submission in one.submissions}
    if len(digests) == 1:
        return _work_in([one]) == _work_in([other])
    return digests == {submission.digest for submission in other.submissions}


def _is_repeat(made: Import, live: Sequence[Import]) -> bool:
    """Whether storing the import would change nothing.

    A repeat does matter if another roster has come since, or if it is a file graded by itself and
    other work has come since.
    """

    def facts(one: Import) -> tuple[object, ...]:
        return one.submissions, one.roster, one.lms, one.title

    if not made.submissions:
        rosters = [old.roster for old in live if old.roster]
        return not made.roster or rosters[-1:] == [made.roster]
    last = next((old for old in reversed(live) if _is_same_download(made, old)), None)
    if last is None or facts(last) != facts(made) or (made.confirmed and not last.confirmed):
        return False
    since = [old for old in live if old.number > last.number]
    if made.roster and any(old.roster not in (None, made.roster) for old in since):
        return False
    is_alone = any(submission.origin.alone for submission in made.submissions)
    return not (is_alone and any(old.submissions for old in since))


def _brings_back_earlier_work(book: Gradebook, made: Import) -> bool:
    """Whether this is one student's file, graded by itself, which later work had replaced."""
    alone = {(s.key, s.digest) for s in made.submissions if s.origin.alone}
    return bool(alone) and any(
        [attempt.digest for attempt in latest_attempts(book.record(person.student).attempts)]
        != [files.last.digest]
        for files in book.owners.files
        if (files.last.key, files.last.digest) in alone
        for person in files.owners
    )


def _corrects_clock(made: Import, live: Sequence[Import]) -> bool:
    """Whether the download is in another time zone: all known files have moved by one offset."""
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


class MappingReader:
    """Brings the gradebook's mapping rows up to date with a mapping file.

    A row that names a file is bound to the contents that the file has when the row is first read,
    since the next e-mail may well hold another student's `perceptron.py`.
    """

    def __init__(
        self, book: Gradebook, download: Import, typed: Sequence[MappingRow], source: str
    ) -> None:
        """`download` has been imported already. `source` is as in `BoundRow`."""
        self._book, self._source = book, source
        self._typed = {(row.file, row.student): row for row in typed}
        self._typed_by_file = IdIndex((row.file, row) for row in typed)
        self._stored_by_file = IdIndex((row.file, row) for row in book.mapping if row.name)
        ours = (row for row in book.mapping if row.source == source and row.name)
        self._known = {(row.file, row.student): row for row in ours}
        self._deleted = {row for key, row in self._known.items() if key not in self._typed}
        self._in_download = _work_in([download])

    def read(self, earlier_imports: int) -> list[str]:
        """Store the rows, and return notes for staff."""
        book, notes = self._book, []
        rows, added = [], []
        for key, typed in self._typed.items():
            if key in self._known:
                rows.append(replace(self._known[key], place=typed.place))
            else:
                row = BoundRow(*key, typed.place, self._source, since=earlier_imports)
                added.append(self._bound(row))
                rows.append(added[-1])
        # Of the stored rows that this file lacks, we keep those that it is not meant to replace.
        present = IdIndex((row.name, row) for row in rows)
        retyped = {row.file for row in added if row.name}
        for old in book.mapping:
            if not old.name or any(_overlap(old, row) for row in present.find(old.name)):
                continue
            if old.source != self._source and not self._is_graded_again(old):
                rows.append(old)
            elif old in self._deleted and old.file in retyped:
                rows.append(replace(old, source=None, since=None))
                names = [f"{old.name}#{files[:SHOWN_DIGITS]}" for files in old.fingerprints or ()]
                notes.append(
                    f"The row for {old.file} now means the newer file of that name. The earlier "
                    f"one stays with {old.student}. To move it, add a row for {some(names)}."
                )
        book.mapping = tuple(rows)
        book.settings = replace(book.settings, mapping_source=self._source)
        for row in added:
            for files in row.fingerprints or ():
                book.decide(
                    Decision(row.student, Field.OWNER, row.file, picked=files, source=row.place)
                )
        if unused := list(dict.fromkeys(row.file for row in added if not row.name)):
            notes.append(f"The mapping names files that no download has held: {some(unused)}.")
        return notes

    def _bound(self, row: BoundRow) -> BoundRow:
        """Fill in the files that a new row means, if any download has held them."""
        owners = self._book.owners
        students = owners.named_in_row(row.student)
        # A row that only spells the same student in another way keeps its files.
        for old in self._stored_by_file.find(row.file):
            is_same = students and owners.named_in_row(old.student) == students
            if old.source is not None and (is_same or old.student == row.student):
                return replace(row, name=old.name, fingerprints=old.fingerprints)
        name, named = self._named(row.file)
        if not named:
            return row
        highest = max(map(self._rank, named))
        best = [files for files in named if self._rank(files) == highest]
        keys = list(dict.fromkeys(files.last.key for files in best))
        if not name and len(keys) > 1:
            raise KitError(
                f"{row.place}: {clipped(row.file, 80)} fits {some(keys, 3)}. Name one of them."
            )
        meant = best[0] if self._is_waiting(best[0]) else best[-1]
        if name and self._says_who_an_id_is(row, meant):
            return replace(row, name=name)
        # Earlier versions that are listed together with these files go along with them.
        together = [meant]
        if meant.rows or self._is_waiting(meant) or not meant.last.origin.filed_by_hand:
            together = [f for f in named if (f.owners, f.rows) == (meant.owners, meant.rows)]
        fingerprints = tuple(dict.fromkeys(files.fingerprint for files in together))
        return replace(row, name=name or plain_name(keys[0]), fingerprints=fingerprints)

    def _named(self, cell: str) -> tuple[str, list[Files]]:
        """Return the files that a `file` cell fits, and the cell's key or id if it holds one."""
        owners = self._book.owners
        name = plain_name(cell.removeprefix("'"))
        for key in (name, bare_id(name)):
            if found := owners.by_name.find(key):
                return key, found
        if ending := _FINGERPRINT.search(name):
            _, found = self._named(name[: ending.start()])
            return "", [files for files in found if files.fingerprint.startswith(ending[1])]
        if earlier := self._stored_by_file.find(cell):
            return "", owners.by_name.find(earlier[-1].name)
        return "", owners.by_path.find(name.removesuffix("/"))

    def _rank(self, files: Files) -> tuple[bool, ...]:
        """Of the files that have had one name, a new row means those that rank highest."""
        in_download, is_waiting = self._is_in_download(files), self._is_waiting(files)
        is_corrected = not self._deleted.isdisjoint(files.rows)
        # The first of these that tells two files apart decides.
        return (
            # Their row was changed, unless that was for a new e-mail which is being graded now.
            is_corrected and (in_download or not files.last.origin.alone),
            # The class list shows them under this very name, with no `#3fa9c1d2` after it.
            is_waiting and files.owners[0].student != files.unique_name,
            in_download and not files.rows,
            is_corrected,
            is_waiting,
            in_download,
        )

    def _says_who_an_id_is(self, row: BoundRow, files: Files) -> bool:
        """Whether a row names the people behind an LMS's id or group, and so covers later work."""
        if files.last.name_may_be_anyones:
            return False
        rows = self._typed_by_file.find(row.file)
        named = {person for r in rows for person in self._book.owners.named_in_row(r.student)}
        return named.issuperset(files.members)

    def _is_waiting(self, files: Files) -> bool:
        """Whether the files are waiting for an owner: they have none, and were not set aside."""
        listed_as = files.owners[0]
        has_owner = listed_as.rows or (files.rows and not files.why_unmatched)
        is_set_aside = self._book.is_excused(listed_as.student) and not self._is_in_download(files)
        return not (has_owner or is_set_aside)

    def _is_graded_again(self, row: BoundRow) -> bool:
        """Whether this download has all the work that a row of another mapping file covers."""
        covered = [files for files in self._book.owners.by_name.find(row.name) if row in files.rows]
        return bool(covered) and all(map(self._is_in_download, covered))

    def _is_in_download(self, files: Files) -> bool:
        return files.last.name_and_contents in self._in_download


def _overlap(one: BoundRow, other: BoundRow) -> bool:
    """Whether two rows for one name cover some of the same contents."""
    if one.fingerprints is None or other.fingerprints is None:
        return True
    return not set(one.fingerprints).isdisjoint(other.fingerprints)
