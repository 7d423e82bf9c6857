"""Finds the solution marks in the reference, and checks them.

The marks are `### BEGIN SOLUTION` and `### END SOLUTION`, and the lines between are a *region*.
A misspelt or unpaired mark would leave the answer in the stub, so the checks are strict.
"""

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from autograder.model.assignment import Assignment
from autograder.source.statements import DEFINITIONS, IMPORTS, Names

MARK = re.compile(r"\s*#+ *(BEGIN|END) SOLUTION[ #]*\s*")
_MARK_WORDS = re.compile("(BEGIN|END) SOLUTION")

Fault = tuple[int, str]
"""A line number, and a message that says what is wrong there and how to fix it."""


@dataclass(frozen=True)
class Region:
    """The line numbers of a BEGIN SOLUTION and its END SOLUTION. The first line is 1."""

    begin: int
    end: int

    def holds(self, node: ast.stmt) -> bool:
        """Whether the statement begins between the marks."""
        return self.begin < node.lineno < self.end

    def touches(self, node: ast.stmt) -> bool:
        """Whether the statement overlaps the region: it contains the marks, or is between them."""
        return self.begin < last_line(node) and node.lineno < self.end

    def names_set_by(self, node: ast.stmt) -> set[str]:
        """Return the names that a statement sets or alters in this region, apart from imports."""
        is_import = isinstance(node, IMPORTS)
        return Names(node).sets if self.touches(node) and not is_import else set()

    def first_code_line(self, lines: list[str]) -> int:
        """Return the line of the first code between the marks, or else that of the closing mark."""
        for number in range(self.begin + 1, self.end):
            line = lines[number - 1].strip()
            if line and not line.startswith("#"):
                return number
        return self.end


def regions(source: str) -> list[Region]:
    """Pair up the solution marks in order. Only `solution_mark_faults` checks them."""
    marks = [n for n, line in enumerate(source.split("\n"), 1) if MARK.fullmatch(line)]
    return [Region(*pair) for pair in zip(marks[::2], marks[1::2], strict=False)]


def written_names(source: str) -> list[str]:
    """List every top-level name whose code students write, wholly or in part, in order."""
    marked, names = regions(source), []
    for node in ast.parse(source).body:
        for region in marked:
            names += sorted(region.names_set_by(node))
    return list(dict.fromkeys(names))


def answer_strings(
    tree: ast.Module, assignment: Assignment
) -> dict[str, ast.Assign | ast.AnnAssign]:
    """Find the statement, such as `WHY = "..."`, that holds each written answer, by question."""
    questions = {question.variable: question.name for question in assignment.questions}
    found: dict[str, ast.Assign | ast.AnnAssign] = {}
    for node in tree.body:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str()))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Constant(value=str()))
            ) if name in questions:
                found[questions[name]] = node
    return found


def last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def indent(line: str) -> str:
    """Return the white space at the start of a line."""
    return line.removesuffix(line.lstrip())


def comments_in(source: str) -> dict[int, str]:
    """Return the comments of `source`, by line number."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}


def resembles_a_mark(comment: str) -> bool:
    """Whether a comment such as `# start of answer` was probably meant as a solution mark."""
    if _MARK_WORDS.search(comment):
        return True
    words = re.findall("[a-z]+", comment.lower())
    if not 0 < len(words) <= 4 or words[0] == "todo":
        return False
    verb = any(get_close_matches(w, ["begin", "end", "start", "stop"], cutoff=0.65) for w in words)
    noun = any(get_close_matches(w, ["solution", "answer"], cutoff=0.7) for w in words)
    run_together = get_close_matches("".join(words), ["beginsolution", "endsolution"], cutoff=0.85)
    shouted = comment.isupper() and (noun or words[0] in ("begin", "end"))
    return (verb and noun) or shouted or bool(run_together)


def solution_mark_faults(source: str, assignment: Assignment) -> list[Fault]:
    """List what is wrong with a reference's solution marks."""
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        return [(error.lineno or 1, f"this is not valid Python ({error.msg}). Correct it.")]
    # Stop at the first kind of fault, since it would confuse the later searches.
    return (
        list(_misspelt(source))
        or list(_unpaired(source))
        or list(_misplaced(source, tree, assignment))
        or sorted(_unmarked(source, tree, assignment))
    )


def _misspelt(source: str) -> Iterator[Fault]:
    comments = comments_in(source)
    for number, line in enumerate(source.split("\n"), 1):
        comment = line if line.lstrip().startswith("#") else comments.get(number, "")
        if not MARK.fullmatch(line) and (_MARK_WORDS.search(line) or resembles_a_mark(comment)):
            remedy = "Write ### BEGIN SOLUTION or ### END SOLUTION, alone on its line"
            yield number, f"this is not quite a solution mark. {remedy}, or reword the comment."


def _unpaired(source: str) -> Iterator[Fault]:
    opened = 0
    for number, line in enumerate(source.split("\n"), 1):
        if not (mark := MARK.fullmatch(line)):
            continue
        if mark[1] == "BEGIN" and opened:
            cause = f"BEGIN SOLUTION comes inside the solution that line {opened} opens."
            yield number, f"{cause} Add END SOLUTION below that answer, or remove this mark."
        if mark[1] == "END" and not opened:
            yield number, "END SOLUTION has no opening mark. Add BEGIN SOLUTION above the answer."
        opened = number if mark[1] == "BEGIN" else 0
    if opened:
        yield opened, "BEGIN SOLUTION has no closing mark. Add END SOLUTION below the answer."


def _misplaced(source: str, tree: ast.Module, assignment: Assignment) -> Iterator[Fault]:
    """Find marks that cut a statement, hide a `def` line, or are in a string that is no answer."""
    lines, comments, marked = source.split("\n"), comments_in(source), regions(source)
    answers = answer_strings(tree, assignment).values()
    definitions = [node for node in tree.body if isinstance(node, DEFINITIONS)]
    # Marks may hide a whole function if another file defines the same name outside its marks.
    shown = {node.name for node in definitions if not any(r.holds(node) for r in marked)}
    needed = [node for node in definitions if node.name in set(assignment.functions) - shown]
    for region in marked:
        if any(node.lineno < region.begin and region.end < last_line(node) for node in answers):
            continue
        if region.begin not in comments or region.end not in comments:
            cause = "these marks are in a string that answers no question of assignment.toml."
            yield region.begin, f"{cause} Move them around the code, or add the question."
        elif hidden := [node.name for node in needed if region.holds(node)]:
            cause = f"these marks hide the first line of {hidden[0]}, which students need."
            yield region.begin, f"{cause} Put them around its body."
        elif not _is_whole_statements(lines, region):
            cause = "these marks are not around whole statements."
            yield region.begin, f"{cause} Put them around the answer, indented as it is."


def _is_whole_statements(lines: list[str], region: Region) -> bool:
    """Whether the marked code is one block, level with its marks, that `pass` could replace."""
    first, margin = region.first_code_line(lines), indent(lines[region.begin - 1])
    if first == region.end or indent(lines[first - 1]) != margin:
        return False
    block = "\n".join(lines[region.begin : region.end])
    try:
        ast.parse("\n".join([*lines[: region.begin - 1], f"{margin}pass", *lines[region.end :]]))
        return not margin or len(ast.parse(f"if True:\n{block}").body) == 1
    except SyntaxError:
        return False


def _unmarked(source: str, tree: ast.Module, assignment: Assignment) -> Iterator[Fault]:
    """Find the tasks' functions and the questions' answers that are not between marks."""
    if assignment.notebook:
        return
    written = written_names(source)
    defined_at = {name: node.lineno for node in tree.body for name in Names(node).binds}
    # Ordinary tests may run a whole program, so their task need not be named after a function.
    optional = [task.name for task in assignment.tasks] if assignment.tests else []
    for name in assignment.functions:
        if name not in defined_at and name not in optional:
            yield 1, f"{name} is not defined. Define it, or correct `functions` in assignment.toml."
        elif name in defined_at and name not in written:
            cause = f"{name} has no solution marks, so students would get its answer."
            yield defined_at[name], f"{cause} Put BEGIN SOLUTION and END SOLUTION around it."
    answers = answer_strings(tree, assignment)
    form = "in triple quotes, its first line BEGIN SOLUTION and its last END SOLUTION"
    for question in assignment.questions:
        if (answer := answers.get(question.name)) is None:
            yield 1, f"{question.variable} is missing. Add it: the model answer {form}."
        elif not _is_wholly_marked(answer, source):
            cause = f"students would get the text of {question.variable}."
            yield answer.lineno, f"{cause} Write it {form}."


def _is_wholly_marked(answer: ast.stmt, source: str) -> bool:
    """Whether a model answer's marks are the first and last lines inside its triple quotes."""
    lines, quotes = source.split("\n"), ('"""', "'''")
    return (
        Region(answer.lineno + 1, last_line(answer) - 1) in regions(source)
        and lines[answer.lineno - 1].rstrip().endswith(quotes)
        and lines[last_line(answer) - 1].lstrip().startswith(quotes)
    )
