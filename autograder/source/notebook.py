"""Reads a notebook's cells, turns their code into plain Python, and joins it into one text.

A notebook comes as an `.ipynb` file or as a script, which is the same cells in a `.py` file:

    # %% cell 2, answer: squares
    def squares(n): ...
"""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from autograder.model.code import CellStart, Source
from autograder.model.results import Note
from autograder.source.lines import logical_lines
from autograder.source.statements import FUTURE_IN_A_CELL

CELL_BREAK = "\n\n"
CODE_STUB = "# YOUR CODE HERE\nraise NotImplementedError()"
TEXT_STUB = "YOUR ANSWER HERE"

_HEADING = re.compile(
    r"^# %% (?P<text>\[markdown\] )?cell (?P<number>\d{1,6})"
    r"(?:, (?P<role>read-only|answer|test|task): (?P<id>\S+))? *$",
    re.MULTILINE,
)
_LINE_ENDING = re.compile(r"\r\r?\n|\r")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PICTURE_TYPES = ("image/png", "image/jpeg")
_BASE64_PICTURE = re.compile(r"(?:iVBORw0KGgo|/9j/)[A-Za-z0-9+/]*+={0,2}")
# These two limits are for one written answer.
MOST_PICTURES = 6
_PICTURE_CHARACTERS = 2_000_000

# These recognise what IPython adds to Python, such as `%%time`, `x = !ls` and `np.dot?`.
_CELL_MAGIC = re.compile(r"(?:[ \t]*+(?:#.*)?\n)*+[ \t]*+%%(\w+)(.*)")
_RUNS_ITS_BODY = {"time", "timeit", "capture", "prun", "memit", "debug", "python", "python3"}
_WRITES_ITS_BODY = {"writefile", "file"}
_PYTHON_FILE = re.compile(r"\.py['\"]?(?:\s|$)", re.IGNORECASE)
_ASSIGNED_NAMES = r"(?:[\w., \t]++=[ \t]*+)?"
_LINE_MAGIC = re.compile(
    rf"[ \t]*+(?:{_ASSIGNED_NAMES}[%!]|\?|[\w.*]++\?\??[ \t]*+$|(?:pip3?|conda) +(?:un)?install\b)"
    r"(?:\\\n|.)*+",
    re.MULTILINE,
)
_MAGIC_PARTS = re.compile(rf"({_ASSIGNED_NAMES})(?:%(\w+)|!)(.*)", re.DOTALL)
_TIMED = re.compile(rf"({_ASSIGNED_NAMES})%time[ \t]+")
_PROMPT = re.compile(r"^(?:>>>|\.\.\.)(?: |$)", re.MULTILINE)
_FUTURE = re.compile(r"^from __future__ import [\w, ]+", re.MULTILINE)


class Role(StrEnum):
    """What nbgrader's metadata says that a cell is for."""

    PLAIN = "plain"
    GIVEN = "read-only"
    ANSWER = "answer"
    TEST = "test"
    TASK = "task"
    """A question that has no cell for its answer."""


@dataclass(frozen=True)
class Cell:
    """One cell of a notebook."""

    number: int
    """Its position, counted from 1 at the top of the notebook."""
    is_code: bool
    source: str
    role: Role = Role.PLAIN
    grade_id: str = ""
    """The id that nbgrader gave it, if any."""
    cell_id: str = ""
    """The id that Jupyter or Colab gave it, if any."""
    points: float | None = None
    """Its points in nbgrader, or None if the cell is not graded."""
    pictures: tuple[str, ...] = ()
    """The plots saved under it and the pictures pasted into it, as base64 PNG or JPEG."""

    @property
    def labels(self) -> frozenset[str]:
        """The cell's ids, spelt as the names of tasks are."""
        return frozenset(name_for(label) for label in (self.grade_id, self.cell_id) if label)

    @property
    def is_instructors(self) -> bool:
        """Whether the cell is read-only or a test, so that the instructor's copy runs instead."""
        return self.role in (Role.GIVEN, Role.TEST)


def name_for(label: str) -> str:
    """Make a cell's `grade_id` into a name for a task or question: `1-a` becomes `q1_a`."""
    name = re.sub(r"\W", "_", label, flags=re.ASCII)
    return name if name[:1].isalpha() else f"q{name}"


def as_source(text: str) -> str:
    """Give text Python's own line endings, and replace characters that it cannot compile."""
    return _SURROGATE.sub("\ufffd", _LINE_ENDING.sub("\n", text)).replace("\0", "\u2400")


def is_script(text: str) -> bool:
    """Whether this is a notebook in the form that `as_script` writes."""
    return "# %% " in text and bool(_HEADING.search(as_source(text)))


def read_cells(text: str) -> list[Cell]:
    """Read a script, or a notebook of any version. Raises ValueError if it is damaged."""
    if is_script(text):
        return [cell for cell, _ in _script_cells(as_source(text))]
    try:
        notebook = json.loads(text.lstrip("\ufeff"), strict=False)
        sheets = [notebook] if "cells" in notebook else notebook["worksheets"]
        entries = [entry for sheet in sheets for entry in sheet["cells"]]
        return [cell_from(entry, number) for number, entry in enumerate(entries, 1)]
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        raise ValueError("the notebook is cut short or damaged") from None


def cell_from(entry: Mapping[str, Any], number: int) -> Cell:
    """Read one entry of an `.ipynb` file's list of cells."""
    source = entry.get("source") or entry.get("input") or ""
    if isinstance(source, list):
        # Before version 3 the lines were stored without their endings.
        has_endings = any("\n" in line or "\r" in line for line in source)
        source = ("" if has_endings else "\n").join(source)
    metadata = _as_dict(entry.get("metadata"))
    nbgrader = _as_dict(metadata.get("nbgrader"))
    roles = {"task": Role.TASK, "solution": Role.ANSWER, "grade": Role.TEST, "locked": Role.GIVEN}
    points = None
    if nbgrader.get("grade") or nbgrader.get("task"):
        points = _points_from(nbgrader.get("points"))
    return Cell(
        number,
        is_code=entry.get("cell_type", "code") == "code",
        source=as_source(source).rstrip("\n"),
        role=next((role for key, role in roles.items() if nbgrader.get(key)), Role.PLAIN),
        grade_id=_id_from(nbgrader.get("grade_id")),
        cell_id=_id_from(metadata.get("id")) or _id_from(entry.get("id")),
        points=points,
        pictures=tuple(_pictures(entry)),
    )


def _as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _id_from(value: object) -> str:
    return re.sub(r"\s", "_", as_source(value)) if isinstance(value, str) else ""


def _points_from(value: Any) -> float:
    try:
        return round(float(value), 2)
    except (TypeError, ValueError, OverflowError):
        return 0


def _pictures(entry: Mapping[str, Any]) -> Iterator[str]:
    """Yield the base64 text of each picture in a cell's outputs and attachments."""
    outputs = entry.get("outputs")
    bundles = [_as_dict(output).get("data") for output in outputs] if type(outputs) is list else []
    for bundle in map(_as_dict, [*bundles, *_as_dict(entry.get("attachments")).values()]):
        data = next((bundle[kind] for kind in _PICTURE_TYPES if kind in bundle), None)
        if isinstance(data, list):
            data = "".join(map(str, data))
        if isinstance(data, str):
            yield data.replace("\n", "")


def pictures_to_show(pictures: Iterable[str]) -> tuple[str, ...]:
    """Keep the pictures that are base64 PNG or JPEG and that fit the limits for one answer."""
    kept: list[str] = []
    for picture in pictures:
        fits = sum(map(len, kept)) + len(picture) <= _PICTURE_CHARACTERS
        if fits and len(kept) < MOST_PICTURES and _BASE64_PICTURE.fullmatch(picture):
            kept.append(picture)
    return tuple(kept)


def as_script(cells: Iterable[Cell]) -> str:
    """Write cells as one Python file, in which the text cells are comments."""
    parts = []
    for cell in cells:
        heading = f"# %% {'' if cell.is_code else '[markdown] '}cell {cell.number}"
        if cell.grade_id and cell.role is not Role.PLAIN:
            heading += f", {cell.role}: {cell.grade_id}"
        lines = cell.source.split("\n")
        if not cell.is_code:
            lines = [f"# {line}" if line else "#" for line in lines]
        parts.append("\n".join([heading, *lines]))
    return CELL_BREAK.join(parts) + "\n"


def _script_cells(script: str) -> Iterator[tuple[Cell, int]]:
    """Yield each cell of a script with the number of its first line."""
    headings = list(_HEADING.finditer(script))
    opening = script[: headings[0].start()]
    if opening.strip():
        yield Cell(1, is_code=True, source=opening.rstrip("\n")), 1
    first_line = opening.count("\n") + 2
    ends = [*(heading.start() for heading in headings[1:]), len(script)]
    for heading, end in zip(headings, ends, strict=True):
        source = script[heading.end() + 1 : end].rstrip("\n")
        if heading["text"]:
            source = re.sub(r"(?m)^# ?", "", source)
        role, grade_id = Role(heading["role"] or Role.PLAIN), heading["id"] or ""
        yield Cell(int(heading["number"]), not heading["text"], source, role, grade_id), first_line
        first_line += script.count("\n", heading.start(), end)


def without_duplicates(cells: Sequence[Cell]) -> list[Cell]:
    """If cells share a `grade_id`, only the last keeps it and its role, as in nbgrader."""
    last = {cell.grade_id: cell for cell in cells}
    return [
        cell
        if cell.grade_id and last[cell.grade_id] is cell
        else replace(cell, role=Role.PLAIN, grade_id="")
        for cell in cells
    ]


def cell_as_python(cell: str, keep_magics: bool = False) -> str:
    """Return the cell as Python, line for line. A magic or a shell line becomes `pass`.

    With `keep_magics` each becomes the call of `get_ipython()` that IPython makes of it.
    """
    if magic := _CELL_MAGIC.match(cell):
        name, arguments, body = magic[1], magic[2].strip(), cell[magic.end() :]
        above = "\n" * magic[0].count("\n")
        has_effect = name in _WRITES_ITS_BODY or (name == "capture" and arguments)
        if keep_magics and has_effect:
            call = f"get_ipython().run_cell_magic({name!r}, {arguments!r}, {body[1:]!r})"
            return above + call + "\n" * body.count("\n")
        writes_code = name in _WRITES_ITS_BODY and _PYTHON_FILE.search(arguments)
        if not (name in _RUNS_ITS_BODY or writes_code):
            return "\n" * cell.count("\n")
        cell = above + body
    if cell.lstrip().startswith(">>>"):
        cell = _PROMPT.sub("", cell)
    # Any cell may begin with this import, but a file of joined cells may have it only at the top.
    cell = _FUTURE.sub(_statement_for_future, _dedent(cell))
    lines = cell.split("\n")
    for line in logical_lines(cell, not_python=_LINE_MAGIC):
        if _LINE_MAGIC.match(line.text):
            statement = _statement_for_magic(line.text, keep_magics).split("\n")
            padding = [""] * (line.stop - line.first - len(statement))
            lines[line.first : line.stop] = [line.margin + statement[0], *statement[1:], *padding]
    return "\n".join(lines)


def _statement_for_future(found: re.Match[str]) -> str:
    return FUTURE_IN_A_CELL if "annotations" in found[0] else "pass"


def _dedent(cell: str) -> str:
    """Remove the margin of a cell that is indented as a whole, which IPython forgives."""
    lines = cell.split("\n")
    first = next((line for line in lines if line.strip()), "")
    margin = first.removesuffix(first.lstrip(" \t"))
    code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    if first.lstrip().startswith("#") and not all(line.startswith(margin) for line in code):
        return cell
    return "\n".join(line.removeprefix(margin) for line in lines)


def _statement_for_magic(magic: str, keep_magics: bool) -> str:
    """Return the Python statement that replaces a line such as `%time f()` or `!ls`."""
    if timed := _TIMED.match(magic):
        return timed[1] + magic[timed.end() :]
    if magic.startswith("%pylab"):
        return "from pylab import *"
    parts = _MAGIC_PARTS.match(magic)
    if not (keep_magics and parts):
        return "pass"
    targets, name, arguments = parts[1], parts[2], parts[3].replace("\\\n", " ").strip()
    if name:
        return f"{targets}get_ipython().run_line_magic({name!r}, {arguments!r})"
    return f"{targets}get_ipython().{'getoutput' if targets else 'system'}({arguments!r})"


@dataclass(frozen=True)
class JoinedCells:
    """A notebook's code cells, or a project's files, as one text."""

    text: str
    starts: tuple[CellStart, ...]
    pieces: tuple[str, ...]
    """The plain Python of each cell in `starts`, with its lines where they are in the cell."""

    @property
    def first_lines(self) -> list[int]:
        return [start.first_line for start in self.starts]


def join_at_lines(pieces: Sequence[str], first_lines: Sequence[int]) -> str:
    """Join pieces of code, adding blank lines so that each starts at its line in `first_lines`."""
    lines: list[str] = []
    for piece, first_line in zip(pieces, first_lines, strict=True):
        lines += [""] * (first_line - 1 - len(lines))
        lines += piece.split("\n")
    return "\n".join(lines)


def join_cells(cells: Sequence[Cell], imported: bool, script: str = "") -> JoinedCells:
    """Join the code cells. If they were read from a `script`, every line stays where it was.

    In an `imported` notebook, an instructor's cell keeps its place but has no code.
    """
    if script:
        text = as_source(script)
        first_lines = [line for _, line in _script_cells(text)]
        placed = [(c, line) for c, line in zip(cells, first_lines, strict=True) if c.is_code]
    else:
        placed, line = [], 1
        for cell in cells:
            if cell.is_code and (cell.source.strip() or (imported and cell.grade_id)):
                placed.append((cell, line))
                line += (cell.source + CELL_BREAK).count("\n")
        text = CELL_BREAK.join(cell.source for cell, _ in placed)
    starts, pieces = [], []
    for cell, line in placed:
        starts.append(CellStart(cell.number, line, grade_id=cell.grade_id))
        code = cell_as_python(cell.source, keep_magics=imported)
        if imported and cell.is_instructors:
            # Keep only a `__future__` import, which changes how the student's later cells compile.
            code = FUTURE_IN_A_CELL if FUTURE_IN_A_CELL in code else ""
        pieces.append(code)
    return JoinedCells(text, tuple(starts), tuple(pieces))


def notebook_source(filename: str, text: str, imported: bool) -> Source:
    """Read a notebook on the student's own machine. Raises ValueError if it is damaged.

    In an `imported` notebook, a cell with a syntax error is left out, as Jupyter would not run it.
    """
    cells = read_cells(text)
    if imported:
        cells = without_duplicates(cells)
    joined = join_cells(cells, imported, text if is_script(text) else "")
    pieces, notes = list(joined.pieces), []
    for index, start in enumerate(joined.starts):
        if imported and (error := syntax_error_in(pieces[index])):
            said = f"This cell did not run, because it has a syntax error: {error.msg}."
            notes.append(Note(start.first_line + (error.lineno or 1) - 1, said))
            pieces[index] = ""
    code = join_at_lines(pieces, joined.first_lines)
    return Source(filename, joined.text, code, tuple(notes), cells=joined.starts)


def syntax_error_in(code: str) -> SyntaxError | None:
    """Say why Python cannot compile this code, if it cannot."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(ast.parse(code), "<cell>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("the code is nested too deeply")
    return None


def defined_in_text_cells(cells: Sequence[Cell], functions: Iterable[str]) -> dict[str, int]:
    """Find these functions and classes in Markdown or raw cells. Returns each cell's number."""
    found = {}
    for name in functions:
        definition = re.compile(rf"^(?:def|class) +{re.escape(name)} *[(:]", re.MULTILINE)
        for cell in cells:
            # A cell with ``` fences quotes code as an example, and was not made text by accident.
            if not cell.is_code and "```" not in cell.source and definition.search(cell.source):
                found[name] = cell.number
    return found


def lines_between_marks(text: str, kind: str) -> set[int]:
    """Return the numbers of the lines from each `BEGIN kind` to its `END kind`, marks included."""
    found, is_inside = set(), False
    for number, line in enumerate(text.split("\n"), 1):
        if is_inside or f"BEGIN {kind}" in line:
            found.add(number)
            is_inside = f"END {kind}" not in line
    return found


def clear_solutions(text: str, stub: str) -> str:
    """Put `stub` in place of each marked solution, indented as its opening mark is."""
    # This file is in every release, which is searched for solution marks, so we never write one.
    kind = "SOLUTION"
    solution_lines, kept = lines_between_marks(text, kind), []
    for number, line in enumerate(text.split("\n"), 1):
        if f"BEGIN {kind}" in line:
            kept.append(textwrap.indent(stub, line.removesuffix(line.lstrip())))
        elif number not in solution_lines:
            kept.append(line)
    return "\n".join(kept)
