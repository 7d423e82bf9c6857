"""An edit of a student's code, the text in which it is made, and the names that it may use."""

import ast
import builtins
import warnings
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from autograder.model.code import CellStart, mention, with_places
from autograder.model.text import clipped
from autograder.source.statements import COMPREHENSIONS, FUNCTIONS, first_line

LOOPS = (ast.For, ast.While)
LEAVING = (ast.Return, ast.Break, ast.Continue, ast.Raise)
RAREST = 6.5
"""An edit that is rarer still passes by coincidence more often than it finds a slip."""


class Aspect(StrEnum):
    """What kind of thing an edit changes, as the student is told. None of these gives the fix."""

    COMPARISON = "Look at the comparison on this line."
    CONDITION = "Look at the condition on this line: when is it true, and when should it be?"
    ARITHMETIC = "Look at the arithmetic on this line, term by term."
    BRACKETS = "Look at the brackets on this line: what is worked out first, and what is passed?"
    VALUE = "Look at each number, quoted text, True or False that is written on this line."
    NAME = "Look at the names on this line: does each one hold what you need here?"
    INDEX = "Look at the indexing on this line: which item do you need, or is it the whole?"
    CALL = "Look at the call on this line: which function it is, and what it is given."
    SHAPE = "Look at the kind of each value on this line: one number, a list or a table?"
    LOOP = "Look at this loop: what it goes over, and when it ends."
    ASSIGNMENT = "Look at what this line stores, and where."
    RESULT = "Look at what becomes of this line's result."
    RETURN = "Look at what is returned here."
    INDENTATION = "Look at this line's indentation: which loop or if should it belong to?"
    ORDER = "Look at where this line stands: when does it run, and how often?"
    STATEMENT = "Look at what this line does, and whether it should happen here."
    MISSING = "Something is missing near this line. Follow your variables from here by hand."
    UNFINISHED = "Look at the value that this line works out: is a step still missing?"
    ENDING = "Look at what happens after this line: can the function end without a return?"
    PUNCTUATION = "Look at this line's punctuation: its brackets, colons, commas and quotes."
    OPERATOR = "Look at how this line's operators and keywords are written in Python."


class Splice(NamedTuple):
    """`text` takes the place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


class Edit(NamedTuple):
    """One change that might undo a slip, and the line to which it would send the student."""

    rarity: float
    """From about 1, for a slip that beginners often make, to `RAREST`. Low ones are tried first."""
    line: int
    aspect: Aspect
    splices: tuple[Splice, ...]
    pattern: str = ""
    """Shared by the same edit in other places, such as "> to >=". Empty if it never repeats."""
    account: str = ""
    """A description for staff, if the old and the new text would not make a good one."""


Edits = Iterator[Edit]


class Patch(NamedTuple):
    """New text for the top-level statements that begin on the lines `first` to `last`."""

    first: int
    last: int
    text: str


class Code:
    """A file's text, with the places of its lines and, if it is valid, of its syntax tree."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self.lines)]

    @cached_property
    def tree(self) -> ast.Module:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(self.text)

    def offset(self, line: int, column: int = 0) -> int:
        """Return the position in `text` of a line, and of a column that counts bytes."""
        if column and not (text := self.lines[line - 1]).isascii():
            column = len(text.encode()[:column].decode())
        return min(self._starts[line - 1] + column, len(self.text))

    def line_at(self, offset: int) -> int:
        return min(bisect(self._starts, offset), len(self.lines))

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        end = self.offset(node.end_lineno or 0, node.end_col_offset or 0)
        return self.offset(node.lineno, node.col_offset), end

    def of(self, node: ast.expr | ast.stmt | ast.keyword) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def margin(self, line: int) -> str:
        text = self.lines[line - 1]
        return text[: len(text) - len(text.lstrip())]

    def begins_line(self, node: ast.stmt) -> bool:
        return len(self.margin(node.lineno)) == node.col_offset

    def spliced(self, splices: Iterable[Splice], start: int = 0, end: int | None = None) -> str:
        parts = []
        for splice in sorted(splices):
            parts += [self.text[start : splice.start], splice.text]
            start = splice.end
        return "".join([*parts, self.text[start:end]])

    def patches(self, splices: Iterable[Splice]) -> list[Patch]:
        """The top-level statements that these splices touch, as they would then read."""
        spans = self._statement_lines
        touched: list[tuple[int, int, list[Splice]]] = []
        for splice in sorted(splices):
            first = self.line_at(splice.start)
            last = max(first, self.line_at(splice.end - 1))
            # Text put in front of a line may be the indented end of the statement above.
            if splice.text[:1].isspace() and splice.start == self.offset(first):
                first = max((a for a, _ in spans if a < first), default=first)
            for a, b in spans:
                if a <= last and first <= b:
                    first, last = min(first, a), max(last, b)
            if touched and first <= touched[-1][1]:
                a, b, earlier = touched.pop()
                touched.append((min(a, first), max(b, last), [*earlier, splice]))
            else:
                touched.append((first, last, [splice]))
        return [
            Patch(first, last, self.spliced(inside, self.offset(first), self.offset(last + 1)))
            for first, last, inside in touched
        ]

    @cached_property
    def _statement_lines(self) -> list[tuple[int, int]]:
        return [(first_line(node), node.end_lineno or 0) for node in self.tree.body]

    def account(self, edit: Edit, cells: Sequence[CellStart] = ()) -> str:
        """Describe an edit for staff, as in `line 17: > to >=`."""
        changes = (f"{mention(line)}: {change}" for line, change in self.changes(edit))
        return clipped(with_places("; ".join(changes), cells), 300)

    def changes(self, edit: Edit) -> Iterator[tuple[int, str]]:
        """Yield the line and the words for each change that an edit makes."""
        if edit.account:
            yield edit.line, edit.account
            return
        for start, end, text in sorted(edit.splices):
            old, new = " ".join(self.text[start:end].split()), " ".join(text.split())
            if old and new:
                yield self.line_at(start), f"{old} to {new}"
            else:
                yield self.line_at(start), f"add {new}" if new else f"drop {old}"


def overlap(splices: Iterable[Splice]) -> bool:
    ordered = sorted(splices)
    return any(a.end > b.start or a == b for a, b in pairwise(ordered))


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
