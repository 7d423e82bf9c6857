"""A worker: the process that holds the checks, and alone decides whether they pass.

`grading.workers` starts it and sends it requests, and `grading.server` works out the answers. The
two ends trust each other and take turns to send a pickle. Nothing from a sandbox is unpickled.

Checks may keep state, and none of it may pass from one student to the next. With Linux's guards,
each request is therefore answered in a fork. Elsewhere it is answered in this process, which then
forgets the checks' modules and collects them again.
"""

from __future__ import annotations

import gc
import importlib
import os
import pickle
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

from autograder.files import explained, write_tree
from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy
from autograder.runner.processes import take_standard_streams
from autograder.runner.scratch import is_loaded_from
from autograder.sandbox import linux
from autograder.sandbox.guards import first_choice, strongest_spawner
from autograder.sandbox.process import tie_children_to_this_process
from autograder.sandbox.spawners import GraderFault, Spawner
from autograder.source.check_files import as_sandbox_needs_it

if TYPE_CHECKING:
    from autograder.course import Materials
    from autograder.grading.server import Server
    from autograder.grading.suite import Suite

_FORK_CPU_SECONDS = 600
# A fork ends soon, and takes its garbage with it.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_STATELESS_PACKAGES = ("numpy", "autograder", *sys.stdlib_module_names)


def main() -> None:
    requests, replies = take_standard_streams()
    materials, policy = pickle.load(requests)
    scratch = Path(tempfile.mkdtemp(prefix="autograder-")).resolve()
    # Forks end without tidying up, so their temporary files have to go with this folder.
    tempfile.tempdir = str(scratch)

    def leave(*cause: object) -> NoReturn:
        shutil.rmtree(scratch, ignore_errors=True)
        if sys.platform != "win32" and os.getpgrp() == os.getpid():
            # A sandbox in an endless loop would not notice that we had gone.
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    tie_children_to_this_process()
    if sys.platform == "linux":
        linux.die_with(os.getppid(), signal.SIGTERM)
    try:
        with closing(_RequestLoop(materials, policy, scratch, requests, replies)) as loop:
            loop.run()
    except KitError as error:
        _send(replies, error)
    except OSError as error:
        print(explained(error), file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        leave()


class _RequestLoop:
    """Answers requests until the pipe closes. It keeps all its files in `scratch`."""

    def __init__(
        self,
        materials: Materials,
        policy: ConfinementPolicy,
        scratch: Path,
        requests: BinaryIO,
        replies: BinaryIO,
    ) -> None:
        self._materials = materials
        self._requests = requests
        self._replies = replies
        self._suite_folder = scratch / "suite"
        self._data_folder = scratch / "work"
        self._data_folder.mkdir()
        assignment = as_sandbox_needs_it(
            materials.assignment,
            [*materials.visible_checks, *materials.hidden_checks],
            materials.files_beside_student(hidden=True),
        )
        write_tree(self._data_folder, {name: materials.public[name] for name in assignment.data})
        # Its launcher gets ready while this process imports pytest and collects the checks.
        first = first_choice(assignment, self._data_folder, scratch, policy)
        self._choose_spawner = partial(
            strongest_spawner, assignment, self._data_folder, scratch, policy, first
        )
        self._spawner: Spawner | None = None
        self._request: tuple[str, Any] | None = None

    def run(self) -> None:
        from autograder.grading.suite import Suite

        self._request = self._next_request()
        while self._request:
            with _modules_forgotten(self._suite_folder):
                Suite(self._materials, self._suite_folder, self._serve).open()

    def close(self) -> None:
        if self._spawner:
            self._spawner.close()

    def _serve(self, suite: Suite) -> None:
        """Answer requests for as long as these checks have not run in this process."""
        from autograder.grading.server import Server

        server = Server(suite, self._data_folder, self._chosen_spawner)
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        checks_are_unused = True
        while self._request and checks_are_unused:
            kind, argument = self._request
            server.prepare(kind)
            answer = partial(self._answer, server, kind, argument)
            if self._can_fork():
                _in_a_fork(answer)
            else:
                answer()
                checks_are_unused = False
            self._request = self._next_request()

    def _chosen_spawner(self) -> Spawner:
        self._spawner = self._spawner or self._choose_spawner()
        return self._spawner

    def _can_fork(self) -> bool:
        # macOS's own NumPy can crash after a fork, and Windows has no fork. WebAssembly goes
        # without on Linux too, so that our tests take the path that a laptop takes.
        in_webassembly = self._spawner and self._spawner.confinement is Confinement.WASM
        return sys.platform == "linux" and not in_webassembly

    def _next_request(self) -> tuple[str, Any] | None:
        try:
            request: tuple[str, Any] = pickle.load(self._requests)
        except EOFError:
            return None
        return request

    def _answer(self, server: Server, kind: str, argument: Any) -> None:
        try:
            reply = server.answer(kind, argument)
        except KitError as error:
            reply = error
        except GraderFault as fault:
            reply = ChildProcessError(str(fault))
        except Exception as error:
            reply = ChildProcessError(
                explained(error) if isinstance(error, OSError) else repr(error)
            )
        _send(self._replies, reply)


def _send(replies: BinaryIO, reply: Any) -> None:
    replies.write(pickle.dumps(reply))
    replies.flush()


@contextmanager
def _modules_forgotten(folder: Path) -> Iterator[None]:
    """On leaving, forget the modules that were imported from `folder`, and any import hooks."""
    path, hooks, known = list(sys.path), list(sys.meta_path), set(sys.modules)
    yield
    sys.path[:], sys.meta_path[:] = path, hooks
    for name in sys.modules.keys() - known:
        if is_loaded_from(sys.modules[name], folder):
            del sys.modules[name]


def _in_a_fork(work: Callable[[], None]) -> None:
    """Do `work` in a copy of this process, so that it leaves nothing behind."""
    import resource

    parent, known = os.getpid(), set(sys.modules)
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            linux.die_with(parent, signal.SIGKILL)
            resource.setrlimit(resource.RLIMIT_CPU, (_FORK_CPU_SECONDS, _FORK_CPU_SECONDS))
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            work()
            with os.fdopen(writer, "w") as pipe:
                pipe.write(" ".join(name for name in sys.modules if name not in known))
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        imported = pipe.read().split()
    if os.waitpid(child, 0)[1] != 0:
        raise ChildProcessError("the worker's process was stopped")
    # What one fork had to import, the next will need too.
    for name in imported:
        if name.partition(".")[0] in _STATELESS_PACKAGES:
            with suppress(Exception):
                importlib.import_module(name)
