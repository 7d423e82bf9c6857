"""A sandbox for macOS and Windows: a fresh interpreter each time, which nothing confines."""

import os
import socket
import sys
import threading
from typing import BinaryIO

from autograder.runner.processes import take_standard_streams
from autograder.sandbox import child
from autograder.sandbox.settings import SandboxSettings


def main(settings: SandboxSettings, port: int, password: str, scratch: str) -> None:
    from_worker, _ = take_standard_streams()
    threading.Thread(target=_leave_at_end_of, args=[from_worker], daemon=True).start()
    child.prepare(settings.packages, settings.import_path)
    channel = socket.create_connection(("127.0.0.1", port))
    channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    channel.sendall(password.encode())
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    child.serve(channel.makefile("rb"), channel.makefile("wb"), settings, scratch)


def _leave_at_end_of(pipe: BinaryIO) -> None:
    """The worker writes nothing more to this pipe, which closes when the worker ends."""
    pipe.read(1)
    os._exit(1)
