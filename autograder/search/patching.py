"""The sandbox's side of the search: loads edited code afresh, and counts the lines that it runs."""

import hashlib
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from types import FrameType, FunctionType, ModuleType
from typing import Any

from autograder.runner.limits import Stop
from autograder.runner.messages import (
    LoadRequest,
    Notes,
    Progress,
    Raised,
    Reply,
    Request,
    fingerprint,
)
from autograder.runner.runtime import Runtime, Tracer
from autograder.source.check_files import runs_as_written
from autograder.source.statements import LAZY_ANNOTATIONS, Step, compile_program

OUT_OF_STEPS = "OutOfSteps"
STEPS_REQUEST = Request("steps", None, [], [], False)
"""Asks for the steps used since the latest patch, and for the lines that they ran."""

# A batch has one check's time limit. After this long, the sandbox replies with what it has done.
_SECONDS_AT_ONCE = 0.05
_LIBRARY_CALLS_PER_STEP = 3

Patches = Sequence[tuple[int, int, str]]
"""Each has a first line, a last line, and new text for the top-level statements on those lines."""


def patch_request(patches: Patches, steps: int) -> Request:
    """Load the code with these patches. Each check after it may run `steps` lines."""
    return Request("patch", None, [list(patches), steps], [], True)


def screen_request(
    batch: Sequence[Patches], steps: int, requests: Sequence[Request], known: Iterable[str]
) -> Request:
    """Ask the sandbox to run `requests` on each edited version in `batch`, while time lasts.

    For each version, the reply has the steps that it used, its `outcome` and its replies. Most
    versions end alike, so the replies are left out if their outcome is `known`, or is a repeat.
    """
    arguments = [list(batch), steps, pickle.dumps(requests, 4), " ".join(known)]
    return Request("screen", None, arguments, [], True)


def outcome(replies: Sequence[Reply]) -> str:
    """Hash some replies. A crash counts only by its kind, since checks rarely read its message."""
    results = [reply.error.kinds if reply.error else tuple(reply) for reply in replies]
    return hashlib.sha256(fingerprint(results)).hexdigest()[:16]


def _replay(*args: Any, **kwargs: Any) -> Any:
    # Imported late, so that a student whose checks all pass does not wait for the import.
    from autograder.explain.replay import replay

    return replay(*args, **kwargs)


class _OutOfSteps(Stop):
    """Ends an edited version that has run all the lines that it may."""


class PatchingRuntime(Runtime):
    """A runtime that can also replay a call, and try edits. After an edit it counts steps."""

    def __init__(self) -> None:
        super().__init__({"replay": _replay})
        self._is_patched = False
        self._steps_per_check = 0
        self._used = 0
        """How many of the student's lines have run since the latest patch."""
        self._ceiling = 0
        """The code is stopped once `_used` is above this."""
        self._library_calls = 0
        self._lines_run: set[int] = set()
        self._is_screening = False

    def load(self, request: LoadRequest, progress: Progress) -> Notes:
        self._request = request
        self._filename = request.program.filename
        return super().load(request, progress)

    def perform(self, request: Request, tracer: Tracer | None = None) -> Reply:
        match request.operation:
            case "patch":
                self._is_screening = False
                self._patch(*request.arguments)
                return _answer(None)
            case "steps":
                return _answer([self._cost, sorted(self._lines_run)])
            case "screen":
                self._is_screening = True
                return _answer(self._screen(*request.arguments))
        # A test that is already being counted may make requests of its own.
        if not self._is_patched or sys.gettrace() == self._on_call:
            return super().perform(request, tracer)
        if request.first and self._steps_per_check:
            self._ceiling = self._used + self._steps_per_check
        return self._counted(lambda: Runtime.perform(self, request, self._on_call))

    @property
    def _cost(self) -> int:
        """The steps since the latest patch. In an ordinary test, library calls count too."""
        if self.tests:
            return self._used + self._library_calls // _LIBRARY_CALLS_PER_STEP
        return self._used

    @cached_property
    def _unedited(self) -> list[Step]:
        """The file's compiled top-level statements, without those that the plan skips."""
        steps = enumerate(self._request.program.steps)
        return [step for place, step in steps if place not in self._request.skip]

    @cached_property
    def _snapshot(self) -> tuple[ModuleType, dict[str, Any]] | None:
        """The unedited module and its globals, if restoring them is as good as a new load."""
        if self.tests:
            return None
        module = self.module
        names = dict(vars(module))
        own = [name for name in names if not name.startswith("__")]
        return (module, names) if all(_is_stateless(module, name) for name in own) else None

    def _screen(self, batch: list[Patches], steps: int, requests: bytes, known: str) -> list[Any]:
        """Answer a `screen_request`."""
        runs, seen = [], set(known.split())
        deadline = time.monotonic() + _SECONDS_AT_ONCE
        for patches in batch:
            self._patch(patches, steps)
            # Unpickle afresh for each version, because a version may change its arguments.
            replies = [self.perform(request) for request in pickle.loads(requests)]
            name = outcome(replies)
            runs.append([self._cost, name, [] if name in seen else replies])
            seen.add(name)
            if time.monotonic() > deadline:
                break
        return runs

    def _patch(self, patches: Patches, steps: int) -> None:
        """Answer a `patch_request`."""
        self._is_patched = True
        self._used = self._library_calls = 0
        self._steps_per_check = self._ceiling = steps
        if self._counted(lambda: self._load_edited(patches)).error:
            # A version that cannot be loaded gets no steps, so every request to it fails.
            self._steps_per_check, self._ceiling = 0, -1
        self._lines_run.clear()

    def _load_edited(self, patches: Patches) -> Reply:
        assignment, code = self._request.assignment, self._request.program.code
        as_written = runs_as_written(assignment) and "__future__" not in code
        is_notebook = bool(assignment.notebook)
        steps = self._unedited
        edited: list[Step] = []
        for first, last, text in patches:
            new = _compile(first, text, self._filename, as_written, is_notebook)
            above = [step for step in steps if step.line < first]
            below = [step for step in steps if step.line > last]
            steps = [*above, *new, *below]
            edited += new
        if self._snapshot and all(text.startswith("def ") for _, _, text in patches):
            # Putting the globals back is several times as fast as a new load.
            module, names = self._snapshot
            vars(module).clear()
            vars(module).update(names)
            self.use_module(module)
            with self.capture:
                sys.settrace(self._on_call)
                for step in edited:
                    exec(step.code, vars(module))
        else:
            self.reload(steps, lambda position: sys.settrace(self._on_call))
        return _answer(None)

    def _counted(self, work: Callable[[], Reply]) -> Reply:
        """Do `work` within the step limit. `work` starts the tracer, as late as it can."""
        if self._used > self._ceiling:
            return _failure(OUT_OF_STEPS)
        previous = sys.gettrace()
        try:
            return work()
        except _OutOfSteps:
            return _failure(OUT_OF_STEPS)
        except MemoryError:
            raise
        except (Exception, SystemExit):
            # The edit is not valid, or a recorded request names an object that it never made.
            return _failure("Unanswerable")
        finally:
            sys.settrace(previous)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Tracer | None:
        if frame.f_code.co_filename == self._filename:
            return self._on_step
        self._library_calls += 1
        return None

    def _on_step(self, frame: FrameType, event: str, argument: Any) -> Tracer:
        self._used += 1
        if self._used > self._ceiling:
            raise _OutOfSteps
        # Looking a line's number up takes longer than most lines do, and screening needs none.
        if not self._is_screening:
            self._lines_run.add(frame.f_lineno)
        return self._on_step


def _is_stateless(module: ModuleType, name: str) -> bool:
    """Whether a global holds no state, and is no second name for one of the file's functions."""
    value = vars(module)[name]
    if isinstance(value, FunctionType) and value.__globals__ is vars(module):
        is_plain = value.__name__ == name and not (value.__closure__ or value.__kwdefaults__)
        return is_plain and _is_immutable(value.__defaults__)
    is_imported = callable(value) and getattr(value, "__module__", "") != module.__name__
    return is_imported or isinstance(value, ModuleType) or _is_immutable(value)


def _is_immutable(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return isinstance(value, int | float | str | None)


def _answer(value: Any) -> Reply:
    return Reply(value, None, [], "")


def _failure(kind: str) -> Reply:
    return Reply(None, Raised([kind], "", "", None), [], "")


@lru_cache(maxsize=256)
def _compile(
    line: int, text: str, filename: str, as_written: bool, is_notebook: bool
) -> tuple[Step, ...]:
    """Compile the top-level statements in `text`, which begins on this line of the file."""
    source = "\n" * (line - 1) + text
    # `compile_program` takes ten times as long, and changes only notebooks, handlers and imports.
    if is_notebook or "except" in source or "import" in source:
        return compile_program(source, filename, (1,) if as_written else ()).steps
    flags = 0 if as_written else LAZY_ANNOTATIONS
    with warnings.catch_warnings(action="ignore"):
        return (Step(compile(source, filename, "exec", flags, dont_inherit=True), line),)
