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

from autograder.gradebook import records
from autograder.gradebook.attempts import Attempt, attempts_of
from autograder.gradebook.database import Database, Table, dump, load
from autograder.gradebook.owners import Owners, Person
from autograder.gradebook.records import BoundRow, Decision, Field, Import, Reported, Summary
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
    """The import, with only the submissions and roster rows that no earlier one had."""
    submissions: tuple[int, ...]
    """The index of each of its submissions, among the new ones of all imports."""
    roster: tuple[int, ...]


class Gradebook:
    """All that is known of one class's work on one assignment. Nothing is kept until `commit`."""

    def __init__(self, database: Database, assignment: Assignment, checks: str) -> None:
        self.assignment = assignment
        self.checks = checks
        """The digest of the present checks. A marking that was made with others does not count."""
        self._database = database
        self._imports = Table(database, "import", _StoredImport)
        self._mapping = Table(database, "mapping", tuple[BoundRow, ...])
        self._settings = Table(database, "settings", records.Settings)
        self.settings = deepcopy(self._settings.get("", records.Settings()))
        self.log = Table(database, "decision", Decision)
        """Every decision, by its number. Add to it with `decide`."""
        self.numbers = Table(database, "attempt numbers", tuple[str, ...])
        """By student, the fingerprint of their attempt 1, then that of attempt 2, and so on."""
        self.summaries = Table(database, "summary", Summary)
        self.reported = Table(database, "reported", Reported)
        self.faults: dict[str, str] = {}
        """By student, what went wrong with the grader when this run tried their work."""

    def commit(self) -> None:
        self._settings.put("", self.settings)
        self._database.commit()

    # Imports and the mapping, and the people that follow from them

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
        return [made for made in self.imports if not made.undone_at]

    def append_import(self, made: Import) -> None:
        known_submissions, known_rows = self._imported_so_far()
        submissions, held = _without_known(made.submissions, known_submissions)
        rows, roster = _without_known(made.roster or (), known_rows)
        news = replace(made, submissions=submissions, roster=rows)
        self._imports.put(str(len(self._imports)), _StoredImport(news, held, roster))
        self._work_out_again()

    def mark_undone(self, made: Import) -> None:
        for position, stored in self._imports.items():
            if stored.news.number == made.number:
                undone = replace(stored.news, undone_at=now())
                self._imports.put(position, replace(stored, news=undone))
        self._work_out_again()

    def clear_imports(self) -> None:
        self._imports.remove(self._imports)
        self.numbers.remove(self.numbers)
        self._work_out_again()

    @property
    def mapping(self) -> tuple[BoundRow, ...]:
        return self._mapping.get("", ())

    def save_mapping(self, rows: Iterable[BoundRow]) -> None:
        self._mapping.put("", tuple(rows))
        self._work_out_again()

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.imports, self.mapping)

    @cached_property
    def people(self) -> dict[str, Person]:
        """Everyone who has work or has been on a roster, with their attempts, by present id."""
        for student, person in self.owners.people.items():
            stored = next(filter(None, map(self.numbers.get, self.ids_of(student))), ())
            # A stored fingerprint may have the attempt's time after it.
            numbered = [label.partition(" ")[0] for label in stored]
            person.attempts = attempts_of(person.copies, numbered)
            if numbered:
                self.numbers.put(student, tuple(numbered))
        return self.owners.people

    def person(self, student: str) -> Person:
        return self.people.get(student) or Person(student)

    def ids_of(self, student: str) -> list[str]:
        """Return a present id, and then any former ids under which that student's work came in."""
        people = self.owners.people
        copies = people[student].copies if student in people else []
        return [student, *(s.student for _, _, s in copies if s.student not in people)]

    def _imported_so_far(self) -> tuple[list[records.StoredSubmission], list[records.Enrolment]]:
        """Return every submission and every roster row, in the order that they first came."""
        news = [self._imports[str(position)].news for position in range(len(self._imports))]
        submissions = [submission for made in news for submission in made.submissions]
        return submissions, [row for made in news for row in made.roster or ()]

    def _work_out_again(self) -> None:
        """Forget each cached property, because the imports or the mapping have changed."""
        for name in ("imports", "owners", "people", "decisions"):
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
        """Names the decisions so far. A sheet carries it, to show what its editor has seen."""
        last = self.log.get(str(len(self.log)))
        return f"{last.number}.{last.stamp}" if last else "0"

    def decisions_seen(self, version: str) -> int | None:
        """Return how many decisions there were at `version`, or None if it is another book's."""
        number, _, stamp = version.partition(".")
        if decision := self.log.get(number):
            return decision.number if decision.stamp == stamp else None
        return 0 if version == "0" else None

    def decide(self, decision: Decision) -> None:
        """Add a decision about the student who has that id now."""
        student, number = decision.student, len(self.log) + 1
        decision = replace(
            decision, number=number, stamp=os.urandom(4).hex(), by=user_name(), at=now()
        )
        if decision.field is not Field.OWNER:
            identity = (
                self.people[student].identity if student in self.people else decision.identity
            )
            earlier = self.decisions.setdefault(student, [])
            other_ids = tuple(sorted({made.student for made in earlier} - {student}))
            decision = replace(decision, identity=identity, other_ids=other_ids)
            earlier.append(decision)
        self.log.put(str(number), decision)

    def history(
        self, student: str, field: Field, files: str = "", question: str = ""
    ) -> list[Decision]:
        """Return all that a cell has held, the oldest first. `files` is a fingerprint."""

        def bears_on_files(decision: Decision) -> bool:
            """A mark for an answer also holds for other files with the same answer."""
            if field not in records.ABOUT_FILES or decision.files == files:
                return True
            marked = self.answer(student, decision.files, question)
            return marked is not None and marked == self.answer(student, files, question)

        made = self.decisions.get(student, ())
        return [d for d in made if (d.field, d.question) == (field, question) and bears_on_files(d)]

    def in_force(
        self, student: str, field: Field, files: str = "", question: str = ""
    ) -> Decision | None:
        """Return the decision that a cell holds now, or None if the cell is empty."""
        history = self.history(student, field, files, question)
        return history[-1] if history and history[-1].fills_cell else None

    def value(self, student: str, field: Field, files: str = "", question: str = "") -> str:
        """Return what a cell holds now. That is nothing while its editors disagree."""
        decision = self.in_force(student, field, files, question)
        return decision.value if decision and not decision.conflicts else ""

    def all_in_force(self, student: str) -> list[Decision]:
        """Return the decision in each of a student's cells, for any of their attempts."""
        last = {(d.field, d.question, d.files): d for d in self.decisions.get(student, ())}
        return [decision for decision in last.values() if decision.fills_cell]

    def is_excused(self, student: str) -> bool:
        """Whether staff have excused the student here, whatever a roster says."""
        if self.value(student, Field.EXCUSED) != "yes":
            return False
        return not self.is_doubtful_excusal(student, self.history(student, Field.EXCUSED)[-1])

    def is_doubtful_excusal(self, student: str, excusal: Decision) -> bool:
        """Whether the excusal may not be meant for this student, because an owner has changed.

        `excused` either excuses a student, or sets aside a file that has no owner. We ask again if
        that file has since got an owner, or if that student's work no longer matches the roster.
        """
        person = self.person(student)
        if excusal.sets_aside:
            return bool(person.enrolment) or student != excusal.student
        return excusal.field is Field.EXCUSED and excusal.value == "yes" and person.is_unmatched

    # Files and markings

    def save_files(self, files: Mapping[str, bytes]) -> str:
        """Keep an attempt's files, and return the digest that fetches them."""
        whole = hashlib.sha256()
        for name in sorted(files):
            whole.update(hashlib.sha256(json.dumps(name).encode()).digest())
            whole.update(hashlib.sha256(files[name]).digest())
        digest = whole.hexdigest()
        if not self._database.entries(FILE, digest):
            for name, content in files.items():
                self._database.put(FILE, digest + json.dumps(name), zlib.compress(content, 1))
        return digest

    def files(self, digest: str) -> dict[str, bytes]:
        stored = self._database.entries(FILE, digest).items() if digest else ()
        return {json.loads(key[len(digest) :]): zlib.decompress(data) for key, data in stored}

    def summary(self, student: str, files: str) -> Summary | None:
        """Return the summary of the last marking of these files, whichever checks it used."""
        return self.summaries.get(self._marking_key(student, files))

    def current_summary(self, student: str, attempt: Attempt) -> Summary | None:
        """Return that summary, unless the checks or staff's choices about the files changed."""
        summary = self.summary(student, attempt.fingerprint)
        if summary is None or summary.marked_with == self._marked_with(student, attempt):
            return summary
        # Confirming that work is this assignment's changes nothing if it got a mark without that.
        unconfirmed = self._marked_with(student, replace(attempt, confirmed=False))
        return summary if summary.tasks and summary.marked_with == unconfirmed else None

    def answer(self, student: str, files: str, question: str) -> str | None:
        """Return an answer's words and pictures, however its lines wrap. None if it is unknown."""
        summary = self.summary(student, files)
        if summary is None or question not in summary.answers:
            return None
        return " ".join(summary.answers[question].split()) + summary.pictures.get(question, "")

    def save_marking(self, student: str, attempt: Attempt, marking: Marking) -> None:
        """Keep a marking at once. A fault of the grader leaves the last marking in place."""
        if marking.grader_fault:
            self.faults[student] = marking.problem
            return
        key, content = f"{student} {attempt.fingerprint}.", dump(Marking, marking)
        revision = hashlib.sha256(content).hexdigest()[:32]
        summary = records.summary_of(marking, self._marked_with(student, attempt), revision)
        self.summaries.put(key, summary)
        self._database.put(_MARKING, key, zlib.compress(content, 1))
        self._database.commit()

    def outdate_markings(self) -> None:
        """Make every marking count as made with other checks. Written answers stay comparable."""
        for key, summary in self.summaries.items():
            self.summaries.put(key, replace(summary, marked_with=""))

    def marking_of(self, standing: Standing) -> Marking | None:
        if not standing.revision:
            return None
        files = self.person(standing.student).fingerprint_of(standing.attempt)
        key = self._marking_key(standing.student, files)
        return load(Marking, zlib.decompress(self._database.entries(_MARKING, key)[key]))

    def _marking_key(self, student: str, files: str) -> str:
        """Return the key of the files' marking, which may be under a former id. Empty if none."""
        keys = (f"{known} {files}." for known in self.ids_of(student))
        return next((key for key in keys if key in self.summaries), "")

    def _marked_with(self, student: str, attempt: Attempt) -> str:
        file = self.value(student, Field.FILE, attempt.fingerprint)
        return f"{self.checks} {attempt.confirmed:d} {file}"


def now() -> datetime:
    return datetime.now(UTC)


@cache
def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user with no name.
        return ""


def _without_known(items: Sequence[T], known: Sequence[T]) -> tuple[tuple[T, ...], tuple[int, ...]]:
    """Return the items that are not known yet, and each item's index once those are appended."""
    index = {item: position for position, item in enumerate(known)}
    places = tuple(index.setdefault(item, len(index)) for item in items)
    return tuple(index)[len(known) :], places
