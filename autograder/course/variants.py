"""The types of `variants.toml`: other right answers, and wrong ones with their hints."""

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
    """Whether follow-through also tries this as a stand-in, for later code that needs its style."""


@dataclass(frozen=True)
class Wrong:
    """A wrong answer, which must lose exactly the tasks that it declares."""

    name: str
    task: str
    code: str
    hint: str = ""
    """A wrong answer with a hint is a named mistake, which the grader recognises."""
    same_as: str = ""
    """The name of another wrong variant, which has a hint and makes the same mistake."""
    also_loses: tuple[str, ...] = ()
    judged_by: tuple[str, ...] = ()
    """The only probes to compare, if this mistake's exact outputs vary. Empty means all probes."""
    earns: float = 0
    """The partial credit, in points, for a student who makes this named mistake."""

    @property
    def mistake(self) -> str | None:
        """The named mistake that this variant makes: its own name, its `same_as`, or else None."""
        if self.hint:
            return self.name
        return self.same_as or None


@dataclass(frozen=True)
class Equivalent:
    """A mutant that no check could catch, because it behaves as the reference does."""

    mutant: str
    reason: str


@dataclass(frozen=True)
class Variants:
    """The contents of one `variants.toml`."""

    right: tuple[Right, ...] = ()
    wrong: tuple[Wrong, ...] = ()
    equivalent: tuple[Equivalent, ...] = ()


def with_code(source: str, code: str) -> str:
    """Return `source` with the definitions in `code` in place of those of the same name.

    The rest of `code`, such as imports and helpers, goes above the first replaced definition.
    `class Model(Model)` goes below the original `Model`, so it overrides only its own methods.
    """
    lines, new_lines = source.split("\n"), code.split("\n")
    definitions = [node for node in ast.parse(source).body if isinstance(node, DEFINITIONS)]
    places = {node.name: _span(node, lines) for node in definitions}
    edits: dict[tuple[int, int], list[str]] = {}
    extras: list[str] = []
    for node in ast.parse(code).body:
        text = new_lines[first_line(node) - 1 : last_line(node)]
        if isinstance(node, DEFINITIONS) and node.name in places:
            start, stop = places[node.name]
            if isinstance(node, ast.ClassDef) and node.name in map(ast.unparse, node.bases):
                text = [*lines[start:stop], "", "", *text]
            edits[start, stop] = text
        else:
            extras += [*text, "", ""]
    first = min(edits, default=(len(lines), len(lines)))
    edits[first] = extras + edits.get(first, [])
    for (start, stop), text in sorted(edits.items(), reverse=True):
        lines[start:stop] = text
    return "\n".join(lines)


def _span(node: ast.stmt, lines: list[str]) -> tuple[int, int]:
    """Return the start and stop of a definition in `lines`, with any END SOLUTION below it."""
    stop = last_line(node)
    while stop < len(lines) and lines[stop].startswith(" ") and lines[stop].strip().startswith("#"):
        stop += 1
    return first_line(node) - 1, stop
