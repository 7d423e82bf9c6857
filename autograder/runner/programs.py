"""Lets a test run a Python file as a program, although a sandbox cannot start a process.

While a test runs, `subprocess.Popen` is `PythonProcess`. It runs the file in this process, as
`__main__` and with its own standard streams, once the test has given all its input.
"""

import atexit
import io
import logging
import os
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import IO, Any, ClassVar
from unittest.mock import patch

from autograder.runner import refusals
from autograder.runner.limits import Stop
from autograder.runner.loader import StudentCode
from autograder.runner.scratch import Scratch, take_modules_from
from autograder.runner.threads import threads_in_turn
from autograder.source.check_files import module_paths
from autograder.source.statements import STOP

_REAL_POPEN, _REAL_SYSTEM = subprocess.Popen, os.system
# This finds code that reads standard input by its number, as in `open(0).read()`.
_READS_DESCRIPTOR_0 = re.compile(r"(open|read)\(\s*0\b")
_HARMLESS_OPTIONS = {"-u", "-B", "-s", "-E", "-I", "-q"}


@contextmanager
def programs_of(code: StudentCode) -> Iterator[list[BaseException]]:
    """Let tests start programs and threads. Yields a list that collects their uncaught errors."""
    PythonProcess.code, PythonProcess.crashes = code, []
    subprocess.Popen, os.system = PythonProcess, _system  # type: ignore[assignment,misc]
    try:
        with threads_in_turn(PythonProcess.crashes):
            yield PythonProcess.crashes
    finally:
        subprocess.Popen, os.system = _REAL_POPEN, _REAL_SYSTEM  # type: ignore[misc]


def _system(command: str) -> int:
    """Take the place of `os.system`, whose result holds the exit status in its second byte."""
    refusals.refuse_student("os.system", sys._getframe(1))
    return subprocess.call(command, shell=True) * (1 if os.name == "nt" else 256)


class _Pipe(io.BytesIO):
    """A program's input or output. It can still be read after its writer has closed it."""

    is_locked = False
    """True once the program has run, after which more input would never be read."""

    def write(self, data: Any) -> int:
        if self.is_locked:
            raise RuntimeError(
                "a test cannot hold a dialogue with a running program. Give all its input at once"
            )
        return super().write(data.encode() if isinstance(data, str) else data)

    def writelines(self, lines: Any) -> None:
        for line in lines:
            self.write(line)

    def close(self) -> None:
        pass


class PythonProcess(subprocess.Popen):  # type: ignore[type-arg]
    """The parts of `subprocess.Popen` that a test needs for `python FILE`."""

    code: ClassVar[StudentCode]
    crashes: ClassVar[list[BaseException]]
    pid = 0

    def __init__(self, args: Any, *positional: Any, **options: Any) -> None:
        refusals.refuse_student("subprocess.Popen", sys._getframe(1))
        self.args = args
        self.returncode: int | None = None
        self._options = options
        self._folder = Path(options.get("cwd") or "").absolute()
        self._input = _Pipe()
        self._output_file = ""
        self._pipes: dict[str, IO[Any]] = {}
        command = [args] if isinstance(args, str | Path) else args
        words = [os.fsdecode(word) for word in command]
        if options.get("shell"):
            words = self._without_redirections(shlex.split(words[0], posix=os.name != "nt"))
        is_python = words[0] == sys.executable or Path(words[0]).name.startswith("python")
        if not is_python or {"|", ">", "&&", ";"}.intersection(words):
            raise PermissionError("a test may start only a Python file, as in `python main.py`")
        self._arguments = words[1:]
        while self._arguments and self._arguments[0] in _HARMLESS_OPTIONS:
            del self._arguments[0]
        stdin: Any = options.get("stdin")
        if hasattr(stdin, "read"):
            self._input.write(stdin.read())
        self.stdin = self._input if stdin == subprocess.PIPE else None

    def _without_redirections(self, words: list[str]) -> list[str]:
        """Act on a shell line such as `cat 1.in | python a.py > 1.out`, and return its command."""
        match words:
            case [*rest, ">", file]:
                self._output_file = file
            case ["cat", file, "|", *rest] | [*rest, "<", file]:
                self._input.write((self._folder / file).read_bytes())
            # Shells disagree about echo's options and backslashes, so we accept neither.
            case ["echo", *rest] if "|" in rest and not re.search(r"^-|\\", " ".join(rest)):
                bar = rest.index("|")
                self._input.write(" ".join(rest[:bar]) + "\n")
                rest = rest[bar + 1 :]
            case _:
                return words
        return self._without_redirections(rest)

    @property
    def stdout(self) -> IO[Any] | None:  # type: ignore[override]
        self.wait()
        return self._pipes.get("stdout")

    @property
    def stderr(self) -> IO[Any] | None:  # type: ignore[override]
        self.wait()
        return self._pipes.get("stderr")

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, ...]:
        if input:
            self._input.write(input)
        self.wait(timeout)
        return tuple(pipe.read() if pipe else None for pipe in (self.stdout, self.stderr))

    def wait(self, timeout: float | None = None) -> int:
        """Run the program, if it has not run yet. `timeout` is taken as a limit on its CPU time."""
        if self.returncode is not None:
            return self.returncode
        self._input.is_locked = True
        out = _Pipe()
        err = out if self._options.get("stderr") == subprocess.STDOUT else _Pipe()
        # Set a status now, so that a program that is stopped at a limit is not run again.
        self.returncode, start = 1, time.process_time()
        with (
            chdir(self._folder),
            patch.dict(os.environ, self._options.get("env") or {}),
            _with_fresh_modules(),
            _with_streams(self._input.getvalue(), out, err),
            _with_exit_handling(),
        ):
            self.returncode = self._exit_status()
        if timeout is not None and time.process_time() - start > timeout:
            raise subprocess.TimeoutExpired(self.args, timeout)
        if self._output_file:
            (self._folder / self._output_file).write_bytes(out.getvalue())
        self._deliver("stdout", b"" if self._output_file else out.getvalue())
        if err is not out:
            self._deliver("stderr", err.getvalue())
        return self.returncode

    poll = wait

    def _deliver(self, name: str, data: bytes) -> None:
        """Send what the program printed to where the test's `stdout` or `stderr` option says."""
        options, target = self._options, self._options.get(name)
        if target == subprocess.PIPE:
            self._pipes[name] = pipe = io.BytesIO(data)
            if any(map(options.get, ("text", "encoding", "errors", "universal_newlines"))):
                encoding = options.get("encoding") or "utf-8"
                self._pipes[name] = io.TextIOWrapper(pipe, encoding, options.get("errors"))
        elif not isinstance(target, int):
            stream = target or getattr(sys, name)
            is_binary = isinstance(stream, io.RawIOBase | io.BufferedIOBase)
            stream.write(data if is_binary else data.decode(errors="replace"))
            stream.flush()

    def _exit_status(self) -> int:
        """Run the program, and end it as Python would after an exit or an error."""
        try:
            self._run_main()
            return 0
        except (Stop, MemoryError):
            raise
        except SystemExit as end:
            if end.code is None or isinstance(end.code, int):
                return int(end.code or 0) % 256
            print(end.code, file=sys.stderr)
        except BaseException as error:
            self.crashes.append(error)
            print("Traceback (most recent call last):", file=sys.stderr)
            sys.stderr.writelines(traceback.format_exception_only(error))
        return 1

    def _run_main(self) -> None:
        first, *rest = self._arguments
        sys.modules["__main__"] = main = ModuleType("__main__")
        if first == "-c":
            sys.argv = [first, *rest[1:]]
            exec(rest[0], vars(main))
        elif first == "-m":
            sys.argv = rest
            sys.path.insert(0, str(self._folder))
            runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
        else:
            assert Scratch.current is not None
            file, root = Path(os.path.normpath(self._folder / first)), Scratch.current.folder
            sys.argv, main.__file__ = self._arguments, str(file)
            sys.path.insert(0, str(file.parent))
            paths = [path for path in module_paths(self.code.assignment) if root / path == file]
            if paths and file.exists():
                self.code.run_program(main, paths[0])
            else:
                runpy.run_path(str(file), run_name="__main__")

    def kill(self) -> None:
        """There is no process to end."""

    terminate = kill


@contextmanager
def _with_fresh_modules() -> Iterator[None]:
    """Have a program import the scratch folder's modules afresh, as a new process would."""
    assert Scratch.current is not None
    folder = Scratch.current.folder
    modules = {"__main__": sys.modules["__main__"], **take_modules_from(folder)}
    try:
        with patch.multiple(sys, argv=[], path=list(sys.path)):
            yield
    finally:
        # `fileinput` would otherwise go on reading this program's input in the next program.
        sys.modules.pop("fileinput", None)
        take_modules_from(folder)
        sys.modules.update(modules)


@contextmanager
def _with_streams(given: bytes, out: io.BytesIO, err: io.BytesIO) -> Iterator[None]:
    """Give a program its own input and output, also for `open(0)` and `os.write(1, ...)`."""
    real_write, by_number = os.write, {1: out, 2: err}

    def write(descriptor: int, data: bytes) -> int:
        pipe = by_number.get(descriptor)
        return pipe.write(data) if pipe else real_write(descriptor, data)

    with ExitStack() as undo:
        for name, pipe in (("stdin", io.BytesIO(given)), ("stdout", out), ("stderr", err)):
            newline = None if name == "stdin" else "\n"
            stream = io.TextIOWrapper(pipe, "utf-8", newline=newline, write_through=True)
            undo.enter_context(patch.object(sys, name, stream))
            undo.enter_context(patch.object(sys, f"__{name}__", stream))
        undo.enter_context(patch.object(os, "write", write))
        undo.enter_context(patch.object(logging.root, "handlers", []))
        if _READS_DESCRIPTOR_0.search(PythonProcess.code.text):
            real_input = os.dup(0)
            undo.callback(os.close, real_input)
            undo.callback(os.dup2, real_input, 0)
            with tempfile.TemporaryFile() as file:
                file.write(given)
                file.seek(0)
                os.dup2(file.fileno(), 0)
        yield


@contextmanager
def _with_exit_handling() -> Iterator[None]:
    """Let `os._exit` end only the program, and call its `atexit` functions when it ends."""
    at_exit = ExitStack()

    def register(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
        # Ignore a library's exit functions, because the library stays in use after this program.
        if STOP in sys._getframe(1).f_globals:
            at_exit.callback(function, *args, **kwargs)
        return function

    with patch.object(os, "_exit", sys.exit), patch.object(atexit, "register", register):
        yield
        with suppress(Exception):
            at_exit.close()
