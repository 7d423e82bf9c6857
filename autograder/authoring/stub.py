"""Makes the stub that students get, and the answered file, from the reference."""

import ast
import hashlib
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from autograder.course import Materials
from autograder.course.regions import Region, indent, last_line, regions, solution_mark_faults
from autograder.model.errors import KitError
from autograder.source.forbidden import rule_in_words
from autograder.source.notebook import TEXT_STUB
from autograder.source.statements import FUNCTIONS, Names

_UNWRITTEN = "raise NotImplementedError"


class Form(Enum):
    """What becomes of the answers when a file or a notebook is made from the reference."""

    MARKED = auto()
    """The answers stay between their solution marks, for nbgrader's `source/` folder."""
    STUB = auto()
    """Each answer is replaced by a TODO and a placeholder."""
    ANSWERED = auto()
    """The answers stay, and the marks are removed."""


class _Gap(NamedTuple):
    """What the stub has in place of one marked answer."""

    placeholder: Sequence[str]
    """Lines such as `RATE = ...`. Empty if the marked code is a helper that only answers use."""
    names: Sequence[str] = ()
    """The names to put in the TODO, as in `# TODO: write step.` or `# TODO: set RATE, EPOCHS.`"""
    verb: str = "set"


def solution_mark_findings(materials: Materials) -> list[str]:
    """Say what is wrong with the solution marks in the reference's Python files."""
    try:
        faults = solution_mark_faults(materials.reference_code, materials.assignment)
    except UnicodeDecodeError:
        return [f"{materials.reference_path} is not UTF-8 text. Save it as UTF-8."]
    return [f"{materials.reference_line(line)}: {message}" for line, message in faults]


def files_in_form(materials: Materials, form: Form) -> dict[str, str]:
    """Return each Python file that students write, by its path."""
    files = {}
    for path, lines in lines_in_form(materials, form).items():
        files[path] = "".join(lines)
        if form is Form.STUB:
            files[path] = files[path].lstrip("\n")
            # A program with no functions would otherwise give a stub with no TODO at all.
            if regions(materials.reference_files[path]) and "TODO" not in files[path]:
                files[path] = f"{files[path].rstrip()}\n\n# TODO: write this file.\n".lstrip()
    return files


def lines_in_form(materials: Materials, form: Form) -> dict[str, list[str]]:
    """Convert each file of the reference to `form`, as a list with one item per original line.

    A line that is left out becomes "". Raises `KitError` if the solution marks are faulty.
    """
    if findings := solution_mark_findings(materials):
        raise KitError("\n".join(findings))
    files = materials.reference_files
    if form is Form.ANSWERED:
        return {path: _answered_lines(source) for path, source in files.items()}
    return {path: _lines_with_todos(materials, source, form) for path, source in files.items()}


def without_marks(source: str) -> str:
    """Remove the solution marks, and the author's own TODO above each."""
    return "".join(_answered_lines(source))


def _split_lines(source: str) -> list[str]:
    """Split code into lines as Python counts them, each with its line ending."""
    return [f"{line}\n" for line in source.removesuffix("\n").split("\n")]


def _answered_lines(source: str) -> list[str]:
    lines = _split_lines(source)
    for region in regions(source):
        first = _todo_line(lines, region) or region.begin
        for number in (*range(first, region.begin + 1), region.end):
            lines[number - 1] = ""
    return lines


def _lines_with_todos(materials: Materials, source: str, form: Form) -> list[str]:
    """Put a TODO above each answer and, for the stub, a placeholder where the answer was."""
    tree, original = ast.parse(source), _split_lines(source)
    lines, wanted = list(original), _placeholder_names(materials, source)
    for region in regions(source):
        gap = _gap_for(tree, original, region, wanted)
        tasks = [t for t in materials.assignment.tasks if set(gap.names) & set(t.functions)]
        # The stub states each task's forbidden names, in a comment.
        added = [f"# {rule}" for rule in dict.fromkeys(map(rule_in_words, tasks)) if rule]
        if gap.names and _todo_line(original, region) is None:
            added.insert(0, f"# TODO: {gap.verb} {', '.join(gap.names)}.")
        first = region.begin - 1
        if form is Form.STUB:
            added += gap.placeholder
            # If nothing takes the answer's place, the blank lines above it go too.
            while not gap.placeholder and first and not original[first - 1].strip():
                first -= 1
            lines[first : region.end] = [""] * (region.end - first)
        margin = indent(original[region.begin - 1])
        lines[first] = "".join(f"{margin}{line}\n" for line in added) + lines[first]
    return lines


def _placeholder_names(materials: Materials, source: str) -> set[str]:
    """Return the names that need a placeholder: the tasks' functions, and names given code uses."""
    assignment, marked = materials.assignment, regions(source)
    wanted = set(assignment.functions)
    for node in ast.parse(source).body:
        if not any(region.touches(node) for region in marked):
            wanted |= Names(node).reads
    if assignment.notebook:
        # An imported notebook may use any name of the modules that come with it.
        wanted.update(re.findall(r"\w+", materials.private[assignment.filename].decode()))
    return wanted


def _gap_for(tree: ast.Module, lines: list[str], region: Region, wanted: set[str]) -> _Gap:
    """Choose what replaces an answer, by whether it is in a function, a string or a class."""
    touched = [node for node in tree.body if region.touches(node)]
    first = region.first_code_line(lines)
    # `ast.walk` gives outer statements before inner ones.
    enclosing = [
        node
        for top in touched
        for node in ast.walk(top)
        if isinstance(node, ast.stmt) and node.lineno < region.begin and first <= last_line(node)
    ]
    if functions := [node.name for node in enclosing if isinstance(node, FUNCTIONS)]:
        return _Gap([_UNWRITTEN], names=[functions[-1]], verb="write")
    if enclosing and isinstance(enclosing[-1], ast.Assign | ast.AnnAssign):
        return _Gap([TEXT_STUB])
    if enclosing and isinstance(enclosing[0], ast.ClassDef):
        is_emptied = all(map(region.holds, getattr(enclosing[-1], "body", ())))
        return _Gap(["pass"] if is_emptied else [])
    # An answer `fib = cached(fib)` must not become `fib = ...`, which would hide the stub of fib.
    shown = {getattr(node, "name", "") for node in tree.body if not region.holds(node)}
    written = dict.fromkeys(name for node in touched for name in sorted(region.names_set_by(node)))
    names = [name for name in written if name in wanted and name not in shown]
    if enclosing:
        # The answer is part of a top-level block, such as a loop.
        return _Gap([_UNWRITTEN], names)
    bound = {name for node in touched for name in Names(node).binds}
    values = [f"{name} = ..." for name in names if name in bound]
    # An answer such as `table.append(1)` binds no name, so it cannot become `name = ...`.
    return _Gap([_UNWRITTEN] if names and not values else values, names)


def _todo_line(lines: list[str], region: Region) -> int | None:
    """Find where the author's own TODO starts, among the comments just above the opening mark."""
    found = None
    for number in range(region.begin - 1, 0, -1):
        line = lines[number - 1].strip()
        if not line.startswith("#") or "END SOLUTION" in line:
            break
        if line.lstrip("# ").startswith("TODO"):
            found = number
    return found


def text_digest(content: bytes) -> str:
    """Return a hash that is the same whichever line endings git or an editor gave the file."""
    return hashlib.sha256(content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")).hexdigest()
