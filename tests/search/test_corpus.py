"""The search and the explanations find no less than they did. See `faulty_files`."""

import pytest

from autograder.student.report import Terminal
from tests.search.faulty_files import ASSIGNMENTS, outcome_of, reports

WORST_FIRST = ["passes", "wrong line", "nothing", "named", "line"]


@pytest.mark.slow
@pytest.mark.parametrize("assignment", ASSIGNMENTS)
def test_no_faulty_file_gets_a_worse_report(assignment):
    worse = {}
    for file, report in reports(assignment):
        outcome = outcome_of(file, report)
        if WORST_FIRST.index(outcome) < WORST_FIRST.index(file.outcome):
            worse[file.name] = f"{outcome}, and was {file.outcome}"
        text = Terminal().next_part(report)
        assert text.count("\n") <= 28, text
        assert "{line" not in text, text
    assert worse == {}
