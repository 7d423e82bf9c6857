"""Reads a student's copy of an imported nbgrader notebook, and the modules beside it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from autograder.course import Materials
from autograder.course.notebook import SourceNotebook
from autograder.course.tested_answers import answer_map
from autograder.intake import kinds
from autograder.intake.answers import answers_in, pictures_in
from autograder.intake.parsed_file import (
    Allowance,
    ParsedFile,
    is_notebook,
    named_definitions,
    notebook_cells,
    notes_on,
    unreadable_kind,
)
from autograder.intake.project import join_files, project_files
from autograder.intake.syntax_errors import hold_newer_syntax, isolate_errors
from autograder.intake.text import guessed_text, python_text
from autograder.model.code import Source
from autograder.model.errors import DifferentWork, NeedsAttention, OtherAssignment
from autograder.model.text import clipped
from autograder.source.magics import as_python
from autograder.source.notebook import (
    CELL_BREAK,
    CODE_STUB,
    TEXT_STUB,
    Cell,
    JoinedCells,
    Role,
    as_source,
    is_script,
    join_cells,
    without_duplicates,
)
from autograder.source.statements import counting_definitions

_PLACEHOLDERS = {*CODE_STUB.split("\n"), TEXT_STUB, ""}


@dataclass(frozen=True)
class _Copy:
    """A handed-in file that may be the notebook."""

    name: str
    cells: list[Cell]
    """Each has the role that the instructor's cell has, whatever its own metadata says."""
    script: str
    """The file's text, if it is a script and not an `.ipynb` file."""
    work: tuple[str, ...]
    """The text of each cell that the student changed or added."""
    is_ours: bool


def imported_source(found: Mapping[str, bytes], materials: Materials, accept: bool) -> Source:
    """Choose and join the code to grade. Raises `NeedsAttention` if there is doubt."""
    assignment = materials.assignment
    copy = _choose(found, materials, accept)
    _hold_if_tests_have_no_place(copy, materials.source_notebook)
    joined, notes = join_cells(copy.cells, imported=True, script=copy.script), []
    if assignment.files:
        modules = project_files(found, materials)
        joined, notes = _one_after_another(join_files(modules.texts), joined), modules.notes
    valid = isolate_errors(joined.pieces, joined.first_lines)
    hold_newer_syntax(copy.name, joined.text, valid.faults)
    definitions = counting_definitions(named_definitions(valid.tree))
    theirs = [cell for cell in copy.cells if not cell.is_put_back]
    parsed = ParsedFile(copy.name, joined.text, valid, definitions, {}, theirs, joined.starts)
    answers = {}
    for question in assignment.questions:
        if written := list(answers_in(question, materials, copy.cells, joined.text, valid)):
            answers[question.name] = "\n\n".join(filter(None, written))
    notes += notes_on(parsed, assignment)
    pictures = pictures_in(materials, copy.cells)
    return Source(
        copy.name, joined.text, valid.code, tuple(notes), answers, joined.starts, pictures
    )


def _one_after_another(first: JoinedCells, second: JoinedCells) -> JoinedCells:
    above = first.text + CELL_BREAK
    moved = (replace(s, first_line=s.first_line + above.count("\n")) for s in second.starts)
    return JoinedCells(above + second.text, (*first.starts, *moved), first.pieces + second.pieces)


def _choose(found: Mapping[str, bytes], materials: Materials, accept: bool) -> _Copy:
    """Take the one copy that holds work. Untouched copies and backups give way to it."""
    assignment = materials.assignment
    remedy = f"Ask for {assignment.notebook}"
    copies, unreadable = _read(found, materials)
    ours = [copy for copy in copies if copy.is_ours]
    if accept and not ours:
        ours = copies
    edited = [copy for copy in ours if copy.work]
    edited = [copy for copy in edited if not kinds.is_backup(copy.name)] or edited
    if unreadable and not edited:
        raise NeedsAttention(f"The work cannot be read: {kinds.listed(unreadable)}. {remedy}.")
    if copies and not ours:
        raise OtherAssignment(
            f"{copies[0].name} does not look like work on {assignment.name}: it has too little of "
            f"{assignment.notebook}. Ask for the right file or, to mark this one, put its "
            "attempt's number under `attempt` in adjustments.csv."
        )
    if not ours:
        handed_in = kinds.listed(found) or "nothing"
        raise NeedsAttention(f"There is no notebook to grade. Handed in: {handed_in}. {remedy}.")
    # An export as plain Python has lost its cells, so it counts only where there is nothing else.
    edited = [copy for copy in edited if len(copy.cells) > 1] or edited
    different = {copy.work: copy for copy in reversed(edited)}
    if len(different) > 1:
        names = sorted(copy.name for copy in different.values())
        raise DifferentWork(
            f"These files hold different work: {kinds.listed(names)}. "
            "Ask which one counts, and put its name under `file` in adjustments.csv.",
            {copy.name: CELL_BREAK.join(copy.work) for copy in different.values()},
        )
    return (edited or ours)[0]


def _read(found: Mapping[str, bytes], materials: Materials) -> tuple[list[_Copy], list[str]]:
    """Read each file that could be the notebook, and describe those that cannot be read."""
    assignment = materials.assignment
    copies, unreadable, allowance = [], [], Allowance()
    given = {kinds.basename(path) for path in (*assignment.data, *assignment.tests)}
    for path in sorted(found, key=lambda p: (kinds.basename(p) != assignment.notebook, len(p), p)):
        name, content = clipped(path, kinds.NAME_LENGTH), found[path]
        if kinds.basename(path) in given or (len(found) > 1 and kinds.is_beside_the_work(path)):
            continue
        if kind := unreadable_kind(path, content):
            unreadable.append(f"{name} is {kind}")
        elif not kinds.kind_by_content(content):
            text = python_text(content) or guessed_text(content)
            try:
                copies += _as_copies(name, text, materials, allowance)
            except NeedsAttention as error:
                if not kinds.is_backup(path):
                    raise NeedsAttention(f"{name} cannot be graded. {error}") from None
                unreadable.append(f"{name} is a backup that cannot be read")
    return copies, unreadable


def _as_copies(name: str, text: str, materials: Materials, allowance: Allowance) -> list[_Copy]:
    """Returns an empty list for a file that is neither a notebook nor Python in place of one."""
    notebook, script = materials.source_notebook, text if is_script(text) else ""
    if script or is_notebook(name, text):
        cells = notebook_cells(text)
    elif kinds.is_named_as_work(name) and not materials.assignment.files:
        cells = [Cell(1, True, as_source(text))]
    else:
        return []
    allowance.spend("\n".join(cell.source for cell in cells if cell.is_code))
    matched = _matched(cells, notebook, may_retype=not script)
    work = tuple(
        cell.source.strip()
        for cell in matched
        if not cell.is_put_back
        and cell.source.split() != notebook.released.get(cell.grade_id, "").split()
    )
    return [_Copy(name, matched, script, work, _is_ours(cells, materials))]


def _matched(cells: Sequence[Cell], notebook: SourceNotebook, may_retype: bool) -> list[Cell]:
    """Give each cell the role and the type of the instructor's cell with its id.

    A cell that has lost its id, or never had one, is known by being unchanged. An unchanged
    teaching cell counts as read-only, so that nothing in it is taken for the student's code.
    """
    ids = {cell.grade_id for cell in cells}
    by_jupyter_id = {cell.cell_id: cell for cell in notebook.cells if cell.cell_id}
    # The text of a cell says which cell it is only if no other test or answer has the same.
    texts = Counter(notebook.released.values())
    by_text = {
        (cell.is_code, _plain(replace(cell, source=notebook.released[cell.grade_id]))): cell
        for cell in notebook.cells
        if cell.role is Role.PLAIN or texts[notebook.released[cell.grade_id]] == 1
    }
    known, teaching = [], {}
    for cell in cells:
        ours = notebook.by_id.get(cell.grade_id)
        if ours is None or ours.role is Role.PLAIN:
            ours = by_text.get((cell.is_code, _plain(cell))) if cell.source.strip() else None
            same_id = by_jupyter_id.get(cell.cell_id)
            if same_id and same_id.role is not Role.PLAIN:
                ours = same_id
            if ours and ours.role is not Role.PLAIN and ours.grade_id in ids:
                ours = None
        if ours is None or ours.role is Role.PLAIN:
            known.append(replace(cell, grade_id=""))
            if ours:
                teaching[len(known) - 1] = replace(cell, role=Role.GIVEN, grade_id=ours.grade_id)
        else:
            known.append(replace(cell, role=ours.role, grade_id=ours.grade_id))
    matched = without_duplicates(known)
    for index, cell in enumerate(matched):
        if cell.grade_id and may_retype:
            matched[index] = replace(cell, is_code=notebook.by_id[cell.grade_id].is_code)
    return [teaching.get(index, cell) for index, cell in enumerate(matched)]


def _plain(cell: Cell) -> str:
    return (as_python(cell.source, keep_magics=True) if cell.is_code else cell.source).strip()


def _is_ours(cells: Sequence[Cell], materials: Materials) -> bool:
    """Whether it has half the lines of our tests and answers, or of all our cells, or our names.

    Ids prove nothing, since the notebooks of two weeks may both have a `q1`.
    """
    notebook = materials.source_notebook
    theirs = {line.strip() for cell in cells for line in cell.source.split("\n")}
    exercises = [cell for cell in notebook.cells if cell.role in (Role.ANSWER, Role.TEST)]
    for group in (exercises, notebook.cells):
        texts = (notebook.released[cell.grade_id] for cell in group)
        ours = {line.strip() for text in texts for line in text.split("\n")} - _PLACEHOLDERS
        if ours and 2 * len(ours & theirs) >= len(ours):
            return True
    ids = {cell.grade_id for cell in cells if cell.role in (Role.ANSWER, Role.TEST)}
    if not ids <= notebook.by_id.keys():
        return False
    code = "\n".join(cell.source for cell in cells if cell.is_code)
    words = set(code.replace("(", " ").replace(":", " ").replace("=", " ").split())
    asked_for = materials.assignment.functions
    return 2 * len(words.intersection(asked_for)) >= len(asked_for)


def _hold_if_tests_have_no_place(copy: _Copy, notebook: SourceNotebook) -> None:
    """With no cells to go by, all tests run at the end. That is unfair if answers share a name."""
    if any(cell.role in (Role.ANSWER, Role.TEST) for cell in copy.cells):
        return
    answers = {answer for tested in answer_map(notebook).tested.values() for answer in tested.own}
    uses = Counter(answer.name for answer in answers)
    if reused := sorted(name for name, count in uses.items() if count > 1):
        raise NeedsAttention(
            f"{copy.name} has lost the notebook's own cells, which say which value of {reused[0]} "
            "answers which exercise. Ask for the work in a fresh copy of the notebook."
        )
