"""Reads the sheets that staff saved in the output folder, and writes the kit's own sheets."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from autograder.files import spreadsheet_text, write_whole
from autograder.gradebook.records import Decision, Field, maximum_in
from autograder.gradebook.sheets import adjustments, answers
from autograder.gradebook.sheets.adjustments import ADJUSTMENTS_FILE
from autograder.gradebook.sheets.answers import ANSWERS_FILE, AnswerSheet
from autograder.gradebook.sheets.cells import VERSION, Merge
from autograder.gradebook.standings import standings
from autograder.gradebook.store import Gradebook
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.standing import Standing
from autograder.model.text import first_few
from autograder.tables import csv_bytes, heading_key, number, read_table

HISTORY_FILE = "history.csv"

_ADJUSTMENTS, _ANSWERS = "adjustments", "answers"


def read_sheets(book: Gradebook, folder: Path) -> list[str]:
    """Take in every sheet that was saved since the last run, the oldest first.

    Return notes for staff, or raise `KitError` if a cell cannot be read.
    """
    _record_conflicts_between_ids(book)
    paths = _saved_sheets(folder, _ADJUSTMENTS, _ANSWERS)
    return [note for path in paths for note in _read_sheet(book, path, after_marking=False)]


def read_waiting_answers(book: Gradebook, folder: Path) -> list[str]:
    """Read the answer sheets again after marking, for rows that fitted no known answer before."""
    paths = _saved_sheets(folder, _ANSWERS)
    return [note for path in paths for note in _read_sheet(book, path, after_marking=True)]


def final_standings(book: Gradebook) -> list[Standing]:
    """Give each new written answer the mark of an identical one, and return the standings."""
    version, present = book.version, standings(book)
    if book.decisions:
        answers.share_marks(book, present)
    return present if book.version == version else standings(book)


def write_sheets(
    book: Gradebook, folder: Path, present: Sequence[Standing], sheet: AnswerSheet
) -> list[str]:
    """Write each sheet that has no unread edits, and return notes. Call `book.commit` first."""
    delimiter, code_page = book.settings.delimiter, book.settings.code_page
    rows = adjustments.adjustments_rows(book, present)
    contents = {ADJUSTMENTS_FILE: csv_bytes(rows, delimiter, code_page)}
    if book.assignment.questions:
        contents[ANSWERS_FILE] = csv_bytes(answers.answers_rows(sheet, delimiter), delimiter)
    contents[HISTORY_FILE] = csv_bytes(_history_rows(book))
    notes = []
    for name, content in contents.items():
        on_disk, digest = _digest(folder / name), hashlib.sha256(content).hexdigest()
        if name != HISTORY_FILE and on_disk not in ("", book.settings.sheets.get(name)):
            notes.append(f"{name} was saved during this run. Run this again to apply the edits.")
            continue
        try:
            if on_disk != digest:
                write_whole(folder / name, content)
            book.settings.sheets[name] = digest
        except PermissionError:
            notes.append(
                f"{name} is open or locked. Close it and run this again before you edit it."
            )
    book.commit()
    return notes


def _saved_sheets(folder: Path, *prefixes: str) -> Iterator[Path]:
    """Yield the .csv and .xlsx files whose names start in one of these ways, the oldest first."""
    named = (path for path in folder.iterdir() if path.name.casefold().startswith(prefixes))
    for path in sorted(filter(Path.is_file, named), key=os.path.getmtime):
        is_unreadable = path.suffix.lower() in (".xls", ".ods", ".numbers")
        # Staff may work in such a file and export it. Then the CSV file is the newer one.
        if is_unreadable and path.stem in prefixes and not _has_newer_csv(path):
            raise KitError(
                f"{path} is not read, so what you entered there would not count. Save it as "
                f"CSV, named {path.stem}.csv, or move it out of the folder."
            )
        if path.suffix.lower() in (".csv", ".xlsx"):
            yield path


def _has_newer_csv(workbook: Path) -> bool:
    """Whether the CSV file of the same name was saved since this workbook was."""
    csv = workbook.with_suffix(".csv")
    return csv != workbook and csv.exists() and csv.stat().st_mtime >= workbook.stat().st_mtime


def _needs_no_version(book: Gradebook, path: Path) -> bool:
    """Whether this file is read even if it has no `version` column."""
    # Before its conversion, this gradebook ignored a workbook older than its CSV file, as outdated.
    was_ignored = book.settings.old_copy and _has_newer_csv(path)
    return path.stem in (_ADJUSTMENTS, _ANSWERS) and not was_ignored


def _read_sheet(book: Gradebook, path: Path, after_marking: bool) -> Iterator[str]:
    """Merge one file if it has changed since we last read or wrote it. Yield notes for staff."""
    settings, digest = book.settings, _digest(path)
    if digest == settings.sheets.get(path.name):
        return
    settings.sheets[path.name] = digest
    table, merge = read_table(path), Merge(book, path.name)
    if path.name == ADJUSTMENTS_FILE:
        settings.delimiter, settings.code_page = table.delimiter, table.code_page
    if table.encoding_note:
        yield table.encoding_note
    has_version = any(VERSION in map(heading_key, row) for row in table.rows)
    if not (has_version or _needs_no_version(book, path)):
        yield f"{path.name} was not read, as it has no `{VERSION}` column."
    elif path.name.casefold().startswith(_ADJUSTMENTS):
        adjustments.read_adjustments(merge, table)
    elif unplaced := answers.read_answers(merge, table):
        if after_marking:
            yield f"{path.name} marks answers that nobody here has given ({unplaced:,})."
        # Forget the file's digest, so that it is read again once more work has been marked.
        if not after_marking or path.name != ANSWERS_FILE:
            del settings.sheets[path.name]
    merge.refuse_faults()
    if merge.overruled:
        yield (
            f"{path.name} was saved from an older copy, or has no version, so these stay as they "
            f"were: {first_few(merge.overruled)}. To change one, open {ADJUSTMENTS_FILE} again."
        )


def _record_conflicts_between_ids(book: Gradebook) -> None:
    """Record a conflict where two ids turn out to be one person, and differ in some column."""
    for student, decisions in book.decisions.items():
        cells: dict[tuple[Field, str, str], dict[str, Decision]] = {}
        for decision in decisions:
            cell = decision.field, decision.question, decision.files
            cells.setdefault(cell, {})[decision.student] = decision
        for by_id in cells.values():
            *others, last = sorted(by_id.values(), key=lambda decision: decision.number)
            unseen = [d for d in others if d.value and d.student not in last.other_ids]
            values = [d.value for d in unseen if (d.value, d.picked) != (last.value, last.picked)]
            if values:
                conflicts = (*values, *last.conflicts)
                source = f"{first_few(list(by_id))} are one student"
                book.decide(replace(last, student=student, conflicts=conflicts, source=source))


def _history_rows(book: Gradebook) -> Iterator[list[str]]:
    """Yield the rows of history.csv, which has every import and decision, the oldest first."""
    events: list[tuple[datetime, list[str]]] = []
    for imported in book.imports:
        what, brought = f"import {imported.number}", f"new attempts: {imported.new_attempts}"
        if imported.number:
            events.append((imported.at, [imported.by, "", what, "", brought, "", imported.source]))
        if imported.undone_at:
            events.append((imported.undone_at, ["", "", what, brought, "undone", "", ""]))
    present_id = {d.number: student for student in book.decisions for d in book.decisions[student]}
    last_values: dict[tuple[str, str, str], str] = {}
    for decision in sorted(book.log.values(), key=lambda decision: decision.number):
        student, what = present_id.get(decision.number, decision.student), decision.subject
        value = f"conflict: {decision.choices}" if decision.conflicts else decision.value
        before = last_values.get((student, what, decision.files), "")
        if decision.field is not Field.OWNER:
            last_values[student, what, decision.files] = value
        about = _about(book, student, decision)
        if decision.at:
            row = [decision.by, student, what, before, value, about, decision.source]
            events.append((decision.at, row))
    yield ["when", "by", "student", "what", "before", "now", "about", "from"]
    for time, texts in sorted(events, key=lambda event: event[0]):
        safe = [spreadsheet_text(text) if number(text) is None else text for text in texts]
        yield [time.astimezone().isoformat(timespec="seconds"), *safe]


def _about(book: Gradebook, student: str, decision: Decision) -> str:
    """Say which attempt and which maximum a decision was entered for."""
    parts = []
    if fingerprint := decision.picked or decision.files:
        attempts = [a for a in book.record(student).attempts if a.fingerprint == fingerprint]
        parts = [f"attempt {attempt.number}" for attempt in attempts] or [f"files {fingerprint}"]
    if decision.out_of:
        parts.append(f"out of {points(maximum_in(decision.out_of))}")
    return ", ".join(parts)


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return ""
