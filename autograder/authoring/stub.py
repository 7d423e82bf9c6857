"""Makes two things from the reference: the stub that students get, and the answered file."""

import ast
import hashlib
import re
from codecs import BOM_UTF8
from collections.abc import Collection

from autograder.authoring.solution_marks import enclosing_function, indent, mark_faults
from autograder.course import Materials
from autograder.course.regions import Region, regions, written_by
from autograder.model.assignment import Assignment
from autograder.model.code import joined_files
from autograder.model.errors import KitError
from autograder.source.forbidden import rule_in_words
from autograder.source.notebook import TEXT_STUB, clear_solutions
from autograder.source.statements import Names

_UNWRITTEN = "raise NotImplementedError"
_WHOLE_FILE_TODO = "# TODO: write this file.\n"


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


def clear_solution(text: str, code: str | None = None) -> str:
    return clear_solutions(text, code or TEXT_STUB)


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
