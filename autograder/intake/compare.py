"""Compares a handed-in file with the stub, and with the student's other files.

The comparisons tell whether the file is work on this assignment, whether it is still untouched, and
whether two copies hold the same work. The code decides, since a file's name can be anything.
"""

import ast
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from autograder.course import Materials
from autograder.intake import kinds
from autograder.intake.parsed_file import ParsedFile, plain_file
from autograder.model.errors import DifferentWork, OtherAssignment
from autograder.model.text import first_few
from autograder.source.notebook import TEXT_STUB, clear_solutions
from autograder.source.statements import DEFINITIONS, Names, is_constant, is_unwritten, needed_for


def other_assignment_error(file: ParsedFile, materials: Materials) -> OtherAssignment:
    defined = first_few(list(file.definitions), 5) or "no function"
    return OtherAssignment(
        f"{file.name} does not look like work on {materials.assignment.name}: it has too little of "
        f"what students were given, and defines {defined}. Ask for the right file or, to mark this "
        "one, put its attempt's number under `attempt` in adjustments.csv."
    )


def resembles_stub(file: ParsedFile, materials: Materials) -> bool:
    """Whether the file is work on this assignment, however poor, and not some other program."""
    # With ordinary tests the stub may be nearly empty, so the right file name is proof enough.
    assignment = materials.assignment
    usual_names = (assignment.filename, f"{assignment.module}.py")
    if assignment.tests and kinds.basename(file.name) in usual_names:
        return True
    return _has_most_tasks(file, materials) or _has_a_third_in_common(file, materials)


def _has_most_tasks(file: ParsedFile, materials: Materials) -> bool:
    """Whether a file has most task functions, even misspelt, and one has fitting parameters."""
    ours, theirs = materials.definitions, file.task_statements(materials)
    asked_for = materials.assignment.functions
    names = [name.lower() for name in (*theirs, *file.definitions)]
    present = [name for name in asked_for if get_close_matches(name.lower(), names, cutoff=0.8)]
    if 2 * len(present) <= len(asked_for):
        return False
    # A task whose answer is a value has no definition in the reference, and nothing to call.
    return any(
        name not in ours or _takes_our_arguments(theirs[name], ours[name]) for name in theirs
    )


def _has_a_third_in_common(file: ParsedFile, materials: Materials) -> bool:
    """Whether at least a third of what the file defines has the stub's names and parameters."""
    ours, theirs = materials.definitions, file.definitions
    if any(name in ours for name in file.task_statements(materials)):
        defined = {name for name, node in theirs.items() if name in ours or not _is_demo(node)}
    else:
        # The answers are variables, and any script may have a `total`. So compare every name.
        defined = Names(file.valid.tree).binds
    altered = {
        name for name in theirs if name in ours and not _is_similar(theirs[name], ours[name])
    }
    common = (defined & Names(materials.tree).binds) - altered
    return bool(common) and 3 * len(common) >= len(defined)


def _is_demo(node: ast.stmt) -> bool:
    """Whether this is a function with no parameters, such as `main`, which any file may have."""
    return isinstance(node, ast.FunctionDef) and not _parameters(node)


def _takes_our_arguments(theirs: ast.stmt, ours: ast.stmt) -> bool:
    """Whether a function has no more parameters than the reference's, or is similar to it."""
    is_a_class = isinstance(theirs, ast.ClassDef) or isinstance(ours, ast.ClassDef)
    takes_no_more = len(_parameters(theirs)) <= len(_parameters(ours))
    return (takes_no_more and not is_a_class) or _is_similar(theirs, ours)


def _is_similar(theirs: ast.stmt, ours: ast.stmt) -> bool:
    """Whether a function shares most parameter names with ours, or a class shares a method."""
    if isinstance(theirs, ast.FunctionDef) and theirs.args.vararg:
        return True  # A definition with a syntax error has become `def name(*args, **kwargs)`.
    if isinstance(ours, ast.ClassDef):
        is_empty_class = isinstance(theirs, ast.ClassDef) and not _methods(theirs)
        return is_empty_class or not _methods(ours) or bool(_methods(ours) & _methods(theirs))
    our_names, their_names = _parameters(ours), _parameters(theirs)
    # One or two parameters are often renamed, so then only their number is compared.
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


def first_if_same_work(
    files: Sequence[ParsedFile], work_in: Callable[[ParsedFile], object]
) -> ParsedFile:
    """Return the first file if `work_in` is equal for them all, or else raise `DifferentWork`."""
    by_work: dict[object, ParsedFile] = {}
    for file in files:
        by_work.setdefault(work_in(file), file)
    first, *others = by_work.values()
    if others:
        texts = {file.name: _own_text(file) for file in by_work.values()}
        raise DifferentWork(
            f"These files hold different work: {first_few(list(texts))}. "
            "Ask which one counts, and put its name under `file` in adjustments.csv.",
            texts,
        )
    return first


def _own_text(file: ParsedFile) -> str:
    """Return the text that staff see when choosing between files, with Markdown cells included."""
    own_cells = [cell.source for cell in file.cells if not cell.is_instructors]
    return "\n\n".join(own_cells) or file.joined.text


def code_used_by(file: ParsedFile, functions: Sequence[str]) -> str:
    """Return a key for comparing files: these functions and the code they use, in one layout."""
    in_force = set(file.definitions.values())
    nodes = [n for n in file.valid.tree.body if n in in_force or not isinstance(n, DEFINITIONS)]
    names = [Names(node) for node in nodes]
    for found in names:
        # A function that declares `global rate` counts as setting `rate`.
        found.binds |= found.globals
        # A demo such as `print(step.__doc__)` does not change a task's function.
        found.may_alter -= set(functions) - found.alters
    # A function with a syntax error is compared as it was typed.
    lines = file.joined.text.split("\n")
    broken = {index + 1: fault.span for fault in file.valid.faults for index in fault.span}
    # "*" stands for the names that `from numpy import *` brings.
    needed = sorted(needed_for([*functions, "*"], names))
    # The order of statements matters only among those that set the same names.
    by_names: dict[str, list[str]] = {}
    for index in needed:
        key = " ".join(sorted(names[index].binds or names[index].may_alter))
        texts, text = by_names.setdefault(key, []), without_layout(nodes[index])
        if span := broken.get(nodes[index].lineno):
            text = "\n".join(lines[span.start : span.stop])
        if texts[-1:] != [text]:  # A duplicated cell is counted once.
            texts.append(text)
    return repr(sorted(by_names.items()))


def without_layout(node: ast.AST) -> str:
    """Return the code in a standard layout. This deletes docstrings and `pass` from the tree."""
    for part in ast.walk(node):
        if isinstance(part, (ast.Module, *DEFINITIONS)):
            part.body = [statement for statement in part.body if not _does_nothing(statement)]
    try:
        return ast.unparse(node)
    except (RecursionError, ValueError):
        # Very long expressions and huge numbers cannot be unparsed. Such code equals no other.
        return repr(node)


def is_untouched(statements: Iterable[ast.stmt], reference: str) -> bool:
    """Whether each statement is blank, or unchanged from the stub that is made from `reference`."""
    return all(_is_blank_or_given(node, reference) for node in statements)


def _is_blank_or_given(node: ast.stmt, reference: str) -> bool:
    match node:
        case ast.ClassDef():
            return is_untouched(node.body, reference)
        case ast.FunctionDef() if is_unwritten(node) or all(map(_does_nothing, node.body)):
            return True
        case ast.Assign(value=ast.Constant(value=value)) if value in (None, ...):
            return True
        case ast.Assign(value=ast.Constant(value=str(text))) if text.strip() == TEXT_STUB:
            return True
    return _does_nothing(node) or without_layout(node) in _given_statements(reference)


@lru_cache(maxsize=16)
def _given_statements(reference: str) -> frozenset[str]:
    """Return the code of each statement of the stub, at its top level and in its classes."""
    stub = clear_solutions(reference, "raise NotImplementedError")
    if stub == reference:
        return frozenset()
    top_level = plain_file("", stub).valid.tree.body
    members = [part for node in top_level if isinstance(node, ast.ClassDef) for part in node.body]
    return frozenset(map(without_layout, [*top_level, *members]))


def _does_nothing(node: ast.stmt) -> bool:
    return is_constant(node) or isinstance(node, ast.Pass)
