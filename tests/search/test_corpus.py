"""The search and the explanations find no less than they did. See `faulty_files`.

One file in three is tried. ALL_VARIANTS=1 tries them all.
"""

import os

import pytest

from autograder.student.report import Terminal
from tests.search.faulty_files import ASSIGNMENTS, outcome_of, reports

WORST_FIRST = ["passes", "wrong line", "nothing", "named", "line"]
STEP = 1 if os.environ.get("ALL_VARIANTS") else 3


@pytest.mark.slow
@pytest.mark.parametrize("assignment", ASSIGNMENTS)
def test_no_faulty_file_gets_a_worse_report(assignment):
    worse = {}
    for file, report in reports(assignment, step=STEP):
        outcome = outcome_of(file, report)
        if WORST_FIRST.index(outcome) < WORST_FIRST.index(file.outcome):
            worse[file.name] = f"{outcome}, and was {file.outcome}"
        text = Terminal().next_part(report)
        assert text.count("\n") <= 28, text
        assert "{line" not in text, text
    assert worse == {}
