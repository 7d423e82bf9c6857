"""A check's uses of the student's code, as a report tells them."""

import keyword
import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autograder.model.results import Detail
from autograder.model.text import clipped
from autograder.runner.plain_data import Handle, digest
from autograder.runner.values import as_python, shown
from autograder.source.statements import SUBMISSION

_NO_RESULT = object()
_STORY_LENGTH = 12


@dataclass
class Call:
    """One call of the student's code, and what came of it."""

    label: str
    arguments: list[Any]
    names: list[str]
    result: Any = _NO_RESULT
    printed: str = ""
    story: tuple["Call", ...] = ()
    """Where an object takes part: the calls before, which gave the object its state."""
    variable: str = ""
    """In a story, the name that is given to the result."""
    stands_alone: bool = True
    """Whether its `key` says all that decides how it will end."""

    @property
    def key(self) -> str:
        return digest([[call.label, call.arguments] for call in (*self.story, self)])

    def __str__(self) -> str:
        named = zip(self.names, map(as_python, self.arguments), strict=True)
        return f"{self.label}({', '.join(f'{n}={v}' if n else v for n, v in named)})"


class Expression(Call):
    """A use that is no call, such as reading an attribute. Its label is all of it."""

    def __str__(self) -> str:
        return self.label


class Transcript:
    """The calls of one check. They are added to `calls`, which holds those of earlier ones too."""

    def __init__(self, calls: list[Call], parameters: Mapping[str, Sequence[str]]) -> None:
        self.variables: dict[Handle, str] = {}
        self.story: deque[Call] = deque(maxlen=_STORY_LENGTH)
        self.latest: Call | None = None
        self._words: set[str] = set()
        self._calls = calls
        self._parameters = parameters

    def call(self, label: str, arguments: list[Any], keywords: list[str]) -> Call:
        known, positional = self._parameters.get(label, ()), len(arguments) - len(keywords)
        names = known[:positional] if 1 < positional <= len(known) else [""] * positional
        return Call(label, arguments, [*names, *keywords])

    def record(self, call: Call) -> None:
        if self._calls:
            # Results can be large, and only the latest is ever reported.
            self._calls[-1].result = _NO_RESULT
        self._calls.append(call)
        self.latest = call

    def add_to_story(self, call: Call, made: Any = None) -> str:
        """Gives a name for what the call `made`, if that is the handle of an object."""
        self.story.append(call)
        if type(made) is not Handle:
            return ""
        if made not in self.variables:
            word = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", made.kind).lower()
            word = word if word.isidentifier() and not keyword.iskeyword(word) else "result"
            number = f"_{len(self.variables) + 1}" * (word in self._words)
            self._words.add(word)
            self.variables[made] = call.variable = word + number
        return self.variables[made]

    def digest(self) -> str:
        """Name what the latest call returned."""
        return digest([self.latest.result] if self.latest else [])

    def detail(self, problem: str, expected: str) -> Detail:
        detail = Detail(problem, expected=expected)
        if (call := self.latest) is None:
            return detail
        returned = "" if call.result is _NO_RESULT else clipped(shown(call.result), 600)
        lines = [f"{each.variable} = " * bool(each.variable) + str(each) for each in call.story]
        lines = ["..."] * (len(lines) == _STORY_LENGTH) + lines + [str(call)]
        called = "\n".join(clipped(line, 4000) for line in lines)
        # A warning opens with the name that the code was compiled under, which no student knows.
        printed = call.printed.replace(f"{SUBMISSION}:", "line ")
        return replace(detail, called=called, returned=returned, printed=printed)
