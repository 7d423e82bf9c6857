"""What imported code needs around it: the instructor's own modules, data files and packages."""

import ast
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from autograder.intake.text import as_source, decoded, python_text
from autograder.model.errors import KitError, NeedsAttention
from autograder.runner.surroundings import INERT_PACKAGES


def read_text(path: Path) -> str:
    try:
        return as_source(python_text(content := path.read_bytes()) or decoded(content))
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


def imported_modules(tree: ast.AST) -> Iterator[str]:
    """The top-level name of each module that the code imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def is_installed(module: str) -> bool:
    return module in sys.stdlib_module_names or find_spec(module) is not None


@dataclass
class Neighbours:
    """The files and packages that some code uses, directly or through those files."""

    folders: Collection[Path]
    """Where to look."""
    own: Collection[str]
    """The modules that the import itself accounts for."""
    modules: dict[str, bytes] = field(default_factory=dict)
    data: dict[str, bytes] = field(default_factory=dict)
    packages: set[str] = field(default_factory=set)

    @property
    def files(self) -> dict[str, bytes]:
        return self.modules | self.data

    def beyond(self, other: "Neighbours") -> dict[str, bytes]:
        return {name: content for name, content in self.files.items() if name not in other.files}

    def add(self, trees: Iterable[ast.AST]) -> "Neighbours":
        for tree in trees:
            for module in imported_modules(tree):
                if module in self.own or f"{module}.py" in self.modules:
                    continue
                if path := self._find(f"{module}.py"):
                    self.add_module(path.name, path)
                elif module not in sys.stdlib_module_names and module not in INERT_PACKAGES:
                    self.packages.add(module)
            for name in _file_names(tree):
                if path := self._find(name):
                    self.data[name] = path.read_bytes()
        return self

    def add_module(self, name: str, path: Path) -> None:
        text = read_text(path)
        self.modules[name] = text.encode()
        self.add([parse(text, path)])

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
