"""A small assignment of these tests' own, and ways to hand it in."""

import io
import json
import warnings
import zipfile
from types import ModuleType

import pytest

from autograder.course import Materials
from autograder.course.variants import Variants
from autograder.intake.archive import read_submission
from autograder.intake.choose import choose_source
from autograder.model.assignment import Assignment, Question, Task
from autograder.model.errors import NeedsAttention
from autograder.model.submission import HandedInFile
from autograder.runner.loader import Loader
from autograder.source.statements import compile_program

PROMPT = "Why is a square never negative?"

RIGHT = '''\
"""Sums."""

import math

POWER = 2


def sign(z):
    """Return 1 or 0."""
    if z >= 0:
        return 1
    return 0


def square(z):
    """
    Return z times z.
    """
    return math.pow(z, POWER)


def total(
    values, start=0
):
    """Add them up."""
    for value in values:
        start += value
    return start


WHY = """
YOUR ANSWER HERE
"""
'''
WRONG = RIGHT.replace("z >= 0", "z > 0")
STUB = (
    RIGHT.replace("if z >= 0:\n        return 1\n    return 0", "raise NotImplementedError")
    .replace("return math.pow(z, POWER)", "raise NotImplementedError")
    .replace(
        "for value in values:\n        start += value\n    return start",
        "raise NotImplementedError",
    )
)
ALL_RIGHT = {"sign": "right", "square": "right", "total": "right"}
_CALLS = {"sign": ([0, -1], [1, 0]), "square": ([3], [9]), "total": ([[1, 2]], [3])}


def encoded(content):
    return content.encode() if isinstance(content, str) else content


def handed_in(files):
    return [HandedInFile(name, lambda c=content: encoded(c)) for name, content in files.items()]


def materials_of(assignment, reference):
    private = {assignment.filename: reference.encode()}
    return Materials(assignment, {"README.md": b""}, private, Variants())


SUMS = materials_of(
    Assignment(
        "sums",
        "Sums",
        (Task("sign", 1), Task("square", 1), Task("total", 1)),
        (Question("why", PROMPT),),
    ),
    RIGHT,
)
MODEL_ASSIGNMENT = Assignment("model", "Model", (Task("model", 1, functions=("Model",)),))
MODELS = materials_of(MODEL_ASSIGNMENT, "class Model: ...")


def source_of(files, materials=SUMS, **options):
    files = files if isinstance(files, dict) else {materials.assignment.filename: files}
    return choose_source(read_submission(handed_in(files)), materials, **options)


def refusal(files, materials=SUMS, kind=NeedsAttention):
    with pytest.raises(kind) as caught:
        source_of(files, materials)
    return str(caught.value)


def loaded(source):
    assert source.code.count("\n") == source.text.count("\n")
    module = ModuleType("intake_sample")
    steps = compile_program(source.code, source.filename).steps
    Loader(module, lambda position: None).run_forgivingly(list(enumerate(steps)), (), {})
    return module


def outcomes(source):
    """For each function: right, wrong, unwritten, or the line of its syntax error."""
    module, found = loaded(source), {}
    for name, (inputs, expected) in _CALLS.items():
        try:
            right = [getattr(module, name)(value) for value in inputs] == expected
            found[name] = "right" if right else "wrong"
        except SyntaxError as error:
            found[name] = error.lineno
        except (NotImplementedError, AttributeError):
            found[name] = "unwritten"
    return found


def code_cell(source, **fields):
    return {"cell_type": "code", "source": source.splitlines(keepends=True), "outputs": []} | fields


def markdown(source, **fields):
    return {"cell_type": "markdown", "source": source} | fields


def cells_of(code):
    return code.partition("WHY =")[0].strip().split("\n\n\n")


def notebook(*cells):
    cells = [code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1)


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some tests repeat a name.
        for name, content in files.items() if isinstance(files, dict) else files:
            entry = zipfile.ZipInfo(name) if isinstance(name, str) else name
            archive.writestr(entry, content, method)
    return buffer.getvalue()
