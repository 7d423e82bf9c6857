"""Bytes to text, for students' code, rosters and staff spreadsheets."""

import math

from charset_normalizer import CharsetMatch, from_bytes

from autograder.model import NeedsAttention

# Latin-1 fills the five holes in Windows-1252, so a comment in any code page costs nothing.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]


def decoded(content: bytes) -> str:
    """Return the text without its byte order mark. Line endings stay as they are."""
    readings = from_bytes(
        content,
        steps=1,
        chunk_size=64,
        threshold=math.inf,  # Code and tables are messy by the standards of prose.
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,  # Editors save a file without looking at its `coding:` line.
    )
    text = str(max(readings, key=_plainness)).lstrip("\ufeff")
    if "\0" in text:
        raise NeedsAttention("It is not a text file. Save it again as plain text, in UTF-8.")
    return text


def _plainness(reading: CharsetMatch) -> tuple[float, bool]:
    """The share of ASCII. The library's own ranking is for prose, and takes code for Chinese."""
    text = str(reading)
    plain = len(text.encode("ascii", "ignore")) - text.count("\0")
    return plain / max(len(text), 1), "cp1252" in reading.could_be_from_charset
