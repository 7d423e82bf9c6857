"""Puts solution marks around the lines of an answer that students must not get."""

import ast
import copy
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from autograder.authoring.stub import comments_in, indent, resembles_a_mark
from autograder.course.notebook import SourceNotebook, whole_code
from autograder.course.regions import last_line
from autograder.importing.local_imports import imported_modules
from autograder.importing.project import Project
from autograder.importing.trial_run import TrialRun
from autograder.model.errors import KitError
from autograder.source.notebook import syntax_error_in
from autograder.source.statements import DEFINITIONS, FUNCTIONS, Names, first_line

_DISABLED_CODE = re.compile(r"\s*#+\s*(?:return\b|def |class |(?:for|if|while) .*:$|[\w.]+ \S?= )")


def marked_answers(
    project: Project, others: Mapping[str, bytes], run: TrialRun
) -> tuple[dict[str, str], set[str]]:
    """Each answer with solution marks, by path, and the names in them that other files use.

    An answer that has marks keeps them. In any other, students get only what they need to start.
    `others` is the rest of the code in use. An answer with nothing to write is left out.
    """
    answers = [path for path in project.answers if path.endswith(".py")]
    trees = {path: project.tree(path) for path in answers}
    trees |= {path: ast.parse(code) for path, code in others.items()}
    calls = {call for test in run.tests for call in map(tuple, test.calls)}
    marked, all_tested = {}, set()
    for path in answers:
        source, tree = project.text(path), trees[path]
        if all(map(_is_plumbing, tree.body)) and not _marked_lines(source, path):
            continue
        outside = [each for place, each in trees.items() if place != path]
        nodes = [node for each in outside for node in ast.walk(each)]
        bound = {name for node in tree.body for name in Names(node).binds}
        wanted = {name for each in outside for name in _names_taken(each, tree, project)}
        wanted |= {callee for caller, callee in calls if caller not in bound}
        members = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        tested = wanted & bound
        secret: Collection[int] = _marked_lines(source, path)
        if not secret:
            source = _without_own_decorators(source, tested)
            is_program = any(names_the_file(each, path) for each in outside)
            secret = _all_but_the_frame(source, is_program) - _settings_shown(source, tested)
        marked[path] = with_marks(source, secret, tested, members.union(run.entered))
        if any(names_the_file(each, path) and _runs_programs(each) for each in outside):
            marked[path] += "\n\n# The tests run this file as a program.\n"
        all_tested |= tested
    return marked, all_tested


def modules_beside(project: Project, notebook: str) -> dict[str, str]:
    """The answers with solution marks, by their paths from the notebook that uses them."""
    folder = notebook[: notebook.rfind("/") + 1]
    code = {
        p: text
        for p, text in project.files.items()
        if p.endswith(".py") and p not in project.answers
    }
    # A damaged notebook is refused when it is imported.
    with suppress(ValueError):
        cells = SourceNotebook(project.files[notebook]).cells
        pieces = [whole_code(cell) for cell in cells if cell.is_code]
        code[notebook] = "\n".join(piece for piece in pieces if not syntax_error_in(piece)).encode()
    others = {path: text for path, text in code.items() if not syntax_error_in(text.decode())}
    # Nothing has been run, so any public method may be one that a library calls.
    sources = b"".join(project.files[path] for path in project.answers if path != notebook)
    methods = re.findall(r"def ([^\W_]\w*)", sources.decode())
    marked = marked_answers(project, others, TrialRun(entered=methods))[0]
    if outside := [path for path in marked if not path.startswith(folder)]:
        raise KitError(f"{outside[0]} is not in the folder of {notebook}. Move it there, or below.")
    return {path.removeprefix(folder): text for path, text in marked.items()}


def names_the_file(tree: ast.Module, path: str) -> bool:
    """Whether code may run or read the file, as `open("deck.py")` and `"python deck.py 3"` do."""
    pattern = re.compile(rf"(python\S* .*|\S*/)?{re.escape(path.rpartition('/')[2])}( \S+)*")
    texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return any(isinstance(text, str) and pattern.fullmatch(text) for text in texts)


def _runs_programs(tree: ast.Module) -> bool:
    return not {"subprocess", "runpy"}.isdisjoint(imported_modules(tree))


def _is_plumbing(node: ast.stmt) -> bool:
    """Whether a statement is an import, a docstring, or a setting such as `__all__`."""
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]).startswith("__")
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, ast.Import | ast.ImportFrom)


def _names_taken(tree: ast.Module, answer: ast.Module, project: Project) -> Iterator[str]:
    """The names that `tree` may take from `answer`: by import, as an attribute, or in a string."""
    own = {word for path in project.answers for word in path.removesuffix(".py").split("/")}
    definitions = {node.name for node in answer.body if isinstance(node, DEFINITIONS)}
    aliases = (
        alias for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names
    )
    libraries = {a.asname or a.name for a in aliases if own.isdisjoint(a.name.split("."))}
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module, names) if (
                not own.isdisjoint((module or "").split(".")) or not module
            ):
                yield from (alias.name for alias in names)
                if names[0].name == "*":
                    yield from _used_but_not_defined(tree)
            case ast.Attribute(ast.Name(holder), name) if holder not in (*libraries, "self"):
                yield name
            case ast.Attribute(ast.Attribute(attr=holder), name) if holder in own:
                yield name
            case ast.Constant(str(text)) if text in definitions:
                yield text
            case ast.Constant(str(text)) if text.partition(".")[0] in own:
                yield from text.split(".")[1:]


def _used_but_not_defined(tree: ast.Module) -> set[str]:
    names = [Names(node) for node in tree.body]
    defined = {name for each in names for name in each.binds}
    return {name for each in names for name in each.reads} - defined


def _all_but_the_frame(source: str, is_program: bool) -> set[int]:
    """The lines below the docstring. A program keeps its `if __name__ == "__main__": main()`."""
    tree = ast.parse(source)
    start = last_line(tree.body[0]) if ast.get_docstring(tree) is not None else 0
    lines = set(range(start + 1, source.count("\n") + 2))
    last = tree.body[-1]
    if is_program and re.fullmatch(r"if __name__ == '__main__':\s+\w+\(\)", ast.unparse(last)):
        lines -= set(range(last.lineno, last_line(last) + 1))
    return lines


def _settings_shown(source: str, tested: Collection[str]) -> set[int]:
    """The lines that set what a stub's signatures need, such as a default or a type's alias."""
    body = ast.parse(source).body
    functions = {node.name for node in body if isinstance(node, FUNCTIONS)}
    needed: set[str] = set()
    lines: set[int] = set()
    for node in reversed(body):
        names = Names(node)
        if isinstance(node, DEFINITIONS) and node.name in {*tested, *needed}:
            needed |= _read_by_signatures(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and names.binds & needed:
            is_work = names.defines or names.reads & functions or names.binds.intersection(tested)
            if not is_work:
                needed |= names.reads
                lines.update(range(node.lineno, last_line(node) + 1))
    return lines


def _read_by_signatures(node: ast.stmt) -> set[str]:
    """The names that Python needs in order to define a function or a class, with empty bodies."""
    outline = copy.deepcopy(node)
    for part in ast.walk(outline):
        if isinstance(part, FUNCTIONS):
            part.body = []
        elif isinstance(part, ast.ClassDef):
            part.body = [line for line in part.body if not isinstance(line, ast.Assign)]
    return Names(outline).reads


def _marked_lines(text: str, place: str) -> set[int]:
    """The lines, from 1, that the instructor has put between solution marks, and the marks."""
    inside: set[int] = set()
    opened = 0
    for number, line in enumerate(text.split("\n"), 1):
        if "BEGIN SOLUTION" in line and not opened:
            opened = number
        elif "END SOLUTION" in line and opened:
            inside.update(range(opened, number + 1))
            opened = 0
        elif "BEGIN SOLUTION" in line or "END SOLUTION" in line:
            remedy = "Put BEGIN SOLUTION and END SOLUTION in pairs, spelt just so."
            raise KitError(f"{place}, line {number}: this mark has no partner. {remedy}")
    if opened:
        raise KitError(f"{place}, line {opened}: BEGIN SOLUTION has no END SOLUTION. Add it.")
    return inside


def with_marks(
    source: str, secret: Collection[int], tested: Collection[str], members: Collection[str]
) -> str:
    """`source` with the `secret` lines between marks, but for what students need to start.

    They keep the signatures and docstrings of the `tested` names, those of the `members` of such
    classes, and whatever the lines that they keep refer to.
    """
    tree = ast.parse(source)
    shown = set(tested)
    while True:
        hider = _Hider(source, secret, members)
        spans = list(hider.spans(tree.body, 0, shown))
        hidden = {line for span in spans for line in range(span.first, span.last + 1)}
        used = {name for node in tree.body for name in _read_outside(node, hidden)}
        if used <= shown:
            return hider.text(spans)
        shown |= used


def _without_own_decorators(source: str, tested: Collection[str]) -> str:
    """Apply the answer's own decorators below the definition, where marks can go around them."""
    body, lines = ast.parse(source).body, source.split("\n")
    own = {node.name for node in body if isinstance(node, DEFINITIONS)}.difference(tested)
    for node in reversed(body):
        if isinstance(node, DEFINITIONS) and node.name in tested:
            private = [d for d in node.decorator_list if own & Names(ast.Expr(d)).reads]
            if not private:
                continue
            moved = [d for d in node.decorator_list if d.lineno <= private[-1].lineno]
            calls = [f"{node.name} = {ast.unparse(d)}({node.name})" for d in reversed(moved)]
            lines[last_line(node) : last_line(node)] = calls
            del lines[first_line(node) - 1 : moved[-1].end_lineno]
    return "\n".join(lines)


def _read_outside(statement: ast.stmt, hidden: Collection[int]) -> set[str]:
    """The global names that a statement uses on lines which students get."""
    mentioned = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in mentioned if node.lineno not in hidden} & Names(statement).reads


@dataclass(frozen=True)
class _Span:
    """Whole statements of one block, with the comments that belong to them."""

    first: int
    last: int
    margin: str
    column: int = 0
    """The byte at which it starts, if it shares the line of a `def`."""


class _Hider:
    """Finds the whole statements that cover the secret lines."""

    def __init__(self, source: str, secret: Collection[int], members: Collection[str]) -> None:
        self._source, self._lines = source, ["", *source.split("\n")]
        self._secret, self._members = set(secret), members

    def spans(self, block: Sequence[ast.stmt], above: int, shown: Collection[str]) -> list[_Span]:
        """What to hide of a block that starts below the line `above`."""
        found: list[_Span] = []
        follows_hidden = False
        for node in block:
            inner = self._inner_spans(node, shown, top=not node.col_offset)
            if inner is not None:
                found += inner
            elif follows_hidden:
                found[-1] = replace(found[-1], last=self._span(node, above).last)
            else:
                found.append(self._span(node, above))
            follows_hidden = inner is None
            above = max(last_line(node), found[-1].last if found else 0)
        return found

    def _inner_spans(self, node: ast.stmt, shown: Collection[str], top: bool) -> list[_Span] | None:
        """What to hide inside a statement, or None if all of it is to be hidden."""
        lines = range(first_line(node), last_line(node) + 1)
        code = {n for n in self._secret.intersection(lines) if not self._has_no_code(n)}
        if not code:
            return []
        whole = node.lineno in code
        if isinstance(node, DEFINITIONS):
            return self._in_definition(node, whole) if not whole or node.name in shown else None
        if isinstance(node, ast.Import | ast.ImportFrom):
            needed = Names(node).binds & {*shown, "*"} or "__future__" in ast.unparse(node)
            return [] if needed and top else None
        if whole:
            return None
        found = [
            span
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ()))
            for field in ("body", "orelse", "finalbody")
            for span in self.spans(getattr(part, field, ()), node.lineno, ())
        ]
        covered = {line for span in found for line in range(span.first, span.last + 1)}
        # Marks cannot stand around an `elif` or `else` line without its `if`.
        cuts = any(
            self._lines[line].startswith(f"{indent(self._lines[node.lineno])}el") for line in code
        )
        return found if code <= covered and not cuts else None

    def _in_definition(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, whole: bool
    ) -> list[_Span]:
        """What to hide below the first line. `whole` says that all of the definition is secret."""
        documented = ast.get_docstring(node) is not None and (
            whole or node.body[0].lineno not in self._secret
        )
        body, above = node.body, node.lineno
        if documented:
            body, above = node.body[1:], last_line(node.body[0])
        if not isinstance(node, ast.ClassDef):
            if whole and body:
                return [replace(self._span(body[0], above), last=self._span(body[-1], above).last)]
            return self.spans(body, above, ())
        wanted = {"__init__", *self._members}
        methods = [part.name for part in body if isinstance(part, DEFINITIONS)]
        wanted.update(name for name in methods if name.endswith("__"))
        kept = [part for part in body if whole and _is_interface(part, wanted)]
        self._secret -= {n for part in kept for n in range(part.lineno, last_line(part) + 1)}
        return self.spans(body, above, wanted)

    def _span(self, node: ast.stmt, above: int) -> _Span:
        """A statement's lines, with the secret comments above it and at the end of its block."""
        first, last = first_line(node), last_line(node)
        margin = indent(self._lines[first])
        if node.col_offset > len(margin):
            return _Span(first, last, f"{margin}    ", node.col_offset)
        while first - 1 > above and self._is_secret_comment(first - 1, ""):
            first -= 1
        while not self._lines[first].strip():
            first += 1
        while margin and self._is_secret_comment(last + 1, margin):
            last += 1
        while not self._lines[last].strip():
            last -= 1
        return _Span(first, last, margin)

    def _has_no_code(self, number: int) -> bool:
        return self._lines[number].strip()[:1] in ("", "#")

    def _is_secret_comment(self, number: int, margin: str) -> bool:
        if (
            number not in self._secret
            or number >= len(self._lines)
            or not self._has_no_code(number)
        ):
            return False
        return self._lines[number].startswith(margin) or not self._lines[number].strip()

    def text(self, spans: Sequence[_Span]) -> str:
        """The source with marks around `spans`, less the comments that would give code away."""
        rows = [[line] for line in self._lines]
        hidden = {line for span in spans for line in range(span.first, span.last + 1)}
        for number, comment in comments_in(self._source).items():
            column = len(self._lines[number]) - len(comment)
            code = self._lines[number][:column].rstrip()
            is_loose = number in self._secret and number not in hidden and not code
            gives_away = is_loose and (column or _DISABLED_CODE.match(comment))
            if gives_away or resembles_a_mark(comment):
                rows[number] = [code] if code else []
        for span in spans:
            opening = f"{span.margin}### BEGIN SOLUTION"
            if span.column:
                line = rows[span.first][0].encode()
                head, rest = line[: span.column].decode(), line[span.column :].decode()
                rows[span.first] = [head.rstrip(), opening, span.margin + rest]
            else:
                rows[span.first].insert(0, opening)
            rows[span.last].append(f"{span.margin}### END SOLUTION")
        return "\n".join(line for row in rows[1:] for line in row).strip("\n") + "\n"


def _is_interface(node: ast.stmt, members: Collection[str]) -> bool:
    """Whether a statement of a class is a field, a constant that tests name, or a `pass`."""
    if isinstance(node, ast.Assign):
        is_constant = isinstance(node.value, ast.Constant) or "auto()" in ast.unparse(node.value)
        return is_constant and not Names(node).binds.isdisjoint(members)
    return isinstance(node, ast.AnnAssign | ast.Pass) or ast.unparse(node) == "..."
