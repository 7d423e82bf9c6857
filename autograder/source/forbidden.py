"""Finds where a task's code uses a name that the task forbids, however it is imported or renamed.

It reads the source and runs nothing, so a student's own run gives the grader's verdict.
"""

import ast
import builtins
import warnings
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from autograder.model.assignment import Assignment, Task
from autograder.model.results import CheckResult, Detail, TaskResult, Verdict
from autograder.source.statements import (
    DEFINITIONS,
    Names,
    bound_by,
    counting_definitions,
    is_main_guard,
    with_dependencies,
    with_guarded_definitions,
)

_USUAL_ALIASES = {"np": "numpy", "pd": "pandas", "plt": "matplotlib"}
_TYPES_WITH_METHODS = ("", "list", "str", "dict", "set", "tuple", "ndarray", "DataFrame", "Series")
_IMPORTERS = {"builtins.__import__", "importlib.import_module"}
# This stands for a name that is worked out as the code runs, and so could be any.
_ANY_NAME = "*"
# Without a limit, many lines of `a = a.b` would make the meaning of `a` ever longer.
_MOST_PARTS = 4


@dataclass(frozen=True)
class Breach:
    """A use of a forbidden name, which is spelt as in the task's `forbidden`."""

    name: str
    line: int


def rule_in_words(task: Task) -> str:
    """Return the sentence that states the task's rule in the stub, or "" if it has none."""
    if not task.forbidden:
        return ""
    *others, last = [f"`{name}`" for name in task.forbidden]
    names = f"{', '.join(others)} or {last}" if others else last
    return f"Do not use {names}."


def with_breach(result: TaskResult, task: Task, breach: Breach) -> TaskResult:
    """Return the result of a task that broke its rule. It earns nothing, whatever passed."""
    problem = (
        f"Your code uses {breach.name}, which this task does not allow. Write that part yourself."
    )
    title = rule_in_words(task).replace("`", "")
    rule = CheckResult(title, Verdict.FAILED, detail=Detail(problem, line=breach.line))
    return replace(result, score=0, checks=(rule, *result.checks), hint="", line=breach.line)


def find_breach(code: str, assignment: Assignment, task: Task) -> Breach | None:
    """Find the first forbidden name in the task's code, or in anything that this code uses."""
    if not task.forbidden:
        return None
    with warnings.catch_warnings(action="ignore"):
        statements = _loaded_statements(ast.parse(code).body)
    names = [Names(node) for node in statements]
    # An earlier task answers for its own code, and a mistake is charged once.
    earlier = {name for other in assignment.foundations(task) for name in other.functions}
    roots = [index for index, found in enumerate(names) if found.sets.intersection(task.functions)]
    used = with_dependencies(roots, names, earlier.difference(task.functions), surely=True)

    meanings = Meanings()
    uses: list[tuple[int, str]] = []
    for index, node in enumerate(statements):
        if index in used and not isinstance(node, DEFINITIONS):
            uses += meanings.used_in(node)
        meanings.learn_globals(node)
    # A function runs after the whole file has loaded, so it sees what each name means in the end.
    for index in used:
        if isinstance(statements[index], DEFINITIONS):
            uses += meanings.used_in(statements[index])
    for line, meaning in sorted(uses):
        for rule in task.forbidden:
            if _covers(rule, meaning):
                return Breach(rule, line)
    return None


def _loaded_statements(nodes: list[ast.stmt]) -> list[ast.stmt]:
    """Leave out the demos of the `__main__` block, and whatever a later definition replaces."""
    nodes = [node for node in with_guarded_definitions(nodes) if not is_main_guard(node)]
    counting = counting_definitions((n.name, n) for n in nodes if isinstance(n, DEFINITIONS))
    kept: list[ast.stmt] = []
    defined_later: set[str] = set()
    for node in reversed(nodes):
        names = Names(node)
        if isinstance(node, DEFINITIONS):
            if node is counting[node.name]:
                kept.append(node)
                defined_later |= names.binds - names.reads
        elif not (names.sets and names.sets <= defined_later):
            kept.append(node)
    return kept[::-1]


def _covers(rule: str, meaning: str) -> bool:
    """Whether a forbidden name such as `np.dot` covers a meaning such as `numpy.ma.dot`."""
    owner, dot, name = rule.rpartition(".")
    if dot and owner.rpartition(".")[2] in _TYPES_WITH_METHODS:
        return meaning == f".{name}"
    if hasattr(builtins, rule):
        return meaning in (f"builtins.{rule}", f"builtins.{_ANY_NAME}")
    root, *rest = rule.split(".")
    library, *parts = meaning.split(".")
    if library == _USUAL_ALIASES.get(root, root):
        # NumPy keeps `dot` in several of its modules, so other parts may come between.
        return _ANY_NAME in parts[-1:] or all(part in parts for part in rest)
    # A bare name that is no module, such as `mean`, means any library's function of that name.
    return bool(library) and parts[-1:] == [rule]


@dataclass
class Meanings:
    """Works out what names stand for. After `import numpy as n`, `n.dot` means `numpy.dot`.

    A method of any object has a meaning such as `.sort`. The student's own names have none.
    """

    known: ChainMap[str, set[str]] = field(default_factory=ChainMap)
    starred_modules: set[str] = field(default_factory=set)

    def _with(self, inner: dict[str, set[str]]) -> "Meanings":
        return Meanings(self.known.new_child(inner), self.starred_modules)

    def learn_globals(self, statement: ast.stmt) -> None:
        """Take note of the names that a top-level statement sets."""
        is_own = isinstance(statement, (*DEFINITIONS, ast.Assign, ast.AnnAssign))
        aliases = self._aliases_in(statement)
        for name in Names(statement).binds:
            if is_own or name in aliases:
                self.known[name] = aliases.get(name, set())

    def within(self, statement: ast.stmt) -> "Meanings":
        """Return the meanings inside a statement, which may have its own variables and imports."""
        mentioned = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        variables = mentioned - Names(statement).reads
        return self._with({name: set[str]() for name in variables} | self._aliases_in(statement))

    def used_in(self, statement: ast.stmt) -> Iterator[tuple[int, str]]:
        """Yield the line and meaning of each library name and method that a statement uses."""
        inside = self.within(statement)
        for node in _expressions_in(statement):
            meanings = inside.of(node)
            yield from ((node.lineno, meaning) for meaning in meanings)
            # `np.sort` is no list's method, though `list.sort` and `x.sort` are.
            is_method = all(meaning.startswith("builtins.") for meaning in meanings)
            if is_method and (member := _member_in(node)):
                yield node.lineno, f".{member[1]}"
            match node:
                case ast.Call(ast.Name("eval" | "exec"), [ast.Constant(str(code)), *_]):
                    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                        for inner in ast.parse(code).body:
                            yield from ((node.lineno, used) for _, used in inside.used_in(inner))

    def _aliases_in(self, statement: ast.stmt) -> dict[str, set[str]]:
        """Find the names that a statement gives to parts of libraries, as `la = np.linalg` does."""
        aliases: dict[str, set[str]] = {}
        inside = self._with(aliases)
        for node in ast.walk(statement):
            match node:
                case ast.ImportFrom(module, [ast.alias("*")]):
                    self.starred_modules.add(str(module))
                case ast.ImportFrom(module, imported):
                    aliases.update({bound_by(a): {f"{module}.{a.name}"} for a in imported})
                case ast.Import(imported):
                    for alias in imported:
                        aliases[bound_by(alias)] = {alias.name if alias.asname else bound_by(alias)}
                case ast.Assign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                    # Only a module's new name matters: giving one to a function is itself a use.
                    modules = set(filter(self._may_be_module, inside.of(node.value)))
                    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                        if modules and isinstance(target, ast.Name):
                            aliases[target.id] = modules
        return aliases

    def _may_be_module(self, meaning: str) -> bool:
        root, dot, _ = meaning.partition(".")
        return not dot or root not in {"builtins", *self.starred_modules}

    def of(self, node: ast.expr) -> set[str]:
        """Return the full names that an expression may stand for, such as `numpy.dot`."""
        match node:
            case ast.Name("__builtins__"):
                return {"builtins"}
            case ast.Name(name, ast.Load()) if name in self.known:
                return self.known[name]
            case ast.Name(name, ast.Load()) if not hasattr(builtins, name):
                return {f"{module}.{name}" for module in self.starred_modules}
            case ast.Name("sum" | "any" | "all" as name) if "numpy" in self.starred_modules:
                return {f"builtins.{name}", f"numpy.{name}"}
            case ast.Name(name, ast.Load()):
                return {f"builtins.{name}"}
            case ast.Call(function, [ast.Constant(str(module)), *_]):
                return {module} if self.of(function) & _IMPORTERS else set()
            case ast.Subscript(ast.Attribute(ast.Name("sys"), "modules"), ast.Constant(str(name))):
                return {name}
        if member := _member_in(node):
            owner, name = member
            owners = [meaning.split(".")[:_MOST_PARTS] for meaning in self.of(owner)]
            return {".".join([*parts, name]) for parts in owners}
        return set()


def _member_in(node: ast.expr) -> tuple[ast.expr, str] | None:
    """Return the owner and the name in `np.dot`, `getattr(np, "dot")` or `vars(np)["dot"]`."""
    match node:
        case ast.Attribute(owner, name, ast.Load()):
            return owner, name
        case (
            ast.Call(ast.Name("getattr"), [owner, key, *_])
            | ast.Subscript(ast.Attribute(owner, "__dict__"), key)
            | ast.Subscript(ast.Call(ast.Name("vars"), [owner]), key)
            | ast.Subscript(ast.Name("__builtins__") as owner, key)
        ):
            return owner, str(key.value) if isinstance(key, ast.Constant) else _ANY_NAME
    return None


def _expressions_in(node: ast.AST) -> Iterator[ast.expr]:
    """Yield every expression in a statement, except its annotations."""
    if isinstance(node, ast.expr):
        yield node
    annotations = getattr(node, "annotation", None), getattr(node, "returns", None)
    for child in ast.iter_child_nodes(node):
        if child not in annotations:
            yield from _expressions_in(child)
