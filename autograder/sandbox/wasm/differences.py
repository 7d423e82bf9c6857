"""Notes where NumPy in WebAssembly may not give what it gives on Linux. Runs inside a sandbox.

Its default integer has 32 bits, and overflows in silence. So each operation that gives such
integers is repeated with 64 bits, to see whether the answer fits. It also has no fast routines for
large arrays, so the time spent on those is added up. Nothing here changes a result.
"""

import ctypes
import functools
import inspect
import operator
import re
import sys
import time
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from autograder.sandbox.wasm import SLOWDOWN, USUAL_SLOWDOWN, Doubt

_NARROW = frozenset(np.dtype(code).type for code in "il")
_LIMIT = 2**31
_LARGE, _HUGE = 63, 100_000
_WATCHING_SECONDS = 2e-6
"""What being watched adds to the quickest operations. Timing those would cost more."""
_TOO_WIDE = re.compile(
    r"bounds for int32|convert to C (long|ssize_t)|index-sized|'int64'\) to dtype\('int32"
)
_SMALL = 2**15
_IMMUTABLE, _FLAGS_OFFSET = 1 << 8, 84
_MONITOR = 4


class _State:
    """What the watching needs to remember. There is one sandbox in a process."""

    send: Callable[[Doubt], object] | None = None
    spare_seconds = 0.0
    repeating = False
    noted: frozenset[Doubt] = frozenset()


def begin(send: Callable[[Doubt], object], cpu_seconds: float) -> None:
    _State.send, _State.spare_seconds = send, (SLOWDOWN - USUAL_SLOWDOWN) * cpu_seconds


def note(doubt: Doubt) -> None:
    # Only our own edits and replays of the student's code run under a tracer.
    if _State.send and doubt not in _State.noted and not sys.gettrace():
        _State.noted |= {doubt}
        _State.send(doubt)


def watch() -> None:
    """Put ourselves in the way of NumPy's arithmetic. An array's operators go through `ufunc`."""
    at, assign = np.ufunc.at, np.ndarray.__setitem__

    def watched_assign(array: Any, key: Any, value: Any) -> None:
        if array.dtype.type in _NARROW and isinstance(value, np.ndarray) and _exceeds(value):
            note(Doubt.OVERFLOW)
        assign(array, key, value)
        _spend(_WATCHING_SECONDS)

    operators = [f"__{side}{name}__" for name in ("pow", "lshift") for side in ("", "r")]
    methods: dict[Any, list[str]] = dict.fromkeys(_NARROW, operators) | {
        np.ufunc: ["__call__", "reduce", "accumulate", "reduceat", "outer", "at"],
        type(np.dot): ["__call__"],
        np.ndarray: ["sum", "prod", "dot", "astype", "sort", "argsort", "partition"],
        np.generic: ["astype"],
        np: ["array", "asarray", "full"],
    }
    # Types that are written in C refuse new methods while they have this flag.
    for owner in methods.keys() - {np}:
        flags = ctypes.c_uint32.from_address(id(owner) + _FLAGS_OFFSET)
        assert flags.value == owner.__flags__
        flags.value &= ~_IMMUTABLE
    np.ndarray.__setitem__ = watched_assign  # type: ignore[method-assign]
    # It works in place, and only what is returned is looked at.
    np.ufunc.at = lambda ufunc, array, *rest: at(ufunc, array, *rest) or array  # type: ignore[method-assign]
    for owner, names in methods.items():
        for name in names:
            setattr(owner, name, _watched(inspect.getattr_static(owner, name)))
    for kind, name, side in product(_NARROW, ("add", "sub", "mul"), ("", "r")):
        method = inspect.getattr_static(kind, f"__{side}{name}__")
        setattr(kind, f"__{side}{name}__", _checked(method, getattr(operator, name), side == "r"))
    monitoring = getattr(sys, "monitoring")  # noqa: B009
    monitoring.use_tool_id(_MONITOR, __name__)
    monitoring.register_callback(_MONITOR, monitoring.events.RAISE, _raised)
    monitoring.set_events(_MONITOR, monitoring.events.RAISE)


def _raised(code: object, offset: int, error: BaseException) -> None:
    fits = type(error) in (OverflowError, ValueError, TypeError) and not _State.repeating
    if fits and _TOO_WIDE.search(str(error)):
        note(Doubt.OVERFLOW)


def _checked(method: Any, exact: Callable[[int, int], int], reflected: bool) -> Any:
    """Counters use these operators in every loop, and Python's integers check them cheaply."""

    def call(own: Any, other: Any) -> Any:
        result = method(own, other)
        if type(result) in _NARROW:
            _spend(_WATCHING_SECONDS)
            answer = exact(int(other), int(own)) if reflected else exact(int(own), int(other))
            if not -_LIMIT <= answer < _LIMIT:
                note(Doubt.OVERFLOW)
        return result

    return call


def _watched(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for value in args:
            if type(value) is np.ndarray and (value.size > _LARGE or value.dtype.type in _NARROW):
                return _timed(_call_with_care, function, args, kwargs)
        result = function(*args, **kwargs)
        if _is_narrow(result) and not _only_counts(args):
            _timed(_repeat_wider, function, args, kwargs)
        return result

    return call


def _only_counts(args: tuple[Any, ...]) -> bool:
    """Whether a call turns truth values into small numbers, as `np.where(z >= 0, 1, 0)` does."""
    truths = False
    for value in args:
        if type(value) in (bool, np.bool) or (type(value) is np.ndarray and value.dtype == bool):
            truths = True
        elif not (callable(value) or (type(value) is int and abs(value) < _SMALL)):
            return False
    return truths


def _timed(work: Callable[..., Any], *arguments: Any) -> Any:
    start = time.perf_counter()
    try:
        return work(*arguments)
    finally:
        _spend(time.perf_counter() - start)


def _spend(seconds: float) -> None:
    _State.spare_seconds -= seconds
    if _State.spare_seconds < 0:
        note(Doubt.SLOW)


def _call_with_care(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    if any(type(value) is np.ndarray and value.size > _HUGE for value in args):
        # This one call may use up all the time.
        note(Doubt.SLOW)
    # The call may work in place.
    before = [value.copy() if _is_narrow(value) else value for value in args]
    result = function(*args, **kwargs)
    if _is_narrow(result):
        _repeat_wider(function, before, kwargs)
    return result


def _repeat_wider(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    # A function of the student's must not run twice, and an empty array holds anything.
    unrepeatable = any(callable(value) and not isinstance(value, type) for value in args[1:])
    if _State.repeating or unrepeatable or (args[:1] and args[0] is np.empty_like):
        return
    _State.repeating = True
    try:
        wide = _wider(list(args))
        if getattr(function, "__objclass__", None) in _NARROW:
            function = getattr(np.int64, function.__name__)
        if _exceeds(function(*wide, **{name: _wider(value) for name, value in kwargs.items()})):
            note(Doubt.OVERFLOW)
    except Exception:
        # Such as an array of indices, which has to be narrow. Those do not overflow.
        pass
    finally:
        _State.repeating = False


def _wider(value: Any) -> Any:
    """A copy with 64 bits for every integer and every integer type."""
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(np.int64 if value.dtype.kind == "i" else value.dtype)
    if type(value) in (list, tuple, range):
        return (tuple if type(value) is tuple else list)(map(_wider, value))
    if isinstance(value, type | str | np.dtype) and value in (int, "int", np.dtype(int), *_NARROW):
        return np.int64
    return np.int64(value) if type(value) is int else value


def _is_narrow(value: Any) -> bool:
    return (value.dtype.type if isinstance(value, np.ndarray) else type(value)) in _NARROW


def _exceeds(value: Any) -> bool:
    is_numeric = value.size and value.dtype.kind in "iuf"
    return bool(is_numeric and (value.max() >= _LIMIT or value.min() < -_LIMIT))


def as_on_linux(value: Any) -> Any:
    """A reply in which arrays of the default integer have 64 bits, as checks expect."""
    if type(value) is np.ndarray:
        return value.astype(np.int64) if _is_narrow(value) else value
    if type(value) in (list, tuple):
        return type(value)(map(as_on_linux, value))
    if type(value) is dict:
        return {key: as_on_linux(item) for key, item in value.items()}
    return value
