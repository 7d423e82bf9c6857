"""Decides which of the files beside a notebook students get, and which only hidden tests do."""

import ast
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from autograder.authoring import TEMPLATES
from autograder.course.notebook import SourceNotebook, answered_text, hidden_lines, whole_code
from autograder.importing.local_imports import LocalImports, is_installed
from autograder.intake.kinds import is_junk, listed
from autograder.model.errors import KitError
from autograder.source.magics import as_python
from autograder.source.notebook import syntax_error_in

_NEVER_GIVEN = re.compile(
    r".*\.ipynb|gradebook\.db|nbgrader_config\.py|autotests\.yml|README\.md|Makefile"
    r"|requirements\.txt|assignment\.toml",
    re.IGNORECASE,
)
_SOUNDS_PRIVATE = re.compile(r"hidden|secret|solution|answer|expected|private|grade|\.py$", re.I)
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[0-9]*[ds]")
_MOST_FILES = 20_000


@dataclass(frozen=True)
class NotebookFiles:
    """The files and packages that go with a notebook."""

    given: Mapping[str, bytes]
    hidden: Mapping[str, bytes]
    unnamed: Mapping[str, Path]
    """The files that nothing in the notebook names."""
    is_nbgrader_source: bool
    packages: Sequence[str]
    missing_packages: Sequence[str]

    def with_unnamed_hidden(self) -> "NotebookFiles":
        """Put the unnamed files beside the hidden tests."""
        files = {name: path.read_bytes() for name, path in self.unnamed.items()}
        return replace(self, hidden={**self.hidden, **files}, unnamed={})

    def with_harmless_given(self) -> "NotebookFiles":
        """Give students the unnamed files, except those whose names suggest an answer."""
        rest = {name: path for name, path in self.unnamed.items() if _SOUNDS_PRIVATE.search(name)}
        files = {name: path.read_bytes() for name, path in self.unnamed.items() if name not in rest}
        return replace(self, given={**self.given, **files}, unnamed=rest)

    def omissions(self) -> Iterator[str]:
        if self.missing_packages:
            yield (
                f"The notebook imports {listed(self.missing_packages)}, which is not installed "
                "here. If the answers or tests need it, install it and import again."
            )
        if self.unnamed:
            yield (
                f"Nothing in the notebook names {listed(self.unnamed)}. For students to get such "
                "a file, add --give and its name."
            )


def files_beside(
    path: Path, notebook: SourceNotebook, modules: Mapping[str, str], give: Sequence[str]
) -> NotebookFiles:
    """Sort the files in the notebook's folder by whose code names or imports them."""
    folder = path.parent
    code_cells = [cell for cell in notebook.cells if cell.is_code]
    seen = _trees(as_python(answered_text(cell), keep_magics=True) for cell in code_cells)
    unseen = _trees(whole_code(cell) for cell in code_cells if hidden_lines(cell.source))
    # A notebook may add a folder that it names to `sys.path`.
    named = _Mentions(seen + unseen).paths
    python_path = sorted(
        each for each in named if re.fullmatch(r"\w[\w/-]{0,99}", each) and (folder / each).is_dir()
    )
    public = LocalImports([folder], modules, python_path).add(seen)
    for name, text in modules.items():
        public.add(_trees([text]), name)
    private = LocalImports([folder], modules, python_path).add(unseen)
    seen += _trees([*modules.values(), *map(bytes.decode, public.modules.values())])
    unseen += _trees(map(bytes.decode, private.modules.values()))
    in_sight, out_of_sight = _Mentions(seen), _Mentions(unseen)
    prose = "\n".join(notebook.released.values())
    given, hidden, unnamed = dict(public.files), private.beyond(public), {}
    is_nbgrader_source = folder.resolve().parent.name == "source"
    words = "\n".join([prose, *in_sight.strings, *out_of_sight.strings, *give])
    for name, file in _files_in(folder, None if is_nbgrader_source else words):
        if name in modules or name in given:
            continue
        if any(
            fnmatchcase(name, f"{pattern.rstrip('/')}{end}")
            for pattern in give
            for end in ("", "/*")
        ) or in_sight.names(name):
            given[name] = file.read_bytes()
        elif name in hidden or out_of_sight.names(name):
            hidden[name] = file.read_bytes()
        elif in_sight.hints_at(name) or _has_word(prose, file.name):
            given[name] = file.read_bytes()
        elif out_of_sight.hints_at(name):
            hidden[name] = file.read_bytes()
        else:
            unnamed[name] = file
    _refuse_solutions(path, given)
    imported = public.packages | private.packages
    if "nose" in imported:
        # Python has not been able to load nose since 3.12, and many test cells use its assertions.
        imported.remove("nose")
        given["nose/__init__.py"] = b"from nose import tools\n"
        given["nose/tools.py"] = (TEMPLATES / "nose_tools.py.in").read_bytes()
    return NotebookFiles(
        given,
        {name: content for name, content in hidden.items() if name not in given},
        unnamed,
        is_nbgrader_source,
        sorted(name for name in imported if is_installed(name)),
        sorted(name for name in imported if not is_installed(name)),
    )


def _trees(codes: Iterable[str]) -> list[ast.AST]:
    return [ast.parse(code) for code in codes if not syntax_error_in(code)]


def _has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text))


class _Mentions:
    """The strings in some code, as possible names of files."""

    def __init__(self, trees: Iterable[ast.AST]) -> None:
        self.strings: set[str] = set()
        for node in (node for tree in trees for node in ast.walk(tree)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.strings.add(node.value)
            elif isinstance(node, ast.JoinedStr):
                parts = (p.value if isinstance(p, ast.Constant) else "*" for p in node.values)
                self.strings.add("".join(map(str, parts)))
        self._text = "\n".join(self.strings)
        self.paths = {text.removeprefix("./").strip("/") for text in self.strings}
        patterns = (_PLACEHOLDER.sub("*", text) for text in self.paths if "\n" not in text)
        self._patterns = [each for each in patterns if "*" in each and re.search(r"\w", each)]

    def names(self, path: str) -> bool:
        """Whether a string has the file's name, or fits it as `day_*.csv` or `day_{n}.csv` do."""
        telling = [p for p in self._patterns if re.search(r"\w", p.rpartition(".")[0])]
        return _has_word(self._text, PurePosixPath(path).name) or _fits(path, telling)

    def hints_at(self, path: str) -> bool:
        """Whether a string is the file's folder or its stem, or is a pattern such as `*.csv`."""
        file = PurePosixPath(path)
        if file.suffix == ".py":
            return False
        folders = [name for folder in file.parents[:-1] for name in (folder.name, str(folder))]
        return not self.paths.isdisjoint([file.stem, *folders]) or _fits(path, self._patterns)


def _fits(path: str, patterns: Collection[str]) -> bool:
    if path.endswith(".py"):
        return False
    return any(fnmatchcase(path, each) or fnmatchcase(path, f"*/{each}") for each in patterns)


def _files_in(folder: Path, words: str | None) -> Iterator[tuple[str, Path]]:
    """List a folder's files. With `words`, enter only the subfolders that those words name."""
    count = 0
    for root, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not (is_junk(name) or name[0] == "."))
        if words is not None and Path(root) == folder:
            folders[:] = [
                name
                for name in folders
                if re.search(rf"(?m)(?:^|[/(\"'`]){re.escape(name)}(?:/|$)", words)
            ]
        for name in sorted(files):
            file = Path(root, name)
            if file.is_file() and not (
                name[0] == "." or is_junk(name) or _NEVER_GIVEN.fullmatch(name)
            ):
                yield file.relative_to(folder).as_posix(), file
        count += len(files) + 1
        if count > _MOST_FILES:
            raise KitError(
                f"{folder} holds more than {_MOST_FILES:,} files. Copy the notebook and its data "
                "to a folder of their own, and import from there."
            )


def _refuse_solutions(notebook: Path, given: Mapping[str, bytes]) -> None:
    for name, content in given.items():
        if name.endswith(".py") and b"BEGIN SOLUTION" in content:
            raise KitError(
                f"{name} has solution marks, and students would get it whole. If they write it, "
                f'import the folder with --files "{notebook.name},{name}".'
            )
