"""Works out, from the imports and the mapping alone, who is in the class and whose each file is.

Nothing here is stored, so a corrected mapping row, a new roster or an undone import takes effect
as soon as `Owners` is built again. The first of these that applies says who owns a file:

1. the mapping rows that cover it;
2. the roster that it was imported with, or a later one that it was imported with again;
3. any other roster that has the id in the file's name;
4. that id itself, unless the file came with a roster.
"""

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from autograder.gradebook.attempts import ImportedCopy
from autograder.gradebook.records import Enrolment, Identity, Import, MappingRow, StoredSubmission
from autograder.model.submission import IdKind
from autograder.model.text import clipped, printable
from autograder.tables import IdIndex, loose_id

SHOWN_DIGITS = 8  # How much of a digest is shown in a name such as `perceptron#3fa9c1d2`.
NO_PUBLIC_IDS = "0"  # The `Identity.roster_ids` of a student whose rosters give no public id.


@dataclass(eq=False)
class Person:
    """A student under their present id. Files that have no owner get a `Person` of their own."""

    student: str
    rows: dict[int, Enrolment] = field(default_factory=dict)
    """Their row in each roster that lists them, by the position of its import."""
    copies: list[ImportedCopy] = field(default_factory=list)

    @property
    def enrolment(self) -> Enrolment | None:
        """Their row in the latest roster that lists them."""
        return next(reversed(self.rows.values()), None)

    @property
    def name(self) -> str:
        """Their name from a roster, or else from a file's name, which often spells it badly."""
        names = [copy.submission.name for copy in self.copies]
        names += [row.name for row in self.rows.values()]
        return next(filter(None, reversed(names)), "")

    @property
    def public_ids(self) -> list[str]:
        return sorted({known for row in self.rows.values() for known in row.public_ids})

    @property
    def roster_ids(self) -> str:
        """Checksums of their public ids, in the form of `Identity.roster_ids`."""
        checksums = ".".join(map(_checksum, self.public_ids))
        return (checksums or NO_PUBLIC_IDS) if self.rows else ""

    def may_be_called(self, name: str) -> bool:
        """Whether `name` shares a word with the person's name, or either name is unknown."""
        first, second = (set(re.findall(r"\w+", text.casefold())) for text in (name, self.name))
        return bool(first & second) or not (first and second)


@dataclass(eq=False)
class FileSet:
    """One piece of work (the same files under the same name), from every import that held it."""

    copies: list[ImportedCopy] = field(default_factory=list)
    members: list[Person] = field(default_factory=list)
    """The students who own these files according to the rosters that came with them."""
    rows: list[MappingRow] = field(default_factory=list)
    """The mapping rows that cover these files."""
    passed_over_by: MappingRow | None = None
    """A mapping row that names these files, but was written for other files of the same name."""
    owners: list[Person] = field(default_factory=list)
    """Who gets the mark, once the mapping has been applied."""
    why_unmatched: str = ""
    name_for_mapping: str = ""
    """If the files are unmatched, what staff should put under `file` in the mapping."""

    @property
    def last(self) -> StoredSubmission:
        return self.copies[-1].submission

    @property
    def unique_name(self) -> str:
        """A name such as `perceptron#3fa9c1d2`, for when other files are called `perceptron`."""
        return printable(f"{self.last.key}#{self.last.digest[:SHOWN_DIGITS]}")

    @property
    def owner_key(self) -> str:
        """The name that a download gives to all the attempts of this student or group."""
        return self.last.matching.written_id if self.last.matching.provisional else self.last.key


class Owners:
    """The class as these imports and mapping rows describe it. Undone imports are ignored."""

    def __init__(self, imports: Sequence[Import], rows: Sequence[MappingRow]) -> None:
        self.people: dict[str, Person] = {}
        self.notes: list[str] = []
        self._on_roster: dict[int, dict[str, Person]] = defaultdict(dict)
        """Maps an import's position, and then an id on that import's roster, to the person."""
        self._first_unmatched: dict[str, str] = {}
        """Maps a name to the digest of the first unmatched files that had that name."""
        for position, imported in enumerate(imports):
            # Undone imports count here too, so that a name never comes to mean other files.
            for submission in imported.submissions:
                if submission.origin.unmatched:
                    self._first_unmatched.setdefault(submission.key, submission.digest)
            if imported.roster and not imported.undone_at:
                self._add_roster(position, imported.roster)
        self.files = _file_sets(imports)

        own = list(self.people.items())
        public = [(known, person) for _, person in own for known in person.public_ids]
        ids = {IdKind.ANY: own + public, IdKind.LMS: own, IdKind.PUBLIC: public, IdKind.NONE: []}
        self._enrolled = {kind: IdIndex(pairs) for kind, pairs in ids.items()}
        """For each kind of id, the students on a roster by their ids of that kind."""

        self._apply_rosters()
        self._apply_mapping(rows)
        for files in self.files:
            files.owners = self._owners(files)
            for person in files.owners:
                person.copies += self._copies_for(person, files)

    def named_in_row(self, student: str) -> list[Person]:
        """Return the enrolled student with this present id, or else all who have it as any id."""
        person = self.people.get(student)
        return [person] if person and person.rows else self._enrolled[IdKind.ANY].find(student)

    def present_ids(self, student: str, identity: Identity) -> list[str]:
        """Return the present id of the student who once had this id, or each member's for a group.

        For example, a decision that was entered for `ann`, before any roster, goes to `4821` once
        a roster gives that as her id. An id that fits nobody in the class stays as it is.
        """
        # Someone who was on a roster is found by their login, student number or e-mail address.
        checksums = identity.roster_ids.split(".")
        by_public_id = {p for checksum in checksums for p in self._by_checksum.find(checksum)}
        if len(by_public_id) == 1:
            return [by_public_id.pop().student]
        # An id that only named some files, such as a group's number, means those files' owners.
        named = [] if identity.roster_ids else self._by_listed_id.find(student)
        files = next((f for f in named if identity.fingerprint in ("", f.last.fingerprint)), None)
        if files and _named_only_files(student, files):
            return [person.student for person in files.owners]
        # Any other id is looked up in the class, and then on the rosters.
        if student in self.people:
            return [student]
        alike = self.named_in_row(student) or IdIndex(self.people.items()).find(student)
        if len(alike) == 1:
            return [alike[0].student]
        if files:
            return [person.student for person in files.owners]
        # The id may have been a mistake in a mapping row, which staff have corrected since.
        mapped = (f for f in self.files if f.rows and f.last.fingerprint == identity.fingerprint)
        owners = {person.student for files in mapped for person in files.owners if person.rows}
        return list(owners) if len(owners) == 1 and not identity.roster_ids else [student]

    @cached_property
    def by_name(self) -> IdIndex[FileSet]:
        """Finds files by any key or id that they have had in a download."""
        pairs = []
        for files in self.files:
            for _, _, submission in files.copies:
                names = submission.key, *submission.origin.keys, submission.matching.written_id
                pairs += [(plain_name(name), files) for name in names]
        return IdIndex(pairs)

    @cached_property
    def _by_listed_id(self) -> IdIndex[FileSet]:
        """Finds files by any id under which the class list has shown them."""
        pairs = []
        for files in self.files:
            students = (copy.submission.student for copy in files.copies)
            pairs += [(name, files) for name in (files.unique_name, files.last.key, *students)]
        return IdIndex(pairs)

    @cached_property
    def _by_checksum(self) -> IdIndex[Person]:
        """Finds people by a checksum of a public id or, if they are on no roster, of their id."""
        pairs = []
        for person in self.people.values():
            pairs += [(_checksum(known), person) for known in person.public_ids or [person.student]]
        return IdIndex(pairs)

    def _add_roster(self, position: int, roster: Sequence[Enrolment]) -> None:
        """Give each row to the same person as in earlier rosters, or else to a new person."""
        present = self._on_roster[position]

        def give(row: Enrolment, found: Sequence[Person]) -> None:
            """Give the row to the one person found, unless the row or the person is taken."""
            if len(set(found)) != 1 or row.student in present:
                return
            if position not in found[0].rows:
                found[0].rows[position] = row
                present[row.student] = found[0]

        # First come the students whose ids are all unchanged.
        for row in roster:
            person = self.people.get(row.student)
            if person and person.enrolment and person.enrolment.public_ids == row.public_ids:
                give(row, [person])
        # Public ids come next, since Moodle numbers its participants afresh for each assignment.
        changed = [row for row in roster if row.student not in present]
        others = [person for person in self.people.values() if position not in person.rows]
        by_public_id = IdIndex((known, person) for person in others for known in person.public_ids)
        for row in changed:
            found = [person for known in row.public_ids for person in by_public_id.find(known)]
            # The name has to fit too, since many students can have a login such as `N/A`.
            give(row, [person for person in found if person.may_be_called(row.name)])
        # The rest are matched by the LMS's id, and exact spellings come before `042` for `42`.
        by_id = IdIndex((person.student, person) for person in others)
        for row in sorted(changed, key=lambda row: row.student not in self.people):
            give(row, by_id.find(row.student))
            give(row, [Person(row.student)])
        # Everyone takes their id from this roster. An absent student who had that id is renamed.
        absent = [person for person in others if position not in person.rows]
        for person in absent:
            if person.student in present:
                person.student += " (earlier roster)"
        for student, person in present.items():
            person.student = student
        self.people = {person.student: person for person in [*present.values(), *absent]}

    def _matched(self, copy: ImportedCopy) -> Person | None:
        """Return the student whom the roster of the same import matched with this copy."""
        if copy.submission.origin.unmatched:
            return None
        return self._on_roster[copy.position].get(copy.submission.student)

    def _apply_rosters(self) -> None:
        """Fill in the `members` of all files."""
        for files in self.files:
            members: dict[Person, int] = {}  # The value is the last import that matched them.
            for copy in files.copies:
                person, position = self._matched(copy), copy.position
                if person or copy.submission.origin.unmatched:
                    # Groups change, so an earlier member who is on this roster must match again.
                    for member, matched_in in list(members.items()):
                        if matched_in != position and position in member.rows:
                            del members[member]
                if person:
                    members[person] = position
            files.members = list(members)
        # Other work that the LMS filed under the same student or group has the same members.
        from_lms = [files for files in self.files if not files.last.origin.filed_by_hand]
        from_lms.sort(key=lambda files: files.copies[-1].position)
        last_matched = {files.owner_key: files for files in from_lms if files.members}
        for files in from_lms:
            matched = last_matched.get(files.owner_key)
            if matched and not files.members:
                is_settled_since = matched.copies[-1].position > files.copies[-1].position
                if is_settled_since or not files.last.why_unmatched:
                    files.members = matched.members

    def _apply_mapping(self, rows: Sequence[MappingRow]) -> None:
        """Fill in the `rows` and `passed_over_by` of all files."""
        for row in rows:
            for files in self.by_name.find(row.name):
                if row.fingerprints is None or files.last.fingerprint in row.fingerprints:
                    files.rows.append(row)
                elif row.since is not None and files.copies[0].position >= row.since:
                    files.passed_over_by = row
        # Canvas names a group's files after whichever member handed in. So the rows for `teama_101`
        # also cover `teama_102`, if they name student 102.
        groups = [files for files in self.files if files.last.origin.unlisted_group]
        mapped = [f for f in groups if f.rows and all(r.fingerprints is None for r in f.rows)]
        for files, earlier in product([f for f in groups if not f.rows], mapped):
            if files.last.key.rpartition("_")[0] == earlier.last.key.rpartition("_")[0]:
                named = {p for row in earlier.rows for p in self.named_in_row(row.student)}
                if not named.isdisjoint(files.members):
                    files.rows = list(earlier.rows)

    def _owners(self, files: FileSet) -> list[Person]:
        """Apply the four rules at the top of this file."""
        last = files.last
        if files.rows:
            return self._owners_by_rows(files)
        if row := files.passed_over_by:
            cause = (
                f"The row of mapping.csv that gives {row.file} to {row.student} was written for "
                "other files, so nothing says whose these are."
            )
            return self._unmatched(files, cause)
        if files.members:
            return files.members
        found = self._enrolled[last.matching.kind].find(last.matching.written_id or last.student)
        if len(found) == 1:
            return found
        if last.why_unmatched:
            return self._unmatched(files, last.why_unmatched)
        if found:
            return self._unmatched(files, f"The id {last.student} fits several students.")
        newest = [copy for copy in files.copies if copy.position == files.copies[-1].position]
        return list(dict.fromkeys(self._listed_as(copy.submission.student) for copy in newest))

    def _owners_by_rows(self, files: FileSet) -> list[Person]:
        came_with_roster = any(copy.imported.roster for copy in files.copies)
        owners, refusals = [], []
        for row in files.rows:
            found = self.named_in_row(row.student)
            if len(found) == 1:
                owners += found
            elif not found and not came_with_roster:
                owners.append(self._listed_as(printable(row.student)))
            else:
                fault = "fits several students" if found else "is not on the roster"
                refusals.append(
                    f"{row.place}: the student {clipped(row.student, 40)!r} {fault}. Use their id "
                    "as grades.csv shows it."
                )
        if not owners:
            return self._unmatched(files, refusals[0])
        # The files have other owners, so a bad row (for a student who left, say) is just a note.
        self.notes += refusals
        return list(dict.fromkeys(owners))

    def _unmatched(self, files: FileSet, cause: str) -> list[Person]:
        """Note why the files have no owner, and return a placeholder `Person` for them."""
        last = files.last
        first = self._first_unmatched.get(last.key) if last.origin.unmatched else last.digest
        has_taken_name = last.name_may_be_anyones and first != last.digest
        if has_taken_name or (files.passed_over_by and not files.rows):
            listed_as = files.name_for_mapping = files.unique_name
        elif last.origin.unmatched:
            listed_as, files.name_for_mapping = last.student, files.owner_key
        else:
            listed_as, files.name_for_mapping = printable(last.key), files.owner_key
            if listed_as in self.people and self.people[listed_as].rows:
                listed_as += " (owner unknown)"
        # Say "this number" in place of the id, so that the summary can group equal reasons.
        is_number = last.matching.provisional and files.name_for_mapping == last.student
        named = "this number" if is_number else files.name_for_mapping
        remedy = "" if files.rows else f" To say whose it is, put {named} in mapping.csv."
        files.why_unmatched = cause + remedy
        return [self._listed_as(listed_as)]

    def _listed_as(self, student: str) -> Person:
        return self.people.setdefault(student, Person(student))

    def _copies_for(self, person: Person, files: FileSet) -> Iterator[ImportedCopy]:
        """Yield each copy, with the time and the problem that it has as this person's work."""
        own = [copy for copy in files.copies if self._matched(copy) is person]
        positions = {copy.position for copy in own}
        others = [copy for copy in files.copies if copy.position not in positions]
        for position, imported, work in [*own, *others]:
            origin, row = work.origin, person.rows.get(position)
            if files.why_unmatched:
                origin = replace(origin, unmatched=True)
                work = replace(work, problem=files.why_unmatched, origin=origin)
            elif origin.unmatched:
                is_a_bare_number = work.matching.provisional and not (files.rows or person.rows)
                origin = replace(origin, unmatched=is_a_bare_number)
                work = replace(work, problem=work.matching.problem_once_matched, origin=origin)
            # Moodle's times are in the roster, so work that is matched later gets its time here.
            if origin.timed_by_roster and row and position not in positions:
                time = row.submitted_at or work.submitted_at
                work = replace(work, submitted_at=time, problem=work.problem or row.problem)
            if files.rows and origin.unlisted_group:
                work = replace(work, origin=replace(origin, unlisted_group=False))
            yield ImportedCopy(position, imported, work)


def plain_name(name: str) -> str:
    """Normalise a file name for comparison, since macOS encodes accents unlike typed text."""
    return unicodedata.normalize("NFKC", name)


def _file_sets(imports: Sequence[Import]) -> list[FileSet]:
    """Group the submissions of the imports that have not been undone by name and contents."""
    found: dict[tuple[str, str], FileSet] = defaultdict(FileSet)
    for position, imported in enumerate(imports):
        if imported.undone_at:
            continue
        for submission in imported.submissions:
            copy = ImportedCopy(position, imported, submission)
            found[submission.name_and_contents].copies.append(copy)
    # Canvas's `team_2_1_990017_a.py` may be user 2's or user 1's, until a later import decides.
    # That import has the old name as a third key, so we drop the unmatched entry of that name.
    settled = {key for files in found.values() for key in files.last.origin.keys[2:]}
    return [f for f in found.values() if not (f.last.origin.unmatched and f.last.key in settled)]


def _checksum(public_id: str) -> str:
    return f"{zlib.crc32(loose_id(public_id).encode(errors='replace')):08x}"


def _named_only_files(student: str, files: FileSet) -> bool:
    """Whether the id was a label for these files, such as a group's number, and not a student's."""
    origins = [s.origin for _, _, s in files.copies if s.student == student]
    return any(origin.unmatched or origin.needs_roster for origin in origins)
