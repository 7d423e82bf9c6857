"""Keeps an object of the student's from talking its way into matching an expected value.

Between two of the student's objects, every operator is theirs to answer. Against a plain value,
an object could say yes to `==`, to `<`, or to `abs(result - 3) < 0.001`, whatever the value. So:

- An object that the student's code *returned* is not asked. It equals no plain value, and its
  difference from a number never becomes a number.
- An object that the check *built*, as in `Money(5) == 5`, is asked, since its operators are what is
  being tested. If it also claims to equal another value, it equals neither.
"""

from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

from autograder.runner.bridge.mirrors import (
    BINARY,
    COMPARISONS,
    Far,
    Provenance,
    far_of,
    value_base,
)
from autograder.runner.dataframes import is_table

Ask = Callable[..., Any]
"""Makes a request of the object. `aside=True` keeps it out of the report and ignores an error."""

_COMPARING = {f"__{name}__" for name in COMPARISONS}
_SUBTRACTING = {"__sub__", "__rsub__", "__isub__"}
_ARITHMETIC = {f"__{prefix}{name}__" for name in BINARY for prefix in ("", "r", "i")}
_ARITHMETIC |= {"__neg__", "__pos__", "__invert__", "__enter__", "copy", "deepcopy"}
# Like `abs`, a dot product is expected to give a number, and not another object under test.
_ARITHMETIC -= {"__matmul__", "__rmatmul__"}
_HARMLESS = {"__str__", "__repr__", "__format__", "get", "set", "delete", "dir", "__hash__"}
_UNLIKELY = {str: "\0no such text\0", int: -918_273_645_546, float: -918_273_645.546}


class NotAsked(Exception):
    """The object gets no say. The message is for whoever reads why the check failed."""


class NotBelieved(Exception):
    """The object's answer fails the check, for the reason given."""


def operate(mirror: Any, far: Far, operation: str, args: Sequence[Any], ask: Ask) -> Any:
    """Carry out an operation on one of the student's objects, under the rules above."""
    provenance, kind = far.provenance, type(mirror)
    is_built = provenance is Provenance.BUILT
    against_plain = bool(args) and not far_of(args[0])
    if against_plain and (operation in _COMPARING or operation in _SUBTRACTING):
        if not is_built:
            return _with_returned(mirror, operation, args[0], ask)
        if operation in ("__eq__", "__ne__"):
            return _equality(operation, args[0], ask)
    if operation == "__call__" and far.label.endswith(".equals") and any(map(is_table, args)):
        raise NotBelieved("Only a DataFrame or a Series can say that it equals one.")
    result = ask(operation, *args)
    if operation == "__contains__" and result and against_plain and not is_built:
        return not ask(operation, _UNLIKELY.get(type(args[0]), _UNLIKELY[str]), aside=True)
    if made := far_of(result):
        if provenance is Provenance.DIFFERENCE or operation in _ARITHMETIC:
            made.provenance = provenance
        elif operation == "__call__" and issubclass(kind, type) and _names_a_class(far.label):
            made.provenance = Provenance.BUILT
    between_objects = operation in _COMPARING and not against_plain
    if provenance is Provenance.DIFFERENCE and not (operation in _HARMLESS or between_objects):
        return _no_number(result, kind)
    return result


def _names_a_class(label: str) -> bool:
    """The check's spelling decides, or `class mean` could take the place of a function."""
    name = label.rpartition(".")[2]
    return name[:1].isupper() and not name.isupper()


def _with_returned(mirror: Any, operation: str, other: Any, ask: Ask) -> Any:
    kind = type(mirror)
    if base := value_base(kind):
        if base in (list, dict, set):
            ask("refresh", aside=True)
        method = getattr(base, operation, None)
        return method(mirror, other) if method else NotImplemented
    if operation in _SUBTRACTING and isinstance(other, Number):
        if made := far_of(result := ask(operation, other)):
            made.provenance = Provenance.DIFFERENCE
        return _no_number(result, kind)
    raise NotAsked(_not_asked(kind))


def _no_number(result: Any, kind: type) -> Any:
    is_object = far_of(result) and not value_base(type(result))
    if is_object or result is NotImplemented or result is None or type(result) is str:
        return result
    raise NotBelieved(_not_asked(kind))


def _not_asked(kind: type) -> str:
    return (
        f"The code returned a {kind.__name__} object, which is never asked how it compares with a "
        "plain value such as a number or a list."
    )


def _equality(operation: str, other: Any, ask: Ask) -> Any:
    if (decoy := _another(other)) is NotImplemented:
        return NotImplemented
    if (answer := ask(operation, other)) is NotImplemented:
        return answer
    if bool(answer) is (operation == "__eq__"):
        again = ask(operation, decoy, aside=True)
        if again is not None and again is not NotImplemented and bool(again) is bool(answer):
            raise NotBelieved("This object also claims to equal other values, so it matches none.")
    return bool(answer)


def _another(value: Any) -> Any:
    """A different value of the same type and, where possible, of the same length."""
    if value is None or isinstance(value, bool):
        return not value
    if isinstance(value, Number):
        number: Any = value
        return number + 1 if isinstance(value, int) else number + abs(number) + 1
    if isinstance(value, str):
        return value[:-1] + ("2" if value.endswith("1") else "1")
    if isinstance(value, bytes):
        return _another(value.decode("latin-1")).encode("latin-1")
    if type(value) in (list, tuple):
        last = _another(value[-1]) if value else 1
        return type(value)([*value[:-1], 1 if last is NotImplemented else last])
    if type(value) in (set, frozenset):
        return value | {_UNLIKELY[int]}
    return value | {_UNLIKELY[str]: 1} if type(value) is dict else NotImplemented
