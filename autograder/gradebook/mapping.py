"""The mapping file, in which staff say whose a file is: reads it, applies it, and proposes one.

A row that names a file is bound to the contents that the file has when the row is first read,
since the next e-mail may well hold another student's `perceptron.py`.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from autograder.files import spreadsheet_text
from autograder.gradebook.imports import work_in
from autograder.gradebook.owners import SHOWN_DIGITS, FileSet, plain_name
from autograder.gradebook.records import Decision, Field, Import, MappingRow
from autograder.gradebook.store import Gradebook
from autograder.model.errors import KitError
from autograder.model.text import clipped, first_few
from autograder.tables import IdIndex, bare_id, csv_bytes, read_table

MAPPING_FILE = "mapping.csv"

_FINGERPRINT = re.compile(r"#([0-9a-f]{8,16})\Z")  # The end of `perceptron#3fa9c1d2`.


def saved_mapping(folder: Path) -> Path | None:
    """Return the mapping file in an output folder, in whichever format it was saved last."""
    paths = folder / MAPPING_FILE, (folder / MAPPING_FILE).with_suffix(".xlsx")
    return max(filter(Path.is_file, paths), key=os.path.getmtime, default=None)


def proposed_mapping(book: Gradebook) -> bytes | None:
    """Return the mapping as CSV, plus a row per unmatched file. None if no file needs an owner."""
    unmatched = {f.name_for_mapping: f for f in book.owners.files if f.why_unmatched}
    if all(book.record(files.owners[0].student).is_excused for files in unmatched.values()):
        return None
    rows = [["file", "student", "name in the download", "name on the roster", "why"]]
    rows += [[r.file, r.student] for r in book.mapping if r.source == book.settings.mapping_source]
    for name, files in unmatched.items():
        guesses = [book.record(student) for student in files.last.matching.guesses]
        likely = guesses[0].student if len(guesses) == 1 and not files.rows else ""
        names = first_few([f"{guess.person.name} ({guess.student})" for guess in guesses], 50)
        rows.append([name, likely, files.last.name, names, files.why_unmatched])
    return csv_bytes([list(map(spreadsheet_text, row)) for row in rows])


def apply_mapping(
    book: Gradebook, path: Path | None, out: Path, download: Import, since: int
) -> list[str]:
    """Bring the gradebook's rows up to date with a mapping file, and return notes for staff.

    With no `path`, the file that was used last still holds. `download` has been imported
    already, and `since` is how many imports there were before it.
    """
    if path is None and book.settings.mapping_source:
        return []
    path, source = path or saved_mapping(out), ""
    if path is None and all(row.source != "" for row in book.mapping):
        return []  # The folder has no mapping file, and none has been deleted.
    if path and path.resolve().with_suffix(".csv") != out.resolve() / MAPPING_FILE:
        source = str(path.resolve())
    book.settings.mapping_source = source
    typed = [replace(row, source=source, since=since) for row in _read(path)] if path else []
    return _MappingUpdate(book, typed, source, work_in([download])).store_rows()


def _read(path: Path) -> Iterator[MappingRow]:
    for number, row in read_table(path).under_headings("file", "student"):
        if row["file"] and row["student"]:
            yield MappingRow(row["file"], bare_id(row["student"]), f"{path.name}, row {number}")


class _MappingUpdate:
    """Works out which files each row of one mapping file means."""

    def __init__(
        self, book: Gradebook, typed: Sequence[MappingRow], source: str, work: set[tuple[str, str]]
    ) -> None:
        """`typed` has the rows of the file `source`. `work` identifies this download's files."""
        self._book, self._source, self._work = book, source, work
        self._typed = {self._meaning(row): row for row in typed}
        self._typed_by_file = IdIndex((row.file, row) for row in typed)
        bound = [row for row in book.mapping if row.name]
        self._stored = {self._meaning(row): row for row in bound if row.source is not None}
        from_this_file = (row for row in bound if row.source == source)
        self._deleted = {row for row in from_this_file if self._meaning(row) not in self._typed}

    def store_rows(self) -> list[str]:
        """Store the rows, and return notes for staff."""
        rows, added, notes = [], [], []
        for meaning, row in self._typed.items():
            if old := self._stored.get(meaning):
                since = row.since if old.since is None else old.since
                rows.append(replace(row, name=old.name, fingerprints=old.fingerprints, since=since))
            else:
                added.append(self._with_files(row))
        rows += added
        # A stored row that this file lacks is kept if it came from another mapping file, or if
        # staff retyped it for a newer file of the same name.
        by_name = IdIndex((row.name, row) for row in rows)
        for old in self._book.mapping:
            if not old.name or any(_overlap(old, row) for row in by_name.find(old.name)):
                continue
            if old.source != self._source and not self._is_graded_again(old):
                rows.append(old)
            elif old in self._deleted and any(row.name and row.file == old.file for row in added):
                rows.append(replace(old, source=None, since=None))
                names = [
                    f"{old.name}#{fingerprint[:SHOWN_DIGITS]}"
                    for fingerprint in old.fingerprints or ()
                ]
                notes.append(
                    f"The row for {old.file} now means the newer file of that name. The earlier "
                    f"one stays with {old.student}. To move it, add a row for {first_few(names)}."
                )
        if tuple(rows) != self._book.mapping:
            self._book.save_mapping(rows)
        for row in added:
            for fingerprint in row.fingerprints or ():
                logged = Decision(
                    row.student, Field.OWNER, row.file, picked=fingerprint, source=row.place
                )
                self._book.decide(logged)
        if unused := [row.file for row in added if not row.name]:
            notes.append(f"The mapping names files that no download has held: {first_few(unused)}.")
        return notes

    def _meaning(self, row: MappingRow) -> tuple[str, str]:
        """Return the row's file and its student's present id, by which rows are compared."""
        found = self._book.owners.named_in_row(row.student)
        return row.file, found[0].student if len(found) == 1 else row.student

    def _with_files(self, row: MappingRow) -> MappingRow:
        """Fill in the files that a new row means, if any download has held them."""
        name, named = self._named(row.file)
        if not named:
            return row
        highest = max(map(self._rank, named))
        best = [files for files in named if self._rank(files) == highest]
        keys = list(dict.fromkeys(files.last.key for files in best))
        if not name and len(keys) > 1:
            raise KitError(
                f"{row.place}: {clipped(row.file, 80)} fits {first_few(keys, 3)}. Name one of them."
            )
        meant = best[0] if self._is_waiting(best[0]) else best[-1]
        if name and self._covers_later_work(row, meant):
            return replace(row, name=name)
        # The row also covers other versions of these files that have the same owners and rows.
        together = [meant]
        if meant.rows or self._is_waiting(meant) or not meant.last.origin.filed_by_hand:
            together = [f for f in named if (f.owners, f.rows) == (meant.owners, meant.rows)]
        fingerprints = tuple(dict.fromkeys(files.last.fingerprint for files in together))
        return replace(row, name=name or plain_name(keys[0]), fingerprints=fingerprints)

    def _named(self, cell: str) -> tuple[str, list[FileSet]]:
        """Return the key or id that a `file` cell holds ("" for a path), and the files it fits."""
        by_name = self._book.owners.by_name
        name = plain_name(cell.removeprefix("'"))
        for key in (name, bare_id(name)):
            if found := by_name.find(key):
                return key, found
        if ending := _FINGERPRINT.search(name):
            _, found = self._named(name[: ending.start()])
            return "", [files for files in found if files.last.digest.startswith(ending[1])]
        if earlier := [row for row in self._stored.values() if row.file == cell]:
            return "", by_name.find(earlier[-1].name)
        return "", self._by_path.find(name.removesuffix("/"))

    @cached_property
    def _by_path(self) -> IdIndex[FileSet]:
        """Finds files by their whole path in a download, or by any one part of that."""
        pairs = []
        for files in self._book.owners.files:
            for path in {path for _, _, work in files.copies for path in work.matching.paths}:
                pairs += [(plain_name(name), files) for name in (path, *path.split("/"))]
        return IdIndex(pairs)

    def _rank(self, files: FileSet) -> tuple[bool, ...]:
        """Return a sort key. If several files fit a new row, the row means the highest in rank."""
        in_download, is_waiting = self._is_in_download(files), self._is_waiting(files)
        is_corrected = not self._deleted.isdisjoint(files.rows)
        # The most important criterion comes first.
        return (
            # Staff edited these files' row, unless that edit may be for a newer e-mailed file.
            is_corrected and (in_download or not files.last.origin.alone),
            # The files need an owner, and are listed under the plain name, with no `#3fa9c1d2`.
            is_waiting and files.owners[0].student != files.unique_name,
            in_download and not files.rows,
            is_corrected,
            is_waiting,
            in_download,
        )

    def _covers_later_work(self, row: MappingRow, files: FileSet) -> bool:
        """Whether a row covers later work: the name is not generic, and each member has a row."""
        rows = self._typed_by_file.find(row.file)
        named = {person for r in rows for person in self._book.owners.named_in_row(r.student)}
        return named.issuperset(files.members) and not files.last.name_may_be_anyones

    def _is_waiting(self, files: FileSet) -> bool:
        """Whether the files have no owner, and staff have not set them aside."""
        listed_as = files.owners[0]
        if listed_as.rows or (files.rows and not files.why_unmatched):
            return False
        if listed_as.student not in self._book.decisions or self._is_in_download(files):
            return True
        return not self._book.record(listed_as.student).is_excused

    def _is_graded_again(self, row: MappingRow) -> bool:
        """Whether this download has all the work that a row of another mapping file covers."""
        covered = [files for files in self._book.owners.by_name.find(row.name) if row in files.rows]
        return bool(covered) and all(map(self._is_in_download, covered))

    def _is_in_download(self, files: FileSet) -> bool:
        return files.last.name_and_contents in self._work


def _overlap(one: MappingRow, other: MappingRow) -> bool:
    """Whether two rows for one name cover some of the same contents."""
    if one.fingerprints is None or other.fingerprints is None:
        return True
    return not set(one.fingerprints).isdisjoint(other.fingerprints)
