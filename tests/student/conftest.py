import textwrap
from dataclasses import replace

import pytest

from autograder.student.loading import Recipe
from autograder.student.local import LocalHost
from autograder.student.proxy import Session
from autograder.student.spec import Assignment, Limits, Task
from autograder.student.statements import compiled
from autograder.student.watchdog import Watchdog

ASSIGNMENT = Assignment("exercise", "Exercise", (Task("f", 1), Task("Model", 1)))


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Load code as the student's machine does. Gives the session and the notes."""
    path = tmp_path_factory.mktemp("work") / "exercise.py"

    def loaded(code, cpu_seconds=1):
        assignment = replace(ASSIGNMENT, limits=Limits(cpu_seconds))
        recipe = Recipe(assignment, compiled(textwrap.dedent(code), path.name), path.name)
        host = LocalHost(recipe, path, Watchdog(assignment.limits))
        return Session(host, assignment, recipe.program.parameters), host.notes

    return loaded
