"""Runs an instructor's tests under plain pytest, on a copy, and records what each of them does.

Real suites build their tests in loops, load the answer by name and open files by pattern. So the
list of tests, their weights and what they use are observed, and not guessed from the text.
"""

import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from autograder.files import write_tree
from autograder.model.errors import KitError
from autograder.runner.processes import python_command, take_standard_streams

_MOST_SECONDS = 900
_LINES_OF_ERROR = 12


@dataclass
class SeenTest:
    """One test that pytest collected. Each case of a parametrized test is one."""

    id: str
    weight: float | None
    """From gradescope_utils' `@weight` or `@partial_credit`."""
    marked_hidden: bool
    excuse: str = ""
    """Why it does not count under its own tool, such as "skipped". Usually empty."""
    cpu_seconds: float = 0
    calls: list[tuple[str, str]] = field(default_factory=list)
    """Caller and callee among the answer's top-level names. A call from outside has caller ""."""

    @property
    def path(self) -> str:
        return self.id.partition("::")[0]


@dataclass
class TrialRun:
    """What pytest did with a folder."""

    tests: list[SeenTest] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    """The folder's files that were read or imported."""
    overwritten: list[str] = field(default_factory=list)
    """The files that were written before anything read them. They are results, not data."""
    entered: list[str] = field(default_factory=list)
    """The answer's functions and methods that other code called, such as `fit`."""
    errors: list[str] = field(default_factory=list)
    """pytest's account of each file that it could not load."""


def trial_run(
    files: Mapping[str, bytes],
    tests: Sequence[str],
    answers: Collection[str],
    python_path: Sequence[str],
) -> TrialRun:
    """Run the `tests` among `files`, and watch the calls into the files named in `answers`."""
    # A test that starts `python3` must get the Python that has the packages.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "MPLBACKEND": "Agg", "PATH": search_path, "PYTEST_ADDOPTS": ""}
    with tempfile.TemporaryDirectory() as folder:
        write_tree(Path(folder), {**files, "pytest.ini": b""})
        try:
            ended = subprocess.run(
                python_command(__name__),
                input=json.dumps([tests, list(answers), python_path]).encode(),
                capture_output=True,
                cwd=folder,
                env=environment,
                timeout=_MOST_SECONDS,
            )
        except subprocess.TimeoutExpired:
            cause = f"Your tests took more than {_MOST_SECONDS // 60} minutes under pytest"
            raise KitError(f"{cause}. Leave out the slow files with --leave-out.") from None
    if not ended.stdout:
        raise KitError("Your tests ended pytest's process. Make them run under `python -m pytest`.")
    record = json.loads(ended.stdout)
    return TrialRun(**record | {"tests": [SeenTest(**test) for test in record["tests"]]})


class _Observer:
    """The pytest plugin that fills in a `TrialRun`."""

    def __init__(self, folder: Path, answers: Collection[str]) -> None:
        self.run = TrialRun()
        self._prefix = f"{folder}{os.sep}"
        self._answers = {str(folder / path) for path in answers}
        self._seen: dict[str, SeenTest] = {}
        self._calls: dict[tuple[str, str], None] = {}

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Python calls this whenever a file is opened or a program started, among other events."""
        if event == "open":
            self._note_file(arguments[0], is_overwritten=bool(arguments[2] & os.O_TRUNC))
        elif event == "sqlite3.connect":
            self._note_file(arguments[0])
        elif event in ("subprocess.Popen", "os.system"):
            # The program is not watched, so take it to read any file that its command names.
            command = arguments[0] if event == "os.system" else arguments[1]
            for argument in map(os.fsdecode, command if isinstance(command, list) else [command]):
                # What a shell line writes is a result, and would give the answer away.
                for target in re.findall(r"> *(\S+)", argument):
                    self._note_file(target, is_overwritten=True)
                for word in (argument, *argument.split()):
                    self._note_file(word)

    def _note_file(self, file: Any, is_overwritten: bool = False) -> None:
        if isinstance(file, int):
            return
        path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
        name = path.removeprefix(self._prefix).replace(os.sep, "/")
        if path.startswith(self._prefix) and name not in (*self.run.read, *self.run.overwritten):
            (self.run.overwritten if is_overwritten else self.run.read).append(name)

    def _trace(self, frame: FrameType, event: str, argument: object) -> None:
        if callee := self._top_level_name(frame):
            caller = self._top_level_name(frame.f_back)
            self._calls[caller, callee] = None
            if not caller and frame.f_code.co_name not in self.run.entered:
                self.run.entered.append(frame.f_code.co_name)

    def _top_level_name(self, frame: FrameType | None) -> str:
        """The answer's function or class in which a frame runs, or "" for any other code."""
        if frame is None or frame.f_code.co_filename not in self._answers:
            return ""
        return frame.f_code.co_qualname.partition(".")[0]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.note_error(report.nodeid, str(report.longrepr))

    def note_error(self, place: str, account: str) -> None:
        lines = account.replace(self._prefix, "").strip().split("\n")
        self.run.errors.append("\n    ".join([f"{place}:", *lines[-_LINES_OF_ERROR:]]))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            function = getattr(item, "obj", None)
            test = SeenTest(item.nodeid, getattr(function, "__weight__", None), _is_hidden(item))
            if hasattr(function, "__leaderboard_column__"):
                test.excuse = "only for a leaderboard"
            self.run.tests.append(self._seen.setdefault(item.nodeid, test))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        test, start = self._seen[item.nodeid], time.process_time()
        self._calls = {}
        sys.settrace(self._trace)
        try:
            return (yield)
        finally:
            sys.settrace(None)
            test.calls, test.cpu_seconds = list(self._calls), time.process_time() - start

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "wasxfail"):
            self._seen[report.nodeid].excuse = "expected to fail"
        elif report.skipped:
            self._seen[report.nodeid].excuse = "skipped"


def _is_hidden(item: pytest.Item) -> bool:
    """Whether any `@visibility` but "visible" is on a test or its class, or a `hidden` mark."""
    # Courses copy gradescope_utils' decorator, and some give its attribute another name.
    values = [
        value
        for part in (getattr(item, "obj", None), getattr(item, "cls", None))
        for name, value in getattr(part, "__dict__", {}).items()
        if name.strip("_").endswith("visibility") and not callable(value)
    ]
    values += [value for mark in item.iter_markers("visibility") for value in mark.args]
    return any(value != "visible" for value in values) or bool(item.get_closest_marker("hidden"))


def main() -> None:
    gc.enable()
    request, reply = take_standard_streams()
    tests, answers, python_path = json.load(request)
    folder = Path.cwd()
    sys.dont_write_bytecode = True
    sys.path[:0] = [str(folder / path) for path in ("", *python_path)]
    observer = _Observer(folder, answers)
    sys.addaudithook(observer.audit)
    options = ["-pno:cacheprovider", "--disable-plugin-autoload", "--tb=short"]
    # pytest prints a fault in a conftest.py, and tells no plugin of it.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as printed:
        sys.stderr = printed
        status = pytest.main([*tests, *options, f"--rootdir={folder}"], [observer])
        printed.seek(0)
        is_broken = status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR)
        if is_broken and not observer.run.errors:
            observer.note_error("pytest", printed.read() or "It stopped with an internal error.")
    reply.write(json.dumps(asdict(observer.run)).encode())
    reply.flush()
    # A thread that a test left running must not keep the command waiting.
    os._exit(0)
