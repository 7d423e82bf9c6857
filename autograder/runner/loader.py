"""Runs a student's code one top-level statement at a time, and goes on if a statement fails.

`Loader` runs statements in one module. `StudentCode` knows which statements belong to which of the
student's files, and takes over whenever anything imports one of those files.
"""

import ast
import builtins
import functools
import inspect
import linecache
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from autograder.runner import import_stubs, messages, refusals
from autograder.runner.import_stubs import IMPORT_RULE, Dummy, ImportRule, Unavailable
from autograder.runner.limits import Stop
from autograder.runner.messages import FINISHED, MAX_NOTES, LoadRequest, Notes, Position, Progress
from autograder.runner.scratch import Scratch
from autograder.source.check_files import local_names, module_paths, runs_as_written
from autograder.source.statements import FAILED_IMPORT, STOP, Step, compile_program

Steps = Sequence[tuple[int, Step]]
"""Some of a program's steps, each with its position."""

_PAST_THE_END = 2**30
_PLAIN_REASONS: dict[type[BaseException], str] = {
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
        self._globals.update({STOP: Stop, FAILED_IMPORT: self._failed_import})
        self._demo_values: dict[str, Any] = {}
        """What demos have assigned to the names of functions or modules, such as 0 in `sum = 0`."""

    def run_as_written(self, steps: Steps, stand_ins: Mapping[str, Any]) -> None:
        """Run each step once, in order. No step can replace one of the `stand_ins`."""
        self._globals.update(stand_ins)
        for position, step in steps:
            if (error := self._execute(position, step)) is not None:
                self._note_failure(step, error)
            self._globals.update(stand_ins)

    def run_cell(self, steps: Steps, leave_out: Collection[str]) -> dict[str, BaseException]:
        """Run a notebook's cell, except the steps that set a name in `leave_out`.

        Returns each name that the cell failed to set, with the error that is to blame. A step that
        reads such a name is skipped. A `raise` ends the cell, and is returned under "*".
        """
        unset: dict[str, BaseException] = {}
        self.value = None
        for position, step in steps:
            # Modules are left out, so that a failed `plt.show()` does not mark `plt` as unset.
            sets = [name for name in step.names.sets if not inspect.ismodule(self._value_of(name))]
            causes = [unset[name] for name in unset if name in step.names.reads]
            if causes and not step.defines:
                unset |= dict.fromkeys(sets, causes[0])
            elif step.names.sets.isdisjoint(leave_out) and (error := self._execute(position, step)):
                # An unwritten answer needs no note, because its task's result says so.
                if not isinstance(error, NotImplementedError):
                    self._note_failure(step, error)
                if step.kind is ast.Raise:
                    return unset | {"*": error}
                unset |= dict.fromkeys(sets, error)
        return unset

    def run_forgivingly(
        self, steps: Steps, protected: Collection[str], stand_ins: Mapping[str, Any]
    ) -> None:
        """Run the steps, and forgive three kinds of untidiness that are common in a student's file.

        A leftover stub does not replace a written function. A statement that came before what it
        needs is tried again at the end. A demo cannot overwrite a `protected` function or module.
        """
        self._globals.update(stand_ins)
        written = {step.defines for _, step in steps if not step.is_stub}
        bound_at: dict[str, int] = {}
        too_early = []
        for position, step in steps:
            if step.is_stub and (step.defines in written or step.defines in self._globals):
                continue
            error = self._run_protecting(position, step, protected, stand_ins)
            if isinstance(error, NameError):
                too_early.append((position, step, error))
            elif error is not None:
                self._note_failure(step, error)
            else:
                bound_at.update(dict.fromkeys(step.binds, position))
        for position, step, first_error in too_early:
            is_replaced = any(bound_at.get(name, -1) > position for name in step.binds)
            if is_replaced or self._run_protecting(position, step, protected, stand_ins):
                self._note_failure(step, first_error)

    def _run_protecting(
        self, position: int, step: Step, protected: Collection[str], stand_ins: Mapping[str, Any]
    ) -> BaseException | None:
        """Run a step, and put back any `protected` function or module that it overwrites.

        After `sum = 0`, later top-level statements see 0, but functions still see the built-in.
        """
        names = step.names
        # Any statement but a definition may call a function that rebinds a name through `global`.
        at_risk = names.binds.intersection(protected) if step.defines else protected
        before = {name: self._value_of(name) for name in at_risk}
        if not step.defines:
            used_as_values = (names.reads | names.binds) - names.calls
            for name in used_as_values.intersection(self._demo_values):
                self._globals[name] = self._demo_values[name]
        error = self._execute(position, step)
        for name, old in before.items():
            new = self._value_of(name)
            if _is_function_or_module(old) and not _is_function_or_module(new):
                self._globals[name], self._demo_values[name] = old, new
            elif name in names.binds:
                self._demo_values.pop(name, None)
        self._globals.update(stand_ins)
        return error

    def _value_of(self, name: str) -> Any:
        return self._globals.get(name, vars(builtins).get(name))

    def _execute(self, position: int, step: Step) -> BaseException | None:
        """Run one step, and return what it raised, if anything."""
        self._progress(position)
        self.value = None
        try:
            self.value = eval(step.code, self._globals)
        except (Stop, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:
            return error
        return None

    def _note_failure(self, step: Step, error: BaseException) -> None:
        said = f"{type(error).__name__}: {messages.message_of(error)[:200]}".rstrip(".: ")
        reason = _PLAIN_REASONS.get(type(error), f"raised {said}")
        self.notes.append((step.line, f"This statement was left out, because it {reason}."))
        if refused := refusals.take_refusal_behind(error):
            self.refused_lines.append((step.line, refused))
        if step.defines:
            # A decorator or default value raised. A later call should report that error.
            cause = f"{step.defines} could not be defined, because its definition {reason}"
            self._globals.setdefault(step.defines, Unavailable(cause, bool(refused)))

    def _failed_import(self, line: int, name: str) -> object:
        """Return the value for `name`, whose import has just failed on this line."""
        error: Any = sys.exception()
        # Leave off the package's path, which would only say how this machine is laid out.
        message = str(error).partition(" (")[0]
        note = line, f"This import failed, which matters only if you use it: {message[:200]}."
        if note not in self.notes:
            self.notes.append(note)
        if refusals.take_refusal_behind(error):
            return Unavailable(message, refused=True)
        # As in Python, a name that has a value keeps it, such as `os` after `import os.paths`.
        return sys._getframe(1).f_locals.get(name, Unavailable(message))


def _is_function_or_module(value: object) -> bool:
    is_usable = callable(value) or inspect.ismodule(value)
    return is_usable and not isinstance(value, Unavailable | Dummy)


class StudentCode:
    """A submission inside a sandbox: its files or cells, and the modules made from them."""

    def __init__(self, request: LoadRequest, progress: Progress) -> None:
        self.assignment = request.assignment
        self.cells = request.cells
        self.text = request.program.code
        self.filename = request.program.filename
        self.stand_in_cells = dict(request.stand_in.cells)
        self.modules: list[tuple[ModuleType, str]] = []
        """Each loaded module with its path. A module comes after the modules that it imports."""
        self.is_traced = False
        """Whether a tracer will stop an endless loop, so a statement that hung is safe to rerun."""
        self._request = request
        self._running_statement: Position = FINISHED
        self._import_rule = ImportRule(self.assignment.packages, local_names(self.assignment))
        steps = enumerate(request.program.steps)
        self.use_steps([(i, step) for i, step in steps if i not in request.skip], progress)
        self._take_over_imports()

    def use_steps(self, steps: Steps, progress: Progress) -> None:
        """Use these steps for later loads. The search for the faulty line passes edited steps."""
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
            return range(1, _PAST_THE_END)
        stops = [*(cell.first_line for cell in self.cells[1:]), _PAST_THE_END]
        for cell, stop in zip(self.cells, stops, strict=False):
            if cell.path == path:
                return range(cell.first_line, stop)
        return range(0)

    def _steps_in(self, lines: range) -> Steps:
        return [(position, step) for position, step in self._steps if step.line in lines]

    def only_module(self) -> ModuleType:
        """Load all of the code as one module, for the checks that use the `student` fixture."""
        module = ModuleType(self.assignment.name)
        module.__file__ = f"./{self.assignment.filename}"
        # dataclasses and pickle look a class's module up by name.
        sys.modules[module.__name__] = module
        # For a project, `_lines_of` takes the empty path to mean all the files together.
        self.execute(module, "" if self.assignment.files else f"{self.assignment.module}.py")
        return module

    def execute(self, module: ModuleType, path: str) -> None:
        """Run the student's file at `path` in `module`, with any stand-ins in place."""
        steps = self._steps_in(self._lines_of(path))
        with self._top_level():
            stand_ins, reference = self._load_stand_ins(module, path)
            loader = self._loader_for(module)
            if runs_as_written(self.assignment):
                loader.run_as_written(steps, stand_ins)
                _share_classes(module, reference, stand_ins)
            else:
                given = self._request.given.steps if self._request.given else ()
                for step in given:
                    exec(step.code, vars(module))
                # Keep the stub's ready-made function if the student's copy has a syntax error.
                steps = [
                    (position, step)
                    for position, step in steps
                    if not (step.is_broken and step.defines in vars(module))
                ]
                loader.run_forgivingly(steps, self._protected, stand_ins)
        if self._request.tests and (module, path) not in self.modules:
            self.modules.append((module, path))

    @functools.cached_property
    def _protected(self) -> set[str]:
        """The tasks' names, and the functions and modules that the student's definitions use."""
        steps = self._request.program.steps
        modules = {name for step in steps if step.kind is ast.Import for name in step.binds}
        protected = set(self.assignment.functions)
        for step in steps:
            if step.names.has_definition:
                protected |= step.names.calls | (step.names.reads & modules)
        return protected

    def has_stand_ins(self, path: str) -> bool:
        return path in dict(self._request.stand_in.files)

    def _load_stand_ins(self, module: ModuleType, path: str) -> tuple[dict[str, Any], ModuleType]:
        """Load the instructor's code for this file. Returns the stand-ins, and their module."""
        stand_in, parameters = self._request.stand_in, self._request.program.parameters
        reference = ModuleType(module.__name__)
        vars(reference).update(__package__=module.__package__, __file__=module.__file__)
        self._add_globals(reference, self._import_rule)
        steps = _instructors_steps(dict(stand_in.files).get(path, ""))
        loader = Loader(reference, progress=lambda position: None)
        loader.run_forgivingly(list(enumerate(steps)), protected=(), stand_ins={})
        stand_ins = {
            name: _with_parameter_names(vars(reference)[name], parameters.get(name, []))
            for name in stand_in.replaced
            if name in vars(reference)
        }
        return stand_ins, reference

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
        """Give an instructor's statement its own limits. Yields False if it has hung before."""
        with self._top_level():
            self._announce(key)
            yield self.is_traced or key not in self._request.skip

    def run_program(self, module: ModuleType, path: str) -> None:
        """Run one of the student's files as a program, in which the first error ends it."""
        self._loader_for(module)
        steps = self._steps_in(self._lines_of(path))
        # Skip the copies of the `__main__` block's definitions that `compile_program` put first.
        lines = [step.line for _, step in steps]
        start = lines.index(min(lines)) if lines else 0
        for _, step in steps[start:]:
            exec(step.code, vars(module))

    def _loader_for(self, module: ModuleType) -> Loader:
        self._add_globals(module, self._import_rule)
        self._loaders[module] = Loader(module, self._announce)
        return self._loaders[module]

    def _add_globals(self, module: ModuleType, rule: ImportRule) -> None:
        """Give a module its import rule, and harmless versions of `input`, `display` and so on."""
        vars(module)[IMPORT_RULE] = rule
        if not self._request.tests:
            # Where tests run, the builtins stay real, because a test may patch `builtins.input`.
            vars(module)["__builtins__"] = import_stubs.private_builtins(rule)
        if self.assignment.notebook or not runs_as_written(self.assignment):
            # Jupyter defines these for every notebook. We do too, unless a task has that name.
            for name in {"display", "get_ipython"}.difference(self.assignment.functions):
                vars(module)[name] = Dummy()

    def _announce(self, position: Position) -> None:
        self._running_statement = position
        self._progress(position)

    @contextmanager
    def _top_level(self) -> Iterator[None]:
        """After the `with` block, tell the client that the enclosing statement is running again."""
        outer = self._running_statement
        try:
            yield
        finally:
            self._running_statement = outer
            # Say nothing at a limit, so that the client blames the inner statement that hung.
            if not isinstance(sys.exception(), Stop | MemoryError):
                self._progress(outer)

    def _take_over_imports(self) -> None:
        """Have `import` load the student's files and the helpers through this object."""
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
            import_stubs.hook_source_loader()
            roots = [scratch.folder / root for root in ("", *self.assignment.python_path)]
            sys.path[:0] = [str(root) for root in roots if str(root) not in sys.path]

    def _execute_helper(self, module: ModuleType) -> None:
        """Run one of the instructor's `helpers`, with dummies in place of plotting packages."""
        own_modules = {*local_names(self.assignment), "autograder"}
        rule = ImportRule(self.assignment.packages, own_modules, is_strict=False)
        self._add_globals(module, rule)
        path = Path(str(module.__file__))
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))


@functools.cache
def _instructors_steps(code: str) -> tuple[Step, ...]:
    return compile_program(code, "<our version>").steps


def _share_classes(module: ModuleType, reference: ModuleType, stand_ins: Collection[str]) -> None:
    """Have stand-ins use the student's classes, so that `isinstance` and `except` match."""
    for name, value in vars(reference).items():
        theirs = vars(module).get(name)
        if name not in stand_ins and isinstance(value, type) and isinstance(theirs, type):
            vars(reference)[name] = theirs


def _with_parameter_names(stand_in: Any, student_names: list[str]) -> Any:
    """Let a stand-in take the student's names for its parameters, and ignore any added ones."""
    if not inspect.isfunction(stand_in):
        return stand_in
    names = inspect.getfullargspec(stand_in).args
    if len(student_names) < len(names) or set(student_names) == set(names):
        return stand_in

    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(student_names, args, strict=False)) | kwargs
        pairs = zip(names, student_names, strict=False)
        return stand_in(**{name: given[theirs] for name, theirs in pairs if theirs in given})

    return call
