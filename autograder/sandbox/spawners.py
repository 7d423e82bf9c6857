"""Starts native sandboxes: forked from a launcher on Linux, or unconfined on other systems."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from autograder.model.assignment import Assignment
from autograder.model.marking import Confinement
from autograder.runner import ONE_THREAD
from autograder.runner.processes import python_command
from autograder.runner.scratch import Scratch
from autograder.sandbox import DEAF_TO_CTRL_C, linux
from autograder.sandbox.readable import build_jail, import_path, readable_paths
from autograder.sandbox.settings import OWN_EXIT_STATUSES, SandboxSettings

START_SECONDS = 300
KILLED = -9
"""The exit status of a sandbox that was killed, on any system."""
# Windows reports a crash, such as a stack overflow, as one of these statuses.
_WINDOWS_CRASHES = range(0xC0000001, 0xC0000100)
_NEEDED_VARIABLES = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "SYSTEMROOT")


class GraderFault(BaseException):
    """Our machinery failed, so there is no mark. No check can catch it."""


@dataclass(frozen=True)
class SandboxProcess:
    """A sandbox that has been started, as its supervisor sees it."""

    pid: int
    channel: socket.socket
    scratch: Scratch | None
    """Its working folder, or None if its files are in its memory."""
    cpu_seconds: Callable[[], float]
    end: Callable[[bool], int]
    """Ends the sandbox and returns its exit status. True says that it is waiting for a request."""
    slowdown: float = 1
    """It may use this many times the CPU limit."""
    grace_seconds: float = 0
    """It may use this much more CPU time, for work that is not the student's."""


class Spawner(ABC):
    """Starts sandboxes for one assignment, all confined in the same way."""

    confinement: Confinement

    @abstractmethod
    def start(self) -> SandboxProcess: ...

    def take_doubt(self, code: str = "") -> str:
        """Say why the marks that `code` lost since the last call may be unfair, if they may be."""
        return ""

    def close(self) -> None:  # noqa: B027
        """End the processes that it keeps."""


def cpu_clock(pid: int) -> Callable[[], float]:
    """Return a function that reads the CPU time that another process has used, in seconds."""
    if psutil.LINUX:
        return partial(time.clock_gettime, linux.cpu_clock(pid))
    watched, used = psutil.Process(pid), 0.0

    def cpu_seconds() -> float:
        nonlocal used
        # The supervisor learns from the channel that a process has ended.
        with suppress(psutil.Error):
            used = sum(watched.cpu_times()[:2])
        return used

    return cpu_seconds


def _settings(assignment: Assignment, data_folder: Path) -> SandboxSettings:
    packages, limits = assignment.packages, assignment.limits
    return SandboxSettings(
        import_path(packages),
        packages,
        limits.memory_mib,
        limits.asleep_seconds,
        str(data_folder),
        assignment.data,
        runs_tests=bool(assignment.tests),
    )


def _start_python(
    module: str, settings: SandboxSettings, *arguments: object, pass_fds: Sequence[int] = ()
) -> "subprocess.Popen[bytes]":
    """Call a module's `main` with nothing of ours: no environment, no site-packages, no course."""
    needed = {name: os.environ[name] for name in _NEEDED_VARIABLES if name in os.environ}
    # On Windows, a virtual environment's python.exe only starts the real one.
    python = getattr(sys, "_base_executable", sys.executable)
    process = subprocess.Popen(
        [*python_command("autograder.sandbox.settings", "-S", "-B", python=python), module],
        cwd=settings.data_folder,
        env=needed | ONE_THREAD | {"PYTHONHASHSEED": "0"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        pass_fds=pass_fds,
        creationflags=DEAF_TO_CTRL_C,
    )
    assert process.stdin is not None
    process.stdin.write(json.dumps([settings, *arguments]).encode() + b"\n")
    process.stdin.flush()
    return process


def _last_error(process: "subprocess.Popen[bytes]") -> str:
    assert process.stderr is not None
    lines = process.stderr.read().decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else "its process was stopped from outside"


class LinuxSpawner(Spawner):
    """The worker's end of `launcher.py`. It keeps its own files in the `private` folder."""

    def __init__(
        self, assignment: Assignment, confinement: Confinement, data_folder: Path, private: Path
    ) -> None:
        from autograder.sandbox.launcher import NOBODY, NUMBER

        self.confinement = confinement
        self._number, self._nobody = NUMBER, NOBODY
        self._data = data_folder, assignment.data
        readable = [*readable_paths(assignment.packages), str(data_folder)]
        self._root, self._sandboxes, jail = Path("/"), private / "sandboxes", ""
        if confinement is Confinement.OTHER_USER:
            build_jail(root := private / "jail", readable)
            self._root, self._sandboxes, jail = root, root / "scratch", str(root)
        self._sandboxes.mkdir(exist_ok=True)
        self._sandboxes.chmod(0o711)
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._process = _start_python(
                "autograder.sandbox.launcher",
                _settings(assignment, data_folder),
                theirs.fileno(),
                str(self._sandboxes),
                readable if confinement is Confinement.LANDLOCK else [],
                jail,
                pass_fds=[theirs.fileno()],
            )
        assert self._process.stdin is not None
        self._process.stdin.close()

    def start(self) -> SandboxProcess:
        scratch = Scratch.create(*self._data, self._sandboxes)
        if self.confinement is Confinement.OTHER_USER:
            for folder, _, _ in os.walk(scratch.folder):
                os.chown(folder, self._nobody, self._nobody)
        ours, theirs = socket.socketpair()
        ours.send(b"/" + bytes(scratch.folder.relative_to(self._root)))
        with theirs:
            pid = self._ask(0, [theirs.fileno()])
        return SandboxProcess(pid, ours, scratch, cpu_clock(pid), lambda _: self._ask(pid, []))

    def _ask(self, number: int, sockets: list[int]) -> int:
        """Send the launcher a socket, to get a new sandbox's pid, or a pid, to get its status."""
        try:
            socket.send_fds(self._control, [self._number.pack(number)], sockets)
            if answer := self._control.recv(self._number.size):
                return int(self._number.unpack(answer)[0])
        except ConnectionError:
            pass
        raise GraderFault(_last_error(self._process))

    def close(self) -> None:
        self._control.close()
        with self._process:
            self._process.kill()


def status_from_windows(status: int) -> int:
    """Translate a sandbox's exit status on Windows into the one that Linux would give.

    Windows has no signals. Whoever kills a process there chooses its status, usually 1. So every
    status that a sandbox cannot have given itself means that it crashed or was killed.
    """
    if status in OWN_EXIT_STATUSES:
        return status
    return -signal.SIGSEGV if status in _WINDOWS_CRASHES else KILLED


class PortableSpawner(Spawner):
    """The worker's end of `portable.py`."""

    confinement = Confinement.NONE

    def __init__(self, assignment: Assignment, data_folder: Path, private: Path) -> None:
        self._settings = _settings(assignment, data_folder)
        self._new_scratch = partial(Scratch.create, data_folder, assignment.data, private)

    def start(self) -> SandboxProcess:
        # Windows cannot hand a socket to a child, so the child calls back on loopback.
        password, scratch = secrets.token_hex(16), self._new_scratch()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            process = _start_python(
                "autograder.sandbox.portable", self._settings, port, password, str(scratch.folder)
            )
            channel = self._accept(listener, process)
        channel.settimeout(START_SECONDS)
        if channel.recv(len(password)) != password.encode():
            process.kill()
            raise GraderFault("another program connected in place of the student's process")
        channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

        def end(at_rest: bool) -> int:
            with process:
                process.kill()
            if os.name == "nt":
                return status_from_windows(process.returncode)
            return process.returncode

        return SandboxProcess(process.pid, channel, scratch, cpu_clock(process.pid), end)

    @staticmethod
    def _accept(listener: socket.socket, process: "subprocess.Popen[bytes]") -> socket.socket:
        listener.settimeout(1)
        for _ in range(START_SECONDS):
            try:
                return listener.accept()[0]
            except TimeoutError:
                if process.poll() is not None:
                    break
        process.kill()
        raise GraderFault(_last_error(process))
