from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

import numpy as np
import pytest

from autograder.runner.failures import Failure
from autograder.runner.judging import failure_of
from autograder.runner.plain_data import digest
from autograder.runner.proxy import NotPlain, TwoSandboxes
from autograder.student.checks import difference

MODEL = """
    import numpy as np

    class Model:
        def fit(self, X, scale=1):
            self.weights = scale * X.mean(axis=0)
            return self

        def __len__(self):
            return 2
"""


def test_objects_are_used_by_handle(load):
    model = load(MODEL)[0].student.Model().fit(np.eye(2), scale=4)
    assert (model.weights.tolist(), len(model)) == ([2, 2], 2)
    with pytest.raises(ValueError, match="read-only"):
        model.weights[0] = 5
    model.weights = [7]
    assert model.weights == [7]


def test_changed_arguments_are_copied_back(load):
    session, _ = load("def f(a, rows):\n    a += 1\n    rows[0].append(2)\n    rows.append(3)")
    array, row = np.zeros(1), [1]
    session.student.f(array, rows := [row])
    assert (array.tolist(), row, rows) == ([1], [1, 2], [[1, 2], 3])


@pytest.mark.parametrize("new", ["[0.5, 0.5]", "[1, 2, 3]"])
def test_an_array_that_is_replaced_inside_a_list_keeps_its_own_size_and_type(load, new):
    session, _ = load(f"import numpy\ndef f(layers): layers[0] = numpy.array({new})")
    session.student.f(layers := [np.array([1, 1])])
    assert str(layers[0].tolist()) == new


def test_a_report_shows_the_calls_that_gave_an_object_its_state(load):
    session, _ = load(f"{MODEL}\n    def f(model): return len(model)")
    with session.check():
        session.student.f(session.student.Model().fit(np.ones(1), scale=2))
        called = session.detail("").called.splitlines()
    assert called == [
        "model = Model()",
        "model.fit(np.array([1.0]), scale=2)",
        "f(<Model object>)",
    ]


def test_a_function_is_lent_only_to_a_sandbox_in_this_process(load):
    session, _ = load("def f(g): return g(2)\ndef Model(n): return n + 1")
    with session.check():
        assert session.student.f(session.student.Model) == 3
        assert session.student.f(lambda n: 10 * n) == 20
        assert not session.must_run_in_sandbox
    session.sandbox = TwoSandboxes(session.sandbox, session.sandbox)
    with session.check(), pytest.raises(NotPlain):
        session.student.f(lambda n: 10 * n)
    assert session.must_run_in_sandbox


def test_a_changed_global_is_back_in_the_next_check(load):
    session, _ = load("RATE = 1\ndef f(): return RATE")
    with session.check():
        session.student.RATE = 2
        assert session.student.f() == 2
        del session.student.f
    with session.check():
        assert session.student.f() == 1


def test_a_check_that_listens_hears_all_that_is_printed(load):
    session, _ = load("import sys\ndef f(): print('x' * 3000); print('no', file=sys.stderr)")
    with session.check(), redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        session.student.f()
    assert (out.getvalue(), err.getvalue()) == ("x" * 3000 + "\n", "no\n")


def test_a_check_can_expect_an_error(load):
    session, _ = load("def f(): raise ValueError('bad')")
    with session.check(), pytest.raises(ValueError, match="bad"):
        session.student.f()
    assert failure_of(None, session) is None


@pytest.mark.parametrize("body", ["raise NotImplementedError", "exit()", "while 1: pass", "f()"])
def test_a_check_cannot_swallow_a_stub_an_exit_or_a_timeout(load, body):
    session, _ = load(f"def f():\n    {body}", cpu_seconds=0.1)
    with session.check(), pytest.raises(Failure) as caught:
        session.student.f()
    assert not isinstance(caught.value, Exception)
    assert failure_of(None, session) is caught.value


@pytest.mark.parametrize("value", [True, np.True_, 1.0, np.uint8(1), np.array(1), np.float32(1)])
def test_one_is_one_whatever_its_type(value):
    assert difference(value, 1) is None
    assert digest(value) == digest(1)


@pytest.mark.parametrize(
    ("actual", "expected", "said"),
    [
        ([1], 1, "should be one number"),
        (np.ones((2, 1)), [1, 1], "shape (2, 1)"),
        ([1, np.nan], [1, 1], "NaN"),
        ([1, np.inf], [1, 1], "infinity"),
        ("1", 1, "should be one number"),
        (None, 1, "end in a return"),
        ([1, 2], [1, 3], "[1] is 2, but should be 3"),
        ((1,), (1, 2), "2 parts"),
        (np.ones(2), ([1, 1], 0.5), "2 parts"),
    ],
)
def test_a_difference_is_named(actual, expected, said):
    assert said in difference(actual, expected)


@pytest.mark.parametrize(
    ("actual", "expected", "said"),
    [
        (5.0, np.inf, "should be inf"),
        (np.inf, -np.inf, "should be -inf"),
        ([np.nan, np.inf], [1, np.inf], "[0] is nan"),
        ([1, 2], [1, np.nan], "expects NaN"),
        (np.array([1, np.nan]), np.array([1, np.nan]), "expects NaN"),
        ({"a": 1}, {"a": np.nan}, "expects NaN"),
        ([1j, 2], np.array([1j, 2j]), "[1] is 2+0j"),
        (1 + 1j, 1, "one number"),
        (["a", "c"], np.array(["a", "b"]), "[1] should be 'b'"),
    ],
)
def test_no_expected_value_matches_everything(actual, expected, said):
    assert said in difference(actual, expected, names=["x"] * (not isinstance(expected, dict)))


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([1 + 1e-12, np.inf], [1, np.inf]),
        (np.array([1j, 2 + 1e-12]), np.array([1j, 2])),
        (["a", "b"], np.array(["a", "b"])),
        (np.array(["a", "b"]), ["a", "b"]),
        ([[1.0], [2.0, 3.0]], np.array([[1], [2, 3]], object)),
    ],
)
def test_equal_values_of_any_kind_pass(actual, expected):
    assert difference(actual, expected) is None


@pytest.mark.parametrize("tolerance", [np.nan, np.inf, -1])
def test_a_tolerance_that_decides_nothing_is_refused(tolerance):
    with pytest.raises(ValueError, match="tolerance"):
        difference(1, 1, tolerance=tolerance)


def test_an_argument_that_cannot_come_back_fails_the_check_alone(load):
    with pytest.raises(Failure, match="contains itself"):
        load("def f(rows): rows.append(rows)")[0].student.f([])
