"""The command that shows the whole job on a sample class."""

from dataclasses import replace

import typer

from autograder.cli.arguments import Name
from autograder.cli.terminal import progress_bar, say, shortened
from autograder.course import find_course
from autograder.files import write_whole
from autograder.model.standing import Standing

app = typer.Typer()


@app.command()
def demo(name: Name) -> None:
    """Build an assignment and grade an invented class, in build/demo/."""
    from autograder.authoring.release import build_release
    from autograder.authoring.sample_class import sample_class
    from autograder.classrun import Options, Purpose, grade_class
    from autograder.cli.summary import summary
    from autograder.lms.canvas.sample import sample_download, sample_roster
    from autograder.lms.download import read_download
    from autograder.reports.write import page_name

    course = find_course()
    materials = course.materials(name)
    say(f"Building the release of {name}...")
    release = build_release(course, materials)
    say(f"Students would get {shortened(release.archive)}")

    say("Grading an invented class, as downloaded from Canvas...", "")
    folder = shortened(course.build / "demo" / name)
    submissions, roster = folder / "submissions.zip", folder / "roster.csv"
    students = sample_class(materials, release.files)
    stories = (f"{student.id}  {student.name:<18}{student.work.story}\n" for student in students)
    write_whole(folder / "who-did-what.txt", "".join(stories))
    write_whole(submissions, sample_download(students))
    write_whole(roster, sample_roster(materials.assignment, students))
    download = read_download(submissions, materials.assignment, roster=roster)
    with progress_bar() as progress:
        options = Options(Purpose.DEMO, progress=progress)
        result = grade_class(materials, download, folder / "grades", options)

    # There is no Canvas to upload to, so a tour takes the place of those steps.
    example = max(result.standings, key=_interest)
    tour = [
        f"See what a student gets: {result.out / 'feedback' / page_name(example.student)}",
        f"See what each of them handed in: {folder / 'who-did-what.txt'}",
        f"Grade a real class: autograder grade {name} {submissions.name} --roster {roster.name}",
    ]
    say(summary(replace(result, upload_steps=tour), materials.assignment))


def _interest(standing: Standing) -> tuple[bool, bool, float]:
    """The page that shows most has a named mistake, charged once, in otherwise good work."""
    is_named = any(mark.mistake for mark in standing.tasks)
    return is_named, any(mark.assisted_by for mark in standing.tasks), standing.score or 0
