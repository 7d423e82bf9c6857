"""Our versions of functions, cut out of the reference so that a sandbox receives no more of it."""

import ast
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from autograder.course import Materials
from autograder.course.regions import regions
from autograder.course.variants import with_code
from autograder.model.assignment import Task
from autograder.runner.runtime import packed
from autograder.source.statements import Names, compile_program, needed_for

_FILENAME = "<our version>"


@dataclass(frozen=True)
class StandIn:
    """Our version of some functions, compiled, to take the place of the student's."""

    replaced: tuple[str, ...]
    steps: bytes


NO_STAND_IN = StandIn((), b"")


class StandIns:
    """Our functions in each style, from the reference and the `stand_in` variants."""

    def __init__(self, materials: Materials) -> None:
        self._reference = materials.reference
        self._styles = [right.code for right in materials.variants.right if right.stand_in]
        self.given = _given(materials.reference, materials.assignment.functions)
        """The stub's ready-made functions, for a submission that has dropped them."""

    def for_task(
        self, task: Task, failed: Collection[Task], written: Collection[str]
    ) -> list[StandIn]:
        """List what may take the place of the `failed` tasks' code: the reference, then each style.

        A style replaces only functions that the student has `written`. One that is missing or
        blank has no style on which their other code could rely.
        """
        names = dict.fromkeys(name for earlier in failed for name in earlier.functions)
        replaced = tuple(name for name in names if name not in task.functions)
        if not replaced:
            return []
        blank = frozenset(replaced).difference(written)
        styled = (_in_style(self._reference, style, blank) for style in self._styles)
        parts = [_part(source, replaced) for source in (self._reference, *styled)]
        # A sandbox that held our version of the function under test could pass with it.
        usable = [steps for steps, holds in parts if holds.isdisjoint(task.functions)]
        return [StandIn(replaced, steps) for steps in dict.fromkeys(usable)]


@cache
def _in_style(reference: str, style: str, except_for: frozenset[str]) -> str:
    kept = [node for node, _ in _statements(style) if getattr(node, "name", "") not in except_for]
    return with_code(reference, ast.unparse(ast.Module(kept, [])))


@cache
def _statements(source: str) -> list[tuple[ast.stmt, Names]]:
    return [(node, Names(node)) for node in ast.parse(source).body]


@cache
def _part(source: str, wanted: tuple[str, ...]) -> tuple[bytes, frozenset[str]]:
    """The statements that `wanted` depend on, and all the names that they define."""
    nodes, names = zip(*_statements(source), strict=True)
    kept = sorted(needed_for(wanted, list(names)))
    holds = frozenset(name for index in kept for name in names[index].binds)
    return _packed([nodes[index] for index in kept]), holds


def _given(reference: str, written: Collection[str]) -> bytes:
    private = regions(reference)
    return _packed(
        [
            node
            for node, _ in _statements(reference)
            if isinstance(node, ast.FunctionDef)
            and node.name not in written
            and not any(r.begin <= (node.end_lineno or 0) and node.lineno <= r.end for r in private)
        ]
    )


def _packed(nodes: list[ast.stmt]) -> bytes:
    return packed(compile_program(ast.unparse(ast.Module(nodes, [])), _FILENAME).steps)
