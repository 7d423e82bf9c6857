"""What pytest needs in order to run an assignment's checks, at home and under the grader."""

import importlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from autograder.model.assignment import FIXTURES_FILE, Assignment
from autograder.runner.bridge.ambient import Ambient
from autograder.runner.bridge.deferred import work_out
from autograder.runner.bridge.files import SyncedFolder
from autograder.runner.bridge.imports import redirect_imports
from autograder.runner.proxy import CURRENT, Student
from autograder.runner.scratch import Scratch
from autograder.runner.values import shown

_MAY_USE_FILES = re.compile(rb"tmp_path|tmpdir|tempfile|open\(|\bPath\b|\bos\b|csv|\.(load|save)")


def prepare_checks(config: pytest.Config, assignment: Assignment, folder: Path) -> None:
    """Call this once, before any file of checks in `folder` is imported."""
    sys.path.insert(0, str(folder))
    redirect_imports(assignment, folder)
    config.pluginmanager.register(_Fixtures())
    own = (
        path for path in folder.glob("*.py") if path.name not in (assignment.filename, "grade.py")
    )
    code = b"\n".join(path.read_bytes() for path in own)
    if re.search(rf"(from +|import\b.*|import_module..)\b{assignment.module}\b".encode(), code):
        Ambient.watch(assignment.helper_modules)
        # Keeping two folders alike takes time at every call, so only checks that may need it pay.
        if _MAY_USE_FILES.search(code):
            config.pluginmanager.register(_Folder(folder.resolve(), assignment.data))
    if FIXTURES_FILE in assignment.helpers:
        module = importlib.import_module(FIXTURES_FILE.removesuffix(".py"))
        config.pluginmanager.register(module, FIXTURES_FILE)


@contextmanager
def sub_test(msg: object = None, **parameters: object) -> Iterator[None]:
    """Takes the place of `subTest`. A check has one verdict, so its first failure ends it."""
    try:
        yield
    except AssertionError as error:
        named = [f"{name}={shown(value)}" for name, value in parameters.items()]
        if case := ", ".join(named if msg is None else [str(msg), *named]):
            error.add_note(f"Case: {case}")
        raise


class _Fixtures:
    @pytest.fixture
    def student(self) -> Student:
        """The student's code."""
        return CURRENT.get().student

    @pytest.fixture
    def subtests(self) -> SimpleNamespace:
        return SimpleNamespace(test=sub_test)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> None:
        """`parametrize` may have been given the student's functions, or objects made by them."""
        if hasattr(pyfuncitem, "callspec"):
            for name in pyfuncitem.callspec.params.keys() & pyfuncitem.funcargs.keys():
                pyfuncitem.funcargs[name] = work_out(pyfuncitem.funcargs[name])


class _Folder:
    """Runs each check in a new folder, whose files student code has too."""

    def __init__(self, originals: Path, data: Sequence[str]) -> None:
        self._originals = originals
        self._data = data

    @pytest.fixture(scope="session", autouse=True)
    def working_folder(self) -> Iterator[Path]:
        scratch, ambient = Scratch.create(self._originals, self._data), CURRENT.get().ambient
        ambient.folder, ambient.originals = (
            SyncedFolder(scratch.folder, self._data),
            self._originals,
        )
        try:
            with scratch.in_use():
                yield scratch.folder
        finally:
            ambient.folder = None
            scratch.remove()

    @pytest.fixture(scope="session")
    def tmp_path_factory(self, working_folder: Path) -> SimpleNamespace:
        def mktemp(name: str, numbered: bool = True) -> Path:
            number = len(list(working_folder.iterdir()))
            (path := working_folder / f"{name}{number if numbered else ''}").mkdir()
            return path

        return SimpleNamespace(mktemp=mktemp, getbasetemp=lambda: working_folder)

    @pytest.fixture
    def tmp_path(self, tmp_path_factory: Any) -> Any:
        return tmp_path_factory.mktemp("tmp")

    @pytest.fixture
    def tmpdir(self, tmp_path: Path) -> Any:
        return importlib.import_module("py").path.local(tmp_path)
