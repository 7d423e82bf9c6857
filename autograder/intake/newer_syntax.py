"""Tells a syntax error from syntax that is only newer than the grader's Python."""

import importlib.util
import re
import subprocess
from collections.abc import Sequence

from autograder.intake.syntax_errors import SyntaxFault
from autograder.model.errors import NeedsAttention
from autograder.runner.versions import this_python

_FINDING = re.compile(r"^-:(\d+):\d+: (?:.*added in Python (3\.\d+))?", re.MULTILINE)
_PATIENCE_SECONDS = 30


def hold_newer_syntax(name: str, text: str, faults: Sequence[SyntaxFault]) -> None:
    """Raises `NeedsAttention` if a newer Python would read one of the faulty statements."""
    # A learner's light set-up has no Ruff, and marks with the very Python that they write for.
    if not faults or importlib.util.find_spec("ruff") is None:
        return
    findings = [(int(line), version) for line, version in _FINDING.findall(_ruff_says(text))]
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
    done = subprocess.run(command, input=source, capture_output=True, timeout=_PATIENCE_SECONDS)
    return done.stdout.decode(errors="replace")
