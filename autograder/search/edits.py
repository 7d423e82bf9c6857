"""An edit of a student's code, the text in which it is made, and the names that it may use."""

import ast
import builtins
import warnings
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from autograder.explain.outline import loaded, stored
from autograder.model.code import CellStart, mention, with_places
from autograder.model.text import clipped
from autograder.source.statements import COMPREHENSIONS, FUNCTIONS, first_line

RAREST = 6.5
"""An edit that is rarer still passes by coincidence more often than it finds a slip."""
_ATOMS = (ast.Name, ast.Constant, ast.Call, ast.Attribute, ast.Subscript, ast.List, ast.Dict)
_UNUSED_BONUS = 2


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
    """Edits with one pattern, such as "> to >=", are also tried all together."""
    account: str = ""
    """A description for staff, if the old and the new text would not make a good one."""


Edits = Iterator[Edit]


def combined(edits: Collection[Edit], rarity: float) -> Edit:
    """Join several edits into one, which points at the first of their lines."""
    first = min(edits, key=lambda edit: edit.line)
    splices = tuple(splice for edit in edits for splice in edit.splices)
    return Edit(rarity, first.line, first.aspect, splices)


def overlap(splices: Iterable[Splice]) -> bool:
    """Whether two of these splices change the same text, so that they cannot both be made."""
    return any(one.end > other.start or one == other for one, other in pairwise(sorted(splices)))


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

    @cached_property
    def segments(self) -> list[range]:
        """The lines of each top-level statement, with those below it up to the next one."""
        starts = sorted({1, *map(first_line, self.tree.body), len(self.lines) + 1})
        return [range(start, stop) for start, stop in pairwise(starts)]

    def offset(self, line: int, column: int = 0) -> int:
        """Return the position in `text` of a line, and of a column that counts bytes."""
        if column and not (text := self.lines[line - 1]).isascii():
            column = len(text.encode()[:column].decode())
        return min(self._starts[line - 1] + column, len(self.text))

    def line_at(self, offset: int) -> int:
        return min(bisect(self._starts, offset), len(self.lines))

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        """Return the positions in `text` at which a node starts and ends."""
        end = self.offset(node.end_lineno or 0, node.end_col_offset or 0)
        return self.offset(node.lineno, node.col_offset), end

    def text_of(self, node: ast.expr | ast.stmt | ast.keyword) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def margin(self, line: int) -> str:
        """Return the spaces with which a line is indented."""
        text = self.lines[line - 1]
        return text[: len(text) - len(text.lstrip())]

    def spliced(self, splices: Iterable[Splice], start: int = 0, end: int | None = None) -> str:
        """Return the text from `start` to `end`, with these splices made in it."""
        parts = []
        for splice in sorted(splices):
            parts += [self.text[start : splice.start], splice.text]
            start = splice.end
        return "".join([*parts, self.text[start:end]])

    def patches(self, splices: Iterable[Splice]) -> list[tuple[int, int, str]]:
        """Return the first line, last line and new text of each segment that the splices touch."""
        touched = defaultdict(list)
        for splice in sorted(splices):
            # An indented line that is put in between two segments belongs to the upper one.
            is_indented = splice.start == splice.end and splice.text[:1].isspace()
            line = self.line_at(splice.start - 1 if is_indented else splice.start)
            place = bisect(self.segments, line, key=lambda lines: lines.start) - 1
            touched[self.segments[place]].append(splice)
        patches = []
        for lines, inside in touched.items():
            text = self.spliced(inside, self.offset(lines.start), self.offset(lines.stop))
            patches.append((lines[0], lines[-1], text))
        return patches

    def account(self, edit: Edit, cells: Sequence[CellStart] = ()) -> str:
        """Describe an edit for staff, as in `line 17: > to >=`."""
        return clipped(with_places(f"{mention(edit.line)}: {self.changes(edit)}", cells), 300)

    def changes(self, edit: Edit) -> str:
        """Say what an edit changes. A change on another line than the edit's own names its line."""
        if edit.account:
            return edit.account
        changes = []
        # The sort is stable, so this puts the edit's own line first and keeps the rest in order.
        splices = sorted(sorted(edit.splices), key=lambda s: self.line_at(s.start) != edit.line)
        for start, end, text in splices:
            old, new = " ".join(self.text[start:end].split()), " ".join(text.split())
            change = f"add {new}" if new else f"drop {old}"
            if old and new:
                change = f"{old} to {new}"
            line = self.line_at(start)
            changes.append(change if line == edit.line else f"{mention(line)}: {change}")
        return "; ".join(changes)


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
