"""Reads the mapping file, in which staff say whose a file is, and proposes one.

`gradebook/imports.py` works out which files each row means.
"""

import os
from pathlib import Path

from autograder.files import text_cell
from autograder.gradebook.owners import Files
from autograder.gradebook.store import Gradebook
from autograder.model.errors import KitError
from autograder.model.submission import MappingFile, MappingRow
from autograder.model.text import some
from autograder.tables import bare_id, csv_bytes, heading_key, read_table

MAPPING_FILE = "mapping.csv"

_FILE, _STUDENT = "file", "student"


def saved_mapping(folder: Path) -> Path | None:
    """Return the mapping file in an output folder, in whichever format it was saved last."""
    paths = folder / MAPPING_FILE, (folder / MAPPING_FILE).with_suffix(".xlsx")
    return max(filter(Path.is_file, paths), key=os.path.getmtime, default=None)


def read_mapping(path: Path) -> MappingFile:
    table = read_table(path)
    filled = table.filled_rows
    for index, top in enumerate(filled):
        headings = list(map(heading_key, top.cells))
        if _FILE in headings and _STUDENT in headings:
            file, student = headings.index(_FILE), headings.index(_STUDENT)
            rows = (
                MappingRow(row[file], bare_id(row[student]), f"{path.name}, row {row.number}")
                for row in filled[index + 1 :]
                if row[file] and row[student] and row.cells != top.cells
            )
            return MappingFile(path, tuple(rows))
    raise KitError(
        f"{table.label} needs two columns headed `{_FILE}` and `{_STUDENT}`. Add that row."
    )


def proposed_mapping(book: Gradebook) -> bytes | None:
    """Return a mapping file with the rows so far and a row for each unmatched file, if any is."""
    unmatched = {f.name_for_mapping: f for f in book.owners.files if f.why_unmatched}
    if all(book.is_excused(files.owners[0].student) for files in unmatched.values()):
        return None
    rows = [[_FILE, _STUDENT, "name in the download", "name on the roster", "why"]]
    rows += [[r.file, r.student] for r in book.mapping if r.source == book.settings.mapping_source]
    rows += [[name, *_proposal_for(book, files)] for name, files in unmatched.items()]
    return csv_bytes([list(map(text_cell, row)) for row in rows])


def _proposal_for(book: Gradebook, files: Files) -> list[str]:
    guesses = [book.record(student) for student in files.last.matching.guesses]
    if len(guesses) == 1 and not files.rows:
        return [guesses[0].student, files.last.name, guesses[0].name, files.why_unmatched]
    choices = [f"{guess.student} ({guess.name})" for guess in guesses]
    among = f" Among: {some(choices, 50)}." if choices else ""
    return ["", files.last.name, "", files.why_unmatched + among]
