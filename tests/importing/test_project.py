"""A solved project of several files becomes an assignment, and nothing hidden ships."""

import pytest

from autograder.importing.draft import ImportOptions
from autograder.importing.find_project import find_project
from autograder.importing.from_tests import draft_from_tests
from autograder.importing.suite_files import SuiteFiles
from autograder.model.errors import KitError
from tests.support.authoring import stub_files
from tests.support.projects import SECRETS, SHOP, draft_of, written


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return draft_of(written(tmp_path_factory.mktemp("shop"), SHOP))


def test_each_file_gets_its_stub(shop):
    stubs = stub_files(shop.materials)
    assert list(stubs) == ["src/shop/stock.py", "src/shop/till.py"]
    assert "Add up the prices" in stubs["src/shop/till.py"]
    assert not any("return" in text for text in stubs.values())
    assert shop.assignment.python_path == ("src",)


def test_weights_become_points(shop):
    tasks = [(task.name, task.points, task.builds_on) for task in shop.assignment.tasks]
    assert tasks == [("prices", 5.5, ()), ("total", 5, ("prices",))]
    assert shop.hidden == ["TestStock::test_exotic", "test_wholesale"]
    assert shop.assignment.left_out == ("tests/test_stock.py::TestStock::test_speed",)


def test_students_get_what_they_need_and_nothing_that_only_hidden_tests_use(shop):
    given = {path for path in shop.assignment.data if not path.startswith("gradescope_utils/")}
    assert given == {
        *("conftest.py", "try_it.py", "data/prices.csv"),
        *("src/shop/__init__.py", "utils/__init__.py", "utils/rows.py"),
    }
    assert {"data/odd_1.csv", "tests/oracle.py", "conftest.py"} <= set(shop.private)
    assert [s for s in SECRETS if any(s in content for content in shop.public.values())] == []
    assert not any(path.startswith("gradescope_utils/") for path in shop.private)
    assert b"Prices are in" in shop.materials.public["README.md"]
    assert "data/summer.csv, notes.txt, old/till.py" in shop.omissions[-1]


def test_any_package_is_allowed_unless_the_author_lists_some(shop, tmp_path):
    assert shop.assignment.packages == ("numpy", "*")
    files = {"a.py": "def f():\n    return 1\n", "a_test.py": "import a\ndef test_f(): a.f()\n"}
    listed = draft_of(written(tmp_path, files), "*.py", packages=["scipy"])
    assert listed.assignment.packages == ("numpy", "scipy")


def test_a_program_keeps_its_name_and_its_result_is_not_shipped(tmp_path):
    files = {
        "twice.py": "open('out.txt', 'w').write('8')\nprint(2 * int(input()))\n",
        "test_twice.py": (
            "import io, runpy\n\ndef test_four(monkeypatch, capsys):\n"
            "    monkeypatch.setattr('sys.stdin', io.StringIO('4'))\n"
            "    runpy.run_path('twice.py')\n    assert capsys.readouterr().out == '8\\n'\n"
        ),
        "out.txt": "8",
    }
    written(tmp_path, files)
    project = find_project("hw", [tmp_path / "twice.py", tmp_path / "test_twice.py"])
    draft = draft_from_tests("hw", project, ImportOptions())
    expected = "# The tests run this file as a program.\n\n# TODO: write this file.\n"
    assert stub_files(draft.materials) == {"twice.py": expected}
    assert [(task.name, task.points) for task in draft.assignment.tasks] == [("twice", 1)]
    assert draft.assignment.data == ()


DIALOGUE = """\
import subprocess, sys

def test_chat():
    with subprocess.Popen([sys.executable, "a.py"], stdin=-1, stdout=-1) as program:
        program.stdout.readline()
        program.stdin.close()
"""


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"tests/q1.py": "OK_FORMAT = True\ntest = {'suites': []}\n"}, "Otter"),
        ({"a.py": 'def f():\n    """\n    >>> f()\n    """\n'}, "doctest suite"),
        ({"test_a.py": "import doctest\ndef test_f(): doctest.DocTestSuite()\n"}, "doctest suite"),
        ({"test_a.py": "import pexpect\ndef test_f(): pass\n"}, "dialogue"),
        (
            {"test_a.py": "def test_f(): pass\n", "tox.ini": "python_functions = test_* check_*\n"},
            r"tox.ini sets python_functions to check_\*",
        ),
        ({"test_a.py": DIALOGUE}, "test_chat holds a dialogue"),
        ({"test_a.py": "import absent\ndef test_f(): pass\n"}, "No module named 'absent'"),
        ({"test_a.py": "def test_f(): pass\n", "conftest.py": "1 / 0\n"}, "ZeroDivisionError"),
    ],
)
def test_what_cannot_come_in_is_refused_by_name(tmp_path, files, said):
    with pytest.raises(KitError, match=said):
        draft_of(written(tmp_path, {"a.py": "print(1)\n", **files}), "a.py")


def test_a_pattern_that_names_nothing_is_refused(tmp_path):
    with pytest.raises(KitError, match=r"--files b\.py matches no file"):
        draft_of(written(tmp_path, {"a.py": "print(1)\n"}), "b.py")


SHARED = {
    "cases.py": "EASY = [1]\nHARD = [911]\n",
    "test_a.py": """\
import sys
import unittest

from cases import EASY, HARD

sys.path.insert(0, "src")
TABLE = [2]
TABLE_COPY = TABLE.copy() + [912]


class Base(unittest.TestCase):
    def setUp(self):
        self.small = 3
        self.large = 913
        start = 3
        self.first, self.second = start, 4
        spare = 918
        self.rows: list = []
        self.rows.append(spare)
        with open("919.txt") as file:
            self.text = file.read()

    def compare(self):
        return 914


class Seen(Base):
    def test_seen(self):
        assert EASY and TABLE and self.small and self.first

    def test_unseen(self):
        assert HARD and TABLE_COPY and self.large and self.compare() and sys
        assert self.rows and self.text and TABLE[0]
        # It was 915 once.


class Unseen(Base):
    SPARE = 916

    def test_all(self):
        assert TABLE


if __name__ == "__main__":
    Unseen().test_all()
""",
    "test_b.py": "TABLE = [917]\n\ndef test_b():\n    assert TABLE\n",
}


def test_values_go_with_the_hidden_tests_that_use_them():
    hidden = ["test_a.py::Seen::test_unseen", "test_a.py::Unseen::test_all", "test_b.py::test_b"]
    cut = SuiteFiles(SHARED).without(hidden, ["test_a.py::Seen::test_seen"])
    assert set(cut) == set(SHARED)
    text = "".join(cut.values())
    assert "91" not in text and "nseen" not in text
    for kept in ("import EASY\n", "import sys", "sys.path", "TABLE = [2]", "self.small = 3"):
        assert kept in text
    assert "start = 3" in text
    compile(cut["test_a.py"], "test_a.py", "exec")
    shared = SuiteFiles(SHARED).shared(hidden, ["test_a.py::Seen::test_seen"])
    assert shared == ["TABLE"]


def test_a_file_that_a_hidden_test_gives_to_a_program_stays_private(tmp_path):
    tests = (
        "import subprocess, sys\n\ndef run(n):\n"
        "    return subprocess.check_output([sys.executable, 'a.py', f'cases/{n}.txt'])\n\n"
        "def test_one():\n    assert run(1)\n\ndef test_two():\n    assert run(2)\n"
    )
    files = {"a.py": "import sys\nprint(open(sys.argv[1]).read())\n", "test_a.py": tests}
    files |= {"cases/1.txt": "1", "cases/2.txt": "2"}
    draft = draft_of(written(tmp_path, files), "a.py", hide=["test_two"])
    assert draft.assignment.data == ("cases/1.txt",)
    assert "cases/2.txt" in draft.private


def test_unused_files_ship_with_their_kind_if_no_hidden_test_uses_that_kind(tmp_path):
    files = {"a.py": "def f():\n    return open('data/1.csv').read()\n"}
    files |= {"test_a.py": "import a\ndef test_f(): assert a.f()\n"}
    files |= dict.fromkeys(["data/1.csv", "data/2.csv", "data/2_expected.csv"], "1")
    assert draft_of(written(tmp_path, files), "a.py").assignment.data == (
        "data/1.csv",
        "data/2.csv",
    )


def test_a_second_solution_that_visible_tests_use_is_not_shipped_unasked(tmp_path):
    files = {
        "a.py": "def twice(x):\n    return 2 * x\n",
        "model.py": "def twice(number):\n    return number + number\n",
        "test_a.py": "import a, model\ndef test_f(): assert a.twice(2) == model.twice(2)\n",
    }
    with pytest.raises(KitError, match=r"model\.py looks like a solution"):
        draft_of(written(tmp_path, files), "a.py")
    assert "model.py" in draft_of(tmp_path, "a.py", give=["model.py"]).public
    assert "model.py" not in draft_of(tmp_path, "a.py", hide=["test_f"]).public


def test_a_stub_has_the_values_that_its_signatures_need(tmp_path):
    answer = (
        "WIDTH = 3\nSIZE = (WIDTH, 2)\nGrid = list[list[int]]\nFILL = 7311\n\n"
        "class Board:\n    def rows(self, size=SIZE) -> Grid:\n        return [[FILL] * size[0]]\n"
    )
    files = {"a.py": answer, "test_a.py": "import a\ndef test_f(): assert a.Board().rows()\n"}
    stub = stub_files(draft_of(written(tmp_path, files), "a.py").materials)["a.py"]
    names = {}
    exec(stub, names)
    assert (names["SIZE"], "7311" in stub) == ((3, 2), False)


def test_a_table_that_hidden_and_visible_tests_share_is_named(tmp_path):
    tests = (
        "import a\nCASES = {'easy': 1, 'hard': 911}\n\n"
        "def test_easy(): assert a.f(CASES.get('easy'))\n"
        "def test_hard(): assert a.f(CASES.get('hard'))\n"
    )
    files = {"a.py": "def f(x):\n    return x\n", "test_a.py": tests}
    assert draft_of(written(tmp_path, files), "a.py", hide=["test_hard"]).shared == ["CASES"]
