"""The command that shows the whole job on a sample class."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import typer

from autograder.cli.arguments import Name
from autograder.cli.terminal import progress_bar, say, shortened
from autograder.course import Materials, find_course
from autograder.files import write_whole
from autograder.model.standing import Standing

DOWNLOAD_FILE = "submissions.zip"
ROSTER_FILE = "roster.csv"
STORIES_FILE = "who-did-what.txt"

app = typer.Typer()


@app.command()
def demo(name: Name) -> None:
    """Build an assignment and grade an invented class, in build/demo/."""
    course = find_course()
    materials = course.materials(name)
    print(f"Building the release of {name}...", flush=True)

    from autograder.authoring.release import build_release
    from autograder.classrun import Options, Purpose, grade_class
    from autograder.cli.summary import summary
    from autograder.lms.download import read_download

    release = build_release(course, materials)
    folder = shortened(course.build / "demo" / name)
    say(f"Students would get {shortened(release.archive)}")
    print("Grading an invented class, as downloaded from Canvas...\n", flush=True)
    _write_class(materials, release.files, folder)
    download = read_download(
        folder / DOWNLOAD_FILE, materials.assignment, roster=folder / ROSTER_FILE
    )
    with progress_bar() as progress:
        options = Options(Purpose.DEMO, progress=progress)
        outcome = grade_class(materials, download, folder / "grades", options)
    # There is no Canvas to upload to, so a tour takes the place of those steps.
    tour = [
        f"See what a student gets: {_page_to_show(outcome.out, outcome.standings)}",
        f"See what each of them handed in: {folder / STORIES_FILE}",
        f"Grade a real class: autograder grade {name} {DOWNLOAD_FILE} --roster {ROSTER_FILE}",
    ]
    print(summary(replace(outcome, upload_steps=tour), materials.assignment))


def _write_class(materials: Materials, release: Mapping[str, bytes], folder: Path) -> None:
    from autograder.authoring.sample_class import sample_class
    from autograder.lms.canvas.sample import sample_download, sample_roster

    students = sample_class(materials, release)
    stories = (f"{student.id}  {student.name:<18}{student.work.story}\n" for student in students)
    write_whole(folder / STORIES_FILE, "".join(stories))
    write_whole(folder / DOWNLOAD_FILE, sample_download(students))
    write_whole(folder / ROSTER_FILE, sample_roster(materials.assignment, students))


def _page_to_show(out: Path, standings: list[Standing]) -> Path:
    """Pick the feedback that shows most: a named mistake, charged once, in otherwise good work."""
    from autograder.reports.write import page_name

    def interest(standing: Standing) -> tuple[bool, bool, float]:
        named = any(mark.mistake for mark in standing.tasks)
        return named, any(mark.assisted_by for mark in standing.tasks), standing.score or 0

    return out / "feedback" / page_name(max(standings, key=interest).student)
