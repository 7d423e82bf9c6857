"""Opens a gradebook, converting it if it has format 1 or 2. No other module reads those formats.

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
from autograder.gradebook import database, records
from autograder.gradebook.database import Damaged, Database
from autograder.gradebook.late import date_cell
from autograder.gradebook.owners import NO_PUBLIC_IDS
from autograder.gradebook.records import FINGERPRINT_LENGTH, Field, Import, StoredSubmission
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
def open_gradebook(folder: Path, assignment: Assignment, checks: str) -> Iterator[Gradebook]:
    """Yield the gradebook in `folder`, new or converted if need be, and shut other runs out."""
    path = folder / database.GRADEBOOK_FILE
    with database.locked(folder):
        if not path.exists():
            with database.building(path):
                pass
        with database.connected(path) as (connection, version):
            if version == database.FORMAT_VERSION:
                yield Gradebook(Database(connection), assignment, checks)
                return
        _migrate(path, assignment)
        with database.connected(path) as (connection, _):
            yield Gradebook(Database(connection), assignment, checks)


def _migrate(path: Path, assignment: Assignment) -> None:
    """Convert the gradebook. The old file is replaced only when the new one and a backup exist."""
    with database.building(path) as new:
        book = Gradebook(new, assignment, "")
        with database.connected(path) as (old, version):
            copy = path.with_name(f"gradebook-format-{version}.sqlite")
            try:
                if version == 1:
                    entries = _read_format_1(old, book, _scales(path.parent, assignment))
                else:
                    entries = _read_format_2(Database(old), new)
                _convert(entries, book, copy.name)
            except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
                raise Damaged("a stored record cannot be read") from None
        book.commit()
        with path.open("rb") as original, replacing(copy) as file:
            shutil.copyfileobj(original, file)
        copy.chmod(path.stat().st_mode & database.PRIVATE_FILE)


def _read_format_2(old: Database, new: Database) -> Entries:
    for key, content in old.entries(FILE).items():
        new.put(FILE, key, content)
    entries: Entries = defaultdict(dict)
    for kind in ("settings", "record", "import", "decision", "summary", "reported"):
        entries[kind] = {key: json.loads(content) for key, content in old.entries(kind).items()}
    for key, content in old.entries("import effect").items():
        entries["import effect"][key] = json.loads(zlib.decompress(content))
    return entries


def _convert(entries: Entries, book: Gradebook, source: str) -> None:
    """Fill the new gradebook. `source` is the name of the old one's copy."""
    settings, students = entries["settings"].get("", {}), entries["record"]
    cohort = settings.get("cohort", {})
    book.settings = _typed(records.Settings, settings | cohort | {"old_copy": source})
    submissions = {
        (student, attempt["number"]): _submission(record, attempt, cohort)
        for student, record in students.items()
        for attempt in record["attempts"]
    }
    for imported in _imports(entries, submissions, cohort.get("lms", "")):
        book.append_import(imported)
    book.save_mapping(_mapping_rows(students, book, source))
    identities: dict[str, Json] = defaultdict(dict)
    for student, record in students.items():
        by_number = {a["number"]: a["digest"][:FINGERPRINT_LENGTH] for a in record["attempts"]}
        numbers = range(1, record["last_number"] + 1)
        book.numbers.put(student, tuple(by_number.get(number, "gone") for number in numbers))
        identities[student]["roster_ids"] = NO_PUBLIC_IDS if record["enrolment"] else ""
        identities[student]["fingerprint"] = by_number[max(by_number)] if by_number else ""
    unmatched = {s.student for s in submissions.values() if s.why_unmatched}
    unmatched |= {row.name for row in book.mapping} - {s.student for s in submissions.values()}
    if any(record["enrolment"] for record in students.values()):
        # Work filed under a login now joins its student. Staff may have excused it as a duplicate.
        unmatched |= {student for student, _ in submissions if not students[student]["enrolment"]}
    for key, old in entries["decision"].items():
        student, field = old["student"], old["topic"]
        # Format 2 called these `topic`, `terms`, `rivals` and `blind`.
        renamed = {
            "field": field,
            "picked" if field in (Field.ATTEMPT, Field.OWNER) else "out_of": old.get("terms", ""),
            "conflicts": old.get("rivals", ()),
            "unversioned": old["blind"],
            "sets_aside": (field, old["value"]) == (Field.EXCUSED, "yes") and student in unmatched,
            "identity": identities[student],
        }
        book.log.put(key, _typed(records.Decision, old | renamed))
    for key, summary in entries["summary"].items():
        book.summaries.put(key, records.Summary(answers=summary["answers"]))
    for student, old in entries["reported"].items():
        book.reported.put(student, _typed(records.Reported, old))


def _submission(record: Json, attempt: Json, cohort: Json) -> StoredSubmission:
    origin, student = dict(attempt["origin"]), record["student"]
    by_hand, latest = origin["filed_by_hand"], record["latest"]
    origin["lms_deducts"] = bool(cohort.get("lms_deducts")) and not by_hand
    origin["timed_by_roster"] = len(latest) > 1 and attempt["number"] in latest and not by_hand
    if by_hand and not attempt.get("imported_at") and latest == [attempt["number"]]:
        # Format 1 had no `alone` flag. Setting it keeps this attempt as the one that counts.
        origin["alone"] = len(record["attempts"]) > 1
    matching = {
        "written_id": origin["owner"] or (student if origin["unmatched"] else ""),
        "kind": IdKind.ANY if by_hand and not origin["unmatched"] else IdKind.NONE,
        "provisional": origin["unmatched"] and not attempt["problem"],
    }
    problem = attempt["problem"].partition(" To say whose it is")[0].partition(" To say so,")[0]
    facts = {"student": student, "name": record["name"], "problem": problem}
    return _typed(StoredSubmission, attempt | facts | {"origin": origin, "matching": matching})


def _imports(
    entries: Entries, submissions: Mapping[tuple[str, int], StoredSubmission], lms: str
) -> list[Import]:
    """Rebuild the imports, newest first, from format 2's record of what each one changed."""
    students = entries["record"]
    enrolled = {student: record for student, record in students.items() if record["enrolment"]}
    attempts = {(s, a["number"]): a for s, record in students.items() for a in record["attempts"]}
    imports = []
    in_an_import: set[tuple[str, int]] = set()
    for old in sorted(entries["import"].values(), key=lambda old: -old["number"]):
        imported = _typed(Import, old)
        if not imported.undone_at:
            effect = entries["import effect"][f"{imported.number}."]
            held = [(s, n) for s, n in effect["attempts"] if (s, n) in submissions]
            in_an_import.update(pair for pair in held if attempts[pair]["imported_at"])
            before, after = effect["cohort"]
            imported = replace(
                imported,
                submissions=tuple(submissions[pair] for pair in held),
                roster=_roster(enrolled),
                lms=after["lms"],
                title=next((t for t in after["titles"] if t not in before["titles"]), ""),
                confirmed=any(attempts[pair]["confirmed"] for pair in held),
            )
            enrolled |= {earlier["student"]: earlier for earlier, _ in effect["records"]}
        imports.append(imported)
    # Format 1 had no imports. We make one of all first attempts, one of all second attempts and so
    # on, and a last one of the attempts that counted.
    rounds: dict[tuple[bool, int], list[StoredSubmission]] = defaultdict(list)
    for (student, number), submission in submissions.items():
        if (student, number) not in in_an_import:
            is_latest = number in students[student]["latest"]
            rounds[is_latest, 0 if is_latest else number].append(submission)
    roster = _roster(enrolled)
    if roster and not rounds:
        rounds[True, 0] = []
    # The early date keeps runs from saying that this work came after staff picked an attempt.
    long_ago = datetime.fromisoformat("2000-01-01T00:00Z")
    unnumbered = [Import(0, long_ago, tuple(rounds[key]), roster, lms) for key in sorted(rounds)]
    return [*unnumbered, *reversed(imports)]


def _roster(students: Mapping[str, Json]) -> tuple[records.Enrolment, ...] | None:
    rows = (record | record["enrolment"] for record in students.values() if record["enrolment"])
    return tuple(_typed(records.Enrolment, row) for row in rows) or None


def _mapping_rows(
    students: Mapping[str, Json], book: Gradebook, source: str
) -> Iterator[records.MappingRow]:
    """Rebuild the mapping rows, each with the fingerprints of the files that it has assigned."""
    for student, record in students.items():
        meant: dict[tuple[str, str], list[str]] = defaultdict(list)
        for attempt in record["attempts"]:
            origin = attempt["origin"]
            if origin["unmatched"] or not origin["keys"]:
                continue
            key = origin["keys"][0]
            cells = {row["file"] for row in origin.get("mapped_by", ())}
            if origin["filed_by_hand"] and key != student and not attempt.get("imported_at"):
                # Format 1 stored no mapping rows, so allow for both `ann` and `ann.py` in a row.
                names = book.files(attempt["digest"])
                cells |= {key, *(name for name in names if name.startswith(f"{key}."))}
            for cell in cells:
                meant[cell, key].append(attempt["digest"][:FINGERPRINT_LENGTH])
        for (cell, key), fingerprints in meant.items():
            row = records.MappingRow(cell, student, place=source, source=source)
            yield replace(row, name=key, fingerprints=tuple(fingerprints))


def _typed(type_: type[T], fields: Json) -> T:
    """Build one of today's records. Keys that it has no field for are ignored."""
    return database.load(type_, json.dumps(fields).encode())


def _read_format_1(old: sqlite3.Connection, book: Gradebook, scales: Mapping[str, str]) -> Entries:
    entries: Entries = defaultdict(dict)
    settings = {name: json.loads(value) for name, value in old.execute("SELECT * FROM settings")}
    settings["missing_zero"] = bool(settings.get("missing_zero"))
    entries["settings"][""] = {"cohort": settings}
    for (digest,) in old.execute("SELECT DISTINCT digest FROM files").fetchall():
        stored = old.execute("SELECT * FROM files WHERE digest=?", [digest])
        files = {json.loads(name): zlib.decompress(content) for _, name, content in stored}
        if book.save_files(files) != digest:
            raise Damaged("a stored file has changed")
    fingerprints: dict[str, dict[int, str]] = defaultdict(dict)
    for (text,) in old.execute("SELECT record FROM records"):
        record = json.loads(text)
        student = record["student"]
        excused, takes_zero = record["excused_in_lms"], not record["handed_in_to_lms"]
        enrolment = {"excused": excused, "takes_zero": takes_zero}
        record["enrolment"] = enrolment if record["on_roster"] else None
        for attempt in record["attempts"]:
            attempt["origin"] = _origin_in_format_2(attempt["origin"])
            fingerprints[student][attempt["number"]] = attempt["digest"][:FINGERPRINT_LENGTH]
        entries["record"][student] = record
        for decision in _decisions_of(record["decisions"], fingerprints[student], scales):
            number = len(entries["decision"]) + 1
            decision |= {"student": student, "number": number, "stamp": "format1", "blind": True}
            decision |= {"source": "format 1", "at": now().isoformat()}
            entries["decision"][str(number)] = decision
    for student, number, text in old.execute("SELECT * FROM summaries"):
        if number in fingerprints[student]:
            entries["summary"][f"{student} {fingerprints[student][number]}."] = json.loads(text)
    for student, status, score, number in old.execute("SELECT * FROM reported"):
        entries["reported"][student] = {"status": status, "score": score, "attempt": number}
    return entries


def _scales(folder: Path, assignment: Assignment) -> dict[str, str]:
    """Return the old scales, in the form of `scales_of`. Format 1 had them only in results.json."""
    questions = {question.name: question for question in assignment.questions}
    total = records.scale_of(assignment)
    with suppress(OSError, ValueError, KeyError, TypeError):
        results = json.loads((folder / "results.json").read_bytes())
        total = f"/{points(results['max_score'])}"
        for answer in (a for entry in results["submissions"] for a in entry["answers"]):
            question = questions.get(answer["question"], Question(answer["question"], ""))
            questions[question.name] = replace(question, points=answer["max_score"])
    return {"": total} | {name: records.scale_of(q) for name, q in questions.items()}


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


def _decisions_of(old: Json, files: Mapping[int, str], scales: Mapping[str, str]) -> Iterator[Json]:
    """Yield a student's decisions in format 2. `files` has their fingerprints by attempt number."""

    def decision(field: Field, value: str | float, terms: str = "") -> Json:
        text = printable(value) if isinstance(value, str) else records.number_text(value)
        return {"topic": field, "value": text, "terms": terms}

    if old["override"] is not None:
        yield decision(Field.OVERRIDE, old["override"], scales[""])
    if isinstance(old["extension"], str):
        yield decision(Field.EXTENSION, date_cell(datetime.fromisoformat(old["extension"])))
    elif old["extension"] is not None:
        yield decision(Field.EXTENSION, old["extension"])
    if old["excused"]:
        yield decision(Field.EXCUSED, "yes")
    if old["attempt"] in files:
        yield decision(Field.ATTEMPT, old["attempt"], files[old["attempt"]])
    for field, text in ((Field.REASON, old["reason"]), (Field.NOTES, old["notes"])):
        if text:
            yield decision(field, text)
    # Marks are by question, and then by the number of the attempt whose answer staff had read.
    for question, marks in old["marks"].items():
        for number, mark in sorted((int(number), mark) for number, mark in marks.items()):
            if number in files:
                scale = scales.get(question, f"{question}/{mark}/")
                about = {"question": question, "files": files[number]}
                yield decision(Field.ANSWER_MARK, mark, scale) | about
