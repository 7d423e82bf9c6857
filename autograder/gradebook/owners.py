"""Works out, from the imports and the mapping alone, who is in the class and whose each file is.

Nothing here is stored. So a corrected mapping row, a new roster or an undone import takes effect
by being a different input to `Owners`. The first of these that applies says who owns a file:

1. the mapping rows that cover it;
2. the roster that it was imported with, or a later one that it was imported with again;
3. any other roster that has the id in the file's name;
4. that id itself.
"""

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from autograder.gradebook.attempts import ImportedCopy, attempts_of
from autograder.gradebook.records import (
    BoundRow,
    Enrolment,
    Identity,
    Import,
    Record,
    StoredSubmission,
)
from autograder.model.submission import IdKind
from autograder.model.text import clipped, printable, some
from autograder.tables import IdIndex, loose_id

SHOWN_DIGITS = 8
_NO_PUBLIC_IDS = "0"


@dataclass(eq=False)
class Person:
    """A student under their present id, or a place in the list for files that have no owner."""

    student: str
    rows: dict[int, Enrolment] = field(default_factory=dict)
    """Their row in each roster that lists them, by the position of its import."""
    copies: list[ImportedCopy] = field(default_factory=list)

    @property
    def enrolment(self) -> Enrolment | None:
        return next(reversed(self.rows.values()), None)

    @property
    def public_ids(self) -> list[str]:
        return sorted({known for row in self.rows.values() for known in row.public_ids if known})

    def may_be_called(self, name: str) -> bool:
        """Whether this shares a word with their name. An id is no proof: many logins are `N/A`."""
        names = (name, self.enrolment.name if self.enrolment else "")
        first, second = (set(re.findall(r"\w+", text.casefold())) for text in names)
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
    def fingerprint(self) -> str:
        return self.last.fingerprint

    @property
    def unique_name(self) -> str:
        """A name such as `perceptron#3fa9c1d2`, for files whose own name others have had too."""
        return printable(f"{self.last.key}#{self.fingerprint[:SHOWN_DIGITS]}")

    @property
    def names(self) -> set[str]:
        """The keys and ids by which downloads have known these files."""
        known = ((s.key, *s.origin.keys, s.matching.written_id) for _, s in self.copies)
        return {plain_name(name) for names in known for name in names}


class Owners:
    """The class as these imports and mapping rows describe it. Undone imports are ignored."""

    def __init__(self, imports: Sequence[Import], rows: Sequence[BoundRow]) -> None:
        self._imports = imports
        self.people: dict[str, Person] = {}
        self.notes: list[str] = []
        self._on_roster: dict[int, dict[str, Person]] = {}
        """By the position of an import, the people on its roster under their ids there."""
        self._first_unmatched: dict[str, str] = {}
        """By name, the digest of the first unmatched files to have it."""
        found: dict[tuple[str, str], Files] = defaultdict(Files)
        for position, made in enumerate(imports):
            for submission in made.submissions:
                # Undone imports count here too, so that a name never comes to mean other files.
                if submission.origin.unmatched:
                    self._first_unmatched.setdefault(submission.key, submission.digest)
                if not made.undone_at:
                    found[submission.name_and_contents].copies.append(
                        ImportedCopy(position, submission)
                    )
            if made.roster and not made.undone_at:
                self._add_roster(position, made.roster)
        self._enrolled = list(self.people.values())
        self.files = _without_superseded(list(found.values()))
        for files in self.files:
            files.members = self._members(files)
        for row in rows:
            self._apply(row)
        self._follow_groups()
        for files in self.files:
            files.owners = self._owners(files)
            for person in files.owners:
                person.copies += self._copies_for(person, files)

    def record(self, person: Person, numbered: list[str]) -> Record:
        """Return a person's record. See `attempts_of` for `numbered`."""
        attempts = attempts_of(person.copies, self._imports, numbered)
        # A roster spells a name properly; a file name often does not.
        names = [s.name for _, s in sorted(person.copies, key=lambda seen: seen.position)]
        names += [row.name for row in person.rows.values()]
        name = next(filter(None, reversed(names)), "")
        roster_ids = ""
        if person.rows:
            roster_ids = ".".join(map(_checksum, person.public_ids)) or _NO_PUBLIC_IDS
        identity = Identity(roster_ids, attempts[-1].fingerprint if attempts else "")
        return Record(person.student, name, person.enrolment, attempts, identity)

    def named_in_row(self, student: str) -> list[Person]:
        """Return those whom a mapping row's `student` could mean. A present id comes first."""
        person = self.people.get(student)
        return [person] if person and person.rows else self._by_kind[IdKind.ANY].find(student)

    def present_ids(self, student: str, identity: Identity) -> list[str]:
        """Return the present id of whoever had this id once, or several if it was a group's.

        The list is empty if they are not in the class. For example, a decision that was entered
        for `ann`, before any roster, goes to `4821` once a roster gives that as her id.
        """
        listed = self.people.get(student)
        # Someone who was on a roster is found by their login, student number or e-mail address.
        checksums = set(identity.roster_ids.split(".")) - {"", _NO_PUBLIC_IDS}
        if listed and checksums.intersection(map(_checksum, listed.public_ids)):
            return [student]
        by_public_id = {p for checksum in checksums for p in self._by_checksum.find(checksum)}
        if len(by_public_id) == 1:
            return [by_public_id.pop().student]
        # An id that only stood for some files goes wherever those files have gone.
        named = [] if identity.roster_ids else self._by_former_id.get(student, [])
        files = next((f for f in named if identity.fingerprint in ("", f.fingerprint)), None)
        if files and _was_no_persons_id(student, files):
            return [person.student for person in files.owners]
        # Any other id is looked up in the class, and then on the rosters.
        if listed:
            return [student]
        alike = self.named_in_row(student) or self._by_present_id.find(student)
        if len(alike) == 1:
            return [alike[0].student]
        if files:
            return [person.student for person in files.owners]
        # The id may have been only in a mapping row, which staff have since made fit the roster.
        mapped = [] if identity.roster_ids else self._mapped.find(identity.fingerprint)
        return [mapped[0].student] if len(mapped) == 1 else []

    @cached_property
    def by_name(self) -> IdIndex[Files]:
        return IdIndex((name, files) for files in self.files for name in files.names)

    @cached_property
    def by_path(self) -> IdIndex[Files]:
        """Finds files by their whole path in a download, or by any one part of that."""
        paths = ((p, f) for f in self.files for _, s in f.copies for p in s.matching.paths)
        return IdIndex((plain_name(name), f) for p, f in paths for name in (p, *p.split("/")))

    @cached_property
    def _by_present_id(self) -> IdIndex[Person]:
        return IdIndex(self.people.items())

    def _add_roster(self, position: int, roster: Sequence[Enrolment]) -> None:
        """Give each row to the same person as in earlier rosters, or else to a new person."""
        changed = []
        for row in roster:
            person = self.people.get(row.student)
            if person and person.enrolment and person.enrolment.public_ids == row.public_ids:
                person.rows[position] = row
            else:
                changed.append(row)
        # Public ids come first, since Moodle numbers its participants afresh for each assignment.
        others = [person for person in self.people.values() if position not in person.rows]
        by_public_id = IdIndex((known, person) for person in others for known in person.public_ids)
        for row in list(changed):
            found = [person for known in row.public_ids for person in by_public_id.find(known)]
            if _take_row(
                position, row, [person for person in found if person.may_be_called(row.name)]
            ):
                changed.remove(row)
        # The rest are matched by the LMS's id, and exact spellings come before `042` for `42`.
        by_id = IdIndex((person.student, person) for person in others)
        people = list(self.people.values())
        for row in sorted(changed, key=lambda row: row.student not in self.people):
            if not _take_row(position, row, by_id.find(row.student)):
                people.append(Person(row.student, {position: row}))
        # Everyone takes their id from this roster. Whoever had that id before has to give way.
        present = {p.rows[position].student: p for p in people if position in p.rows}
        self._on_roster[position] = present
        for person in people:
            if position in person.rows:
                person.student = person.rows[position].student
            elif person.student in present:
                person.student += " (earlier roster)"
        self.people = {person.student: person for person in people}

    def _members(self, files: Files) -> list[Person]:
        """Return those whom rosters gave these files to, unless a later roster took that back."""
        members: dict[Person, int] = {}  # The value is the last import that matched them.
        for position, submission in files.copies:
            person = self._matched(position, submission)
            if person or submission.origin.unmatched:
                # This import decides afresh for everyone on its roster, as when a group changes.
                members = {
                    p: at for p, at in members.items() if at == position or position not in p.rows
                }
            if person:
                members[person] = position
        return list(members)

    def _matched(self, position: int, submission: StoredSubmission) -> Person | None:
        """Return the student whom the roster of that import matched with this submission."""
        if submission.origin.unmatched or position not in self._on_roster:
            return None
        return self._on_roster[position].get(submission.student)

    def _apply(self, row: BoundRow) -> None:
        """Attach a mapping row to the files that it covers, and to later ones of their name."""
        for files in self.by_name.find(row.name) if row.name else ():
            if row.fingerprints is None or files.fingerprint in row.fingerprints:
                files.rows.append(row)
            elif row.since is not None and files.copies[0].position >= row.since:
                files.passed_over_by = row

    def _follow_groups(self) -> None:
        """Let the rows for a group cover what another of its members hands in for it.

        Canvas names a group's files after the group and any one member: `teama_101` may be
        followed by `teama_102`.
        """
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
            return self._unmatched(files, cause, files.unique_name, files.unique_name)
        if members := files.members or self._members_under_same_key(files):
            return members
        found = self._by_kind[last.matching.kind].find(last.matching.written_id or last.student)
        if len(found) == 1:
            return found
        if last.why_unmatched:
            return self._unmatched(files, last.why_unmatched)
        if found:
            cause = f"The id {last.student} fits {some([person.student for person in found])}."
            return self._unmatched(files, cause, f"{last.student} (owner unknown)")
        position = files.copies[-1].position
        named = dict.fromkeys(s.student for p, s in files.copies if p == position)
        return list(map(self._listed_as, named))

    def _owners_by_rows(self, files: Files) -> list[Person]:
        had_roster = any(self._imports[position].roster for position, _ in files.copies)
        owners, refusals = [], []
        for row in files.rows:
            found = self.named_in_row(row.student)
            if len(found) == 1:
                owners += found
            elif not (found or had_roster):
                owners.append(self._listed_as(printable(row.student)))
            else:
                ids = some([person.student for person in found])
                fault = f"fits {ids}" if found else "is not on the roster"
                refusals.append(
                    f"{row.place}: the student {clipped(row.student, 40)!r} {fault}. Use their id "
                    "as grades.csv shows it."
                )
        if owners:
            # One student who has left holds up neither the class nor the rest of their group.
            self.notes += refusals
            return list(dict.fromkeys(owners))
        if files.last.origin.unmatched:
            return self._unmatched(files, refusals[0])
        is_a_students_id = any(person.student == files.last.key for person in files.members)
        listed_as = f"{files.last.key} (owner unknown)" if is_a_students_id else files.last.key
        return self._unmatched(files, refusals[0], listed_as)

    def _members_under_same_key(self, files: Files) -> list[Person]:
        """Return the owners of other work that the LMS filed under the same student or group."""
        matched = self._last_matched.get(_owner_key(files.last))
        if matched is None or files.last.origin.filed_by_hand:
            return []
        is_settled_later = matched.copies[-1].position > files.copies[-1].position
        if files.last.why_unmatched and not is_settled_later:
            return []
        return matched.members

    def _unmatched(
        self, files: Files, cause: str, listed_as: str = "", in_mapping: str = ""
    ) -> list[Person]:
        """Note why the files have no owner, and list them under a name of their own."""
        last = files.last
        if (
            last.name_may_be_anyones
            and self._first_unmatched.get(last.key, last.digest) != last.digest
        ):
            listed_as = in_mapping = files.unique_name
        files.name_for_mapping = in_mapping or _owner_key(last)
        # Where a whole class is unmatched, one wording lets the summary list it as one case.
        is_number = last.matching.provisional and files.name_for_mapping == last.student
        named = "this number" if is_number else files.name_for_mapping
        remedy = "" if files.rows else f" To say whose it is, put {named} in mapping.csv."
        files.why_unmatched = cause + remedy
        return [self._listed_as(printable(listed_as) or last.student)]

    def _listed_as(self, student: str) -> Person:
        return self.people.setdefault(student, Person(student))

    def _copies_for(self, person: Person, files: Files) -> Iterator[ImportedCopy]:
        """Yield each copy, with the time and the problem that it has as this person's work."""
        matched = [seen for seen in files.copies if self._matched(*seen) is person]
        positions = {position for position, _ in matched}
        for copy in [*matched, *(s for s in files.copies if s.position not in positions)]:
            position, seen = copy
            origin, row = seen.origin, person.rows.get(position)
            if files.why_unmatched:
                origin = replace(origin, unmatched=True)
                seen = replace(seen, problem=files.why_unmatched, origin=origin)
            elif origin.unmatched:
                is_a_bare_number = seen.matching.provisional and not (files.rows or person.rows)
                origin = replace(origin, unmatched=is_a_bare_number)
                seen = replace(seen, problem=seen.matching.problem_once_matched, origin=origin)
            # Moodle's times are in the roster, so work that is matched later gets its time here.
            if origin.timed_by_roster and row and position not in positions:
                time = row.submitted_at or seen.submitted_at
                seen = replace(seen, submitted_at=time, problem=seen.problem or row.problem)
            if files.rows and origin.unlisted_group:
                seen = replace(seen, origin=replace(origin, unlisted_group=False))
            yield copy if seen is copy.submission else ImportedCopy(position, seen)

    @cached_property
    def _by_kind(self) -> dict[IdKind, IdIndex[Person]]:
        own = [(person.student, person) for person in self._enrolled]
        public = [(known, person) for person in self._enrolled for known in person.public_ids]
        pairs = {IdKind.ANY: own + public, IdKind.LMS: own, IdKind.PUBLIC: public, IdKind.NONE: []}
        return {kind: IdIndex(pairs[kind]) for kind in IdKind}

    @cached_property
    def _last_matched(self) -> dict[str, Files]:
        matched = [f for f in self.files if f.members and not f.last.origin.filed_by_hand]
        matched.sort(key=lambda files: files.copies[-1].position)
        return {_owner_key(files.last): files for files in matched}

    @cached_property
    def _by_checksum(self) -> IdIndex[Person]:
        """Finds people by a checksum of a public id or, if they are on no roster, of their id."""
        people = self.people.values()
        return IdIndex((_checksum(i), p) for p in people for i in p.public_ids or [p.student])

    @cached_property
    def _by_former_id(self) -> dict[str, list[Files]]:
        """Finds files by any id under which the class list has shown them."""
        index = defaultdict(list)
        for files in self.files:
            listed_as = {submission.student for _, submission in files.copies}
            for name in {files.unique_name, files.last.key, *listed_as}:
                index[name].append(files)
        return index

    @cached_property
    def _mapped(self) -> IdIndex[Person]:
        """By fingerprint, the students on a roster whom a mapping row gives those files to."""
        pairs = ((f.fingerprint, person) for f in self.files if f.rows for person in f.owners)
        return IdIndex(pair for pair in pairs if pair[1].rows)


def plain_name(name: str) -> str:
    """Return a name in the form that is compared, whether it was typed or listed by macOS."""
    return unicodedata.normalize("NFKC", name)


def _take_row(position: int, row: Enrolment, found: Sequence[Person]) -> bool:
    """Give a roster's row to the one person who was found for it. Say whether there was one."""
    if len(set(found)) != 1 or position in found[0].rows:
        return False
    found[0].rows[position] = row
    return True


def _owner_key(submission: StoredSubmission) -> str:
    """Return the name that a download gives to all the attempts of this student or group."""
    return submission.matching.written_id if submission.matching.provisional else submission.key


def _checksum(public_id: str) -> str:
    return f"{zlib.crc32(loose_id(public_id).encode(errors='replace')):08x}"


def _was_no_persons_id(student: str, files: Files) -> bool:
    """Whether the id only stood for these files, as an unmatched name or a group's number does."""
    seen = [s.origin for _, s in files.copies if s.student == student]
    return any(origin.unmatched or origin.needs_roster for origin in seen)


def _without_superseded(found: list[Files]) -> list[Files]:
    """Leave out an unmatched file once a later import has matched it under another name.

    Canvas's `team_2_1_990017_a.py` may be user 2's or user 1's, until a roster has only one.
    """
    settled = {key for files in found for key in files.last.origin.keys[2:]}
    return [f for f in found if not (f.last.origin.unmatched and f.last.key in settled)]
