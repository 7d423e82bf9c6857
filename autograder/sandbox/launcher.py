"""Forks confined hosts, on Linux. It is a fresh interpreter that has never held a secret."""

import gc
import os
import resource
import signal
import socket
import struct
from pathlib import Path
from typing import Any, NoReturn

from autograder.sandbox import codec, host, linux, seccomp

NUMBER = struct.Struct("i")
_NOBODY = 65534
_OPEN_FILES = 64


def main(settings: dict[str, Any]) -> None:
    """A message with a socket asks for a host on it. One with a pid ends that host."""
    control = socket.socket(fileno=settings["control"])
    host.prepare(settings["packages"], settings["path"])
    guards = _Guards(settings)
    # Keeps the collector from touching, and so copying, every page in each host.
    gc.freeze()
    while True:
        message, sockets, _, _ = socket.recv_fds(control, NUMBER.size, 1)
        if not message:
            return
        if sockets:
            parent = os.getpid()
            if (answer := os.fork()) == 0:
                _become_host(sockets[0], parent, guards, settings["asleep_seconds"])
            os.close(sockets[0])
        else:
            [pid] = NUMBER.unpack(message)
            os.kill(pid, signal.SIGKILL)
            answer = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        control.send(NUMBER.pack(answer))


class _Guards:
    """All the work that can be done once, ahead of every fork."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._control: int = settings["control"]
        self._jail: str | None = settings["jail"]
        self._ruleset = linux.landlock_ruleset(settings["readable"]) if settings["readable"] else 0
        self._filter = seccomp.filter_program() if self._ruleset or self._jail else b""
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        self._limits = {
            resource.RLIMIT_AS: mapped + settings["memory_mib"] * 2**20,
            resource.RLIMIT_NOFILE: _OPEN_FILES,
            resource.RLIMIT_CORE: 0,
        }
        self._folder = Path.cwd()

    def switch_on(self, parent: int) -> None:
        if self._jail:
            os.chroot(self._jail)
            os.chdir(self._folder)
            os.setgroups([])
            os.setgid(_NOBODY)
            os.setuid(_NOBODY)
        if self._ruleset:
            linux.drop_capabilities()
            linux.enter_landlock(self._ruleset)
        os.dup2(1, 2)
        for descriptor in filter(None, (self._ruleset, self._control)):
            os.close(descriptor)
        for kind, limit in self._limits.items():
            ceiling = resource.getrlimit(kind)[1]
            limit = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
            resource.setrlimit(kind, (limit, limit))
        # Changing user clears both of these, so they come after it.
        linux.forbid_core_dumps()
        linux.die_with(parent, signal.SIGKILL)
        if self._filter:
            linux.enter_seccomp(self._filter)


def _become_host(descriptor: int, parent: int, guards: _Guards, asleep_seconds: float) -> NoReturn:
    try:
        channel = socket.socket(fileno=descriptor)
        try:
            guards.switch_on(parent)
        except OSError as error:
            channel.send(codec.encode(str(error)))
        else:
            host.serve(channel, asleep_seconds)
    finally:
        os._exit(1)
