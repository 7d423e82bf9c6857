"""Grades the user's own work in assignments/, for `autograder grade NAME` and `watch`."""

from dataclasses import replace
from pathlib import Path

from autograder.cli.terminal import say, shortened
from autograder.course import Course, find_course
from autograder.model.assignment import Assignment
from autograder.model.code import Source
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy, Marking
from autograder.model.submission import HandedInFile, Submission


def grade_own_work(
    name: str,
    out: Path | None = None,
    regrade: bool = False,
    policy: ConfinementPolicy = ConfinementPolicy.REQUIRED,
) -> bool:
    """Print the report as soon as there is one, and return whether the work has a mark."""
    from autograder.classrun import Options, Purpose, check_places, grade_class, open_marks
    from autograder.lms import PLAIN
    from autograder.lms.download import Download
    from autograder.reports.write import page_name

    course = find_course()
    materials = course.materials(name)
    folder = course.public_folder(name)
    out = out or shortened(course.build / "graded" / name)
    check_places(out, course)
    options = Options(
        Purpose.OWN_WORK,
        workers=1,
        regrade=regrade,
        confinement=policy,
        on_marking=lambda marking: _print_report(materials.assignment, marking, folder),
    )
    result = grade_class(materials, Download(PLAIN, [_submission(course, name)]), out, options)
    (standing,) = result.standings
    if not result.marked:  # The work has not changed, so its stored report is printed.
        with open_marks(materials, out) as marks:
            _print_report(materials.assignment, marks.marking_of(standing), folder)
    if standing.score is None:
        say(f"No mark yet. {standing.reason}")
    else:
        say(f"In full: {out / 'feedback' / page_name(standing.student)}")
    return standing.score is not None


def own_files(course: Course, name: str) -> list[Path]:
    """List the files in assignments/NAME/ that may hold one's own work. Some may not exist."""
    from autograder.student.work import usual_files

    folder, assignment = course.public_folder(name), course.materials(name).assignment
    files = [folder / path for path in usual_files(assignment)]
    if assignment.files or assignment.notebook:
        return files
    return [*files, *sorted({folder / f"{name}.ipynb", *folder.glob("[!.]*.ipynb")})]


def _submission(course: Course, name: str) -> Submission:
    paths, folder = own_files(course, name), course.public_folder(name)
    present = [path for path in paths if path.is_file()]
    if not present:
        raise KitError(f"{paths[0]} is missing. `autograder release {name}` writes a fresh stub.")
    files = (HandedInFile(path.relative_to(folder).as_posix(), path.read_bytes) for path in present)
    return Submission("you", files=tuple(files))


def _print_report(assignment: Assignment, marking: Marking | None, folder: Path) -> None:
    from autograder.student.report import Terminal, left_to_do, pointing_to_other_file, report_of

    if marking is None or marking.feedback is None:
        return
    feedback = marking.feedback
    source = Source(
        feedback.filename, feedback.text, code="", answers=feedback.answers, cells=feedback.cells
    )
    report = report_of(source, feedback.tasks, feedback.notes)
    remedy = f"To check that work, copy it into {feedback.filename}."
    report = pointing_to_other_file(report, assignment, folder, remedy)
    if all(task.passed for task in feedback.tasks):
        report = replace(report, left_to_do=left_to_do(assignment, source))
    Terminal(offers_details=False).show(report)
    print()
