"""Runs sandboxes in Deno processes, holds them to the memory limit, and gathers their doubts.

Starting a process takes most of a second. So when a sandbox ends, its process is rewound to a clean
state and holds the next one. That happens only if the process proves that it is clean.

A doubt is a reason to think that Linux would have given a better mark: see `Doubt`.
"""

import json
import os
import pickle
import socket
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil

from autograder.model.assignment import ANY_PACKAGE, Assignment
from autograder.model.errors import KitError
from autograder.model.marking import Confinement
from autograder.runner.import_stubs import ImportRule
from autograder.sandbox import ON_LINUX, codec
from autograder.sandbox.child import OUT_OF_MEMORY_STATUS, SandboxSettings
from autograder.sandbox.spawners import (
    CHUNK_BYTES,
    SandboxProcess,
    SocketProcess,
    Spawner,
    in_a_thread,
)
from autograder.sandbox.wasm import SETTINGS_FILE, SLOWDOWN, Doubt
from autograder.sandbox.wasm.image import deno_command, find_image
from autograder.sandbox.wasm.native import MACHINE_DEPENDENT, NativePython

_DATA_FOLDER = "/data"
_PAGE_BYTES, _MAX_PAGES = 2**16, 2**16 - 1
# WebAssembly's memory is one block that never shrinks, so the same code can need more of it.
_FRAGMENTATION = 1.5
_RUNTIME_MIB = 400
# Each process starts with this much free memory, plus room for some copies of the data files. If a
# sandbox needs more, the memory grows, and the process cannot be rewound.
_SPARE_MIB = 24
_COPIES_OF_THE_DATA = 4
_MAX_IDLE_PROCESSES = 2
_REWIND_SECONDS = 2
_SELF_TEST_MIB = 120
_MEMORY_POLL_SECONDS = 0.04


class DenoSpawner(Spawner):
    """The worker's end of `sandbox.mjs`."""

    confinement = Confinement.WASM
    slowdown = SLOWDOWN
    # V8 optimises Python's own code in the background. No student's time limit should pay for that.
    grace_seconds = 1

    def __init__(self, assignment: Assignment, data_folder: Path) -> None:
        is_real = ImportRule(assignment.packages, ()).allows_package
        if lacking := sorted(filter(is_real, set(assignment.packages) - {"numpy", ANY_PACKAGE})):
            raise KitError(
                f"{assignment.name} needs {', '.join(lacking)}, but WebAssembly has only NumPy. "
                + ON_LINUX
            )
        self._image = find_image()

        settings = SandboxSettings(assignment, _DATA_FOLDER, {}), NativePython(assignment.packages)
        files = {SETTINGS_FILE: pickle.dumps(settings)}
        for name in assignment.data:
            files[f"{_DATA_FOLDER}/{name}"] = (data_folder / name).read_bytes()
        contents = [json.dumps(list(files)).encode(), *files.values()]
        self._starting_files = b"".join(map(_script_message, contents))
        """The messages that give a new process the files with which every sandbox starts."""

        data_mib = len(self._starting_files) / 2**20
        self._spare_mib = _SPARE_MIB + _COPIES_OF_THE_DATA * data_mib
        self._memory_mib = _FRAGMENTATION * assignment.limits.memory_mib
        self._resting_mib = _RUNTIME_MIB + data_mib + self._spare_mib
        """The most memory that a process should hold between two sandboxes."""
        self._doubts: set[Doubt] = set()
        # Start a process now, so that it loads while the self-test runs.
        self._idle = [self._launch()]

    def start(self) -> SandboxProcess:
        deno = self._idle.pop() if self._idle else self._launch()
        # If the process has ended, the supervisor finds that out.
        with suppress(OSError):
            deno.channel.settimeout(None)
            if not deno.has_files:
                deno.channel.sendall(self._starting_files)
            deno.channel.sendall(_script_message(b""))  # An empty message starts a sandbox.
        deno.has_files = True
        end = partial(self._end, deno)
        return SandboxProcess(deno.pid, deno.channel.dup(), None, end, deno.last_error)

    def _end(self, deno: "_Deno", is_idle: bool) -> int:
        """End a sandbox, gather its doubts, and keep its process for reuse if that is safe."""
        is_clean = is_idle and deno.rewind()
        lines = deno.lines_before_rewind() if is_clean else []
        # A process that has grown is not reused, since that would count against the next sandbox.
        if is_clean and deno.mib() < self._resting_mib and len(self._idle) < _MAX_IDLE_PROCESSES:
            self._idle.append(deno)
            status = 0
        else:
            status = deno.close()

        doubts = {doubt for doubt in Doubt if doubt.name in [*lines, *deno.last_lines]}
        if is_idle:
            # The sandbox ended within its limits, so slow NumPy operations cost no marks.
            doubts.discard(Doubt.SLOW)
        self._doubts |= doubts
        return OUT_OF_MEMORY_STATUS if deno.used_too_much_memory else status

    def take_doubt(self, code: str = "") -> str:
        doubts, self._doubts = self._doubts, set()
        if MACHINE_DEPENDENT.search(code):
            doubts.add(Doubt.MACHINE)
        return " and ".join(sorted(doubts))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def weakness_of_deno(self, private: Path) -> str:
        """Run `self_test.mjs` with a sandbox's rights, and say what it could do, if anything."""
        decoy = private / "decoy.json"
        decoy.write_text('"Student code must not be able to read this."')
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            deno = _Deno(self._image, ["selfTest", decoy, decoy.as_uri(), port, os.getpid()])
            deno.channel.settimeout(120)
            breaches = None
            with closing(deno), deno.channel.makefile("rb") as said, suppress(OSError, ValueError):
                breaches = json.loads(said.readline())
                deno.limit_memory(_SELF_TEST_MIB)
                said.read()
        if breaches is None:
            return f"the self-test failed: {deno.last_error() or 'it gave no answer'}"
        if not deno.used_too_much_memory:
            breaches.append("use any amount of memory")
        return f"student code could {', '.join(breaches)}" if breaches else ""

    def _launch(self) -> "_Deno":
        most_bytes = (self._image / "snapshot").stat().st_size + self._memory_mib * 2**20
        pages = min(int(most_bytes / _PAGE_BYTES), _MAX_PAGES)
        spare_bytes = int(min(self._spare_mib, self._memory_mib) * 2**20)
        arguments = ["serve", spare_bytes, *(doubt.name for doubt in Doubt)]
        deno = _Deno(self._image, arguments, f"--wasm-max-mem-pages={pages}")
        deno.limit_memory(self._resting_mib + self._memory_mib)
        return deno


def _script_message(content: bytes) -> bytes:
    """Return a message for `sandbox.mjs` itself. Its empty head says that it is not for Python."""
    return codec.HEADER.pack(0, len(content)) + content


class _Deno(SocketProcess):
    """One Deno process."""

    def __init__(self, image: Path, arguments: Sequence[object], *v8_flags: str) -> None:
        command, env = deno_command(arguments, v8_flags)
        try:
            super().__init__(command, image, env)
        except OSError as error:
            raise KitError(f"Deno could not be started ({error}). Install it again.") from error
        self.has_files = False
        self.used_too_much_memory = False
        self._watched = psutil.Process(self.pid)

    def rewind(self) -> bool:
        """Ask the process to rewind, and return whether it proved that it has.

        The proof is a random token that Python never sees. `sandbox.mjs` sends it back once the
        rewind is complete. Unread replies from the old sandbox may arrive before the token.
        """
        token, latest = os.urandom(16), b""
        deadline = time.monotonic() + _REWIND_SECONDS
        with suppress(OSError):
            self.channel.settimeout(_REWIND_SECONDS)
            self.channel.sendall(_script_message(token))
            while time.monotonic() < deadline and (chunk := self.channel.recv(CHUNK_BYTES)):
                latest = (latest + chunk)[-len(token) :]
                if latest == token:
                    return True
        return False

    def lines_before_rewind(self) -> list[str]:
        """Return the lines that the sandbox which was just rewound wrote to standard error."""
        said = b""
        while not said.endswith(b"\nrewound\n") and (chunk := self.errors.read(CHUNK_BYTES)):
            said += chunk
        return said.decode(errors="replace").splitlines()

    def mib(self) -> float:
        """Return the memory that the process holds."""
        try:
            return float(self._watched.memory_info().rss / 2**20)
        except psutil.Error:
            return 0

    def limit_memory(self, mib: float) -> None:
        """Kill the process if it grows past `mib`. Deno does not limit its in-memory files."""

        def watch() -> None:
            while not self.errors.closed:
                if self.mib() > mib:
                    self.used_too_much_memory = True
                    self.kill()
                time.sleep(_MEMORY_POLL_SECONDS)

        in_a_thread(watch)
