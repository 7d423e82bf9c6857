import importlib
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from autograder.grading.client import Examiner
from autograder.grading.leftovers import CheckState
from tests.grading.helpers import lost

HEAD = "import functools, itertools, random\nimport numpy as np, pytest\n"


@pytest.fixture
def untouched_after_use(tmp_path, monkeypatch):
    def run(code):
        (tmp_path / "sample_checks.py").write_text(HEAD + code)
        (tmp_path / "sample_helper.py").write_text("seen = []")
        monkeypatch.syspath_prepend(tmp_path)
        module = importlib.import_module("sample_checks")
        state = CheckState(tmp_path)
        module.use()
        return state.is_untouched()

    yield run
    for name in ("sample_checks", "sample_helper"):
        sys.modules.pop(name, None)


def test_checks_that_only_read_their_data_can_share_a_fork(untouched_after_use):
    code = "X, rng = np.eye(2), np.random.default_rng(0)\n@pytest.mark.skip\ndef use(): X.sum()"
    assert untouched_after_use(code)


@pytest.mark.parametrize(
    "code",
    [
        "X = {'rows': [np.zeros(2)]}\ndef use(): X['rows'][0][1] = 1",
        "rng = np.random.default_rng(0)\ndef use(): rng.random()",
        "draw = random.Random(0).random\ndef use(): draw()",
        "numbers = itertools.count()\ndef use(): next(numbers)",
        "numbers = (n for n in range(9))\ndef use(): next(numbers)",
        "def use(seen=[]): seen.append(1)",
        "def use(): use.calls = 1",
        "def use():\n    global new\n    new = 1",
        "use = (lambda seen: lambda: seen.append(1))([])",
        "use = functools.cache(list)",
        "class Checks: pass\ndef use(): Checks.seen = 1",
        "@pytest.mark.parametrize('w', [[0]])\ndef use(): use.pytestmark[0].args[1][0][0] = 1",
        "def use():\n    import sample_helper",
    ],
)
def test_any_kind_of_leftover_is_noticed(untouched_after_use, code):
    assert not untouched_after_use(code)


def test_what_one_student_does_to_a_check_s_array_never_reaches_the_next(perceptron, written):
    private = {**perceptron.private}
    private["test_hidden.py"] += b"""
SHARED = floats([2, 3])

@pytest.mark.task("weighted_sum")
def test_shared(student):
    "Uses one array for everyone."
    expect(student.weighted_sum(SHARED, floats([4, -1]), 0.0), 5)
"""
    with closing(Examiner(replace(perceptron, private=private), True)) as examiner:
        spoiler, right = (
            {"perceptron.py": written(*c).encode()} for c in (["products_kept_in_x"], [])
        )
        assert lost(examiner.mark(spoiler)) == {"weighted_sum": None}
        assert lost(examiner.mark(right)) == {}
