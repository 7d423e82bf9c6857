import pytest

from autograder.authoring.release import release_files


@pytest.fixture(scope="session")
def release(perceptron):
    return release_files(perceptron)
