"""What passes at home passes when graded, and what is refused is refused in the same words."""

import gc
import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from autograder.model.assignment import Assignment, Limits, Task
from autograder.model.marking import Confinement
from autograder.runner.failures import Failure
from autograder.runner.limits import Watchdog
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient
from autograder.runner.proxy import Session
from autograder.sandbox.remote import SandboxClient
from tests.support.grading import linux_spawner
from tests.support.honest_code import ALLOWED, CHANCE, DATA, REFUSED, program

ASSIGNMENT = Assignment("work", "Work", (Task("f", 1),), limits=Limits(3), data=(DATA,))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    (folder / DATA).parent.mkdir()
    (folder / DATA).write_text("1,2\n")
    (folder / "mine.csv").write_text("3,4\n")
    return folder


@pytest.fixture(scope="module", params=[Confinement.LANDLOCK, Confinement.OTHER_USER])
def spawner(request, folder, tmp_path_factory):
    if sys.platform != "linux" or (request.param is Confinement.OTHER_USER and os.geteuid()):
        pytest.skip("this guard needs Linux, and changing user needs root")
    private = tmp_path_factory.mktemp("private")
    with closing(linux_spawner(ASSIGNMENT, request.param, folder, private)) as started:
        yield started


def plan(code):
    return LoadPlan.of(ASSIGNMENT, code, "work.py")


def answer(sandbox):
    session = Session(sandbox, ASSIGNMENT, {})
    try:
        with session.check():
            return session.student.f()
    except Failure as failure:
        return failure.detail.problem


def at_home(folder, code):
    return InProcessClient(plan(code), folder / "work.py", Watchdog(ASSIGNMENT.limits))


@pytest.fixture
def both(folder, spawner):
    def run(code):
        with (
            closing(SandboxClient(spawner, plan(code))) as far,
            closing(at_home(folder, code)) as near,
        ):
            result = answer(near)
            assert result == answer(far)
        assert sorted(p.name for p in folder.rglob("*")) == ["data", "mine.csv", "points.csv"]
        assert (folder / DATA).read_text() == "1,2\n"
        return result

    return run


@pytest.mark.parametrize("body", ALLOWED)
def test_honest_files_cost_nothing(both, body):
    assert both(program(body, "return 'done'")) == "done"


@pytest.mark.parametrize(("body", "words"), REFUSED.items())
def test_a_refusal_names_its_cause(both, body, words):
    assert words in both(program(body))


def test_a_file_that_was_not_handed_out_is_not_read(both, folder):
    assert "FileNotFoundError" in both(program("open('mine.csv')"))
    assert "may not read" in both(program(f"open({str(folder / 'mine.csv')!r})"))


def test_every_unseeded_generator_gives_the_same_numbers(both):
    draws = both(program(f"return {CHANCE}"))
    assert len(set(draws)) == len(draws) > 5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_standard_library_is_the_same(both):
    # These two do something when they are imported.
    names = sorted(sys.stdlib_module_names - {"antigravity", "this"})
    names = [name for name in names if not name.startswith("_")]
    body = ["found = []", f"for name in {names}:", "    try: __import__(name)"]
    found = both(program(*body, "    except ImportError: found.append(name)", "return found"))
    assert "tkinter" in found
    assert "sqlite3" not in found


@pytest.mark.parametrize("stub", ["", "def f():\n    raise NotImplementedError\n"])
def test_a_decorator_s_missing_package_is_named(both, stub):
    problem = both(f"{stub}from numba import njit\n@njit\ndef f(): return 1")
    assert "numba is not available in this assignment" in problem


def test_no_check_pays_for_the_files_of_another(folder, spawner):
    code = program("open(f'{len(os.listdir())}.bin', 'wb').truncate(15 * 2**20)", "return 1")
    with closing(SandboxClient(spawner, plan(code))) as far:
        for sandbox in (far, at_home(folder, code)):
            assert [answer(sandbox) for _ in range(5)] == [1] * 5


def test_the_scratch_folder_at_home_goes_with_its_sandbox(folder):
    sandbox = at_home(folder, program("open('a', 'w').close()", "return os.getcwd()"))
    assert Path(scratch := answer(sandbox), "a").exists()
    del sandbox
    gc.collect()
    assert not Path(scratch).exists()


def test_a_debugger_is_refused_nothing(folder, tmp_path, monkeypatch):
    debugger = {"__name__": "pdb", "log": tmp_path / "history"}
    exec("def stop(): log.write_text('continue')", debugger)
    monkeypatch.setattr(sys, "breakpointhook", debugger["stop"])
    assert answer(at_home(folder, program("breakpoint()", "return 1"))) == 1
    assert debugger["log"].exists()
