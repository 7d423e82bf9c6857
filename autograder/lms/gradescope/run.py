"""Marks one submission inside Gradescope's container. What it prints is for staff only."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from autograder.course import Course, Materials
from autograder.files import write_whole
from autograder.gradebook import late
from autograder.grading.pool import Job, mark_all
from autograder.intake.archive import folder_files
from autograder.lms.gradescope.results import Results, encoded, no_mark, results_of
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.marking import ConfinementPolicy, Feedback, Marking
from autograder.model.results import points
from autograder.model.standing import Standing, Status
from autograder.model.submission import HandedInFile
from autograder.model.text import printable
from autograder.sandbox.wasm import downloads

_METADATA_FILE = "submission_metadata.json"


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
    reference = HandedInFile(materials.assignment.filename, materials.reference.encode)
    # An image may be built under other rules than it runs under, so the guards can wait.
    marking = _marking(materials, [reference], confinement=ConfinementPolicy.OPTIONAL)
    score = points(_feedback(marking).score)
    print(f"The reference earns {score}. Confinement in this build: {marking.confinement}.")


def _results(materials: Materials, root: Path) -> Results:
    assignment = materials.assignment
    # Follow-through and hints depend on hidden verdicts, so leaving those out of one marking would
    # still give them away. What shows at once comes from a marking that never ran them.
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
    return results_of(assignment, standing, visible, full)


def _for_this_container(fault: str) -> str:
    """Where no guard works, the usual advice is an install or a flag. Neither exists here."""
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
    if marking.feedback is None:
        raise (KitError if marking.grader_fault else NeedsAttention)(marking.problem)
    return marking.feedback


def _standing(assignment: Assignment, feedback: Feedback, root: Path) -> Standing:
    standing = Standing("", "", Status.GRADED, round(feedback.score, 2), attempts=1)
    if (policy := assignment.late) is None:
        return standing
    lateness = late.lateness(policy, *_times(root / _METADATA_FILE))
    penalty = late.penalty(policy, lateness, feedback.score, assignment.max_score)
    return replace(
        standing,
        score=round(feedback.score - penalty, 2),
        days_late=lateness.days,
        past_last_date=lateness.past_last_date,
        late_penalty=penalty,
    )


def _times(path: Path) -> tuple[datetime, datetime | None]:
    """When the work came in, and the latest due date that Gradescope has for its authors."""
    try:
        facts = json.loads(path.read_bytes())
        holders = [facts, *facts.get("users", ())]
        dates = [(holder.get("assignment") or {}).get("due_date") for holder in holders]
        return _time(facts["created_at"]), max(map(_time, filter(None, dates)), default=None)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise KitError(
            f"There is a late policy, but {path.name} does not say when this came in ({error!r})."
        ) from None


def _time(text: str) -> datetime:
    if (time := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError(f"{text} has no time zone")
    return time


if __name__ == "__main__":
    main()
