"""The process that holds the checks and alone decides pass or fail.

`grading.workers` starts it, and `grading.server` then answers. The two ends trust each other and
take turns to send a pickle; nothing that a sandbox sends is ever unpickled.
"""

import os
import pickle
import shutil
import signal
import sys
import tempfile
import traceback
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from autograder.files import write_tree
from autograder.model.errors import KitError
from autograder.sandbox import linux
from autograder.sandbox.guards import first_choice, strongest_spawner
from autograder.sandbox.spawners import Spawner


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a check prints must not land among the replies.
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    materials, policy = pickle.load(requests)
    scratch = Path(tempfile.mkdtemp(prefix="autograder-")).resolve()
    # Forks end without tidying up, so what they leave has to go with this folder.
    tempfile.tempdir = str(scratch)

    def leave(*cause: object) -> NoReturn:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    if sys.platform == "linux":
        linux.die_with(os.getppid(), signal.SIGTERM)
    try:
        assignment, work = materials.assignment, scratch / "work"
        work.mkdir()
        write_tree(work, {name: materials.public[name] for name in assignment.data})
        # Its launcher gets ready while pytest is imported and collects the checks.
        first = first_choice(assignment, work, scratch, policy)
        from autograder.grading.server import Server
        from autograder.grading.suite import Suite

        def spawner() -> Spawner:
            strongest = strongest_spawner(assignment, work, scratch, policy, first)
            return resources.enter_context(closing(strongest))

        with ExitStack() as resources:
            server = Server(work, spawner, requests, partial(_send, replies))
            Suite(materials, scratch / "suite", server.serve).open()
    except KitError as error:
        _send(replies, error)
    except BaseException:
        traceback.print_exc()
    finally:
        leave()


def _send(replies: BinaryIO, reply: Any) -> None:
    replies.write(pickle.dumps(reply))
    replies.flush()
