"""The process that holds the checks and alone decides pass or fail.

It collects the suite once and forks for each submission, so that nothing carries over from one
student to the next. `grading.client` starts it. The two trust each other and exchange pickles;
nothing that a host sends is ever unpickled.
"""

import gc
import os
import pickle
import select
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from autograder.course import Materials
from autograder.files import write_tree
from autograder.grading import direct
from autograder.grading.examination import Desk, examine
from autograder.grading.stand_ins import StandIns
from autograder.grading.suite import Suite
from autograder.intake.choose import read_source
from autograder.model import HandedInFile, KitError, Marking, NeedsAttention
from autograder.sandbox import linux
from autograder.sandbox.guards import strongest_starter
from autograder.sandbox.starters import GraderFault
from autograder.student.diagnosis import Signature

# macOS's own NumPy can crash after a fork, and Windows has none.
FORKS = sys.platform == "linux"
_OWN_CPU_SECONDS = 600


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a check prints must not land among the replies.
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    materials, allow_unconfined = pickle.load(requests)
    scratch = Path(tempfile.mkdtemp(prefix="autograder-")).resolve()

    def leave(*cause: object) -> NoReturn:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    if FORKS:
        linux.die_with(os.getppid(), signal.SIGTERM)
    try:
        with ExitStack() as resources:

            def serve(suite: Suite) -> None:
                _Examiner(suite, scratch, allow_unconfined, resources).serve(requests, replies)

            Suite(materials, scratch / "suite", serve).open()
    except KitError as error:
        replies.write(pickle.dumps(error))
        replies.flush()
    except BaseException:
        traceback.print_exc()
    finally:
        leave()


class _Examiner:
    def __init__(
        self, suite: Suite, scratch: Path, allow_unconfined: bool, resources: ExitStack
    ) -> None:
        self._suite = suite
        self._materials: Materials = suite.materials
        self._scratch = scratch
        self._allow_unconfined = allow_unconfined
        self._resources = resources
        self._work = scratch / "work"
        self._work.mkdir()
        write_tree(self._work, {n: self._materials.public[n] for n in suite.assignment.data})

    def serve(self, requests: BinaryIO, replies: BinaryIO) -> None:
        while requests.peek():  # type: ignore[attr-defined]
            kind, argument = pickle.load(requests)
            if kind == "signatures":
                reply = pickle.dumps(
                    [vars(s) for found in self._signatures.values() for s in found]
                )
            elif kind == "verdicts":
                reply = _apart(
                    partial(direct.verdicts, self._suite, self._work, *argument), requests
                )
            else:
                reply = _apart(partial(self._marking, self._desk, argument), requests)
            replies.write(reply)
            replies.flush()
            if not FORKS:
                return

    @cached_property
    def _signatures(self) -> dict[str, list[Signature]]:
        return direct.signatures(self._suite, self._work)

    @cached_property
    def _desk(self) -> Desk:
        starter = strongest_starter(
            self._suite.assignment, self._work, self._scratch, self._allow_unconfined
        )
        self._resources.enter_context(closing(starter))
        desk = Desk(self._suite, starter, StandIns(self._materials), self._signatures)
        if FORKS:
            # Whatever Python and pytest set up on first use is then done once, not in every fork.
            reference = {self._suite.assignment.filename: self._materials.reference.encode()}
            _outcome(partial(self._marking, desk, reference))
        gc.freeze()
        return desk

    def _marking(self, desk: Desk, contents: Mapping[str, bytes]) -> Marking:
        files = [HandedInFile(name, partial(bytes, content)) for name, content in contents.items()]
        try:
            return examine(desk, read_source(files, self._suite.assignment))
        except NeedsAttention as doubt:
            return Marking(problem=str(doubt), confinement=desk.starter.confinement)


def _outcome(work: Callable[[], Any]) -> bytes:
    try:
        return pickle.dumps(work())
    except (GraderFault, Exception) as error:
        said = str(error) if isinstance(error, GraderFault) else repr(error)
        return pickle.dumps(ChildProcessError(said))


def _apart(work: Callable[[], Any], requests: BinaryIO) -> bytes:
    """Do `work` in a fork, and give it up as soon as nobody waits for it."""
    if not FORKS:
        return _outcome(work)
    import resource

    reading, writing = os.pipe()
    parent = os.getpid()
    if (child := os.fork()) == 0:
        try:
            linux.die_with(parent, signal.SIGKILL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CPU, (_OWN_CPU_SECONDS, _OWN_CPU_SECONDS))
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(_outcome(work))
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        if requests in select.select([pipe, requests], [], [])[0]:
            os.kill(child, signal.SIGKILL)
        reply = pipe.read()
    if os.waitpid(child, 0)[1]:
        return pickle.dumps(ChildProcessError("the examiner's process was stopped"))
    return reply
