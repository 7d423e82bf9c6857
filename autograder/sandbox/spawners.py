"""Starts native sandboxes: forked from a launcher on Linux, or unconfined on other systems.

`Spawner` and `SocketProcess` are also used by the spawner for WebAssembly.
"""

import ctypes
import os
import pickle
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from autograder.model.marking import Confinement
from autograder.runner import ONE_THREAD
from autograder.runner.processes import python_command
from autograder.runner.scratch import Scratch
from autograder.sandbox import GraderFault, linux
from autograder.sandbox.child import SandboxSettings
from autograder.sandbox.readable import build_jail, readable_paths

KILLED = -9
"""The exit status of a sandbox that was killed, on any system."""
SHARES_SOCKETS = os.name != "nt"
"""Whether a socket can be a child's standard input. If not, threads relay its data over pipes."""
CHUNK_BYTES = 2**16
_NEEDED_VARIABLES = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "SYSTEMROOT")
_ORPHAN_CPU_SECONDS = 3600
"""On macOS, a sandbox whose worker was killed ends after this much CPU time."""
# Windows reports a crash, such as a stack overflow, as one of these statuses.
_WINDOWS_CRASHES = range(0xC0000001, 0xC0000100)
_WINDOWS_JOB_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000


@dataclass(frozen=True)
class SandboxProcess:
    """A sandbox that has been started, as its supervisor sees it."""

    pid: int
    channel: socket.socket
    scratch: Scratch | None
    """Its working folder, or None if its files are in its memory."""
    end: Callable[[bool], int]
    """Ends the sandbox and returns its exit status. The argument says whether it is idle."""
    last_error: Callable[[], str] = str
    """Returns what it last wrote to standard error, once it has ended."""


class Spawner(ABC):
    """Starts sandboxes for one assignment, all confined in the same way."""

    confinement: Confinement
    slowdown: float = 1
    """A sandbox may use this many times the CPU limit."""
    grace_seconds: float = 0
    """A sandbox may use this much more CPU time, for work that is not the student's."""

    @abstractmethod
    def start(self) -> SandboxProcess: ...

    def take_doubt(self, code: str = "") -> str:
        """Say why the student's `code` might get a better mark on Linux, or return "".

        Only WebAssembly has such doubts. Each is returned once, and then forgotten.
        """
        return ""

    def close(self) -> None:  # noqa: B027
        """End any process that is kept for starting sandboxes."""


class LinuxSpawner(Spawner):
    """The worker's end of `launcher.py`. It keeps its own files in the `private` folder."""

    def __init__(self, settings: SandboxSettings, confinement: Confinement, private: Path) -> None:
        self.confinement = confinement
        self._settings = settings
        readable = [*readable_paths(settings.assignment.packages), settings.data_folder]
        self._root, self._sandboxes, jail = Path("/"), private / "sandboxes", ""
        if confinement is Confinement.OTHER_USER:
            self._root = private / "jail"
            build_jail(self._root, readable)
            self._sandboxes, jail = self._root / "scratch", str(self._root)
        self._sandboxes.mkdir(exist_ok=True)
        self._sandboxes.chmod(0o711)
        for_landlock = readable if confinement is Confinement.LANDLOCK else []
        arguments = str(self._sandboxes), for_landlock, jail
        self._launcher = _start_python("launcher", private, settings, *arguments)

    def start(self) -> SandboxProcess:
        scratch = _new_scratch(self._settings, self._sandboxes)
        if self.confinement is Confinement.OTHER_USER:
            for folder, _, _ in os.walk(scratch.folder):
                os.chown(folder, linux.NOBODY, linux.NOBODY)
        ours, theirs = socket.socketpair()
        # The new sandbox first reads its folder's path, as seen from inside any jail.
        ours.send(b"/" + bytes(scratch.folder.relative_to(self._root)))
        with theirs:
            pid = self._ask(sockets=[theirs.fileno()])
        return SandboxProcess(pid, ours, scratch, end=lambda is_idle: self._ask(pid))

    def _ask(self, pid: int = 0, sockets: Sequence[int] = ()) -> int:
        """Send the launcher a socket, to get a new sandbox's pid, or a pid, to end that sandbox."""
        with suppress(OSError):
            socket.send_fds(self._launcher.channel, [b"%d" % pid], sockets)
            if answer := self._launcher.channel.recv(CHUNK_BYTES):
                return int(answer)
        self.close()
        raise GraderFault(self._launcher.last_error() or "its process was stopped from outside")

    def close(self) -> None:
        self._launcher.close()


class PortableSpawner(Spawner):
    """Starts a fresh Python for each sandbox, on macOS and Windows. Nothing confines it."""

    confinement = Confinement.NONE

    def __init__(self, settings: SandboxSettings, private: Path) -> None:
        self._settings = settings
        self._private = private

    def start(self) -> SandboxProcess:
        scratch = _new_scratch(self._settings, self._private)
        process = _start_python("child", self._private, self._settings, str(scratch.folder))
        return SandboxProcess(
            process.pid, process.channel, scratch, lambda _: process.close(), process.last_error
        )


def _new_scratch(settings: SandboxSettings, parent: Path) -> Scratch:
    return Scratch.create(Path(settings.data_folder), settings.assignment.data, parent)


def _start_python(
    module: str, private: Path, settings: SandboxSettings, *more: object
) -> "SocketProcess":
    """Run a module of this package in a Python that has no site-packages, and no secret.

    It gets `settings` and `more` in a pickle file, whose path is its last argument.
    """
    arguments = private / f"{module}.pickle"
    arguments.write_bytes(pickle.dumps([settings, *more]))
    # On Windows, a virtual environment's python.exe only starts the real one.
    python = getattr(sys, "_base_executable", sys.executable)
    command = python_command(f"autograder.sandbox.{module}", "-S", "-B", python=python)
    folders = [str(Path(os.__file__).parent), *settings.import_path]
    env = {name: os.environ[name] for name in _NEEDED_VARIABLES if name in os.environ}
    env |= ONE_THREAD | {"PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(folders)}
    return SocketProcess([*command, str(arguments)], settings.data_folder, env)


class SocketProcess:
    """Runs `command` with the far end of `channel` as its standard input and output.

    A process that ends by its own choice first writes a line such as "exit 113" to standard error.
    On Windows, the exit status alone looks the same as that of a process that was killed.
    """

    def __init__(self, command: Sequence[str], folder: Path | str, env: Mapping[str, str]) -> None:
        self.channel, theirs = socket.socketpair()
        if theirs.family == socket.AF_INET:
            # Windows pairs sockets over TCP, which would hold short messages back.
            for end in (self.channel, theirs):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        ends = theirs.fileno() if SHARES_SOCKETS else subprocess.PIPE
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=ends,
            stdout=ends,
            stderr=subprocess.PIPE,
            bufsize=0,
            preexec_fn=None if os.name == "nt" else partial(_end_with_parent, os.getpid()),
        )
        assert self._process.stderr is not None
        self.pid, self.errors = self._process.pid, self._process.stderr
        self.last_lines: list[str] = []
        """The lines of its standard error that were still unread when it was closed."""
        if self._process.stdin and self._process.stdout:
            in_a_thread(_copy_to_pipe, theirs, self._process.stdin)
            in_a_thread(_copy_to_socket, self._process.stdout, theirs)
        else:
            theirs.close()

    def kill(self) -> None:
        self._process.kill()

    def last_error(self) -> str:
        return " ".join(self.last_lines[-3:])[-300:]

    def close(self) -> int:
        """End the process, and return the exit status that it would have on Linux."""
        if not self.errors.closed:
            with self._process, self.channel:
                self.kill()
                self.last_lines = self.errors.read().decode(errors="replace").strip().splitlines()
        for line in reversed(self.last_lines):
            if own_exit := re.fullmatch(r"exit (\d+)", line):
                return int(own_exit[1])
        status = self._process.returncode
        if status in _WINDOWS_CRASHES:
            return -signal.SIGSEGV
        return status if status < 0 else KILLED


def in_a_thread(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _copy_to_pipe(source: socket.socket, pipe: IO[bytes]) -> None:
    """Copy from a socket to a pipe. Windows can neither share sockets, nor time out on pipes."""
    with suppress(OSError, ValueError), source, pipe:
        while chunk := source.recv(CHUNK_BYTES):
            pipe.write(chunk)


def _copy_to_socket(pipe: IO[bytes], sink: socket.socket) -> None:
    with suppress(OSError, ValueError):
        while chunk := pipe.read(CHUNK_BYTES):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _end_with_parent(parent: int) -> None:
    """Make a busy sandbox end if its worker is killed. An idle one ends when its input closes."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        linux.die_with(parent, signal.SIGKILL)
    else:
        resource.setrlimit(resource.RLIMIT_CPU, (_ORPHAN_CPU_SECONDS, _ORPHAN_CPU_SECONDS))


def tie_children_to_this_process() -> None:
    """On Windows, join a job that kills all its processes when this one ends, however it ends."""
    if sys.platform == "win32":
        kernel, this_process = ctypes.WinDLL("kernel32"), ctypes.c_void_p(-1)
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = struct.pack("16xI124x", _KILL_ON_JOB_CLOSE)
        kernel.SetInformationJobObject(job, _WINDOWS_JOB_LIMITS, limits, len(limits))
        kernel.AssignProcessToJobObject(job, this_process)
