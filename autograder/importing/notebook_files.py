"""Decides which of the files beside a notebook students get, and which only hidden tests do."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from autograder.course.notebook import SourceNotebook, answered_text, hidden_lines, whole_code
from autograder.importing.project import Project, is_python, matching, strings_in
from autograder.importing.solution_marks import marked_answers
from autograder.importing.trial_run import TrialRun
from autograder.model.errors import KitError
from autograder.source.notebook import cell_as_python, syntax_error_in

_NEVER_GIVEN = re.compile(
    r".*\.ipynb|gradebook\.db|nbgrader_config\.py|autotests\.yml|README\.md|Makefile"
    r"|requirements\.txt|assignment\.toml",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[0-9]*[ds]")
"""A gap that code fills in, as in `day_{n}.csv` or `day_%d.csv`."""
_PART_OF_A_PATH = re.compile(r"(?:^|[/(\"'`])([^/(\"'`\n]+)(?=/|$)", re.MULTILINE)
"""Finds `data` in `![plot](data/a.png)`, and in a line that is just `data`."""
_VISIBLE_CODE, _HIDDEN_CODE = "<visible cells>.py", "<hidden tests>.py"
"""The notebook's code is read as though it were two files with these names."""


@dataclass(frozen=True)
class NotebookFiles:
    """The files and packages that go with a notebook."""

    answers: dict[str, str]
    """The modules that students also write, with solution marks, by path."""
    given: set[str]
    """The files that students get."""
    hidden: set[str]
    """The files that only hidden tests use."""
    unnamed: set[str]
    """The files that nothing in the notebook names."""
    packages: list[str]


def files_beside(project: Project, notebook: SourceNotebook, give: Sequence[str]) -> NotebookFiles:
    """Classify the files beside a notebook, by whether visible or hidden code refers to them."""
    project = _with_cells_as_files(project, notebook)
    for_visible = project.needed_by([_VISIBLE_CODE, *project.answers])
    for_hidden = project.needed_by([_HIDDEN_CODE])
    # Nothing has been run, so any public method may be one that a library calls.
    methods = re.findall(r"def ([^\W_]\w*)", "\n".join(map(project.text, project.answers)))
    modules = list(filter(is_python, for_visible | for_hidden))
    answers, _ = marked_answers(project, modules, TrialRun(called_from_outside=set(methods)))

    visible, secret = _Mentions(project, for_visible), _Mentions(project, for_hidden)
    prose = "\n".join(notebook.released.values())
    given = for_visible.union(matching(give, _givable(project), "--give"))
    # The bundled packages, such as nose, are no secret, even if only hidden tests import them.
    given |= for_hidden.intersection(project.files).difference(project.own_files)
    hidden, unnamed = set(for_hidden), set()
    for path in _candidates(project, "\n".join([prose, visible.text, secret.text])):
        if visible.names(path):
            given.add(path)
        elif path in for_hidden or secret.names(path):
            hidden.add(path)
        elif visible.hints_at(path) or _has_file_name(prose, path):
            given.add(path)
        elif secret.hints_at(path):
            hidden.add(path)
        else:
            unnamed.add(path)
    given -= {_VISIBLE_CODE, *answers}
    given = {path for path in given if not _NEVER_GIVEN.fullmatch(path)}
    for path in filter(is_python, given):
        if "BEGIN SOLUTION" in project.text(path):
            raise KitError(
                f"{path} has solution marks, and students would get it whole. If they write it, "
                f'import the folder with --files "{project.notebook},{path}".'
            )
    taken = {_HIDDEN_CODE, *given, *answers}
    packages = project.packages_imported_by(for_visible | for_hidden)
    return NotebookFiles(answers, given, hidden - taken, unnamed - taken, packages)


def is_in_nbgrader_source(project: Project) -> bool:
    """Whether the notebook is in a folder such as `source/ps1/`, which nbgrader releases whole."""
    return project.files[project.notebook].resolve().match("source/*/*")


def _with_cells_as_files(project: Project, notebook: SourceNotebook) -> Project:
    cells = [cell for cell in notebook.cells if cell.is_code]
    code = {
        _VISIBLE_CODE: _joined(
            cell_as_python(answered_text(cell), keep_magics=True) for cell in cells
        ),
        _HIDDEN_CODE: _joined(whole_code(cell) for cell in cells if hidden_lines(cell.source)),
    }
    # Any folder that a string in the notebook names may be one that it adds to `sys.path`.
    strings = set(strings_in(ast.parse(_joined(code.values()))))
    folders = {str(PurePosixPath(path).parent) for path in project.files}
    python_path = folders.intersection(str(PurePosixPath(text)) for text in strings)
    return replace(project, edited=code, python_path=tuple(python_path))


def _joined(cells: Iterable[str]) -> str:
    return "\n".join(code for code in cells if not syntax_error_in(code))


def _candidates(project: Project, text: str) -> list[str]:
    """List the files that may go with the notebook: a subfolder counts if `text` names it."""
    named = set(_PART_OF_A_PATH.findall(text))
    is_source = is_in_nbgrader_source(project)
    return [
        path
        for path in _givable(project)
        if is_source or "/" not in path or path.split("/")[0] in named
    ]


def _givable(project: Project) -> list[str]:
    paths = project.own_files
    return [path for path in paths if not _NEVER_GIVEN.fullmatch(PurePosixPath(path).name)]


def _has_file_name(text: str, path: str) -> bool:
    name = PurePosixPath(path).name
    return name in text and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


class _Mentions:
    """The strings in some Python files, as possible names of other files."""

    def __init__(self, project: Project, paths: Iterable[str]) -> None:
        strings: set[str] = set()
        for tree in map(project.tree, filter(is_python, paths)):
            strings.update(strings_in(tree))
            for node in ast.walk(tree):
                # The f-string `f"day_{n}.csv"` becomes the pattern `day_*.csv`.
                if isinstance(node, ast.JoinedStr):
                    parts = (p.value if isinstance(p, ast.Constant) else "*" for p in node.values)
                    strings.add("".join(map(str, parts)))
        self.text = "\n".join(strings)
        self._paths = {text.removeprefix("./").strip("/") for text in strings}
        patterns = (_PLACEHOLDER.sub("*", text) for text in self._paths if "\n" not in text)
        self._patterns = [each for each in patterns if "*" in each and re.search(r"\w", each)]

    def names(self, path: str) -> bool:
        """Whether a string has the file's name, or is a pattern for it, such as `day_*.csv`."""
        # A pattern with no letters before its suffix, such as `*.csv`, is only a hint.
        specific = [each for each in self._patterns if re.search(r"\w", each.rpartition(".")[0])]
        return _has_file_name(self.text, path) or _is_data_that_fits(path, specific)

    def hints_at(self, path: str) -> bool:
        """Whether a string is the file's folder or its stem, or is a pattern such as `*.csv`."""
        file = PurePosixPath(path)
        folders = [name for folder in file.parents[:-1] for name in (folder.name, str(folder))]
        is_named = not is_python(path) and not self._paths.isdisjoint([file.stem, *folders])
        return is_named or _is_data_that_fits(path, self._patterns)


def _is_data_that_fits(path: str, patterns: Iterable[str]) -> bool:
    return not is_python(path) and any(fnmatchcase(f"/{path}", f"*/{each}") for each in patterns)
