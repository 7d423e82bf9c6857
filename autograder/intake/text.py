"""Turns bytes into text, for students' code, rosters and staff spreadsheets."""

import io
import tokenize

from autograder.model.errors import NeedsAttention

# Editors and spreadsheets save in these encodings. With fewer to choose from, a guess is better.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "mac_roman"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5"),
)
_WESTERN = "Windows-1252"


def encoding_of(content: bytes) -> str:
    """Guess the encoding of a file that does not declare one."""
    import chardet

    guesses = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content) + 1, include_encodings=_ENCODINGS
    )
    # A few accented letters fit several encodings almost equally, so favour Windows-1252.
    best = max(guesses, key=lambda g: g["confidence"] * (1.1 if g["encoding"] == _WESTERN else 1))
    return best["encoding"] or "utf-8"


def decoded(content: bytes) -> str:
    """Decode a file in its likeliest encoding, and raise `NeedsAttention` if it is not text."""
    text = guessed_text(content)
    if "\0" in text:
        raise NeedsAttention("It is not a text file. Save it again as plain text, in UTF-8.")
    return text


def guessed_text(content: bytes) -> str:
    return content.decode(encoding_of(content), "replace").lstrip("\ufeff")


def code_text(content: bytes) -> str:
    """Decode a student's code as Python would or, if Python cannot, by guessing its encoding."""
    text = python_text(content)
    return guessed_text(content) if text is None else text


def python_text(content: bytes) -> str | None:
    """Decode as Python does, by the `coding:` line or as UTF-8. Return None if Python cannot."""
    try:
        text = content.decode(tokenize.detect_encoding(io.BytesIO(content).readline)[0])
    except (SyntaxError, LookupError, ValueError):
        return None
    return None if "\0" in text else text.lstrip("\ufeff")
