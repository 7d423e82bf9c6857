"""Reads from its text what code needs: the instructor's own modules, data files and packages."""

import ast
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from autograder.intake.text import decoded, python_text
from autograder.model.errors import KitError, NeedsAttention
from autograder.source.notebook import as_source


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        return as_source(python_text(content) or decoded(content))
    except FileNotFoundError:
        raise KitError(f"There is no file {path}. Check the path.") from None
    except NeedsAttention as error:
        raise KitError(f"{path} cannot be read. {error}") from None


def parse(text: str, place: object) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError as error:
        cause = f"this is not valid Python ({error.msg})"
        raise KitError(f"{place}:{error.lineno}: {cause}. Correct it, and import again.") from None


def imported_names(tree: ast.AST) -> Iterator[str]:
    """Every dotted name that the code imports: `from ..a import b` gives `..a` and `..a.b`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield module
            prefix = f"{module}." if node.module else module
            yield from (prefix + alias.name for alias in node.names)


def imported_modules(tree: ast.AST) -> Iterator[str]:
    """The top-level name of each module that the code imports, other than by a relative import."""
    return (name.partition(".")[0] for name in imported_names(tree) if not name.startswith("."))


def is_installed(module: str) -> bool:
    return module in sys.stdlib_module_names or find_spec(module) is not None


@dataclass
class LocalImports:
    """The files and packages that some code uses, directly or through those files."""

    folders: Collection[Path]
    """Where to look. Each file is known by its path below the first folder that has it."""
    own: Collection[str] = ()
    """Modules and paths that the caller accounts for, and that are not followed."""
    python_path: Collection[str] = ()
    """Subfolders, such as `src`, from which modules are imported too."""
    modules: dict[str, bytes] = field(default_factory=dict)
    data: dict[str, bytes] = field(default_factory=dict)
    packages: set[str] = field(default_factory=set)
    """What is imported from outside the folders and the standard library."""

    @property
    def files(self) -> dict[str, bytes]:
        return self.modules | self.data

    def beyond(self, other: "LocalImports") -> dict[str, bytes]:
        """The files that this code uses and `other` does not."""
        theirs = other.files
        return {name: content for name, content in self.files.items() if name not in theirs}

    def add(self, trees: Iterable[ast.AST], path: str = "") -> "LocalImports":
        """Follow what `trees` import and name. They are the code of the file at `path`."""
        beside = PurePosixPath(path).parent
        for tree in trees:
            for name in imported_names(tree):
                self._follow_import(name, beside)
            for name in _file_names(tree):
                for candidate in (name, (beside / name).as_posix()):
                    if found := self._find(candidate):
                        self.data[candidate] = found.read_bytes()
        return self

    def _follow_import(self, name: str, beside: PurePosixPath) -> None:
        dots = len(name) - len(name.lstrip("."))
        parts = name[dots:].split(".")
        if dots:
            starts = [beside, *beside.parents][dots - 1 : dots]
        elif parts[0] in self.own or parts[0] in sys.stdlib_module_names:
            return
        else:
            starts = [PurePosixPath(), *map(PurePosixPath, self.python_path), beside]
        is_local = False
        for start in starts:
            for depth in range(1, len(parts) + 1):
                stem = start.joinpath(*parts[:depth])
                for path in (f"{stem}.py", (stem / "__init__.py").as_posix()):
                    is_local |= self.add_module(path)
            # A folder needs no __init__.py to be imported from.
            is_local |= any(any((f / start / parts[0]).glob("*.py")) for f in self.folders)
        if not is_local and not dots:
            self.packages.add(parts[0])

    def add_module(self, path: str) -> bool:
        """Add a module and all that it needs. Returns whether there is such a module."""
        if path in self.own or path in self.modules:
            return True
        found = self._find(path)
        if found:
            text = read_text(found)
            self.modules[path] = text.encode()
            self.add([parse(text, found)], path)
        return found is not None

    def _find(self, name: str) -> Path | None:
        # Unlike Path.is_file, this never raises on text that could not be a file's name.
        paths = (folder / name for folder in self.folders)
        return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113


def _file_names(tree: ast.AST) -> Iterator[str]:
    """Strings, and strings joined as a path, that could name a data file below a folder."""
    for node in ast.walk(tree):
        path = PurePosixPath(*_path_parts(node))
        inside = not path.is_absolute() and not any(part.startswith(".") for part in path.parts)
        if inside and path.suffix not in ("", ".py", ".ipynb", ".md"):
            yield path.as_posix()


def _path_parts(node: ast.AST) -> list[str]:
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.BinOp(left, ast.Div(), right):
            return _path_parts(left) + _path_parts(right)
        case ast.Call(ast.Attribute(attr="join") | ast.Name(id="Path"), arguments):
            return [part for argument in arguments for part in _path_parts(argument)]
    return []
