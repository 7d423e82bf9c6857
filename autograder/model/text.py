"""Helps to write messages: makes students' text safe to print, and joins names and counts."""

import re
from collections.abc import Sequence

from autograder.model.results import points

# These are terminal controls, lone surrogates, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out every character that a terminal would obey or that UTF-8 cannot hold."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def clipped(text: str, length: int) -> str:
    """Make the text printable, and cut it to this length, ending with `...` if it was longer."""
    return printable(text if len(text) <= length else text[: length - 3] + "...")


def first_few(names: Sequence[str], most: int = 8) -> str:
    """List the first few names, as in `ada, bob and 12 more`."""
    named = ", ".join(clipped(name, 300) for name in names[:most])
    return named if len(names) <= most else f"{named} and {len(names) - most:,} more"


def listed(names: Sequence[str]) -> str:
    """List every name, as in `a, b and c`."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def counted(number: float, noun: str) -> str:
    """Write a number with its noun, as in `1 point` or `2.5 points`."""
    return f"1 {noun}" if number == 1 else f"{points(number)} {noun}s"
