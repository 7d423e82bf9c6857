"""Gathers the commands. To keep `--help` quick, each command has its imports inside its body."""

import typer

from autograder.cli import author, canvas, grade, importing, publish

app = typer.Typer(
    help="Build, grade and publish auto-graded programming exercises.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (grade, author, importing, publish, canvas):
    app.add_typer(commands.app)
