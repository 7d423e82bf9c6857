"""The command that makes an assignment from existing tests or an nbgrader notebook."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autograder.cli.arguments import NewName
from autograder.cli.author import verify
from autograder.cli.terminal import say, shortened, wrapped
from autograder.course import find_course
from autograder.course.folder import SHOWN_FILE
from autograder.model.results import points
from autograder.model.text import first_few

if TYPE_CHECKING:
    from autograder.importing.draft import Draft

app = typer.Typer()

_FAKING_WARNING = (
    "These tests run in one process with the student's code, as they do under pytest, nbgrader and "
    "Gradescope. So a determined student can fake a pass on them, or read a hidden test while it "
    "runs. The plain ways of doing so earn nothing or are held for you. Only checks that give "
    "plain data to the `student` fixture are judged outside, and cannot be faked."
)
_SHARED_WARNING = (
    "Students get the whole of {}, including any cases there that only hidden tests use. If such "
    "cases are secret, move them to a variable or file of their own, and import with --replace."
)


def _list_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text} Put commas between them.")


@app.command("import")
def import_assignment(
    name: NewName,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FOLDER | NOTEBOOK.ipynb | ANSWER.py TESTS.py...",
            help="A solved project, an nbgrader source notebook, or an answer and its tests.",
        ),
    ],
    files: Annotated[
        list[str] | None,
        _list_option("PATTERNS", "The files of FOLDER that students write. A * is any text."),
    ] = None,
    hide: Annotated[
        list[str] | None,
        _list_option("TESTS", "Tests, classes, files or test cells to hide from students."),
    ] = None,
    leave_out: Annotated[
        list[str] | None, _list_option("TESTS", "Tests, classes or files that are not to count.")
    ] = None,
    give: Annotated[
        list[str] | None, _list_option("PATTERNS", "Files for students that no test uses.")
    ] = None,
    packages: Annotated[
        list[str] | None, _list_option("NAMES", "The only packages that students may import.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Import again. The present files go to build/kept/.")
    ] = False,
) -> None:
    """Make an assignment from your own project and tests, or from an nbgrader source notebook."""
    course = find_course()
    from autograder.authoring.scaffold import require_free_name, write_assignment
    from autograder.importing.draft import ImportOptions
    from autograder.importing.find_project import find_project
    from autograder.importing.from_notebook import draft_from_notebook
    from autograder.importing.from_tests import draft_from_tests

    require_free_name(course, name, replace)
    options = ImportOptions(
        hide=_items(hide), leave_out=_items(leave_out), give=_items(give), packages=_items(packages)
    )
    project = find_project(name, paths, _items(files))
    make_draft = draft_from_notebook if project.notebook else draft_from_tests
    draft = make_draft(name, project, options).with_shown_file()
    kept = write_assignment(course, draft.materials)
    public, private = course.public_folder(name), course.private_folder(name)
    say(f"Imported {name} into {shortened(public)}/ and {shortened(private)}/.")
    if kept:
        say(f"What was there is kept in {shortened(kept)}/.")
    _describe(draft)
    say("", f"The points are in {shortened(public)}/assignment.toml, and the handout is beside it.")
    verify(name)


def _items(values: Sequence[str] | None) -> list[str]:
    """Split `a,b` into its items, but not at a comma in brackets, as in `test_add[1,2]`."""
    parts = (part for value in values or () for part in re.split(r",(?![^\[]*\])", value))
    return [part.strip() for part in parts if part.strip()]


def _describe(draft: "Draft") -> None:
    """Print the points, what students get and what they do not, and the warnings."""
    assignment = draft.assignment
    rows = [(t.name, t.points, ", ".join(t.functions)) for t in assignment.tasks]
    rows += [(q.name, q.points, "marked by hand") for q in assignment.questions]
    width = max(len(row[0]) for row in rows)
    say("", f"Points: {points(assignment.max_score)}")
    for name, worth, what in rows:
        say(f"  {name:<{width}}  {points(worth):>5}  {'' if what == name else what}".rstrip())
    lists = {
        "Files that students write": draft.files_to_write,
        "Tests that students see": draft.visible,
        "Hidden tests": draft.hidden,
        "Files that students get with them": assignment.data,
    }
    for heading, entries in lists.items():
        if entries:
            say("", f"{heading} ({len(entries)}):", wrapped(", ".join(entries), "  ", "  "))
    data = [path for path in assignment.data if not path.endswith(".py")]
    if not draft.hidden:
        say("", "No test is hidden. To hide some, add: --replace --hide TEST,TEST")
    elif shared := [*draft.shared, *data]:
        names = first_few(shared, most=len(draft.shared) + 8)
        say("", wrapped(_SHARED_WARNING.format(names), "", ""))
    if SHOWN_FILE in draft.private:
        said = "Your own text, files or visible tests show parts of the answer. They are listed in"
        say("", f"{said} {SHOWN_FILE}.")
    if draft.omissions:
        say("", "Not carried over:", *(wrapped(each, "  - ", "    ") for each in draft.omissions))
    say("", wrapped(_FAKING_WARNING, "", ""))
