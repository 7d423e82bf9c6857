"""Handles the test cells of a notebook whose code cells are joined and graded as one module.

That applies to notebooks that the kit generated or that release 0.2 imported. nbgrader tests a
variable's value at the test cell, and later cells may reuse the name. So the 0.2 import put a
*checkpoint* in the reference where each test cell was, and its checks read the copied values:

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
# Later cells may rely on a test cell's imports, but nose no longer runs on today's Python.
_IMPORT = re.compile(r"^(?:import|from) (?!nose\b)[\w., *]+$", re.MULTILINE)
_FUNCTION = re.compile(r"^def (\w+).*(?:\n+[ \t].*)*", re.MULTILINE)
_ASSERTION = re.compile(r"^assert.*", re.MULTILINE)


def _has_our_test_id(cell: Cell, materials: Materials) -> bool:
    assignment = materials.assignment
    names = [task.name for task in assignment.tasks] + [q.name for q in assignment.questions]
    return cell.role is Role.TEST and not cell.labels.isdisjoint(names)


def has_our_tests(cells: Sequence[Cell], materials: Materials) -> bool:
    """Whether most of the test cells are named after this assignment's tasks or questions."""
    tests = [cell for cell in cells if cell.role is Role.TEST]
    return 2 * sum(_has_our_test_id(cell, materials) for cell in tests) > len(tests)


def has_other_tests(cells: Sequence[Cell], materials: Materials) -> bool:
    """Whether the tests are another assignment's: the ids match, but under 1 in 4 asserts do."""
    tests = "\n".join(cell.source for cell in cells if _has_our_test_id(cell, materials))
    asserted = [words_of(line) for line in _ASSERTION.findall(tests)]
    if not asserted:
        return False
    files = [*materials.visible_checks.values(), *materials.hidden_checks.values()]
    ours = words_of(b"\n".join(files).decode(errors="replace") + materials.reference)
    return 4 * sum(words in ours for words in asserted) < len(asserted)


def words_of(text: str) -> str:
    """Keep only the words, so that texts can be compared whatever their layout."""
    return " ".join(re.findall(r"\w+", text))


def without_tests(cells: Sequence[Cell], materials: Materials) -> list[Cell]:
    """Replace each test cell by its imports and checkpoint, since the checks repeat its tests.

    Raises `NeedsAttention` if two answers define different helper functions with one name. In
    Jupyter each test used the helper above it, but in one module the last would serve them all.
    """
    checkpoints = {found[1]: found[0] for found in _CHECKPOINT.finditer(materials.reference)}
    helpers: dict[str, list[str]] = {}
    tested_helpers: dict[str, list[str]] = {}
    kept = []
    for cell in cells:
        if _has_our_test_id(cell, materials):
            tested_helpers |= helpers
            lines = _IMPORT.findall(cell.source)
            lines += [code for task, code in checkpoints.items() if task in cell.labels]
            cell = replace(cell, source="\n".join(lines))
        kept.append(cell)
        if cell.role is not Role.ANSWER:
            continue
        for function in _FUNCTION.finditer(cell.source):
            name, words = function[1], function[0].split()
            helpers[name] = words
            if name not in materials.definitions and tested_helpers.get(name, words) != words:
                raise NeedsAttention(
                    f"Two of its answers each define their own {name}, and only one can count "
                    "here. Rename one of them and grade it again, or enter an override."
                )
    return kept


def lost_checkpoints(text: str, materials: Materials) -> str:
    """Return the checkpoint lines that `text` lacks, to be added at its end.

    Raises `NeedsAttention` if the reference later reuses a variable that such a line copies.
    """
    lines: list[str] = []
    checkpoints = [found[0] for found in _CHECKPOINT.finditer(materials.reference)]
    for copying in _COPY.finditer("\n".join(checkpoints)):
        copy, name = copying.groups()
        if copy in text:
            continue
        names = [Names(node) for node in materials.tree.body]
        place = next(index for index, found in enumerate(names) if copy in found.binds)
        if any(name in found.sets for found in names[place:]):
            raise NeedsAttention(
                f"The work has lost the test cell that says which value of {name} is the answer. "
                "Ask for it in a fresh copy of the notebook."
            )
        lines.append(copying[0])
    return "\n".join(["", "from copy import deepcopy", *lines]) if lines else ""
