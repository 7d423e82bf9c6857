"""The functions with which an author's checks judge a result, such as `expect`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn, TypeVar

import numpy as np

from autograder.explain.differences import NO_RETURN, WRONG_PARTS, Part, describe, wrong_items
from autograder.model.results import Table, Verdict
from autograder.model.text import clipped
from autograder.runner.diagnosis import PROBED_TASK
from autograder.runner.failures import Failure
from autograder.runner.plain_data import is_table
from autograder.runner.proxy import CURRENT
from autograder.runner.values import numeric_array, shown

F = TypeVar("F", bound=Callable[..., Any])
_LONGEST_TEXT = 600
_NUMBERS = {bool, int, float}


def expect(
    actual: Any,
    expected: Any,
    *,
    tolerance: float = 1e-9,
    names: Sequence[str] = (),
    note: str = "",
    table: Table | None = None,
) -> None:
    """Fail unless `actual` has the value and shape of `expected`, whatever its type.

    `names` says what the result is called, or each part of an expected tuple. `note` goes in
    front of the explanation, and `table` is shown with the details.
    """
    problem = _problem(actual, expected, tolerance, names)
    if problem is None:
        return
    session = CURRENT.get()
    detail = session.detail(problem)
    result_parts = _result_parts(actual, expected, tolerance, names, problem)
    # The search for the faulty line records no call, so it skips the full description below.
    call = session.latest_call
    if detail.called and call:
        parameters = session.parameters.get(call.label, ())
        arguments = dict(zip(parameters, call.arguments, strict=False))
        problem, rows, wrong_form = describe(result_parts, tolerance, arguments)
        expected_text = clipped(shown(expected), _LONGEST_TEXT)
        detail = replace(detail, parts=rows, wrong_form=wrong_form, expected=expected_text)
    else:
        rows = tuple((part.name, part.problem) for part in result_parts if part.problem)
        detail = replace(detail, parts=rows)
    detail = replace(detail, problem=clipped(f"{note} {problem}".strip(), _LONGEST_TEXT))
    raise Failure(Verdict.FAILED, replace(detail, tables=(table,) if table else ()))


def _result_parts(
    actual: Any, expected: Any, tolerance: float, names: Sequence[str], problem: str
) -> list[Part]:
    """Split a wrong result into the parts of the expected tuple or dict, if it has them."""
    if isinstance(expected, tuple | dict) and not _layout_problem(actual, expected, names):
        return list(_compared_parts(actual, expected, tolerance, names, "result"))
    return [Part(_result_name(names), actual, expected, problem)]


def fail(problem: str, *, expected: str = "", table: Table | None = None) -> NoReturn:
    """Fail the check. The report adds the latest call and what it returned, and shows `table`."""
    detail = CURRENT.get().detail(clipped(problem, _LONGEST_TEXT), clipped(expected, _LONGEST_TEXT))
    raise Failure(Verdict.FAILED, replace(detail, tables=(table,) if table else ()))


def _fail_for_wrong_form(problem: str) -> NoReturn:
    detail = CURRENT.get().detail(clipped(problem, _LONGEST_TEXT))
    raise Failure(Verdict.FAILED, replace(detail, wrong_form=True))


def numbers(value: Any, shape: tuple[int | None, ...], name: str) -> np.ndarray:
    """Return `value` as finite floats of this shape (None: any length), or fail the check."""
    array = numeric_array(value)
    problem = _numbers_problem(value, array, shape, name)
    if problem or array is None:
        _fail_for_wrong_form(problem)
    return array


def parts(value: Any, names: Sequence[str]) -> Sequence[Any]:
    """Return the parts of a result such as `(w, b)`, or fail the check."""
    if problem := _length_problem(value, len(names), names):
        _fail_for_wrong_form(problem)
    return list(value)


def probe(task: str) -> Callable[[F], F]:
    """Mark a function in `probes.py`, whose result helps to tell `task`'s mistakes apart."""

    def mark(function: F) -> F:
        setattr(function, PROBED_TASK, task)
        return function

    return mark


def difference(
    actual: Any, expected: Any, *, tolerance: float = 1e-9, names: Sequence[str] = ()
) -> str | None:
    """Say how `actual` differs, or return None."""
    problem = _problem(actual, expected, tolerance, names)
    # Never return "", or `assert not difference(...)` would pass for a wrong number.
    return f"The result should be {shown(expected)}." if problem == "" else problem


def _problem(actual: Any, expected: Any, tolerance: float, names: Sequence[str]) -> str | None:
    """Like `difference`, but "" means a single wrong number, which the report shows anyway."""
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"a tolerance of {tolerance} cannot tell right from wrong")
    if type(actual) in _NUMBERS and type(expected) in _NUMBERS and actual == expected:
        return None
    name = _result_name(names)
    if is_table(expected):
        return _table_difference(actual, expected, name, tolerance)
    actual, expected = _text_array_as_list(actual), _text_array_as_list(expected)
    wanted = None if isinstance(expected, tuple | dict) else _as_numbers(expected)
    if wanted is None and isinstance(expected, tuple | list | dict):
        if problem := _layout_problem(actual, expected, names):
            return problem
        compared = _compared_parts(actual, expected, tolerance, names, name)
        return next((part.problem for part in compared if part.problem is not None), None)
    if wanted is None:
        same = not (isinstance(actual, np.ndarray) or is_table(actual)) and actual == expected
        return None if same else f"{name} should be {shown(expected)}."
    got = numeric_array(actual, wanted.dtype.type)
    # Most answers are exactly right, and this is the quickest way to see it.
    is_equal = got is not None and got.shape == wanted.shape and (got == wanted).all()
    if not is_equal:
        if np.isnan(wanted).any():
            return "This check expects NaN, which equals nothing. Its author should use np.isnan."
        problem = _numbers_problem(
            actual, got, wanted.shape, name, finite=bool(np.isfinite(wanted).all())
        )
        if problem or got is None:
            return problem
        wrong_places = np.argwhere(wrong_items(got, wanted, tolerance))
        if len(wrong_places):
            place = tuple(wrong_places[0])
            # Show enough digits for the two numbers to look different.
            digits = 10 if f"{got[place]:.10g}" != f"{wanted[place]:.10g}" else 17
            texts = f"{got[place]:.{digits}g}", f"{wanted[place]:.{digits}g}"
            return _should_be(name, place, *texts) if names or place else ""
    return None if tolerance else _integer_difference(actual, expected, name)


def _result_name(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else "The result"


def _layout_problem(actual: Any, expected: Any, names: Sequence[str]) -> str:
    """Say why `actual` lacks the keys of an expected dict, or the length of an expected tuple."""
    if isinstance(expected, dict):
        has_keys = isinstance(actual, dict) and actual.keys() == expected.keys()
        keys = shown(list(expected))
        return "" if has_keys else f"{_result_name(names)} should be a dict with the keys {keys}."
    if isinstance(actual, np.ndarray) and actual.ndim == 1 and _as_numbers(expected) is None:
        # Refuse a flat array here, or a result `w` with two weights would be read as `(w, b)`.
        actual = ()
    return _length_problem(actual, len(expected), names)


def _compared_parts(
    actual: Any, expected: Any, tolerance: float, names: Sequence[str], whole: str
) -> Iterator[Part]:
    """Compare item by item. Without `names`, the items are labelled as in `whole[0]`."""
    keys = list(expected) if isinstance(expected, dict) else range(len(expected))
    is_named = len(names) == len(keys) and not isinstance(expected, dict)
    for key in keys:
        name = names[key] if is_named else f"{whole}[{key!r}]"
        problem = _problem(actual[key], expected[key], tolerance, [name])
        yield Part(name, actual[key], expected[key], problem)


def _integer_difference(actual: Any, expected: Any, name: str) -> str | None:
    """Compare whole numbers exactly, since floats cannot tell those past 2**53 apart."""
    wanted = np.array(expected, object)
    for place, got in np.ndenumerate(np.array(actual, object)):
        whole = isinstance(got, Integral) and isinstance(wanted[place], Integral)
        if whole and int(got) != int(wanted[place]):
            return _should_be(name, place, got, wanted[place])
    return None


def _should_be(name: str, place: tuple[int, ...], got: object, wanted: object) -> str:
    index = f"[{', '.join(map(str, place))}]" if place else ""
    return f"{name}{index} is {got}, but should be {wanted}."


def _table_difference(actual: Any, expected: Any, name: str, tolerance: float) -> str | None:
    from pandas import testing

    if not isinstance(actual, type(expected)):
        return f"{name} should be a {type(expected).__name__}, not {clipped(shown(actual), 80)}."
    compare = testing.assert_frame_equal if expected.ndim == 2 else testing.assert_series_equal
    try:
        ignored = {"check_dtype": False, "check_index_type": False, "check_names": False}
        compare(actual, expected, rtol=tolerance, atol=tolerance, **ignored)
    except AssertionError as error:
        return " ".join(str(error).replace("[left]", "Got").replace("[right]", "Wanted").split())
    return None


def _text_array_as_list(value: Any) -> Any:
    """Turn an array of text or objects into a list. Any other value is returned as it is."""
    is_not_numeric = isinstance(value, np.ndarray) and value.dtype.kind not in "biufc"
    return value.tolist() if is_not_numeric else value


def _length_problem(value: Any, count: int, names: Sequence[str]) -> str:
    """Say why `value` is not a sequence of `count` items. Returns "" if it is."""
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)
    if is_sequence and len(value) == count:
        return ""
    if value is None:
        return f"The result {NO_RETURN}"
    named = f": ({', '.join(names)})" if names and len(names) == count else ""
    return f"{WRONG_PARTS} {count} parts{named}."


def _as_numbers(value: Any) -> np.ndarray | None:
    """Read an expected value as real numbers, or else as complex ones."""
    real = numeric_array(value)
    return numeric_array(value, np.complex128) if real is None else real


def _numbers_problem(
    value: Any,
    array: np.ndarray | None,
    shape: tuple[int | None, ...],
    name: str,
    finite: bool = True,
) -> str:
    """Say why `value`, read as `array`, is not numbers of this shape. Returns "" if it is."""
    if value is None:
        return f"{name} {NO_RETURN}"
    if array is None:
        return f"{name} should be {_shape_in_words(shape)}, not {clipped(shown(value), 80)}."
    lengths = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, got) for wanted, got in lengths):
        return f"{name} should be {_shape_in_words(shape)}, but is {_shape_in_words(array.shape)}."
    if finite and not np.isfinite(array).all():
        return f"{name} holds NaN or infinity, where it should be {_shape_in_words(shape)}."
    return ""


def _shape_in_words(shape: tuple[int | None, ...]) -> str:
    if not shape:
        return "one number"
    if len(shape) > 1:
        return f"an array of shape {shape}".replace("None", "n")
    if shape[0] is None:
        return "a list of numbers"
    return "a list of 1 number" if shape[0] == 1 else f"a list of {shape[0]} numbers"
