"""The command that proves assignments sound."""

from typing import Annotated

import typer

from autograder.cli.arguments import NameOrAll
from autograder.cli.terminal import say, wrapped
from autograder.course import find_course

app = typer.Typer()


@app.command()
def verify(
    name: NameOrAll = None,
    mutants: Annotated[
        bool, typer.Option("--mutants", help="Also list changes to the reference that go unseen.")
    ] = False,
) -> None:
    """Prove that right answers earn full marks, mistakes are caught, and nothing leaks."""
    course = find_course()
    names = course.chosen(name)
    from autograder.authoring.verify import counted
    from autograder.authoring.verify import verify as verified

    sound = True
    for verification, each in zip(verified(course, names, mutants), names, strict=True):
        if verification.findings:
            sound = False
            print(f"FAIL  {each}: {counted(len(verification.findings), 'finding')}")
            say("".join(f"\n{finding}\n" for finding in verification.findings))
        else:
            print(f"OK    {each}: {verification.summary}", flush=True)
        say(*(wrapped(remark, "      ", "      ") for remark in verification.remarks))
    raise typer.Exit(0 if sound else 1)
