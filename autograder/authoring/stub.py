"""The two faces of the reference: the stub that students get, and the answered file."""

import ast
import hashlib
from codecs import BOM_UTF8
from collections.abc import Collection

from autograder.authoring.jupyter import nbformat, preprocessors
from autograder.authoring.solution_marks import indent, mark_faults, owner
from autograder.course import Course, Materials
from autograder.course.folder import STUB_DIGEST_FILE
from autograder.course.regions import Region, regions, written_by
from autograder.files import write_whole
from autograder.model.errors import KitError
from autograder.source.forbidden import rule_in_words
from autograder.source.statements import Names

_UNWRITTEN = "raise NotImplementedError"


def mark_findings(materials: Materials) -> list[str]:
    """What is wrong with the reference's solution marks, each with its place and remedy."""
    place = materials.reference_path
    try:
        faults = mark_faults(materials.reference, materials.assignment)
    except UnicodeDecodeError:
        return [f"{place} is not UTF-8 text. Save it as UTF-8."]
    return [f"{place}:{line}: {message}" for line, message in faults]


def with_todos(materials: Materials) -> str:
    """The reference with sound marks, and a TODO above each piece of code that students write."""
    if findings := mark_findings(materials):
        raise KitError("\n".join(findings))
    source = materials.reference
    tree, lines = ast.parse(source), source.split("\n")
    wanted = wanted_values(materials)
    for region in reversed(regions(source)):
        function = owner(tree, source, region)
        names = [function.partition(".")[0]] if function else _set_in(tree, region, wanted)
        tasks = [t for t in materials.assignment.tasks if not set(names).isdisjoint(t.functions)]
        comments = [*dict.fromkeys(filter(None, map(rule_in_words, tasks)))]
        if names and _todo_line(lines, region) is None:
            comments.insert(
                0, f"TODO: write {function}." if function else f"TODO: set {', '.join(names)}."
            )
        margin = indent(lines[region.begin - 1])
        lines[region.begin - 1 : region.begin - 1] = [f"{margin}# {text}" for text in comments]
    return "\n".join(lines)


def wanted_values(materials: Materials) -> set[str]:
    """The names that the stub has to mention: the tasks', and those that given code uses."""
    marked = regions(materials.reference)
    given = [node for node in materials.tree.body if not any(r.touches(node) for r in marked)]
    return {*materials.assignment.functions, *(n for node in given for n in Names(node).reads)}


def _set_in(tree: ast.Module, region: Region, wanted: Collection[str]) -> list[str]:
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


def stub(materials: Materials) -> str:
    return clear_code(with_todos(materials), wanted_values(materials))


def clear_code(code: str, wanted: Collection[str]) -> str:
    """`code` as students get it. Outside functions, what they need not know of leaves no trace."""
    tree, lines = ast.parse(code), code.split("\n")
    strings = [node for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    for region in reversed(regions(code)):
        start, text = region.begin - 1, "\n".join(lines[region.begin - 1 : region.end])
        if any(node.lineno < region.begin < (node.end_lineno or 0) for node in strings):
            lines[start : region.end] = [clear_solution(text)]
        elif replacement := _replacement(tree, code, region, wanted):
            lines[start : region.end] = [clear_solution(text, replacement)]
        else:
            while start and not lines[start - 1].strip():
                start -= 1
            del lines[start : region.end]
    return "\n".join(lines).lstrip("\n")


def _replacement(tree: ast.Module, code: str, region: Region, wanted: Collection[str]) -> str:
    around = [node for node in tree.body if node.lineno < region.begin and region.touches(node)]
    if owner(tree, code, region) or (around and not isinstance(around[0], ast.ClassDef)):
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
    return "\n".join(f"{n} = ..." for n in names if n in bound) or (_UNWRITTEN if names else "")


def clear_solution(text: str, code: str | None = None) -> str:
    """Have nbgrader put `code` in place of the solution in `text`, or else its line of prose."""
    kind = "code" if code else "markdown"
    cell = nbformat().from_dict({"cell_type": kind, "source": text, "metadata": {}})
    stripper = preprocessors()["ClearSolutions"](
        code_stub={"python": code or ""}, enforce_metadata=False
    )
    stripper.preprocess_cell(cell, {"language": "python"}, 0)
    return str(cell.source)


def solved_file(materials: Materials) -> str:
    """The reference with its marks and TODOs removed."""
    return without_marks(with_todos(materials))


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


def refresh_stub(course: Course, materials: Materials) -> bool:
    """Bring the stub in `assignments/` up to date. False if it holds work, and was left alone."""
    assignment = materials.assignment
    path = course.public_folder(assignment.name) / assignment.filename
    record = course.private_folder(assignment.name) / STUB_DIGEST_FILE
    fresh = stub(materials).encode()
    new = text_digest(fresh)
    last = record.read_text("utf-8-sig", "replace").strip() if record.exists() else None
    present = text_digest(path.read_bytes()) if path.exists() else None
    if present not in (None, last, new):
        return False
    if present != new:
        write_whole(path, fresh)
    if last != new:
        write_whole(record, new + "\n")
    return True
