"""An assignment with a class, a task of two functions, a task with no stub, and a data file."""

import re
from dataclasses import replace

from autograder.authoring.notebook import notebook_file
from autograder.authoring.stub import Form, files_in_form
from autograder.course import Materials
from autograder.course.variants import Variants
from autograder.model.assignment import Assignment, Task

REFERENCE = '''\
"""Scaling."""

from pathlib import Path

import numpy as np


def centre(values):
    """The mean."""
    ### BEGIN SOLUTION
    return sum(as_floats(values)) / len(values)
    ### END SOLUTION


def spread(values):
    # TODO: the greatest less the least.
    ### BEGIN SOLUTION
    return max(values) - min(values)
    ### END SOLUTION


class Scaler:
    def fit(self, values):
        ### BEGIN SOLUTION
        self.middle, self.width = centre(values), spread(values)
        return self
        ### END SOLUTION

    def scaled(self, value):
        return (value - self.middle) / self.width


# Given, and needed from the first task on.
def as_floats(values):
    return np.array(values, dtype=float)


def heights():
    return [float(word) for word in Path("data/heights.txt").read_text().split()]


WHY = """
### BEGIN SOLUTION
Without it, whichever column has the largest unit would decide every distance.
### END SOLUTION
"""

if __name__ == "__main__":
    print(centre(heights()))
'''

SCALER = {
    "assignments/scaler/assignment.toml": """\
name = "scaler"
title = "Scaling <data>"
data = ["data/heights.txt"]

[limits]
cpu_seconds = 0.3

[[tasks]]
name = "summary"
points = 1.5
functions = ["centre", "spread"]

[[tasks]]
name = "fit"
points = 2
functions = ["Scaler"]
builds_on = ["summary"]

[[tasks]]
name = "real_data"
title = "Real heights"
points = 1
functions = ["Scaler"]
builds_on = ["fit"]

[[questions]]
name = "why"
prompt = "Why scale?"
points = 1
""",
    "assignments/scaler/README.md": """\
# Scaling

## Summaries

<!-- task: summary -->

## The class

<!-- task: fit -->
""",
    "assignments/scaler/data/heights.txt": "150 160 200\n",
    "assignments/scaler/test_visible.py": '''\
import pytest

from autograder.student.checks import expect


@pytest.mark.task("summary")
def test_summary(student):
    """Two numbers."""
    expect(student.centre([1, 3]), 2)
    expect(student.spread([1, 4]), 3)


@pytest.mark.task("fit")
def test_fit(student):
    """The middle is kept."""
    expect(student.Scaler().fit([1, 3]).middle, 2)


@pytest.mark.task("real_data")
def test_heights(student):
    """The tallest."""
    expect(student.Scaler().fit(student.heights()).scaled(200), 0.6)
''',
    "solutions/scaler/scaler.py": REFERENCE,
    "solutions/scaler/test_hidden.py": '''\
import pytest

from autograder.student.checks import expect


@pytest.mark.task("summary")
def test_negative(student):
    """Negative numbers."""
    expect(student.centre([-7, -1, 2]), -2)
''',
    "solutions/scaler/variants.toml": '''\
[[wrong]]
name = "not_divided"
task = "summary"
code = """
def centre(values):
    return float(np.sum(values))
"""
''',
}


def stub_files(materials):
    return files_in_form(materials, Form.STUB)


def stub(materials):
    return "".join(stub_files(materials).values())


def clear_code(code, wanted):
    """The stub of marked code in which a task tests the `wanted` names, without its TODOs."""
    assignment = Assignment("work", "Work", (Task("all", 1, functions=tuple(wanted)),))
    materials = Materials(assignment, {}, {"work.py": code.encode()}, Variants())
    return re.sub(r".*# TODO: .*\n", "", stub(materials)).rstrip() + "\n"


def release_notebook(materials):
    return notebook_file(materials, Form.STUB)


def solution_notebook(materials):
    return notebook_file(materials, Form.ANSWERED)


def solved_file(materials):
    return "".join(files_in_form(materials, Form.ANSWERED).values())


def with_public(materials, name, content):
    content = content.encode() if isinstance(content, str) else content
    return replace(materials, public={**materials.public, name: content})


def with_reference(materials, text):
    content = text.encode() if isinstance(text, str) else text
    return replace(materials, private={**materials.private, "scaler.py": content})
