import textwrap
from dataclasses import replace

import pytest

from autograder.explain.explainer import Explainer
from autograder.model.assignment import Assignment, Limits, Task
from autograder.model.code import with_places
from autograder.runner.failures import Failure
from autograder.runner.judging import failure_of
from autograder.runner.limits import Watchdog
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient
from autograder.runner.proxy import Session
from autograder.search.patching import PatchingRuntime

RIGHT, WRONG = Task("right", 1), Task("f", 1, functions=("f", "Model"))
ASSIGNMENT = Assignment("exercise", "Exercise", (RIGHT, WRONG), limits=Limits(20))


@pytest.fixture(scope="session")
def explain(tmp_path_factory):
    """What a student is told of these failing checks. `right` has passed the check `passing`."""
    path = tmp_path_factory.mktemp("work") / "exercise.py"

    def explained(code, *checks, passing=None, meddle=lambda sandbox: sandbox):
        code = textwrap.dedent(code).strip("\n") + "\nimport numpy as np\n"
        plan = LoadPlan.of(ASSIGNMENT, code, path.name)
        sandbox = meddle(InProcessClient(plan, path, Watchdog(ASSIGNMENT.limits), PatchingRuntime))
        session = Session(sandbox, ASSIGNMENT, plan.program.parameters)
        failures = {RIGHT: []} if passing else {}
        assert not passing or _run(passing, session) is None
        failures[WRONG] = [_run(check, session) for check in checks]
        Explainer(session, plan, failures).explain(failures[WRONG])
        detail = failures[WRONG][0].for_student
        return replace(
            detail,
            problem=with_places(detail.problem),
            tables=tuple(replace(t, caption=with_places(t.caption)) for t in detail.tables),
            traps=tuple(replace(t, message=with_places(t.message)) for t in detail.traps),
        )

    return explained


def _run(check, session):
    with session.check():
        try:
            check(session.student)
        except (Failure, Exception) as error:
            return failure_of(error, session)
        return failure_of(None, session)
