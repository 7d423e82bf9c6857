"""The real release, handed back in the ways that students do."""

import json

import pytest

from autograder.authoring.release import release_files, solution_files
from autograder.source import newer_syntax
from tests.support.intake import refusal, source_of, zip_of

SCRIPT, NOTEBOOK = "perceptron.py", "perceptron.ipynb"


@pytest.fixture(scope="module")
def release(perceptron):
    return release_files(perceptron)


@pytest.fixture(scope="module")
def solution(perceptron):
    return solution_files(perceptron)


@pytest.mark.parametrize("edited", [(), (SCRIPT,), (NOTEBOOK,), (SCRIPT, NOTEBOOK)])
def test_the_edited_file_is_found(perceptron, release, solution, edited):
    folder = release | {name: solution[name] for name in edited}
    source = source_of({"w.zip": zip_of(folder)}, perceptron)
    assert source.filename == f"w.zip/{(*edited, SCRIPT)[0]}"
    assert source.notes == ()
    assert bool(source.answers["why_xor"]) == bool(edited)


def test_the_answer_survives_the_loss_of_all_metadata(perceptron, solution):
    cells = json.loads(solution[NOTEBOOK])["cells"]
    bare = [{"cell_type": cell["cell_type"], "source": cell["source"]} for cell in cells]
    stripped = source_of(json.dumps({"cells": bare}), perceptron)
    assert stripped.answers == source_of(solution[SCRIPT], perceptron).answers != {}


def test_the_rest_of_a_release_is_no_candidate(perceptron, release):
    rest = {name: release[name] for name in release.keys() - {SCRIPT, NOTEBOOK}}
    assert "No file defines" in refusal(rest, perceptron)


def test_a_release_knows_the_python_that_marks_it(release):
    assert release[newer_syntax.VERSION_FILE].decode() == newer_syntax.this_python()
