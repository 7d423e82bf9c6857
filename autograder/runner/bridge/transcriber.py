"""Records a check's requests in its `Transcript`, for a failure's report and explanation."""

from typing import TYPE_CHECKING, Any

from autograder.runner.bridge.crossing import preview
from autograder.runner.bridge.mirrors import BINARY, COMPARISONS
from autograder.runner.calls import Call, Expression
from autograder.runner.messages import Exchange, Reply, Request
from autograder.runner.plain_data import Handle, Tagged, plain
from autograder.runner.values import as_python

if TYPE_CHECKING:
    from autograder.runner.proxy import Session

_LONGEST_LABEL = 200
_FORMS = {
    **{f"__{name}__": f"{{0}} {sign} {{1}}" for name, sign in (BINARY | COMPARISONS).items()},
    **{f"__r{name}__": f"{{1}} {sign} {{0}}" for name, sign in BINARY.items()},
    **{f"__i{name}__": f"{{0}} {sign}= {{1}}" for name, sign in BINARY.items()},
    **{
        f"__{f.__name__}__": f"{f.__name__}({{0}})" for f in (str, len, abs, iter, next, float, int)
    },
    "__contains__": "{1} in {0}",
    "__getitem__": "{0}[{1}]",
    "__neg__": "-{0}",
}
_CHANGING = ("call", "set", "delete", "__setitem__", "__delitem__", "__next__")
# pytest itself uses these to write a failure.
_UNREPORTED = ("__repr__", "__hash__", "__format__", "dir", "refresh")


class Transcriber:
    """Decides which of one check's requests are worth reporting, and in what words."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._transcript = session.transcript
        self._repeatable = True

    def begin(self, request: Request, label: str, aside: bool) -> Call:
        transcript, operation = self._transcript, request.operation
        if aside or operation in _UNREPORTED:
            return _Unreported(label, [], [], stands_alone=False)
        arguments = preview(request.arguments, transcript.variables)
        if operation == "call":
            call = transcript.call(label, arguments, request.keywords)
        else:
            call = Expression(_expression(operation, label, arguments), [], [])
        call.stands_alone = False
        if type(request.target) is Handle or transcript.variables:
            call.story = tuple(transcript.story)
        if operation == "call" or operation in _FORMS:
            transcript.record(call)
        self._note_exchange(request)
        return call

    def end(self, call: Call, request: Request, reply: Reply) -> str:
        """Gives a name by which to call the result, or "" to leave its name as it is."""
        if type(call) is _Unreported or reply.error:
            return ""
        transcript, operation, value = self._transcript, request.operation, reply.value
        call.result = preview(value, {})
        self._note_result(request, value)
        if operation in ("get", "import"):
            # In `assert f(1) == EXPECTED`, it is the call that matters.
            is_news = request.target is not None or not transcript.latest
            if is_news and not _is_routine(value):
                transcript.record(call)
            return call.label[-_LONGEST_LABEL:]
        made = _reference(value)
        if operation in _CHANGING or type(made) is Handle:
            return transcript.add_to_story(call, made)
        return ""

    def _note_result(self, request: Request, value: Any) -> None:
        exchanges, made = self._session.exchanges, _reference(value)
        if not (self._repeatable and exchanges):
            return
        if type(made) is Handle:
            exchanges[-1] = exchanges[-1]._replace(handle=made)
        elif request.target is None:
            exchanges.pop()
        elif _plain(value) is NotImplemented:
            self._give_up_repeating()

    def _note_exchange(self, request: Request) -> None:
        """An explanation repeats requests without a bridge, which serves only for plain ones."""
        assert request.crossing is not None
        operation = "get" if request.operation == "import" else request.operation
        arguments = _plain(request.arguments)
        is_plain = arguments is not NotImplemented and operation in ("call", "get", "set")
        if self._repeatable and is_plain and not (request.crossing.extra or request.crossing.lends):
            repeat = Request(operation, request.target, arguments, request.keywords, False)
            self._session.exchanges.append(Exchange(repeat))
        else:
            self._give_up_repeating()

    def _give_up_repeating(self) -> None:
        self._repeatable = False
        self._session.exchanges.clear()


class _Unreported(Call):
    pass


def _expression(operation: str, label: str, arguments: list[Any]) -> str:
    if operation in ("get", "import", "set", "delete"):
        name = f"{label}.{arguments[0]}" if label else str(arguments[0])
        if operation == "set":
            return f"{name} = {as_python(arguments[1])}"
        return f"del {name}" if operation == "delete" else name
    form = _FORMS.get(operation, f"{{0}}.{operation}({{1}})")
    return form.format(label, ", ".join(map(as_python, arguments)))


def _reference(packed: Any) -> Any:
    if type(packed) is Tagged and packed.tag in ("object", "class"):
        return packed.parts[packed.tag == "class"]
    return None


def _is_routine(packed: Any) -> bool:
    if type(packed) is not Tagged or packed.tag not in ("object", "class"):
        return False
    kind = getattr(packed.parts[0], "kind", "function")
    return packed.tag == "class" or kind.endswith(("function", "method"))


def _plain(packed: Any) -> Any:
    """The same as a request without a bridge would hold it, or else NotImplemented."""

    def unwrap(token: Tagged) -> Any:
        if token.tag == "same":
            return plain(token.parts[1], unwrap)
        if token.tag == "generic":
            return token.parts[0].item()
        if token.tag == "yours" and type(token.parts[0]) is Handle:
            return token.parts[0]
        raise ValueError

    try:
        return plain(packed, unwrap)
    except ValueError:
        return NotImplemented
