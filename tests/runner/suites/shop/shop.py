import itertools
import random
import sys
import warnings
from collections import Counter, namedtuple
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from fractions import Fraction

import numpy as np
import parts

RATE = 0.25
OPEN = True
STOCK = {"tea": 3}
Line = namedtuple("Line", "name price")


class Colour(Enum):
    RED = 1
    BLUE = 2


class SoldOut(LookupError):
    def __init__(self, item):
        super().__init__(f"no {item}", 3)
        self.item = item


@dataclass(frozen=True, order=True)
class Money:
    pence: int

    def __eq__(self, other):
        return self.pence == getattr(other, "pence", other)

    def __hash__(self):
        return hash(self.pence)

    def __add__(self, other):
        return Money(self.pence + other.pence) if isinstance(other, Money) else NotImplemented

    def __sub__(self, pence):
        return Money(self.pence - pence)

    def __rmul__(self, times):
        return Money(times * self.pence)

    def __str__(self):
        return f"{self.pence}p"


class Tip(Money):
    pass


class Basket:
    def __init__(self, items):
        self.items = items

    def add(self, item):
        self.items.append(item)
        return self

    def __contains__(self, item):
        return item in self.items

    def __len__(self):
        return len(self.items)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        return kind is KeyError


def total(prices):
    return sum(prices)


def doubled_total(prices):
    return 2 * total(prices)


def take(item):
    if item not in STOCK:
        raise SoldOut(item) from KeyError(item)
    STOCK[item] -= 1


def tickets():
    yield from itertools.count(1)


def first(items, count):
    return list(itertools.islice(items, count))


def same(value):
    return value


def values():
    return [{1}, Fraction(1, 3), Counter("aab"), np.float32(1), Line("tea", 2), 10**5000]


def next_day(day):
    return day + timedelta(1)


def ordered(rows):
    rows.sort()
    return rows


def grid():
    return [[0]] * 2


def apply(function, *arguments):
    return function(*arguments)


def attempt(function):
    try:
        return function()
    except parts.Closed as error:
        return error.args


def remembering(function):
    known = {}
    return lambda n: known[n] if n in known else known.setdefault(n, function(n))


def receipt():
    print("x" * 3000)
    print("thanks", file=sys.stderr)
    warnings.warn("last one", DeprecationWarning, stacklevel=1)


def luck():
    return random.randint(1, 10**9), parts.tax()


def draw(generator):
    return generator.random()


def greet():
    return f"hello {input()}"


def reverse(link):
    assert isinstance(link, parts.Link)
    before = None
    while link:
        link.next, before, link = before, link, link.next
    return parts.Link(0, before)


def is_large(size):
    return size is parts.Size.LARGE, parts.Size.SMALL


def invert(matrix):
    return np.linalg.inv(matrix)


def abstract():
    raise NotImplementedError("for a subclass")


def leave():
    sys.exit(3)


def shout(source, target):
    with open(source) as lines, open(target, "a") as out:  # noqa: PTH123
        out.write(lines.read().upper())
    return target
