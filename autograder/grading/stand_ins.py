"""Our versions of functions, cut out of the reference so that a sandbox receives no more of it."""

import ast
from collections.abc import Collection
from functools import cache

from autograder.course import Materials
from autograder.course.regions import regions
from autograder.course.tested_answers import our_cells
from autograder.course.variants import with_code
from autograder.model.assignment import Task
from autograder.runner.messages import StandIn, packed
from autograder.source.check_files import module_paths, runs_as_written
from autograder.source.statements import Names, compile_program, needed_for

_FILENAME = "<our version>"


class StandIns:
    """Our functions in each style: the reference's, and those of the `stand_in` variants."""

    def __init__(self, materials: Materials) -> None:
        self._materials = materials
        self._assignment = assignment = materials.assignment
        sources = materials.reference_files.values()
        self._files = dict(zip(module_paths(assignment), sources, strict=True))
        self._styles = [right.code for right in materials.variants.right if right.stand_in]
        self.given = b""
        """The stub's ready-made functions, for a submission that has dropped them."""
        if not runs_as_written(assignment):
            self.given = _given(materials.reference, assignment.functions)

    def for_task(
        self, task: Task, failed: Collection[Task], written: Collection[str]
    ) -> list[StandIn]:
        """List what may take the place of the `failed` tasks' code: the reference, then each style.

        A style replaces only functions that the student has `written`. One that is missing or
        blank has no style on which their other code could rely.
        """
        names = dict.fromkeys(name for earlier in failed for name in earlier.functions)
        replaced = tuple(name for name in names if name not in task.functions)
        if self._assignment.notebook and failed:
            return self._for_notebook(task, failed, replaced)
        if not replaced:
            return []
        blank = frozenset(replaced).difference(written)
        versions = [self._files]
        for style in self._styles if len(self._files) == 1 else ():
            versions.append({p: _in_style(text, style, blank) for p, text in self._files.items()})
        usable = filter(None, (_parts(files, replaced, task) for files in versions))
        return [StandIn(replaced, parts) for parts in dict.fromkeys(usable)]

    def _for_notebook(
        self, task: Task, failed: Collection[Task], functions: tuple[str, ...]
    ) -> list[StandIn]:
        """A notebook reuses its names, as in `df = df.dropna()`, so whole answers are replaced."""
        names, cells = our_cells(self._materials.source_notebook, self._assignment, task, failed)
        parts = _parts(self._files, functions, task)
        if not (cells or parts):
            return []
        replaced = tuple(dict.fromkeys([*names, *(functions if parts else ())]))
        hashable = tuple((cell, (tuple(sets), code)) for cell, (sets, code) in cells.items())
        return [StandIn(replaced, parts, hashable)]


def _parts(
    files: dict[str, str], wanted: tuple[str, ...], task: Task
) -> tuple[tuple[str, bytes], ...]:
    """Cut out of each file what the `wanted` names need. Returns nothing if that is unsafe."""
    parts = {path: _part(source, wanted) for path, source in files.items()}
    # A sandbox that held our version of the function under test could pass with it.
    if any(defined.intersection(task.functions) for _, defined in parts.values()):
        return ()
    return tuple(
        (p, steps) for p, (steps, defined) in parts.items() if defined.intersection(wanted)
    )


@cache
def _in_style(reference: str, style: str, except_for: frozenset[str]) -> str:
    kept = [node for node, _ in _statements(style) if getattr(node, "name", "") not in except_for]
    return with_code(reference, ast.unparse(ast.Module(kept, [])))


@cache
def _statements(source: str) -> list[tuple[ast.stmt, Names]]:
    return [(node, Names(node)) for node in ast.parse(source).body]


@cache
def _part(source: str, wanted: tuple[str, ...]) -> tuple[bytes, frozenset[str]]:
    """Return the statements that `wanted` depend on, and the names that they define."""
    statements = _statements(source)
    needed = needed_for([*wanted, "*"], [names for _, names in statements])
    kept = [statements[index] for index in sorted(needed)]
    own = [names for node, names in kept if not isinstance(node, ast.Import | ast.ImportFrom)]
    return _packed([node for node, _ in kept]), frozenset(n for names in own for n in names.binds)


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
    return packed(compile_program(ast.unparse(ast.Module(nodes, [])), _FILENAME))
