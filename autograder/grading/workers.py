"""Starts worker processes and sends them requests. `worker_process` is the other end.

This imports neither NumPy nor pytest, so that a command can start a worker before anything else.
"""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy, Marking
from autograder.runner import ONE_THREAD
from autograder.runner.processes import python_command
from autograder.sandbox import ON_LINUX

if TYPE_CHECKING:
    from autograder.course import Materials
    from autograder.model.results import Verdict
    from autograder.runner.judging import Check

# These environment variables would change what the checks do.
_UNWANTED_VARIABLES = ("PYTEST_", "PYTHONOPTIMIZE", "PYTHONWARNINGS", "PYTHONINSPECT")
# A long-lived process slowly grows, so a new one takes over after this many messages.
_MESSAGES_PER_PROCESS = 300

_started_early: list[_Process] = []
_hints_cache: dict[object, bytes] = {}


class _Process(subprocess.Popen[bytes]):
    """A running `worker_process`, which exchanges pickles over its standard input and output."""

    def __init__(self) -> None:
        names = [name for name in os.environ if not name.startswith(_UNWANTED_VARIABLES)]
        kept = {name: os.environ[name] for name in names}
        self.messages_sent = 0
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        super().__init__(
            python_command("autograder.grading.worker_process"),
            env=kept | ONE_THREAD | {"PYTHONHASHSEED": "0"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            # A separate process group keeps Ctrl-C from reaching the worker and its sandboxes.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def send(self, message: Any) -> None:
        assert self.stdin is not None
        self.messages_sent += 1
        # If the process has stopped listening, `receive` finds out why.
        with suppress(OSError, ValueError):
            pickle.dump(message, self.stdin)
            self.stdin.flush()

    def receive(self) -> Any:
        """Return the next reply, or an error that says why there is none."""
        assert self.stdout is not None
        try:
            return pickle.load(self.stdout)
        except (EOFError, pickle.UnpicklingError):
            self._errors.seek(0)
            last_line = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            return ChildProcessError(last_line or "the worker's process was stopped")

    def close(self) -> None:
        """Close the pipes, which makes the process tidy up and end, and wait for that."""
        with suppress(OSError), self._errors:
            self.__exit__(None, None, None)


@contextmanager
def head_start() -> Iterator[None]:
    """Let the first worker do its imports while this process does its own."""
    _started_early.append(_Process())
    try:
        yield
    finally:
        while _started_early:
            with closing(_started_early.pop()) as unused:
                unused.kill()


class Worker:
    """One worker process, started when first needed and again whenever it has ended."""

    def __init__(self, materials: Materials, confinement: ConfinementPolicy) -> None:
        self._materials = materials
        self._confinement = confinement
        self._process: _Process | None = None
        self._is_proven = self._is_dismissed = self._is_busy = False

    def mark(self, contents: Mapping[str, bytes], accept: bool = False) -> Marking:
        """Mark a student's files. Raises `KitError` if no submission could be marked here."""
        if not self._is_proven:
            self.prove("Nothing was marked")
        return self.mark_unproven(contents, accept, search=True)

    def mark_unproven(
        self, contents: Mapping[str, bytes], accept: bool = False, search: bool = False
    ) -> Marking:
        """Mark files without first testing the reference, as `verify` does with its variants.

        `accept` marks the files even if they look like work on another assignment. `search` looks
        for faulty lines and mends. If the worker process fails, a new one tries once more.
        """
        for _ in range(2):
            try:
                return cast(Marking, self._ask("mark", contents, accept, search))
            except ChildProcessError as fault:
                cause = str(fault).rstrip(".")
        return grader_failed(cause)

    def prove(self, consequence: str) -> None:
        """Raise `KitError` unless the reference earns full marks. `consequence` opens the message.

        A check that the reference fails would give the whole class wrong marks.
        """
        materials = self._materials
        marking = self.mark_unproven(materials.reference_submission)
        cause = marking.problem
        remedy = f"`autograder verify {materials.assignment.name}` says more."
        if marking.staff_checks:
            check = marking.staff_checks[0]
            cause = f"it fails “{check.title}” of {check.task}. {check.detail.problem}".strip()
            if marking.confinement is Confinement.WASM:
                remedy += f" If that finds nothing, it fails only in WebAssembly. {ON_LINUX}"
        if cause:
            raise KitError(
                f"{consequence}, because the reference {materials.reference_path} "
                f"does not earn full marks: {cause} {remedy}"
            )
        self._is_proven = True

    def checks(self) -> list[Check]:
        """Return every check, and whether it runs beside the student's code."""
        return list(self._ask("checks"))

    def direct_verdicts(self, code: str, tasks: Sequence[str]) -> list[list[Verdict | None]]:
        """Return each task's verdicts on trusted `code`, which runs unconfined, as at home."""
        return list(self._ask("direct_verdicts", code, tasks))

    def dismiss(self) -> None:
        """Stop the worker's current request, and refuse later ones. Any thread may call this."""
        self._is_dismissed = True
        # On Windows, `terminate` would leave the worker's files behind, so let the worker finish.
        process = self._process
        if process and self._is_busy and os.name != "nt":
            process.terminate()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()

    def _ask(self, function: str, *arguments: Any) -> Any:
        """Have the process call one of the functions of `grading.server`, and return its result."""
        if self._is_dismissed:
            raise ChildProcessError("the run was stopped")
        if self._process is None:
            self._process = _started_early.pop() if _started_early else _Process()
            self._process.send((self._materials, self._confinement))
        process = self._process
        self._is_busy = True
        process.send((function, arguments))
        reply = process.receive()
        self._is_busy = False
        if isinstance(reply, Exception):
            self.close()
            raise reply
        if process.messages_sent > _MESSAGES_PER_PROCESS:
            self.close()
        return reply


class WorkerPool:
    """The workers for one assignment, which several threads may use."""

    def __init__(self, materials: Materials, confinement: ConfinementPolicy) -> None:
        self._new_worker = partial(Worker, materials, confinement)
        self._all: list[Worker] = []
        self._idle: list[Worker] = []

    @contextmanager
    def borrow(self) -> Iterator[Worker]:
        """Lend out an idle worker, or else a new one."""
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._new_worker()
            self._all.append(worker)
        try:
            yield worker
        finally:
            self._idle.append(worker)

    def mark(self, files: Mapping[str, bytes], accept: bool) -> Marking:
        with self.borrow() as worker:
            return worker.mark(files, accept)

    def dismiss(self) -> None:
        for worker in self._all:
            worker.dismiss()

    def close(self) -> None:
        for worker in self._all:
            worker.close()


def grader_failed(cause: str) -> Marking:
    """Return the marking that holds a submission until the next run."""
    problem = f"The grader failed, so there is no mark yet: {cause}. Run it again."
    return Marking(problem=problem, grader_fault=True)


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
    if key not in _hints_cache:
        with closing(Worker(materials, ConfinementPolicy.OPTIONAL)) as spare:
            hints = (worker or spare)._ask("hints")
        _hints_cache[key] = json.dumps(hints, indent=1).encode() + b"\n"
    return _hints_cache[key]
