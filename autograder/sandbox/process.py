"""A process that talks to the worker through a socket, on any system, and does not outlive it."""

import ctypes
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from autograder.sandbox import linux

KILLED = -9
"""The exit status of a sandbox that was killed, on any system."""
SHARES_SOCKETS = os.name != "nt"
"""Whether a socket can be a child's standard input. If not, threads copy it to and from pipes."""
_CHUNK_BYTES = 2**16
_ORPHAN_CPU_SECONDS = 3600
# Windows reports a crash, such as a stack overflow, as one of these statuses.
_WINDOWS_CRASHES = range(0xC0000001, 0xC0000100)
_JOB_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000


class SocketProcess:
    """Runs `command` with the far end of `channel` as its standard input and output.

    A process that ends by its own choice first writes a line such as "exit 113" to standard error.
    On Windows nothing else tells that from being killed, since the killer chooses the status.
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
            preexec_fn=None if os.name == "nt" else partial(_limit_life, os.getpid()),
        )
        assert self._process.stderr is not None
        self.pid, self.errors = self._process.pid, self._process.stderr
        self.last_lines: list[str] = []
        """The lines of its standard error that were still unread when it was closed."""
        if self._process.stdin and self._process.stdout:
            in_a_thread(_pass_in, theirs, self._process.stdin)
            in_a_thread(_pass_out, self._process.stdout, theirs)
        else:
            theirs.close()

    def kill(self) -> None:
        self._process.kill()

    def last_error(self) -> str:
        return " ".join(self.last_lines)[-300:]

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


def _pass_in(source: socket.socket, pipe: IO[bytes]) -> None:
    """Copy from a socket to a pipe. Windows can neither share sockets, nor time out on pipes."""
    with suppress(OSError, ValueError), source, pipe:
        while chunk := source.recv(_CHUNK_BYTES):
            pipe.write(chunk)


def _pass_out(pipe: IO[bytes], sink: socket.socket) -> None:
    with suppress(OSError, ValueError):
        while chunk := pipe.read(_CHUNK_BYTES):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _limit_life(parent: int) -> None:
    """See that a busy sandbox ends if its worker is killed. An idle one ends with its input."""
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
        kernel.SetInformationJobObject(job, _JOB_LIMITS, limits, len(limits))
        kernel.AssignProcessToJobObject(job, this_process)
