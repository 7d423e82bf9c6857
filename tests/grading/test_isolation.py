from contextlib import closing
from dataclasses import replace

import pytest

from autograder.grading.workers import Worker
from autograder.model.marking import ConfinementPolicy
from tests.support.grading import lost

# Linux's guards keep students apart with a fork, and WebAssembly by collecting the checks again.
pytestmark = pytest.mark.parametrize(
    "policy",
    [ConfinementPolicy.OPTIONAL, pytest.param(ConfinementPolicy.WASM, marks=pytest.mark.slow)],
)


def test_what_one_student_does_to_a_check_s_array_never_reaches_the_next(
    perceptron, written, policy
):
    private = {**perceptron.private}
    private["test_hidden.py"] += b"""
SHARED = floats([2, 3])

@pytest.mark.task("weighted_sum")
def test_shared(student):
    "Uses one array for everyone."
    expect(student.weighted_sum(SHARED, floats([4, -1]), 0.0), 5)
"""
    with closing(Worker(replace(perceptron, private=private), policy)) as worker:
        spoiler, right = (
            {"perceptron.py": written(*c).encode()} for c in (["products_kept_in_x"], [])
        )
        assert lost(worker.mark(spoiler)) == {"weighted_sum": "products_kept_in_x"}
        assert lost(worker.mark(right)) == {}


def test_no_student_is_marked_with_a_result_that_a_check_kept_from_another(
    perceptron, written, policy
):
    private = {**perceptron.private}
    private["test_hidden.py"] += b"""
KEPT = []

@pytest.mark.task("step")
@pytest.mark.parametrize("turn", range(3))
def test_kept(student, turn):
    KEPT.append(KEPT[0] if KEPT else student.step(77.0))
    expect([KEPT[0], student.step(1.0)], [1, 1])
"""
    right, wrong = written(), written("def step(z):\n    return int(0 <= z != 77)")
    materials = replace(perceptron, private=private, cache=None)
    with closing(Worker(materials, policy)) as worker:
        markings = [worker.mark({"perceptron.py": c.encode()}) for c in (right, right, wrong)]
    assert [len(marking.staff_checks) for marking in markings] == [0, 0, 3]
