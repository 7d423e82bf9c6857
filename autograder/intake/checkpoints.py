"""Reads a student's notebook for an assignment that release 0.2 rewrote as one module.

nbgrader tests a variable as it is at the test cell, and notebooks reuse their names. So such a
reference has a checkpoint where each test cell was, and its checks read the copies:

    # For the checks of q1. Leave these lines as they are.
    from copy import deepcopy
    total_at_q1 = deepcopy(total)
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from autograder.course import Materials
from autograder.model.errors import NeedsAttention
from autograder.source.notebook import Cell, Role
from autograder.source.statements import Names

_CHECKPOINT = re.compile(
    r"^# For the checks of (\w+)\. Leave these lines as they are\.(?:\n.+)*", re.MULTILINE
)
_COPY = re.compile(r"^(\w+) = deepcopy\((\w+)\)$", re.MULTILINE)
# Later cells may rely on a test cell's imports. Nobody does on the long-gone nose.
_IMPORT = re.compile(r"^(?:import|from) (?!nose\b)[\w., *]+$", re.MULTILINE)
_FUNCTION = re.compile(r"^def (\w+).*(?:\n+[ \t].*)*", re.MULTILINE)


def is_test_of(cell: Cell, materials: Materials) -> bool:
    assignment = materials.assignment
    names = [task.name for task in assignment.tasks] + [q.name for q in assignment.questions]
    return cell.role is Role.TEST and not cell.labels.isdisjoint(names)


def without_tests(cells: Sequence[Cell], materials: Materials) -> list[Cell]:
    """Put each test cell's checkpoint in its place, so that the test does not run twice."""
    ours = {found[1]: found[0] for found in _CHECKPOINT.finditer(materials.reference)}
    _refuse_redefined_helpers(cells, materials)

    def restored(cell: Cell) -> Cell:
        checkpoint = [ours[label] for label in cell.labels if label in ours][:1]
        return replace(cell, source="\n".join([*_IMPORT.findall(cell.source), *checkpoint]))

    return [restored(cell) if is_test_of(cell, materials) else cell for cell in cells]


def _refuse_redefined_helpers(cells: Sequence[Cell], materials: Materials) -> None:
    """In Jupyter each test used the helper above it, but here the last would serve them all."""
    tested: dict[str, list[str]] = {}
    latest: dict[str, list[str]] = {}
    for cell in cells:
        if is_test_of(cell, materials):
            tested |= latest
        for found in _FUNCTION.finditer(cell.source) if cell.role is Role.ANSWER else ():
            name, words = found[1], found[0].split()
            latest[name] = words
            if name not in materials.definitions and tested.get(name, words) != words:
                raise NeedsAttention(
                    f"Two of its answers each define their own {name}, and only one can count "
                    "here. Rename one of them and grade it again, or enter an override."
                )


def lost_checkpoints(text: str, materials: Materials) -> str:
    """Write the copies that code lacks, to go at its end. Holds it if they would come too late."""
    lines: list[str] = []
    for checkpoint in _CHECKPOINT.finditer(materials.reference):
        for copying in _COPY.finditer(checkpoint[0]):
            copy, name = copying.groups()
            if copy in text:
                continue
            if _changes_after(name, copy, materials):
                raise NeedsAttention(
                    f"It has lost the test cell {checkpoint[1]}, which says which value of {name} "
                    "is the answer. Ask for the work in a fresh copy of the notebook."
                )
            lines.append(copying[0])
    return "\n".join(["", "from copy import deepcopy", *lines]) if lines else ""


def _changes_after(name: str, copy: str, materials: Materials) -> bool:
    names = [Names(node) for node in materials.tree.body]
    place = next(i for i, found in enumerate(names) if copy in found.binds)
    return any(name in found.sets for found in names[place:])
