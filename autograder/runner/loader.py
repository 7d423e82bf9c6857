"""Runs a file one top-level statement at a time. Definitions are graded, not demos."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from autograder.runner.surroundings import Absent, Inert, student_builtins
from autograder.source.statements import ABSENT, STOP, Step

MAX_NOTES = 20


class Stop(BaseException):
    """Raised inside student code to end it, on the student's own machine."""


class Undefined(Exception):
    """The student's file has nothing yet under a name that a check needs."""

    @classmethod
    def missing(cls, name: str) -> "Undefined":
        return cls(f"Your file does not define {name}. Check that name's spelling")

    @classmethod
    def blank(cls, name: str) -> "Undefined":
        return cls(f"{name} has no value yet. Put your answer in place of the three dots")


class Helpers:
    """The instructor's modules. Student code has its own copies, even in the checks' process."""

    def __init__(self, files: Collection[str] = (), packages: Collection[str] = ()) -> None:
        self._sources = {Path(file).stem: Path(file).read_bytes() for file in files}
        self._packages = packages
        self._modules: dict[str, ModuleType] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._sources

    def load(self, name: str) -> ModuleType:
        if name not in self._modules:
            self._modules[name] = module = Loader(name, f"./{name}.py", self._packages, self).module
            try:
                with replaced(sys.modules, name, module):
                    exec(compile(self._sources[name], f"{name}.py", "exec"), vars(module))
            except BaseException:
                del self._modules[name]
                raise
        return self._modules[name]


@contextmanager
def replaced(names: dict[str, Any], name: str, value: Any) -> Iterator[None]:
    before = {name: names[name]} if name in names else {}
    names[name] = value
    try:
        yield
    finally:
        names.update(before) if before else names.pop(name, None)


class Loader:
    """Builds one module from steps, and notes those that it had to leave out."""

    def __init__(self, name: str, path: str, packages: Collection[str], helpers: Helpers) -> None:
        self.module = ModuleType(name)
        self.notes: list[tuple[int, str]] = []
        self._builtins = student_builtins(packages, name) | {STOP: Stop, ABSENT: self._absent}
        other: Any = self._builtins["__import__"]
        self._builtins["__import__"] = lambda name, *args, **kwargs: (
            helpers.load(name) if name in helpers else other(name, *args, **kwargs)
        )
        self._displaced: dict[str, Any] = {}
        """The values that statements have put under protected names, as in `sum = 0`."""
        self._names = vars(self.module)
        self._names.update(__file__=path, __builtins__=self._builtins)

    def run(
        self,
        steps: Sequence[Step],
        protected: Collection[str] = (),
        skip: Collection[int] = (),
        ours: Mapping[str, Any] | None = None,
        starting: Callable[[int], None] = lambda index: None,
    ) -> None:
        """Run `steps`. Only later statements see a value put under a `protected` name or `ours`."""
        ours = ours or {}
        # dataclasses and pickle look a class's module up by name.
        sys.modules[self.module.__name__] = self.module
        self._names.update(ours)
        bound_at: dict[str, int] = {}
        stubs: set[str] = set()
        early = []
        for index, step in enumerate(steps):
            if index in skip or (step.unwritten and step.defines in self._names):
                continue
            starting(index)
            error = self._run_step(step, protected, ours)
            if isinstance(error, NameError):
                early.append((index, step, error))
            elif error is not None:
                self._drop(step, error, stubs.difference(ours))
            elif step.unwritten:
                stubs.add(step.defines)
            else:
                stubs.difference_update(step.binds)
                bound_at.update(dict.fromkeys(step.binds, index))
        # Notebook cells get reordered, so a statement may have come before what it needs.
        for index, step, first_error in early:
            starting(index)
            superseded = any(bound_at.get(name, -1) > index for name in step.binds)
            if superseded or self._run_step(step, protected, ours) is not None:
                self._drop(step, first_error, stubs.difference(ours))

    def _run_step(
        self, step: Step, protected: Collection[str], ours: Mapping[str, Any]
    ) -> BaseException | None:
        # A call can rebind any name, through `global`.
        at_risk = step.binds if step.defines else protected
        before = {
            name: self._names.get(name, self._builtins.get(name))
            for name in at_risk
            if name in protected
        }
        self._names.update({n: self._displaced[n] for n in step.values if n in self._displaced})
        try:
            exec(step.code, self._names)
        except (Stop, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:
            return error.with_traceback(None)
        finally:
            for name, old in before.items():
                new = self._names.get(name, self._builtins.get(name))
                if new is not old and _usable(old) and not _usable(new):
                    self._names[name], self._displaced[name] = old, new
                elif name in step.binds:
                    self._displaced.pop(name, None)
            self._names.update(ours)
        return None

    def _drop(self, step: Step, error: BaseException, stubs: Collection[str]) -> None:
        if isinstance(error, NotImplementedError):
            reason = "calls a function that is not written yet"
        elif isinstance(error, SystemExit):
            reason = "tried to end the program"
        elif isinstance(error, EOFError):
            reason = "asked for input"
        else:
            said = message_of(error)[:200].rstrip(".")
            reason = f"raised {type(error).__name__}" + (f": {said}" if said else "")
        self._note(step.line, f"This statement was left out, because it {reason}.")
        if step.defines and (step.defines in stubs or step.defines not in self._names):
            # A decorator or a default failed. Whoever calls it should hear that, not "undefined".
            cause = f"{step.defines} could not be defined, because line {step.line} {reason}"
            self._names[step.defines] = Absent(cause)

    def _absent(self, line: int) -> Absent:
        error = sys.exception()
        # The path of the package would only say how this machine is laid out.
        said = str(error).partition(" (")[0]
        self._note(line, f"This import failed, which matters only if you use it: {said[:200]}.")
        return Absent(said)

    def _note(self, line: int, message: str) -> None:
        if len(self.notes) < MAX_NOTES:
            self.notes.append((line, message))


def _usable(value: object) -> bool:
    is_tool = callable(value) or isinstance(value, ModuleType)
    return is_tool and not isinstance(value, Absent | Inert)


def message_of(error: BaseException) -> str:
    try:
        return str(error.msg if isinstance(error, SyntaxError) else error)
    except Exception:
        return ""
