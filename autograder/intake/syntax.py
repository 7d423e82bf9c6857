"""Asks Python whether code is valid, and words its answer for a beginner."""

import ast
import re
import warnings

from autograder.explain.syntax import syntax_advice
from autograder.intake.limits import SYNTAX_DEPTH
from autograder.model.text import clipped
from autograder.source.statements import SUBMISSION, compile_program


def check_syntax(code: str, offset: int = 0) -> ast.Module | SyntaxError:
    """The tree of code that will load, or else why not, with `offset` added to line numbers."""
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
    """A fixed limit, because Python's own depends on how deep the caller's stack is."""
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
    return f"{message.rstrip('.')}{'.' * (message[-1:] != '?')} {advice}".rstrip(".")
