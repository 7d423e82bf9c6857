import pytest

from autograder.gradebook.store import open_gradebook


@pytest.fixture
def book(tmp_path):
    with open_gradebook(tmp_path) as opened:
        yield opened
