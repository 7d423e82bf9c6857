"""What docs/reference/assignment-format.md says about objects and the proxy."""

import numpy as np
import pytest

from autograder.model.assignment import Assignment, Limits, Task
from autograder.runner.failures import Failure
from autograder.runner.limits import Watchdog
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient
from autograder.runner.proxy import Session

CODE = """
import numpy as np

class Model:
    def __init__(self, rounds=1):
        self.rounds, self.weights = rounds, np.zeros(2)

    def fit(self):
        while self.rounds < 0:
            pass
        if self.rounds == 0:
            raise ValueError("no rounds")
        return self

    def __add__(self, other):
        return Model(self.rounds + other.rounds)

    def rounds_of(self, other):
        return other.rounds
"""


@pytest.fixture
def session(tmp_path):
    assignment = Assignment("m", "M", (Task("Model", 1),), limits=Limits(cpu_seconds=0.2))
    plan = LoadPlan.of(assignment, CODE, "m.py")
    sandbox = InProcessClient(plan, tmp_path / "m.py", Watchdog(assignment.limits))
    return Session(sandbox, assignment, {})


@pytest.fixture
def student(session):
    with session.check():
        yield session.student


def test_an_object_equals_itself_and_nothing_else(student):
    model = student.Model()
    assert model.fit() == model
    assert model != student.Model()


def test_attributes_can_be_set_and_objects_passed_back(student):
    model = student.Model(rounds=2)
    model.rounds = 5
    assert student.Model().rounds_of(model) == 5
    assert not hasattr(model, "bias")


def test_an_operator_is_called_by_its_name(student):
    assert student.Model(2).__add__(student.Model(3)).rounds == 5


def test_an_attribute_is_a_copy_that_refuses_changes(student):
    model = student.Model()
    with pytest.raises(ValueError, match="read-only"):
        model.weights[0] = 1
    model.weights = np.ones(2)
    assert model.weights.tolist() == [1, 1]


def test_a_check_can_expect_an_error(student):
    with pytest.raises(ValueError, match="no rounds"):
        student.Model(0).fit()


def test_a_function_of_the_check_can_be_passed(student):
    assert student.Model(rounds := lambda: 1).rounds is rounds


def test_a_method_that_hung_is_still_tried_on_an_object_in_another_state(session):
    with session.check(session.known_hang), pytest.raises(Failure, match="CPU time"):
        session.student.Model(-1).fit()
    with session.check(session.known_hang):
        assert session.student.Model(3).fit().rounds == 3
