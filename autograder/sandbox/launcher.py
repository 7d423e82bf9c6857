"""The process that forks confined sandboxes, on Linux.

A fork inherits its parent's memory. So this is a fresh interpreter, which has never held the
reference, a hidden check or a student's work.
"""

import os
import pickle
import resource
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

from autograder.runner.processes import take_standard_streams
from autograder.runner.scratch import MAX_MIB
from autograder.sandbox import child, codec, linux

_OPEN_FILES = 64
_LONGEST_MESSAGE = 4096


def main() -> None:
    """Start and end sandboxes, as `LinuxSpawner` asks on the socket that is our standard input.

    A message with a socket asks for a sandbox that talks on it, and is answered with the pid. A
    message with a pid ends that sandbox, and is answered with its exit status.
    """
    reader, writer = take_standard_streams()
    with reader, writer:
        requests = socket.fromfd(reader.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
    settings, sandboxes, readable, jail = pickle.loads(Path(sys.argv[-1]).read_bytes())
    assignment, launcher_pid = settings.assignment, os.getpid()
    child.prepare(assignment.packages, settings.import_path, runs_tests=bool(assignment.tests))
    guards = _Guards(assignment.limits.memory_mib, sandboxes, readable, jail)
    while True:
        message, sockets, _, _ = socket.recv_fds(requests, _LONGEST_MESSAGE, 1)
        if not message:
            return
        if sockets:
            answer = os.fork()
            if answer == 0:
                requests.close()
                _become_sandbox(sockets[0], launcher_pid, guards, settings)
            os.close(sockets[0])
        else:
            os.kill(int(message), signal.SIGKILL)
            answer = os.waitstatus_to_exitcode(os.waitpid(int(message), 0)[1])
        requests.send(b"%d" % answer)


class _Guards:
    """Linux's guards. They are prepared once, and switched on in each fork.

    `sandboxes` is the parent of every scratch folder. Landlock is used if `readable` lists any
    paths, and `chroot` is used if `jail` names a folder.
    """

    def __init__(self, memory_mib: int, sandboxes: str, readable: list[str], jail: str) -> None:
        self._jail = jail
        self._ruleset = linux.landlock_ruleset(readable, [sandboxes, os.devnull]) if readable else 0
        self._top_folders = {_top_folder(path, apart_from=sandboxes) for path in readable}
        self._filter = linux.seccomp_filter() if readable or jail else b""
        pages_in_use = int(Path("/proc/self/statm").read_text().split()[0])
        self._limits = {
            resource.RLIMIT_AS: pages_in_use * resource.getpagesize() + memory_mib * 2**20,
            resource.RLIMIT_FSIZE: MAX_MIB * 2**20 + 1,
            resource.RLIMIT_NOFILE: _OPEN_FILES,
            resource.RLIMIT_CORE: 0,
        }

    def switch_on(self, scratch: str, parent: int) -> None:
        if self._jail:
            os.chroot(self._jail)
            os.chdir("/")
            os.setgroups([])
            os.setgid(linux.NOBODY)
            os.setuid(linux.NOBODY)
        if self._ruleset:
            # The prepared ruleset has hundreds of rules, and allows every sandbox's scratch folder.
            # This second one is quick to make, and allows only this sandbox's. Both apply.
            own = linux.landlock_ruleset(self._top_folders, [scratch, os.devnull])
            linux.drop_capabilities()
            linux.enter_landlock(own)
            linux.enter_landlock(self._ruleset)
        os.dup2(1, 2)
        for kind, limit in self._limits.items():
            ceiling = resource.getrlimit(kind)[1]
            limit = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
            resource.setrlimit(kind, (limit, limit))
        # `setuid` would undo the next two settings, so they come after it.
        linux.forbid_core_dumps()
        linux.die_with(parent, signal.SIGKILL)
        if self._filter:
            linux.enter_seccomp(self._filter)


def _top_folder(path: str, apart_from: str) -> str:
    """Return the outermost folder that holds `path` but not `apart_from`, such as `/usr`."""
    real = Path(path).resolve()
    shared = Path(os.path.commonpath([real, apart_from]))
    return str(Path(*real.parts[: len(shared.parts) + 1]))


def _become_sandbox(
    descriptor: int, parent: int, guards: _Guards, settings: child.SandboxSettings
) -> NoReturn:
    try:
        channel = socket.socket(fileno=descriptor)
        # The folder's name is sent after the fork, so that no other sandbox inherits it.
        scratch = os.fsdecode(channel.recv(_LONGEST_MESSAGE))
        try:
            guards.switch_on(scratch, parent)
        except OSError as error:
            channel.send(codec.encode(str(error)))
        else:
            # Write to the socket as a file, since seccomp restricts the calls for sending.
            child.serve(channel.makefile("rb"), os.fdopen(descriptor, "wb"), settings, scratch)
    finally:
        os._exit(1)
