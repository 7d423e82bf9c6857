"""Edits of whole statements: what they store, where they stand, and what is missing below them."""

import ast
import re
from collections.abc import Iterator
from itertools import permutations

from autograder.explain.outline import inside, loaded, stored
from autograder.model.code import mention
from autograder.search.edits import Aspect, Code, Edit, Edits, Scope, Splice, is_docstring
from autograder.search.expressions import other_operators
from autograder.source.statements import FUNCTIONS, first_line

_LOOPS = (ast.For, ast.While)
_LEAVING = (ast.Return, ast.Break, ast.Continue, ast.Raise)
_KEYWORDS = {"if": ["elif", "while"], "elif": ["if"], "while": ["if"]}


def statement_edits(scope: Scope, node: ast.stmt) -> Edits:
    match node:
        case ast.Assign():
            yield from _assignments(scope, node)
        case ast.AugAssign():
            yield from other_operators(scope, node.target, node.value, Aspect.ASSIGNMENT, 2)
        case ast.Expr():
            yield from _keeping_the_result(scope, node)
        case ast.Return():
            yield from _returning_more(scope, node)
        case ast.For():
            yield from _hidden_by_the_loop(scope, node)
        case ast.If() | ast.While():
            yield from _other_headings(scope, node)
        case ast.FunctionDef():
            yield from _first_values(scope, node)
    if _has_its_own_lines(scope, node):
        yield from _dropped(scope, node)
        yield from _missing_below(scope, node)
        yield from _indentations(scope, node)
        yield from _moves(scope, node)
        if isinstance(node, _LOOPS):
            yield from _missing_start(scope, node)


def _has_its_own_lines(scope: Scope, node: ast.stmt) -> bool:
    """Whether a statement can be moved by whole lines. The `x = 1` in `if a: x = 1` cannot."""
    begins_line = len(scope.code.margin(node.lineno)) == node.col_offset
    is_elif = scope.code.text_of(node).startswith("elif")
    return node in scope.block_of and begins_line and not (is_elif or isinstance(node, FUNCTIONS))


def _assignments(scope: Scope, node: ast.Assign) -> Edits:
    target = node.targets[-1]
    name = scope.code.text_of(target)
    if not isinstance(target, ast.Tuple):
        yield from other_operators(scope, target, node.value, Aspect.ASSIGNMENT, 3)
    if isinstance(node.value, ast.Call):
        # The call may return None, as `sort` does, or a pair, as in `w, b = update(...)`.
        yield scope.edit(node, scope.code.text_of(node.value), Aspect.ASSIGNMENT, 3)
        passed = [other for other in loaded(node) if other in scope.variables and other != name]
        for other in ["_", *passed, *scope.undefined]:
            yield scope.edit(target, f"{name}, {other}", Aspect.ASSIGNMENT, 3)
            yield scope.edit(target, f"{other}, {name}", Aspect.ASSIGNMENT, 3)
    # In `sum = sum(x)`, the variable hides the function.
    uses = [use for use in scope.names if use.id == name]
    values = [use for use in uses if getattr(scope.parents[use], "func", None) is not use]
    if len(values) < len(uses):
        yield _renamed(scope, values, node.lineno)


def _hidden_by_the_loop(scope: Scope, node: ast.For) -> Edits:
    """In `for t in t`, the loop's variable hides the list."""
    in_loop = [use for part in (node.target, *node.body) for use in ast.walk(part)]
    for name in (name for name in stored(node.target) if name in loaded(node.iter)):
        yield _renamed(
            scope, [u for u in scope.names if u.id == name and u in in_loop], node.lineno
        )


def _renamed(scope: Scope, uses: list[ast.Name], line: int) -> Edit:
    splices = tuple(Splice(*scope.code.span(use), f"{use.id}_value") for use in uses)
    return Edit(1, line, Aspect.NAME, splices, account=f"rename {uses[0].id}")


def _keeping_the_result(scope: Scope, node: ast.Expr) -> Edits:
    """Return the value that a line drops, or store it in the variables that it came from."""
    names = [name for name in dict.fromkeys(loaded(node)) if name in scope.variables][:6]
    targets, rarity = [*names, *map(", ".join, permutations(names, 2))], 2.0
    if isinstance(getattr(node.value, "func", None), ast.Attribute):
        targets, rarity = names[:1], 4
    start = scope.code.span(node)[0]
    for place, prefix in enumerate([*(f"{target} = " for target in targets), "return "]):
        # `w + 1` and `b + 1` are the same slip, although each needs its own variable.
        pattern = "store it" if place == 0 else prefix
        splice, extra = Splice(start, start, prefix), 0.5 if "," in prefix else 0
        yield Edit(rarity + extra, node.lineno, Aspect.RESULT, (splice,), pattern)


def _returning_more(scope: Scope, node: ast.Return) -> Edits:
    returned = getattr(node.value, "elts", [node.value]) if node.value else []
    parts = [scope.code.text_of(part) for part in returned]
    for name in scope.available(node):
        # A method such as `sort` changes its list, and gives back None.
        if len(parts) == 1 and parts[0].startswith(f"{name}.") and parts[0].endswith(")"):
            edit = scope.edit(node, f"{parts[0]}; return {name}", Aspect.RETURN, 2)
            yield edit._replace(account=f"return {name} after the call")
        if name not in parts and len(parts) < 6:
            for place in range(len(parts) + 1):
                text = f"return {', '.join([*parts[:place], name, *parts[place:]])}"
                yield scope.edit(node, text, Aspect.RETURN, scope.rarity_with(name, 4.5))


def _other_headings(scope: Scope, node: ast.If | ast.While) -> Edits:
    start = scope.code.span(node)[0]
    old = re.split(r"\W", scope.code.text_of(node), maxsplit=1)[0]
    for new in _KEYWORDS[old]:
        aspect = Aspect.LOOP if "while" in (old, new) else Aspect.CONDITION
        yield Edit(4.5, node.lineno, aspect, (Splice(start, start + len(old), new),), new)
    # A loop may have no limit, and a parameter that is never read may be that limit.
    for name in scope.parameters:
        if old == "while" and not scope.reads[name]:
            splice = Splice(start, scope.code.span(node.test)[1], f"for _ in range({name})")
            yield Edit(2, node.lineno, Aspect.LOOP, (splice,))


def _first_values(scope: Scope, node: ast.FunctionDef) -> Edits:
    """Give a variable a first value: one that has none, or a global or a default in each call."""
    code = scope.code
    body = [each for each in node.body if not (is_docstring(each) or isinstance(each, ast.Global))]
    if not (body and _has_its_own_lines(scope, body[0])):
        return
    used = {*scope.reads, *scope.variables}
    shared = {name: made.value for name, made in scope.outside.values.items() if name in used}
    shared.update(zip(scope.parameters[::-1], node.args.defaults[::-1], strict=False))
    starts = [(n, code.text_of(value), value.lineno, Aspect.ORDER) for n, value in shared.items()]
    seen = set(scope.parameters)
    for use in scope.names:
        statement = scope.statement_of(use)
        is_set_for_sure = statement in body and isinstance(statement, ast.Assign | ast.For)
        if use.id in scope.undefined and use.id not in seen:
            starts.append((use.id, "[]", use.lineno, Aspect.NAME))
        elif use.id in scope.variables and use.id not in seen and not is_set_for_sure:
            starts.append((use.id, "0", use.lineno, Aspect.MISSING))
        seen.add(use.id)
    first = body[0].lineno
    for name, value, line, aspect in starts:
        splice = _insertion(code, first, f"{code.margin(first)}{name} = {value}\n")
        account = f"set {name} = {value} at the start of {node.name}"
        yield Edit(3, line, aspect, (splice,), account=account)


def _insertion(code: Code, line: int, text: str) -> Splice:
    """Put whole lines in above this one, which may be just past the end of the file."""
    place = code.offset(line)
    return Splice(place, place, text if code.text[place - 1] == "\n" else f"\n{text}")


def _dropped(scope: Scope, node: ast.stmt) -> Edits:
    rarity, pattern = 5 if hasattr(node, "body") else 3.5, ""
    if isinstance(node, ast.Raise) and "NotImplemented" in scope.code.text_of(node):
        if node is scope.block_of[node][-1]:
            return
        rarity = 0
    elif isinstance(node, ast.Assign):
        name = scope.code.text_of(node.targets[0])
        if name in scope.parameters and name not in loaded(node):
            rarity, pattern = 2, "an argument is overwritten"
    edit = scope.edit(node, "pass", Aspect.STATEMENT, rarity)
    yield edit._replace(pattern=pattern, account="drop this statement")


def _missing_below(scope: Scope, node: ast.stmt) -> Edits:
    """Add a short statement that may be missing at the end of a function, a loop or an `if`."""
    if isinstance(node, _LEAVING) or node is not scope.block_of[node][-1]:
        return
    parent, last = scope.parents[node], node.end_lineno or 0
    line, aspect, where = last, Aspect.MISSING, "below it"
    missing: list[tuple[float, str]] = []
    if parent is scope.root:
        aspect, missing = Aspect.ENDING, list(_endings(scope))
    elif isinstance(parent, ast.While):
        line, aspect, where = parent.lineno, Aspect.LOOP, "at the end of this loop"
        for name in (name for name in loaded(parent.test) if name in scope.variables):
            rarity = 5 if name in stored(parent) else 1.5
            missing += [(rarity, f"{name} += 1"), (rarity + 1, f"{name} -= 1")]
    elif isinstance(parent, ast.If) and scope.counters(node):
        missing = [(4.5, "break")]
    for rarity, text in missing:
        splice = _insertion(scope.code, last + 1, f"{scope.code.margin(node.lineno)}{text}\n")
        yield Edit(rarity, line, aspect, (splice,), account=f"add {text} {where}")


def _missing_start(scope: Scope, node: ast.stmt) -> Edits:
    """Set a total to 0 just above the loop in which it grows."""
    for statement in inside(node, ast.AugAssign):
        name = scope.code.text_of(statement.target)
        text = f"{scope.code.margin(node.lineno)}{name} = 0\n"
        splice = _insertion(scope.code, node.lineno, text)
        yield Edit(4, node.lineno, Aspect.MISSING, (splice,), account=f"add {name} = 0 above it")


def _endings(scope: Scope) -> Iterator[tuple[float, str]]:
    """Yield each `return` that may be missing at the end of a function, after its rarity."""
    for name in scope.variables:
        yield scope.rarity_with(name, 2), f"return {name}"
    for value in ["0", "False", "True", "[]", *(f"len({name})" for name in scope.parameters)]:
        yield 3, f"return {value}"
    for first, second in permutations(scope.variables[-6:], 2):
        yield 4, f"return {first}, {second}"
    for earlier in (node for node in scope.nodes if isinstance(node, ast.Return)):
        yield 2, scope.code.text_of(earlier)


def _indentations(scope: Scope, node: ast.stmt) -> Edits:
    code, block = scope.code, scope.block_of[node]
    place, first, block_end = block.index(node), first_line(node), block[-1].end_lineno
    # The statement, with those below it, may belong outside the blocks that they end.
    holders = [outer for outer in scope.around(node) if isinstance(outer, ast.stmt)][:-1]
    for depth, outer in enumerate(holders[:3]):
        if place and outer.end_lineno == block_end:
            rarity = depth + (2 if node is block[-1] else 2.5)
            yield _indented(code, first, block[-1], outer, rarity)
    # Alone or with the next few, it may belong inside a block that ends just above it.
    above = block[place - 1] if place else None
    for inner in scope.block_of:
        if above and inner is not above and inner.end_lineno == above.end_lineno:
            for more, last in enumerate(block[place : place + 4]):
                yield _indented(code, first, last, inner, 2.5 + more / 2)
    # The `else` of an `if` may belong to the loop around it.
    if isinstance(node, ast.If) and node.orelse and holders and isinstance(holders[0], _LOOPS):
        for line in range(node.body[-1].end_lineno or 0, node.orelse[0].lineno + 1):
            if code.lines[line - 1].lstrip().startswith("else"):
                yield _indented(code, line, node, holders[0], 2)


def _indented(code: Code, first: int, last: ast.stmt, like: ast.stmt, rarity: float) -> Edit:
    """Indent from the line `first` to the end of `last`, so that they line up with `like`."""
    last_line = last.end_lineno or 0
    start, end = code.offset(first), code.offset(last_line + 1)
    old, new = code.margin(first), code.margin(like.lineno)
    account = "indent it" if len(new) > len(old) else "unindent it"
    if last_line > first:
        account += f", down to {mention(last_line)}"
    splice = Splice(start, end, _with_margin(code.text[start:end], old, new))
    return Edit(rarity, first, Aspect.INDENTATION, (splice,), account=account)


def _with_margin(text: str, old: str, new: str) -> str:
    return re.sub(f"(?m)^{old}(?=.)", new, text)


def _moves(scope: Scope, node: ast.stmt) -> Edits:
    """Move a statement to just above or below another one."""
    code, first, last = scope.code, first_line(node), node.end_lineno or 0
    start, end, margin = code.offset(first), code.offset(last + 1), code.margin(first)
    gone = Splice(start, end, "" if len(scope.block_of[node]) > 1 else f"{margin}pass\n")
    for other in scope.block_of:
        if first <= other.lineno <= last or not _has_its_own_lines(scope, other):
            continue
        if (rarity := _rarity_of_move(scope, node, other)) is None:
            continue
        text = _with_margin(code.text[start:end].rstrip() + "\n", margin, code.margin(other.lineno))
        for line in (first_line(other), (other.end_lineno or 0) + 1):
            if not first <= line <= last + 1:
                where = f"above {mention(line)}" if line < first else f"below {mention(line - 1)}"
                splices = gone, _insertion(code, line, text)
                extra = abs(line - first) / 10
                yield Edit(rarity + extra, first, Aspect.ORDER, splices, account=f"move it {where}")


def _rarity_of_move(scope: Scope, node: ast.stmt, other: ast.stmt) -> float | None:
    """Say how rarely `node` belongs beside `other`. Returns None if their order cannot matter."""
    block, holder = scope.block_of[node], scope.parents[other]
    # What has to be worked out afresh in each pass is often left above the loop.
    is_loop_below = isinstance(holder, _LOOPS) and holder in block[block.index(node) :]
    if is_loop_below and other is scope.block_of[other][0] and isinstance(node, ast.Assign):
        return 2.5
    leaves = any(isinstance(part, _LEAVING) for part in ast.walk(node))
    if not leaves and scope.variables_in(node).isdisjoint(scope.variables_in(other)):
        return None
    if other in block:
        return 3 if abs(block.index(other) - block.index(node)) == 1 else 6
    return 4.5 if isinstance(other, _LOOPS) or isinstance(holder, _LOOPS) else 6
