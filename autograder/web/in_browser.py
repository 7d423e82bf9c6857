"""Runs under Pyodide: hands the editor's text to the release's own code, as `grade.py` would.

It adds only what a browser lacks: a way to stop a loop without threads, and a fresh start for each
run without a new process.
"""

import ast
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
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from autograder.model.assignment import read_assignment
from autograder.model.code import Source, joined_files
from autograder.reports.rendering import render
from autograder.runner import limits, local
from autograder.runner.failures import Failure
from autograder.runner.import_stubs import apply_import_rules
from autograder.runner.limits import Stop, Watchdog
from autograder.runner.load_plan import LoadPlan
from autograder.runner.scratch import Scratch
from autograder.search.patching import PatchingRuntime
from autograder.search.trials import limits_for_a_batch
from autograder.source.notebook import Role, join_cells, read_cells
from autograder.source.statements import STOP
from autograder.student import cli
from autograder.student.advice import Finding, quoted_line
from autograder.student.home import FrontEnd
from autograder.student.report import Report, Terminal
from autograder.student.work import Unreadable, read_work

# WebAssembly is slower, and cannot measure CPU time. Three seconds on the clock count as one.
_SLOWDOWN = 3
_ADVICE: dict[type[BaseException], str] = {
    EOFError: "Your program asked for more input. Type it in the box above, and run it again.",
    ModuleNotFoundError: "This page has NumPy and Python's standard library, and no other package.",
}
# Student code can overwrite names in these modules, so the names are restored before each run.
_SHARED_MODULES = ("builtins", "math", "random", "numpy", "numpy.random", "numpy.linalg")


class _SignalWatcher:
    """Checks the limits at each signal from `python.js`, since a browser has no thread for that.

    It replaces the parts of `Watchdog` that need a thread, a CPU clock or the process's size.
    """

    def __init__(self, alive: Callable[[], None], heap_mib: Callable[[], float]) -> None:
        self.hangs_left = math.inf
        """How many more calls may run into a limit. After that, each call is stopped at once."""
        self._alive = alive
        self._running: tuple[Watchdog, float] | None = None
        """The watchdog whose call is running, and the time at which that call started."""
        watchdog_class: Any = Watchdog
        watchdog_class._clock = staticmethod(lambda: time.perf_counter() / _SLOWDOWN)
        watchdog_class._watched = lambda *arguments: self._watched(*arguments)
        vars(limits)["_peak_mib"] = heap_mib
        signal.signal(signal.SIGINT, self._on_signal)

    def _watched(self, watchdog: Watchdog, work: Callable[[], Any], start: float) -> Any:
        if not self.hangs_left:
            raise Stop
        self._running = watchdog, start
        try:
            return work()
        finally:
            self._running = None
            if watchdog._reason:
                self.hangs_left -= 1

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        """Stop a call that is past a limit. Otherwise tell the page that Python is not stuck."""
        if self._running:
            watchdog, start = self._running
            seconds = watchdog._cpu_seconds + watchdog._clock() - start
            watchdog._reason = watchdog._reason or watchdog._excess(seconds)
            if watchdog._reason:
                if any(_may_be_stopped(caller) for caller, _ in traceback.walk_stack(frame)):
                    raise Stop
                return
        self._alive()


def _search_sandbox(plan: LoadPlan, path: Path) -> local.InProcessClient:
    """Return a client in which the search tries edits. It runs in the page's only process."""
    watchdog = Watchdog(limits_for_a_batch(plan.assignment.limits))
    return local.InProcessClient(plan, path, watchdog, PatchingRuntime)


class Page:
    """Answers the page's requests, with the release in `folder`.

    The three functions are JavaScript's. `alive` tells the page that Python is not stuck,
    `heap_mib` returns the memory in use, and `send_report` shows a report, given as JSON.
    """

    def __init__(
        self,
        folder: str,
        alive: Callable[[], None],
        heap_mib: Callable[[], float],
        send_report: Callable[[str], None],
    ) -> None:
        self._folder = Path(folder)
        self._assignment = read_assignment(self._folder)
        self._files: dict[str, str] = {}
        self._watcher = _SignalWatcher(alive, heap_mib)
        # At home, code that draws plots gets extra time. Here that would block the whole page.
        vars(local).update(_PLOT_ALLOWANCE=1)
        self._loaded: tuple[contextvars.Context, Any] | None = None
        """The student's code as the playground last loaded it, and the context that it ran in."""
        # Checking the stub imports all that later runs need, while the student is still reading.
        self._send_report: Callable[[str], None] = lambda report: None
        with redirect_stdout(StringIO()):
            contextvars.copy_context().run(self._check)
        self._send_report = send_report
        # `apply_import_rules` changes the builtins, so call it before their values are saved.
        apply_import_rules()
        modules = (vars(importlib.import_module(name)) for name in _SHARED_MODULES)
        self._original_names = [(names, dict(names)) for names in modules]
        self._recursion_limit = sys.getrecursionlimit()

    def answer(self, request: str) -> str:
        """Answer in JSON. The `task` is "check", "run", or a function such as "picture.picture"."""
        asked = json.loads(request)
        task, files = asked["task"], asked["files"]
        self._watcher.hangs_left = math.inf
        try:
            if task == "check":
                value: object = self._start_afresh(files).run(self._check)
            elif task == "run":
                value = self._start_afresh(files).run(self._run_file, asked["file"], asked["input"])
            else:
                value = self._call(files, task, asked["arguments"])
            return json.dumps({"value": value}, default=lambda a: a.tolist(), allow_nan=False)
        except (local.Unloadable, Unreadable, Failure) as error:
            return json.dumps({"problem": str(error)})
        except Exception:
            return json.dumps({"problem": traceback.format_exc()})
        finally:
            sys.stdout.flush()

    def _check(self) -> bool:
        """Run the visible checks, send each report to the page, and return whether all pass."""

        def show(report: Report) -> None:
            html = render("web_report.html", report=report)
            text = Terminal(plain=True).next_part(report)
            message = {"html": html, "text": text, "starts": self._first_lines()}
            self._send_report(json.dumps(message))

        return cli.check(self._folder, FrontEnd(show, _search_sandbox)) == 0

    def _first_lines(self) -> list[tuple[str, int]]:
        """Return each file's name, and the line at which it starts when all files are joined."""
        return [(start.path, start.first_line) for start in joined_files(self._files)[1]]

    def _path(self, name: str) -> Path:
        """Return the path at which to save an editor file. A notebook is edited as NAME.py."""
        is_notebook = self._assignment.notebook and name == self._assignment.filename
        return self._folder / (self._assignment.notebook if is_notebook else name)

    def _run_file(self, name: str, typed: str) -> dict[str, object] | None:
        """Run one file as `python name` would. Return a report on its first error, if any."""
        try:
            source = read_work(self._assignment, self._folder)
        except Unreadable as error:
            return self._error_report(error.finding)
        path, errors = self._path(name), []
        with self._as_main(path, typed) as main:
            for code in self._code_to_run(name, source):
                try:
                    _execute(code, path, vars(main))
                except SystemExit as error:
                    if isinstance(error.code, str):
                        print(error.code)
                except BaseException as error:
                    errors.append(self._print_error(error, source))
        return self._error_report(errors[0]) if errors else None

    def _code_to_run(self, name: str, source: Source) -> Iterator[str]:
        """Yield a file's code, or each cell of a notebook except its tests.

        Blank lines go before a cell, so that its errors have the line numbers of the whole text.
        """
        text = self._files[name]
        if self._path(name).suffix != ".ipynb":
            yield text if self._assignment.files else source.code
            return
        cells = read_cells(text)
        tests = {cell.number for cell in cells if cell.role is Role.TEST}
        joined = join_cells(cells, imported=False, script=text)
        for start, piece in zip(joined.starts, joined.pieces, strict=True):
            if start.number not in tests:
                yield "\n" * (start.first_line - 1) + piece

    @contextmanager
    def _as_main(self, path: Path, typed: str) -> Iterator[ModuleType]:
        """Set Python up as if `path` were the program that it runs, with `typed` as its input."""
        main = ModuleType("__main__")
        main.__file__ = str(path)
        before = sys.modules["__main__"], sys.argv, sys.path, sys.stdin
        folders = [path.parent, *(self._folder / name for name in self._assignment.python_path)]
        sys.modules["__main__"], sys.argv = main, [path.name]
        sys.path, sys.stdin = [*map(str, folders), *sys.path], _EchoedInput(typed)
        try:
            with chdir(self._folder), redirect_stdout(sys.stdout), redirect_stderr(sys.stdout):
                yield main
        finally:
            sys.modules["__main__"], sys.argv, sys.path, sys.stdin = before

    def _print_error(self, error: BaseException, source: Source) -> Finding:
        """Print the student's part of the traceback, and return the error with its line."""
        first_lines = {str(self._path(name)): first for name, first in self._first_lines()}
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [frame for frame in trace.stack if frame.filename in first_lines]
        places = [(frame.filename, frame.lineno) for frame in trace.stack]
        if isinstance(error, SyntaxError) and error.filename in first_lines:
            places.append((error.filename, error.lineno))
        lines = [first_lines[filename] + (number or 1) - 1 for filename, number in places]
        line = quoted_line(lines[-1] if lines else None, source.text, source.cells)
        said = list(trace.format_exception_only())[-1].strip()
        if line and self._assignment.notebook:
            print(f"{said} ({line.place})")  # A traceback would not count lines cell by cell.
        else:
            print("".join(trace.format(chain=False)).replace(f"{self._folder}/", ""), end="")
        return Finding(said, line, _ADVICE.get(type(error), ""))

    def _error_report(self, finding: Finding) -> dict[str, object]:
        html = render("web_report.html", report=Report("", finding), heading="The run stopped")
        return {"html": html, "starts": self._first_lines()}

    def _call(self, files: dict[str, str], function: str, arguments: list[Any]) -> Any:
        """Call a playground or picture function, passing the student's module as first argument."""
        if self._loaded is None or self._files != files:
            context = self._start_afresh(files)
            source = read_work(self._assignment, self._folder)
            self._loaded = context, context.run(local.load, self._folder, source)
        self._watcher.hangs_left = 1
        context, student = self._loaded
        module, _, name = function.rpartition(".")
        return context.run(getattr(importlib.import_module(module), name), student, *arguments)

    def _start_afresh(self, files: dict[str, str]) -> contextvars.Context:
        """Undo what earlier code may have left, such as `np.random.seed = 1` or `np.seterr`."""
        self._loaded, self._files = None, files
        for names, originals in self._original_names:
            names.update(originals)
        sys.setrecursionlimit(self._recursion_limit)
        for name, module in list(sys.modules.items()):
            if _file_of(module).is_relative_to(self._folder) and not name.startswith("autograder"):
                del sys.modules[name]
        linecache.clearcache()
        for name, text in files.items():
            self._path(name).write_text(text, "utf-8", "replace")
        return contextvars.copy_context()


def _execute(code: str, path: Path, names: dict[str, Any]) -> None:
    """Run the code. A notebook's cell also shows the value of its last line, as in Jupyter."""
    tree = ast.parse(code, path)
    shows_value = path.suffix == ".ipynb" and tree.body and isinstance(tree.body[-1], ast.Expr)
    last = [tree.body.pop()] if shows_value else []
    exec(compile(tree, path, "exec", dont_inherit=True), names)
    if last:
        exec(compile(ast.Interactive(last), path, "single", dont_inherit=True), names)


def _may_be_stopped(frame: FrameType) -> bool:
    """Whether the frame is the student's or a test's. The kit's own code is never interrupted."""
    if STOP in frame.f_globals:
        return True
    scratch = Scratch.current
    return scratch is not None and frame.f_code.co_filename.startswith(str(scratch.folder))


class _EchoedInput(StringIO):
    """Standard input that shows each line as it is read, as a terminal would."""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(size)
        print(line.removesuffix("\n"))
        return line


def write_bytecode(target: str) -> None:
    """Zip the bytecode of each library module that has been imported, but none of the release's."""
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
    # In a .pyc file's header, the flag 1 says that the source need not be checked for changes.
    header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
    return header + marshal.dumps(compile(source, path, "exec", dont_inherit=True))
