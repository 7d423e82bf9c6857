"""An edit of a student's code, and the text in which it is made."""

import ast
import warnings
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from autograder.model.code import CellStart, mention, with_places
from autograder.model.text import clipped
from autograder.source.statements import first_line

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
    """Edits with one pattern, such as "> to >=", are also tried all together."""
    account: str = ""
    """A description for staff, if the old and the new text would not make a good one."""


Edits = Iterator[Edit]

Patch = tuple[int, int, str]
"""A first line, a last line, and the new text for the top-level statements that begin there."""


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

    def patches(self, splices: Iterable[Splice]) -> list[Patch]:
        """Return the segments that these splices touch, as they would then read."""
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
        on_own_line_first = sorted(
            edit.splices, key=lambda s: (self.line_at(s.start) != edit.line, s)
        )
        for start, end, text in on_own_line_first:
            old, new = " ".join(self.text[start:end].split()), " ".join(text.split())
            change = f"add {new}" if new else f"drop {old}"
            if old and new:
                change = f"{old} to {new}"
            line = self.line_at(start)
            changes.append(change if line == edit.line else f"{mention(line)}: {change}")
        return "; ".join(changes)
