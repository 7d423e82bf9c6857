"""Finds the tests that would never run, that could not fail, or that need what cannot be done.

pytest says nothing of the first two kinds. This reads the files of checks, and runs none of them.
"""

import ast
import re
from collections.abc import Iterator

from autograder.course import Materials
from autograder.source.statements import FUNCTIONS

_STDIN = "gives student code a stdin, which cannot be done. Pass the text, or patch builtins.input"
_PROGRAM = "runs a program, which would not be the student's. Import their functions and call them"
_PLOT = "looks at a plot, and plots are not graded. Check the numbers behind it"
_LOG = "listens to logging, which does not cross from student code. Check what is returned"
_OUT_OF_REACH = {
    "sys.stdin": _STDIN,
    **dict.fromkeys(("subprocess.run", "subprocess.check_output", "subprocess.Popen"), _PROGRAM),
    **dict.fromkeys(("os.system", "runpy.run_path", "runpy.run_module"), _PROGRAM),
    **dict.fromkeys(("plt.gca", "plt.gcf", "plt.get_fignums"), _PLOT),
    **dict.fromkeys(("caplog", "self.assertLogs", "self.assertNoLogs"), _LOG),
    "doctest.testmod": "would find no examples in student code. Write each one as a test",
    "importlib.reload": "cannot load student code again. Set its globals with monkeypatch",
}
_UNPICKLES = re.compile(r"(pickle|joblib|dill)\.loads?$|read_pickle$")

Fault = tuple[ast.AST, str]


def idle_findings(materials: Materials) -> Iterator[str]:
    """Each with its place and its remedy."""
    trees = _trees(materials)
    inherited = {
        ast.unparse(base).rpartition(".")[2]
        for tree in trees.values()
        for node in ast.walk(tree)
        for base in getattr(node, "bases", ())
    }
    for place, tree in trees.items():
        faults = [*_never_run(tree, inherited), *_cannot_fail(tree), *_out_of_reach(tree)]
        faults += _unpickling(tree)
        for line, problem in sorted({(getattr(node, "lineno", 1), text) for node, text in faults}):
            yield f"{place}:{line}: {problem}."


def shared_state_findings(materials: Materials) -> Iterator[str]:
    """A likely cause, for when the reference fails tests that it passes under pytest."""
    for place, tree in _trees(materials).items():
        for node in (node for node in ast.walk(tree) if isinstance(node, FUNCTIONS)):
            is_wide = any("scope=" in ast.unparse(mark) for mark in node.decorator_list)
            if is_wide or node.name in ("setUpClass", "setup_class", "setUpModule"):
                yield (
                    f"{place}:{node.lineno}: {node.name} runs anew for each check. If a check that "
                    "fails below relies on what an earlier one did, have it do that itself."
                )


def _trees(materials: Materials) -> dict[str, ast.Module]:
    name = materials.assignment.name
    files = {f"assignments/{name}/{file}": code for file, code in materials.visible_checks.items()}
    files |= {f"solutions/{name}/{file}": code for file, code in materials.hidden_checks.items()}
    return {place: ast.parse(code) for place, code in files.items()}


def _is_marked(node: ast.AST) -> bool:
    return any("mark.task(" in ast.unparse(mark) for mark in getattr(node, "decorator_list", ()))


def _is_test(node: ast.AST) -> bool:
    if not isinstance(node, FUNCTIONS):
        return False
    is_fixture = any("fixture" in ast.unparse(mark) for mark in node.decorator_list)
    return _is_marked(node) or (node.name.startswith("test") and not is_fixture)


def _holds_tests(node: ast.AST) -> bool:
    return isinstance(node, ast.ClassDef) and any(map(_is_test, node.body))


def _names_used(tree: ast.Module) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _never_run(tree: ast.Module, inherited: set[str]) -> Iterator[Fault]:
    used = _names_used(tree)
    for scope in ast.walk(tree):
        body = getattr(scope, "body", None)
        body = body if isinstance(body, list) else []
        latest = {getattr(node, "name", ""): node for node in body}
        is_main = isinstance(scope, ast.If) and "__main__" in ast.unparse(scope.test)
        for node in (node for node in body if _is_test(node) or _holds_tests(node)):
            never = f"{node.name} never runs"
            if (later := latest[node.name]) is not node:
                yield node, f"{never}, because line {later.lineno} uses its name again. Rename one"
            elif is_main or (isinstance(scope, FUNCTIONS) and node.name not in used):
                yield node, f"{never}, because it is inside another block. Indent it less"
            elif _is_test(node) and not node.name.startswith("test"):
                yield node, f"{never}. Begin its name with test_"
            elif _holds_tests(node) and node.name not in inherited and (why := _ignored(node)):
                yield node, f"{never}. {why}"


def _ignored(node: ast.ClassDef) -> str:
    """Why pytest would not collect this class, as a remedy."""
    parts = [ast.unparse(part) for part in node.body]
    if "__test__ = False" in parts:
        return "Remove its __test__ = False"
    if any(ast.unparse(base) != "object" for base in node.bases):
        return ""
    if not node.name.startswith("Test"):
        return "Begin its name with Test, or derive it from unittest.TestCase"
    has_init = any(part.startswith(("def __init__(", "def __new__(")) for part in parts)
    return "Rename its __init__ to setup_method" if has_init else ""


def _cannot_fail(tree: ast.Module) -> Iterator[Fault]:
    # What is only tried, to see whether it raises, needs no assertion.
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
            case ast.FunctionDef(body=[*_, ast.Return(ast.Compare()) as last]) if _is_test(
                node
            ) and node.name not in _names_used(tree):
                yield last, f"pytest ignores what {node.name} returns. Write assert for return"
            case ast.ExceptHandler(kind, _, [ast.Pass()]) if _swallows_assertions(kind):
                owner = next(n for n in ast.walk(tree) if node in getattr(n, "handlers", ()))
                if any(isinstance(part, ast.Assert) for part in owner.body):  # type: ignore[attr-defined]
                    yield node, "this except swallows the assert above it. Use pytest.raises"


def _swallows_assertions(kind: ast.expr | None) -> bool:
    return kind is None or ast.unparse(kind) in ("Exception", "BaseException")


def _out_of_reach(tree: ast.Module) -> Iterator[Fault]:
    for node in ast.walk(tree):
        match node:
            case (
                ast.Attribute(ast.Name(owner), name)
                | ast.Call(args=[ast.Name(owner), ast.Constant(str(name)), *_])
            ):
                name = f"{owner}.{name}"
            case ast.arg(name) | ast.Constant("sys.stdin" as name):
                pass
            case _:
                continue
        if name in _OUT_OF_REACH:
            yield node, f"{name} {_OUT_OF_REACH[name]}"


def _unpickling(tree: ast.Module) -> Iterator[Fault]:
    """At the top level there is no student yet, so what is loaded there is the author's own."""
    for function in (node for node in ast.walk(tree) if isinstance(node, FUNCTIONS)):
        for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
            if _UNPICKLES.search(name := ast.unparse(call.func)):
                remedy = "Load your own data at the top of the file"
                yield call, f"{name} would run any code that a student put in the data. {remedy}"
