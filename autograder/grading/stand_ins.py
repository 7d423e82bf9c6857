"""Cuts stand-ins out of the reference, so that a sandbox receives only the functions it needs."""

import ast
from collections.abc import Collection
from functools import cache

from autograder.course import Materials
from autograder.course.regions import regions
from autograder.course.tested_answers import stand_in_cells
from autograder.course.variants import with_code
from autograder.model.assignment import Task
from autograder.runner.messages import StandIn
from autograder.source.check_files import module_paths, runs_as_written
from autograder.source.statements import IMPORTS, Names, needed_for


def stand_ins_for(
    materials: Materials, task: Task, failed: Collection[Task], written: Collection[str]
) -> list[StandIn]:
    """List what may replace the `failed` tasks' code: the reference, then each `stand_in` variant.

    A variant is another right style, such as updating in place, that the student's other code may
    rely on. So it replaces only functions that the student has `written`, and not blank ones.
    """
    assignment = materials.assignment
    reference = dict(zip(module_paths(assignment), materials.reference_files.values(), strict=True))
    names = dict.fromkeys(name for earlier in failed for name in earlier.functions)
    replaced = tuple(name for name in names if name not in task.functions)

    if assignment.notebook and failed:
        # A notebook reuses its names, as in `df = df.dropna()`, so whole answers are replaced.
        cell_names, cells = stand_in_cells(materials.source_notebook, assignment, task, failed)
        parts = _cut_out(reference, replaced, task)
        if not (cells or parts):
            return []
        all_names = [*cell_names, *replaced] if parts else cell_names
        hashable = tuple((cell, (tuple(sets), code)) for cell, (sets, code) in cells.items())
        return [StandIn(tuple(dict.fromkeys(all_names)), parts, hashable)]
    if not replaced:
        return []

    answers = [reference]
    if len(reference) == 1:
        [(path, text)] = reference.items()
        blank = frozenset(replaced).difference(written)
        variants = [right.code for right in materials.variants.right if right.stand_in]
        answers += [{path: _with_variant(text, variant, blank)} for variant in variants]
    distinct = dict.fromkeys(_cut_out(files, replaced, task) for files in answers)
    return [StandIn(replaced, parts) for parts in distinct if parts]


def given_functions(materials: Materials) -> str:
    """Return the stub's ready-made functions, for a submission that has dropped them."""
    if runs_as_written(materials.assignment):
        return ""
    solutions = regions(materials.reference)
    given: list[ast.stmt] = []
    for node in _statements(materials.reference):
        if isinstance(node, ast.FunctionDef) and node.name not in materials.assignment.functions:
            first, last = node.lineno, node.end_lineno or node.lineno
            if not any(solution.begin <= last and first <= solution.end for solution in solutions):
                given.append(node)
    return _source(given)


def _cut_out(
    files: dict[str, str], wanted: tuple[str, ...], task: Task
) -> tuple[tuple[str, str], ...]:
    """Return (path, code) pairs that define `wanted`, or () if they would give away `task`."""
    parts = []
    for path, source in files.items():
        statements = _statements(source)
        # The name "*" keeps any `from module import *`, which may define what the code uses.
        needed = needed_for([*wanted, "*"], list(statements.values()))
        kept = [node for place, node in enumerate(statements) if place in needed]
        not_imports = [node for node in kept if not isinstance(node, IMPORTS)]
        defined = {name for node in not_imports for name in statements[node].binds}
        # A sandbox that held our version of the function under test could pass with it.
        if defined.intersection(task.functions):
            return ()
        if defined.intersection(wanted):
            parts.append((path, _source(kept)))
    return tuple(parts)


@cache
def _with_variant(reference: str, variant: str, except_for: frozenset[str]) -> str:
    """Return the reference with the variant's functions in place, except for the named ones."""
    kept = [node for node in _statements(variant) if getattr(node, "name", "") not in except_for]
    return with_code(reference, _source(kept))


@cache
def _statements(source: str) -> dict[ast.stmt, Names]:
    """Return each top-level statement, with the names that it defines and uses."""
    return {node: Names(node) for node in ast.parse(source).body}


def _source(nodes: list[ast.stmt]) -> str:
    return ast.unparse(ast.Module(nodes, []))
