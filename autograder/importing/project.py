"""Finds an instructor's project on disk: its files, the answers and the tests among them."""

import ast
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from autograder.authoring.check_files import is_test
from autograder.importing.local_imports import (
    LocalImports,
    imported_modules,
    imported_names,
    is_installed,
    parse,
    read_text,
)
from autograder.model.errors import KitError
from autograder.source.statements import Names

_MOST_FILES = 20_000
_MOST_BYTES = 2**30
_NOT_ENTERED = ("__pycache__", "__MACOSX", "node_modules", "*.egg-info", ".*")
_PYTEST_SETTINGS = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
_TEST_NAMES = re.compile(r"^(python_functions|python_classes) *=\s*(\[[^\]]*\]|.*)", re.MULTILINE)
_OTTER = re.compile(rb"^(OK_FORMAT *=|test *= *\{[^}]*suites|(import|from) otter\b)", re.MULTILINE)
_DOCTEST_SUITE = re.compile(rb"\bDoc(Test|File)Suite\b")
_DOCTEST = re.compile(rb"^\s*(>>> |(import|from) doctest\b)", re.MULTILINE)


class _TooLarge(KitError):
    """The folder holds far more than one assignment."""


@dataclass(frozen=True)
class Project:
    """A solved assignment as its instructor keeps it."""

    files: Mapping[str, bytes]
    """Every file, by its path in the project."""
    answers: tuple[str, ...]
    """The files that students write."""
    tests: tuple[str, ...]
    python_path: tuple[str, ...] = ()
    is_one_module: bool = False
    """Whether the instructor named one answer and its tests, and not a folder."""

    @property
    def notebooks(self) -> list[str]:
        return [path for path in self.answers if path.endswith(".ipynb")]

    def text(self, path: str) -> str:
        return self.files[path].decode()

    def tree(self, path: str) -> ast.Module:
        return parse(self.text(path), path)


def matching(patterns: Sequence[str], paths: Collection[str], option: str) -> list[str]:
    """The paths that the patterns name, in the patterns' order. Each has to name at least one.

    A pattern is a path, in which `*` stands for any text, or a folder. If it names nothing from the
    top of the project, it may name a file at any depth.
    """
    found = []
    for written in patterns:
        pattern = written.replace("\\", "/").removeprefix("./").rstrip("/").replace("**/", "*")
        named = [path for path in paths if path == pattern or fnmatchcase(path, pattern)]
        named = named or [path for path in paths if path.startswith(f"{pattern}/")]
        named = named or [path for path in paths if fnmatchcase(path, f"*/{pattern}")]
        if not named:
            raise KitError(
                f"{option} {written} matches no file, so nothing was written. Write a path inside "
                "the project's folder, such as src/deck.py. A * stands for any text."
            )
        found += named
    return list(dict.fromkeys(found))


def project_in(folder: Path, patterns: Sequence[str], test_paths: Sequence[Path]) -> Project:
    """The project in `folder`, where `patterns` name the files that students write."""
    files = _read_folder(folder)
    tests = [path for path in files if _holds_tests(path, files[path])]
    code = [path for path in files if path.endswith((".py", ".ipynb"))]
    if others := [p for p in patterns if p in files and p not in code]:
        raise KitError(f"--files {others[0]}: students can write only .py files and a notebook.")
    # `*.py` means the modules, and not their tests too.
    answers = [
        path
        for path in matching(patterns, code, "--files")
        if path not in tests and PurePosixPath(path).name not in ("conftest.py", "setup.py")
    ]
    if not answers:
        raise KitError("--files names only tests. Name the files that students write.")
    if test_paths:
        tests = [_path_inside(folder, path, files) for path in test_paths]
    for path in answers:
        if path.endswith(".py"):
            files[path] = read_text(folder / path).encode()
    return _completed(Project(files, tuple(answers), tuple(dict.fromkeys(tests))))


def project_around(name: str, answer: Path, test_paths: Sequence[Path]) -> Project:
    """The project of one answer, which is put where its tests look for it."""
    source = read_text(answer)
    answer = answer.resolve()
    texts = {path.resolve(): read_text(path) for path in test_paths if path.resolve() != answer}
    trees = {path: parse(text, path) for path, text in texts.items()}
    if not trees:
        raise KitError("Name the answer first, and its test files after it.")
    root = _root_of_tests(list(trees))
    root, place = _place_of_answer(name, answer, parse(source, answer), root, trees.values())
    tests = {path.relative_to(root).as_posix(): path for path in trees}
    # The answer may lie apart from the tests, with modules and data of its own.
    needed = LocalImports([root, answer.parent], {place, place.removesuffix(".py"), answer.stem})
    needed.add([ast.parse(source)], place)
    for path, original in tests.items():
        needed.add([trees[original]], path)
    try:
        files = _read_folder(root)
    except _TooLarge:
        files = {}
    if answer.is_relative_to(root):
        files.pop(answer.relative_to(root).as_posix(), None)
    files |= {**needed.files, place: source.encode()}
    files |= {path: texts[original].encode() for path, original in tests.items()}
    # `tests/*.py` also names the helpers, which pytest must not be asked to run.
    suites = [path for path in tests if _holds_tests(path, files[path], named=True)]
    return _completed(Project(files, (place,), tuple(suites or tests), is_one_module=True))


def _completed(project: Project) -> Project:
    """Refuse a suite that pytest cannot run, and find the folders from which code is imported."""
    if project.tests:
        python_path = [*_configured_path(project.files), *_folders_of_answers(project)]
        project = replace(project, python_path=tuple(dict.fromkeys(python_path)))
    if not project.notebooks:
        _refuse_other_test_names(project.files)
        _refuse_other_tools(project)
    return project


def _refuse_other_test_names(files: Mapping[str, bytes]) -> None:
    """Tests run with pytest's usual settings, so one with another kind of name would be lost."""
    for name in _PYTEST_SETTINGS:
        for setting, value in _TEST_NAMES.findall(files.get(name, b"").decode(errors="replace")):
            usual = "test" if setting == "python_functions" else "Test"
            patterns = re.findall(r"[\w*?]+", value)
            if others := [pattern for pattern in patterns if not pattern.startswith(usual)]:
                raise KitError(
                    f"{name} sets {setting} to {others[0]}, which is not supported. Give those "
                    f"tests names that begin with {usual}, and take the setting out."
                )


def _refuse_other_tools(project: Project) -> None:
    files = project.files
    has_tests = any(_holds_tests(path, files[path], named=True) for path in project.tests)
    suspects = [p for p in files if p.endswith(".py") and (p in project.tests or not has_tests)]
    remedy = "Write its cases as pytest or unittest tests."
    for path in suspects:
        if _OTTER.search(files[path]):
            raise KitError(f"{path} is a test for Otter or OK, which is not supported. {remedy}")
    for path in suspects:
        if (_DOCTEST_SUITE if has_tests else _DOCTEST).search(files[path]):
            raise KitError(f"{path} is a doctest suite, which is not supported. {remedy}")
    if not has_tests:
        raise KitError(
            "These files hold no tests: no function or method's name begins with test. "
            "Tests are looked for in the .py files that have `test` in their names. "
            "If they are in an nbgrader notebook, name that in --files too."
        )


def _read_folder(folder: Path) -> dict[str, bytes]:
    if not folder.is_dir():
        raise KitError(f"There is no folder {folder}. Check the path.")
    paths, size = [], 0
    for path in _files_below(folder):
        paths.append(path)
        size += path.stat().st_size
        if len(paths) > _MOST_FILES or size > _MOST_BYTES:
            raise _TooLarge(
                f"{folder} holds more than {_MOST_FILES:,} files or 1 GiB. "
                "Copy the one assignment into a folder of its own."
            )
    return {path.relative_to(folder).as_posix(): _content(path) for path in sorted(paths)}


def _files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        # The project may lie in the course's own folder, beside the other assignments' answers.
        is_course = {"assignments", "solutions"} <= set(folders)
        skipped = (
            *_NOT_ENTERED,
            *(("assignments", "solutions", "build", "grades") if is_course else ()),
        )
        folders[:] = [name for name in folders if not any(fnmatchcase(name, s) for s in skipped)]
        for name in names:
            path = Path(parent, name)
            if not name.startswith(".") and os.access(path, os.R_OK) and path.is_file():
                yield path


def _content(path: Path) -> bytes:
    """A file's bytes. Python files are brought to UTF-8, which is how the kit reads them."""
    if path.suffix == ".py":
        try:
            return read_text(path).encode()
        except KitError:
            return path.read_bytes().decode(errors="replace").encode()
    return path.read_bytes()


def _holds_tests(path: str, content: bytes, named: bool = False) -> bool:
    """A file that the instructor has `named` as one of tests may be called anything."""
    name = PurePosixPath(path).name.lower()
    if not (named or "test" in name) or not name.endswith(".py") or name == "conftest.py":
        return False
    try:
        nodes = list(ast.walk(ast.parse(content.decode())))
    except (SyntaxError, ValueError):
        # The import then names the line, where leaving the file out would lose its points.
        return b"def test" in content
    # A class may inherit all its tests, or be given them in a loop.
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and node.bases]
    is_suite = (named or name.startswith("test_")) and any(
        "Test" in word for node in classes for word in (node.name, *map(ast.unparse, node.bases))
    )
    return is_suite or any(map(is_test, nodes))


def _path_inside(folder: Path, path: Path, files: Collection[str]) -> str:
    for candidate in (path, folder / path):
        relative = Path(os.path.relpath(candidate.resolve(), folder.resolve())).as_posix()
        if relative in files:
            return relative
    raise KitError(f"{path} is not a file in {folder}. Check the path.")


def _configured_path(files: Mapping[str, bytes]) -> Iterator[str]:
    """The folders that pytest's `pythonpath` setting names."""
    for name in _PYTEST_SETTINGS:
        text = files.get(name, b"").decode(errors="replace")
        for value in re.findall(r"^pythonpath *=\s*(\[[^\]]*\]|.*)", text, re.MULTILINE):
            for word in re.findall(r"[\w./-]+", value):
                folder = PurePosixPath(word).as_posix()
                if any(path.startswith(f"{folder}/") for path in files):
                    yield folder


def _folders_of_answers(project: Project) -> Iterator[str]:
    """Folders such as `src`, if the tests import an answer as though that were the top."""
    imported = {name for path in project.tests for name in imported_modules(project.tree(path))}
    for answer in project.answers:
        parts = answer.removesuffix(".py").split("/")
        if parts[0] not in imported:
            depths = [depth for depth, part in enumerate(parts) if part in imported]
            yield from ("/".join(parts[:depth]) for depth in depths[:1])


def _root_of_tests(paths: Sequence[Path]) -> Path:
    """The folder in which the instructor runs these tests."""
    root = Path(os.path.commonpath([path.parent for path in paths]))
    while root != root.parent and (
        root.name in ("test", "tests") or (root / "__init__.py").exists()
    ):
        root = root.parent
    return root


def _place_of_answer(
    name: str, answer: Path, tree: ast.Module, root: Path, tests: Iterable[ast.Module]
) -> tuple[Path, str]:
    """The project's folder, and the path in it at which the tests expect the answer."""
    nodes = [node for test in tests for node in ast.walk(test)]
    imported = {
        module for node in nodes if isinstance(node, ast.stmt) for module in imported_names(node)
    }
    words = {w for n in nodes if isinstance(n, ast.Constant) for w in str(n.value).split()}
    for module in sorted(imported | words, key=len, reverse=True):
        parts = tuple(module.removesuffix(".py").replace("/", ".").lstrip(".").split("."))
        if len(parts) > 1 and answer.with_suffix("").parts[-len(parts) :] == parts:
            top = answer.parents[len(parts) - 1]
            return (top if root.is_relative_to(top) else root), "/".join(parts) + ".py"
    if answer.is_relative_to(root) and any(module.startswith(".") for module in imported):
        return root, answer.relative_to(root).as_posix()
    for module in (answer.stem, name):
        if module in imported or any(PurePosixPath(word).name == f"{module}.py" for word in words):
            return root, f"{module}.py"
    # The answer's file may be called anything, so look for the module whose names it defines.
    own = [node for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)]
    defined = {bound for node in own for bound in Names(node).binds}
    attributes = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    aliases = {n.name: n.asname for n in nodes if isinstance(n, ast.alias) and n.asname}

    def names_taken(module: str) -> int:
        spellings = {f"{m}.{n}" for m in (module, aliases.get(module)) for n in (*defined, "*")}
        return len(spellings & (imported | attributes))

    candidates = [m for m in sorted(imported) if not m.startswith(".") and names_taken(m)]
    if candidates:
        best = max(candidates, key=lambda m: (not is_installed(m.split(".")[0]), names_taken(m)))
        return root, best.replace(".", "/") + ".py"
    return root, answer.name
