"""An assignment from an answer and ordinary pytest or unittest files."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from autograder.authoring.scaffold import title_of
from autograder.course.folder import HANDOUT_FILE
from autograder.importing.draft import LIMITS, Draft, handout_of
from autograder.importing.hiding import between_marks, with_marks, without_own_decorators
from autograder.importing.neighbours import (
    Neighbours,
    imported_modules,
    is_installed,
    parse,
    read_text,
)
from autograder.importing.suite_files import (
    SuiteFile,
    WrittenTest,
    module_imports,
    names_used,
    reach,
)
from autograder.importing.suite_tasks import only_of_given_code, tasks_for
from autograder.model.assignment import FIXTURES_FILE, Assignment
from autograder.model.errors import KitError
from autograder.source.statements import DEFINITIONS, Names


def draft_from_tests(
    name: str, answer: Path, paths: Sequence[Path], hide: Sequence[str], idle: Collection[str] = ()
) -> Draft:
    """`idle` tests are left out. They are known only once a first draft has a reference."""
    source = read_text(answer)
    tree = parse(source, answer)
    paths = [path for path in dict.fromkeys(paths) if path.resolve() != answer.resolve()]
    files = [_read(path, {name, answer.stem}) for path in paths]
    if not (files := [file for file in files if file.tests]):
        raise KitError("These files hold no tests: no function or method's name begins with test.")
    trees = [file.tree for file in files]
    module = _module_under_test(name, answer, tree, trees)
    tests = [test for file in files for test in file.tests if not test.exemption]
    hidden = _hidden(tests, hide)
    tests = [test for test in tests if _place(test) not in idle]
    public, private, places = _check_files(files, tests, hidden)

    folders = dict.fromkeys(path.parent for path in (*paths, answer))
    own = {module, answer.stem, *(file.path.stem for file in files)}
    seen, unseen = (Neighbours(folders, own) for _ in range(2))
    packages = set(seen.add([tree]).packages)
    for conftest in [path for folder in folders if (path := folder / "conftest.py").is_file()][:1]:
        seen.add_module(FIXTURES_FILE, conftest)
    seen.add(map(ast.parse, public.values()))
    unseen.add(map(ast.parse, private.values()))
    modules = seen.modules | unseen.modules
    shared = [SuiteFile(Path(n), "", ast.parse(code.decode())) for n, code in modules.items()]
    trees += [file.tree for file in shared]

    uses = {test: names_used(reach([test], shared), trees, module) for test in tests}
    # A name that is imported has to exist, even if no test goes on to use it.
    tested = {*module_imports(trees, module)[0].values()}.union(*uses.values())
    members = {getattr(node, "attr", "") for each in trees for node in ast.walk(each)}
    secret: Collection[int] = between_marks(source, "SOLUTION", str(answer))
    if not secret:
        source = without_own_decorators(source, tested)
        secret = _below_docstring(source, tree)
    reference = with_marks(source, secret, tested, members)
    if not idle and (idle := list(map(_place, only_of_given_code(reference, uses)))):
        return draft_from_tests(name, answer, paths, hide, idle)
    tasks = tasks_for(reference, tested, uses, places)
    assignment = Assignment(
        name,
        title_of(name),
        tuple(tasks),
        limits=LIMITS,
        packages=tuple(dict.fromkeys(["numpy", *sorted(packages)])),
        data=tuple(seen.data),
        helpers=tuple(seen.modules),
        module=module,
    )
    missing = sorted(p for p in seen.packages | unseen.packages if not is_installed(p))
    return Draft(
        assignment,
        {**public, **seen.files, HANDOUT_FILE: _handout(assignment, tree)},
        {**private, **unseen.beyond(seen), assignment.filename: reference.encode()},
        [test.name for test in tests if test not in hidden],
        [test.name for test in tests if test in hidden],
        [
            *_omissions(files),
            *(f"{test} is left out, because it uses nothing that students write." for test in idle),
            *(
                f"{p} is neither installed nor one file beside the tests. Install it."
                for p in missing
            ),
        ],
    )


def _read(path: Path, modules: Collection[str]) -> SuiteFile:
    # An assignment is one flat folder, so `from src.clock import` becomes `from clock import`.
    names = "|".join(map(re.escape, modules))
    text = re.sub(rf"(?m)^(\s*from +)[\w.]*\.({names}) +import\b", r"\1\2 import", read_text(path))
    text = re.sub(
        rf"(?m)^(\s*)from +(?!(?:{names}) )[\w.]+ +(import +(?:{names})\b *(?:as +\w+)?)$",
        r"\1\2",
        text,
    )
    return SuiteFile(path, text, parse(text, path))


def _module_under_test(
    name: str, answer: Path, tree: ast.Module, trees: Sequence[ast.Module]
) -> str:
    """The answer's file may be called anything, so this is the module whose names it defines."""
    imported = sorted({module for each in trees for module in imported_modules(each)})
    if named := [module for module in (answer.stem, name) if module in imported]:
        return named[0]
    own = [node for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)]
    defined = {bound for node in own for bound in Names(node).binds}
    everything = [node for each in trees for node in each.body]
    counts = {module: len(names_used(everything, trees, module) & defined) for module in imported}
    best = max(imported, key=lambda m: (counts[m] > 0, not is_installed(m), counts[m]), default="")
    if not counts.get(best):
        raise KitError(
            f"The tests import nothing that {answer} defines. Name the answer first and the tests "
            "after it. Tests that run a program, or feed it stdin, cannot be imported."
        )
    return best


def _hidden(tests: Sequence[WrittenTest], hide: Sequence[str]) -> set[WrittenTest]:
    hidden = {test for test in tests if "hidden" in test.file.path.name.lower()}
    for pattern in hide:
        spelt = re.sub(r"^[^:]*/", "", pattern)
        if not (found := {test for test in tests if test.matches(spelt, test.file.path.name)}):
            raise KitError(
                f"--hide {pattern} matches no test, so nothing was written. Name a test, its "
                f"class or its file, as in {tests[0].name}. A * stands for any text."
            )
        hidden |= found
    return hidden


def _check_files(
    files: Sequence[SuiteFile], tests: Sequence[WrittenTest], hidden: Collection[WrittenTest]
) -> tuple[dict[str, bytes], dict[str, bytes], dict[WrittenTest, str]]:
    """The visible files, the hidden files, and the file that each test went to."""
    copies: dict[bool, dict[str, bytes]] = {False: {}, True: {}}
    places: dict[WrittenTest, str] = {}
    for is_hidden, written in copies.items():
        for file in files:
            if kept := [t for t in tests if t.file is file and (t in hidden) == is_hidden]:
                filename = "test_hidden" if is_hidden else "test_visible"
                filename += f"_{len(written) + 1}.py" if written else ".py"
                written[filename] = file.keeping(kept).encode()
                places |= dict.fromkeys(kept, filename)
    return copies[False], copies[True], places


def _below_docstring(source: str, tree: ast.Module) -> range:
    start = (tree.body[0].end_lineno or 0) if ast.get_docstring(tree) is not None else 0
    return range(start + 1, source.count("\n") + 2)


def _place(test: WrittenTest) -> str:
    return f"{test.file.path.name}::{test.name}"


def _omissions(files: Sequence[SuiteFile]) -> Iterator[str]:
    for file in files:
        for test in file.tests:
            place = _place(test)
            if test.exemption:
                yield f"{place} is left out, because it is marked {test.exemption}."
            elif test.conditions:
                yield f"{place} has lost its condition for skipping, and always runs."


def _handout(assignment: Assignment, answer: ast.Module) -> bytes:
    nodes = {node.name: node for node in answer.body if isinstance(node, DEFINITIONS)}
    parts = []
    for task in assignment.tasks:
        parts.append(f"## {task.title}")
        for name in task.functions:
            node = nodes.get(name)
            parts.append(f"Write `{name}`. {_summary(node)}" if node else f"Set `{name}`.")
        parts.append(f"<!-- task: {task.name} -->")
    return handout_of(assignment, [part.strip() for part in parts], _summary(answer))


def _summary(node: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    """The docstring's first paragraph, as plain text in Markdown. The stub has the rest."""
    first = re.split(r"\n\s*(?:\n|>>>|:)", f"\n{ast.get_docstring(node) or ''}")[0]
    return re.sub(r"([*_<$#\\\[])", r"\\\1", " ".join(first.split()))
