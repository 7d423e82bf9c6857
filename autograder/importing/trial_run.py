"""Runs an instructor's tests under plain pytest, on a copy, and records what each of them does.

Real suites build their tests in loops, load the answer by name and open files by pattern. So the
list of tests, their weights and what they use are observed, and not guessed from the text.
"""

import gc
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Generator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from autograder.files import write_tree
from autograder.importing.project import Project
from autograder.model.errors import KitError
from autograder.runner.processes import python_command, take_standard_streams
from autograder.runner.seeding import seed_generators

_MOST_MINUTES = 15
_LINES_OF_ERROR = 30


@dataclass
class CollectedTest:
    """One test that pytest collected. Each case of a parametrized test is one."""

    id: str
    weight: float | None
    """The number given to gradescope_utils' `@weight` or `@partial_credit`."""
    is_hidden: bool
    why_left_out: str = ""
    """Why the test does not count, such as "skipped". It is empty for a test that counts."""
    cpu_seconds: float = 0
    calls: list[tuple[str, str]] = field(default_factory=list)
    """Each (caller, callee) among the answer's functions and classes. Caller "" means the test."""

    @property
    def path(self) -> str:
        return self.id.partition("::")[0]


@dataclass
class TrialRun:
    """What pytest did with a project."""

    tests: list[CollectedTest] = field(default_factory=list)
    read: set[str] = field(default_factory=set)
    """The project's files that were read or imported."""
    overwritten: set[str] = field(default_factory=set)
    """The files that were written before anything read them. They are results, not data."""
    called_from_outside: set[str] = field(default_factory=set)
    """The answer's functions and methods that other code called, such as `fit`."""
    is_loaded: bool = True
    """Whether pytest could load all the tests."""

    @property
    def hidden_ids(self) -> list[str]:
        return [test.id for test in self.tests if test.is_hidden]

    @property
    def visible_ids(self) -> list[str]:
        return [test.id for test in self.tests if not test.is_hidden]


def trial_run(project: Project, which_tests: str = "your tests") -> TrialRun:
    """Run the project's tests in another process. Raises KitError if they cannot be loaded."""
    if not project.tests:
        return TrialRun()
    # A test that starts `python3` must get the Python that has the packages.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "MPLBACKEND": "Agg", "PATH": search_path, "PYTEST_ADDOPTS": ""}
    with tempfile.TemporaryDirectory() as folder:
        for path, file in project.files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, Path(folder, path))
        code = project.contents([*project.answers, *project.tests, *project.edited])
        write_tree(Path(folder), {**code, "pytest.ini": b""})
        try:
            ended = subprocess.run(
                python_command(__name__),
                input=pickle.dumps(project),
                capture_output=True,
                cwd=folder,
                env=environment,
                timeout=_MOST_MINUTES * 60,
            )
        except subprocess.TimeoutExpired:
            cause = f"Your tests took more than {_MOST_MINUTES} minutes under pytest"
            raise KitError(f"{cause}. Leave out the slow files with --leave-out.") from None
    if not ended.stdout:
        raise KitError("Your tests ended pytest's process. Make them run under `python -m pytest`.")
    # Unpickling is safe here: only the instructor's own code ran in that process.
    run: TrialRun = pickle.loads(ended.stdout)
    if not run.is_loaded:
        said = ended.stderr.decode(errors="replace").strip().splitlines()[-_LINES_OF_ERROR:]
        remedy = "Mend that, install what is missing, or name the file with --leave-out."
        raise KitError("\n  ".join([f"pytest cannot load {which_tests}:", *said]) + f"\n{remedy}")
    return run


def main() -> None:
    """Run pytest for `trial_run`. This process's working folder is the copy of the project."""
    gc.enable()
    request, reply = take_standard_streams()
    project: Project = pickle.load(request)
    folder = Path.cwd()
    sys.stdout = sys.stderr
    sys.dont_write_bytecode = True
    sys.path[:0] = [str(folder / path) for path in ("", *project.python_path)]
    observer = _Observer(folder, project.answers)
    sys.addaudithook(observer.audit)
    options = ["-pno:cacheprovider", "--disable-plugin-autoload", "--tb=short", "-qq", "-rN"]
    # Random parameters are part of a test's id, which has to be the same in every run.
    seed_generators()
    status = pytest.main([*project.tests, *options, f"--rootdir={folder}"], [observer])
    if status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR):
        observer.run.is_loaded = False
    reply.write(pickle.dumps(observer.run))
    reply.flush()
    sys.stderr.flush()
    # A thread that a test left running must not keep the command waiting.
    os._exit(0)


class _Observer:
    """The pytest plugin that fills in a `TrialRun`."""

    def __init__(self, folder: Path, answers: Collection[str]) -> None:
        self.run = TrialRun()
        self._prefix = f"{folder}{os.sep}"
        self._answers = {str(folder / path) for path in answers}
        self._tests: dict[str, CollectedTest] = {}
        self._calls: dict[tuple[str, str], None] = {}
        """The running test's calls. The dictionary serves as a set that keeps their order."""

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Python calls this whenever a file is opened or a program started, among other events."""
        if event == "open" and not isinstance(arguments[0], int):
            self._note_file(arguments[0], is_overwritten=bool(arguments[2] & os.O_TRUNC))
        elif event == "sqlite3.connect":
            self._note_file(arguments[0])
        elif event in ("subprocess.Popen", "os.system"):
            # We cannot watch another program, so assume that it reads each file in its command.
            command = arguments[0] if event == "os.system" else arguments[1]
            for argument in map(os.fsdecode, command if isinstance(command, list) else [command]):
                # The file after a `>` is the program's output, which would give the answer away.
                for target in re.findall(r"> *(\S+)", argument):
                    self._note_file(target, is_overwritten=True)
                for word in (argument, *argument.split()):
                    self._note_file(word)

    def _note_file(self, file: Any, is_overwritten: bool = False) -> None:
        absolute = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
        path = absolute.removeprefix(self._prefix).replace(os.sep, "/")
        is_new = path not in self.run.read and path not in self.run.overwritten
        if is_new and absolute.startswith(self._prefix):
            paths = self.run.overwritten if is_overwritten else self.run.read
            paths.add(path)

    def _note_call(self, frame: FrameType, event: str, argument: object) -> None:
        if callee := self._top_level_name(frame):
            caller = self._top_level_name(frame.f_back)
            self._calls[caller, callee] = None
            if not caller:
                self.run.called_from_outside.add(frame.f_code.co_name)

    def _top_level_name(self, frame: FrameType | None) -> str:
        """Name the answer's function or class in which a frame runs, or "" for any other code."""
        if frame is None or frame.f_code.co_filename not in self._answers:
            return ""
        return frame.f_code.co_qualname.partition(".")[0]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.run.is_loaded = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        test, start = self._tests[item.nodeid], time.process_time()
        self._calls = {}
        sys.settrace(self._note_call)
        try:
            return (yield)
        finally:
            sys.settrace(None)
            test.calls, test.cpu_seconds = list(self._calls), time.process_time() - start

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            function = getattr(item, "obj", None)
            weight = getattr(function, "__weight__", None)
            test = CollectedTest(item.nodeid, weight, is_hidden=_is_hidden(item))
            if hasattr(function, "__leaderboard_column__"):
                test.why_left_out = "only for a leaderboard"
            self._tests[test.id] = test
        self.run.tests = list(self._tests.values())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "wasxfail"):
            self._tests[report.nodeid].why_left_out = "expected to fail"
        elif report.skipped:
            self._tests[report.nodeid].why_left_out = "skipped"


def _is_hidden(item: pytest.Item) -> bool:
    """Whether a test is hidden by its file's path, a `hidden` mark, or a `@visibility`."""
    if "hidden" in item.nodeid.partition("::")[0].lower() or item.get_closest_marker("hidden"):
        return True
    visibilities = [value for mark in item.iter_markers("visibility") for value in mark.args]
    for owner in (getattr(item, "obj", None), getattr(item, "cls", None)):
        for name, value in getattr(owner, "__dict__", {}).items():
            # Courses copy gradescope_utils' decorator, and some give its attribute another name.
            if name.strip("_").endswith("visibility") and not callable(value):
                visibilities.append(value)
    return any(value != "visible" for value in visibilities)
