"""Says where a wrong result came from, for when there is no evidence against any one line.

Each sentence is a fact about the run, such as "`total` gets its value on line 12". None blames.
"""

import ast

from autograder.explain.differences import WRONG_PARTS
from autograder.explain.inspection import (
    Outline,
    is_empty_start,
    is_read,
    returned_parts,
    variables,
)
from autograder.explain.replay import Trace
from autograder.explain.words import listed
from autograder.model.code import mention
from autograder.model.results import Detail

_MOST_LINES = 3
_MOST_NUMBERS = 4


def source_of_part(detail: Detail, trace: Trace, outline: Outline) -> str:
    """Say which lines made the first wrong part of a result, and from which numbers."""
    returning = outline.at.get(trace.line or 0)
    function = outline.function_of(returning) if returning else None
    if not (detail.parts and function and isinstance(returning, ast.Return)):
        return ""
    name = "" if WRONG_PARTS in detail.problem else _variable_returned(detail, returning)
    sentences = [_lines_that_fill(name, function, trace) if name else ""]
    if name and "came back unchanged" in detail.problem and not _filling_lines(name, function):
        sentences = [f"No line of {function.name} gives `{name}` a new value."]
    elif not sentences[0] and len(function.body) > (2 if ast.get_docstring(function) else 1):
        sentences = [f"This call returned on {mention(returning.lineno)}."]
    if trace.values and not detail.wrong_form:
        sentences.append(f"At the end, {listed(trace.values[:_MOST_NUMBERS])}.")
    targets = [t for step in function.body if isinstance(step, ast.Assign) for t in step.targets]
    unused = [t.id for t in targets if isinstance(t, ast.Name) and not is_read(t.id, function)]
    if unused:
        sentences.append(f"No line uses `{unused[0]}`.")
    return " ".join(filter(None, sentences))


def _variable_returned(detail: Detail, returning: ast.Return) -> str:
    """Name the variable that is returned as the first wrong part. "" if that is not plain."""
    names = [part.id if isinstance(part, ast.Name) else "" for part in returned_parts(returning)]
    if len(names) == 1 and detail.parts[0][0].startswith("result"):
        return names[0]
    label = detail.parts[0][0].partition("[")[0]
    return label if label in names else ""


def _lines_that_fill(name: str, function: ast.FunctionDef, trace: Trace) -> str:
    lines = _filling_lines(name, function)
    ran = [line for line in lines if line in trace.ran]
    if 0 < len(ran) <= _MOST_LINES:
        return f"`{name}` gets its value on {listed([*map(mention, ran)])}. Work back from there."
    if len(lines) == 1:
        return f"In this call, {mention(lines[0])} never ran, so it did not change `{name}`."
    return ""


def _filling_lines(name: str, function: ast.FunctionDef) -> list[int]:
    statements = [node for node in ast.walk(function) if isinstance(node, ast.stmt)]
    return sorted({statement.lineno for statement in statements if _fills(statement, name)})


def _fills(statement: ast.stmt, name: str) -> bool:
    """Whether a statement puts something in `name`, other than an empty start."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)]) | ast.Assign(targets=targets):
            named = [variables(target)[:1] for target in targets]
            return [name] in named and not is_empty_start(statement.value)
        case (
            ast.AugAssign(target=target) | ast.Expr(value=ast.Call(func=ast.Attribute() as target))
        ):
            return variables(target)[:1] == [name]
    return False
