"""The process that holds a student's code. It only ever answers requests.

`prepare` imports the assignment's packages before student code arrives. On Linux that happens once,
in the launcher, so it counts against no student's time limit. `serve` then answers the worker.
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
from typing import IO, Any, NamedTuple, NoReturn

from autograder.model.assignment import ANY_PACKAGE, Assignment, Task
from autograder.runner import refusals, seeding
from autograder.runner.import_stubs import apply_import_rules
from autograder.runner.limits import Pauses
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import PytestFiles, Request
from autograder.runner.plain_data import plain
from autograder.runner.processes import take_standard_streams
from autograder.runner.scratch import Scratch, take_modules_from
from autograder.sandbox import codec
from autograder.search.patching import PatchingRuntime

READY = "ready"
"""A sandbox's first message, once its guards are on."""
# The exit statuses with which a sandbox ends itself at a limit.
OVERSLEPT_STATUS = 113
OUT_OF_MEMORY_STATUS = 114
OUT_OF_SPACE_STATUS = 115
# These are imported ahead, to save time and because a sandbox may not open all system libraries.
_COMMONLY_USED = ("copy", "dataclasses", "fractions", "logging", "statistics", "numpy.linalg")
_WITH_SYSTEM_LIBRARIES = ("bz2", "hashlib", "lzma", "zlib", "_sqlite3", "_ssl")
_PRIVATE_MODULE_PREFIXES = ("_", "test", "conftest", "setup")
_SAMPLE_TESTS = b"""
import unittest, unittest.mock, pytest, sample
@pytest.mark.parametrize("n", [1])
def test_function(n, tmp_path, capsys, monkeypatch): assert sample.f() == [n]
class Tests(unittest.TestCase):
    def test_method(self): self.assertEqual(sample.f(), [1])
"""


class SandboxSettings(NamedTuple):
    """What a sandbox knows before any code arrives. It holds no secret."""

    assignment: Assignment
    data_folder: str
    import_path: Mapping[str, Sequence[str]]
    """Each folder to import from, besides the standard library's, and the names allowed there."""


def main() -> None:
    """Run as one unconfined sandbox on macOS or Windows. `PortableSpawner` starts this."""
    reader, writer = take_standard_streams()
    settings, scratch_folder = pickle.loads(Path(sys.argv[-1]).read_bytes())
    assignment = settings.assignment
    prepare(assignment.packages, settings.import_path, runs_tests=bool(assignment.tests))
    errors, real_exit = os.dup(2), os._exit
    os.dup2(1, 2)

    def announce_and_exit(status: int) -> NoReturn:
        """Tell the worker that the process ends by its own choice: see `SocketProcess`."""
        os.write(errors, b"\nexit %d\n" % (status & 255))
        real_exit(status)

    os._exit = announce_and_exit
    serve(reader, writer, settings, scratch_folder)


def prepare(
    packages: Sequence[str], import_path: Mapping[str, Sequence[str]], runs_tests: bool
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
    # Without the freeze, garbage collection would make each fork copy the imported modules' memory.
    gc.freeze()
    gc.enable()


class _ListedFolder:
    """An import finder that lists its folder in advance, since a confined process may not.

    With `names`, it finds only those modules. If a package tries an optional import of any other,
    it gets the usual ModuleNotFoundError, and not a PermissionError.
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
    os.environ.pop("PYTHONPATH", None)
    os.environ.update(refusals.ENVIRONMENT)
    # Search the standard library before the folders of installed packages.
    sys.path.sort(key=lambda folder: folder in import_path)
    for folder in [*sys.path, *sys.modules["autograder"].__path__]:
        if isinstance(finder := pkgutil.get_importer(folder), FileFinder):
            sys.path_importer_cache[folder] = _ListedFolder(finder, import_path.get(folder))

    # A sandbox starts without the site module's additions, such as `exit` and `help`.
    site.setquit()
    site.sethelper()
    if any("matplotlib" in names for names in import_path.values()):
        # matplotlib lists its fonts when first imported, and needs a thread and a folder for that.
        with tempfile.TemporaryDirectory() as folder:
            os.environ["MPLCONFIGDIR"] = folder
            import_if_present(["matplotlib.font_manager", "matplotlib.style"])

    named = [name for name in packages if name not in ("numpy", ANY_PACKAGE)]
    import_if_present([*_COMMONLY_USED, *_WITH_SYSTEM_LIBRARIES])
    for package in named:
        folders = getattr(importlib.import_module(package), "__path__", [])
        for module in pkgutil.iter_modules(folders):
            if not module.name.startswith(_PRIVATE_MODULE_PREFIXES):
                import_if_present([f"{package}.{module.name}"])
    if len(packages) > 1:
        # Packages look up each other's versions, which needs a folder listing. This call caches it.
        from importlib import metadata

        list(metadata.distributions())
        refusals.hide_thread_pools()


def import_if_present(names: Iterable[str]) -> None:
    for name in names:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            importlib.import_module(name)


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
            runtime.perform(Request.for_test(f"test_sample.py::{test}"))
    scratch.remove()
    sys.path[:], sys.meta_path[:] = path, hooks
    take_modules_from(scratch.folder)
    from autograder.runner.pytest_session import start_pytest_ahead

    start_pytest_ahead()


def serve(reader: IO[bytes], writer: IO[bytes], settings: SandboxSettings, folder: str) -> NoReturn:
    """Send `READY`, load the student code that arrives, and then answer requests until the end."""
    # Student code may replace `os._exit`, so we keep the real one.
    real_exit, assignment = os._exit, settings.assignment
    scratch = Scratch(Path(folder), Path(settings.data_folder), assignment.data)
    pauses = Pauses(assignment.limits.asleep_seconds, stop=lambda: real_exit(OVERSLEPT_STATUS))

    def send(value: Any) -> None:
        if scratch.has_overflowed():
            real_exit(OUT_OF_SPACE_STATUS)
        writer.write(codec.encode(value))
        writer.flush()

    def receive() -> Any:
        header = reader.read(codec.HEADER.size)
        if not header:
            real_exit(0)
        return codec.decode(header + reader.read(codec.message_size(header) - len(header)))

    time.sleep = pauses.sleep  # type: ignore[assignment]
    # A forgotten breakpoint() must not cost a mark.
    sys.breakpointhook = lambda *args, **kwargs: None

    runtime = PatchingRuntime()
    try:
        with scratch.in_use():
            send(READY)
            notes = runtime.load(pickle.loads(receive()), send)
            send(plain(notes, str))
            while True:
                for request in map(Request._make, receive()):
                    if request.first:
                        pauses.reset()
                        # Ordinary tests keep each other's files, as they do under pytest.
                        if not request.is_test:
                            scratch.make_room()
                    send(list(runtime.perform(request)))
    except MemoryError:
        real_exit(OUT_OF_MEMORY_STATUS)
    finally:
        real_exit(1)
