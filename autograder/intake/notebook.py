"""Reads a student's copy of an imported nbgrader notebook, and matches its cells with ours."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autograder.course import Materials
from autograder.course.notebook import SourceNotebook
from autograder.course.tested_answers import answer_map
from autograder.intake import kinds
from autograder.intake.parsed_file import ParsedFile, ParsingBudget, is_notebook, notebook_cells
from autograder.model.errors import NeedsAttention
from autograder.source.notebook import (
    CODE_STUB,
    TEXT_STUB,
    Cell,
    Role,
    as_source,
    cell_as_python,
    is_script,
    join_cells,
    without_duplicates,
)

_PLACEHOLDERS = {*CODE_STUB.split("\n"), TEXT_STUB, ""}
_EXERCISES = (Role.ANSWER, Role.TEST)


@dataclass(frozen=True)
class NotebookCopy(ParsedFile):
    """A file that may be the notebook. Each cell has the role that the instructor's cell has."""

    is_ours: bool = False
    work: tuple[str, ...] = ()
    """The text of each cell that the student changed or added."""


def read_copy(
    name: str, text: str, materials: Materials, budget: ParsingBudget
) -> NotebookCopy | None:
    """Read a notebook, or a Python file handed in instead of one. Return None for other files."""
    notebook = materials.source_notebook
    script = text if is_script(text) else ""
    if script or is_notebook(name, text):
        cells = notebook_cells(text)
    elif kinds.is_named_as_work(name) and not materials.assignment.files:
        cells = [Cell(1, True, as_source(text))]
    else:
        return None
    budget.spend("\n".join(cell.source for cell in cells if cell.is_code))
    matched = _matched_cells(cells, notebook, restore_types=not script)
    work = tuple(
        cell.source.strip()
        for cell in matched
        if not cell.is_instructors
        and cell.source.split() != notebook.released.get(cell.grade_id, "").split()
    )
    joined = join_cells(matched, imported=True, script=script)
    return NotebookCopy(name, joined, matched, is_ours=_is_ours(cells, materials), work=work)


def _matched_cells(
    cells: Sequence[Cell], notebook: SourceNotebook, restore_types: bool
) -> list[Cell]:
    """Give each cell the id, the role and the type of the instructor's cell that it comes from.

    A cell that has lost nbgrader's id is recognised by Jupyter's id, or else by its text. An
    unchanged ungraded cell becomes read-only, so that it is not taken for the student's code.
    """
    graded = {cell.grade_id: cell for cell in notebook.cells if cell.role is not Role.PLAIN}
    present = {cell.grade_id for cell in cells}
    lost = [cell for cell in graded.values() if cell.grade_id not in present]
    by_jupyter_id = {cell.cell_id: cell for cell in lost if cell.cell_id}
    # A cell can be recognised by its text only if no other cell was released with that text.
    uses = Counter(notebook.released.values())
    unique = [cell for cell in lost if uses[notebook.released[cell.grade_id]] == 1]
    by_text = {_text_key(c.is_code, notebook.released[c.grade_id]): c for c in unique}
    plain = [cell for cell in notebook.cells if cell.role is Role.PLAIN]
    ungraded = {_text_key(c.is_code, notebook.released[c.grade_id]): c for c in plain}

    with_our_ids = []
    keys = [_text_key(cell.is_code, cell.source) for cell in cells]
    for cell, key in zip(cells, keys, strict=True):
        ours = graded.get(cell.grade_id) or by_jupyter_id.get(cell.cell_id) or by_text.get(key)
        with_our_ids.append(replace(cell, grade_id=ours.grade_id if ours else ""))
    matched = []
    for cell, key in zip(without_duplicates(with_our_ids), keys, strict=True):
        if ours := graded.get(cell.grade_id):
            is_code = ours.is_code if restore_types else cell.is_code
            cell = replace(cell, role=ours.role, is_code=is_code)
        elif ours := ungraded.get(key):
            cell = replace(cell, role=Role.GIVEN, grade_id=ours.grade_id)
        matched.append(cell)
    return matched


def _text_key(is_code: bool, source: str) -> object:
    """Return a key that is equal for cells with the same text. An empty cell equals no other."""
    text = (cell_as_python(source, keep_magics=True) if is_code else source).strip()
    return (is_code, text) if source.strip() else object()


def _is_ours(cells: Sequence[Cell], materials: Materials) -> bool:
    """Whether these cells come from this assignment's notebook.

    They must have half the lines of our answer and test cells, or of the whole notebook, or half
    the tasks' names. Matching ids prove nothing, since two weeks' notebooks may both have a `q1`.
    """
    notebook = materials.source_notebook
    theirs = {line.strip() for cell in cells for line in cell.source.split("\n")}
    exercises = [cell for cell in notebook.cells if cell.role in _EXERCISES]
    for group in (exercises, notebook.cells):
        text = "\n".join(notebook.released[cell.grade_id] for cell in group)
        ours = {line.strip() for line in text.split("\n")} - _PLACEHOLDERS
        if ours and 2 * len(ours & theirs) >= len(ours):
            return True
    if any(cell.role in _EXERCISES and cell.grade_id not in notebook.by_id for cell in cells):
        return False
    words = set(re.split(r"[\s(:=]+", "\n".join(cell.source for cell in cells if cell.is_code)))
    asked_for = materials.assignment.functions
    return 2 * len(words.intersection(asked_for)) >= len(asked_for)


def hold_if_tests_have_no_place(copy: ParsedFile, materials: Materials) -> None:
    """Hold work that has lost its answer and test cells, if two answers use the same variable.

    Without those cells every test runs at the end, where it would see only the last value.
    """
    if any(cell.role in _EXERCISES for cell in copy.cells):
        return
    tested = answer_map(materials.source_notebook).tested.values()
    answers = {answer for test in tested for answer in test.own}
    uses = Counter(answer.name for answer in answers)
    if reused := sorted(name for name, count in uses.items() if count > 1):
        raise NeedsAttention(
            f"{copy.name} has lost the notebook's own cells, which say which value of {reused[0]} "
            "answers which exercise. Ask for the work in a fresh copy of the notebook."
        )
