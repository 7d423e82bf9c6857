"""Runs under Pyodide: hands the editor's text to the release's own code, as `grade.py` would.

It adds only what a browser lacks: a way to stop a loop without threads, and a fresh start for each
run without a new process.
"""

import contextvars
import importlib.util
import json
import linecache
import marshal
import math
import signal
import sys
import time
import traceback
import zipfile
from collections.abc import Callable
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from autograder.model.assignment import Limits, read_assignment
from autograder.runner import local, watchdog
from autograder.runner.failures import Failure
from autograder.runner.load_plan import LoadPlan
from autograder.runner.loader import Stop
from autograder.search import apart
from autograder.source.statements import STOP
from autograder.student.cli import main

T = TypeVar("T")
# WebAssembly is slower, and its only clock is the wall's. Three of its seconds count as one.
_SLOWNESS = 3
_SHARED_MODULES = ("builtins", "math", "random", "numpy", "numpy.random", "numpy.linalg")


class TickingWatchdog(watchdog.Watchdog):
    """Looks at the clock when the page's tick arrives, which it does as a signal."""

    running: ClassVar["tuple[TickingWatchdog, float] | None"] = None
    hangs_left: ClassVar[float] = math.inf
    """How many more calls may meet a limit, before the rest are stopped unheard."""

    def __init__(self, limits: Limits, last_words: int | None = None) -> None:
        # Last words need a thread too. The page notices a stuck worker by itself.
        super().__init__(limits)

    def _clock(self) -> float:
        return time.perf_counter() / _SLOWNESS

    def _watched(self, work: Callable[[], T], start: float) -> T:
        if not self.hangs_left:
            raise Stop
        TickingWatchdog.running = self, start
        try:
            return work()
        finally:
            TickingWatchdog.running = None
            TickingWatchdog.hangs_left -= self._reason is not None

    def note_excess(self, start: float) -> bool:
        self._reason = self._reason or self._excess(self._cpu_seconds + self._clock() - start)
        return self._reason is not None


def _search_sandbox(plan: LoadPlan, path: Path) -> local.InProcessClient:
    """The search for a slip runs in this process too, as there is no other."""
    return local.InProcessClient(plan, path, TickingWatchdog(apart.roomy(plan.assignment.limits)))


class Page:
    """The release in `folder`, and the code that was last put into it."""

    def __init__(self, folder: str, alive: Callable[[], None], heap_mib: Callable[[], float]):
        self._folder, self._alive = Path(folder), alive
        self._file = self._folder / read_assignment(self._folder).filename
        # The plugin imports these by name, and is itself imported only by the first check.
        vars(watchdog).update(Watchdog=TickingWatchdog, _peak_mib=heap_mib)
        vars(apart).update(SandboxApart=_search_sandbox)
        # A drawing's longer allowance would hold up the whole page.
        vars(local).update(Watchdog=TickingWatchdog, _PLOT_ALLOWANCE=1)
        signal.signal(signal.SIGINT, self._tick)
        self._loaded: tuple[str, contextvars.Context, Any] | None = None
        # Checking the stub imports all that later runs need, while the student is still reading.
        with redirect_stdout(StringIO()):
            contextvars.copy_context().run(self._check)
        modules = (vars(importlib.import_module(name)) for name in _SHARED_MODULES)
        self._pristine = [(names, dict(names)) for names in modules]
        self._recursion_limit = sys.getrecursionlimit()

    def answer(self, request: str) -> str:
        """Do the `task` of a request from the page: check, or else call a function by its name."""
        asked, TickingWatchdog.hangs_left = json.loads(request), math.inf
        try:
            if asked["task"] == "check":
                return json.dumps({"value": self._start_afresh(asked["code"]).run(self._check)})
            value = self._call(asked["code"], asked["task"], asked["arguments"])
            return json.dumps({"value": value}, default=lambda a: a.tolist(), allow_nan=False)
        except local.Unloadable as error:
            return json.dumps({"problem": str(error)})
        except Failure as failure:
            return json.dumps({"problem": failure.detail.problem})
        except Exception:
            return json.dumps({"problem": traceback.format_exc()})
        finally:
            sys.stdout.flush()

    def _check(self) -> bool:
        return main(self._folder, []) == 0

    def _call(self, code: str, function: str, arguments: list[Any]) -> Any:
        if self._loaded is None or self._loaded[0] != code:
            context = self._start_afresh(code)
            self._loaded = code, context, context.run(local.load, self._folder)
        TickingWatchdog.hangs_left = 1
        _, context, student = self._loaded
        module, _, name = function.rpartition(".")
        return context.run(getattr(importlib.import_module(module), name), student, *arguments)

    def _start_afresh(self, code: str) -> contextvars.Context:
        """Undo what earlier code may have left, such as `np.random.seed = 1` or `np.seterr`."""
        self._loaded = None
        for names, pristine in self._pristine:
            names.update(pristine)
        sys.setrecursionlimit(self._recursion_limit)
        for name, module in list(sys.modules.items()):
            if _file_of(module).parent == self._folder:
                del sys.modules[name]
        linecache.clearcache()
        self._file.write_text(code, "utf-8", "replace")
        return contextvars.copy_context()

    def _tick(self, number: int, frame: Any) -> None:
        watching = TickingWatchdog.running
        if not (watching and watching[0].note_excess(watching[1])):
            self._alive()
        elif any(STOP in caller.f_builtins for caller, _ in traceback.walk_stack(frame)):
            raise Stop


def write_bytecode(target: str) -> None:
    """Compile the libraries' modules that have been imported, into a zip. Nothing else goes in."""
    stdlib = next(Path(entry) for entry in sys.path if entry.endswith(".zip"))
    packages = next(Path(entry) for entry in sys.path if entry.endswith("site-packages"))
    with zipfile.ZipFile(target, "w") as archive, zipfile.ZipFile(stdlib) as sources:
        for path in sorted(set(map(_file_of, list(sys.modules.values())))):
            if path.suffix == ".py" and path.is_relative_to(stdlib):
                name = path.relative_to(stdlib).as_posix()
                archive.writestr(f"{name}c", _compile(sources.read(name), path))
            elif path.suffix == ".py" and path.is_relative_to(packages):
                name = importlib.util.cache_from_source(str(path.relative_to(packages)))
                archive.writestr(name, _compile(path.read_bytes(), path))


def _file_of(module: object) -> Path:
    return Path(getattr(module, "__file__", None) or "")


def _compile(source: bytes, path: Path) -> bytes:
    # The flag 1 and a hash of zeros say that the source need not be checked for changes.
    header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
    return header + marshal.dumps(compile(source, path, "exec", dont_inherit=True))
