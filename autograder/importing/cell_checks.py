"""Turns an nbgrader test cell, which shares one namespace with the student, into a check."""

import ast
import copy
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from autograder.course.checkpoints import copy_name
from autograder.importing.neighbours import imported_modules, is_installed
from autograder.importing.source_cells import NOSE_TOOLS, CellStatement, latest_setter
from autograder.intake.notebook import Role
from autograder.source.statements import DEFINITIONS, Names

_LOOKS_UP_NAMES = {"globals", "locals", "dir", "vars", "eval"}


class CellCheck:
    """A test cell's statements, with what they need of earlier cells and of the student's code."""

    def __init__(self, own: Sequence[CellStatement], notebook: Sequence[CellStatement]) -> None:
        self.own, self.cell = own, own[0].cell
        self.earlier = [s for s in notebook if s.cell.number < self.cell.number]
        later = (s for s in notebook if s.cell.number > self.cell.number and not s.in_test)
        self._redefined = {name for statement in later for name in statement.names.binds}
        self.theirs: set[str] = set()
        """The names that it takes from the student."""
        self._borrowed: set[CellStatement] = set()
        bound: set[str] = set()
        everything = {name for statement in own for name in statement.names.binds}
        for statement in own:
            # A function looks its names up only when it is called.
            self._need(_reads(statement) - (everything if statement.is_definition else bound), None)
            bound |= statement.names.binds
        self.statements = [*(s for s in self.earlier if s in self._borrowed), *own]
        functions = [s for s in self.earlier if s.is_definition and not s.in_test]
        swapped = {
            name for s in self.statements if s.in_test and not s.is_import for name in s.names.binds
        }
        self.shared = swapped & {name for function in functions for name in function.needs}
        """The names that it sets or deletes and that the student's functions read."""

    @property
    def copied(self) -> list[str]:
        """What has to be read as it stood at this cell: values, and whatever is defined again."""
        return sorted(name for name in self.theirs - self.shared if self._changes(name))

    def _changes(self, name: str) -> bool:
        setter = latest_setter(name, self.earlier)
        return not (setter and setter.is_definition) or name in self._redefined

    def _need(self, names: Iterable[str], user: CellStatement | None) -> None:
        before = (
            self.earlier[: self.earlier.index(user)]
            if user and not user.is_definition
            else self.earlier
        )
        for name in names:
            if (setter := latest_setter(name, before)) is None:
                continue
            later = [s for s in before[before.index(setter) :] if name in s.names.alters]
            if not self._is_ours(setter) or not (setter.is_import or all(s.in_test for s in later)):
                self.theirs.add(name)
                continue
            for statement in [setter, *([] if setter.is_import else later)]:
                if statement not in self._borrowed:
                    self._borrowed.add(statement)
                    self._need(statement.needs, statement)

    def _is_ours(self, statement: CellStatement, asking: Collection[CellStatement] = ()) -> bool:
        """Whether the check can have its own copy, which no student can then tamper with."""
        if statement.in_test or statement.is_import or statement in asking:
            return True
        if statement.is_secret or statement.cell.role is Role.ANSWER:
            return False
        if isinstance(statement.node, ast.Assign):
            return isinstance(statement.node.value, ast.Constant)
        setters = filter(None, (latest_setter(name, self.earlier) for name in statement.needs))
        is_function = isinstance(statement.node, ast.FunctionDef) and not statement.names.globals
        return is_function and all(self._is_ours(s, [*asking, statement]) for s in setters)

    def star_imports(self) -> list[str]:
        """Python allows these only at the top of a file."""
        found = [s for s in (*self.earlier, *self.own) if "*" in s.names.binds and not s.is_secret]
        modules = ((s, next(imported_modules(s.node))) for s in found)
        return [ast.unparse(s.node) for s, m in modules if m == NOSE_TOOLS or is_installed(m)]

    def function(self, module: str, suffix: str, title: str) -> str:
        task, copied = self.cell.name, self.copied
        taken = [
            f"{copy_name(n, task)} as {n}" if n in copied else n
            for n in sorted(self.theirs - self.shared)
        ]
        body = [ast.unparse(ast.Module([ast.Expr(ast.Constant(title))], []))]
        body += [f"import {module}"] * bool(self.shared)
        body += [f"from {module} import {name}" for name in taken]
        parts = [textwrap.indent("\n".join(body), "    ") + "\n"]
        for statement in self.statements:
            is_remark = isinstance(statement.node, ast.Expr) and isinstance(
                statement.node.value, ast.Constant
            )
            if not is_remark and "*" not in statement.names.binds:
                parts.append(self._indented(statement, module))
        return (
            f'@pytest.mark.task("{task}")\ndef test_{task}{suffix}():\n' + "\n".join(parts) + "\n"
        )

    def _indented(self, statement: CellStatement, module: str) -> str:
        """As it was typed, unless it has to change or indenting would alter a string in it."""
        nodes = list(ast.walk(statement.node))
        long_text = any(
            isinstance(n, ast.Constant | ast.JoinedStr) and n.lineno != n.end_lineno for n in nodes
        )
        changed = self.shared & (statement.names.reads | statement.names.binds)
        if not (long_text or changed or statement.is_secret or {"globals"} & statement.names.calls):
            return textwrap.indent(statement.text, "    ")
        moved = _InStudentsModule(module, self.shared).visit(copy.deepcopy(statement.node))
        holder = ast.If(ast.Constant(True), moved if isinstance(moved, list) else [moved], [])
        return ast.unparse(ast.fix_missing_locations(holder)).partition("\n")[2]


def _reads(statement: CellStatement) -> set[str]:
    """Also the `x` of `assert "x" in globals()`."""
    if not statement.names.calls & _LOOKS_UP_NAMES:
        return statement.needs
    texts = (n.value for n in ast.walk(statement.node) if isinstance(n, ast.Constant))
    return statement.needs | {
        word for t in texts if isinstance(t, str) for word in re.findall(r"\w+", t)
    }


class _InStudentsModule(ast.NodeTransformer):
    """Makes `del squares` into `del ps1.squares`, where the student's functions notice it."""

    def __init__(self, module: str, names: Collection[str]) -> None:
        self._module, self._names = module, set(names)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id == "globals":
            return ast.Name("locals", node.ctx)
        inside = ast.Attribute(ast.Name(self._module, ast.Load()), node.id, node.ctx)
        return inside if node.id in self._names else node

    def _in_scope(self, node: Any) -> Any:
        outer = self._names & Names(node if isinstance(node, DEFINITIONS) else ast.Expr(node)).reads
        node = _InStudentsModule(self._module, outer).generic_visit(node)
        if isinstance(node, DEFINITIONS) and node.name in self._names:
            return [node, *ast.parse(f"{self._module}.{node.name} = {node.name}").body]
        return node

    visit_FunctionDef = visit_ClassDef = visit_Lambda = _in_scope
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _in_scope
