"""Finds faults in the files of checks that pytest would not report. It runs none of the files.

The faults are a test that never runs or cannot fail, a visible test whose public and private copies
differ, and a hidden test that imports a copy of the reference, which student code could import too.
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
"""A syntax node, and a message that says what is wrong with it and how to fix it."""


def check_file_findings(materials: Materials) -> list[str]:
    """Report the tests that never run, cannot fail, or differ between their two copies."""
    # An imported notebook's test file is generated from its cells, so there is none to inspect.
    if materials.assignment.notebook:
        return []
    return [*_useless_tests(materials), *_differing_copies(materials)]


def reference_import_findings(materials: Materials, hidden_files: Collection[str]) -> Iterator[str]:
    """Report each copy of the reference that a hidden file imports, directly or indirectly."""
    files = materials.files_beside_student(hidden=True)
    private = {path for path in files if path.endswith(".py") and path not in materials.public}
    for path in sorted(hidden_files):
        # conftest.py and fixtures.py are loaded for every test, without any import line.
        seen = {path, *(file for file in files if file.endswith(("conftest.py", FIXTURES_FILE)))}
        waiting = list(seen)
        while waiting:
            words = _words_on_import_lines(files[waiting.pop()])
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


def _words_on_import_lines(code: bytes) -> set[str]:
    """Return every word on lines such as `import a.b` and `import_module("a")`."""
    lines = re.findall(r".*(?:import|run_path|run_module).*", code.decode(errors="replace"))
    return set(re.findall(r"\w+", " ".join(lines)))


def _module_name(path: str) -> str:
    """Return `deck` for `src/deck.py`, and for `src/deck/__init__.py`."""
    return path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]


def _differing_copies(materials: Materials) -> Iterator[str]:
    """Report each visible test that the private copy of its file has changed or left out."""
    name = materials.assignment.name
    for path in materials.visible_checks.keys() & materials.hidden_checks.keys():
        private_nodes = ast.walk(ast.parse(materials.private[path]))
        private = {ast.dump(node) for node in private_nodes if is_test(node)}
        for node in ast.walk(ast.parse(materials.public[path])):
            if isinstance(node, FUNCTIONS) and is_test(node) and ast.dump(node) not in private:
                yield (
                    f"assignments/{name}/{path}:{node.lineno}: {node.name} is not the same in "
                    f"solutions/{name}/{path}, which is used for marking. Change both alike."
                )


def _useless_tests(materials: Materials) -> Iterator[str]:
    """Report the tests that never run or cannot fail, unless `left_out` names them."""
    assignment = materials.assignment
    # Where a file has two copies, only the private one is read: it holds the visible tests too.
    files = materials.visible_checks | materials.hidden_checks
    trees = {path: ast.parse(code) for path, code in files.items()}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    used |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for path, tree in trees.items():
        side = "solutions" if path in materials.hidden_checks else "assignments"
        for node, problem in [*_never_run(tree, used), *_cannot_fail(tree, used)]:
            line = getattr(node, "lineno", 1)
            enclosing = [
                each.name
                for each in ast.walk(tree)
                if isinstance(each, DEFINITIONS) and each.lineno <= line <= last_line(each)
            ]
            if not matches_test(assignment.left_out, "::".join([path, *enclosing])):
                yield f"{side}/{assignment.name}/{path}:{line}: {problem}."


def is_test(node: ast.AST) -> bool:
    """Whether this is a function that its author meant as a test, by its name or its mark."""
    if not isinstance(node, FUNCTIONS):
        return False
    marks = " ".join(map(ast.unparse, node.decorator_list))
    return "mark.task(" in marks or (node.name.startswith("test") and "fixture" not in marks)


def _never_run(tree: ast.Module, used: set[str]) -> Iterator[Fault]:
    """Find the tests that pytest would not collect. `used` has the names that any code mentions."""
    for scope in ast.walk(tree):
        body = scope.body if isinstance(scope, (ast.Module, ast.If, *DEFINITIONS)) else []
        definitions = [node for node in body if isinstance(node, DEFINITIONS)]
        latest = {node.name: node for node in definitions}
        for node in definitions:
            parts = node.body if isinstance(node, ast.ClassDef) else [node]
            if not any(map(is_test, parts)):
                continue
            # Another test may call this function, or inherit from this class.
            never, is_unused = f"{node.name} never runs", node.name not in used
            if latest[node.name] is not node:
                line = latest[node.name].lineno
                yield node, f"{never}, because line {line} uses its name again. Rename one"
            elif is_main_guard(scope) or (isinstance(scope, FUNCTIONS) and is_unused):
                yield node, f"{never}, because it is inside another block. Indent it less"
            elif isinstance(node, FUNCTIONS) and not node.name.startswith("test"):
                yield node, f"{never}. Begin its name with test_"
            elif isinstance(node, ast.ClassDef) and is_unused and _how_to_get_collected(node):
                yield node, f"{never}. {_how_to_get_collected(node)}"


def _how_to_get_collected(node: ast.ClassDef) -> str:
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
    # A bare comparison inside `try` or `with raises` is fine: it is run to see whether it raises.
    tried: set[ast.stmt] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Try):
            tried.update(node.body)
        if isinstance(node, ast.With) and "raises" in ast.unparse(node.items[0]).lower():
            tried.update(node.body)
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
