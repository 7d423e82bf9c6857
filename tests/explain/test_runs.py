"""A wrong result shows the student's own variables, pass by pass."""

import numpy as np
import pytest

from autograder.model.assignment import Limits
from autograder.runner.limits import out_of_cpu
from autograder.student.checks import expect


def wants(expected, *arguments):
    return lambda student: expect(student.f(*arguments), expected)


def grid(detail):
    (table,) = detail.tables
    return [" ".join(row).split() for row in (table.columns, *table.rows)]


@pytest.mark.parametrize("gap", ["\n        ", " "], ids=["block", "one line"])
def test_each_pass_has_a_row(explain, gap):
    code = f"def f(items):\n    total = 0\n    for v in items:{gap}total = v\n    return total"
    assert grid(explain(code, wants(5, [2, 3]))) == [
        ["pass", "v", "total"],
        ["before", "0"],
        ["1", "2", "2"],
        ["2", "3", "3"],
    ]


def test_nested_loops_with_break_continue_and_return(explain):
    code = """
        def f(n):
            i = 0
            while True:
                i += 1
                for j in range(n):
                    if j == 0:
                        continue
                    break
                if i == 2:
                    return i
    """
    labels = [row[0] for row in explain(code, wants(0, 5)).tables[0].rows]
    assert labels[:3] == ["before", "1.1", "1.2 break"]
    assert labels[-3:] == ["2.1", "2.2 break", "2 return"]


def test_a_loop_that_never_starts_is_said_to(explain):
    code = "def f(n):\n    for i in range(n, 0):\n        n += i\n    return n"
    assert "the loop on line 2 made no pass" in explain(code, wants(0, 5)).tables[0].caption


def test_a_long_run_shows_its_start_and_its_end(explain):
    code = "def f(n):\n    for i in range(n):\n        pass\n    return i"
    assert grid(explain(code, wants(0, 500)))[-2:] == [["..."], ["return", "499"]]


def test_a_run_longer_than_is_watched_shows_only_its_start(explain):
    code = "def f(n):\n    for i in range(n):\n        pass\n    return i"
    assert grid(explain(code, wants(0, 50_000)))[-2:] == [["11", "10"], ["..."]]


def test_the_smallest_example_is_the_one_traced(explain):
    code = "def f(items):\n    for v in items:\n        pass\n    return 0"
    detail = explain(code, wants(1, list(range(20))), wants(1, []), wants(1, [7, 8]))
    assert "f([7, 8]) returns 0 in place of 1" in detail.tables[0].caption
    assert grid(detail)[-1] == ["2", "8"]


def test_the_loop_of_a_helper_is_shown_unless_it_passes_its_checks(explain):
    code = "def right(n):\n    for i in range(n):\n        pass\ndef f(n):\n    right(n)"
    assert "variables of right" in explain(code, wants(1, 2)).tables[0].caption
    assert not explain(code, wants(1, 2), passing=lambda student: student.right(1)).tables


def test_an_attribute_is_traced_to_the_method_that_set_it(explain):
    code = """
        class Model:
            total = 0
            def fit(self, items):
                for v in items:
                    self.total -= v
    """

    def check(student):
        model = student.Model()
        model.fit([1, 2])
        expect(model.total, 3)

    assert grid(explain(code, check))[-1] == ["2", "2", "-3"]


def test_code_that_remembers_is_told_so_and_gets_no_table(explain):
    code = (
        "def f(n, seen=[]):\n    for i in range(n):\n        seen.append(i)\n    return len(seen)"
    )
    detail = explain(code, wants(0, 2))
    assert "keeps something from one call to the next" in detail.problem
    assert not detail.tables


def test_a_state_that_the_check_builds_up_is_no_fault(explain):
    code = """
        seen = []
        def right():
            seen.clear()
        def f(n):
            for i in range(n):
                seen.append(i)
            return len(seen)
    """

    def check(student):
        student.right()
        student.f(1)
        expect(student.f(1), 0)

    assert grid(explain(code, check))[-1] == ["1", "0", "[0,", "0]"]


def without_the_wait(sandbox):
    perform = sandbox.perform

    def answer(request):
        if request.operation == "call":
            raise out_of_cpu(Limits())
        return perform(request)

    sandbox.perform = answer
    return sandbox


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("while n > 0: |     for i in range(3): |         n += i", 2),
        ("for i in range(3): |     while n: |         try: n += 1 |         except: pass", 3),
        ("items = [1] | for v in items: |     items.append(v)", 3),
        ("for i in range(10**12): |     n += 1", None),
    ],
)
def test_an_endless_loop_is_pointed_at(explain, body, line):
    code = "def f(n):\n" + "".join(f"    {part}\n" for part in body.split(" | "))
    detail = explain(code, wants(0, 1), meddle=without_the_wait)
    assert f"was stopped. The loop on line {line or 2} was still going" in detail.problem
    assert detail.line == line


@pytest.mark.parametrize(
    "argument",
    [
        np.arange(60).reshape(20, 3) / 7,
        np.zeros((0, 3)),
        np.array([1, 2], "uint8"),
        np.array([np.inf, 1e-320]),
        {"a, b": ("it's, so, " * 20, {3, 1}), 2: [set(), None]},
    ],
    ids=["table", "empty", "bytes", "infinite", "text"],
)
def test_a_called_line_can_be_pasted(explain, argument):
    called = explain("def f(a, b):\n    return 0", wants(1, argument, 0.1 + 0.2)).called
    a, b = eval(called, {"np": np, "f": lambda a, b: (a, b)})
    np.testing.assert_equal(a, argument)
    assert (getattr(a, "dtype", 0), b) == (getattr(argument, "dtype", 0), 0.1 + 0.2)
