"""Splits a file into top-level statements, so that one bad statement costs only itself."""

import __future__

import ast
import warnings
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, repeat
from types import CodeType
from typing import Any, NamedTuple, TypeGuard

STOP = "__stop__"
"""A global of every module of the student's, by which their frames are recognised.

Its value is the exception that ends their code at a limit, which no `except` of theirs may catch.
"""
ABSENT = "__absent__"
"""Another such global: the function that makes the placeholder for a failed import."""
SUBMISSION = "<submission>"
"""The file name under which the grader compiles any student's code."""
LEFT_IN = "the code below this line never runs"
"""The message of a stub's `raise` that the student has left above their answer."""
FUTURE_IN_A_CELL = "import __future__ as annotations"
"""Stands for `from __future__ import annotations` in a cell. Only a file may begin with that."""
LAZY_ANNOTATIONS = __future__.annotations.compiler_flag

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_IMPORTS = (ast.Import, ast.ImportFrom)
_SCOPES = {*DEFINITIONS, ast.Lambda, *COMPREHENSIONS}
_CAPTURES = {ast.ExceptHandler, ast.MatchAs, ast.MatchStar}


class Step(NamedTuple):
    """One top-level statement, compiled."""

    code: CodeType
    line: int
    defines: str = ""
    """The name of the function or class, if the statement is a definition."""
    unwritten: bool = False
    """Whether it is a definition that is still the bare stub."""
    broken: bool = False
    """Whether it takes the place of a function with a syntax error."""
    binds: tuple[str, ...] = ()
    alters: tuple[str, ...] = ()
    """The names whose values it changes in place, as `rows.append(1)` changes `rows`."""
    reads: tuple[str, ...] = ()
    """The names that it reads at once. A definition has none."""
    values: tuple[str, ...] = ()
    """The names that it reads or binds at once, and does not call."""
    is_raise: bool = False


@dataclass(frozen=True)
class Program:
    """A student's code, split into steps that are ready to load."""

    code: str
    filename: str
    file_starts: tuple[int, ...]
    """See `compile_program`."""
    steps: tuple[Step, ...]
    names: list["Names"]
    """The names that each step touches."""
    demos: frozenset[int]
    """The positions of the steps on which no definition depends."""
    definitions: frozenset[int]
    """The positions of the steps that are a def, a class or an import."""
    tools: tuple[str, ...]
    """The global names that definitions call, and the imported modules that they read."""
    imports: frozenset[str]
    lines: dict[str, int]
    """The line of each top-level function and class."""
    parameters: dict[str, list[str]]
    written: frozenset[str]
    """The functions and classes that hold some work."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Code objects cannot be pickled, so the other process compiles the text again.
        return compile_program, (self.code, self.filename, self.file_starts)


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


def _is_blank(node: ast.stmt) -> bool:
    """Whether a definition does nothing, as with a body of `pass`, `...` or `return None`."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return is_unwritten(node) or all(map(_is_blank, node.body))
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.Return(None | ast.Constant()):
            return True
    return False


def counting_definitions(named: Iterable[tuple[str, ast.stmt]]) -> dict[str, ast.stmt]:
    """Choose each name's definition: the last one, unless that is the bare stub."""
    found: dict[str, ast.stmt] = {}
    for name, node in named:
        if name not in found or not is_unwritten(node):
            found[name] = node
    return found


def _only_raises(node: ast.AST, error: str) -> bool:
    if not isinstance(node, DEFINITIONS):
        return False
    body = [s for s in node.body if not (isinstance(s, ast.Expr) and _is_constant(s.value))]
    if len(body) != 1 or not isinstance(body[0], ast.Raise):
        return False
    raised = getattr(body[0].exc, "func", body[0].exc)
    return isinstance(raised, ast.Name) and raised.id == error


def _is_text(node: ast.stmt) -> TypeGuard[ast.Expr]:
    match node:
        case ast.Expr(ast.Constant(str())):
            return True
    return False


def _is_constant(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant)


# The grader asks twice for each file: to see that it is valid, and to run it.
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
            flags = list(_flags_as_imported(nodes, file_starts))
        else:
            nodes = _with_guarded_definitions(nodes)
            flags = [LAZY_ANNOTATIONS] * len(nodes)
        names = [Names(node) for node in nodes]
        last = counting_definitions((n.name, n) for n in nodes if isinstance(n, DEFINITIONS))
        return Program(
            code=code,
            filename=filename,
            file_starts=file_starts,
            steps=tuple(map(_step, nodes, names, flags, repeat(filename))),
            names=names,
            demos=frozenset(range(len(nodes))) - _needed_by_definitions(names),
            definitions=frozenset(
                i for i, node in enumerate(nodes) if isinstance(node, DEFINITIONS + _IMPORTS)
            ),
            tools=_tools(nodes, names),
            imports=frozenset(module for found in names for module in found.imports),
            lines={name: node.lineno for name, node in last.items()},
            parameters={
                name: [argument.arg for argument in node.args.args]
                for name, node in last.items()
                if isinstance(node, FUNCTIONS)
            },
            written=frozenset(name for name, node in last.items() if not _is_blank(node)),
        )


def _flags_as_imported(nodes: list[ast.stmt], file_starts: tuple[int, ...]) -> Iterator[int]:
    """Yield each statement's compiler flags. A `__future__` import lasts to the end of its file."""
    file, flags = None, 0
    for node in nodes:
        previous, file = file, bisect(file_starts, node.lineno)
        if file != previous:
            flags = 0
        elif _is_text(node):
            # Compiled by itself, any string would become the module's docstring.
            # So it is written `x or x`, which has the same value.
            node.value = ast.copy_location(ast.BoolOp(ast.Or(), [node.value] * 2), node)
        text = ast.unparse(node) if isinstance(node, _IMPORTS) else ""
        if "__future__" in text and "annotations" in text:
            flags = LAZY_ANNOTATIONS
        yield flags


def _with_guarded_definitions(nodes: list[ast.stmt]) -> list[ast.stmt]:
    """Add the definitions and imports that stand inside `if __name__ == "__main__":`."""
    guards = filter(is_main_guard, nodes)
    inside = [n for guard in guards for n in guard.body if isinstance(n, DEFINITIONS + _IMPORTS)]
    # These go first, so that a definition outside the block still has the last word.
    return inside + nodes


class Names:
    """The global names that one top-level statement touches, by Python's rules of scope."""

    def __init__(self, statement: ast.stmt) -> None:
        self.changes: set[str] = set()
        """The names whose attributes or items it uses, and so might alter."""
        self.alters: set[str] = set()
        """The names that it plainly alters, as in `a[0] = 1`, `b.size = 1` or `c.append(1)`."""
        self.calls: set[str] = set()
        self.globals: set[str] = set()
        """The names that it declares `global`."""
        self.imports: set[str] = set()
        self.defines = False
        """Whether it holds a def, a class, a lambda or an import, at any depth."""
        self.needs_rewriting = False
        """Whether it holds an import or a `try`, which `_Forgiving` changes."""
        self.reads, self.binds = self._scope([statement])
        self.reads |= self.globals
        self.calls &= self.reads
        if isinstance(statement, DEFINITIONS):
            # A definition changes no other name, though it may mention `list[int]` or `X.T`.
            self.changes, self.alters = set(), set()
        self.changes &= self.reads
        self.alters &= self.reads

    @property
    def sets(self) -> set[str]:
        return self.binds | self.alters

    def _scope(self, nodes: Iterable[ast.AST]) -> tuple[set[str], set[str]]:
        """Return the names that these nodes read, inner scopes included, and those they bind."""
        reads: set[str] = set()
        binds: set[str] = set()
        waiting = list(nodes)
        while waiting:
            node = waiting.pop()
            if type(node) is ast.Name:
                (reads if type(node.ctx) is ast.Load else binds).add(node.id)
            elif type(node) in _SCOPES:
                waiting += self._enter(node, reads, binds)
            else:
                self._note(node, reads, binds)
                waiting += ast.iter_child_nodes(node)
        return reads, binds

    def _enter(self, node: ast.AST, reads: set[str], binds: set[str]) -> list[ast.AST]:
        """Add the names that an inner scope reads. Return its parts that run in the outer one."""
        outside: list[ast.AST] = list(ast.iter_child_nodes(node))
        if isinstance(node, COMPREHENSIONS):
            inner_reads, inner_binds = self._scope(outside)
            own = self._scope(loop.target for loop in node.generators)[1]
            reads |= inner_reads - own
            # `:=` binds outside the comprehension.
            binds |= inner_binds - own
            return [node.generators[0].iter]
        assert isinstance(node, (*DEFINITIONS, ast.Lambda))
        self.defines = True
        body = [node.body] if isinstance(node, ast.Lambda) else node.body
        inner_reads, own = self._scope(body)
        if isinstance(node, ast.ClassDef):
            # Methods do not see a class's names, and `rate = rate` there reads the global.
            own = set()
        else:
            own.update(a.arg for a in ast.iter_child_nodes(node.args) if type(a) is ast.arg)
        reads |= inner_reads - own
        if not isinstance(node, ast.Lambda):
            binds.add(node.name)
        # What is left: decorators, defaults, annotations and base classes.
        return list(set(outside).difference(body))

    def _note(self, node: ast.AST, reads: set[str], binds: set[str]) -> None:
        if type(node) is ast.Call and type(node.func) is ast.Name:
            self.calls.add(node.func.id)
        elif type(node) is ast.Attribute or type(node) is ast.Subscript:
            self.changes.add(getattr(node.value, "id", ""))
            if type(node.ctx) is not ast.Load:
                self.alters.add(_root_of(node))
        elif type(node) is ast.Expr and type(node.value) is ast.Call:
            if type(node.value.func) is ast.Attribute:
                self.alters.add(_root_of(node.value.func))
        elif type(node) is ast.Global:
            self.globals.update(node.names)
        elif isinstance(node, _IMPORTS):
            self.defines = self.needs_rewriting = True
            binds.update(map(_bound_by, node.names))
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            self.imports.update(package + alias.name for alias in node.names)
        elif type(node) is ast.Try:
            self.needs_rewriting = True
        elif type(node) in _CAPTURES and (name := getattr(node, "name", None)):
            binds.add(name)


def _root_of(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")


def _tools(nodes: list[ast.stmt], names: list[Names]) -> tuple[str, ...]:
    modules = {_bound_by(alias) for n in nodes if isinstance(n, ast.Import) for alias in n.names}
    return tuple(
        {n for found in names if found.defines for n in found.calls | found.reads & modules}
    )


def _needed_by_definitions(names: list[Names]) -> set[int]:
    """Return the positions of the definitions, and of all the statements that they depend on."""
    setters = {name for found in names if found.globals for name in found.binds}
    roots = [i for i, found in enumerate(names) if found.defines or found.calls & setters]
    return with_dependencies(roots, names)


def needed_for(wanted: Iterable[str], names: list[Names]) -> set[int]:
    """Return the positions of the statements that set the `wanted` names, and of all they need."""
    sought = set(wanted)
    return with_dependencies([i for i, found in enumerate(names) if found.sets & sought], names)


def names_behind(wanted: Iterable[str], names: list[Names]) -> set[str]:
    """Return the `wanted` names that are bound, and every name that they depend on."""
    return {name for index in needed_for(wanted, names) for name in names[index].binds}


def with_dependencies(
    roots: Iterable[int], names: list[Names], ignored: Collection[str] = (), surely: bool = False
) -> set[int]:
    """Return these statements' positions, and those of all the statements that they depend on.

    A statement depends on each one that binds a name which it reads, or that might alter that
    name's value. With `surely`, only plain alterations count. `ignored` names are not followed.
    """
    imported = {name for found in names if found.needs_rewriting for name in found.binds}
    providers: dict[str, list[int]] = {}
    for index, found in enumerate(names):
        altered = found.alters if surely else found.changes
        for name in found.binds | (altered - imported):
            providers.setdefault(name, []).append(index)
    waiting = list(roots)
    needed: set[int] = set()
    while waiting:
        if (index := waiting.pop()) not in needed:
            needed.add(index)
            for name in names[index].reads.difference(ignored):
                waiting += providers.pop(name, [])
    return needed


def _step(node: ast.stmt, names: Names, flags: int, filename: str) -> Step:
    defines = node.name if isinstance(node, DEFINITIONS) else ""
    module: ast.Module | ast.Expression = ast.Module([node], [])
    mode = "exec"
    if isinstance(node, ast.Expr) and not _is_text(node):
        # A notebook keeps the value of a cell's last expression.
        module, mode = ast.Expression(node.value), "eval"
    _mark_raises_left_in(node)
    if names.needs_rewriting:
        module = ast.fix_missing_locations(_Forgiving().visit(module))
    return Step(
        code=compile(module, filename, mode, flags, dont_inherit=True),
        line=node.lineno,
        defines=defines,
        unwritten=is_unwritten(node),
        broken=_only_raises(node, "SyntaxError"),
        binds=tuple(names.binds),
        alters=tuple(names.alters),
        reads=() if defines else tuple(names.reads),
        values=() if defines else tuple((names.reads | names.binds) - names.calls),
        is_raise=isinstance(node, ast.Raise),
    )


def _mark_raises_left_in(node: ast.stmt) -> None:
    """Give the message `LEFT_IN` to a stub's `raise` that has an answer beneath it."""
    for member in node.body if isinstance(node, ast.ClassDef) else ():
        _mark_raises_left_in(member)
    for statement, below in pairwise(node.body if isinstance(node, ast.FunctionDef) else ()):
        if isinstance(statement, ast.Raise) and statement.exc:
            # A stub may itself end in `return result`.
            given = isinstance(below, ast.Return) and isinstance(below.value, ast.Name | ast.Tuple)
            if not given and ast.unparse(statement.exc).startswith("NotImplementedError"):
                statement.exc = ast.parse(f"NotImplementedError({LEFT_IN!r})", mode="eval").body
                for part in ast.walk(statement.exc):
                    ast.copy_location(part, statement)


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


class _Forgiving(ast.NodeTransformer):
    """Makes a failed import matter only where it is used, and a bare `except` stoppable."""

    def __init__(self) -> None:
        self._handled = 0

    def visit_Try(self, node: ast.Try) -> ast.Try:
        # Code that guards its own imports expects them to fail in the usual way.
        self._handled += 1
        self.generic_visit(node)
        self._handled -= 1
        if node.handlers:
            node.handlers.insert(
                0, ast.ExceptHandler(ast.Name(STOP, ast.Load()), None, [ast.Raise()])
            )
        return node

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> Any:
        if (
            self._handled
            or node.names[0].name == "*"
            or getattr(node, "module", "") == "__future__"
        ):
            return node
        return [self._guarded(node, alias) for alias in node.names]

    visit_ImportFrom = visit_Import

    @staticmethod
    def _guarded(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> ast.stmt:
        single: ast.stmt = ast.Import([alias])
        if isinstance(node, ast.ImportFrom):
            single = ast.ImportFrom(node.module, [alias], node.level)
        absent = ast.Call(ast.Name(ABSENT, ast.Load()), [ast.Constant(node.lineno)], [])
        binding = ast.Assign([ast.Name(_bound_by(alias), ast.Store())], absent)
        handler = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [binding])
        return ast.copy_location(ast.Try([single], [handler], [], []), node)
