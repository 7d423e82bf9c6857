import shutil

import pytest

from autograder.classrun import Options, grade_class
from autograder.course import Course
from autograder.lms.download import Download
from tests.support.classrun import MATERIALS, Staff, stand_in_for_marking


@pytest.fixture
def course(kit, tmp_path):
    """A course that a test may change, holding the perceptron."""
    root = tmp_path / "course"
    for side in ("assignments", "solutions"):
        junk = shutil.ignore_patterns("__pycache__", "*.ipynb")
        shutil.copytree(kit.root / side / "perceptron", root / side / "perceptron", ignore=junk)
    return Course(root)


@pytest.fixture
def marked(monkeypatch):
    return stand_in_for_marking(monkeypatch)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(out, marked):
    def run(*submissions, materials=MATERIALS, lms="plain", roster=None, title="", **options):
        marked.clear()
        download = Download(lms, submissions, roster, title=title)
        return grade_class(materials, download, out, Options(**options))

    return run


@pytest.fixture
def staff(tmp_path, marked):
    return Staff(tmp_path)
