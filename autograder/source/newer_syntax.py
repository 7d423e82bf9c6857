"""Finds syntax that the student's Python reads, but the older one that marks their work cannot."""

import ast
import io
import sys
import tokenize
import warnings
from pathlib import Path

VERSION_FILE = "autograder/runner/marking_python.txt"
"""In a release, this file holds the version of the Python that built it, such as 3.11."""
_FIRST_WITH_NESTED_F_STRINGS = (3, 12)


def this_python() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def marking_python() -> str:
    """Return the version of Python that will mark the work, such as "3.11"."""
    file = Path(__file__).parents[2] / VERSION_FILE
    return file.read_text().strip() if file.exists() else this_python()


def too_new(code: str, python: str) -> tuple[int, str] | None:
    """Find the first line of `code` that version `python` cannot read, and the remedy."""
    major, minor = map(int, python.split("."))
    if (major, minor) >= sys.version_info[:2]:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code, feature_version=(major, minor))
    except SyntaxError as error:
        return error.lineno or 1, f"{error.msg}. Write it another way."
    # `feature_version` does not apply an older version's rules to f-strings, so we do.
    return _newer_f_string(code) if (major, minor) < _FIRST_WITH_NESTED_F_STRINGS else None


def _newer_f_string(code: str) -> tuple[int, str] | None:
    """Find an f-string that needs Python 3.12, such as one that reuses its own quotes."""
    quotes: list[str] = []
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        kind, text, line = tokenize.tok_name[token.type], token.string, token.start[0]
        # If this token is inside the braces of f-strings, these are the quotes of those f-strings.
        around = quotes[:-1] if kind in ("FSTRING_MIDDLE", "FSTRING_END") else quotes
        if any(quote in text for quote in around):
            return line, "Between an f-string's braces, use the other kind of quote: f\"{d['a']}\"."
        breaks_the_line = "\n" in text and any(len(quote) == 1 for quote in around)
        if around and ("\\" in text or kind == "COMMENT" or breaks_the_line):
            return line, "Move the backslash, comment or line break out of the f-string's braces."
        if kind == "FSTRING_START":
            quotes.append(text.lstrip("fFrR"))
        elif kind == "FSTRING_END":
            quotes.pop()
    return None
