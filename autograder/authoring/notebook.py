"""Builds the notebook in its three forms: nbgrader's source, the release, and the solution.

For an imported assignment we start from the instructor's notebook. Otherwise we build one from the
handout and the reference, and its cells have these ids, which are also their nbgrader `grade_id`s:

    code-<task>        a stub to fill in
    given-<task>       code that students get whole
    check-<task>       the graded cell, which carries the task's points
    answer-<question>  a written answer, whose `grade_id` is just the question's name
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import distribution
from itertools import chain, groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import resvg_py

from autograder.authoring.handout import (
    Medium,
    data_uri,
    figure_name,
    handout_as_written,
    handout_place,
    late_section,
    markdown_parser,
    with_instructions,
)
from autograder.authoring.stub import Form, lines_in_form
from autograder.course import Materials
from autograder.course.folder import FIGURE_SUFFIXES
from autograder.course.notebook import answered_text
from autograder.course.regions import answer_strings, last_line, regions
from autograder.model.assignment import Task
from autograder.model.errors import KitError
from autograder.source.notebook import TEXT_STUB
from autograder.source.statements import Names, is_main_guard

Json = dict[str, Any]

_IMPORT = "from autograder.student import notebook\n\n"
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
# This matches the address in `![text](address)` or `src="address"`.
_IMAGE_ADDRESS = re.compile(r"""(?<=\]\()[^()\s]+(?=[)\s])|(?<=src=["'])[^"']+""")
_FIGURE_ZOOM = 1.25
_MARKER = re.compile(r"<!--\s*(?:(task|question)\s*:\s*(.*?)|(plots|explore))\s*-->", re.IGNORECASE)
_DRAWING_HEADINGS = {"plots": "Plots", "explore": "Further experiments"}


@dataclass(frozen=True)
class CellPlace:
    """A *marker*: a comment in the handout, such as `<!-- task: step -->`, where cells go."""

    kind: str
    """One of `task`, `question`, `plots` and `explore`."""
    name: str = ""

    def __str__(self) -> str:
        return f"<!-- {self.kind}: {self.name} -->" if self.name else f"<!-- {self.kind} -->"


@dataclass(frozen=True, order=True)
class Piece:
    """A top-level statement of the reference, with the blank lines and comments above it."""

    start: int
    stop: int
    """`lines[start:stop]` is its text."""
    is_given: bool
    """Whether students get it as it is, with nothing to write."""
    binds: frozenset[str]
    """The global names that it defines."""
    reads: frozenset[str]


def notebook_in_form(materials: Materials, form: Form) -> Json:
    """Build the notebook. The `MARKED` form is left unlocked, since nbgrader locks it later."""
    if materials.assignment.notebook:
        notebook = _imported_notebook(materials, form)
    else:
        cells = list(_new_cells(materials, form))
        notebook = {"cells": cells, "metadata": _METADATA, "nbformat": 4, "nbformat_minor": 5}
    is_instructors_own = materials.assignment.notebook and form is Form.MARKED
    late = late_section(materials.assignment)
    if late and not is_instructors_own:
        notebook["cells"].append(text_cell(late, "text-0"))
        # Cells may have ids only from format 4.5 on.
        if notebook.get("nbformat_minor", 0) < 5:
            del notebook["cells"][-1]["id"]
    if form is not Form.MARKED:
        for cell in notebook["cells"]:
            _lock(cell)
    return notebook


def notebook_file(materials: Materials, form: Form) -> bytes:
    return notebook_bytes(notebook_in_form(materials, form))


def _imported_notebook(materials: Materials, form: Form) -> Json:
    notebook = without_outputs(json.loads(materials.private[materials.assignment.notebook]))
    if form is Form.MARKED:
        return notebook
    source = materials.source_notebook
    for entry, cell in zip(notebook["cells"], source.cells, strict=True):
        text = source.released[cell.grade_id] if form is Form.STUB else answered_text(cell)
        entry["source"] = text
        # Drop each attached image that the new text does not show, since it may be an answer.
        pasted = entry.pop("attachments", {})
        if shown := {name: pasted[name] for name in pasted if name in unquote(text)}:
            entry["attachments"] = shown
    return notebook


def notebook_prose(materials: Materials) -> str:
    """Return the text cells of an imported notebook's release, with their pictures embedded."""

    def embed(cell: Json, address: re.Match[str]) -> str:
        name = unquote(address[0]).removeprefix("attachment:").removeprefix("./")
        # An attachment maps a type such as `image/png` to base64 text, or to a list of its lines.
        for kind, lines in cell.get("attachments", {}).get(name, {}).items():
            return f"data:{kind};base64,{''.join(''.join(lines).split())}"
        is_picture = name in materials.public and Path(name).suffix.lower() in FIGURE_SUFFIXES
        return data_uri(name, materials.public[name]) if is_picture else address[0]

    cells = notebook_in_form(materials, Form.STUB)["cells"]
    text_cells = [cell for cell in cells if cell["cell_type"] == "markdown"]
    return "\n\n".join(
        _IMAGE_ADDRESS.sub(partial(embed, cell), cell["source"]) for cell in text_cells
    )


def without_outputs(notebook: Json) -> Json:
    """Remove the outputs and metadata that a run left in a notebook. They could show an answer."""
    for key in ("widgets", "celltoolbar"):
        notebook.setdefault("metadata", {}).pop(key, None)
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell.get("source", ""))
        for key in ("execution", "executionInfo", "ExecuteTime", "outputId", "colab"):
            cell.setdefault("metadata", {}).pop(key, None)
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    return notebook


def notebook_bytes(notebook: Json) -> bytes:
    """Write a notebook as Jupyter does, with each cell's text as a list of lines."""
    cells = [c | {"source": c["source"].splitlines(keepends=True)} for c in notebook["cells"]]
    text = json.dumps(notebook | {"cells": cells}, indent=1, sort_keys=True, ensure_ascii=False)
    return f"{text}\n".encode(errors="replace")


def _lock(cell: Json) -> None:
    """Lock a cell and add its checksum, as nbgrader does. Importing nbgrader would be slow."""
    entry = cell["metadata"].get("nbgrader", {})
    is_graded, is_answer = bool(entry.get("grade")), bool(entry.get("solution"))
    is_locked = not is_answer and (is_graded or bool(entry.get("locked")))
    if is_locked:
        cell["metadata"]["editable"] = False
    if is_locked or is_answer:
        cell["metadata"]["deletable"] = False
        hashed = [cell["source"], cell["cell_type"], is_graded, is_answer, is_locked]
        hashed += [entry.get("grade_id", ""), float(entry.get("points") or 0) if is_graded else ""]
        content = "".join(map(str, hashed)).encode(errors="replace")
        checksum = hashlib.md5(content, usedforsecurity=False).hexdigest()
        entry.update(checksum=checksum, cell_type=cell["cell_type"])


def text_cell(source: str, cell_id: str, metadata: Json | None = None) -> Json:
    return {"cell_type": "markdown", "id": cell_id, "metadata": metadata or {}, "source": source}


def code_cell(source: str, cell_id: str, metadata: Json | None = None) -> Json:
    not_run: Json = {"cell_type": "code", "execution_count": None, "outputs": []}
    return text_cell(source, cell_id, metadata) | not_run


def nbgrader_metadata(
    grade_id: str, *, solution: bool = False, points: float | None = None
) -> Json:
    """Return the metadata of an answer (`solution`), a test (`points`) or a read-only cell."""
    entry = {
        "schema_version": 3,
        "grade_id": grade_id,
        "grade": points is not None,
        "solution": solution,
        "locked": not solution,
        "task": False,
    }
    return {"nbgrader": entry if points is None else entry | {"points": points}}


def _new_cells(materials: Materials, form: Form) -> Iterator[Json]:
    """Make the cells from the handout's sections and the reference's statements."""
    lines = list(chain(*lines_in_form(materials, form).values()))
    pieces = _pieces_by_task(materials)
    for number, part in enumerate(outline(materials), 1):
        match part:
            case str():
                text = with_instructions(part, materials, Medium.NOTEBOOK)
                yield text_cell(_with_figures(materials, text), f"text-{number}")
            case CellPlace("task", name):
                yield from _task_cells(materials.assignment.task(name), pieces[name], lines)
            case CellPlace("question", name):
                yield from _question_cells(materials, name, form)
            case CellPlace(module):
                yield code_cell(f'{_IMPORT}notebook.draw("{module}")', module)


def outline(materials: Materials) -> list[str | CellPlace]:
    """List the handout's sections and markers. A missing marker is added, under a new heading."""
    assignment = materials.assignment
    headings = {CellPlace("task", task.name): task.title for task in assignment.tasks}
    headings |= {CellPlace("question", q.name): "Written answer" for q in assignment.questions}
    headings |= {
        CellPlace(k): title
        for k, title in _DRAWING_HEADINGS.items()
        if f"{k}.py" in materials.public
    }
    order = list(headings)
    parts = _split_handout(materials, order)
    for rank, marker in enumerate(order):
        if marker not in parts:
            # The new section goes after all earlier markers, and before the next marker's section.
            start = max((parts.index(earlier) + 1 for earlier in order[:rank]), default=0)
            place = next((i for i in range(start, len(parts)) if parts[i] in order), len(parts))
            if start < place < len(parts) and str(parts[place - 1]).startswith("##"):
                place -= 1
            parts[place:place] = [f"## {headings[marker]}", marker]
    return parts


def _split_handout(materials: Materials, known: list[CellPlace]) -> list[str | CellPlace]:
    """Cut the handout at each heading and marker. Refuses a marker that is not in `known`."""
    text = handout_as_written(materials)
    lines = text.split("\n")
    parts: list[str | CellPlace] = []
    allowed, lines_used = list(known), 0
    for token in markdown_parser(materials).parse(text):
        if token.map is None:
            continue
        start, end = token.map
        found = _MARKER.fullmatch(token.content.strip()) if token.type == "html_block" else None
        if found:
            marker = CellPlace((found[1] or found[3]).lower(), found[2] or "")
            if marker not in allowed:
                raise KitError(
                    f"{handout_place(materials)}:{start + 1}: {marker} is unknown, repeated or out "
                    f"of order. Use each of these at most once: {', '.join(map(str, known))}."
                )
            # Tasks have to stay in order, so from now on refuse the markers of earlier tasks.
            if marker.kind == "task":
                del allowed[: allowed.index(marker)]
            allowed.remove(marker)
            parts += ["\n".join(lines[lines_used:start]), marker]
            lines_used = end
        elif token.type == "heading_open" and token.level == 0:
            parts.append("\n".join(lines[lines_used:start]))
            lines_used = start
    parts.append("\n".join(lines[lines_used:]))
    trimmed = [part.strip("\n") if isinstance(part, str) else part for part in parts]
    return [part for part in trimmed if str(part).strip()]


def _pieces_by_task(materials: Materials) -> dict[str, list[Piece]]:
    """Give each piece of the reference to the first task whose code could need it."""
    assignment, pieces = materials.assignment, _pieces(materials)
    stubs = [piece for piece in pieces if piece.binds.intersection(assignment.functions)]
    unplaced = set(pieces)
    by_task: dict[str, list[Piece]] = {}
    for task in assignment.tasks:
        # In a notebook imported by version 0.2 of the kit, a line `x_at_TASK = x` ends each task.
        ends = [p for p in pieces if any(name.endswith(f"_at_{task.name}") for name in p.binds)]
        waiting = []
        for piece in pieces:
            # A piece goes with the nearest stub above it. The first task gets the top of the file.
            above = [stub for stub in stubs if stub <= piece]
            if ends or not above or above[-1].binds.intersection(task.functions):
                waiting.append(piece)
        taken = []
        while waiting:
            piece = waiting.pop()
            if piece in unplaced and (not ends or piece <= ends[-1]):
                unplaced.remove(piece)
                taken.append(piece)
                # Also take the pieces that this piece uses, except for a stub that is further down.
                needed = [other for other in pieces if other.binds & piece.reads]
                waiting += [other for other in needed if other not in stubs or other < piece]
        by_task[task.name] = sorted(taken)
    return by_task


def _pieces(materials: Materials) -> list[Piece]:
    """Cut the reference into pieces, without its written answers and its `__main__` demo."""
    marked = regions(materials.reference)
    answers = answer_strings(materials.tree, materials.assignment).values()
    pieces: list[Piece] = []
    start = 0
    for node in materials.tree.body:
        # A closing mark is a comment, so it lies just outside the statement's own lines.
        touching = [region for region in marked if region.touches(node)]
        stop = max([start, last_line(node), *(region.end for region in touching)])
        names = Names(node)
        binds, reads = frozenset(names.binds), frozenset(names.reads)
        if pieces and node.lineno < start:
            # Statements between the same pair of marks make one piece.
            last = pieces.pop()
            pieces.append(replace(last, binds=last.binds | binds, reads=last.reads | reads))
        elif node not in answers and (touching or not is_main_guard(node)):
            pieces.append(Piece(start, stop, is_given=not touching, binds=binds, reads=reads))
        start = stop
    return pieces


def _task_cells(task: Task, pieces: list[Piece], lines: list[str]) -> Iterator[Json]:
    """Yield a task's cells, with given code and stubs kept apart, and then its check cell."""
    seen: Counter[str] = Counter()
    for is_given, group in groupby(pieces, key=lambda piece: piece.is_given):
        kind = f"{'given' if is_given else 'code'}-{task.name}"
        seen[kind] += 1
        name = kind if seen[kind] == 1 else f"{kind}-{seen[kind]}"
        if code := "".join("".join(lines[p.start : p.stop]) for p in group).strip("\n"):
            yield code_cell(code, name, nbgrader_metadata(name, solution=not is_given))
    name, code = f"check-{task.name}", f'{_IMPORT}notebook.check("{task.name}")'
    yield code_cell(code, name, nbgrader_metadata(name, points=task.points))


def _question_cells(materials: Materials, name: str, form: Form) -> Iterator[Json]:
    question = next(q for q in materials.assignment.questions if q.name == name)
    answer = materials.model_answers[name]
    if form is Form.MARKED:
        answer = f"### BEGIN SOLUTION\n{answer}\n### END SOLUTION"
    elif form is Form.STUB:
        answer = "# YOUR CODE HERE" if question.code else TEXT_STUB
    prompt = f"{question.prompt}\n\n*Double-click the next cell, and write your answer there.*"
    metadata = nbgrader_metadata(name, solution=True, points=question.points)
    new_cell = code_cell if question.code else text_cell
    yield text_cell(prompt, f"prompt-{name}")
    yield new_cell(answer, f"answer-{name}", metadata)


def _with_figures(materials: Materials, text: str) -> str:
    """Embed figures as bitmaps: the one form that JupyterLab, VS Code and Colab all show."""

    def embed(address: re.Match[str]) -> str:
        is_figure = re.match(r"(\./)?figures/", address[0])
        if not is_figure or (name := figure_name(materials, address[0])) is None:
            return address[0]
        if name.lower().endswith(".svg"):
            return data_uri("figure.png", _svg_as_png(materials, name))
        return data_uri(name, materials.public[name])

    return _IMAGE_ADDRESS.sub(embed, text)


def _svg_as_png(materials: Materials, name: str) -> bytes:
    # matplotlib's fonts are on every machine, so the picture does not depend on who builds it.
    fonts = Path(str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")))
    try:
        picture = resvg_py.svg_to_bytes(
            svg_string=materials.public[name].decode("utf-8-sig"),
            background="white",
            zoom=_FIGURE_ZOOM,
            skip_system_fonts=True,
            font_files=[str(path) for path in sorted(fonts.glob("DejaVu*.ttf"))],
            font_family="DejaVu Sans",
            sans_serif_family="DejaVu Sans",
            serif_family="DejaVu Serif",
            monospace_family="DejaVu Sans Mono",
        )
    except ValueError as error:
        place = f"assignments/{materials.assignment.name}/{name}"
        raise KitError(f"{place} cannot be drawn ({error}). Save it again as plain SVG.") from None
    return bytes(picture)
