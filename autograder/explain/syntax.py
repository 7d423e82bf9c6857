"""A syntax error in a beginner's words, where the line itself shows what went wrong."""

import re

_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|#.*""")
_BY_LINE = {
    r"^[A-Z][a-z]* [a-z]+ [a-z]+": "Words that are not code go between quotes, or after a #.",
    r"=>|=<": "In a comparison, Python wants the = second.",
    r"<>": "Python has no <>. Its 'not equal' is written with a !.",
    r"\belse\s+if\b|\belseif\b|\belsif\b": "Python has one short word of its own for 'else if'.",
    r"^\s*else\b\s*[^\s:].*:\s*$": "An else takes no condition: it covers whatever is left.",
    r'[{,]\s*""\s*=[^=]': "In a dict, a colon stands between a key and its value.",
    r"(\+\+|--)\s*$": "Python has no ++ or --.",
    r"&&|\|\|": "Python writes 'and' and 'or' as words.",
    r"^\s*(if|elif|while)\b[^(]*[^=!<>]=[^=]": "One = gives a name a value. It does not compare.",
    r"^\s*(if|elif|else|for|while|def|class|try|except)\b[^:]*[\w)\]]\s*$": (
        "A line that opens a block has to end in a colon."
    ),
    r"\b\d+(\.\d+)?[a-df-zA-DF-Z]": "Unlike in maths, multiplying always needs its sign.",
}
_BY_MESSAGE = {
    r"U\+201[89CD]": "That is a curly quote from a word processor. Type a plain one.",
    r"U\+(00A0|200.|202F|2060|3000|FEFF)": (
        "That is an invisible character from pasted text. Type the line again, with its spaces."
    ),
    r"U\+(2212|201[34])": "That is not the keyboard's minus sign. Type - in its place.",
    r"U\+2400": "That stands for a null byte, a sign of a damaged file. Type the line again.",
    r"U\+": "That is a typeset sign, as in text copied from a page. Python has its own.",
    "tabs and spaces": "Indent every line with spaces only.",
    "unindent does not match|unexpected indent": "Line it up with the lines that it belongs with.",
    "expected an indented block": "Indent with spaces: four more inside each def, if or loop.",
    "outside function": "Indent with spaces, so that it is inside its function.",
    "never closed|does not match|unmatched": "Count the brackets: each one needs its partner.",
}


def syntax_advice(message: str, line: str) -> str:
    """Return advice on a syntax error, from Python's `message` or else from the line of code."""
    # Comments are dropped and quoted texts are emptied, so that the patterns see only code.
    bare = _QUOTED_OR_COMMENT.sub(lambda text: "" if text[0][0] == "#" else '""', line)
    for rules, text in ((_BY_MESSAGE, message), (_BY_LINE, bare)):
        for pattern, advice in rules.items():
            if re.search(pattern, text):
                return advice
    return "Look at this line and the one before it."
