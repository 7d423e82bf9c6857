import shutil

import pytest

from autograder.lms.nbgrader.package import publish
from tests.support.nbgrader_course import OWN_CONFIG, generate_assignment


@pytest.fixture(scope="session")
def generated(perceptron, tmp_path_factory):
    """An existing course, published into, after `nbgrader generate_assignment`. Copy it."""
    root = tmp_path_factory.mktemp("generated")
    (root / "nbgrader_config.py").write_text(OWN_CONFIG)
    publish(perceptron, root)
    generate_assignment(root)
    return root


@pytest.fixture(scope="session")
def released(generated):
    return (generated / "release/perceptron/perceptron.ipynb").read_bytes()


@pytest.fixture
def root(generated, tmp_path):
    return shutil.copytree(generated, tmp_path / "course")
