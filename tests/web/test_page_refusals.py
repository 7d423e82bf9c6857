"""What stops a web page before any WebAssembly is needed."""

from dataclasses import replace

import pytest

from autograder import web
from autograder.authoring.leaks import leak_findings
from autograder.model.errors import KitError
from tests.support.authoring import with_public


def test_an_assignment_that_needs_more_than_numpy(perceptron):
    assignment = replace(perceptron.assignment, packages=("numpy", "scipy"))
    with pytest.raises(KitError, match="allows scipy, and a web page has only NumPy"):
        web.web_page(replace(perceptron, assignment=assignment))


def test_a_playground_that_gives_the_answer_away(perceptron):
    leaky = with_public(perceptron, "web/playground.py", perceptron.reference)
    with pytest.raises(KitError, match=r"web/playground\.py gives away the answer"):
        web.web_page(leaky)


def test_the_bundled_playground_gives_nothing_away(perceptron):
    files = {name: code for name, code in perceptron.public.items() if name.startswith("web/")}
    assert len(files) == 3
    assert leak_findings(perceptron, files) == []
