"""Chooses the strongest kind of confinement that works on this machine, by testing each kind.

A self-test runs as if it were a student's code. It tries what must be impossible, such as reading
a decoy file of ours, and reports whatever worked.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy
from autograder.runner.limits import Interrupted
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import Request
from autograder.sandbox import ON_LINUX, GraderFault
from autograder.sandbox.child import SandboxSettings
from autograder.sandbox.readable import import_path
from autograder.sandbox.remote import SandboxClient
from autograder.sandbox.spawners import LinuxSpawner, PortableSpawner, Spawner
from autograder.sandbox.wasm import Doubt, downloads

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
# WebAssembly reuses a process. One sandbox leaves traces, and the next must not find them.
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


class GuardChoice:
    """Chooses a spawner. Sandboxes may read `data_folder`, but not the `private` folder."""

    def __init__(
        self, assignment: Assignment, data_folder: Path, private: Path, policy: ConfinementPolicy
    ) -> None:
        self.data_folder = data_folder
        # Drop the late policy, since a sandbox may be unable to load its due date's time zone.
        self._assignment = replace(assignment, late=None)
        self._private = private
        self._policy = policy
        self._with_landlock = None
        if sys.platform == "linux" and policy is not ConfinementPolicy.WASM:
            # Starting now lets the launcher get ready while the worker imports pytest.
            self._with_landlock = self._on_linux(Confinement.LANDLOCK)

    @cached_property
    def spawner(self) -> Spawner:
        """The first spawner that passes its self-test. Raises `KitError` if none does."""
        if self._policy is ConfinementPolicy.WASM:
            return self._in_webassembly()
        reasons = [] if self._with_landlock else ["this is not Linux"]
        for candidate in self._linux_candidates():
            reason = self._weakness_on_linux(candidate)
            if not reason:
                return candidate
            candidate.close()
            reasons.append(f"{candidate.confinement}: {reason}")

        if self._policy is ConfinementPolicy.OPTIONAL:
            if self._with_landlock:
                return self._on_linux(Confinement.NONE)
            return PortableSpawner(self._settings(), self._private)
        if not downloads.is_installed():
            raise KitError(
                f"Student code can be confined here only in WebAssembly ({'; '.join(reasons)}). "
                f"Install that, and grade again:\n\n    {downloads.INSTALL}\n\n"
                "Or, if you trust every submission with your files and the hidden checks, add "
                "--unconfined (with make: FLAGS=--unconfined), which the results record."
            )
        return self._in_webassembly()

    def _linux_candidates(self) -> Iterator[Spawner]:
        if self._with_landlock:
            yield self._with_landlock
            if os.geteuid() == 0:
                yield self._on_linux(Confinement.OTHER_USER)

    def _settings(self) -> SandboxSettings:
        assignment = self._assignment
        return SandboxSettings(assignment, str(self.data_folder), import_path(assignment.packages))

    def _on_linux(self, confinement: Confinement) -> Spawner:
        return LinuxSpawner(self._settings(), confinement, self._private)

    def _in_webassembly(self) -> Spawner:
        from autograder.sandbox.wasm.spawner import DenoSpawner

        spawner = DenoSpawner(self._assignment, self.data_folder)
        reason = spawner.weakness_of_deno(self._private) or self._weakness_of_rewind(spawner)
        if reason:
            spawner.close()
            raise KitError(
                f"Nothing was marked, because WebAssembly does not confine student code here: "
                f"{reason}. {ON_LINUX}"
            )
        return spawner

    def _weakness_on_linux(self, spawner: Spawner) -> str:
        """Say what student code could do in spite of Linux's guards, or return an empty string."""
        decoy = self._private / "decoy"
        decoy.write_text("Student code must not be able to read this.")
        places = str(decoy), str(self.data_folder), os.getpid()
        try:
            breaches = self._call(spawner, _LINUX_SELF_TEST, "breaches", *places)
        except (GraderFault, Interrupted) as fault:
            return str(fault)
        return f"student code could {', '.join(breaches)}" if breaches else ""

    def _weakness_of_rewind(self, spawner: Spawner) -> str:
        """Say how one sandbox in WebAssembly could reach the next, or return an empty string."""
        call = partial(self._call, spawner, _REWIND_SELF_TEST)
        try:
            address, left = call("leave_traces")
            if not all(left.values()):
                return "the self-test failed: it could not see its own traces"
            if found := [place for place, is_there in call("traces", address).items() if is_there]:
                return f"student code could leave data for the next student in {', '.join(found)}"
            try:
                call("run_javascript")
            except Interrupted:
                # The test passes if gate.mjs, which blocks JavaScript, made the process crash.
                if spawner.take_doubt() == Doubt.CRASH:
                    return ""
        except (GraderFault, Interrupted) as fault:
            return str(fault)
        return "student code could run JavaScript"

    def _call(self, spawner: Spawner, code: str, function: str, *arguments: Any) -> Any:
        """Load `code` in a new sandbox as if it were a submission, and return one call's result."""
        plan = LoadPlan.of(self._assignment, code, "self-test")
        with closing(SandboxClient(spawner, plan)) as sandbox:
            reply = sandbox.perform(Request("call", function, list(arguments), [], first=True))
        if reply.error:
            raise GraderFault(f"the self-test failed: {reply.error.message}")
        return reply.value
