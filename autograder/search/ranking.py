"""Gathers the edits that are worth trying for one failure, and puts the likeliest first."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations

from autograder.search.additions import Additions
from autograder.search.edits import RAREST, Aspect, Code, Edit, Edits, Globals, Scope, overlap
from autograder.search.expressions import Replacements
from autograder.search.statements import Moves, StatementEdits
from autograder.source.statements import FUNCTIONS, first_line

_MOST_NODES = 1500
_CRASH_BONUS = 1.5
_REPEAT_COST = 1
_OF_PLACE = (Aspect.INDENTATION, Aspect.ORDER)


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
    """Single edits, and the same edit in several places. The order is the same on any machine."""
    edits, unreached = _single_edits(code, evidence)
    unique: dict[object, Edit] = {}
    for edit in sorted([*edits, *_repeated(edits, unreached)]):
        unique.setdefault(edit.splices, edit)
    return [edit for edit in unique.values() if edit.rarity <= RAREST]


def combined(edits: Collection[Edit], rarity: float) -> Edit:
    """Join several edits into one, which points at the first of their lines."""
    first = min(edits, key=lambda edit: edit.line)
    splices = tuple(splice for edit in edits for splice in edit.splices)
    return Edit(rarity, first.line, first.aspect, splices)


def _single_edits(code: Code, evidence: Evidence) -> tuple[list[Edit], list[Edit]]:
    """Return the edits that could change the example's result, and those on lines it never ran."""
    edits: list[Edit] = []
    unreached: list[Edit] = []
    nodes_left = _MOST_NODES
    for scope in _suspects(code, evidence):
        if (nodes_left := nodes_left - len(scope.nodes)) < 0:
            break
        for node, found in _edits_by_node(code, scope):
            statement = scope.statement_of(node)
            ran = statement is scope.root or _ran(statement, evidence)
            for edit in found:
                if edit.line == evidence.crashed:
                    edit = edit._replace(rarity=edit.rarity - _CRASH_BONUS)
                # A line that never ran can still be in the wrong place.
                (edits if ran or edit.aspect in _OF_PLACE else unreached).append(edit)
    return edits, unreached


def _edits_by_node(code: Code, scope: Scope) -> Iterator[tuple[ast.AST, Edits]]:
    for_statements = StatementEdits(code, scope).of, Moves(code, scope).of
    for_expressions = Replacements(code, scope).of, Additions(code, scope).of
    for node in scope.nodes:
        if isinstance(node, ast.stmt):
            yield from ((node, edits_of(node)) for edits_of in for_statements)
        # The parts of an f-string have no true place of their own before Python 3.12.
        elif isinstance(node, ast.expr) and ast.JoinedStr not in map(type, scope.around(node)):
            yield from ((node, edits_of(node)) for edits_of in for_expressions)


def _ran(statement: ast.stmt, evidence: Evidence) -> bool:
    """Whether a statement ran. For one with a body, its heading counts."""
    body = getattr(statement, "body", None)
    last = max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno or 0
    return any(line in evidence.ran for line in range(statement.lineno, last + 1))


def _suspects(code: Code, evidence: Evidence) -> list[Scope]:
    """The functions that the example ran, and the top-level values that they read."""
    outside = Globals(code.tree)
    top = [node for node in code.tree.body if getattr(node, "name", "") not in evidence.cleared]
    members = [part for node in top if isinstance(node, ast.ClassDef) for part in node.body]
    scopes = [
        Scope(node, outside)
        for node in [*top, *members]
        if isinstance(node, FUNCTIONS)
        and any(first_line(node) <= line <= (node.end_lineno or 0) for line in evidence.ran)
    ]
    read = {name for scope in scopes for name in scope.reads if name not in scope.variables}
    values: list[ast.stmt]
    values = [node for name, node in outside.values.items() if name in read or not evidence.ran]
    values += _top_level_answer(code, evidence)
    return scopes + [Scope(node, outside) for node in dict.fromkeys(values)]


def _top_level_answer(code: Code, evidence: Evidence) -> Iterator[ast.stmt]:
    """Yield the top-level statements that a notebook ran after the instructor's last cell.

    In the joined code, a cell of the instructor's is three blank lines or more.
    """
    ran = [node for node in code.tree.body if first_line(node) in evidence.ran]
    while ran:
        node = ran.pop()
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)):
            yield node
        between = code.lines[ran[-1].end_lineno : node.lineno - 1] if ran else []
        if any(between[i : i + 3] == ["", "", ""] for i in range(len(between))):
            return


def _repeated(edits: list[Edit], unreached: list[Edit]) -> Iterator[Edit]:
    """Yield edits that make the same change in several places, such as `+=` for every `=`."""

    def likenesses(edit: Edit) -> list[tuple[str, ...]]:
        return [(edit.pattern,), (edit.pattern, edit.splices[0].text)] if edit.pattern else []

    alike: dict[tuple[str, ...], list[Edit]] = {key: [] for e in edits for key in likenesses(e)}
    for edit in sorted([*edits, *unreached]):
        for key in likenesses(edit):
            alike.get(key, []).append(edit)
    for group in alike.values():
        # A slip that is seldom made once is hardly ever made twice.
        if len(group) > 1 and (rarity := max(edit.rarity for edit in group)) < RAREST:
            pairs = combinations(group, 2) if 2 < len(group) <= 4 and rarity < 5 else ()
            for cost, chosen in [(_REPEAT_COST, group), *((2 * _REPEAT_COST, p) for p in pairs)]:
                together = combined(chosen, rarity + cost)
                if not overlap(together.splices):
                    yield together
