import textwrap
from dataclasses import replace

import pytest

from autograder.model.assignment import Assignment, Limits, Task
from autograder.runner.limits import Watchdog
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient
from autograder.runner.proxy import Session

ASSIGNMENT = Assignment("exercise", "Exercise", (Task("f", 1), Task("Model", 1)))


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Load code as the student's machine does. Gives the session and the notes."""
    path = tmp_path_factory.mktemp("work") / "exercise.py"

    def loaded(code, cpu_seconds=1):
        assignment = replace(ASSIGNMENT, limits=Limits(cpu_seconds))
        plan = LoadPlan.of(assignment, textwrap.dedent(code), path.name)
        sandbox = InProcessClient(plan, path, Watchdog(assignment.limits))
        sandbox.start()
        return Session(sandbox, assignment, plan.program.parameters), sandbox.notes

    return loaded
