"""A host for macOS and Windows: a fresh interpreter each time, which nothing confines."""

import os
import socket
import sys
import threading
from typing import Any

from autograder.sandbox import host


def main(settings: dict[str, Any]) -> None:
    threading.Thread(target=_leave_with_the_examiner, daemon=True).start()
    host.prepare(settings["packages"], settings["path"])
    channel = socket.create_connection(("127.0.0.1", settings["port"]))
    channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    channel.sendall(settings["password"].encode())
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    host.serve(channel, settings["asleep_seconds"])


def _leave_with_the_examiner() -> None:
    os.read(0, 1)
    os._exit(1)
