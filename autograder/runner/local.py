"""Runs code in this very process, so that debuggers work. Only honest code is held back here."""

import contextlib
import importlib.util
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from autograder.explain.syntax import syntax_advice
from autograder.model.assignment import Assignment, Limits, read_assignment
from autograder.model.results import Note
from autograder.runner import chance, refusals
from autograder.runner.limits import Interrupted, out_of_space
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import LoadRequest, Notes, Reply, Request
from autograder.runner.plain_data import plain
from autograder.runner.proxy import CURRENT, Session, Student
from autograder.runner.scratch import Scratch
from autograder.runner.versions import marking_python, too_new
from autograder.runner.watchdog import Watchdog
from autograder.search.patching import PatchingRuntime
from autograder.source.statements import compile_program

T = TypeVar("T")
_PLOT_ALLOWANCE = 5


class Unloadable(Exception):
    """The student's file cannot be run at all. The message says why, and what to do."""


class InProcessClient:
    """Runs the file at `path` as a sandbox would: in a scratch folder, with the same refusals."""

    def __init__(self, plan: LoadPlan, path: Path, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        self._runtime = PatchingRuntime()
        self._scratch = Scratch.create(path.parent.resolve(), plan.assignment.data)
        self.close = weakref.finalize(self, _remove, self._scratch, os.getpid())
        """Removes the scratch folder, which otherwise goes with this object or the process."""
        refusals.install()
        chance.seed_the_unseeded()
        # As under the grader, no time limit pays for importing an allowed package.
        for module in plan.program.imports:
            if module.partition(".")[0] in plan.assignment.packages:
                with contextlib.suppress(Exception):
                    importlib.import_module(module)
        self.notes: list[Note] = plan.load(self._load_once)

    def _load_once(self, request: LoadRequest, starting: Callable[[int], None]) -> Notes:
        def next_step(index: int) -> None:
            self._check_space()
            starting(index)

        return self._run(lambda: self._runtime.load(request, next_step), True)

    def perform(self, request: Request) -> Reply:
        return self._run(lambda: self._answer(request), request.first)

    def perform_all(self, requests: Sequence[Request]) -> Iterator[Reply]:
        """Answer a batch, within the limits of one check."""
        replies: list[Reply] = []
        try:
            self._run(lambda: replies.extend(map(self._answer, requests)), True)
        except Interrupted:
            yield from replies[: len(requests) - 1]
            raise
        yield from replies

    def _answer(self, request: Request) -> Reply:
        if request.crossing:
            return self._runtime.perform(request)
        arguments = plain(request.arguments, lambda handle: handle)
        return self._runtime.perform(request._replace(arguments=arguments))

    def _run(self, work: Callable[[], T], first: bool) -> T:
        if Scratch.current is self._scratch:
            # This comes from a callback, within a request that is already being watched.
            return work()
        if first:
            self._watchdog.reset()
            self._scratch.make_room()
        try:
            with self._scratch.in_use():
                return self._watchdog.run(work)
        finally:
            self._check_space()

    def _check_space(self) -> None:
        if self._scratch.has_overflowed():
            raise out_of_space()


def _remove(scratch: Scratch, owner: int) -> None:
    # A forked process has copies of its parent's objects, but the folders are still the parent's.
    if os.getpid() == owner:
        scratch.remove()


class _PerCall(InProcessClient):
    """Gives each call its own limits, for plots that make a great many."""

    def perform(self, request: Request) -> Reply:
        self._watchdog.reset()
        return super().perform(request)


def read_plan(assignment: Assignment, file: Path) -> LoadPlan:
    if file.suffix == ".ipynb":
        raise Unloadable(f"{file.name} is a notebook. Open it, and run its own check cells.")
    try:
        code = importlib.util.decode_source(file.read_bytes())
        program = compile_program(code, str(file))
    except FileNotFoundError:
        raise Unloadable(
            f"{file.name} is not in {file.parent}. Put your work there, under exactly that name."
        ) from None
    except (SyntaxError, ValueError) as error:
        raise Unloadable(_unreadable(file, error)) from None
    if found := too_new(code, python := marking_python()):
        line, advice = found
        raise Unloadable(
            f"{file.name}:{line}: Your work is marked with Python {python}, which cannot read "
            f"this line, although yours can.\n\n{advice}\nNo check can run here until it is mended."
        )
    return LoadPlan(assignment, program, str(file))


def _unreadable(file: Path, error: SyntaxError | ValueError) -> str:
    if not isinstance(error, SyntaxError) or not error.lineno:
        return f"{file.name} is not saved as UTF-8 text. Choose Save As, with the encoding UTF-8."
    text = (error.text or "").rstrip()
    caret = " " * len(text[: max(error.offset or 1, 1) - 1].expandtabs(4)) + "^"
    shown = f"\n\n    {text.expandtabs(4)}\n    {caret}" if text else ""
    said = error.msg if error.msg.endswith("?") else f"{error.msg}."
    advice = syntax_advice(error.msg, text)
    return (
        f"{file.name}:{error.lineno}: Python cannot read this line: {said}{shown}\n\n"
        f"{advice}\nNo check can run here until it is mended."
    )


def start_sandbox(sandbox: Callable[[], InProcessClient], file: Path) -> InProcessClient:
    try:
        return sandbox()
    except Interrupted as stop:
        raise Unloadable(
            f"Loading {file.name} {stop}. Move top-level code under `if __name__ == '__main__':`."
        ) from None


def load(folder: Path, file: Path | None = None) -> Student:
    """The student's code as checks get it, with room for the longer runs of a plot."""
    assignment = read_assignment(folder)
    path = folder / assignment.filename
    plan = read_plan(assignment, file or path)
    limits: Limits = replace(
        assignment.limits, cpu_seconds=_PLOT_ALLOWANCE * assignment.limits.cpu_seconds
    )
    sandbox = start_sandbox(lambda: _PerCall(plan, path, Watchdog(limits)), path)
    CURRENT.set(session := _Forgetful(sandbox, assignment, plan.program.parameters))
    return session.student


class _Forgetful(Session):
    """Lets a plot go on after one call has failed, and keeps no history."""

    def request(self, operation: str, target: Any, label: str, /, *args: Any, **kwargs: Any) -> Any:
        self.fatal = None
        self.calls.clear()
        return super().request(operation, target, label, *args, **kwargs)
