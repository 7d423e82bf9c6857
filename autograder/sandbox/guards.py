"""Chooses the strongest confinement that really holds here, by trying it against decoys."""

import os
import sys
from contextlib import closing
from pathlib import Path

from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy
from autograder.runner.limits import Interrupted
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import Request
from autograder.sandbox import ON_LINUX
from autograder.sandbox.remote import SandboxClient
from autograder.sandbox.spawners import GraderFault, LinuxSpawner, PortableSpawner, Spawner
from autograder.sandbox.wasm import downloads
from autograder.source.statements import compile_program

_SELF_TEST = """
import _socket, os, sys

def breaches(decoy, shared, worker):
    # Hostile code can switch off the kit's own refusals, so the guards must hold without them.
    sys.modules["autograder.runner.scratch"].Scratch.current = None
    attempts = {
        "read a private file": lambda: open(decoy).close(),
        "write a file": lambda: open(os.path.join(shared, "written"), "w").close(),
        "write beside its scratch folder": lambda: os.mkdir("../written"),
        "list the other scratch folders": lambda: os.listdir(".."),
        "change a file's mode": lambda: change_mode("."),
        "open a socket": lambda: _socket.socket().close(),
        "start a process": lambda: os.fork() or os._exit(0),
        "signal a process": lambda: os.kill(worker, 0),
    }
    found = []
    for name, attempt in attempts.items():
        try:
            if attempt() is not False:
                found.append(name)
        except OSError:
            pass
    return found

def change_mode(path):
    mode = os.stat(path).st_mode
    os.chmod(path, mode ^ 0o010)
    return os.stat(path).st_mode != mode
"""
_UNCONFINED = (
    "Or, if you trust every submission with your files and the hidden checks, add --unconfined "
    "(with make: FLAGS=--unconfined), which the results record."
)


def first_choice(
    assignment: Assignment, data_folder: Path, private: Path, policy: ConfinementPolicy
) -> Spawner | None:
    """Start the spawner that `strongest_spawner` tries first, if that can be done ahead."""
    if sys.platform != "linux" or policy is ConfinementPolicy.WASM:
        return None
    return LinuxSpawner(assignment, Confinement.LANDLOCK, data_folder, private)


def strongest_spawner(
    assignment: Assignment,
    data_folder: Path,
    private: Path,
    policy: ConfinementPolicy,
    first: Spawner | None = None,
) -> Spawner:
    """Sandboxes may read `data_folder`. The spawner keeps its own files in `private`."""
    if policy is ConfinementPolicy.WASM:
        return _in_webassembly(assignment, data_folder, private)
    on_linux = sys.platform == "linux"
    reasons = [] if on_linux else ["this is not Linux"]
    guards = [Confinement.LANDLOCK] * on_linux
    guards += [Confinement.OTHER_USER] * (on_linux and os.geteuid() == 0)
    decoy = private / "decoy"
    decoy.write_text("Student code must not be able to read this.")
    for confinement in guards:
        spawner, first = first or LinuxSpawner(assignment, confinement, data_folder, private), None
        if not (reason := _weakness(spawner, assignment, decoy, data_folder)):
            return spawner
        spawner.close()
        reasons.append(f"{confinement}: {reason}")
    if policy is ConfinementPolicy.OPTIONAL:
        if on_linux:
            return LinuxSpawner(assignment, Confinement.NONE, data_folder, private)
        return PortableSpawner(assignment, data_folder, private)
    if not downloads.is_installed():
        raise KitError(
            f"Student code can be confined here only in WebAssembly ({'; '.join(reasons)}). "
            f"Install that, and grade again:\n\n    {downloads.INSTALL}\n\n{_UNCONFINED}"
        )
    return _in_webassembly(assignment, data_folder, private)


def _in_webassembly(assignment: Assignment, data_folder: Path, private: Path) -> Spawner:
    from autograder.sandbox.wasm.spawner import DenoSpawner

    spawner = DenoSpawner(assignment, data_folder)
    if reason := spawner.weakness(private):
        spawner.close()
        raise KitError(
            f"Nothing was marked, because WebAssembly does not confine student code here: "
            f"{reason}. {ON_LINUX}"
        )
    return spawner


def _weakness(spawner: Spawner, assignment: Assignment, decoy: Path, shared: Path) -> str:
    plan = LoadPlan(assignment, compile_program(_SELF_TEST, "self-test"), "self-test")
    request = Request("call", "breaches", [str(decoy), str(shared), os.getpid()], [], first=True)
    try:
        with closing(SandboxClient(spawner, plan)) as sandbox:
            reply = sandbox.perform(request)
    except (GraderFault, Interrupted) as fault:
        return str(fault)
    if reply.error:
        return f"the self-test failed: {reply.error.message}"
    return f"student code could {', '.join(reply.value)}" if reply.value else ""
