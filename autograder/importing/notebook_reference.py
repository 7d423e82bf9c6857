"""The reference and the tasks of an imported notebook."""

import ast
import re
from collections.abc import Iterable, Sequence

from autograder.authoring.scaffold import title_of
from autograder.course.checkpoints import HEADING, copying
from autograder.importing.cell_checks import CellCheck
from autograder.importing.hiding import with_marks
from autograder.importing.neighbours import imported_modules, is_installed
from autograder.importing.source_cells import (
    CellStatement,
    SourceCell,
    latest_setter,
)
from autograder.intake.notebook import Role
from autograder.model.assignment import Task
from autograder.source.statements import names_behind, needed_for

_MADE_UP_ID = re.compile(r"cell-[0-9a-f]+")


class NotebookReference:
    """The notebook's code as one file: its answers and what is given, without tests or demos."""

    def __init__(self, statements: Sequence[CellStatement]) -> None:
        self._all = statements
        self._code = [statement for statement in statements if not statement.in_test]
        self._names = [statement.names for statement in self._code]

    def tasks(self, checks: Sequence[CellCheck]) -> list[Task]:
        """A cell tests what is new among the answers that it uses, and builds on the others."""
        tasks: list[Task] = []
        tested: set[tuple[str, CellStatement]] = set()
        for check in checks:
            cell = check.cell
            if not (used := self._answers_behind(check.theirs | check.shared, cell.number)):
                continue
            latest = max(statement.cell.number for _, statement in used)
            subjects = used - tested or {pair for pair in used if pair[1].cell.number == latest}
            tested |= subjects
            functions = sorted({name for name, _ in subjects})
            behind = names_behind(check.theirs | check.shared, self._names) - set(functions)
            foundations = [task for task in tasks if behind.issuperset(task.functions)]
            title = (
                ", ".join(functions) if _MADE_UP_ID.fullmatch(cell.label) else title_of(cell.name)
            )
            names = tuple(task.name for task in foundations)
            tasks.append(Task(cell.name, cell.points or 0, title, tuple(functions), names))
        return tasks

    def _answers_behind(self, names: Iterable[str], below: int) -> set[tuple[str, CellStatement]]:
        """Those of `names` that students write, and for the given ones, what they are made from."""
        before = [s for s in self._code if s.cell.number < below and not s.is_import]
        found, waiting, seen = set(), [(name, len(before)) for name in names], set()
        while waiting:
            if (sought := waiting.pop()) in seen:
                continue
            seen.add(sought)
            name, stop = sought
            for index in reversed(range(stop)):
                statement = before[index]
                if name not in statement.names.sets:
                    continue
                if statement.is_secret:
                    found.add((name, statement))
                    break
                reach = len(before) if statement.is_definition else index
                waiting += [(needed, reach) for needed in statement.needs]
                if name in statement.names.binds:
                    break
        imported = {name for s in self._code if s.is_import for name in s.names.binds}
        return {pair for pair in found if pair[0] not in imported}

    def text(
        self, cells: Sequence[SourceCell], checks: Sequence[CellCheck], tasks: Sequence[Task]
    ) -> str:
        tested = {name for check in checks for name in check.theirs | check.shared}
        tested.update(name for task in tasks for name in task.functions)
        kept = self._kept(tested)
        carried = self._carried(kept)
        lines: list[tuple[str, bool]] = []
        for cell in cells:
            if cell.role is Role.TEST:
                copied = sorted({name for c in checks if c.cell is cell for name in c.copied})
                own = [ast.unparse(s.node) for s in self._all if s.cell is cell and s in carried]
                rows = [*copying(copied, cell.name), *re.findall(".+", "\n".join(own))]
                block = [(row, False) for row in [HEADING.format(task=cell.name), *rows] if rows]
            else:
                block = [
                    line for s in self._code if s.cell is cell and s in kept for line in s.lines
                ]
            lines += [*block, ("", False), ("", False)] if block else []
        secret = {number for number, (_, is_secret) in enumerate(lines, 1) if is_secret}
        nodes = (node for check in checks for s in check.statements for node in ast.walk(s.node))
        members = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        return with_marks("\n".join(line for line, _ in lines), secret, tested, members)

    def _kept(self, tested: set[str]) -> set[CellStatement]:
        """What the checks depend on, and whatever else is given for students to use."""
        defined = {name for s in self._code if s.is_definition for name in s.names.binds}
        roots = [s for s in self._code if _matters(s, defined)]
        wanted = tested.union(*(s.needs for s in (*roots, *self._carried(self._code))))
        needed = [self._code[index] for index in needed_for(wanted, self._names)]
        return {*roots, *(s for s in needed if s.names.sets)}

    def _carried(self, users: Iterable[CellStatement]) -> set[CellStatement]:
        """The statements of test cells on which later code depends."""
        carried: set[CellStatement] = set()
        waiting = list(users)
        while waiting:
            user = waiting.pop()
            for name in user.needs:
                setter = latest_setter(name, self._all[: self._all.index(user)])
                if setter and setter.in_test and setter not in carried:
                    carried.add(setter)
                    waiting.append(setter)
        return carried


def _matters(statement: CellStatement, defined: set[str]) -> bool:
    """Whether to keep it, though no check names anything that it sets."""
    if statement.is_import:
        return all(map(is_installed, imported_modules(statement.node)))
    match statement.node:
        case ast.Expr(ast.Call(ast.Name(id=function), arguments)) if function in defined:
            # It may change what it is given.
            return any(isinstance(argument, ast.Name) for argument in arguments)
    if statement.is_definition:
        return statement.cell.points is None
    # A number that is drawn, or a seed that is set, changes every later draw.
    return bool(re.search(r"\brandom\b|seed\(", ast.unparse(statement.node)))
