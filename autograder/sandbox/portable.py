"""A sandbox for macOS and Windows: a fresh interpreter each time, which nothing confines."""

import os
import socket
import sys
import threading
from typing import BinaryIO, NoReturn

from autograder.runner.processes import take_standard_streams
from autograder.sandbox import child
from autograder.sandbox.settings import OWN_EXIT_STATUSES, SandboxSettings

_real_exit = os._exit


def main(settings: SandboxSettings, port: int, password: str, scratch: str) -> None:
    from_worker, _ = take_standard_streams()
    threading.Thread(target=_leave_at_end_of, args=[from_worker], daemon=True).start()
    child.prepare(settings.packages, settings.import_path, settings.runs_tests)
    channel = socket.create_connection(("127.0.0.1", port))
    channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    channel.sendall(password.encode())
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    os._exit = _exit_with_own_status
    child.serve(channel.makefile("rb"), channel.makefile("wb"), settings, scratch)


def _leave_at_end_of(pipe: BinaryIO) -> None:
    """The worker writes nothing more to this pipe, which closes when the worker ends."""
    pipe.read(1)
    _real_exit(1)


def _exit_with_own_status(status: int) -> NoReturn:
    """Let the worker tell code that ends the program from a process that was killed."""
    _real_exit(status if status in OWN_EXIT_STATUSES else OWN_EXIT_STATUSES[0])
