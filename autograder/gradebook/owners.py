"""Works out, from the imports and the mapping alone, who is in the class and whose each file is.

Nothing here is stored. So a corrected mapping row, a new roster or an undone import takes effect
by being a different input to `Owners`. The first of these that applies says who owns a file:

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
from autograder.gradebook.records import BoundRow, Enrolment, Identity, Import, StoredSubmission
from autograder.model.submission import IdKind
from autograder.model.text import clipped, printable
from autograder.tables import IdIndex, loose_id

SHOWN_DIGITS = 8
NO_PUBLIC_IDS = "0"


@dataclass(eq=False)
class Person:
    """A student under their present id, or a place in the list for files that have no owner."""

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
        """See `Identity.roster_ids`."""
        checksums = ".".join(map(_checksum, self.public_ids))
        return (checksums or NO_PUBLIC_IDS) if self.rows else ""

    def may_be_called(self, name: str) -> bool:
        """Whether this shares a word with their name. An id is no proof: many logins are `N/A`."""
        first, second = (set(re.findall(r"\w+", text.casefold())) for text in (name, self.name))
        return bool(first & second) or not (first and second)


@dataclass(eq=False)
class Files:
    """The same contents under the same name, with every import that held them."""

    copies: list[ImportedCopy] = field(default_factory=list)
    members: list[Person] = field(default_factory=list)
    """The students whom the rosters that came with these files give them to."""
    rows: list[BoundRow] = field(default_factory=list)
    """The mapping rows that cover these files."""
    passed_over_by: BoundRow | None = None
    """A mapping row that has their name, but was written for other contents."""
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
        """A name such as `perceptron#3fa9c1d2`, for files whose own name others have had too."""
        return printable(f"{self.last.key}#{self.last.digest[:SHOWN_DIGITS]}")

    @property
    def owner_key(self) -> str:
        """The name that a download gives to all the attempts of this student or group."""
        return self.last.matching.written_id if self.last.matching.provisional else self.last.key


class Owners:
    """The class as these imports and mapping rows describe it. Undone imports are ignored."""

    def __init__(self, imports: Sequence[Import], rows: Sequence[BoundRow]) -> None:
        self.people: dict[str, Person] = {}
        self.notes: list[str] = []
        self._on_roster: dict[int, dict[str, Person]] = defaultdict(dict)
        """By the position of an import, the people on its roster under their ids there."""
        self._first_unmatched: dict[str, str] = {}
        """By name, the digest of the first unmatched files to have it."""
        for position, made in enumerate(imports):
            # Undone imports count here too, so that a name never comes to mean other files.
            for submission in made.submissions:
                if submission.origin.unmatched:
                    self._first_unmatched.setdefault(submission.key, submission.digest)
            if made.roster and not made.undone_at:
                self._add_roster(position, made.roster)
        self.files = _files_in(imports)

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
        """Return those whom a mapping row's `student` could mean. A present id comes first."""
        person = self.people.get(student)
        return [person] if person and person.rows else self._enrolled[IdKind.ANY].find(student)

    def present_ids(self, student: str, identity: Identity) -> list[str]:
        """Return the present id of whoever had this id once, or several if it was a group's.

        For example, a decision that was entered for `ann`, before any roster, goes to `4821` once
        a roster gives that as her id. An id that fits nobody in the class stays as it is.
        """
        listed = self.people.get(student)
        # Someone who was on a roster is found by their login, student number or e-mail address.
        checksums = identity.roster_ids.split(".")
        by_public_id = {p for checksum in checksums for p in self._by_checksum.find(checksum)}
        if len(by_public_id) == 1:
            return [by_public_id.pop().student]
        # An id that only stood for some files, such as a group's number, goes where they have gone.
        named = [] if identity.roster_ids else self._by_listed_id.find(student)
        files = next((f for f in named if identity.fingerprint in ("", f.last.fingerprint)), None)
        if files and _was_no_persons_id(student, files):
            return [person.student for person in files.owners]
        # Any other id is looked up in the class, and then on the rosters.
        alike = [listed] if listed else self.named_in_row(student) or self._by_id.find(student)
        if len(alike) == 1:
            return [alike[0].student]
        if files:
            return [person.student for person in files.owners]
        # The id may have been only in a mapping row, which staff have since made fit the roster.
        mapped = (f for f in self.files if f.rows and f.last.fingerprint == identity.fingerprint)
        owners = {person.student for files in mapped for person in files.owners if person.rows}
        return list(owners) if len(owners) == 1 and not identity.roster_ids else [student]

    @cached_property
    def by_name(self) -> IdIndex[Files]:
        """Finds files by any key or id that they have had in a download."""
        pairs = []
        for files in self.files:
            for _, _, submission in files.copies:
                names = submission.key, *submission.origin.keys, submission.matching.written_id
                pairs += [(plain_name(name), files) for name in names]
        return IdIndex(pairs)

    @cached_property
    def _by_listed_id(self) -> IdIndex[Files]:
        """Finds files by any id under which the class list has shown them."""
        pairs = []
        for files in self.files:
            students = (copy.submission.student for copy in files.copies)
            pairs += [(name, files) for name in (files.unique_name, files.last.key, *students)]
        return IdIndex(pairs)

    @cached_property
    def _by_id(self) -> IdIndex[Person]:
        return IdIndex(self.people.items())

    @cached_property
    def _by_checksum(self) -> IdIndex[Person]:
        """Finds people by a checksum of a public id or, if they are on no roster, of their id."""
        people = self.people.values()
        return IdIndex((_checksum(i), p) for p in people for i in p.public_ids or [p.student])

    def _add_roster(self, position: int, roster: Sequence[Enrolment]) -> None:
        """Give each row to the same person as in earlier rosters, or else to a new person."""
        present = self._on_roster[position]

        def give(row: Enrolment, found: Sequence[Person]) -> None:
            """Give the row to the one person who was found, unless either is taken already."""
            if (
                len(set(found)) == 1
                and position not in found[0].rows
                and row.student not in present
            ):
                found[0].rows[position] = row
                present[row.student] = found[0]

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
            give(row, [person for person in found if person.may_be_called(row.name)])
        # The rest are matched by the LMS's id, and exact spellings come before `042` for `42`.
        by_id = IdIndex((person.student, person) for person in others)
        for row in sorted(changed, key=lambda row: row.student not in self.people):
            give(row, by_id.find(row.student))
            give(row, [Person(row.student)])
        # Everyone takes their id from this roster. Whoever had that id before has to give way.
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
                person, now = self._matched(copy), copy.position
                if person or copy.submission.origin.unmatched:
                    # This import decides afresh for all on its roster, as when a group changes.
                    members = {p: at for p, at in members.items() if at == now or now not in p.rows}
                if person:
                    members[person] = now
            files.members = list(members)
        # Other work that the LMS filed under the same student or group has the same members.
        from_lms = [files for files in self.files if not files.last.origin.filed_by_hand]
        from_lms.sort(key=lambda files: files.copies[-1].position)
        last_matched = {files.owner_key: files for files in from_lms if files.members}
        for files in from_lms:
            if not files.members and (matched := last_matched.get(files.owner_key)):
                is_settled_since = matched.copies[-1].position > files.copies[-1].position
                if is_settled_since or not files.last.why_unmatched:
                    files.members = matched.members

    def _apply_mapping(self, rows: Sequence[BoundRow]) -> None:
        """Attach each mapping row to the files that it covers, and to later ones of their name."""
        for row in rows:
            for files in self.by_name.find(row.name):
                if row.fingerprints is None or files.last.fingerprint in row.fingerprints:
                    files.rows.append(row)
                elif row.since is not None and files.copies[0].position >= row.since:
                    files.passed_over_by = row
        # Canvas names a group's files after any one member, so `teama_102` may follow `teama_101`.
        groups = [files for files in self.files if files.last.origin.unlisted_group]
        mapped = [f for f in groups if f.rows and all(r.fingerprints is None for r in f.rows)]
        for files, earlier in product([f for f in groups if not f.rows], mapped):
            if files.last.key.rpartition("_")[0] == earlier.last.key.rpartition("_")[0]:
                named = {p for row in earlier.rows for p in self.named_in_row(row.student)}
                if not named.isdisjoint(files.members):
                    files.rows = list(earlier.rows)

    def _owners(self, files: Files) -> list[Person]:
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

    def _owners_by_rows(self, files: Files) -> list[Person]:
        came_with_roster = any(copy.made.roster for copy in files.copies)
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
        # One student who has left holds up neither the class nor the rest of their group.
        self.notes += refusals
        return list(dict.fromkeys(owners))

    def _unmatched(self, files: Files, cause: str) -> list[Person]:
        """Note why the files have no owner, and list them under a name that is no student's."""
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
        # Where a whole class is unmatched, one wording lets the summary list it as one case.
        is_number = last.matching.provisional and files.name_for_mapping == last.student
        named = "this number" if is_number else files.name_for_mapping
        remedy = "" if files.rows else f" To say whose it is, put {named} in mapping.csv."
        files.why_unmatched = cause + remedy
        return [self._listed_as(listed_as)]

    def _listed_as(self, student: str) -> Person:
        return self.people.setdefault(student, Person(student))

    def _copies_for(self, person: Person, files: Files) -> Iterator[ImportedCopy]:
        """Yield each copy, with the time and the problem that it has as this person's work."""
        own = [copy for copy in files.copies if self._matched(copy) is person]
        positions = {copy.position for copy in own}
        others = [copy for copy in files.copies if copy.position not in positions]
        for position, made, work in [*own, *others]:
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
            yield ImportedCopy(position, made, work)


def plain_name(name: str) -> str:
    """Return a name in the form that is compared, whether it was typed or listed by macOS."""
    return unicodedata.normalize("NFKC", name)


def _files_in(imports: Sequence[Import]) -> list[Files]:
    """Gather the copies of each piece of work from the imports that have not been undone."""
    found: dict[tuple[str, str], Files] = defaultdict(Files)
    for position, made in enumerate(imports):
        for submission in () if made.undone_at else made.submissions:
            copy = ImportedCopy(position, made, submission)
            found[submission.name_and_contents].copies.append(copy)
    # Canvas's `team_2_1_990017_a.py` may be user 2's or user 1's, until a roster has only one.
    # The files then come again under that user's key, and the unmatched ones are left out.
    settled = {key for files in found.values() for key in files.last.origin.keys[2:]}
    return [f for f in found.values() if not (f.last.origin.unmatched and f.last.key in settled)]


def _checksum(public_id: str) -> str:
    return f"{zlib.crc32(loose_id(public_id).encode(errors='replace')):08x}"


def _was_no_persons_id(student: str, files: Files) -> bool:
    """Whether the id only stood for these files, as an unmatched name or a group's number does."""
    origins = [s.origin for _, _, s in files.copies if s.student == student]
    return any(origin.unmatched or origin.needs_roster for origin in origins)
