"""No test is passed over in silence, and none that cannot fail goes unremarked."""

from contextlib import closing

import pytest

from autograder.authoring.check_files import check_file_findings
from autograder.grading.workers import Worker
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from autograder.model.results import Verdict
from tests.support.suites import materials_of

SPEC = """
    name = "work"
    title = "Work"
    limits = {cpu_seconds = 0.1}
    tasks = [{name = "double", points = 1, split = true}]
"""
CASE = "import unittest\nclass T(unittest.TestCase):\n"


def with_checks(code):
    files = {"assignment.toml": SPEC, "work.py": "def double(n): return 2 * n"}
    return materials_of("work", files | {"test_hidden.py": code})


def mark(checks, code):
    with closing(Worker(with_checks(checks), confinement=ConfinementPolicy.OPTIONAL)) as worker:
        return worker.mark_unproven({"work.py": code.encode()})


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("def test_a(): pass\ndef test_a(): pass", ":1: test_a never runs, because line 2"),
        (CASE + " def test_a(s): pass\n def test_a(s): pass", ":3: test_a never runs"),
        ("class Checks:\n def test_a(s): pass", "Begin its name with Test"),
        ("class TestA:\n def __init__(s): pass\n def test_a(s): pass", "Rename its __init__"),
        ("def test_a():\n def test_b(): pass", "test_b never runs, because it is inside"),
        ("if __name__ == '__main__':\n def test_a(): pass", "it is inside"),
        ("def test_a(): assert (f() == 1, 'no')", "a tuple is true"),
        ("def test_a(): f() == 1", "nothing comes of `f() == 1`"),
        ("def test_a(): np.allclose(f(), 1)", "nothing comes of this allclose"),
        ("def test_a(): return f() == 1", "ignores what test_a returns"),
        (CASE + " def test_a(s): s.assertTrue(f(), 3)", "takes 3 for its message"),
        ("def test_a():\n try: assert f()\n except Exception: pass", "swallows the assert"),
    ],
)
def test_an_idle_test_is_a_finding(code, said):
    [finding] = check_file_findings(with_checks(code))
    assert said in finding


def test_sound_tests_are_no_finding():
    code = """
        class Shared:
            def test_a(self):
                def test_key(item): return item > 1
                with pytest.raises(TypeError):
                    f(test_key) < 1
        class TestOne(Shared): pass
        @pytest.fixture
        def test_data(): return 1 == 1
    """
    assert list(check_file_findings(with_checks(code))) == []


def test_every_way_of_ending_badly_is_a_failure():
    checks = """
        import unittest
        from work import double

        class Hidden(unittest.TestCase):
            def test_a_right(self): self.assertEqual(double(2), 4)
            def test_b_wrong(self): self.assertEqual(double(3), 6)
            def test_c_skipped(self): self.skipTest("not today")
            def test_d_subtest(self):
                for n in (2, 3):
                    with self.subTest(n=n): self.assertEqual(double(n), 2 * n)
            def test_e_cleanup(self): self.addCleanup(self.fail)
            def test_f_endless_callback(self): double(lambda: all(iter(lambda: 1, 0)))
    """
    marking = mark(checks, "def double(n): return n() if callable(n) else n * n")
    verdicts = [check.verdict for check in marking.feedback.tasks[0].checks]
    assert verdicts == [Verdict.PASSED, *[Verdict.FAILED] * 4, Verdict.OVER_LIMIT]
    assert "Case: n=3" in marking.staff_checks[2].detail.problem


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (CASE + " @unittest.expectedFailure\n def test_a(s): pass", "marked to be skipped or to"),
        ("from work import double\nassert double(1) == 3", "assert 2 == 3"),
    ],
)
def test_what_cannot_be_a_check_stops_the_marking(code, said):
    with pytest.raises(KitError, match=said):
        mark(code, "")
