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

_MOST_NODES = 1500
_CRASH_BONUS = 1.5
"""How much lower the rarity of an edit is on the line that raised."""


@dataclass(frozen=True)
class Evidence:
    """What a failing example shows about where its cause lies."""

    ran: Collection[int]
    """The lines that it ran."""
    crash_line: int | None
    """The line that raised, if one did."""
    passing: Collection[str]
    """The functions and classes that pass the checks of other tasks."""


def ranked_edits(code: Code, evidence: Evidence) -> list[Edit]:
    """Return single edits, and the same edit in several places, in an order that never varies."""
    singles: list[Edit] = []
    groups = defaultdict(list)
    for edit, has_run in _single_edits(code, evidence):
        if edit.line == evidence.crash_line:
            edit = edit._replace(rarity=edit.rarity - _CRASH_BONUS)
        for key in _group_keys(edit):
            groups[key].append(edit)
        # A line that never ran can still be in the wrong place.
        if has_run or edit.aspect in (Aspect.INDENTATION, Aspect.ORDER):
            singles.append(edit)
    # An edit is also repeated on lines that never ran, if at least one of its places did run.
    keys = {key for edit in singles for key in _group_keys(edit)}
    repeated = [edit for key in keys if len(groups[key]) > 1 for edit in _repeated(groups[key])]
    return [edit for edit in _commonest_first(singles + repeated) if edit.rarity <= RAREST]


def _commonest_first(edits: list[Edit]) -> list[Edit]:
    """Sort edits by rarity. Of those that make the same change, keep only the first."""
    unique: dict[object, Edit] = {}
    for edit in sorted(edits):
        unique.setdefault(edit.splices, edit)
    return list(unique.values())


def _single_edits(code: Code, evidence: Evidence) -> Iterator[tuple[Edit, bool]]:
    """Yield each edit, and whether the example ran the statement that it changes."""
    nodes_left = _MOST_NODES
    for scope in _suspects(code, evidence):
        nodes_left -= len(scope.nodes)
        if nodes_left < 0:
            break
        ran = {scope.root, *(each for each in scope.block_of if _has_run(each, evidence))}
        for node in scope.nodes:
            has_run = scope.statement_of(node) in ran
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
    file_globals = Globals(code.tree)
    top = [node for node in code.tree.body if getattr(node, "name", "") not in evidence.passing]
    members = [part for node in top if isinstance(node, ast.ClassDef) for part in node.body]
    functions = [node for node in top + members if isinstance(node, FUNCTIONS)]
    scopes = [Scope(code, node, file_globals) for node in functions if _has_run(node, evidence)]
    read = {name for scope in scopes for name in scope.reads if name not in scope.variables}
    # If no line ran, the check has looked at a top-level value itself.
    values = [
        node for name, node in file_globals.values.items() if name in read or not evidence.ran
    ]
    statements = dict.fromkeys([*values, *_top_level_answer(code, evidence)])
    return scopes + [Scope(code, node, file_globals) for node in statements]


def _top_level_answer(code: Code, evidence: Evidence) -> Iterator[ast.stmt]:
    """Yield the top-level statements that a notebook ran after the instructor's last cell.

    In the joined code, each of the instructor's cells appears as three or more blank lines.
    """
    ran = [node for node in code.tree.body if first_line(node) in evidence.ran]
    while ran:
        node = ran.pop()
        if not isinstance(node, (*DEFINITIONS, ast.Import, ast.ImportFrom)):
            yield node
        if ran:
            start, end = code.between(ran[-1], node)
            if "\n" * 4 in code.text[start:end]:
                return


def _group_keys(edit: Edit) -> list[tuple[str, str]]:
    """Return the keys of the two groups of similar edits that this edit belongs to.

    Changing `x` to `x[i]` is in one group with all edits that add `[i]`, and in a smaller group
    with those that add it to an `x`.
    """
    if not edit.pattern:
        return []
    return [(edit.pattern, ""), (edit.pattern, edit.splices[0].text.strip("()"))]


def _repeated(group: list[Edit]) -> Edits:
    """Combine a group's edits into one. In a group of three or four, also combine each pair."""
    group = _commonest_first(group)
    rarity = group[-1].rarity
    repeats = []
    if len(group) > 1 and rarity + 1 <= RAREST:
        repeats.append(combined(group, rarity + 1))
    if 2 < len(group) <= 4 and rarity + 2 <= RAREST:
        repeats += [combined(pair, rarity + 2) for pair in combinations(group, 2)]
    return (edit for edit in repeats if not overlap(edit.splices))
