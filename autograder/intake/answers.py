"""Finds written answers: in their top-level string or notebook cell, and next to it."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile

from autograder.course import Materials
from autograder.course.folder import HANDOUT_FILE
from autograder.intake.limits import ANSWER_CHARACTERS
from autograder.intake.syntax_errors import ValidCode
from autograder.model.assignment import Question
from autograder.source.notebook import Cell, Role, as_source, name_for, pictures_to_show

_NOT_THEIR_WORDS = re.compile(
    r"YOUR ANSWER HERE|### (?:BEGIN|END) SOLUTION|\*Double-click the next cell.*?\*"
    r"|^[ \t]*+(?:# YOUR CODE HERE|raise NotImplementedError(?:\(\))?)[ \t]*+$",
    re.MULTILINE,
)
_OUR_CELL = re.compile(r"text_\d+|plots|explore")
_DEFINING = re.compile(r"^(?:def|class|import) ", re.MULTILINE)
_TRIPLE_QUOTES = re.compile("[\"“”]{3}|['‘’]{3}")
_TARGET = re.compile(r"\A\s*+\w++\s*+(?::\s*str\s*)?\+?=")
_ASSIGNMENTS_READ = 20
_EATEN_BACKSLASH = re.compile("[\a\b\t\v\f\r]")


def answers_in(
    question: Question, materials: Materials, cells: Sequence[Cell], text: str, valid: ValidCode
) -> Iterator[str]:
    """Yield each answer that was found, and an empty one for each place that is still blank."""
    found = list(_in_cells(question, materials, cells))
    if not materials.assignment.notebook:
        found += _in_code(question, materials, text, valid)
    for answer in found:
        words = _their_words(kept := answer[:ANSWER_CHARACTERS])
        yield words if kept == answer else f"{words} [The rest is in the handed-in file.]"


def _their_words(answer: str) -> str:
    """Remove the placeholders that the answer came with."""
    return textwrap.dedent(_NOT_THEIR_WORDS.sub("", answer)).strip()


def _spelt(text: str) -> str:
    """Keep only the words, so that texts can be compared whatever their layout."""
    return " ".join(re.findall(r"\w+", text))


def pictures_in(materials: Materials, cells: Sequence[Cell]) -> dict[str, tuple[str, ...]]:
    """Collect the plots and pasted pictures that a notebook has saved in each written answer."""
    found = {}
    for question in materials.assignment.questions:
        saved = (
            each for cell in _answer_cells(question, materials, cells) for each in cell.pictures
        )
        if pictures := pictures_to_show(saved):
            found[question.name] = pictures
    return found


def _in_cells(question: Question, materials: Materials, cells: Sequence[Cell]) -> Iterator[str]:
    given = materials.source_notebook.released if materials.assignment.notebook else {}
    for cell in _answer_cells(question, materials, cells):
        is_untouched = cell.source.split() == given.get(cell.grade_id, "").split()
        yield "" if is_untouched else cell.source
    for cell in cells:
        # The notebooks that we generate give the question a cell of its own.
        if cell.source.startswith(question.prompt) and "Double-click" in cell.source:
            yield from filter(_their_words, [cell.source.removeprefix(question.prompt)])


def _answer_cells(
    question: Question, materials: Materials, cells: Sequence[Cell]
) -> Iterator[Cell]:
    """Find the cell that is meant for the answer, and the cells that the student put beside it."""
    if not cells:
        return
    labels = {name_for(question.cell or question.name), f"answer_{question.name}"}
    prompt = _spelt(question.prompt)
    handout = _spelt(materials.public[HANDOUT_FILE].decode(errors="replace"))

    def is_added(cell: Cell) -> bool:
        """Whether the student made this cell, as far as anything tells."""
        if cell.role is not Role.PLAIN or any(map(_OUR_CELL.fullmatch, cell.labels)):
            return False
        if cell.is_code:
            return "autograder.student" not in cell.source
        is_heading = re.fullmatch("#+ .*", cell.source)
        words = _spelt(cell.source)
        is_in_handout = bool(words) and f" {words[:80]}" in f" {handout}"
        return not (is_heading or prompt in words or is_in_handout)

    places = [i for i, cell in enumerate(cells) if labels & cell.labels]
    asked = [
        i for i, cell in enumerate(cells) if not cell.is_code and prompt in _spelt(cell.source)
    ]
    for index in places or asked[-1:]:
        cell = cells[index]
        if cell.role is Role.TEST:
            # A test that has to be judged by hand is about the nearest answer above it.
            yield from [above for above in cells[:index] if above.role is Role.ANSWER][-1:]
            continue
        theirs = []
        if places and cell.role is not Role.TASK:
            above = takewhile(lambda c: not c.is_code and is_added(c), reversed(cells[:index]))
            theirs = [*reversed(list(above)), cell]
        below = list(takewhile(is_added, cells[index + 1 :]))
        if not (cell.is_code and question.code) and cell.role is not Role.TASK:
            # Code below a written answer is a demo, unless it is all that there is.
            prose = list(takewhile(lambda c: not c.is_code, below))
            written = any(_their_words(c.source[:ANSWER_CHARACTERS]) for c in (*theirs, *prose))
            below = prose if written else list(takewhile(_defines_nothing, below))
        yield from (*theirs, *below)


def _defines_nothing(cell: Cell) -> bool:
    return not (cell.is_code and _DEFINING.search(cell.source))


def _in_code(
    question: Question, materials: Materials, text: str, valid: ValidCode
) -> Iterator[str]:
    lines = text.split("\n")
    values = [value for node in valid.tree.body if (value := _assigned(node, question.variable))]
    for value in values[-_ASSIGNMENTS_READ:]:
        own = range(value.lineno - 1, value.end_lineno or value.lineno)
        answer = _written_in(value, "\n".join(lines[own.start : own.stop]))
        if answer is not None:
            yield answer
        blank = not _their_words((answer or "")[:ANSWER_CHARACTERS])
        yield from _beside(own, lines, valid, materials, with_comments=blank)
    # A slip in the quotes must not lose the answer.
    assignment = rf"\s*{re.escape(question.variable)}\s*(?::\s*str\s*)?="
    starts = [f.span.start for f in valid.faults if re.match(assignment, lines[f.span.start])]
    for start in starts[-1:]:
        definitions = (node.lineno - 1 for node in valid.tree.body if hasattr(node, "name"))
        stop = next((line for line in definitions if line > start), len(lines))
        yield _as_typed("\n".join(lines[start:stop]))


def _written_in(value: ast.expr, statement: str) -> str | None:
    if not isinstance(value, ast.Constant):
        return _as_typed(statement)
    if not isinstance(value.value, str):
        return None if value.value in (None, ...) else _as_typed(statement)
    # In an ordinary string, \theta starts with a tab and \neq with a new line.
    has_latex = "\\" in statement and len(_TRIPLE_QUOTES.findall(statement)) == 2
    altered = has_latex or _EATEN_BACKSLASH.search(value.value)
    return _as_typed(statement) if altered else as_source(value.value)


def _beside(
    own: range, lines: Sequence[str], valid: ValidCode, materials: Materials, with_comments: bool
) -> Iterator[str]:
    """Words just above or below the string's statement, up to the nearest real code."""
    code = [node for node in valid.tree.body if not _may_be_prose(node)]
    start = max((n.end_lineno or 0 for n in code if (n.end_lineno or 0) <= own.start), default=0)
    stop = min((n.lineno - 1 for n in code if n.lineno > own.stop), default=len(lines))
    given = _comments_of(materials.reference)
    variables = tuple(question.variable for question in materials.assignment.questions)
    # Above the string, only what comes after the question is about it.
    start = max(
        (n + 1 for n in range(start, own.start) if lines[n].strip() in given), default=own.start
    )
    closing = _TRIPLE_QUOTES.split(lines[own.stop - 1])[-1].strip()
    below = takewhile(lambda line: not line.startswith(variables), lines[own.stop : stop])
    around = [*lines[start : own.start], *([closing] if closing[:1] == "#" else []), *below]
    kept = [
        line
        for line in around
        if line.strip() not in given and (with_comments or line.lstrip()[:1] != "#")
    ]
    if words := _TRIPLE_QUOTES.sub("", "\n".join(kept)).strip():
        yield words


@lru_cache(maxsize=1)
def _comments_of(reference: str) -> frozenset[str]:
    return frozenset(line.strip() for line in reference.split("\n") if line.lstrip()[:1] == "#")


def _may_be_prose(node: ast.stmt) -> bool:
    """Python takes `"Because..."` and `w1 + b >= 0` for statements, though they do nothing."""
    return isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call)


def _assigned(node: ast.stmt, variable: str) -> ast.expr | None:
    if not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return None
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    return node.value if getattr(target, "id", "") == variable else None


def _as_typed(statement: str) -> str:
    """Take the text between the quotes of an assignment, without having Python read it."""
    value = _TARGET.sub("", statement)
    if len(pieces := _TRIPLE_QUOTES.split(value)) > 1:
        return max(pieces[:2], key=lambda piece: len(piece.strip()))
    return value.strip().partition("\n\n")[0].strip("\"'“”‘’")
