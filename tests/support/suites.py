"""Makes small assignments from text, and runs their checks as a student would."""

import subprocess
import sys
import textwrap
from pathlib import Path

from autograder.course import Materials
from autograder.course.validation import valid_assignment
from autograder.course.variants import Variants

SHOP = Path(__file__).parents[1] / "runner" / "suites" / "shop"


def materials_of(name, files):
    """An assignment from its files' texts. The reference and the hidden checks are private."""
    texts = {file: textwrap.dedent(text).encode() for file, text in files.items()}
    private = {f: texts.pop(f) for f in [*texts] if f == f"{name}.py" or "hidden" in f}
    return Materials(valid_assignment(name, texts["assignment.toml"]), texts, private, Variants())


def run_at_home(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--rootdir", folder]
    command += ["-p", "autograder.student.plugin", *(arguments or ["test_visible.py"])]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
