"""The Linux system calls that Python does not wrap: Landlock, capabilities and prctl."""

import ctypes
import os
import struct
from collections.abc import Iterable
from functools import cache

NOBODY = 65534
"""The id of the user, and of the group, that owns no files."""
# Landlock's calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _READ_FILE, _READ_FOLDER = 1 << 1, 1 << 2, 1 << 3
_REMOVE, _MAKE_PLAIN, _MOVE, _TRUNCATE = 0b11 << 4, 0b11 << 7, 1 << 13, 1 << 14
_READ = _READ_FILE | _READ_FOLDER
_WRITE = _READ | _WRITE_FILE | _REMOVE | _MAKE_PLAIN | _MOVE | _TRUNCATE
_FOR_A_FILE = _READ_FILE | _WRITE_FILE | _TRUNCATE
# How many rights over files each version of Landlock knows. Later versions know all 16.
_FILE_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_ALL_FILE_RIGHTS = 16
_SET_DEATH_SIGNAL, _SET_DUMPABLE, _SET_SECCOMP, _NO_NEW_PRIVILEGES = 1, 4, 22, 38
_SECCOMP_FILTER = 2
_CAPABILITY_VERSION = 0x20080522


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    result: int = getattr(_libc(), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_ruleset(readable: Iterable[str], writable: Iterable[str]) -> int:
    """Return a ruleset that allows these files and folders, and nothing else."""
    version = _call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    file_rights = (1 << _FILE_RIGHTS_BY_VERSION.get(version, _ALL_FILE_RIGHTS)) - 1
    tcp = 0b11 if version >= 4 else 0
    signals_and_sockets = 0b11 if version >= 6 else 0
    handled = struct.pack("QQQ", file_rights, tcp, signals_and_sockets)
    ruleset = _call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    wanted = dict.fromkeys(readable, _READ) | dict.fromkeys(writable, _WRITE)
    for path in wanted:
        opened = os.open(path, os.O_PATH)
        rights = wanted[path] & file_rights
        if not os.path.isdir(path):  # noqa: PTH112
            rights &= _FOR_A_FILE
        _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, opened), 0)
        os.close(opened)
    return ruleset


def enter_landlock(ruleset: int) -> None:
    """Enter `ruleset`, and close it. A process may do only what all its rulesets allow."""
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def enter_seccomp(program: bytes) -> None:
    instructions = ctypes.create_string_buffer(program)
    description = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("prctl", _SET_SECCOMP, _SECCOMP_FILTER, description, 0, 0)


def drop_capabilities() -> None:
    _call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def forbid_core_dumps() -> None:
    """Forbid them outright. A size limit is ignored where a crash reporter takes the dump."""
    _call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)


def die_with(parent: int, signal: int) -> None:
    """Have this process sent `signal` when `parent` ends, or at once if it has ended."""
    _call("prctl", _SET_DEATH_SIGNAL, signal, 0, 0, 0)
    if os.getppid() != parent:
        os.kill(os.getpid(), signal)


def cpu_clock(pid: int) -> int:
    """Return the id of the clock for another process's CPU time, like clock_getcpuclockid."""
    return (~pid << 3) | 2
