"""`autograder grade`, `undo` and `watch`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from autograder.cli.arguments import Name
from autograder.cli.own_work import grade_own_work
from autograder.cli.terminal import progress_bar, resumable, say, shortened
from autograder.course import Course, find_course
from autograder.files import explained
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy

app = typer.Typer()


Out = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Where the gradebook and the reports go.",
        show_default="grades/NAME, or build/graded/NAME for your own work",
    ),
]
RosterPath = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The LMS's gradebook export. Gives names and upload/."),
]
ColumnTitle = Annotated[
    str | None,
    typer.Option(metavar="TITLE", help="The roster's grade column, if it is not called NAME."),
]
Unconfined = Annotated[
    bool,
    typer.Option(
        "--unconfined",
        help="Where this machine cannot confine students' code, run it with your own rights.",
    ),
]


class _ConfinementChoice(StrEnum):
    WASM = "wasm"


@app.command()
def grade(
    name: Name,
    path: Annotated[
        Path | None,
        typer.Argument(help="One submission, or a folder or zip of a class, as the LMS gave it."),
    ] = None,
    out: Out = None,
    roster: RosterPath = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="How many to mark at once.", show_default="all cores"
        ),
    ] = None,
    column: ColumnTitle = None,
    mapping: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Says whose the unmatched files are.",
            show_default="DIR/mapping.csv",
        ),
    ] = None,
    missing_zero: Annotated[
        bool, typer.Option("--missing-zero", help="Give 0 to those who handed nothing in.")
    ] = False,
    regrade: Annotated[
        bool, typer.Option("--regrade", help="Also mark again the work that has not changed.")
    ] = False,
    confirm: Annotated[
        bool,
        typer.Option("--confirm", help="Take a download that looks like another assignment's."),
    ] = False,
    unconfined: Unconfined = False,
    confinement: Annotated[
        _ConfinementChoice | None,
        typer.Option(help="Run students' code in WebAssembly, even where Linux can confine it."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Mark on this Dask cluster.")
    ] = None,
    nbgrader: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write the marks into this nbgrader course."),
    ] = None,
) -> None:
    """Grade a class or, without PATH, the work in assignments/NAME/.

    Exits with 0 if all was graded, 1 if some work needs attention, 2 if it could not start.
    """
    policy = _policy(unconfined, confinement)
    if path is None:
        if roster or column or mapping or missing_zero or scheduler or nbgrader:
            raise KitError(
                "--roster, --column, --mapping, --missing-zero, --nbgrader and --scheduler are for "
                f"a class. Name its folder or zip: autograder grade {name} PATH (for make, "
                "SUBMISSIONS=)."
            )
        with resumable():
            graded = grade_own_work(name, out, regrade, policy)
        raise typer.Exit(0 if graded else 1)

    course = find_course()
    out = out or default_out(course, name)
    with resumable(), progress_bar() as progress:
        from autograder.classrun import Options, check_places, grade_class, open_marks
        from autograder.classrun.upload import refuse_moved_due_date
        from autograder.cli.summary import summary
        from autograder.lms.download import read_download
        from autograder.lms.mapping import saved_mapping

        materials = course.materials(name)
        mapping = mapping or saved_mapping(out)
        check_places(out, course, path, [roster, mapping])
        download = read_download(
            path, materials.assignment, roster=roster, mapping=mapping, column=column, out=out
        )
        refuse_moved_due_date(download, materials.assignment, course.build)
        if nbgrader:
            from autograder.lms.nbgrader.marks import check_course, write_marks

            check_course(materials.assignment, nbgrader, download.lms)
        options = Options(
            workers=jobs,
            confinement=policy,
            scheduler=scheduler,
            missing_zero=missing_zero,
            regrade=regrade,
            progress=progress,
            confirm=confirm,
            source=path.resolve().name,
        )
        result = grade_class(materials, download, out, options)
    say(summary(result, materials.assignment))
    if nbgrader:
        with resumable(), open_marks(materials, out) as marks:
            lines = write_marks(materials.assignment, nbgrader, marks)
        say("\n".join(["", *lines]))
    raise typer.Exit(1 if result.needing_attention else 0)


@app.command()
def undo(
    name: Name,
    number: Annotated[
        int | None,
        typer.Argument(
            help="The import's number in history.csv.", show_default="the last to bring work"
        ),
    ] = None,
    out: Out = None,
    roster: RosterPath = None,
    column: ColumnTitle = None,
    unconfined: Unconfined = False,
) -> None:
    """Take a download that was graded by mistake out of the gradebook again."""
    from autograder import classrun
    from autograder.cli.summary import summary
    from autograder.lms.roster_file import read_roster

    course = find_course()
    materials = course.materials(name)
    out = out or default_out(course, name)
    classrun.check_places(out, course, others=[roster])
    listed = read_roster(roster, materials.assignment, column) if roster else None
    with resumable(), progress_bar() as progress:
        options = classrun.Options(confinement=_policy(unconfined), progress=progress)
        result = classrun.undo(materials, out, number, listed, options)
    say(summary(result, materials.assignment, after_undo=True))
    raise typer.Exit(1 if result.needing_attention else 0)


@app.command()
def watch(name: Name) -> None:
    """Grade the work in assignments/NAME/ again at each save, until Ctrl-C."""
    from autograder.classrun.own import own_files
    from autograder.student import cli

    def check() -> None:
        try:
            grade_own_work(name)
        except (KitError, OSError) as error:
            say(explained(error))

    course = find_course()
    course.materials(name)  # A wrong name should stop the command, not be watched.
    cli.watch(own_files(course, name), check)


def default_out(course: Course, name: str) -> Path:
    return shortened(course.root / "grades" / name)


def _policy(unconfined: bool, asked: _ConfinementChoice | None = None) -> ConfinementPolicy:
    if asked and unconfined:
        raise KitError("--confinement and --unconfined ask for opposite things. Leave one out.")
    if asked:
        return ConfinementPolicy(asked)
    return ConfinementPolicy.OPTIONAL if unconfined else ConfinementPolicy.REQUIRED
