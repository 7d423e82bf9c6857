"""Marks one submission inside Gradescope's container, and writes Gradescope's results.json.

What this prints is for staff only. Students see results.json, so the functions that build it take
`Feedback`, and never a `Marking` or a `StaffCheck`, which hold the hidden checks' details.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from autograder.course import Course, Materials
from autograder.files import write_whole
from autograder.gradebook import late
from autograder.grading.pool import Job, mark_all
from autograder.intake.archive import folder_files
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.marking import ConfinementPolicy, Feedback, Marking
from autograder.model.results import VERDICTS, TaskResult, points
from autograder.model.standing import Standing, Status
from autograder.model.submission import HandedInFile
from autograder.model.text import clipped, printable
from autograder.reports import wording
from autograder.sandbox.wasm import downloads
from autograder.student.report import task_report

Results = dict[str, Any]

_NOW, _ONCE_PUBLISHED = "visible", "after_published"
_MAX_NOTES = 20
_MAX_CHARACTERS = 10_000
# Left to itself, Gradescope reads the top-level output as HTML.
_AS_TEXT = {
    "output_format": "text",
    "test_output_format": "text",
    "test_name_format": "text",
    "stdout_visibility": "hidden",
}
POLICY_FILE = "late-policy.txt"
"""The late policy in words, which students see with each result. Empty if there is none."""
_METADATA_FILE = "submission_metadata.json"


def results_of(
    assignment: Assignment, standing: Standing, visible: Feedback, full: Feedback, policy: str = ""
) -> Results:
    """Build results.json. Until grades are published, students see only `visible`.

    `visible` was marked without the hidden checks, and `full` with them.
    """
    notes = [f"Line {n.line}: {n.message}" if n.line else n.message for n in visible.notes]
    has_hidden = any(check.hidden for task in full.tasks for check in task.checks)
    also = "also depends on hidden checks, which try other inputs, and " if has_hidden else ""
    output = [
        f"Graded file: {visible.filename}",
        f"The visible checks show at once. Your mark {also}shows when the grades are published.",
        policy,
        *notes[:_MAX_NOTES],
    ]
    tests = [
        _test(f"{task.task}: visible checks", _NOW, wording.earned(task), text)
        for task, text in _explained(assignment, visible)
    ]
    tests += [
        _test(f"{task.task}: {task.title}", _ONCE_PUBLISHED, wording.earned(task), text)
        | {"score": task.score, "max_score": task.max_score}
        | {"extra_data": {"task": task.task, "mistake": task.mistake}}
        for task, text in _explained(assignment, full)
    ]
    if standing.late_penalty:
        said = "\n".join(wording.adjustments(standing))
        late = _test("Lateness", _ONCE_PUBLISHED, False, said)
        tests.append(late | {"score": -standing.late_penalty})
    return _AS_TEXT | {
        "score": standing.score,
        "output": clipped("\n\n".join(filter(None, output)), _MAX_CHARACTERS),
        "tests": tests,
        "extra_data": {"status": Status.GRADED, "confinement": standing.confinement},
    }


def no_mark(problem: str = "") -> Results:
    """Build a results.json with no score, which Gradescope records as a failed run, not as a 0.

    `problem` is what is wrong with the student's own files. Without one, the fault is ours.
    """
    advice = (
        f"Hand it in again if you can mend this, or else show it to the course staff:\n\n{problem}"
        if problem
        else "The grader could not run. That is no fault of yours. Please tell the course staff."
    )
    text = clipped(f"Your work has no mark yet. This is not a zero.\n\n{advice}", _MAX_CHARACTERS)
    return _AS_TEXT | {"output": text, "extra_data": {"status": Status.NEEDS_ATTENTION}}


def encoded(results: Results) -> bytes:
    return json.dumps(results, indent=1, allow_nan=False).encode()


def _test(name: str, visibility: str, passed: bool, output: str) -> Results:
    return {
        "name": printable(name),
        "visibility": visibility,
        "status": "passed" if passed else "failed",
        "output": clipped(output, _MAX_CHARACTERS),
    }


def _explained(assignment: Assignment, feedback: Feedback) -> Iterator[tuple[TaskResult, str]]:
    """Yield each task with the text that the student reads about it."""
    repeats = wording.repeats(assignment, feedback.tasks)
    for task in feedback.tasks:
        checks = tuple(replace(check, detail=wording.shown_detail(check)) for check in task.checks)
        told = replace(task, checks=checks)
        failure = task_report(told, False, feedback.text, feedback.cells) if task.example else ""
        verdicts = "\n".join(
            f"{VERDICTS[check.verdict]}{' (hidden)' if check.hidden else ''}: {check.title}"
            for check in checks
        )
        advice = repeats.get(task.task, failure)
        parts = (wording.assistance(task), wording.waiting(task), advice, verdicts)
        yield task, "\n\n".join(filter(None, parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder with source/ and submission/")
    parser.add_argument("--self-test", action="store_true", help="only mark the reference")
    options = parser.parse_args()
    course = Course(options.root / "source")
    materials = course.materials(course.names[0])
    if options.self_test:
        _self_test(materials)
    else:
        results = _results(materials, options.root)
        write_whole(options.root / "results" / "results.json", encoded(results))


def _self_test(materials: Materials) -> None:
    """Mark the reference, so that building a broken image fails."""
    files = materials.reference_submission
    reference = [HandedInFile(path, partial(files.__getitem__, path)) for path in files]
    # The machine that builds the image may lack confinement, and this is the instructor's code.
    marking = _marking(materials, reference, confinement=ConfinementPolicy.OPTIONAL)
    score = points(_feedback(marking).score)
    print(f"The reference earns {score}. Confinement in this build: {marking.confinement}.")


def _results(materials: Materials, root: Path) -> Results:
    assignment = materials.assignment
    # Hints and later tasks' marks depend on the hidden checks' verdicts, and would give them away.
    # So what students see at once comes from a second marking, which runs no hidden check.
    visible_only = replace(materials, visible_only=True)
    try:
        files = folder_files(root / "submission")
        marking = _marking(materials, files)
        full = _feedback(marking)
        visible = _feedback(_marking(visible_only, files))
        visible = replace(visible, tasks=tuple(task for task in visible.tasks if task.checks))
        standing = replace(_standing(assignment, full, root), confinement=marking.confinement)
    except NeedsAttention as problem:
        print(printable(f"No mark: {problem}"))
        return no_mark(str(problem))
    except KitError as fault:
        print(printable(f"No mark: {_for_this_container(str(fault))}"))
        print("To mark this work elsewhere, give `autograder grade` the export of submissions.")
        return no_mark()
    print(f"Marked {points(full.score)}, with confinement: {marking.confinement}.")
    policy = (root / "source" / POLICY_FILE).read_text("utf-8")
    return results_of(assignment, standing, visible, full, policy)


def _for_this_container(fault: str) -> str:
    """Replace our usual advice on confinement, which cannot be followed in this container."""
    if downloads.INSTALL not in fault:
        return fault
    causes = fault[fault.find("(") + 1 : fault.rfind(")", 0, fault.index(downloads.INSTALL))]
    return (
        f"This container cannot confine student code ({causes}), so none was run. The grader needs "
        "Landlock, or else root's right to use chroot. Ask Gradescope's support about those."
    )


def _marking(
    materials: Materials,
    files: Sequence[HandedInFile],
    confinement: ConfinementPolicy = ConfinementPolicy.REQUIRED,
) -> Marking:
    jobs = [Job("submission", files)]
    [(_, marking)] = mark_all(materials, jobs, workers=1, confinement=confinement)
    return marking


def _feedback(marking: Marking) -> Feedback:
    if marking.feedback is not None:
        return marking.feedback
    if marking.grader_fault:
        raise KitError(marking.problem)
    raise NeedsAttention(marking.problem)


def _standing(assignment: Assignment, feedback: Feedback, root: Path) -> Standing:
    standing = Standing("", "", Status.GRADED, round(feedback.score, 2), attempts=1)
    if (policy := assignment.late) is None:
        return standing
    lateness = late.lateness(policy, *_times(assignment, root / _METADATA_FILE))
    penalty = late.penalty(policy, lateness, feedback.score, assignment.max_score)
    return replace(
        standing,
        score=round(feedback.score - penalty, 2),
        days_late=lateness.days,
        past_last_date=lateness.past_last_date,
        late_penalty=penalty,
    )


def _times(assignment: Assignment, path: Path) -> tuple[datetime, datetime | None]:
    """Return when the work came in, and the latest due date that Gradescope has for its authors.

    Raise `KitError` if Gradescope's due date for the class is not the late policy's.
    """
    try:
        facts = json.loads(path.read_bytes())
        submitted_at, for_class = _time(facts["created_at"]), _due_date(facts)
        extension = max(filter(None, map(_due_date, facts.get("users", ()))), default=None)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise KitError(
            f"There is a late policy, but {path.name} does not say when this came in ({error!r})."
        ) from None
    remedy = "After a change to `due`, publish and upload the autograder again. Then regrade."
    late.require_same_due_date(assignment, for_class, "Gradescope", remedy)
    return submitted_at, extension


def _due_date(facts: dict[str, Any]) -> datetime | None:
    written = (facts.get("assignment") or {}).get("due_date")
    return _time(written) if written else None


def _time(text: str) -> datetime:
    if (time := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError(f"{text} has no time zone")
    return time


if __name__ == "__main__":
    main()
