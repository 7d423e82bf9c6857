"""The command that makes an assignment from existing tests or an nbgrader notebook."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autograder.cli.arguments import NewName
from autograder.cli.terminal import say, shortened, wrapped
from autograder.cli.verify import verify
from autograder.course import find_course
from autograder.model.errors import KitError
from autograder.model.results import points

if TYPE_CHECKING:
    from autograder.importing.draft import Draft

app = typer.Typer()


@app.command("import")
def import_assignment(
    name: NewName,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="NOTEBOOK.ipynb | ANSWER.py TESTS.py...",
            help="An nbgrader source notebook, or an answer and its pytest or unittest files.",
        ),
    ],
    hide: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TESTS",
            help="Tests, classes, files or test cells to hide from students, with commas between "
            "them. A * stands for any text.",
        ),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Import again. The present files go to build/kept/.")
    ] = False,
) -> None:
    """Make an assignment from your own tests, or from an nbgrader source notebook."""
    course = find_course()
    from autograder.authoring.scaffold import require_free_name, write_assignment

    require_free_name(course, name, replace)
    patterns = [pattern for text in hide or () for pattern in text.replace(",", " ").split()]
    draft = _draft(name, files, patterns).allowing_what_is_shown()
    kept = write_assignment(course, draft.materials)
    public, private = course.public_folder(name), course.private_folder(name)
    say(f"Imported {name} into {shortened(public)}/ and {shortened(private)}/.")
    if kept:
        say(f"What was there is kept in {shortened(kept)}/.")
    _describe(draft)
    say("", f"The points are in {shortened(public)}/assignment.toml, and the handout is beside it.")
    verify(name)


def _draft(name: str, files: Sequence[Path], hide: Sequence[str]) -> "Draft":
    suffixes = [path.suffix.lower() for path in files]
    if len(files) > 1 and set(suffixes) == {".py"}:
        from autograder.importing.from_tests import draft_from_tests

        return draft_from_tests(name, files[0], files[1:], hide)
    if suffixes == [".ipynb"]:
        from autograder.importing.from_notebook import draft_from_notebook

        return draft_from_notebook(name, files[0], hide)
    raise KitError(
        "Give one nbgrader source notebook (each notebook is an assignment of its own), or else "
        "the answer's .py file and then the .py files of its tests."
    )


def _describe(draft: "Draft") -> None:
    from autograder.course.folder import SHOWN_FILE

    assignment = draft.assignment
    rows = [(t.name, t.points, ", ".join(t.functions)) for t in assignment.tasks]
    rows += [(q.name, q.points, "marked by hand") for q in assignment.questions]
    width = max(len(row[0]) for row in rows)
    say("", f"Points: {points(assignment.max_score)}")
    say(*(f"  {name:<{width}}  {points(worth):>5}  {what}" for name, worth, what in rows))
    lists = {
        "Tests that students see": draft.visible,
        "Hidden tests": draft.hidden,
        "Files that students get with them": (*assignment.helpers, *assignment.data),
    }
    for heading, entries in lists.items():
        if entries:
            say("", f"{heading} ({len(entries)}):", wrapped(", ".join(entries), "  ", "  "))
    if not draft.hidden:
        say("", "No test is hidden. To hide some, add: --replace --hide TEST,TEST")
    if SHOWN_FILE in draft.private:
        said = "Your own text or visible tests show parts of the answer. They are listed in"
        say("", f"{said} {SHOWN_FILE}.")
    if draft.omissions:
        say("", "Not carried over:", *(wrapped(each, "  - ", "    ") for each in draft.omissions))
