"""Makes an assignment from an nbgrader source notebook, which stays the reference as it is."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from autograder.authoring.notebook import Json, notebook_bytes, without_outputs
from autograder.authoring.scaffold import title_of
from autograder.course.folder import HANDOUT_FILE
from autograder.course.notebook import (
    TESTS_FILE,
    SourceNotebook,
    as_hidden,
    check_names,
    hidden_lines,
    mark_faults,
    private_text,
    whole_code,
    without_marks,
)
from autograder.course.tested_answers import answer_map
from autograder.grading.workers import Worker
from autograder.importing.draft import LIMITS, Choices, Draft, handout_of
from autograder.importing.local_imports import read_text
from autograder.importing.notebook_files import files_beside
from autograder.model.assignment import ANY_PACKAGE, Assignment, Limits, Question, Task
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from autograder.model.text import clipped
from autograder.source.notebook import TEXT_STUB, Cell, Role, cell_from, name_for

_AUTOTEST = re.compile(r"^\s*#.*\bAUTOTEST ", re.MULTILINE)
_OTTER = re.compile(
    r"^(?:import otter|from otter\b|(?:# )?BEGIN QUESTION|# ASSIGNMENT CONFIG)", re.M
)
_AUTOMATIC_ID = re.compile(r"cell-[0-9a-f]{5,}")
_HEADING = re.compile(r"^#+ +(.+)|^\*\*((?:Exercise|Question|Problem|Task|Part)\b.*?)\*\*", re.M)
_NOT_WORDS = re.compile(r"!\[[^\]]*\]\([^)]*\)|</?[a-zA-Z][^>]*>|^#+ |^---+$", re.MULTILINE)
_POINTS_IN_HEADING = re.compile(r"[(\[][^()\[\]]*\b(?:points?|pts?|marks?)\b[^()\[\]]*[)\]]", re.I)
_ENDS_IN_A_CALL = re.compile(r"(?:assert|print|display|raise|[\w.]*assert\w*\()|\s")
_PROMPT_CHARACTERS = 500
_QUOTED_CHARACTERS = 200
_NAME_CHARACTERS = 30
_TRIAL_LIMITS = Limits(cpu_seconds=3, memory_mib=768)
"""A reference that works within these has room to spare under the usual limits."""
_ROOMY_LIMITS = Limits(cpu_seconds=30, memory_mib=4096)
"""nbgrader's own limit is 30 s for a cell."""
_HANDOUT = "## The exercises\n\nThe exercises and their text are in the notebook `{notebook}`."


def draft_from_notebook(
    name: str, path: Path, choices: Choices, modules: Mapping[str, str] | None = None
) -> Draft:
    """Import a notebook, with the `modules` beside it that students also write.

    A test cell that the notebook's own answer fails keeps its points, as a question for staff.
    """
    importing = _Import(name, path, choices, modules or {})
    importing.try_the_reference()
    return importing.draft()


class _Import:
    """One import, with what trial markings have shown about the notebook so far."""

    def __init__(self, name: str, path: Path, choices: Choices, modules: Mapping[str, str]) -> None:
        self._name, self._filename, self._modules = name, path.name, modules
        self._packages = choices.packages
        self._omissions: list[str] = []
        document = _read(path)
        self._choose_tests(document, choices)
        self._content = notebook_bytes(document)
        self._notebook = SourceNotebook(self._content)
        _refuse_unusable(self._notebook, path)
        self._names = _names(self._notebook)
        self._files = files_beside(path, self._notebook, modules, choices.give)
        self._limits = LIMITS
        self._by_hand: dict[str, str] = {}
        """For each test cell that cannot be marked automatically, why not, by its id."""

    def _choose_tests(self, document: Json, choices: Choices) -> None:
        """Write `--hide` and `--leave-out` into the notebook, in nbgrader's own terms."""
        notebook = SourceNotebook(notebook_bytes(document))
        entries = {cell: document["cells"][cell.number - 1] for cell in notebook.tests}
        if not any(cell.points for cell in notebook.cells):
            for entry in entries.values():
                entry["metadata"]["nbgrader"]["points"] = 1
            self._omissions.append("The notebook gives no points, so each test cell is given 1.")
        for cell in _matching(notebook, choices.leave_out, "--leave-out"):
            entries[cell]["metadata"]["nbgrader"]["points"] = 0
        for cell in _matching(notebook, choices.hide, "--hide"):
            entries[cell]["source"] = as_hidden(without_marks(cell.source))

    def _automatic(self) -> list[Cell]:
        tests = self._notebook.tests
        return [cell for cell in tests if cell.points and cell.grade_id not in self._by_hand]

    def _tasks(self) -> Iterator[Task]:
        tested, earlier = answer_map(self._notebook).tested, list[Cell]()
        for cell in self._automatic():
            own, used = tested[cell.grade_id].own, tested[cell.grade_id].used
            foundations = [e for e in earlier if tested[e.grade_id].own & (used - own)]
            last_line = whole_code(cell).rstrip().rpartition("\n")[2]
            yield Task(
                self._names[cell.grade_id],
                cell.points or 0,
                _title(self._notebook, cell, self._names[cell.grade_id]),
                functions=tuple(_tested_names(self._notebook, cell)),
                builds_on=tuple(self._names[other.grade_id] for other in foundations),
                # Any other last line may give a score, for partial credit.
                split=not _ENDS_IN_A_CALL.match(last_line),
                checks=tuple(check_names(cell)),
            )
            earlier.append(cell)

    def _questions(self) -> Iterator[Question]:
        for cell in self._notebook.cells:
            is_asked = cell.role is not Role.TEST or cell.grade_id in self._by_hand
            if cell.points is not None and is_asked:
                name = self._names[cell.grade_id]
                other_id = "" if name == name_for(cell.grade_id) else cell.grade_id
                prompt = _prompt(self._notebook, cell)
                yield Question(name, prompt, cell.points, code=cell.is_code, cell=other_id)

    def draft(self) -> Draft:
        files, automatic = self._files, self._automatic()
        omissions = [*self._by_hand_sentences(), *self._omissions, *files.omissions()]
        if not automatic:
            raise KitError("\n  ".join(["No test cell can be marked automatically:", *omissions]))
        packages = ["numpy", *(self._packages or [ANY_PACKAGE]), *files.packages]
        assignment = Assignment(
            self._name,
            title_of(self._name),
            tuple(self._tasks()),
            tuple(self._questions()),
            self._limits,
            tuple(dict.fromkeys(packages)),
            tuple(sorted(files.given)),
            files=tuple(self._modules),
            notebook=self._filename,
            tests=(TESTS_FILE,),
        )
        handout = handout_of(assignment, [_HANDOUT.format(notebook=self._filename)])
        answers = {path: text.encode() for path, text in self._modules.items()}
        visible, hidden = [], []
        for cell in automatic:
            name, is_seen = self._names[cell.grade_id], len(check_names(cell)) == 2
            if is_seen or not hidden_lines(cell.source):
                visible.append(name)
            if hidden_lines(cell.source):
                hidden.append(f"{name} (in part)" if is_seen else name)
        return Draft(
            assignment,
            {**files.given, HANDOUT_FILE: handout},
            {**files.hidden, **answers, self._filename: self._content},
            visible,
            hidden,
            omissions,
        )

    def _by_hand_sentences(self) -> Iterator[str]:
        for grade_id, cause in self._by_hand.items():
            cell = f"{self._names[grade_id]} (cell {self._notebook.by_id[grade_id].number})"
            yield f"The test cell {cell} is now a question, to be marked by hand, because {cause}."

    def try_the_reference(self) -> None:
        """Find limits and files with which the notebook's own answers pass, as far as they can."""
        self._limits = _TRIAL_LIMITS
        failures, final_limits = self._failures(), LIMITS
        if failures:
            self._limits = _ROOMY_LIMITS
            if len(fewer := self._failures()) < len(failures):
                failures, final_limits = fewer, _ROOMY_LIMITS
        files = self._files
        if failures and files.unnamed:
            # The code may work out the names of its files as it runs.
            self._files = files.with_unnamed_hidden()
            if len(fewer := self._failures()) < len(failures):
                failures = fewer
                is_for_all = self._failures(visible_only=True).keys() - failures.keys()
                files = (files.with_harmless_given() if is_for_all else files).with_unnamed_hidden()
        # nbgrader releases all of source/ps1/, but any other folder may hold anything at all.
        self._files = files.with_harmless_given() if files.is_nbgrader_source else files
        self._limits, self._by_hand = final_limits, failures

    def _failures(self, visible_only: bool = False) -> dict[str, str]:
        """Mark the reference. Returns why it fails each test cell that it does, by its id."""
        materials = replace(self.draft().materials, visible_only=visible_only)
        with closing(Worker(materials, confinement=ConfinementPolicy.OPTIONAL)) as worker:
            marking = worker.mark_unproven(materials.reference_submission, accept=True)
        if marking.feedback is None:
            raise KitError(f"The notebook's own answers cannot be marked. {marking.problem}")
        ids = {name: grade_id for grade_id, name in self._names.items()}
        failures: dict[str, str] = {}
        for check in marking.staff_checks:
            said = " ".join((check.detail.problem or f"{check.detail.called} is wrong").split())
            said = clipped(said, _QUOTED_CHARACTERS).rstrip(".")
            failures.setdefault(ids[check.task], f"the notebook's own answer fails it here: {said}")
        return failures


def _read(path: Path) -> Json:
    """Read a notebook in today's format, without outputs, its AUTOTEST lines written out."""
    text = read_text(path)
    try:
        document: Json = json.loads(text)
        if document["nbformat"] < 4:
            import nbformat

            document = nbformat.convert(nbformat.reader.reads(text), 4)
        cells = without_outputs(document)["cells"]
        language = document["metadata"].get("kernelspec", {}).get("language", "python").lower()
        graded = [cell_from(cell, 0).points is not None for cell in cells]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise KitError(f"{path} is not a notebook, or is damaged. Save it again.") from None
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
    if (templates := next((place for place in places if place.is_file()), None)) is None:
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
        cause = clipped(str(error).strip().rpartition("\n")[2], _QUOTED_CHARACTERS)
        raise KitError(f"nbgrader cannot run the AUTOTEST lines of {path}: {cause}") from None
    return {**document, "cells": notebook.cells}


def _refuse_unusable(notebook: SourceNotebook, path: Path) -> None:
    if not notebook.tests:
        raise KitError(
            f"{path} has no nbgrader test cell. Give a notebook from nbgrader's source/."
        )
    if faults := list(mark_faults(notebook)):
        raise KitError("\n".join(f"{path}, {fault}" for fault in faults))
    answers = [cell for cell in notebook.cells if cell.is_code and cell.role is Role.ANSWER]
    if answers and all("raise NotImplementedError" in private_text(cell) for cell in answers):
        raise KitError(f"{path} is the students' version. Give the one in nbgrader's source/.")
    labelled = [cell for cell in notebook.cells if cell.role is not Role.PLAIN]
    for name, count in Counter(name_for(cell.grade_id) for cell in labelled).items():
        if count > 1:
            raise KitError(f"{path}: two cells have the id {name}. Rename one.")


def _matching(notebook: SourceNotebook, patterns: Sequence[str], option: str) -> Iterator[Cell]:
    """Find the test cells that patterns name, by their own ids or by their tasks' names."""
    names = _names(notebook)
    for pattern in patterns:
        found = [
            cell
            for cell in notebook.tests
            if fnmatchcase(cell.grade_id, pattern) or fnmatchcase(names[cell.grade_id], pattern)
        ]
        if not found:
            known = ", ".join(names[cell.grade_id] for cell in notebook.tests)
            raise KitError(f"{option} {pattern} matches no test cell. They are: {known}.")
        yield from found


def _names(notebook: SourceNotebook) -> dict[str, str]:
    """Name each graded cell, by its id. An id that nbgrader made up means nothing to a student.

    Such a cell takes the name of what it tests or, if several answers set that, of its heading.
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
        heading = "_".join(re.findall("[a-z0-9]+", _heading(notebook, cell).lower()))
        if len(heading) > _NAME_CHARACTERS:
            heading = heading[: _NAME_CHARACTERS + 1].rpartition("_")[0]
        options = [*(name for name in tested if uses[name] == 1), heading]
        name = name_for(next((each for each in options if len(each) > 2), f"cell_{cell.number}"))
        if name in names.values():
            # A bare number would be taken for that of an exercise.
            name += f"_cell_{cell.number}"
        names[cell.grade_id] = name
    return names


def _tested_names(notebook: SourceNotebook, test: Cell) -> list[str]:
    """What a test cell is the test of: the latest answers first, and functions before values."""
    own = answer_map(notebook).tested[test.grade_id].own
    in_order = sorted(own, key=lambda answer: (-answer.cell, not answer.is_definition, answer.name))
    return list(dict.fromkeys(answer.name for answer in in_order))


def _texts(notebook: SourceNotebook, after: int, last: int) -> list[str]:
    """What students read in the text cells after one cell, down to another."""
    cells = [cell for cell in notebook.cells[after:last] if not cell.is_code]
    return [notebook.released[cell.grade_id].replace(TEXT_STUB, "") for cell in cells]


def _heading(notebook: SourceNotebook, cell: Cell) -> str:
    """The nearest heading above a cell, without its markup and its points."""
    found = [each for text in _texts(notebook, 0, cell.number) for each in _HEADING.finditer(text)]
    heading = found[-1][1] or found[-1][2] if found else ""
    words = re.sub(r"[*`]", "", _POINTS_IN_HEADING.sub("", _NOT_WORDS.sub("", heading)))
    return clipped(" ".join(words.split()).strip(":.# "), 60)


def _title(notebook: SourceNotebook, test: Cell, name: str) -> str:
    if not _AUTOMATIC_ID.fullmatch(test.grade_id):
        return title_of(name)
    parts = [_heading(notebook, test), ", ".join(_tested_names(notebook, test)[:3])]
    return ": ".join(filter(None, parts)) or f"The tests in cell {test.number}"


def _prompt(notebook: SourceNotebook, cell: Cell) -> str:
    """Take the last words that students read before they answer, since the question before."""
    above = notebook.cells[: cell.number - 1]
    asked = [
        other.number for other in above if other.points is not None and other.role is not Role.TEST
    ]
    text = _NOT_WORDS.sub("", "\n\n".join(_texts(notebook, max(asked, default=0), cell.number)))
    paragraphs = [each for each in re.split(r"\n\s*\n", text) if re.search(r"\w", each)]
    # "Your answer:" and the like only follow the question.
    questions = [each for each in paragraphs[-3:] if len(each.split()) > 4]
    prompt = (questions or paragraphs or [f"The answer in cell {cell.number}"])[-1]
    return textwrap.shorten(prompt, _PROMPT_CHARACTERS)
