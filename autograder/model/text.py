"""Makes text from students safe to print, and cuts it to length."""

import re
from collections.abc import Sequence

# Terminal controls, lone surrogates, and the marks that reverse the direction of what follows.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out every character that a terminal would obey or that UTF-8 cannot hold."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def clipped(text: str, length: int) -> str:
    return printable(text if len(text) <= length else text[: length - 3] + "...")


def some(names: Sequence[str], most: int = 8) -> str:
    """List the first few names, as in `ada, bob and 12 more`."""
    named = ", ".join(clipped(name, 80) for name in names[:most])
    return named if len(names) <= most else f"{named} and {len(names) - most:,} more"
