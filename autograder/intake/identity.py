"""Tells this assignment's work, however poor or unfinished, from other code with a name in common.

Only the code counts: a file's name and an LMS's title can be anything.
"""

import ast
import re
from collections.abc import Mapping
from difflib import get_close_matches

from autograder.course import Materials
from autograder.intake.notebook import Role
from autograder.intake.originals import is_test_of
from autograder.intake.work import Work
from autograder.source.statements import DEFINITIONS, Names, names_behind

_STRANGERS_TOLERATED = 2
_ASSERTION = re.compile(r"^assert.*", re.MULTILINE)


def is_candidate(work: Work, materials: Materials) -> bool:
    """Whether it has any of the tasks' names, or is an imported notebook that nobody has begun."""
    if any(name in work.definitions for name in materials.assignment.functions):
        return True
    gaps = [cell.source for cell in work.cells if cell.is_code and cell.role is Role.ANSWER]
    return _has_our_tests(work, materials) and all("raise NotImplemented" in gap for gap in gaps)


def _has_our_tests(work: Work, materials: Materials) -> bool:
    tests = [cell for cell in work.cells if cell.role is Role.TEST]
    return 2 * sum(is_test_of(cell, materials) for cell in tests) > len(tests)


def _has_other_tests(work: Work, materials: Materials) -> bool:
    """Whether cells with our tests' ids, such as q1, assert what none of our checks does."""
    tests = (cell.source for cell in work.cells if is_test_of(cell, materials))
    asserted = [_words(line) for source in tests for line in _ASSERTION.findall(source)]
    if not asserted:
        return False
    files = [*materials.visible_checks.values(), *materials.hidden_checks.values()]
    ours = _words(b"\n".join(files).decode(errors="replace") + materials.reference)
    return 4 * sum(words in ours for words in asserted) < len(asserted)


def _words(code: str) -> str:
    return " ".join(re.findall(r"\w+", code))


def foreign_sign(work: Work, materials: Materials) -> str:
    """Why `work` is not an answer to this assignment, or nothing if it may be one.

    A file with most of the tasks' names, or with traces of the stub, has the benefit of the
    doubt. Any other needs a definition that fits the stub's, and little else of its own.
    """
    ours, theirs = materials.definitions, work.definitions
    functions = materials.assignment.functions
    shared = [name for name in functions if name in theirs]
    misfits = [
        name for name in shared if name in ours and not _fits(theirs[name], ours[name], work)
    ]
    fitting = len(shared) - len(misfits)
    other_tests = _has_other_tests(work, materials)
    if fitting and 2 * len(shared) > len(functions) and not other_tests:
        return ""
    spelt = [name.lower() for name in theirs]
    missing = [name for name in functions if not get_close_matches(name.lower(), spelt, cutoff=0.8)]
    strangers = _strangers(work, materials, shared)
    if other_tests:
        unrelated = not any(name in ours for name in shared if name not in misfits)
    elif _comes_from_stub(work, materials):
        unrelated = bool(misfits) and not fitting and len(strangers) > _STRANGERS_TOLERATED
    elif 2 * len(missing) < len(functions):
        alien = all(_is_alien(theirs[name], ours[name]) for name in misfits)
        unrelated = not fitting and (alien or len(strangers) > _STRANGERS_TOLERATED)
    else:
        unrelated = not fitting or len(strangers) > _STRANGERS_TOLERATED * fitting
    signs = [f"its {name} is not the stub's {_heading(ours[name])}" for name in misfits[:1]]
    signs += [f"it has no {' or '.join(missing[:3])}"] * bool(missing)
    signs += [f"it defines {', '.join(strangers[:3])}"] * bool(strangers)
    signs += ["its test cells are another notebook's"] * other_tests
    return "; ".join(signs) if unrelated else ""


def _comes_from_stub(work: Work, materials: Materials) -> bool:
    """Whether it has a written answer's place or our test cells, or is largely what we gave."""
    ours, functions = materials.definitions, materials.assignment.functions
    given = [name for name in work.definitions if name in ours and name not in functions]
    kept = [name for name in given if _heading(work.definitions[name]) == _heading(ours[name])]
    return (
        any(work.answers.values())
        or _has_our_tests(work, materials)
        or 2 * len(kept) >= len(work.definitions)
    )


def _strangers(work: Work, materials: Materials, shared: list[str]) -> list[str]:
    """What it defines that is neither ours, nor a helper of the tasks' code, nor a demo."""
    if any(name in materials.definitions for name in shared):
        found = {name for name, node in work.definitions.items() if not _is_demo(name, node)}
    else:
        # Any script may have a `total`. Then its other variables tell.
        found = _bound(work.repair.tree)
    if len(found := found - {*materials.definitions, *shared}) <= _STRANGERS_TOLERATED:
        return sorted(found)
    helpers = names_behind(shared, [Names(node) for node in work.repair.tree.body])
    return sorted(found - helpers - _bound(materials.tree))


def _is_demo(name: str, node: ast.stmt) -> bool:
    takes_nothing = (parameters := _parameters(node)) is not None and not _names(parameters)
    return takes_nothing or name.startswith(("test", "plot", "show", "draw", "print", "demo"))


def _bound(tree: ast.Module) -> set[str]:
    return {name for node in tree.body for name in Names(node).binds}


def _fits(theirs: ast.stmt, ours: ast.stmt, work: Work) -> bool:
    """Whether a definition can be called as ours is, or was plainly made from it."""
    if theirs.lineno in work.broken:
        return True
    if isinstance(ours, ast.ClassDef):
        wanted = _methods(ours)
        return not wanted or not wanted.keys().isdisjoint(_methods(theirs))
    mine, other = _parameters(ours), _parameters(theirs)
    if mine is None or other is None:
        return False
    names, our_names = _names(other), _names(mine)
    common = len(set(names) & set(our_names))
    if 2 * common > len(names) or common == len(our_names) > 0 or (other.vararg and not names):
        return True
    # Renamed parameters echo ours, as `weights` does `w`. With one or two, their number must do.
    echoes = sum(a[0] == b[0] or a in b or b in a for a, b in zip(names, our_names, strict=False))
    same_count = len(our_names) in (len(names), len(names) - len(other.defaults))
    return same_count and (len(our_names) <= 2 or 2 * echoes >= len(our_names))


def _is_alien(theirs: ast.stmt, ours: ast.stmt) -> bool:
    """Whether it takes more than ours does, and under other names."""
    mine, other = _parameters(ours), _parameters(theirs)
    if mine is None or other is None:
        return False
    return len(_names(other)) > len(_names(mine)) and set(_names(mine)).isdisjoint(_names(other))


def _parameters(node: ast.stmt) -> ast.arguments | None:
    found = getattr(getattr(node, "value", node), "args", None)
    return found if isinstance(found, ast.arguments) else None


def _names(parameters: ast.arguments) -> list[str]:
    every = [*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs]
    return [parameter.arg.lower() for parameter in every]


def _methods(node: ast.stmt) -> Mapping[str, ast.stmt]:
    body = node.body if isinstance(node, ast.ClassDef) else []
    return {part.name: part for part in body if isinstance(part, DEFINITIONS)}


def _heading(node: ast.stmt) -> str:
    name, parameters = getattr(node, "name", ""), _parameters(node)
    return f"{name}({', '.join(p.arg for p in parameters.args)})" if parameters else f"class {name}"
