"""`autograder grade NAME` without a class: the report on the work in assignments/."""

from dataclasses import replace
from pathlib import Path

from autograder.cli.terminal import say, shortened
from autograder.model.assignment import Assignment
from autograder.model.code import Source
from autograder.model.marking import ConfinementPolicy, Marking


def grade_own_work(
    name: str,
    out: Path | None = None,
    regrade: bool = False,
    policy: ConfinementPolicy = ConfinementPolicy.REQUIRED,
) -> bool:
    """Print the report as soon as there is one, and return whether the work has a mark."""
    from autograder.classrun import Options, Purpose, check_places, grade_class, open_marks
    from autograder.classrun.own import own_download
    from autograder.course import find_course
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
    result = grade_class(materials, own_download(course, name), out, options)
    (standing,) = result.standings
    if not result.marked:
        with open_marks(materials, out) as marks:
            _print_report(materials.assignment, marks.marking_of(standing), folder)
    if standing.score is None:
        say(f"No mark yet. {standing.reason}")
    else:
        say(f"In full: {out / 'feedback' / page_name(standing.student)}")
    return standing.score is not None


def _print_report(assignment: Assignment, marking: Marking | None, folder: Path) -> None:
    from autograder.student.report import Terminal, left_to_do, report_of, with_other_file

    if not (feedback := marking and marking.feedback):
        return
    source = Source(
        feedback.filename, feedback.text, "", answers=feedback.answers, cells=feedback.cells
    )
    report = report_of(source, feedback.tasks, feedback.notes)
    remedy = f"To check that work, copy it into {feedback.filename}."
    report = with_other_file(report, assignment, folder, remedy)
    if all(task.passed for task in feedback.tasks):
        report = replace(report, left_to_do=left_to_do(assignment, source))
    Terminal(offers_details=False).show(report)
    print()
