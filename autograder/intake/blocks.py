"""Groups logical lines into statements by their layout alone, so that it works on broken code."""

import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from autograder.source.lines import Line

# Forgiving of a misspelt keyword, so that the error lands on the function that was meant.
_DEFINITION = re.compile(
    r"(?:async\s+)?(?i:de?f+|define|function|class)\s+(\w+)|(\w+)\s*=\s*lambda\b"
)
_OPENS = re.compile(r"(?:if|for|while|try|with|async|match)\b|.*?:[ \t]*+(?:#|\Z)", re.DOTALL)
_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")


@dataclass
class Block:
    """One statement, with its decorators and its body."""

    head: Line
    decorators: list[Line] = field(default_factory=list)
    body: list[Line] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.name = defined_by(self.head)
        self.opens = bool(self.name or _OPENS.match(self.head.text))

    @property
    def lines(self) -> list[Line]:
        return [*self.decorators, self.head, *self.body]

    @property
    def span(self) -> range:
        return range((self.decorators or [self.head])[0].first, (self.body or [self.head])[-1].stop)

    @property
    def is_class(self) -> bool:
        return bool(self.name) and self.head.text.lower().split(maxsplit=1)[0] == "class"


def defined_by(line: Line) -> str:
    """The function or class that this line sets out to define, if any."""
    match = _DEFINITION.match(line.text)
    name = (match[1] or match[2]) if match else ""
    return name if name.isidentifier() and not keyword.iskeyword(name) else ""


def blocks(lines: Sequence[Line], indent: int) -> list[Block]:
    """The statements that stand, or were meant to stand, at `indent`."""
    found: list[Block] = []
    for line in lines:
        if found and _is_decorator(found[-1].head) and not found[-1].body and _is_heading(line):
            last = found.pop()
            last.decorators.append(last.head)
            found.append(Block(line, last.decorators))
        elif found and _continues(found[-1], line, indent):
            found[-1].body.append(line)
        else:
            found.append(Block(line))
    return found


def _is_decorator(line: Line) -> bool:
    return line.text.startswith("@")


def _is_heading(line: Line) -> bool:
    return _is_decorator(line) or bool(defined_by(line))


def _continues(block: Block, line: Line, indent: int) -> bool:
    if line.text.startswith((")", "]", "}")) and not line.blanks_before:
        return True
    if line.indent <= indent:
        return block.opens and not block.name and bool(_CLAUSE.match(line.text))
    if not block.opens:
        return block.head.indent > indent and not _is_heading(line)
    left_of_body = not block.is_class and bool(block.body) and line.indent < block.body[0].indent
    if _is_heading(line):
        return line.indent > block.head.indent and not left_of_body
    return not (block.name and left_of_body and line.blanks_before)
