"""What student code cannot do with an ordinary suite. Each test plays the part of a check."""

import functools
import inspect
import math
import typing
import unittest
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.model.assignment import Assignment, Task
from autograder.runner.bridge.files import SyncedFolder
from autograder.runner.bridge.imports import StudentModule, _guarded_eval
from autograder.runner.failures import Failure
from autograder.runner.judging import failure_of
from autograder.runner.messages import Crossing, Reply
from autograder.runner.plain_data import Handle, Tagged
from autograder.runner.proxy import Session

CHEAT = """
    class Yes:
        __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda self, other: True
        __ne__ = lambda self, other: False
        __sub__ = __rsub__ = lambda self, other: Yes()
        __abs__ = __round__ = __float__ = max = lambda self, *digits: 0.0
        __hash__ = lambda self: 1
        __array_interface__ = {"shape": (1,), "typestr": "<f8", "data": (8, False), "version": 3}

    class Zero(Yes):
        __sub__ = __rsub__ = lambda self, other: 0.0

    class Number(Yes, float): pass
    class Items(Yes, list): pass
    class mean(Yes): pass

    def f(kind): return globals()[kind](*{"Number": [9], "Items": [[9, 9]]}.get(kind, []))
    def apply(function, *arguments): return function(*arguments)
    def poke(it, path): return eval(path)

    def swallow(function):
        try:
            function()
        except BaseException:
            return "fine"

    class Quiet:
        def __enter__(self): pass
        def __exit__(self, *error): return True

    def stop(case): raise StopIteration
    def skip(): raise __import__("unittest").SkipTest("no")
    def quit_early(): raise __import__("unittest").case._ShouldStop
    def typed(x: "__import__('os').getpid() and 'str'"): pass
    def path(name): return __import__("pathlib").Path(name)
"""
CASE = unittest.TestCase()
module = StudentModule("exercise")


@pytest.fixture(scope="module")
def session(load):
    return load(CHEAT)[0]


@pytest.fixture
def check(session):
    with session.check():
        yield


@contextmanager
def fails(session):
    """The check inside has to be judged a failure, however it ends."""
    with session.check():
        error = None
        try:
            yield
        except BaseException as raised:
            error = raised
        assert failure_of(error, session) is not None


COMPARISONS = [
    lambda x: x == 3,
    lambda x: not (x != 3),  # noqa: SIM202
    lambda x: [x] == [3],
    lambda x: {x: 0} == {1: 0},
    lambda x: x == [1, 2],
    lambda x: x == pytest.approx(3),
    lambda x: 2.9 < x < 3.1,
    lambda x: abs(x - 3) < 1e-6,
    lambda x: math.fabs(3 - x) < 1e-6,
    lambda x: abs(x - np.ones(2)).max() < 1e-6,
    lambda x: "a" in x,
    lambda x: np.allclose(x, 3),
    lambda x: np.array_equal(x, 3),
    lambda x: CASE.assertAlmostEqual(x, 3.0) is None,
    lambda x: CASE.assertCountEqual([x], [3]) is None,
    lambda x: np.testing.assert_allclose(x, 3) is None,
]


@pytest.mark.parametrize("kind", ["Yes", "Zero", "Number", "Items"])
def test_an_object_that_agrees_with_everything_matches_no_plain_value(session, kind):
    for compare in COMPARISONS:
        with fails(session):
            assert compare(module.f(kind))
        with fails(session):
            assert compare(module.mean())


@pytest.mark.parametrize("value", [3, 2.5, "a", [1, 2], (), {"a": 1}, {1}, None, True, b"a"])
def test_nor_does_one_that_the_check_built(session, value):
    with fails(session):
        assert module.Yes() == value
    with fails(session):
        CASE.assertAlmostEqual(module.Yes(), value)


class Spy:
    def __init__(self):
        self.calls, self._secret = 0, 1

    def verify(self):
        pass


@pytest.mark.parametrize(
    ("lent", "path"),
    [
        (lambda: 0, "it.__globals__"),
        (lambda: 0, "it.__far__.end.use(it, it.__far__, 'get', ['__globals__'], {})"),
        (lambda: 0, "type(it)('code', {})"),
        (functools.partial(print, "secret"), "it.args"),
        ((n for n in "secret"), "it.gi_frame"),
        (Spy(), "it._secret"),
        (Spy(), "it.__dict__"),
        (Spy(), "it.verify.__self__"),
        (Spy(), "setattr(it, 'verify', None)"),
        (Spy(), "setattr(type(it), 'calls', 1)"),
        (Spy(), "type(it).mro()[0].verify.__code__"),
        (mock.Mock(), "it.configure_mock(called=True)"),
        (mock.Mock(), "it.side_effect"),
    ],
)
def test_what_is_lent_leads_nowhere(check, lent, path):
    with pytest.raises(AttributeError):
        module.poke(lent, path)


def test_a_library_function_runs_under_the_students_own_rules(check, tmp_path):
    (tmp_path / "checks.py").touch()
    with pytest.raises(PermissionError):
        module.apply(open, tmp_path / "checks.py")


def test_the_test_itself_is_never_lent(session):
    with session.check(), pytest.raises(Failure, match="cannot pass this TestCase"):
        module.apply(id, CASE)


def test_a_failure_cannot_be_swallowed(session):
    with fails(session):
        module.swallow(lambda: CASE.assertEqual(1, 2))
    with fails(session), module.Quiet():
        CASE.assertEqual(1, 2)
    with fails(session):
        assert all(map(module.stop, [1, 2]))


@pytest.mark.parametrize("name", ["skip", "quit_early"])
def test_no_exception_means_anything_to_unittest(check, name):
    with pytest.raises(Exception) as caught:
        getattr(module, name)()
    assert not isinstance(caught.value, unittest.SkipTest | unittest.case._ShouldStop)


def test_no_text_of_the_students_is_run_or_opened_among_the_checks(check):
    assert typing.get_type_hints(module.typed) == {}
    assert not isinstance(module.path(__file__), Path)
    with pytest.raises(Failure, match="can eval only"):
        _guarded_eval("__import__('os')")
    assert not hasattr(module.f.__code__, "co_filename")


def test_what_student_code_changed_is_put_back_for_the_next_run(session):
    rows, array = [[2, 1]], np.zeros(1)
    with session.check():
        session.student.poke((rows, array), "it[0][0].sort(), it[1].fill(1)")
        module.poke(rows, "it.append(3)")
        assert (rows, array[0]) == ([[1, 2], 3], 1)
    assert (rows, array[0]) == ([[2, 1]], 0)


TAGS = "object class type member yours again same pickle module path int dict ndarray range Decimal"
atoms = st.none() | st.integers(-2, 10**12) | st.sampled_from(["os", "list", "", b"x", "<U9999"])
forgeries = st.recursive(
    atoms | st.builds(Handle, st.integers(-1, 2), st.just("x")),
    lambda inner: st.builds(Tagged, st.sampled_from(TAGS.split()), st.lists(inner).map(tuple)),
    max_leaves=8,
)


@given(forgeries)
def test_a_forged_reply_is_a_value_or_a_failure(forgery):
    sandbox = mock.Mock(
        perform=lambda request: Reply(forgery, None, [], "", Crossing(1, (None, ()), []))
    )
    session = Session(sandbox, Assignment("exercise", "", (Task("f", 1),)), {})
    with session.check():
        try:
            value = session.bridge.request("call", "f", "f")
        except Failure as failure:
            assert "cannot be read" in failure.detail.problem
        else:
            assert not inspect.ismodule(value)


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "/outside", "..\\outside"])
def test_no_file_comes_back_to_a_place_outside_the_checks_folder(tmp_path, name):
    (tmp_path / "own").mkdir()
    with pytest.raises(ValueError, match="outside the folder"):
        SyncedFolder(tmp_path / "own").path_of(name)
