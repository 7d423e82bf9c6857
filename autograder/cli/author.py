"""An author's commands: demo, init, new, verify, release, solution, web, plot and explore."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from autograder.cli.arguments import Name, NameOrAll, NewName
from autograder.cli.terminal import progress_bar, say, shortened, wrapped
from autograder.course import Course, Materials, find_course
from autograder.course.folder import HANDOUT_FILE, HIDDEN_FILE, PROBES_FILE, VISIBLE_FILE
from autograder.course.variants import VARIANTS_FILE
from autograder.files import write_whole
from autograder.model.assignment import SPEC_FILE
from autograder.model.standing import Standing
from autograder.model.text import counted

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

    # A demo has no Canvas, so the summary lists things to look at in place of upload steps.
    example = max(result.standings, key=_value_as_example)
    tour = [
        f"See what a student gets: {result.out / 'feedback' / page_name(example.student)}",
        f"See what each of them handed in: {folder / 'who-did-what.txt'}",
        f"Grade a real class: autograder grade {name} {submissions.name} --roster {roster.name}",
    ]
    say(summary(replace(result, upload_steps=tour), materials.assignment))


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where it goes.")]) -> None:
    """Make a new course that holds the bundled assignments."""
    from autograder.authoring.scaffold import bundled_course, create_course

    course = create_course(folder, bundled_course())
    say(f"Made a course in {folder}, with: {', '.join(course.names)}.")
    say("Keep it private: solutions/ holds the answers and the hidden checks.")
    say(
        "Next, in that folder, make an assignment of your own:",
        "  autograder new NAME           starts from a small working example",
        "  autograder import NAME ...    starts from your tests or nbgrader notebook",
    )


@app.command()
def new(name: NewName) -> None:
    """Make a small working assignment, to rewrite as your own."""
    from autograder.authoring.scaffold import create_assignment

    course = find_course()
    create_assignment(course, name)
    public, private = course.public_folder(name), course.private_folder(name)
    roles = {
        private / f"{name}.py": "the answer, from which the stub is made",
        public / SPEC_FILE: "tasks, points, limits, packages and data",
        public / VISIBLE_FILE: "the checks that students get",
        private / HIDDEN_FILE: "the checks that students do not get",
        private / VARIANTS_FILE: "other right answers, and mistakes with their hints",
        public / PROBES_FILE: "the calls that tell those mistakes apart",
        public / HANDOUT_FILE: "the handout",
    }
    say(f"Made {name}, with two sample tasks. Rewrite these:")
    width = max(len(str(shortened(path))) for path in roles)
    say(*(f"  {shortened(path)!s:<{width}}  {role}" for path, role in roles.items()))
    say(f"After each change: autograder verify {name}")


@app.command()
def verify(
    name: NameOrAll = None,
    mutants: Annotated[
        bool, typer.Option("--mutants", help="Also list the faults that no check would notice.")
    ] = False,
) -> None:
    """Prove that right answers earn full marks, mistakes are caught, and nothing leaks."""
    from autograder.authoring.verify import verify as verify_each

    course = find_course()
    names = course.chosen(name)
    is_sound = True
    for verification, assignment in zip(verify_each(course, names, mutants), names, strict=True):
        if verification.findings:
            is_sound = False
            say(f"FAIL  {assignment}: {counted(len(verification.findings), 'finding')}")
            say("".join(f"\n{finding}\n" for finding in verification.findings))
        else:
            say(f"OK    {assignment}: {verification.summary}")
        say(*(wrapped(remark, "      ", "      ") for remark in verification.remarks))
    raise typer.Exit(0 if is_sound else 1)


@app.command()
def release(name: NameOrAll = None) -> None:
    """Build what students get, in build/release/."""
    from autograder.authoring.release import build_release, in_parallel
    from autograder.authoring.verify import require_full_marks

    course, chosen = _course_and_materials(name)
    for materials, _ in in_parallel(require_full_marks, chosen):
        built = build_release(course, materials)
        say(f"Built {shortened(built.folder)}/ and {shortened(built.archive)}")
        for stub in map(shortened, built.stubs_with_work):
            say(f"  {stub} holds work, so it was left alone. The release has a fresh stub.")
        for copy in built.rescued:
            say(f"  The previous build's {copy.name} was edited. It is kept as {shortened(copy)}")
    say("Give students the zip, or run `autograder publish` to package it for your LMS.")


@app.command()
def solution(name: NameOrAll = None) -> None:
    """Build a copy of the release that has the answers filled in, in build/solution/."""
    from autograder.authoring.release import build_solution

    course, chosen = _course_and_materials(name)
    for materials in chosen:
        say(f"Built {shortened(build_solution(course, materials))}/")


@app.command()
def web(name: NameOrAll = None) -> None:
    """Build the whole exercise as one page that needs nothing installed, in build/web/."""
    from autograder.authoring.release import in_parallel
    from autograder.authoring.verify import require_full_marks
    from autograder.sandbox.wasm import downloads
    from autograder.web import missing_packages, web_page

    course, chosen = _course_and_materials(name)

    def checked_page(materials: Materials) -> bytes:
        require_full_marks(materials)
        return web_page(materials, course.root.name)

    downloads.find_deno()
    wanted = []
    for materials in chosen:
        its_name = materials.assignment.name
        if name is None and (missing := missing_packages(materials)):
            say(f"Left out {its_name}: it allows {', '.join(missing)}, and a page has only NumPy.")
        else:
            say(f"Trying {its_name} in WebAssembly...")
            wanted.append(materials)
    for materials, page in in_parallel(checked_page, wanted):
        path = course.build / "web" / f"{materials.assignment.name}.html"
        write_whole(path, page)
        say(f"Built {shortened(path)} ({len(page) / 1e6:.1f} MB)")
    say("Open a page in a browser, or give students that one file. It works offline.")


@app.command()
def plot(name: Name) -> None:
    """Draw what the work in assignments/ does, in build/plots/."""
    _draw(name, "plots")


@app.command()
def explore(name: Name) -> None:
    """Run the handout's optional experiments on the work in assignments/."""
    _draw(name, "explore")


def _draw(name: str, module: str) -> None:
    from autograder.student.cli import draw

    course = find_course()
    course.materials(name)  # This raises for an unknown name or a faulty assignment.toml.
    raise typer.Exit(draw(course.public_folder(name), module, course.build / "plots" / name))


def _course_and_materials(name: str | None) -> tuple[Course, list[Materials]]:
    """Find the course, and read the assignment of this name, or else all of them."""
    course = find_course()
    return course, [course.materials(each) for each in course.chosen(name)]


def _value_as_example(standing: Standing) -> tuple[bool, bool, float]:
    """Rank the demo's students: prefer a named mistake, then follow-through, then a high score."""
    is_named = any(task.mistake for task in standing.tasks)
    return is_named, any(task.assisted_by for task in standing.tasks), standing.score or 0
