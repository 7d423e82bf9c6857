"""Generates an imported notebook's test file and reference. The course never stores these two.

Only the source notebook is stored, in `solutions/`. Whenever the assignment is read, two files are
made from it: a pytest file with a test for each test cell, and the reference as a script.
"""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace

from autograder.course.notebook import (
    TESTS_FILE,
    SourceNotebook,
    answered_text,
    check_names,
    hidden_lines,
    released_text,
    solution_lines,
    solution_mark_faults,
    source_notebook,
    whole_code,
)
from autograder.course.tested_answers import answer_map
from autograder.model.assignment import SPEC_FILE, Assignment
from autograder.model.errors import KitError
from autograder.source.notebook import Cell, Role, as_script, cell_as_python, syntax_error_in

_TESTS_OPENING = '''\
"""Runs the notebook's test cells for grade.py. To read them, open the notebook."""

CELLS = [
{cells}]
'''
_TEST = """

def {name}(notebook):
    {title!r}
    {name}.__score__ = notebook.run_test(CELLS, {grade_id!r}, {answers!r}, {options})


{name}.__weight__ = {weight!r}
"""


def with_derived_files(
    assignment: Assignment, public: Mapping[str, bytes], private: Mapping[str, bytes]
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """Add the visible tests to the public files, and all tests and the reference to the private."""
    place = f"solutions/{assignment.name}/{assignment.notebook}"
    try:
        notebook = source_notebook(private[assignment.notebook])
    except ValueError:
        raise KitError(f"{place} is damaged. Restore it, or save it again from Jupyter.") from None
    if faults := [*solution_mark_faults(notebook), *_point_faults(notebook, assignment)]:
        raise KitError("\n".join(f"{place}, {fault}" for fault in faults))
    visible = _tests_file(notebook, assignment, with_hidden=False)
    whole = _tests_file(notebook, assignment, with_hidden=True)
    derived = {assignment.filename: _reference(notebook).encode()}
    if whole != visible:
        derived[TESTS_FILE] = whole.encode()
    return {**public, TESTS_FILE: visible.encode()}, {**private, **derived}


def _point_faults(notebook: SourceNotebook, assignment: Assignment) -> Iterator[str]:
    """Report each cell that has points but no task or question, as a newly added cell may."""
    asked = [notebook.cell_of(question) for question in assignment.questions]
    for cell in notebook.cells:
        if cell.points and cell not in asked and not notebook.task_of(cell, assignment):
            yield (
                f"cell {cell.number}: it has points, but no task or question in {SPEC_FILE}. "
                "Import the notebook again with --replace, or give the cell 0 points."
            )


def _tests_file(notebook: SourceNotebook, assignment: Assignment, with_hidden: bool) -> str:
    """Write the pytest file. Each row of its `CELLS` is a `runner.cells.InstructorCell`."""
    asked = [(notebook.answer_cell(question), question.name) for question in assignment.questions]
    rows = []
    for cell in notebook.cells:
        if cell.is_code:
            code = cell_as_python(notebook.released[cell.grade_id], keep_magics=True)
            if with_hidden and hidden_lines(cell.source) and not solution_lines(cell):
                code = whole_code(cell)
            questions = [name for answer, name in asked if answer is cell]
            rows.append(f"    {(cell.grade_id, cell.role.value, code, questions)!r},\n")
    parts = [_TESTS_OPENING.format(cells="".join(rows))]
    for cell in notebook.tests:
        if notebook.task_of(cell, assignment):
            parts += _tests_of(notebook, cell, with_hidden)
    return "".join(parts)


def _tests_of(notebook: SourceNotebook, cell: Cell, with_hidden: bool) -> Iterator[str]:
    """Write the cell's test. If the cell is partly hidden, add a 0-point test of the rest."""
    own = answer_map(notebook).tested[cell.grade_id].own
    answers = [notebook.cells[number - 1].grade_id for number in sorted({a.cell for a in own})]
    names, hidden = check_names(cell), hidden_lines(cell.source)
    for name in names:
        title, options, weight = _title(cell), f"points={cell.points or 0}", cell.points or 1
        is_visible_part = name != names[-1]
        if is_visible_part:
            options, weight = f"hidden_lines={sorted(hidden) if with_hidden else []}", 0
        elif hidden:
            title = f"The hidden tests in cell {cell.number} pass."
            if not with_hidden:
                continue
        facts = {"name": name, "title": title, "grade_id": cell.grade_id, "answers": answers}
        yield _TEST.format(**facts, options=options, weight=weight)


def _title(cell: Cell) -> str:
    """Return the first paragraph of a test cell's docstring, or else a title from its number."""
    code = cell_as_python(released_text(cell))
    words = None if syntax_error_in(code) else ast.get_docstring(ast.parse(code))
    first_paragraph = " ".join((words or "").partition("\n\n")[0].split())
    return first_paragraph or f"The tests in cell {cell.number} pass."


def _reference(notebook: SourceNotebook) -> str:
    """Write the answered notebook as a script that Python can parse, with its solution marks."""
    cells = []
    for cell in notebook.cells:
        if cell.role is Role.TEST:
            cells.append(replace(cell, source=""))
        elif cell.is_code:
            code = _marked_code(cell)
            cells.append(replace(cell, source="" if syntax_error_in(code) else code))
        elif cell.role is Role.ANSWER:
            cells.append(replace(cell, source=answered_text(cell)))
    return as_script(cells)


def _marked_code(cell: Cell) -> str:
    """Return a cell as Python, all between solution marks if students write any part of it."""
    code = cell_as_python(answered_text(cell), keep_magics=True)
    return f"### BEGIN SOLUTION\n{code}\n### END SOLUTION" if solution_lines(cell) else code
