"""Reads the sheets that staff saved in the output folder, and writes ours, never over an edit."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from autograder.files import text_cell, write_whole
from autograder.gradebook.counted_attempt import Rules
from autograder.gradebook.records import Decision, Field, maximum_in
from autograder.gradebook.sheets import answers
from autograder.gradebook.sheets.adjustments import (
    ADJUSTMENTS_FILE,
    adjustments_csv,
    read_adjustments,
)
from autograder.gradebook.sheets.answers import ANSWERS_FILE, AnswerRow, AnswerSheet
from autograder.gradebook.sheets.cells import VERSION, Merge
from autograder.gradebook.standings import standings
from autograder.gradebook.store import Gradebook
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.standing import Standing
from autograder.model.text import some
from autograder.tables import TableFile, csv_bytes, heading_key, read_table

HISTORY_FILE = "history.csv"

_OURS = (ADJUSTMENTS_FILE, ANSWERS_FILE)
_STEMS = tuple(name.removesuffix(".csv") for name in _OURS)
_READ, _NOT_READ = (".csv", ".xlsx"), (".xls", ".ods", ".numbers")


class Sheets:
    """The sheets in one run, which calls `read`, marks the work, and calls `settle` and `write`."""

    def __init__(self, book: Gradebook, rules: Rules, folder: Path) -> None:
        self._book, self._rules, self._folder = book, rules, folder
        self._on_disk: dict[str, str] = {}
        """The digest of each file, as it was when this run last read or wrote it."""
        self._waiting: list[tuple[Merge, list[AnswerRow]]] = []
        """Marks for written answers, which cannot be entered until the work is marked."""
        self._form = TableFile("", [], book.settings.delimiter, code_page=book.settings.code_page)
        """The delimiter and encoding that staff last saved in. We write in the same."""
        self._version = book.version
        self.notes: list[str] = []

    @property
    def have_new_decisions(self) -> bool:
        return self._book.version != self._version

    def read(self) -> None:
        """Take in every sheet that was saved since the last run, or raise `KitError`."""
        _record_conflicts_between_ids(self._book)
        for path in self._saved():
            self._on_disk[path.name] = digest = _digest(path)
            if digest == self._book.settings.sheets.get(path.name):
                continue
            table = read_table(path)
            if path.name == ADJUSTMENTS_FILE:
                self._form = table
            if table.encoding_note:
                self.notes.append(table.encoding_note)
            merge = Merge(self._book, self._rules.assignment, path.name)
            has_version = any(VERSION in map(heading_key, row) for row in table.rows)
            if not (has_version or path.name in _OURS or self._replaces_ours(path)):
                self.notes.append(f"{path.name} was not read, as it has no `{VERSION}` column.")
            elif path.name.casefold().startswith(Path(ADJUSTMENTS_FILE).stem):
                read_adjustments(merge, table.rows, str(path))
                self._note_overruled(merge)
            else:
                self._waiting.append((merge, answers.read_answers(merge, table.rows, str(path))))
                continue
            self._remember(path.name)

    def settle(self) -> list[Standing]:
        """Enter the marks for written answers, now that they are found. Return the standings."""
        book, rules = self._book, self._rules
        self.notes += answers.enter_sheets(book, self._waiting)
        for merge, _ in self._waiting:
            self._note_overruled(merge)
            self._remember(merge.source)
        self._waiting.clear()
        version, now = book.version, standings(book, rules)
        if book.decisions:
            answers.share_marks(book, rules.assignment, now)
        return now if book.version == version else standings(book, rules)

    def write(self, now: Sequence[Standing], model_answers: Mapping[str, str]) -> AnswerSheet:
        """Bring the sheets up to date. The decisions in them must have been committed."""
        book, assignment = self._book, self._rules.assignment
        self.write_adjustments(now)
        decimal_comma = self._form.delimiter == ";"
        sheet = answers.answer_sheet(book, assignment, now, model_answers, decimal_comma)
        if assignment.questions:
            self._write(ANSWERS_FILE, answers.answers_csv(sheet, self._form.delimiter))
        self._on_disk[HISTORY_FILE] = _digest(self._folder / HISTORY_FILE)
        self._write(HISTORY_FILE, _history_csv(book))
        return sheet

    def write_adjustments(self, now: Sequence[Standing]) -> None:
        content = adjustments_csv(self._book, self._rules, now, self._form.delimiter)
        self._write(ADJUSTMENTS_FILE, self._form.encoded(content.decode("utf-8-sig")))

    def _saved(self) -> Iterator[Path]:
        """Yield our sheets, and copies such as `answers (1).csv`, the oldest first."""
        named = (p for p in self._folder.iterdir() if p.name.casefold().startswith(_STEMS))
        for path in sorted(filter(Path.is_file, named), key=os.path.getmtime):
            if path.suffix.lower() in _READ:
                yield path
            elif path.suffix.lower() in _NOT_READ and self._replaces_ours(path):
                raise KitError(
                    f"{path} is not read, so what you entered there would not count. Save it as "
                    "CSV or .xlsx, or move it out of the folder."
                )

    def _replaces_ours(self, path: Path) -> bool:
        """Whether this is one of our sheets, which staff have saved in another format."""
        ours = path.with_suffix(".csv")
        is_newer = not ours.exists() or path.stat().st_mtime_ns > ours.stat().st_mtime_ns
        return ours.name in _OURS and is_newer

    def _write(self, name: str, content: bytes) -> None:
        path = self._folder / name
        if (present := _digest(path)) != self._on_disk.get(name, ""):
            self._note(f"{name} was saved during this run. Run this again to apply the edits.")
            return
        try:
            if present != (digest := hashlib.sha256(content).hexdigest()):
                write_whole(path, content)
        except PermissionError:
            self._note(f"{name} is open or locked. Close it and run this again before you edit it.")
            return
        self._on_disk[name] = digest
        self._remember(name)

    def _remember(self, name: str) -> None:
        """Store the file's digest, so that later runs read it again only if it has changed."""
        sheets = {**self._book.settings.sheets, name: self._on_disk[name]}
        self._book.settings = replace(
            self._book.settings,
            sheets=sheets,
            delimiter=self._form.delimiter,
            code_page=self._form.code_page,
        )

    def _note_overruled(self, merge: Merge) -> None:
        if merge.overruled:
            self._note(
                f"{merge.source} was saved from an older copy, or has no version, so these stay as "
                f"they were: {some(merge.overruled)}. To change one, open {ADJUSTMENTS_FILE} again."
            )

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _record_conflicts_between_ids(book: Gradebook) -> None:
    """Record a conflict where two ids turn out to be one person, and differ in some column."""
    for student, made in book.decisions.items():
        if len({decision.student for decision in made}) < 2:
            continue
        cells: dict[tuple[Field, str, str], dict[str, Decision]] = {}
        for decision in made:
            cell = decision.field, decision.question, decision.files
            cells.setdefault(cell, {})[decision.student] = decision
        for by_id in cells.values():
            *others, last = sorted(by_id.values(), key=lambda decision: decision.number)
            unseen = [d for d in others if d.value and d.student not in last.other_ids]
            values = [d.value for d in unseen if (d.value, d.picked) != (last.value, last.picked)]
            if values:
                conflicts = (*values, *last.conflicts)
                source = f"{some(list(by_id))} are one student"
                book.decide(replace(last, student=student, conflicts=conflicts, source=source))


def _history_csv(book: Gradebook) -> bytes:
    """Return history.csv, which lists every import and every decision, the oldest first."""
    events: list[tuple[datetime, tuple[str, ...]]] = []
    for made in book.imports:
        what, brought = f"import {made.number}", f"new attempts: {made.new_attempts}"
        if made.number:
            events.append((made.at, (made.by, "", what, "", brought, "", made.source)))
        if made.undone_at:
            events.append((made.undone_at, ("", "", what, brought, "undone", "", "")))
    present_id = {d.number: student for student, made in book.decisions.items() for d in made}
    before: dict[tuple[str, str, str], str] = {}
    for decision in sorted(book.log.values(), key=lambda decision: decision.number):
        student = present_id.get(decision.number, decision.student)
        cell = student, decision.subject, decision.files
        value = (
            f"conflict: {' or '.join(decision.choices)}" if decision.conflicts else decision.value
        )
        about = _about(book, student, decision)
        cells = decision.by, student, decision.subject, before.get(cell, ""), value, about
        if decision.field is not Field.OWNER:
            before[cell] = value
        if decision.at:
            events.append((decision.at, (*cells, decision.source)))
    rows = [["when", "by", "student", "what", "before", "now", "about", "from"]]
    for time, texts in sorted(events, key=lambda event: event[0]):
        rows.append([time.astimezone().isoformat(timespec="seconds"), *map(_history_cell, texts)])
    return csv_bytes(rows)


def _about(book: Gradebook, student: str, decision: Decision) -> str:
    """Say which attempt, which maximum and which former id a decision was entered for."""
    files = decision.picked or decision.files
    parts = []
    if files:
        attempts = [a for a in book.record(student).attempts if a.fingerprint == files]
        parts = [f"attempt {attempt.number}" for attempt in attempts] or [f"files {files}"]
    if decision.out_of:
        parts.append(f"out of {points(maximum_in(decision.out_of))}")
    if decision.student != student:
        parts.append(f"entered under {decision.student}")
    return ", ".join(parts)


def _history_cell(text: str) -> str:
    is_number = text.lstrip("-").replace(".", "", 1).isdecimal()
    return text if is_number else text_cell(text)


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return ""
