"""Notes where WebAssembly may not give the result that Linux gives. This runs inside a sandbox.

NumPy's default integer has 32 bits here, and overflows in silence. So each operation that gives
such "narrow" integers is repeated with 64 bits, to see whether the answer fits. NumPy has no fast
routines for large arrays here, so the time spent on those is added up. Each error is examined too,
in case the instructor's own Python or NumPy would not have raised it.
"""

import ctypes
import functools
import inspect
import operator
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from types import CodeType
from typing import Any

import numpy as np

from autograder.sandbox.wasm import Doubt
from autograder.sandbox.wasm.native import NativePython

_NARROW = frozenset(np.dtype(code).type for code in "il")
_INT32_LIMIT = 2**31
# Operations on arrays above _LARGE items are timed. Above _HUGE items, they count as slow at once.
_LARGE, _HUGE = 63, 100_000
_WATCHING_SECONDS = 2e-6
"""An estimate of the time that our wrappers add to a quick operation. Measuring would cost more."""
# This finds the errors that Python and NumPy raise for a number that needs more than 32 bits.
_TOO_WIDE = re.compile(
    r"bounds for int32|convert to C (long|ssize_t)|index-sized|'int64'\) to dtype\('int32"
    r"|<= sys\.maxsize|Maximum allowed (size|dimension)|format requires -2147483648"
)
_SMALL = 2**15
"""The product of two integers below this still fits in 32 bits."""
# These are CPython's Py_TPFLAGS_IMMUTABLETYPE, and the offset of `tp_flags` in a type object.
_IMMUTABLE, _FLAGS_OFFSET = 1 << 8, 84
_MONITORING_TOOL = 4
_DOUBTS_DESCRIPTOR = 4
"""The file descriptor through which sandbox.mjs passes a doubt's number on to the worker."""
_LIBRARY_FILES = ("/lib/", "<frozen ")


class State:
    """The state that this module's wrappers share. A process holds one sandbox at a time."""

    native: NativePython | None = None
    """What the instructor's Python can do. While this is None, no doubt is noted."""
    spare_seconds = 0.0
    """How much more time NumPy may take here before a timeout could be WebAssembly's fault."""
    is_repeating = False
    """Whether we are repeating an operation with 64 bits, which is itself not watched."""


def note(doubt: Doubt) -> None:
    """Tell the worker about a doubt."""
    # A tracer means that the kit is rerunning the code to explain it, which cannot change the mark.
    if State.native and not sys.gettrace():
        os.write(_DOUBTS_DESCRIPTOR, bytes([list(Doubt).index(doubt)]))


def watch() -> None:
    """Start watching arithmetic and errors. This runs once, before the snapshot."""
    _watch_arithmetic()
    monitoring = getattr(sys, "monitoring")  # noqa: B009
    monitoring.use_tool_id(_MONITORING_TOOL, __name__)
    monitoring.register_callback(_MONITORING_TOOL, monitoring.events.RAISE, _on_error)
    monitoring.set_events(_MONITORING_TOOL, monitoring.events.RAISE)
    narrow_maxsize = vars(sys).pop("maxsize")

    def attribute_of_sys(name: str) -> int:
        """Give students Linux's `sys.maxsize`. Libraries pass it to C, and need the true one."""
        if name != "maxsize":
            raise AttributeError(f"module 'sys' has no attribute {name!r}")
        return narrow_maxsize if _is_library(sys._getframe(1).f_code) else 2**63 - 1

    vars(sys)["__getattr__"] = attribute_of_sys


def _is_library(code: CodeType) -> bool:
    """Whether `code` belongs to Python, a package or the kit, and not to the student or a test."""
    return code.co_filename.startswith(_LIBRARY_FILES)


def _on_error(code: CodeType, offset: int, error: BaseException) -> None:
    """Note a doubt if Linux might not raise this error. Called for each frame that it unwinds."""
    if not State.native or State.is_repeating or sys.gettrace():
        return
    # `str(error)` could run a student's own `__str__`.
    message = error.args[0] if error.args and type(error.args[0]) is str else ""
    # Only a timeout that the kit raised, for a test's `timeout=`, can be WebAssembly's fault.
    is_first_frame = error.__traceback__ is None or error.__traceback__.tb_next is None
    kit_raised_it = is_first_frame and "/autograder/runner/" in code.co_filename
    if _TOO_WIDE.search(message):
        note(Doubt.OVERFLOW)
    elif isinstance(error, subprocess.TimeoutExpired | TimeoutError) and kit_raised_it:
        note(Doubt.TIMED)
    elif not _is_library(code) and State.native.might_not_raise(error, message):
        note(Doubt.MISSING)


def _watch_arithmetic() -> None:
    """Wrap NumPy's functions and methods. An array's operators all go through `ufunc`."""
    at, assign = np.ufunc.at, np.ndarray.__setitem__

    def at_returning_the_array(ufunc: Any, array: Any, *rest: Any) -> Any:
        """`ufunc.at` works in place, and `_watched` looks only at what is returned."""
        at(ufunc, array, *rest)
        return array

    def watched_assign(array: Any, key: Any, value: Any) -> None:
        if array.dtype.type in _NARROW and isinstance(value, np.ndarray) and _overflows(value):
            note(Doubt.OVERFLOW)
        assign(array, key, value)
        _count_extra_time(_WATCHING_SECONDS)

    # These are the functions that can give a narrow integer, or that are slow on large arrays.
    operators = [f"__{side}{name}__" for name in ("pow", "lshift") for side in ("", "r")]
    methods: dict[Any, list[str]] = dict.fromkeys(_NARROW, operators) | {
        np.ufunc: ["__call__", "reduce", "accumulate", "reduceat", "outer", "at"],
        type(np.dot): ["__call__"],
        np.ndarray: ["sum", "prod", "dot", "astype", "sort", "argsort", "partition"],
        np.generic: ["astype"],
        np: ["array", "asarray", "full"],
    }
    # A type that is written in C refuses new methods, so we clear that flag in its memory.
    for owner in [*methods.keys() - {np}, np.dtype]:
        flags = ctypes.c_uint32.from_address(id(owner) + _FLAGS_OFFSET)
        assert flags.value == owner.__flags__
        flags.value &= ~_IMMUTABLE

    np.ndarray.__setitem__ = watched_assign  # type: ignore[method-assign]
    np.ufunc.at = at_returning_the_array  # type: ignore[method-assign]
    for owner, names in methods.items():
        for name in names:
            setattr(owner, name, _watched(inspect.getattr_static(owner, name)))
    for kind, name, side in product(_NARROW, ("add", "sub", "mul"), ("", "r")):
        method = inspect.getattr_static(kind, f"__{side}{name}__")
        watched = _watched_operator(method, getattr(operator, name), reflected=side == "r")
        setattr(kind, f"__{side}{name}__", watched)
    for name in ("__eq__", "__ne__"):
        setattr(np.dtype, name, _watched_comparison(inspect.getattr_static(np.dtype, name)))


def _watched_comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """Wrap a comparison of dtypes, to notice `np.array([1]).dtype == np.int64`."""

    def call(dtype: Any, other: Any) -> bool:
        if not _is_library(sys._getframe(1).f_code):
            with suppress(TypeError):
                kinds = {dtype.type, np.dtype(other).type}
                if np.int64 in kinds and kinds & _NARROW:
                    note(Doubt.MACHINE)
        return compare(dtype, other)

    return call


def _watched_operator(method: Any, exact: Callable[[int, int], int], reflected: bool) -> Any:
    """Wrap +, - or * of a narrow integer, to check its result with Python's `exact` operator."""

    def call(own: Any, other: Any) -> Any:
        result = method(own, other)
        if type(result) in _NARROW:
            _count_extra_time(_WATCHING_SECONDS)
            answer = exact(int(other), int(own)) if reflected else exact(int(own), int(other))
            if not -_INT32_LIMIT <= answer < _INT32_LIMIT:
                note(Doubt.OVERFLOW)
        return result

    return call


def _watched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap one of NumPy's functions, to time large arrays and to check narrow results."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for value in args:
            if type(value) is np.ndarray and (value.size > _LARGE or value.dtype.type in _NARROW):
                return _timed(_call_large_or_narrow, function, args, kwargs)
        result = function(*args, **kwargs)
        if _is_narrow(result) and not _only_converts_booleans(args):
            _timed(_repeat_wider, function, args, kwargs)
        return result

    return call


def _only_converts_booleans(args: tuple[Any, ...]) -> bool:
    """Whether a call turns truth values into small numbers, as `np.where(z >= 0, 1, 0)` does."""
    has_booleans = False
    for value in args:
        if type(value) in (bool, np.bool) or (type(value) is np.ndarray and value.dtype == bool):
            has_booleans = True
        elif not (callable(value) or (type(value) is int and abs(value) < _SMALL)):
            return False
    return has_booleans


def _timed(work: Callable[..., Any], *arguments: Any) -> Any:
    """Call `work`, and count all of its time as WebAssembly's own cost."""
    start = time.perf_counter()
    try:
        return work(*arguments)
    finally:
        _count_extra_time(time.perf_counter() - start)


def _count_extra_time(seconds: float) -> None:
    """Count time that Linux would not have needed, and note a doubt once there is too much."""
    State.spare_seconds -= seconds
    if State.spare_seconds < 0:
        note(Doubt.SLOW)


def _call_large_or_narrow(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Make a call that has a large array, or one of narrow integers, among its arguments."""
    if any(type(value) is np.ndarray and value.size > _HUGE for value in args):
        # Note the doubt first, since the sandbox may be killed at its time limit during this call.
        note(Doubt.SLOW)
    # The call may change its arguments, and the repeat needs them as they were.
    before = [value.copy() if _is_narrow(value) else value for value in args]
    result = function(*args, **kwargs)
    if _is_narrow(result):
        _repeat_wider(function, before, kwargs)
    return result


def _repeat_wider(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    """Repeat a call with 64-bit integers, and note if the result does not fit in 32 bits."""
    # Do not repeat a call that runs a student's function, or that returns uninitialised memory.
    has_a_function = any(callable(value) and not isinstance(value, type) for value in args[1:])
    makes_an_empty_array = len(args) > 0 and args[0] is np.empty_like
    if State.is_repeating or has_a_function or makes_an_empty_array:
        return
    State.is_repeating = True
    try:
        # The repeat fails where an argument has to be narrow, as indices do. That is no overflow.
        with suppress(Exception):
            if getattr(function, "__objclass__", None) in _NARROW:
                function = getattr(np.int64, function.__name__)
            wide_kwargs = {name: _wider(value) for name, value in kwargs.items()}
            if _overflows(function(*_wider(args), **wide_kwargs)):
                note(Doubt.OVERFLOW)
    finally:
        State.is_repeating = False


def _wider(value: Any) -> Any:
    """Return a copy with 64 bits for every integer and every integer type."""
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(np.int64 if value.dtype.kind == "i" else value.dtype)
    if type(value) in (list, tuple, range):
        items = [_wider(item) for item in value]
        return tuple(items) if type(value) is tuple else items
    if isinstance(value, type | str | np.dtype) and value in (int, "int", np.dtype(int), *_NARROW):
        return np.int64
    return np.int64(value) if type(value) is int else value


def _is_narrow(value: Any) -> bool:
    return (value.dtype.type if isinstance(value, np.ndarray) else type(value)) in _NARROW


def _overflows(value: Any) -> bool:
    """Whether an array holds a number that does not fit in 32 bits."""
    if value.size == 0 or value.dtype.kind not in "iuf":
        return False
    return bool(value.max() >= _INT32_LIMIT or value.min() < -_INT32_LIMIT)


def as_on_linux(value: Any) -> Any:
    """Return a reply in which arrays of the default integer have 64 bits, as checks expect."""
    if type(value) is np.ndarray:
        return value.astype(np.int64) if _is_narrow(value) else value
    if type(value) in (list, tuple):
        return type(value)(map(as_on_linux, value))
    if type(value) is dict:
        return {key: as_on_linux(item) for key, item in value.items()}
    return value
