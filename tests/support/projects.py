"""A solved project of several files, and a way to import it."""

from autograder.files import write_tree
from autograder.importing.draft import ImportOptions
from autograder.importing.find_project import find_project
from autograder.importing.from_tests import draft_from_tests

SHOP = {
    "README.md": "# The shop\n\nPrices are in data/prices.csv. Try `try_it.py`.\n",
    "try_it.py": "print('Hello')\n",
    "notes.txt": "For staff.\n",
    "old/till.py": "def total(items):\n    return 0\n",
    "data/prices.csv": "tea,3\nbun,2\n",
    "data/summer.csv": "tea,4\n",
    "data/odd_1.csv": "yak,7311\n",
    "utils/__init__.py": "",
    "utils/rows.py": "def rows(path):\n    return [line.split(',') for line in open(path)]\n",
    "src/shop/__init__.py": "from .till import total\n",
    "src/shop/stock.py": '''\
from utils.rows import rows


def prices(path="data/prices.csv"):
    """Return each item's price."""
    return {name: int(price) for name, price in rows(path)}
''',
    "src/shop/till.py": '''\
from shop import stock


def total(items):
    """Add up the prices."""
    known = stock.prices()
    return sum(known[item] for item in items)
''',
    "conftest.py": """\
import pytest


@pytest.fixture
def basket():
    return ["tea", "bun"]


@pytest.fixture
def big_basket():
    return ["tea"] * 4099
""",
    "tests/oracle.py": "YAK = 7311\n",
    "tests/test_stock.py": """\
import unittest

from gradescope_utils.autograder_utils.decorators import leaderboard, visibility, weight
from oracle import YAK

from shop.stock import prices


class TestStock(unittest.TestCase):
    @weight(1.5)
    def test_tea(self):
        self.assertEqual(prices()["tea"], 3)

    @weight(4)
    @visibility("after_published")
    def test_exotic(self):
        self.assertEqual(prices(f"data/odd_{1}.csv"), {"yak": YAK})

    @leaderboard("speed")
    def test_speed(self, set_leaderboard_value=None):
        set_leaderboard_value(1)
""",
    "tests/test_till.py": """\
from gradescope_utils.autograder_utils.decorators import visibility, weight

import shop


@weight(2)
def test_basket(basket):
    assert shop.total(basket) == 5


@weight(3)
@visibility("hidden")
def test_wholesale(big_basket):
    assert shop.total(big_basket) == 12297


def test_unweighted():
    assert shop.total([]) == 0
""",
}
SECRETS = (b"7311", b"4099", b"12297", b"exotic", b"wholesale", b"oracle", b"For staff")


def written(folder, files):
    write_tree(folder, {path: text.encode() for path, text in files.items()})
    return folder


def draft_of(folder, files="src/shop/*.py", **options):
    return draft_from_tests("hw", find_project("hw", [folder], [files]), ImportOptions(**options))
