"""The commands `grade`, `undo` and `watch`."""

# Typer reads each option from a call in its parameter's default.
# ruff: noqa: B008

from enum import StrEnum
from pathlib import Path

import typer
from typer import Argument, Option

from autograder.cli.arguments import Name
from autograder.cli.own_work import grade_own_work, own_files
from autograder.cli.terminal import progress_bar, resumable, say, shortened
from autograder.course import Course, find_course
from autograder.files import error_message
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy

app = typer.Typer()

_OUT = Option(None, metavar="DIR", help="Where the results go.", show_default="grades/NAME")
_ROSTER = Option(None, metavar="FILE", help="The LMS's gradebook export. Gives names and upload/.")
_COLUMN = Option(None, metavar="TITLE", help="The roster's grade column, if it is not called NAME.")
_UNCONFINED = Option(
    False,
    "--unconfined",
    help="If students' code cannot be confined here, run it with your rights.",
)


class _ConfinementChoice(StrEnum):
    WASM = "wasm"


@app.command()
def grade(
    name: Name,
    path: Path | None = Argument(None, help="One submission, or a class's folder or zip."),
    out: Path | None = _OUT,
    roster: Path | None = _ROSTER,
    column: str | None = _COLUMN,
    mapping: Path | None = Option(None, metavar="FILE", help="Says whose the unmatched files are."),
    missing_zero: bool = Option(False, "--missing-zero", help="Give 0 for missing work."),
    regrade: bool = Option(False, "--regrade", help="Also mark the work that has not changed."),
    confirm: bool = Option(
        False, "--confirm", help="Accept a download that looks like another assignment's."
    ),
    jobs: int | None = Option(
        None, metavar="N", min=1, help="How many to mark at once.", show_default="all cores"
    ),
    unconfined: bool = _UNCONFINED,
    confinement: _ConfinementChoice | None = Option(
        None, help="Run students' code in WebAssembly, even on Linux."
    ),
    scheduler: str | None = Option(None, metavar="ADDRESS", help="Mark on this Dask cluster."),
    nbgrader: Path | None = Option(
        None, metavar="DIR", help="Also write the marks into this nbgrader course."
    ),
) -> None:
    """Grade a class or, without PATH, the work in assignments/NAME/.

    Exits with 0 if all was graded, 1 if some work needs attention, 2 if it could not start.
    """
    policy = _policy(unconfined, confinement)
    if path is None:
        if roster or column or mapping or missing_zero or scheduler or nbgrader:
            raise KitError(
                "Options such as --roster are for a class. Name its folder or zip: "
                f"autograder grade {name} PATH (for make, SUBMISSIONS=)."
            )
        with resumable():
            raise typer.Exit(0 if grade_own_work(name, out, regrade, policy) else 1)

    course = find_course()
    out = out or default_out(course, name)
    with resumable(), progress_bar() as progress:
        from autograder.classrun import Options, check_places, grade_class, open_marks
        from autograder.classrun.upload import refuse_moved_due_date
        from autograder.cli.summary import summary
        from autograder.gradebook.mapping import saved_mapping
        from autograder.lms.download import read_download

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
    number: int | None = Argument(
        None, help="The import's number in history.csv.", show_default="the last to bring work"
    ),
    out: Path | None = _OUT,
    roster: Path | None = _ROSTER,
    column: str | None = _COLUMN,
    unconfined: bool = _UNCONFINED,
) -> None:
    """Take a download that was graded by mistake out of the gradebook again."""
    from autograder import classrun
    from autograder.cli.summary import summary
    from autograder.lms.roster import read_roster

    course = find_course()
    materials = course.materials(name)
    out = out or default_out(course, name)
    classrun.check_places(out, course, others=[roster])
    class_list = read_roster(roster, materials.assignment, column) if roster else None
    with resumable(), progress_bar() as progress:
        options = classrun.Options(confinement=_policy(unconfined), progress=progress)
        result = classrun.undo(materials, out, number, class_list, options)
    say(summary(result, materials.assignment, after_undo=True))
    raise typer.Exit(1 if result.needing_attention else 0)


@app.command()
def watch(name: Name) -> None:
    """Grade the work in assignments/NAME/ again at each save, until Ctrl-C."""
    from autograder.student import cli

    def check() -> None:
        try:
            grade_own_work(name)
        except (KitError, OSError) as error:
            say(error_message(error))

    course = find_course()
    course.materials(name)  # This raises for an unknown name, before the watching starts.
    cli.watch(own_files(course, name), check)


def default_out(course: Course, name: str) -> Path:
    return shortened(course.root / "grades" / name)


def _policy(unconfined: bool, asked: _ConfinementChoice | None = None) -> ConfinementPolicy:
    if asked and unconfined:
        raise KitError("--confinement and --unconfined ask for opposite things. Leave one out.")
    if asked:
        return ConfinementPolicy(asked)
    return ConfinementPolicy.OPTIONAL if unconfined else ConfinementPolicy.REQUIRED
