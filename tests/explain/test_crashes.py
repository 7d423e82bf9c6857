"""A crash is put in a beginner's words, and a line is blamed only with evidence."""

import numpy as np
import pytest

from autograder.explain.syntax import syntax_advice
from autograder.model.results import ChainLink


def call_f(student):
    student.f(np.array([2.0, 3.0]), [4, 5, 6], 2)


@pytest.mark.parametrize(
    ("body", "words", "line"),
    [
        ("if x > 0: pass", "`x` is an array of 2 numbers. Python needs a single yes or no", 2),
        ("y = x + 1 | return 1 if y >= 0 and n else 0", "`y` is an array", None),
        ("return max(0, x)", "`x` is an array of 2 numbers", 2),
        ("return n(n + 1)", "multiplying always needs its sign", 2),
        ("return items(0)", "square brackets", 2),
        ("items.append[1]", "called with round brackets", 2),
        ("sum = sum(x)", "hides the function `sum`", 2),
        ("len = 3 | return len(x)", "hides the function", 2),
        ("for v in x: |     total += v", "`total` has no value yet", 3),
        ("if n > 5: |     y = 1 | return y", "`y` has no value yet", None),
        ("for i in x: |     x[i]", "hands out the items of `x`", 2),
        ("return [items[i] for i in items]", "hands out the items of `items`", 2),
        ("for i in range(n + 9): |     x[i]", "`i` counts through `range(n + 9)`, on line 2", None),
        ("return x @ np.array(items).T", "see np.outer", 2),
        ("return x.T.dot(np.array(items))", "Their lengths must be equal", 2),
        ("names = ['age'] | return age == 1", "Its parameters are", 3),
        ("names = ['x1'] | return [x1]", 'The text is `"x1"`', 3),
        ("middle = n / 2 | return items[middle]", "with / always gives a float", None),
        ("for i in range(4): |     items[i]", "position 3, but `items` has 3 items", None),
        ("out = [] | out[0] = 1", "does not make a list longer", 3),
        ("return x[0, 1]", "more indices than the array has", 2),
        ("return items[0, 1]", "one index at a time", 2),
        ("return n[0]", "`n` is one number. So it has no positions", 2),
        ("s = 'ab' | s[0] = 'c'", "cannot be changed", 3),
        ("return range(x)", "`x` is an array of 2 numbers. A whole number is needed", 2),
        ("return range(n / 2)", "A whole number is needed", 2),
        ("for i in len(x): pass", "a loop needs a range", 2),
        ("return 0.5 * items", "cannot be done to a whole list", 2),
        ("items += n", "no items to go through", 2),
        ("return (1, 2) + (n)", "+ only joins on another one", 2),
        ("return 1 in n", "`n` is one number. So there are no items to go through", 2),
        ("return items[: n / 2]", "slice indices must be integers", 2),
        ("items.remove(n)", "x not in list", 2),
        ("return max(items[3:])", "`items[3:]` is an empty list", 2),
        ("items.pop(9)", "pop index out of range", 2),
        ("return set(items)[0]", "a set of 3 items. So it has no positions", 2),
        ("r = range(n) | r[0] = 1", "cannot be changed", 3),
        ("return x[items]", "index 4 is out of bounds for axis 0", 2),
        ("return x[..., n]", "index 2 is out of bounds for axis 0", 2),
        ("return x[None, n]", "index 2 is out of bounds for axis 0", 2),
        ("return x[n / 4]", "A position has to be a whole number", 2),
        ("return np.ones((3, 3, 1))[0, 0, n]", "out of bounds for axis 2", 2),
        ("return sum([str(n)])", "for +: 'int' and 'str'", 2),
        ("return sorted([n, 'a'])", "between instances of 'str' and 'int'", 2),
        ("return abs(items)", "cannot be done to a whole list", 2),
        ("return items - items", "line 2. `items` is a list of 3 items. That cannot", 2),
        ("return sumx", "No line of f gives it a value", 2),
        ("return x ^ 2", "Powers use **", 2),
        ("return 1.5 ^ n", "Powers use **", 2),
        ("return 'n: ' + n", "+ joins it only to text", 2),
        ("return str(n) - n", "Text is not a number", 2),
        ("return items < n", "each item with a number, you need a loop", 2),
        ("return x + np.array(items)", "2 numbers and `np.array(items)` is an array of 3", 2),
        ("return np.dot(np.ones((2, 2)), items)", "A matrix product needs", 2),
        ("return x.dot(items)", "`x` is an array of 2 numbers", 2),
        ("return x @ n", "@ needs an array on each side", 2),
        ("w = np.array([0, 0]) | w += x", "array of integers", None),
        ("w = np.zeros(2) | w[0] = x", "where there is room for one", 3),
        ("return np.zeros(2, 3)", "A shape is one argument", 2),
        ("return x.sum(axis=1)", "axis 1 is out of bounds", 2),
        ("import math | return math.exp(x)", "This function takes one number", 3),
        ("return X", "Capitals matter. Did you mean `x`", 2),
        ("return itemz", "Did you mean the parameter `items`", 2),
        ("return math.pi", "has not been imported", None),
        ("return tanh(n)", "NumPy has `np.tanh`", 2),
        ("return items.shape", "Only an array has that", 2),
        ("items.apend(1)", "Did you mean `append`", 2),
        ("a, b = items", "`items` is a list of 3 items. Each name on the left", 2),
        ("for a, b in x: pass", "`x` is an array of 2 numbers. Each name", 2),
        ("for a, b in items, x: pass", "takes all of `items` first", 2),
        ("return np.ones((1, 2)) * np.ones((2, 3))", "not the matrix product", 2),
        ("items = items.sort() | return items[0]", "sort does its work and gives back None", 2),
        ("return {'a': 1}[n]", "has no key 2. Its keys are ['a']", 2),
        ("count = 0 | return n / count", "division by zero", None),
        ("return len(n)", "has no length", 2),
        ("return f(x, items)", "f takes (x, items, n), but this call gives it (x, items)", 2),
        ("return input()", "Nobody is at the keyboard", 2),
        ("raise OSError('mine')", "f raised OSError on line 2: mine.", None),
    ],
)
def test_common_errors(explain, body, words, line):
    code = "def f(x, items, n):\n" + "".join(f"    {part}\n" for part in body.split(" | "))
    detail = explain(code, call_f)
    assert words in detail.problem
    assert "a.any()" not in detail.problem
    assert detail.line == line


RIGHT = """
def right(z, k):
    if z >= 0:
        return k[0]
    return 0

def relay(z, k):
    return right(z, k)

def pair(z):
    return z + 1, z

def f(x, items, n):
"""


@pytest.mark.parametrize(
    ("body", "words", "line"),
    [
        ("return right(x, items)", "right needs one number as its z, but line 13 passes `x`", 13),
        ("return relay(x, items)", "line 13 passes `x`", 13),
        ("return right(items, n)", "in the order of its def", 13),
        ("n = pair(n) | return relay(n, items)", "pair returns 2 values, and line 13 puts", 13),
        ("z = x * 2 | return right(z, items)", "It got that value on line 13", None),
        ("return right(n, [])", "right passes its own checks, so look first", None),
    ],
)
def test_a_function_that_passes_its_checks_is_not_blamed(explain, body, words, line):
    code = RIGHT + "".join(f"    {part}\n" for part in body.split(" | "))
    detail = explain(code, call_f, passing=lambda student: student.right(1.0, [1]))
    assert words in detail.problem
    assert detail.line == line


def test_the_chain_and_the_values(explain):
    code = RIGHT + "    return relay(\n        x, items)"
    detail = explain(code, call_f, passing=lambda student: student.right(1.0, [1]))
    assert detail.chain == (
        ChainLink("f", 13, "return relay( x, items)"),
        ChainLink("relay", 7, "return right(z, k)"),
        ChainLink("right", 2, "if z >= 0:"),
    )
    assert detail.values[0] == "x is an array of 2 numbers: [2.0, 3.0]"


def test_a_helper_that_returns_nothing_is_blamed(explain):
    code = "def half(n):\n    n / 2\ndef f(x, items, n):\n    h = half(n)\n    return h + 1"
    detail = explain(code, call_f)
    assert "half gave back None" in detail.problem
    assert detail.line == 2


def test_an_unchecked_helper_and_its_caller_share_the_doubt(explain):
    detail = explain("def first(a):\n    return a[0]\ndef f(x, i, n):\n    first(n)", call_f)
    assert [link.line for link in detail.chain] == [4, 2]
    assert detail.line is None


def test_recursion_shows_its_first_calls(explain):
    detail = explain("def f(n):\n    return n * f(n - 1)", lambda student: student.f(2))
    assert "f(2), f(1), f(0), f(-1)" in detail.problem
    assert detail.chain == (ChainLink("f", 2, "return n * f(n - 1)"),)


def test_a_method_crashes_on_an_object_built_afresh(explain):
    code = """
        class Model:
            def __init__(self):
                self.items = [1]
            def take(self):
                self.items.pop()
                return self.items[0]
    """
    detail = explain(code, lambda student: student.Model().take())
    assert "`self.items[0]` asks for position 0, but `self.items` is empty" in detail.problem


def test_no_address_or_repr_of_the_students_is_shown(explain):
    code = """
        class Thing:
            def __repr__(self):
                while True: pass
        def f(x, items, n):
            things = [Thing(), object()]
            return things + n
    """
    assert "[<Thing object>, <object object>]" in explain(code, call_f).values[0]


def test_a_crash_that_does_not_happen_again_blames_no_line(explain):
    code = "seen = []\ndef f(x, items, n):\n    seen.append(1)\n    if len(seen) < 2 and x: pass"
    detail = explain(code, call_f)
    assert detail.problem.endswith("is ambiguous.")
    assert detail.line is None


@pytest.mark.parametrize(
    ("below", "words"),
    [("return n + 1", "the code below that line never runs"), ("return n", "not written yet")],
)
def test_a_raise_left_above_the_answer(explain, below, words):
    code = f"def f(x, items, n):\n    raise NotImplementedError\n    {below}"
    assert words in explain(code, call_f).problem


@pytest.mark.parametrize(
    "account",
    [
        None,
        ("TypeError", 5, 1, (), (), None, (), ()),
        (
            "TypeError",
            "x" * 10**5,
            10**9,
            [(10**9, "f"), (2, "f")],
            ["\x1b" * 999] * 99,
            (),
            (),
            (),
        ),
        ("TypeError", "x", 99, [(2, 3)], [], [("c" * 999, "ab", ["1", "12"] * 99)], [(7, "")], ()),
    ],
)
def test_a_sandbox_is_not_believed(explain, account):
    def lying(sandbox):
        perform = sandbox.perform

        def answer(request):
            reply = perform(request)
            return reply._replace(value=(0, account)) if request.operation == "replay" else reply

        sandbox.perform = answer
        return sandbox

    detail = explain("def f(x, items, n):\n    n[0]", call_f, meddle=lying)
    assert len(repr(detail)) < 20_000
    assert "\x1b" not in "".join(detail.values)
    assert (detail.line, [link.line for link in detail.chain]) == (None, [2])
    assert all(len(row) == len(table.columns) for table in detail.tables for row in table.rows)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("if z => 0:", "the = second"),
        ("else if z:", "else if"),
        ("if z = 0:", "does not compare"),
        ("for a in b", "colon"),
        ("z++", "no ++"),
        ("z = 2x", "multiplying"),
        ("z = 'a => b' c", "this line and the one before"),
    ],
)
def test_syntax_errors(line, words):
    assert words in syntax_advice("invalid syntax", line)
