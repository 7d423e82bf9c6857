"""Reads an assignment's files of checks, to tell which checks have to run in the sandbox.

A check can be judged outside the sandbox only if it reaches the student's code through the
`student` fixture alone. One that imports the student's module needs the real objects.
"""

import ast
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.util import find_spec

from autograder.model.assignment import ANY_PACKAGE, FIXTURES_FILE, Assignment
from autograder.source.statements import FUNCTIONS, Names, first_line

# Regular expressions are much quicker than parsing, and work on a file with a syntax error.
_FROM_IMPORT = re.compile(rb"(?m)(?:^|;)[ \t]*from +([\w.]+) +import +(\([\w,\s]*|[\w, ]*)")
_IMPORT = re.compile(rb"(?m)(?:^|;)[ \t]*import +([\w., ]+)")
# This finds `a` and `c` in `a as b, c`.
_LISTED_NAMES = re.compile(rb"(?:^|[(,])\s*([\w.]+)")
_STUDENT_FIXTURE = re.compile(rb"\bstudent\b")


def runs_as_written(assignment: Assignment) -> bool:
    """Whether the code is loaded just as Python would, apart from statements that fail.

    That is so for imported tests and notebooks, whose marks have to be those of their own tools.
    Other assignments make the allowances of `Loader.run_forgivingly`.
    """
    return bool(assignment.tests or assignment.files or assignment.notebook)


def module_paths(assignment: Assignment) -> tuple[str, ...]:
    """Return the paths at which tests find the student's files."""
    if assignment.files or assignment.notebook:
        return assignment.files
    return (f"{assignment.module}.py",)


def local_names(assignment: Assignment, other_files: Iterable[str] = ()) -> set[str]:
    """Return the names under which the assignment's own modules and packages can be imported."""
    paths = [assignment.filename, *module_paths(assignment), *assignment.helpers]
    others = [*other_files, *(assignment.data if runs_as_written(assignment) else ())]
    paths += [path for path in others if path.endswith(".py")]
    return {part.removesuffix(".py") for path in paths for part in path.split("/")}


def imported_modules(files: Iterable[bytes]) -> set[str]:
    """List what these Python files import. `from a import b` gives both `a` and `a.b`."""
    code, found = b"\n".join(files), set()
    for modules in _IMPORT.findall(code):
        found.update(_LISTED_NAMES.findall(modules))
    for package, names in _FROM_IMPORT.findall(code):
        found |= {package, *(package + b"." + name for name in _LISTED_NAMES.findall(names))}
    return {name.decode() for name in found}


def imports_module(code: bytes, module: str) -> bool:
    """Whether code imports this module, or names it to `import_module` or `mock.patch`."""
    name = re.escape(module.encode())
    by_name = re.search(rb"""(import_module|__import__|patch)\(\s*["']""" + name + rb"\b", code)
    return bool(by_name) or module in imported_modules([code])


def sandbox_test_paths(
    assignment: Assignment, paths: Iterable[str], files: Mapping[str, bytes]
) -> list[str]:
    """Return the files of checks, among `paths`, that have to be collected in a sandbox."""
    if assignment.files or assignment.notebook or _helpers_import_student_code(assignment, files):
        return list(paths)
    has_fixture = bool(_STUDENT_FIXTURE.search(files.get(FIXTURES_FILE, b"")))
    return [
        path
        for path in paths
        if path in assignment.tests
        or imports_module(files[path], assignment.module)
        or not (has_fixture or _STUDENT_FIXTURE.search(files[path]))
    ]


def with_sandbox_tests(
    assignment: Assignment, paths: Iterable[str], files: Mapping[str, bytes]
) -> Assignment:
    """Return the assignment with the sandbox's files in `tests`, and their imports in `packages`.

    Tests in the sandbox may import packages that the assignment's own `packages` does not list.
    """
    in_sandbox = sandbox_test_paths(assignment, paths, files)
    if not in_sandbox:
        return assignment
    kit = {"autograder", "pytest", "_pytest"}
    always_allowed = local_names(assignment, files) | sys.stdlib_module_names | kit
    tests = [files.get(path, b"") for path in (*in_sandbox, FIXTURES_FILE, "conftest.py")]
    imported = {name.partition(".")[0] for name in imported_modules(tests)} - always_allowed
    # A relative import, such as `from . import x`, has no package name.
    imported.discard("")
    needed = [] if ANY_PACKAGE in assignment.packages else filter(find_spec, sorted(imported))
    packages = tuple(dict.fromkeys([*assignment.packages, *needed]))
    return replace(assignment, tests=tuple(in_sandbox), packages=packages)


def _helpers_import_student_code(assignment: Assignment, files: Mapping[str, bytes]) -> bool:
    helpers = (files.get(path, b"") for path in assignment.helpers)
    return any(imports_module(code, assignment.module) for code in helpers)


def without_sandbox_tests(assignment: Assignment, path: str, files: Mapping[str, bytes]) -> bytes:
    """Return a file of checks with every statement that needs the student's module blanked out.

    The checks that remain use only `student`, so can run outside the sandbox. b"" means none can.
    """
    code, module = files[path], assignment.module
    is_mixed = path not in assignment.tests and _STUDENT_FIXTURE.search(code)
    if not is_mixed or assignment.files or _helpers_import_student_code(assignment, files):
        return b""
    try:
        statements = [(node, Names(node)) for node in ast.parse(code).body]
    except (SyntaxError, ValueError):
        return b""
    lines = code.splitlines(keepends=True)
    blanked_names: set[str] = set()
    # Blanking out a helper makes the statements that use it unusable too, so we repeat.
    while dependent := [
        (node, names)
        for node, names in statements
        if names.reads & blanked_names or imports_module(ast.unparse(node).encode(), module)
    ]:
        for node, names in dependent:
            if "*" in names.binds or _sets_tests_up(node):
                return b""
            statements.remove((node, names))
            blanked_names |= names.sets
            for line in range(first_line(node) - 1, node.end_lineno or 0):
                lines[line] = b"\n"
    return b"".join(lines)


def _sets_tests_up(node: ast.stmt) -> bool:
    """Whether pytest may call this function for a test that does not mention it."""
    if not isinstance(node, FUNCTIONS):
        return False
    is_fixture = any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list)
    return is_fixture or node.name.lower().startswith(("setup", "teardown"))
