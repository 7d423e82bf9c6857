"""Decides when to hold a submission, because its ordinary tests may have given the wrong mark.

Ordinary tests run in the sandbox, beside the student's code. The mark may be too low if the sandbox
refused something that the student's own machine allows, such as reading a file. It may be too high
if the code interferes with the tests. Held work gets no mark, and staff are told why.
"""

from collections.abc import Sequence

from autograder.grading.versions import TaskRun, Version, Versions
from autograder.model.code import place_of
from autograder.model.results import Verdict
from autograder.model.text import clipped
from autograder.runner.faked_passes import find_fakes
from autograder.runner.load_plan import LoadPlan
from autograder.source.check_files import runs_as_written

Refusal = tuple[int | None, str]
"""The student's line, if it is known, and a sentence on what the sandbox refused to do there."""


def reason_to_hold(versions: Versions, runs: Sequence[TaskRun]) -> str:
    """Say why the mark is in doubt, or return "". `runs` has the run that scored each task."""
    if runs_as_written(versions.suite.assignment):
        for run in runs:
            if refusal := _refusal_behind_a_failure(run):
                line, refused = refusal
                place = f" on {place_of(versions.source.cells, line)}" if line else ""
                return (
                    f"The sandbox refused something{place}: {clipped(refused, 300)}. "
                    f"The task {run.task.name} is lost by that, and may well be right."
                )
    if any(map(_earned_from_an_ordinary_test, runs)):
        sign = _sign_of_faking(versions)
        return f"This code could fake a pass: {sign}." if sign else ""
    return ""


def _refusal_behind_a_failure(run: TaskRun) -> Refusal | None:
    """Return the first refusal that may be why one of the run's tests failed."""
    plan = run.version.test_sandbox.plan
    for check, failure in run.failures().items():
        report = run.version.runner.reports.get(check)
        if not report or failure.verdict in (Verdict.UNWRITTEN, Verdict.NOT_RUN):
            continue
        if report.refused:
            return failure.detail.line, report.refused
        if refusal := _refusal_while_loading(plan, dict(report.refused_lines)):
            return refusal
    return None


def _refusal_while_loading(plan: LoadPlan, refused_by_line: dict[int, str]) -> Refusal | None:
    """Return the first refusal of a top-level statement that a test may depend on."""
    for position, step in enumerate(plan.program.steps):
        is_import = position in plan.program.definitions and not step.defines
        if is_import and position in plan.skip:
            return step.line, "the import needs more time or memory than the limits allow"
        refused = refused_by_line.get(step.line, "")
        # `table.to_csv(path)` looks as if it might alter `table`, but only saves it.
        only_saves = "may not write to" in refused and not step.binds
        if refused and position not in plan.demos and not only_saves:
            return step.line, refused
    return None


def _earned_from_an_ordinary_test(run: TaskRun) -> bool:
    """Whether an ordinary test earned any credit. Student code can fake no other kind of check."""
    failures = [run.failure(check) for check in run.checks if check.runs_in_sandbox]
    return any(failure is None or failure.credit > 0 for failure in failures)


def _sign_of_faking(versions: Versions) -> str:
    """Say how the student's code could fake a pass, or "". What the reference does is allowed."""
    reference_code = versions.suite.materials.reference
    # First we read the code, and then we look at what it was seen to do while the tests ran.
    for fake, line in find_fakes(versions.source.code).items():
        if fake not in find_fakes(reference_code):
            return f"on {place_of(versions.source.cells, line)}, {fake}"
    tampering = {way for version in versions.all for way in _tampering(version)}
    if tampering:
        reference = versions.of_instructor_code(reference_code)
        reference.runner.run_tests()
        tampering -= _tampering(reference)
    return clipped(min(tampering, default=""), 200)


def _tampering(version: Version) -> set[str]:
    """Return the ways in which the code was seen to interfere with its tests."""
    return {way for report in version.runner.reports.values() for way in report.tampering}
