"""The gradebook in memory, with every change written through to its file."""

import hashlib
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from autograder.gradebook.database import Database
from autograder.gradebook.decisions import (
    ABOUT_AN_ANSWER,
    ABOUT_FILES,
    Decision,
    Topic,
    user_name,
    words_of,
)
from autograder.gradebook.records import (
    Import,
    ImportEffect,
    Record,
    Reported,
    Settings,
    Summary,
    summary_of,
)
from autograder.model.marking import Marking
from autograder.model.standing import Standing

T = TypeVar("T")

# Large, so these are compressed, and fetched only when they are needed.
_FILE, _MARKING, _EFFECT = "file", "marking", "import effect"


class Shelf(MutableMapping[str, T]):
    """The entries of one kind, as a dictionary."""

    def __init__(
        self, database: Database, kind: str, shape: type[T], stored: Mapping[str, bytes]
    ) -> None:
        self._database, self._kind, self._shape = database, kind, shape
        self._values = {key: _load(shape, content) for key, content in stored.items()}

    def __getitem__(self, key: str) -> T:
        return self._values[key]

    def __setitem__(self, key: str, value: T) -> None:
        if self._values.get(key) != value:
            self._database.put(self._kind, key, content := _dump(value))
            # As the next run will load it (2.0 for 2, say), so that it finds the pages up to date.
            self._values[key] = _load(self._shape, content)

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        self._database.delete(self._kind, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class Gradebook:
    """All that is known of one class's work on one assignment. Nothing is kept until `commit`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.commit = database.commit
        stored: dict[str, dict[str, bytes]] = defaultdict(dict)
        for kind, key, content in database.entries():
            if kind not in (_FILE, _MARKING, _EFFECT):
                stored[kind][key] = content

        def shelf(kind: str, shape: type[T]) -> Shelf[T]:
            return Shelf(database, kind, shape, stored[kind])

        self.records = shelf("record", Record)
        self.faults = shelf("fault", str)
        """By student, what went wrong with the grader the last time that it tried their work."""
        self._disputes = shelf("dispute", str)
        self.reported = shelf("reported", Reported)
        self.imports = shelf("import", Import)
        self._settings = shelf("settings", Settings)
        self._summaries = shelf("summary", Summary)
        self._log = shelf("decision", Decision)
        self.decisions: dict[str, list[Decision]] = {}
        """By student, the oldest first. Add to it with `decide`."""
        for decision in sorted(self._log.values(), key=lambda decision: decision.number):
            self.decisions.setdefault(decision.student, []).append(decision)

    @property
    def settings(self) -> Settings:
        return self._settings.get("") or Settings()

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings[""] = settings

    def record(self, student: str) -> Record:
        return self.records.get(student) or Record(student)

    def save(self, record: Record) -> None:
        self.records[record.student] = record

    @property
    def version(self) -> str:
        """Names the decisions so far. A sheet carries it, to show what its editor has seen."""
        last = self._log.get(str(len(self._log)))
        return f"{last.number}.{last.stamp}" if last else "0"

    def decisions_seen(self, version: str) -> int | None:
        """How many decisions there were at `version`. None if it is not one of this gradebook's."""
        number, _, stamp = version.partition(".")
        if decision := self._log.get(number):
            return decision.number if decision.stamp == stamp else None
        return 0 if version == "0" else None

    def decide(self, decision: Decision) -> None:
        number, stamp = len(self._log) + 1, os.urandom(4).hex()
        decision = replace(decision, number=number, stamp=stamp, by=user_name(), at=now())
        self._log[str(number)] = decision
        self.decisions.setdefault(decision.student, []).append(decision)

    def history(
        self, student: str, topic: Topic, files: str = "", question: str = ""
    ) -> list[Decision]:
        """All that a cell has held, the oldest first. `files` is an attempt's fingerprint."""

        def bears_on_files(decision: Decision) -> bool:
            if topic not in ABOUT_FILES or decision.files == files:
                return True
            if topic not in ABOUT_AN_ANSWER:
                return False
            read, present = (self.answer(student, f, question) for f in (decision.files, files))
            return read is not None and read == present

        made = self.decisions.get(student, ())
        return [
            d for d in made if d.topic is topic and d.question == question and bears_on_files(d)
        ]

    def in_force(
        self, student: str, topic: Topic, files: str = "", question: str = ""
    ) -> Decision | None:
        """What a cell holds now, unless it is empty."""
        if student not in self.decisions:
            return None
        history = self.history(student, topic, files, question)
        return history[-1] if history and history[-1].stands else None

    def value(self, student: str, topic: Topic, files: str = "", question: str = "") -> str:
        """What a cell holds now. Empty if its editors disagree."""
        decision = self.in_force(student, topic, files, question)
        return decision.value if decision and not decision.rivals else ""

    def is_excused(self, student: str) -> bool:
        """Whether staff have excused them here, whatever a roster says."""
        return self.value(student, Topic.EXCUSED) == "yes"

    def all_in_force(self, student: str) -> list[Decision]:
        """Each cell's last decision, unless it took one back, whichever files it was about."""
        last = {(d.topic, d.question, d.files): d for d in self.decisions.get(student, ())}
        return [
            decision
            for decision in last.values()
            if decision.topic is not Topic.OWNER
            if decision is self.in_force(student, decision.topic, decision.files, decision.question)
        ]

    def answer(self, student: str, files: str, question: str) -> str | None:
        """The words in which these files answer a question. None if that is not known."""
        summary = self.summary(student, files)
        text = summary.answers.get(question) if summary else None
        if summary is None or text is None:
            return None
        return words_of(text) + summary.pictures.get(question, "")

    def dispute(self, student: str, files: str = "") -> str:
        """Why these files may be someone else's or, for no files, why the student may lack some."""
        return self._disputes.get(_key(student, files), "")

    def save_disputes(self, disputes: Mapping[tuple[str, str], str]) -> None:
        """By student and files. They replace all the earlier ones."""
        self._disputes.clear()
        self._disputes.update({_key(*about): cause for about, cause in disputes.items()})

    def save_files(self, files: Mapping[str, bytes]) -> str:
        """Keep an attempt's files, and return the digest that fetches them."""
        parts = [
            part for name in sorted(files) for part in (json.dumps(name).encode(), files[name])
        ]
        digest = hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()
        if not self._database.starting_with(_FILE, digest):
            for name, content in files.items():
                self._database.put(_FILE, digest + json.dumps(name), zlib.compress(content, 1))
        return digest

    def files(self, digest: str) -> dict[str, bytes]:
        stored = self._database.starting_with(_FILE, digest) if digest else ()
        return {json.loads(key[len(digest) :]): zlib.decompress(data) for key, data in stored}

    def summary(self, student: str, files: str) -> Summary | None:
        """Of the last marking of these files, which may have been made with other checks."""
        return self._summaries.get(_key(student, files))

    def save_summary(self, student: str, files: str, summary: Summary) -> None:
        self._summaries[_key(student, files)] = summary

    def save_marking(self, student: str, files: str, marked_with: str, marking: Marking) -> None:
        """Keep a marking. A fault of the grader is noted, and leaves the last marking in place."""
        if marking.grader_fault:
            self.faults[student] = marking.problem
            return
        self.faults.pop(student, None)
        content = _dump(marking)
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
        return self._fetch(_MARKING, _key(standing.student, attempt.fingerprint), Marking)

    def save_import(self, made: Import, effect: ImportEffect) -> None:
        self.imports[str(made.number)] = made
        self._database.put(_EFFECT, f"{made.number}.", zlib.compress(_dump(effect), 1))

    def effect_of(self, made: Import) -> ImportEffect:
        return self._fetch(_EFFECT, f"{made.number}.", ImportEffect)

    def save_reported(self, standings: Iterable[Standing]) -> None:
        reported = {
            s.student: Reported(s.status, s.score, s.attempt, s.earned, s.adjustment)
            for s in standings
        }
        for student in self.reported.keys() - reported.keys():
            del self.reported[student]
        self.reported.update(reported)

    def _fetch(self, kind: str, key: str, shape: type[T]) -> T:
        ((_, content),) = self._database.starting_with(kind, key)
        return _load(shape, zlib.decompress(content))


def now() -> datetime:
    return datetime.now(UTC)


def _key(student: str, files: str) -> str:
    return f"{student} {files}."


@cache
def _adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


# Only the slower json module can spell the lone surrogates of an undecodable file name.
def _dump(value: object) -> bytes:
    adapter = _adapter(type(value))  # type: ignore[arg-type]
    try:
        return adapter.dump_json(value)
    except ValueError:
        return json.dumps(adapter.dump_python(value, mode="json")).encode()


def _load(shape: type[T], content: bytes) -> T:
    adapter: TypeAdapter[T] = _adapter(shape)  # type: ignore[arg-type]
    try:
        return adapter.validate_json(content)
    except ValueError:
        return adapter.validate_python(json.loads(content))
