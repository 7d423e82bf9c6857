"""The end of the bridge beside the checks. It believes nothing that the other end says."""

import os
import sys
import threading
import types
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NoReturn

from autograder.model.results import Verdict
from autograder.model.text import clipped
from autograder.runner.bridge import comparisons, copies
from autograder.runner.bridge.crossing import Packer, Reference, Shared, Unpacker
from autograder.runner.bridge.lending import Lending
from autograder.runner.bridge.mirroring import MirrorEnd, find_class
from autograder.runner.bridge.mirrors import Far, far_of
from autograder.runner.bridge.sandbox_end import carry_out, deeper
from autograder.runner.bridge.transcriber import Transcriber
from autograder.runner.failures import Failure
from autograder.runner.loader import Stop
from autograder.runner.messages import ANSWER, Reply, Request
from autograder.runner.plain_data import Handle, Tagged, TooLarge

if TYPE_CHECKING:
    from autograder.runner.proxy import Session

# A check may ask `isinstance` about these. Calling them does no harm.
_RECOGNISED = ("abc", "collections.abc", "itertools", "functools", "re")
_BUILT_IN = {
    kind.__name__: kind
    for kind in (types.GeneratorType, types.FunctionType, map, filter, zip, enumerate, property)
}
# Code that names one of these means to expect it. In any other check it cannot be caught.
_ONLY_IF_NAMED = {"NotImplementedError", "SystemExit", "RecursionError", "SyntaxError"}
# With these, `inspect` would read a file of the student's choosing, and pandas take a fake as real.
_NOT_READ = ("co_filename", "_typ")


class CheckEnd(MirrorEnd):
    """Makes one check's requests, and answers those about the objects that it has lent."""

    def __init__(self, session: "Session") -> None:
        super().__init__(first_number=0)
        self.names: dict[Any, Any] = {}
        """What the check's own global names stand for, once it has used them."""
        self.raised: dict[int, tuple[BaseException, Failure]] = {}
        """The student's exceptions, each with the failure that it is if the check lets it go."""
        self.remark = ""
        """Why a comparison was not put to an object, should the check fail."""
        self._session = session
        self._ambient = session.ambient
        self._transcriber = Transcriber(session)
        self._lending = Lending(session.assignment.packages)
        self._helpers = session.assignment.helper_modules
        self._lent: list[Any] = []
        self._lent_numbers: dict[int, int] = {}
        self._pickled: list[Any] = []
        self._depth = 0
        self._verdict: Failure | None = None
        """A failure inside a callback, which student code is not to swallow."""
        self._lock = threading.RLock()
        self._closed = False

    def close(self) -> None:
        """Send the last changes, such as a fixture's undoing of its own."""
        if self.changed() and not (self._session.fatal or self._session.fault):
            with suppress(Failure, Exception):
                self.request("bool", None, "", aside=True)
        self._closed = True

    def use(self, mirror: Any, far: Far, operation: str, args: Any, kwargs: Any) -> Any:
        if self._closed:
            if operation in ("__repr__", "__str__"):
                return f"<{type(mirror).__name__} object>"
            raise AttributeError("the check that made this object has ended")
        if operation == "get" and args[0] in _NOT_READ:
            raise AttributeError(args[0])
        if operation == "__exit__" and not _may_see(args[1]):
            self.request(
                operation, far.reference, far.label, (AssertionError, AssertionError(), None)
            )
            return False

        def ask(operation: str, *args: Any, aside: bool = False) -> Any:
            operation = "call" if operation == "__call__" else operation
            with suppress(*[Exception] * aside):
                return self.request(operation, far.reference, far.label, args, kwargs, aside)

        try:
            result = comparisons.operate(mirror, far, operation, args, ask)
        except comparisons.NotAsked as reason:
            self.remark = str(reason)
            return NotImplemented
        except comparisons.NotBelieved as reason:
            self.refuse(str(reason))
        if operation == "get" and args[0] == "__annotations__":
            # `typing` would evaluate text.
            return {name: kind for name, kind in result.items() if not isinstance(kind, str)}
        return result

    def request(
        self,
        operation: str,
        target: Reference | None,
        label: str,
        args: Sequence[Any] = (),
        kwargs: Any = None,
        aside: bool = False,
    ) -> Any:
        """Do something in the sandbox. `label` is what the report calls the target."""
        with self._lock:
            keywords, values = [*(kwargs or ())], [*args, *(kwargs or {}).values()]
            if self._ambient.offers_input and not self._depth:
                self.refuse(
                    "A check cannot give student code a stdin. Pass the text as an argument."
                )
            try:
                if folder := self._ambient.folder:
                    self.roots = f"{folder.root}{os.sep}", f"{self._ambient.originals}{os.sep}"
                setting = None if self._depth else self._ambient.setting()
                arguments, crossing, held = self.pack(tuple(values), setting)
            except TooLarge as error:
                self.refuse(f"What the check passes cannot cross to student code: {error}.")
            crossing = crossing._replace(lends=bool(self._lent))
            request = Request(operation, target, [*arguments], keywords, False, crossing)
            call = self._transcriber.begin(request, label, aside or bool(self._depth))
            token, self._depth = ANSWER.set(self._answer), self._depth + 1
            try:
                with deeper():
                    reply = self._session.send(call, request)
            finally:
                ANSWER.reset(token)
                self._depth -= 1
            if self._verdict:
                self._session.fail(self._verdict)
            value, raised = self._read(reply, held)
            name = self._transcriber.end(call, request, reply)
            if reply.error:
                self._raise(raised, self._session.failure_from(reply, call), request)
            if (far := far_of(value)) and not isinstance(far.reference, str):
                far.label = name or far.label
            return value

    def _read(self, reply: Reply, held: list[Shared]) -> tuple[Any, Any]:
        if reply.crossing is None and reply.error:
            return None, None
        try:
            value, (raised, output), _ = self.unpack(reply.value, reply.crossing or (), held)
        except Exception:
            self._garbled()
        self._replay(output)
        return value, raised

    def _replay(self, output: Any) -> None:
        try:
            self._ambient.replay(output)
        except (TypeError, ValueError, AttributeError):
            self._garbled()

    def _garbled(self) -> NoReturn:
        problem = "The code gave the grader an answer that is too large or cannot be read."
        self._session.fail(Failure(Verdict.ERROR, self._session.detail(problem)))

    def _raise(self, raised: Any, failure: Failure, request: Request) -> NoReturn:
        """Raise the student's own exception, if a check may catch it."""
        kinds = {base.__name__ for base in type(raised).__mro__}
        if kinds & _ONLY_IF_NAMED and not self._session.fatal:
            may_catch = any(map(_is_named, kinds & _ONLY_IF_NAMED))
        else:
            may_catch = isinstance(failure, Exception) and issubclass(type(raised), Exception)
        # From a function, it would end a check's `all(map(...))` as though every case had passed.
        if "StopIteration" in kinds and isinstance(request.target, str):
            may_catch = _is_named("StopIteration")
        if not (may_catch and issubclass(type(raised), Exception | SystemExit)):
            self._session.fail(failure)
        self.raised[id(raised)] = raised, failure
        raise raised

    def refuse(self, reason: str) -> NoReturn:
        self._session.fail(Failure(Verdict.FAILED, self._session.detail(reason)))

    def _answer(self, request: Request) -> Reply:
        """Do what student code asks of a lent object. No crossing in the reply means failure."""
        try:
            value, raised, held = self._lent_result(request)
            if _may_see(raised):
                packed, crossing, _ = self.pack(value, raised, held)
                return Reply(packed, None, [], "", crossing)
        except (Failure, TooLarge) as error:
            raised = error
        if not isinstance(raised, Failure):
            said = clipped(str(raised).partition("\n +")[0], 400)
            raised = Failure(Verdict.FAILED, self._session.detail(said))
        self._verdict = self._verdict or raised
        return Reply(None, None, [], "")

    def _lent_result(self, request: Request) -> tuple[Any, Any, list[Shared]]:
        operation = request.operation
        try:
            arguments, output, held = self.unpack((*request.arguments,), request.crossing or ())
            target, first = self.own(request.target), next(iter(arguments), None)
        except Exception:
            self._garbled()
        self._replay(output)
        if not self._lending.allows(target, operation, first):
            if operation in ("__repr__", "__str__", "__format__"):
                return f"<{type(target).__name__} object>", None, held
            if operation in ("copy", "deepcopy") and callable(target):
                return target, None, held
            what = first if operation in ("get", "set", "delete") else operation
            return None, AttributeError(f"{what} of a check's object is not available"), held
        try:
            return carry_out(operation, target, [*arguments], request.keywords), None, held
        except (Stop, KeyboardInterrupt):
            raise
        except BaseException as raised:
            return None, raised, held

    def own(self, reference: Any) -> Any:
        return self._lent[reference.number]

    def reference_to(self, value: Any) -> Reference:
        number = self._lent_numbers.setdefault(id(value), len(self._lent))
        if number == len(self._lent):
            self._lent.append(value)
        return Handle(number, type(value).__name__[:60])

    def refill(self, target: Any, source: Any) -> None:
        self._session.before_changing(target)
        copies.refill(target, source)

    def export(self, value: Any, packer: Packer) -> Any:
        if hasattr(type(value), "_stands_for"):
            real = type(value)._stands_for(value)
            return Tagged("yours", (real.target,)) if type(real) is Theirs else packer.pack(real)
        if type(value) is types.TracebackType:
            return None
        # A MagicMock has every special method, and counts each use of one.
        is_path = issubclass(type(value), os.PathLike) and type(value).__module__ != "unittest.mock"
        if is_path and (file := self.as_file(value)):
            return file
        if far_of(value) or self._lending.is_secret(value):
            kind = type(value).__name__
            self.refuse(f"A check cannot pass this {kind} to student code. Pass what it holds.")
        if isinstance(value, types.ModuleType):
            return Tagged("module", (value.__name__,))
        if self._lending.is_lent(value) or any(value is kind for kind in copies.TYPES.values()):
            return super().export(value, packer)
        aside: list[Any] = []
        try:
            data = self._lending.pickled(value, partial(_append, aside))
        except Exception as error:
            self.refuse(f"A check cannot pass a {type(value).__name__} to student code: {error}.")
        number = next((i for i, old in enumerate(self._pickled) if old is value), None)
        number = _append(self._pickled, value) if number is None else number
        text = getattr(value, "__name__", None) or f"<{type(value).__name__} object>"
        return Tagged("pickle", (str(text), number, data, tuple(packer.each(aside))))

    def receive(self, token: Tagged, unpacker: Unpacker) -> Any:
        folder = self._ambient.folder
        if token.tag == "file" and folder:
            name, as_text = token.parts
            return (str if as_text else Path)(folder.path_of(name))
        if token.tag != "path":
            return super().receive(token, unpacker)
        # Any other `Path` could read the checks.
        with suppress(ValueError):
            if folder and folder.path_of(*token.parts):
                return Path(*token.parts)
        return PurePath(*token.parts)

    def real_class(self, module: str, name: str) -> type | None:
        if module == "builtins":
            return _BUILT_IN.get(name)
        if not (found := find_class(module, name)):
            return None
        if issubclass(found, BaseException):
            usable = self._lending.is_library(module) or module in self._helpers
            return found if usable and issubclass(found, Exception) else None
        # The real arrays and tables are copied. A mirror that passed for one would be believed.
        root = module.partition(".")[0]
        in_package = root in self._session.assignment.packages and root not in ("numpy", "pandas")
        return found if in_package or module in (*_RECOGNISED, *self._helpers) else None

    def may_inherit(self, kind: type) -> bool:
        return super().may_inherit(kind) or kind.__module__ in self._helpers


class Theirs:
    """What a `Remote` of the `student` fixture stands for."""

    def __init__(self, target: Reference) -> None:
        self.target = target


def _append(items: list[Any], item: Any) -> int:
    items.append(item)
    return len(items) - 1


def _may_see(error: BaseException | None) -> bool:
    """Whether student code may hear of this exception of the check's, and so perhaps swallow it."""
    is_verdict = isinstance(error, AssertionError | Failure) or not isinstance(error, Exception)
    return error is None or not is_verdict


def _is_named(name: str) -> bool:
    """Whether any of the check's code that is running has this name in it."""
    frame: Any = sys._getframe()
    while frame:
        if name in frame.f_code.co_names and "__deferred__" in frame.f_builtins:
            return True
        frame = frame.f_back
    return False
