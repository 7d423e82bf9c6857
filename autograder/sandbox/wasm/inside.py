"""The Python side of a sandbox in WebAssembly. Its files, the scratch folder too, are in memory."""

import contextlib
import gc
import importlib
import os
import pkgutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from autograder.runner.scratch import Scratch
from autograder.sandbox import child, codec
from autograder.sandbox.settings import SandboxSettings
from autograder.sandbox.wasm import Doubt, differences

_NOT_FOR_USE = ("numpy.f2py", "numpy.distutils", "numpy._pyinstaller", "numpy.conftest")


def prepare() -> None:
    """Runs before the snapshot. That holds no files, so all of NumPy has to be imported now."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _import_all(np)
    child.prepare(["numpy"], {})
    # So that starting a program gets as far as the usual refusal.
    vars(subprocess)["_can_fork_exec"] = True
    differences.watch()
    gc.collect()
    gc.freeze()


def _import_all(package: Any) -> None:
    for found in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
        if not found.name.startswith(_NOT_FOR_USE):
            with contextlib.suppress(ImportError):
                _import_all(importlib.import_module(found.name))


def main(leave: Callable[[int], NoReturn]) -> NoReturn:
    """The first message holds the settings and the data files. Doubts go to standard error."""
    reader, writer, notes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), os.dup(2)
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    if not (start := reader.read(codec.HEADER.size)):
        leave(0)
    message = start + reader.read(codec.message_size(start) - len(start))
    fields, cpu_seconds = codec.Decoder().decode(message)
    settings = SandboxSettings(*fields)
    for name in settings.data:
        (path := Path(settings.data_folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(reader.read(int.from_bytes(reader.read(8))))
    differences.begin(lambda doubt: os.write(notes, f"\n{doubt.name}\n".encode()), cpu_seconds)

    def exit_now(status: int) -> NoReturn:
        if status == 1 and isinstance(sys.exception(), Exception):
            differences.note(Doubt.CRASH)
        leave(status)

    encode = codec.encode
    os._exit, codec.encode = exit_now, lambda value: encode(differences.as_on_linux(value))
    scratch = Scratch.create(Path(settings.data_folder), settings.data)
    child.serve(reader, writer, settings, str(scratch.folder))
