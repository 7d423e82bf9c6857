"""Small changes to the reference's answers, to find out which ones no check notices.

We use no mutation-testing library, because those rewrite files and start pytest for each change.
We need each change as a string to send to a worker, and only between the solution marks.
"""

import ast
import copy
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from autograder.course.regions import regions

_OPERATORS: dict[type[ast.AST], tuple[type[ast.AST], ...]] = {
    ast.Add: (ast.Sub, ast.Mult),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Add, ast.Div),
    ast.Div: (ast.Mult, ast.FloorDiv),
    ast.FloorDiv: (ast.Div,),
    ast.Mod: (ast.FloorDiv,),
    ast.Pow: (ast.Mult,),
    ast.MatMult: (ast.Mult,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
    ast.BitAnd: (ast.BitOr,),
    ast.BitOr: (ast.BitAnd,),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq, ast.Lt, ast.Gt),
    ast.Lt: (ast.LtE, ast.Gt),
    ast.LtE: (ast.Lt, ast.GtE),
    ast.Gt: (ast.GtE, ast.Lt),
    ast.GtE: (ast.Gt, ast.LtE),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
}


@dataclass(frozen=True)
class Mutant:
    """The reference with one small change."""

    name: str
    """An example is `step: return z >= 0  ->  return z > 0`. variants.toml refers to it."""
    path: str
    line: int
    code: str


def mutants(files: Mapping[str, str]) -> list[Mutant]:
    """Return every mutant of the reference's `files`, in the order of their lines."""
    seen = Counter[str]()
    return [mutant for path, code in files.items() for mutant in _of_file(path, code, seen)]


def _of_file(path: str, source: str, seen: Counter[str]) -> list[Mutant]:
    """Make one file's mutants. `seen` counts their names, so that equal ones are numbered."""
    tree, marked = ast.parse(source), regions(source)
    found = []
    for top in tree.body:
        for statement in list(ast.walk(top)):
            if not isinstance(statement, ast.stmt):
                continue
            if not any(region.holds(statement) for region in marked):
                continue
            before = _first_line(statement)
            for changed in _changed_statements(statement):
                name = f"{getattr(top, 'name', 'top level')}: {before}  ->  {_first_line(changed)}"
                seen[name] += 1
                if seen[name] > 1:
                    name += f" ({seen[name]})"
                code = ast.unparse(_replace_node(tree, statement, changed))
                found.append(Mutant(name, path, statement.lineno, code))
    return sorted(found, key=lambda mutant: mutant.line)


def _changed_statements(statement: ast.stmt) -> Iterator[ast.AST]:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return  # A docstring does nothing, so no check could notice a change to it.
    yield ast.Pass()
    for node in _own_nodes(statement):
        for alternative in _alternatives(node):
            yield _replace_node(statement, node, alternative)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a statement's parts, without the statements inside it."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt):
            yield from _own_nodes(child)


def _alternatives(node: ast.AST) -> Iterator[ast.AST]:
    """Yield each small change to one node, such as `a - b` for `a + b`."""
    match node:
        case ast.BinOp() | ast.BoolOp() | ast.AugAssign():
            for operator in _OPERATORS.get(type(node.op), ()):
                yield _with(node, op=operator())
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                for operator in _OPERATORS.get(type(op), ()):
                    yield _with(node, ops=[*ops[:index], operator(), *ops[index + 1 :]])
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + change) for change in (1, -1))
        case ast.UnaryOp(operand=inner) | ast.Attribute(value=inner, attr="T"):
            yield inner
        case ast.Call(func=ast.Name(id="range"), args=[*first, last]):
            for op_kind in (ast.Add, ast.Sub):
                yield _with(node, args=[*first, ast.BinOp(last, op_kind(), ast.Constant(1))])
        case ast.Continue():
            yield ast.Break()


def _with(node: ast.AST, **fields: object) -> ast.AST:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _replace_node(root: ast.AST, old: ast.AST, new: ast.AST) -> ast.AST:
    """Return a copy of `root` that has `new` in place of `old`."""
    # The memo tells deepcopy that it has already copied `old`, and that `new` is the copy.
    return copy.deepcopy(root, memo={id(old): new})


def _first_line(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0]
