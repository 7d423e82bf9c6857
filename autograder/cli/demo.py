"""The command that shows the whole job on a sample class."""

from dataclasses import replace

import typer

from autograder.cli.arguments import Name
from autograder.cli.terminal import say, shortened
from autograder.course import find_course

app = typer.Typer()


@app.command()
def demo(name: Name) -> None:
    """Build an assignment and grade an invented class, in build/demo/."""
    course = find_course()
    materials = course.materials(name)
    print(f"Building the release of {name}...", flush=True)

    from autograder.authoring.build import build_release
    from autograder.cli.progress import progress_bar
    from autograder.cli.summary import summary
    from autograder.demo.run import DOWNLOAD_FILE, ROSTER_FILE, STORIES_FILE, page_to_show, run_demo

    release = build_release(course, materials)
    folder = shortened(course.build / "demo" / name)
    say(f"Students would get {shortened(release.archive)}")
    print("Grading an invented class, as downloaded from Canvas...\n", flush=True)
    with progress_bar() as progress:
        outcome = run_demo(materials, release, folder, progress)
    # There is no Canvas to upload to, so a tour takes the place of those steps.
    tour = [
        f"See what a student gets: {page_to_show(outcome)}",
        f"See what each of them handed in: {folder / STORIES_FILE}",
        f"Grade a real class: autograder grade {name} {DOWNLOAD_FILE} --roster {ROSTER_FILE}",
    ]
    print(summary(replace(outcome, upload_steps=tour), materials.assignment))
