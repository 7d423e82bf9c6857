"""How a wrong result differs from the expected one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.explain.differences import Part, describe, describe_assertion
from autograder.model.code import with_places
from autograder.student.checks import difference, expect

W = [0.5, -1.0]


def told(explain, returned, expected, names=(), tolerance=1e-9):
    def check(student):
        expect(student.f(W), expected, names=names, tolerance=tolerance)

    return explain(f"def f(w):\n    return {returned}", check)


@pytest.mark.parametrize(
    ("returned", "expected", "words"),
    [
        ("-3", 3, "The result has the wrong sign."),
        ("[2, 6]", [1, 3], "The result is 2 times what it should be."),
        ("4", 2, "The result is 4, but should be 2."),
        ("0.69314716056", 0.69314718056, "very close"),
        ("[[1, 3], [2, 4]]", [[1, 2], [3, 4]], "is transposed"),
        ("[[1], [2]]", [[1, 2]], "It is transposed"),
        ("[[1], [2]]", [1, 2], "The numbers themselves are right."),
        ("[3, 1, 2]", [1, 2, 3], "in the wrong order"),
        ("[2, 3, 5]", [1, 2, 4], "too high by 1 in every item"),
        ("w", [1, 7], "just the argument w, unchanged"),
        ("{'a': 1, 'x': 2}", {"a": 1, "b": 2}, "lacks 'b', and should not have 'x'"),
        ("False", True, "The result is False, but should be True."),
        ("[1, 2]", [1, 2, 3], "It lacks 3 at its end. The rest is right."),
        ("[1, 9, 2]", [1, 2], "It should not have 9. The rest is right."),
        ("[]", [1], "Nothing was put into it."),
        ("[1, 2, 4]", 7, "Its items have yet to be combined into one."),
        ("[[5]]", [7], "It has a dimension too many."),
        ("[[1], [3]]", [1, 2, 3], "Each item is in a list or row of its own"),
        ("4", [1, 2, 4], "That is only the last of the 3."),
        ("'We found 3.'", 3, "Return the number alone."),
        ("1, 2, 3", (1, 2), "should have 2 parts. It is a tuple of 3 items."),
        ("'A b'", "a b", "or capital letters"),
    ],
)
def test_the_pattern_is_named(explain, returned, expected, words):
    assert words in told(explain, returned, expected).problem


@pytest.mark.parametrize(
    ("returned", "problem"),
    [
        ("w, 2", "b is right. w is not. w came back unchanged."),
        ("[0, -2], 2", "b is right. w is not. w moved by the right amount, but the wrong way."),
        ("[1, 0], 5", "w is right. b is not. b is 5, but should be 2."),
        ("2, [1, 0]", "w should be a list of 2 numbers, but is one number. w and b have changed"),
    ],
)
def test_the_parts_that_are_right_are_named(explain, returned, problem):
    assert told(explain, returned, ([1, 0], 2), ("w", "b")).problem.startswith(problem)


def test_parts_with_each_others_shapes_may_be_in_the_wrong_order(explain):
    detail = told(explain, "7, [8, 9]", ([1, 0], 2), ("w", "b"))
    assert detail.problem.endswith("w and b have each other's shapes. Is their order right?")


@pytest.mark.parametrize("returned", ["[5, 6]", "[[1, 5], [7, 7], [9, 9]]", "'We found 33.'"])
def test_a_wrong_form_with_no_pattern_gets_no_guess(explain, returned):
    wanted = 3 if "found" in returned else [1, 2, 3]
    assert ". " not in told(explain, returned, wanted).problem


@pytest.mark.parametrize(
    ("body", "source"),
    [
        (
            "half = w[0] / 2 | total = half + 1 | return total",
            "`total` gets its value on line 3. Work back from there. At the end, `half` is 0.25.",
        ),
        (
            "n = 0 | for v in w: |     if v > 9: |         n += 1 | return n",
            "In this call, line 5 never ran, so it did not change `n`.",
        ),
        (
            "spare = [0] | if w: |     return 1 | return 2",
            "This call returned on line 4. No line uses `spare`.",
        ),
        ("return w[0]", ""),
    ],
)
def test_a_wrong_value_is_traced_but_no_line_is_blamed(explain, body, source):
    code = "def f(w):\n" + "".join(f"    {line}\n" for line in body.split(" | "))
    detail = explain(code, lambda student: expect(student.f(W), 7))
    assert with_places(detail.source_of_part) == source
    assert detail.line is None


def test_equal_numbers_look_equal_and_others_do_not(explain):
    detail = told(explain, "[0.880797077978, 1 + 2e-6, 2.0]", [0.8807971, 1, 2], tolerance=1e-6)
    assert detail.parts == (
        ("result", "is [0.8807971, 1.000002, 2], but should be [0.8807971, 1, 2]"),
    )
    assert not detail.wrong_form
    assert told(explain, "[1]", 1).wrong_form


@pytest.mark.parametrize(
    ("message", "returned", "problem"),
    [
        ("assert -3 == 3", "-3", "The result has the wrong sign."),
        ("assert 3 == np.float64(7.5)", "7.5", "The result is 7.5, but should be 3."),
        (
            "Lists differ: [2, 4] != [1, 2]\n\nmore",
            "[2, 4]",
            "The result is 2 times what it should be.",
        ),
        ("1 != 2 : Count the aces.", "1", "The result is 1, but should be 2. Count the aces."),
        ("assert 1 == 2", "[5]", "Two values that should be equal are 1 and 2."),
        ("assert f(x) == 2", "1", None),
    ],
)
def test_an_ordinary_tests_comparison_is_put_into_words(message, returned, problem):
    described = describe_assertion(message, returned)
    assert (described and described.problem) == problem


ITEMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2)
TABLES = st.lists(st.lists(st.floats(), min_size=2, max_size=2), max_size=2).map(np.array)
VALUES = ITEMS | TABLES | st.lists(ITEMS, max_size=3) | st.dictionaries(ITEMS, ITEMS, max_size=2)


@pytest.mark.filterwarnings("error")
@given(VALUES, VALUES, VALUES)
def test_any_wrong_result_gets_a_sentence(got, wanted, before):
    if (problem := difference(got, wanted)) is not None:
        assert describe([Part("w", got, wanted, problem)], 1e-9, {"w": before}).problem
