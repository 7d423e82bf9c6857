"""A student's code as numbered lines of HTML, within a fixed size."""

import html
import keyword
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain

from markupsafe import Markup

from autograder.model.code import CellStart, cell_and_line
from autograder.model.text import clipped, printable

MAX_BYTES = 56_000
_BYTES_PER_LINE = 8
_MAX_LINE = 300
_CONTEXT_LINES = 12
# Pygments would take longer than both of a student's pages together. The groups are CSS classes.
# The lookahead only spares trying each group at every character.
_TOKEN = re.compile(
    r"""(?=[#"'FNTa-y])(?:(?P<c>#.*)"""
    r"""|(?P<s>(?P<long>"{3}|'{3})(?s:[^\\"']++|\\.|.)*?(?:(?P=long)|\Z)"""
    r"""|(?P<short>["'])(?:\\.|.)*?(?:(?P=short)|$))"""
    rf"|\b(?P<k>{'|'.join(keyword.kwlist)})\b)",
    re.M,
)


def listing(text: str, marks: Mapping[int, str], cells: Sequence[CellStart] = ()) -> Markup:
    """Return the items of a list, with each of `marks` written under the line that it numbers.

    An empty mark only highlights its line. A notebook's lines are numbered cell by cell.
    Of a file that is too long, the marked lines and their neighbours come first, then its start.
    """
    text = text.replace("\r\n", "\n").rstrip("\n")
    total = text.count("\n") + 1
    lines = _coloured(text) or _excerpt(text.split("\n"), marks)
    starts = {cell.first_line: cell.number for cell in cells}
    items, previous = [], 0
    for number, code in sorted(lines.items()):
        opening = "<li"
        if skipped := number > previous + 1:
            items.append(_gap(previous + 1, number - 1))
        if skipped or number in starts:
            cell, line = cell_and_line(cells, number) or (None, number)
            opening += f' style="counter-set:line {line}"'
            if cell:
                items.append(f'<li class="cell">Cell {cell}</li>')
        if mark := marks.get(number):
            opening += f' id="line-{number}" class="marked"'
            code = f"<mark>{code}</mark><strong>{html.escape(printable(mark))}</strong>"
        elif number in marks:
            opening += ' class="marked"'
        items.append(f"{opening}>{code}</li>")
        previous = number
    if previous < total:
        items.append(_gap(previous + 1, total))
    return Markup("".join(items))


@lru_cache(maxsize=1)  # The staff's page asks straight after the student's.
def _coloured(text: str) -> dict[int, str]:
    """Return every line by number, or none if they would not fit."""
    if len(text) > MAX_BYTES:
        return {}
    escaped = html.escape(printable(text), quote=False)
    coloured = _TOKEN.sub(lambda token: _spans(token[0], token.lastgroup), escaped)
    if len(coloured.encode()) + _BYTES_PER_LINE * text.count("\n") > MAX_BYTES:
        return {}
    return dict(enumerate(coloured.split("\n"), 1))


@lru_cache(maxsize=256)  # Most are keywords, or the stub's own comments and docstrings.
def _spans(token: str, kind: str) -> str:
    return "\n".join(part and f'<span class="{kind}">{part}</span>' for part in token.split("\n"))


def _excerpt(lines: list[str], marked: Collection[int]) -> dict[int, str]:
    chosen: dict[int, str] = {}
    room = MAX_BYTES
    for number in chain(_around(marked), range(1, len(lines) + 1)):
        if 1 <= number <= len(lines) and number not in chosen:
            code = html.escape(clipped(lines[number - 1], _MAX_LINE), quote=False)
            room -= len(code.encode()) + _BYTES_PER_LINE
            if room < 0:
                break
            chosen[number] = code
    return chosen


def _around(marked: Collection[int]) -> Iterator[int]:
    for distance in range(_CONTEXT_LINES + 1):
        for number in marked:
            yield from (number + distance, number - distance)


def _gap(first: int, last: int) -> str:
    return f'<li class="gap">Lines {first} to {last} are not shown: the file is very long.</li>'
