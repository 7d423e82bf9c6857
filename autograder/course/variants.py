"""What `variants.toml` says: other right answers, and wrong ones with their hints."""

import ast
from dataclasses import dataclass

from autograder.course.regions import last_line
from autograder.source.statements import DEFINITIONS, first_line

VARIANTS_FILE = "variants.toml"


@dataclass(frozen=True)
class Right:
    """Another right answer, which must earn full marks."""

    name: str
    code: str
    stand_in: bool = False
    """Whether follow-through also tries this version, for code that relies on its style."""


@dataclass(frozen=True)
class Wrong:
    """A wrong answer, which must lose exactly the tasks that it declares."""

    name: str
    task: str
    code: str
    hint: str = ""
    """A wrong answer with a hint is a named mistake, which the grader recognises."""
    same_as: str = ""
    """The named mistake of which this is another form."""
    also_loses: tuple[str, ...] = ()
    judged_by: tuple[str, ...] = ()
    """The probes that identify this mistake, if its exact outputs vary. By default, all do."""
    earns: float = 0
    """The points of its task that this named mistake is still worth."""

    @property
    def mistake(self) -> str | None:
        """The name of the mistake that this is, or is a form of. None if it has no name."""
        return self.name if self.hint else self.same_as or None


@dataclass(frozen=True)
class Equivalent:
    """A mutant that no check could catch, because it behaves as the reference does."""

    mutant: str
    reason: str


@dataclass(frozen=True)
class Variants:
    """The answers other than the reference that an author has written down."""

    right: tuple[Right, ...] = ()
    wrong: tuple[Wrong, ...] = ()
    equivalent: tuple[Equivalent, ...] = ()


def with_code(source: str, code: str) -> str:
    """Return `source` with the definitions in `code` in place of those of the same name.

    Whatever else `code` holds goes in front of the first definition that it replaces. A class
    that extends its namesake, as in `class Model(Model)`, comes after it and changes some methods.
    """
    lines, new_lines = source.split("\n"), code.split("\n")
    places = {n.name: _span(n) for n in ast.parse(source).body if isinstance(n, DEFINITIONS)}
    edits: dict[tuple[int, int], list[str]] = {}
    extras: list[str] = []
    for node in ast.parse(code).body:
        text = new_lines[slice(*_span(node))]
        if isinstance(node, DEFINITIONS) and node.name in places:
            extends = node.name in map(ast.unparse, getattr(node, "bases", ()))
            if extends:
                start, end = _with_marks(lines, *places[node.name])
                text = [*lines[start:end], "", "", *text]
            edits[places[node.name]] = text
        else:
            extras += [*text, "", ""]
    first = min(edits, default=(len(lines), len(lines)))
    edits[first] = extras + edits.get(first, [])
    for span, text in sorted(edits.items(), reverse=True):
        lines[slice(*_with_marks(lines, *span))] = text
    return "\n".join(lines)


def _with_marks(lines: list[str], start: int, end: int) -> tuple[int, int]:
    """Extend a definition's lines to its END SOLUTION, which as a comment lies just outside."""
    while end < len(lines) and lines[end].startswith(" ") and lines[end].strip()[:1] == "#":
        end += 1
    return start, end


def _span(node: ast.stmt) -> tuple[int, int]:
    """Return the start and stop of a statement in the list of its file's lines."""
    return first_line(node) - 1, last_line(node)
