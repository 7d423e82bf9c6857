"""The sandbox's side of the search: loads edited code afresh, and counts the lines that it runs."""

import pickle
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from types import FrameType, FunctionType, ModuleType
from typing import Any

from autograder.runner.limits import Stop
from autograder.runner.messages import LoadRequest, Notes, Progress, Raised, Reply, Request
from autograder.runner.runtime import Runtime, Tracer
from autograder.source.check_files import runs_as_written
from autograder.source.statements import LAZY_ANNOTATIONS, Step, compile_program

OUT_OF_STEPS = "OutOfSteps"
STEPS_REQUEST = Request("steps", None, [], [], False)
"""Asks for the steps used since the latest patch, and for the lines that they ran."""

# A batch shares the time limit of one check, so a slow one is answered in parts.
_SECONDS_AT_ONCE = 0.05
_CALLS_PER_STEP = 3

Patches = Sequence[tuple[int, int, str]]
"""Each has a first line, a last line, and new text for the top-level statements on those lines."""


def patch_request(patches: Patches, steps: int) -> Request:
    """Load the code with these patches. Each check after it may run `steps` lines."""
    return Request("patch", None, [list(patches), steps], [], True)


def screen_request(batch: Sequence[Patches], steps: int, requests: Sequence[Request]) -> Request:
    """Put the same requests to each of these versions, or to as many as there is time for.

    The reply has a pair for each version: the steps that it used, and its replies.
    """
    return Request("screen", None, [list(batch), steps, pickle.dumps(requests, 4)], [], True)


def _replay(*args: Any, **kwargs: Any) -> Any:
    # On the student's machine, right work should not wait for this import.
    from autograder.explain.replay import replay

    return replay(*args, **kwargs)


class _OutOfSteps(Stop):
    """Ends an edited version that has run all the lines that it may."""


class PatchingRuntime(Runtime):
    """A runtime that can also replay a call, and try edits. After an edit it counts steps."""

    def __init__(self) -> None:
        super().__init__({"replay": _replay})
        self._is_patched = False
        self._used = self._ceiling = self._steps_per_check = self._library_calls = 0
        self._lines: set[int] = set()

    def load(self, request: LoadRequest, progress: Progress) -> Notes:
        self._request = request
        self._filename = request.program.filename
        return super().load(request, progress)

    def perform(self, request: Request, tracer: Tracer | None = None) -> Reply:
        match request.operation:
            case "patch":
                self._patch(*request.arguments)
                return _answer(None)
            case "steps":
                return _answer([self._cost, sorted(self._lines)])
            case "screen":
                return _answer(self._screen(*request.arguments))
        # A test that is already being counted may make requests of its own.
        if not self._is_patched or sys.gettrace() == self._on_call:
            return super().perform(request, tracer)
        if request.first and self._steps_per_check:
            self._ceiling = self._used + self._steps_per_check
        return self._counted(lambda: Runtime.perform(self, request, self._on_call))

    @property
    def _cost(self) -> int:
        """The steps since the latest patch. An ordinary test also pays for pytest and pandas."""
        return self._used + (self._library_calls // _CALLS_PER_STEP if self.tests else 0)

    @cached_property
    def _unedited(self) -> list[Step]:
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
        return (module, names) if all(_keeps_nothing(module, name) for name in own) else None

    def _screen(self, batch: list[Patches], steps: int, requests: bytes) -> list[Any]:
        runs, deadline = [], time.monotonic() + _SECONDS_AT_ONCE
        for patches in batch:
            self._patch(patches, steps)
            # Each version gets arguments that no other has touched.
            replies = [self.perform(request) for request in pickle.loads(requests)]
            runs.append((self._cost, replies))
            if time.monotonic() > deadline:
                break
        return runs

    def _patch(self, patches: Patches, steps: int) -> None:
        self._is_patched = True
        self._used = self._library_calls = 0
        self._steps_per_check = self._ceiling = steps
        if self._counted(lambda: self._load_edited(patches)).error:
            # A version that cannot be loaded gets no steps, so every request to it fails.
            self._steps_per_check, self._ceiling = 0, -1
        self._lines.clear()

    def _load_edited(self, patches: Patches) -> Reply:
        assignment, code = self._request.assignment, self._request.program.code
        as_written = runs_as_written(assignment) and "__future__" not in code
        steps = self._unedited
        edited: list[Step] = []
        for first, last, text in patches:
            new = _compile(first, text, self._filename, as_written, bool(assignment.notebook))
            above = [step for step in steps if step.line < first]
            steps = [*above, *new, *(step for step in steps if step.line > last)]
            edited += new
        if self._snapshot and all(text.startswith("def ") for _, _, text in patches):
            # Putting the globals back is several times as fast as a new load.
            module, names = self._snapshot
            vars(module).clear()
            vars(module).update(names)
            self.hold(module)
            with self.capture:
                sys.settrace(self._on_call)
                for step in edited:
                    exec(step.code, vars(module))
        else:
            self.reload(steps, lambda position: sys.settrace(self._on_call))
        return _answer(None)

    def _counted(self, work: Callable[[], Reply]) -> Reply:
        """Do `work` within the step limit. It starts the tracer itself, which slows all code."""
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
        self._lines.add(frame.f_lineno)
        return self._on_step


def _keeps_nothing(module: ModuleType, name: str) -> bool:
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
    source = "\n" * (line - 1) + text
    # Only these need `compile_program`, which takes ten times as long.
    if is_notebook or "except" in source or "import" in source:
        return compile_program(source, filename, (1,) if as_written else ()).steps
    flags = 0 if as_written else LAZY_ANNOTATIONS
    with warnings.catch_warnings(action="ignore"):
        return (Step(compile(source, filename, "exec", flags, dont_inherit=True), line),)
