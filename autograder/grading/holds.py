"""Decides when tests that ran beside the student's code cannot be trusted with the mark.

Such work gets no mark, and staff are told why. Either the sandbox refused something that the
student's own machine would have allowed, or the code does something that can fake a pass.
"""

from collections.abc import Iterator, Sequence

from autograder.grading.versions import GradingContext, TaskRun, Version, Versions
from autograder.model.code import Source, place_of
from autograder.model.errors import NeedsAttention
from autograder.model.results import TaskResult, Verdict, points
from autograder.model.text import clipped
from autograder.source.check_files import runs_as_written
from autograder.source.faked_passes import find_fakes

_REMEDY = "Read the work, and put its mark under `override` in adjustments.csv."


def hold_if_in_doubt(
    context: GradingContext,
    source: Source,
    versions: Versions,
    results: Sequence[TaskResult],
    runs: Sequence[TaskRun],
) -> None:
    """Raise `NeedsAttention` if the mark is in doubt. `runs` are those that gave the `results`."""
    beside = [outcome for run in runs for outcome in run.outcomes() if outcome.check.beside]
    cause = ""
    if runs_as_written(context.assignment):
        cause = next(_costly_refusals(source, runs), "")
    if not cause and any(outcome.passed or outcome.earned for outcome in beside):
        cause = next(_ways_of_faking(context, source, versions), "")
    if cause:
        score = points(sum(result.score for result in results))
        most = points(sum(result.max_score for result in results))
        raise NeedsAttention(f"{cause} The tests gave {score} of {most}. {_REMEDY}")


def _costly_refusals(source: Source, runs: Sequence[TaskRun]) -> Iterator[str]:
    for run in runs:
        lost = f"The task {run.task.name} is lost by that, and may well be right."
        for outcome in run.outcomes():
            remarks = run.version.runner.remarks.get(outcome.check)
            if not (remarks and outcome.failure) or outcome.verdict is Verdict.UNWRITTEN:
                continue
            found = [(outcome.failure.detail.line, remarks.refused)] if remarks.refused else []
            found += [pair for pair in remarks.refused_lines if _is_needed(run.version, *pair)]
            found += _imports_past_a_limit(run.version)
            for line, refused in found:
                place = f" on {place_of(source.cells, line)}" if line else ""
                yield f"The sandbox refused something{place}: {clipped(refused, 300)}. {lost}"


def _imports_past_a_limit(version: Version) -> Iterator[tuple[int, str]]:
    plan = version.tests.plan
    for position, step in enumerate(plan.program.steps):
        is_import = position in plan.program.definitions and not step.defines
        if is_import and position in plan.skip:
            yield step.line, "the import needs more time or memory than the limits allow"


def _is_needed(version: Version, line: int, refused: str) -> bool:
    """Whether a test may depend on the top-level statement that was refused on this line."""
    plan = version.tests.plan
    # `table.to_csv(path)` looks as if it might alter `table`, but only saves it.
    only_saves = "may not write to" in refused
    return any(
        step.line == line and position not in plan.demos and (step.binds or not only_saves)
        for position, step in enumerate(plan.program.steps)
    )


def _ways_of_faking(context: GradingContext, source: Source, versions: Versions) -> Iterator[str]:
    """Yield what the code does that can fake a pass, unless the reference does it too."""
    materials = context.suite.materials
    if found := find_fakes(source.code):
        expected = find_fakes(materials.reference)
        for fake, line in found.items():
            if fake not in expected:
                yield f"This code could fake a pass: on {place_of(source.cells, line)}, {fake}."
    if tampering := {each for version in versions.all for each in _tampering(version)}:
        reference = versions.fresh(context.plan_for(materials.reference, materials.reference_cells))
        reference.runner.run_tests()
        for each in sorted(tampering - _tampering(reference)):
            yield f"This code could fake a pass: {clipped(each, 200)}."


def _tampering(version: Version) -> set[str]:
    return {each for remarks in version.runner.remarks.values() for each in remarks.tampering}
