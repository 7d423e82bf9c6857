"""Tells this assignment's work, however poor or unfinished, from other code with a name in common.

The code decides, since a file's name and an LMS's title can be anything.
"""

import ast
from difflib import get_close_matches

from autograder.course import Materials
from autograder.intake import kinds
from autograder.intake.parsed_file import ParsedFile
from autograder.model.errors import OtherAssignment
from autograder.source.statements import DEFINITIONS, Names


def other_assignment(name: str, materials: Materials) -> OtherAssignment:
    return OtherAssignment(
        f"{name} does not look like work on {materials.assignment.name}: it has too little of "
        "what students were given. Ask for the right file or, to mark this one, put its attempt's "
        "number under `attempt` in adjustments.csv."
    )


def resembles_stub(file: ParsedFile, materials: Materials) -> bool:
    # A course's own starter file may be far barer than our stub, so there its name has to do.
    assignment = materials.assignment
    usual_names = (assignment.filename, f"{assignment.module}.py")
    if assignment.tests and kinds.basename(file.name) in usual_names:
        return True
    return _has_most_tasks(file, materials) or _has_a_third_in_common(file, materials)


def _has_most_tasks(file: ParsedFile, materials: Materials) -> bool:
    """Whether it has most of the tasks' names, even misspelt, and one can be called as ours."""
    ours, theirs = materials.definitions, file.task_statements(materials)
    asked_for = materials.assignment.functions
    names = [name.lower() for name in (*theirs, *file.definitions)]
    present = [name for name in asked_for if get_close_matches(name.lower(), names, cutoff=0.8)]
    return 2 * len(present) > len(asked_for) and any(
        name not in ours or _can_be_called(node, ours[name]) for name, node in theirs.items()
    )


def _has_a_third_in_common(file: ParsedFile, materials: Materials) -> bool:
    """Whether a third of what it defines has the stub's names and parameters."""
    ours, theirs = materials.definitions, file.definitions
    if any(name in ours for name in file.task_statements(materials)):
        defined = {name for name, node in theirs.items() if name in ours or not _is_demo(node)}
    else:
        # The answers are values, and any script may have a `total`. Its other variables tell.
        defined = _top_level_names(file.valid.tree)
    altered = {name for name in theirs if name in ours and not _fits(theirs[name], ours[name])}
    common = (defined & _top_level_names(materials.tree)) - altered
    return bool(common) and 3 * len(common) >= len(defined)


def _is_demo(node: ast.stmt) -> bool:
    """A function with no parameters, such as `main`, says nothing about whose file this is."""
    return isinstance(node, ast.FunctionDef) and not _parameters(node)


def _top_level_names(tree: ast.Module) -> set[str]:
    return {name for node in tree.body for name in Names(node).binds}


def _can_be_called(theirs: ast.stmt, ours: ast.stmt) -> bool:
    is_a_class = isinstance(theirs, ast.ClassDef) or isinstance(ours, ast.ClassDef)
    takes_no_more = len(_parameters(theirs)) <= len(_parameters(ours))
    return (takes_no_more and not is_a_class) or _fits(theirs, ours)


def _fits(theirs: ast.stmt, ours: ast.stmt) -> bool:
    """Whether a function has mostly our parameters' names, or a class ours or no methods."""
    if isinstance(theirs, ast.FunctionDef) and theirs.args.vararg:
        return True  # A definition with a syntax error has become `def name(*args, **kwargs)`.
    if isinstance(ours, ast.ClassDef):
        is_bare = isinstance(theirs, ast.ClassDef) and not _methods(theirs)
        return is_bare or not _methods(ours) or bool(_methods(ours) & _methods(theirs))
    our_names, their_names = _parameters(ours), _parameters(theirs)
    # One or two parameters are often renamed, so there their number is enough.
    if len(our_names) == len(their_names) <= 2:
        return True
    return 2 * len(our_names & their_names) > len(their_names)


def _parameters(node: ast.stmt) -> set[str]:
    """Return the names of a function's or a lambda's parameters, in lower case."""
    function = node.value if isinstance(node, ast.Assign) else node
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return set()
    found = function.args
    return {each.arg.lower() for each in (*found.posonlyargs, *found.args, *found.kwonlyargs)}


def _methods(node: ast.stmt) -> set[str]:
    body = node.body if isinstance(node, ast.ClassDef) else []
    return {part.name for part in body if isinstance(part, DEFINITIONS)}
