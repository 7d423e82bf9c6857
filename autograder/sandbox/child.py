"""The process that holds a student's code. It only ever answers requests.

`prepare` imports the assignment's packages before any such code arrives. On Linux that happens
once, in the launcher, so no student's time limit pays for it. `serve` then answers the worker.
"""

import gc
import importlib
import os
import pickle
import pkgutil
import site
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import FileFinder, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import IO, Any, NoReturn

from autograder.model.assignment import ANY_PACKAGE, Assignment, Task
from autograder.runner import refusals, seeding
from autograder.runner.import_stubs import apply_import_rules
from autograder.runner.limits import Pauses
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import PytestFiles, Request
from autograder.runner.plain_data import plain
from autograder.runner.scratch import Scratch, take_modules_from
from autograder.sandbox import codec
from autograder.sandbox.settings import SandboxSettings
from autograder.search.patching import PatchingRuntime

READY = "ready"
OVERSLEPT_STATUS = 113
OUT_OF_MEMORY_STATUS = 114
OUT_OF_SPACE_STATUS = 115
_COMMONLY_USED = ("copy", "dataclasses", "fractions", "logging", "statistics", "numpy.linalg")
_WITH_SYSTEM_LIBRARIES = ("bz2", "hashlib", "lzma", "zlib", "_sqlite3", "_ssl")
_PRIVATE_MODULES = ("_", "test", "conftest", "setup")
_SAMPLE_TESTS = b"""
import unittest, unittest.mock, pytest, sample
@pytest.mark.parametrize("n", [1])
def test_function(n, tmp_path, capsys, monkeypatch): assert sample.f() == [n]
class Tests(unittest.TestCase):
    def test_method(self): self.assertEqual(sample.f(), [1])
"""


def prepare(
    packages: Sequence[str], import_path: Mapping[str, Sequence[str]], runs_tests: bool = False
) -> None:
    """Do once, before any student's code arrives, all that every sandbox would have to do."""
    _preload(packages, import_path)
    importlib.import_module("autograder.explain.replay")
    refusals.system_paths()
    refusals.install()
    apply_import_rules()
    seeding.seed_the_unseeded()
    if runs_tests:
        _warm_up_pytest()
    # The collector was off for the imports. It must not touch, and so copy, them in each sandbox.
    gc.freeze()
    gc.enable()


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


def _preload(packages: Sequence[str], import_path: Mapping[str, Sequence[str]]) -> None:
    """Import the named `packages`. `import_path` gives the importable names in each folder."""
    os.environ.update(refusals.ENVIRONMENT)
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
        refusals.hide_thread_pools()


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


def _warm_up_pytest() -> None:
    """Run two tests of our own, so that pytest imports and compiles all the parts that it needs."""
    assignment = Assignment("sample", "Sample", (Task("f", 1),), tests=("test_sample.py",))
    plan = LoadPlan.of(assignment, "def f(): return [2]", "<sample>")
    plan.tests = PytestFiles({"test_sample.py": _SAMPLE_TESTS}, assignment.tests)
    path, hooks, runtime = list(sys.path), list(sys.meta_path), PatchingRuntime()
    scratch = Scratch.create(Path(tempfile.gettempdir()), ())
    with scratch.in_use():
        runtime.load(plan.request(), lambda position: None)
        for test in ("test_function[1]", "Tests::test_method"):
            runtime.perform(Request("call", f"test_sample.py::{test}", [], [], first=True))
    scratch.remove()
    sys.path[:], sys.meta_path[:] = path, hooks
    take_modules_from(scratch.folder)
    from autograder.runner.pytest_session import start_pytest_ahead

    start_pytest_ahead()


def serve(reader: IO[bytes], writer: IO[bytes], settings: SandboxSettings, folder: str) -> NoReturn:
    """Say that the guards are on, load the code that arrives, and answer calls to it."""
    decoder, leave, scratch = codec.Decoder(), os._exit, settings.scratch(folder)
    pauses = Pauses(settings.asleep_seconds, stop=lambda: leave(OVERSLEPT_STATUS))

    def send(value: Any) -> None:
        if scratch.has_overflowed():
            leave(OUT_OF_SPACE_STATUS)
        writer.write(codec.encode(value))
        writer.flush()

    def receive() -> Any:
        if not (start := reader.read(codec.HEADER.size)):
            leave(0)
        return decoder.decode(start + reader.read(codec.message_size(start) - len(start)))

    time.sleep = pauses.sleep  # type: ignore[assignment]
    # Nobody is there to debug, and at home a forgotten breakpoint() costs nothing.
    sys.breakpointhook = lambda *args, **kwargs: None

    runtime = PatchingRuntime()
    try:
        with scratch.in_use():
            send(READY)
            send(plain(runtime.load(pickle.loads(receive()), send), str))
            while True:
                for request in map(Request._make, receive()):
                    if request.first:
                        pauses.reset()
                        # Tests share their files, as they do under pytest.
                        if not request.is_test:
                            scratch.make_room()
                    send(list(runtime.perform(request)))
    except MemoryError:
        leave(OUT_OF_MEMORY_STATUS)
    finally:
        leave(1)
