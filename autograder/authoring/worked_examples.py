"""Runs the handout's worked examples against the reference.

An example is a line of a Python block that ends in its value, as in `step(0.0)  # 1: zero fires`,
or a `>>>` line with its value below. That value is the example's *claim*. Of the handout's other
code, only what the examples depend on is run.
"""

import ast
import gc
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from doctest import DocTestParser
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from markdown_it import MarkdownIt

from autograder.authoring.handout import handout_as_written, handout_place
from autograder.course import Materials
from autograder.course.regions import comments_in, last_line
from autograder.files import write_tree
from autograder.model.text import clipped
from autograder.runner.processes import python_command, take_standard_streams
from autograder.source.statements import Names, with_dependencies

_MAX_SECONDS = 120


class ExampleStatement(NamedTuple):
    """One statement of the handout's code, and the value that the handout claims for it, if any."""

    line: int
    node: ast.stmt
    claim: str | None


def handout_statements(materials: Materials) -> list[ExampleStatement]:
    """List the statements of the handout's Python blocks."""
    steps: list[ExampleStatement] = []
    for token in MarkdownIt().parse(handout_as_written(materials)):
        if token.type == "fence" and token.map and token.info.strip() in ("python", "py", "pycon"):
            # A block may hold pseudo-code, which is skipped.
            with suppress(SyntaxError, ValueError):
                steps += _statements_in(token.content, token.map[0] + 1)
    # A handout's sketch of a task's function must not replace the reference's version.
    return [step for step in steps if getattr(step.node, "name", "") not in materials.definitions]


def _statements_in(block: str, lines_above: int) -> Iterator[ExampleStatement]:
    # Each `>>>` prompt starts a piece of code. A block without prompts is all one piece.
    pieces = [(e.source, e.lineno, e.want) for e in DocTestParser().get_examples(block)]
    for code, offset, output in pieces or [(block, 0, "")]:
        nodes, comments = ast.parse(code).body, comments_in(code)
        for node in nodes:
            said = output or comments.get(last_line(node), "").removeprefix("#")
            claim = _value_in(said) if isinstance(node, ast.Expr) else None
            yield ExampleStatement(lines_above + offset + last_line(node), node, claim)


def _value_in(remark: str) -> str | None:
    """Return the value in a comment: `2.5` for "2.5", and also for "2.5: some words"."""
    remark = remark.strip().replace("−", "-")
    for end in [*(colon.start() for colon in re.finditer(":", remark)), len(remark)]:
        with suppress(SyntaxError, ValueError, TypeError):
            if ast.literal_eval(remark[:end]) is not ...:
                return remark[:end]
    return None


def example_findings(materials: Materials) -> list[str]:
    """Return a message for each worked example that the reference contradicts."""
    # The examples run inside the reference's one module, so skip projects and notebooks.
    if materials.assignment.files or materials.assignment.notebook:
        return []
    steps = handout_statements(materials)
    examples = [i for i, step in enumerate(steps) if step.claim]
    if not examples:
        return []
    # A line that seeds random numbers defines no name, but later values depend on it.
    seeds = [i for i, step in enumerate(steps) if "seed(" in ast.unparse(step.node)]
    needed = with_dependencies(examples + seeds, [Names(step.node) for step in steps])
    place, assignment = handout_place(materials), materials.assignment
    request = (assignment.module, materials.reference, [steps[i] for i in sorted(needed)])
    with tempfile.TemporaryDirectory() as folder:
        write_tree(Path(folder), {name: materials.public[name] for name in assignment.data})
        try:
            reply = subprocess.check_output(
                python_command(__name__),
                input=pickle.dumps(request),
                stderr=subprocess.DEVNULL,
                cwd=folder,
                timeout=_MAX_SECONDS,
            )
        except subprocess.SubprocessError:
            return [f"{place}: its examples crash, or take over {_MAX_SECONDS} s. Correct them."]
    return [
        f"{place}:{step.line}: the handout says that {ast.unparse(step.node)} is {step.claim}, but "
        f"with the reference it {clipped(outcome, 200)}. Correct the example and the words around "
        "it, or the reference."
        for step, outcome in pickle.loads(reply)
    ]


def _agrees(value: Any, shown: Any, tolerance: float) -> bool:
    """Whether `value` is what the handout shows. An array, a list and a tuple may all agree."""
    if hasattr(value, "dtype") and hasattr(value, "item"):
        value = value.tolist()
    if isinstance(shown, dict) and isinstance(value, dict):
        same_keys = value.keys() == shown.keys()
        return same_keys and all(_agrees(value[key], shown[key], tolerance) for key in shown)
    if isinstance(shown, list | tuple) and isinstance(value, list | tuple):
        pairs = zip(value, shown, strict=False)
        return len(value) == len(shown) and all(_agrees(*pair, tolerance) for pair in pairs)
    if isinstance(shown, int | float) and isinstance(value, int | float):
        return abs(value - shown) <= tolerance
    return bool(value == shown)


def _contradictions(
    module: str, reference: str, steps: list[ExampleStatement]
) -> Iterator[tuple[ExampleStatement, str]]:
    """Run the statements. Yield each one whose claim is false, with an outcome such as "is 3"."""
    import numpy as np

    sys.modules[module] = ModuleType(module)
    exec(reference, vars(sys.modules[module]))
    names = {"np": np, **vars(sys.modules[module])}
    for step in steps:
        code, claim = ast.unparse(step.node), step.claim
        if claim is None:
            # An error here is not reported: any example that needs this line will fail too.
            with suppress(Exception):
                exec(code, names)
            continue
        try:
            # The value of `print(x)  # 3` is taken to be x.
            value = eval(code, names | {"print": lambda *values: values[0]})
        except Exception as error:
            # Allow a made-up variable, as in `mean(your_numbers)`, but not an undefined function.
            if not isinstance(error, NameError) or f"{error.name}(" in code:
                yield step, f"raises {type(error).__name__}: {error}"
            continue
        # The claim may be rounded, so allow half of its last decimal place.
        decimals = max(map(len, re.findall(r"\.(\d+)", claim)), default=9)
        rounding = 0.501 / 10**decimals
        if not _agrees(value, ast.literal_eval(claim), rounding) and str(value) != claim:
            # The legacy style writes 2.0 and not np.float64(2.0).
            with np.printoptions(legacy="1.25"):
                yield step, f"is {value!r}"


def main() -> None:
    """Run the examples. `example_findings` starts this in a process of its own."""
    gc.enable()  # `python_command` starts this process with the collector off.
    request, reply = take_standard_streams()
    sys.path.insert(0, "")
    os.environ["MPLBACKEND"] = "Agg"
    pickle.dump(list(_contradictions(*pickle.load(request))), reply)
    reply.flush()
