"""An ordinary suite, in shop/, passes under the grader and at home as it does under pytest."""

import shutil
from contextlib import closing

from autograder.grading.workers import Worker
from autograder.model.marking import ConfinementPolicy
from tests.support.suites import SHOP, run_at_home


def test_it_passes_under_the_grader(shop):
    with closing(Worker(shop, confinement=ConfinementPolicy.OPTIONAL)) as worker:
        marking = worker.mark_unproven({"shop.py": shop.reference.encode()})
    assert [(c.title, c.detail.problem) for c in marking.staff_checks] == []
    money, rest = marking.feedback.tasks
    assert (money.score, rest.score) == (1, 1)
    assert [check.title for check in money.checks][:2] == ["Operators", "Classes"]


def test_it_passes_at_home(tmp_path):
    shutil.copytree(SHOP, tmp_path, dirs_exist_ok=True)
    run = run_at_home(tmp_path)
    assert run.returncode == 0, run.stdout
    assert "Score: 2/2" in run.stdout
