"""Edits of code that Python cannot read: a token put in, dropped or changed."""

import re
import warnings
from collections.abc import Iterator

from autograder.model.code import mention
from autograder.search.edits import Aspect, Code, Edit, Splice
from autograder.search.ranking import combined

_TOKEN = re.compile(r"""#.*|"[^"]*"|'[^']*'|else\s+if|\w+|\+\+|--|&&|\|\||[=<>!]=?[=<>]?|\S""")
_MEANT = {
    **{"=": ("==", ":"), "=>": (">=",), "=<": ("<=",), "<>": ("!=",), "===": ("==",)},
    **{"==": ("=",), "++": (" += 1",), "--": (" -= 1",), "&&": (" and ",), "||": (" or ",)},
    **{"!": (" not ",), "else if": ("elif",), "elseif": ("elif",), "elsif": ("elif",)},
    **{"else": ("elif",), "elif": ("else",), ";": (":", ","), ":": (",",), ".": (",",)},
    **{")": ("]", "}"), "]": (")", "}"), "}": (")", "]"), "(": ("[",), "[": ("(",)},
    **{"≥": (">=",), "≤": ("<=",), "≠": ("!=",), "×": ("*",), "·": ("*",), "−": ("-",)},
    **{"–": ("-",), "“": ('"',), "”": ('"',), "‘": ("'",), "’": ("'",), "\xa0": (" ",)},
    **{"of": ("in",), "then": (":",), "retrun": ("return",), "function": ("def",)},
}
_MISSING = (":", ")", "]", ",", "*", "(", "[", "}", '"', "'", "+", " in ", "=", '"""')
_LONGEST_LINE = 60
_MOST_PLACES = 8
_MOST_CANDIDATES = 1200


def repairs(text: str, first_line: int = 1) -> Iterator[Edit]:
    """Edits that make `text` valid, the likeliest first. One may be made in several places."""
    code = Code(text)
    if (error := _error(text)) is None:
        return
    for edit in sorted(_near(code, error[0], first_line))[:_MOST_CANDIDATES]:
        made = [edit]
        left = _error(code.spliced(edit.splices))
        # The same slip again, further on.
        while left and left > error and edit.pattern and len(made) < _MOST_PLACES:
            again = [
                later
                for later in sorted(_near(code, left[0], left[0]))
                if later.pattern == edit.pattern and later.splices > made[-1].splices
            ]
            tried = ((e, _error(code.spliced(combined([*made, e], 0).splices))) for e in again[:3])
            further = next(((e, place) for e, place in tried if not place or place > left), None)
            if further is None:
                break
            made.append(further[0])
            left = further[1]
        if left is None:
            yield edit if len(made) == 1 else combined(made, edit.rarity)


def _error(text: str) -> tuple[int, int] | None:
    """Find the first syntax error, as a line and a column that is counted back from its end."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "", "exec", dont_inherit=True)
    except SyntaxError as error:
        lines = text.split("\n")
        line = min(error.lineno or 1, len(lines))
        return line, (error.offset or 0) - len(lines[line - 1])
    except (ValueError, RecursionError, MemoryError):
        return 1, 0
    return None


def _near(code: Code, error: int, first_line: int) -> Iterator[Edit]:
    """Edit the line of the error and the one before it, since Python often notices a slip late."""
    written = [n for n in range(first_line, error + 1) if code.lines[n - 1].strip()[:1] not in "#"]
    for distance, line in enumerate(written[::-1][:2]):
        for edit in [*_margins(code, line), *_within(code, line)]:
            yield edit._replace(rarity=edit.rarity + 2 * distance)


def _margins(code: Code, line: int) -> Iterator[Edit]:
    """Indent a line as one nearby, or a level deeper: alone, or with the lines that follow it."""
    old, lines = code.margin(line), code.lines
    nearby = [
        code.margin(n) for n in range(line - 1, max(line - 30, 0), -1) if lines[n - 1].strip()
    ]
    margins = dict.fromkeys([*nearby[:1], *(m + "    " for m in nearby[:1]), *nearby, "    "])
    following = [line]
    for n in range(line + 1, min(len(lines), line + 12) + 1):
        if not (lines[n - 1].startswith(old) and lines[n - 1].strip()):
            break
        following.append(n)
    for rank, margin in enumerate(m for m in margins if m != old):
        for count in range(1, len(following) + 1):
            starts = map(code.offset, following[:count])
            splices = tuple(Splice(start, start + len(old), margin) for start in starts)
            told = "change its indentation"
            if count > 1:
                told += f", down to {mention(line + count - 1)}"
            yield Edit(1 + rank / 10 + count / 20, line, Aspect.INDENTATION, splices, account=told)


def _within(code: Code, line: int) -> Iterator[Edit]:
    found = _TOKEN.finditer(code.text, code.offset(line), code.offset(line + 1))
    tokens = [token for token in found if token[0][0] != "#"][:_LONGEST_LINE]
    for token in tokens:
        old = " ".join(token[0].split()) or token[0]
        aspect = Aspect.PUNCTUATION if old in "()[]{}:;,.“”‘’" else Aspect.OPERATOR
        aspect = Aspect.COMPARISON if old in ("=>", "=<", "<>", "===", "≥", "≤", "≠") else aspect
        for new in _MEANT.get(old, ()):
            yield Edit(1, line, aspect, (Splice(*token.span(), new),), f"{old} to {new}")
        yield Edit(
            4 if old.isalnum() else 3, line, aspect, (Splice(*token.span(), ""),), f"drop {old}"
        )
        for rank, new in enumerate(_MISSING):
            rarity = (0.5 if token is tokens[-1] else 2) + rank / 10
            aspect = Aspect.OPERATOR if new in ("*", "+", " in ", "=") else Aspect.PUNCTUATION
            yield Edit(rarity, line, aspect, (Splice(token.end(), token.end(), new),), f"add {new}")
