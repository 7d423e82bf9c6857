"""An imported assignment, before it is written into the course."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from autograder.authoring.leaks import already_shown
from autograder.authoring.stub import solution_mark_findings
from autograder.course import Materials
from autograder.course.derived_files import with_derived_files
from autograder.course.folder import HANDOUT_FILE, SHOWN_FILE
from autograder.course.validation import valid_assignment
from autograder.course.variants import Variants
from autograder.model.assignment import ANY_PACKAGE, SPEC_FILE, Assignment, Limits, Task
from autograder.model.errors import KitError

LIMITS = Limits(cpu_seconds=10, memory_mib=1024)
"""The default limits. They are high, since imported tests were not written to fit any limit."""
_HANDOUT = """\
# {title}

## Getting started

<!-- shared: start -->
Fill in each TODO of {files}, beside this text. Then, in the folder that holds `assignments/`,
run `make grade A={name}`.
<!-- /shared -->

{body}

## Handing in

<!-- shared: handing in -->
Here there is nothing to hand in: `make grade` gives your mark.
<!-- /shared -->
"""


@dataclass(frozen=True)
class ImportOptions:
    """The options of `autograder import`, each as a list of patterns or names."""

    hide: Sequence[str] = ()
    leave_out: Sequence[str] = ()
    give: Sequence[str] = ()
    packages: Sequence[str] = ()

    def allowed_packages(self, imported: Iterable[str]) -> tuple[str, ...]:
        """Return the `packages` setting. `imported` packages are named, for requirements.txt."""
        installed = [name for name in imported if find_spec(name)]
        return tuple(dict.fromkeys(["numpy", *(self.packages or [ANY_PACKAGE]), *installed]))


@dataclass(frozen=True)
class Draft:
    """The files of an imported assignment, and what its instructor has to be told."""

    assignment: Assignment
    public: Mapping[str, bytes]
    private: Mapping[str, bytes]
    handout: str
    """The handout's Markdown between the sections "Getting started" and "Handing in"."""
    visible: Sequence[str]
    """The tests that students will see, by the names that the instructor knows."""
    hidden: Sequence[str]
    omissions: Sequence[str]
    """A sentence for each thing that was not carried over."""
    shared: Sequence[str] = ()
    """The values, fixtures and helpers that hidden and visible tests both use."""

    @property
    def materials(self) -> Materials:
        name, title = self.assignment.name, self.assignment.title
        spec = _toml(dataclasses.replace(self.assignment, hidden_checks=bool(self.hidden)))
        assignment = valid_assignment(name, spec.encode())
        files = ", ".join(f"`{path}`" for path in self.files_to_write)
        handout = _HANDOUT.format(title=title, name=name, files=files, body=self.handout)
        public = {**self.public, SPEC_FILE: spec.encode(), HANDOUT_FILE: handout.encode()}
        private = self.private
        if assignment.notebook:
            public, private = with_derived_files(assignment, public, private)
        return Materials(assignment, public, private, Variants())

    @property
    def files_to_write(self) -> list[str]:
        return [path for path in (self.assignment.notebook, *self.assignment.student_files) if path]

    def refuse_faulty_marks(self) -> None:
        """Raise KitError if a solution mark is misspelt, unpaired or badly placed."""
        if faults := solution_mark_findings(self.materials):
            # `solutions/NAME/` does not exist yet, so point to the instructor's original file.
            faults = [fault.removeprefix(f"solutions/{self.assignment.name}/") for fault in faults]
            raise KitError("\n  ".join(["Correct your answer's marks, and import again:", *faults]))

    def with_shown_file(self) -> "Draft":
        """Add shown.txt, which lists the lines of the answer that the handout or tests reveal."""
        if not (shown := already_shown(self.materials)):
            return self
        private = {**self.private, SHOWN_FILE: "".join(f"{part}\n" for part in shown).encode()}
        return dataclasses.replace(self, private=private)


def _toml(assignment: Assignment) -> str:
    tables = [
        ("", assignment),
        ("[limits]\n", assignment.limits),
        *(("[[tasks]]\n", task) for task in assignment.tasks),
        *(("[[questions]]\n", question) for question in assignment.questions),
    ]
    return "\n".join(heading + "".join(_keys(table)) for heading, table in tables)


def _keys(table: Any) -> Iterator[str]:
    """Yield a TOML line for each key not at its default. For these values, JSON is valid TOML."""
    name = getattr(table, "name", "")
    # When these keys are left out, they take their value from `name`.
    implied = {"title": name, "functions": (name,)} if isinstance(table, Task) else {"module": name}
    for field in dataclasses.fields(table):
        value = getattr(table, field.name)
        is_table = field.name in ("limits", "tasks", "questions")
        if not is_table and value != implied.get(field.name, field.default):
            is_long = len(json.dumps(value)) > 80
            spelt = json.dumps(value, ensure_ascii=False, indent=4 if is_long else None)
            yield f"{field.name} = {spelt}\n"
