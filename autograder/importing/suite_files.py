"""Reads test files, conftest.py and their helper modules, and cuts the hidden tests out of them.

The files are divided into parts. A part is cut out if hidden tests use it and nothing visible
does. So a table of secret cases, a fixture or an import is cut out along with its test.
"""

import ast
import copy
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from autograder.authoring.check_files import is_test
from autograder.course.regions import indent, last_line
from autograder.importing.project import imported_names
from autograder.source.statements import (
    FUNCTIONS,
    IMPORTS,
    Names,
    bound_by,
    first_line,
    is_main_guard,
    reachable,
)

_NO_CODE = re.compile(r"\s*(#|$)")


@dataclass(eq=False)
class SuitePart:
    """A piece that can be cut out alone: a statement, or one name of an import.

    The statements that count are those at a file's top level, in a test class, or in a `setUp`.
    """

    path: str
    node: ast.stmt | ast.alias
    parent: "SuitePart | None"
    """The class, the `setUp` or the import statement that it is in."""
    provides: set[str] = field(default_factory=set)
    """The names that it defines or alters."""
    names: set[str] = field(default_factory=set)
    """The global names and the fixtures that it uses."""
    attributes: set[str] = field(default_factory=set)
    """The names that it takes from another object or module."""

    @property
    def top(self) -> "SuitePart":
        return self.parent.top if self.parent else self

    @property
    def is_in_class(self) -> bool:
        return self.parent is not None and not isinstance(self.node, ast.alias)

    @property
    def runs_automatically(self) -> bool:
        """Whether it is a `setUp`, a `tearDown` or an autouse fixture, which no test names."""
        if not isinstance(self.node, FUNCTIONS):
            return False
        is_automatic = any("autouse" in ast.unparse(mark) for mark in self.node.decorator_list)
        return is_automatic or self.node.name.lower().startswith(("setup", "teardown"))


class SuiteFiles:
    """All the instructor's code that the tests use and the answer does not."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        trees = {path: ast.parse(text) for path, text in texts.items()}
        classes = [n for tree in trees.values() for n in tree.body if isinstance(n, ast.ClassDef)]
        self._bases = {name for node in classes for name in _base_names(node)}
        """The names of the classes that others inherit from."""
        self._imported = {
            path: {word for name in imported_names(tree) for word in name.split(".")}
            for path, tree in trees.items()
        }
        """For each file's path, the names in its imports: `import a.b` gives `a` and `b`."""
        self._parts = [part for path, tree in trees.items() for part in self._divide(path, tree)]
        self._providers: dict[str, list[SuitePart]] = {}
        for part in self._parts:
            for name in part.provides:
                self._providers.setdefault(name, []).append(part)

    def _divide(self, path: str, tree: ast.Module) -> Iterator[SuitePart]:
        imports = [node for node in tree.body if isinstance(node, IMPORTS)]
        imported = {bound_by(alias) for node in imports for alias in node.names}
        for node in tree.body:
            part = SuitePart(path, node, parent=None)
            children: list[SuitePart] = []
            if isinstance(node, IMPORTS):
                for alias in node.names:
                    yield SuitePart(path, alias, part, {bound_by(alias)}, attributes={alias.name})
                continue
            if isinstance(node, ast.ClassDef) and self._holds_tests(node):
                children = [member for line in node.body for member in _members(line, part)]
            # A line such as `np.random.seed(0)` does not count as altering the module `np`.
            part.provides = Names(node).binds | (Names(node).alters - imported)
            yield from _with_uses([part, *children])

    def _holds_tests(self, node: ast.ClassDef) -> bool:
        return node.name in self._bases or any(map(is_test, node.body))

    def used_by(self, test_ids: Iterable[str]) -> set[SuitePart]:
        """Return these tests, with the fixtures, helpers, tables and imports that they use."""
        functions = {test_id.partition("[")[0] for test_id in test_ids}
        return self._with_needs(part for test in functions for part in self._parts_of(test))

    def _parts_of(self, test_id: str) -> list[SuitePart]:
        """Find a test's class, if it has one, and its definition, which that class may inherit."""
        path, name, *inside = test_id.split("::")
        named = self._providers.get(name, ())
        tops = [part for part in named if part.path == path and not part.is_in_class]
        if not inside:
            return tops
        methods = self._providers.get(inside[0], [])
        own = [part for part in methods if part.parent in tops]
        classes = self._with_needs(tops)
        inherited = [part for part in methods if part.parent in classes]
        return tops + (own or inherited)

    def _with_needs(self, parts: Iterable[SuitePart]) -> set[SuitePart]:
        return reachable(parts, self._needed_directly_by)

    def _needed_directly_by(self, part: SuitePart) -> Iterator[SuitePart]:
        if part.is_in_class and part.parent:
            yield part.parent
        if isinstance(part.node, ast.ClassDef):
            yield from (
                each for each in self._parts if each.parent is part and each.runs_automatically
            )
        for name in part.names | part.attributes:
            for provider in self._providers.get(name, ()):
                if self._may_mean(part, name, provider):
                    yield provider

    def _may_mean(self, user: SuitePart, name: str, provider: SuitePart) -> bool:
        """Whether `name`, as used in the part `user`, may refer to what `provider` defines."""
        if provider.is_in_class:
            classes = {getattr(part.top.node, "name", "") for part in (user, provider)}
            may_be_inherited = not classes.isdisjoint(self._bases)
            return provider.top is user.top or may_be_inherited
        if provider.path == user.path:
            return name in user.names
        module = PurePosixPath(provider.path)
        if module.name == "conftest.py" and name in user.names:
            return True
        imported = self._imported[user.path]
        is_imported = module.stem in imported or module.name == "__init__.py"
        return is_imported and (name in user.attributes or "*" in imported)

    def shared(self, hidden_ids: Iterable[str], visible_ids: Iterable[str]) -> list[str]:
        """Name the values, fixtures and helpers that both hidden and visible tests use."""
        names: set[str] = set()
        for part in self.used_by(hidden_ids) & self.used_by(visible_ids):
            if not (part.runs_automatically or isinstance(part.node, ast.alias | ast.ClassDef)):
                names |= part.provides
        return sorted(names)

    def without(self, hidden_ids: Collection[str], visible_ids: Collection[str]) -> dict[str, str]:
        """Return the new text of each file that holds something which only hidden tests use."""
        hidden, visible = self.used_by(hidden_ids), self.used_by(visible_ids)
        # A class with only hidden tests is cut whole, including members that no test uses.
        whole = {part.top for part in hidden - visible if is_test(part.node)} - visible
        hidden |= {part for part in self._parts if part.top in whole}
        # An `if __name__ == "__main__"` block may call the hidden tests by name.
        scripts = {part for part in self._parts if is_main_guard(part.node)}
        unrelated = set(self._parts) - hidden - scripts
        gone = hidden - self._with_needs(visible | unrelated)
        gone |= {script for script in scripts if self._with_needs([script]) & gone}
        return {
            path: _cut(self._texts[path], [part for part in gone if part.path == path])
            for path in {part.path for part in gone}
        }


def _base_names(node: ast.ClassDef) -> list[str]:
    return [ast.unparse(base).rpartition(".")[2] for base in node.bases]


def _members(node: ast.stmt, owner: SuitePart) -> Iterator[SuitePart]:
    """Yield a statement of a class and, for `setUp`, each line such as `self.cases = [...]`."""
    member = SuitePart(owner.path, node, owner, Names(node).binds)
    yield member
    if isinstance(node, FUNCTIONS) and member.runs_automatically:
        for line in node.body:
            if provided := _prepared_by(line):
                yield SuitePart(owner.path, line, member, provided)


def _prepared_by(line: ast.stmt) -> set[str]:
    """Return the attributes and variables that a `setUp` line sets, if that is all it does."""
    match line:
        case ast.Assign(targets):
            return set().union(*map(_target_names, targets))
        case ast.AnnAssign(target) | ast.AugAssign(target):
            return _target_names(target)
        case ast.Expr(ast.Call(ast.Attribute(target, "append" | "extend" | "update" | "add"))):
            return _target_names(target) if isinstance(target, ast.Attribute) else set()
        case ast.With(body=block) | ast.For(body=block) if all(map(_prepared_by, block)):
            return set().union(*map(_prepared_by, block))
    return set()


def _target_names(target: ast.expr) -> set[str]:
    match target:
        case ast.Name(name) | ast.Attribute(ast.Name("self" | "cls"), name):
            return {name}
        case ast.Subscript(ast.Attribute() as owner):
            return _target_names(owner)
        case ast.Tuple(items) if all(map(_target_names, items)):
            return set().union(*map(_target_names, items))
    return set()


def _with_uses(parts: list[SuitePart]) -> list[SuitePart]:
    """Fill in each part's `names` and `attributes`, ignoring any parts that are nested in it."""
    separate: set[ast.AST] = {part.node for part in parts}
    for part in parts:
        assert isinstance(part.node, ast.stmt)
        # One line of a `setUp` may need another's local variable, so count locals as uses too.
        is_set_up = part.runs_automatically and part.parent is not None
        body = getattr(part.node, "body", []) if is_set_up else []
        global_names = Names(part.node).reads.union(*(Names(line).reads for line in body))
        waiting: list[ast.AST] = [part.node]
        while waiting:
            node = waiting.pop()
            waiting += [child for child in ast.iter_child_nodes(node) if child not in separate]
            match node:
                case ast.Name(id=name) if name in global_names:
                    part.names.add(name)
                case ast.arg(arg=name):
                    part.names.add(name)
                case ast.Attribute(attr=name) | ast.alias(name=name):
                    part.attributes.add(name)
                case ast.Call(ast.Attribute(attr="usefixtures" | "getfixturevalue"), arguments):
                    part.names.update(str(getattr(each, "value", "")) for each in arguments)
    return parts


def _cut(text: str, parts: Collection[SuitePart]) -> str:
    """Return `text` without these parts, and without the comments that go with them."""
    lines = dict(enumerate(text.split("\n"), 1))
    kept = dict(lines)
    for node, replacement in _replacements(parts).items():
        start, end = first_line(node), last_line(node)
        margin = indent(lines[start])
        # The comments and blank lines above a statement go too, unless it is an import.
        while not isinstance(node, IMPORTS) and start > 1 and _NO_CODE.match(lines[start - 1]):
            start -= 1
        # Comments that are indented below a definition are the end of its body.
        while re.match(rf"{margin}\s+#", lines.get(end + 1, "")):
            end += 1
        for number in range(start, end + 1):
            kept.pop(number, None)
        if replacement:
            kept[node.lineno] = margin + replacement
    return "\n".join(kept[number] for number in sorted(kept)).lstrip("\n")


def _replacements(parts: Collection[SuitePart]) -> dict[ast.stmt, str]:
    """Return the new text of each statement that is cut: "", `pass` or a shorter import."""
    gone = {part.node for part in parts}
    replacements: dict[ast.stmt, str] = {}
    for part in parts:
        around = part.parent.node if part.parent else None
        goes_with_parent = around is not None and (around in gone or part.top.node in gone)
        if isinstance(around, IMPORTS):
            shorter = copy.copy(around)
            shorter.names = [alias for alias in around.names if alias not in gone]
            replacements[around] = ast.unparse(shorter) if shorter.names else ""
        elif isinstance(part.node, ast.stmt) and not goes_with_parent:
            block = getattr(around, "body", [])
            ends_emptied_block = block and block[-1] is part.node and gone.issuperset(block)
            replacements[part.node] = "pass" if ends_emptied_block else ""
    return replacements
