"""The process that holds a student's code. It only ever answers requests."""

import gc
import importlib
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

from autograder.model.assignment import Assignment, Task
from autograder.runner import refusals, seeding
from autograder.runner.import_stubs import apply_import_rules
from autograder.runner.limits import Pauses
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import PytestFiles, Request
from autograder.runner.plain_data import plain
from autograder.runner.scratch import Scratch, take_modules_from
from autograder.sandbox import codec
from autograder.sandbox.preload import preload
from autograder.sandbox.settings import SandboxSettings
from autograder.search.patching import PatchingRuntime

READY = "ready"
OVERSLEPT_STATUS = 113
OUT_OF_MEMORY_STATUS = 114
OUT_OF_SPACE_STATUS = 115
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
    preload(packages, import_path)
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
