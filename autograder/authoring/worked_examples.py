"""Runs the handout's worked examples against the reference.

An example is a line of a Python block that ends in its value, as in `step(0.0)  # 1: zero fires`,
or a `>>>` line with its value below. Only the code that the examples depend on is run.
"""

import ast
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from autograder.authoring.handout import handout_as_written, handout_place
from autograder.authoring.solution_marks import comments_in
from autograder.course import Materials
from autograder.course.regions import last_line
from autograder.files import write_tree
from autograder.model.text import clipped
from autograder.source.statements import DEFINITIONS, Names, needed_for

_RUNNER = Path(__file__).parent / "run_examples.py"
_SECONDS = 120


@dataclass(frozen=True)
class HandoutStatement:
    """One statement of the handout's code, and the value that the handout gives for it, if any."""

    line: int
    node: ast.stmt
    claim: str | None


def handout_statements(materials: Materials) -> list[HandoutStatement]:
    found: list[HandoutStatement] = []
    for token in MarkdownIt().parse(handout_as_written(materials)):
        if token.type == "fence" and token.map and token.info.strip() in ("python", "py", "pycon"):
            # A block may be an outline, and not Python at all.
            with suppress(SyntaxError, ValueError):
                found += _statements(token.content, token.map[0] + 1)
    return found


def _statements(block: str, above: int) -> Iterator[HandoutStatement]:
    import doctest

    shown = doctest.DocTestParser().get_examples(block)
    for code, offset, below in [(e.source, e.lineno, e.want) for e in shown] or [(block, 0, "")]:
        nodes, comments = ast.parse(code).body, comments_in(code)
        for node in nodes:
            said = below or comments.get(last_line(node), "")[1:]
            claim = _value_in(said) if isinstance(node, ast.Expr) else None
            yield HandoutStatement(above + offset + last_line(node), node, claim)


def _value_in(remark: str) -> str | None:
    """The literal that a remark is, or that stands before a colon in it."""
    remark = remark.strip().replace("−", "-")
    for end in [*(colon.start() for colon in re.finditer(":", remark)), len(remark)]:
        with suppress(SyntaxError, ValueError, TypeError):
            if ast.literal_eval(remark[:end]) is not ...:
                return remark[:end]
    return None


def example_findings(materials: Materials) -> list[str]:
    """Each worked example that the reference contradicts."""
    # A handout may show the outline of a function that students have to write.
    statements = [
        each
        for each in handout_statements(materials)
        if not (isinstance(each.node, DEFINITIONS) and each.node.name in materials.definitions)
    ]
    names = [Names(each.node) for each in statements]
    chosen = {i for i, each in enumerate(statements) if each.claim is not None}
    if not chosen:
        return []
    chosen |= {i for i, each in enumerate(statements) if "seed(" in ast.unparse(each.node)}
    chosen |= needed_for((name for index in chosen for name in names[index].reads), names)
    steps = [
        (s.line, ast.unparse(s.node), s.claim) for i, s in enumerate(statements) if i in chosen
    ]
    place, assignment = handout_place(materials), materials.assignment
    with tempfile.TemporaryDirectory() as folder:
        write_tree(Path(folder), {name: materials.public[name] for name in assignment.data})
        try:
            run = subprocess.run(
                [sys.executable, "-P", "-X", "utf8", _RUNNER],
                input=repr((assignment.module, materials.reference, steps)).encode(),
                capture_output=True,
                cwd=folder,
                timeout=_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError:
            return [f"{place}: its worked examples crash, or take over {_SECONDS} s. Mend them."]
    return [
        f"{place}:{line}: the handout says that {code} is {claim}, but with the reference it "
        f"{clipped(outcome, 200)}. Correct the example and the words around it, or the reference."
        for line, code, claim, outcome in ast.literal_eval(run.stdout.decode())
    ]
