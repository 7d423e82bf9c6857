"""Records the features of the instructor's own Python and NumPy, which WebAssembly's may lack.

The versions in WebAssembly are pinned, and are usually newer. Code that fails there because it uses
something that only the instructor's versions have is held, and not marked down.
"""

import copy
import importlib
import itertools
import pkgutil
import random
import re
import sys
import traceback
import warnings
import zoneinfo
from collections.abc import Callable, Collection
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np

from autograder.model.assignment import ANY_PACKAGE

# We list the names in these modules, so that a misspelling such as `np.zeroes` is still the
# student's mistake. A name missing from any other module of Python or NumPy may be our fault.
_COMPARED_MODULES = (
    *("numpy", "numpy.fft", "numpy.linalg", "numpy.ma", "numpy.random", "numpy.testing"),
    *("collections", "copy", "csv", "dataclasses", "datetime", "decimal", "fractions", "functools"),
    *("heapq", "itertools", "json", "math", "operator", "os", "posixpath", "random", "re"),
    *("statistics", "string", "sys", "time", "typing"),
)
_NUMPY: Any = np  # This name hides the outdated uses below from mypy.
# These are usages that older versions accept and WebAssembly's versions refuse. Each key matches
# the error, written as the called function's name and then the message. Each value tries the usage,
# to see whether the instructor's versions accept it.
_DROPPED_USES: dict[str, Callable[[], object]] = {
    r"only 0-dimensional arrays can be converted": lambda: float(np.ones(1)),
    r"setting an array element with a sequence": lambda: np.ones(1).__setitem__(0, np.ones(1)),
    r"must be \(arrays of\) 3-dimensional vectors": lambda: np.cross([1, 0], [0, 1]),
    r"Calling np.sum\(generator\)": lambda: _NUMPY.sum(number for number in [1]),
    r"keyword argument 'newshape'": lambda: _NUMPY.reshape([1], newshape=1),
    r"keyword argument 'interpolation'": lambda: _NUMPY.quantile([1], 1, interpolation="lower"),
    r"binary mode of fromstring": lambda: _NUMPY.fromstring(b"a", "u1"),
    r"truth value of an empty array": lambda: bool(np.ones(0)),
    r"nonzero on 0d arrays": lambda: np.nonzero(np.array(1)),
    r"'numpy.bool' object cannot be interpreted": lambda: [0, 1][_NUMPY.True_],
    r"chararray": lambda: _NUMPY.chararray,
    r"float64'\) to dtype\('int32'\) according to the rule 'safe": lambda: _NUMPY.bincount([1.0]),
    r"data type 'a\d*' not understood": lambda: np.dtype("a1"),
    r"(randint|randrange) 'float' object": lambda: random.Random().randrange(_NUMPY.float64(2)),
    r"cannot pickle 'itertools": lambda: copy.copy(itertools.count()),
    r"No time zone found": lambda: zoneinfo.ZoneInfo("Europe/Paris"),
    r"NotImplemented should not be used in a boolean": lambda: bool(NotImplemented),
}
MACHINE_DEPENDENT = re.compile(
    r"\b(iinfo|itemsize|nbytes|tobytes|getsizeof|calcsize|longdouble|float128|uint|uintp)\b"
    r"|\b(isinstance|type)\(.*int64|\b(errstate|seterr)\(.*raise|except RuntimeWarning|\bhash\(.*%"
)
"""Finds code whose result can differ in WebAssembly with no error, such as `array.nbytes`."""


class NativePython:
    """What the instructor's Python can do. The worker makes one, and each sandbox gets a copy."""

    def __init__(self, allowed_packages: Collection[str]) -> None:
        self._packages = {*sys.stdlib_module_names, "numpy"}
        if ANY_PACKAGE in allowed_packages:
            installed = [folder for folder in sys.path if folder.endswith("-packages")]
            self._packages |= {module.name for module in pkgutil.iter_modules(installed)}
        modules = map(importlib.import_module, _COMPARED_MODULES)
        # NumPy leaves its deprecated names out of `dir`.
        self._names = {module.__name__: [*{*dir(module), *vars(module)}] for module in modules}
        self._names["ndarray"] = dir(np.ndarray)
        self._errors = []
        for pattern, use in _DROPPED_USES.items():
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                use()
                self._errors.append(pattern)

    def might_not_raise(self, error: BaseException, message: str) -> bool:
        """Whether the code that raised `error` in WebAssembly might work in the native Python."""
        # The first frame is the student's, and the second is any library function that it called.
        frames = itertools.islice(traceback.walk_tb(error.__traceback__), 2)
        said = " ".join([*(frame.f_code.co_name for frame, _ in frames), message])
        if any(re.search(pattern, said) for pattern in self._errors):
            return True
        if isinstance(error, ImportError):
            # `from numpy import trapz` sets `name` and `name_from`. `import imp` sets only `name`.
            return self._may_have(error.name or "", getattr(error, "name_from", None))
        if type(error) is AttributeError and isinstance(error.obj, ModuleType):
            return self._may_have(error.obj.__name__, error.name)
        if type(error) is AttributeError and isinstance(error.obj, np.ndarray):
            return self._may_have("ndarray", error.name)
        return False

    def _may_have(self, module: str, name: str | None) -> bool:
        if module in self._names:
            return name in self._names[module]
        return module.partition(".")[0] in self._packages
