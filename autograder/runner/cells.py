"""Runs an imported notebook cell by cell, as nbgrader does, inside the sandbox.

The student's cells run in the order in which they were handed in. The instructor's version runs
in place of each test cell and read-only cell, and one that was deleted is put back.
"""

import ast
import builtins
import dis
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
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any, NamedTuple

from _pytest.assertion.rewrite import rewrite_asserts

from autograder.runner.kernel import Kernel, as_pictures
from autograder.runner.loader import RanOutOfTime, Stop, StudentCode, Undefined
from autograder.runner.scratch import Scratch
from autograder.source.notebook import Role, pictures_to_show
from autograder.source.statements import FUTURE_IN_A_CELL, LAZY_ANNOTATIONS, Names

_SIDE_EFFECT = re.compile(r"import|seed|random|get_ipython|\bos\.|\bsys\.|open\(|save|\.to_")
_ONLY_SHOWS = re.compile(r"\.(?:head|tail|describe|info|value_counts|sample|plot|hist|corr|mean)\b")


class OurCell(NamedTuple):
    """A code cell of the instructor's notebook. An answer cell has the code that students got."""

    grade_id: str
    role: str
    code: str
    questions: Sequence[str]
    """The questions, marked by hand, that this cell answers."""


Rows = Sequence[tuple[str, str, str, Sequence[str]]]
"""The `CELLS` of the generated file of tests."""


@dataclass
class _Step:
    """One cell to run, and what came of it."""

    ours: OurCell | None
    """None for a cell that the student added, or a teaching cell that they changed."""
    lines: range = range(0)
    """Where the student's version is in the joined code."""
    errors: list[BaseException] = field(default_factory=list)
    failed_line: int = 0
    """In an instructor's cell, the first line of the statement that failed."""
    value: object = None
    """What its last expression gave."""
    figures: list[Any] = field(default_factory=list)
    is_needed: bool = True

    @property
    def grade_id(self) -> str:
        return self.ours.grade_id if self.ours else ""

    @property
    def role(self) -> str:
        return self.ours.role if self.ours else ""

    @property
    def is_students(self) -> bool:
        return self.role in ("", Role.ANSWER)


class Notebook:
    """One run through a student's notebook, which goes only as far as the tests ask."""

    def __init__(self, code: StudentCode) -> None:
        self._code = code
        self._lines = code.text.split("\n")
        self._module = code.main()
        self._names = vars(self._module)
        self._fresh_names = dict(self._names)
        self._steps: list[_Step] = []
        self._asked: set[tuple[str, bool]] = set()
        self._abridged_for = ""
        """The test cell for which this run leaves out the cells that do not matter, if any."""

    def run_test(
        self,
        cells: Rows,
        grade_id: str,
        answers: Collection[str],
        points: float = 0,
        hidden_lines: Collection[int] | None = None,
    ) -> float | None:
        """Run the notebook down to one test cell, and raise what made that cell fail.

        `answers` are the ids of the answer cells that it tests. With `hidden_lines`, a failure on
        one of those does not count. Returns the partial credit that the cell gives, if any.
        """
        check = grade_id, hidden_lines is None
        abridged_for = grade_id if self._code.is_watched else ""
        # Later cells may have changed what the test saw, so a second run starts from the top.
        if not self._steps or check in self._asked or abridged_for != self._abridged_for:
            self._start(cells)
        self._abridged_for = abridged_for
        self._asked.add(check)
        position = [step.grade_id for step in self._steps].index(grade_id)
        test = self._steps[position]
        own = [step for step in self._steps[:position] if step.grade_id in answers]
        if abridged_for:
            self._abridge(self._steps[:position], [*own, test])
        self._run_to(position)
        # With our earlier answers standing in, a lax test could pass on an answer left blank.
        if self._code.our_cells and own and all(map(self._is_untouched, own)):
            raise Undefined("The answer cell above this test is not filled in yet")
        if test.errors and test.failed_line not in (hidden_lines or ()):
            error = self._cause(test, self._steps[:position], own)
            files = {frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)}
            if isinstance(error, NameError) and error.name and self._code.filename not in files:
                raise Undefined.missing(error.name, "Your notebook")
            raise error
        return _partial_credit(test.value, points)

    def pictures(self, cells: Rows = ()) -> dict[str, list[str]]:
        """Draw what each answer that is marked by hand has plotted, by the question's name."""
        if cells and (self._abridged_for or not self._steps):
            self._start(cells)
            self._abridged_for = ""
        figures: dict[str, list[Any]] = {}
        questions: Sequence[str] = ()
        for position, step in enumerate(self._steps):
            # The cells that a student adds below an answer belong to it.
            questions = step.ours.questions if step.ours else questions
            for question in questions:
                self._run_to(position)
                figures.setdefault(question, []).extend(step.figures)
        drawn = {name: pictures_to_show(as_pictures(each)) for name, each in figures.items()}
        return {name: list(pictures) for name, pictures in drawn.items() if pictures}

    def _start(self, rows: Rows) -> None:
        cells = [OurCell(*row) for row in rows]
        if Scratch.current:
            os.chdir(Scratch.current.folder)
        self._names.clear()
        self._names.update(self._fresh_names)
        self._steps = _with_deleted_cells(self._handed_in(cells), cells)
        self._done = 0
        self._asked.clear()
        self._replaced: set[str] = set()
        """The names that our code has set since the last test cell."""
        self._our_scopes: list[tuple[dict[str, Any], set[str]]] = []
        texts = [self._code.text, *(cell.code for cell in cells)]
        self._flags = LAZY_ANNOTATIONS if any(FUTURE_IN_A_CELL in text for text in texts) else 0
        with self._code.statement("kernel"):
            self._kernel = Kernel(self._names, texts)

    def _handed_in(self, cells: Sequence[OurCell]) -> list[_Step]:
        by_id = {cell.grade_id: cell for cell in cells}
        starts = self._code.cells
        if not starts:
            return [_Step(None, range(1, len(self._lines) + 1))]
        stops = [*(start.first_line for start in starts[1:]), len(self._lines) + 1]
        return [
            _Step(by_id.get(start.grade_id), range(start.first_line, stop))
            for start, stop in zip(starts, stops, strict=True)
            if not start.path
        ]

    def _abridge(self, above: Sequence[_Step], wanted: Sequence[_Step]) -> None:
        """Leave out the cells on which the `wanted` ones do not depend.

        The search runs the notebook again for each edit. No mark comes from such a run.
        """
        for step in above:
            step.is_needed = step.role != Role.TEST and bool(_SIDE_EFFECT.search(self._text(step)))
        names: set[str] = set()
        waiting = [*wanted, *(step for step in above if step.is_needed)]
        while waiting:
            for step in waiting:
                step.is_needed = True
                names |= _names_in(self._text(step)).reads
            others = (step for step in above if not step.is_needed)
            waiting = [step for step in others if _changed_by(self._text(step)) & names]

    def _run_to(self, last: int) -> None:
        while self._done <= last:
            position, step = self._done, self._steps[self._done]
            self._done += 1
            if not step.is_needed:
                continue
            for scope, own_names in self._our_scopes:
                scope.update({k: v for k, v in self._names.items() if k not in own_names})
            # The student's code can read `In`, so a test is left out of it.
            history = "" if step.role == Role.TEST else self._text(step)
            with self._kernel.cell(history) as step.figures:
                if step.is_students:
                    self._run_students(step)
                else:
                    self._run_instructors(step, position)
            if not step.errors:
                self._kernel.keep_output(step.value)

    def _text(self, step: _Step) -> str:
        if step.ours and not step.is_students:
            return step.ours.code
        return "\n".join(self._lines[step.lines.start - 1 : step.lines.stop - 1])

    def _run_students(self, step: _Step) -> None:
        leave_out = self._replaced if step.ours is None else set()
        if step.grade_id in self._code.our_cells:
            leave_out = self._run_ours(step.grade_id)
            self._replaced |= leave_out
        first, last = step.lines.start, step.lines.stop - 1
        step.errors, step.value = self._code.run_lines(self._module, first, last, leave_out)

    def _run_ours(self, grade_id: str) -> set[str]:
        """Set the names of a failed answer as the reference does. Its helpers stay apart."""
        wanted, code = self._code.our_cells[grade_id]
        scope = dict(self._names)
        with self._code.statement(f"ours {grade_id}") as may_run:
            try:
                if not may_run:
                    return set()
                exec(compile(code, "<our version>", "exec", self._flags, dont_inherit=True), scope)
            except Exception:
                # Our answer rests on earlier ones of the student's, which may not serve it.
                return set()
        self._our_scopes.append((scope, _names_in(code).binds))
        self._names.update({name: scope[name] for name in wanted if name in scope})
        return set(wanted)

    def _run_instructors(self, step: _Step, position: int) -> None:
        """Run a cell as Jupyter does, up to its first error. Each statement has its own limit."""
        assert step.ours is not None
        code, filename = step.ours.code, f"<{step.ours.role} cell {step.grade_id}>"
        linecache.cache[filename] = len(code), None, code.splitlines(keepends=True), filename
        is_test = step.ours.role == Role.TEST
        if is_test:
            self._replaced = set()
            self._notice_fakes(_names_in(code).calls)
        # What a teaching cell prints would be reported as the student's own output.
        output = _failing_on_stderr(filename) if is_test else redirect_stdout(io.StringIO())
        try:
            with output:
                for line, compiled in _compiled(code, filename, is_test, self._flags):
                    step.failed_line = line
                    with self._code.statement(f"{position}:{line}") as may_run:
                        if not may_run:
                            raise RanOutOfTime
                        step.value = eval(compiled, self._names)
        except (Stop, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:
            step.errors.append(error)

    def _notice_fakes(self, called: Collection[str]) -> None:
        """Report a built-in or an assertion that is now the student's and ignores its input."""
        for name in set(called) - {"print", "input"}:
            function = self._names.get(name)
            is_tool = name.startswith("assert") or hasattr(builtins, name)
            # As in `assert_equal = print`.
            is_fake = name.startswith("assert") and isinstance(function, BuiltinFunctionType)
            if is_tool and isinstance(function, FunctionType) and not self._code.is_watched:
                code = function.__code__
                steps = " ".join(step.opname for step in dis.get_instructions(code))
                is_idle = not re.search("LOAD_FAST|CELL|RAISE", steps)
                is_fake = is_idle and code.co_filename == self._code.filename
            if is_fake and Scratch.current:
                Scratch.current.tampering.add(f"it replaces {name}, which a test calls")

    def _is_untouched(self, answer: _Step) -> bool:
        assert answer.ours is not None
        return _code_lines(self._text(answer)) <= _code_lines(answer.ours.code)

    def _cause(self, test: _Step, above: Sequence[_Step], own: Sequence[_Step]) -> BaseException:
        """Find the error that the student should read, which may be that of a cell above.

        If `total = sum(prices` failed, then that is the news, and not that `total` is undefined.
        """
        error, wanted = test.errors[0], _names_in(self._text(test)).reads
        for step in reversed(above):
            if not step.errors or step.role == Role.TEST:
                continue
            is_own = any(step is answer for answer in own)
            missing = error.name if isinstance(error, NameError) else None
            for earlier in reversed(step.errors):
                lost = self._lost_by(earlier, step)
                is_blank = is_own and isinstance(earlier, NotImplementedError) and "*" in lost
                if missing in lost or is_blank or (is_own and not wanted.isdisjoint(lost)):
                    error = earlier
                    missing = error.name if isinstance(error, NameError) else None
        return error

    def _lost_by(self, error: BaseException, step: _Step) -> set[str]:
        """The names that a cell did not set because of an error, with `*` after a bare `raise`."""
        line = step.failed_line
        if step.is_students:
            top_level = (n for f, n in walk_tb(error.__traceback__) if f.f_globals is self._names)
            line = next(top_level, 0) - step.lines.start + 1
        lost: set[str] = set()
        for node in _parsed(self._text(step)).body:
            names = Names(node)
            if node.lineno <= line <= (node.end_lineno or 0):
                lost |= {"*"} if isinstance(node, ast.Raise) else names.sets
            elif node.lineno > line and (not step.is_students or lost & {"*", *names.reads}):
                lost |= names.sets
        return lost


def _with_deleted_cells(steps: list[_Step], cells: Sequence[OurCell]) -> list[_Step]:
    """Put back each test or read-only cell that is missing, between the same neighbours.

    A test goes as far down as it can, below the cells that the student added. A read-only cell
    goes as far up, unless a missing answer or test came before it.
    """
    labelled = [cell for cell in cells if cell.role != Role.PLAIN]
    present = {step.grade_id for step in steps}
    place, goes_down = 0, False
    for cell in labelled:
        ids = [step.grade_id for step in steps]
        if cell.grade_id in present:
            place, goes_down = ids.index(cell.grade_id) + 1, False
            continue
        # A read-only cell may need the imports of the teaching cells above it.
        teaching = {other.grade_id for other in cells[: cells.index(cell)]}
        place = max([place, *(i + 1 for i, name in enumerate(ids) if name in teaching)])
        goes_down = goes_down or cell.role != Role.GIVEN
        if cell.role != Role.ANSWER:
            if goes_down:
                later = {other.grade_id for other in cells[cells.index(cell) + 1 :]}
                place = next((i for i in range(place, len(ids)) if ids[i] in later), len(ids))
            steps.insert(place, _Step(cell))
            place += 1
    return steps


@lru_cache(maxsize=1024)
def _compiled(code: str, filename: str, is_test: bool, flags: int) -> list[tuple[int, CodeType]]:
    """Compile each statement by itself. If the cell ends in an expression, that gives its value."""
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
    """nbgrader takes a cell's last value for its score, if it prints as a number of 0 or more."""
    try:
        score = float(repr(value))
    except Exception:
        return None
    return score if 0 <= score < points else None


@contextmanager
def _failing_on_stderr(filename: str) -> Iterator[None]:
    """Under nbgrader, a test may report a failure on stderr. A mere warning costs nothing here."""
    stream, complaints = sys.stderr, []

    class Listener:
        def __getattr__(self, name: str) -> Any:
            return getattr(stream, name)

        def write(self, text: str) -> int:
            writer = sys._getframe(1)
            while writer.f_globals.get("__name__") == "traceback" and writer.f_back:
                writer = writer.f_back
            # unittest's own runner ends with this word.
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
    """The names that a whole cell reads and binds."""
    return Names(ast.If(ast.Constant(True), _parsed(code).body, []))


@lru_cache(maxsize=1024)
def _changed_by(code: str) -> set[str]:
    """The names that a cell sets or alters. A line such as `table.head()` alters nothing."""
    changing = (
        node
        for node in _parsed(code).body
        if not (isinstance(node, ast.Expr) and _ONLY_SHOWS.search(ast.unparse(node)))
    )
    return {name for node in changing for name in Names(node).sets}


def _code_lines(code: str) -> set[str]:
    lines = (line.strip() for line in code.split("\n"))
    return {line for line in lines if line and not line.startswith("#")}
