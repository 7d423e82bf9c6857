"""Edits that repair a syntax error: they add, drop or change a token, or change an indent."""

import re
import warnings

from autograder.model.code import mention
from autograder.search.edits import Aspect, Code, Edit, Edits, Splice, combined

# Python's own tokenizer stops at the first error, and knows no `=>`, `++` or `else if`.
_TOKEN = re.compile(r"""#.*|"[^"]*"|'[^']*'|else\s+if|\w+|\+\+|--|&&|\|\||[=<>!]=?[=<>]?|\S""")
# What may have been meant in place of each token.
_MEANT = {
    "=": ["==", ":"],
    "==": ["="],
    "else": ["elif"],
    "elif": ["else"],
    ";": [":", ","],
    ":": [","],
    ".": [","],
    "(": ["["],
    "[": ["("],
    ")": ["]", "}"],
    "]": [")", "}"],
    "}": [")", "]"],
}
# Python's spelling of what other languages, word processors and typing mistakes produce.
_SPELLINGS = {
    ">=": ["=>", "≥"],
    "<=": ["=<", "≤"],
    "!=": ["<>", "≠"],
    "==": ["==="],
    " += 1": ["++"],
    " -= 1": ["--"],
    " and ": ["&&"],
    " or ": ["||"],
    " not ": ["!"],
    "*": ["×", "·"],
    "-": ["−", "–"],
    '"': ["“", "”"],
    "'": ["‘", "’"],
    ":": ["then"],
    "elif": ["else if", "elseif", "elsif"],
    "in": ["of"],
    "def": ["function"],
    "return": ["retrun"],
}
_MEANT |= {wrong: [right] for right, wrongs in _SPELLINGS.items() for wrong in wrongs}
# What may be missing after a token, the likeliest first.
_MISSING = (":", ")", "]", ",", "*", "(", "[", "}", '"', "'", "+", " in ", "=", '"""')
_PUNCTUATION = re.compile(r"""[][(){}:;,.“”‘’"']+""")
_MOST_TOKENS = 60
_MOST_PLACES = 8


def repairs(text: str, first_line: int = 1) -> Edits:
    """Yield the edits that make `text` valid, the likeliest first. None is above `first_line`."""
    code = Code(text)
    if error := _first_error(text):
        error_line, _ = error
        for edit in _edits_near(code, error_line, first_line):
            if repair := _until_valid(code, edit, error):
                yield repair


def _until_valid(code: Code, edit: Edit, error: tuple[int, int]) -> Edit | None:
    """Make an edit, and then the same one at each later error. Returns None if an error stays."""
    for _ in range(_MOST_PLACES):
        later_error = _first_error(code.spliced(edit.splices))
        if later_error is None:
            return edit
        if later_error <= error or not edit.pattern:
            return None
        error = later_error
        line, _ = error
        same = [other for other in _edits_near(code, line, line) if other.pattern == edit.pattern]
        further_on = [other for other in same if other.splices[0] > edit.splices[-1]]
        for other in further_on[:3]:
            both = combined([edit, other], edit.rarity)
            next_error = _first_error(code.spliced(both.splices))
            if next_error is None or next_error > error:
                edit = both._replace(pattern=edit.pattern)
                break
    return None


def _first_error(text: str) -> tuple[int, int] | None:
    """Return the line and column of the first syntax error, if there is one.

    The column is counted back from the line's end, so an edit further left does not move it.
    """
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


def _edits_near(code: Code, error_line: int, first_line: int) -> list[Edit]:
    """Edit the line of the error and the one before it, since Python often notices a slip late."""
    lines = range(first_line, error_line + 1)
    with_code = [line for line in lines if code.lines[line - 1].partition("#")[0].strip()]
    edits = []
    for distance, line in enumerate(reversed(with_code[-2:])):
        for edit in [*_other_indents(code, line), *_other_tokens(code, line)]:
            edits.append(edit._replace(rarity=edit.rarity + 2 * distance))
    return sorted(edits)


def _other_indents(code: Code, line: int) -> Edits:
    """Try other indents for a line, both alone and together with the lines that follow it."""
    old, lines = code.indentation(line), code.lines
    above = [
        code.indentation(n) for n in range(line - 1, max(line - 30, 0), -1) if lines[n - 1].strip()
    ]
    nearest = above[0] if above else ""
    likeliest_first = dict.fromkeys([nearest, f"{nearest}    ", *above, "    "])
    indents = [indent for indent in likeliest_first if indent != old]
    starts = []
    for last in range(line, min(len(lines), line + 12) + 1):
        if not (lines[last - 1].startswith(old) and lines[last - 1].strip()):
            break
        starts.append(code.offset(last))
        description = "change its indentation" + (
            f", down to {mention(last)}" if last > line else ""
        )
        for rank, indent in enumerate(indents):
            splices = tuple(Splice(start, start + len(old), indent) for start in starts)
            rarity = 1 + rank / 10 + len(starts) / 20
            yield Edit(rarity, line, Aspect.INDENTATION, splices, description=description)


def _other_tokens(code: Code, line: int) -> Edits:
    """Change or drop each token of a line, or put another in after it."""
    found = _TOKEN.finditer(code.text, code.offset(line), code.offset(line + 1))
    tokens = [token for token in found if not token[0].startswith("#")][:_MOST_TOKENS]
    for token in tokens:
        old = " ".join(token[0].split())
        start, end = token.span()
        for new in _MEANT.get(old, ()):
            yield Edit(1, line, _aspect_of(old), (Splice(start, end, new),), f"{old} to {new}")
        rarity = 4.0 if old.isalnum() else 3.0
        yield Edit(rarity, line, _aspect_of(old), (Splice(start, end, ""),), f"drop {old}")
        for rank, new in enumerate(_MISSING):
            rarity = (0.5 if token is tokens[-1] else 2) + rank / 10
            yield Edit(rarity, line, _aspect_of(new), (Splice(end, end, new),), f"add {new}")


def _aspect_of(token: str) -> Aspect:
    return Aspect.PUNCTUATION if _PUNCTUATION.fullmatch(token) else Aspect.OPERATOR
