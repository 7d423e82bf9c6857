"""Makes code valid line for line, so that a syntax error costs only the statement it is in.

Nothing is ever corrected. A broken function becomes one that raises its error when called, and
any other broken statement is left out.
"""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from autograder.intake.blocks import Block, blocks, defined_by
from autograder.intake.syntax import check_syntax
from autograder.model.errors import NeedsAttention
from autograder.source.lines import Line, logical_lines, margin_of

CELL_BREAK = "\n\n"

_RETURN = re.compile(r"return\b")
_NEVER_IN_A_FUNCTION = re.compile(r"(?:import|from|if\s+__name__)\b")
_STRAY = "it holds only an invisible character. Delete the line"


@dataclass(frozen=True)
class SyntaxFault:
    """A syntax error, and how much of the code it costs."""

    line: int
    message: str
    span: range
    """The lines that it costs, counted from 0."""
    name: str = ""
    """The function, class or `Class.method` that it costs, if any."""


@dataclass(frozen=True)
class Repair:
    """Code that is now valid, its tree, and the errors that were set apart to make it so."""

    code: str
    tree: ast.Module
    faults: tuple[SyntaxFault, ...]


def repair_cells(cells: Sequence[str]) -> Repair:
    """Join `cells` with `CELL_BREAK`. No error reaches from one cell into the next."""
    parts: list[str] = []
    faults: list[SyntaxFault] = []
    offset = 0
    for cell in cells:
        if isinstance(tree := check_syntax(cell), SyntaxError):
            mending = _Mending(cell, offset)
            cell = mending.code()
            faults += mending.faults
        elif len(cells) == 1:
            return Repair(cell, tree, ())
        parts.append(cell)
        offset += (cell + CELL_BREAK).count("\n")
    code = CELL_BREAK.join(parts)
    if isinstance(tree := check_syntax(code), SyntaxError):
        raise NeedsAttention(
            f"Its syntax error on line {tree.lineno} cannot be set apart from the rest "
            f"({tree.msg}). Correct that line and grade it again."
        )
    return Repair(code, tree, tuple(sorted(faults, key=lambda fault: fault.line)))


class _Mending:
    """Sets apart the broken statements of one file or cell."""

    def __init__(self, text: str, offset: int) -> None:
        self.faults: list[SyntaxFault] = []
        self._offset = offset
        self._lines = text.split("\n")
        self._logical = logical_lines(text)

    def code(self) -> str:
        self._mend(self._logical, range(len(self._lines)), owner="")
        return "\n".join(self._lines)

    def _mend(self, lines: Sequence[Line], span: range, owner: str) -> None:
        """Mend the top level, or the body of the class `owner`."""
        margin = _margin_of_members(lines) if owner else ""
        done = span.start
        for block, error in self._judge(lines, margin):
            self._clear_between(range(done, block.span.start))
            done = block.span.stop
            if error and not (block.is_class and not owner and self._mend_class(block)):
                self._replace(block, error, margin, owner)
        self._clear_between(range(done, span.stop))

    def _judge(self, lines: Sequence[Line], margin: str) -> list[tuple[Block, SyntaxError | None]]:
        """Each statement with its error. Lines that slipped out of a function are put back."""
        indent = len(margin.expandtabs())
        found: list[tuple[Block, SyntaxError | None]] = []
        unfinished: int | None = None
        grown: set[int] = set()
        for block in blocks(lines, indent):
            result = self._check_syntax(block.span, margin)
            error = result if isinstance(result, SyntaxError) else None
            found.append((block, error))
            if block.head.blanks_before > 1 or _NEVER_IN_A_FUNCTION.match(block.head.text):
                unfinished = None
            if (
                unfinished is not None
                and error
                and _has_slipped(block, found[unfinished][0], indent)
            ):
                for later, _ in found[unfinished + 1 :]:
                    found[unfinished][0].body += later.lines
                del found[unfinished + 1 :]
                grown.add(unfinished)
            elif block.name:
                whole = isinstance(result, ast.Module) and _is_complete(result, bool(margin))
                unfinished = None if whole else len(found) - 1
        for place in grown:
            block = found[place][0]
            result = self._check_syntax(block.span, margin)
            found[place] = block, result if isinstance(result, SyntaxError) else None
        return found

    def _check_syntax(self, span: range, margin: str = "") -> ast.Module | SyntaxError:
        around = ["class _:", f"{margin}pass"] if margin else []
        code = "\n".join([*around, *self._lines[span.start : span.stop]])
        code += "\n" if span.stop < len(self._lines) else ""
        result = check_syntax(code, span.start - len(around))
        if around and isinstance(result, ast.Module) and len(result.body) > 1:
            return SyntaxError("it is not indented, in the middle of a class", (None, 0, 0, None))
        return result

    def _mend_class(self, block: Block) -> bool:
        """Try to lose only the broken methods. Changes nothing if the class itself is broken."""
        span, known = block.span, len(self.faults)
        before = self._lines[span.start : span.stop]
        if block.body and _margin_of_members(block.body):
            self._mend(block.body, range(block.head.stop, span.stop), block.name)
            if isinstance(self._check_syntax(span), ast.Module):
                return True
        self._lines[span.start : span.stop] = before
        del self.faults[known:]
        return False

    def _replace(self, block: Block, error: SyntaxError, margin: str, owner: str) -> None:
        span = range(block.span.start + self._offset, block.span.stop + self._offset)
        line = min(max((error.lineno or 0) + self._offset, span.start + 1), span.stop)
        name = block.name if block.name != "__debug__" else ""
        self.faults.append(
            SyntaxFault(line, error.msg, span, name and f"{owner}.{name}".lstrip("."))
        )
        for number in block.span:
            self._lines[number] = ""
        stand_in = "pass" if owner else ""
        if name:
            said = f"on line {line - self._offset}, {error.msg}"
            raised = f"SyntaxError({said!r}, (None, {line}, None, None))"
            stand_in = f"def {name}(*args, **kwargs): raise {raised}"
            for decorator in block.decorators:
                if decorator.text.rstrip() == "@property":
                    self._lines[decorator.first] = f"{margin}@property"
        self._lines[block.head.first] = margin + stand_in

    def _clear_between(self, span: range) -> None:
        """Between statements there are only blank lines and comments, or what looks like them."""
        for number in span:
            if margin_of(self._lines[number]).strip(" \t\f"):
                self._lines[number] = ""
                place = number + self._offset
                self.faults.append(SyntaxFault(place + 1, _STRAY, range(place, place + 1)))


def _margin_of_members(lines: Sequence[Line]) -> str:
    """The margin of most methods, since the first may be the one that is out of line."""
    margins = Counter(line.margin for line in lines if line.margin and defined_by(line))
    return max(margins, key=margins.__getitem__, default=lines[0].margin)


def _has_slipped(block: Block, definition: Block, indent: int) -> bool:
    """Whether a broken statement is really the rest of the definition above it."""
    if definition.is_class and block.head.indent > indent:
        return True
    if any(map(defined_by, block.lines)):
        return definition.is_class and not block.name
    return block.head.indent != indent or any(_RETURN.match(line.text) for line in block.lines)


def _is_complete(tree: ast.Module, in_class: bool) -> bool:
    """Whether no further line could change what a definition does."""
    node = tree.body[-1] if tree.body else None
    if in_class and isinstance(node, ast.ClassDef):
        node = node.body[-1]
    if isinstance(node, ast.FunctionDef):
        return _always_returns(node.body)
    return not isinstance(node, ast.ClassDef)


def _always_returns(body: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return)
        or (isinstance(node, ast.If) and all(map(_always_returns, (node.body, node.orelse))))
        for node in body
    )
