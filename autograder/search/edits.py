"""The search's basic types: an `Edit`, the `Code` that it changes, and a function's `Scope`."""

import ast
import builtins
import warnings
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from autograder.explain.outline import find_nodes, names_assigned, names_read
from autograder.model.code import CellStart, mention, with_places
from autograder.model.text import clipped
from autograder.source.statements import COMPREHENSIONS, FUNCTIONS, first_line, is_constant

RAREST = 6.5
"""The highest rarity that is tried. Above it, edits pass by luck more often than they mend."""
_ATOMS = (ast.Name, ast.Constant, ast.Call, ast.Attribute, ast.Subscript, ast.List, ast.Dict)
"""The expressions that never need brackets beside an operator."""

Node = ast.expr | ast.stmt | ast.keyword
Span = tuple[int, int]
"""The positions in a file's text at which something starts and ends."""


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
    """Edits with the same pattern, such as "> to >=", are also tried together, as one edit."""
    description: str = ""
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
    """A file's text. It converts lines and syntax nodes to positions in that text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.span = cache(self._span)

    @cached_property
    def tree(self) -> ast.Module:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(self.text)

    @cached_property
    def segments(self) -> list[range]:
        """The file's lines, divided where each top-level statement begins."""
        starts = sorted({1, *map(first_line, self.tree.body), len(self.lines) + 1})
        return [range(start, stop) for start, stop in pairwise(starts)]

    def offset(self, line: int, column: int = 0) -> int:
        """Return the position in `text` of a line and column. A column counts bytes."""
        if column and not self.lines[line - 1].isascii():
            column = len(self.lines[line - 1].encode()[:column].decode())
        return min(self._line_starts[line - 1] + column, len(self.text))

    def line_at(self, offset: int) -> int:
        return min(bisect(self._line_starts, offset), len(self.lines))

    def _span(self, node: Node) -> Span:
        end = self.offset(node.end_lineno or 0, node.end_col_offset or 0)
        return self.offset(node.lineno, node.col_offset), end

    def between(self, left: Node, right: Node) -> Span:
        return self.span(left)[1], self.span(right)[0]

    def text_of(self, node: Node) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def text_with(self, node: Node, part: Node, new: str) -> str:
        """Return a node's text, with `new` in place of one of its parts."""
        return self.spliced([Splice(*self.span(part), new)], *self.span(node))

    def indentation(self, line: int) -> str:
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
            # An indented line inserted between two segments belongs to the upper segment.
            is_indented = splice.start == splice.end and splice.text[:1].isspace()
            line = self.line_at(splice.start - 1 if is_indented else splice.start)
            place = bisect(self.segments, line, key=lambda lines: lines.start) - 1
            touched[self.segments[place]].append(splice)
        patches = []
        for lines, inside in touched.items():
            text = self.spliced(inside, self.offset(lines.start), self.offset(lines.stop))
            patches.append((lines[0], lines[-1], text))
        return patches

    def describe(self, edit: Edit, cells: Sequence[CellStart] = ()) -> str:
        """Describe an edit for staff, as in `line 17: > to >=`."""
        return clipped(with_places(f"{mention(edit.line)}: {self.changes(edit)}", cells), 300)

    def changes(self, edit: Edit) -> str:
        """Say what an edit changes. A change on another line than the edit's own names its line."""
        if edit.description:
            return edit.description
        changes = []
        on_its_line = [each for each in edit.splices if self.line_at(each.start) == edit.line]
        elsewhere = [each for each in edit.splices if each not in on_its_line]
        for start, end, text in sorted(on_its_line) + sorted(elsewhere):
            old, new = " ".join(self.text[start:end].split()), " ".join(text.split())
            if not old:
                change = f"add {new}"
            elif not new:
                change = f"drop {old}"
            else:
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
        """The statement that last sets each variable."""
        self.numpy = ""
        """The name under which NumPy is imported, if it is."""
        self.names = dir(builtins)
        """Every name that a function can use without setting it."""
        for node in tree.body:
            match node:
                case ast.FunctionDef(name=name):
                    self.functions[name] = [argument.arg for argument in node.args.args]
                case ast.Assign(targets=targets):
                    self.values |= {each.id: node for each in targets if isinstance(each, ast.Name)}
                case ast.Import(names=aliases):
                    for alias in aliases:
                        if alias.name == "numpy":
                            self.numpy = alias.asname or alias.name
            self.names += [node.name] if isinstance(node, FUNCTIONS) else _defined_names(node)


class Scope:
    """One function or top-level statement, with its nodes, blocks and variables."""

    def __init__(self, code: Code, root: ast.stmt, file_globals: Globals) -> None:
        self.code = code
        self.root = root
        self.name = getattr(root, "name", "")
        self.globals = file_globals
        self.nodes: list[ast.stmt | ast.expr] = []
        """The nodes that may be edited, which are all but the docstrings and the annotations."""
        self.parents: dict[ast.AST, ast.AST] = {}
        self.block_of: dict[ast.stmt, list[ast.stmt]] = {}
        """For each inner statement, the list of statements that it stands in."""
        self._collect(root)
        arguments = root.args.args if isinstance(root, FUNCTIONS) else []
        self.parameters = [argument.arg for argument in arguments]
        self.names = [node for node in self.nodes if isinstance(node, ast.Name)]
        self._targets = [name for name in self.names if isinstance(name.ctx, ast.Store)]
        self.variables = list(dict.fromkeys(self.parameters + [name.id for name in self._targets]))
        self.reads = Counter(name.id for name in self.names if isinstance(name.ctx, ast.Load))
        known = {*file_globals.names, *_defined_names(root)}
        self.undefined = [name for name in self.reads if name not in known]
        self.loop_variables = cache(self._loop_variables)
        self.available = cache(self._available)

    def _collect(self, node: ast.AST) -> None:
        """Add this node, and all that are inside it, to `nodes`, `parents` and `block_of`."""
        if isinstance(node, ast.stmt | ast.expr):
            self.nodes.append(node)
        # The parts of an f-string have no true place of their own before Python 3.12.
        if isinstance(node, ast.JoinedStr):
            return
        for field, value in ast.iter_fields(node):
            if field in ("annotation", "returns", "ctx"):
                continue
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and not is_constant(child):
                    self.parents[child] = node
                    if isinstance(child, ast.stmt):
                        self.block_of[child] = value
                    self._collect(child)

    @cached_property
    def texts(self) -> list[str]:
        """The distinct string literals in this scope."""
        values = [node.value for node in self.nodes if isinstance(node, ast.Constant)]
        return sorted({value for value in values if isinstance(value, str)})

    @cached_property
    def copies(self) -> dict[str, str]:
        """Maps each parameter to the variable made from it, as in `ordered = sorted(items)`."""
        copies = {}
        for statement in getattr(self.root, "body", ()):
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                sources = [name for name in names_read(statement) if name in self.parameters]
                if len(sources) == 1 and sources[0] != statement.targets[0].id:
                    copies[sources[0]] = statement.targets[0].id
        return copies

    @cached_property
    def variables_in(self) -> dict[ast.AST, set[str]]:
        """The variables that appear in each statement, or in any other node."""
        found = defaultdict(set)
        for name in self.names:
            if name.id in self.variables:
                for outer in self.ancestors(name):
                    found[outer].add(name.id)
        return found

    def variables_read(self, node: ast.AST) -> list[str]:
        return [name for name in dict.fromkeys(names_read(node)) if name in self.variables]

    def ancestors(self, node: ast.AST) -> Iterator[Any]:
        """Yield the nodes that hold this one, from the inside out."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement_of(self, node: ast.AST) -> ast.stmt:
        while not isinstance(node, ast.stmt):
            node = self.parents[node]
        return node

    def is_called(self, node: ast.expr) -> bool:
        """Whether this node is the `f` of an `f(x)`."""
        return getattr(self.parents[node], "func", None) is node

    def _loop_variables(self, node: ast.AST) -> list[str]:
        """Return the variables of the loops around this node, the innermost first."""
        names = []
        path = [node, *self.ancestors(node)]
        for outer in path[1:]:
            if isinstance(outer, ast.For) and outer.iter not in path:
                names += names_assigned(outer.target)
            elif isinstance(outer, COMPREHENSIONS):
                names += [name for loop in outer.generators for name in names_assigned(loop.target)]
            elif isinstance(outer, ast.While):
                # Count the condition's first variable, and any other that changes as by `+=`.
                tested = self.variables_read(outer.test)
                steps = [
                    self.code.text_of(each.target) for each in find_nodes(outer, ast.AugAssign)
                ]
                names += tested[:1] + [name for name in tested if name in steps]
        return list(dict.fromkeys(names))

    def _available(self, node: ast.AST) -> list[str]:
        """Return the variables that have a value by the time that this node runs."""
        line = self.statement_of(node).lineno
        set_above = [target.id for target in self._targets if target.lineno < line]
        names = dict.fromkeys([*self.loop_variables(node), *self.parameters, *set_above])
        return [name for name in names if name not in ("_", "self")]

    def rarity_with(self, name: str, rarity: float) -> float:
        """Lower the rarity of an edit if it uses a variable that nothing else reads."""
        return rarity if self.reads[name] else rarity - 2

    def term(self, node: ast.expr) -> str:
        """Return a node's text, in brackets if it needs them beside an operator."""
        text = self.code.text_of(node)
        return text if isinstance(node, _ATOMS) else f"({text})"

    def edit(
        self, place: Node | Span, text: str, aspect: Aspect, *, rarity: float, pattern: str = ""
    ) -> Edit:
        """Return the edit that puts `text` in place of a node, or of a span of the file."""
        if isinstance(place, tuple):
            (start, end), line = place, self.code.line_at(place[0])
        else:
            (start, end), line = self.code.span(place), place.lineno
        pattern = pattern or f"{self.code.text[start:end]} to {text}"
        return Edit(rarity, line, aspect, (Splice(start, end, text),), pattern)


def _defined_names(root: ast.AST) -> list[str]:
    """Return every name that is assigned, imported or defined anywhere inside a node."""
    names = names_assigned(root)
    for node in ast.walk(root):
        match node:
            case ast.alias(name=name, asname=other_name):
                names.append(other_name or name)
            case ast.arg(arg=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.append(name)
    return names
