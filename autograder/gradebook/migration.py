"""Opens a gradebook, and first converts one of format 1 or 2. No other file knows those formats.

Format 1 had a table for each kind of thing. Format 2 had today's one table of entries, but stored
each student's attempts, where format 3 stores the imports that brought them. Format 1 is read
into the shape of format 2, and that is converted. Of the markings only the written answers are
carried over, since a new kit marks all work again.
"""

import json
import shutil
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from autograder.files import replacing
from autograder.gradebook.attempts import attempt_label
from autograder.gradebook.database import (
    FORMAT_VERSION,
    GRADEBOOK_FILE,
    PRIVATE_FILE,
    Damaged,
    Database,
    building,
    connected,
    load,
    locked,
)
from autograder.gradebook.records import (
    FINGERPRINT_LENGTH,
    BoundRow,
    Decision,
    Enrolment,
    Field,
    Identity,
    Import,
    Reported,
    Settings,
    StoredSubmission,
    Summary,
    number_text,
    scale_of,
)
from autograder.gradebook.sheets.extensions import date_cell
from autograder.gradebook.store import FILE, Gradebook, now
from autograder.model.assignment import Assignment, Question
from autograder.model.results import points
from autograder.model.submission import IdKind
from autograder.model.text import printable

T = TypeVar("T")
Json = dict[str, Any]
Entries = dict[str, dict[str, Json]]
"""A gradebook of format 2, by kind and key."""


@contextmanager
def open_gradebook(folder: Path, assignment: Assignment) -> Iterator[Gradebook]:
    """Yield the gradebook in `folder`, new or converted if need be, and shut other runs out."""
    path = folder / GRADEBOOK_FILE
    with locked(folder):
        if not path.exists():
            with building(path):
                pass
        with connected(path) as (connection, version):
            if version == FORMAT_VERSION:
                yield Gradebook(Database(connection))
                return
        migrate(path, assignment)
        with connected(path) as (connection, _):
            yield Gradebook(Database(connection))


def copy_name(version: int) -> str:
    return f"gradebook-format-{version}.sqlite"


def migrate(path: Path, assignment: Assignment) -> None:
    """Replace the file only once its copy and its successor are both whole."""
    with building(path) as database:
        book = Gradebook(database)
        with connected(path) as (old, version):
            try:
                if version == 1:
                    entries = _read_format_1(old, book, _scales(path.parent, assignment))
                else:
                    entries = _read_format_2(Database(old), database)
                _convert(entries, book, version)
            except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
                raise Damaged("a stored record cannot be read") from None
        copy = path.with_name(copy_name(version))
        with path.open("rb") as original, replacing(copy) as file:
            shutil.copyfileobj(original, file)
        copy.chmod(path.stat().st_mode & PRIVATE_FILE)


def _read_format_2(old: Database, new: Database) -> Entries:
    entries: Entries = defaultdict(dict)
    for kind, key, content in old.entries():
        if kind == FILE:
            new.put(kind, key, content)
        elif kind == "import effect":
            entries[kind][key] = json.loads(zlib.decompress(content))
        elif kind != "marking":
            entries[kind][key] = json.loads(content)
    return entries


def _convert(entries: Entries, book: Gradebook, version: int) -> None:
    settings, records = entries["settings"].get("", {}), entries["record"]
    cohort = settings.get("cohort", {})
    book.settings = _typed(Settings, settings | cohort | {"upgraded_from": version})
    submissions = {
        (student, attempt["number"]): _submission(record, attempt, cohort)
        for student, record in records.items()
        for attempt in record["attempts"]
    }
    for made in _imports(entries, submissions, cohort.get("lms", "")):
        book.append_import(made)
    book.mapping = tuple(_mapping_rows(records, book, version))
    identities = {}
    for student, record in records.items():
        held = [submissions.get((student, n)) for n in range(1, record["last_number"] + 1)]
        if held:
            book.numbers[student] = tuple(attempt_label(s) if s else "" for s in held)
        newest = record["attempts"][-1]["digest"] if record["attempts"] else ""
        identities[student] = Identity(
            "0" if record["enrolment"] else "", newest[:FINGERPRINT_LENGTH]
        )
    unmatched = {s.student for s in submissions.values() if s.why_unmatched}
    unmatched |= {row.name for row in book.mapping} - {s.student for s in submissions.values()}
    for key, old in entries["decision"].items():
        names_files = old["topic"] in (Field.ATTEMPT, Field.OWNER)
        renamed = {
            "field": old["topic"],
            "picked" if names_files else "out_of": old.get("terms", ""),
            "conflicts": old.get("rivals", ()),
            "unversioned": old["blind"],
            "sets_aside": old["topic"] == Field.EXCUSED
            and old["value"] == "yes"
            and old["student"] in unmatched,
        }
        identity = identities.get(old["student"], Identity())
        book.log[key] = replace(_typed(Decision, old | renamed), identity=identity)
    for key, summary in entries["summary"].items():
        student, _, files = key.removesuffix(".").rpartition(" ")
        book.save_summary(student, files, Summary(answers=summary["answers"]))
    for student, old in entries["reported"].items():
        identity = identities.get(student, Identity())
        book.reported[student] = replace(_typed(Reported, old), identity=identity)


def _submission(record: Json, attempt: Json, cohort: Json) -> StoredSubmission:
    origin, student = dict(attempt["origin"]), record["student"]
    by_hand, latest = origin["filed_by_hand"], record["latest"]
    origin["lms_deducts"] = bool(cohort.get("lms_deducts")) and not by_hand
    origin["timed_by_roster"] = len(latest) > 1 and attempt["number"] in latest and not by_hand
    if by_hand and not attempt.get("imported_at") and latest == [attempt["number"]]:
        # Format 1 did not tell an e-mail from a class's folder, so what counted goes on counting.
        origin["alone"] = len(record["attempts"]) > 1
    written_id = origin["owner"] or (student if origin["unmatched"] else "")
    matching = {
        "written_id": written_id,
        "kind": IdKind.NONE,
        "provisional": origin["unmatched"] and not attempt["problem"],
    }
    problem = attempt["problem"].partition(" To say whose it is")[0].partition(" To say so,")[0]
    facts = {"student": student, "name": record["name"], "problem": problem}
    return _typed(StoredSubmission, attempt | facts | {"origin": origin, "matching": matching})


def _imports(
    entries: Entries, submissions: Mapping[tuple[str, int], StoredSubmission], lms: str
) -> list[Import]:
    """Rebuild the imports from what each one changed. Each gets the class list of its time."""
    records = entries["record"]
    enrolled = {student: record for student, record in records.items() if record["enrolment"]}
    attempts = {(s, a["number"]): a for s, record in records.items() for a in record["attempts"]}
    imports = []
    in_an_import: set[tuple[str, int]] = set()
    for old in sorted(entries["import"].values(), key=lambda old: -old["number"]):
        made = _typed(Import, old)
        if not made.undone_at:
            effect = entries["import effect"][f"{made.number}."]
            held = [(s, n) for s, n in effect["attempts"] if (s, n) in submissions]
            in_an_import.update(pair for pair in held if attempts[pair]["imported_at"])
            before, after = effect["cohort"]
            made = replace(
                made,
                submissions=tuple(submissions[pair] for pair in held),
                roster=_roster(enrolled),
                lms=after["lms"],
                title=next((t for t in after["titles"] if t not in before["titles"]), ""),
                confirmed=any(attempts[pair]["confirmed"] for pair in held),
            )
            enrolled |= {earlier["student"]: earlier for earlier, _ in effect["records"]}
        imports.append(made)
    # Work from format 1 is in no import. It gets one for each round of attempts, the latest last.
    rounds: dict[tuple[bool, int], list[StoredSubmission]] = defaultdict(list)
    for (student, number), submission in submissions.items():
        if (student, number) not in in_an_import:
            is_latest = number in records[student]["latest"]
            rounds[is_latest, 0 if is_latest else number].append(submission)
    roster = _roster(enrolled)
    if roster and not rounds:
        rounds[True, 0] = []
    # They are dated before any decision, so that none of them seems to have come since one.
    long_ago = datetime.fromisoformat("2000-01-01T00:00Z")
    unnumbered = [Import(0, long_ago, tuple(rounds[key]), roster, lms) for key in sorted(rounds)]
    return [*unnumbered, *reversed(imports)]


def _roster(records: Mapping[str, Json]) -> tuple[Enrolment, ...] | None:
    listed = (record for record in records.values() if record["enrolment"])
    return tuple(_typed(Enrolment, record | record["enrolment"]) for record in listed) or None


def _mapping_rows(records: Mapping[str, Json], book: Gradebook, version: int) -> Iterator[BoundRow]:
    """Bind the rows of the mapping to the files that they have given to each student so far."""
    for student, record in records.items():
        meant: dict[tuple[str, str], list[str]] = defaultdict(list)
        for attempt in record["attempts"]:
            origin = attempt["origin"]
            if origin["unmatched"] or not origin["keys"]:
                continue
            key = origin["keys"][0]
            cells = {row["file"] for row in origin.get("mapped_by", ())}
            if origin["filed_by_hand"] and key != student and not attempt.get("imported_at"):
                # Format 1 kept no rows, but one may have named this by its stem or its whole name.
                cells |= {
                    key,
                    *(n for n in book.files(attempt["digest"]) if n.startswith(f"{key}.")),
                }
            for cell in cells:
                meant[cell, key].append(attempt["digest"][:FINGERPRINT_LENGTH])
        for (cell, key), fingerprints in meant.items():
            source = copy_name(version)
            yield BoundRow(cell, student, source, source, key, tuple(fingerprints))


def _typed(shape: type[T], fields: Json) -> T:
    """Build one of today's records. Keys that it has no field for are ignored."""
    return load(shape, json.dumps(fields).encode())


def _read_format_1(old: sqlite3.Connection, book: Gradebook, scales: Mapping[str, str]) -> Entries:
    entries: Entries = defaultdict(dict)
    settings = {name: json.loads(value) for name, value in old.execute("SELECT * FROM settings")}
    entries["settings"][""] = {
        "cohort": settings | {"missing_zero": bool(settings.get("missing_zero"))}
    }
    for (digest,) in old.execute("SELECT DISTINCT digest FROM files").fetchall():
        stored = old.execute("SELECT * FROM files WHERE digest=?", [digest])
        files = {json.loads(name): zlib.decompress(content) for _, name, content in stored}
        if book.save_files(files) != digest:
            raise Damaged("a stored file has changed")
    fingerprints: dict[str, dict[int, str]] = defaultdict(dict)
    for (text,) in old.execute("SELECT record FROM records"):
        record = json.loads(text)
        student = record["student"]
        enrolment = {
            "excused": record["excused_in_lms"],
            "takes_zero": not record["handed_in_to_lms"],
        }
        record["enrolment"] = enrolment if record["on_roster"] else None
        for attempt in record["attempts"]:
            attempt["origin"] = _origin_in_format_2(attempt["origin"])
            fingerprints[student][attempt["number"]] = attempt["digest"][:FINGERPRINT_LENGTH]
        entries["record"][student] = record
        for decision in _decisions_in_format_2(record["decisions"], fingerprints[student], scales):
            number = len(entries["decision"]) + 1
            made = {"student": student, "number": number, "stamp": "format1", "blind": True}
            made |= {"source": copy_name(1), "at": now().isoformat()}
            entries["decision"][str(number)] = decision | made
    for student, number, text in old.execute("SELECT * FROM summaries"):
        if number in fingerprints[student]:
            entries["summary"][f"{student} {fingerprints[student][number]}."] = json.loads(text)
    for student, status, score, number in old.execute("SELECT * FROM reported"):
        entries["reported"][student] = {"status": status, "score": score, "attempt": number}
    return entries


def _scales(folder: Path, assignment: Assignment) -> dict[str, str]:
    """Return what marks were out of, by question and under "". Only results.json recorded that."""
    questions = {question.name: question for question in assignment.questions}
    total = scale_of(assignment)
    with suppress(OSError, ValueError, KeyError, TypeError):
        results = json.loads((folder / "results.json").read_bytes())
        total = f"/{points(results['max_score'])}"
        for answer in (a for entry in results["submissions"] for a in entry["answers"]):
            question = questions.get(answer["question"], Question(answer["question"], ""))
            questions[question.name] = replace(question, points=answer["max_score"])
    return {"": total} | {name: scale_of(question) for name, question in questions.items()}


def _origin_in_format_2(old: Mapping[str, str]) -> Json:
    def lines(key: str) -> list[str]:
        return list(filter(None, old.get(key, "").split("\n")))

    keys = lines("doubt") or lines("settles")
    attachments = [key.removeprefix("attachment ") for key in keys if key.startswith("attachment ")]
    return {
        "keys": keys,
        "unmatched": "doubt" in old,
        "filed_by_hand": "folder" in old,
        "sequence": max(map(int, filter(str.isdecimal, attachments)), default=None),
        "needs_roster": "without_worksheet" in old,
        "unlisted_group": "group" in old,
        "owner": old.get("user") or old.get("number", ""),
        "label": old.get("label", ""),
        "return_names": lines("attachments"),
    }


def _decisions_in_format_2(
    old: Json, fingerprints: Mapping[int, str], scales: Mapping[str, str]
) -> Iterator[Json]:
    if old["override"] is not None:
        yield {"topic": Field.OVERRIDE, "value": number_text(old["override"]), "terms": scales[""]}
    if isinstance(old["extension"], str):
        yield {
            "topic": Field.EXTENSION,
            "value": date_cell(datetime.fromisoformat(old["extension"])),
        }
    elif old["extension"] is not None:
        yield {"topic": Field.EXTENSION, "value": number_text(old["extension"])}
    if old["excused"]:
        yield {"topic": Field.EXCUSED, "value": "yes"}
    if old["attempt"] in fingerprints:
        picked = old["attempt"]
        yield {"topic": Field.ATTEMPT, "value": str(picked), "terms": fingerprints[picked]}
    for field, text in ((Field.REASON, old["reason"]), (Field.NOTES, old["notes"])):
        if text:
            yield {"topic": field, "value": printable(text)}
    # Marks are by question, and then by the number of the attempt whose answer staff had read.
    for question, marks in old["marks"].items():
        for number, mark in sorted((int(number), mark) for number, mark in marks.items()):
            if number in fingerprints:
                about = {"question": question, "files": fingerprints[number]}
                scale = scales.get(question, f"{question}/{mark}/")
                yield {
                    "topic": Field.ANSWER_MARK,
                    "value": number_text(mark),
                    "terms": scale,
                } | about
