"""What a test changes around the code under test: patches, seeds, and where output goes.

Under pytest the code would simply see these. Here each request tells the sandbox of them.
"""

import builtins
import functools
import importlib
import io
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from operator import is_
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from autograder.runner.bridge.files import Change, SyncedFolder
from autograder.runner.loader import replaced

_PATCHABLE = ("builtins", "datetime", "math", "numpy.random", "os", "os.path", "random", "time")
_MOST_CHARACTERS = 2**20
_seedings = 0

Output = list[list[Any]]
"""What was written, in order: "stdout", "stderr", "files" or a kind of warning, and the content."""


class Setting(NamedTuple):
    """What the check has changed, as one request tells it."""

    patches: tuple[tuple[str, str, Any], ...]
    """A module, a name in it, and what the check has put there."""
    generators: tuple[Any, Any] | None
    """The states of `random` and `np.random`, if the check has just seeded one."""
    hears_output: bool
    hears_warnings: bool
    files: tuple[str, tuple[Change, ...]] | None
    """If the check has a folder: where in it the check is working, and what it has changed."""


class Ambient:
    """The check's side: notices what has changed since the check began."""

    watched: ClassVar[Sequence[str]] = ()
    """The modules on which a patch is passed on."""

    @classmethod
    def watch(cls, helpers: Iterable[str]) -> None:
        """From now on, notice patches and seeds too. Only checks that import need to pay for it."""
        cls.watched = (*_PATCHABLE, *helpers)

    def __init__(self) -> None:
        module: Any
        for module in (random, np.random) if self.watched else ():
            if not hasattr(module.seed, "counted"):
                module.seed = _counted(module.seed)
        modules = filter(sys.modules.__contains__, self.watched)
        self._before = {name: dict(vars(sys.modules[name])) for name in modules}
        self._streams = sys.stdin, sys.stdout, sys.stderr
        self._filters = warnings.filters
        self.seedings = _seedings
        self.folder: SyncedFolder | None = None
        self.originals: Path | None = None
        """Where the assignment's data files really are."""

    @property
    def hears_output(self) -> bool:
        return sys.stdout is not self._streams[1] or sys.stderr is not self._streams[2]

    @property
    def offers_input(self) -> bool:
        return sys.stdin is not self._streams[0]

    def setting(self) -> tuple[Any, ...] | None:
        patches = tuple(
            (module, name, value)
            for module, before in self._before.items()
            if not all(map(is_, (now := vars(sys.modules[module])).values(), before.values()))
            for name, value in now.items()
            if before.get(name, value) is not value and not name.startswith("_")
        )
        states = (random.getstate(), np.random.get_state()) if self.seedings != _seedings else None
        files = None
        if folder := self.folder:
            here = Path.cwd() if Path.cwd().is_relative_to(folder.root) else folder.root
            files = here.relative_to(folder.root).as_posix(), folder.changes()
        hears_warnings = warnings.filters is not self._filters
        setting = Setting(patches, states, self.hears_output, hears_warnings, files)
        return tuple(setting) if any(setting) else None

    def replay(self, output: Output) -> None:
        """Write here what student code wrote there."""
        # At home the sandbox's own seeding has been counted too.
        self.seedings = _seedings
        for kind, text in output:
            if kind in ("stdout", "stderr"):
                getattr(sys, kind).write(text)
            elif kind == "files" and self.folder:
                self.folder.apply(text)
            elif issubclass(category := getattr(builtins, kind), Warning):
                warnings.warn(text, category, stacklevel=1)


def _counted(seed: Callable[..., None]) -> Any:
    @functools.wraps(seed)
    def call(*args: Any, **kwargs: Any) -> None:
        global _seedings
        _seedings += 1
        seed(*args, **kwargs)

    call.counted = True  # type: ignore[attr-defined]
    return call


@contextmanager
def applied(
    setting: Setting, namespaces: Mapping[str, dict[str, Any]], output: Output
) -> Iterator[None]:
    """The sandbox's side. `namespaces` are the student's own, in place of these modules'."""
    if setting.generators:
        random.setstate(setting.generators[0])
        np.random.set_state(setting.generators[1])
    with ExitStack() as undo:
        if setting.hears_output:
            undo.enter_context(redirect_stdout(_Recorder("stdout", sys.stdout, output)))
            undo.enter_context(redirect_stderr(_Recorder("stderr", sys.stderr, output)))
        if setting.hears_warnings:
            undo.enter_context(warnings.catch_warnings(action="always"))
            warnings.showwarning = functools.partial(_record_warning, output)
        for module, name, value in setting.patches:
            names = namespaces.get(module) or vars(importlib.import_module(module))
            undo.enter_context(replaced(names, name, value))
        yield


def _record_warning(output: Output, message: object, category: type, *place: object) -> None:
    kind = next(base for base in category.__mro__ if base.__module__ == "builtins")
    if len(output) < _MOST_CHARACTERS // 100:
        output.append([kind.__name__, str(message)])


class _Recorder(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, name: str, stream: Any, output: Output) -> None:
        self._name, self._stream, self._output = name, stream, output
        self._room = _MOST_CHARACTERS

    def write(self, text: str) -> int:
        self._stream.write(text)
        kept = text[: self._room]
        self._room -= len(kept)
        if self._output and self._output[-1][0] == self._name and len(self._output[-1][1]) < 1000:
            self._output[-1][1] += kept
        elif kept:
            self._output.append([self._name, kept])
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
