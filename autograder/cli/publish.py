"""The command `autograder publish`, which builds the files that an LMS imports."""

from pathlib import Path
from typing import Annotated

import typer

from autograder.cli.arguments import Name
from autograder.cli.terminal import say, shortened, wrapped
from autograder.course import Course, Materials, find_course
from autograder.lms import NAMES, lms_named
from autograder.model.errors import KitError

app = typer.Typer()

_TARGETS = sorted(NAMES)

Web = Annotated[
    bool,
    typer.Option("--web", help="Also give students the one page that needs nothing installed."),
]


@app.command()
def publish(
    name: Name,
    lms: Annotated[
        str, typer.Option("--lms", metavar="LMS", help=f"One of: {', '.join(_TARGETS)}.")
    ] = "",
    folder: Annotated[
        Path | None,
        typer.Option(
            "--course",
            metavar="DIR",
            help="For nbgrader: a new or existing course.",
            show_default="build/nbgrader",
        ),
    ] = None,
    web: Web = False,
) -> None:
    """Build what an LMS imports, in build/LMS/, and say which clicks follow."""
    target = lms.strip().lower()
    if target not in _TARGETS:
        cause = f"The kit cannot publish to {lms}." if target else "Say which LMS this is for."
        raise KitError(f"{cause} Give --lms (for make, LMS=) one of: {', '.join(_TARGETS)}.")
    if folder and target != "nbgrader":
        raise KitError("--course (for make, COURSE=) names an nbgrader course. Leave it out.")

    from autograder.authoring.verify import require_full_marks
    from autograder.lms.canvas.package import with_canvas_policy

    course = find_course()
    materials = course.materials(name)
    require_full_marks(materials)
    folder = folder or shortened(course.build / target)
    if target == "canvas":
        materials = with_canvas_policy(materials)
    steps = lms_named(target).publish(materials, folder, web_page_if(web, course, materials))

    if target == "nbgrader":
        say("\n".join(steps))
        return
    say(f"Built {materials.assignment.title} for {lms_named(target).label}. Next:")
    for number, step in enumerate(steps, 1):
        first, *table = step.split("\n")
        say(wrapped(first, f"  {number}. ", "     "))
        for row in table:
            say(f"     {row}")  # A row is not wrapped, so that its value can be copied whole.


def web_page_if(wanted: bool, course: Course, materials: Materials) -> bytes:
    """Build the assignment's web page if --web asked for it. Otherwise return no bytes."""
    if not wanted:
        return b""
    from autograder.web import web_page

    return web_page(materials, course.root.name)
