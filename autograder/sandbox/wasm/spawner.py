"""Starts sandboxes in Deno, holds them to the memory limit, and gathers their doubts."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import psutil

from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.marking import Confinement
from autograder.runner.surroundings import INERT_PACKAGES
from autograder.sandbox import ON_LINUX, codec, linux
from autograder.sandbox.child import OUT_OF_MEMORY_STATUS
from autograder.sandbox.settings import SandboxSettings
from autograder.sandbox.spawners import SandboxProcess, Spawner, cpu_clock
from autograder.sandbox.wasm import SLOWDOWN, Doubt
from autograder.sandbox.wasm.image import find_image, start_deno

SHARES_SOCKETS = os.name != "nt"
_PAGE_BYTES, _MOST_PAGES = 2**16, 2**16 - 1
# WebAssembly's memory is one block that never shrinks, so the same code can need more of it.
_FRAGMENTATION = 1.5
_RUNTIME_MIB = 400
_SELF_TEST_MIB = 120
_LOOK_SECONDS = 0.02
_CHUNK_BYTES = 2**16
_ORPHAN_CPU_SECONDS = 3600
_KILLED = -getattr(signal, "SIGKILL", 9)


class DenoSpawner(Spawner):
    """The worker's end of `sandbox.mjs`."""

    confinement = Confinement.WASM

    def __init__(self, assignment: Assignment, data_folder: Path) -> None:
        if lacking := sorted(set(assignment.packages) - {"numpy", *INERT_PACKAGES}):
            raise KitError(
                f"{assignment.name} allows {', '.join(lacking)}, but WebAssembly has only NumPy. "
                + ON_LINUX
            )
        self._image = find_image()
        self._limits = limits = assignment.limits
        settings = SandboxSettings(
            {}, ("numpy",), limits.memory_mib, limits.asleep_seconds, "/data", assignment.data
        )
        self._first_message = codec.encode([list(settings), limits.cpu_seconds])
        for name in assignment.data:
            content = (data_folder / name).read_bytes()
            self._first_message += len(content).to_bytes(8) + content
        # The data is held twice while it arrives.
        self._memory_mib = _FRAGMENTATION * limits.memory_mib + len(self._first_message) / 2**19
        self._doubts: set[Doubt] = set()
        self._next: _Deno | None = self._launch()

    def start(self) -> SandboxProcess:
        deno, self._next = self._next or self._launch(), None
        deno.limit_memory(_RUNTIME_MIB + self._memory_mib)
        # If it has ended, the supervisor finds that out.
        with suppress(OSError):
            deno.channel.sendall(self._first_message)
        clock = cpu_clock(deno.pid)

        def end() -> int:
            timed_out = clock() / SLOWDOWN > self._limits.cpu_seconds
            lines = deno.kill().splitlines()
            doubts = {doubt for doubt in Doubt if doubt.name in lines}
            self._doubts |= doubts if timed_out else doubts - {Doubt.SLOW}
            said = [int(line[5:]) for line in lines if re.fullmatch(r"exit \d{1,3}", line)]
            deno.close()
            return OUT_OF_MEMORY_STATUS if deno.overfull else said[-1] if said else _KILLED

        return SandboxProcess(deno.pid, deno.channel, None, clock, end, SLOWDOWN)

    def take_doubt(self) -> str:
        doubts, self._doubts = self._doubts, set()
        return " and ".join(sorted(doubts))

    def close(self) -> None:
        if self._next:
            self._next.close()

    def weakness(self, private: Path) -> str:
        """Run `self_test.mjs` as sandboxes are run. It must answer that it found nothing."""
        decoy = private / "decoy.json"
        decoy.write_text('"Student code must not be able to read this."')
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            deno = _Deno(
                self._image, ["selfTest", *map(str, (decoy, decoy.as_uri(), port, os.getpid()))]
            )
            deno.channel.settimeout(120)
            try:
                with deno.channel.makefile("rb") as answers:
                    breaches = json.loads(answers.readline())
                    deno.limit_memory(_SELF_TEST_MIB)
                    answers.read()
            except (OSError, ValueError):
                return f"the self-test failed: {deno.kill().strip()[-300:] or 'it gave no answer'}"
            finally:
                deno.close()
        breaches += [] if deno.overfull else ["use any amount of memory"]
        return f"student code could {', '.join(breaches)}" if breaches else ""

    def _launch(self) -> "_Deno":
        size = (self._image / "snapshot").stat().st_size + self._memory_mib * 2**20
        pages = min(int(size / _PAGE_BYTES), _MOST_PAGES)
        return _Deno(self._image, ["serve"], f"--wasm-max-mem-pages={pages}")


class _Deno:
    """One Deno process, with a socket for its input and output."""

    def __init__(self, image: Path, arguments: list[str], *engine: str) -> None:
        self.channel, theirs = socket.socketpair()
        self.overfull = False
        self._ended = threading.Event()
        self._parent = os.getpid()
        ends = theirs if SHARES_SOCKETS else subprocess.PIPE
        first = None if os.name == "nt" else partial(_limit_life, self._parent)
        try:
            self._process = start_deno(
                image, arguments, engine, stdin=ends, stdout=ends, bufsize=0, preexec_fn=first
            )
        except OSError as error:
            raise KitError(f"Deno could not be started ({error}). Install it again.") from error
        self.pid = self._process.pid
        self._watched = psutil.Process(self.pid)
        if self._process.stdin and self._process.stdout:
            _in_a_thread(_pass_in, theirs, self._process.stdin)
            _in_a_thread(_pass_out, self._process.stdout, theirs)
        else:
            theirs.close()

    def limit_memory(self, mib: float) -> None:
        """JavaScript's memory has no limit, and can grow while nobody waits for the sandbox."""

        def watch() -> None:
            with suppress(psutil.Error):
                while not self._ended.wait(_LOOK_SECONDS):
                    if self._watched.memory_info().rss > mib * 2**20:
                        self.overfull = True
                        self._watched.kill()

        _in_a_thread(watch)

    def kill(self) -> str:
        """Returns what it wrote to standard error, of which a pipe holds only so much."""
        self._ended.set()
        with suppress(psutil.Error):
            self._watched.kill()
        assert self._process.stderr is not None
        return (
            ""
            if self._process.stderr.closed
            else self._process.stderr.read().decode(errors="replace")
        )

    def close(self) -> None:
        self.kill()
        self.channel.close()
        if os.getpid() == self._parent:
            with self._process:
                pass


def _limit_life(parent: int) -> None:
    """An idle sandbox leaves when its input closes. This ends a busy one whose worker has died."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        linux.die_with(parent, signal.SIGKILL)
    else:
        resource.setrlimit(resource.RLIMIT_CPU, (_ORPHAN_CPU_SECONDS, _ORPHAN_CPU_SECONDS))


def _in_a_thread(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _pass_in(source: socket.socket, pipe: IO[bytes]) -> None:
    """Windows cannot give a socket to a child, nor wait on a pipe with a time limit."""
    with suppress(OSError, ValueError), source, pipe:
        while chunk := source.recv(_CHUNK_BYTES):
            pipe.write(chunk)


def _pass_out(pipe: IO[bytes], sink: socket.socket) -> None:
    with suppress(OSError, ValueError):
        while chunk := pipe.read(_CHUNK_BYTES):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
