"""Makes *mutants*: copies of the reference with one small change, which some check should catch.

We use no mutation-testing library, because those rewrite files and start pytest for each change.
We need each mutant as a string to send to a worker, changed only between the solution marks.
"""

import ast
import copy
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from autograder.course.regions import regions
from autograder.source.statements import is_constant

# For each operator, the operators that mutants put in its place.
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
    """The name that variants.toml uses, such as `step: return z >= 0  ->  return z > 0`."""
    path: str
    line: int
    code: str


def mutants(files: Mapping[str, str]) -> list[Mutant]:
    """Return every mutant of the reference's `files`, in the order of their lines."""
    found = [mutant for path, code in files.items() for mutant in _mutants_of_file(path, code)]
    # Where two mutants have the same name, the second gets " (2)" after it.
    seen = Counter[str]()
    for index, mutant in enumerate(found):
        seen[mutant.name] += 1
        if seen[mutant.name] > 1:
            found[index] = replace(mutant, name=f"{mutant.name} ({seen[mutant.name]})")
    return sorted(found, key=lambda mutant: (list(files).index(mutant.path), mutant.line))


def _mutants_of_file(path: str, source: str) -> Iterator[Mutant]:
    tree, marked = ast.parse(source), regions(source)
    for top in tree.body:
        owner = getattr(top, "name", "top level")
        for node in ast.walk(top):
            if isinstance(node, ast.stmt) and any(region.holds(node) for region in marked):
                for changed in _changed_statements(node):
                    name = f"{owner}: {_first_line(node)}  ->  {_first_line(changed)}"
                    code = ast.unparse(_replace_node(tree, node, changed))
                    yield Mutant(name, path, node.lineno, code)


def _changed_statements(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yield replacements for a statement: `pass`, and then copies with one small change each."""
    if is_constant(statement):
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
                yield _copy_with(node, op=operator())
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                for operator in _OPERATORS.get(type(op), ()):
                    yield _copy_with(node, ops=[*ops[:index], operator(), *ops[index + 1 :]])
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + change) for change in (1, -1))
        case ast.UnaryOp(operand=inner) | ast.Attribute(value=inner, attr="T"):
            yield inner
        case ast.Call(func=ast.Name(id="range"), args=[*first, last]):
            for op_kind in (ast.Add, ast.Sub):
                yield _copy_with(node, args=[*first, ast.BinOp(last, op_kind(), ast.Constant(1))])
        case ast.Continue():
            yield ast.Break()


def _copy_with(node: ast.AST, **fields: object) -> ast.AST:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _replace_node(root: ast.AST, old: ast.AST, new: ast.AST) -> ast.AST:
    """Return a copy of `root` that has `new` in place of `old`."""
    # The memo tells deepcopy that it has already copied `old`, and that `new` is the copy.
    return copy.deepcopy(root, memo={id(old): new})


def _first_line(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0]
