"""Says how a wrong result differs from the expected one, as a teaching assistant would.

Each sentence states only what is true of the two values, such as
"w is right. b is not. b moved the wrong way."
"""

import ast
import math
import re
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from autograder.explain.words import is_number, kind
from autograder.model.text import clipped, listed
from autograder.runner.values import numeric_array, shown

NO_RETURN = "is None. Does every path through the function end in a return?"
WRONG_PARTS = "The result should have"
# Matches `assert 3 == 4` from pytest, and `3 != 4 : note` from unittest.
_FAILED_EQUALITY = re.compile(
    r"assert (?P<left>.+) (?:==|is) (?P<right>.+?)(?: ± \S+)?"
    r"|(?:\w+ differ: )?(?P<first>.+?) != (?P<second>.+?)(?: within .*?)?(?: : (?P<note>.*))?"
)
_NUMPY_WRAPPER = re.compile(r"(?:np\.\w+|array)\(([^()]*)\)")
_VERY_CLOSE = 0.002
"""A relative error below this is taken to come from rounding."""
_FEWEST_DIGITS, _MOST_DIGITS = 6, 17
_MOST_PARTS = 8
_LONGEST_VALUE, _LONGEST_EVIDENCE = 600, 100
# A logarithm to the wrong base is out by one of these factors.
_LOGARITHMS = {"0.4343": ", as with a logarithm to base 10", "1.443": ", as with log2"}


class Part(NamedTuple):
    """One named part of a result, such as `b` in `(w, b)`, or else the whole result."""

    name: str
    got: Any
    wanted: Any
    problem: str | None
    """A sentence on how the part is wrong, or None if it is right."""


class Description(NamedTuple):
    """How a result differs. The fields become a `Detail`'s `problem`, `parts` and `wrong_form`."""

    problem: str
    rows: tuple[tuple[str, str], ...]
    wrong_form: bool


def describe(parts: Sequence[Part], tolerance: float, arguments: Mapping[str, Any]) -> Description:
    """Describe a result with at least one wrong part. `arguments` are the call's, by name."""
    wrong = [part for part in parts if part.problem is not None]
    misshapen = [part for part in wrong if not _has_right_form(part)]
    with np.errstate(all="ignore"):
        described = misshapen or wrong
        patterns = [(part, _pattern(part, parts, tolerance, arguments)) for part in described]
    # The report is about the first part that has a pattern, or else the first wrong part.
    main, pattern = next(((part, found) for part, found in patterns if found), patterns[0])
    if misshapen:
        sentences = [main.problem or "", pattern.replace("{}", main.name, 1)]
    else:
        alike = [part.name for part, other in patterns if other == pattern][:_MOST_PARTS]
        if len(alike) == 1:
            subject = main.name
        elif len(alike) == len(wrong):
            subject = "Each"
        else:
            subject = f"Each of {listed(alike)}"
        how = pattern.replace("{}", subject, 1) or _first_wrong_item(main, tolerance)
        sentences = [_right_and_wrong(parts), how]
    ordered = [main, *(part for part in parts if part is not main)][:_MOST_PARTS]
    rows = tuple((_label(part), _values(part, tolerance)) for part in ordered)
    if len(rows[0][1]) > _LONGEST_EVIDENCE and (item := _wrong_item(main, tolerance)):
        rows = ((item.name, _values(item, tolerance)), *rows)
    return Description(" ".join(filter(None, sentences)), rows, bool(misshapen))


def describe_assertion(message: str, returned: str) -> Description | None:
    """Describe an ordinary test's failed `==`, from a message such as `assert 3 == 4` or `3 != 4`.

    `returned` is the student's result, as text. Returns None unless both sides are plain values.
    """
    first_line, _, rest = message.partition("\n")
    if not (match := _FAILED_EQUALITY.fullmatch(first_line)):
        return None
    texts = [match["left"] or match["first"], match["right"] or match["second"]]
    # pytest cuts the middle out of a long value, but the student's result is known in full.
    texts = [returned if _is_cut_from(returned, text) else text for text in texts]
    try:
        sides = [ast.literal_eval(_NUMPY_WRAPPER.sub(r"\1", text)) for text in texts]
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return None
    if "..." in "".join(texts):
        return None
    is_theirs = [shown(side) == returned for side in sides]
    # In unittest, the author's own words follow a colon.
    authors = match["note"] or ""
    if is_theirs.count(True) != 1:
        said = f"Two values that should be equal are {texts[0]} and {texts[1]}. {authors}"
        return Description(f"{said.strip()}\n{rest}".strip(), (), False)
    got, wanted = sides if is_theirs[0] else sides[::-1]
    whole = Part("The result", got, wanted, "The result should be another value.")
    if got is None:
        whole = whole._replace(problem=f"The result {NO_RETURN}")
    elif not _has_right_form(whole):
        whole = whole._replace(problem=f"The result is {kind(got)}, but should be {kind(wanted)}.")
    problem, rows, wrong_form = describe([whole], 0, {})
    return Description(f"{problem} {authors}".strip(), rows, wrong_form)


def _is_cut_from(whole: str, text: str) -> bool:
    """Whether `text` is `whole` with `...` in place of its middle."""
    start, dots, end = text.partition("...")
    return bool(dots) and whole.startswith(start) and whole.endswith(end)


def _has_right_form(part: Part) -> bool:
    """Whether a part has the expected type and shape, whatever its contents are."""
    got, wanted = numeric_array(part.got), numeric_array(part.wanted)
    if isinstance(part.wanted, tuple) and wanted is None:
        return isinstance(part.got, tuple | list) and len(part.got) == len(part.wanted)
    if wanted is not None:
        return got is not None and got.shape == wanted.shape
    sequences = (list, tuple, np.ndarray)
    both_sequences = isinstance(part.got, sequences) and isinstance(part.wanted, sequences)
    return both_sequences or isinstance(part.got, type(part.wanted))


def _right_and_wrong(parts: Sequence[Part]) -> str:
    """Say which parts are right, as in "w is right. b is not."."""
    if not 1 < len(parts) <= _MOST_PARTS:
        return ""
    right = [part.name for part in parts if part.problem is None]
    wrong = [part.name for part in parts if part.problem is not None]
    if not right:
        return f"{listed(wrong)} are {'both' if len(wrong) == 2 else 'all'} wrong."
    verbs = ["is" if len(names) == 1 else "are" for names in (right, wrong)]
    return f"{listed(right)} {verbs[0]} right. {listed(wrong)} {verbs[1]} not."


def _pattern(
    part: Part, parts: Sequence[Part], tolerance: float, arguments: Mapping[str, Any]
) -> str:
    """Find a pattern in how one part is wrong. `{}` stands for its name. "" if there is none."""
    same = partial(_same, tolerance=tolerance)
    if (part.problem or "").startswith(WRONG_PARTS) and not _has_right_form(part):
        return f"It is {kind(part.got)}."
    got, wanted = numeric_array(part.got), numeric_array(part.wanted)
    if got is None or wanted is None or not (np.isfinite(got).all() and np.isfinite(wanted).all()):
        return _pattern_beyond_numbers(part.got, part.wanted)
    for other in (other for other in parts if other is not part):
        if same(got, other.wanted) and same(other.got, wanted):
            return f"{part.name} and {other.name} have changed places."
        fits_the_other = got.shape == _shape(other.wanted) and _shape(other.got) == wanted.shape
        if fits_the_other and got.shape != wanted.shape:
            return f"{part.name} and {other.name} have each other's shapes. Is their order right?"
    if got.shape != wanted.shape:
        return _shape_pattern(got, wanted, same)
    before = numeric_array(arguments.get(part.name))
    if before is not None and before.shape == got.shape:
        if same(got, before):
            return "{} came back unchanged."
        if same(wanted, before):
            return "{} changed, but should have stayed as it was."
        if same(2 * before - got, wanted):
            return "{} moved by the right amount, but the wrong way."
        if factor := _factor(got - before, wanted - before, tolerance):
            return f"{{}} moved {factor} times as far as it should."
    for name, argument in arguments.items():
        if got.size > 1 and got.any() and same(got, argument):
            return f"{{}} is just the argument {name}, unchanged."
    return _number_pattern(got, wanted, tolerance)


def _number_pattern(got: np.ndarray, wanted: np.ndarray, tolerance: float) -> str:
    """Find a pattern in wrong numbers that have the right shape."""
    same = partial(_same, tolerance=tolerance)
    if same(-got, wanted):
        return "{} has the wrong sign."
    if got.any() and (np.abs(got - wanted) <= _VERY_CLOSE * np.abs(wanted) + tolerance).all():
        return "{} is very close, but not close enough. Is a number rounded somewhere?"
    if factor := _factor(got, wanted, tolerance):
        return f"{{}} is {factor} times what it should be{_LOGARITHMS.get(factor, '')}."
    if got.ndim == 2 and same(got.T, wanted):
        return "{} is transposed: its rows should be its columns."
    if got.size > 2 and same(np.sort(got, axis=None), np.sort(wanted, axis=None)):
        return "{} has the right numbers, in the wrong order."
    offset = (got - wanted).mean()
    if got.size > 2 and np.ptp(wanted) > 0 and same(got - offset, wanted):
        return f"{{}} is too {'high' if offset > 0 else 'low'} by {abs(offset):.4g} in every item."
    if got.ndim == 2 and len(got) > 1 and (got == got[0]).all() and (wanted != wanted[0]).any():
        return "{} has the same numbers in every row."
    return ""


def _same(one: Any, other: Any, tolerance: float) -> bool:
    """Whether two values are numbers of one shape, and equal within the tolerance."""
    one, other = numeric_array(one), numeric_array(other)
    if one is None or other is None or one.shape != other.shape:
        return False
    return not wrong_items(one, other, max(tolerance, 1e-9)).any()


def _shape(value: Any) -> tuple[int, ...] | None:
    return getattr(numeric_array(value), "shape", None)


def _pattern_beyond_numbers(got: Any, wanted: Any) -> str:
    """Find a pattern in a wrong text, dict or set."""
    if isinstance(got, dict | Set) and isinstance(wanted, dict | Set):
        missing = sorted(f"lacks {shown(item)}" for item in wanted if item not in got)
        extra = sorted(f"should not have {shown(item)}" for item in got if item not in wanted)
        return f"{{}} {', and '.join(missing[:1] + extra[:1])}." if missing or extra else ""
    if isinstance(got, str) and is_number(wanted):
        has_it = shown(wanted) in re.findall(r"-?\d+(?:\.\d+)?", got)
        return "The right number is in that text. Return the number alone." if has_it else ""
    if isinstance(got, str) and isinstance(wanted, str):
        is_close = "".join(got.lower().split()) == "".join(wanted.lower().split())
        return "{} differs only in its spaces, line breaks or capital letters." if is_close else ""
    return ""


def _shape_pattern(got: np.ndarray, wanted: np.ndarray, same: Callable[[Any, Any], bool]) -> str:
    """Give a hint about numbers that have the wrong shape, such as that they are transposed."""
    if same(got.T, wanted):
        return "It is transposed: its rows should be its columns."
    if got.size > 1 and same(got.ravel(), wanted.ravel()):
        return "The numbers themselves are right."
    if got.ndim == wanted.ndim == 1:
        return _length_pattern(got.tolist(), wanted.tolist())
    if got.size and got.ndim and got.shape[1:] == wanted.shape:
        if len(got) == 1:
            return "It has a dimension too many. Are there extra brackets, or is a sum missing?"
        if same(got.sum(axis=0), wanted) or same(got.mean(axis=0), wanted):
            return f"Its {'rows' if wanted.ndim else 'items'} have yet to be combined into one."
    if got.ndim == 2 and wanted.ndim == 1 and got.shape[1] == 1:
        return "Each item is in a list or row of its own, but should be a plain number."
    if wanted.ndim and len(wanted) > 1 and same(got, wanted[-1]):
        return f"That is only the last of the {len(wanted)}. Where are the others kept?"
    return ""


def _length_pattern(got: list[Any], wanted: list[Any]) -> str:
    """Say which items are missing or extra, if the shorter list is a part of the longer."""
    if not got:
        return "Nothing was put into it."
    short, long = sorted((got, wanted), key=len)
    matched, left_over = 0, []
    for item in long:
        if matched < len(short) and short[matched] == item:
            matched += 1
        else:
            left_over.append(item)
    if not short or matched < len(short):
        return ""
    items = clipped(_plain_numbers(np.array(left_over), _FEWEST_DIGITS)[1:-1], _LONGEST_EVIDENCE)
    place = " at its end" if long[: len(short)] == short else ""
    return f"It {'lacks' if short is got else 'should not have'} {items}{place}. The rest is right."


def _factor(got: np.ndarray, wanted: np.ndarray, tolerance: float) -> str:
    """Return "0.25" if `got` is 0.25 times `wanted`, and "" if there is no convincing factor."""
    if not (wanted.any() and got.any()) or np.abs(got).max() > 1e9:
        return ""
    # This is the factor that fits best, by least squares.
    factor = float(np.vdot(got, wanted) / np.vdot(wanted, wanted))
    fits = np.allclose(got, factor * wanted, rtol=1e-3, atol=max(tolerance / 10, 1e-12))
    if not (fits and 1e-6 < abs(factor) < math.inf) or abs(factor - 1) < 10 * _VERY_CLOSE:
        return ""
    # Any two numbers have a ratio. 2 in place of 4 may be chance, but 0.137 for 0.274 is not.
    number, *others = np.unique(wanted[wanted != 0])
    size = max(abs(factor), 1 / abs(factor))
    is_whole = size <= 10.01 and math.isclose(size, round(size), rel_tol=1e-3)
    is_round = float(f"{number:.2g}") == number
    text = f"{factor:.4g}"
    return text if others or text in _LOGARITHMS or (is_whole and not is_round) else ""


def _first_wrong_item(part: Part, tolerance: float) -> str:
    if item := _wrong_item(part, tolerance):
        return f"{item.name} {_values(item, tolerance)}."
    if not part.problem or part.problem.startswith(f"{part.name} should be"):
        return f"{part.name} {_values(part, tolerance)}."
    return part.problem


def _wrong_item(part: Part, tolerance: float) -> Part | None:
    """Return the first wrong number of a part that has the right shape, named as in `w[0]`."""
    got, wanted = numeric_array(part.got), numeric_array(part.wanted)
    if got is None or wanted is None or got.shape != wanted.shape:
        return None
    wrong = wrong_items(got, wanted, tolerance)
    if isinstance(part.wanted, bool) or not wrong.any():
        return None
    place = tuple(np.argwhere(wrong)[0])
    name = f"{_label(part)}[{', '.join(map(str, place))}]" if place else part.name
    return Part(name, got[place], wanted[place], "")


def wrong_items(got: np.ndarray, wanted: np.ndarray, tolerance: float) -> np.ndarray:
    """Mark the numbers that are not within the tolerance, which is relative above 1."""
    with np.errstate(all="ignore"):
        near = np.abs(got - wanted) <= tolerance * np.maximum(1, np.abs(wanted))
    # Infinity would make its own tolerance infinite.
    return np.asarray(~np.where(np.isfinite(wanted), near, got == wanted))


def _label(part: Part) -> str:
    return part.name.removeprefix("The ")


def _values(part: Part, tolerance: float) -> str:
    """Write both values so that equal numbers look equal, and different ones different."""
    got, wanted = numeric_array(part.got), numeric_array(part.wanted)
    texts = shown(part.got, digits=_FEWEST_DIGITS), shown(part.wanted, digits=_FEWEST_DIGITS)
    if got is not None and wanted is not None and got.shape == wanted.shape:
        wrong = wrong_items(got, wanted, tolerance)
        got = np.where(wrong, got, wanted)
        for digits in range(_FEWEST_DIGITS, _MOST_DIGITS + 1):
            pairs = zip(got[wrong][:50], wanted[wrong][:50], strict=True)
            if all(f"{one:.{digits}g}" != f"{other:.{digits}g}" for one, other in pairs):
                break
        # Keep the exact texts of booleans, and of huge integers that are equal as floats.
        if (wrong.any() or part.problem is None) and not re.search("True|False", texts[1]):
            texts = _plain_numbers(got, digits), _plain_numbers(wanted, digits)
    yours, right = (clipped(text, _LONGEST_VALUE) for text in texts)
    if part.problem is None:
        return f"is {right}, which is right"
    return f"is {yours}, but should be {right}"


def _plain_numbers(array: np.ndarray, digits: int) -> str:
    """Write 1.0 as 1, since the checks do not tell them apart."""
    return re.sub(r"\.0\b", "", shown(array + 0.0, digits=digits))
