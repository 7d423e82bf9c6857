"""Turns a notebook's code cell into plain Python, line for line, as IPython would read it."""

import re

from autograder.source.lines import logical_lines
from autograder.source.statements import FUTURE_IN_A_CELL

_CELL_MAGIC = re.compile(r"(?:[ \t]*+(?:#.*)?\n)*+[ \t]*+%%(\w+)(.*)")
_RUNS_ITS_BODY = {"time", "timeit", "capture", "prun", "memit", "debug", "python", "python3"}
_WRITES_ITS_BODY = {"writefile", "file"}
_PYTHON_FILE = re.compile(r"\.py['\"]?(?:\s|$)", re.IGNORECASE)
_TARGETS = r"(?:[\w., \t]++=[ \t]*+)?"
_LINE_MAGIC = re.compile(
    rf"[ \t]*+(?:{_TARGETS}[%!]|\?|[\w.*]++\?\??[ \t]*+$|(?:pip3?|conda) +(?:un)?install\b)"
    r"(?:\\\n|.)*+",
    re.MULTILINE,
)
_MAGIC_PARTS = re.compile(rf"({_TARGETS})(?:%(\w+)|!)(.*)", re.DOTALL)
_TIMED = re.compile(rf"({_TARGETS})%time[ \t]+")
_PROMPT = re.compile(r"^(?:>>>|\.\.\.)(?: |$)", re.MULTILINE)
_FUTURE = re.compile(r"^from __future__ import [\w, ]+", re.MULTILINE)


def as_python(cell: str, keep_magics: bool = False) -> str:
    """Return the cell as Python, in which a magic or a shell line does nothing.

    With `keep_magics` each becomes the call of `get_ipython()` that IPython makes of it.
    """
    if magic := _CELL_MAGIC.match(cell):
        name, arguments, body = magic[1], magic[2].strip(), cell[magic.end() :]
        above = "\n" * magic[0].count("\n")
        has_effect = name in _WRITES_ITS_BODY or (name == "capture" and arguments)
        if keep_magics and has_effect:
            call = f"get_ipython().run_cell_magic({name!r}, {arguments!r}, {body[1:]!r})"
            return above + call + "\n" * body.count("\n")
        writes_code = name in _WRITES_ITS_BODY and _PYTHON_FILE.search(arguments)
        if not (name in _RUNS_ITS_BODY or writes_code):
            return "\n" * cell.count("\n")
        cell = above + body
    if cell.lstrip().startswith(">>>"):
        cell = _PROMPT.sub("", cell)
    # Any cell may begin with this import, but a file of joined cells may have it only at the top.
    cell = _FUTURE.sub(_in_place_of_future, _dedent(cell))
    lines = cell.split("\n")
    for line in logical_lines(cell, opaque=_LINE_MAGIC):
        if _LINE_MAGIC.match(line.text):
            statement = _in_place_of(line.text, keep_magics).split("\n")
            padding = [""] * (line.stop - line.first - len(statement))
            lines[line.first : line.stop] = [line.margin + statement[0], *statement[1:], *padding]
    return "\n".join(lines)


def _in_place_of_future(found: re.Match[str]) -> str:
    return FUTURE_IN_A_CELL if "annotations" in found[0] else "pass"


def _dedent(cell: str) -> str:
    """Remove the margin of a cell that is indented as a whole, which IPython forgives."""
    lines = cell.split("\n")
    first = next((line for line in lines if line.strip()), "")
    margin = first.removesuffix(first.lstrip(" \t"))
    code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    if first.lstrip().startswith("#") and not all(line.startswith(margin) for line in code):
        return cell
    return "\n".join(line.removeprefix(margin) for line in lines)


def _in_place_of(magic: str, keep_magics: bool) -> str:
    """Return the Python statement that replaces a line such as `%time f()` or `!ls`."""
    if timed := _TIMED.match(magic):
        return timed[1] + magic[timed.end() :]
    if magic.startswith("%pylab"):
        return "from pylab import *"
    parts = _MAGIC_PARTS.match(magic)
    if not (keep_magics and parts):
        return "pass"
    targets, name, arguments = parts[1], parts[2], parts[3].replace("\\\n", " ").strip()
    if name:
        return f"{targets}get_ipython().run_line_magic({name!r}, {arguments!r})"
    return f"{targets}get_ipython().{'getoutput' if targets else 'system'}({arguments!r})"
