"""Decides when tests that ran beside the student's code cannot be trusted with the mark.

Such work gets no mark, and staff are told why. Either the sandbox refused something that the
student's own machine would have allowed, or the code does something that can fake a pass.
"""

from collections.abc import Iterator, Sequence

from autograder.grading.versions import TaskRun, Version, Versions
from autograder.model.code import place_of
from autograder.model.results import Verdict
from autograder.model.text import clipped
from autograder.runner.faked_passes import find_fakes
from autograder.source.check_files import runs_as_written


def reasons_to_hold(versions: Versions, runs: Sequence[TaskRun]) -> Iterator[str]:
    """Yield each reason to doubt the mark that these runs, one for each task, have given."""
    cells, materials = versions.source.cells, versions.suite.materials
    if runs_as_written(materials.assignment):
        for run in runs:
            for line, refused in _costly_refusals(run):
                place = f" on {place_of(cells, line)}" if line else ""
                yield (
                    f"The sandbox refused something{place}: {clipped(refused, 300)}. "
                    f"The task {run.task.name} is lost by that, and may well be right."
                )

    # A pass can be faked only in a test that ran beside the code and earned something.
    failures = [run.failure(check) for run in runs for check in run.checks if check.beside]
    if all(failure and not failure.credit for failure in failures):
        return
    # Whatever the reference does too is no sign of faking.
    for fake, line in find_fakes(versions.source.code).items():
        if fake not in find_fakes(materials.reference):
            yield f"This code could fake a pass: on {place_of(cells, line)}, {fake}."
    if tampering := {way for version in versions.all for way in _tampering(version)}:
        reference = versions.of_ours(materials.reference)
        reference.runner.run_tests()
        for way in sorted(tampering - _tampering(reference)):
            yield f"This code could fake a pass: {clipped(way, 200)}."


def _costly_refusals(run: TaskRun) -> Iterator[tuple[int | None, str]]:
    """Yield the line and the text of each refusal that may be why one of the run's tests failed."""
    plan = run.version.tests.plan
    for check, failure in run.failures().items():
        remarks = run.version.runner.remarks.get(check)
        if not remarks or failure.verdict in (Verdict.UNWRITTEN, Verdict.NOT_RUN):
            continue
        if remarks.refused:
            yield failure.detail.line, remarks.refused
        for position, step in enumerate(plan.program.steps):
            is_import = position in plan.program.definitions and not step.defines
            if is_import and position in plan.skip:
                yield step.line, "the import needs more time or memory than the limits allow"
            refused = dict(remarks.refused_lines).get(step.line, "")
            # `table.to_csv(path)` looks as if it might alter `table`, but only saves it.
            only_saves = "may not write to" in refused and not step.binds
            if refused and position not in plan.demos and not only_saves:
                yield step.line, refused


def _tampering(version: Version) -> set[str]:
    """Return the ways in which the code was seen to interfere with its tests."""
    return {way for remarks in version.runner.remarks.values() for way in remarks.tampering}
