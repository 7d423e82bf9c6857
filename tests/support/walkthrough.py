"""A small course of the tests' own, with a class, a data file and a package beyond NumPy."""

from autograder.authoring.scaffold import create_assignment
from autograder.authoring.verify import verify
from autograder.course import Course

FILES = {
    "solutions/regression/regression.py": '''\
import numpy as np
import yaml


def load(path):
    """Return (X, y) from a YAML file that has those two keys."""
    ### BEGIN SOLUTION
    with open(path) as file:
        table = yaml.safe_load(file)
    return np.array(table["X"]), np.array(table["y"])
    ### END SOLUTION


def with_ones(X):
    """Return the 2-D array X with a column of ones in front."""
    ### BEGIN SOLUTION
    return np.column_stack([np.ones(len(X)), X])
    ### END SOLUTION


class Model:
    def fit(self, X, y):
        """Set self.weights by least squares, the intercept first, and return self."""
        ### BEGIN SOLUTION
        self.weights = np.linalg.pinv(with_ones(X)) @ y
        return self
        ### END SOLUTION
''',
    "assignments/regression/assignment.toml": """\
name = "regression"
title = "Least squares"
mend_credit = true
packages = ["yaml"]
data = ["spring.yaml"]

[[tasks]]
name = "load"
points = 2

[[tasks]]
name = "with_ones"
points = 2

[[tasks]]
name = "fit"
points = 6
functions = ["Model"]
builds_on = ["with_ones"]
""",
    "assignments/regression/spring.yaml": """\
X: [[0], [2], [4]]
y: [10, 11, 12]
""",
    "assignments/regression/test_visible.py": '''\
import numpy as np
import pytest

from autograder.student.checks import expect


@pytest.mark.task("load")
def test_load(student):
    """The spring's loads and lengths are read from the file."""
    expect(student.load("spring.yaml"), ([[0], [2], [4]], [10, 11, 12]), names=("X", "y"))


@pytest.mark.task("with_ones")
def test_ones(student):
    """Each row starts with a 1."""
    expect(student.with_ones(np.array([[5.0], [7.0]])), [[1, 5], [1, 7]])


@pytest.mark.task("fit", hint="The first weight is the line's height at 0.")
def test_line(student):
    """Points on a line give that line."""
    X, y = np.array([[0.0], [2.0], [4.0]]), np.array([10.0, 11.0, 12.0])
    expect(student.Model().fit(X, y).weights, [10, 0.5])
''',
    "solutions/regression/test_hidden.py": '''\
import numpy as np
import pytest

from autograder.student.checks import expect


@pytest.mark.task("fit", hint="X can have several columns, and y need not fit exactly.")
def test_noisy(student):
    """Noisy data with three inputs gets the best weights."""
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    best = np.linalg.lstsq(np.insert(X, 0, 1, axis=1), y)[0]
    expect(student.Model().fit(X, y).weights, best, tolerance=1e-6)
''',
    "solutions/regression/variants.toml": """\
[[right]]
name = "normal_equations"
code = '''
class Model:
    def fit(self, X, y):
        A = with_ones(X)
        self.weights = list(np.linalg.solve(A.T @ A, A.T @ y))
        return self
'''

[[wrong]]
name = "ones_last"
task = "with_ones"
hint = "The ones are there, but on the wrong side."
code = '''
def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])
'''

[[wrong]]
name = "no_intercept"
task = "fit"
hint = "Your line has to pass through zero. Which function gives it room to move?"
code = '''
class Model(Model):  # Your class, with this method changed.
    def fit(self, X, y):
        self.weights = np.linalg.pinv(X) @ y
        return self
'''
""",
    "assignments/regression/probes.py": """\
import numpy as np

from autograder.student.checks import probe


@probe("with_ones")
def padded(student):
    return student.with_ones(np.array([[2.0, 3.0], [4.0, 5.0]]))


@probe("fit")
def fitted(student):
    X, y = np.array([[1.0], [2.0], [5.0]]), np.array([4.0, 3.0, 9.0])
    return student.Model().fit(X, y).weights
""",
    "assignments/regression/README.md": """\
# Least squares

<!-- shared: start -->
Fill in `regression.py`, and check it with `make grade A=regression`.
<!-- /shared -->

First read the spring's measurements.

<!-- task: load -->

A column of ones lets the line $y = w_0 + w_1 x$ miss the origin.

<!-- task: with_ones -->

Now find the weights with the least squared error.

<!-- task: fit -->
""",
}


def empty_course(root):
    for folder in ("assignments", "solutions"):
        (root / folder).mkdir(parents=True)
    return Course(root)


def findings(course, name, with_mutants=False):
    (verification,) = verify(course, [name], with_mutants)
    return verification.findings


def followed(root):
    course = empty_course(root)
    create_assignment(course, "regression")
    for name, text in FILES.items():
        (root / name).write_text(text, "utf-8")
    return course
