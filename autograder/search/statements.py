"""Edits of whole statements: what they store, where they stand, and what is missing near them."""

import ast
import re
from collections.abc import Iterator
from itertools import permutations

from autograder.explain.outline import Loop, find_nodes, names_assigned, names_read
from autograder.model.code import mention
from autograder.search.edits import Aspect, Code, Edit, Edits, Scope, Splice
from autograder.search.expressions import other_operators
from autograder.source.statements import FUNCTIONS, first_line, is_constant

_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Raise)
_OTHER_KEYWORDS = {"if": ["elif", "while"], "elif": ["if"], "while": ["if"]}
_MOST_NAMES = 6


def statement_edits(scope: Scope, node: ast.stmt) -> Edits:
    """Yield the edits of this one statement, and not those of the nodes inside it."""
    match node:
        case ast.Assign():
            yield from _other_assignments(scope, node)
            yield from _unhide_function(scope, node)
        case ast.AugAssign():
            yield from _other_augmented_assignments(scope, node)
        case ast.Expr():
            yield from _keep_the_result(scope, node)
        case ast.Return():
            yield from _other_returns(scope, node)
        case ast.For():
            yield from _unhide_list(scope, node)
            yield from _moved_else(scope, node)
        case ast.If():
            yield from _other_headings(scope, node)
            yield from _moved_else(scope, node)
        case ast.While():
            yield from _other_headings(scope, node)
        case ast.FunctionDef():
            yield from _missing_at_the_start(scope, node)
    if _begins_its_line(scope, node):
        yield from _dropped(scope, node)
        yield from _missing_above(scope, node)
        yield from _missing_below(scope, node)
    if _can_be_moved(scope, node):
        yield from _indentations(scope, node)
        yield from _moves(scope, node)


def _begins_its_line(scope: Scope, node: ast.stmt) -> bool:
    """Whether this is an inner statement with lines of its own, unlike `x = 1` in `if a: x = 1`."""
    return node in scope.block_of and len(scope.code.indentation(node.lineno)) == node.col_offset


def _can_be_moved(scope: Scope, node: ast.stmt) -> bool:
    is_elif = isinstance(node, ast.If) and scope.code.text_of(node).startswith("elif")
    return _begins_its_line(scope, node) and not (is_elif or isinstance(node, FUNCTIONS))


def _other_assignments(scope: Scope, node: ast.Assign) -> Edits:
    """Change the `=`, change what is on its left, or use the value in another way."""
    code, target, aspect = scope.code, node.targets[-1], Aspect.ASSIGNMENT
    name, value = code.text_of(target), code.text_of(node.value)
    start, end = code.between(target, node.value)
    if code.text[end - 1 : end + 1] in ("=+", "=-"):
        # In `total =+ x`, Python reads the sign as a part of the value.
        yield from other_operators(scope, (start, end + 1), aspect, rarity=0.5)
    elif not isinstance(target, ast.Tuple):
        yield from other_operators(scope, (start, end), aspect, rarity=3)
    if isinstance(node.value, ast.Name | ast.Subscript):
        yield scope.edit(node, f"{value} = {name}", aspect, rarity=4.5)
    if isinstance(node.value, ast.Call):
        # The call may return None, as `sort` does, or a pair, as in `w, b = update(...)`.
        yield scope.edit(node, value, aspect, rarity=3)
        passed = [other for other in scope.variables_read(node) if other != name]
        for other in ["_", *passed, *scope.undefined]:
            yield scope.edit(target, f"{name}, {other}", aspect, rarity=3)
            yield scope.edit(target, f"{other}, {name}", aspect, rarity=3)
    if node in scope.block_of and node is scope.block_of[node][-1]:
        yield scope.edit(node, f"return {value}", Aspect.RESULT, rarity=5)
    if isinstance(target, ast.Name) and (counters := scope.loop_variables(node)):
        yield scope.edit(target, f"{name}[{counters[0]}]", Aspect.INDEX, rarity=5)


def _other_augmented_assignments(scope: Scope, node: ast.AugAssign) -> Edits:
    """Change the operator of `x += y`, or make it `x = x + y` or `x.append(y)`."""
    code, aspect = scope.code, Aspect.ASSIGNMENT
    start, end = code.between(node.target, node.value)
    yield from other_operators(scope, (start, end), aspect, rarity=2)
    name, operator = code.text_of(node.target), code.text[start:end].partition("=")[0].strip()
    written_out = f"{name} = {name} {operator} {scope.term(node.value)}"
    yield scope.edit(node, written_out, aspect, rarity=3.5, pattern="not in place")
    yield scope.edit(node, f"{name}.append({code.text_of(node.value)})", aspect, rarity=4)


def _unhide_function(scope: Scope, node: ast.Assign) -> Edits:
    """Rename a variable that hides a function, as in `sum = sum(x)`."""
    name = scope.code.text_of(node.targets[-1])
    uses = [use for use in scope.names if use.id == name]
    as_variable = [use for use in uses if not scope.is_called(use)]
    if len(as_variable) < len(uses):
        yield _renamed(scope, as_variable, node.lineno)


def _unhide_list(scope: Scope, node: ast.For) -> Edits:
    """Rename a loop's variable that hides what the loop goes over, as in `for t in t`."""
    for name in names_assigned(node.target):
        if name in names_read(node.iter):
            uses = [use for part in (node.target, *node.body) for use in find_nodes(part, ast.Name)]
            yield _renamed(scope, [use for use in uses if use.id == name], node.lineno)


def _renamed(scope: Scope, uses: list[ast.Name], line: int) -> Edit:
    splices = tuple(Splice(*scope.code.span(use), f"{use.id}_value") for use in uses)
    return Edit(1, line, Aspect.NAME, splices, description=f"rename {uses[0].id}")


def _keep_the_result(scope: Scope, node: ast.Expr) -> Edits:
    """Return the value that a line prints or drops, or store it in a variable that it came from."""
    start, _ = scope.code.span(node)
    if scope.code.text.startswith("print(", start):
        yield scope.edit((start, start + len("print")), "return ", Aspect.RESULT, rarity=1.5)
        return
    names = scope.variables_read(node)[:_MOST_NAMES]
    is_method_call = isinstance(getattr(node.value, "func", None), ast.Attribute)
    rarity = 4 if is_method_call else 2

    def with_prefix(prefix: str, rarity: float, pattern: str = "") -> Edit:
        return scope.edit((start, start), prefix, Aspect.RESULT, rarity=rarity, pattern=pattern)

    yield with_prefix("return ", rarity)
    if names:
        # The shared pattern lets one edit mend both `a + 1` and `b + 1`, each on its own line.
        yield with_prefix(f"{names[0]} = ", rarity, pattern="store it")
    if not is_method_call:
        for name in names[1:]:
            yield with_prefix(f"{name} = ", rarity)
        for first, second in permutations(names, 2):
            yield with_prefix(f"{first}, {second} = ", rarity=2.5)


def _other_returns(scope: Scope, node: ast.Return) -> Edits:
    """Return one variable more, return something else, or only leave the loop."""
    value, aspect = node.value, Aspect.RETURN
    parts = []
    if value:
        parts = [scope.code.text_of(part) for part in getattr(value, "elts", [value])]
    for name in scope.available(node):
        rarity = scope.rarity_with(name, 4.5)
        if name not in parts and len(parts) < _MOST_NAMES:
            for place in range(len(parts) + 1):
                more = ", ".join([*parts[:place], name, *parts[place:]])
                yield scope.edit(node, f"return {more}", aspect, rarity=rarity)
        if not isinstance(value, ast.Name | ast.Tuple):
            yield scope.edit(node, f"return {name}", aspect, rarity=rarity + 0.5)
        # A method such as `sort` changes its list, and gives back None.
        if isinstance(value, ast.Call) and parts[0].startswith(f"{name}."):
            edit = scope.edit(node, f"{parts[0]}; return {name}", aspect, rarity=2)
            yield edit._replace(description=f"return {name} after the call")
    if any(isinstance(outer, Loop) for outer in scope.ancestors(node)):
        yield scope.edit(node, "break", Aspect.STATEMENT, rarity=5)
    if not isinstance(value, ast.Tuple | ast.Constant):
        for constant in ("0", "True", "False", "[]"):
            yield scope.edit(node, f"return {constant}", aspect, rarity=6)


def _other_headings(scope: Scope, node: ast.If | ast.While) -> Edits:
    """Change an `if`, `elif` or `while` to another of them, or replace its condition."""
    start, _ = scope.code.span(node)
    old = re.split(r"\W", scope.code.text_of(node), maxsplit=1)[0]
    for new in _OTHER_KEYWORDS[old]:
        aspect = Aspect.LOOP if "while" in (old, new) else Aspect.CONDITION
        yield scope.edit((start, start + len(old)), new, aspect, rarity=4.5)
    if isinstance(node, ast.If):
        edit = scope.edit(node.test, "True", Aspect.CONDITION, rarity=4.5)
        yield edit._replace(description="drop the condition")
        return
    # A loop may have no limit, and a parameter that is never read may be that limit.
    _, end = scope.code.span(node.test)
    for name in scope.parameters:
        if not scope.reads[name]:
            yield scope.edit((start, end), f"for _ in range({name})", Aspect.LOOP, rarity=2)


def _dropped(scope: Scope, node: ast.stmt) -> Edits:
    """Put `pass` in a statement's place."""
    rarity = 5 if hasattr(node, "body") else 3.5
    pattern = ""
    if isinstance(node, ast.Raise) and "NotImplemented" in scope.code.text_of(node):
        # The stub's `raise` is a slip only if the student has written something below it.
        if node is scope.block_of[node][-1]:
            return
        rarity = 0
    elif isinstance(node, ast.Assign):
        name = scope.code.text_of(node.targets[0])
        if name in scope.parameters and name not in names_read(node):
            rarity, pattern = 2, "an argument is overwritten"
    edit = scope.edit(node, "pass", Aspect.STATEMENT, rarity=rarity)
    yield edit._replace(pattern=pattern, description="drop this statement")


def _missing_at_the_start(scope: Scope, node: ast.FunctionDef) -> Edits:
    """Add a first line that resets a global or a default, or sets an undefined name to `[]`."""
    code = scope.code
    body = [each for each in node.body if not (is_constant(each) or isinstance(each, ast.Global))]
    if not (body and _begins_its_line(scope, body[0])):
        return

    def starting_with(statement: str, line: int, aspect: Aspect, rarity: float) -> Edit:
        splice = _insertion(
            code, body[0].lineno, f"{code.indentation(body[0].lineno)}{statement}\n"
        )
        description = f"set {statement} at the start of {node.name}"
        return Edit(rarity, line, aspect, (splice,), description=description)

    used = {*scope.reads, *scope.variables}
    shared = {name: made.value for name, made in scope.globals.values.items() if name in used}
    # Defaults belong to the last parameters.
    shared.update(zip(reversed(scope.parameters), reversed(node.args.defaults), strict=False))
    for name, value in shared.items():
        yield starting_with(f"{name} = {code.text_of(value)}", value.lineno, Aspect.ORDER, rarity=3)
    for name in scope.undefined:
        first_use = min(use.lineno for use in scope.names if use.id == name)
        yield starting_with(f"{name} = []", first_use, Aspect.NAME, rarity=2)


def _missing_above(scope: Scope, node: ast.stmt) -> Edits:
    """Add `x = 0` above a statement that has `x += ...`, or above an `if` that alone sets `x`."""
    code, block = scope.code, scope.block_of[node]
    rarities: dict[str, float] = {}
    if node is not block[0] or isinstance(node, Loop):
        rarities = {code.text_of(each.target): 4 for each in find_nodes(node, ast.AugAssign)}
    if isinstance(node, ast.If) and scope.parents[node] is scope.root:
        assignments = [each for each in block if isinstance(each, ast.Assign)]
        always_set = {name for each in assignments for name in names_assigned(each)}
        rarities |= {name: 2.5 for name in names_assigned(node) if name not in always_set}
    for name, rarity in rarities.items():
        splice = _insertion(code, node.lineno, f"{code.indentation(node.lineno)}{name} = 0\n")
        description = f"add {name} = 0 above it"
        yield Edit(rarity, node.lineno, Aspect.MISSING, (splice,), description=description)


def _missing_below(scope: Scope, node: ast.stmt) -> Edits:
    """Add a short statement that may be missing at the end of a function, a loop or an `if`."""
    if isinstance(node, _JUMPS) or node is not scope.block_of[node][-1]:
        return
    parent, last_line = scope.parents[node], node.end_lineno or 0
    line, aspect, where = last_line, Aspect.MISSING, "below it"
    missing: list[tuple[float, str]] = []
    if parent is scope.root:
        aspect, missing = Aspect.ENDING, list(_missing_returns(scope))
    elif isinstance(parent, ast.While):
        line, aspect, where = parent.lineno, Aspect.LOOP, "at the end of this loop"
        for name in dict.fromkeys(scope.loop_variables(node) + scope.variables_read(parent.test)):
            rarity = 5 if name in names_assigned(parent) else 1.5
            missing += [(rarity, f"{name} += 1"), (rarity + 1, f"{name} -= 1")]
    elif isinstance(parent, ast.If) and scope.loop_variables(node):
        missing = [(4.5, "break")]
    for rarity, text in missing:
        splice = _insertion(
            scope.code, last_line + 1, f"{scope.code.indentation(node.lineno)}{text}\n"
        )
        yield Edit(rarity, line, aspect, (splice,), description=f"add {text} {where}")


def _missing_returns(scope: Scope) -> Iterator[tuple[float, str]]:
    """Yield the rarity and the text of each `return` that may be missing at a function's end."""
    for name in scope.variables:
        yield scope.rarity_with(name, 2), f"return {name}"
    for value in ["0", "False", "True", "[]", *(f"len({name})" for name in scope.parameters)]:
        yield 3, f"return {value}"
    newest_first = [name for name in reversed(scope.variables) if name not in scope.parameters]
    for first, second in permutations([*newest_first, *scope.parameters][:_MOST_NAMES], 2):
        yield 4, f"return {first}, {second}"
    for earlier in find_nodes(scope.root, ast.Return):
        yield 2, scope.code.text_of(earlier)


def _insertion(code: Code, line: int, text: str) -> Splice:
    """Put whole lines in above this one, which may be just past the end of the file."""
    place = code.offset(line)
    return Splice(place, place, text if code.text[place - 1] == "\n" else f"\n{text}")


def _indentations(scope: Scope, node: ast.stmt) -> Edits:
    """Move a statement out of its block, or into the block above it, by its indentation alone."""
    code, block, first = scope.code, scope.block_of[node], first_line(node)
    place = block.index(node)
    if place == 0:
        return
    # The statement, with the rest of its block, may belong after a loop or `if` that it ends.
    outer_statements = [outer for outer in scope.ancestors(node) if outer in scope.block_of]
    for depth, outer in enumerate(outer_statements[:3]):
        if outer.end_lineno == block[-1].end_lineno:
            rarity = depth + (2 if node is block[-1] else 2.5)
            yield _indented(code, first, block[-1], like=outer, rarity=rarity)
    # Alone or with the next few, it may belong inside a block that ends just above it.
    above = block[place - 1]
    for inner in scope.block_of:
        if inner is not above and inner.end_lineno == above.end_lineno:
            for more, last in enumerate(block[place : place + 4]):
                yield _indented(code, first, last, like=inner, rarity=2.5 + more / 2)


def _moved_else(scope: Scope, node: ast.If | ast.For) -> Edits:
    """Re-indent an `else`: from an `if` to the block around it, or from a loop to one inside it."""
    new_owner = scope.parents.get(node) if isinstance(node, ast.If) else node.body[-1]
    if node.orelse and isinstance(new_owner, Loop | ast.If):
        for line in range(node.body[-1].end_lineno or 0, node.orelse[0].lineno + 1):
            if scope.code.lines[line - 1].lstrip().startswith("else"):
                yield _indented(scope.code, line, node, like=new_owner, rarity=2)


def _indented(code: Code, first: int, last: ast.stmt, like: ast.stmt, rarity: float) -> Edit:
    """Indent from the line `first` to the end of `last`, so that they line up with `like`."""
    last_line = last.end_lineno or 0
    start, end = code.offset(first), code.offset(last_line + 1)
    old, new = code.indentation(first), code.indentation(like.lineno)
    description = "indent it" if len(new) > len(old) else "unindent it"
    if last_line > first:
        description += f", down to {mention(last_line)}"
    splice = Splice(start, end, _with_indent(code.text[start:end], old, new))
    return Edit(rarity, first, Aspect.INDENTATION, (splice,), description=description)


def _with_indent(text: str, old: str, new: str) -> str:
    """Replace the indent `old` by `new` on each line that is not empty."""
    return re.sub(f"(?m)^{old}(?=.)", new, text)


def _moves(scope: Scope, node: ast.stmt) -> Edits:
    """Move a statement to just above or below another one. A short move is tried sooner."""
    code, first, last = scope.code, first_line(node), node.end_lineno or 0
    start, end, indent = code.offset(first), code.offset(last + 1), code.indentation(first)
    removal = Splice(start, end, "" if len(scope.block_of[node]) > 1 else f"{indent}pass\n")
    # The place of a `return` or a `break` matters even if it shares no variable.
    jumps = any(isinstance(part, _JUMPS) for part in ast.walk(node))
    for other in scope.block_of:
        if first <= other.lineno <= last or not _begins_its_line(scope, other):
            continue
        if (rarity := _rarity_of_move(scope, node, other, jumps)) is None:
            continue
        text = _with_indent(
            code.text[start:end].rstrip() + "\n", indent, code.indentation(other.lineno)
        )
        for line in (first_line(other), (other.end_lineno or 0) + 1):
            if not first <= line <= last + 1:
                where = f"above {mention(line)}" if line < first else f"below {mention(line - 1)}"
                yield Edit(
                    rarity=rarity + abs(line - first) / 10,
                    line=first,
                    aspect=Aspect.ORDER,
                    splices=(removal, _insertion(code, line, text)),
                    description=f"move it {where}",
                )


def _rarity_of_move(scope: Scope, node: ast.stmt, other: ast.stmt, jumps: bool) -> float | None:
    """Say how rarely `node` belongs beside `other`. Returns None if their order cannot matter."""
    block, parent = scope.block_of[node], scope.parents[other]
    is_loop_below = isinstance(parent, Loop) and parent in block[block.index(node) :]
    if is_loop_below and other is scope.block_of[other][0]:
        # Beginners often put above a loop a line that has to run in every pass.
        return 2.5 if isinstance(node, ast.Assign) else 4.5
    if not jumps and scope.variables_in[node].isdisjoint(scope.variables_in[other]):
        return None
    if other in block:
        return 3 if abs(block.index(other) - block.index(node)) == 1 else 6
    return 4.5 if isinstance(other, Loop) or isinstance(parent, Loop) else 6
