"""The end of the bridge beside the student's code."""

import copy
import importlib
import inspect
import io
import linecache
import operator
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path, PurePath
from types import FunctionType, ModuleType, TracebackType
from typing import TYPE_CHECKING, Any

from autograder.runner.bridge import ambient
from autograder.runner.bridge.crossing import Packer, Reference, Unpacker
from autograder.runner.bridge.files import SyncedFolder
from autograder.runner.bridge.mirroring import MirrorEnd, find_class
from autograder.runner.bridge.mirrors import Far, call_special
from autograder.runner.loader import Stop, Undefined, replaced
from autograder.runner.messages import Reply, Request
from autograder.runner.plain_data import Tagged
from autograder.runner.raised import describe
from autograder.runner.scratch import Scratch

if TYPE_CHECKING:
    from autograder.runner.runtime import Runtime

_ABSENT = object()
_FRAMES_PER_CROSSING = 20
_DEEPEST = 5000
OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": operator.call,
    "get": getattr,
    "set": setattr,
    "delete": delattr,
    "dir": dir,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "refresh": lambda target: target,
    "item": operator.getitem,
    "len": len,
    "bool": bool,
    "list": list,
}


def carry_out(operation: str, target: Any, values: list[Any], keywords: list[str]) -> Any:
    """The last of `values` are the arguments that `keywords` name."""
    positional = len(values) - len(keywords)
    named = dict(zip(keywords, values[positional:], strict=True))
    if operation in OPERATIONS:
        return OPERATIONS[operation](target, *values[:positional], **named)
    return call_special(operation, target, values[:positional], named)


@contextmanager
def deeper() -> Iterator[None]:
    """The bridge's own frames are not to count against code that recurses through a callback."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES_PER_CROSSING * (limit < _DEEPEST))
    try:
        yield
    finally:
        with suppress(RecursionError):
            sys.setrecursionlimit(limit)


class SandboxEnd(MirrorEnd):
    """Answers one check's requests, and asks the check about the objects that it has lent."""

    def __init__(self, runtime: "Runtime") -> None:
        super().__init__(first_number=1)
        self._runtime = runtime
        self._originals: dict[tuple[int, str], tuple[Any, Any]] = {}
        """What the check has replaced in a module or a class, by its id and the name."""
        self._unpickled: dict[int, tuple[bytes, Any]] = {}
        self._output: ambient.Output = []
        self._outside: tuple[Any, Any] | None = None
        """During a request, the streams that the check's own code is to write to."""
        self._folder: SyncedFolder | None = None
        self._there_before: set[str] = set()
        self._closed = False

    def close(self) -> None:
        """Put back what the check replaced, even if it failed before it could."""
        self._closed = True
        if folder := self._folder:
            folder.remove([name for name in folder.names() if name not in self._there_before])
        for (_, name), (owner, original) in self._originals.items():
            with suppress(AttributeError, TypeError):
                delattr(owner, name) if original is _ABSENT else setattr(owner, name, original)

    def perform(self, request: Request) -> Reply:
        assert request.crossing is not None
        value = raised = error = None
        held: list[Any] = []
        with self._running():
            try:
                arguments, setting, held = self.unpack(tuple(request.arguments), request.crossing)
                with self._applied(setting):
                    value = self._result(request, [*arguments])
                packed, crossing, _ = self.pack(value, (None, self._said()), held)
            except (Stop, KeyboardInterrupt):
                raise
            except BaseException as caught:
                raised, error = caught, describe(caught, self._runtime.filename)
            if error:
                try:
                    packed, crossing, _ = self.pack(None, (raised, self._said()), held)
                except Exception:
                    packed, crossing, _ = SandboxEnd(self._runtime).pack(None, (None, ()))
        return Reply(packed, error, [], self._runtime.capture.printed, crossing)

    @contextmanager
    def _running(self) -> Iterator[None]:
        if self._outside:
            yield
            return
        self._outside = sys.stdout, sys.stderr
        try:
            with self._runtime.capture:
                yield
        finally:
            self._outside = None

    @contextmanager
    def _applied(self, fields: Any) -> Iterator[None]:
        if not fields:
            yield
            return
        setting, helpers = ambient.Setting(*fields), self._runtime.helpers
        own = {name: vars(helpers.load(name)) for name, *_ in setting.patches if name in helpers}
        own["builtins"] = vars(self._runtime.module)["__builtins__"]
        with ExitStack() as undo:
            if setting.files:
                (here, changes), folder = setting.files, self._synced_folder()
                folder.apply(changes)
                undo.enter_context(chdir(folder.root / here))
                undo.callback(lambda: self._output.append(["files", folder.changes()]))
            undo.enter_context(ambient.applied(setting, own, self._output))
            yield

    def _said(self) -> tuple[Any, ...]:
        said = tuple(map(tuple, self._output))
        self._output.clear()
        return said

    def _result(self, request: Request, arguments: list[Any]) -> Any:
        operation, module = request.operation, self._runtime.module
        if operation == "import":
            return self.own(arguments[0])
        target = module if request.target is None else self.own(request.target)
        if operation == "source":
            return self._source(target)
        if operation == "get":
            [name] = arguments
            is_as_loaded = target is module and (id(module), name) not in self._originals
            if is_as_loaded and name in self._runtime.asked_for:
                return self.own(name)
            if name == "__annotations__" and not is_as_loaded:
                return inspect.get_annotations(target, eval_str=True)
        elif operation in ("set", "delete") and isinstance(target, ModuleType | type):
            original = vars(target).get(arguments[0], _ABSENT)
            self._originals.setdefault((id(target), arguments[0]), (target, original))
        return carry_out(operation, target, arguments, request.keywords)

    def _source(self, target: Any) -> tuple[list[str], int]:
        """There is no file here for `inspect` to read."""
        lines = self._runtime.source.splitlines(keepends=True)
        with ExitStack() as undo:
            for name in (self._runtime.filename, self._runtime.module.__file__):
                undo.enter_context(replaced(linecache.cache, name, (0, None, lines, name)))
            return inspect.getsourcelines(target)

    def _as_loaded(self, name: str) -> Any:
        module = self._runtime.module
        return self._originals.get((id(module), name), (None, vars(module).get(name, _ABSENT)))[1]

    def _synced_folder(self) -> SyncedFolder:
        if not self._folder:
            scratch = Scratch.current
            assert scratch is not None
            data = [path.relative_to(scratch.folder).as_posix() for path in scratch.data]
            self._folder = SyncedFolder(scratch.folder, data)
            self._there_before = set(self._folder.names())
            self.roots = (f"{scratch.folder}{os.sep}",)
        return self._folder

    def own(self, reference: Reference) -> Any:
        if not isinstance(reference, str):
            return self._runtime.resolve(reference)
        if (value := self._as_loaded(reference)) is _ABSENT:
            raise Undefined.missing(reference)
        if value is ...:
            raise Undefined.blank(reference)
        return value

    def reference_to(self, value: Any) -> Reference:
        # A name, unlike a handle, means the same in every sandbox and after any history.
        if type(value) is FunctionType and self._as_loaded(value.__name__) is value:
            return value.__name__
        return self._runtime.keep(value)

    def real_class(self, module: str, name: str) -> type | None:
        if module in self._runtime.helpers:
            return find_class(self._runtime.helpers.load(module), name)
        found = find_class(module, name)
        is_usable = found and module != self._runtime.module.__name__ and super().may_inherit(found)
        return found if is_usable else None

    def may_inherit(self, kind: type) -> bool:
        return True

    def export(self, value: Any, packer: Packer) -> Any:
        if isinstance(value, PurePath):
            return self.as_file(value) or Tagged("path", (str(value),))
        return None if type(value) is TracebackType else super().export(value, packer)

    def receive(self, token: Tagged, unpacker: Unpacker) -> Any:
        if token.tag == "module":
            return importlib.import_module(*token.parts)
        if token.tag == "file":
            name, as_text = token.parts
            return (str if as_text else Path)(self._synced_folder().root / name)
        if token.tag != "pickle":
            return super().receive(token, unpacker)
        _, number, data, aside = token.parts
        inner = unpacker.each(aside)
        # A random generator that is passed twice goes on from where it was.
        if self._unpickled.get(number, [None])[0] != data:
            hook = {"persistent_load": staticmethod(inner.__getitem__)}
            reader = type("Unpickler", (pickle.Unpickler,), hook)(io.BytesIO(data))
            self._unpickled[number] = data, reader.load()
        return self._unpickled[number][1]

    def use(self, mirror: Any, far: Far, operation: str, args: Any, kwargs: Any) -> Any:
        if self._closed or not self._outside:
            raise ReferenceError("this came from a check that has ended")
        arguments, crossing, held = self.pack((*args, *kwargs.values()), self._said())
        request = Request(operation, far.reference, [*arguments], [*kwargs], False, crossing)
        inside, (sys.stdout, sys.stderr) = (sys.stdout, sys.stderr), self._outside
        try:
            with deeper():
                reply = self._runtime.ask(request)
        finally:
            sys.stdout, sys.stderr = inside
        if reply.crossing is None:
            raise RuntimeError("the check has failed")
        value, raised, _ = self.unpack(reply.value, reply.crossing, held)
        if raised is not None:
            raise raised
        return value
