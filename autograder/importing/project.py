"""An instructor's solved assignment: its files, and which of them a piece of code needs."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath

from autograder.intake.text import decoded, python_text
from autograder.model.errors import KitError, NeedsAttention
from autograder.source.notebook import as_source
from autograder.source.statements import reachable

BUNDLED_PACKAGES = Path(__file__).with_name("packages")
"""Small versions of gradescope_utils and nose. They are added to every project."""


@dataclass(frozen=True)
class Project:
    """A solved assignment. Every path is relative to the folder in which its tests run."""

    files: Mapping[str, Path]
    """Where each file is on disk. A file is read only if it is needed."""
    answers: tuple[str, ...]
    """The Python files that students write."""
    tests: tuple[str, ...] = ()
    notebook: str = ""
    python_path: tuple[str, ...] = ()
    """Subfolders, such as `src`, from which modules are imported too."""
    is_one_module: bool = False
    """Whether the instructor named one answer and its tests, and not a folder."""
    edited: Mapping[str, str] = field(default_factory=dict)
    """Python code that takes the place of what is on disk, by path."""

    @property
    def own_files(self) -> list[str]:
        """The paths of the instructor's files, without those of `BUNDLED_PACKAGES`."""
        return [path for path, file in self.files.items() if BUNDLED_PACKAGES not in file.parents]

    def text(self, path: str) -> str:
        return self.edited[path] if path in self.edited else read_text(self.files[path])

    def tree(self, path: str) -> ast.Module:
        return parse(self.text(path), path)

    def contents(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Read these files. Python files are converted to UTF-8, as the kit expects."""
        return {
            path: self.text(path).encode() if is_python(path) else self.files[path].read_bytes()
            for path in sorted(paths)
        }

    def needed_by(self, paths: Iterable[str]) -> set[str]:
        """Return these files, and all the files that they import or name, directly or not."""
        existing = {*self.files, *self.edited}

        def needed_directly_by(path: str) -> set[str]:
            if not is_python(path):
                return set()
            return existing.intersection(
                [*self._possible_modules(path), *self._possible_data(path)]
            )

        return reachable(existing.intersection(paths), needed_directly_by)

    def _possible_modules(self, path: str) -> Iterator[str]:
        """Yield each path at which Python might look for something that this file imports."""
        folder = PurePosixPath(path).parent
        for name in imported_names(self.tree(path)):
            dots = len(name) - len(name.lstrip("."))
            if dots:
                # One dot is the file's own folder, and each further dot is one folder higher.
                starts = [folder, *folder.parents][dots - 1 : dots]
            else:
                starts = [PurePosixPath(), *map(PurePosixPath, self.python_path), folder]
            for place in starts:
                for part in name[dots:].split("."):
                    place /= part
                    yield from (f"{place}.py", str(place / "__init__.py"))

    def _possible_data(self, path: str) -> Iterator[str]:
        """Yield the strings in this file that could be the path of a data file."""
        for node in ast.walk(self.tree(path)):
            named = PurePosixPath(*_path_parts(node))
            if named.suffix not in ("", ".py", ".ipynb", ".md"):
                yield from (str(named), str(PurePosixPath(path).parent / named))

    def packages_imported_by(self, paths: Collection[str]) -> list[str]:
        """List the third-party packages that these files import, other than pytest."""
        imported: set[str] = set()
        for path in filter(is_python, paths):
            imported |= imported_modules(self.tree(path))
        local = {part for path in paths for part in path.removesuffix(".py").split("/")}
        return sorted(
            imported - local - sys.stdlib_module_names - {"pytest", "_pytest", "__main__"}
        )


def is_python(path: str) -> bool:
    return path.endswith(".py")


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        return as_source(python_text(content) or decoded(content))
    except FileNotFoundError:
        raise KitError(f"There is no file {path}. Check the path.") from None
    except NeedsAttention as error:
        raise KitError(f"{path} cannot be read. {error}") from None


@lru_cache(maxsize=256)
def parse(text: str, path: str | Path) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError as error:
        cause = f"this is not valid Python ({error.msg})"
        raise KitError(f"{path}:{error.lineno}: {cause}. Correct it, and import again.") from None


def imported_names(tree: ast.AST) -> Iterator[str]:
    """Yield every dotted name that code imports: `from ..a import b` gives `..a` and `..a.b`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield module
            prefix = f"{module}." if node.module else module
            yield from (prefix + alias.name for alias in node.names)


def imported_modules(tree: ast.AST) -> set[str]:
    """Return the top-level modules that code imports, other than by a relative import."""
    return {name.partition(".")[0] for name in imported_names(tree)} - {""}


def strings_in(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def _path_parts(node: ast.AST) -> list[str]:
    """Return the strings of an expression such as `HERE / "data" / "a.csv"`."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.BinOp(left, ast.Div(), right):
            return _path_parts(left) + _path_parts(right)
        case ast.Call(ast.Attribute(attr="join") | ast.Name(id="Path"), arguments):
            return [part for argument in arguments for part in _path_parts(argument)]
    return []


def matching(patterns: Sequence[str], paths: Collection[str], option: str) -> list[str]:
    """Return the paths that an option's patterns name. Each pattern has to name at least one.

    A pattern is a folder, or a path in which `*` stands for any text. A pattern that fits no whole
    path is tried at every depth, so `deck.py` finds `src/deck.py`.
    """
    found = []
    for written in patterns:
        pattern = written.replace("\\", "/").removeprefix("./").rstrip("/").replace("**/", "*")
        named = [path for path in paths if path == pattern or fnmatchcase(path, pattern)]
        named = named or [path for path in paths if path.startswith(f"{pattern}/")]
        named = named or [path for path in paths if fnmatchcase(path, f"*/{pattern}")]
        if not named:
            raise KitError(
                f"{option} {written} matches no file that can be used, so nothing was written. "
                "Write a path inside the project's folder, such as src/deck.py. A * is any text."
            )
        found += named
    return list(dict.fromkeys(found))
