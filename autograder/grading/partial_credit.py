"""Part marks for a named mistake. Probes are public, so the hidden inputs have to agree too."""

from autograder.course.variants import with_code
from autograder.grading.versions import GradingContext, TaskRun, Version, Versions
from autograder.runner.judging import run_check
from autograder.runner.limits import Interrupted
from autograder.runner.messages import Request
from autograder.runner.plain_data import digest


def partial_credit(
    context: GradingContext, versions: Versions, run: TaskRun, mistake: str | None
) -> float:
    """Return what the `mistake` earns, if this run's code does just what a form of it does."""
    materials, checks = context.suite.materials, context.suite.checks[run.task.name]
    forms = [wrong for wrong in materials.variants.wrong if mistake and wrong.mistake == mistake]
    earns = max((form.earns for form in forms), default=0)
    if not (earns and any(check.hidden for check in checks)):
        return 0

    def version_of(code: str) -> Version:
        return versions.fresh(context.plan_for(code, materials.reference_cells))

    # A check stops at its first wrong answer. On the reference, it makes all of its calls.
    session, requests = version_of(materials.reference).session, list[Request]()
    for check in checks:
        if run_check(check, session):
            return 0
        requests += [exchange.request for exchange in session.exchanges]
    plan = run.version.plan.with_tests(None)
    theirs = _behaviour(versions.fresh(plan, run.version.stand_in), requests)
    wrong_versions = (version_of(with_code(materials.reference, form.code)) for form in forms)
    return earns if any(_behaviour(each, requests) == theirs for each in wrong_versions) else 0


def _behaviour(version: Version, requests: list[Request]) -> str:
    """Return a digest of the results of all these requests."""
    seen: list[object] = []
    try:
        for reply in map(version.session.sandbox.perform, requests):
            seen.append(reply.error.kinds[0] if reply.error else [reply.value])
    except Interrupted as stop:
        seen.append(str(stop.verdict))
    return digest(seen)
