"""Chooses the code to grade from a submission's files, or says why staff have to choose.

A project's files are found by their names, in project.py. A single file or a notebook may have any
name, so every file is read here, and its contents decide. In this package `found` is the content of
each handed-in file by its name, and "ours" means belonging to this assignment.
"""

import re
from collections.abc import Mapping, Sequence

from autograder.course import Materials
from autograder.intake import checkpoints, compare, kinds, notebook, project
from autograder.intake.answers import pictures_in, written_answers
from autograder.intake.notebook import NotebookCopy
from autograder.intake.parsed_file import (
    ParsedFile,
    ParsingBudget,
    hold_if_encoding_is_in_doubt,
    is_notebook,
    notebook_cells,
    notes_on,
    plain_file,
)
from autograder.intake.syntax_errors import hold_newer_syntax
from autograder.intake.text import code_text
from autograder.model.code import Source
from autograder.model.errors import NeedsAttention, OtherAssignment
from autograder.model.results import Note
from autograder.model.text import clipped, first_few
from autograder.source.notebook import Role, join_cells

_MAX_NAME_LENGTH = 200


def choose_source(found: Mapping[str, bytes], materials: Materials, accept: bool = False) -> Source:
    """Return the code that a submission is graded on. Raise `NeedsAttention` if there is doubt.

    With `accept`, staff have confirmed that the code is meant for this assignment.
    """
    assignment = materials.assignment
    others: list[ParsedFile] = []  # A written answer may be in a file that is not graded.
    notes: list[Note] = []
    if assignment.notebook:
        file, _ = _choose_file(found, materials, accept)
        notebook.hold_if_tests_have_no_place(file, materials)
        if assignment.files:
            texts, notes = project.project_files(found, materials)
            file = project.joined_project(texts, file)
    elif assignment.files:
        texts, notes = project.project_files(found, materials)
        if not texts:
            cause = "None of the project's files was found."
            raise NeedsAttention(f"{cause} {_ask_for(assignment.files, found)}")
        if not accept:
            project.hold_another_project(texts, materials)
        file = project.joined_project(texts)
    else:
        file, others = _choose_file(found, materials, accept)
    hold_newer_syntax(file.name, file.joined.text, file.valid.faults)
    lost = checkpoints.lost_checkpoints(file.joined.text, materials)
    return Source(
        filename=file.name,
        text=file.joined.text + lost,
        code=file.valid.code + lost,
        notes=(*notes, *notes_on(file, assignment.functions)),
        answers=written_answers([file, *_without_backups(others)], materials),
        cells=file.joined.starts,
        answer_pictures=pictures_in(file.cells, materials),
    )


def _choose_file(
    found: Mapping[str, bytes], materials: Materials, accept: bool
) -> tuple[ParsedFile, list[ParsedFile]]:
    """Return the file to grade and all the parsed files. Prefer edited work to stubs or backups."""
    assignment = materials.assignment
    usual_name = assignment.notebook or assignment.filename
    files, unreadable = _code_files(found, materials)
    candidates = [file for file in files if _is_candidate(file, materials)]
    ours = [file for file in candidates if _is_ours(file, materials)]
    if len(ours) == len(candidates) == 1 and not unreadable:
        return ours[0], files  # This is the usual case, and it needs no comparison with the stub.
    edited = [file for file in ours if _is_edited(file, materials)]
    foreign = [file for file in candidates if file not in ours]
    # An nbgrader assignment may have several notebooks, so others beside ours are no surprise.
    has_our_notebook = bool(assignment.notebook and ours)
    if foreign and not edited and not has_our_notebook:
        if not accept:
            raise compare.other_assignment_error(foreign[0], materials)
        edited = [file for file in foreign if _is_edited(file, materials)]
    if unreadable and not edited:
        cause = f"The work may be in a file that cannot be graded: {first_few(unreadable)}"
        raise NeedsAttention(f"{cause}. Ask for it as {usual_name}.")
    if not candidates:
        has_code = any(kinds.suffix(name) in ("py", "ipynb") for name in found)
        if has_code and not assignment.notebook:
            cause = f"No file defines any of {first_few(assignment.functions)} at its top level."
            raise OtherAssignment(f"{cause} {_ask_for([usual_name], found)}")
        raise NeedsAttention(f"There is no code to grade. {_ask_for([usual_name], found)}")
    edited = _without_backups(edited)
    if assignment.notebook:
        # A notebook exported as plain Python has lost its cells, so use it only as a last resort.
        edited = [file for file in edited if len(file.cells) > 1] or edited
    if len(edited) > 1:
        return compare.first_if_same_work(edited, lambda file: _work_in(file, materials)), files
    best_first = edited + ours + foreign
    return best_first[0], files


def _ask_for(wanted: Sequence[str], found: Mapping[str, bytes]) -> str:
    return f"Handed in: {first_few(list(found)) or 'nothing'}. Ask for {first_few(wanted)}."


def _code_files(
    found: Mapping[str, bytes], materials: Materials
) -> tuple[list[ParsedFile], list[str]]:
    """Return the code files, likeliest first, and a phrase like `x is a PDF` per unreadable one."""
    assignment = materials.assignment
    usual_name = assignment.notebook or assignment.filename

    def preference(path: str) -> tuple[bool, bool, int, str]:
        return kinds.is_backup(path), kinds.basename(path) != usual_name, len(path), path

    given = {kinds.basename(path) for path in (*assignment.data, *assignment.tests)} - {usual_name}
    files: dict[bytes, ParsedFile] = {}  # By content, so that identical copies are read once.
    unreadable, budget = [], ParsingBudget()
    for path in sorted(found, key=preference):
        name, content = clipped(path, _MAX_NAME_LENGTH), found[path]
        is_given = kinds.basename(path) in given or kinds.is_release_file_or_prose(path)
        if (is_given and len(found) > 1) or content in files:
            continue
        if kind := kinds.unreadable_kind(path, content):
            unreadable.append(f"{name} is {kind}")
        elif content and not kinds.kind_by_content(content):
            try:
                if file := _parsed(name, code_text(content), materials, budget):
                    hold_if_encoding_is_in_doubt(file, content)
                    files[content] = file
            except NeedsAttention as error:
                if not kinds.is_backup(path):
                    raise NeedsAttention(f"{name} cannot be graded. {error}") from None
                unreadable.append(f"{name} is a backup that cannot be read")
    return list(files.values()), unreadable


def _parsed(name: str, text: str, materials: Materials, budget: ParsingBudget) -> ParsedFile | None:
    """Read a file as code, or return None if it plainly has neither work nor a written answer."""
    if materials.assignment.notebook:
        return notebook.read_copy(name, text, materials, budget)
    if is_notebook(name, text):
        cells = notebook_cells(text)
        runnable = checkpoints.without_tests(cells, materials)
        budget.spend("\n\n".join(cell.source for cell in runnable if cell.is_code))
        return ParsedFile(name, join_cells(runnable, imported=False), cells)
    if not _may_hold_work(text, materials):
        return None
    budget.spend(text)
    return plain_file(name, text)


def _may_hold_work(text: str, materials: Materials) -> bool:
    """Search the text for the assignment's names, so that unrelated files are never parsed."""
    assignment = materials.assignment
    functions = "|".join(map(re.escape, assignment.functions))
    # A bare `f` matches the end of `def`, and also of misspellings such as `deff`.
    signs = [rf"(?i:f|define|function|class)[\s\\]++(?:{functions})\b"]
    signs.append(rf"(?:{functions})\s*+=\s*+lambda")
    signs += [re.escape(name) for name in assignment.functions if name not in materials.definitions]
    signs += [re.escape(question.variable) for question in assignment.questions]
    return bool(re.search("|".join(signs), text))


def _is_candidate(file: ParsedFile, materials: Materials) -> bool:
    """Whether a file defines something that a task asks for, or may be our notebook."""
    if isinstance(file, NotebookCopy) or file.task_statements(materials):
        return True
    answers = [cell.source for cell in file.cells if cell.is_code and cell.role is Role.ANSWER]
    is_blank = all("raise NotImplemented" in answer for answer in answers)
    return is_blank and checkpoints.has_our_tests(file.cells, materials)


def _is_ours(file: ParsedFile, materials: Materials) -> bool:
    if isinstance(file, NotebookCopy):
        return file.is_ours
    if checkpoints.has_other_tests(file.cells, materials):
        return False
    has_our_tests = checkpoints.has_our_tests(file.cells, materials)
    return has_our_tests or compare.resembles_stub(file, materials)


def _is_edited(file: ParsedFile, materials: Materials) -> bool:
    if isinstance(file, NotebookCopy):
        return bool(file.work)
    return not compare.is_untouched(file.task_statements(materials).values(), materials.reference)


def _work_in(file: ParsedFile, materials: Materials) -> object:
    """Return a value that is equal for two files exactly when they hold the same work."""
    if isinstance(file, NotebookCopy):
        return file.work
    return compare.code_used_by(file, materials.assignment.functions)


def _without_backups(files: list[ParsedFile]) -> list[ParsedFile]:
    """Leave out the backups, unless there is nothing else."""
    return [file for file in files if not kinds.is_backup(file.name)] or files
