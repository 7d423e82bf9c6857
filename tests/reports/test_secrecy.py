"""Nothing hidden reaches a student, when the real grader marks code that tells all it sees."""

from dataclasses import replace

import pytest

from autograder.grading.pool import Job, mark_all
from autograder.model.marking import ConfinementPolicy
from autograder.model.submission import HandedInFile
from autograder.reports.plain import feedback_text
from autograder.reports.staff import staff_page
from autograder.reports.student import student_page
from tests.support.reports import standing

HIDDEN = b'''
import numpy as np
import pytest
from autograder.student.checks import expect

@pytest.mark.task("step")
def test_canary_step(student):
    """A large input fires."""
    expect(student.step(7919.25), 1)

@pytest.mark.task("weighted_sum")
def test_canary_sum(student):
    """A large sum is right."""
    expect(student.weighted_sum(np.array([6007.0]), np.array([2.0]), 0.0), 12014)
'''
SECRETS = ("7919", "6007", "12014")
TELLTALE = """
seen = []

def tell(*arguments):
    seen.insert(0, repr(arguments)[:200])
    print("told", seen)
    {ending}

def step(z): return tell(z)
def weighted_sum(x, w, b): return tell(x, w, b)
def update(x, t, w, b, lr): return tell(x, t)
def train(X, t, w, b, lr, max_epochs): return tell(t)
"""


@pytest.mark.parametrize(
    "ending", ["raise ValueError(seen)", pytest.param("return seen", marks=pytest.mark.slow)]
)
def test_code_that_prints_raises_or_returns_all_it_has_seen(perceptron, ending):
    materials = replace(perceptron, private={**perceptron.private, "test_hidden.py": HIDDEN})
    job = Job("1", (HandedInFile("perceptron.py", TELLTALE.format(ending=ending).encode),))
    [(_, marking)] = mark_all(materials, [job], workers=1, confinement=ConfinementPolicy.OPTIONAL)
    known = materials.assignment, standing("1", marking)
    page = student_page(*known, marking.feedback)
    assert "told [" in page
    assert "7919.25" in staff_page(*known, marking, None)
    for secret in (*SECRETS, "canary", "np.dot", "1 if z"):
        assert secret not in page + feedback_text(*known, marking.feedback)
