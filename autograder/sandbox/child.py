"""The process that holds a student's code. It only ever answers requests."""

import contextlib
import gc
import importlib
import os
import pkgutil
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import IO, Any, NoReturn

from autograder.runner import chance, refusals
from autograder.runner.messages import LoadRequest, Reply, Request
from autograder.runner.pauses import Pauses
from autograder.runner.plain_data import plain
from autograder.runner.runtime import Runtime
from autograder.sandbox import codec
from autograder.sandbox.settings import SandboxSettings
from autograder.search.patching import PatchingRuntime

READY = "ready"
OVERSLEPT_STATUS = 113
OUT_OF_MEMORY_STATUS = 114
OUT_OF_SPACE_STATUS = 115
# The first are commonly used. The others need system libraries that a sandbox cannot open.
_PRELOADED = (
    *("copy", "dataclasses", "fractions", "logging", "statistics", "numpy.linalg"),
    *("bz2", "hashlib", "lzma", "zlib", "_sqlite3"),
    "autograder.explain.replay",
)
_NOT_FOR_USE = ("_", "test", "conftest", "setup")


class _OnlyThese:
    """Hides the rest of a folder, so that a package's optional import fails in the usual way."""

    def __init__(self, folder: str, names: Sequence[str]) -> None:
        self._finder: Any = pkgutil.get_importer(folder)
        self._names = names

    def find_spec(self, name: str, target: Any = None) -> Any:
        return self._finder.find_spec(name, target) if name in self._names else None


def prepare(packages: Sequence[str], import_path: Mapping[str, Sequence[str]]) -> None:
    """Import ahead, so that no student's time limit pays for it, and fix the last seeds."""
    for folder, names in import_path.items():
        sys.path_importer_cache[folder] = _OnlyThese(folder, names)
    for name in packages:
        importlib.import_module(name)
    parts = [
        f"{name}.{module.name}"
        for name in packages
        if name != "numpy"
        for module in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", []))
        if not module.name.startswith(_NOT_FOR_USE)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in (*_PRELOADED, *parts):
            with contextlib.suppress(Exception):
                importlib.import_module(name)
    chance.seed_the_unseeded()
    refusals.install()
    _hide_thread_pools()
    # The collector was off for the imports. It must not touch, and so copy, them in each sandbox.
    gc.freeze()
    gc.enable()


def _hide_thread_pools() -> None:
    """scikit-learn looks for them in /proc, which a sandbox cannot read."""
    if pools := sys.modules.get("threadpoolctl"):
        pools.ThreadpoolController.__init__ = lambda self: setattr(self, "lib_controllers", [])


def serve(reader: IO[bytes], writer: IO[bytes], settings: SandboxSettings, folder: str) -> NoReturn:
    """Say that the guards are on, load the code that arrives, and answer calls to it."""
    decoder, leave, scratch = codec.Decoder(), os._exit, settings.scratch(folder)
    pauses = Pauses(settings.asleep_seconds, stop=lambda: leave(OVERSLEPT_STATUS))

    def send(value: Any) -> None:
        if scratch.has_overflowed():
            leave(OUT_OF_SPACE_STATUS)
        writer.write(codec.encode(value))
        writer.flush()

    def receive() -> Any:
        if not (start := reader.read(codec.HEADER.size)):
            leave(0)
        return decoder.decode(start + reader.read(codec.message_size(start) - len(start)))

    time.sleep = pauses.sleep  # type: ignore[assignment]
    # Nobody is there to debug, and at home a forgotten breakpoint() costs nothing.
    sys.breakpointhook = lambda *args, **kwargs: None

    def ask(request: Request) -> Reply:
        """A request from here, and its reply, are tuples. The check's own requests are lists."""
        send(request)
        while type(message := receive()) is list:
            for inner in map(Request._make, message):
                send(list(runtime.perform(inner)))
        return Reply(*message)

    runtime = PatchingRuntime(lambda: Runtime(ask))
    try:
        with scratch.in_use():
            send(READY)
            send(plain(runtime.load(LoadRequest(*receive()), send), str))
            while True:
                for request in map(Request._make, receive()):
                    if request.first:
                        pauses.reset()
                        scratch.make_room()
                    send(list(runtime.perform(request)))
    except MemoryError:
        leave(OUT_OF_MEMORY_STATUS)
    finally:
        leave(1)
