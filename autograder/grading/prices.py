"""Part marks for a named mistake. Probes are public, so the hidden inputs have to agree too."""

from autograder.course.variants import with_code
from autograder.grading.context import GradingContext
from autograder.grading.sandboxes import Sandboxes
from autograder.grading.sessions import Recorder
from autograder.grading.task_run import TaskRun
from autograder.runner.judging import run_check
from autograder.runner.limits import Interrupted
from autograder.runner.messages import Request
from autograder.runner.plain_data import digest
from autograder.runner.proxy import Sandbox, Session


def price(
    context: GradingContext, sandboxes: Sandboxes, run: TaskRun, mistake: str | None
) -> float:
    """What the code of this run earns, if it does just what a form of the priced `mistake` does."""
    materials = context.suite.materials
    forms = [wrong for wrong in materials.variants.wrong if mistake and wrong.mistake == mistake]
    if not (earns := max((form.earns for form in forms), default=0)):
        return 0
    plan = context.plan_for(materials.reference)
    recorder = Recorder(sandboxes.new(plan))
    reference = Session(recorder, context.assignment, plan.program.parameters)
    checks = context.suite.checks[run.task.name]
    if any(run_check(check, reference) for check in checks) or not any(c.hidden for c in checks):
        return 0
    if any(request.calls_back for request in recorder.requests):
        return 0
    theirs = _behaviour(sandboxes.like(run.session), recorder.requests)
    plans = (context.plan_for(with_code(materials.reference, form.code)) for form in forms)
    return earns * any(
        _behaviour(sandboxes.new(plan), recorder.requests) == theirs for plan in plans
    )


def _behaviour(sandbox: Sandbox, requests: list[Request]) -> str:
    """A digest of the results of all these calls. A failed check would stop at the first."""
    seen: list[object] = []
    try:
        for reply in map(sandbox.perform, requests):
            seen.append(reply.error.kinds[0] if reply.error else [reply.value])
    except Interrupted as stop:
        seen.append(str(stop.verdict))
    return digest(seen)
