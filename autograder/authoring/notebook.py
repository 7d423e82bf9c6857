"""Builds the notebook in its three forms: nbgrader's source, the release, and the solution.

An imported notebook is the instructor's own. Any other is made from the handout and the reference.
There a cell's id is also its nbgrader `grade_id`: `code-<task>` for a stub, `given-<task>` for code
that students get whole, and `check-<task>` for the graded cell that carries the task's points. The
exception is a written answer, whose id is `answer-<question>` and whose `grade_id` is its name.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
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
    late_section,
    with_instructions,
)
from autograder.authoring.outline import Marker, Piece, outline, pieces_by_task
from autograder.authoring.stub import Form, lines_in_form
from autograder.course import Materials
from autograder.course.folder import FIGURE_SUFFIXES
from autograder.course.notebook import answered_text
from autograder.model.assignment import Task
from autograder.model.errors import KitError
from autograder.source.notebook import TEXT_STUB

Json = dict[str, Any]

_IMPORT = "from autograder.student import notebook\n\n"
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
_IMAGE = re.compile(r"""(?<=\]\()[^()\s]+(?=[)\s])|(?<=src=["'])[^"']+""")
_FIGURE_ZOOM = 1.25


def notebook_in_form(materials: Materials, form: Form) -> Json:
    """Build the notebook. The marked form is for nbgrader, which locks the cells by itself."""
    if materials.assignment.notebook:
        notebook = _imported(materials, form)
    else:
        cells = list(_new_cells(materials, form))
        notebook = {"cells": cells, "metadata": _METADATA, "nbformat": 4, "nbformat_minor": 5}
    is_instructors_own = materials.assignment.notebook and form is Form.MARKED
    if (late := late_section(materials.assignment)) and not is_instructors_own:
        notebook["cells"].append(text_cell(late, "text-0"))
        if notebook.get("nbformat_minor", 0) < 5:
            del notebook["cells"][-1]["id"]
    if form is not Form.MARKED:
        for cell in notebook["cells"]:
            _lock(cell)
    return notebook


def notebook_file(materials: Materials, form: Form) -> bytes:
    return notebook_bytes(notebook_in_form(materials, form))


def _imported(materials: Materials, form: Form) -> Json:
    notebook = without_outputs(json.loads(materials.private[materials.assignment.notebook]))
    if form is Form.MARKED:
        return notebook
    source = materials.source_notebook
    for entry, cell in zip(notebook["cells"], source.cells, strict=True):
        text = source.released[cell.grade_id] if form is Form.STUB else answered_text(cell)
        entry["source"] = text
        # A picture that only a solution showed would stay behind in the file.
        pasted = entry.pop("attachments", {})
        if shown := {name: pasted[name] for name in pasted if name in unquote(text)}:
            entry["attachments"] = shown
    return notebook


def _new_cells(materials: Materials, form: Form) -> Iterator[Json]:
    lines = list(chain(*lines_in_form(materials, form).values()))
    pieces = pieces_by_task(materials)
    for number, part in enumerate(outline(materials), 1):
        match part:
            case str():
                text = with_instructions(part, materials, Medium.NOTEBOOK)
                yield text_cell(_with_figures(materials, text), f"text-{number}")
            case Marker("task", name):
                yield from _task_cells(materials.assignment.task(name), pieces[name], lines)
            case Marker("question", name):
                yield from _question_cells(materials, name, form)
            case Marker(module):
                yield code_cell(f'{_IMPORT}notebook.draw("{module}")', module)


def notebook_prose(materials: Materials) -> str:
    """Return the text cells of an imported notebook's release, with their pictures embedded."""
    parts = []
    for cell in notebook_in_form(materials, Form.STUB)["cells"]:

        def embed(address: re.Match[str], cell: Json = cell) -> str:
            name = unquote(address[0]).removeprefix("attachment:").removeprefix("./")
            for kind, data in cell.get("attachments", {}).get(name, {}).items():
                return f"data:{kind};base64,{''.join(''.join(data).split())}"
            is_picture = name in materials.public and Path(name).suffix.lower() in FIGURE_SUFFIXES
            return data_uri(name, materials.public[name]) if is_picture else address[0]

        if cell["cell_type"] == "markdown":
            parts.append(_IMAGE.sub(embed, cell["source"]))
    return "\n\n".join(parts)


def without_outputs(notebook: Json) -> Json:
    """Clear all that running the notebook left in it, any of which could show an answer."""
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
    cells = [cell | {"source": cell["source"].splitlines(True)} for cell in notebook["cells"]]
    text = json.dumps(notebook | {"cells": cells}, indent=1, sort_keys=True, ensure_ascii=False)
    return f"{text}\n".encode(errors="replace")


def _lock(cell: Json) -> None:
    """Lock a cell and add its checksum, as `nbgrader generate_assignment` does, but far sooner."""
    entry = cell["metadata"].get("nbgrader", {})
    is_graded, is_answer = bool(entry.get("grade")), bool(entry.get("solution"))
    is_locked = not is_answer and (is_graded or bool(entry.get("locked")))
    if is_locked:
        cell["metadata"]["editable"] = False
    if is_locked or is_answer:
        cell["metadata"]["deletable"] = False
        facts = [cell["source"], cell["cell_type"], is_graded, is_answer, is_locked]
        facts += [entry.get("grade_id", ""), float(entry.get("points") or 0) if is_graded else ""]
        content = "".join(map(str, facts)).encode(errors="replace")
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
    """Describe an answer cell, a test cell (which has points) or a read-only cell."""
    entry = {
        "schema_version": 3,
        "grade_id": grade_id,
        "grade": points is not None,
        "solution": solution,
        "locked": not solution,
        "task": False,
    }
    return {"nbgrader": entry if points is None else entry | {"points": points}}


def _task_cells(task: Task, pieces: list[Piece], lines: list[str]) -> Iterator[Json]:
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
            return data_uri("figure.png", _png(materials, name))
        return data_uri(name, materials.public[name])

    return _IMAGE.sub(embed, text)


def _png(materials: Materials, name: str) -> bytes:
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


def source_notebook(materials: Materials) -> Json:
    return notebook_in_form(materials, Form.MARKED)


def release_notebook(materials: Materials) -> bytes:
    return notebook_file(materials, Form.STUB)


def solution_notebook(materials: Materials) -> bytes:
    return notebook_file(materials, Form.ANSWERED)
