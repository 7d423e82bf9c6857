"""Edits of whole statements: what they store, where they stand, and what is missing below them."""

import ast
import re
from itertools import permutations

from autograder.model.code import mention
from autograder.search.edits import (
    LEAVING,
    LOOPS,
    Aspect,
    Code,
    Edit,
    Edits,
    Scope,
    Splice,
    is_docstring,
    loaded,
    stored,
)
from autograder.source.statements import FUNCTIONS, first_line

_SIGN = re.compile(r"=[+-](?!\s*\d+\s*[,\]])|[-+*/@%]{0,2}=")
_MEANT = {"=": "+= -=", "+=": "-= = *=", "-=": "+= =", "*=": "+= =", "/=": "*= //=", "=+": "+="}
_MEANT |= {"=-": "-= +="}


class StatementEdits:
    """Yields the edits of a statement. Those of an `ast.Assign` are in `_assign`, and so on."""

    def __init__(self, code: Code, scope: Scope) -> None:
        self._code = code
        self._scope = scope

    def of(self, node: ast.stmt) -> Edits:
        if method := getattr(self, f"_{type(node).__name__.lower()}", None):
            yield from method(node)
        if node in self._scope.block_of and self._code.begins_line(node):
            stub = isinstance(node, ast.Raise) and "NotImplemented" in self._code.of(node)
            if not (stub and node is self._scope.block_of[node][-1]):
                rarity = 5 if hasattr(node, "body") else 3.5
                if stub:
                    rarity = 0
                yield self._as(node, "pass", Aspect.STATEMENT, rarity, "drop this statement")
            yield from self._after(node)

    def _as(self, node: ast.stmt, text: str, aspect: Aspect, rarity: float, told: str = "") -> Edit:
        splice = Splice(*self._code.span(node), text)
        return Edit(rarity, node.lineno, aspect, (splice,), account=told)

    def _keyword(self, node: ast.stmt, old: str, new: str, aspect: Aspect, rarity: float) -> Edits:
        start = self._code.span(node)[0]
        if self._code.text.startswith(old, start):
            splice = Splice(start, start + len(old), new)
            yield Edit(rarity, node.lineno, aspect, (splice,), f"{old} to {new}")

    def _stores(self, target: ast.expr, value: ast.expr, rarity: float) -> Edits:
        code = self._code
        if found := _SIGN.search(code.text, code.span(target)[1], code.span(value)[0] + 1):
            if found[0] in ("=+", "=-"):
                rarity = 0.5
            for place, new in enumerate(_MEANT.get(found[0], "").split()):
                splice, pattern = Splice(*found.span(), new), f"{found[0]} to {new}"
                yield Edit(rarity + place, target.lineno, Aspect.ASSIGNMENT, (splice,), pattern)

    def _assign(self, node: ast.Assign) -> Edits:
        target, code, scope = node.targets[-1], self._code, self._scope
        name, value = code.of(target), code.of(node.value)
        if not isinstance(target, ast.Tuple):
            yield from self._stores(target, node.value, 3)
        if isinstance(node.value, ast.Name | ast.Subscript):
            yield self._as(node, f"{value} = {name}", Aspect.ASSIGNMENT, 4.5)
        if isinstance(node.value, ast.Call):
            yield self._as(node, value, Aspect.ASSIGNMENT, 3)
            passed = (v for v in scope.variables if v in loaded(node) and v != name)
            for other in ["_", *passed, *scope.undefined]:
                for pair in (f"{name}, {other}", f"{other}, {name}"):
                    splice = Splice(*code.span(target), pair)
                    yield Edit(3, node.lineno, Aspect.ASSIGNMENT, (splice,))
        if node is self._scope.block_of.get(node, [None])[-1]:
            yield self._as(node, f"return {value}", Aspect.RESULT, 5)
        if name in scope.parameters and name not in loaded(node):
            dropped = self._as(node, "pass", Aspect.STATEMENT, 2, "drop this statement")
            yield dropped._replace(pattern="argument overwritten")
        if isinstance(target, ast.Name):
            for counter in scope.counters(node)[:1]:
                splice = Splice(*code.span(target), f"{name}[{counter}]")
                yield Edit(5, node.lineno, Aspect.INDEX, (splice,))
            yield self._as(node, f"{name}.append({value})", Aspect.ASSIGNMENT, 5.5)
            yield from self._hiding_a_function(target)

    def _hiding_a_function(self, target: ast.Name) -> Edits:
        """Rename a variable that hides a function, as in `sum = sum(x)`."""
        uses = [use for use in self._scope.uses if use.id == target.id]
        values = [u for u in uses if getattr(self._scope.parents[u], "func", None) is not u]
        if len(values) < len(uses):
            yield self._rename(values, target.lineno)

    def _augassign(self, node: ast.AugAssign) -> Edits:
        yield from self._stores(node.target, node.value, 2)
        name, rest = self._code.of(node.target), self._code.of(node)
        sign, _, value = rest[len(name) :].partition("=")
        copied = f"{name} = {name} {sign.strip()} ({value.strip()})"
        yield self._as(node, copied, Aspect.ASSIGNMENT, 3.5)._replace(pattern="not in place")
        yield self._as(node, f"{name}.append({value.strip()})", Aspect.ASSIGNMENT, 4)

    def _expr(self, node: ast.Expr) -> Edits:
        value, text, scope = node.value, self._code.of(node), self._scope
        if isinstance(value, ast.Compare):
            start = self._code.text.find("==", *self._code.span(node))
            if start >= 0:
                splice = Splice(start, start + 2, "=")
                yield Edit(0.5, node.lineno, Aspect.ASSIGNMENT, (splice,), "== to =")
        if text.startswith("print("):
            yield from self._keyword(node, "print", "return ", Aspect.RESULT, 1.5)
            return
        lead = self._code.span(node)[0]
        names = [name for name in dict.fromkeys(loaded(node)) if name in scope.variables][:6]
        targets = [*names, *map(", ".join, permutations(names, 2))]
        is_method = isinstance(getattr(value, "func", None), ast.Attribute)
        for prefix in [
            "return ",
            *(f"{target} = " for target in targets[: 1 if is_method else 99]),
        ]:
            rarity = 4.0 if is_method else 2.0
            if "," in prefix:
                rarity += 0.5
            pattern = "kept" if names and prefix == f"{names[0]} = " else prefix
            yield Edit(rarity, node.lineno, Aspect.RESULT, (Splice(lead, lead, prefix),), pattern)
        if isinstance(value, ast.UnaryOp) and text[:2] in ("++", "--"):
            yield self._as(node, f"{text[2:]} {text[0]}= 1", Aspect.OPERATOR, 0.5)

    def _return(self, node: ast.Return) -> Edits:
        value = self._code.of(node.value) if node.value else ""
        returned = getattr(node.value, "elts", [node.value]) if node.value else []
        parts = [self._code.of(part) for part in returned]
        for name in self._scope.available(node):
            rarity = 4.5 + self._scope.unused_bonus(name)
            if name not in parts and len(parts) < 6:
                for place in range(len(parts) + 1):
                    longer = ", ".join([*parts[:place], name, *parts[place:]])
                    yield self._as(node, f"return {longer}", Aspect.RETURN, rarity)
            if not isinstance(node.value, ast.Name | ast.Tuple):
                yield self._as(node, f"return {name}", Aspect.RETURN, rarity + 0.5)
            if isinstance(node.value, ast.Call) and value.startswith(f"{name}."):
                both = f"{value}; return {name}"
                yield self._as(node, both, Aspect.RETURN, 2, f"return {name} after the call")
        if any(isinstance(outer, LOOPS) for outer in self._scope.around(node)):
            yield self._as(node, "break", Aspect.STATEMENT, 5)
        if not isinstance(node.value, ast.Tuple | ast.Constant):
            for constant in ("0", "True", "False", "[]"):
                yield self._as(node, f"return {constant}", Aspect.RETURN, 6)

    def _break(self, node: ast.Break) -> Edits:
        yield self._as(node, "continue", Aspect.STATEMENT, 2.5)

    def _continue(self, node: ast.Continue | ast.Pass) -> Edits:
        yield self._as(node, "break", Aspect.STATEMENT, 2.5)

    _pass = _continue

    def _for(self, node: ast.For) -> Edits:
        """Rename a loop variable that hides what the loop goes over, as in `for t in t`."""
        for name in (name for name in stored(node.target) if name in loaded(node.iter)):
            inside = (use for part in [node.target, *node.body] for use in ast.walk(part))
            uses = [use for use in inside if isinstance(use, ast.Name) and use.id == name]
            yield self._rename(uses, node.lineno)

    def _rename(self, uses: list[ast.Name], line: int) -> Edit:
        splices = tuple(Splice(*self._code.span(use), f"{use.id}_value") for use in uses)
        return Edit(1, line, Aspect.NAME, splices, account=f"rename {uses[0].id}")

    def _while(self, node: ast.While) -> Edits:
        yield from self._keyword(node, "while", "if", Aspect.LOOP, 4.5)
        # A loop with no limit, where a parameter that is never read may be that limit.
        heading = self._code.span(node)[0], self._code.span(node.test)[1]
        for name in self._scope.parameters:
            if not self._scope.reads[name]:
                counted = Splice(*heading, f"for _ in range({name})")
                yield Edit(2, node.lineno, Aspect.LOOP, (counted,))

    def _if(self, node: ast.If) -> Edits:
        yield from self._keyword(node, "if", "while", Aspect.LOOP, 5)
        yield from self._keyword(node, "if", "elif", Aspect.CONDITION, 4)
        yield from self._keyword(node, "elif", "if", Aspect.CONDITION, 4)
        always = Splice(*self._code.span(node.test), "True")
        yield Edit(4.5, node.lineno, Aspect.CONDITION, (always,), account="drop the condition")

    def _functiondef(self, node: ast.FunctionDef) -> Edits:
        """Give a variable a first value: a global or a default in each call, or an unset one."""
        body = [statement for statement in node.body if not is_docstring(statement)]
        values = self._scope.outside.values
        fresh = [
            (n, v.value)
            for n, v in values.items()
            if n in self._scope.reads or n in self._scope.variables
        ]
        fresh += zip(self._scope.parameters[::-1], node.args.defaults[::-1], strict=False)
        for name, value in fresh if body and self._code.begins_line(body[0]) else ():
            text = f"{name} = {self._code.of(value)}"
            start = next((s for s in body if not isinstance(s, ast.Global)), body[0])
            place, margin = self._code.offset(start.lineno), self._code.margin(start.lineno)
            splice = Splice(place, place, f"{margin}{text}\n")
            told = f"set {text} at the start of {node.name}"
            yield Edit(3, value.lineno, Aspect.ORDER, (splice,), account=told)
        always_set = {name for s in body if isinstance(s, ast.Assign) for name in stored(s)}
        for branch in (s for s in body if isinstance(s, ast.If) and self._code.begins_line(s)):
            place, margin = self._code.offset(branch.lineno), self._code.margin(branch.lineno)
            for name in (name for name in stored(branch) if name not in always_set):
                splice = Splice(place, place, f"{margin}{name} = 0\n")
                yield Edit(2.5, branch.lineno, Aspect.MISSING, (splice,))
        for name in self._scope.undefined if body else ():
            place, margin = self._code.offset(body[0].lineno), self._code.margin(body[0].lineno)
            line = min(use.lineno for use in self._scope.uses if use.id == name)
            yield Edit(2, line, Aspect.NAME, (Splice(place, place, f"{margin}{name} = []\n"),))

    def _after(self, node: ast.stmt) -> Edits:
        """Add a short statement that may be missing below this one."""
        scope, margin = self._scope, self._code.margin(node.lineno)
        block, parent = scope.block_of[node], scope.parents[node]
        missing: list[tuple[float, str]] = []
        if isinstance(node, LEAVING):
            return
        if node is block[-1] and parent is scope.root:
            names = [name for name in scope.variables if name not in scope.parameters]
            names = [*names[::-1], *scope.parameters]
            missing += [(2 + scope.unused_bonus(name) / 2, f"return {name}") for name in names]
            missing += [(2, self._code.of(n)) for n in scope.nodes if isinstance(n, ast.Return)]
            missing += [(3, f"return {value}") for value in ("0", "False", "True", "[]")]
            missing += [(3, f"return len({name})") for name in scope.parameters]
            missing += [(4, f"return {a}, {b}") for a, b in permutations(names[:6], 2)]
        elif node is block[-1] and isinstance(parent, ast.While):
            changed = {name for statement in block for name in stored(statement)}
            for name in scope.counters(node) + loaded(parent.test):
                if name in scope.variables:
                    rarity = 5 if name in changed else 1.5
                    missing += [(rarity, f"{name} += 1"), (rarity + 1, f"{name} -= 1")]
        elif node is block[-1] and isinstance(parent, ast.If) and scope.counters(node):
            missing.append((4.5, "break"))
        following = block[block.index(node) + 1 :]
        for later in following[:1]:
            counts = [n.target for n in ast.walk(later) if isinstance(n, ast.AugAssign)]
            for name in dict.fromkeys(map(self._code.of, counts)):
                missing.append((6 if name in stored(node) else 4, f"{name} = 0"))
        place = self._code.offset((node.end_lineno or 0) + 1)
        lead = "" if self._code.text[place - 1] == "\n" else "\n"
        for rarity, text in missing:
            splice = Splice(place, place, f"{lead}{margin}{text}\n")
            line, aspect, where = node.end_lineno or 0, Aspect.MISSING, "below it"
            if text.startswith("return"):
                aspect = Aspect.ENDING
            elif isinstance(parent, ast.While) and node is block[-1]:
                line, aspect, where = parent.lineno, Aspect.LOOP, "at the end of this loop"
            yield Edit(rarity, line, aspect, (splice,), account=f"add {text} {where}")


class Moves:
    """Yields the edits that put a statement in another block, or in another order."""

    def __init__(self, code: Code, scope: Scope) -> None:
        self._code = code
        self._scope = scope
        self._variables = {
            node: {*stored(node), *loaded(node)}.intersection(scope.variables)
            for node in scope.block_of
        }

    def of(self, node: ast.stmt) -> Edits:
        if isinstance(node, ast.If | ast.For):
            yield from self._else(node)
        if node in self._scope.block_of and self._code.begins_line(node):
            yield from self._moves(node)

    def _else(self, node: ast.If | ast.For) -> Edits:
        """Move an `else` from an `if` to the loop around it, or the other way round."""
        if not node.orelse or self._code.of(node.orelse[0]).startswith("elif"):
            return
        above = range(node.orelse[0].lineno, node.body[-1].end_lineno or 0, -1)
        line = next((n for n in above if self._code.lines[n - 1].lstrip().startswith("else")), 0)
        owner = self._scope.parents.get(node) if isinstance(node, ast.If) else node.body[-1]
        if line and isinstance(owner, (*LOOPS, ast.If)):
            margin = self._code.margin(owner.lineno)
            yield self._indented(line, node.orelse[-1].end_lineno or 0, margin, 2)

    def _indented(self, first: int, last: int, margin: str, rarity: float) -> Edit:
        start, end = self._code.offset(first), self._code.offset(last + 1)
        old = self._code.margin(first)
        text = re.sub(f"(?m)^{old}(?=.)", margin, self._code.text[start:end])
        way = "indent" if len(margin) > len(old) else "unindent"
        told = f"{way} it" if first == last else f"{way} it, down to {mention(last)}"
        return Edit(rarity, first, Aspect.INDENTATION, (Splice(start, end, text),), account=told)

    def _moves(self, node: ast.stmt) -> Edits:
        code, block, parent = self._code, self._scope.block_of[node], self._scope.parents[node]
        place, first, last = block.index(node), first_line(node), node.end_lineno or 0
        if code.of(node).startswith("elif") or isinstance(node, FUNCTIONS):
            return
        # Out of the blocks that it ends, with whatever follows it.
        for depth, outer in enumerate([parent, *self._scope.around(parent)][:-1][:3]):
            if place and isinstance(outer, ast.stmt) and outer.end_lineno == block[-1].end_lineno:
                rarity = depth + (2 if node is block[-1] else 2.5)
                yield self._indented(
                    first, outer.end_lineno or 0, code.margin(outer.lineno), rarity
                )
        # Into the blocks that end just above it, alone or with the next few.
        above = block[place - 1].end_lineno if place else 0
        for inner in self._scope.blocks:
            if inner is not block and inner[-1].end_lineno == above and inner[0].lineno < first:
                for more, end in enumerate(block[place : place + 4]):
                    margin = code.margin(inner[0].lineno)
                    yield self._indented(first, end.end_lineno or 0, margin, 2.5 + more / 2)
        yield from self._elsewhere(node, first, last)

    def _elsewhere(self, node: ast.stmt, first: int, last: int) -> Edits:
        """Move a statement above or below another that shares a variable with it."""
        code, block = self._code, self._scope.block_of[node]
        start, end = code.offset(first), code.offset(last + 1)
        own = code.text[start:end].rstrip("\n") + "\n"
        gone = Splice(start, end, "" if len(block) > 1 else f"{code.margin(first)}pass\n")
        names = self._variables[node]
        leaves = any(isinstance(part, LEAVING) for part in ast.walk(node))
        # What has to be set up or worked out afresh in each pass is often left above the loop.
        loops_below = [s for s in block if isinstance(s, LOOPS) and s.lineno > last]
        places: dict[tuple[int, str], float] = {}
        for other, others in self._scope.block_of.items():
            if (
                first <= other.lineno <= last
                or is_docstring(other)
                or not self._code.begins_line(other)
            ):
                continue
            starts_loop = other is others[0] and self._scope.parents[other] in loops_below
            if not (leaves or starts_loop or names & self._variables[other]):
                continue
            is_near = others is block and abs(block.index(other) - block.index(node)) == 1
            crosses = isinstance(other, LOOPS) or isinstance(self._scope.parents[other], LOOPS)
            if starts_loop and isinstance(node, ast.Assign):
                rarity = 2.5
            elif is_near:
                rarity = 3
            else:
                rarity = 4.5 if crosses and others is not block else 6
            for line in (first_line(other), (other.end_lineno or 0) + 1):
                if not first <= line <= last + 1:
                    spot = line, code.margin(other.lineno)
                    places[spot] = min(places.get(spot, 9), rarity + abs(line - first) / 10)
        for (line, margin), rarity in places.items():
            text = re.sub(f"(?m)^{code.margin(first)}(?=.)", margin, own)
            at = code.offset(line)
            splice = Splice(at, at, text if code.text[at - 1] == "\n" else f"\n{text}")
            told = (
                f"move it above {mention(line)}"
                if line < first
                else f"move it below {mention(line - 1)}"
            )
            yield Edit(rarity, first, Aspect.ORDER, (gone, splice), account=told)
