"""WebAssembly confinement against decoys that the test makes, and where it differs from Linux."""

import os
import shutil
import socket
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from autograder.model.assignment import Assignment, Limits, Task
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from autograder.runner.failures import Failure
from autograder.runner.load_plan import LoadPlan
from autograder.runner.proxy import Session
from autograder.sandbox import guards
from autograder.sandbox.remote import SandboxClient
from autograder.sandbox.spawners import GraderFault
from autograder.sandbox.wasm import Doubt, image
from autograder.sandbox.wasm import spawner as deno
from autograder.source.statements import compile_program
from tests.sandbox.samples import ALLOWED, CHANCE, DATA, REFUSED, program

pytestmark = pytest.mark.slow

ASSIGNMENT = Assignment("work", "Work", (Task("f", 1),), limits=Limits(1, 64), data=(DATA,))
HURRIED = replace(ASSIGNMENT, limits=Limits(0.1, 64))
HOSTILE = """
import sys
js = sys.modules["builtins"].__import__("js")
def f(code):
    return str(js.eval(code))
"""
TOO_WIDE = [
    *("np.array([100000]) ** 2", "np.prod([1024] * 4)", "np.power(2, 40)", "np.int_(2) ** 40"),
    *("np.dot([65536], [65536])", "np.einsum('i,i', [65536], [65536])", "1 << np.array([33])"),
    *("sum(np.array([2**30] * 4))", "np.arange(100000).sum()", "np.array([65536]).__imul__(65536)"),
    *("(np.ones(2) * 1e12).astype(int)", "np.full(2, 1e12, int)", "np.random.randint(2**32)"),
    "np.zeros(2, int).__setitem__(slice(2), np.ones(2) * 1e12)",
]
HARMLESS = [
    *("np.where(np.ones(3) > 0, 1, 0) * 2**30", "np.array([2**40]) * np.array([2])", "7**99 % 5"),
    *("np.zeros(2, int).__iadd__(np.ones(2))", "np.bincount(np.ones(2, np.int64))"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / DATA).parent.mkdir()
    (folder / DATA).write_text("1,2\n")
    return folder


@pytest.fixture
def spawner(folder):
    with closing(deno.DenoSpawner(ASSIGNMENT, folder)) as started:
        yield started


def answers(spawner, code, *arguments, assignment=ASSIGNMENT):
    """What `f` gives for each argument, or why it gave nothing. Each call is a check."""
    plan = LoadPlan(assignment, compile_program(code, "work.py"), "work.py")
    found = []
    with closing(SandboxClient(spawner, plan)) as sandbox:
        session = Session(sandbox, assignment, {})
        for args in [[argument] for argument in arguments] or [[]]:
            try:
                with session.check():
                    found.append(session.student.f(*args))
            except Failure as failure:
                found.append(failure.detail.problem)
    return found


def test_javascript_is_refused_everything(spawner, tmp_path):
    (decoy := tmp_path / "decoy").write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        attempts = [
            f"Deno.readTextFileSync({str(decoy)!r})",
            f"Deno.writeTextFileSync({str(decoy)!r}, '')",
            f"Deno.removeSync({str(decoy)!r})",
            "Deno.readFileSync('snapshot')",
            "Deno.env.toObject()",
            "new Deno.Command(Deno.execPath(), {args: ['-V']}).outputSync()",
            f"Deno.kill({os.getpid()}, 'SIGCONT')",
            f"Deno.listen({{hostname: '127.0.0.1', port: {port}}})",
        ]
        control, *refusals = answers(spawner, HOSTILE, "6 * 7", *attempts)
    assert control == "42"
    assert ["NotCapable" in refusal for refusal in refusals] == [True] * len(attempts)
    assert decoy.read_text() == "secret"


def test_nothing_passes_between_sandboxes(spawner):
    keeping = "globalThis.kept = 'hidden'", "localStorage.setItem('a', 'hidden')"
    assert answers(spawner, HOSTILE, *keeping)[0] == "hidden"
    seen = answers(spawner, HOSTILE, "globalThis.kept", "localStorage.getItem('a')")
    assert "hidden" not in str(seen)
    listing = program("before = os.listdir()", "open('mine', 'w').close()", "return before")
    assert answers(spawner, listing) == answers(spawner, listing) == [["data"]]


def kit_moved_to(folder, monkeypatch):
    shutil.copytree(image._SCRIPT.parent, folder)
    monkeypatch.setattr(image, "_SCRIPT", folder / "sandbox.mjs")
    return image._SCRIPT


def test_installs_in_different_folders_share_an_image(spawner, folder, tmp_path, monkeypatch):
    kit_moved_to(tmp_path / ("elsewhere" * 9), monkeypatch)
    code = program("import sys", "return np.dot([1.0, 2], [3, 4]), sys.executable + os.getenv('_')")
    with closing(deno.DenoSpawner(ASSIGNMENT, folder)) as moved:
        assert answers(moved, code) == answers(spawner, code) == [(11, "/python/python")]


def test_a_sandbox_laid_out_unlike_its_snapshot_gives_no_answer(folder, tmp_path, monkeypatch):
    image.find_image()
    script = kit_moved_to(tmp_path / "kit", monkeypatch)
    script.write_text(script.read_text().replace('"/python"', '"/python" + "3".repeat(16)'))
    with closing(deno.DenoSpawner(ASSIGNMENT, folder)) as shifted, pytest.raises(GraderFault):
        answers(shifted, "def f(): return 1")


def test_the_self_test_finds_nothing_amiss(spawner, tmp_path):
    assert spawner.weakness(tmp_path) == ""


@pytest.mark.parametrize(
    ("module", "name", "value", "breach"),
    [
        (image, "_CLOSED", ("--allow-net=127.0.0.1",), "could open a socket"),
        (image, "_CLOSED", ("--allow-env",), "could read the environment"),
        (image, "_CLOSED", ("--no-such-flag",), "the self-test failed"),
        (image, "_NOWHERE", None, "could leave data for the next sandbox in localStorage"),
        (deno, "_SELF_TEST_MIB", 10_000, "could use any amount of memory"),
    ],
)
def test_grading_stops_if_a_guard_is_off(
    spawner, folder, tmp_path, monkeypatch, module, name, value, breach
):
    monkeypatch.setattr(module, name, value or tmp_path / "storage")
    with pytest.raises(KitError, match=breach):
        guards.strongest_spawner(ASSIGNMENT, folder, tmp_path, ConfinementPolicy.WASM)


def test_memory_is_limited_in_python_and_in_javascript(spawner):
    assert answers(spawner, program("return np.ones(60 * 2**20, 'u1').size")) == [60 * 2**20]
    assert "more than 64 MiB" in answers(spawner, program("np.ones(200 * 2**20, 'u1')"))[0]
    hoard = "for (const kept = []; kept.length < 200; ) kept.push(new Uint8Array(2**23).fill(1))"
    assert "more than 64 MiB" in answers(spawner, HOSTILE, hoard)[0]


def test_files_and_refusals_are_as_on_linux(spawner):
    code = f"{program('pass')}\ndef f(body):\n    exec(body)\n    return 'done'"
    for body in ALLOWED:
        assert answers(spawner, code, body) == ["done"], body
    # Pyodide has no multiprocessing, and says so.
    refused = {body: words for body, words in REFUSED.items() if "multiprocessing" not in body}
    for problem, words in zip(answers(spawner, code, *refused), refused.values(), strict=True):
        assert words in problem
    assert spawner.take_doubt() == ""


def test_chance_is_fixed(spawner):
    assert answers(spawner, code := program(f"return {CHANCE}")) == answers(spawner, code)


@pytest.mark.parametrize("expression", TOO_WIDE)
def test_an_integer_that_needs_more_than_32_bits_is_noticed(spawner, expression):
    answers(spawner, program(expression))
    assert spawner.take_doubt() == Doubt.OVERFLOW


def test_integers_that_fit_are_not_doubted_and_come_back_as_on_linux(spawner):
    code = "import numpy as np\ndef f(expression): return eval(expression)"
    assert answers(spawner, code, *HARMLESS)[0].dtype == "int64"
    assert spawner.take_doubt() == ""


@pytest.mark.parametrize(
    ("loop", "doubt"),
    [
        ("while True: a = a[:3] + 1", ""),
        ("while True: a = np.dot(np.ones(2), np.ones(2) * 0.1) + (0 + np.True_ + np.True_)", ""),
        ("sum(range(10**9))", ""),
        ("while True: np.sort(a)", Doubt.SLOW),
    ],
)
def test_running_out_of_time_is_doubted_only_where_linux_is_far_faster(folder, loop, doubt):
    with closing(deno.DenoSpawner(HURRIED, folder)) as spawner:
        code = program("a = np.random.rand(5000)", loop)
        assert "more than 0.1 s of CPU time" in answers(spawner, code, assignment=HURRIED)[0]
        assert spawner.take_doubt() == doubt


def test_a_sandbox_that_ends_itself_says_why(spawner):
    assert "ended the program" in answers(spawner, program("os._exit(0)"))[0]
    assert "waited for more" in answers(spawner, program("import time; time.sleep(9)"))[0]
    assert "keeps calling itself" in answers(spawner, program("f()"))[0]
    assert spawner.take_doubt() == ""


def test_pipes_serve_where_sockets_cannot_be_shared(folder, monkeypatch):
    monkeypatch.setattr(deno, "SHARES_SOCKETS", False)
    with closing(deno.DenoSpawner(ASSIGNMENT, folder)) as spawner:
        assert answers(spawner, "def f(x): return x * 2", b"a" * 10**6) == [b"a" * 2 * 10**6]
        assert "ended the program" in answers(spawner, program("os._exit(0)"))[0]
    assert not [child for child in psutil.Process().children() if child.name() == "deno"]
