import json

import pytest

from autograder.authoring.handout import handout_html
from autograder.authoring.leaks import leak_findings
from autograder.files import zipped
from tests.support.authoring import REFERENCE, with_public, with_reference

ANSWER = "the answer at solutions/scaler/scaler.py:10"


def test_the_release_is_clean_and_the_solution_is_not(perceptron, release, solution):
    assert leak_findings(perceptron, release) == []
    leaking = {finding.split()[0] for finding in leak_findings(perceptron, solution)}
    assert leaking == {"perceptron.py", "perceptron.ipynb"}


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("return sum(as_floats(values)) / len(values)", ANSWER),
        ("Try `sum( as_floats(values) )/len(values)`.", ANSWER),
        ("self.middle,self.width=centre(values),\n spread(values)", "scaler.py:24"),
        ("Without it, whichever column has the largest unit\nwould decide every distance.", ":43"),
        (
            "expect(student.centre([-7, -1, 2]), -2)",
            "test_negative of solutions/scaler/test_hidden",
        ),
        ("return float(np.sum(values))", "the variant not_divided"),
        ("### BEGIN SOLUTION", "a solution mark"),
    ],
)
def test_private_text_is_found_in_every_kind_of_file(scaler, text, what):
    handout = with_public(scaler, "README.md", f"```python\n{text}\n```")
    files = {
        "README.md": text.encode(),
        "handout.html": handout_html(handout).encode(),
        "a.ipynb": json.dumps({"cells": [{"source": text.splitlines(keepends=True)}]}).encode(),
        "a.zip": zipped({"inner.txt": text.encode()}),
    }
    places = [finding.split()[0] for finding in leak_findings(scaler, files) if what in finding]
    assert places == ["README.md", "a.ipynb", "a.zip/inner.txt", "handout.html"]


@pytest.mark.parametrize(
    "text", ["return self", "Use max(values).", "return (value - self.middle) / self.width"]
)
def test_commonplace_and_given_code_is_no_leak(scaler, text):
    assert leak_findings(scaler, {"README.md": text.encode()}) == []


def test_a_private_file_is_found_under_any_name(scaler):
    for name, content in scaler.private.items():
        assert leak_findings(scaler, {"data/notes.txt": content}), name
    assert leak_findings(scaler, {"x/test_hidden.py": b""}) == [
        "x/test_hidden.py is private. Take it out of what students get."
    ]


def test_a_hidden_check_pasted_among_the_visible_ones_is_found(scaler):
    both = scaler.public["test_visible.py"] + scaler.private["test_hidden.py"]
    pasted = with_public(scaler, "test_visible.py", both)
    assert "test_visible.py gives away test_negative" in leak_findings(pasted, pasted.public)[0]


def test_a_handout_may_show_how_a_function_is_called(scaler):
    call = "low, high = bounds(values, first, last)"
    longer = REFERENCE.replace("return max(values) - min(values)", f"{call}\n    return high - low")
    assert leak_findings(with_reference(scaler, longer), {"README.md": call.encode()}) == []


def test_a_line_that_variants_share_is_reported_once_and_quoted(perceptron):
    (finding,) = leak_findings(perceptron, {"a.md": b"error = t - predict(x, w, b)"})
    assert finding.startswith("a.md gives away the answer at solutions/perceptron/perceptron.py:")
    assert "`error = t - predict ( x , w , b )`" in finding
