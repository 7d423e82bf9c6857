"""Each trap is named where it springs, and code that only looks like one is left alone."""

import numpy as np
import pytest

from autograder.student.checks import expect


def call_f(student):
    expect(student.f(np.array([2.0, 3.5]), [4, 5, 6]), "something else")


def traps_in(explain, body):
    lines = "".join(f"    {line}\n" for line in body.split(" | "))
    code = f"def f(w, items):\n{lines}def helper():\n    return 1\n"
    return [trap for trap in explain(code, call_f).traps if trap.line]


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("w <- w + 1 | items[0] <- 2", 2, "no arrow: it reads `<-`"),
        ("w <- w + 1 | items[0] <- 2", 2, "The same goes for line 3."),
        ("items[0] == 1", 2, "only compares"),
        ("w + 1", 2, "stores it nowhere"),
        ("n = 0 | n =+ 1 | return n", 3, "`=+` is not `+=`"),
        ("return [helper]", 2, "`helper` is never called"),
        ("return w.sum", 2, "`w.sum` is never called"),
        ("for v in w: |     v = v - 1", 3, "only the loop's variable `v`"),
        ("for v in w: |     v -= 1", 3, "only the loop's variable `v`"),
        ("helper()", 2, "Nothing keeps what helper returns"),
        ("np.append(w, 1)", 2, "`np.append` changes nothing"),
        ("items = items.sort()", 2, "gives back None"),
        ("print(w)", 2, "print only shows"),
        ("t = [[0] * 2] * 2 | t[0][1] = 1", 2, "the same list"),
        ("a = b = []", 2, "one and the same"),
        ("old = w | w += 1 | return old == w", 4, "The `=` on line 2 makes no copy"),
        ("a = np.array([0, 0]) | a[1] = w[1]", 2, "line 3 loses its fractions"),
        ("return { |     'a': 1, |     'a': 2}", 4, "the key 'a' twice"),
        ("return ['a' 'b']", 2, "joins two texts"),
        ("t = 0 | for v in w: |     t = v | return t", 4, "only the last pass counts"),
        ("for v in w: |     t = 0 |     t += v | return t", 3, "afresh on every pass"),
        ("for v in w: |     return v", 3, "never a second pass"),
        ("for v in items: |     items.remove(v)", 3, "skips items"),
        ("return len(w) == 1 or 3", 2, "always counts as true"),
        ("return items == 0", 2, "never equal to a number"),
        ("return w[0] is w[1]", 2, "one object"),
        ("return len(w) ^ 2", 2, "Powers use **"),
        ("items += [v / 2 for v in items]", 2, "only makes it longer"),
        ("a, n = np.zeros(1), 0 | for v in w: |     a[0] = v | return a", 4, "only the last pass"),
        ("return items * 2", 2, "`*` repeats it"),
        ("c = w[:, None] | return c - w", 3, "into the shape (2, 2)"),
        ("i = 0 | while i < 3: |     break", 3, "Nothing in this loop changes `i`"),
    ],
)
def test_a_trap_is_named_on_its_line(explain, body, line, words):
    [trap] = traps_in(explain, body)
    assert words in trap.message
    assert trap.line == line


@pytest.mark.parametrize(
    "body",
    [
        "if not items: |     w <- w + 1",
        "return w < -1",
        "n = -1 | return n",
        "return sorted([[1], [2]], key=len)",
        "table = {'a': helper} | return table['a']()",
        "for row in [w]: |     row -= 1",
        "for v in w: |     v = v + 1 |     items.append(v)",
        "items.sort()",
        "return [0] * 3",
        "old = w.copy() | w += 1 | return old == w",
        "a = np.array([0, 0]) | a[0] = w[0]",
        "best = 0 | for v in w: |     if v > 1: |         best = v | return best",
        "t = np.zeros(2) | for i in range(2): |     t[i] = w[i] | return t",
        "for v in w: |     if v > 1: |         return v",
        "for v in items[:]: |     items.remove(v)",
    ],
)
def test_code_that_does_what_it_seems_to_has_no_trap(explain, body):
    assert traps_in(explain, body) == []


def test_a_trap_in_another_tasks_function_is_left_to_that_task(explain):
    code = "def right(z):\n    z + 1\n    return z\ndef f(w, items):\n    return right(w), items"
    assert explain(code, call_f).traps == ()


def test_an_unused_parameter_is_named_without_a_line(explain):
    [trap] = explain("def f(w, items):\n    return w", call_f).traps
    assert (trap.line, trap.message) == (None, "f never uses its parameter `items`.")


def test_an_early_return_is_not_blamed_where_the_loop_has_only_one_pass(explain):
    assert traps_in(explain, "for v in items[:2]: |     return v")
    assert not traps_in(explain, "for v in items[:1]: |     return v")
