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
from contextlib import chdir, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import IO, Any, ClassVar, NamedTuple, Self
from unittest.mock import patch

from autograder.runner import refusals
from autograder.runner.loader import Stop, StudentCode
from autograder.runner.scratch import Scratch, take_modules_from
from autograder.runner.threads import threads_in_turn
from autograder.source.check_files import module_paths
from autograder.source.statements import STOP

_REAL_POPEN, _REAL_SYSTEM = subprocess.Popen, os.system
_PROCESS_NAMES = ("stdin", "stdout", "stderr", "__stdin__", "__stdout__", "__stderr__", "argv")
_READS_DESCRIPTOR_0 = re.compile(r"(open|read)\(\s*0\b")
_HARMLESS_OPTIONS = {"-u", "-B", "-s", "-E", "-I", "-q"}


@contextmanager
def programs_of(code: StudentCode) -> Iterator[list[BaseException]]:
    """Let tests start programs and threads. Yields a list of the exceptions that ended those."""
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


class _Command(NamedTuple):
    """A command, and what a shell line such as `cat 1.in | python a.py > 1.out` adds to it."""

    words: list[str]
    input_text: str = ""
    input_file: str = ""
    output_file: str = ""

    @classmethod
    def of(cls, args: Any, options: dict[str, Any]) -> "_Command":
        words = [os.fsdecode(word) for word in ([args] if isinstance(args, str | Path) else args)]
        if not options.get("shell"):
            return cls(words)
        command = cls(shlex.split(words[0], posix=os.name != "nt"))
        while (shorter := command._without_a_redirection()) is not command:
            command = shorter
        return command

    def _without_a_redirection(self) -> "_Command":
        match self.words:
            case [*rest, ">", file]:
                return self._replace(words=rest, output_file=file)
            case ["cat", file, "|", *rest] | [*rest, "<", file]:
                return self._replace(words=rest, input_file=file)
            case ["echo", *rest] if "|" in rest and "\\" not in "".join(rest):
                bar = rest.index("|")
                # Shells disagree about backslashes and options here, so those are not guessed at.
                if not rest[0].startswith("-"):
                    text = " ".join(rest[:bar]) + "\n"
                    return self._replace(words=rest[bar + 1 :], input_text=text)
        return self


class _Pipe(io.BytesIO):
    """A program's input or output. It can still be read after its writer has closed it."""

    is_final = False

    def write(self, data: Any) -> int:
        if self.is_final:
            raise RuntimeError(
                "a test cannot hold a dialogue with a running program. Give all its input at once"
            )
        return super().write(data)

    def close(self) -> None:
        pass


class PythonProcess:
    """The parts of `subprocess.Popen` that a test needs for `python FILE`."""

    code: ClassVar[StudentCode]
    crashes: ClassVar[list[BaseException]]
    pid = 0

    def __new__(cls, args: Any, *positional: Any, **options: Any) -> Any:
        refusals.refuse_student("subprocess.Popen", sys._getframe(1))
        words = _Command.of(args, options).words
        is_python = bool(words) and Path(words[0]).name.startswith("python")
        if not (is_python or words[:1] == [sys.executable]) or {"|", ">", "&&", ";"} & {*words}:
            raise PermissionError("a test may start only a Python file, as in `python main.py`")
        return super().__new__(cls)

    def __class_getitem__(cls, item: object) -> type:
        return cls

    def __init__(self, args: Any, *positional: Any, **options: Any) -> None:
        self.args = args
        self.returncode: int | None = None
        self._options = options
        self._folder = Path(options.get("cwd") or "").absolute()
        self._is_text = any(map(options.get, ("text", "encoding", "errors", "universal_newlines")))
        self._input = _Pipe()
        self._command = _Command.of(args, options)
        self._words = self._command.words[1:]
        while self._words and self._words[0] in _HARMLESS_OPTIONS:
            del self._words[0]
        self._write(self._command.input_text)
        if self._command.input_file:
            self._write((self._folder / self._command.input_file).read_bytes())
        given = options.get("stdin")
        if given is not None and not isinstance(given, int):
            self._write(given.read())
        self.stdin = self._as_asked(self._input) if given == subprocess.PIPE else None
        self._pipes: dict[str, IO[Any]] = {}

    def _as_asked(self, stream: io.BytesIO) -> IO[Any]:
        if not self._is_text:
            return stream
        encoding = self._options.get("encoding") or "utf-8"
        return io.TextIOWrapper(stream, encoding, self._options.get("errors"), write_through=True)

    def _write(self, data: str | bytes) -> None:
        self._input.write(data.encode() if isinstance(data, str) else data)

    @property
    def stdout(self) -> IO[Any] | None:
        self.wait()
        return self._pipes.get("stdout")

    @property
    def stderr(self) -> IO[Any] | None:
        self.wait()
        return self._pipes.get("stderr")

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, ...]:
        if input:
            self._write(input)
        self.wait(timeout)
        return tuple(pipe.read() if pipe else None for pipe in (self.stdout, self.stderr))

    def wait(self, timeout: float | None = None) -> int:
        """Run the program, if it has not run yet. `timeout` is taken as a limit on its CPU time."""
        if self.returncode is None:
            self._input.is_final = True
            out = _Pipe()
            err = out if self._options.get("stderr") == subprocess.STDOUT else _Pipe()
            # If it is stopped at a limit, leaving a `with` must not start it again.
            self.returncode, start = 1, time.process_time()
            with (
                chdir(self._folder),
                _as_new_process(self._input, out, err, self._options),
                _as_descriptor_0(self._input.getvalue(), self.code.text),
                _with_own_descriptors_and_exit(out, err),
            ):
                self.returncode = self._run()
            if timeout is not None and time.process_time() - start > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            printed = out.getvalue()
            if self._command.output_file:
                with (self._folder / self._command.output_file).open("wb") as file:
                    file.write(printed)
                printed = b""
            self._deliver("stdout", printed)
            if err is not out:
                self._deliver("stderr", err.getvalue())
        return self.returncode

    poll = wait

    def _deliver(self, name: str, data: bytes) -> None:
        target = self._options.get(name)
        if target == subprocess.PIPE:
            self._pipes[name] = self._as_asked(io.BytesIO(data))
        elif not isinstance(target, int):
            stream = target or getattr(sys, name)
            is_binary = isinstance(stream, io.RawIOBase | io.BufferedIOBase)
            stream.write(data if is_binary else data.decode(errors="replace"))
            stream.flush()

    def _run(self) -> int:
        try:
            self._run_main()
        except (Stop, MemoryError):
            raise
        except SystemExit as end:
            if end.code is None or isinstance(end.code, int):
                return int(end.code or 0) % 256
            print(end.code, file=sys.stderr)
            return 1
        except BaseException as error:
            self.crashes.append(error)
            print("Traceback (most recent call last):", file=sys.stderr)
            print(*traceback.format_exception_only(error), sep="", end="", file=sys.stderr)
            return 1
        return 0

    def _run_main(self) -> None:
        first, *rest = self._words
        sys.modules["__main__"] = main = ModuleType("__main__")
        if first == "-c":
            sys.argv = [first, *rest[1:]]
            exec(rest[0], vars(main))
        elif first == "-m":
            sys.argv, sys.path[:0] = rest, [str(self._folder)]
            runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
        else:
            assert Scratch.current is not None
            file, root = Path(os.path.normpath(self._folder / first)), Scratch.current.folder
            sys.argv, sys.path[:0], main.__file__ = self._words, [str(file.parent)], str(file)
            paths = [path for path in module_paths(self.code.assignment) if root / path == file]
            if paths and file.exists():
                self.code.run_program(main, paths[0])
            else:
                runpy.run_path(str(file), run_name="__main__")

    def kill(self) -> None:
        """There is no process to end."""

    terminate = kill

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if error[0] is None:
            self.wait()


@contextmanager
def _as_new_process(
    given: io.BytesIO, out: io.BytesIO, err: io.BytesIO, options: dict[str, Any]
) -> Iterator[None]:
    """Give a program its own streams, arguments and environment, and fresh local modules."""
    assert Scratch.current is not None
    folder, environment = Scratch.current.folder, dict(os.environ)
    before = {name: getattr(sys, name) for name in _PROCESS_NAMES}
    path, leave, handlers = sys.path[:], os._exit, logging.root.handlers
    os._exit, logging.root.handlers = sys.exit, []  # type: ignore[assignment]
    modules = {"__main__": sys.modules["__main__"], **take_modules_from(folder)}
    os.environ.update(options.get("env") or {})
    sys.stdin = io.TextIOWrapper(io.BytesIO(given.getvalue()), "utf-8")
    sys.stdout = io.TextIOWrapper(out, "utf-8", newline="\n", write_through=True)
    sys.stderr = io.TextIOWrapper(err, "utf-8", newline="\n", write_through=True)
    vars(sys).update(__stdin__=sys.stdin, __stdout__=sys.stdout, __stderr__=sys.stderr)
    try:
        yield
    finally:
        vars(sys).update(before)
        sys.path[:], os._exit, logging.root.handlers = path, leave, handlers
        # This module remembers the input that it was reading.
        sys.modules.pop("fileinput", None)
        take_modules_from(folder)
        sys.modules.update(modules)
        if os.environ != environment:
            os.environ.clear()
            os.environ.update(environment)


@contextmanager
def _with_own_descriptors_and_exit(out: io.BytesIO, err: io.BytesIO) -> Iterator[None]:
    """Catch what a program prints with `os.write`, and call its `atexit` functions when it ends."""
    write, streams = os.write, {1: out, 2: err}
    at_exit: list[Callable[[], object]] = []

    def write_to_stream(descriptor: int, data: bytes) -> int:
        return streams[descriptor].write(data) if descriptor in streams else write(descriptor, data)

    def register(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
        # A library that is imported meanwhile outlives the program, so it must not tidy up yet.
        if STOP in sys._getframe(1).f_globals:
            at_exit.append(partial(function, *args, **kwargs))
        return function

    with patch.object(os, "write", write_to_stream), patch.object(atexit, "register", register):
        yield
        for function in reversed(at_exit):
            with suppress(Exception):
                function()


@contextmanager
def _as_descriptor_0(given: bytes, code: str) -> Iterator[None]:
    """Put the input in a real file too, if the code reads it as in `open(0).read()`."""
    if not _READS_DESCRIPTOR_0.search(code):
        yield
        return
    outer = os.dup(0)
    try:
        with tempfile.TemporaryFile() as file:
            file.write(given)
            file.seek(0)
            os.dup2(file.fileno(), 0)
        yield
    finally:
        os.dup2(outer, 0)
        os.close(outer)
