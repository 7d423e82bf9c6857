"""The sandbox's side of the search: loads edited code afresh, and counts the lines that it runs."""

import __future__

import hashlib
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from types import FrameType, FunctionType, ModuleType
from typing import Any

from autograder.runner.loader import Stop
from autograder.runner.messages import (
    LoadRequest,
    Notes,
    Progress,
    Raised,
    Reply,
    Request,
    fingerprint,
    unpacked,
)
from autograder.runner.plain_data import Handle
from autograder.runner.runtime import Runtime, Tracer
from autograder.search.edits import Patch
from autograder.source.check_files import runs_as_written
from autograder.source.statements import Step, compile_program

OUT_OF_STEPS = "OutOfSteps"
_PATCH, _STEPS, _SCREEN, _RECALL = "patch", "steps", "screen", "recall"
# A batch shares the time limit of one check, so a slow one is answered in parts.
_SECONDS_AT_ONCE = 0.05
_CALLS_PER_STEP = 3
_NOTHING = Reply(None, None, [], "")

Patches = Sequence[Patch]


def patch_request(patches: Patches, steps: int, lines: bool = False) -> Request:
    """Load the code with these patches. Each check after it may run `steps` lines."""
    return Request(_PATCH, None, [list(map(list, patches)), steps, lines], [], True)


def steps_request() -> Request:
    """Ask for the steps used since the latest patch, and the lines run, if wanted."""
    return Request(_STEPS, None, [], [], False)


def screen_request(batch: Sequence[Patches], steps: int, requests: Sequence[Request]) -> Request:
    """Put the same requests to each of these versions, or to as many as there is time for.

    The reply has the steps used, and each one's `outcome`, or "" if it cannot be loaded.
    """
    versions = [list(map(list, patches)) for patches in batch]
    return Request(_SCREEN, None, [versions, steps, pickle.dumps(requests, 4)], [], True)


def recall_request(seen: str, place: int) -> Request:
    """Ask for one of the replies that made up an outcome in the latest screening."""
    return Request(_RECALL, None, [seen, place], [], False)


def outcome(replies: Sequence[Reply]) -> str:
    """Hash these replies. A crash counts only by its kind: checks rarely read its message."""
    told = fingerprint([reply.error.kinds if reply.error else tuple(reply) for reply in replies])
    return hashlib.sha256(told).hexdigest()[:16]


def _replay(*args: Any, **kwargs: Any) -> Any:
    # On the student's machine, right work should not wait for this import.
    from autograder.explain.replay import replay

    return replay(*args, **kwargs)


class _OutOfSteps(Stop):
    pass


class PatchingRuntime:
    """A runtime that can also replay a call, and try edits. After an edit it counts steps."""

    def __init__(self) -> None:
        self._runtime = Runtime({"replay": _replay})
        self._tracer: Tracer | None = None
        self._used = self._ceiling = self._allowance = self._other_calls = 0
        self._lines: set[int] = set()
        self._screened: dict[str, list[Reply]] = {}

    def load(self, request: LoadRequest, progress: Progress) -> Notes:
        self._request = request
        return self._runtime.load(request, progress)

    def keep(self, value: Any) -> Handle:
        return self._runtime.keep(value)

    def perform(self, request: Request) -> Reply:
        if request.operation == _PATCH:
            return self._patch(*request.arguments)
        if request.operation == _STEPS:
            return _NOTHING._replace(value=[self._cost, sorted(self._lines)])
        if request.operation == _SCREEN:
            return _NOTHING._replace(value=self._screen(*request.arguments))
        if request.operation == _RECALL:
            seen, place = request.arguments
            return self._screened[seen][place] if seen in self._screened else _failed("Forgotten")
        if self._tracer is None:
            return self._runtime.perform(request)
        if request.first and self._allowance:
            self._ceiling = self._used + self._allowance
        return self._counted(self._runtime.perform, request, self._tracer)

    @property
    def _cost(self) -> int:
        """The steps since the latest patch. An ordinary test also pays for pytest and pandas."""
        return self._used + (self._other_calls // _CALLS_PER_STEP if self._request.tests else 0)

    @cached_property
    def _original(self) -> list[Step]:
        steps = enumerate(unpacked(self._request.steps))
        return [step for place, step in steps if place not in self._request.skip]

    @cached_property
    def _unedited(self) -> tuple[ModuleType, dict[str, Any]] | None:
        """The unedited module and its globals, if restoring them is as good as a new load."""
        if self._request.tests:
            return None
        module = self._runtime.module
        names = dict(vars(module))
        is_plain = all(_keeps_nothing(module, name) for name in names if name[:2] != "__")
        return (module, names) if is_plain else None

    def _screen(self, batch: list[list[list[Any]]], steps: int, requests: bytes) -> list[Any]:
        used, outcomes, deadline = 0, [], time.monotonic() + _SECONDS_AT_ONCE
        self._screened.clear()
        for patches in batch:
            if self._patch(patches, steps, lines=False).error:
                outcomes.append("")
            else:
                # Each version gets arguments that no other has touched.
                replies = list(map(self.perform, pickle.loads(requests)))
                outcomes.append(outcome(replies))
                self._screened.setdefault(outcomes[-1], replies)
            used += self._cost
            if time.monotonic() > deadline:
                break
        return [used, outcomes]

    def _patch(self, patches: list[list[Any]], steps: int, lines: bool) -> Reply:
        self._lines, self._other_calls = set(), 0
        self._tracer = self._new_tracer(lines)
        self._used, self._allowance, self._ceiling = 0, steps, steps
        if (reply := self._counted(self._load_edited, patches)).error:
            self._allowance, self._ceiling = 0, self._used - 1
        self._lines.clear()
        return reply

    def _load_edited(self, patches: list[list[Any]]) -> Reply:
        filename, assignment = self._request.filename, self._request.assignment
        as_written = runs_as_written(assignment) and "__future__" not in self._request.code
        is_notebook = bool(assignment.notebook)
        edited = [_compile(at, text, filename, as_written, is_notebook) for at, _, text in patches]
        if self._unedited and all(text.startswith("def ") for _, _, text in patches):
            module, names = self._unedited
            vars(module).clear()
            vars(module).update(names)
            self._runtime.hold(module)
            with self._runtime.capture:
                sys.settrace(self._tracer)
                for step in chain.from_iterable(edited):
                    exec(step.code, vars(module))
            return _NOTHING
        program = self._original
        for (first, last, *_), steps in zip(patches, edited, strict=True):
            before = [step for step in program if step.line < first]
            program = [*before, *steps, *(step for step in program if step.line > last)]
        self._runtime.reload(program, lambda position: sys.settrace(self._tracer))
        return _NOTHING

    def _counted(self, work: Callable[..., Reply], *arguments: Any) -> Reply:
        """Do `work` within the step limit. It starts the tracer itself, which slows all code."""
        if self._used > self._ceiling:
            return _failed(OUT_OF_STEPS)
        previous = sys.gettrace()
        try:
            return work(*arguments)
        except _OutOfSteps:
            return _failed(OUT_OF_STEPS)
        except MemoryError:
            raise
        except (Exception, SystemExit):
            # The edit is not valid, or a recorded request names an object that it never made.
            return _failed("Unanswerable")
        finally:
            sys.settrace(previous)

    def _new_tracer(self, lines: bool) -> Tracer:
        filename, ran = self._request.filename, self._lines

        def count(frame: FrameType, event: str, argument: Any) -> Tracer:
            self._used += 1
            if self._used > self._ceiling:
                raise _OutOfSteps
            if lines:
                ran.add(frame.f_lineno)
            return count

        def enter(frame: FrameType, event: str, argument: Any) -> Tracer | None:
            if frame.f_code.co_filename == filename:
                return count
            self._other_calls += 1
            return None

        return enter


def _keeps_nothing(module: ModuleType, name: str) -> bool:
    """Whether a global holds no state, and is no second name for one of the file's functions."""
    value = vars(module)[name]
    if isinstance(value, FunctionType):
        is_own = value.__name__ == name and not (value.__closure__ or value.__kwdefaults__)
        return value.__globals__ is not vars(module) or (is_own and _is_fixed(value.__defaults__))
    is_imported = callable(value) and getattr(value, "__module__", "") != module.__name__
    return is_imported or isinstance(value, ModuleType) or _is_fixed(value)


def _is_fixed(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_fixed, value))
    return isinstance(value, int | float | str | None)


def _failed(kind: str) -> Reply:
    return _NOTHING._replace(error=Raised([kind], "", "", None))


@lru_cache(maxsize=256)
def _compile(
    first: int, text: str, filename: str, as_written: bool, is_notebook: bool
) -> tuple[Step, ...]:
    source = "\n" * (first - 1) + text
    # Only these need `compile_program`, which takes ten times as long.
    if is_notebook or "except" in text or "import" in text:
        return compile_program(source, filename, (1,) if as_written else ()).steps
    flags = 0 if as_written else __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        return (Step(compile(source, filename, "exec", flags, dont_inherit=True), first),)
