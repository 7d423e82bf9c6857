"""The code chosen from a submission, as one text, and where each of its lines came from.

A notebook's cells and a project's files are joined in order. A place in any submission is therefore
a single line number, which becomes words such as `line 3 of cell 12` only when it is printed.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from autograder.model.results import Note

_MENTION = re.compile(r"\{line (\d{1,9})\}")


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
    in_kernel: bool = False
    """If true, `number` is the one in brackets beside a cell that has run, as in `[12]`."""


@dataclass(frozen=True)
class Source:
    """The code chosen from a submission."""

    filename: str
    text: str
    """What the student wrote; for a notebook, its code cells in order."""
    code: str
    """`text` without its syntax errors and magics. Every line keeps its number."""
    notes: tuple[Note, ...] = ()
    answers: Mapping[str, str] = field(default_factory=dict)
    """Answers by question: "" if left blank, and no entry if the cell or variable was deleted."""
    cells: tuple[CellStart, ...] = ()
    """For a notebook or a project, where each of its cells or files begins in `text`."""
    answer_pictures: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The pictures in each written answer, as base64 PNG or JPEG, by question."""


def joined_files(files: Mapping[str, str]) -> tuple[str, tuple[CellStart, ...]]:
    """Join a project's files into one text, and give the line on which each of them begins."""
    text, starts = "", []
    for path, code in files.items():
        starts.append(CellStart(number=0, first_line=text.count("\n") + 1, path=path))
        text += code if code.endswith("\n") else f"{code}\n"
    return text, tuple(starts)


@dataclass(frozen=True)
class Place:
    """Where the student finds a line of the joined code: its cell or file, and its line there."""

    line: int
    """Counted from the top of its own cell or file."""
    cell: int = 0
    path: str = ""
    in_kernel: bool = False

    def __str__(self) -> str:
        if self.in_kernel:
            return f"line {self.line} of cell [{self.cell}]"
        if self.path:
            return f"line {self.line} of {self.path}"
        return f"line {self.line} of cell {self.cell}" if self.cell else f"line {self.line}"


def place_of(cells: Sequence[CellStart], line: int) -> Place:
    """Find the cell or file that holds this line of the joined code."""
    for start in reversed(cells):
        if start.first_line <= line:
            return Place(line - start.first_line + 1, start.number, start.path, start.in_kernel)
    return Place(line)


def line_in_words(cells: Sequence[CellStart], line: int) -> str:
    """Say `line 17`, `line 3 of cell 12` or `line 3 of src/deck.py`."""
    return str(place_of(cells, line))


def mention(line: int) -> str:
    """Return a placeholder such as `{line 17}`, which `with_places` later puts into words."""
    return f"{{line {line}}}"


def mentioned_lines(sentence: str) -> set[int]:
    return set(map(int, _MENTION.findall(sentence)))


def with_places(sentence: str, cells: Sequence[CellStart] = ()) -> str:
    """Replace each `{line 17}` in a sentence by words such as `line 3 of cell 12`."""
    return _MENTION.sub(lambda match: line_in_words(cells, int(match[1])), sentence)
