import pytest

from autograder.gradebook.migration import open_gradebook
from autograder.gradebook.sheets.folder import Sheets
from tests.support.gradebook import RULES, SUMS, graded, import_batch


@pytest.fixture
def book(tmp_path):
    with open_gradebook(tmp_path, SUMS) as opened:
        yield opened


@pytest.fixture
def notes():
    """What the last run said of the sheets."""
    return []


@pytest.fixture
def run(book, tmp_path, notes):
    """A run without its pages. It returns the standings by student."""

    def run(*submissions, rules=RULES):
        import_batch(book, submissions, None)
        sheets = Sheets(book, rules, tmp_path)
        sheets.read()
        graded(book, rules=rules)
        now = sheets.settle()
        sheets.write(now, {"why": "The model answer."})
        book.save_reported(now)
        notes[:] = sheets.notes
        return {standing.student: standing for standing in now}

    return run


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "adjustments.csv"
