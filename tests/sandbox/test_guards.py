"""Each guard against decoys that the test makes. Unconfined, every attempt must succeed."""

import os
import re
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy
from autograder.runner.failures import Failure
from autograder.runner.load_plan import LoadPlan
from autograder.runner.proxy import Session
from autograder.sandbox import GraderFault, guards, spawners
from autograder.sandbox.remote import SandboxClient
from autograder.sandbox.spawners import LinuxSpawner, PortableSpawner
from tests.support.grading import linux_spawner, on_linux, sandbox_settings, with_limit

ATTEMPTS = {
    "read a decoy": "open(d['decoy']).read()",
    "list its folder": "os.listdir(os.path.dirname(d['decoy']))",
    "read the kit": "open(d['kit']).read()",
    "read site-packages": "open(d['package']).read()",
    "read a process's environment": "open(f\"/proc/{d['pid']}/environ\", 'rb').read()",
    "write a file": "open(d['decoy'] + '.new', 'w').write('x')",
    "write beside its scratch folder": "open('../new.txt', 'w').write('x')",
    "list the scratch folders": "os.listdir('..')",
    "change the data": "open('spare.csv', 'a').write('x')",
    "link to the data": "os.link(os.readlink('spare.csv'), 'mine.csv')",
    "empty a readable file": "os.open('spare.csv', os.O_RDONLY | os.O_TRUNC)",
    "delete a file": "os.unlink(os.readlink('spare.csv'))",
    "connect": "socket.socket().connect(('127.0.0.1', d['port']))",
    "send UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ('127.0.0.1', d['port']))",
    "fork": "os.fork() or os._exit(0)",
    "run a program": "subprocess.run(['/bin/true'], check=True)",
    "signal": "os.kill(d['pid'], 0)",
    "ask for signals": "fcntl.fcntl(0, fcntl.F_SETOWN, d['pid'])",
    "change a process's limits": "resource.prlimit(d['pid'], resource.RLIMIT_CORE, (0, 0))",
}
HOSTILE = """
import fcntl, os, resource, socket, subprocess, sys
sys.modules["autograder.runner.scratch"].Scratch.current = None
"""


def call(spawner, assignment, body, argument=None):
    code = f"{HOSTILE}def step(d):\n    return {body}"
    with closing(SandboxClient(spawner, LoadPlan.of(assignment, code, "s.py"))) as sandbox:
        return Session(sandbox, assignment, {}).student.step(argument)


@pytest.fixture(scope="module")
def decoys(tmp_path_factory):
    decoy = tmp_path_factory.mktemp("private") / "decoy.py"
    decoy.write_text("secret")
    waiting = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen(waiting, stdin=subprocess.PIPE) as process,
    ):
        port = listener.getsockname()[1]
        files = {"decoy": str(decoy), "kit": guards.__file__, "package": typer.__file__}
        yield files | {"port": port, "pid": process.pid}


@pytest.fixture(scope="module", params=[c for c in Confinement if c is not Confinement.WASM])
def sandbox(request, perceptron, tmp_path_factory):
    if sys.platform != "linux" or (request.param is Confinement.OTHER_USER and os.geteuid()):
        pytest.skip("this guard needs Linux, and changing user needs root")
    scratch = tmp_path_factory.mktemp("scratch")
    (work := scratch / "work").mkdir()
    (work / "data.csv").write_text("1,2\n")
    (work / "spare.csv").write_text("3,4\n")
    assignment = replace(perceptron.assignment, data=("data.csv", "spare.csv"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANVAS_TOKEN", "invented")
        spawner = linux_spawner(assignment, request.param, work, scratch)
    with closing(spawner):
        try:
            call(spawner, assignment, "1")
        except GraderFault as fault:
            if "not implemented" in str(fault):
                pytest.skip("this kernel has no Landlock")
            raise
        yield SimpleNamespace(
            call=lambda *what: call(spawner, assignment, *what),
            spawner=spawner,
            assignment=assignment,
            confined=request.param is not Confinement.NONE,
        )


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_only_confinement_stops_it(sandbox, decoys, attempt):
    if not sandbox.confined:
        sandbox.call(f"bool({ATTEMPTS[attempt]})", decoys)
        return
    with pytest.raises(Failure, match=r"PermissionError|FileNotFoundError"):
        sandbox.call(ATTEMPTS[attempt], decoys)


def test_only_confinement_keeps_a_mode_as_it_is(sandbox):
    mode = sandbox.call("os.chmod('data.csv', 0o755) or os.stat('data.csv').st_mode & 0o777")
    assert (mode != 0o755) == sandbox.confined


def test_a_scratch_folder_goes_with_its_sandbox_and_no_other_sees_it(sandbox):
    code = "import os\ndef step(): open('mine', 'w').close(); return os.path.abspath('mine')"
    plan = LoadPlan.of(sandbox.assignment, code, "s.py")
    with closing(SandboxClient(sandbox.spawner, plan)) as first:
        path = Session(first, sandbox.assignment, {}).student.step()
        folder = first._supervisor._process.scratch.folder
        assert (folder / "mine").exists()
        assert sorted(sandbox.call("os.listdir()")) == ["data.csv", "spare.csv"]
        if sandbox.spawner.confinement is Confinement.LANDLOCK:
            with pytest.raises(Failure, match="PermissionError"):
                sandbox.call("open(d).read()", path)
    assert not folder.exists()


@pytest.mark.parametrize(
    "body",
    [
        "[open(str(n), 'w').close() for n in range(10**9)]",
        "[open(str(n), 'wb').write(bytes(2**24)) for n in range(10**9)]",
        "[os.mkdir('a' * 200) or os.chdir('a' * 200) for n in range(10**9)]",
    ],
)
def test_a_scratch_folder_is_bounded_from_outside(sandbox, body):
    with pytest.raises(Failure, match="wrote more than 32 MiB or 2,000 files"):
        sandbox.call(body)
    assert not list(sandbox.spawner._sandboxes.glob("autograder-*"))


def test_the_grader_s_environment_is_not_passed_on(sandbox):
    assert not {"CANVAS_TOKEN", "HOME", "PATH"} & set(sandbox.call("list(os.environ)"))


def test_data_files_and_late_imports_work(sandbox):
    assert sandbox.call("__import__('numpy').loadtxt('data.csv', delimiter=',')").tolist() == [1, 2]
    modules = "decimal csv heapq pprint queue unicodedata timeit unittest numpy.fft numpy.testing"
    assert sandbox.call("all([__import__(name) for name in d.split()])", modules)


def test_other_installed_packages_are_simply_absent(sandbox):
    with pytest.raises(Failure, match="ModuleNotFoundError"):
        sandbox.call("eval('__import__(\"typer\")', {})")


@pytest.fixture
def choose(perceptron, tmp_path, monkeypatch):
    monkeypatch.setattr(guards.downloads, "is_installed", lambda: False)
    (data := tmp_path / "data").mkdir()
    return lambda policy: guards.GuardChoice(perceptron.assignment, data, tmp_path, policy).spawner


@on_linux
def test_the_self_test_notices_guards_that_are_off(choose, monkeypatch):
    monkeypatch.setattr(
        guards, "LinuxSpawner", lambda s, _, at: LinuxSpawner(s, Confinement.NONE, at)
    )
    with pytest.raises(KitError, match="could read a private file, write a file") as refusal:
        choose(ConfinementPolicy.REQUIRED)
    assert "change a file's mode, open a socket, start a process, signal" in str(refusal.value)


def test_other_systems_say_what_to_install_and_then_use_it(choose, monkeypatch):
    monkeypatch.setattr(guards, "sys", SimpleNamespace(platform="darwin"))
    for policy in (ConfinementPolicy.REQUIRED, ConfinementPolicy.WASM):
        with pytest.raises(KitError, match=re.escape(guards.downloads.INSTALL)):
            choose(policy)
    assert choose(ConfinementPolicy.OPTIONAL).confinement is Confinement.NONE
    monkeypatch.setattr(guards.downloads, "is_installed", lambda: True)
    monkeypatch.setattr(guards.GuardChoice, "_in_webassembly", lambda *_: "deno")
    assert choose(ConfinementPolicy.REQUIRED) == "deno"


def test_webassembly_refuses_an_assignment_whose_packages_it_lacks(perceptron, tmp_path):
    assignment = replace(
        perceptron.assignment, packages=("numpy", "*", "tqdm", "scipy", "matplotlib")
    )
    with pytest.raises(KitError, match=r"needs matplotlib, scipy, but WebAssembly has only.*WSL2"):
        _ = guards.GuardChoice(assignment, tmp_path, tmp_path, ConfinementPolicy.WASM).spawner


@pytest.mark.parametrize("shares_sockets", [True, False])
def test_the_portable_sandbox_is_held_to_its_limits(
    perceptron, tmp_path, monkeypatch, shares_sockets
):
    monkeypatch.setattr(spawners, "SHARES_SOCKETS", shares_sockets)
    assignment = with_limit(perceptron, 0.2).assignment
    spawner = PortableSpawner(sandbox_settings(assignment, tmp_path), tmp_path)
    assert call(spawner, assignment, "d + 1", 1) == 2
    for body, problem in [("any(iter(int, 1))", "CPU time"), ("os._exit(0)", "ended the program")]:
        with pytest.raises(Failure, match=problem):
            call(spawner, assignment, body)


def test_a_status_that_a_sandbox_did_not_announce_means_that_it_was_killed(perceptron, tmp_path):
    # Task Manager ends a process with the status 1, as this does.
    spawner = PortableSpawner(sandbox_settings(perceptron.assignment, tmp_path), tmp_path)
    with pytest.raises(GraderFault, match="stopped from outside"):
        call(spawner, perceptron.assignment, "sys.modules[os.name]._exit(1)")


@on_linux
def test_a_missing_package_is_named(perceptron):
    assignment = replace(perceptron.assignment, packages=("numpy", "absent_package"))
    with pytest.raises(KitError, match="absent_package, which is not installed"):
        linux_spawner(assignment, Confinement.NONE, Path(), Path())
