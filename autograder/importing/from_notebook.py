"""Makes an assignment from an nbgrader source notebook. That notebook is kept as the reference."""

import fnmatch
import json
import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from autograder.authoring.notebook import Json, notebook_bytes, without_outputs
from autograder.authoring.scaffold import title_of
from autograder.course.notebook import (
    TESTS_FILE,
    SourceNotebook,
    as_hidden,
    check_names,
    hidden_lines,
    private_text,
    solution_mark_faults,
    whole_code,
    without_marks,
)
from autograder.course.tested_answers import answer_map
from autograder.grading.workers import Worker
from autograder.importing.draft import LIMITS, Draft, ImportOptions
from autograder.importing.notebook_files import NotebookFiles, files_beside, is_in_nbgrader_source
from autograder.importing.project import Project, read_text
from autograder.model.assignment import Assignment, Limits, Question, Task
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from autograder.model.text import clipped, first_few
from autograder.source.notebook import TEXT_STUB, Cell, Role, cell_from, name_for

_AUTOTEST = re.compile(r"^\s*#.*\bAUTOTEST ", re.MULTILINE)
_OTTER = re.compile(
    r"^(?:import otter|from otter\b|(?:# )?BEGIN QUESTION|# ASSIGNMENT CONFIG)", re.M
)
_AUTOMATIC_ID = re.compile(r"cell-[0-9a-f]{5,}")
"""The kind of id that nbgrader makes up, such as `cell-d2c8d42721e39f15`."""
_HEADING = re.compile(r"^#+ +(.+)|^\*\*((?:Exercise|Question|Problem|Task|Part)\b.*?)\*\*", re.M)
"""A Markdown heading, or a line that opens like `**Exercise 2**`."""
_NOT_WORDS = re.compile(r"!\[[^\]]*\]\([^)]*\)|</?[a-zA-Z][^>]*>|^#+ |^---+$", re.MULTILINE)
"""Markdown that is not words: pictures, HTML tags, the `#` of a heading, and `---` lines."""
_POINTS_IN_HEADING = re.compile(r"[(\[][^()\[\]]*\b(?:points?|pts?|marks?)\b[^()\[\]]*[)\]]", re.I)
"""A part such as `(2 points)`."""
_GIVES_NO_SCORE = re.compile(r"(?:assert|print|display|raise|[\w.]*assert\w*\()|\s")
"""A test cell whose last line begins like this cannot give partial credit by its last value."""
_SOUNDS_PRIVATE = re.compile(r"hidden|secret|solution|answer|expected|private|grade|\.py$", re.I)
_PROMPT_CHARACTERS = 500
_QUOTED_CHARACTERS = 200
_NAME_CHARACTERS = 30
_TRIAL_LIMITS = Limits(cpu_seconds=3, memory_mib=768)
"""The limits that are tried first. A reference that fits them has room to spare under `LIMITS`."""
_ROOMY_LIMITS = Limits(cpu_seconds=30, memory_mib=4096)
"""The limits for a slow or large reference. nbgrader's own limit is 30 s for a cell."""
_HANDOUT = "## The exercises\n\nThe exercises and their text are in the notebook `{}`."


def draft_from_notebook(name: str, project: Project, options: ImportOptions) -> Draft:
    """Import a notebook, and find limits and files with which its own answers pass.

    A test cell that the answers still fail becomes a question, which staff mark by hand.
    """
    importing = _NotebookImport(name, project, options)
    files, limits = importing.files, LIMITS
    failures = importing.failures(files, _TRIAL_LIMITS)
    if failures:
        retried = importing.failures(files, _ROOMY_LIMITS)
        if len(retried) < len(failures):
            failures, limits = retried, _ROOMY_LIMITS
    harmless = {path for path in files.unnamed if not _SOUNDS_PRIVATE.search(path)}
    students_get_unnamed = is_in_nbgrader_source(project)
    if failures and files.unnamed:
        # The code may work out the names of its files as it runs, so try with all the files.
        all_files = replace(files, hidden=files.hidden | files.unnamed, unnamed=set())
        retried = importing.failures(all_files, _ROOMY_LIMITS)
        if len(retried) < len(failures):
            files, failures = all_files, retried
            at_home = importing.failures(all_files, _ROOMY_LIMITS, visible_only=True)
            students_get_unnamed = bool(at_home.keys() - failures.keys())
    if students_get_unnamed:
        given = files.given | harmless
        files = replace(files, given=given, unnamed=files.unnamed - given)
    return importing.draft(files, limits, failures)


class _NotebookImport:
    """A notebook being imported. `--hide` adds HIDDEN TESTS marks; `--leave-out` sets 0 points."""

    def __init__(self, name: str, project: Project, options: ImportOptions) -> None:
        self._name, self._project, self._options = name, project, options
        self._omissions: list[str] = []
        path = project.files[project.notebook]
        document = _read(path)
        original = SourceNotebook(notebook_bytes(document))
        _refuse_unusable(original, path)
        self._names = _task_names(original)
        entries = {cell: document["cells"][cell.number - 1] for cell in original.tests}
        if not any(cell.points for cell in original.cells):
            for entry in entries.values():
                entry["metadata"]["nbgrader"]["points"] = 1
            self._omissions.append("The notebook gives no points, so each test cell is given 1.")
        for cell in self._matching(original.tests, options.leave_out, "--leave-out"):
            entries[cell]["metadata"]["nbgrader"]["points"] = 0
        for cell in self._matching(original.tests, options.hide, "--hide"):
            entries[cell]["source"] = as_hidden(without_marks(cell.source))
        self._content = notebook_bytes(document)
        self._notebook = SourceNotebook(self._content)
        self.files = files_beside(project, self._notebook, options.give)

    def _matching(self, tests: list[Cell], patterns: Sequence[str], option: str) -> Iterator[Cell]:
        """Find the test cells that patterns name, by their own ids or by their tasks' names."""
        names = {cell: [cell.grade_id, self._names[cell.grade_id]] for cell in tests}
        for pattern in patterns:
            found = [cell for cell in tests if fnmatch.filter(names[cell], pattern)]
            if not found:
                known = ", ".join(name for _, name in names.values())
                raise KitError(f"{option} {pattern} matches no test cell. They are: {known}.")
            yield from found

    def failures(
        self, files: NotebookFiles, limits: Limits, visible_only: bool = False
    ) -> dict[str, str]:
        """Mark the notebook's own answers. Returns the problem of each failed task, by name."""
        draft = self.draft(files, limits, failures={})
        draft.refuse_faulty_marks()
        materials = replace(draft.materials, visible_only=visible_only)
        with closing(Worker(materials, confinement=ConfinementPolicy.OPTIONAL)) as worker:
            marking = worker.mark_unproven(materials.reference_submission, accept=True)
        if marking.feedback is None:
            raise KitError(f"The notebook's own answers cannot be marked. {marking.problem}")
        failures: dict[str, str] = {}
        for check in marking.staff_checks:
            said = " ".join((check.detail.problem or f"{check.detail.called} is wrong").split())
            failures.setdefault(check.task, clipped(said, _QUOTED_CHARACTERS).rstrip("."))
        return failures

    def draft(self, files: NotebookFiles, limits: Limits, failures: Mapping[str, str]) -> Draft:
        project, names = self._project, self._names
        tests = [cell for cell in self._notebook.tests if cell.points]
        automatic = [cell for cell in tests if names[cell.grade_id] not in failures]
        omissions = [*self._omissions, *_omission_sentences(files, failures)]
        if not automatic:
            raise KitError("\n  ".join(["No test cell can be marked automatically:", *omissions]))
        assignment = Assignment(
            name=self._name,
            title=title_of(self._name),
            tasks=tuple(self._tasks(automatic)),
            questions=tuple(self._questions(failures)),
            limits=limits,
            packages=self._options.allowed_packages(files.packages),
            data=tuple(sorted(files.given)),
            files=tuple(files.answers),
            notebook=project.notebook,
            tests=(TESTS_FILE,),
        )
        private = project.contents(files.hidden - files.given)
        private |= {path: text.encode() for path, text in files.answers.items()}
        private[project.notebook] = self._content
        visible, hidden = [], []
        for cell in automatic:
            name, is_partly_hidden = names[cell.grade_id], len(check_names(cell)) == 2
            if is_partly_hidden or not hidden_lines(cell.source):
                visible.append(name)
            if hidden_lines(cell.source):
                hidden.append(f"{name} (in part)" if is_partly_hidden else name)
        public, handout = project.contents(files.given), _HANDOUT.format(project.notebook)
        return Draft(assignment, public, private, handout, visible, hidden, omissions)

    def _tasks(self, cells: Sequence[Cell]) -> Iterator[Task]:
        tested = answer_map(self._notebook).tested
        for position, cell in enumerate(cells):
            name = self._names[cell.grade_id]
            inherited = tested[cell.grade_id].used - tested[cell.grade_id].own
            earlier = [each for each in cells[:position] if tested[each.grade_id].own & inherited]
            last_line = whole_code(cell).rstrip().rpartition("\n")[2]
            yield Task(
                name,
                points=cell.points or 0,
                title=_title(self._notebook, cell, name),
                functions=tuple(_tested_names(self._notebook, cell)),
                builds_on=tuple(self._names[each.grade_id] for each in earlier),
                split=not _GIVES_NO_SCORE.match(last_line),
                checks=tuple(check_names(cell)),
            )

    def _questions(self, failed_tasks: Collection[str]) -> Iterator[Question]:
        for cell in self._notebook.cells:
            name = self._names.get(cell.grade_id, "")
            if cell.points is not None and (cell.role is not Role.TEST or name in failed_tasks):
                other_id = "" if name == name_for(cell.grade_id) else cell.grade_id
                prompt = _prompt(self._notebook, cell)
                yield Question(name, prompt, cell.points, code=cell.is_code, cell=other_id)


def _omission_sentences(files: NotebookFiles, failures: Mapping[str, str]) -> Iterator[str]:
    for name, said in failures.items():
        yield (
            f"The test cell {name} is now a question, to be marked by hand, because the "
            f"notebook's own answer fails it here: {said}."
        )
    if missing := [name for name in files.packages if not find_spec(name)]:
        yield (
            f"The notebook imports {first_few(missing)}, which is not installed here. "
            "If the answers or tests need it, install it and import again."
        )
    if files.unnamed:
        yield (
            f"Nothing in the notebook names {first_few(sorted(files.unnamed))}. "
            "For students to get such a file, add --give and its name."
        )


def _read(path: Path) -> Json:
    """Read a notebook without its outputs, and with its AUTOTEST lines turned into assertions."""
    text = read_text(path)
    try:
        document: Json = json.loads(text)
        cells = without_outputs(document)["cells"]
        language = document["metadata"].get("kernelspec", {}).get("language", "python").lower()
        graded = [cell_from(cell, 0).points is not None for cell in cells]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise KitError(f"{path} is damaged, or is not a notebook. Save it from Jupyter.") from None
    is_otter = "otter" in document["metadata"] or any(_OTTER.search(c["source"]) for c in cells)
    if is_otter and not any(graded):
        raise KitError(
            f"{path} is an Otter notebook, and Otter's format is not supported. Mark its answer "
            "and test cells with nbgrader's toolbar, or import its tests as pytest files."
        )
    if not language.startswith("python"):
        raise KitError(f"{path} is written in {language}. Only Python can be graded.")
    if any(_AUTOTEST.search(cell["source"]) for cell in cells):
        return without_outputs(_with_autotests(document, path))
    return document


def _with_autotests(document: Json, path: Path) -> Json:
    """Have nbgrader run the notebook, and make its AUTOTEST lines into assertions."""
    import nbformat
    from nbgrader.preprocessors import InstantiateTests

    places = (folder / "autotests.yml" for folder in path.resolve().parents)
    templates = next(filter(Path.is_file, places), None)
    if templates is None:
        raise KitError(
            f"{path} has AUTOTEST lines. Put their autotests.yml in or above its folder."
        )
    notebook = nbformat.from_dict(document)
    notebook.metadata["kernelspec"] = {"name": "python3"}
    try:
        InstantiateTests(autotest_filename=str(templates)).preprocess(
            notebook, {"metadata": {"path": str(path.parent)}}
        )
    except Exception as error:
        # `str` fails on nbgrader's error for a cell that raised, so take its `evalue`.
        said = getattr(error, "evalue", error)
        cause = clipped(str(said).strip().rpartition("\n")[2], _QUOTED_CHARACTERS)
        raise KitError(f"nbgrader cannot run the AUTOTEST lines of {path}: {cause}") from None
    return {**document, "cells": notebook.cells}


def _refuse_unusable(notebook: SourceNotebook, path: Path) -> None:
    if not notebook.tests:
        raise KitError(
            f"{path} has no nbgrader test cell. Give a notebook from nbgrader's source/."
        )
    if faults := list(solution_mark_faults(notebook)):
        raise KitError("\n".join(f"{path}, {fault}" for fault in faults))
    answers = [cell for cell in notebook.cells if cell.is_code and cell.role is Role.ANSWER]
    if answers and all("raise NotImplementedError" in private_text(cell) for cell in answers):
        raise KitError(f"{path} is the students' version. Give the one in nbgrader's source/.")
    labelled = [cell for cell in notebook.cells if cell.role is not Role.PLAIN]
    for name, count in Counter(name_for(cell.grade_id) for cell in labelled).items():
        if count > 1:
            raise KitError(f"{path}: two cells have the id {name}. Rename one.")


def _task_names(notebook: SourceNotebook) -> dict[str, str]:
    """Return the name of each graded cell's task or question, by the cell's id.

    A cell's id is used, unless nbgrader generated the id. Then the function or variable that the
    cell tests is used. If several answers set that variable, such as `df`, the heading is used.
    """
    graded = [cell for cell in notebook.cells if cell.points is not None]
    names = {
        cell.grade_id: name_for(cell.grade_id)
        for cell in graded
        if not _AUTOMATIC_ID.fullmatch(cell.grade_id)
    }
    answers = {answer for each in answer_map(notebook).tested.values() for answer in each.own}
    uses = Counter(answer.name for answer in answers)
    for cell in graded:
        if cell.grade_id in names:
            continue
        is_test = cell.role is Role.TEST
        tested = _tested_names(notebook, cell) if is_test else []
        words = " ".join(re.findall("[a-z0-9]+", _heading(notebook, cell).lower()))
        heading = textwrap.shorten(words, _NAME_CHARACTERS, placeholder="")
        candidates = [*(name for name in tested if uses[name] == 1), heading, f"cell_{cell.number}"]
        name = name_for(next(each for each in candidates if len(each) > 2))
        if name in names.values():
            # A suffix such as `_7` alone would look like an exercise number.
            name += f"_cell_{cell.number}"
        names[cell.grade_id] = name
    return names


def _tested_names(notebook: SourceNotebook, test: Cell) -> list[str]:
    """List what a test cell tests: the latest answers first, and functions before values."""
    own = answer_map(notebook).tested[test.grade_id].own
    in_order = sorted(own, key=lambda answer: (-answer.cell, not answer.is_definition, answer.name))
    return list(dict.fromkeys(answer.name for answer in in_order))


def _released_prose(notebook: SourceNotebook, cells: Sequence[Cell]) -> str:
    """Join the text of the non-code `cells`, as students get it."""
    texts = [notebook.released[cell.grade_id] for cell in cells if not cell.is_code]
    return "\n\n".join(texts).replace(TEXT_STUB, "")


def _heading(notebook: SourceNotebook, cell: Cell) -> str:
    """Return the nearest heading above a cell, without its markup and its points."""
    found = _HEADING.findall(_released_prose(notebook, notebook.cells[: cell.number]))
    heading = "".join(found[-1]) if found else ""
    words = re.sub(r"[*`]", "", _POINTS_IN_HEADING.sub("", _NOT_WORDS.sub("", heading)))
    return clipped(" ".join(words.split()).strip(":.# "), 60)


def _title(notebook: SourceNotebook, test: Cell, name: str) -> str:
    if not _AUTOMATIC_ID.fullmatch(test.grade_id):
        return title_of(name)
    parts = [_heading(notebook, test), ", ".join(_tested_names(notebook, test)[:3])]
    return ": ".join(filter(None, parts)) or f"The tests in cell {test.number}"


def _prompt(notebook: SourceNotebook, cell: Cell) -> str:
    """Take a question's prompt from the text above it, preferably below the previous question."""
    paragraphs = [f"The answer in cell {cell.number}"]
    above = notebook.cells[: cell.number - 1]
    asked = [c.number for c in above if c.points is not None and c.role is not Role.TEST]
    for start in (0, *asked):
        text = _NOT_WORDS.sub("", _released_prose(notebook, notebook.cells[start : cell.number]))
        if re.search(r"\w", text):
            paragraphs = [each for each in re.split(r"\n\s*\n", text) if re.search(r"\w", each)]
    # A short paragraph such as "Your answer:" may come after the real question.
    questions = [each for each in paragraphs[-3:] if len(each.split()) > 4] or paragraphs
    return textwrap.shorten(questions[-1], _PROMPT_CHARACTERS)
