"""The code chosen from a submission, as one text, and where each of its lines came from.

A notebook's cells and a project's files are joined in order. So a place in any submission is one
line number, until it is printed for a person.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from autograder.model.results import Note


@dataclass(frozen=True)
class CellStart:
    """A notebook's code cell or a project's file, and where it begins in the joined code."""

    number: int
    """Counted from 1 at the top of the notebook, over cells of every type. A file has 0."""
    first_line: int
    path: str = ""
    """For a file, its path in the assignment's `files`."""
    grade_id: str = ""
    """For a cell, the id that nbgrader gave it, if any."""


@dataclass(frozen=True)
class Source:
    """The code chosen from a submission."""

    filename: str
    text: str
    """What the student wrote; for a notebook, its code cells in order."""
    code: str
    """`text` made valid Python, line for line."""
    notes: tuple[Note, ...] = ()
    answers: Mapping[str, str] = field(default_factory=dict)
    """Written answers, by question. Empty if left blank, absent if its place is gone."""
    cells: tuple[CellStart, ...] = ()
    """For a notebook, where each of its cells begins in `text`."""


def cell_and_line(cells: Sequence[CellStart], line: int) -> tuple[int, int] | None:
    """The cell that holds a line of the joined code, and its line there. None for a `.py` file."""
    cell = next((cell for cell in reversed(cells) if cell.first_line <= line), None)
    return (cell.number, line - cell.first_line + 1) if cell else None


def line_in_words(cells: Sequence[CellStart], line: int) -> str:
    """`line 54`, or for a notebook `line 3 of cell 12`."""
    place = cell_and_line(cells, line)
    return f"line {place[1]} of cell {place[0]}" if place else f"line {line}"


def in_cells(sentence: str, cells: Sequence[CellStart]) -> str:
    """Say each `line 54` of one of our sentences as a notebook's reader needs it."""
    return re.sub(
        r"\b([Ll])ine (\d{1,9})\b",
        lambda match: match[1] + line_in_words(cells, int(match[2]))[1:],
        sentence,
    )


def warnings_in_cells(printed: str, cells: Sequence[CellStart]) -> str:
    """The same for the warnings in what a student's code printed. The rest stays as it is."""
    return re.sub(r"line \d+(?=: \w*Warning: )", lambda match: in_cells(match[0], cells), printed)
