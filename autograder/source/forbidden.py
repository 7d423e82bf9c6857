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
    COMPREHENSIONS,
    DEFINITIONS,
    FUNCTIONS,
    Names,
    bound_by,
    effective_definitions,
    is_main_guard,
    parameters_of,
    with_dependencies,
    with_guarded_definitions,
)

_USUAL_ALIASES = {"np": "numpy", "pd": "pandas", "plt": "matplotlib"}
# A rule such as `list.sort` or `.sort` is about a method of any object.
_TYPES_WITH_METHODS = ("", "list", "str", "dict", "set", "tuple", "ndarray", "DataFrame", "Series")
_IMPORTERS = {"builtins.__import__", "importlib.import_module"}
# This stands for a name that is only known as the code runs, as in `getattr(np, name)`.
_ANY_NAME = "*"
# Without a limit, many lines of `a = a.b` would make the meaning of `a` ever longer.
_MOST_DOTTED_PARTS = 4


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
    # Skip the functions of earlier tasks, so that one forbidden name does not cost marks twice.
    earlier = {name for other in assignment.foundations(task) for name in other.functions}
    roots = [index for index, found in enumerate(names) if found.sets.intersection(task.functions)]
    used = with_dependencies(roots, names, earlier.difference(task.functions), only_certain=True)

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
            if _rule_covers(rule, meaning):
                return Breach(rule, line)
    return None


def _loaded_statements(nodes: list[ast.stmt]) -> list[ast.stmt]:
    """Leave out the demos of the `__main__` block, and whatever a later definition replaces."""
    nodes = [node for node in with_guarded_definitions(nodes) if not is_main_guard(node)]
    effective = effective_definitions((n.name, n) for n in nodes if isinstance(n, DEFINITIONS))
    kept: list[ast.stmt] = []
    defined_later: set[str] = set()
    for node in reversed(nodes):
        names = Names(node)
        if isinstance(node, DEFINITIONS):
            if node is effective[node.name]:
                kept.append(node)
                defined_later |= names.binds - names.reads
        elif not (names.sets and names.sets <= defined_later):
            kept.append(node)
    return list(reversed(kept))


def _rule_covers(rule: str, meaning: str) -> bool:
    """Whether a forbidden name such as `np.dot` covers a meaning such as `numpy.ma.dot`."""
    owner, dot, name = rule.rpartition(".")
    if dot and owner.rpartition(".")[2] in _TYPES_WITH_METHODS:
        return meaning == f".{name}"
    if hasattr(builtins, rule):
        return meaning in (f"builtins.{rule}", f"builtins.{_ANY_NAME}")
    root, *rest = rule.split(".")
    library, *parts = meaning.split(".")
    if library == _USUAL_ALIASES.get(root, root):
        # `np.dot` also covers `numpy.ma.dot`, as NumPy keeps `dot` in several of its modules.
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

    def _with_names(self, inner: dict[str, set[str]]) -> "Meanings":
        return Meanings(self.known.new_child(inner), self.starred_modules)

    def learn_globals(self, statement: ast.stmt) -> None:
        """Take note of the names that a top-level statement sets."""
        is_students_own = isinstance(statement, (*DEFINITIONS, ast.Assign, ast.AnnAssign))
        aliases = self._aliases_in(statement)
        for name in Names(statement).binds:
            if is_students_own or name in aliases:
                self.known[name] = aliases.get(name, set())

    def within(self, statement: ast.stmt) -> "Meanings":
        """Return the meanings inside a statement, which may have its own variables and imports."""
        mentioned = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        variables = mentioned - Names(statement).reads
        return self._with_names(
            {name: set[str]() for name in variables} | self._aliases_in(statement)
        )

    def used_in(self, statement: ast.stmt) -> Iterator[tuple[int, str]]:
        """Yield the line and meaning of each library name and method that a statement uses."""
        return self._with_names(self._aliases_in(statement))._uses_below(statement)

    def _uses_below(self, node: ast.AST) -> Iterator[tuple[int, str]]:
        if isinstance(node, ast.expr):
            yield from ((node.lineno, meaning) for meaning in self._uses_of(node))
        inside = self
        if variables := _variables_of(node):
            aliases = self._aliases_in(node)
            inside = self._with_names({name: aliases.get(name, set()) for name in variables})
        for part, value in ast.iter_fields(node):
            # Default values and decorators are worked out outside their function.
            scope = self if part in ("args", "decorator_list") else inside
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and part not in ("annotation", "returns"):
                    yield from scope._uses_below(child)

    def _uses_of(self, node: ast.expr) -> Iterator[str]:
        """Yield the meanings of one expression, and of any code that it gives to `eval`."""
        meanings = self.of(node)
        yield from meanings
        # `x.sort` and `list.sort` count as the method `.sort`, but `np.sort` does not.
        member = _member_in(node)
        if member and all(meaning.startswith("builtins.") for meaning in meanings):
            yield f".{member[1]}"
        match node:
            case ast.Call(ast.Name("eval" | "exec"), [ast.Constant(str(code)), *_]):
                with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                    for statement in ast.parse(code).body:
                        yield from (meaning for _, meaning in self.used_in(statement))

    def _aliases_in(self, statement: ast.AST) -> dict[str, set[str]]:
        """Find the names that a statement gives to parts of libraries, as `la = np.linalg` does."""
        aliases: dict[str, set[str]] = {}
        inside = self._with_names(aliases)
        for node in ast.walk(statement):
            match node:
                case ast.ImportFrom(module, [ast.alias("*")]):
                    self.starred_modules.add(str(module))
                case ast.ImportFrom(module, imported):
                    for alias in imported:
                        aliases.setdefault(bound_by(alias), set()).add(f"{module}.{alias.name}")
                case ast.Import(imported):
                    for alias in imported:
                        meaning = alias.name if alias.asname else bound_by(alias)
                        aliases.setdefault(bound_by(alias), set()).add(meaning)
                case ast.Assign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                    # `s = sorted` is itself a use of `sorted`, so only modules are followed.
                    modules = set(filter(self._may_be_module, inside.of(node.value)))
                    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                        if modules and isinstance(target, ast.Name):
                            aliases[target.id] = modules
        return aliases

    def _may_be_module(self, meaning: str) -> bool:
        """Whether a meaning may be a module. Builtins and names from `import *` are not."""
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
            owners = [meaning.split(".")[:_MOST_DOTTED_PARTS] for meaning in self.of(owner)]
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


def _variables_of(node: ast.AST) -> set[str]:
    """Return the local variables of a function or a comprehension. Other nodes have none."""
    if isinstance(node, COMPREHENSIONS):
        targets = [part for loop in node.generators for part in ast.walk(loop.target)]
        return {part.id for part in targets if isinstance(part, ast.Name)}
    if isinstance(node, FUNCTIONS):
        body = Names(ast.Module(node.body, []))
        return parameters_of(node) | (body.binds - body.globals)
    return parameters_of(node) if isinstance(node, ast.Lambda) else set()
