"""Runs a student's code one top-level statement at a time, so a demo that fails costs only itself.

`Loader` runs statements in one module. `StudentCode` knows which statements belong to which of the
student's files, and takes over whenever anything imports one of those files.
"""

import ast
import builtins
import functools
import inspect
import linecache
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from autograder.runner import refusals
from autograder.runner.import_stubs import IMPORT_RULE, Absent, Dummy, ImportRule
from autograder.runner.limits import Stop
from autograder.runner.messages import (
    FINISHED,
    MAX_NOTES,
    LoadRequest,
    Notes,
    Position,
    Progress,
    message_of,
)
from autograder.runner.scratch import Scratch
from autograder.source.check_files import local_names, module_paths, runs_as_written
from autograder.source.statements import ABSENT, STOP, Step, compile_program

Steps = Sequence[tuple[int, Step]]
"""Some of a program's steps, each with its position."""

_REASONS: dict[type[BaseException], str] = {
    NotImplementedError: "calls a function that is not written yet",
    SystemExit: "tried to end the program",
    EOFError: "asked for input",
}


class RanOutOfTime(Exception):
    """A statement of a notebook's test cell hung in an earlier sandbox, and is not run again."""


class Undefined(Exception):
    """The student's file has nothing yet under a name that a check needs."""

    @classmethod
    def missing(cls, name: str, file: str = "Your file") -> "Undefined":
        return cls(f"{file} does not define {name}. Check that name's spelling")


class Loader:
    """Runs top-level statements in one module, and notes those that it has to leave out."""

    def __init__(self, module: ModuleType, progress: Progress) -> None:
        self.notes: Notes = []
        self.refused_lines: Notes = []
        """The statements that were left out because the sandbox refused what they did."""
        self.value: object = None
        """What the latest statement gave, if it was an expression."""
        self._progress = progress
        self._globals = vars(module)
        self._globals.update({STOP: Stop, ABSENT: self._failed_import})
        self._demo_values: dict[str, Any] = {}
        """The values that demos have put under protected names, as in `sum = 0`."""

    def run_as_written(self, steps: Steps, ours: Mapping[str, Any]) -> None:
        """Run each step once, in order. The names in `ours` keep those values throughout."""
        self._globals.update(ours)
        for position, step in steps:
            if (error := self._run_protecting(position, step, (), ours)) is not None:
                self._drop(step, error)

    def run_cell(self, steps: Steps, leave_out: Collection[str]) -> dict[str, BaseException]:
        """Run a notebook's cell, except the steps that set `leave_out`.

        Returns each name that the cell failed to set, with the error that is to blame. A step that
        reads such a name is skipped. A `raise` ends the cell, and is returned under "*".
        """
        unset: dict[str, BaseException] = {}
        self.value = None
        for position, step in steps:
            sets = [n for n in step.names.sets if not inspect.ismodule(self._globals.get(n))]
            causes = [unset[name] for name in unset if name in step.names.reads]
            if causes and not step.defines:
                unset |= dict.fromkeys(sets, causes[0])
            elif step.names.sets.isdisjoint(leave_out) and (error := self._execute(position, step)):
                # The report says already which answers are not written.
                if not isinstance(error, NotImplementedError):
                    self._drop(step, error)
                if step.kind is ast.Raise:
                    return unset | {"*": error}
                unset |= dict.fromkeys(sets, error)
        return unset

    def run_forgivingly(
        self, steps: Steps, protected: Collection[str], ours: Mapping[str, Any]
    ) -> None:
        """Run the steps with three allowances for a file that grew in a notebook or an editor.

        A leftover stub does not replace a written function. A statement that came before what it
        needs is tried again at the end. A demo cannot overwrite a `protected` function or module.
        """
        self._globals.update(ours)
        written = {step.defines for _, step in steps if not step.is_stub}
        bound_at: dict[str, int] = {}
        too_early = []
        for position, step in steps:
            if step.is_stub and step.defines in written.union(self._globals):
                continue
            error = self._run_protecting(position, step, protected, ours)
            if isinstance(error, NameError):
                too_early.append((position, step, error))
            elif error is not None:
                self._drop(step, error)
            else:
                bound_at.update(dict.fromkeys(step.binds, position))
        for position, step, first_error in too_early:
            is_replaced = any(bound_at.get(name, -1) > position for name in step.binds)
            if is_replaced or self._run_protecting(position, step, protected, ours) is not None:
                self._drop(step, first_error)

    def _run_protecting(
        self, position: int, step: Step, protected: Collection[str], ours: Mapping[str, Any]
    ) -> BaseException | None:
        """Run a step. After `sum = 0`, only later top-level statements see that value."""
        names = step.names
        # A call can rebind any name, through `global`.
        at_risk = names.binds.intersection(protected) if step.defines else protected
        before = {name: self._value_of(name) for name in at_risk}
        if not step.defines:
            for name in self._demo_values.keys() & (names.reads | names.binds) - names.calls:
                self._globals[name] = self._demo_values[name]
        error = self._execute(position, step)
        for name, old in before.items():
            new = self._value_of(name)
            if _is_function_or_module(old) and not _is_function_or_module(new):
                self._globals[name], self._demo_values[name] = old, new
            elif name in names.binds:
                self._demo_values.pop(name, None)
        self._globals.update(ours)
        return error

    def _value_of(self, name: str) -> Any:
        return self._globals.get(name, vars(builtins).get(name))

    def _execute(self, position: int, step: Step) -> BaseException | None:
        self._progress(position)
        self.value = None
        try:
            self.value = eval(step.code, self._globals)
        except (Stop, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:
            return error
        return None

    def _drop(self, step: Step, error: BaseException) -> None:
        said = f"{type(error).__name__}: {message_of(error)[:200]}".rstrip(".: ")
        reason = _REASONS.get(type(error), f"raised {said}")
        self.notes.append((step.line, f"This statement was left out, because it {reason}."))
        if refused := refusals.withdraw(error):
            self.refused_lines.append((step.line, refused))
        if step.defines:
            # A decorator or a default failed. Whoever calls it should hear that, not "undefined".
            cause = f"{step.defines} could not be defined, because its definition {reason}"
            self._globals.setdefault(step.defines, Absent(cause, bool(refused)))

    def _failed_import(self, line: int) -> Absent:
        """Return the placeholder for the import that has just failed on this line."""
        error: Any = sys.exception()
        # The path of the package would only say how this machine is laid out.
        said = str(error).partition(" (")[0]
        note = line, f"This import failed, which matters only if you use it: {said[:200]}."
        if note not in self.notes:
            self.notes.append(note)
        return Absent(said, refused=bool(refusals.withdraw(error)))


def _is_function_or_module(value: object) -> bool:
    is_usable = callable(value) or inspect.ismodule(value)
    return is_usable and not isinstance(value, Absent | Dummy)


class StudentCode:
    """A submission inside a sandbox: its files or cells, and the modules made from them."""

    def __init__(self, request: LoadRequest, progress: Progress) -> None:
        self.assignment = request.assignment
        self.cells = request.cells
        self.text = request.program.code
        self.filename = request.program.filename
        self.our_cells = dict(request.stand_in.cells)
        self.modules: list[tuple[ModuleType, str]] = []
        """Each module that has been loaded, with its path. It follows those that it imports."""
        self.is_traced = False
        """Whether lines are being counted, which makes it safe to repeat a statement that hung."""
        self._request = request
        self._running: Position = FINISHED
        self._import_rule = ImportRule(self.assignment.packages, local_names(self.assignment))
        steps = enumerate(request.program.steps)
        self.use_steps([(at, step) for at, step in steps if at not in request.skip], progress)
        self._take_over_imports()

    def use_steps(self, steps: Steps, progress: Progress) -> None:
        """Load from these steps from now on. The search sends edited ones."""
        self._steps = steps
        self._progress = progress
        self._loaders: dict[ModuleType, Loader] = {}
        self._main: ModuleType | None = None

    @property
    def notes(self) -> Notes:
        found = (note for loader in self._loaders.values() for note in loader.notes)
        return list(dict.fromkeys(found))[:MAX_NOTES]

    @property
    def refused_lines(self) -> Notes:
        found = (line for loader in self._loaders.values() for line in loader.refused_lines)
        return list(dict.fromkeys(found))[:MAX_NOTES]

    # forward

    @property
    def is_watched(self) -> Any:
        return self.is_traced

    # end forward

    def files(self) -> dict[str, str]:
        """Split the joined text into the files that the student handed in, by path."""
        lines = self.text.split("\n")
        return {
            path: "\n".join(lines[span.start - 1 : span.stop - 1]).removesuffix("\n") + "\n"
            for path in module_paths(self.assignment)
            if (span := self._lines_of(path))
        }

    def _lines_of(self, path: str) -> range:
        """Return the lines of the joined text that hold this file, which may be none."""
        if path not in self.assignment.files:
            return range(1, 2**30)
        stops = [*(cell.first_line for cell in self.cells[1:]), 2**30]
        spans = zip(self.cells, stops, strict=False)
        return next((range(c.first_line, stop) for c, stop in spans if c.path == path), range(0))

    def _steps_in(self, lines: range) -> Steps:
        return [(position, step) for position, step in self._steps if step.line in lines]

    def only_module(self) -> ModuleType:
        """Load all of the code as one module, for checks that are judged outside the sandbox."""
        module = ModuleType(self.assignment.name)
        module.__file__ = f"./{self.assignment.filename}"
        # dataclasses and pickle look a class's module up by name.
        sys.modules[module.__name__] = module
        # No file of a project has the empty path, so there too the whole text is run.
        self.execute(module, "" if self.assignment.files else f"{self.assignment.module}.py")
        return module

    def execute(self, module: ModuleType, path: str) -> None:
        """Run the student's file at `path` in `module`, with our stand-ins in place."""
        steps = self._steps_in(self._lines_of(path))
        with self._top_level():
            ours, reference = self._stand_ins(module, path)
            loader = self._loader_for(module)
            if runs_as_written(self.assignment):
                loader.run_as_written(steps, ours)
                _share_classes(module, reference, ours)
            else:
                for step in _our_steps(self._request.given):
                    exec(step.code, vars(module))
                given = vars(module).keys()
                # A given function with a syntax error would cost every task that calls it.
                steps = [(at, s) for at, s in steps if not (s.is_broken and s.defines in given)]
                loader.run_forgivingly(steps, self._protected, ours)
        if self._request.tests and (module, path) not in self.modules:
            self.modules.append((module, path))

    @functools.cached_property
    def _protected(self) -> set[str]:
        """The tasks' names, and the functions and modules that the student's definitions use."""
        steps = self._request.program.steps
        modules = {name for s in steps if s.kind is ast.Import for name in s.binds}
        protected = set(self.assignment.functions)
        for step in steps:
            if step.names.has_definition:
                protected |= step.names.calls | (step.names.reads & modules)
        return protected

    def has_stand_ins(self, path: str) -> bool:
        return path in dict(self._request.stand_in.files)

    def _stand_ins(self, module: ModuleType, path: str) -> tuple[dict[str, Any], ModuleType]:
        """Load our part of this file. Returns the stand-ins by name, and their own module."""
        stand_in, parameters = self._request.stand_in, self._request.program.parameters
        reference = ModuleType(module.__name__)
        vars(reference).update(__package__=module.__package__, __file__=module.__file__)
        self._prepare(reference, self._import_rule)
        steps = _our_steps(dict(stand_in.files).get(path, ""))
        Loader(reference, lambda position: None).run_forgivingly([*enumerate(steps)], (), {})
        ours = {
            name: _with_parameter_names(vars(reference)[name], parameters.get(name, []))
            for name in stand_in.replaced
            if name in vars(reference)
        }
        return ours, reference

    def main(self) -> ModuleType:
        """Return the module in which a notebook's cells run."""
        if self._main is None:
            self._main = sys.modules["__main__"] = ModuleType("__main__")
            self._loader_for(self._main)
        return self._main

    def run_cell(
        self, first: int, last: int, leave_out: Collection[str] = ()
    ) -> tuple[dict[str, BaseException], object]:
        """Run the cell on these lines. Returns what `Loader.run_cell` does, and the last value."""
        loader = self._loaders[self.main()]
        with self._top_level():
            unset = loader.run_cell(self._steps_in(range(first, last + 1)), leave_out)
        return unset, loader.value

    @contextmanager
    def statement(self, key: str) -> Iterator[bool]:
        """Give a statement of the instructor's its own limits. Yields False if it has hung."""
        with self._top_level():
            self._report(key)
            yield self.is_traced or key not in self._request.skip

    def run_program(self, module: ModuleType, path: str) -> None:
        """Run one of the student's files as a program, in which the first error ends it."""
        self._loader_for(module)
        steps = self._steps_in(self._lines_of(path))
        # `compile_program` may have put copies of the `__main__` block's definitions in front.
        lines = [step.line for _, step in steps]
        start = lines.index(min(lines)) if lines else 0
        for _, step in steps[start:]:
            exec(step.code, vars(module))

    def _loader_for(self, module: ModuleType) -> Loader:
        self._prepare(module, self._import_rule)
        self._loaders[module] = Loader(module, self._report)
        return self._loaders[module]

    def _prepare(self, module: ModuleType, rule: ImportRule) -> None:
        vars(module)[IMPORT_RULE] = rule
        if self.assignment.notebook or not runs_as_written(self.assignment):
            # Jupyter defines these for every notebook. A task may have one's name, though.
            for name in {"display", "get_ipython"}.difference(self.assignment.functions):
                vars(module)[name] = Dummy()

    def _report(self, position: Position) -> None:
        self._running = position
        self._progress(position)

    @contextmanager
    def _top_level(self) -> Iterator[None]:
        """When these statements end, report that the one which imported their file runs again."""
        outer = self._running
        try:
            yield
        finally:
            self._running = outer
            # At a limit, the client has to learn which of these statements was running.
            if not isinstance(sys.exception(), Stop | MemoryError):
                self._progress(outer)

    def _take_over_imports(self) -> None:
        scratch = Scratch.current
        assert scratch is not None
        if not runs_as_written(self.assignment):
            for path in self.assignment.helpers:
                scratch.loaders[str(scratch.folder / path)] = self._execute_helper
        if self._request.tests:
            for path in module_paths(self.assignment):
                load = functools.partial(self.execute, path=path)
                scratch.loaders[str(scratch.folder / path)] = load
            # Tracebacks and `inspect.getsource` read the joined text under this name.
            lines = self.text.splitlines(keepends=True)
            linecache.cache[self.filename] = len(self.text), None, lines, self.filename
        if scratch.loaders:
            _hook_source_loader()
            roots = [scratch.folder / root for root in ("", *self.assignment.python_path)]
            sys.path[:0] = [str(root) for root in roots if str(root) not in sys.path]

    def _execute_helper(self, module: ModuleType) -> None:
        """Run one of the instructor's `helpers`, which gets the student's dummies for plotting."""
        own_modules = {*local_names(self.assignment), "autograder"}
        self._prepare(module, ImportRule(self.assignment.packages, own_modules, is_strict=False))
        path = Path(str(module.__file__))
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))


@functools.cache
def _hook_source_loader() -> None:
    """From now on, importing a file in `Scratch.loaders` calls that function to run it.

    Unlike a finder on `sys.meta_path`, this also covers `spec_from_file_location`.
    """
    usual: Callable[..., None] = SourceFileLoader.exec_module

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        loaders = Scratch.current.loaders if Scratch.current else {}
        if load := loaders.get(os.path.abspath(loader.path)):  # noqa: PTH100
            load(module)
        else:
            usual(loader, module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[assignment,method-assign]


@functools.cache
def _our_steps(code: str) -> tuple[Step, ...]:
    return compile_program(code, "<our version>").steps


def _share_classes(module: ModuleType, reference: ModuleType, ours: Collection[str]) -> None:
    """Have our functions use the student's classes, so that `isinstance` and `except` match."""
    for name, value in vars(reference).items():
        theirs = vars(module).get(name)
        if name not in ours and isinstance(value, type) and isinstance(theirs, type):
            vars(reference)[name] = theirs


def _with_parameter_names(ours: Any, theirs: list[str]) -> Any:
    """Let our function take the student's names for its parameters, and any that they added."""
    if not inspect.isfunction(ours):
        return ours
    names = inspect.getfullargspec(ours).args
    if len(theirs) < len(names) or set(theirs) == set(names):
        return ours

    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(theirs, args, strict=False)) | kwargs
        pairs = zip(names, theirs, strict=False)
        return ours(**{name: given[their] for name, their in pairs if their in given})

    return call
