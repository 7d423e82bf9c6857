"""A sandbox for macOS and Windows: a fresh interpreter each time, which nothing confines."""

import os
from typing import NoReturn

from autograder.runner.processes import take_standard_streams
from autograder.sandbox import child
from autograder.sandbox.settings import SandboxSettings


def main(settings: SandboxSettings, scratch: str) -> None:
    reader, writer = take_standard_streams()
    child.prepare(settings.packages, settings.import_path, settings.runs_tests)
    errors, real_exit = os.dup(2), os._exit
    os.dup2(1, 2)

    def announce_and_exit(status: int) -> NoReturn:
        """Tell the worker that the process ends by its own choice: see `SocketProcess`."""
        os.write(errors, b"\nexit %d\n" % (status & 255))
        real_exit(status)

    os._exit = announce_and_exit
    child.serve(reader, writer, settings, scratch)
