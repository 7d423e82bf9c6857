import pytest

from autograder.authoring.release import release_files, solution_files
from autograder.course import Course
from autograder.files import write_tree
from tests.support.authoring import SCALER


@pytest.fixture(scope="session")
def release(perceptron):
    return release_files(perceptron)


@pytest.fixture(scope="session")
def solution(perceptron):
    return solution_files(perceptron)


@pytest.fixture
def course(tmp_path):
    """A course of one small assignment, for a test to change."""
    write_tree(tmp_path / "course", {name: text.encode() for name, text in SCALER.items()})
    return Course(tmp_path / "course")


@pytest.fixture
def scaler(course):
    return course.materials("scaler")


@pytest.fixture
def no_hints(monkeypatch):
    """Saves the time that working out hints takes, where a test is about something else."""
    monkeypatch.setattr("autograder.authoring.release.hints_file", lambda materials: b"[]")
