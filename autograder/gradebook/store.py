"""The gradebook in memory. Every change is written through to its file."""

import getpass
import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import TypeVar

from autograder.gradebook.attempts import Attempt, attempts_of
from autograder.gradebook.database import Database, StoredTable, dump, load
from autograder.gradebook.owners import Owners, Person
from autograder.gradebook.records import (
    ABOUT_FILES,
    Decision,
    Enrolment,
    Field,
    Identity,
    Import,
    MappingRow,
    Reported,
    Settings,
    StoredSubmission,
    Summary,
    summary_of,
)
from autograder.model.assignment import Assignment
from autograder.model.marking import Marking
from autograder.model.standing import Standing

T = TypeVar("T")

# These kinds of entry are large, so they are compressed, and fetched only when they are needed.
FILE, _MARKING = "file", "marking"


@dataclass(frozen=True)
class _StoredImport:
    """An import on disk. Each download mostly repeats the last, so only what is new is stored."""

    news: Import
    """The import, cut down to the submissions and roster rows that no earlier one had."""
    submissions: tuple[int, ...]
    """All its submissions, as indexes into `Gradebook._imported_so_far`. So is `roster`."""
    roster: tuple[int, ...]


class Gradebook:
    """All that is known of one class's work on one assignment. Nothing is kept until `commit`."""

    def __init__(self, database: Database, assignment: Assignment, checks: str) -> None:
        self.assignment = assignment
        self.checks = checks
        """The digest of the present checks. A marking made with other checks does not count."""
        self.database = database
        self._imports = StoredTable(database, "import", _StoredImport)
        self._mapping = StoredTable(database, "mapping", tuple[MappingRow, ...])
        self._settings = StoredTable(database, "settings", Settings)
        self.settings = deepcopy(self._settings.get("", Settings()))
        self.log = StoredTable(database, "decision", Decision)
        """Every decision, by its number. Add to it with `decide`."""
        self.numbers = StoredTable(database, "attempt numbers", tuple[str, ...])
        """By student, the fingerprint of their attempt 1, then that of attempt 2, and so on."""
        self.summaries = StoredTable(database, "summary", Summary)
        self.reported = StoredTable(database, "reported", Reported)

    def commit(self) -> None:
        self._settings.put("", self.settings)
        self.database.commit()

    # Imports and the mapping, and the students that follow from them

    @cached_property
    def imports(self) -> list[Import]:
        """Every import, undone ones too, the oldest first."""
        submissions, rows = self._imported_so_far()
        imports = []
        for position in range(len(self._imports)):
            stored = self._imports[str(position)]
            held = tuple(submissions[index] for index in stored.submissions)
            roster = tuple(rows[index] for index in stored.roster) or None
            imports.append(replace(stored.news, submissions=held, roster=roster))
        return imports

    @property
    def live_imports(self) -> list[Import]:
        """The imports that have not been undone."""
        return [imported for imported in self.imports if not imported.undone_at]

    def append_import(self, imported: Import) -> None:
        known_submissions, known_rows = self._imported_so_far()
        submissions, held = _without_known(imported.submissions, known_submissions)
        rows, roster = _without_known(imported.roster or (), known_rows)
        news = replace(imported, submissions=submissions, roster=rows)
        self._imports.put(str(len(self._imports)), _StoredImport(news, held, roster))
        self._clear_cached()

    def mark_undone(self, imported: Import) -> None:
        for position, stored in self._imports.items():
            if stored.news.number == imported.number:
                undone = replace(stored.news, undone_at=now())
                self._imports.put(position, replace(stored, news=undone))
        self._clear_cached()

    def clear_imports(self) -> None:
        self._imports.remove(self._imports)
        self.numbers.remove(self.numbers)
        self._clear_cached()

    @property
    def mapping(self) -> tuple[MappingRow, ...]:
        return self._mapping.get("", ())

    def save_mapping(self, rows: Iterable[MappingRow]) -> None:
        self._mapping.put("", tuple(rows))
        self._clear_cached()

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.imports, self.mapping)

    @cached_property
    def records(self) -> dict[str, "Record"]:
        """Everyone who has work or has been on a roster, by their present id."""
        return {student: Record(self, person) for student, person in self.owners.people.items()}

    def record(self, student: str) -> "Record":
        """Return the record for any id, even one that has only decisions so far."""
        return self.records.get(student) or Record(self, Person(student))

    def _imported_so_far(self) -> tuple[list[StoredSubmission], list[Enrolment]]:
        """Return every submission and every roster row, in the order that they first came."""
        news = [self._imports[str(position)].news for position in range(len(self._imports))]
        submissions = [submission for imported in news for submission in imported.submissions]
        return submissions, [row for imported in news for row in imported.roster or ()]

    def _clear_cached(self) -> None:
        for name in ("imports", "owners", "records", "decisions"):
            vars(self).pop(name, None)

    # Decisions

    @cached_property
    def decisions(self) -> dict[str, list[Decision]]:
        """By each student's present id, all that staff have decided, the oldest first."""
        decisions: dict[str, list[Decision]] = {}
        for decision in sorted(self.log.values(), key=lambda decision: decision.number):
            if decision.field is not Field.OWNER:
                for student in self.owners.present_ids(decision.student, decision.identity):
                    decisions.setdefault(student, []).append(decision)
        return decisions

    @property
    def version(self) -> str:
        """The last decision's number and stamp. A sheet carries it, to show what its editor saw."""
        last = self.log.get(str(len(self.log)))
        return f"{last.number}.{last.stamp}" if last else "0"

    def decisions_seen(self, version: str) -> int | None:
        """Return how many decisions there were at `version`, or None for another gradebook's."""
        number, _, stamp = version.partition(".")
        if decision := self.log.get(number):
            return decision.number if decision.stamp == stamp else None
        return 0 if version == "0" else None

    def decide(self, decision: Decision) -> None:
        """Log a decision, with who made it and when. `decision.student` must be a present id."""
        number, stamp = len(self.log) + 1, os.urandom(4).hex()
        decision = replace(decision, number=number, stamp=stamp, by=user_name(), at=now())
        if decision.field is not Field.OWNER:
            student = decision.student
            if student in self.records:
                decision = replace(decision, identity=self.records[student].identity)
            earlier = self.decisions.setdefault(student, [])
            other_ids = {old.student for old in earlier} - {student}
            decision = replace(decision, other_ids=tuple(sorted(other_ids)))
            earlier.append(decision)
        self.log.put(str(number), decision)

    # Files and markings

    def save_files(self, files: Mapping[str, bytes]) -> str:
        """Keep an attempt's files, and return the digest that fetches them."""
        whole = hashlib.sha256()
        for name in sorted(files):
            whole.update(hashlib.sha256(json.dumps(name).encode()).digest())
            whole.update(hashlib.sha256(files[name]).digest())
        digest = whole.hexdigest()
        if not self.database.entries(FILE, digest):
            for name, content in files.items():
                self.database.put(FILE, digest + json.dumps(name), zlib.compress(content, 1))
        return digest

    def files(self, digest: str) -> dict[str, bytes]:
        stored = self.database.entries(FILE, digest).items() if digest else ()
        return {json.loads(key[len(digest) :]): zlib.decompress(data) for key, data in stored}

    def outdate_markings(self) -> None:
        """Have all work marked again. Summaries stay, since they link staff's marks to answers."""
        for key, summary in self.summaries.items():
            self.summaries.put(key, replace(summary, marked_with=""))

    def marking_of(self, standing: Standing) -> Marking | None:
        if not standing.revision:
            return None
        record = self.record(standing.student)
        key = record.marking_key(record.fingerprint_of(standing.attempt))
        return load(Marking, zlib.decompress(self.database.entries(_MARKING, key)[key]))


class Record:
    """One student's attempts, decisions and markings. Files with no owner have a record too."""

    def __init__(self, book: Gradebook, person: Person) -> None:
        self.book, self.person = book, person
        self.student, self.enrolment = person.student, person.enrolment
        self.fault = ""
        """What went wrong with the grader, if it failed on their work in this run."""
        filed_under = (copy.submission.student for copy in person.copies)
        former = (student for student in filed_under if student not in book.owners.people)
        self.ids = list(dict.fromkeys([self.student, *former]))
        """Their present id, and then any former ids under which their work came in."""
        numbered = self._numbered_so_far()
        self.attempts = attempts_of(person.copies, numbered)
        if numbered:
            book.numbers.put(self.student, tuple(numbered))

    @property
    def identity(self) -> Identity:
        newest = self.attempts[-1].fingerprint if self.attempts else ""
        return Identity(self.person.roster_ids, newest)

    @property
    def is_unmatched(self) -> bool:
        """Whether this record is for work that has no owner, and not for a student."""
        if self.enrolment or not self.attempts:
            return False
        return all(attempt.origin.unmatched and attempt.problem for attempt in self.attempts)

    @property
    def is_on_no_roster(self) -> bool:
        """Whether the work was graded without a roster, and the rosters so far lack its name.

        The work keeps its mark, since it may be another section's. It may also be a listed
        student's, so runs warn until staff give it an owner, or excuse it after the first roster.
        """
        if self.enrolment or self.is_unmatched:
            return False
        roster_times = [imported.at for imported in self.book.live_imports if imported.roster]
        if roster_times and self.is_excused:
            excused_at = self.history(Field.EXCUSED)[-1].at
            return excused_at is None or excused_at < roster_times[0]
        return bool(roster_times)

    def fingerprint_of(self, number: int) -> str:
        """Return the fingerprint of the attempt with this number. It is empty if there is none."""
        return next((a.fingerprint for a in self.attempts if a.number == number), "")

    def _numbered_so_far(self) -> list[str]:
        """Return the fingerprints of the attempts that have a number, under any of their ids."""
        theirs = {copy.submission.fingerprint for copy in self.person.copies}
        for student in self.ids:
            # A stored label is a fingerprint, perhaps followed by a space and the attempt's time.
            numbered = [label.partition(" ")[0] for label in self.book.numbers.get(student, ())]
            if numbered and (student == self.student or theirs.intersection(numbered)):
                return numbered
        return []

    # Decisions

    @property
    def decisions(self) -> list[Decision]:
        return self.book.decisions.get(self.student, [])

    def history(self, field: Field, fingerprint: str = "", question: str = "") -> list[Decision]:
        """Return the decisions that one of the student's cells has held, the oldest first."""
        in_cell = [d for d in self.decisions if d.field is field and d.question == question]
        if not in_cell or field not in ABOUT_FILES:
            return in_cell
        # A mark for an answer also holds for other attempts with the same answer.
        answer = self.answer(fingerprint, question)
        if answer is not None:
            return [d for d in in_cell if self.answer(d.files, question) == answer]
        return [decision for decision in in_cell if decision.files == fingerprint]

    def in_force(self, field: Field, fingerprint: str = "", question: str = "") -> Decision | None:
        """Return the decision that a cell holds now, or None if the cell is empty."""
        if self.student not in self.book.decisions:
            return None
        history = self.history(field, fingerprint, question)
        return history[-1] if history and history[-1].fills_cell else None

    def value(self, field: Field, fingerprint: str = "", question: str = "") -> str:
        """Return the text that a cell holds now, or "" if it is empty or has a conflict."""
        decision = self.in_force(field, fingerprint, question)
        return decision.value if decision and not decision.conflicts else ""

    def all_in_force(self) -> list[Decision]:
        """Return the decision in each of their cells, for any of their attempts."""
        last = {(d.field, d.question, d.files): d for d in self.decisions}
        return [decision for decision in last.values() if decision.fills_cell]

    @property
    def is_excused(self) -> bool:
        """Whether adjustments.csv excuses the student. A roster's excusal is not included."""
        if self.value(Field.EXCUSED) != "yes":
            return False
        return not self.is_doubtful_excusal(self.history(Field.EXCUSED)[-1])

    def is_doubtful_excusal(self, excusal: Decision) -> bool:
        """Whether the excusal may not be meant for this record, because an owner has changed.

        `excused` either excuses a student, or sets aside a file that has no owner. We ask again if
        that file has since got an owner, or if that student's work no longer matches the roster.
        """
        if excusal.sets_aside:
            return bool(self.enrolment) or self.student != excusal.student
        return excusal.field is Field.EXCUSED and excusal.value == "yes" and self.is_unmatched

    # Markings

    def summary(self, fingerprint: str) -> Summary | None:
        """Return the summary of the last marking of these files, whichever checks it used."""
        return self.book.summaries.get(self.marking_key(fingerprint))

    def current_summary(self, attempt: Attempt) -> Summary | None:
        """Return the attempt's summary, or None if the attempt has to be marked (again)."""
        summary = self.summary(attempt.fingerprint)
        if summary is None or summary.marked_with == self._marked_with(attempt):
            return summary
        # If work got a mark before staff confirmed it as this assignment's, that mark still holds.
        unconfirmed = self._marked_with(replace(attempt, confirmed=False))
        return summary if summary.tasks and summary.marked_with == unconfirmed else None

    def answer(self, fingerprint: str, question: str) -> str | None:
        """Return the answer's words plus a digest of its pictures, or None if it was not found."""
        summary = self.summary(fingerprint)
        if summary is None or question not in summary.answers:
            return None
        return " ".join(summary.answers[question].split()) + summary.pictures.get(question, "")

    def save_marking(self, attempt: Attempt, marking: Marking) -> None:
        """Store and commit a marking. A fault of the grader leaves the last marking in place."""
        if marking.grader_fault:
            self.fault = marking.problem
            return
        key, content = f"{self.student} {attempt.fingerprint}.", dump(Marking, marking)
        revision = hashlib.sha256(content).hexdigest()[:32]
        self.book.summaries.put(key, summary_of(marking, self._marked_with(attempt), revision))
        self.book.database.put(_MARKING, key, zlib.compress(content, 1))
        self.book.database.commit()

    def marking_key(self, fingerprint: str) -> str:
        """Return the key of the files' marking, which may be under a former id. Empty if none."""
        keys = (f"{student} {fingerprint}." for student in self.ids)
        return next((key for key in keys if key in self.book.summaries), "")

    def _marked_with(self, attempt: Attempt) -> str:
        """Return all that a marking depends on, apart from the attempt's files."""
        file = self.value(Field.FILE, attempt.fingerprint)
        return f"{self.book.checks} {attempt.confirmed:d} {file}"


def now() -> datetime:
    return datetime.now(UTC)


@cache
def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user with no name.
        return ""


def _without_known(items: Sequence[T], known: Sequence[T]) -> tuple[tuple[T, ...], tuple[int, ...]]:
    """Return the items that are not in `known`, and each item's index in `known + new items`."""
    index = {item: position for position, item in enumerate(known)}
    places = tuple(index.setdefault(item, len(index)) for item in items)
    return tuple(index)[len(known) :], places
