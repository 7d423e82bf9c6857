"""The reference in pieces, dealt out to the tasks in an order in which a notebook can run them."""

import ast
from dataclasses import dataclass, replace

from autograder.course.checkpoints import copy_name
from autograder.course.regions import answer_strings, last_line, regions
from autograder.model.assignment import Assignment
from autograder.source.statements import Names

_SCRIPT_GUARD = "__name__ == '__main__'"


@dataclass(frozen=True, order=True)
class Piece:
    """A top-level statement, with the blank lines and comments above it."""

    line: int
    text: str
    given: bool
    """Whether students get it as it is, with nothing to write."""
    binds: frozenset[str]
    reads: frozenset[str]


def pieces_by_task(source: str, assignment: Assignment) -> dict[str, list[Piece]]:
    """Each piece goes to one task, no later than the first whose code could need it."""
    pieces = _pieces(source, assignment)
    stubs = [piece for piece in pieces if piece.binds.intersection(assignment.functions)]
    dealt: dict[str, list[Piece]] = {}
    done: set[Piece] = set()
    for task in assignment.tasks:
        # What lies between two tasks' stubs goes with the first, and the top of the file with any.
        waiting = [
            piece
            for piece in pieces
            if (stub := max((s for s in stubs if s.line <= piece.line), default=None)) is None
            or stub.binds.intersection(task.functions)
        ]
        # An imported notebook reuses names, so there a task ends at its checkpoint.
        ends = [
            p.line for p in pieces if any(n.endswith(copy_name("", task.name)) for n in p.binds)
        ]
        if ends:
            waiting = [piece for piece in pieces if piece.line <= ends[-1]]
        mine = []
        while waiting:
            if (piece := waiting.pop()) not in done and piece.line <= max(ends, default=piece.line):
                done.add(piece)
                mine.append(piece)
                waiting += [
                    other
                    for other in pieces
                    if other.binds & piece.reads and (other not in stubs or other.line < piece.line)
                ]
        dealt[task.name] = sorted(mine)
    return dealt


def _pieces(source: str, assignment: Assignment) -> list[Piece]:
    tree, lines, marked = ast.parse(source), source.split("\n"), regions(source)
    answers = answer_strings(tree, assignment).values()
    pieces: list[Piece] = []
    done = 0
    for node in tree.body:
        # A closing mark is a comment, so it lies just outside the statement's span.
        touching = [region for region in marked if region.touches(node)]
        end = max([done, last_line(node), *(region.end for region in touching)])
        names, text = Names(node), "\n".join(lines[done:end])
        binds, reads = frozenset(names.binds), frozenset(names.reads)
        # A notebook is always __main__, so it would run a script's demo on the unwritten stubs.
        script_only = isinstance(node, ast.If) and ast.unparse(node.test) == _SCRIPT_GUARD
        if pieces and node.lineno < done:
            # Several statements stand between one pair of marks.
            last = pieces.pop()
            pieces.append(replace(last, binds=last.binds | binds, reads=last.reads | reads))
        elif node not in answers and (touching or not script_only):
            pieces.append(Piece(node.lineno, text, not touching, binds, reads))
        done = end
    return pieces
