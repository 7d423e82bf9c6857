"""Where the reference's solution marks stand."""

import re
from dataclasses import dataclass

MARK = re.compile(r"\s*#+ *(BEGIN|END) SOLUTION[ #]*\s*")


@dataclass(frozen=True)
class Region:
    """The line numbers, from 1, of an opening mark and its closing mark."""

    begin: int
    end: int


def regions(source: str) -> list[Region]:
    """The marked regions. `authoring.marks` reports marks that do not pair up."""
    marks = [n for n, line in enumerate(source.split("\n"), 1) if MARK.fullmatch(line)]
    return [Region(*pair) for pair in zip(marks[::2], marks[1::2], strict=False)]
