"""Keeps a real pytest session open in the sandbox, and runs one ordinary test at each request.

To the rest of the kit a test is just a function to call. It returns True for a pass, returns a
tuple of texts for a wrong answer, or raises what the student's code raised. So the explanations
and the search for a faulty line treat it as they treat any other call.
"""

import importlib
import inspect
import io
import os
import sys
from collections import ChainMap
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import astuple
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn

import pytest
from _pytest._io import TerminalWriter
from _pytest.config import ConftestImportFailure, _prepareconfig
from _pytest.runner import runtestprotocol

from autograder.model.assignment import FIXTURES_FILE
from autograder.runner import refusals
from autograder.runner.cells import Notebook
from autograder.runner.diagnosis import PROBES_FILE, observe, read_probes
from autograder.runner.failed_tests import (
    describe_failure,
    find_last_call,
    is_students_error,
    without_addresses,
)
from autograder.runner.failures import Failure
from autograder.runner.faked_passes import Tripwires
from autograder.runner.judging import (
    LIST_TESTS,
    PICTURES,
    Fixtures,
    describe_test,
    quiet_options,
    start_session,
)
from autograder.runner.limits import Pauses, Stop
from autograder.runner.loader import StudentCode, Undefined
from autograder.runner.messages import LoadRequest, SandboxReport
from autograder.runner.programs import programs_of
from autograder.runner.proxy import Sandbox, Session
from autograder.runner.scratch import Scratch, is_loaded_from, take_modules_from
from autograder.runner.seeding import generators_unchanged
from autograder.source.check_files import imported_modules, module_paths, runs_as_written

_CLOCK_MODULES = {"time", "timeit", "datetime"}
_PYTEST_SETTINGS = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS")
_TEMPORARY = ".tmp"

_started_ahead: list[tuple[pytest.Session, Any]] = []
"""The session that `start_pytest_ahead` has started, with its hook for rewriting assertions."""


def start_pytest_ahead() -> None:
    """Start pytest once, before sandboxes are forked, since starting is slower than most tests."""
    _started_ahead.append((_start_pytest(Path.cwd(), ()), sys.meta_path.pop(0)))


def _session_for(folder: Path, paths: Sequence[str], has_conftest: bool) -> pytest.Session:
    """Return a session that is ready to collect the files at these paths in `folder`."""
    # A conftest.py can have hooks that run as pytest starts, so it needs a newly started pytest.
    if not _started_ahead or has_conftest:
        return _start_pytest(folder, paths)
    session, assert_rewriter = _started_ahead.pop()
    sys.meta_path.insert(0, assert_rewriter)
    config: Any = session.config
    session.path = config._rootpath = config.pluginmanager._confcutdir = folder
    config.args, config._tmp_path_factory._given_basetemp = list(paths), folder / _TEMPORARY
    vars(config.invocation_params)["dir"] = folder
    return session


def _start_pytest(folder: Path, paths: Sequence[str]) -> pytest.Session:
    arguments = [*paths, *quiet_options(), "-c", os.devnull, f"--rootdir={folder}"]
    arguments += [f"--confcutdir={folder}", f"--basetemp={folder / _TEMPORARY}"]
    if not paths:
        arguments.append("--noconftest")
    settings = {name: os.environ.pop(name) for name in _PYTEST_SETTINGS & os.environ.keys()}
    try:
        config: Any = _prepareconfig(arguments, [Fixtures()])
    finally:
        os.environ.update(settings)
    config.get_terminal_writer = lambda: TerminalWriter(io.StringIO())
    return start_session(config)


class _ImportByTest(NamedTuple):
    """A name that a test module or class imported, as by `from deck import shuffle as mix`."""

    holder: Any
    alias: str
    module: ModuleType
    name: str
    value: Any


class PytestSession:
    """The instructor's tests, collected in the scratch folder. Also acts as a pytest plugin."""

    def __init__(self, code: StudentCode, request: LoadRequest, runtime: Sandbox) -> None:
        assert Scratch.current and request.tests
        self._code, self._assignment = code, request.assignment
        self._scratch, self._paths = Scratch.current, request.tests.paths
        self._files = request.tests.contents
        self._calls = Session(runtime, self._assignment, request.program.parameters)
        """Serves the `student` fixture to checks that run here, such as those passing a lambda."""
        self._notebook: Notebook | None = None
        self._report = SandboxReport()
        self._crash: BaseException | None = None
        written = code.files()
        self._missing = [path for path in module_paths(self._assignment) if path not in written]
        self._scratch.lay_out(self._assignment, written, self._files, self._paths)
        imports = imported_modules(self._files[path] for path in self._paths)
        self._reads_the_clock = any(name.partition(".")[0] in _CLOCK_MODULES for name in imports)
        if len(self._assignment.packages) > 1:
            refusals.hide_thread_pools()
        texts = [code.text.encode(errors="replace"), *self._files.values()]
        if runs_as_written(self._assignment) and any(b"sqlite" in text for text in texts):
            with suppress(ImportError):
                refusals.open_databases_without_locks()
        self._tripwires = Tripwires(type(self))
        # A student's `statistics.py` has to win over a module that we happen to have imported.
        importable = (".", *self._assignment.python_path)
        for path in map(Path, (*module_paths(self._assignment), *self._assignment.data)):
            if path.suffix == ".py" and path.parent.as_posix() in importable:
                sys.modules.pop(path.stem, None)
        self._collect()

    def _collect(self) -> None:
        self._items: dict[str, pytest.Item] = {}
        self._import_errors: dict[str, BaseException] = {}
        """Why a file of tests could not be collected, by path. Key "" means every file."""
        self._imports: list[_ImportByTest] | None = None
        try:
            with self._placeholders(), self._tripwires.watching(), programs_of(self._code):
                has_conftest = any(Path(path).name == "conftest.py" for path in self._files)
                self._session = _session_for(self._scratch.folder, self._paths, has_conftest)
                plugins = self._session.config.pluginmanager
                plugins.register(self)
                if FIXTURES_FILE in self._assignment.helpers:
                    plugins.register(importlib.import_module("fixtures"), FIXTURES_FILE)
                with suppress(pytest.UsageError):
                    plugins.hook.pytest_collection(session=self._session)
            self._items = {item.nodeid: item for item in self._session.items}
        except (Stop, MemoryError, KeyboardInterrupt):
            raise
        except BaseException as error:
            self._import_errors[""] = _unwrapped(error)
        self._next_item = dict(pairwise(self._items.values()))

    @contextmanager
    def _placeholders(self) -> Iterator[None]:
        """Let tests import a missing file or function, so that only the tests that use it fail."""
        self._scratch.add_files(dict.fromkeys(self._missing, b""))
        loaders = self._scratch.loaders
        self._scratch.loaders = {
            file: partial(self._load_with_placeholders, load) for file, load in loaders.items()
        }
        try:
            yield
        finally:
            self._scratch.loaders = loaders
            # Take away the `__getattr__` that we added, but not one that the student wrote.
            for module, path in self._code.modules:
                if path not in self._missing and type(vars(module).get("__getattr__")) is partial:
                    del vars(module)["__getattr__"]
            for path in self._missing:
                if not self._code.has_stand_ins(path):
                    (self._scratch.folder / path).unlink(missing_ok=True)

    def _load_with_placeholders(self, load: Callable[[Any], None], module: ModuleType) -> None:
        # Random parameters are part of a test's id, so the student's code must not affect them.
        is_random = any(b"parametrize" in t and b"random" in t for t in self._files.values())
        with generators_unchanged() if is_random else nullcontext():
            load(module)
        if path := dict(self._code.modules).get(module):
            vars(module).setdefault("__getattr__", partial(self._placeholder, path))

    def _placeholder(self, path: str, name: str) -> "_Placeholder":
        """Act as a student module's `__getattr__`, which Python calls for each missing name."""
        caller = sys._getframe(1)
        is_from_a_test = caller.f_code.co_filename.startswith(str(self._scratch.folder))
        if name.startswith(("__", "_pytest", "pytest")) or not is_from_a_test:
            raise AttributeError(name)
        if path in self._missing:
            return _Placeholder(Undefined(f"{path} was not handed in"))
        file = path if self._assignment.files else "Your file"
        return _Placeholder(Undefined.missing(name, file))

    def pytest_exception_interact(self, node: Any, call: pytest.CallInfo[Any]) -> None:
        """Note why a file of tests could not be collected."""
        if isinstance(node, pytest.Collector) and call.excinfo:
            error = call.excinfo.value
            if isinstance(error, Stop | MemoryError):
                raise error
            path = node.nodeid.partition("::")[0] if node.path.is_file() else ""
            self._import_errors[path] = _unwrapped(error)

    @pytest.fixture(scope="session")
    def notebook(self) -> Notebook:
        """The fixture through which an imported notebook's tests run the student's cells."""
        self._notebook = Notebook(self._code)
        return self._notebook

    def student_module(self) -> ModuleType:
        path = module_paths(self._assignment)[0]
        loaded = [module for module, each in self._code.modules if each == path]
        name = path.removesuffix(".py").replace("/", ".")
        return loaded[0] if loaded else importlib.import_module(name)

    def function_for(self, target: str) -> Callable[..., Any]:
        """Return the function that a request for this target calls."""
        self._report, self._crash, self._scratch.refusals = SandboxReport(), None, []
        path, _, name = target.partition("::")
        if target == LIST_TESTS:
            return self._listing
        if target == PICTURES:
            notebook = self._notebook or Notebook(self._code)
            return partial(notebook.pictures, importlib.import_module("test_cells").CELLS)
        if path == PROBES_FILE:
            probes = ChainMap(*read_probes(self._scratch.folder).values())
            return partial(observe, probes[name], self._calls)
        return partial(self._test_result, target)

    def _listing(self) -> tuple[list[Any], dict[str, str]]:
        """Return the tests that were collected, and why any file could not be, by its path."""
        problems = {
            path: describe_failure(error, self._code.filename, self._scratch)
            for path, error in self._import_errors.items()
        }
        return [describe_test(item) for item in self._items.values()], problems

    def note_crash(self, error: BaseException) -> None:
        """Keep the original error of a call through `student`, which reports only a `Failure`."""
        self._crash = error

    def report(self) -> SandboxReport:
        """Return what goes back with a test's result, such as its score and any tampering."""
        return self._report._replace(
            tampering=sorted(self._scratch.tampering),
            notes=self._code.notes,
            refused_lines=self._code.refused_lines,
        )

    def _test_result(self, test_id: str, find_call: bool = False) -> Any:
        """Run a test, as this module's docstring says. With `find_call`, run `find_last_call`."""
        if find_call:
            called = find_last_call(partial(self._run, test_id), self._code.filename)
            return [without_addresses(text, self._scratch) for text in called]
        error = self._run(test_id)
        if error is None:
            return True
        refused = refusals.refusal_behind(error) or refusals.refusal_caught_by_student()
        self._report = self._report._replace(refused=without_addresses(refused, self._scratch))
        if isinstance(error, Failure):
            if error.function and self._crash:
                raise self._crash
            detail, tables = error.detail, [astuple(table) for table in error.detail.tables]
            return detail.problem, detail.called, detail.returned, detail.expected, tables
        # The test asked for `deck.shuffle`, and the student's module has no such name.
        if type(error) is AttributeError and any(error.obj is m for m, _ in self._code.modules):
            raise Undefined.missing(str(error.name))
        if is_students_error(error, self._code.filename, self._scratch):
            raise error
        return (describe_failure(error, self._code.filename, self._scratch),)

    def _run(self, test_id: str) -> BaseException | None:
        """Run a test through pytest's own hooks, and return the first thing that went wrong."""
        if (item := self._items.get(test_id)) is None:
            errors, path = self._import_errors, test_id.partition("::")[0]
            absent = AssertionError("pytest did not find this test when it loaded your code.")
            return errors.get(path) or errors.get("") or absent
        test = getattr(item, "function", None)
        test = getattr(test, "__func__", test)
        if placeholder := self._placeholder_used_by(test):
            return placeholder
        # Gradescope's `set_score` and a notebook's tests leave their score on the test function.
        if hasattr(test, "__score__"):
            test.__score__ = None  # type: ignore[union-attr]
        self._errors: list[BaseException] = []
        _Placeholder.used = self._errors
        # Nobody reads pytest's traceback of a failure, and writing it takes longer than most tests.
        vars(item).update(repr_failure=_no_traceback, _repr_failure_py=_no_traceback)
        Pauses.are_timed = self._reads_the_clock
        try:
            with programs_of(self._code) as crashes, self._tripwires.watching():
                # Tests may run in any order, so tear down any fixtures left by another class.
                with suppress(Exception):
                    self._session._setupstate.teardown_exact(item)
                item.ihook.pytest_runtest_protocol(item=item, nextitem=self._next_item.get(item))
        except pytest.exit.Exception as leaving:
            self._errors.append(leaving)
        finally:
            Pauses.are_timed = False
        for error in self._errors:
            if isinstance(error, Stop):
                raise error
        if not self._code.is_traced:
            self._tripwires.check_classes()
        score, points = getattr(test, "__score__", None), getattr(test, "__weight__", 0)
        with suppress(TypeError, ValueError, ZeroDivisionError):
            self._report = SandboxReport(score=float(score) / points)  # type: ignore[arg-type]
        # If a program crashed, that is the cause of whatever the test found wrong in its output.
        if crashes and self._errors:
            return crashes[0]
        return self._errors[0] if self._errors else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """Run a test, inside `self._calls.check()` if it may use the kit's `student` fixture."""
        fixture = getattr(item, "_fixtureinfo", None)
        definitions = fixture.name2fixturedefs.get("student", ()) if fixture else ()
        # With two definitions, the instructor's own `student` fixture has overridden the kit's.
        if len(definitions) == 1 or not runs_as_written(self._assignment):
            with self._calls.check():
                runtestprotocol(item, log=False, nextitem=nextitem)
                if self._calls.final_failure:
                    self._errors.insert(0, self._calls.final_failure)
        else:
            runtestprotocol(item, log=False, nextitem=nextitem)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not report.passed or call.excinfo:
            failed = AssertionError(str(report.longrepr))
            self._errors.append(call.excinfo.value if call.excinfo else failed)
        return report

    def _placeholder_used_by(self, test: Any) -> BaseException | None:
        """Return the error for a test that mentions a missing name, even in `callable(shuffle)`."""
        test = inspect.unwrap(test) if test else None
        if not isinstance(test, FunctionType):
            return None
        missing = {id(module): path for module, path in self._code.modules if path in self._missing}
        for value in map(test.__globals__.get, _names_in(test.__code__)):
            if type(value) is _Placeholder:
                return value.error
            if id(value) in missing and not self._code.has_stand_ins(missing[id(value)]):
                return Undefined(f"{missing[id(value)]} was not handed in")
        return None

    def reload(self) -> None:
        """Run the student's files again, after an edit, and point the tests at what they define."""
        if self._import_errors:
            take_modules_from(self._scratch.folder)
            self._code.modules.clear()
            self._collect()
            return
        with suppress(Exception):
            self._session._setupstate.teardown_exact(None)
        if self._imports is None:
            self._imports = list(self._imported_by_tests())
        for module, path in list(self._code.modules):
            for name, value in list(vars(module).items()):
                if not (name.startswith("__") or isinstance(value, ModuleType)):
                    del vars(module)[name]
            self._code.execute(module, path)
        for holder, alias, module, name, original in self._imports:
            edited = vars(module).get(name, original)
            setattr(holder, alias, edited)
            # A parametrized test may still hold the old function, so give that the new code too.
            with suppress(AttributeError, TypeError, ValueError):
                original.__code__ = edited.__code__

    def _imported_by_tests(self) -> Iterator[_ImportByTest]:
        """Yield each name that a test module or class has imported from the student's modules."""
        theirs = [module for module, _ in self._code.modules]
        modules = [m for m in sys.modules.values() if is_loaded_from(m, self._scratch.folder)]
        classes = set(filter(None, (getattr(item, "cls", None) for item in self._items.values())))
        for holder in [*(module for module in modules if module not in theirs), *classes]:
            for alias, value in list(vars(holder).items()):
                for module in theirs:
                    for name, defined in vars(module).items():
                        is_same = defined is value and (callable(value) or name == alias)
                        if is_same and not name.startswith("__"):
                            yield _ImportByTest(holder, alias, module, name, value)


class _Placeholder:
    """What a test imports in place of something that the student has not written."""

    used: list[BaseException] = []  # noqa: RUF012
    """The running test's errors. Each use adds one, which `pytest.raises` cannot then hide."""

    def __init__(self, error: Undefined) -> None:
        self.error = error

    def _fail(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.used.append(self.error)
        raise self.error

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith(("_", "pytest")):
            raise AttributeError(name)
        self._fail()

    __call__ = __getitem__ = __iter__ = _fail


def _unwrapped(error: BaseException) -> BaseException:
    """Return the original error behind pytest's report that a file did not load."""
    is_wrapper = isinstance(error, pytest.Collector.CollectError | ConftestImportFailure)
    return error.__cause__ if is_wrapper and error.__cause__ else error


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _no_traceback(*args: Any, **kwargs: Any) -> str:
    return ""
