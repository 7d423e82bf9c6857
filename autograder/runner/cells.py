"""Runs an imported notebook cell by cell, as nbgrader does, inside the sandbox.

The student's cells run in the order in which they were handed in. The instructor's version runs
in place of each test cell and read-only cell, even if the student has deleted that cell.
"""

import ast
import io
import linecache
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import lru_cache
from traceback import walk_tb
from types import CodeType
from typing import Any, NamedTuple

from _pytest.assertion.rewrite import rewrite_asserts

from autograder.model.code import CellStart
from autograder.runner.faked_passes import report_replaced_functions
from autograder.runner.kernel import Kernel, as_pictures
from autograder.runner.limits import Stop
from autograder.runner.loader import RanOutOfTime, StudentCode, Undefined
from autograder.runner.scratch import Scratch
from autograder.source.notebook import Role, pictures_to_show
from autograder.source.statements import FUTURE_IN_A_CELL, LAZY_ANNOTATIONS, Names, reachable

_SIDE_EFFECT = re.compile(r"import|seed|random|get_ipython|\bos\.|\bsys\.|open\(|save|\.to_")
"""A cell with one of these words may matter to any later cell, as `np.random.seed(0)` does."""
_READ_ONLY_METHOD = re.compile(
    r"\.(?:head|tail|describe|info|value_counts|sample|plot|hist|corr|mean)\b"
)
"""A line that calls one of these pandas methods only looks at a table, and changes nothing."""


class InstructorCell(NamedTuple):
    """A code cell of the instructor's notebook. An answer cell has the code that students got."""

    grade_id: str
    role: str
    code: str
    questions: Sequence[str]
    """The questions, marked by hand, that this cell answers."""

    @property
    def is_students(self) -> bool:
        """Whether the student's version of the cell is the one that runs."""
        return self.role in ("", Role.ANSWER)


CellRows = Sequence[tuple[str, str, str, Sequence[str]]]
"""The `CELLS` of the generated file of tests."""


@dataclass(eq=False)
class _CellRun:
    """One cell to run, and the result of running it."""

    original: InstructorCell
    code: str
    lines: range = range(0)
    """Where the student's version is in the joined code."""
    unset: dict[str, BaseException] = field(default_factory=dict)
    """The error for each name that the cell failed to set. Key `*` has the error that ended it."""
    last_line: int = 0
    """In an instructor's cell, the first line of the last statement that was run."""
    value: object = None
    """What the cell's last expression gave."""
    figures: list[Any] = field(default_factory=list)
    is_needed: bool = True


_ADDED_BY_STUDENT = InstructorCell(grade_id="", role="", code="", questions=())
"""The `original` of a cell that the student added, or of an ungraded cell that they changed."""


class Notebook:
    """One run through a student's notebook, which goes only as far as the tests ask."""

    def __init__(self, code: StudentCode) -> None:
        self._code = code
        self._names = vars(code.main())
        self._fresh_names = dict(self._names)
        self._steps: list[_CellRun] = []
        self._asked: set[tuple[str, bool]] = set()
        """The checks that this run has answered, each as (grade id, is for the whole cell)."""
        self._shortened_for = ""
        """In the search for a faulty line, a test cell's id. Only the cells that it needs run."""

    def run_test(
        self,
        cells: CellRows,
        grade_id: str,
        answers: Collection[str],
        points: float = 0,
        hidden_lines: Collection[int] | None = None,
    ) -> float | None:
        """Run the notebook down to one test cell, and raise what made that cell fail.

        `answers` are the ids of the answer cells under test. A failure on one of the
        `hidden_lines` does not count. Returns the partial credit that the cell gives, if any.
        """
        # A partly hidden cell has two checks, and both are answered from one run.
        check = grade_id, hidden_lines is None
        shortened_for = grade_id if self._code.is_traced else ""
        # Later cells may have changed what the test saw, so a second run starts from the top.
        if not self._steps or check in self._asked or shortened_for != self._shortened_for:
            self._start(cells, shortened_for)
        self._asked.add(check)
        position = [step.original.grade_id for step in self._steps].index(grade_id)
        test, above = self._steps[position], self._steps[:position]
        own = [step for step in above if step.original.grade_id in answers]
        if shortened_for:
            _skip_unneeded(above, [*own, test])
        self._run_to(position)
        # With stand-ins for earlier answers, a weak test could pass although its answer is blank.
        if self._code.stand_in_cells and own and all(map(_is_untouched, own)):
            raise Undefined("The answer cell above this test is not filled in yet")
        if test.unset and test.last_line not in (hidden_lines or ()):
            error = _root_cause(test, above, own)
            files = {frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)}
            if isinstance(error, NameError) and error.name and self._code.filename not in files:
                raise Undefined.missing(error.name, "Your notebook")
            raise error
        return _partial_credit(test.value, points)

    def pictures(self, cells: CellRows) -> dict[str, list[str]]:
        """Return the plots of each hand-marked answer as base64 PNG, by the question's name."""
        if self._shortened_for or not self._steps:
            self._start(cells)
        figures: dict[str, list[Any]] = {}
        questions: Sequence[str] = ()
        for position, step in enumerate(self._steps):
            # The cells that a student adds below an answer belong to it.
            if step.original is not _ADDED_BY_STUDENT:
                questions = step.original.questions
            for question in questions:
                self._run_to(position)
                figures.setdefault(question, []).extend(step.figures)
        drawn = {name: pictures_to_show(as_pictures(each)) for name, each in figures.items()}
        return {name: list(pictures) for name, pictures in drawn.items() if pictures}

    def _start(self, rows: CellRows, shortened_for: str = "") -> None:
        """Forget all that has run, as restarting Jupyter's kernel does."""
        cells = [InstructorCell(*row) for row in rows]
        if Scratch.current:
            os.chdir(Scratch.current.folder)
        self._names.clear()
        self._names.update(self._fresh_names)
        self._steps = _with_deleted_cells(self._handed_in(cells), cells)
        self._done, self._shortened_for = 0, shortened_for
        self._asked.clear()
        self._replaced: set[str] = set()
        """The names that the reference's code has set since the last test cell."""
        self._reference_scopes: list[tuple[dict[str, Any], set[str]]] = []
        """The globals of each piece of the reference that has run, and the names that it set."""
        texts = [self._code.text, *(cell.code for cell in cells)]
        self._flags = LAZY_ANNOTATIONS if any(FUTURE_IN_A_CELL in text for text in texts) else 0
        with self._code.statement("kernel"):
            self._kernel = Kernel(self._names, texts)

    def _handed_in(self, cells: Sequence[InstructorCell]) -> list[_CellRun]:
        by_id = {cell.grade_id: cell for cell in cells}
        lines = self._code.text.split("\n")
        # A plain Python file is one cell.
        starts = self._code.cells or [CellStart(1, 1)]
        stops = [*(start.first_line for start in starts[1:]), len(lines) + 1]
        steps = []
        for start, stop in zip(starts, stops, strict=True):
            # A `CellStart` with a path begins a .py file that came with the notebook, so skip it.
            if not start.path:
                original = by_id.get(start.grade_id, _ADDED_BY_STUDENT)
                written = "\n".join(lines[start.first_line - 1 : stop - 1])
                code = written if original.is_students else original.code
                steps.append(_CellRun(original, code, range(start.first_line, stop)))
        return steps

    def _run_to(self, last: int) -> None:
        while self._done <= last:
            position, step = self._done, self._steps[self._done]
            self._done += 1
            if not step.is_needed:
                continue
            # The reference's functions have to see the notebook's variables as they are now.
            for scope, own_names in self._reference_scopes:
                scope.update({k: v for k, v in self._names.items() if k not in own_names})
            # Student code can read Jupyter's input history, `In`, so keep test cells out of it.
            history = "" if step.original.role == Role.TEST else step.code
            with self._kernel.cell(history) as step.figures:
                if step.original.is_students:
                    self._run_students(step)
                else:
                    self._run_instructors(step, position)
            self._kernel.keep_output(step.value)

    def _run_students(self, step: _CellRun) -> None:
        # A cell that the student added below an answer must not undo the stand-in for that answer.
        leave_out = self._replaced if step.original is _ADDED_BY_STUDENT else set()
        if step.original.grade_id in self._code.stand_in_cells:
            leave_out = self._run_stand_in(step.original.grade_id)
            self._replaced |= leave_out
        first, last = step.lines.start, step.lines.stop - 1
        step.unset, step.value = self._code.run_cell(first, last, leave_out)

    def _run_stand_in(self, grade_id: str) -> set[str]:
        """Run the reference's code for a failed answer. Set and return only that answer's names."""
        wanted, code = self._code.stand_in_cells[grade_id]
        scope = dict(self._names)
        with self._code.statement(f"ours {grade_id}") as may_run:
            try:
                if not may_run:
                    return set()
                exec(compile(code, "<our version>", "exec", self._flags, dont_inherit=True), scope)
            except Exception:
                # The reference's code uses the student's earlier answers, and may fail on them.
                return set()
        self._reference_scopes.append((scope, _names_in(code).binds))
        self._names.update({name: scope[name] for name in wanted if name in scope})
        return set(wanted)

    def _run_instructors(self, step: _CellRun, position: int) -> None:
        """Run a cell as Jupyter does, up to its first error. Each statement has its own limit."""
        code, filename = step.code, f"<{step.original.role} cell {step.original.grade_id}>"
        linecache.cache[filename] = len(code), None, code.splitlines(keepends=True), filename
        is_test = step.original.role == Role.TEST
        if is_test:
            self._replaced = set()
            if not self._code.is_traced:
                report_replaced_functions(_names_in(code).calls, self._names, self._code.filename)
        # What a read-only cell prints would be reported as the student's own output.
        output = _failing_on_stderr(filename) if is_test else redirect_stdout(io.StringIO())
        try:
            with output:
                for line, compiled in _compiled(code, filename, is_test, self._flags):
                    step.last_line = line
                    with self._code.statement(f"{position}:{line}") as may_run:
                        if not may_run:
                            raise RanOutOfTime
                        step.value = eval(compiled, self._names)
        except (Stop, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:
            step.unset = dict.fromkeys(["*", *_names_in(code).binds], error)
            step.value = None


def _root_cause(
    test: _CellRun, above: Sequence[_CellRun], own: Sequence[_CellRun]
) -> BaseException:
    """Find the error that the student should read, which may be that of a cell above.

    If `total = sum(prices` failed, report its SyntaxError, and not that `total` is undefined.
    """
    error = test.unset["*"]
    wanted = {"*", *_names_in(test.code).reads}
    for step in reversed(above):
        lost = [name for name in step.unset if name in wanted and step in own]
        if lost:
            error = step.unset[lost[0]]
        if isinstance(error, NameError) and step.original.role != Role.TEST:
            error = step.unset.get(error.name or "", error)
    return error


def _is_untouched(answer: _CellRun) -> bool:
    """Whether an answer cell has no line of code but those that it was released with."""
    released = {line.strip() for line in answer.original.code.split("\n")}
    lines = (line.strip() for line in answer.code.split("\n"))
    return all(not line or line.startswith("#") or line in released for line in lines)


def _with_deleted_cells(steps: list[_CellRun], cells: Sequence[InstructorCell]) -> list[_CellRun]:
    """Put back each test or read-only cell that is missing, between the same neighbours.

    A test goes below any cells that the student added there, since they may hold the answer. A
    read-only cell goes above the added cells, unless it follows a missing answer or test.
    """
    place, goes_below = 0, False
    for number, cell in enumerate(cells):
        present = [step.original for step in steps]
        if cell in present:
            place = max(place, present.index(cell) + 1)
            goes_below = goes_below and cell.role == Role.PLAIN
        elif cell.role != Role.PLAIN:
            goes_below = goes_below or cell.role != Role.GIVEN
            if cell.role != Role.ANSWER:
                while goes_below and place < len(steps) and present[place] not in cells[number:]:
                    place += 1
                steps.insert(place, _CellRun(cell, cell.code))
                place += 1
    return steps


def _skip_unneeded(above: Sequence[_CellRun], wanted: Sequence[_CellRun]) -> None:
    """Leave out the cells on which the `wanted` ones do not depend.

    This speeds up the search for a faulty line. No mark comes from such a run.
    """

    def needed_by(user: _CellRun) -> list[_CellRun]:
        return [step for step in above if _changed_by(step.code) & _names_in(user.code).reads]

    always = [s for s in above if s.original.role != Role.TEST and _SIDE_EFFECT.search(s.code)]
    needed = reachable([*wanted, *always], needed_by)
    for step in above:
        step.is_needed = step in needed


@lru_cache(maxsize=1024)
def _compiled(code: str, filename: str, is_test: bool, flags: int) -> list[tuple[int, CodeType]]:
    """Compile each statement by itself. A final expression is compiled to return its value."""
    statements, compiled = ast.parse(code, filename).body, []
    for node in statements:
        is_shown = node is statements[-1] and not code.rstrip().endswith(";")
        if is_shown and isinstance(node, ast.Expr):
            made = compile(ast.Expression(node.value), filename, "eval", dont_inherit=True)
        else:
            module = ast.Module([node], [])
            if is_test and any(isinstance(part, ast.Assert) for part in ast.walk(node)):
                # This makes `assert f(2) == 4` say `assert 5 == 4`, as in any pytest file.
                rewrite_asserts(module, code.encode())
            made = compile(module, filename, "exec", flags, dont_inherit=True)
        compiled.append((node.lineno, made))
    return compiled


def _partial_credit(value: object, points: float) -> float | None:
    """Return a cell's last value as its score, if it prints as a number below its `points`."""
    try:
        score = float(repr(value))
    except Exception:
        return None
    return score if 0 <= score < points else None


@contextmanager
def _failing_on_stderr(filename: str) -> Iterator[None]:
    """Fail a test cell whose own code writes to stderr, as nbgrader does. Warnings are allowed."""
    stream, complaints = sys.stderr, []

    class Listener:
        def __getattr__(self, name: str) -> Any:
            return getattr(stream, name)

        def write(self, text: str) -> int:
            writer = sys._getframe(1)
            while writer.f_globals.get("__name__") == "traceback" and writer.f_back:
                writer = writer.f_back
            # A cell that runs unittest reports failure only by this word on stderr.
            if writer.f_code.co_filename == filename or text == "FAILED":
                complaints.append(text)
            return stream.write(text)

    sys.stderr = Listener()
    try:
        yield
    finally:
        sys.stderr = stream
    if complaints:
        raise AssertionError("".join(complaints).strip())


def _parsed(code: str) -> ast.Module:
    try:
        return ast.parse(code)
    except SyntaxError:
        return ast.Module([], [])


@lru_cache(maxsize=1024)
def _names_in(code: str) -> Names:
    """Return the names that a whole cell reads and binds."""
    return Names(_parsed(code))


@lru_cache(maxsize=1024)
def _changed_by(code: str) -> set[str]:
    """Return the names that a cell sets or alters."""
    changing = (
        node
        for node in _parsed(code).body
        if not (isinstance(node, ast.Expr) and _READ_ONLY_METHOD.search(ast.unparse(node)))
    )
    return {name for node in changing for name in Names(node).sets}
