"""Gathers the edits that are worth trying for one failure, and puts the likeliest first."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations

from autograder.search.edits import (
    RAREST,
    Aspect,
    Code,
    Edit,
    Edits,
    Globals,
    Scope,
    combined,
    overlap,
)
from autograder.search.expressions import expression_edits
from autograder.search.rewrites import rewrites_of
from autograder.search.statements import statement_edits
from autograder.source.statements import DEFINITIONS, FUNCTIONS, first_line

_MOST_NODES = 1200
_CRASH_BONUS = 1.5


@dataclass(frozen=True)
class Evidence:
    """What a failing example shows about where its cause lies."""

    ran: Collection[int]
    """The lines that it ran."""
    crashed: int | None
    """The line that raised, if one did."""
    cleared: Collection[str]
    """The functions and classes that pass the checks of other tasks."""


def ranked_edits(code: Code, evidence: Evidence) -> list[Edit]:
    """Return single edits, and the same edit in several places, in an order that never varies."""
    reached: list[Edit] = []
    alike = defaultdict(list)
    for edit, has_run in _single_edits(code, evidence):
        if edit.line == evidence.crashed:
            edit = edit._replace(rarity=edit.rarity - _CRASH_BONUS)
        for likeness in _likenesses(edit):
            alike[likeness].append(edit)
        # A line that never ran can still be in the wrong place.
        if has_run or edit.aspect in (Aspect.INDENTATION, Aspect.ORDER):
            reached.append(edit)
    likenesses = {likeness for edit in reached for likeness in _likenesses(edit)}
    repeated = [edit for likeness in likenesses for edit in _repeated(alike[likeness])]
    unique: dict[object, Edit] = {}
    for edit in sorted([*reached, *repeated]):
        unique.setdefault(edit.splices, edit)
    return [edit for edit in unique.values() if edit.rarity <= RAREST]


def _single_edits(code: Code, evidence: Evidence) -> Iterator[tuple[Edit, bool]]:
    """Yield each edit, and whether the example ran the statement that it changes."""
    nodes_left = _MOST_NODES
    for scope in _suspects(code, evidence):
        if (nodes_left := nodes_left - len(scope.nodes)) < 0:
            break
        for node in scope.nodes:
            statement = scope.statement_of(node)
            has_run = statement is scope.root or _has_run(statement, evidence)
            if isinstance(node, ast.stmt):
                edits = statement_edits(scope, node)
            else:
                edits = expression_edits(scope, node)
            for edit in [*edits, *rewrites_of(scope, node)]:
                yield edit, has_run


def _has_run(statement: ast.stmt, evidence: Evidence) -> bool:
    lines = range(first_line(statement), (statement.end_lineno or 0) + 1)
    return any(line in evidence.ran for line in lines)


def _suspects(code: Code, evidence: Evidence) -> list[Scope]:
    """Return the functions that the example ran, and the top-level values that they read."""
    outside = Globals(code.tree)
    top = [node for node in code.tree.body if getattr(node, "name", "") not in evidence.cleared]
    members = [part for node in top if isinstance(node, ast.ClassDef) for part in node.body]
    functions = [node for node in [*top, *members] if isinstance(node, FUNCTIONS)]
    scopes = [Scope(code, node, outside) for node in functions if _has_run(node, evidence)]
    read = {name for scope in scopes for name in scope.reads if name not in scope.variables}
    values = [node for name, node in outside.values.items() if name in read or not evidence.ran]
    statements = dict.fromkeys([*values, *_top_level_answer(code, evidence)])
    return scopes + [Scope(code, node, outside) for node in statements]


def _top_level_answer(code: Code, evidence: Evidence) -> Iterator[ast.stmt]:
    """Yield the top-level statements that a notebook ran after the instructor's last cell.

    In the joined code, a cell of the instructor's is three blank lines or more.
    """
    ran = [node for node in code.tree.body if first_line(node) in evidence.ran]
    while ran:
        node = ran.pop()
        if not isinstance(node, (*DEFINITIONS, ast.Import, ast.ImportFrom)):
            yield node
        if ran and "\n" * 4 in code.text[code.span(ran[-1])[1] : code.span(node)[0]]:
            return


def _likenesses(edit: Edit) -> list[tuple[str, str]]:
    """Adding `[i]` to `x` is like adding it to any variable, and more like adding it to an `x`."""
    return [(edit.pattern, ""), (edit.pattern, edit.splices[0].text)] if edit.pattern else []


def _repeated(alike: list[Edit]) -> Edits:
    """Make the same change in all its places at once, and if they are few, in each two of them."""
    alike = sorted(set(alike))
    rarity = alike[-1].rarity
    groups = [combined(alike, rarity + 1)] if len(alike) > 1 and rarity < RAREST else []
    if 2 < len(alike) <= 4 and rarity + 2 <= RAREST:
        groups += [combined(pair, rarity + 2) for pair in combinations(alike, 2)]
    return (edit for edit in groups if not overlap(edit.splices))
