"""How values are compared, and how they are written in a report."""

import numpy as np
import pytest

from autograder.model.assignment import Assignment, Task
from autograder.runner.values import shown
from autograder.student.checks import difference


@pytest.mark.parametrize("form", [int, np.int64, lambda n: [[1, n]], lambda n: np.array([n])])
def test_no_tolerance_tells_large_whole_numbers_apart(form):
    large = 2**60
    assert difference(form(large), form(large), tolerance=0) is None
    said = difference(form(large + 1), form(large), tolerance=0)
    assert f"is {large + 1}, but should be {large}" in said


def test_a_tiny_difference_is_written_with_enough_digits():
    assert "is 1.0000000000009095, but should be 1." in difference([1 + 2**-40], [1], tolerance=0)


@pytest.mark.parametrize("kind", [list, tuple, set, dict.fromkeys, np.array, str])
def test_a_value_that_is_cut_short_says_so(kind):
    assert "..." in shown(kind(list(range(300))))
    assert "..." not in shown(kind(list(range(24))))


def test_the_maximum_is_free_of_rounding_errors():
    assert Assignment("a", "A", (Task("f", 0.7), Task("g", 0.1))).max_score == 0.8
