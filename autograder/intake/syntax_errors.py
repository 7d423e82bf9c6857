"""Makes code valid line for line, so that a syntax error costs only the statement it is in.

Nothing is ever corrected. A broken function becomes one that raises its error when called, and
any other broken statement is left out.
"""

import ast
import importlib.util
import keyword
import re
import subprocess
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from autograder.explain.syntax import syntax_advice
from autograder.intake.limits import SYNTAX_DEPTH
from autograder.model.errors import NeedsAttention
from autograder.model.text import clipped
from autograder.runner.versions import this_python
from autograder.source.lines import Line, logical_lines, margin_of
from autograder.source.notebook import laid_out
from autograder.source.statements import SUBMISSION, compile_program

_RETURN = re.compile(r"return\b")
_NEVER_IN_A_FUNCTION = re.compile(r"(?:import|from|if\s+__name__)\b")
# Forgiving of a misspelt keyword, so that the error lands on the function that was meant.
_DEFINITION = re.compile(
    r"(?:async\s+)?(?i:de?f+|define|function|class)\s+(\w+)|(\w+)\s*=\s*lambda\b"
)
_OPENS = re.compile(r"(?:if|for|while|try|with|async|match)\b|.*?:[ \t]*+(?:#|\Z)", re.DOTALL)
_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
_RUFF_FINDING = re.compile(r"^-:(\d+):\d+: (?:.*added in Python (3\.\d+))?", re.MULTILINE)
_RUFF_SECONDS = 30
_STRAY = "it holds only an invisible character. Delete the line"


@dataclass(frozen=True)
class SyntaxFault:
    """A syntax error, and how much of the code it costs."""

    line: int
    message: str
    span: range
    """The lines that it costs, counted from 0."""
    name: str = ""
    """The function, class or `Class.method` that it costs, if any."""


@dataclass(frozen=True)
class ValidCode:
    """Code that is now valid, its tree, and the errors that were set apart to make it so."""

    code: str
    tree: ast.Module
    faults: tuple[SyntaxFault, ...]


def isolate_errors(pieces: Sequence[str], first_lines: Sequence[int] = (1,)) -> ValidCode:
    """Join cells or files, each starting on its own line. No error reaches the next of them."""
    valid: list[str] = []
    faults: list[SyntaxFault] = []
    for piece, first_line in zip(pieces, first_lines, strict=True):
        tree = check_syntax(piece)
        if isinstance(tree, SyntaxError):
            isolator = _Isolator(piece, first_line - 1)
            piece = isolator.code()
            faults += isolator.faults
        elif list(first_lines) == [1]:
            return ValidCode(piece, tree, ())
        valid.append(piece)
    code = laid_out(valid, first_lines)
    if isinstance(tree := check_syntax(code), SyntaxError):
        raise NeedsAttention(
            f"Its syntax error on line {tree.lineno} cannot be set apart from the rest "
            f"({tree.msg}). Correct that line and grade it again."
        )
    return ValidCode(code, tree, tuple(sorted(faults, key=lambda fault: fault.line)))


def check_syntax(code: str, offset: int = 0) -> ast.Module | SyntaxError:
    """Return the tree of valid code, or else its error, with `offset` added to line numbers."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(code)
        if not _too_deep(tree):
            # The loader's own compiler, since some errors only show after parsing.
            compile_program(code, SUBMISSION)
            return tree
    except SyntaxError as error:
        return _fault(_reword(error, code, offset), (error.lineno or 1) + offset)
    except ValueError as error:
        return _fault(clipped(str(error), 200), 1 + offset)
    except (RecursionError, MemoryError):
        pass
    return _fault("the code is nested too deeply. Split it into smaller steps", 1 + offset)


def _fault(message: str, line: int) -> SyntaxError:
    return SyntaxError(message, (None, line, None, None))


def _too_deep(tree: ast.Module) -> bool:
    """The limit is fixed, because Python's own depends on how deep the caller's stack is."""
    level: list[ast.AST] = [tree]
    for _ in range(SYNTAX_DEPTH):
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            return False
    return True


def _reword(error: SyntaxError, code: str, offset: int) -> str:
    message = re.sub(r" \(detected at line \d+\)", "", clipped(error.msg, 200))
    message = re.sub(r"(?<=\bline )\d+", lambda number: str(int(number[0]) + offset), message)
    line = error.lineno or 1
    advice = syntax_advice(message, "".join(code.split("\n")[line - 1 : line]))
    sentence = message if message.endswith("?") else f"{message.rstrip('.')}."
    return f"{sentence} {advice}".rstrip(".")


@dataclass
class Block:
    """One statement, with its decorators and its body."""

    head: Line
    decorators: list[Line] = field(default_factory=list)
    body: list[Line] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.name = defined_by(self.head)
        self.opens = bool(self.name or _OPENS.match(self.head.text))

    @property
    def lines(self) -> list[Line]:
        return [*self.decorators, self.head, *self.body]

    @property
    def span(self) -> range:
        return range((self.decorators or [self.head])[0].first, (self.body or [self.head])[-1].stop)

    @property
    def is_class(self) -> bool:
        return bool(self.name) and self.head.text.lower().split(maxsplit=1)[0] == "class"


def defined_by(line: Line) -> str:
    """The function or class that this line sets out to define, if any."""
    match = _DEFINITION.match(line.text)
    name = (match[1] or match[2]) if match else ""
    return name if name.isidentifier() and not keyword.iskeyword(name) else ""


def blocks(lines: Sequence[Line], indent: int) -> list[Block]:
    """Group lines into the statements at `indent`, by layout alone, since they may not parse."""
    found: list[Block] = []
    for line in lines:
        if found and _is_decorator(found[-1].head) and not found[-1].body and _is_heading(line):
            last = found.pop()
            last.decorators.append(last.head)
            found.append(Block(line, last.decorators))
        elif found and _continues(found[-1], line, indent):
            found[-1].body.append(line)
        else:
            found.append(Block(line))
    return found


def _is_decorator(line: Line) -> bool:
    return line.text.startswith("@")


def _is_heading(line: Line) -> bool:
    return _is_decorator(line) or bool(defined_by(line))


def _continues(block: Block, line: Line, indent: int) -> bool:
    if line.text.startswith((")", "]", "}")) and not line.blanks_before:
        return True
    if line.indent <= indent:
        return block.opens and not block.name and bool(_CLAUSE.match(line.text))
    if not block.opens:
        return block.head.indent > indent and not _is_heading(line)
    left_of_body = not block.is_class and bool(block.body) and line.indent < block.body[0].indent
    if _is_heading(line):
        return line.indent > block.head.indent and not left_of_body
    return not (block.name and left_of_body and line.blanks_before)


class _Isolator:
    """Sets apart the broken statements of one file or cell."""

    def __init__(self, text: str, offset: int) -> None:
        self.faults: list[SyntaxFault] = []
        self._offset = offset
        self._lines = text.split("\n")
        self._logical = logical_lines(text)

    def code(self) -> str:
        self._isolate(self._logical, range(len(self._lines)), owner="")
        return "\n".join(self._lines)

    def _isolate(self, lines: Sequence[Line], span: range, owner: str) -> None:
        """Set apart the broken statements of the top level, or of the class `owner`."""
        margin = _margin_of_members(lines) if owner else ""
        done = span.start
        for block, error in self._judge(lines, margin):
            self._clear_between(range(done, block.span.start))
            done = block.span.stop
            if error and not (block.is_class and not owner and self._isolate_methods(block)):
                self._replace(block, error, margin, owner)
        self._clear_between(range(done, span.stop))

    def _judge(self, lines: Sequence[Line], margin: str) -> list[tuple[Block, SyntaxError | None]]:
        """Pair each statement with its error. Lines that slipped out of a function rejoin it."""
        indent = len(margin.expandtabs())
        found: list[tuple[Block, SyntaxError | None]] = []
        unfinished: int | None = None
        grown: set[int] = set()
        for block in blocks(lines, indent):
            result = self._check_syntax(block.span, margin)
            error = result if isinstance(result, SyntaxError) else None
            found.append((block, error))
            if block.head.blanks_before > 1 or _NEVER_IN_A_FUNCTION.match(block.head.text):
                unfinished = None
            if (
                unfinished is not None
                and error
                and _has_slipped(block, found[unfinished][0], indent)
            ):
                for later, _ in found[unfinished + 1 :]:
                    found[unfinished][0].body += later.lines
                del found[unfinished + 1 :]
                grown.add(unfinished)
            elif block.name:
                whole = isinstance(result, ast.Module) and _is_complete(result, bool(margin))
                unfinished = None if whole else len(found) - 1
        for place in grown:
            block = found[place][0]
            result = self._check_syntax(block.span, margin)
            found[place] = block, result if isinstance(result, SyntaxError) else None
        return found

    def _check_syntax(self, span: range, margin: str = "") -> ast.Module | SyntaxError:
        around = ["class _:", f"{margin}pass"] if margin else []
        code = "\n".join([*around, *self._lines[span.start : span.stop]])
        if span.stop < len(self._lines):
            code += "\n"
        result = check_syntax(code, span.start - len(around))
        if around and isinstance(result, ast.Module) and len(result.body) > 1:
            return SyntaxError("it is not indented, in the middle of a class", (None, 0, 0, None))
        return result

    def _isolate_methods(self, block: Block) -> bool:
        """Try to lose only the broken methods. Changes nothing if the class itself is broken."""
        span, known = block.span, len(self.faults)
        before = self._lines[span.start : span.stop]
        if block.body and _margin_of_members(block.body):
            self._isolate(block.body, range(block.head.stop, span.stop), block.name)
            if isinstance(self._check_syntax(span), ast.Module):
                return True
        self._lines[span.start : span.stop] = before
        del self.faults[known:]
        return False

    def _replace(self, block: Block, error: SyntaxError, margin: str, owner: str) -> None:
        span = range(block.span.start + self._offset, block.span.stop + self._offset)
        line = min(max((error.lineno or 0) + self._offset, span.start + 1), span.stop)
        name = block.name if block.name != "__debug__" else ""
        self.faults.append(
            SyntaxFault(line, error.msg, span, f"{owner}.{name}" if owner and name else name)
        )
        for number in block.span:
            self._lines[number] = ""
        stand_in = "pass" if owner else ""
        if name:
            said = f"on line {line - self._offset}, {error.msg}"
            raised = f"SyntaxError({said!r}, (None, {line}, None, None))"
            stand_in = f"def {name}(*args, **kwargs): raise {raised}"
            for decorator in block.decorators:
                if decorator.text.rstrip() == "@property":
                    self._lines[decorator.first] = f"{margin}@property"
        self._lines[block.head.first] = margin + stand_in

    def _clear_between(self, span: range) -> None:
        """Between statements there are only blank lines and comments, or what looks like them."""
        for number in span:
            if margin_of(self._lines[number]).strip(" \t\f"):
                self._lines[number] = ""
                place = number + self._offset
                self.faults.append(SyntaxFault(place + 1, _STRAY, range(place, place + 1)))


def _margin_of_members(lines: Sequence[Line]) -> str:
    """The margin of most methods, since the first may be the one that is out of line."""
    margins = Counter(line.margin for line in lines if line.margin and defined_by(line))
    return max(margins, key=margins.__getitem__, default=lines[0].margin)


def _has_slipped(block: Block, definition: Block, indent: int) -> bool:
    """Whether a broken statement is really the rest of the definition above it."""
    if definition.is_class and block.head.indent > indent:
        return True
    if any(map(defined_by, block.lines)):
        return definition.is_class and not block.name
    return block.head.indent != indent or any(_RETURN.match(line.text) for line in block.lines)


def _is_complete(tree: ast.Module, in_class: bool) -> bool:
    """Whether no further line could change what a definition does."""
    node = tree.body[-1] if tree.body else None
    if in_class and isinstance(node, ast.ClassDef):
        node = node.body[-1]
    if isinstance(node, ast.FunctionDef):
        return _always_returns(node.body)
    return not isinstance(node, ast.ClassDef)


def _always_returns(body: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return)
        or (isinstance(node, ast.If) and all(map(_always_returns, (node.body, node.orelse))))
        for node in body
    )


def hold_newer_syntax(name: str, text: str, faults: Sequence[SyntaxFault]) -> None:
    """Raises `NeedsAttention` if a newer Python would read one of the faulty statements."""
    # A learner's light set-up has no Ruff, and marks with the very Python that they write for.
    if not faults or importlib.util.find_spec("ruff") is None:
        return
    findings = [(int(line), version) for line, version in _RUFF_FINDING.findall(_ruff_says(text))]
    for fault in faults:
        own = [(line, version) for line, version in findings if line - 1 in fault.span]
        if own and all(version for _, version in own):
            line, version = own[0]
            raise NeedsAttention(
                f"Line {line} of {name} is written for Python {version}, and this is Python "
                f"{this_python()}. Grade with {version} or later and add --regrade, or rewrite "
                "that line in a copy of the file and grade the copy."
            )


def _ruff_says(text: str) -> str:
    """Its parser knows every version of Python. E902 is a rule that adds nothing to its errors."""
    from ruff import find_ruff_bin

    command = [find_ruff_bin(), "check", "--isolated", "--no-cache", "--select=E902", "-"]
    command += ["--output-format=concise", "--color=never"]
    command += [f"--target-version=py{this_python().replace('.', '')}"]
    source = text.encode(errors="replace")
    done = subprocess.run(command, input=source, capture_output=True, timeout=_RUFF_SECONDS)
    return done.stdout.decode(errors="replace")
