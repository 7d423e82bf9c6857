"""Reads a student's copy of an imported nbgrader notebook, whose test cells are our checks."""

import re
from collections.abc import Sequence
from dataclasses import replace

from autograder.course import Materials
from autograder.course.checkpoints import checkpoints, copied_in, copy_name, copying
from autograder.model.errors import NeedsAttention
from autograder.source.notebook import Cell, Role
from autograder.source.statements import Names

# Later cells may rely on a test cell's imports. Nobody does on the long-gone nose.
_IMPORT = re.compile(r"^(?:import|from) (?!nose\b)[\w., *]+$", re.MULTILINE)
_FUNCTION = re.compile(r"^def (\w+).*(?:\n+[ \t].*)*", re.MULTILINE)


def is_test_of(cell: Cell, materials: Materials) -> bool:
    assignment = materials.assignment
    names = [task.name for task in assignment.tasks] + [q.name for q in assignment.questions]
    return cell.role is Role.TEST and not cell.labels.isdisjoint(names)


def without_tests(cells: Sequence[Cell], materials: Materials) -> list[Cell]:
    """The cells, with each test's checkpoint in its place: a test must not run twice."""
    ours = checkpoints(materials.reference)
    _refuse_redefined_helpers(cells, materials)

    def restored(cell: Cell) -> Cell:
        checkpoint = [ours[label] for label in cell.labels if label in ours][:1]
        return replace(cell, source="\n".join([*_IMPORT.findall(cell.source), *checkpoint]))

    return [restored(cell) if is_test_of(cell, materials) else cell for cell in cells]


def _refuse_redefined_helpers(cells: Sequence[Cell], materials: Materials) -> None:
    """Each test passed with the version above it, but here the last would serve them all."""
    tested: dict[str, list[str]] = {}
    latest: dict[str, list[str]] = {}
    for cell in cells:
        if is_test_of(cell, materials):
            tested |= latest
        for found in _FUNCTION.finditer(cell.source) if cell.role is Role.ANSWER else ():
            latest[name := found[1]] = found[0].split()
            if name not in materials.definitions and tested.get(name, latest[name]) != latest[name]:
                raise NeedsAttention(
                    f"Two of its answers each define their own {name}, and only one can count "
                    "here. Rename one of them and grade it again, or enter an override."
                )


def lost_checkpoints(text: str, materials: Materials) -> str:
    """What to add at the end of code that has lost a test cell, where that is as good."""
    lines: list[str] = []
    for task, checkpoint in checkpoints(materials.reference).items():
        lost = [name for name in copied_in(checkpoint) if copy_name(name, task) not in text]
        if reused := [name for name in lost if _changes_after(name, task, materials)]:
            raise NeedsAttention(
                f"It has lost the test cell {task}, which says which value of {reused[0]} is the "
                "answer. Ask for the work in a fresh copy of the notebook."
            )
        lines += copying(lost, task)
    return "".join(f"\n{line}" for line in lines)


def _changes_after(name: str, task: str, materials: Materials) -> bool:
    names = [Names(node) for node in materials.tree.body]
    place = next(i for i, found in enumerate(names) if copy_name(name, task) in found.binds)
    return any(name in found.sets for found in names[place:])
