"""Splits code, even with syntax errors, into logical lines: statements that may span lines.

Python's tokenizer stops at an unclosed bracket or string. This scanner goes on from the next line
that plainly starts something new.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

# Whitespace, and invisible characters left by pasting or a crash. \u2400 stands for a null byte.
_SPACE = r"(?:[^\S\n]|[\ufeff\u200b\u200c\u200d\u2060\x1a\u2400])*+"
_MARGIN = re.compile(f"^{_SPACE}")
# A line with one of these keywords cannot be inside brackets, so any open ones were never closed.
_NEVER_CONTINUES = re.compile(rf"{_SPACE}(?:async +)?(?:def|class|return|while)\b")
# A token is a comment, triple quotes, a string on one line, a bracket or the end of a line.
_TOKEN = re.compile(
    r"""\#[^\n]*|"{3}|'{3}|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|\\\n|[][(){}\n]""", re.DOTALL
)
# For each kind of triple quotes, this matches up to and including the closing quotes.
_REST_OF_STRING = {
    3 * quote: re.compile(rf"(?:[^\\{quote}]++|\\.|{quote}(?!{quote * 2}))*+{quote * 3}", re.DOTALL)
    for quote in "\"'"
}
# Inside a string, a line like this suggests that the string's closing quotes are missing.
_NEW_STATEMENT = re.compile(
    r"^(?:(?:[ \t]*+@.*\n){0,5}[ \t]*+(?:def|class) +\w+ *[(:]"
    r"|import +\w|from +\S+ +import\b|\w++ *+=|if +__name__)",
    re.MULTILINE,
)
# These match the text before and after quotes that open a string, as in `ANSWER = """Because`.
_BEFORE_AN_OPENING = re.compile(r"(?:(?:=|\bprint\() *[rf]?|:[ \t]*\n[ \t]+r?)\Z")
_AFTER_AN_OPENING = re.compile(r"\w| +[A-Z]")
_DISABLED_CODE = re.compile(r"\s*+(?:def|class) ")


@dataclass(frozen=True)
class Line:
    """A logical line: the physical lines in `range(first, stop)`, counted from 0."""

    first: int
    stop: int
    margin: str
    text: str
    """The line without its `margin`, which is the whitespace at its start."""
    blanks_before: int

    @property
    def indent(self) -> int:
        return len(self.margin.rpartition("\f")[2].expandtabs())


def logical_lines(text: str, not_python: re.Pattern[str] | None = None) -> list[Line]:
    """List the logical lines. In one that matches `not_python`, brackets and quotes are ignored."""
    text += "\n"
    starts = [*_Scanner(text, not_python).starts(), len(text)]
    found: list[Line] = []
    number = blanks = 0
    for start, end in pairwise(starts):
        whole = text[start : end - 1]
        rest, stop = _MARGIN.sub("", whole), number + whole.count("\n") + 1
        if not rest:
            blanks += 1
        elif not rest.startswith("#"):
            found.append(Line(number, stop, whole.removesuffix(rest), rest, blanks))
            blanks = 0
        number = stop
    return found


class _Scanner:
    """Follows brackets and strings through code, giving up on those that are never closed."""

    def __init__(self, text: str, not_python: re.Pattern[str] | None) -> None:
        self._text, self._not_python = text, not_python
        self._open_brackets: list[int] = []
        """The offsets of the brackets that are open."""
        self._closed_brackets: set[int] = set()
        self._string_ends = dict.fromkeys(_REST_OF_STRING, 0)
        """Where the latest string ended, for each kind of triple quotes. This saves a search."""

    def starts(self) -> list[int]:
        """Return the offsets of the logical lines. A bracket that never closes joins no lines."""
        text, position, continued = self._text, 0, False
        found: list[tuple[int, int | None]] = []
        while position < len(text):
            if _NEVER_CONTINUES.match(text, position):
                self._open_brackets.clear()
                continued = False
            if not continued:
                found.append((position, self._open_brackets[-1] if self._open_brackets else None))
            is_inside = continued or self._open_brackets
            match = self._not_python.match(text, position) if self._not_python else None
            if match and not is_inside:
                position = match.end() + 1
            else:
                position, continued = self._past_line(position)
        return [start for start, bracket in found if bracket not in self._closed_brackets]

    def _past_line(self, position: int) -> tuple[int, bool]:
        """Return where the next line starts, and whether a backslash joins it to this one."""
        while match := _TOKEN.search(self._text, position):
            token, position = match[0], match.end()
            if token in ("\n", "\\\n"):
                return position, token != "\n"
            if token in ("(", "[", "{"):
                self._open_brackets.append(position)
            elif token in (")", "]", "}") and self._open_brackets:
                self._closed_brackets.add(self._open_brackets.pop())
            elif token in _REST_OF_STRING:
                position, was_left_open = self._past_string(token, position)
                if was_left_open:
                    self._open_brackets.clear()
                    return position, False
        return len(self._text), False

    def _past_string(self, quotes: str, start: int) -> tuple[int, bool]:
        """Return where the code goes on after triple quotes, and whether they were left open."""
        text = self._text
        if self._string_ends[quotes] < start + len(quotes):
            match = _REST_OF_STRING[quotes].match(text, start)
            self._string_ends[quotes] = match.end() if match else len(text)
        end = self._string_ends[quotes]
        new_statement = _NEW_STATEMENT.search(text, start, end)
        if not new_statement:
            return end, False
        if end < len(text) and not self._end_is_really_an_opening(start, end, new_statement[0]):
            return end, False
        if disabled_until := self._end_of_disabled_code(quotes, start):
            return disabled_until, False
        return new_statement.start(), True

    def _end_is_really_an_opening(self, start: int, end: int, swallowed: str) -> bool:
        """Whether the quotes that end this string look meant to open another one."""
        text = self._text
        before_quotes = text[start - 4 : start - 3]
        in_docstring = before_quotes in (" ", "\t") and text[start].isalpha()
        return bool(
            _AFTER_AN_OPENING.match(text, end)
            or _BEFORE_AN_OPENING.search(text, max(start, end - 80), end - 3)
            or (in_docstring and swallowed.startswith(("def", "class")))
        )

    def _end_of_disabled_code(self, quotes: str, start: int) -> int:
        """If these quotes comment out a function and its docstring, return their end, or else 0."""
        text = self._text
        is_at_margin = text[start - 4 : start - 3] in ("", "\n")
        if is_at_margin and _DISABLED_CODE.match(text, start):
            end = text.find(f"\n{quotes}", start)
            if end > 0 and text.count(quotes, start, end) % 2 == 0:
                return end + 1 + len(quotes)
        return 0
