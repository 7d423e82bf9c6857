"""Reads the files of checks, without running them, for faults of which pytest says nothing.

These are a test that would never run or could not fail, a visible test whose two copies differ,
and a hidden test that brings the reference within the student's reach.
"""

import ast
import re
from collections.abc import Collection, Iterator

from autograder.authoring.leaks import holds_reference
from autograder.course import Materials
from autograder.course.regions import last_line
from autograder.model.assignment import FIXTURES_FILE, matches_test
from autograder.source.statements import DEFINITIONS, FUNCTIONS, is_main_guard

Fault = tuple[ast.AST, str]
"""A place in a file, and what is wrong there with its remedy."""


def check_file_findings(materials: Materials) -> list[str]:
    """Give a sentence for each fault, with its place and its remedy."""
    # The tests of a notebook are made from its cells.
    if materials.assignment.notebook:
        return []
    return [*_idle_tests(materials), *_differing_copies(materials)]


def reference_import_findings(materials: Materials, hidden_files: Collection[str]) -> Iterator[str]:
    """Find copies of the reference that these files import. Student code could import them too."""
    files = materials.files_beside_student(hidden=True)
    private = {path for path in files if path.endswith(".py") and path not in materials.public}
    for path in sorted(hidden_files):
        # pytest loads a conftest.py for the tests, and fixtures.py takes its place.
        seen = {path, *(file for file in files if file.endswith(("conftest.py", FIXTURES_FILE)))}
        waiting = list(seen)
        while waiting:
            words = _module_words(files[waiting.pop()])
            named = {module for module in private - seen if _module_name(module) in words}
            waiting += named
            seen |= named
        for module in sorted(seen & private - {path}):
            if holds_reference(materials, files[module]):
                yield (
                    f"solutions/{materials.assignment.name}/{path} imports {module}, which holds "
                    "the reference. These tests run beside the student's code, which could import "
                    "it too. Write the expected values into the tests or a data file, and delete "
                    f"{module}. Or use the `student` fixture, and give it only plain data."
                )


def _module_words(code: bytes) -> set[str]:
    """Return the words on the lines that import, as `import a.b` and `import_module("a")` do."""
    lines = re.findall(r".*(?:import|run_path|run_module).*", code.decode(errors="replace"))
    return set(re.findall(r"\w+", " ".join(lines)))


def _module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]


def _differing_copies(materials: Materials) -> Iterator[str]:
    """Find the visible tests that differ in their file's private copy, which marking uses."""
    name = materials.assignment.name
    for path in materials.visible_checks.keys() & materials.hidden_checks.keys():
        private = set(map(ast.dump, filter(is_test, ast.walk(ast.parse(materials.private[path])))))
        for node in ast.walk(ast.parse(materials.public[path])):
            if isinstance(node, FUNCTIONS) and is_test(node) and ast.dump(node) not in private:
                yield (
                    f"assignments/{name}/{path}:{node.lineno}: {node.name} is not the same in "
                    f"solutions/{name}/{path}, which is used for marking. Change both alike."
                )


def _idle_tests(materials: Materials) -> Iterator[str]:
    """Find the tests that never run or cannot fail, apart from those that are `left_out`."""
    assignment = materials.assignment
    # A private copy holds all that the public file of the same path does.
    files = materials.visible_checks | materials.hidden_checks
    trees = {path: ast.parse(code) for path, code in files.items()}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    used = {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}
    for path, tree in trees.items():
        side = "solutions" if path in materials.hidden_checks else "assignments"
        for node, problem in [*_never_run(tree, used), *_cannot_fail(tree, used)]:
            line = getattr(node, "lineno", 1)
            around = [
                each.name
                for each in ast.walk(tree)
                if isinstance(each, DEFINITIONS) and each.lineno <= line <= last_line(each)
            ]
            if not matches_test(assignment.left_out, "::".join([path, *around])):
                yield f"{side}/{assignment.name}/{path}:{line}: {problem}."


def is_test(node: ast.AST) -> bool:
    """Whether this is a function that its author meant as a test, by its name or its mark."""
    if not isinstance(node, FUNCTIONS):
        return False
    marks = " ".join(map(ast.unparse, node.decorator_list))
    return "mark.task(" in marks or (node.name.startswith("test") and "fixture" not in marks)


def _never_run(tree: ast.Module, used: set[str]) -> Iterator[Fault]:
    """Find the tests that pytest would pass over. One that other code has `used` may yet run."""
    for scope in ast.walk(tree):
        body = scope.body if isinstance(scope, (ast.Module, ast.If, *DEFINITIONS)) else []
        definitions = [node for node in body if isinstance(node, DEFINITIONS)]
        latest = {node.name: node for node in definitions}
        for node in definitions:
            is_class = isinstance(node, ast.ClassDef)
            if not (any(map(is_test, node.body)) if is_class else is_test(node)):
                continue
            never, is_unused = f"{node.name} never runs", node.name not in used
            if (later := latest[node.name]) is not node:
                yield node, f"{never}, because line {later.lineno} uses its name again. Rename one"
            elif is_main_guard(scope) or (isinstance(scope, FUNCTIONS) and is_unused):
                yield node, f"{never}, because it is inside another block. Indent it less"
            elif not is_class and not node.name.startswith("test"):
                yield node, f"{never}. Begin its name with test_"
            elif isinstance(node, ast.ClassDef) and is_unused and (remedy := _to_collect(node)):
                yield node, f"{never}. {remedy}"


def _to_collect(node: ast.ClassDef) -> str:
    """Say what to do so that pytest collects this class, or return "" if it does already."""
    parts = [ast.unparse(part) for part in node.body]
    if "__test__ = False" in parts:
        return "Remove its __test__ = False"
    if any(ast.unparse(base) != "object" for base in node.bases):
        return ""
    if not node.name.startswith("Test"):
        return "Begin its name with Test, or derive it from unittest.TestCase"
    has_init = any(part.startswith(("def __init__(", "def __new__(")) for part in parts)
    return "Rename its __init__ to setup_method" if has_init else ""


def _cannot_fail(tree: ast.Module, used: set[str]) -> Iterator[Fault]:
    """Find the statements that look like assertions, but never raise."""
    # A statement that is run only to see whether it raises needs no assertion.
    tried = {
        statement
        for node in ast.walk(tree)
        if isinstance(node, ast.With | ast.Try)
        and (isinstance(node, ast.Try) or "raises" in ast.unparse(node.items[0]).lower())
        for statement in node.body
    }
    for node in ast.walk(tree):
        match node:
            case ast.Assert(ast.Tuple([_, *_])):
                yield node, "this assert cannot fail, because a tuple is true. Remove the brackets"
            case ast.Expr(ast.Compare() as test) if node not in tried:
                yield node, f"nothing comes of `{ast.unparse(test)}`. Put assert in front of it"
            case ast.Expr(ast.Call(ast.Name("difference"))):
                yield node, "difference only says what is wrong, and cannot fail. Use expect"
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("np" | "math"), name))) if (
                name in ("allclose", "isclose", "array_equal") and node not in tried
            ):
                yield node, f"nothing comes of this {name}. Put assert in front of it"
            case ast.Call(ast.Attribute(_, "assertTrue"), [_, ast.Constant(value)]) if (
                not isinstance(value, str | bool | None)
            ):
                yield node, f"assertTrue takes {value!r} for its message. Use assertEqual"
            case ast.FunctionDef(body=[*_, ast.Return(ast.Compare()) as last]):
                if is_test(node) and node.name not in used:
                    yield last, f"pytest ignores what {node.name} returns. Write assert for return"
            case ast.Try(body, handlers) if any(isinstance(part, ast.Assert) for part in body):
                for handler in filter(_swallows_assertions, handlers):
                    yield handler, "this except swallows the assert above it. Use pytest.raises"


def _swallows_assertions(handler: ast.ExceptHandler) -> bool:
    kind = ast.unparse(handler.type) if handler.type else "BaseException"
    does_nothing = all(isinstance(statement, ast.Pass) for statement in handler.body)
    return does_nothing and kind in ("Exception", "BaseException")
