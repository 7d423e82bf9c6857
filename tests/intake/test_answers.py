"""A written answer reaches staff as it was typed, wherever near its place it stands."""

import json

import pytest

from tests.support.authoring import release_notebook, stub
from tests.support.intake import code_cell, markdown, source_of

WORDS = "No line separates the corners, since the first of the rows needs b < 0\nw1 + b >= 0"
BLANK = 'WHY_XOR = """\nYOUR ANSWER HERE\n"""\n'
COMMENTED = "# " + WORDS.replace("\n", "\n# ")


@pytest.fixture(scope="module")
def script(perceptron):
    return stub(perceptron)


@pytest.fixture(scope="module")
def cells(perceptron):
    return json.loads(release_notebook(perceptron))["cells"]


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        (BLANK, ""),
        (BLANK + "\nprint(step(1))\n# It works!\n", ""),
        (BLANK.replace("YOUR ANSWER HERE", WORDS), WORDS),
        (BLANK.replace("YOUR ANSWER HERE", "$w \\neq 0 \\\\ b$"), "$w \\neq 0 \\\\ b$"),
        (BLANK + WORDS, WORDS),
        (BLANK + "It can't draw one line.\n\nprint(1)\n", "It can't draw one line."),
        (f'{BLANK}"""{WORDS}"""\n', WORDS),
        (BLANK + COMMENTED, COMMENTED),
        (f"{COMMENTED}\n{BLANK}", COMMENTED),
        (BLANK.replace("YOUR ANSWER HERE", "Lines.") + "# Try it\nprint(1)\n", "Lines."),
        (BLANK.replace("WHY_XOR", "ANSWER"), None),
    ],
)
def test_in_a_file(perceptron, script, typed, answer):
    assert source_of(script.replace(BLANK, typed), perceptron).answers.get("why_xor") == answer


def with_source(cell, text, **fields):
    return cell | {"source": text} | fields


EDITS = {
    "untouched": (lambda prompt, box: [prompt, box], ""),
    "in its cell": (lambda prompt, box: [prompt, with_source(box, WORDS)], WORDS),
    "below": (lambda prompt, box: [prompt, box, markdown(WORDS)], WORDS),
    "above": (lambda prompt, box: [prompt, markdown(WORDS), box], WORDS),
    "in place of it": (lambda prompt, box: [prompt, markdown(WORDS)], WORDS),
    "as code": (lambda prompt, box: [prompt, with_source(box, WORDS, cell_type="code")], WORDS),
    "in code below": (lambda prompt, box: [prompt, box, code_cell(COMMENTED)], COMMENTED),
    "beside a demo": (lambda prompt, box: [with_source(box, WORDS), code_cell("step(1)")], WORDS),
    "in the question": (
        lambda prompt, box: [with_source(prompt, [*prompt["source"], f"\n{WORDS}"]), box],
        WORDS,
    ),
    "nowhere": (lambda prompt, box: [], None),
}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_in_a_notebook(perceptron, cells, edit, labelled):
    change, answer = EDITS[edit]
    at = next(index for index, cell in enumerate(cells) if cell["id"] == "prompt-why_xor")
    saved = [*cells[:at], *change(*cells[at : at + 2]), *cells[at + 2 :]]
    if not labelled:
        saved = [{"cell_type": cell["cell_type"], "source": cell["source"]} for cell in saved]
        answer = None if edit == "beside a demo" else answer
    source = source_of({"a.ipynb": json.dumps({"cells": saved})}, perceptron)
    assert source.answers.get("why_xor") == answer
