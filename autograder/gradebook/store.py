"""The gradebook in memory. Every change is written through to its file."""

import getpass
import hashlib
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import TypeVar

from autograder.gradebook.attempts import attempt_label
from autograder.gradebook.database import Database, StoredDict, dump, load
from autograder.gradebook.owners import Owners, Person
from autograder.gradebook.records import (
    ABOUT_AN_ANSWER,
    ABOUT_FILES,
    BoundRow,
    Decision,
    Enrolment,
    Field,
    Import,
    Record,
    Reported,
    Settings,
    StoredSubmission,
    Summary,
    summary_of,
    words_of,
)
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
    """All that is known of one class's work on one assignment. Nothing is kept until `commit`.

    `owners`, `records` and `decisions` are worked out when first used, and again after the
    imports or the mapping have changed.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.commit = database.commit
        stored: dict[str, dict[str, bytes]] = defaultdict(dict)
        for kind, key, content in database.entries():
            if kind not in (FILE, _MARKING):
                stored[kind][key] = content

        def table(kind: str, shape: type[T]) -> StoredDict[T]:
            return StoredDict(database, kind, shape, stored[kind])

        self._imports = table("import", _StoredImport)
        self._mapping = table("mapping", tuple[BoundRow, ...])
        self._settings = table("settings", Settings)
        self._summaries = table("summary", Summary)
        self.log = table("decision", Decision)
        """Every decision, by its number. Add to it with `decide`."""
        self.numbers = table("attempt numbers", tuple[str, ...])
        """By student, the label of their attempt 1, then that of attempt 2, and so on."""
        self.faults = table("fault", str)
        """By student, what went wrong with the grader the last time that it tried their work."""
        self.reported = table("reported", Reported)

    @property
    def settings(self) -> Settings:
        return self._settings.get("") or Settings()

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings[""] = settings

    @cached_property
    def imports(self) -> list[Import]:
        """Every import, undone ones too, the oldest first."""
        imports: list[Import] = []
        submissions: list[StoredSubmission] = []
        rows: list[Enrolment] = []
        for position in range(len(self._imports)):
            stored = self._imports[str(position)]
            submissions += stored.news.submissions
            rows += stored.news.roster or ()
            held = tuple(submissions[index] for index in stored.submissions)
            roster = tuple(rows[index] for index in stored.roster) or None
            imports.append(replace(stored.news, submissions=held, roster=roster))
        return imports

    @property
    def live_imports(self) -> list[Import]:
        return [made for made in self.imports if not made.undone_at]

    def append_import(self, made: Import) -> None:
        earlier = [self._imports[str(position)].news for position in range(len(self._imports))]
        submissions, held = _without_known(
            made.submissions, [s for m in earlier for s in m.submissions]
        )
        rows, roster = _without_known(
            made.roster or (), [row for m in earlier for row in m.roster or ()]
        )
        news = replace(made, submissions=submissions, roster=rows)
        self._imports[str(len(earlier))] = _StoredImport(news, held, roster)
        self._work_out_again()

    def mark_undone(self, position: int) -> None:
        stored = self._imports[str(position)]
        self._imports[str(position)] = replace(stored, news=replace(stored.news, undone_at=now()))
        self._work_out_again()

    def clear_imports(self) -> None:
        self._imports.clear()
        self.numbers.clear()
        self._work_out_again()

    @property
    def mapping(self) -> tuple[BoundRow, ...]:
        return self._mapping.get("", ())

    @mapping.setter
    def mapping(self, rows: tuple[BoundRow, ...]) -> None:
        if rows != self.mapping:
            self._mapping[""] = rows
            self._work_out_again()

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.imports, self.mapping)

    @cached_property
    def decisions(self) -> dict[str, list[Decision]]:
        """By each student's present id, all that staff have decided, the oldest first."""
        decisions: dict[str, list[Decision]] = {}
        for number in range(1, len(self.log) + 1):
            decision = self.log[str(number)]
            if decision.field is not Field.OWNER:
                present = self.owners.present_ids(decision.student, decision.identity)
                for student in present or [decision.student]:
                    decisions.setdefault(student, []).append(decision)
        return decisions

    @cached_property
    def records(self) -> dict[str, Record]:
        """Everyone who has work or has been on a roster, by student. See also `leavers`."""
        records = {}
        for student, person in self.owners.people.items():
            numbered = list(self.numbers.get(student) or self._former_numbers(person))
            records[student] = self.owners.record(person, numbered)
            if numbered:
                self.numbers[student] = tuple(numbered)
        self._pass_on_markings(records)
        return records

    def record(self, student: str) -> Record:
        return self.records.get(student) or Record(student)

    def leavers(self) -> set[str]:
        """Return those with no work and no decision whom a later roster of the whole class lacks.

        A roster that lacks anyone who has work may be of one section only.
        """
        enrolled = [person for person in self.owners.people.values() if person.rows]
        with_work = [p for p in enrolled if p.copies and not self.is_excused(p.student)]
        of_whole_class = {position for person in enrolled for position in person.rows}
        for listed_in in {tuple(person.rows) for person in with_work}:
            of_whole_class -= {p for p in of_whole_class if p > listed_in[0] and p not in listed_in}
        return {
            person.student
            for person in enrolled
            if not person.copies and max(person.rows) < max(of_whole_class)
            if not self.all_in_force(person.student)
        }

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
            record = self.record(student)
            identity = record.identity if record.listed else decision.identity
            earlier = self.decisions.setdefault(student, [])
            other_ids = tuple(sorted({made.student for made in earlier} - {student}))
            decision = replace(decision, identity=identity, other_ids=other_ids)
            earlier.append(decision)
        self.log[str(number)] = decision

    def history(
        self,
        student: str,
        field: Field,
        files: str = "",
        question: str = "",
        among: Sequence[Decision] | None = None,
    ) -> list[Decision]:
        """Return all that a cell has held, the oldest first. `files` is an attempt's fingerprint.

        With `among`, look through those decisions in place of the student's own.
        """

        def bears_on_files(decision: Decision) -> bool:
            """A mark for an answer also holds for other files with the same answer."""
            if field not in ABOUT_FILES or decision.files == files:
                return True
            if field not in ABOUT_AN_ANSWER:
                return False
            marked = self.answer(student, decision.files, question)
            return marked is not None and marked == self.answer(student, files, question)

        made = self.decisions.get(student, ()) if among is None else among
        return [
            d for d in made if d.field is field and d.question == question and bears_on_files(d)
        ]

    def in_force(
        self, student: str, field: Field, files: str = "", question: str = ""
    ) -> Decision | None:
        """Return the decision that a cell holds now, or None if the cell is empty."""
        if student not in self.decisions:
            return None
        history = self.history(student, field, files, question)
        return history[-1] if history and history[-1].fills_cell else None

    def value(self, student: str, field: Field, files: str = "", question: str = "") -> str:
        """Return what a cell holds now. That is nothing while its editors disagree."""
        decision = self.in_force(student, field, files, question)
        return decision.value if decision and not decision.conflicts else ""

    def is_excused(self, student: str) -> bool:
        """Whether staff have excused the student here, whatever a roster says."""
        if self.value(student, Field.EXCUSED) != "yes":
            return False
        return not self.record(student).is_doubtful_excusal(
            self.history(student, Field.EXCUSED)[-1]
        )

    def all_in_force(self, student: str) -> list[Decision]:
        """Return the decision in each of a student's cells, for any of their attempts."""
        last = {(d.field, d.question, d.files): d for d in self.decisions.get(student, ())}
        return [
            decision
            for decision in last.values()
            if decision is self.in_force(student, decision.field, decision.files, decision.question)
        ]

    def answer(self, student: str, files: str, question: str) -> str | None:
        """Return an answer in the form that is compared, or None if it is not known."""
        summary = self.summary(student, files)
        if summary is None or question not in summary.answers:
            return None
        return words_of(summary.answers[question]) + summary.pictures.get(question, "")

    def save_files(self, files: Mapping[str, bytes]) -> str:
        """Keep an attempt's files, and return the digest that fetches them."""
        parts = [
            part for name in sorted(files) for part in (json.dumps(name).encode(), files[name])
        ]
        digest = hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()
        if not self._database.has_any(FILE, digest):
            for name, content in files.items():
                self._database.put(FILE, digest + json.dumps(name), zlib.compress(content, 1))
        return digest

    def files(self, digest: str) -> dict[str, bytes]:
        stored = self._database.starting_with(FILE, digest) if digest else ()
        return {json.loads(key[len(digest) :]): zlib.decompress(data) for key, data in stored}

    def summary(self, student: str, files: str) -> Summary | None:
        """Return the summary of the last marking of these files, whichever checks it used."""
        return self._summaries.get(_key(student, files))

    def save_summary(self, student: str, files: str, summary: Summary) -> None:
        self._summaries[_key(student, files)] = summary

    def save_marking(self, student: str, files: str, marked_with: str, marking: Marking) -> None:
        """Keep a marking. A fault of the grader is noted, and leaves the last marking in place."""
        if marking.grader_fault:
            self.faults[student] = marking.problem
            return
        self.faults.pop(student, None)
        content = dump(Marking, marking)
        revision = hashlib.sha256(content).hexdigest()[:32]
        self.save_summary(student, files, summary_of(marking, marked_with, revision))
        self._database.put(_MARKING, _key(student, files), zlib.compress(content, 1))

    def outdate_markings(self) -> None:
        """Make every marking count as made with other checks. Written answers stay comparable."""
        for key, summary in self._summaries.items():
            self._summaries[key] = replace(summary, marked_with="")

    def marking_of(self, standing: Standing) -> Marking | None:
        attempt = self.record(standing.student).attempt(standing.attempt)
        if not (standing.revision and attempt):
            return None
        key = _key(standing.student, attempt.fingerprint)
        ((_, content),) = self._database.starting_with(_MARKING, key)
        return load(Marking, zlib.decompress(content))

    def last_reported(self) -> dict[str, Reported]:
        """Return what the last finished run said, by each student's present id."""
        found = {}
        for student, reported in self.reported.items():
            if self.record(student).identity == reported.identity and student in self.records:
                found[student] = reported
                continue
            for present in self.owners.present_ids(student, reported.identity):
                if present == student or present not in found:
                    found[present] = reported
        return found

    def save_reported(self, standings: Iterable[Standing]) -> None:
        reported = {
            s.student: Reported(
                s.status,
                s.score,
                s.attempt,
                s.earned,
                s.adjustment,
                self.record(s.student).identity,
            )
            for s in standings
        }
        for student in self.reported.keys() - reported.keys():
            del self.reported[student]
        self.reported.update(reported)

    def _work_out_again(self) -> None:
        for name in ("imports", "owners", "decisions", "records"):
            vars(self).pop(name, None)

    def _former_numbers(self, person: Person) -> tuple[str, ...]:
        """Return the attempts' labels from when this person was listed under another id."""
        for _, submission in person.copies:
            labels = self.numbers.get(submission.student, ())
            if submission.student not in self.owners.people and attempt_label(submission) in labels:
                return labels
        return ()

    def _pass_on_markings(self, records: Mapping[str, Record]) -> None:
        """Give the markings that are stored under a former id to whoever has those files now."""
        stored_for = (key.removesuffix(".").rpartition(" ") for key in self._summaries)
        former = {files: student for student, _, files in stored_for if student not in records}
        for student, record in records.items() if former else ():
            for files in (attempt.fingerprint for attempt in record.attempts):
                if files in former and not self.summary(student, files):
                    old, new = _key(former[files], files), _key(student, files)
                    self._summaries[new] = self._summaries[old]
                    for _, content in self._database.starting_with(_MARKING, old):
                        self._database.put(_MARKING, new, content)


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


def _key(student: str, files: str) -> str:
    return f"{student} {files}."
