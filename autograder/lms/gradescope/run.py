"""Marks one submission inside Gradescope's container, and writes Gradescope's results.json.

What this prints is for staff only. Students see results.json, so the functions that build it take
`Feedback`, and never a `Marking` or a `StaffCheck`, which hold the hidden checks' details.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from autograder.course import Course, Materials
from autograder.files import write_whole
from autograder.gradebook import late
from autograder.grading.pool import Job, mark_all
from autograder.intake.archive import folder_files, read_submission
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.marking import Confinement, ConfinementPolicy, Feedback
from autograder.model.results import VERDICTS, TaskResult, points
from autograder.model.standing import Standing, Status
from autograder.model.text import clipped, printable
from autograder.reports import wording
from autograder.student.report import task_report

Results = dict[str, Any]

_AT_ONCE = "visible"  # This and the next are Gradescope's words for when students see a result.
_ONCE_PUBLISHED = "after_published"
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
"""This holds the late policy in words, if there is one. Students see it with each result."""


def results_of(
    assignment: Assignment, standing: Standing, visible: Feedback, full: Feedback, policy: str = ""
) -> Results:
    """Build results.json. Until grades are published, students see only `visible`.

    `visible` was marked without the hidden checks, and `full` with them.
    """
    notes = [f"Line {n.line}: {n.message}" if n.line else n.message for n in visible.notes]
    has_hidden = any(check.hidden for task in full.tasks for check in task.checks)
    hidden = "also depends on hidden checks, which try other inputs, and " if has_hidden else ""
    output = [
        f"Graded file: {visible.filename}",
        f"The visible checks show at once. Your mark {hidden}shows when the grades are published.",
        policy,
        *notes[:_MAX_NOTES],
    ]

    tests = []
    for task, text in _task_reports(assignment, visible):
        tests.append(_test(f"{task.task}: visible checks", _AT_ONCE, wording.earned(task), text))
    for task, text in _task_reports(assignment, full):
        test = _test(f"{task.task}: {task.title}", _ONCE_PUBLISHED, wording.earned(task), text)
        extra = {"task": task.task, "mistake": task.mistake}
        tests.append(test | {"score": task.score, "max_score": task.max_score, "extra_data": extra})
    if standing.late_penalty:
        text = "\n".join(wording.adjustments(standing))
        test = _test("Lateness", _ONCE_PUBLISHED, passed=False, output=text)
        tests.append(test | {"score": -standing.late_penalty})
    return _AS_TEXT | {
        "score": standing.score,
        "output": clipped("\n\n".join(filter(None, output)), _MAX_CHARACTERS),
        "tests": tests,
        "extra_data": {"status": Status.GRADED, "confinement": standing.confinement},
    }


def no_mark(problem: str = "") -> Results:
    """Build a results.json with no score, which Gradescope records as a failed run, not as a 0.

    `problem` says what is wrong with the student's files. If it is empty, the grader failed.
    """
    advice = (
        f"Hand it in again if you can mend this, or else show it to the course staff:\n\n{problem}"
        if problem
        else "The grader could not run. That is no fault of yours. Please tell the course staff."
    )
    text = clipped(f"Your work has no mark yet. This is not a zero.\n\n{advice}", _MAX_CHARACTERS)
    return _AS_TEXT | {"output": text, "extra_data": {"status": Status.NEEDS_ATTENTION}}


def as_json(results: Results) -> bytes:
    return json.dumps(results, indent=1, allow_nan=False).encode()


def _test(name: str, visibility: str, passed: bool, output: str) -> Results:
    """Build one entry of `tests`, which Gradescope shows as a box of its own."""
    return {
        "name": printable(name),
        "visibility": visibility,
        "status": "passed" if passed else "failed",
        "output": clipped(output, _MAX_CHARACTERS),
    }


def _task_reports(assignment: Assignment, feedback: Feedback) -> Iterator[tuple[TaskResult, str]]:
    """Yield each task with the text that the student reads about it."""
    repeats = wording.fix_that_first(assignment, feedback.tasks)
    for task in feedback.tasks:
        failure = task_report(task, code=feedback.text, cells=feedback.cells)
        verdicts = "\n".join(
            f"{VERDICTS[check.verdict]}{' (hidden)' if check.hidden else ''}: {check.title}"
            for check in task.checks
        )
        advice = repeats.get(task.task, failure if task.example else "")
        parts = (wording.assistance(task), wording.waiting(task), advice, verdicts)
        yield task, "\n\n".join(filter(None, parts))


def main() -> None:
    """Mark ROOT/submission/, where ROOT is the last argument. --self-test marks the reference."""
    root = Path(sys.argv[-1])
    course = Course(root / "source")
    materials = course.materials(course.names[0])
    if "--self-test" not in sys.argv:
        write_whole(root / "results" / "results.json", as_json(_results(materials, root)))
        return
    # The machine that builds the image may be unable to confine code. The reference is safe anyway.
    feedback, confinement = _mark(
        materials, materials.reference_submission, ConfinementPolicy.OPTIONAL
    )
    print(f"The reference earns {points(feedback.score)}. Confinement here: {confinement}.")


def _results(materials: Materials, root: Path) -> Results:
    assignment = materials.assignment
    try:
        files = read_submission(folder_files(root / "submission"))
        full, confinement = _mark(materials, files, ConfinementPolicy.REQUIRED)
        # Hints and later tasks' marks depend on the hidden checks' verdicts, and would give them
        # away. So what students see at once comes from a second marking, with no hidden check.
        visible, _ = _mark(replace(materials, visible_only=True), files, ConfinementPolicy.REQUIRED)
        visible = replace(visible, tasks=tuple(task for task in visible.tasks if task.checks))
        standing = replace(_standing(assignment, full.score, root), confinement=confinement)
    except (NeedsAttention, KitError) as error:
        print(printable(f"No mark: {error}"))
        print(
            "Any advice above on options or on installing is for your own machine. To mark this "
            "work there, give `autograder grade` the export of submissions."
        )
        return no_mark(str(error) if isinstance(error, NeedsAttention) else "")
    print(f"Marked {points(full.score)}, with confinement: {confinement}.")
    policy = (root / "source" / POLICY_FILE).read_text("utf-8")
    return results_of(assignment, standing, visible, full, policy)


def _mark(
    materials: Materials, files: Mapping[str, bytes], policy: ConfinementPolicy
) -> tuple[Feedback, Confinement | None]:
    """Mark the files. Raise `NeedsAttention` for bad files, or `KitError` if the grader fails."""
    [(_, marking)] = mark_all(materials, [Job("", files)], workers=1, confinement=policy)
    if marking.feedback is None:
        error = KitError if marking.grader_fault else NeedsAttention
        raise error(marking.problem)
    return marking.feedback, marking.confinement


def _standing(assignment: Assignment, earned: float, root: Path) -> Standing:
    """Apply any late policy to what the work earned."""
    lateness = late.Lateness()
    penalty = 0.0
    if policy := assignment.late:
        submitted_at, extension = _times(assignment, root / "submission_metadata.json")
        lateness = late.lateness(policy, submitted_at, extension)
        penalty = late.penalty(policy, lateness, earned, assignment.max_score)
    return Standing(
        student="",
        name="",
        status=Status.GRADED,
        score=round(earned - penalty, 2),
        late_penalty=penalty,
        days_late=lateness.days,
        past_last_date=lateness.past_last_date,
        attempts=1,
    )


def _times(assignment: Assignment, path: Path) -> tuple[datetime, datetime | None]:
    """Return when the work came in, and the latest due date that Gradescope has for its authors.

    Raise `KitError` if Gradescope's due date for the class is not the late policy's.
    """
    try:
        metadata = json.loads(path.read_bytes())
        submitted_at = _zoned_time(metadata["created_at"])
        for_class = _due_date(metadata)
        extension = max(filter(None, map(_due_date, metadata.get("users", ()))), default=None)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise KitError(
            f"There is a late policy, but {path.name} does not say when this came in ({error!r})."
        ) from None
    remedy = "After a change to `due`, publish and upload the autograder again. Then regrade."
    late.require_same_due_date(assignment, for_class, "Gradescope", remedy)
    return submitted_at, extension


def _due_date(metadata: dict[str, Any]) -> datetime | None:
    written = (metadata.get("assignment") or {}).get("due_date")
    return _zoned_time(written) if written else None


def _zoned_time(text: str) -> datetime:
    if (time := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError(f"{text} has no time zone")
    return time


if __name__ == "__main__":
    main()
