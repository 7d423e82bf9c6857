import pytest

from autograder.classrun.notices import remember_reported
from autograder.gradebook.migration import open_gradebook
from autograder.gradebook.sheets.answers import answer_sheet
from autograder.gradebook.sheets.folder import final_standings, read_sheets, write_sheets
from tests.support.gradebook import RULES, SUMS, graded, import_batch


@pytest.fixture
def book(tmp_path):
    with open_gradebook(tmp_path, SUMS, "checks") as opened:
        yield opened


@pytest.fixture
def notes():
    """What the last run said of the sheets."""
    return []


@pytest.fixture
def run(book, tmp_path, notes):
    """A run without its pages. It returns the standings by student."""

    def run(*submissions, rules=RULES):
        rules.apply_to(book)
        import_batch(book, submissions, None)
        notes[:] = read_sheets(book, tmp_path)
        graded(book, rules=rules)
        now = final_standings(book)
        answers = answer_sheet(book, now, {"why": "The model answer."})
        notes.extend(write_sheets(book, tmp_path, now, answers))
        remember_reported(book, now)
        return {standing.student: standing for standing in now}

    return run


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "adjustments.csv"
