"""Says what the instructor's own Python and NumPy can do, which those in WebAssembly may not.

WebAssembly's are pinned, and are usually newer. If code fails there because it uses something that
only the instructor has, staff are asked to look and no marks are taken. This runs in the worker.
"""

import copy
import importlib
import itertools
import pkgutil
import random
import re
import sys
import warnings
import zoneinfo
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from autograder.model.assignment import ANY_PACKAGE

# These modules are compared name by name, so that a misspelling such as `np.zeroes` is still the
# student's mistake. A name that is missing from any other module of Python or NumPy is doubted.
_COMPARED_MODULES = (
    *("numpy", "numpy.fft", "numpy.linalg", "numpy.ma", "numpy.random", "numpy.testing"),
    *("collections", "copy", "csv", "dataclasses", "datetime", "decimal", "fractions", "functools"),
    *("heapq", "itertools", "json", "math", "operator", "os", "posixpath", "random", "re"),
    *("statistics", "string", "sys", "time", "typing"),
)
_NUMPY: Any = np
# Each pattern matches WebAssembly's error for a use that older versions accept. The text that it
# is matched against starts with the name of the function that was called. Each lambda tries that
# use, to see whether the instructor's versions accept it.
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
_MACHINE_DEPENDENT = re.compile(
    r"\b(iinfo|itemsize|nbytes|tobytes|getsizeof|calcsize|longdouble|float128|uint|uintp)\b"
    r"|\b(isinstance|type)\(.*int64|\b(errstate|seterr)\(.*raise|except RuntimeWarning|\bhash\(.*%"
)


def describe(allowed_packages: Collection[str]) -> dict[str, Any]:
    """Return what `differences` needs in order to tell a mistake from a difference."""
    packages = [*sys.stdlib_module_names, "numpy"]
    if ANY_PACKAGE in allowed_packages:
        installed = [folder for folder in sys.path if folder.endswith("-packages")]
        packages += [module.name for module in pkgutil.iter_modules(installed)]
    modules = map(importlib.import_module, _COMPARED_MODULES)
    # NumPy leaves its deprecated names out of `dir`.
    names = {module.__name__: sorted({*dir(module), *vars(module)}) for module in modules}
    return {
        "packages": packages,
        "names": names | {"ndarray": dir(np.ndarray)},
        "errors": [pattern for pattern, use in _DROPPED_USES.items() if _works(use)],
    }


def _works(use: Callable[[], object]) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            use()
        except (AttributeError, KeyError, TypeError, ValueError):
            return False
    return True


def depends_on_the_machine(code: str) -> bool:
    """Whether `code` asks about something that differs in WebAssembly without any error."""
    return bool(_MACHINE_DEPENDENT.search(code))
