"""Checks the reference's solution marks.

A misspelt or unpaired mark would leave the answer in the stub, so no stub is made until the marks
have passed here.
"""

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from difflib import get_close_matches

from autograder.course.regions import (
    MARK,
    Region,
    answer_strings,
    last_line,
    regions,
    written_names,
)
from autograder.model.assignment import Assignment
from autograder.source.statements import DEFINITIONS, FUNCTIONS, Names

_MARK_WORDS = re.compile("(BEGIN|END) SOLUTION")

Fault = tuple[int, str]
"""A line number, and what is wrong there with its remedy."""


def enclosing_function(tree: ast.Module, source: str, region: Region) -> str | None:
    """The name of the innermost function whose body holds the region's code."""
    first = _first_code_line(source.split("\n"), region)
    around = [
        node
        for top in tree.body
        if region.touches(top)
        for node in ast.walk(top)
        if isinstance(node, FUNCTIONS) and node.lineno < region.begin and first <= last_line(node)
    ]
    return max(around, key=lambda node: node.lineno).name if around else None


def indent(line: str) -> str:
    return line.removesuffix(line.lstrip())


def comments_in(source: str) -> dict[int, str]:
    """The comments of `source`, by line number."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}


def mark_faults(source: str, assignment: Assignment) -> list[Fault]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        return [(error.lineno or 1, f"this is not valid Python ({error.msg}). Correct it.")]
    comments = comments_in(source)
    # Each stage relies on the one before, and one mistake should give one message.
    return (
        list(_misspelt(source, comments))
        or list(_unbalanced(source))
        or sorted(_misplaced(source, tree, assignment, comments))
        or sorted(_unmarked(source, tree, assignment))
    )


def _misspelt(source: str, comments: dict[int, str]) -> Iterator[Fault]:
    for number, line in enumerate(source.split("\n"), 1):
        comment = line if line.lstrip().startswith("#") else comments.get(number, "")
        if not MARK.fullmatch(line) and (_MARK_WORDS.search(line) or resembles_a_mark(comment)):
            remedy = "Write ### BEGIN SOLUTION or ### END SOLUTION, alone on its line"
            yield number, f"this is not quite a solution mark. {remedy}, or reword the comment."


def resembles_a_mark(comment: str) -> bool:
    """Whether a comment such as `# start of answer` was probably meant as a solution mark."""
    if _MARK_WORDS.search(comment):
        return True
    words = re.findall("[a-z]+", comment.lower())
    if not 0 < len(words) <= 4 or words[0] == "todo":
        return False
    edge = any(get_close_matches(w, ["begin", "end", "start", "stop"], cutoff=0.65) for w in words)
    subject = any(get_close_matches(w, ["solution", "answer"], cutoff=0.7) for w in words)
    run_together = get_close_matches("".join(words), ["beginsolution", "endsolution"], cutoff=0.85)
    shouted = comment.isupper() and (subject or words[0] in ("begin", "end"))
    return (edge and subject) or shouted or bool(run_together)


def _unbalanced(source: str) -> Iterator[Fault]:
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


def _first_code_line(lines: list[str], region: Region) -> int:
    """The line of the region's first code, or that of its closing mark if it holds none."""
    inside = range(region.begin + 1, region.end)
    return next((n for n in inside if lines[n - 1].strip()[:1] not in ("", "#")), region.end)


def _misplaced(
    source: str, tree: ast.Module, assignment: Assignment, comments: dict[int, str]
) -> Iterator[Fault]:
    lines = source.split("\n")
    answers = answer_strings(tree, assignment).values()
    marked = regions(source)
    definitions = [node for node in tree.body if isinstance(node, DEFINITIONS)]
    # In a project, a private helper may share its name with a tested function of another file.
    shown = {n.name for n in definitions if not any(r.begin < n.lineno < r.end for r in marked)}
    tested = [n for n in definitions if n.name in assignment.functions and n.name not in shown]
    for region in marked:
        if any(node.lineno < region.begin and region.end < last_line(node) for node in answers):
            continue
        first = _first_code_line(lines, region)
        margin = indent(lines[region.begin - 1])
        if region.begin not in comments or region.end not in comments:
            cause = "these marks are in a string that answers no question of assignment.toml."
            yield region.begin, f"{cause} Move them around the code, or add the question."
        elif first == region.end:
            yield region.begin, "these marks have no code between them. Put them around the answer."
        elif inside := [n for n in tested if region.begin < n.lineno < region.end]:
            cause = f"these marks hide the first line of {inside[0].name}, which students need."
            yield region.begin, f"{cause} Put them around its body."
        elif margin != indent(lines[first - 1]):
            yield region.begin, "this mark is out of line. Indent it like the code below it."
        elif not _is_whole_statements(lines, region):
            yield region.begin, "these marks cut through a block. Put them around whole statements."


def _is_whole_statements(lines: list[str], region: Region) -> bool:
    """Whether the region's code is one block, and the file still parses without it."""
    stand_in = indent(lines[region.begin - 1]) + "pass"
    opening = ["if True:", stand_in] if stand_in != "pass" else []
    alone = [*opening, *lines[region.begin : region.end]]
    rest = [*lines[: region.begin - 1], stand_in, *lines[region.end :]]
    try:
        ast.parse("\n".join(rest))
        return len(ast.parse("\n".join(alone)).body) == 1 or not opening
    except SyntaxError:
        return False


def _unmarked(source: str, tree: ast.Module, assignment: Assignment) -> Iterator[Fault]:
    """The functions of tasks and the answers to questions that have no solution marks."""
    if assignment.notebook:
        return
    marked = regions(source)
    written = written_names(source)
    lines = {name: node.lineno for node in tree.body for name in Names(node).binds}
    # Ordinary tests may run a whole program. Their task then names no function.
    unnamed = {task.name for task in assignment.tasks if assignment.tests} - lines.keys()
    for name in assignment.functions:
        if name in unnamed:
            continue
        if name not in lines:
            yield 1, f"{name} is not defined. Define it, or correct `functions` in assignment.toml."
        elif name not in written:
            cause = f"{name} has no solution marks, so students would get its answer."
            yield lines[name], f"{cause} Put BEGIN SOLUTION and END SOLUTION around the answer."
    answers = answer_strings(tree, assignment)
    for question in assignment.questions:
        form = "in triple quotes, its first line BEGIN SOLUTION and its last END SOLUTION"
        if (answer := answers.get(question.name)) is None:
            yield 1, f"{question.variable} is missing. Add it: the model answer {form}."
        elif not _wholly_marked(answer, marked, source.split("\n")):
            cause = f"students would get the text of {question.variable}."
            yield answer.lineno, f"{cause} Write it {form}."


def _wholly_marked(answer: ast.stmt, marked: list[Region], lines: list[str]) -> bool:
    quotes = ('"""', "'''")
    return (
        Region(answer.lineno + 1, last_line(answer) - 1) in marked
        and lines[answer.lineno - 1].rstrip().endswith(quotes)
        and lines[last_line(answer) - 1].lstrip().startswith(quotes)
    )
