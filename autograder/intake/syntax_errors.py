"""Removes each statement that has a syntax error, so the rest can run. Lines keep their numbers.

The code is split into statements by its indentation, and each is compiled by itself. Nothing is
ever corrected. A broken function becomes one that raises its error when it is called, and any
other broken statement is left out.
"""

import ast
import importlib.util
import keyword
import re
import subprocess
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autograder.explain.syntax import syntax_advice
from autograder.intake.limits import SYNTAX_DEPTH
from autograder.model.errors import NeedsAttention
from autograder.model.text import clipped
from autograder.source.lines import Line, logical_lines
from autograder.source.newer_syntax import this_python
from autograder.source.notebook import join_at_lines
from autograder.source.statements import SUBMISSION, compile_program

_RETURN = re.compile(r"return\b")
_NEVER_IN_A_FUNCTION = re.compile(r"(?:import|from|if\s+__name__)\b")
# This also matches a misspelt `def`, so that the error is reported for the intended function.
_DEFINITION = re.compile(
    r"(?:async\s+)?(?i:de?f+|define|function|class)\s+(\w+)|(\w+)\s*=\s*lambda\b"
)
_HAS_BODY = re.compile(r"(?:if|for|while|try|with|async|match)\b|.*?:[ \t]*+(?:#|\Z)", re.DOTALL)
_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
# This captures the line of a Ruff error and, if the syntax is only too new, the Python it needs.
_RUFF_FINDING = re.compile(r"^-:(\d+):\d+: (?:.*added in Python (3\.\d+))?", re.MULTILINE)
_RUFF_SECONDS = 30


@dataclass(frozen=True)
class SyntaxFault:
    """A syntax error, and the code that was removed because of it."""

    line: int
    message: str
    span: range
    """The removed lines, counted from 0."""
    name: str = ""
    """The function, class or `Class.method` that has the error, if any."""


@dataclass(frozen=True)
class ValidCode:
    """Code that is now valid, its tree, and the errors that were taken out to make it so."""

    code: str
    tree: ast.Module
    faults: tuple[SyntaxFault, ...]


def isolate_errors(pieces: Sequence[str], first_lines: Sequence[int] = (1,)) -> ValidCode:
    """Remove the broken statements of each cell or file, and join the pieces at `first_lines`."""
    valid: list[str] = []
    faults: list[SyntaxFault] = []
    for piece, first_line in zip(pieces, first_lines, strict=True):
        tree = check_syntax(piece)
        if isinstance(tree, SyntaxError):
            isolator = _Isolator(piece, first_line - 1)
            isolator.keep_valid(logical_lines(piece))
            piece = "\n".join(isolator.valid_lines)
            faults += isolator.faults
        elif list(first_lines) == [1]:
            return ValidCode(piece, tree, ())  # A single valid file needs no second compilation.
        valid.append(piece)
    code = join_at_lines(valid, first_lines)
    tree = check_syntax(code)
    if isinstance(tree, SyntaxError):
        raise NeedsAttention(
            f"The syntax error on line {tree.lineno} cannot be set apart from the rest of the "
            f"code ({tree.msg}). Correct that line and grade it again."
        )
    return ValidCode(code, tree, tuple(faults))


def check_syntax(code: str, offset: int = 0) -> ast.Module | SyntaxError:
    """Return the tree of valid code, or else its error, with `offset` added to line numbers."""
    message, line = "the code is nested too deeply. Split it into smaller steps", 1
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
        if not _is_too_deep(tree):
            # Some errors show only after parsing, so we also run the loader's own compiler.
            compile_program(code, SUBMISSION)
            return tree
    except SyntaxError as error:
        message, line = _with_advice(error, code, offset), error.lineno or 1
    except ValueError as error:
        message = clipped(str(error), 200)
    except (RecursionError, MemoryError):
        pass
    return SyntaxError(message, (None, line + offset, None, None))


def _is_too_deep(tree: ast.Module) -> bool:
    """Apply a fixed limit on nesting, because Python's own limit varies with the caller's stack."""
    level: list[ast.AST] = [tree]
    for _ in range(SYNTAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _with_advice(error: SyntaxError, code: str, offset: int) -> str:
    """Return Python's message, with `offset` added to the lines it names, and our advice on it."""
    message = re.sub(r" \(detected at line \d+\)", "", clipped(error.msg, 200))
    message = re.sub(r"(?<=\bline )\d+", lambda number: str(int(number[0]) + offset), message)
    line = error.lineno or 1
    advice = syntax_advice(message, "".join(code.split("\n")[line - 1 : line]))
    sentence = message if message.endswith("?") else f"{message.rstrip('.')}."
    return f"{sentence} {advice}".rstrip(".")


@dataclass
class _Block:
    """One statement, with its decorators and its body."""

    head: Line
    decorators: list[Line] = field(default_factory=list)
    body: list[Line] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.name = _name_defined_by(self.head)
        self.is_class = bool(self.name) and self.head.text.lower().split()[0] == "class"
        self.takes_body = bool(self.name or _HAS_BODY.match(self.head.text))

    @property
    def lines(self) -> list[Line]:
        return [*self.decorators, self.head, *self.body]

    @property
    def span(self) -> range:
        return range(self.lines[0].first, self.lines[-1].stop)

    def continues_with(self, line: Line, indent: int) -> bool:
        """Whether the next line is part of this statement, where statements start at `indent`."""
        if line.text.startswith((")", "]", "}")) and not line.blanks_before:
            return True
        if line.indent <= indent:
            # Without further indent, only a clause such as `else:` continues the statement.
            return self.takes_body and not self.name and bool(_CLAUSE.match(line.text))
        if not self.takes_body:
            # Several lines that are all indented by mistake make one error.
            return self.head.indent > indent and not _starts_definition(line)
        is_outdented = not self.is_class and bool(self.body) and line.indent < self.body[0].indent
        if _starts_definition(line):
            return line.indent > self.head.indent and not is_outdented
        # A blank line and then a smaller indent ends a function.
        return not (self.name and is_outdented and line.blanks_before)

    def lost_its_indent(self, definition: "_Block", indent: int) -> bool:
        """Whether this broken statement is really the rest of the `definition` above it."""
        if definition.is_class and self.head.indent > indent:
            return True
        if any(map(_name_defined_by, self.lines)):
            return definition.is_class and not self.name
        return self.head.indent != indent or any(_RETURN.match(line.text) for line in self.lines)


def _name_defined_by(line: Line) -> str:
    match = _DEFINITION.match(line.text)
    name = (match[1] or match[2]) if match else ""
    is_allowed = name.isidentifier() and not keyword.iskeyword(name) and name != "__debug__"
    return name if is_allowed else ""


def _starts_definition(line: Line) -> bool:
    return line.text.startswith("@") or bool(_name_defined_by(line))


def _blocks(lines: Sequence[Line], indent: int) -> Iterator[_Block]:
    """Group lines into the statements at `indent`, by layout alone, since they may not parse."""
    block = None
    for line in lines:
        if (
            block
            and block.head.text.startswith("@")
            and not block.body
            and _starts_definition(line)
        ):
            block.decorators.append(block.head)
            block = _Block(line, block.decorators)
        elif block and block.continues_with(line, indent):
            block.body.append(line)
        else:
            if block:
                yield block
            block = _Block(line)
    if block:
        yield block


class _Isolator:
    """Copies the valid statements of one file or cell, and records a fault for each of the rest."""

    def __init__(self, text: str, offset: int) -> None:
        self._lines, self._offset = text.split("\n"), offset
        self.valid_lines = [""] * len(self._lines)
        self.faults: list[SyntaxFault] = []

    def keep_valid(self, lines: Sequence[Line], margin: str = "", class_name: str = "") -> None:
        """Copy the valid statements of the top level or, given a `margin`, of a class's body."""
        for block in self._statements(lines, margin):
            result = self._check_lines(block.span, margin)
            if isinstance(result, ast.Module):
                self._copy(block.span)
            elif not margin and (inner_margin := self._margin_of_methods(block)):
                # The error is inside a class, so remove only the broken methods.
                self._copy(range(block.span.start, block.head.stop))
                self.keep_valid(block.body, inner_margin, block.name)
            else:
                self._replace(block, result, margin, class_name)

    def _statements(self, lines: Sequence[Line], margin: str) -> list[_Block]:
        """Split lines into statements. Wrongly unindented lines join the function above them."""
        indent = len(margin.expandtabs())
        found: list[_Block] = []
        unfinished: _Block | None = None  # A definition that later lines may belong to.
        for block in _blocks(lines, indent):
            found.append(block)
            result = self._check_lines(block.span, margin)
            if block.head.blanks_before > 1 or _NEVER_IN_A_FUNCTION.match(block.head.text):
                unfinished = None
            is_broken = isinstance(result, SyntaxError)
            if is_broken and unfinished and block.lost_its_indent(unfinished, indent):
                # This block, and any between it and the definition, join the definition's body.
                taken = []
                while found[-1] is not unfinished:
                    taken.append(found.pop())
                unfinished.body += [line for later in reversed(taken) for line in later.lines]
            elif block.name:
                is_finished = isinstance(result, ast.Module) and _is_finished(result, margin)
                unfinished = None if is_finished else block
        return found

    def _check_lines(self, span: range, margin: str = "") -> ast.Module | SyntaxError:
        """Compile these lines by themselves. With a `margin`, they are put inside a class."""
        heading = ["class _:", f"{margin}pass"] if margin else []
        code = "\n".join([*heading, *self._lines[span.start : span.stop]])
        if span.stop < len(self._lines):
            code += "\n"
        result = check_syntax(code, span.start - len(heading))
        if margin and isinstance(result, ast.Module) and len(result.body) > 1:
            return SyntaxError("it is not indented, in the middle of a class")
        return result

    def _margin_of_methods(self, block: _Block) -> str:
        """Return the usual indent of a class's methods, or "" if there is no valid `class` line."""
        if not (block.is_class and block.body):
            return ""
        margins = Counter(
            line.margin for line in block.body if line.margin and _starts_definition(line)
        )
        margin = max(margins, key=margins.__getitem__, default=block.body[0].margin)
        emptied = "\n".join([*self._lines[block.span.start : block.head.stop], f"{margin}pass"])
        return margin if isinstance(check_syntax(emptied), ast.Module) else ""

    def _copy(self, span: range) -> None:
        self.valid_lines[span.start : span.stop] = self._lines[span.start : span.stop]

    def _replace(self, block: _Block, error: SyntaxError, margin: str, class_name: str) -> None:
        """Record the fault. A definition becomes a function that raises the error."""
        own_line = min(max(error.lineno or 0, block.span.start + 1), block.span.stop)
        line = own_line + self._offset
        span = range(block.span.start + self._offset, block.span.stop + self._offset)
        name = f"{class_name}.{block.name}" if class_name and block.name else block.name
        self.faults.append(SyntaxFault(line, error.msg, span, name))
        replacement = "pass" if class_name else ""
        if name:
            message = f"on line {own_line}, {error.msg}"
            raised = f"SyntaxError({message!r}, (None, {line}, None, None))"
            replacement = f"def {block.name}(*args, **kwargs): raise {raised}"
            for decorator in block.decorators:
                if decorator.text.rstrip() == "@property":
                    self.valid_lines[decorator.first] = f"{margin}@property"
        self.valid_lines[block.head.first] = margin + replacement


def _is_finished(tree: ast.Module, margin: str) -> bool:
    """Whether no further line could change what the definition in this tree does."""
    node = tree.body[-1] if tree.body else None
    if margin and isinstance(node, ast.ClassDef):  # `_check_lines` put a class around a method.
        node = node.body[-1]
    if isinstance(node, ast.FunctionDef):
        return _always_returns(node.body)
    return not isinstance(node, ast.ClassDef)


def _always_returns(body: Sequence[ast.stmt]) -> bool:
    for node in body:
        if isinstance(node, ast.Return):
            return True
        if isinstance(node, ast.If) and _always_returns(node.body) and _always_returns(node.orelse):
            return True
    return False


def hold_newer_syntax(name: str, text: str, faults: Sequence[SyntaxFault]) -> None:
    """Raise `NeedsAttention` if a newer Python would read one of the broken statements."""
    # Ruff is not installed for grading one's own work, which is written for this Python anyway.
    if not faults or importlib.util.find_spec("ruff") is None:
        return
    from ruff import find_ruff_bin

    # Ruff parses every version of Python. Selecting only E902 (I/O errors) turns its linting off.
    command = [find_ruff_bin(), "check", "--isolated", "--no-cache", "--select=E902", "-"]
    command += ["--output-format=concise", "--color=never"]
    command += [f"--target-version=py{this_python().replace('.', '')}"]
    source = text.encode(errors="replace")
    ruff = subprocess.run(command, input=source, capture_output=True, timeout=_RUFF_SECONDS)
    findings = _RUFF_FINDING.findall(ruff.stdout.decode(errors="replace"))
    for fault in faults:
        versions = [version for line, version in findings if int(line) - 1 in fault.span]
        if versions and all(versions):
            raise NeedsAttention(
                f"Line {fault.line} of {name} is written for Python {versions[0]}, and this is "
                f"Python {this_python()}. Grade with {versions[0]} or later and add --regrade, or "
                "rewrite that line in a copy of the file and grade the copy."
            )
