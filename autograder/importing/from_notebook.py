"""An assignment from an nbgrader source notebook."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from autograder.authoring import TEMPLATES
from autograder.authoring.scaffold import title_of
from autograder.authoring.stub import stub
from autograder.course.folder import HIDDEN_FILE, VISIBLE_FILE
from autograder.grading.workers import Worker
from autograder.importing.cell_checks import CellCheck
from autograder.importing.draft import LIMITS, Draft
from autograder.importing.neighbours import Neighbours, is_installed
from autograder.importing.notebook_prose import NotebookHandout, model_answer, question_of
from autograder.importing.notebook_reference import NotebookReference
from autograder.importing.source_cells import (
    NOSE_TOOLS,
    CellStatement,
    SourceCell,
    read_notebook,
    statements_of,
)
from autograder.intake.notebook import Role
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from autograder.model.text import clipped

_ROUNDS = 3
_QUOTED_CHARACTERS = 200


def draft_from_notebook(name: str, path: Path, hide: Sequence[str]) -> Draft:
    """A test cell that cannot run as a check keeps its points, as a question for staff."""
    conversion = _Conversion(name, path, hide)
    for _ in range(_ROUNDS):
        if not conversion.learn_from(draft := conversion.draft()):
            return draft
    return conversion.draft()


class _Conversion:
    """Drafts the assignment, again whenever marking it shows that something cannot stay."""

    def __init__(self, name: str, path: Path, hide: Sequence[str]) -> None:
        self._name, self._folder = name, path.parent
        self._cells = read_notebook(path)
        self._left_out: list[str] = []
        if not any(cell.points for cell in self._cells):
            self._cells = [replace(c, points=1) if c.role is Role.TEST else c for c in self._cells]
            self._left_out.append(
                "The notebook gives no points, so each test cell has been given 1."
            )
        self._tests = [cell for cell in self._cells if cell.role is Role.TEST]
        self._by_hand: dict[str, str] = {}
        """For each test cell that cannot be a check, why not."""
        self._withheld = {cell for pattern in hide for cell in self._matching(pattern)}
        self._visible: list[CellStatement] = []
        self._whole: list[CellStatement] = []
        for cell in (cell for cell in self._cells if cell.is_code):
            self._read(cell)

    def _matching(self, pattern: str) -> list[SourceCell]:
        if found := [
            c for c in self._tests if any(fnmatchcase(n, pattern) for n in (c.label, c.name))
        ]:
            return found
        labels = ", ".join(cell.label for cell in self._tests)
        raise KitError(f"--hide {pattern} matches no test cell. Their ids are: {labels}.")

    def _read(self, cell: SourceCell) -> None:
        try:
            self._whole += (statements := statements_of(cell, with_hidden=True))
        except SyntaxError as error:
            cause = f"its line {error.lineno} is not valid Python ({error.msg})"
            if cell.role is Role.TEST:
                self._by_hand[cell.name] = cause
            else:
                self._left_out.append(f"Cell {cell.number} is left out, because {cause}.")
            return
        if cell.role is Role.TEST and (cause := _obstacle(cell, statements)):
            self._by_hand[cell.name] = cause
        # Without its hidden lines, a block may be left empty.
        with suppress(SyntaxError):
            self._visible += [] if cell in self._withheld else statements_of(cell, False)

    def _checks(self, statements: Sequence[CellStatement]) -> Iterator[CellCheck]:
        for cell in self._tests:
            own = [statement for statement in statements if statement.cell is cell]
            if own and cell.name not in self._by_hand:
                yield CellCheck(own, statements)

    def draft(self) -> Draft:
        reference = NotebookReference(self._visible)
        tasks = reference.tasks(list(self._checks(self._whole)))
        for cell in self._tests:
            if not any(task.name == cell.name for task in tasks):
                self._by_hand.setdefault(cell.name, "it uses nothing that students write")
        if not tasks:
            raise KitError("\n  ".join(["No test cell can run as a check:", *self._omissions()]))
        visible = [check for check in self._checks(self._visible) if _tests_something(check)]
        seen = {check.cell for check in visible}
        hidden = [c for c in self._checks(self._whole) if c.cell.hidden or c.cell not in seen]
        asked = {
            cell: question_of(cell, self._cells)
            for cell in self._cells
            if cell.points is not None
            and (cell.role is not Role.TEST or (cell.points and cell.name in self._by_hand))
        }
        code = reference.text(self._cells, [*visible, *hidden], tasks)
        code = "\n\n".join(
            [code, *(model_answer(q, cell, self._cells) for cell, q in asked.items())]
        )
        public = self._file(VISIBLE_FILE, visible, "")
        private = self._file(HIDDEN_FILE, hidden, "_hidden")
        given, unseen = (Neighbours([self._folder], {self._name, NOSE_TOOLS}) for _ in range(2))
        packages = set(given.add([ast.parse(code)]).packages)
        given.add(map(ast.parse, public.values()))
        unseen.add(map(ast.parse, private.values()))
        if missing := sorted(p for p in given.packages | unseen.packages if not is_installed(p)):
            raise KitError(
                f"The notebook needs {' and '.join(missing)}, which cannot be imported here. "
                "Install it, or put its .py file beside the notebook. Nothing was written."
            )
        if any("nose.tools" in cell.text for cell in self._cells if cell.is_code):
            given.modules[f"{NOSE_TOOLS}.py"] = (TEMPLATES / f"{NOSE_TOOLS}.py.in").read_bytes()
        assignment = Assignment(
            self._name,
            title_of(self._name),
            tuple(tasks),
            tuple(asked.values()),
            LIMITS,
            tuple(dict.fromkeys(["numpy", *sorted(packages)])),
            tuple(given.data),
            helpers=tuple(given.modules),
        )
        handout = NotebookHandout(assignment, self._cells, self._folder)
        return Draft(
            assignment,
            {**public, **given.files, **handout.files},
            {**private, **unseen.beyond(given), assignment.filename: code.encode()},
            [check.cell.label for check in visible],
            [check.cell.label + " (in part)" * (check.cell in seen) for check in hidden],
            [*self._omissions(), *self._left_out, *handout.omissions],
        )

    def _file(self, name: str, checks: Sequence[CellCheck], suffix: str) -> dict[str, bytes]:
        imports = dict.fromkeys(line for check in checks for line in check.star_imports())
        parts = ["".join(f"{line}\n" for line in ("import pytest", *imports))]
        for check in checks:
            title = ast.get_docstring(ast.Module([check.own[0].node], [])) or ""
            # The words above a hidden test may give away what it tries.
            if not title or check.own[0].node.lineno in check.cell.hidden:
                title = f"The test cell {check.cell.label} passes."
            title = " ".join(title.partition("\n\n")[0].split()) + " (Hidden part.)" * bool(suffix)
            parts.append(check.function(self._name, suffix, title))
        return {name: "\n\n".join(parts).encode()} if checks else {}

    def _omissions(self) -> Iterator[str]:
        for cell in self._tests:
            if cause := self._by_hand.get(cell.name):
                fate = "is now a question, to be marked by hand" if cell.points else "is left out"
                yield f"The test cell {cell.label} {fate}, because {cause.rstrip('.')}."

    def learn_from(self, draft: Draft) -> bool:
        """Mark the draft's reference and stub. Returns whether anything has to change."""
        materials = draft.materials
        filename, known = materials.assignment.filename, len(self._by_hand) + len(self._left_out)
        with closing(Worker(materials, confinement=ConfinementPolicy.OPTIONAL)) as worker:
            answered = worker.mark_unproven({filename: materials.reference.encode()})
            blank = worker.mark_unproven({filename: stub(materials).encode()})
        if answered.feedback is None:
            raise KitError(f"The notebook's own answers cannot be marked. {answered.problem}")
        for note in answered.feedback.notes:
            failed = [node for node in materials.tree.body if node.lineno == note.line]
            self._leave_out({ast.dump(node) for node in failed}, note.message)
        for check in answered.staff_checks:
            said = " ".join((check.detail.problem or f"{check.detail.called} is wrong").split())
            cause = f"the notebook's own answer fails it here: {clipped(said, _QUOTED_CHARACTERS)}"
            self._by_hand.setdefault(check.task, cause)
        for task in blank.feedback.tasks if blank.feedback else ():
            if task.passed:
                self._by_hand.setdefault(task.task, "it passes before any answer is written")
        return len(self._by_hand) + len(self._left_out) > known

    def _leave_out(self, dumps: set[str], why: str) -> None:
        for statement in [s for s in self._visible if ast.dump(s.node) in dumps]:
            self._visible.remove(statement)
            first = clipped(ast.unparse(statement.node).partition("\n")[0], 60)
            self._left_out.append(f"Cell {statement.cell.number}, `{first}`: {why}")


def _obstacle(cell: SourceCell, statements: Sequence[CellStatement]) -> str:
    """Why a test cell would get another mark as a check than it does from nbgrader."""
    if re.search(r"^\s*(?:\w+ *= *)?(?:!|%(?!time|matplotlib))", cell.text, re.MULTILINE):
        return "it runs a shell command or a magic, which no check can do"
    last = statements[-1].node if statements else None
    names = {name for s in statements for name in s.names.binds if _counts_points(s.node)}
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Name) and last.value.id in names:
        return "its last value is a score, for partial credit"
    return ""


def _counts_points(statement: ast.stmt) -> bool:
    settings = (n for n in ast.walk(statement) if isinstance(n, ast.Assign | ast.AugAssign))
    return any(type(getattr(n.value, "value", None)) in (int, float) for n in settings)


def _tests_something(check: CellCheck) -> bool:
    """What students see of a cell may be no more than the setting for its hidden tests."""
    nodes = (node for s in check.own if not s.is_definition for node in ast.walk(s.node))
    acts = (
        isinstance(n, ast.Assert | ast.Raise)
        or (isinstance(n, ast.Expr) and isinstance(n.value, ast.Call))
        for n in nodes
    )
    return bool(check.theirs or check.shared) and any(acts)
