"""Reads ordinary pytest and unittest files without running them, and copies them in part."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from autograder.authoring.solution_marks import indent
from autograder.course.regions import last_line
from autograder.source.statements import FUNCTIONS, Names, first_line

_NEVER_COUNTS = re.compile(r"(?:[\w.]+\.)?(skip|xfail|expectedFailure)\b")
_SOMETIMES_SKIPPED = re.compile(r"(?:[\w.]+\.)?(skipif|skipIf|skipUnless)\b")


@dataclass(frozen=True)
class WrittenTest:
    """One test function or method, as the instructor wrote it."""

    file: "SuiteFile"
    node: ast.FunctionDef | ast.AsyncFunctionDef
    owner: ast.ClassDef | None

    @property
    def name(self) -> str:
        return f"{self.owner.name}::{self.node.name}" if self.owner else self.node.name

    @property
    def decorators(self) -> list[ast.expr]:
        return [*self.node.decorator_list, *(self.owner.decorator_list if self.owner else ())]

    @property
    def exemption(self) -> str:
        """The mark that keeps it from counting under pytest, if it has one."""
        found = (_NEVER_COUNTS.match(ast.unparse(decorator)) for decorator in self.decorators)
        return next((match[1] for match in found if match), "")

    @property
    def conditions(self) -> list[ast.expr]:
        return [d for d in self.decorators if _SOMETIMES_SKIPPED.match(ast.unparse(d))]

    def matches(self, pattern: str, filename: str) -> bool:
        """As `checks` in assignment.toml is matched."""
        names = [self.node.name, self.name, *([self.owner.name] if self.owner else [])]
        names += [filename, *(f"{filename}::{name}" for name in names)]
        return any(fnmatchcase(name, pattern) for name in names)


class SuiteFile:
    """One file of tests."""

    def __init__(self, path: Path, text: str, tree: ast.Module) -> None:
        self.path, self.text, self.tree = path, text, tree
        self.classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
        self.bases = {ast.unparse(base) for node in self.classes for base in node.bases}
        suites = [
            c for c in self.classes if c.bases or c.name[:4] == "Test" or c.name in self.bases
        ]
        self.tests = [
            WrittenTest(self, node, owner)
            for owner in [None, *suites]
            for node in (owner or tree).body
            if isinstance(node, FUNCTIONS) and node.name.startswith("test")
            if not any("fixture" in ast.unparse(mark) for mark in node.decorator_list)
        ]

    @cached_property
    def support(self) -> list[tuple[ast.stmt, ast.ClassDef | None, set[str]]]:
        """Every statement but the tests, with its class and the names that it provides."""
        tests = {test.node for test in self.tests}
        suites = [c for c in self.classes if not tests.isdisjoint(c.body) or c.name in self.bases]
        return [
            (node, owner, (names := Names(node)).binds | names.changes)
            for owner in [None, *suites]
            for node in (owner or self.tree).body
            if node not in tests and node not in suites
            if not isinstance(node, ast.Import | ast.ImportFrom)
        ]

    def keeping(self, tests: Collection[WrittenTest]) -> str:
        """The file without its other tests, nor the helpers and tables that only they use."""
        others = [test for test in self.tests if test not in tests]
        used, theirs = (set(reach(group, ())) for group in (tests, others))
        unused = [node for node, _, _ in self.support if node not in theirs]
        gone: set[ast.stmt] = {*theirs} - used - set(_closure(unused, self, None, ()))
        gone |= {test.node for test in others}
        owners = {test.owner for test in others} - {test.owner for test in tests}
        gone |= {c for c in owners if c and c.name not in self.bases and not self._inherits(c)}
        lines: list[str | None] = ["", *self.text.split("\n")]
        for condition in (mark for test in tests for mark in test.conditions):
            _cut(lines, condition.lineno, condition.end_lineno or 0)
        for owner in self.classes:
            if owner not in gone and gone.issuperset(owner.body):
                gone.remove(node := owner.body[0])
                margin = indent(lines[node.lineno] or "")
                _cut(lines, first_line(node), last_line(node))
                lines[node.lineno] = f"{margin}pass"
        for node in gone:
            start = first_line(node)
            while start > 1 and (lines[start - 1] or "").strip()[:1] in ("", "#"):
                start -= 1
            _cut(lines, start, last_line(node))
        return "\n".join(line for line in lines[1:] if line is not None).lstrip("\n")

    def _inherits(self, owner: ast.ClassDef) -> bool:
        suites = {test.owner.name for test in self.tests if test.owner}
        return not suites.isdisjoint(map(ast.unparse, owner.bases))


def _cut(lines: list[str | None], first: int, last: int) -> None:
    lines[first : last + 1] = [None] * (last + 1 - first)


def reach(tests: Iterable[WrittenTest], shared: Sequence[SuiteFile]) -> Iterator[ast.stmt]:
    """These tests, with the fixtures, helpers and tables that they use, here or in `shared`."""
    for test in tests:
        yield from _closure([test.node], test.file, test.owner, shared)


def _closure(
    roots: Iterable[ast.stmt],
    file: SuiteFile,
    owner: ast.ClassDef | None,
    shared: Sequence[SuiteFile],
) -> Iterator[ast.stmt]:
    left = [
        (node, provided)
        for each in (file, *shared)
        for node, its_owner, provided in each.support
        if its_owner in (None, owner) or (its_owner and its_owner.name in each.bases)
    ]
    waiting, mentioned = list(roots), {"setUp", "setUpClass", "setup_method", "setup_class"}
    while waiting:
        yield (statement := waiting.pop())
        for part in ast.walk(statement):
            mentioned.update(getattr(part, field, "") or "" for field in ("id", "attr", "arg"))
        mentioned.discard("")
        waiting += [node for node, provided in left if provided & mentioned]
        left = [(node, provided) for node, provided in left if not provided & mentioned]


def names_used(
    statements: Iterable[ast.stmt], trees: Iterable[ast.Module], module: str
) -> set[str]:
    """The names of `module` that `statements` use, given the imports in `trees`."""
    aliases, spellings = module_imports(trees, module)
    found: set[str] = set()
    for statement in statements:
        reads = Names(statement).reads
        found.update(reads if "*" in aliases else ())
        for node in ast.walk(statement):
            match node:
                case ast.Name(id=name) if name in aliases:
                    found.add(aliases[name])
                case (
                    ast.Attribute(ast.Name(id=holder), name)
                    | ast.Call(args=[ast.Name(id=holder), ast.Constant(value=str(name)), *_])
                ) if holder in spellings:
                    found.add(name)
                case ast.Constant(value=str(target)) if target.startswith(f"{module}."):
                    found.add(target.split(".")[1])
    return found


def module_imports(trees: Iterable[ast.Module], module: str) -> tuple[Mapping[str, str], set[str]]:
    """What is taken from `module`, by the name that it gets, and the names of `module` itself."""
    aliases: dict[str, str] = {}
    spellings: set[str] = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.ImportFrom) and node.module == module:
            aliases |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.Import):
            spellings |= {a.asname or a.name for a in node.names if a.name == module}
    return aliases, spellings
