"""The Linux system calls that Python does not wrap: Landlock, seccomp, capabilities and prctl."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable
from functools import cache

NOBODY = 65534
"""The id of the user, and of the group, that owns no files."""
# Landlock's calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
# These are the kernel's LANDLOCK_ACCESS_FS_* flags. _REMOVE and _MAKE_PLAIN have two bits each.
_WRITE_FILE, _READ_FILE, _READ_FOLDER = 1 << 1, 1 << 2, 1 << 3
_REMOVE, _MAKE_PLAIN, _MOVE, _TRUNCATE = 0b11 << 4, 0b11 << 7, 1 << 13, 1 << 14
_READ = _READ_FILE | _READ_FOLDER
_WRITE = _READ | _WRITE_FILE | _REMOVE | _MAKE_PLAIN | _MOVE | _TRUNCATE
_FOR_A_FILE = _READ_FILE | _WRITE_FILE | _TRUNCATE
# How many rights over files each version of Landlock knows. Later versions know all 16.
_FILE_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_ALL_FILE_RIGHTS = 16
# These are the options of prctl that we use.
_SET_DEATH_SIGNAL, _SET_DUMPABLE, _SET_SECCOMP, _NO_NEW_PRIVILEGES = 1, 4, 22, 38
_SECCOMP_FILTER = 2
_CAPABILITY_VERSION = 0x20080522

# These are the system calls that seccomp allows student code, with the commonest first. Each has
# its number on x86-64 and on ARM64, where some do not exist. A call that is not listed here fails.
_ALLOWED = {
    "recvfrom": (45, 207),
    "read": (0, 63),
    "write": (1, 64),
    "mmap": (9, 222),
    "munmap": (11, 215),
    "brk": (12, 214),
    "mprotect": (10, 226),
    "mremap": (25, 216),
    "madvise": (28, 233),
    "futex": (202, 98),
    "close": (3, 57),
    "lseek": (8, 62),
    "pread64": (17, 67),
    "readv": (19, 65),
    "writev": (20, 66),
    "stat": (4, None),
    "fstat": (5, 80),
    "lstat": (6, None),
    "newfstatat": (262, 79),
    "statx": (332, 291),
    "getdents64": (217, 61),
    "getcwd": (79, 17),
    "dup": (32, 23),
    "dup2": (33, None),
    "dup3": (292, 24),
    "access": (21, None),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "readlink": (89, None),
    "readlinkat": (267, 78),
    "chdir": (80, 49),
    # These change files. Landlock, or running as `nobody`, limits them to the scratch folder.
    "pwrite64": (18, 68),
    "ftruncate": (77, 46),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "rmdir": (84, None),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "alarm": (37, None),
    "setitimer": (38, 103),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "sigaltstack": (131, 132),
    "restart_syscall": (219, 128),
    "clock_gettime": (228, 113),
    "clock_getres": (229, 114),
    "gettimeofday": (96, 169),
    "time": (201, None),
    "times": (100, 153),
    "getrusage": (98, 165),
    "nanosleep": (35, 101),
    "clock_nanosleep": (230, 115),
    "select": (23, None),
    "pselect6": (270, 72),
    "poll": (7, None),
    "ppoll": (271, 73),
    "epoll_create1": (291, 20),
    "epoll_ctl": (233, 21),
    "epoll_wait": (232, None),
    "epoll_pwait": (281, 22),
    "getsockname": (51, 204),
    "sysinfo": (99, 179),
    "umask": (95, 166),
    "sched_yield": (24, 124),
    "sched_getaffinity": (204, 123),
    "getpid": (39, 172),
    "gettid": (186, 178),
    "getuid": (102, 174),
    "geteuid": (107, 175),
    "getgid": (104, 176),
    "getegid": (108, 177),
    "getrandom": (318, 278),
    "uname": (63, 160),
    "exit": (60, 93),
    "exit_group": (231, 94),
}
# Copying or saving a file makes these calls, which Landlock cannot limit. They report success and
# do nothing.
_IGNORED = {
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "listxattr": (194, 11),
    "llistxattr": (195, 12),
    "fsync": (74, 82),
    "fdatasync": (75, 83),
    "msync": (26, 227),
}
# These calls are allowed only with certain arguments.
_OPEN, _OPENAT, _UTIMENSAT = (2, None), (257, 56), (280, 88)
_FCNTL, _IOCTL = (72, 25), (16, 29)
_SOCKETPAIR, _SENDTO = (53, 199), (44, 206)
# For each machine: its column in the tables above, and the kernel's AUDIT_ARCH value.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_SOCKET_TYPE_MASK = 0xF

Instruction = tuple[int, int, int, int]
"""Classic BPF: the operation, how far to jump if true and if false, and the operand."""

_LOAD, _IF_EQUAL, _AND, _RETURN = 0x20, 0x15, 0x54, 0x06
# The byte offsets of the fields in the kernel's `struct seccomp_data`.
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
_IGNORE = (_RETURN, 0, 0, 0x00050000)
_REFUSE = (_RETURN, 0, 0, 0x00050000 | errno.EPERM)
_NOT_A_TERMINAL = (_RETURN, 0, 0, 0x00050000 | errno.ENOTTY)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | None) -> int:
    """Call a function of the C library, and raise `OSError` if it fails."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc(), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_ruleset(readable: Iterable[str], writable: Iterable[str]) -> int:
    """Return a ruleset that allows these files and folders, and nothing else."""
    version = _call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    file_rights = (1 << _FILE_RIGHTS_BY_VERSION.get(version, _ALL_FILE_RIGHTS)) - 1
    # A ruleset refuses each right that it "handles", unless a rule allows it.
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
    """Make this process undumpable. RLIMIT_CORE is ignored where a crash reporter takes dumps."""
    _call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)


def die_with(parent: int, signal: int) -> None:
    """Have this process sent `signal` when `parent` ends, or at once if it has ended."""
    _call("prctl", _SET_DEATH_SIGNAL, signal, 0, 0, 0)
    if os.getppid() != parent:
        os.kill(os.getpid(), signal)


def cpu_clock(pid: int) -> int:
    """Return the id of the clock for another process's CPU time, like clock_getcpuclockid."""
    return (~pid << 3) | 2


def seccomp_filter() -> bytes:
    """Return the seccomp filter for this machine, as the BPF program that the kernel takes."""
    # These are imported here because Windows lacks them, and must be able to import this file.
    import fcntl
    import termios

    machine = os.uname().machine
    if machine not in _MACHINES or struct.calcsize("P") != 8:
        raise OSError(f"there is no system-call filter for this kind of machine ({machine})")
    column, architecture = _MACHINES[machine]
    program = [_load(_ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), _REFUSE, _load(_NUMBER)]
    # Other fcntl commands can lock files, or have a signal sent to any process.
    harmless = fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_DUPFD_CLOEXEC
    commands = [part for command in harmless for part in _when(command, [_ALLOW])]
    is_stream = [_argument(1), (_AND, 0, 0, _SOCKET_TYPE_MASK)]
    is_stream += _when(socket.SOCK_STREAM, [_ALLOW])
    rules = [
        *((numbers, [_ALLOW]) for numbers in _ALLOWED.values()),
        *((numbers, [_IGNORE]) for numbers in _IGNORED.values()),
        (_OPEN, _opening(flags_argument=1)),
        (_OPENAT, _opening(flags_argument=2)),
        # Ignore setting a file's times. But `Path.touch` passes none, and must fail to make a file.
        (_UTIMENSAT, [_argument(2), *_when(0, [_REFUSE]), _IGNORE]),
        # FIONBIO makes a socket non-blocking. Other ioctls get ENOTTY, so Python tries fcntl.
        (_IOCTL, [_argument(1), *_when(termios.FIONBIO, [_ALLOW]), _NOT_A_TERMINAL]),
        (_FCNTL, [_argument(1), *commands, _REFUSE]),
        # asyncio wakes itself through a pair of stream sockets, which can reach only each other.
        (_SOCKETPAIR, [_argument(0), *_when(socket.AF_UNIX, is_stream), _REFUSE]),
        # Allow sending only with no address (its length is 0), which reaches the socket's own pair.
        (_SENDTO, [_argument(5), *_when(0, [_ALLOW]), _REFUSE]),
    ]
    for numbers, instructions in rules:
        if (number := numbers[column]) is not None:
            program += _when(number, instructions)
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, _REFUSE])


def _load(offset: int) -> Instruction:
    return _LOAD, 0, 0, offset


def _argument(position: int) -> Instruction:
    """Load the low 32 bits of one of the call's arguments, counted from 0."""
    return _load(_ARGUMENTS + 8 * position)


def _when(value: int, then: list[Instruction]) -> list[Instruction]:
    """Run `then` if the loaded value equals `value`, and otherwise jump over it."""
    return [(_IF_EQUAL, 0, len(then), value), *then]


def _opening(flags_argument: int) -> list[Instruction]:
    """Refuse O_TRUNC without write access, since early Landlock lets that empty a file."""
    return [
        _argument(flags_argument),
        (_AND, 0, 0, os.O_TRUNC | os.O_WRONLY | os.O_RDWR),
        *_when(os.O_TRUNC, [_REFUSE]),
        *_when(os.O_TRUNC | os.O_WRONLY | os.O_RDWR, [_REFUSE]),
        _ALLOW,
    ]
