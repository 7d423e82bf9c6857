"""The part of the student's code that is being edited, and the names that an edit may use."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterator

from autograder.explain.outline import loaded, stored
from autograder.search.edits import Aspect, Code, Edit, Splice
from autograder.source.statements import COMPREHENSIONS, FUNCTIONS

_ATOMS = (ast.Name, ast.Constant, ast.Call, ast.Attribute, ast.Subscript, ast.List, ast.Dict)
_UNUSED_BONUS = 2


class Globals:
    """What a file defines at its top level."""

    def __init__(self, tree: ast.Module) -> None:
        self.functions: dict[str, list[str]] = {}
        """The parameters of each function."""
        self.values: dict[str, ast.Assign] = {}
        self.numpy = ""
        """The name under which NumPy is imported, if it is."""
        self.names = dir(builtins)
        for node in tree.body:
            match node:
                case ast.FunctionDef(name=name):
                    self.functions[name] = [argument.arg for argument in node.args.args]
                case ast.Assign(targets=[ast.Name(id=name), *_]):
                    self.values[name] = node
                case ast.Import(names=aliases):
                    for alias in (alias for alias in aliases if alias.name == "numpy"):
                        self.numpy = alias.asname or alias.name
            self.names += [node.name] if isinstance(node, FUNCTIONS) else _defined(node)


class Scope:
    """One function or top-level statement, with its nodes, blocks and variables."""

    def __init__(self, code: Code, root: ast.stmt, outside: Globals) -> None:
        self.code = code
        self.root = root
        self.name = getattr(root, "name", "")
        self.outside = outside
        self.nodes: list[ast.stmt | ast.expr] = []
        """What may be edited: all but the docstrings and the annotations."""
        self.parents: dict[ast.AST, ast.AST] = {}
        self.block_of: dict[ast.stmt, list[ast.stmt]] = {}
        """For each inner statement, the list of statements that it stands in."""
        self._collect(root)
        self.parameters = [a.arg for a in root.args.args] if isinstance(root, FUNCTIONS) else []
        self.names = [node for node in self.nodes if isinstance(node, ast.Name)]
        self._stores = [name for name in self.names if isinstance(name.ctx, ast.Store)]
        self.variables = list(dict.fromkeys([*self.parameters, *(s.id for s in self._stores)]))
        self.reads = Counter(name.id for name in self.names if isinstance(name.ctx, ast.Load))
        known = {*outside.names, *_defined(root)}
        self.undefined = [name for name in self.reads if name not in known]

    def _collect(self, node: ast.AST) -> None:
        if isinstance(node, ast.stmt | ast.expr):
            self.nodes.append(node)
        # The parts of an f-string have no true place of their own before Python 3.12.
        if isinstance(node, ast.JoinedStr):
            return
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                is_annotation = field in ("annotation", "returns")
                if isinstance(child, ast.AST) and not (is_annotation or is_docstring(child)):
                    self.parents[child] = node
                    if isinstance(child, ast.stmt):
                        self.block_of[child] = value
                    self._collect(child)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that hold this one, from the inside out."""
        while node in self.parents:
            yield (node := self.parents[node])

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(part for part in (node, *self.around(node)) if isinstance(part, ast.stmt))

    def counters(self, node: ast.AST) -> list[str]:
        """Return the variables of the loops around this node, the innermost first."""
        names = []
        path = [node, *self.around(node)]
        for outer in path[1:]:
            if isinstance(outer, ast.For) and outer.iter not in path:
                names += stored(outer.target)
            elif isinstance(outer, COMPREHENSIONS):
                names += [name for loop in outer.generators for name in stored(loop.target)]
            elif isinstance(outer, ast.While):
                names += [name for name in loaded(outer.test) if name in self.variables][:1]
        return list(dict.fromkeys(names))

    def available(self, node: ast.AST) -> list[str]:
        """Return the variables that have a value by the time that this node runs."""
        line = self.statement_of(node).lineno
        before = [store.id for store in self._stores if store.lineno < line]
        names = dict.fromkeys([*self.counters(node), *self.parameters, *before])
        return [name for name in names if name not in ("_", "self")]

    def variables_in(self, statement: ast.stmt) -> set[str]:
        """Return the variables that appear on the lines of a statement."""
        first, last = statement.lineno, statement.end_lineno or 0
        return {name.id for name in self.names if first <= name.lineno <= last} & {*self.variables}

    def rarity_with(self, name: str, rarity: float) -> float:
        """Lower the rarity of an edit if it uses a variable that nothing else reads."""
        return rarity if self.reads[name] else rarity - _UNUSED_BONUS

    def term(self, node: ast.expr) -> str:
        """Return a node's text, in brackets if it needs them beside an operator."""
        text = self.code.text_of(node)
        return text if isinstance(node, _ATOMS) else f"({text})"

    def edit(
        self, node: ast.expr | ast.stmt, text: str, aspect: Aspect, rarity: float, pattern: str = ""
    ) -> Edit:
        """Return the edit that puts `text` in a node's place."""
        start, end = self.code.span(node)
        pattern = pattern or f"{self.code.text[start:end]} to {text}"
        return Edit(rarity, node.lineno, aspect, (Splice(start, end, text),), pattern)


def _defined(root: ast.AST) -> list[str]:
    """Return every name that is assigned, imported or defined anywhere inside a node."""
    names = stored(root)
    for node in ast.walk(root):
        match node:
            case ast.alias(name=name, asname=other_name):
                names.append(other_name or name)
            case ast.arg(arg=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.append(name)
    return names


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
