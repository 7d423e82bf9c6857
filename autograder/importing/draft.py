"""An imported assignment, before it is written into the course."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autograder.authoring.leaks import already_shown
from autograder.course import Materials
from autograder.course.derived_files import with_derived_files
from autograder.course.folder import SHOWN_FILE
from autograder.course.validation import valid_assignment
from autograder.course.variants import Variants
from autograder.model.assignment import SPEC_FILE, Assignment, Limits, Task

LIMITS = Limits(cpu_seconds=10, memory_mib=1024)
"""The limits are high, since imported tests were written with none in mind."""
_HANDOUT = """\
# {title}

{opening}## Getting started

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
class Choices:
    """The options of `autograder import`, each as a list of patterns or names."""

    hide: Sequence[str] = ()
    leave_out: Sequence[str] = ()
    give: Sequence[str] = ()
    packages: Sequence[str] = ()


@dataclass(frozen=True)
class Draft:
    """The files of an imported assignment, and what its instructor has to be told."""

    assignment: Assignment
    public: Mapping[str, bytes]
    private: Mapping[str, bytes]
    visible: Sequence[str]
    """The tests that students will see, by the names that the instructor knows."""
    hidden: Sequence[str]
    omissions: Sequence[str]
    """A sentence for each thing that was not carried over."""

    @property
    def materials(self) -> Materials:
        has_hidden = bool(self.hidden)
        spec = _toml(dataclasses.replace(self.assignment, hidden_checks=has_hidden)).encode()
        assignment = valid_assignment(self.assignment.name, spec)
        public, private = {**self.public, SPEC_FILE: spec}, self.private
        if assignment.notebook:
            public, private = with_derived_files(assignment, public, private)
        return Materials(assignment, public, private, Variants())

    def allowing_what_is_shown(self) -> "Draft":
        """List in shown.txt what the instructor's own text and tests show of the answer."""
        if not (shown := already_shown(self.materials)):
            return self
        private = {**self.private, SHOWN_FILE: "".join(f"{part}\n" for part in shown).encode()}
        return dataclasses.replace(self, private=private)


def handout_of(assignment: Assignment, sections: Sequence[str], opening: str = "") -> bytes:
    """A handout of these Markdown sections, between the parts on starting and on handing in."""
    body = "\n\n".join(filter(None, sections))
    paths = filter(None, [assignment.notebook, *assignment.student_files])
    files = ", ".join(f"`{path}`" for path in paths)
    facts = {"title": assignment.title, "name": assignment.name, "files": files, "body": body}
    return _HANDOUT.format(opening=f"{opening}\n\n" if opening else "", **facts).encode()


def _toml(assignment: Assignment) -> str:
    tables = [
        ("", assignment),
        ("[limits]\n", assignment.limits),
        *(("[[tasks]]\n", task) for task in assignment.tasks),
        *(("[[questions]]\n", question) for question in assignment.questions),
    ]
    return "\n".join(heading + "".join(_keys(table)) for heading, table in tables)


def _keys(table: Any) -> Iterator[str]:
    """The keys that differ from their defaults. JSON spells these values as TOML does."""
    name = getattr(table, "name", "")
    implied = {"title": name, "functions": (name,)} if isinstance(table, Task) else {"module": name}
    for field in dataclasses.fields(table):
        value = getattr(table, field.name)
        is_table = field.name in ("limits", "tasks", "questions")
        if not is_table and value != implied.get(field.name, field.default):
            spelt = json.dumps(value, ensure_ascii=False)
            if isinstance(value, tuple) and len(spelt) > 80:
                spelt = json.dumps(value, ensure_ascii=False, indent=4)
            yield f"{field.name} = {spelt}\n"
