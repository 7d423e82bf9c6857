"""A worker: the process that holds the checks, and alone decides whether they pass.

`grading.workers` starts it and sends it requests, and `grading.server` works out the answers. The
two ends trust each other and take turns to send a pickle. Nothing from a sandbox is unpickled.

Checks may keep state, which must not pass from one student to the next. So on Linux each request is
answered in a fork. On other systems, or with WebAssembly, the checks are collected again each time.
"""

import gc
import os
import pickle
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from autograder.course import Materials
from autograder.files import error_message, write_tree
from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy
from autograder.runner.processes import take_standard_streams
from autograder.sandbox import GraderFault, linux
from autograder.sandbox.child import import_if_present
from autograder.sandbox.guards import GuardChoice
from autograder.sandbox.spawners import tie_children_to_this_process
from autograder.source.check_files import with_sandbox_tests

_FORK_CPU_SECONDS = 600
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# Importing these runs none of an assignment's code, so the worker itself may import them.
_STATELESS_PACKAGES = ("numpy", "autograder", *sys.stdlib_module_names)


def main() -> None:
    requests, replies = take_standard_streams()
    materials, policy = pickle.load(requests)
    private = Path(tempfile.mkdtemp(prefix="autograder-")).resolve()
    # A fork exits without deleting its temporary files, so put them where we will delete them.
    tempfile.tempdir = str(private)

    def clean_up_and_exit(*signal_arguments: object) -> NoReturn:
        shutil.rmtree(private, ignore_errors=True)
        if sys.platform != "win32" and os.getpgrp() == os.getpid():
            # A sandbox in an endless loop would not notice that we had gone.
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)

    signal.signal(signal.SIGTERM, clean_up_and_exit)
    tie_children_to_this_process()
    if sys.platform == "linux":
        linux.die_with(os.getppid(), signal.SIGTERM)
    try:
        _send_result(partial(_serve, materials, policy, private, requests, replies), replies)
    finally:
        clean_up_and_exit()


def _serve(
    materials: Materials,
    policy: ConfinementPolicy,
    private: Path,
    requests: BinaryIO,
    replies: BinaryIO,
) -> None:
    """Answer requests until the pipe closes. All the worker's files are kept in `private`."""
    assignment = with_sandbox_tests(
        materials.assignment,
        [*materials.visible_checks, *materials.hidden_checks],
        materials.files_beside_student(hidden=True),
    )
    data_folder = private / "data"
    data_folder.mkdir()
    write_tree(data_folder, {name: materials.public[name] for name in assignment.data})
    guards = GuardChoice(assignment, data_folder, private, policy)

    # These import pytest, which is put off until now so that the launcher gets ready meanwhile.
    from autograder.grading import server
    from autograder.grading.suite import Suite

    suite = Suite(materials, private / "suite", guards)
    # A fork soon ends and takes its garbage with it, so garbage is collected only rarely.
    gc.freeze()
    gc.enable()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

    # On macOS NumPy can crash after a fork, and Windows has no fork. With WebAssembly we do not
    # fork even on Linux, so that our tests cover the path that laptops take.
    can_fork = sys.platform == "linux" and suite.spawner.confinement is not Confinement.WASM
    checks_have_run = False
    with closing(suite.spawner), suppress(EOFError):
        while True:
            function, arguments = pickle.load(requests)
            if checks_have_run:
                suite.close()
                suite = Suite(materials, suite.folder, guards)
            answer = partial(getattr(server, function), suite, *arguments)
            if can_fork:
                _in_a_fork(partial(_send_result, answer, replies))
            else:
                _send_result(answer, replies)
                checks_have_run = True


def _send_result(work: Callable[[], Any], replies: BinaryIO) -> None:
    """Send what `work` returns or raises. A `ChildProcessError` says that a new try may succeed."""
    try:
        reply = work()
    except KitError as error:
        reply = error
    except GraderFault as fault:
        reply = ChildProcessError(str(fault))
    except OSError as error:
        reply = ChildProcessError(error_message(error))
    except Exception as error:
        reply = ChildProcessError(repr(error))
    replies.write(pickle.dumps(reply))
    replies.flush()


def _in_a_fork(work: Callable[[], None]) -> None:
    """Do `work` in a copy of this process, so that it leaves nothing behind."""
    import resource

    parent, known_modules = os.getpid(), set(sys.modules)
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            linux.die_with(parent, signal.SIGKILL)
            resource.setrlimit(resource.RLIMIT_CPU, (_FORK_CPU_SECONDS, _FORK_CPU_SECONDS))
            work()
            imported = [name for name in sys.modules if name not in known_modules]
            os.write(writer, " ".join(imported).encode())
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        imported = pipe.read().split()
    if os.waitpid(child, 0)[1] != 0:
        raise ChildProcessError("the worker's process was stopped")
    # Import what the fork had to import, such as `numpy.testing`, so later forks start with it.
    import_if_present(name for name in imported if name.partition(".")[0] in _STATELESS_PACKAGES)
