"""The names that an edit could use at a place in a function."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterator

from autograder.source.statements import COMPREHENSIONS, FUNCTIONS

LOOPS = (ast.For, ast.While)
LEAVING = (ast.Return, ast.Break, ast.Continue, ast.Raise)


class Globals:
    """What a file defines at its top level."""

    def __init__(self, tree: ast.Module) -> None:
        self.functions = {
            node.name: [argument.arg for argument in node.args.args]
            for node in tree.body
            if isinstance(node, FUNCTIONS)
        }
        self.values = {
            target.id: node
            for node in tree.body
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name)
        }
        imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        self.modules = {a.asname or a.name: a.name for node in imports for a in node.names}
        self.numpy = next((name for name, real in self.modules.items() if real == "numpy"), "")
        others = (node for node in tree.body if not isinstance(node, FUNCTIONS))
        bound = [name for node in others for name in stored(node)]
        classes = [node.name for node in tree.body if isinstance(node, ast.ClassDef)]
        self.names = [*self.functions, *classes, *self.modules, *bound, *dir(builtins)]


class Scope:
    """One function or top-level statement, with its nodes, blocks and variables."""

    def __init__(self, root: ast.stmt, outside: Globals) -> None:
        self.root = root
        self.outside = outside
        self.nodes: list[ast.AST] = []
        self.parents: dict[ast.AST, ast.AST] = {}
        self._collect(root)
        self.blocks: list[list[ast.stmt]] = [
            block
            for node in self.nodes
            for field in ("body", "orelse", "finalbody")
            if isinstance(block := getattr(node, field, None), list) and block
        ]
        self.block_of = {node: block for block in self.blocks for node in block}
        self.parameters = [a.arg for a in root.args.args] if isinstance(root, FUNCTIONS) else []
        self.uses = [node for node in self.nodes if isinstance(node, ast.Name)]
        self._stores = [use for use in self.uses if isinstance(use.ctx, ast.Store)]
        self.variables = list(dict.fromkeys([*self.parameters, *(s.id for s in self._stores)]))
        self._stores = [
            s for s in self._stores if ast.comprehension not in map(type, self.around(s))
        ]
        self.reads = Counter(use.id for use in self.uses if isinstance(use.ctx, ast.Load))
        inner = [n.arg if isinstance(n, ast.arg) else getattr(n, "name", "") for n in self.nodes]
        imported = [n.asname for n in self.nodes if isinstance(n, ast.alias)]
        self.copies = {
            sources[0]: node.targets[0].id
            for node in getattr(root, "body", ())
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
            if len(sources := [n for n in loaded(node.value) if n in self.parameters]) == 1
        }
        """For a parameter, the variable that starts as its copy, and may be what was meant."""
        known = {*self.variables, *outside.names, *inner, *imported}
        self.undefined = [name for name in self.reads if name not in known]

    def _collect(self, node: ast.AST) -> None:
        self.nodes.append(node)
        hints = getattr(node, "annotation", None), getattr(node, "returns", None)
        for child in ast.iter_child_nodes(node):
            if child not in hints and not is_docstring(child) and child._fields:
                self.parents[child] = node
                self._collect(child)
            elif isinstance(child, ast.stmt) and not is_docstring(child):
                self.parents[child] = node
                self.nodes.append(child)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes that hold this one, from the inside out."""
        while node in self.parents:
            yield (node := self.parents[node])

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(part for part in (node, *self.around(node)) if isinstance(part, ast.stmt))

    def counters(self, node: ast.AST) -> list[str]:
        """The variables of the loops around this node, the innermost first."""
        names = []
        for outer in self.around(node):
            if isinstance(outer, ast.For) and outer.iter not in (node, *self.around(node)):
                names += stored(outer.target)
            elif isinstance(outer, COMPREHENSIONS):
                names += [name for loop in outer.generators for name in stored(loop.target)]
            elif isinstance(outer, ast.While):
                steps = [s.target for s in ast.walk(outer) if isinstance(s, ast.AugAssign)]
                tested = loaded(outer.test)
                names += [name for name in tested if name in self.variables][:1]
                names += [s.id for s in steps if isinstance(s, ast.Name) and s.id in tested]
        return list(dict.fromkeys(names))

    def available(self, node: ast.expr | ast.stmt) -> list[str]:
        """The variables that have a value by the time that this node runs."""
        line = self.statement_of(node).lineno
        before = [store.id for store in self._stores if store.lineno < line]
        names = dict.fromkeys([*self.counters(node), *self.parameters, *before])
        return [name for name in names if name not in ("_", "self")]

    def unused_bonus(self, name: str) -> float:
        """Lower the rarity of an edit that uses a variable which is otherwise never read."""
        return 0 if self.reads[name] else -2


def stored(node: ast.AST) -> list[str]:
    return [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store]


def loaded(node: ast.AST) -> list[str]:
    return [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and type(n.ctx) is ast.Load]


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
