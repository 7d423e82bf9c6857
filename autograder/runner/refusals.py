"""Refuses student code what confinement would refuse, in the same words at home and when graded.

This is for honest code, which it also keeps from doing harm by accident. Code can get round it.
Under the grader it then meets the real guards, in `autograder.sandbox`.
"""

import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.util import resolve_name
from pathlib import Path
from types import FrameType
from typing import Any

from autograder.runner.scratch import Scratch
from autograder.source.statements import STOP

_NEVER = {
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
_ACTIONS = {event: action for action, events in _NEVER.items() for event in events.split()}
_CHANGES = {"os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.chmod", "os.chown", "os.utime"}
_LOOKS = {"os.listdir", "os.scandir", "os.chdir"}
_WATCHED = {*_ACTIONS, *_CHANGES, *_LOOKS, "open", "os.truncate", "sqlite3.connect"}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Debuggers and imports do their own work on top of the student's frames.
_NOT_THE_STUDENT = (
    *("autograder.runner.", "importlib._bootstrap", "_frozen_importlib", "zipimport", "_pytest."),
    *("bdb", "pdb", "ipdb", "pudb", "pydev", "_pydev", "debugpy", "thonny", "IPython", "coverage"),
)
# Packages ask the system about its cores and time zones.
_FOR_LIBRARIES = (
    *(str(Path(os.__file__).parent), "/proc", "/sys", "/usr/share/zoneinfo"),
    *(folder for folder in sys.path if folder.endswith("-packages")),
)


def student_frame(frame: FrameType | None) -> FrameType | None:
    """The student's frame on whose behalf `frame` is running, if it is."""
    while Scratch.current and frame:
        if STOP in frame.f_builtins:
            return frame
        if str(frame.f_globals.get("__name__")).startswith(_NOT_THE_STUDENT):
            break
        frame = frame.f_back
    return None


@functools.cache
def install() -> None:
    """From now on, watch what student code does while a `Scratch` is in use."""
    sys.addaudithook(_audit)
    for name in filter(vars(os).__contains__, ("pipe", "mkfifo")):
        setattr(os, name, _audited(f"os.{name}", getattr(os, name)))
    threading.Thread.start = _audited("threading.start", threading.Thread.start)  # type: ignore[method-assign]
    import_module = importlib.import_module

    @functools.wraps(import_module)
    def import_if_allowed(name: str, package: str | None = None) -> Any:
        if (caller := sys._getframe().f_back) and STOP in caller.f_builtins:
            return caller.f_builtins["__import__"](
                resolve_name(name, package), fromlist=["__name__"]
            )
        return import_module(name, package)

    importlib.import_module = import_if_allowed


def _audited(event: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Python raises no audit event of its own for these."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if student_frame(sys._getframe().f_back):
            _judge(event, args)
        return function(*args, **kwargs)

    return call


def _audit(event: str, arguments: Sequence[Any]) -> None:
    if event in _WATCHED and student_frame(sys._getframe().f_back):
        _judge(event, arguments)


def _judge(event: str, arguments: Sequence[Any]) -> None:
    if event in _ACTIONS:
        raise _refusal(_ACTIONS[event])
    if event == "sqlite3.connect":
        if arguments[0] != ":memory:":
            raise _refusal("keep a database in a file. Connect to ':memory:'")
    elif event == "os.truncate" and not isinstance(arguments[0], int):
        raise _refusal("use os.truncate. Open the file, and call its own truncate")
    else:
        writes = event in _CHANGES or (event == "open" and bool(arguments[2] & _WRITING))
        for name in arguments[: 2 if event == "os.rename" else 1]:
            if name is not None and not isinstance(name, int):
                _judge_path(os.fsdecode(name), writes)


def _judge_path(name: str, writes: bool) -> None:
    scratch, path = Scratch.current, Path(os.path.abspath(name))  # noqa: PTH100
    assert scratch is not None
    if name == os.devnull:
        return
    if path in scratch.data or path in scratch.data.values():
        if writes:
            raise _refusal(f"change {path.name}, which comes with the assignment")
    elif path.is_relative_to(scratch.folder):
        if writes:
            scratch.note_write()
    elif writes or not _is_for_libraries(path):
        raise _refusal(
            f"{'write to' if writes else 'read'} {name}, which is outside its working folder. "
            "Use a plain file name, such as 'log.txt'"
        )


def _is_for_libraries(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _FOR_LIBRARIES) or any(
        str(folder) in getattr(sys.modules.get(folder.name), "__path__", ())
        for folder in path.parents
    )


def _refusal(action: str) -> PermissionError:
    return PermissionError(f"graded code may not {action}")
