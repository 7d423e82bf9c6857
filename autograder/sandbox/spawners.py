"""Starts native sandboxes: forked from a launcher on Linux, or unconfined on other systems."""

import json
import os
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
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
from autograder.sandbox import linux
from autograder.sandbox.process import SocketProcess
from autograder.sandbox.readable import build_jail, import_path, readable_paths
from autograder.sandbox.settings import SandboxSettings

_NEEDED_VARIABLES = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "SYSTEMROOT")


class GraderFault(BaseException):
    """The kit or the machine failed, not the student, so there is no mark.

    It is not an `Exception`, so that a check's `except Exception` cannot swallow it.
    """


@dataclass(frozen=True)
class SandboxProcess:
    """A sandbox that has been started, as its supervisor sees it."""

    pid: int
    channel: socket.socket
    scratch: Scratch | None
    """Its working folder, or None if its files are in its memory."""
    cpu_seconds: Callable[[], float]
    end: Callable[[bool], int]
    """Ends the sandbox and returns its exit status. Pass True if it is waiting for a request."""
    last_error: Callable[[], str] = str
    """Returns what it last wrote to standard error, once it has ended."""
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
        """Say why marks lost since the last call may be the sandbox's fault, and not `code`'s.

        Only WebAssembly has such doubts, where it differs from Linux. With none, return "".
        """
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


def _sandbox_python(module: str) -> tuple[list[str], dict[str, str]]:
    """Return the command and environment of a Python that has no site-packages, and no secret.

    It calls `module.main` with the arguments in the first line of its input.
    """
    # On Windows, a virtual environment's python.exe only starts the real one.
    python = getattr(sys, "_base_executable", sys.executable)
    command = python_command("autograder.sandbox.settings", "-S", "-B", python=python)
    needed = {name: os.environ[name] for name in _NEEDED_VARIABLES if name in os.environ}
    return [*command, module], needed | ONE_THREAD | {"PYTHONHASHSEED": "0"}


def _first_line(assignment: Assignment, data_folder: Path, *arguments: object) -> bytes:
    """Return the line that `settings.main` reads in a new process."""
    settings = SandboxSettings.of(assignment, import_path(assignment.packages), str(data_folder))
    return json.dumps([settings, *arguments]).encode() + b"\n"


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
        command, env = _sandbox_python("autograder.sandbox.launcher")
        with theirs:
            control = theirs.fileno()
            self._process = subprocess.Popen(
                command,
                cwd=data_folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[control],
            )
        for_landlock = readable if confinement is Confinement.LANDLOCK else []
        arguments = control, str(self._sandboxes), for_landlock, jail
        assert self._process.stdin is not None
        with self._process.stdin as pipe:
            pipe.write(_first_line(assignment, data_folder, *arguments))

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
        assert self._process.stderr is not None
        lines = self._process.stderr.read().decode(errors="replace").strip().splitlines()
        raise GraderFault(lines[-1] if lines else "its process was stopped from outside")

    def close(self) -> None:
        self._control.close()
        with self._process:
            self._process.kill()


class PortableSpawner(Spawner):
    """The worker's end of `portable.py`."""

    confinement = Confinement.NONE

    def __init__(self, assignment: Assignment, data_folder: Path, private: Path) -> None:
        self._assignment = assignment
        self._data_folder = data_folder
        self._private = private

    def start(self) -> SandboxProcess:
        scratch = Scratch.create(self._data_folder, self._assignment.data, self._private)
        command, env = _sandbox_python("autograder.sandbox.portable")
        process = SocketProcess(command, self._data_folder, env)
        first_line = _first_line(self._assignment, self._data_folder, str(scratch.folder))
        process.channel.sendall(first_line)
        clock = cpu_clock(process.pid)
        return SandboxProcess(
            process.pid,
            process.channel,
            scratch,
            clock,
            lambda _: process.close(),
            process.last_error,
        )
