"""Finds the course, and reads an assignment's files into memory."""

import ast
import hashlib
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from autograder.course.derived_files import with_derived_files
from autograder.course.notebook import TESTS_FILE, SourceNotebook, source_notebook
from autograder.course.regions import MARK, answer_strings
from autograder.course.variants import VARIANTS_FILE, Variants
from autograder.layout import MARKING, source_digest
from autograder.model.assignment import HIDDEN_FILES, SPEC_FILE, VISIBLE_FILES, Assignment
from autograder.model.code import CellStart, joined_files, place_of
from autograder.model.errors import KitError
from autograder.source.notebook import notebook_source
from autograder.source.statements import DEFINITIONS

HANDOUT_FILE = "README.md"
VISIBLE_FILE = "test_visible.py"
HIDDEN_FILE = "test_hidden.py"
PROBES_FILE = "probes.py"
PICTURE_FILE = "picture.py"
WEB_FOLDER = "web/"
"""Holds the playground, which goes into the web page but not into the release."""
STUB_DIGEST_FILE = "stub.sha256"
SHOWN_FILE = "shown.txt"
"""Lists the lines of an answer that the instructor lets students see."""

_STAFF_FILES = (VARIANTS_FILE, STUB_DIGEST_FILE, SHOWN_FILE)
_OPTIONAL_PUBLIC = (PROBES_FILE, PICTURE_FILE, "examples.py", "plots.py", "explore.py")
FIGURE_SUFFIXES = (".svg", ".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class Materials:
    """One assignment's settings and files, in memory, so that a worker needs no shared disk."""

    assignment: Assignment
    public: Mapping[str, bytes]
    """The files of `assignments/<name>/` that students get, without the generated stubs."""
    private: Mapping[str, bytes]
    """The files of `solutions/<name>/`."""
    variants: Variants
    visible_only: bool = False
    """Whether to mark as though there were no hidden checks."""
    cache: Path | None = field(default=None, compare=False)
    """A folder in which workers may cache the variants' results."""

    def __getstate__(self) -> dict[str, object]:
        # Pickle a copy, since another thread may add a cached property meanwhile.
        return vars(self).copy()

    @property
    def visible_checks(self) -> dict[str, bytes]:
        """The files that hold visible checks, by path."""
        return self._checks_among(self.public, VISIBLE_FILES)

    @property
    def hidden_checks(self) -> dict[str, bytes]:
        """The files that hold hidden checks. One may replace a visible file of the same path."""
        return {} if self.visible_only else self._checks_among(self.private, HIDDEN_FILES)

    def _checks_among(self, files: Mapping[str, bytes], pattern: str) -> dict[str, bytes]:
        listed = [path for path in self.assignment.tests if path in files]
        named = [path for path in files if "/" not in path and fnmatchcase(path, pattern)]
        return {path: files[path] for path in (*listed, *named)}

    def files_beside_student(self, hidden: bool) -> dict[str, bytes]:
        """Return the files of the folder where ordinary tests run, apart from the student's own.

        `hidden` adds the private files, which replace public ones. The reference is never added.
        """
        if self.visible_only or not hidden:
            return dict(self.public)
        secret = {*self.reference_submission, *_STAFF_FILES}
        if self.assignment.notebook:
            secret.add(self.assignment.filename)
        return {**self.public, **{p: data for p, data in self.private.items() if p not in secret}}

    @cached_property
    def reference_files(self) -> dict[str, str]:
        """The instructor's version of each Python file that students write, with solution marks."""
        return {
            path: self.private[path].decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
            for path in self.assignment.student_files
        }

    @property
    def reference_code(self) -> str:
        """`reference_files` joined into one text. An imported notebook's cells are not included."""
        return joined_files(self.reference_files)[0]

    @cached_property
    def reference(self) -> str:
        """The instructor's whole answer as one text: the files, and then any notebook's cells."""
        if self.assignment.notebook:
            return self.reference_code + self.private[self.assignment.filename].decode()
        return self.reference_code

    @cached_property
    def reference_cells(self) -> tuple[CellStart, ...]:
        """Where each file or cell begins in `reference`. Empty for a single file."""
        assignment = self.assignment
        text, starts = joined_files(self.reference_files if assignment.files else {})
        if not assignment.notebook:
            return starts
        script = self.private[assignment.filename].decode()
        cells = notebook_source(assignment.filename, script, imported=True).cells
        above = text.count("\n")
        return (*starts, *(replace(cell, first_line=cell.first_line + above) for cell in cells))

    @property
    def source_notebook(self) -> SourceNotebook:
        """An imported notebook, with its solutions and hidden tests."""
        return source_notebook(self.private[self.assignment.notebook])

    @property
    def reference_submission(self) -> dict[str, bytes]:
        """The reference as a student would hand it in."""
        paths = [*self.assignment.student_files, self.assignment.notebook]
        return {path: self.private[path] for path in paths if path}

    def reference_line(self, line: int) -> str:
        """Say where a line of `reference` is in the course, as in `solutions/hw/src/deck.py:12`."""
        place = place_of(self.reference_cells, line)
        if place.path:
            return f"solutions/{self.assignment.name}/{place.path}:{place.line}"
        if place.cell:
            return f"solutions/{self.assignment.name}/{self.assignment.notebook}, {place}"
        return f"{self.reference_path}:{line}"

    @property
    def reference_path(self) -> str:
        """The reference's path for messages: its file, or its folder if it has several files."""
        paths = list(self.reference_submission)
        return f"solutions/{self.assignment.name}/{paths[0] if len(paths) == 1 else ''}"

    @cached_property
    def definitions(self) -> Mapping[str, ast.stmt]:
        """The reference's top-level functions and classes, by name."""
        return {node.name: node for node in self.tree.body if isinstance(node, DEFINITIONS)}

    @property
    def model_answers(self) -> dict[str, str]:
        """The instructor's answer to each question, by the question's name."""
        if self.assignment.notebook:
            return self.source_notebook.model_answers(self.assignment)
        answers = {}
        for name, statement in answer_strings(self.tree, self.assignment).items():
            lines = ast.literal_eval(statement.value or "''").split("\n")
            kept = "\n".join(line for line in lines if not MARK.fullmatch(line))
            answers[name] = textwrap.dedent(kept).strip()
        return answers

    @cached_property
    def tree(self) -> ast.Module:
        """The reference, parsed. All callers get the same tree, so none may change it."""
        try:
            return ast.parse(self.reference)
        except (SyntaxError, ValueError):
            name = self.assignment.name
            cause = f"The reference of {name} is not valid Python."
            raise KitError(f"{cause} `autograder verify {name}` says where.") from None

    @cached_property
    def digest(self) -> str:
        """A hash of everything that a mark depends on, the grader's own code included."""
        parts = [repr(replace(self.assignment, late=None)).encode(), source_digest(MARKING)]
        for name, content in sorted([*self.public.items(), *self.private.items()]):
            is_handout = name == HANDOUT_FILE or name.startswith(("figures/", WEB_FOLDER))
            is_ignored = is_handout or name in (SPEC_FILE, STUB_DIGEST_FILE)
            if name in self.assignment.data or not is_ignored:
                parts += [name.encode(), content]
        return hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()


@dataclass(frozen=True)
class Course:
    """A folder with `assignments/`, which students may see, and `solutions/`."""

    root: Path

    @property
    def names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"assignments/*/{SPEC_FILE}"))

    @property
    def build(self) -> Path:
        return self.root / "build"

    def public_folder(self, name: str) -> Path:
        return self.root / "assignments" / name

    def private_folder(self, name: str) -> Path:
        return self.root / "solutions" / name

    def chosen(self, name: str | None) -> list[str]:
        """Return `[name]`, or all names for None. Raises `KitError` for an unknown name."""
        if not self.names:
            raise KitError("This course has no assignments yet. Make one: autograder new NAME")
        if name is not None and name not in self.names:
            known = ", ".join(self.names)
            raise KitError(f"This course has no assignment called {name}. It has: {known}.")
        return self.names if name is None else [name]

    def materials(self, name: str) -> Materials:
        """Read and validate an assignment. Raises `KitError` with the cause and the remedy."""
        # pydantic is slow to import, and workers use this module without calling this method.
        from autograder.course.validation import valid_assignment, valid_variants

        self.chosen(name)  # This refuses an unknown name.
        public, private = self.public_folder(name), self.private_folder(name)
        assignment = valid_assignment(name, (public / SPEC_FILE).read_bytes())
        names = (SPEC_FILE, HANDOUT_FILE, *_OPTIONAL_PUBLIC, *assignment.data, *assignment.tests)
        paths = [public / file for file in names]
        paths += [p for p in public.glob("figures/*") if p.suffix.lower() in FIGURE_SUFFIXES]
        paths += [*public.glob(VISIBLE_FILES), *public.glob(f"{WEB_FOLDER}playground.*")]
        stubs = [public / file for file in assignment.student_files]
        public_files = _read(public, [path for path in paths if path not in stubs])
        private_files = _read(private, list(private.rglob("*")))
        _require_files(assignment, public_files, private_files)
        if assignment.notebook:
            public_files, private_files = with_derived_files(
                assignment, public_files, private_files
            )
        variants = valid_variants(assignment, private_files.get(VARIANTS_FILE, b""))
        cache = self.build / ".cache" / name
        return Materials(assignment, public_files, private_files, variants, cache=cache)


def _require_files(
    assignment: Assignment, public: Mapping[str, bytes], private: Mapping[str, bytes]
) -> None:
    """Raise `KitError` if a file that the assignment needs is missing."""
    name = assignment.name
    # An imported notebook's test file is generated when the assignment is read, and never saved.
    tests = [file for file in assignment.tests if not (assignment.notebook and file == TESTS_FILE)]
    given = [HANDOUT_FILE, *assignment.data, *(file for file in tests if file not in private)]
    answers = [file for file in (*assignment.student_files, assignment.notebook) if file]
    missing = [f"assignments/{name}/{file}" for file in given if file not in public]
    missing += [f"solutions/{name}/{file}" for file in answers if file not in private]
    if missing:
        raise KitError(f"{missing[0]} is missing. Add it, or correct its name in {SPEC_FILE}.")
    has_hidden = any(file in tests or fnmatchcase(file, HIDDEN_FILES) for file in private)
    if assignment.hidden_checks and not (has_hidden or assignment.notebook):
        raise KitError(
            f"solutions/{name}/{tests[0] if tests else HIDDEN_FILE} is missing. Restore it or, if "
            f"students are to see every check, put `hidden_checks = false` first in {SPEC_FILE}."
        )


def _read(folder: Path, paths: list[Path]) -> dict[str, bytes]:
    """Read the files among `paths`, except dot files, keyed by their path inside `folder`."""
    named = {path.relative_to(folder): path for path in sorted(paths) if path.is_file()}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in named.items()
        if not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
    }


def find_course(start: Path | None = None) -> Course:
    """Find the course in or above `start`, which is the working directory by default."""
    here = (start or Path.cwd()).resolve()
    for folder in (here, *here.parents):
        if (folder / "assignments").is_dir() and (folder / "solutions").is_dir():
            return Course(folder)
    raise KitError(
        f"No course in or above {here}: a course has assignments/ and solutions/. "
        "Change to one, or make one with `autograder init DIR`."
    )
