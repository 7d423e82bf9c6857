"""A sandbox for macOS and Windows: a fresh interpreter each time, which nothing confines."""

import os
import socket
import sys
import threading

from autograder.sandbox import child
from autograder.sandbox.settings import SandboxSettings


def main(settings: SandboxSettings, port: int, password: str, scratch: str) -> None:
    threading.Thread(target=_leave_with_the_worker, daemon=True).start()
    child.prepare(settings.packages, settings.import_path)
    channel = socket.create_connection(("127.0.0.1", port))
    channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    channel.sendall(password.encode())
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    child.serve(channel.makefile("rb"), channel.makefile("wb"), settings, scratch)


def _leave_with_the_worker() -> None:
    os.read(0, 1)
    os._exit(1)
