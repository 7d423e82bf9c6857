"""Every test here also passes under plain pytest."""

import copy
import dataclasses
import enum
import inspect
import io
import itertools
import random
import unittest
from collections import Counter
from collections.abc import Iterator
from datetime import date
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import parts
import pytest
import shop
from shop import OPEN, RATE, Basket, Colour, Money, SoldOut, Tip, apply, same, total

FILLED = Basket([])
FILLED.add("jam").add("bun")
SHOUTED = [name.upper() for name in shop.STOCK]
PERCENT = f"{RATE:.0%}"


class MoneyTest(unittest.TestCase):
    kind = Money

    def setUp(self):
        self.five = self.kind(5)

    def testOperators(self):
        self.assertEqual(self.five + Money(1), Money(6))
        self.assertEqual(str(2 * self.five - 1), "9p")
        self.assertEqual(sorted([Money(9), self.five]), [Money(5), Money(9)])
        self.assertEqual({self.five: 1}[Money(5)], 1)
        self.assertEqual(self.five, 5)
        self.assertEqual(eval(repr(self.five)), copy.deepcopy(self.five))
        with self.assertRaises(TypeError):
            self.five + 1

    def test_classes(self):
        for made in (self.five, Tip(1)):
            with self.subTest(made=made):
                self.assertIsInstance(made, Money)
        self.assertIs(type(self.five), Money)
        self.assertEqual(Tip.__mro__, (Tip, Money, object))
        self.assertTrue(issubclass(Tip, Money) and not isinstance(self.five, Tip))
        with self.assertRaises(AttributeError):
            self.five.pence = 1


@pytest.mark.parametrize(("money", "text"), [(Money(1), "1p"), (Money(1) + Money(2), "3p")])
def test_money_made_at_the_top_level(money, text):
    assert (type(money), str(money)) == (Money, text)


def test_values_at_the_top_level():
    assert isinstance(RATE, float)
    assert OPEN is True
    assert (FILLED.items, SHOUTED, PERCENT) == (["jam", "bun"], ["TEA"], "25%")
    assert [colour.name for colour in Colour] == ["RED", "BLUE"]
    assert Colour(1) is Colour.RED
    assert isinstance(Colour.RED, enum.Enum)
    assert dataclasses.asdict(dataclasses.replace(Money(1), pence=2)) == {"pence": 2}


def test_exceptions():
    with pytest.raises(SoldOut, match="no jam") as caught:
        shop.take("jam")
    assert (caught.value.args, caught.value.item) == (("no jam", 3), "jam")
    assert isinstance(caught.value, LookupError)
    assert type(caught.value.__cause__) is KeyError
    with pytest.raises(TypeError) as caught:
        total(None)
    assert caught.type is TypeError
    with pytest.raises(np.linalg.LinAlgError):
        shop.invert(np.zeros((2, 2)))
    with pytest.raises(NotImplementedError):
        shop.abstract()
    with pytest.raises(SystemExit):
        shop.leave()


def test_endless_iterators():
    tickets = shop.tickets()
    assert isinstance(tickets, Iterator)
    assert inspect.isgenerator(tickets)
    assert (next(tickets), list(itertools.islice(tickets, 2))) == (1, [2, 3])
    assert shop.first((n * n for n in itertools.count()), 3) == [0, 1, 4]


def test_values_keep_their_types():
    members, third, counts, number, line, large = shop.values()
    assert (type(members), third, type(number)) == (set, Fraction(1, 3), np.float32)
    assert (counts.most_common(1), type(counts)) == ([("a", 2)], Counter)
    assert (line, line.price, large) == (("tea", 2), 2, 10**5000)
    assert shop.next_day(date(2020, 2, 28)) == date(2020, 2, 29)
    assert same(np.array(["a", "b"])).tolist() == ["a", "b"]
    assert same(np.zeros(2, [("x", float)]))["x"].tolist() == [0, 0]
    assert list(inspect.signature(total).parameters) == ["prices"]


def test_containers_keep_their_identity(basket):
    rows = [2, 1]
    assert shop.ordered(rows) is rows
    assert rows == [1, 2]
    assert shop.ordered(many := list(range(500_000, 0, -1))) is many
    assert many[:2] == [1, 2]
    assert Basket(rows).add(3).items is rows
    assert rows == [1, 2, 3]
    one, other = shop.grid()
    assert one is other
    basket.items.append("jam")
    assert len(basket) == 2


def test_callbacks():
    seen = []
    assert apply(lambda money: money + Money(1), Money(1)) == Money(2)
    assert (apply(np.sqrt, 4), apply(str.upper, "a"), apply(total, [1])) == (2, "A", 1)
    assert shop.draw(np.random.default_rng(1)) == np.random.default_rng(1).random()
    apply(seen.append, 7)
    assert seen == [7]
    assert shop.attempt(mock.Mock(side_effect=parts.Closed("at six"))) == ("at six",)
    with pytest.raises(ZeroDivisionError):
        apply(lambda: 1 / 0)

    @shop.remembering
    def count_down(n):
        return n and 1 + count_down(n - 1)

    assert count_down(60) == 60


def test_objects_of_a_helper():
    last = parts.Link(2)
    result = shop.reverse(parts.Link(1, last))
    assert result.next is last
    assert isinstance(result, parts.Link)
    assert result == parts.Link(0, parts.Link(2, parts.Link(1)))
    assert shop.is_large(parts.Size.LARGE) == (True, parts.Size.SMALL)
    assert shop.first(io.StringIO("a\nb"), 1) == ["a\n"]


def test_context_managers():
    with Basket([]) as basket:
        raise KeyError
    assert not basket


def test_output(capsys):
    with pytest.warns(DeprecationWarning, match="last"):
        shop.receipt()
    assert capsys.readouterr() == ("x" * 3000 + "\n", "thanks\n")


def test_replacing_a_global(monkeypatch):
    monkeypatch.setitem(shop.STOCK, "jam", 1)
    shop.take("jam")
    assert shop.STOCK["jam"] == 0
    with mock.patch("shop.total", return_value=4) as fake:
        assert (shop.doubled_total([1]), total([1])) == (8, 1)
    assert fake.mock_calls == [mock.call([1])]
    with mock.patch.object(Basket, "add", lambda self, item: len(self)):
        assert Basket([1]).add(2) == 1
    monkeypatch.delattr(shop, "total")
    with pytest.raises(NameError):
        shop.doubled_total([1])


def test_the_global_is_back():
    assert shop.doubled_total([1]) == 2
    assert "jam" not in shop.STOCK


def test_patches_and_seeds(monkeypatch):
    random.seed(7)
    lucky = shop.luck()
    random.seed(7)
    assert shop.luck() == lucky == (random.Random(7).randint(1, 10**9), 20)
    monkeypatch.setattr("builtins.input", lambda: "Ada")
    with mock.patch("random.randint", return_value=4), mock.patch("parts.tax", lambda: 5):
        assert (shop.luck(), shop.greet()) == ((4, 5), "hello Ada")


@pytest.mark.parametrize("kind", [str, Path])
def test_files(tmp_path, monkeypatch, kind):
    (tmp_path / "in.txt").write_text("a")
    written = shop.shout(kind(tmp_path / "in.txt"), kind(tmp_path / "out.txt"))
    assert (written, Path(written).read_text()) == (kind(tmp_path / "out.txt"), "A")
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("b")
    assert shop.shout("in.txt", Path("out.txt")).read_text() == "AB"


def test_the_source():
    assert "sum(prices)" in inspect.getsource(total)
    assert inspect.getsource(Tip).startswith("class Tip")
