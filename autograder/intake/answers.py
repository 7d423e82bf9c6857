"""Finds each written answer in its string or notebook cell, and in the lines or cells nearby."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import takewhile

from autograder.course import Materials
from autograder.course.folder import HANDOUT_FILE
from autograder.intake.checkpoints import words_of
from autograder.intake.limits import ANSWER_CHARACTERS
from autograder.intake.parsed_file import ParsedFile
from autograder.model.assignment import Question
from autograder.source.notebook import Cell, Role, as_source, name_for, pictures_to_show
from autograder.source.statements import DEFINITIONS

# This matches the text that the stub has where the student is to write an answer.
_PLACEHOLDER = re.compile(
    r"YOUR ANSWER HERE|### (?:BEGIN|END) SOLUTION|\*Double-click the next cell.*?\*"
    r"|^[ \t]*+(?:# YOUR CODE HERE|raise NotImplementedError(?:\(\))?)[ \t]*+$",
    re.MULTILINE,
)
_GENERATED_CELL_ID = re.compile(r"text_\d+|plots|explore")
_DEFINITION = re.compile(r"^(?:def|class|import) ", re.MULTILINE)
_TRIPLE_QUOTES = re.compile("[\"“”]{3}|['‘’]{3}")
_ASSIGNMENT = re.compile(r"\A\s*+(\w++)\s*+(?::\s*str\s*)?\+?=")
_MAX_ASSIGNMENTS_READ = 20
# In a plain string, LaTeX's \alpha, \beta, \theta and so on begin with these control characters.
_CONTROL_CHARACTER = re.compile("[\a\b\t\v\f\r]")


def written_answers(files: Sequence[ParsedFile], materials: Materials) -> dict[str, str]:
    """Return the answers by question. A blank one is "". A deleted cell or variable gives no entry.

    A person marks the answers, so if the files answer a question differently, all are kept.
    """
    answers = {}
    for question in materials.assignment.questions:
        by_words: dict[str, str] = {}
        for file in files:
            found = list(_answers_in_cells(question, file, materials))
            if not materials.assignment.notebook:
                found += _answers_in_code(question, file, materials)
            for answer in map(_without_placeholders, found):
                by_words.setdefault(" ".join(answer.split()), answer)
        if by_words:
            answers[question.name] = "\n\n".join(filter(None, by_words.values()))
    return answers


def pictures_in(cells: Sequence[Cell], materials: Materials) -> dict[str, tuple[str, ...]]:
    """Collect the plots and pasted pictures that a notebook has saved in each written answer."""
    found = {}
    for question in materials.assignment.questions:
        answer = _answer_cells(question, cells, materials)
        if pictures := pictures_to_show(picture for cell in answer for picture in cell.pictures):
            found[question.name] = pictures
    return found


def _without_placeholders(answer: str) -> str:
    """Remove placeholders such as YOUR ANSWER HERE, and cut an answer that is too long."""
    words = textwrap.dedent(_PLACEHOLDER.sub("", answer[:ANSWER_CHARACTERS])).strip()
    is_cut = len(answer) > ANSWER_CHARACTERS
    return f"{words} [The rest is in the handed-in file.]" if is_cut else words


def _answers_in_cells(question: Question, file: ParsedFile, materials: Materials) -> Iterator[str]:
    given = materials.source_notebook.released if materials.assignment.notebook else {}
    for cell in _answer_cells(question, file.cells, materials):
        is_untouched = cell.source.split() == given.get(cell.grade_id, "").split()
        yield "" if is_untouched else cell.source
    for cell in file.cells:
        # In the notebooks that we generate, a student may also type into the question's own cell.
        if cell.source.startswith(question.prompt) and "Double-click" in cell.source:
            typed = cell.source.removeprefix(question.prompt)
            if _without_placeholders(typed):
                yield typed


def _answer_cells(question: Question, cells: Sequence[Cell], materials: Materials) -> list[Cell]:
    """Find the cell that is meant for the answer, and the cells that the student put beside it."""
    if not cells:
        return []
    labels = {name_for(question.cell or question.name), f"answer_{question.name}"}
    prompt = words_of(question.prompt)
    handout = words_of(materials.public[HANDOUT_FILE].decode(errors="replace"))

    def is_added(cell: Cell) -> bool:
        """Whether the student seems to have added this cell. A bare heading does not count."""
        if cell.role is not Role.PLAIN or any(map(_GENERATED_CELL_ID.fullmatch, cell.labels)):
            return False
        if cell.is_code:
            return "autograder.student" not in cell.source
        words = words_of(cell.source)
        is_in_handout = bool(words) and f" {words[:80]}" in f" {handout}"
        return not (re.fullmatch("#+ .*", cell.source) or prompt in words or is_in_handout)

    labelled = [index for index, cell in enumerate(cells) if labels & cell.labels]
    asking = [i for i, c in enumerate(cells) if not c.is_code and prompt in words_of(c.source)]
    found: list[Cell] = []
    # If no cell has the question's id, the answer is below the last cell that asks the question.
    for index in labelled or asking[-1:]:
        cell, above = cells[index], cells[:index]
        if cell.role is Role.TEST:
            # This is a hand-marked test cell, so use the nearest answer cell above it.
            found += [other for other in above if other.role is Role.ANSWER][-1:]
            continue
        answer = []
        if labelled and cell.role is not Role.TASK:
            added_above = takewhile(lambda c: not c.is_code and is_added(c), reversed(above))
            answer = [*reversed(list(added_above)), cell]
        below = list(takewhile(is_added, cells[index + 1 :]))
        may_be_code = cell.role is Role.TASK or (cell.is_code and question.code)
        found += answer + (below if may_be_code else _without_demos(below, answer))
    return found


def _without_demos(below: Sequence[Cell], answer: Sequence[Cell]) -> list[Cell]:
    """If the answer has prose, stop at the first code cell. If not, at a def, class or import."""
    prose = list(takewhile(lambda cell: not cell.is_code, below))
    if any(_without_placeholders(cell.source) for cell in (*answer, *prose)):
        return prose
    return list(takewhile(lambda c: not (c.is_code and _DEFINITION.search(c.source)), below))


def _answers_in_code(question: Question, file: ParsedFile, materials: Materials) -> Iterator[str]:
    """Yield the text of each assignment such as `WHY_XOR = "..."`, and the words around it."""
    lines, statements = file.joined.text.split("\n"), file.valid.tree.body

    def sets_answer(index: int) -> bool:
        assignment = _ASSIGNMENT.match(lines[index])
        return assignment is not None and assignment[1] == question.variable

    nodes = [node for node in statements if sets_answer(node.lineno - 1)]
    for node in nodes[-_MAX_ASSIGNMENTS_READ:]:
        span = range(node.lineno - 1, node.end_lineno or node.lineno)
        answer = _assigned_text(node, "\n".join(lines[span.start : span.stop]))
        if answer is not None:
            yield answer
        beside = _lines_beside(span, lines, statements, materials)
        # Nearby comments count as the answer only if the string is blank.
        if _without_placeholders(answer or ""):
            beside = [line for line in beside if not line.lstrip().startswith("#")]
        if words := _TRIPLE_QUOTES.sub("", "\n".join(beside)).strip():
            yield words
    # If the string has a syntax error, look for the answer as far as the next function or class.
    broken = [fault.span.start for fault in file.valid.faults if sets_answer(fault.span.start)]
    if broken:
        start = broken[-1]
        definitions = (node.lineno - 1 for node in statements if isinstance(node, DEFINITIONS))
        stop = next((index for index in definitions if index > start), len(lines))
        yield _between_quotes("\n".join(lines[start:stop]))


def _assigned_text(node: ast.stmt, typed: str) -> str | None:
    """Return the text that an assignment holds, or None if it holds only `None` or `...`."""
    match getattr(node, "value", None):
        case ast.Constant(value) if value is None or value is ...:
            return None
        case ast.Constant(str(value)):
            # Python would spoil LaTeX, since it reads \neq as a new line followed by `eq`.
            has_latex = "\\" in typed and len(_TRIPLE_QUOTES.findall(typed)) == 2
            if not has_latex and not _CONTROL_CHARACTER.search(value):
                return as_source(value)
    return _between_quotes(typed)


def _between_quotes(statement: str) -> str:
    """Take the text between the quotes of an assignment, without having Python read it."""
    value = _ASSIGNMENT.sub("", statement)
    if len(pieces := _TRIPLE_QUOTES.split(value)) > 1:
        # If the opening quotes are missing, the text comes before the only quotes that are there.
        return max(pieces[:2], key=lambda piece: len(piece.strip()))
    return value.strip().partition("\n\n")[0].strip("\"'“”‘’")


def _lines_beside(
    span: range, lines: Sequence[str], statements: Sequence[ast.stmt], materials: Materials
) -> list[str]:
    """Return the student's lines above and below the answer's, up to the nearest real code."""
    # Prose such as `"Because..."` or `w1 + b >= 0` parses as an expression, but is not real code.
    code = [n for n in statements if not isinstance(n, ast.Expr) or isinstance(n.value, ast.Call)]
    start = max((n.end_lineno or 0 for n in code if (n.end_lineno or 0) <= span.start), default=0)
    stop = min((n.lineno - 1 for n in code if n.lineno > span.stop), default=len(lines))
    given = {line.strip() for line in materials.reference.split("\n") if line.lstrip()[:1] == "#"}
    # The stub asks the question in a comment. Lines above that comment are not part of the answer.
    asking = [index for index in range(start, span.start) if lines[index].strip() in given]
    above = lines[asking[-1] + 1 : span.start] if asking else []
    after_quotes = _TRIPLE_QUOTES.split(lines[span.stop - 1])[-1].strip()
    comment = [after_quotes] if after_quotes.startswith("#") else []
    variables = tuple(question.variable for question in materials.assignment.questions)
    below = takewhile(lambda line: not line.startswith(variables), lines[span.stop : stop])
    return [line for line in (*above, *comment, *below) if line.strip() not in given]
