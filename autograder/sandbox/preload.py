"""Imports an assignment's packages before any student's code arrives, and fits them to a sandbox.

On Linux this happens once, in the launcher, so no student's time limit pays for it.
"""

import importlib
import os
import pkgutil
import site
import sys
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import FileFinder, ModuleSpec
from types import ModuleType

from autograder.model.assignment import ANY_PACKAGE
from autograder.runner.refusals import ENVIRONMENT, hide_thread_pools

_COMMONLY_USED = ("copy", "dataclasses", "fractions", "logging", "statistics", "numpy.linalg")
_WITH_SYSTEM_LIBRARIES = ("bz2", "hashlib", "lzma", "zlib", "_sqlite3", "_ssl")
_PRIVATE_MODULES = ("_", "test", "conftest", "setup")


class _ListedFolder:
    """Finds modules in a folder that a sandbox may not list, from the listing that was made here.

    With `names`, it hides every other module. A package's optional import then fails in the usual
    way, with ModuleNotFoundError.
    """

    def __init__(self, finder: FileFinder, names: Sequence[str] | None) -> None:
        # A finder lists its folder when it is first asked for anything.
        finder.find_spec("autograder")
        self._finder = finder
        self._names = names

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        if self._names is not None and name not in self._names:
            return None
        return self._finder.find_spec(name, target)


def preload(packages: Sequence[str], import_path: Mapping[str, Sequence[str]]) -> None:
    """Import the named `packages`. `import_path` gives the importable names in each folder."""
    os.environ.update(ENVIRONMENT)
    for folder in [*sys.path, *sys.modules["autograder"].__path__]:
        if isinstance(finder := pkgutil.get_importer(folder), FileFinder):
            sys.path_importer_cache[folder] = _ListedFolder(finder, import_path.get(folder))
    # A sandbox starts without the site module's additions, such as `exit` and `help`.
    site.setquit()
    site.sethelper()
    if any("matplotlib" in names for names in import_path.values()):
        _list_fonts()
    named = [name for name in packages if name != ANY_PACKAGE]
    for name in named:
        importlib.import_module(name)
    _import_if_present([*_COMMONLY_USED, *_WITH_SYSTEM_LIBRARIES])
    for name in named:
        if name != "numpy":
            _import_if_present(_public_modules(name))
    if len(packages) > 1:
        _list_distributions()
        hide_thread_pools()


def _public_modules(package: str) -> list[str]:
    modules = pkgutil.iter_modules(getattr(sys.modules[package], "__path__", []))
    return [f"{package}.{m.name}" for m in modules if not m.name.startswith(_PRIVATE_MODULES)]


def _import_if_present(names: Iterable[str]) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in names:
            with suppress(Exception):
                importlib.import_module(name)


def _list_fonts() -> None:
    """matplotlib lists its fonts when first imported, and needs a thread and a folder for that."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MPLCONFIGDIR"] = folder
        _import_if_present(["matplotlib.font_manager", "matplotlib.style"])


def _list_distributions() -> None:
    """Packages look up each other's versions. importlib keeps the listing that this makes."""
    from importlib import metadata

    list(metadata.distributions())
