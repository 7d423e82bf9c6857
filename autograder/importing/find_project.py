"""Turns the paths that the instructor gave to `autograder import` into a `Project`."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from autograder.authoring.check_files import is_test
from autograder.importing.project import (
    BUNDLED_PACKAGES,
    Project,
    imported_modules,
    imported_names,
    is_python,
    matching,
    parse,
    read_text,
    strings_in,
)
from autograder.intake.kinds import is_junk
from autograder.model.errors import KitError
from autograder.source.statements import IMPORTS, Names

_MOST_FILES = 20_000
_MOST_BYTES = 2**30
_COURSE_FOLDERS = {"assignments", "solutions", "build", "grades"}
_PYTEST_SETTINGS = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
_OTTER = re.compile(rb"^(OK_FORMAT *=|test *= *\{[^}]*suites|(import|from) otter\b)", re.MULTILINE)
_DOCTEST_SUITE = re.compile(rb"\bDoc(Test|File)Suite\b")
_DOCTEST = re.compile(rb"^\s*(>>> |(import|from) doctest\b)", re.MULTILINE)


def find_project(name: str, paths: Sequence[Path], patterns: Sequence[str] = ()) -> Project:
    """Find what the assignment `name` is made from. `patterns` are those of `--files`."""
    suffixes = [path.suffix.lower() for path in paths]
    if patterns:
        return _project_from_folder(paths[0], patterns, paths[1:])
    if paths[0].is_dir():
        raise KitError(f'Say which files of {paths[0]} students write, as in --files "src/*.py".')
    if suffixes == [".ipynb"]:
        return _project_from_notebook(paths[0], [])
    if len(paths) > 1 and set(suffixes) == {".py"}:
        answer, *test_files = (path.resolve() for path in paths)
        return _project_from_answer(name, answer, test_files)
    raise KitError(
        "Give a project's folder and --files, or one nbgrader source notebook (each is an "
        "assignment of its own), or the answer's .py file and then the .py files of its tests."
    )


def _project_from_folder(
    folder: Path, patterns: Sequence[str], named_tests: Sequence[Path]
) -> Project:
    if not folder.is_dir():
        raise KitError(f"There is no folder {folder}. Check the path.")
    files = _files_in(folder)
    if _is_too_large(files):
        raise KitError(
            f"{folder} holds more than {_MOST_FILES:,} files or 1 GiB. "
            "Copy the one assignment into a folder of its own."
        )
    code = [path for path in files if path.endswith((".py", ".ipynb"))]
    if others := [pattern for pattern in patterns if pattern in files and pattern not in code]:
        raise KitError(f"--files {others[0]}: students can write only .py files and a notebook.")
    tests = [path for path in code if "test" in files[path].name.lower()]
    tests = [path for path in tests if _holds_tests(files[path])]
    # A pattern such as `*.py` also fits the tests, which students do not write.
    answers = [
        path
        for path in matching(patterns, code, "--files")
        if path not in tests and files[path].name not in ("conftest.py", "setup.py")
    ]
    if not answers:
        raise KitError("--files names only tests. Name the files that students write.")
    if notebook := next((path for path in answers if not is_python(path)), None):
        answers.remove(notebook)
        return _project_from_notebook(files[notebook], [files[path] for path in answers])
    if named_tests:
        tests = list(dict.fromkeys(_path_in(folder, test) for test in named_tests))
    return _with_tests(Project(files, tuple(answers)), tests)


def _path_in(folder: Path, file: Path) -> str:
    """Return a file's path relative to `folder`. `file` may already be relative to `folder`."""
    for found in (file.resolve(), (folder / file).resolve()):
        if found.is_file() and found.is_relative_to(folder.resolve()):
            return found.relative_to(folder.resolve()).as_posix()
    raise KitError(f"{file} is not a file in {folder}. Check the path.")


def _project_from_notebook(notebook: Path, modules: Sequence[Path]) -> Project:
    """Make a project of the notebook's folder. Students also write the `modules`."""
    for module in modules:
        if module.suffix != ".py":
            raise KitError(f"--files names {notebook} and {module}. Import each by itself.")
        if notebook.parent not in module.parents:
            raise KitError(f"{module} is not in the folder of {notebook}. Move it there, or below.")
    files = {**_bundled_files(), **_files_in(notebook.parent), notebook.name: notebook}
    answers = tuple(module.relative_to(notebook.parent).as_posix() for module in modules)
    return Project(files, answers, notebook=notebook.name)


def _project_from_answer(name: str, answer: Path, test_files: Sequence[Path]) -> Project:
    """Make a project of the tests' folder, and put the answer where the tests look for it."""
    trees = {file: parse(read_text(file), file) for file in test_files if file != answer}
    if not trees:
        raise KitError("Name the answer first, and its test files after it.")
    root = Path(os.path.commonpath([file.parent for file in trees]))
    # pytest is run from above a `tests` folder, and from above any package.
    while root.name and (root.name in ("test", "tests") or (root / "__init__.py").exists()):
        root = root.parent
    all_tests = ast.Module([node for tree in trees.values() for node in tree.body], [])
    place = _place_of_answer(name, answer, root, all_tests)
    top = answer.parent
    if "/" in place and answer.match(place):
        # The tests name the answer's real folders, as in `from src.calc import add`.
        top = answer.parents[place.count("/")]
        root = top if top in root.parents else root
    tests = {file.relative_to(root).as_posix(): file for file in trees}
    beside_tests = {path: file for path, file in _files_in(root).items() if file != answer}
    # The answer may be in another folder than the tests, with modules and data of its own.
    everything = Project({**_files_in(top), **beside_tests, **tests, place: answer}, (place,))
    files = {path: everything.files[path] for path in everything.needed_by([place, *tests])}
    # From a huge folder, such as a home folder, take only the files that the code names.
    if not _is_too_large(beside_tests):
        files = beside_tests | files
    # `tests/*.py` also names the helpers, which pytest must not be asked to run.
    suites = [path for path, file in tests.items() if _holds_tests(file, is_named=True)]
    return _with_tests(Project(files, (place,), is_one_module=True), suites or list(tests))


def _place_of_answer(name: str, answer: Path, root: Path, tests: ast.Module) -> str:
    """Return the path at which the tests expect the answer, whose file may be called anything."""
    imported = set(imported_names(tests))
    if root in answer.parents and any(module.startswith(".") for module in imported):
        return answer.relative_to(root).as_posix()
    statements = parse(read_text(answer), answer).body
    own = [node for node in statements if not isinstance(node, IMPORTS)]
    defined = {"*"}.union(*(Names(node).binds for node in own))
    # In `from leap import leap`, the second `leap` is the answer's function, and not a module.
    modules = imported - {f"{answer.stem}.{each}" for each in defined}
    places = {module: module.replace(".", "/") + ".py" for module in modules if module[0] != "."}
    # First look for the answer's own file name, or the assignment's, in imports and in strings.
    words = [word for text in strings_in(tests) for word in text.split()]
    mentioned = [*places.values(), *words, *(PurePosixPath(word).name for word in words)]
    endings = [path for path in mentioned if answer.as_posix().endswith(f"/{path}")]
    if endings or f"{name}.py" in mentioned:
        return max(endings, key=len, default=f"{name}.py")

    # Failing that, choose the module from which the tests take most of the answer's names.
    nodes = list(ast.walk(tests))
    taken = imported | {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    aliases = {node.name: node.asname for node in nodes if isinstance(node, ast.alias)}
    ranked = []
    for module, place in places.items():
        spellings = {f"{m}.{each}" for m in (module, aliases.get(module)) for each in defined}
        if count := len(spellings & taken):
            is_missing = find_spec(module.partition(".")[0]) is None
            ranked.append((is_missing, count, place))
    return max(ranked)[-1] if ranked else answer.name


def _with_tests(project: Project, tests: Sequence[str]) -> Project:
    """Complete a project with its tests, and refuse tests that pytest would not run."""
    project = replace(project, tests=tuple(tests))
    _refuse_other_tools(project)
    for setting, usual in {"python_functions": "test", "python_classes": "Test"}.items():
        for file, pattern in _pytest_setting(project, setting):
            if not pattern.startswith(usual):
                raise KitError(
                    f"{file} sets {setting} to {pattern}, which is not supported. Give those "
                    f"tests names that begin with {usual}, and take the setting out."
                )
    folders = [str(PurePosixPath(word)) for _, word in _pytest_setting(project, "pythonpath")]
    imported = {module for path in tests for module in imported_modules(project.tree(path))}
    for answer in project.answers:
        # If the tests import `shop`, then `src/shop/till.py` puts `src` on the path.
        parts = answer.removesuffix(".py").split("/")
        depth = next((depth for depth, part in enumerate(parts) if part in imported), 0)
        folders.append("/".join(parts[:depth]))
    existing = {
        str(folder) for path in project.files for folder in PurePosixPath(path).parents[:-1]
    }
    python_path = tuple(folder for folder in dict.fromkeys(folders) if folder in existing)
    return replace(project, files={**_bundled_files(), **project.files}, python_path=python_path)


def _pytest_setting(project: Project, setting: str) -> Iterator[tuple[str, str]]:
    """Yield the file and each word of a pytest setting, such as ("pytest.ini", "src")."""
    for file in _PYTEST_SETTINGS:
        text = project.text(file) if file in project.files else ""
        # The value is a list in brackets, or else the rest of the line.
        if found := re.search(rf"(?m)^{setting} *=\s*(\[[^\]]*\]|.*)", text):
            yield from ((file, word) for word in re.findall(r"[\w*?./-]+", found[1]))


def _refuse_other_tools(project: Project) -> None:
    """Refuse Otter's tests and doctest suites, and a project that has no tests for pytest."""
    has_tests = any(_holds_tests(project.files[path], is_named=True) for path in project.tests)
    suspects = project.tests if has_tests else list(filter(is_python, project.files))
    doctest = _DOCTEST_SUITE if has_tests else _DOCTEST
    for kind, sign in {"a test for Otter or OK": _OTTER, "a doctest suite": doctest}.items():
        for path in suspects:
            if sign.search(project.files[path].read_bytes()):
                remedy = "Write its cases as pytest or unittest tests."
                raise KitError(f"{path} is {kind}, which is not supported. {remedy}")
    if not has_tests:
        raise KitError(
            "These files hold no tests: no function or method's name begins with test. "
            "Tests are looked for in the .py files that have `test` in their names. "
            "If they are in an nbgrader notebook, name that in --files too."
        )


def _holds_tests(file: Path, is_named: bool = False) -> bool:
    """Whether pytest would find tests in a file. `is_named` says that the instructor named it."""
    if file.suffix != ".py" or file.name == "conftest.py":
        return False
    text = read_text(file)
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError:
        # Keep the file, so that its syntax error is reported and its tests are not silently lost.
        return "def test" in text
    # A class may inherit all its tests, or be given them in a loop.
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and node.bases]
    names = [name for node in classes for name in (node.name, *map(ast.unparse, node.bases))]
    if (is_named or file.name.startswith("test_")) and any("Test" in name for name in names):
        return True
    return any(map(is_test, nodes))


def _files_in(folder: Path) -> dict[str, Path]:
    """List a folder's files by relative path. In a huge folder, the deepest files are left out."""
    files: dict[str, Path] = {}
    folders = [folder]
    while folders and len(files) <= _MOST_FILES:
        current = folders.pop(0)
        entries = {entry.name: entry for entry in current.glob("*")}
        # The project may lie in the course's own folder, beside the other assignments' answers.
        skipped = _COURSE_FOLDERS if {"assignments", "solutions"} <= entries.keys() else ()
        for name, entry in entries.items():
            if is_junk(name) or name in skipped or not os.access(entry, os.R_OK):
                continue
            if entry.is_file():
                files[entry.relative_to(folder).as_posix()] = entry
            elif not any(entry.glob("pyvenv.cfg")) and not _leads_back_up(entry):
                folders.append(entry)
    return dict(sorted(files.items()))


def _leads_back_up(link: Path) -> bool:
    """Whether a link points to a folder that holds it, so that following it would never end."""
    return link.parent.resolve().is_relative_to(link.resolve())


def _is_too_large(files: Mapping[str, Path]) -> bool:
    size = sum(file.stat().st_size for file in files.values())
    return len(files) > _MOST_FILES or size > _MOST_BYTES


def _bundled_files() -> dict[str, Path]:
    """List the bundled packages' files. `nose/tools.py` is stored as `nose/tools.py.in`."""
    files = {file.relative_to(BUNDLED_PACKAGES): file for file in BUNDLED_PACKAGES.rglob("*.in")}
    return {path.with_suffix("").as_posix(): file for path, file in files.items()}
