"""An answer and ordinary tests become an assignment."""

import pytest

from autograder.authoring.scaffold import require_free_name, write_assignment
from autograder.files import write_tree
from autograder.importing.draft import ImportOptions
from autograder.importing.find_project import find_project
from autograder.importing.from_tests import draft_from_tests
from autograder.importing.solution_marks import with_marks
from autograder.model.errors import KitError
from tests.support.authoring import clear_code, stub
from tests.support.projects import written
from tests.support.walkthrough import empty_course, findings

ANSWER = '''\
"""Postage."""
from bisect import bisect
from dataclasses import dataclass

from units import GRAM

# The bands, in grams.
_BANDS = [100, 250, 500]
CURRENCY = "EUR"


def _logged(function):
    return function


@_logged
def total(parcels):
    """Add up the prices."""
    return sum(price(parcel.grams) for parcel in parcels)  # end of the solution


def _band(grams):
    return bisect(_BANDS, grams * GRAM)


# def price(grams): return 2 + grams // 200
def price(grams): return 2 + _band(grams)


@dataclass
class Parcel:
    grams: int

    def _checked(self):
        return max(self.grams, 0)

    def is_heavy(self):
        return self._checked() > 400


if __name__ == "__main__":
    print(price(120))
'''
TESTS = """\
import unittest

import pytest

import postage
from postage import Parcel, price

ODD_WEIGHTS = [99, 251, 777]


class PriceTest(unittest.TestCase):
    def test_letter(self):
        self.assertEqual(price(20), 2)

    # These sit just beside the edges.
    def test_odd_weights(self):
        self.assertEqual([price(grams) for grams in ODD_WEIGHTS], [2, 4, 5])

    @unittest.skip("extra credit")
    def test_freight(self):
        self.assertEqual(price(9000), 99)


def test_currency():
    assert postage.CURRENCY == "EUR"


def test_heavy():
    assert Parcel(450).is_heavy()


@pytest.mark.skipif(False, reason="never")
def test_total(two_parcels):
    assert postage.total(two_parcels) == 7
"""
CONFTEST = """\
import pytest
from postage import Parcel


@pytest.fixture
def two_parcels():
    return [Parcel(20), Parcel(600)]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    files = {
        "model.py": ANSWER,
        "test_it.py": TESTS,
        "conftest.py": CONFTEST,
        "units.py": "GRAM = 1",
    }
    write_tree(folder := tmp_path_factory.mktemp("mine"), {n: t.encode() for n, t in files.items()})
    return folder


def draft_of(folder, *hide):
    project = find_project("hw1", [folder / "model.py", folder / "test_it.py"])
    return draft_from_tests("hw1", project, ImportOptions(hide))


@pytest.fixture(scope="module")
def draft(folder):
    return draft_of(folder, "test_odd*")


def test_the_stub_has_only_what_the_tests_need(draft):
    text = stub(draft.materials)
    for kept in ("CURRENCY = ...", "def price(grams):", "Add up the", "grams: int", "is_heavy"):
        assert kept in text
    for private in (
        "_BANDS",
        "bands",
        "_band",
        "bisect",
        "_checked",
        "_logged",
        "total =",
        "EUR",
        "200",
        "__main__",
    ):
        assert private not in text


def test_each_test_goes_to_the_most_advanced_thing_that_it_uses(draft):
    assignment = draft.materials.assignment
    tasks = {task.name: (task.points, task.builds_on) for task in assignment.tasks}
    assert tasks["price"] == (2, ())
    assert tasks["total"] == (1, ("price", "Parcel"))
    assert (assignment.max_score, assignment.module) == (5, "postage")
    assert (assignment.files, assignment.data) == ((), ("conftest.py", "units.py"))


def test_a_hidden_test_takes_its_table_and_comments_along(draft):
    visible, whole = draft.public["test_it.py"], draft.private["test_it.py"]
    assert draft.hidden == ["PriceTest::test_odd_weights"]
    assert whole == TESTS.encode()
    assert not any(secret in visible for secret in (b"777", b"edges", b"test_odd"))


def test_what_is_not_carried_over_is_listed(draft):
    assert draft.assignment.left_out == ("test_it.py::PriceTest::test_freight",)
    assert draft.omissions == ["Left out, as skipped: test_it.py::PriceTest::test_freight."]


def test_a_misspelt_name_to_hide_is_refused(folder):
    with pytest.raises(KitError, match="--hide test_od matches no test"):
        draft_of(folder, "test_od")


def test_the_answer_and_the_tests_in_the_wrong_order(folder):
    with pytest.raises(KitError, match="hold no tests"):
        find_project("hw1", [folder / "test_it.py", folder / "model.py"])


@pytest.mark.slow
def test_the_assignment_is_sound_and_importing_again_loses_nothing(folder, draft, tmp_path):
    course = empty_course(tmp_path)
    write_assignment(course, draft.materials)
    (course.public_folder("hw1") / "README.md").write_text("Mine")
    with pytest.raises(KitError, match="already exists"):
        require_free_name(course, "hw1")
    kept = write_assignment(course, draft_of(folder, "PriceTest").materials)
    assert (kept / "assignments/hw1/README.md").read_text() == "Mine"
    assert findings(course, "hw1") == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if x:\n    b = 1\nelif y:\n    b = 2", "b = ...\n"),
        ("import a; b = f(\n    1,\n)", "b = ...\n"),
        ("class b:\n    TABLE = {1: 2}", "class b:\n    pass\n"),
        ("N = 3\ndef b(n=N): return n", "N = 3\n\ndef b(n=N):\n    raise NotImplementedError\n"),
        ("# 1\ndef b():  # 2\n\t# 3\n\tf()\n\t# 4", "def b():\n\traise NotImplementedError\n"),
    ],
)
def test_marks_always_fall_around_whole_statements(source, expected):
    assert clear_code(with_marks(source, {"b"}, ()), {"b"}) == expected


@pytest.mark.parametrize(
    ("answer", "tests", "importing", "place"),
    [
        ("solution/calc.py", "tests/test_it.py", "from calc import f", "calc.py"),
        ("src/calc.py", "checks/test_it.py", "from src.calc import f", "src/calc.py"),
        ("calc/calc.py", "test_it.py", "from calc import calc", "calc/calc.py"),
        ("f/f.py", "f/test_it.py", "from f import f", "f.py"),
        (".meta/example.py", "test_it.py", "import math, calc as c\nc.f, math.f", "calc.py"),
        ("calc.py", "test_it.py", "from .calc import f", "calc.py"),
        ("model.py", "test_it.py", "RUN = 'python hw1.py'", "hw1.py"),
    ],
)
def test_the_answer_goes_where_the_tests_look_for_it(tmp_path, answer, tests, importing, place):
    written(tmp_path, {answer: "def f(): pass", tests: f"{importing}\ndef test_it(): pass"})
    assert find_project("hw1", [tmp_path / answer, tmp_path / tests]).answers == (place,)


def test_an_answer_keeps_its_own_marks_and_faulty_ones_stop_the_import(tmp_path):
    answer = "def f():\n    x = 1\n    ### BEGIN SOLUTION\n    return x\n    ### END SOLUTION\n"
    tests = "import model\ndef test_f(): assert model.f()"
    written(tmp_path, {"model.py": answer, "test_it.py": tests})
    assert draft_of(tmp_path).materials.reference == answer
    written(tmp_path, {"model.py": answer.replace("BEGIN", "BEGN")})
    with pytest.raises(KitError, match="not quite a solution mark"):
        draft_of(tmp_path)


def test_marks_around_whole_definitions_leave_the_tested_signatures(tmp_path):
    answer = (
        "GIVEN = 1\n### BEGIN SOLUTION\ndef _one():\n    return 911\ndef f():\n    return _one()\n"
        "### END SOLUTION\nclass Box:\n  ### BEGIN SOLUTION\n  def size(self):\n    return 912\n"
        "  def _spare(self):\n    return 913\n  ### END SOLUTION\n"
    )
    tests = "import model\ndef test_f(): assert model.f() < model.Box().size()"
    written(tmp_path, {"model.py": answer, "test_it.py": tests})
    text = stub(draft_of(tmp_path).materials)
    assert all(kept in text for kept in ("GIVEN = 1", "def f():", "  def size(self):"))
    assert not any(secret in text for secret in ("91", "_one", "_spare"))
