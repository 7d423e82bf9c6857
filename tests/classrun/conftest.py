import shutil

import pytest

from autograder.course import Course


@pytest.fixture
def course(kit, tmp_path):
    """A course that a test may change, holding the perceptron."""
    root = tmp_path / "course"
    for side in ("assignments", "solutions"):
        junk = shutil.ignore_patterns("__pycache__", "*.ipynb")
        shutil.copytree(kit.root / side / "perceptron", root / side / "perceptron", ignore=junk)
    return Course(root)
