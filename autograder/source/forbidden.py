"""Finds where a task's code uses a name that the task forbids, however it is imported or renamed.

It reads the source and runs nothing, so a student's own run gives the grader's verdict.
"""

import ast
import builtins
import math
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from autograder.model.assignment import Assignment, Task
from autograder.model.results import CheckResult, Detail, TaskResult, Verdict
from autograder.source.statements import (
    COMPREHENSIONS,
    DEFINITIONS,
    FUNCTIONS,
    Names,
    counting_definitions,
    is_main_guard,
    with_dependencies,
)

_USUAL_ALIASES = {"np": "numpy", "pd": "pandas", "plt": "matplotlib.pyplot"}
_TYPES_WITH_METHODS = ("", "list", "str", "dict", "set", "tuple", "ndarray", "DataFrame", "Series")
_IMPORTERS = ("builtins.__import__", "importlib.import_module")
_ANY = "*"
# Each line of `a = a.b` would double what `a` may stand for.
_MOST_MEANINGS = 20
_DEEPEST_MODULE = 4


@dataclass(frozen=True)
class Breach:
    """A use of a forbidden name."""

    name: str
    """The name as the task's `forbidden` spells it."""
    line: int


def rule_in_words(task: Task) -> str:
    """Return the sentence that states the task's rule in the stub, or "" if it has none."""
    if not task.forbidden:
        return ""
    *others, last = [f"`{name}`" for name in task.forbidden]
    names = f"{', '.join(others)} or {last}" if others else last
    return f"Do not use {names}."


def find_breach(code: str, assignment: Assignment, task: Task) -> Breach | None:
    """Find the first forbidden name in the task's code, or in anything that this code uses."""
    if not task.forbidden:
        return None
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(code)
    # An earlier task answers for its own code, and a mistake is charged once.
    theirs = {name for earlier in assignment.foundations(task) for name in earlier.functions}
    reader = _Reader(tree)
    breaches = (
        Breach(rule, node.lineno)
        for statement in _reached(tree, task.functions, theirs.difference(task.functions))
        for node, meaning in reader.uses(statement)
        for rule in task.forbidden
        if _covers(rule, meaning)
    )
    return min(breaches, key=lambda breach: breach.line, default=None)


def with_breach(result: TaskResult, task: Task, breach: Breach) -> TaskResult:
    """Return the result of a task that broke its rule. It earns nothing, whatever passed."""
    problem = (
        f"Your code uses {breach.name}, which this task does not allow. Write that part yourself."
    )
    title = rule_in_words(task).replace("`", "")
    rule = CheckResult(title, Verdict.FAILED, detail=Detail(problem, line=breach.line))
    return replace(result, score=0, checks=(rule, *result.checks), hint="", line=breach.line)


def _covers(rule: str, meaning: str) -> bool:
    """Whether a forbidden name such as `np.dot` covers the `meaning` of an expression.

    A meaning is a full dotted name, such as `numpy.dot`, or `.sort` for a method of any object.
    """
    owner, dot, name = rule.rpartition(".")
    if dot and owner.rpartition(".")[2] in _TYPES_WITH_METHODS:
        return meaning == f".{name}"
    root, *rest = rule.split(".")
    if not rest and hasattr(builtins, root):
        root, rest = "builtins", [root]
    parts = meaning.split(".")
    if parts[0] != _USUAL_ALIASES.get(root, root).partition(".")[0]:
        # A bare name that is no module, such as `mean`, means any library's function of that name.
        return root != "builtins" and bool(parts[0]) and parts[-1] == rule
    # NumPy keeps `dot` in several of its modules, so other parts may come between.
    remaining = iter(parts[1:])
    return parts[-1] == _ANY or all(part in remaining for part in rest)


def _reached(tree: ast.Module, roots: Sequence[str], ignored: set[str]) -> list[ast.stmt]:
    """Return the top-level statements that make the `roots` names, and all that those need."""
    statements = _loaded_statements(tree)
    names = [Names(node) for node in statements]
    first = [index for index, found in enumerate(names) if found.sets.intersection(roots)]
    return [statements[i] for i in with_dependencies(first, names, ignored, surely=True)]


def _loaded_statements(tree: ast.Module) -> list[ast.stmt]:
    """Leave out the demos of the `__main__` block, and whatever a later definition replaces."""
    guards = list(filter(is_main_guard, tree.body))
    guarded = [node for guard in guards for node in guard.body if isinstance(node, DEFINITIONS)]
    statements = [*guarded, *(node for node in tree.body if node not in guards)]
    counting = counting_definitions((n.name, n) for n in statements if isinstance(n, DEFINITIONS))
    kept: list[ast.stmt] = []
    defined_later: set[str] = set()
    for node in reversed(statements):
        names = Names(node)
        if isinstance(node, DEFINITIONS) and node is counting[node.name]:
            kept.append(node)
            defined_later |= names.binds - names.reads
        elif not isinstance(node, DEFINITIONS) and not (names.sets and names.sets <= defined_later):
            kept.append(node)
    return kept


class _Scope(NamedTuple):
    """Says which names are the student's own, at some place in the file."""

    line: float = math.inf
    """Only globals that are set before this line count. Inside a function, they all do."""
    variables: frozenset[str] = frozenset()
    """The local names of the functions and comprehensions around the place."""


class _Reader:
    """Works out which library names an expression may stand for."""

    def __init__(self, tree: ast.Module) -> None:
        self._aliases: dict[str, set[str]] = {"__builtins__": {"builtins"}}
        self._renamed: set[str] = set()
        """The aliases that are made by assignment."""
        self._stars = {"builtins"}
        self._own: dict[str, int] = {}
        """The file's own global names, each with the line at which it first has a value."""
        nodes = list(ast.walk(tree))
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._note_import(node)
        for node in tree.body:
            if isinstance(node, (*DEFINITIONS, ast.Assign, ast.AnnAssign)):
                for name in Names(node).binds:
                    self._own.setdefault(name, node.end_lineno or 0)
        # Renaming a function is itself a use. Renaming its module is not, so that is followed.
        for node in nodes:
            if isinstance(node, ast.Assign | ast.NamedExpr | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    if isinstance(target, ast.Name):
                        self._note_renaming(target.id, node.value)

    def _note_renaming(self, name: str, value: ast.expr) -> None:
        for meaning in sorted(self._meanings(value, _Scope())):
            root, *rest = meaning.split(".")
            if len(rest) < _DEEPEST_MODULE and (meaning in self._stars or root not in self._stars):
                self._renamed.add(name)
                if len(known := self._aliases.setdefault(name, set())) < _MOST_MEANINGS:
                    known.add(meaning)

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name, meaning = alias.asname or alias.name, alias.name
            if isinstance(node, ast.ImportFrom):
                meaning = f"{node.module}.{alias.name}"
                if alias.name == "*":
                    self._stars.add(str(node.module))
            elif not alias.asname:
                name = meaning = alias.name.partition(".")[0]
            self._aliases.setdefault(name, set()).add(meaning)

    def uses(self, statement: ast.stmt) -> Iterator[tuple[ast.expr, str]]:
        is_run_later = isinstance(statement, DEFINITIONS)
        return self._walk(statement, _Scope() if is_run_later else _Scope(statement.lineno))

    def _is_own(self, name: str, scope: _Scope) -> bool:
        is_global = self._own.get(name, math.inf) < scope.line and name not in self._renamed
        return is_global or name in scope.variables

    def _walk(self, node: ast.AST, scope: _Scope) -> Iterator[tuple[ast.expr, str]]:
        if isinstance(node, ast.expr):
            yield from ((node, meaning) for meaning in self._meanings(node, scope))
        match node:
            case ast.Attribute(_, name, ast.Load()) | ast.Call(
                ast.Name("getattr"), [_, ast.Constant(str(name)), *_]
            ):
                # `np.sort` is no list's method, though `list.sort` is.
                if all(m.startswith("builtins.") for m in self._meanings(node, scope)):
                    yield node, f".{name}"
            case ast.Call(ast.Name("eval" | "exec"), [ast.Constant(str(text)), *_]):
                with suppress(SyntaxError, ValueError):
                    yield from ((node, found) for _, found in self._walk(ast.parse(text), scope))
        variables = _locals(node, self._renamed)
        inner = scope._replace(variables=scope.variables | variables) if variables else scope
        for field, value in ast.iter_fields(node):
            # Defaults and decorators are worked out outside the function.
            where = scope if field in ("args", "decorator_list") else inner
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                    yield from self._walk(child, where)

    def _meanings(self, node: ast.expr, scope: _Scope) -> set[str]:
        part: ast.expr | str
        match node:
            case ast.Name(name, ast.Load()) if not self._is_own(name, scope):
                starred = {f"{module}.{name}" for module in self._stars if _has(module, name)}
                return self._aliases.get(name, set()) | starred
            case ast.Call(function, [ast.Constant(str(module)), *_]) if self._meanings(
                function, scope
            ).intersection(_IMPORTERS):
                return {module}
            case ast.Subscript(ast.Attribute(ast.Name("sys"), "modules"), ast.Constant(str(name))):
                return {name}
            case (
                ast.Attribute(owner, part, ast.Load())
                | ast.Call(ast.Name("getattr"), [owner, part, *_])
                | ast.Subscript(ast.Attribute(owner, "__dict__"), part)
                | ast.Subscript(ast.Call(ast.Name("vars"), [owner]), part)
                | ast.Subscript(ast.Name("__builtins__") as owner, part)
            ):
                # A name that is worked out as the code runs could be any.
                spelt = part if isinstance(part, str) else getattr(part, "value", None)
                name = spelt if isinstance(spelt, str) else _ANY
                return {f"{meaning}.{name}" for meaning in self._meanings(owner, scope)}
        return set()


def _has(module: str, name: str) -> bool:
    """Guess whether `from module import *` brings `name`: any but a built-in name, as a rule."""
    return hasattr(builtins, name) == (module == "builtins") or (
        module == "numpy" and name in ("sum", "any", "all")
    )


def _locals(node: ast.AST, renamed: Collection[str]) -> set[str]:
    """Return the local names of a function or comprehension, except those that it imports."""
    if isinstance(node, COMPREHENSIONS):
        targets = (part for loop in node.generators for part in ast.walk(loop.target))
        return {part.id for part in targets if isinstance(part, ast.Name)}
    if not isinstance(node, (*FUNCTIONS, ast.Lambda)):
        return set()
    names = {part.arg for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg)}
    body = [] if isinstance(node, ast.Lambda) else [Names(statement) for statement in node.body]
    bound = {name for found in body for name in found.binds}
    imports = (n for n in ast.walk(node) if isinstance(n, ast.Import | ast.ImportFrom))
    bound -= {name for statement in imports for name in Names(statement).binds}
    bound -= {name for found in body for name in found.globals}
    return names | {name for name in bound if name not in renamed}
