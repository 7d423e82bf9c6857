"""Puts solution marks in an answer that has none, around the code that students must not get.

Students get the signatures and docstrings of what the tests use, and the imports and settings
that those signatures need. A signature with its docstring is called an outline here. If an answer
already has marks, students also get everything outside the marks.
"""

import ast
import copy
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise

from autograder.course.regions import comments_in, indent, last_line, regions, resembles_a_mark
from autograder.importing.project import Project, imported_modules, strings_in
from autograder.importing.trial_run import TrialRun
from autograder.source.notebook import syntax_error_in
from autograder.source.statements import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    Names,
    first_line,
    is_constant,
)

_CALLS_MAIN = re.compile(r"if __name__ == '__main__':\s+\w+\(\)")


def marked_answers(
    project: Project, paths: Collection[str], run: TrialRun
) -> tuple[dict[str, str], set[str]]:
    """Return each answer with solution marks, by path, and the answers' names that tests use.

    `paths` are all the Python files in use. An answer with nothing to write, such as an
    `__init__.py` of imports, is left out.
    """
    calls = [call for test in run.tests for call in test.calls]
    marked, all_tested = {}, set()
    for path in project.answers:
        source, tree = project.text(path), project.tree(path)
        has_marks = "BEGIN SOLUTION" in source or "END SOLUTION" in source
        if not has_marks and all(map(_needs_no_writing, tree.body)):
            continue
        users = [project.tree(other) for other in paths if other != path]
        defined = Names(tree).binds
        tested = {callee for caller, callee in calls if caller not in defined}
        members = set(run.called_from_outside)
        for user in users:
            tested.update(_names_taken(user, tree, project))
            members.update(node.attr for node in ast.walk(user) if isinstance(node, ast.Attribute))
        tested &= defined
        runners = [user for user in users if mentions_file(user, path)]
        if has_marks:
            source = _with_marks_moved_inside(source, tested, members)
        else:
            source = with_marks(source, tested, members, is_program=bool(runners))
        if any(imported_modules(user) & {"subprocess", "runpy"} for user in runners):
            source += "\n\n# The tests run this file as a program.\n"
        marked[path] = source
        all_tested |= tested
    return marked, all_tested


def mentions_file(tree: ast.Module, path: str) -> bool:
    """Whether code may run or read the file, as `open("deck.py")` and `"python deck.py 3"` do."""
    pattern = re.compile(rf"(python\S* .*|\S*/)?{re.escape(path.rpartition('/')[2])}( \S+)*")
    return any(map(pattern.fullmatch, strings_in(tree)))


def _needs_no_writing(node: ast.stmt) -> bool:
    """Whether a statement is an import, a docstring, or a setting such as `__all__`."""
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]).startswith("__")
    return is_constant(node) or isinstance(node, IMPORTS)


def _names_taken(user: ast.Module, answer: ast.Module, project: Project) -> Iterator[str]:
    """Yield the names that `user` may take from `answer`: by import, attribute or string."""
    modules = {word for path in project.answers for word in path.removesuffix(".py").split("/")}
    definitions = {node.name for node in answer.body if isinstance(node, DEFINITIONS)}
    # `self.mean` and `np.mean` are not the answer's `mean`, but any other `x.mean` may be.
    unrelated = {"self"}
    for node in ast.walk(user):
        if isinstance(node, ast.Import):
            libraries = [each for each in node.names if modules.isdisjoint(each.name.split("."))]
            unrelated.update(library.asname or library.name for library in libraries)
    for node in ast.walk(user):
        match node:
            case ast.ImportFrom(module, aliases) if not module or modules & {*module.split(".")}:
                yield from (alias.name for alias in aliases)
                if aliases[0].name == "*":
                    yield from Names(user).reads - Names(user).binds
            case ast.Attribute(ast.Name(holder), name) if holder not in unrelated:
                yield name
            case ast.Attribute(ast.Attribute(attr=holder), name) if holder in modules:
                yield name
            case ast.Constant(str(text)) if text in definitions or text.split(".")[0] in modules:
                # As in `getattr(deck, "shuffle")` and `patch("deck.SIZE")`.
                yield from set(text.split(".")) - (modules - definitions)


def with_marks(
    source: str, tested: Collection[str], members: Collection[str], is_program: bool = False
) -> str:
    """Put marks around all of `source` except the outlines of the `tested` names.

    Students also see a class's methods and constants that are in `members`. With `is_program`, they
    see the `if __name__ == "__main__": main()` too.
    """
    source = _ready_for_marks(source, tested)
    tree = ast.parse(source)
    secret = _secret_statements(tree, tested, members, is_program)
    lines, comments = source.split("\n"), comments_in(source)
    # Each line number maps to the lines that will stand in its place.
    rows = {number: [line] for number, line in enumerate(lines, 1)}
    hidden: set[int] = set()
    for block in _secret_blocks(secret, tree):
        first, last = first_line(block[0]), last_line(block[-1])
        margin = indent(lines[first - 1])
        # The comment lines just above a block are hidden with it.
        while lines[first - 2].strip() == comments.get(first - 1):
            first -= 1
        hidden.update(range(first, last + 1))
        rows[first].insert(0, f"{margin}### BEGIN SOLUTION")
        rows[last].append(f"{margin}### END SOLUTION")
    for number, comment in comments.items():
        # Drop each comment outside the marks, since it may be a commented-out line of the answer.
        if number not in hidden or resembles_a_mark(comment):
            line = lines[number - 1]
            code = line.removesuffix(comment).rstrip()
            place = rows[number].index(line)
            rows[number][place : place + 1] = [code] if code else []
    return "\n".join(line for row in rows.values() for line in row).strip("\n") + "\n"


def _with_marks_moved_inside(source: str, tested: Collection[str], members: Collection[str]) -> str:
    """Move marks that enclose a whole tested function inside it, so students get its outline."""
    tree, lines = ast.parse(source), source.split("\n")
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name in tested]
    wanted = [node for node in tree.body if getattr(node, "name", "") in tested]
    wanted += [part for node in classes for part in node.body if _is_interface(part, members)]
    for region in reversed(regions(source)):
        inside = [node for node in wanted if region.holds(node)]
        code = "\n".join(lines[region.begin : region.end - 1])
        # Indented methods cannot be parsed alone, so wrap them in a temporary class named `_`.
        opening = "class _:\n" if inside and inside[0].col_offset else ""
        is_pair = "BEGIN" in lines[region.begin - 1] and "END" in lines[region.end - 1]
        # Faulty marks are left as they are, to be reported.
        if inside and is_pair and not syntax_error_in(opening + code):
            marked = with_marks(opening + code, ["_"] if opening else tested, members)
            lines[region.begin - 1 : region.end] = [marked.removeprefix(opening).rstrip()]
    return "\n".join(lines)


def _ready_for_marks(source: str, tested: Collection[str]) -> str:
    """Reformat the code where needed, so that no line holds both shown and secret code.

    `def f(): return 1` becomes two lines. A secret decorator `@cached` becomes `f = cached(f)`.
    """
    tree, lines = ast.parse(source), source.split("\n")
    private = {node.name for node in tree.body if isinstance(node, DEFINITIONS)}.difference(tested)
    statements = list(tree.body)
    is_awkward = any(last_line(one) == other.lineno for one, other in pairwise(statements))
    for node in ast.walk(tree):
        if isinstance(node, DEFINITIONS):
            is_awkward |= any(p.col_offset > len(indent(lines[p.lineno - 1])) for p in node.body)
    for node in statements:
        if isinstance(node, DEFINITIONS) and node.name in tested:
            while any(private & Names(ast.Expr(each)).reads for each in node.decorator_list):
                call = f"{node.name} = {ast.unparse(node.decorator_list.pop(0))}({node.name})"
                tree.body.insert(tree.body.index(node) + 1, ast.parse(call).body[0])
                is_awkward = True
    return ast.unparse(tree) if is_awkward else source


def _secret_statements(
    tree: ast.Module, tested: Collection[str], members: Collection[str], is_program: bool
) -> set[ast.stmt]:
    """Choose the statements to hide, at the top level and inside the shown definitions."""
    functions = {node.name for node in tree.body if isinstance(node, FUNCTIONS)}
    secret: set[ast.stmt] = set()
    needed = set(tested)
    # Go from the bottom up, so that a name's uses are seen before the statement that defines it.
    for node in reversed(_below_docstring(tree)):
        names = Names(node)
        if isinstance(node, DEFINITIONS):
            is_shown = node.name in needed
        elif isinstance(node, IMPORTS):
            is_shown = bool(names.binds & {*needed, "*"}) or "__future__" in ast.unparse(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            # A signature may need a setting, such as a default value or a type's alias.
            is_work = (
                names.has_definition or names.reads & functions or names.binds.intersection(tested)
            )
            is_shown = bool(names.binds & needed) and not is_work
        else:
            is_shown = is_program and bool(_CALLS_MAIN.fullmatch(ast.unparse(node)))
        if is_shown:
            needed |= Names(_outline(node, members, secret)).reads
        else:
            secret.add(node)
    return secret


def _outline(node: ast.stmt, members: Collection[str], secret: set[ast.stmt]) -> ast.stmt:
    """Return what students see of a statement, and add the rest of it to `secret`."""
    if not isinstance(node, DEFINITIONS):
        return node
    outline = copy.copy(node)
    outline.body = []
    for part in _below_docstring(node):
        if isinstance(node, ast.ClassDef) and _is_interface(part, members):
            outline.body.append(_outline(part, members, secret))
        else:
            secret.add(part)
    return outline


def _is_interface(node: ast.stmt, members: Collection[str]) -> bool:
    """Whether a statement of a class is a field, a special method, or something that tests use."""
    if isinstance(node, DEFINITIONS):
        return node.name in members or node.name.endswith("__")
    if isinstance(node, ast.Assign):
        is_fixed = isinstance(node.value, ast.Constant) or "auto()" in ast.unparse(node.value)
        return is_fixed and not Names(node).binds.isdisjoint(members)
    return isinstance(node, ast.AnnAssign | ast.Pass) or ast.unparse(node) == "..."


def _below_docstring(node: ast.AST) -> list[ast.stmt]:
    if not isinstance(node, (ast.Module, *DEFINITIONS)):
        return []
    return node.body if ast.get_docstring(node) is None else node.body[1:]


def _secret_blocks(secret: Collection[ast.stmt], node: ast.AST) -> Iterator[Sequence[ast.stmt]]:
    """Yield each run of neighbouring statements in `node` that are all secret."""
    for is_secret, run in groupby(_below_docstring(node), key=lambda part: part in secret):
        if is_secret:
            yield list(run)
        else:
            for part in run:
                yield from _secret_blocks(secret, part)
