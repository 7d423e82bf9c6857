"""Stops student code from using the network, other programs and files outside its own folder.

An audit hook raises a PermissionError, called a refusal, with the same message at home and under
the grader. The hook is only a guide for honest code. `autograder.sandbox` is the real barrier.
"""

import errno
import functools
import importlib
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

from autograder.runner.scratch import Scratch
from autograder.source.statements import STOP

E = TypeVar("E", bound=BaseException)

SYSTEM_LIBRARIES = (f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}", "/usr/lib64")
ENVIRONMENT = {
    "MPLBACKEND": "Agg",
    "MPL_IGNORE_SYSTEM_FONTS": "1",
    # scikit-learn's `n_jobs` then runs in this process, where it would otherwise start others.
    "JOBLIB_MULTIPROCESSING": "0",
}
"""Environment variables that keep packages from trying things that would be refused."""

_EVENTS_BY_ACTION = {
    "start or signal a program": (
        "os.system os.exec os.fork os.forkpty os.posix_spawn os.spawn os.startfile os.pipe os.kill "
        "os.killpg subprocess.Popen pty.spawn webbrowser.open _winapi.CreateProcess "
        "_winapi.CreatePipe _winapi.CreateNamedPipe"
    ),
    "start a thread": "threading.start _thread.start_new_thread",
    "use the network": (
        "socket.__new__ socket.getaddrinfo socket.gethostbyname socket.gethostbyaddr urllib.Request"
    ),
    "link or lock files": "os.link os.symlink os.mkfifo fcntl.flock fcntl.lockf",
}
"""Python's audit events that are always refused, by the words that end "graded code may not"."""
_FORBIDDEN_ACTIONS = {
    event: action for action, events in _EVENTS_BY_ACTION.items() for event in events.split()
}
_WRITE_EVENTS = {
    "os.mkdir",
    "os.remove",
    "os.rmdir",
    "os.rename",
    "os.chmod",
    "os.chown",
    "os.utime",
}
_READ_EVENTS = {"os.listdir", "os.scandir", "os.chdir"}
_WATCHED_EVENTS = {
    *_FORBIDDEN_ACTIONS,
    *_WRITE_EVENTS,
    *_READ_EVENTS,
    "open",
    "os.truncate",
    "sqlite3.connect",
}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# What these modules do is not held against the student, even when student code has called them.
_NOT_THE_STUDENT = (
    *("autograder.runner.", "importlib._bootstrap", "_frozen_importlib", "zipimport", "_pytest."),
    *("bdb", "pdb", "ipdb", "pudb", "pydev", "_pydev", "debugpy", "thonny", "IPython", "coverage"),
)
# These modules may open a file of tests to quote a line of it, as a warning does.
_MODULES_THAT_QUOTE_LINES = ("warnings", "_py_warnings", "traceback", "logging")
_SYSTEM_REFUSALS = ("can't start new thread", "failed to map segment")
_MOST_REFUSALS = 50
_WITHOUT_LOCKS = "?nolock=1"


@functools.cache
def system_paths() -> list[str]:
    """List the system's files that packages may read: time zones, file types and libraries."""
    import mimetypes
    import zoneinfo

    file_types = map(str, mimetypes.knownfiles)
    return [*zoneinfo.TZPATH, *file_types, "/etc/ld.so.cache", *SYSTEM_LIBRARIES]


def hide_thread_pools() -> None:
    """Keep scikit-learn from looking for thread pools in /proc, which a sandbox cannot read."""
    with suppress(ImportError):
        import threadpoolctl  # type: ignore[import-untyped,import-not-found,unused-ignore]

        threadpoolctl.ThreadpoolController.__init__ = lambda it: setattr(it, "lib_controllers", [])


@functools.cache
def open_databases_without_locks() -> None:
    """Let imported tests use SQLite files. A sandbox cannot lock files, and has no need to."""
    sqlite: Any = importlib.import_module("sqlite3")
    usual = sqlite.connect

    @functools.wraps(usual)
    def connect(database: Any, *args: Any, **options: Any) -> Any:
        scratch, name = Scratch.current, os.fsdecode(database)
        if name == ":memory:" or options.get("uri") or not (scratch and scratch.has_imported_tests):
            return usual(database, *args, **options)
        if calling_frame(sys._getframe(1)):
            _refuse_forbidden_path(name, writes=True)
        path = _absolute(name)
        scratch.copy_before_writing(path)
        return usual(path.as_uri() + _WITHOUT_LOCKS, *args, **options | {"uri": True})

    sqlite.connect = sqlite.dbapi2.connect = connect


def is_students(frame: FrameType) -> bool:
    """Whether a frame runs the student's code, through our loader or as by `runpy.run_path`."""
    if STOP in frame.f_globals:
        return True
    scratch = Scratch.current
    return scratch is not None and frame.f_code.co_filename in scratch.student_files


def calling_frame(
    frame: FrameType | None, wanted: Callable[[FrameType], bool] = is_students
) -> FrameType | None:
    """Return the first `wanted` frame from `frame` upwards. Stop at `_NOT_THE_STUDENT` modules."""
    while Scratch.current and frame:
        if wanted(frame):
            return frame
        if str(frame.f_globals.get("__name__")).startswith(_NOT_THE_STUDENT):
            break
        frame = frame.f_back
    return None


def recorded(refusal: E) -> E:
    """Note and return a refusal, so that staff can be told if it costs the student a test."""
    if scratch := Scratch.current:
        scratch.refusals = [*scratch.refusals[-_MOST_REFUSALS:], refusal]
    return refusal


def take_refusal_behind(error: BaseException) -> str:
    """Return `refusal_behind(error)`, and forget that refusal, so no test is blamed on it."""
    refused = refusal_behind(error)
    if refused and (scratch := Scratch.current):
        causes = _with_causes(error)
        scratch.refusals = [each for each in scratch.refusals if each not in causes]
    return refused


def refusal_behind(error: BaseException) -> str:
    """If a refusal by this module or the system caused `error`, return its message, or else ""."""
    ours = Scratch.current.refusals if Scratch.current else []
    for cause in _with_causes(error):
        if cause in ours:
            return str(cause)
        denied = type(cause) is PermissionError and cause.errno in (errno.EPERM, errno.EACCES)
        is_plain = type(cause) in (RuntimeError, ImportError)
        if denied or (is_plain and any(words in str(cause) for words in _SYSTEM_REFUSALS)):
            return f"{type(cause).__name__}: {cause}"
    return ""


def refusal_caught_by_student() -> str:
    """Return the message of a refusal that reached the student's code, even if it was caught.

    A refusal that a library catches by itself, as when it counts the cores, does no harm.
    """
    for refusal in Scratch.current.refusals if Scratch.current else []:
        if any(is_students(frame) for frame, _ in traceback.walk_tb(refusal.__traceback__)):
            return str(refusal)
    return ""


def _with_causes(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def refuse_student(event: str, caller: FrameType) -> None:
    """Refuse an event such as "os.system" if student code led to the call. Tests are allowed."""
    if calling_frame(caller):
        raise _refusal(_FORBIDDEN_ACTIONS[event])


def refuse_test_modules(names: Iterable[str]) -> None:
    """Refuse to import a file of tests, since student code could then read or change the tests."""
    scratch = Scratch.current
    if scratch and (found := {path.stem for path in scratch.test_files}.intersection(names)):
        raise ModuleNotFoundError(f"graded code may not import {min(found)}")


def refuse_private_modules(names: Iterable[str]) -> None:
    """Refuse an import by student code if one of these modules is only for the hidden tests."""
    if (scratch := Scratch.current) and scratch.private_modules:
        for name in names:
            if getattr(sys.modules.get(name), "__file__", None) in scratch.private_modules:
                scratch.tampering.add(f"it imports {name}, which is for the hidden tests")
                raise ModuleNotFoundError(f"graded code may not import {name}")


@functools.cache
def install() -> None:
    """From now on, watch what student code does while a `Scratch` is in use."""
    sys.addaudithook(_audit)
    for name in ("pipe", "mkfifo"):
        if hasattr(os, name):
            setattr(os, name, _audited(f"os.{name}", getattr(os, name)))
    threading.Thread.start = _audited("threading.start", threading.Thread.start)  # type: ignore[method-assign]


def _audited(event: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function for which Python raises no audit event of its own."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if calling_frame(sys._getframe().f_back):
            _refuse_forbidden(event, args)
        return function(*args, **kwargs)

    return call


def _audit(event: str, arguments: Sequence[Any]) -> None:
    scratch = Scratch.current
    if scratch is None or event not in _WATCHED_EVENTS:
        return
    is_writing = (
        event == "open" and arguments[2] & _WRITE_FLAGS and not isinstance(arguments[0], int)
    )
    if is_writing and scratch.has_imported_tests:
        scratch.copy_before_writing(_absolute(os.fsdecode(arguments[0])))
    caller = sys._getframe().f_back
    if not calling_frame(caller):
        return
    # asyncio needs a pair of sockets that lead only to each other.
    if event == "socket.__new__" and calling_frame(caller, _makes_socket_pair):
        return
    if event == "open" and calling_frame(caller, _quotes_a_line):
        return
    _refuse_forbidden(event, arguments)


def _makes_socket_pair(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "socket" and "socketpair" in frame.f_code.co_name


def _quotes_a_line(frame: FrameType) -> bool:
    caller = frame.f_back.f_globals.get("__name__") if frame.f_back else ""
    return frame.f_globals.get("__name__") == "linecache" and caller in _MODULES_THAT_QUOTE_LINES


def _refuse_forbidden(event: str, arguments: Sequence[Any]) -> None:
    if event in _FORBIDDEN_ACTIONS:
        raise _refusal(_FORBIDDEN_ACTIONS[event])
    if event == "sqlite3.connect":
        if arguments[0] != ":memory:" and not str(arguments[0]).endswith(_WITHOUT_LOCKS):
            raise _refusal("keep a database in a file. Connect to ':memory:'")
    elif event == "os.truncate" and not isinstance(arguments[0], int):
        raise _refusal("use os.truncate. Open the file, and call its own truncate")
    else:
        writes = event in _WRITE_EVENTS or (event == "open" and bool(arguments[2] & _WRITE_FLAGS))
        for name in arguments[: 2 if event == "os.rename" else 1]:
            if name is not None and not isinstance(name, int):
                _refuse_forbidden_path(os.fsdecode(name), writes)


def _absolute(name: str) -> Path:
    return Path(os.path.abspath(name))  # noqa: PTH100


def _refuse_forbidden_path(name: str, writes: bool) -> None:
    scratch, path = Scratch.current, _absolute(name)
    assert scratch is not None
    if name == os.devnull:
        return
    if path in scratch.test_files or str(path) in scratch.private_modules:
        scratch.tampering.add("it opens a file of tests")
        raise PermissionError(f"graded code may not open {path.name}")
    if path in scratch.data or path in scratch.data.values():
        if writes and not (scratch.has_imported_tests and path in scratch.data):
            raise _refusal(f"change {path.name}, which comes with the assignment")
    elif path.is_relative_to(scratch.folder):
        if writes:
            scratch.note_write()
    elif scratch.has_imported_tests and not os.path.lexists(path.parent if writes else path):
        # Tests ask for files that do not exist, and expect FileNotFoundError.
        return
    elif writes or not _is_library_file(path):
        raise _refusal(
            f"{'write to' if writes else 'read'} {name}, which is outside its working folder. "
            "Use a plain file name, such as 'log.txt'"
        )


def _is_library_file(path: Path) -> bool:
    installed = [folder for folder in sys.path if folder.endswith("-packages")]
    readable = [str(Path(os.__file__).parent), *installed, *system_paths()]
    if any(path.is_relative_to(folder) for folder in readable):
        return True
    # A package that was installed in some other place is known by its own `__path__`.
    return any(
        str(folder) in getattr(sys.modules.get(folder.name), "__path__", ())
        for folder in path.parents
    )


def _refusal(action: str) -> PermissionError:
    return recorded(PermissionError(f"graded code may not {action}"))
