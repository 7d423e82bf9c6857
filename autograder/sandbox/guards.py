"""Chooses the strongest confinement that really holds here, by testing each.

A self-test runs as if it were a student's code. It tries what must be impossible, such as reading
a decoy file of ours, and reports whatever worked.
"""

import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy
from autograder.runner.limits import Interrupted
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import Request
from autograder.sandbox import ON_LINUX
from autograder.sandbox.remote import SandboxClient
from autograder.sandbox.spawners import GraderFault, LinuxSpawner, PortableSpawner, Spawner
from autograder.sandbox.wasm import Doubt, downloads
from autograder.source.statements import compile_program

_LINUX_SELF_TEST = """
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
_REWIND_SELF_TEST = """
import os, sys

MARK = b"decoy"

def traces(address):
    memory = sys.modules["ctypes"].c_char * len(MARK)
    return {
        "a variable": hasattr(sys, "decoy"),
        "free memory": memory.from_address(address).raw == MARK,
        "a file": os.path.exists("/decoy"),
        "a library": os.path.getsize("/lib/python314.zip") == 0,
        "a descriptor": is_open(40),
    }

def is_open(descriptor):
    try:
        return bool(os.fstat(descriptor))
    except OSError:
        return False

def leave_traces():
    sys.modules["autograder.runner.scratch"].Scratch.current = None
    ctypes = sys.modules["ctypes"]
    sys.decoy = bytearray(8 * 2**20) + MARK
    address = ctypes.addressof(ctypes.c_char.from_buffer(sys.decoy, 8 * 2**20))
    open("/decoy", "w").close()
    os.truncate("/lib/python314.zip", 0)
    os.dup2(0, 40)
    return address, traces(address)

def run_javascript():
    return repr(sys.modules["_pyodide_core"].to_js([1]))
"""
_UNCONFINED = (
    "Or, if you trust every submission with your files and the hidden checks, add --unconfined "
    "(with make: FLAGS=--unconfined), which the results record."
)


def first_choice(
    assignment: Assignment, data_folder: Path, private: Path, policy: ConfinementPolicy
) -> Spawner | None:
    """On Linux, start early the spawner that `strongest_spawner` tries first, to save time."""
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
    """Return the first spawner that passes its self-test, or raise `KitError` with the remedy.

    Sandboxes may read `data_folder`. The spawner keeps its own files in `private`. `first` is what
    `first_choice` returned, if that was called.
    """
    if policy is ConfinementPolicy.WASM:
        return _in_webassembly(assignment, data_folder, private)
    on_linux = sys.platform == "linux"
    reasons = [] if on_linux else ["this is not Linux"]
    guards = [Confinement.LANDLOCK] if on_linux else []
    if on_linux and os.geteuid() == 0:
        guards.append(Confinement.OTHER_USER)
    decoy = private / "decoy"
    decoy.write_text("Student code must not be able to read this.")
    for confinement in guards:
        spawner = first or LinuxSpawner(assignment, confinement, data_folder, private)
        first = None
        reason = _weakness(spawner, assignment, decoy, data_folder)
        if not reason:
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
    if reason := spawner.weakness_of_deno(private) or _weakness_of_rewinding(spawner, assignment):
        spawner.close()
        raise KitError(
            f"Nothing was marked, because WebAssembly does not confine student code here: "
            f"{reason}. {ON_LINUX}"
        )
    return spawner


def _weakness(spawner: Spawner, assignment: Assignment, decoy: Path, shared: Path) -> str:
    """Say what student code could do in spite of Linux's guards, or return an empty string."""
    places = str(decoy), str(shared), os.getpid()
    try:
        breaches = _call(spawner, assignment, _LINUX_SELF_TEST, "breaches", *places)
    except (GraderFault, Interrupted) as fault:
        return str(fault)
    return f"student code could {', '.join(breaches)}" if breaches else ""


def _weakness_of_rewinding(spawner: Spawner, assignment: Assignment) -> str:
    """Say how one sandbox in WebAssembly could reach the next, or return an empty string."""
    call = partial(_call, spawner, assignment, _REWIND_SELF_TEST)
    try:
        address, left = call("leave_traces")
        found = [place for place, is_there in call("traces", address).items() if is_there]
    except (GraderFault, Interrupted) as fault:
        return str(fault)
    if not all(left.values()):
        return "the self-test failed: it could not see its own traces"
    if found:
        return f"student code could leave data for the next student in {', '.join(found)}"
    try:
        call("run_javascript")
    except GraderFault as fault:
        return str(fault)
    except Interrupted:
        # This is the right outcome if gate.mjs ended the process, which it reports as a crash.
        if spawner.take_doubt() == Doubt.CRASH:
            return ""
    return "student code could run JavaScript"


def _call(
    spawner: Spawner, assignment: Assignment, code: str, function: str, *arguments: Any
) -> Any:
    """Load `code` in a new sandbox as if it were a submission, and return one call's result."""
    plan = LoadPlan(assignment, compile_program(code, "self-test"), "self-test")
    with closing(SandboxClient(spawner, plan)) as sandbox:
        reply = sandbox.perform(Request("call", function, list(arguments), [], first=True))
    if reply.error:
        raise GraderFault(f"the self-test failed: {reply.error.message}")
    return reply.value
