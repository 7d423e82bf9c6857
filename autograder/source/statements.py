"""Splits a file into top-level statements, so that the rest can still run if one fails.

`compile_program` makes a `Program`, which has a `Step` for each statement. `Names` says which
global names a statement touches, and so which other statements it depends on.
"""

import __future__

import ast
import marshal
import sys
import warnings
from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple, TypeGuard, TypeVar

T = TypeVar("T")

STOP = "__stop__"
"""The global that marks a module as the student's. It holds the exception that stops their code."""
FAILED_IMPORT = "__failed_import__"
"""The global function that gives a name its value when its import fails. See `_rewrite`."""
SUBMISSION = "<submission>"
"""The file name under which the grader compiles any student's code."""
LEFTOVER_RAISE_MESSAGE = "the code below this line never runs"
"""The message that we give to a stub's `raise` which the student has left above their answer."""
FUTURE_IN_A_CELL = "import __future__ as annotations"
"""Replaces a cell's `from __future__ import annotations`, which only a file may begin with."""
LAZY_ANNOTATIONS = __future__.annotations.compiler_flag

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
IMPORTS = (ast.Import, ast.ImportFrom)
_SCOPES = {*DEFINITIONS, ast.Lambda, *COMPREHENSIONS}


class Names:
    """The global names that a top-level statement or a whole file touches, by Python's scopes."""

    def __init__(self, statement: ast.stmt | ast.Module) -> None:
        self.may_alter: set[str] = set()
        """The names whose attributes or items it uses, as in `x = a.pop()`, and so may alter."""
        self.alters: set[str] = set()
        """The names that it certainly alters, as in `a[0] = 1`, `b.size = 1` or `c.append(1)`."""
        self.calls: set[str] = set()
        self.globals: set[str] = set()
        """The names that it declares `global`."""
        self.imported: set[str] = set()
        self.import_statements: list[str] = []
        self.has_definition = False
        """Whether it holds a def, a class, a lambda or an import, at any depth."""
        self.reads, self.binds = self._reads_and_binds([statement])
        self.reads |= self.globals
        self.calls &= self.reads
        # A definition changes no other name, though it may mention `list[int]` or `X.T`.
        at_risk = set() if isinstance(statement, DEFINITIONS) else self.reads
        self.may_alter &= at_risk
        self.alters &= at_risk

    @property
    def sets(self) -> set[str]:
        """The names that it binds, as in `a = 1`, or alters."""
        return self.binds | self.alters

    def _reads_and_binds(self, nodes: Iterable[ast.AST]) -> tuple[set[str], set[str]]:
        """Return the names that these nodes read, inner scopes included, and those they bind."""
        reads: set[str] = set()
        binds: set[str] = set()
        waiting = list(nodes)
        while waiting:
            node = waiting.pop()
            if type(node) is ast.Name:
                names = reads if type(node.ctx) is ast.Load else binds
                names.add(node.id)
            elif type(node) in _SCOPES:
                waiting += self._visit_scope(node, reads, binds)
            else:
                self._visit(node, binds)
                waiting += ast.iter_child_nodes(node)
        return reads, binds

    def _visit_scope(self, node: ast.AST, reads: set[str], binds: set[str]) -> list[ast.AST]:
        """Add the names that an inner scope reads. Return its parts that run in the outer one."""
        parts = list(ast.iter_child_nodes(node))
        if isinstance(node, COMPREHENSIONS):
            inner_reads, inner_binds = self._reads_and_binds(parts)
            _, variables = self._reads_and_binds(loop.target for loop in node.generators)
            reads |= inner_reads - variables
            # `:=` binds outside the comprehension.
            binds |= inner_binds - variables
            return [node.generators[0].iter]
        assert isinstance(node, (*DEFINITIONS, ast.Lambda))
        self.has_definition = True
        body = [node.body] if isinstance(node, ast.Lambda) else node.body
        inner_reads, variables = self._reads_and_binds(body)
        if isinstance(node, ast.ClassDef):
            # A class's names hide no global: methods cannot see them, and `x = x` reads the global.
            variables = set()
        else:
            variables |= parameters_of(node)
        reads |= inner_reads - variables
        if not isinstance(node, ast.Lambda):
            binds.add(node.name)
        # The rest are decorators, defaults, annotations and base classes.
        return list(set(parts).difference(body))

    def _visit(self, node: ast.AST, binds: set[str]) -> None:
        """Record what one node calls, alters, imports or binds."""
        match node:
            case ast.Call(ast.Name(name)):
                self.calls.add(name)
            case ast.Attribute() | ast.Subscript():
                self.may_alter.add(getattr(node.value, "id", ""))
                if type(node.ctx) is not ast.Load:
                    self.alters.add(_root_of(node))
            case ast.Expr(ast.Call(ast.Attribute() as method)):
                self.alters.add(_root_of(method))
            case ast.Global(names):
                self.globals.update(names)
            case ast.Import() | ast.ImportFrom():
                self.has_definition = True
                self.imported.update(map(bound_by, node.names))
                binds.update(map(bound_by, node.names))
                self.import_statements.append(ast.unparse(node))
            case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar() if node.name:
                binds.add(node.name)


def parameters_of(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> set[str]:
    return {part.arg for part in ast.iter_child_nodes(node.args) if type(part) is ast.arg}


def _root_of(node: ast.expr) -> str:
    """Return the name with which an expression begins, such as `a` for `a.b[0]`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")


def bound_by(alias: ast.alias) -> str:
    """Return the name that an import sets, such as `os` for `import os.path`."""
    return alias.asname or alias.name.partition(".")[0]


def needed_for(wanted: Iterable[str], names: list[Names]) -> set[int]:
    """Return the positions of the statements that set the `wanted` names, and of all they need."""
    sought = set(wanted)
    return with_dependencies([i for i, found in enumerate(names) if found.sets & sought], names)


def names_needed_for(wanted: Iterable[str], names: list[Names]) -> set[str]:
    """Return the names bound by the statements that the `wanted` names need, theirs included."""
    return {name for index in needed_for(wanted, names) for name in names[index].binds}


def with_dependencies(
    roots: Iterable[int],
    names: list[Names],
    ignored: Collection[str] = (),
    only_certain: bool = False,
) -> set[int]:
    """Return these statements' positions, and those of all the statements that they depend on.

    A statement depends on each one that binds a name which it reads, or that might alter that
    name's value (with `only_certain`, that certainly alters it). `ignored` names are not followed.
    """
    imported = {name for found in names for name in found.imported & found.binds}
    providers: dict[str, list[int]] = {}
    for index, found in enumerate(names):
        altered = found.alters if only_certain else found.may_alter
        # Using a module, as in `np.zeros(3)`, does not count as altering it.
        for name in found.binds | (altered - imported):
            providers.setdefault(name, []).append(index)

    def needed_by(index: int) -> Iterator[int]:
        for name in names[index].reads.difference(ignored):
            yield from providers.pop(name, [])

    return reachable(roots, needed_by)


def reachable(starts: Iterable[T], next_to: Callable[[T], Iterable[T]]) -> set[T]:
    """Return the `starts`, and all that `next_to` leads to from them in any number of steps."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        more = set(next_to(waiting.pop())) - found
        found |= more
        waiting += more
    return found


def is_main_guard(node: ast.AST) -> TypeGuard[ast.If]:
    """Whether a statement is `if __name__ == "__main__":`, written either way round."""
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(node, ast.If) and ast.unparse(node.test) in guards


def first_line(node: ast.stmt) -> int:
    """Return the line on which a statement begins, its decorators included."""
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def is_unwritten(node: ast.AST) -> bool:
    """Whether a definition is still the bare stub."""
    if isinstance(node, ast.ClassDef):
        methods = [part for part in node.body if isinstance(part, DEFINITIONS)]
        return bool(methods) and all(map(is_unwritten, methods))
    return _only_raises(node, "NotImplementedError")


def _only_raises(node: ast.AST, error: str) -> bool:
    """Whether this is a definition that does nothing but raise the error of that name."""
    body = node.body if isinstance(node, DEFINITIONS) else []
    match [statement for statement in body if not is_constant(statement)]:
        case [ast.Raise(ast.Name(name) | ast.Call(ast.Name(name)))]:
            return name == error
    return False


def _is_blank(node: ast.stmt) -> bool:
    """Whether a definition does nothing, as with a body of `pass`, `...` or `return None`."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return is_unwritten(node) or all(map(_is_blank, node.body))
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.Return(None | ast.Constant()):
            return True
    return False


def is_constant(node: ast.AST) -> TypeGuard[ast.Expr]:
    """Whether a statement is only a constant, such as a docstring or `...`."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def effective_definitions(named: Iterable[tuple[str, ast.stmt]]) -> dict[str, ast.stmt]:
    """Choose the definition that counts for each name: the last, unless that is the bare stub."""
    found: dict[str, ast.stmt] = {}
    for name, node in named:
        if name not in found or not is_unwritten(node):
            found[name] = node
    return found


class Step(NamedTuple):
    """One top-level statement, compiled."""

    code: CodeType
    line: int
    kind: type[ast.stmt] = ast.Pass
    names: Names = Names(ast.Pass())
    defines: str = ""
    """The name of the function or class, if the statement is a definition."""
    is_stub: bool = False
    """Whether it is a definition that is still unwritten."""
    is_broken: bool = False
    """Whether it stands in for a function that has a syntax error, and only raises that error."""

    @property
    def binds(self) -> set[str]:
        return self.names.binds


@dataclass(frozen=True)
class Program:
    """A student's code, split into steps that are ready to load."""

    code: str
    filename: str
    file_starts: tuple[int, ...]
    steps: tuple[Step, ...]
    parameters: dict[str, list[str]]
    """The names of the parameters of each top-level function."""
    written: frozenset[str]
    """The names of the functions and classes that are neither the stub nor blank."""

    def __reduce__(self) -> tuple[Any, ...]:
        # pickle cannot hold compiled code, but marshal can. This is sent only to a sandbox.
        steps = [(marshal.dumps(code), *rest) for code, *rest in self.steps]
        return _unpickled, (sys.hexversion, vars(self) | {"steps": steps})

    @property
    def names(self) -> list[Names]:
        return [step.names for step in self.steps]

    @property
    def demos(self) -> frozenset[int]:
        """The positions of the steps on which no definition depends."""
        names = self.names
        # Calling a function that has a `global` statement can set what other functions read.
        setters = {name for found in names if found.globals for name in found.binds}
        roots = [
            position
            for position, found in enumerate(names)
            if found.has_definition or found.calls & setters
        ]
        return frozenset(range(len(names))) - with_dependencies(roots, names)

    @property
    def definitions(self) -> set[int]:
        """The positions of the steps that are a def, a class or an import."""
        return {i for i, step in enumerate(self.steps) if step.defines or step.kind in IMPORTS}


def _unpickled(python_version: int, fields: dict[str, Any]) -> Program:
    if python_version != sys.hexversion:
        # WebAssembly has another version of Python, which cannot run our bytecode.
        return compile_program(fields["code"], fields["filename"], fields["file_starts"])
    fields["steps"] = tuple(Step(marshal.loads(code), *rest) for code, *rest in fields["steps"])
    return Program(**fields)


# The grader compiles each file twice: to see that it is valid, and to run it.
@lru_cache(maxsize=1)
def compile_program(code: str, filename: str, file_starts: tuple[int, ...] = ()) -> Program:
    """Split `code` into steps without running it. Raises SyntaxError as Python would.

    `file_starts` gives the first line of each file that was joined into `code`. With it, each file
    is compiled just as Python would import it. Without it, two allowances are made for beginners:
    annotations are not evaluated, and what the `__main__` block defines is loaded too.
    """
    with warnings.catch_warnings(action="ignore"):
        nodes = ast.parse(code, filename).body
        if file_starts:
            steps = tuple(_steps_as_imported(nodes, filename, file_starts))
        else:
            nodes = with_guarded_definitions(nodes)
            steps = tuple(_step(node, filename, LAZY_ANNOTATIONS) for node in nodes)
    defined = effective_definitions((n.name, n) for n in nodes if isinstance(n, DEFINITIONS))
    parameters = {
        name: [argument.arg for argument in node.args.args]
        for name, node in defined.items()
        if isinstance(node, FUNCTIONS)
    }
    written = frozenset(name for name, node in defined.items() if not _is_blank(node))
    return Program(code, filename, file_starts, steps, parameters, written)


def with_guarded_definitions(nodes: list[ast.stmt]) -> list[ast.stmt]:
    """Add the definitions and imports that stand inside `if __name__ == "__main__":`."""
    guarded = [node for guard in filter(is_main_guard, nodes) for node in guard.body]
    # These go first, so that a definition of the same name outside the block replaces them.
    return [node for node in guarded if isinstance(node, DEFINITIONS + IMPORTS)] + nodes


def _steps_as_imported(
    nodes: list[ast.stmt], filename: str, file_starts: tuple[int, ...]
) -> Iterator[Step]:
    """Compile joined files, each with its own docstring and its own `__future__` import."""
    file, flags = None, 0
    for node in nodes:
        previous, file = file, bisect(file_starts, node.lineno)
        if file != previous:
            flags = 0
        text = ast.unparse(node) if isinstance(node, IMPORTS) else ""
        if "__future__" in text and "annotations" in text:
            flags = LAZY_ANNOTATIONS
        yield _step(node, filename, flags, opens_a_file=file != previous)


def _step(node: ast.stmt, filename: str, flags: int, opens_a_file: bool = False) -> Step:
    names = Names(node)
    if isinstance(node, ast.Expr) and not (opens_a_file and is_constant(node)):
        # Compile it for `eval`, because a notebook keeps the value of a cell's last expression.
        code = compile(ast.Expression(node.value), filename, "eval", flags, dont_inherit=True)
    else:
        module = ast.Module([node], [])
        _rewrite(module)
        code = compile(module, filename, "exec", flags, dont_inherit=True)
    defines = node.name if isinstance(node, DEFINITIONS) else ""
    is_broken = _only_raises(node, "SyntaxError")
    return Step(code, node.lineno, type(node), names, defines, is_unwritten(node), is_broken)


def _rewrite(node: ast.AST, is_in_try: bool = False) -> None:
    """Make three changes in the statements that `node` holds, at any depth.

    1. An import that fails raises only when its name is used, unless it is inside a `try`.
    2. No `except` can catch the `Stop` that ends the code at a limit.
    3. A stub's `raise` that was left above an answer gets the message `LEFTOVER_RAISE_MESSAGE`.
    """
    is_in_try = is_in_try or isinstance(node, ast.Try)
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        for child in block:
            _rewrite(child, is_in_try)
        if not is_in_try:
            block[:] = [new for old in block for new in _with_imports_guarded(old)]
    if isinstance(node, ast.Try) and node.handlers:
        lets_stop_through = _parse_at(f"try: pass\nexcept {STOP}: raise", node)
        node.handlers = lets_stop_through.handlers + node.handlers
    if isinstance(node, ast.FunctionDef):
        for index, (statement, below) in enumerate(pairwise(node.body)):
            if _is_raise_left_in(statement, below):
                node.body[index] = _parse_at(
                    f"raise NotImplementedError({LEFTOVER_RAISE_MESSAGE!r})", statement
                )


def _with_imports_guarded(node: Any) -> list[ast.stmt]:
    """Turn an import into one `try` for each name. Any other statement is kept as it is."""
    is_special = isinstance(node, ast.ImportFrom) and (
        node.module == "__future__" or node.names[0].name == "*"
    )
    if is_special or not isinstance(node, IMPORTS):
        return [node]
    opening = ast.unparse(node).partition(" import ")[0] if type(node) is ast.ImportFrom else ""
    guarded = []
    for alias in node.names:
        single = f"{opening} import {ast.unparse(alias)}"
        instead = f"{bound_by(alias)} = {FAILED_IMPORT}({node.lineno}, {bound_by(alias)!r})"
        guarded.append(_parse_at(f"try: {single}\nexcept Exception: {instead}", node))
    return guarded


def _is_raise_left_in(statement: ast.stmt, below: ast.stmt) -> bool:
    """Whether this is the stub's `raise`, and the statement `below` it is the student's answer."""
    # A `return result` below the `raise` may be part of the stub, so it is not taken as an answer.
    is_given = isinstance(below, ast.Return) and isinstance(below.value, ast.Name | ast.Tuple)
    text = ast.unparse(statement) if isinstance(statement, ast.Raise) else ""
    return text.startswith("raise NotImplementedError") and not is_given


def _parse_at(statement: str, place: ast.AST) -> Any:
    """Parse a statement that we add, and give it the line number of `place`."""
    node = ast.parse(statement).body[0]
    for part in ast.walk(node):
        ast.copy_location(part, place)
    return node
