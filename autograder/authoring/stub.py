"""Makes two things from the reference: the stub that students get, and the answered file.

A misspelt or unpaired solution mark would leave the answer in the stub. So the marks are checked
first, by the second half of this file.
"""

import ast
import hashlib
import io
import re
import tokenize
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from autograder.course import Materials
from autograder.course.regions import (
    MARK,
    Region,
    answer_strings,
    last_line,
    regions,
    written_by,
    written_names,
)
from autograder.model.assignment import Assignment
from autograder.model.code import joined_files
from autograder.model.errors import KitError
from autograder.source.forbidden import rule_in_words
from autograder.source.notebook import TEXT_STUB, clear_solutions
from autograder.source.statements import DEFINITIONS, FUNCTIONS, Names

_UNWRITTEN = "raise NotImplementedError"
_WHOLE_FILE_TODO = "# TODO: write this file.\n"
_MARK_WORDS = re.compile("(BEGIN|END) SOLUTION")

Fault = tuple[int, str]
"""A line number, and what is wrong there with its remedy."""


def mark_findings(materials: Materials) -> list[str]:
    """What is wrong with the reference's solution marks, each with its place and remedy."""
    try:
        # The marks in an imported notebook are checked when it is read.
        faults = mark_faults(joined_files(materials.reference_files)[0], materials.assignment)
    except UnicodeDecodeError:
        return [f"{materials.reference_path} is not UTF-8 text. Save it as UTF-8."]
    return [f"{materials.reference_line(line)}: {message}" for line, message in faults]


def stub_files(materials: Materials) -> dict[str, str]:
    """The stub of each Python file that students write, by its path."""
    stubs = {}
    for path, text in _files_with_todos(materials).items():
        stubs[path] = clear_code(text, wanted_values(materials, text))
        # Nothing at all is left of a program that has no functions.
        if regions(text) and "TODO" not in stubs[path]:
            stubs[path] = f"{stubs[path].rstrip()}\n\n{_WHOLE_FILE_TODO}".lstrip()
    return stubs


def solved_files(materials: Materials) -> dict[str, str]:
    """Each file of the reference, with its marks and TODOs removed."""
    return {path: without_marks(text) for path, text in _files_with_todos(materials).items()}


def stub(materials: Materials) -> str:
    """The stub as one text. A project's files are joined."""
    return joined_files(stub_files(materials))[0]


def solved_file(materials: Materials) -> str:
    return joined_files(solved_files(materials))[0]


def with_todos(materials: Materials) -> str:
    """The reference, with a TODO above each piece of code that students write."""
    return joined_files(_files_with_todos(materials))[0]


def _files_with_todos(materials: Materials) -> dict[str, str]:
    if findings := mark_findings(materials):
        raise KitError("\n".join(findings))
    return {
        path: _add_todos(text, materials.assignment, wanted_values(materials, text))
        for path, text in materials.reference_files.items()
    }


def _add_todos(source: str, assignment: Assignment, wanted: Collection[str]) -> str:
    tree, lines = ast.parse(source), source.split("\n")
    for region in reversed(regions(source)):
        function = enclosing_function(tree, source, region)
        names = [function] if function else _set_in(tree, region, wanted)
        tasks = [task for task in assignment.tasks if not set(names).isdisjoint(task.functions)]
        comments = [*dict.fromkeys(filter(None, map(rule_in_words, tasks)))]
        if names and _todo_line(lines, region) is None:
            verb = "write" if function else "set"
            comments.insert(0, f"TODO: {verb} {', '.join(names)}.")
        margin = indent(lines[region.begin - 1])
        lines[region.begin - 1 : region.begin - 1] = [f"{margin}# {text}" for text in comments]
    return "\n".join(lines)


def wanted_values(materials: Materials, source: str = "") -> set[str]:
    """The names that the stub has to mention: the tasks', and those that given code uses.

    `source` is one file of the reference. By default it is the whole.
    """
    source = source or materials.reference
    marked = regions(source)
    given = [node for node in ast.parse(source).body if not any(r.touches(node) for r in marked)]
    wanted = {*materials.assignment.functions, *(n for node in given for n in Names(node).reads)}
    if materials.assignment.notebook:
        # A notebook's tasks do not list what it takes from the modules beside it.
        wanted.update(re.findall(r"\w+", materials.private[materials.assignment.filename].decode()))
    return wanted


def _set_in(tree: ast.Module, region: Region, wanted: Collection[str]) -> list[str]:
    """The wanted top-level values that the code between these marks sets."""
    found = (name for node in tree.body for name in sorted(written_by(node, [region])))
    statements = [node for node in tree.body if region.touches(node)]
    if any(isinstance(node, ast.ClassDef) and node.lineno < region.begin for node in statements):
        return []
    # `fib = cached(fib)` must not take the place of the stub of fib.
    defined = {
        getattr(node, "name", "")
        for node in tree.body
        if not region.begin < node.lineno < region.end
    }
    return [name for name in dict.fromkeys(found) if name in wanted and name not in defined]


def clear_code(code: str, wanted: Collection[str]) -> str:
    """Take the answers out of `code`. A marked helper or table that is not `wanted` just goes."""
    tree, lines = ast.parse(code), code.split("\n")
    strings = [node for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    for region in reversed(regions(code)):
        start, text = region.begin - 1, "\n".join(lines[region.begin - 1 : region.end])
        if any(node.lineno < region.begin < (node.end_lineno or 0) for node in strings):
            lines[start : region.end] = [clear_solutions(text, TEXT_STUB)]
        elif replacement := _replacement(tree, code, region, wanted):
            lines[start : region.end] = [clear_solutions(text, replacement)]
        else:
            while start and not lines[start - 1].strip():
                start -= 1
            del lines[start : region.end]
    return "\n".join(lines).lstrip("\n")


def _replacement(tree: ast.Module, code: str, region: Region, wanted: Collection[str]) -> str:
    """The code that stands in the stub in place of these marks, which may be none."""
    around = [node for node in tree.body if node.lineno < region.begin and region.touches(node)]
    if enclosing_function(tree, code, region) or (
        around and not isinstance(around[0], ast.ClassDef)
    ):
        return _UNWRITTEN
    if around:
        classes = (n for n in ast.walk(around[0]) if isinstance(n, ast.ClassDef))
        emptied = any(
            all(region.begin < p.lineno < region.end for p in c.body)
            for c in classes
            if c.lineno < region.begin
        )
        return "pass" if emptied else ""
    names = _set_in(tree, region, wanted)
    bound = {name for node in tree.body if region.touches(node) for name in Names(node).binds}
    if placeholders := [f"{name} = ..." for name in names if name in bound]:
        return "\n".join(placeholders)
    return _UNWRITTEN if names else ""


def without_marks(source: str) -> str:
    lines = source.split("\n")
    for region in reversed(regions(source)):
        del lines[region.end - 1]
        del lines[(_todo_line(lines, region) or region.begin) - 1 : region.begin]
    return "\n".join(lines)


def _todo_line(lines: list[str], region: Region) -> int | None:
    """Where the TODO starts, among the comments straight above the opening mark."""
    found = None
    for number in range(region.begin - 1, 0, -1):
        line = lines[number - 1].strip()
        if not line.startswith("#") or "END SOLUTION" in line:
            break
        if line.lstrip("# ").startswith("TODO"):
            found = number
    return found


def text_digest(content: bytes) -> str:
    """A digest that is the same whichever line endings git or an editor gave the file."""
    return hashlib.sha256(content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")).hexdigest()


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
