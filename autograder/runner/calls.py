"""Records a check's calls of the student's code, so that a report can show the failing one."""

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
    """If an object takes part in this call: the earlier calls, which gave it its state."""
    variable: str = ""
    """The name by which later calls know its result, such as `deck` in `deck = Deck()`."""
    stands_alone: bool = True
    """Whether its `key` says all that decides how it will end."""

    @property
    def key(self) -> str:
        return digest([[call.label, call.arguments] for call in (*self.story, self)])

    def __str__(self) -> str:
        named = zip(self.names, map(as_python, self.arguments), strict=True)
        return f"{self.label}({', '.join(f'{n}={v}' if n else v for n, v in named)})"


class Expression(Call):
    """A use of the student's code that is no call, such as `deck.cards`. Its label shows it."""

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
        """Note a call for later ones. If it `made` an object, returns a variable's name for it."""
        self.story.append(call)
        if type(made) is not Handle:
            return ""
        if made not in self.variables:
            word = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", made.kind).lower()
            word = word if word.isidentifier() and not keyword.iskeyword(word) else "result"
            number = f"_{len(self.variables) + 1}" if word in self._words else ""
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
        lines = [f"{c.variable} = {c}" if c.variable else str(c) for c in call.story]
        if len(lines) == _STORY_LENGTH:
            lines.insert(0, "...")
        lines.append(str(call))
        called = "\n".join(clipped(line, 4000) for line in lines)
        # A warning opens with the name that the code was compiled under, which no student knows.
        printed = call.printed.replace(f"{SUBMISSION}:", "line ")
        return replace(detail, called=called, returned=returned, printed=printed)
