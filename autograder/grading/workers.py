"""Starts worker processes and sends them requests. `worker_process` is the other end.

This imports neither NumPy nor pytest, so that a command can start a worker before anything else.
"""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy, Marking
from autograder.runner import ONE_THREAD
from autograder.runner.processes import python_command
from autograder.sandbox import ON_LINUX

if TYPE_CHECKING:
    from autograder.course import Materials
    from autograder.model.results import Verdict
    from autograder.runner.judging import Check

# These would change what the checks do.
_UNWANTED_VARIABLES = ("PYTEST_", "PYTHONOPTIMIZE", "PYTHONWARNINGS", "PYTHONINSPECT")
# A long-lived process slowly grows, so a new one takes over after this many requests.
_REQUESTS_PER_PROCESS = 300

_started_early: list[tuple[subprocess.Popen[bytes], IO[bytes]]] = []
_hints_files: dict[object, bytes] = {}


def _start_process() -> tuple[subprocess.Popen[bytes], IO[bytes]]:
    """Return a new worker's process, and the file that takes its errors."""
    if _started_early:
        return _started_early.pop()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(_UNWANTED_VARIABLES)}
    errors = tempfile.TemporaryFile()  # noqa: SIM115
    process = subprocess.Popen(
        python_command("autograder.grading.worker_process"),
        env=kept | ONE_THREAD | {"PYTHONHASHSEED": "0"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        # Ctrl-C is for the command alone, so the worker and its sandboxes get a group of their own.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    return process, errors


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """Let the first worker do its imports while this process does its own."""
    _started_early.append(_start_process())
    try:
        yield
    finally:
        while _started_early:
            process, errors = _started_early.pop()
            with errors, process:
                process.kill()


def faulted(cause: str) -> Marking:
    """Return the marking for a submission that our own machinery failed to mark."""
    problem = f"The grader failed, so there is no mark yet: {cause.rstrip('.')}. Run it again."
    return Marking(problem=problem, grader_fault=True)


class Worker:
    """One worker process, started when first needed and again whenever it has ended."""

    def __init__(self, materials: Materials, confinement: ConfinementPolicy) -> None:
        self._materials = materials
        self._confinement = confinement
        self._process: subprocess.Popen[bytes] | None = None
        self._proven = self._dismissed = self._waiting = False
        self._requests_left = 0

    def mark(self, contents: Mapping[str, bytes], accept: bool = False) -> Marking:
        """Mark a student's files. Raises `KitError` if no submission could be marked here."""
        if not self._proven:
            self.prove("Nothing was marked")
        return self.mark_unproven(contents, accept, search=True)

    def mark_unproven(
        self, contents: Mapping[str, bytes], accept: bool = False, search: bool = False
    ) -> Marking:
        """Mark files without first proving the checks, as `verify` does with the author's code.

        Without `search`, the marking has no lines, mends or mend credit. If our machinery fails,
        the files are tried once more in a new process.
        """
        for _ in range(2):
            try:
                marking: Marking = self._ask("mark", (contents, accept, search))
                return marking
            except ChildProcessError as fault:
                cause = str(fault)
        return faulted(cause)

    def signatures(self) -> list[dict[str, Any]]:
        """Return what each named mistake does on its task's probes."""
        found: list[dict[str, Any]] = self._ask("signatures", None)
        return found

    def checks(self) -> list[Check]:
        """Return the checks that run beside the student's code, as listed with the reference."""
        found: list[Check] = self._ask("checks", None)
        return found

    def direct_verdicts(self, code: str, tasks: Sequence[str]) -> list[list[Verdict | None]]:
        """Run trusted code as a student's own machine would."""
        found: list[list[Verdict | None]] = self._ask("verdicts", (code, tasks))
        return found

    def dismiss(self) -> None:
        """Make the worker give up any work in hand. Any thread may call this."""
        self._dismissed = True
        # On Windows this would leave its files behind, so there it finishes the submission.
        if (process := self._process) and self._waiting and os.name != "nt":
            process.terminate()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(OSError), self._errors, process:
                pass

    def prove(self, consequence: str) -> None:
        """Raise `KitError` unless the reference earns full marks. `consequence` opens the message.

        A check that the reference fails would give the whole class wrong marks.
        """
        assignment = self._materials.assignment
        marking = self.mark_unproven(self._materials.reference_submission)
        lost = [
            f"it fails “{check.title}” of {check.task}. {check.detail.problem}".strip()
            for check in marking.staff_checks
        ]
        if marking.problem or lost:
            remedy = f"`autograder verify {assignment.name}` says more."
            if marking.confinement is Confinement.WASM and lost:
                remedy += f" If that finds nothing, it fails only in WebAssembly. {ON_LINUX}"
            raise KitError(
                f"{consequence}, because the reference {self._materials.reference_path} "
                f"does not earn full marks: {marking.problem or lost[0]} {remedy}"
            )
        self._proven = True

    def _ask(self, kind: str, argument: Any) -> Any:
        if self._dismissed:
            raise ChildProcessError("the run was stopped")
        process = self._process or self._start()
        assert process.stdout is not None
        self._waiting = True
        self._send((kind, argument))
        try:
            reply = pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            self._errors.seek(0)
            said = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            reply = ChildProcessError(said or "the worker's process was stopped")
        self._waiting = False
        self._requests_left -= 1
        if isinstance(reply, Exception) or not self._requests_left:
            self.close()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _start(self) -> subprocess.Popen[bytes]:
        self._process, self._errors = _start_process()
        self._requests_left = _REQUESTS_PER_PROCESS
        self._send((self._materials, self._confinement))
        return self._process

    def _send(self, message: Any) -> None:
        assert self._process is not None and self._process.stdin is not None
        # A worker that has stopped listening has left its reason to be read.
        with contextlib.suppress(OSError, ValueError):
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()


class WorkerPool:
    """The workers for one assignment. Each thread borrows an idle one, or else starts another."""

    def __init__(self, materials: Materials, confinement: ConfinementPolicy) -> None:
        self._settings = materials, confinement
        self._lock = threading.Lock()
        self._all: list[Worker] = []
        self._idle: list[Worker] = []

    def mark(self, files: Mapping[str, bytes], accept: bool = False) -> Marking:
        with self._lock:
            if not self._idle:
                self._all.append(Worker(*self._settings))
                self._idle.append(self._all[-1])
            worker = self._idle.pop()
        try:
            return worker.mark(files, accept)
        finally:
            self._idle.append(worker)

    def dismiss(self) -> None:
        for worker in self._all:
            worker.dismiss()

    def close(self) -> None:
        for worker in self._all:
            worker.close()


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hints_file(materials: Materials, worker: Worker | None = None) -> bytes:
    """Return a release's `hints.json`: digests of what each named mistake does, never its code.

    The result is remembered. Pass a `worker` that is already running to save starting one.
    """
    if not any(wrong.mistake for wrong in materials.variants.wrong):
        return b"[]\n"
    key = materials.digest, materials.variants
    if key not in _hints_files:
        with contextlib.closing(Worker(materials, ConfinementPolicy.OPTIONAL)) as spare:
            signatures = (worker or spare).signatures()
        _hints_files[key] = json.dumps(signatures, indent=1).encode() + b"\n"
    return _hints_files[key]
