"""Tells this assignment's work, however poor or unfinished, from other code with a name in common.

The code decides, since a file's name and an LMS's title can be anything.
"""

import ast
import re
from difflib import get_close_matches

from autograder.course import Materials
from autograder.intake import kinds
from autograder.intake.checkpoints import is_test_of
from autograder.intake.parsed_file import ParsedFile
from autograder.source.notebook import Role
from autograder.source.statements import DEFINITIONS, Names

_ASSERTION = re.compile(r"^assert.*", re.MULTILINE)


def is_candidate(work: ParsedFile, materials: Materials) -> bool:
    """Whether it has any of the tasks' names, or is an imported notebook that nobody has begun."""
    if any(name in work.definitions for name in materials.assignment.functions):
        return True
    gaps = [cell.source for cell in work.cells if cell.is_code and cell.role is Role.ANSWER]
    return _has_our_tests(work, materials) and all("raise NotImplemented" in gap for gap in gaps)


def _has_our_tests(work: ParsedFile, materials: Materials) -> bool:
    tests = [cell for cell in work.cells if cell.role is Role.TEST]
    return 2 * sum(is_test_of(cell, materials) for cell in tests) > len(tests)


def _has_other_tests(work: ParsedFile, materials: Materials) -> bool:
    """Whether cells with our tests' ids, such as q1, assert what none of our checks does."""
    tests = (cell.source for cell in work.cells if is_test_of(cell, materials))
    asserted = [_words(line) for source in tests for line in _ASSERTION.findall(source)]
    if not asserted:
        return False
    files = [*materials.visible_checks.values(), *materials.hidden_checks.values()]
    ours = _words(b"\n".join(files).decode(errors="replace") + materials.reference)
    return 4 * sum(words in ours for words in asserted) < len(asserted)


def _words(code: str) -> str:
    return " ".join(re.findall(r"\w+", code))


def foreign_sign(work: ParsedFile, materials: Materials) -> str:
    """Say why `work` is not an answer to this assignment, or nothing if it may be one.

    A file is ours if it has most of the tasks' names, even misspelt, and one of them can be called
    as in the stub. It is also ours if a third of what it defines has the stub's names and
    parameters.
    """
    if _has_other_tests(work, materials):
        return "its test cells are another notebook's"
    assignment = materials.assignment
    # A course's own starter file may be far barer than our stub, so there its name has to do.
    names = (assignment.filename, f"{assignment.module}.py")
    if assignment.tests and kinds.basename(work.name) in names:
        return ""
    ours, theirs = materials.definitions, work.definitions
    asked_for = materials.assignment.functions
    shared = [name for name in asked_for if name in theirs]
    uncallable = [n for n in shared if n in ours and not _can_be_called(theirs[n], ours[n], work)]
    spelt = [name.lower() for name in theirs]
    missing = [name for name in asked_for if not get_close_matches(name.lower(), spelt, cutoff=0.8)]
    if 2 * len(missing) < len(asked_for) and uncallable != shared:
        return ""
    if any(name in ours for name in shared):
        defined = {name for name, node in theirs.items() if name in ours or not _is_demo(node)}
    else:
        # The answers are values, and any script may have a `total`. Its other variables tell.
        defined = _bound(work.valid.tree)
    others = sorted(defined - _bound(materials.tree))
    altered = [n for n in theirs if n in ours and not _has_our_heading(theirs[n], ours[n], work)]
    answered = [name for name, answers in work.answers.items() if any(answers)]
    matching = len(defined) - len(others) - len(altered) + len(answered)
    if _has_our_tests(work, materials) or (matching and 3 * matching >= len(defined)):
        return ""
    signs = []
    if altered:
        signs.append(f"its {altered[0]} is not the stub's {_heading(ours[altered[0]])}")
    if missing:
        signs.append(f"it has no {' or '.join(missing[:3])}")
    if others:
        signs.append(f"it defines {', '.join(others[:3])}")
    return "; ".join(signs)


def _is_demo(node: ast.stmt) -> bool:
    """A function with no parameters, such as `main`, says nothing about whose file this is."""
    return isinstance(node, ast.FunctionDef) and not _parameters(node)


def _bound(tree: ast.Module) -> set[str]:
    return {name for node in tree.body for name in Names(node).binds}


def _can_be_called(theirs: ast.stmt, ours: ast.stmt, work: ParsedFile) -> bool:
    """Whether a definition takes no more parameters than ours, or has our heading."""
    if isinstance(theirs, ast.ClassDef) or isinstance(ours, ast.ClassDef):
        return _has_our_heading(theirs, ours, work)
    takes_no_more = len(_parameters(theirs)) <= len(_parameters(ours))
    return takes_no_more or _has_our_heading(theirs, ours, work)


def _has_our_heading(theirs: ast.stmt, ours: ast.stmt, work: ParsedFile) -> bool:
    """Whether a function has mostly our parameters' names, or a class ours or no methods."""
    if theirs.lineno in work.broken:
        return True
    if isinstance(ours, ast.ClassDef):
        is_bare = isinstance(theirs, ast.ClassDef) and not _methods(theirs)
        return is_bare or not _methods(ours) or not _methods(ours).isdisjoint(_methods(theirs))
    our_names, their_names = _parameters(ours), _parameters(theirs)
    common = len(set(our_names) & set(their_names))
    # One or two parameters are often renamed, so there their number is enough.
    return len(our_names) == len(their_names) <= 2 or 2 * common > len(their_names)


def _parameters(node: ast.stmt) -> list[str]:
    """The names of a function's or a lambda's parameters, in lower case."""
    function = node.value if isinstance(node, ast.Assign) else node
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return []
    found = function.args
    return [each.arg.lower() for each in (*found.posonlyargs, *found.args, *found.kwonlyargs)]


def _methods(node: ast.stmt) -> set[str]:
    body = node.body if isinstance(node, ast.ClassDef) else []
    return {part.name for part in body if isinstance(part, DEFINITIONS)}


def _heading(node: ast.stmt) -> str:
    if isinstance(node, ast.FunctionDef):
        return f"{node.name}({', '.join(each.arg for each in node.args.args)})"
    return f"class {getattr(node, 'name', '')}"
