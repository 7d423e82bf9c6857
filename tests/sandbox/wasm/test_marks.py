"""WebAssembly gives the mark that Linux gives, or none."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

from autograder.course import Course
from autograder.course.variants import with_code
from autograder.files import write_tree
from autograder.grading.pool import Job, mark_all
from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy
from autograder.model.submission import HandedInFile

pytestmark = pytest.mark.slow

# All of them take several minutes.
STEP = 1 if os.environ.get("ALL_VARIANTS") else 10
WIDE_STEP = "def step(z):\n    return int(z >= 0) * int(np.array([100000])[0] ** 2 // 10**10)"


def markings(materials, sources, confinement):
    filename = materials.assignment.filename
    jobs = [
        Job(name, [HandedInFile(filename, partial(str.encode, s))]) for name, s in sources.items()
    ]
    return dict(mark_all(materials, jobs, confinement=confinement))


def marks(marking):
    return marking.problem or [(t.task, t.score, t.mistake) for t in marking.feedback.tasks]


@pytest.mark.parametrize("name", ["perceptron", "mcculloch_pitts", "mlp"])
def test_a_bundled_variant_gets_the_same_mark(kit, name):
    materials = kit.materials(name)
    variants = (*materials.variants.right, *materials.variants.wrong)
    variants = [v for i, v in enumerate(variants) if i % STEP == 0 or v.name == "no_epoch_limit"]
    sources = {variant.name: with_code(materials.reference, variant.code) for variant in variants}
    native = markings(materials, sources, ConfinementPolicy.OPTIONAL)
    in_wasm = markings(materials, sources, ConfinementPolicy.WASM)
    assert {marking.confinement for marking in in_wasm.values()} == {Confinement.WASM}
    assert {n: marks(in_wasm[n]) for n in sources} == {n: marks(native[n]) for n in sources}


def test_the_command_records_it_and_holds_what_only_linux_can_mark(kit, perceptron, tmp_path):
    (folder := tmp_path / "class").mkdir()
    (folder / "ada.py").write_text(f"{perceptron.reference}\nprint(np.array([100000]) ** 2)\n")
    (folder / "ben.py").write_text(with_code(perceptron.reference, WIDE_STEP))

    def grade(*options):
        command = [sys.executable, "-m", "autograder", "grade", "perceptron", str(folder)]
        subprocess.run(
            [*command, "--out", str(tmp_path / "out"), "--jobs=1", *options], cwd=kit.root
        )
        return json.loads((tmp_path / "out/results.json").read_text())["submissions"]

    ada, ben = grade("--confinement", "wasm")
    assert (ada["score"], ada["confinement"], ben["score"]) == (20, "wasm", None)
    assert "more than 32 bits" in ben["reason"]
    assert [entry["score"] for entry in grade("--unconfined")] == [20, 20]


def test_an_assignment_whose_reference_fails_there_is_refused(perceptron):
    only_linux = (
        "def step(z):\n    return int(z >= 0) * (__import__('sys').platform != 'emscripten')"
    )
    reference = with_code(perceptron.reference, only_linux)
    materials = replace(
        perceptron, private={**perceptron.private, "perceptron.py": reference.encode()}
    )
    with pytest.raises(KitError, match=r"does not earn full marks.*only in WebAssembly"):
        markings(materials, {"ada": reference}, ConfinementPolicy.WASM)


STATS = """
import numpy as np

def mean(xs):
    return sum(xs) / len(xs)

def save(path, xs):
    with open(path, "w") as file:
        file.write(",".join(map(str, np.array(xs).tolist())))
"""
STATS_TESTS = """
import unittest, pytest
from stats import mean, save

@pytest.mark.parametrize(("xs", "expected"), [([1, 2, 3], 2), ([2.5], 2.5)])
def test_mean(xs, expected):
    assert mean(xs) == pytest.approx(expected)

class TestMean(unittest.TestCase):
    def test_empty(self):
        self.assertRaises(ZeroDivisionError, mean, [])

def test_save(tmp_path, capsys):
    assert not list(tmp_path.iterdir())
    save(tmp_path / "a.txt", [1, 2])
    assert (tmp_path / "a.txt").read_text() == "1,2"
"""


def test_ordinary_tests_give_the_same_marks_and_lines(tmp_path):
    write_tree(tmp_path, {"stats.py": STATS.encode(), "test_stats.py": STATS_TESTS.encode()})
    command = [sys.executable, "-m", "autograder"]
    subprocess.run([*command, "init", "course"], cwd=tmp_path, check=True)
    importing = [*command, "import", "stats", "../stats.py", "../test_stats.py"]
    subprocess.run(importing, cwd=tmp_path / "course", check=True)
    materials = Course(tmp_path / "course").materials("stats")
    edits = [("", ""), ("/ len", "* len"), ("sum(xs)", "sum(xz)"), ('","', '";"')]
    sources = {new: STATS.replace(old, new) for old, new in edits}
    native, in_wasm = (
        {
            name: marking.problem or [(task.score, task.line) for task in marking.feedback.tasks]
            for name, marking in markings(materials, sources, policy).items()
        }
        for policy in (ConfinementPolicy.OPTIONAL, ConfinementPolicy.WASM)
    )
    assert in_wasm == native
    assert [sum(score for score, _ in native[name]) for name in ("", '";"')] == [4, 3]
