"""Works out which answers each test cell of a notebook tests, and which it only builds on.

Notebooks reuse variables, as in `df = df.dropna()`. So an answer is a name together with its cell.
Follow-through uses this to put the reference's code in place of the answers that failed.
"""

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from autograder.course.notebook import SourceNotebook, solution_lines, whole_code
from autograder.course.regions import last_line
from autograder.model.assignment import Assignment, Task
from autograder.source.notebook import Cell, syntax_error_in
from autograder.source.statements import DEFINITIONS, IMPORTS, Names, first_line, needed_for

_MAY_KEEP_OLD_VALUE = (ast.AugAssign, ast.If, ast.For, ast.While, ast.Try)
"""An earlier value may live on after `total += 1`, or after an `if` that sets `total`."""

StandInCells = dict[str, tuple[list[str], str]]
"""By the id of an answer cell: the names to replace, and the reference's code that sets them."""


class AnsweredName(NamedTuple):
    """A name that students set or alter in one cell."""

    cell: int
    name: str
    is_definition: bool


@dataclass(frozen=True)
class TestedAnswers:
    """What one test cell depends on."""

    own: frozenset[AnsweredName]
    """The answers that the cell is meant to test. They get no stand-ins while it is marked."""
    used: frozenset[AnsweredName]
    """All the answers that it depends on, directly or not."""


@dataclass(frozen=True)
class _CellStatement:
    """A top-level statement of the source notebook. `is_answer` says that students write it."""

    cell: Cell
    node: ast.stmt
    names: Names
    is_answer: bool

    def answers(self, names: Iterable[str]) -> set[AnsweredName]:
        """Return these names as answers, if students write this statement."""
        if not self.is_answer:
            return set()
        is_definition = isinstance(self.node, DEFINITIONS)
        return {AnsweredName(self.cell.number, name, is_definition) for name in names}


def _statements(cell: Cell) -> Iterator[_CellStatement]:
    code, secret = whole_code(cell), solution_lines(cell)
    if cell.is_code and not syntax_error_in(code):
        for node in ast.parse(code).body:
            lines = range(first_line(node), last_line(node) + 1)
            yield _CellStatement(cell, node, Names(node), not secret.isdisjoint(lines))


class AnswerMap:
    """The answers that each test cell of a source notebook depends on."""

    def __init__(self, notebook: SourceNotebook) -> None:
        self._notebook = notebook
        self._statements = [each for cell in notebook.cells for each in _statements(cell)]
        imports = (s for s in self._statements if isinstance(s.node, IMPORTS))
        self._imported = {name for statement in imports for name in statement.names.binds}
        self.tested: dict[str, TestedAnswers] = {}
        """What each test cell depends on, by the cell's id."""
        claimed: set[AnsweredName] = set()
        for cell in notebook.tests:
            direct = self._read_by(cell, through_answers=False) or self._just_above(cell)
            latest = max((answer.cell for answer in direct), default=0)
            # A test owns the answers it reads that no earlier test owns, or else the latest ones.
            own = direct - claimed or {answer for answer in direct if answer.cell == latest}
            if cell.points:
                claimed |= own
            used = direct | self._read_by(cell, through_answers=True)
            self.tested[cell.grade_id] = TestedAnswers(frozenset(own), frozenset(used))

    def _read_by(self, test: Cell, through_answers: bool) -> set[AnsweredName]:
        """Follow each name that a test reads up the notebook, to the answers that it comes from.

        With `through_answers`, go on to the earlier answers that those answers read.
        """
        above = [each for each in self._statements if each.cell.number <= test.number]
        waiting = [index for index, each in enumerate(above) if each.cell is test]
        seen: set[int] = set()
        found: set[AnsweredName] = set()
        while waiting:
            position = waiting.pop()
            user = above[position]
            # A function's body may use names that are set below its definition.
            earlier = above if isinstance(user.node, DEFINITIONS) else above[:position]
            # The `x` of a test's `for x in ...` is not a student's `x` from further up.
            is_loop = isinstance(user.node, ast.For) and position not in seen
            reads = user.names.reads - user.names.binds if is_loop else user.names.reads
            for name in reads - self._imported:
                for index in _setters(name, earlier):
                    found |= above[index].answers([name])
                    if above[index].is_answer and not through_answers:
                        break
                    if index not in seen:
                        seen.add(index)
                        waiting.append(index)
        return found

    def _just_above(self, test: Cell) -> set[AnsweredName]:
        """Return the nearest answers above a test that reads no answer, such as a plot's test."""
        above = [s for s in self._statements if s.is_answer and s.cell.number < test.number]
        nearest = [s for s in above if s.cell is above[-1].cell]
        return {answer for s in nearest for answer in s.answers(s.names.binds - self._imported)}

    def reference_code(
        self, replaced: Collection[AnsweredName], kept: Collection[AnsweredName]
    ) -> StandInCells:
        """Return code for the `replaced` answers, omitting cells where it sets a `kept` answer."""
        ours: StandInCells = {}
        for number in sorted({answer.cell for answer in replaced}):
            statements = [s for s in self._statements if s.cell.number == number]
            names = sorted({answer.name for answer in replaced if answer.cell == number})
            indexes = sorted(needed_for(names, [s.names for s in statements]))
            needed = [statements[index] for index in indexes]
            defined = {name for statement in needed for name in statement.names.sets}
            if not any(answer.cell == number and answer.name in defined for answer in kept):
                code = "\n".join(ast.unparse(statement.node) for statement in needed)
                ours[self._notebook.cells[number - 1].grade_id] = names, code
        return ours


def _setters(name: str, statements: Sequence[_CellStatement]) -> Iterator[int]:
    """Yield the positions of the statements that gave a name its value, from the last upwards."""
    for index, statement in reversed(list(enumerate(statements))):
        if name in statement.names.sets:
            yield index
        if name in statement.names.binds and not isinstance(statement.node, _MAY_KEEP_OLD_VALUE):
            return


@lru_cache(maxsize=4)
def answer_map(notebook: SourceNotebook) -> AnswerMap:
    return AnswerMap(notebook)


def stand_in_cells(
    notebook: SourceNotebook, assignment: Assignment, task: Task, failed: Collection[Task]
) -> tuple[tuple[str, ...], StandInCells]:
    """Choose what stands in for the `failed` tasks' answers when `task` is tried again.

    Returns the names that are replaced, and the code to run in each answer cell.
    """
    answers = answer_map(notebook)
    kept: set[AnsweredName] = set()
    replaced: set[AnsweredName] = set()
    for cell in notebook.tests:
        owner = notebook.task_of(cell, assignment)
        if owner == task:
            kept |= answers.tested[cell.grade_id].own
        elif owner in failed:
            replaced |= answers.tested[cell.grade_id].own
    ours = answers.reference_code(replaced - kept, kept)
    return tuple(dict.fromkeys(name for names, _ in ours.values() for name in names)), ours
