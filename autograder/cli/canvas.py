"""`autograder canvas publish`, `pull` and `push`."""

from collections.abc import Iterator, Mapping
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
from autograder.model.text import clipped, some

if TYPE_CHECKING:
    from autograder.lms.canvas.client import CanvasSubmission
    from autograder.lms.canvas.pull import PullFolder
    from autograder.lms.canvas.push import PushPlan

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
    from autograder.lms.canvas.client import connect
    from autograder.lms.canvas.connection import course_address
    from autograder.lms.canvas.package import late_policy_step, with_canvas_policy
    from autograder.lms.canvas.publish import apply_publishing, folder_of, plan_publishing

    course = find_course()
    materials, address = course.materials(name), course_address(url)
    require_full_marks(materials)
    with resumable(), connect(address) as client:
        shown = with_canvas_policy(materials)
        plan = plan_publishing(client, shown, web_page_if(web, course, shown), usage_rights or "")
        can_open = not any(file.locked for file in plan.files)
        if changes := [f"  {change}" for change in plan.changes]:
            say(f"In {address.site}/courses/{address.course}:", *changes)
            if not apply:
                say(_DRY_RUN)
                return
            activity, can_open = apply_publishing(client, plan)
            say(f"Done: {address.of_assignment(activity.id)}")
            if not activity.published:
                say("Students cannot see it yet. Open it, check the dates and press Publish.")
                say(*(wrapped(step, "", "") for step in late_policy_step(materials.assignment)))
        else:
            say("Canvas already has this version.")
    if not can_open:
        say(wrapped(_LOCKED.format(folder=folder_of(materials.assignment)), "", ""))
        raise typer.Exit(1)


@commands.command()
def pull(name: Name, url: Url = "", out: Out = None) -> None:
    """Fetch the submissions and the class list. This changes nothing in Canvas.

    Exits with 1 if someone's work could not be fetched.
    """
    from autograder.lms.canvas import pull as pulling
    from autograder.lms.canvas.client import connect
    from autograder.lms.canvas.connection import course_address

    materials, pulled = _places(name, out)
    with resumable(), connect(course_address(url)) as client, progress_bar() as progress:
        outcome = pulling.pull(client, materials.assignment, pulled, progress)
    fetched = sum(bool(row.attempt) for row in outcome.rows.values()) - len(outcome.failures)
    say(f"Fetched the work of {fetched:,} of {len(outcome.rows):,} students into {pulled.folder}.")
    say(*_reasons("Not fetched, so it will need attention:", outcome.failures, outcome.rows))
    elsewhere = ["--out", str(out)] if out else []
    inputs = [str(pulled.submissions), "--roster", str(pulled.roster)]
    where = ["--url", client.address.of_assignment(outcome.activity.id)]
    say(
        "Next:",
        f"  {command_line('autograder', 'grade', name, *inputs, *elsewhere)}",
        f"  {command_line('autograder', 'canvas', 'push', name, *where, *elsewhere)}",
        "The push takes the place of the upload steps that grading prints.",
    )
    raise typer.Exit(1 if outcome.failures else 0)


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
    from autograder.lms.canvas.client import connect
    from autograder.lms.canvas.connection import course_address
    from autograder.lms.canvas.push import apply_push, plan_push

    materials, pulled = _places(name, out)
    assignment, failures = materials.assignment, {}
    with (
        resumable(),
        connect(course_address(url)) as client,
        open_marks(materials, pulled.out) as marks,
    ):
        plan = plan_push(client, assignment, pulled, marks, overwrite or ())
        say(f'"{plan.activity.name}", {client.address.of_assignment(plan.activity.id)}')
        say(*_planned(plan, assignment.max_score))
        if not plan.to_post:
            say("There is nothing to post.")
        elif not apply:
            say(_DRY_RUN)
        else:
            with progress_bar() as progress:
                failures = apply_push(client, assignment, marks, plan, progress)
            arrived = len(plan.to_post) - len(failures)
            say(f"Posted and read back: {arrived:,} of {len(plan.to_post):,}.")
            say(*_reasons("Not in Canvas:", failures, plan.rows))
    raise typer.Exit(1 if failures or plan.held or plan.left_out else 0)


def _places(name: str, out: Path | None) -> tuple[Materials, "PullFolder"]:
    from autograder.classrun import check_places
    from autograder.lms.canvas.pull import PullFolder

    course = find_course()
    materials = course.materials(name)
    out = out or default_out(course, name)
    check_places(out, course)
    return materials, PullFolder(out)


def _planned(plan: "PushPlan", ours: float) -> Iterator[str]:
    """Yield the lines that say what a push would do. `ours` is the assignment's full mark."""
    if plan.to_post:
        theirs = points(plan.activity.points_possible or 0)
        scaled = "" if theirs == points(ours) else f", scaled from {points(ours)}"
        yield f"To post ({len(plan.to_post):,}), out of {theirs}{scaled}:"
    for wanted in plan.to_post:
        row = plan.rows[wanted.student]
        before = "" if row.mark is None else f"{points(row.mark)} -> "
        parts = {
            f"{before}{wanted.grade}": wanted.lacks_mark(row),
            "feedback": wanted.lacks_feedback(row, plan.rows),
        }
        lacking = " and ".join(part for part, is_lacking in parts.items() if is_lacking)
        yield f"  {_who(wanted.student, plan.rows)}: {lacking}"
    if plan.up_to_date:
        yield f"Already in Canvas: {len(plan.up_to_date):,}."
    for cause, students in (("Excused", plan.excused), ("Nothing handed in", plan.missing)):
        if students:
            yield f"{cause}, and left alone: {some([_who(s, plan.rows) for s in students])}."
    yield from _reasons("Held back:", plan.held, plan.rows)
    yield from plan.left_out
    if plan.to_post and plan.activity.post_manually:
        yield "Students see nothing until you choose Post Grades in the gradebook."
    elif plan.to_post:
        yield "Students see each mark as soon as it is posted."


def _reasons(
    heading: str, reasons: Mapping[str, str], rows: Mapping[str, "CanvasSubmission"]
) -> Iterator[str]:
    if reasons:
        yield heading
    for student, reason in reasons.items():
        yield wrapped(f"{_who(student, rows)}: {clipped(reason, 600)}", "  ", "      ")


def _who(student: str, rows: Mapping[str, "CanvasSubmission"]) -> str:
    name = " ".join(rows[student].user.name.split()) if student in rows else ""
    return clipped(f"{student} ({name})" if name else student, 80)
