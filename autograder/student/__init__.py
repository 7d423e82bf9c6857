"""The code that students run: `grade.py`, the pytest plugin, `expect` and the notebook's cells.

Every release holds a copy of this package. It has to work on Windows, and may import only the
standard library, NumPy, pytest and (to plot) matplotlib. This file must also run on an old Python,
so that it can tell the student to install a newer one.
"""

import importlib
import re
import sys
import warnings

OLDEST = {"numpy": (2, 0), "pytest": (8, 4)}
INSTALL = "python -m pip install -r requirements.txt"


class NotYet(Exception):
    """Tells the student what to put right first. In a notebook it also stops Run All."""

    def _render_traceback_(self) -> "list[str]":
        # IPython shows this in place of a traceback through code that the student did not write.
        return [str(self)]


def require(*packages: str) -> None:
    """Stop with one sentence if a package is missing, or too old for the checks."""
    for name in packages:
        try:
            version = importlib.import_module(name).__version__
        except ImportError:
            _stop(
                f"{name} is not installed. Run: {INSTALL}\n"
                "If you did that before, activate .venv in this terminal, as README.md shows."
            )
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST.get(name, ()):
            oldest = ".".join(map(str, OLDEST[name]))
            _stop(f"The checks need {name} {oldest} or later, not {version}, so run: {INSTALL}")


def _stop(sentence: str) -> None:
    """End the program, or in a notebook only the cell, with this sentence and no traceback."""
    if "ipykernel" in sys.modules:
        raise NotYet(sentence)
    # An old pytest would add a page of warnings about being stopped.
    warnings.simplefilter("ignore")
    sys.exit(sentence)


def _how_to_get_a_newer_python() -> str:
    if sys.prefix == sys.base_prefix:
        return "Install a newer one from python.org, and open a new terminal."
    # A virtual environment keeps the Python that made it, whatever is installed later.
    return (
        f"{sys.prefix} was made with the old one. Install a newer one from python.org if you have "
        "not yet. Then delete that folder, open a new terminal, and make .venv again as README.md "
        "shows."
    )


if sys.version_info < (3, 11):  # noqa: UP036
    _stop(
        f"This needs Python 3.11 or later, not {sys.version.split()[0]}. "
        + _how_to_get_a_newer_python()
    )
