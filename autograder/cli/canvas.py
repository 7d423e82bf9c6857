"""`autograder canvas publish`, `pull` and `push`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autograder.cli.arguments import Name
from autograder.cli.grade import default_out
from autograder.cli.publish import Web, web_page_if
from autograder.cli.terminal import progress_bar, resumable, say, wrapped
from autograder.course import Materials, find_course
from autograder.files import command_line
from autograder.model.results import points
from autograder.model.text import clipped, first_few

if TYPE_CHECKING:
    from autograder.lms.canvas.pull_push import CanvasClass, Push

commands = typer.Typer(
    help="Publish, fetch and mark through Canvas's API. The token comes from CANVAS_TOKEN.",
    no_args_is_help=True,
)
app = typer.Typer()
app.add_typer(commands, name="canvas")

Url = Annotated[
    str,
    typer.Option(
        "--url",
        metavar="ADDRESS",
        envvar="CANVAS_URL",
        help="The browser's address of the course in Canvas, or of the assignment.",
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where the marks are kept.", show_default="grades/NAME"),
]
Apply = Annotated[bool, typer.Option("--apply", help="Change Canvas. Otherwise, only show how.")]

_DRY_RUN = "Nothing was changed. To do this, add --apply."
_LOCKED = (
    "Students cannot open the files: Canvas has locked them, as it does where a course requires "
    "usage rights. If they are your own work, run this again with --usage-rights own_copyright. "
    "Or, in Files, set the usage rights of {folder}/ and publish it."
)


class UsageRights(StrEnum):
    """The grounds on which Canvas lets a course use a file."""

    OWN = "own_copyright"
    PERMISSION = "used_by_permission"
    FAIR_USE = "fair_use"
    PUBLIC_DOMAIN = "public_domain"


@commands.command()
def publish(
    name: Name,
    url: Url = "",
    web: Web = False,
    usage_rights: Annotated[
        UsageRights | None,
        typer.Option(help="Where the course requires usage rights: what to declare for the files."),
    ] = None,
    apply: Apply = False,
) -> None:
    """Create or update the assignment, with its handout and files.

    Exits with 1 if students cannot open the files.
    """
    from autograder.authoring.verify import require_full_marks
    from autograder.lms.canvas.api import connect
    from autograder.lms.canvas.package import Publication, late_policy_step, with_canvas_policy

    course = find_course()
    materials = course.materials(name)
    with resumable(), connect(url) as canvas:
        require_full_marks(materials)
        for_canvas = with_canvas_policy(materials)
        address = canvas.address
        web_page = web_page_if(web, course, for_canvas)
        plan = Publication(canvas, for_canvas, web_page, usage_rights or "")
        if changes := plan.changes():
            say(f"In {address.site}/courses/{address.course}:", *(f"  {line}" for line in changes))
            if not apply:
                say(_DRY_RUN)
                return
            saved = plan.apply()
            say(f"Done: {address.of_assignment(saved.id)}")
            if not saved.published:
                say("Students cannot see it yet. Open it, check the dates and press Publish.")
                say(*(wrapped(step, "", "") for step in late_policy_step(materials.assignment)))
        else:
            say("Canvas already has this version.")
    if plan.locked_files:
        say(wrapped(_LOCKED.format(folder=plan.folder), "", ""))
        raise typer.Exit(1)


@commands.command()
def pull(name: Name, url: Url = "", out: Out = None) -> None:
    """Fetch the submissions and the class list. This changes nothing in Canvas.

    Exits with 1 if someone's work could not be fetched.
    """
    with _opened(name, url, out) as (_, pulled), progress_bar() as progress:
        failures = pulled.pull(progress)
    rows = pulled.submissions.values()
    fetched = sum(bool(row.attempt) for row in rows) - len(failures)
    say(f"Fetched the work of {fetched:,} of {len(rows):,} students into {pulled.folder}.")
    _say_by_student("Not fetched, so it will need attention:", failures, pulled)
    inputs = [pulled.folder / "submissions", "--roster", pulled.folder / "roster.csv"]
    place = ["--out", out] if out else []
    say(
        "Next:",
        f"  {command_line('autograder', 'grade', name, *inputs, *place)}",
        f"  {command_line('autograder', 'canvas', 'push', name, '--url', pulled.address, *place)}",
        "The push takes the place of the upload steps that grading prints.",
    )
    raise typer.Exit(1 if failures else 0)


@commands.command()
def push(
    name: Name,
    url: Url = "",
    out: Out = None,
    overwrite: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Replace the mark that staff gave this student in Canvas, or: all."
        ),
    ] = None,
    apply: Apply = False,
) -> None:
    """Post the marks, each with its feedback page, and read them back.

    Exits with 1 if a mark was held back or did not arrive.
    """
    from autograder.classrun import open_marks
    from autograder.lms.canvas.pull_push import Push

    failures = {}
    with _opened(name, url, out) as (materials, pulled), open_marks(materials, pulled.out) as marks:
        plan = Push(pulled, marks, overwrite or ())
        _show_push(plan, pulled)
        if plan.to_post and not apply:
            say(_DRY_RUN)
        elif plan.to_post:
            with progress_bar() as progress:
                failures = plan.apply(progress)
            arrived = len(plan.to_post) - len(failures)
            say(f"Posted and read back: {arrived:,} of {len(plan.to_post):,}.")
            _say_by_student("Not in Canvas:", failures, pulled)
    raise typer.Exit(1 if failures or plan.held else 0)


def _show_push(plan: "Push", pulled: "CanvasClass") -> None:
    in_canvas = pulled.in_canvas
    say(f'"{in_canvas.name}", out of {points(in_canvas.points_possible or 0)}: {pulled.address}')
    _say_by_student(f"To post ({len(plan.to_post):,}):", plan.to_post, pulled)
    if up_to_date := plan.postings.keys() - plan.to_post.keys() - plan.held.keys():
        say(f"Already in Canvas: {len(up_to_date):,}.")
    for reason, students in plan.left_alone.items():
        names = [_id_and_name(student, pulled) for student in students]
        say(f"Left alone: {first_few(names)}. {reason}")
    _say_by_student("Held back:", plan.held, pulled)
    if not plan.to_post:
        say("There is nothing to post.")
    elif in_canvas.post_manually:
        say("Students see nothing until you choose Post Grades in the gradebook.")
    else:
        say("Students see each mark as soon as it is posted.")


@contextmanager
def _opened(name: str, url: str, out: Path | None) -> Iterator[tuple[Materials, "CanvasClass"]]:
    """Connect to Canvas, and find the assignment both there and in this course."""
    from autograder.classrun import check_places
    from autograder.lms.canvas.api import connect
    from autograder.lms.canvas.pull_push import CanvasClass

    course = find_course()
    materials = course.materials(name)
    out = out or default_out(course, name)
    check_places(out, course)
    with resumable(), connect(url) as canvas:
        yield materials, CanvasClass(canvas, materials.assignment, out)


def _say_by_student(heading: str, by_student: Mapping[str, str], pulled: "CanvasClass") -> None:
    """Print a line for each student under the heading, or nothing if there are none."""
    if by_student:
        say(heading)
    for student, text in by_student.items():
        say(wrapped(f"{_id_and_name(student, pulled)}: {clipped(text, 600)}", "  ", "      "))


def _id_and_name(student: str, pulled: "CanvasClass") -> str:
    row = pulled.submissions.get(student)
    name = " ".join(row.user.name.split()) if row else ""
    return clipped(f"{student} ({name})" if name else student, 80)
