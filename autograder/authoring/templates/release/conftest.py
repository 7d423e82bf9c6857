"""Gives pytest the `student` fixture and the report. You need not change this file."""

import sys
from importlib.util import find_spec

if find_spec("numpy") is None:
    sys.exit(
        "numpy is not installed. Run: python -m pip install -r requirements.txt\n"
        "If you did that before, activate .venv in this terminal, as README.md shows."
    )

from autograder.student.plugin import pytest_addoption, pytest_configure

__all__ = ["pytest_addoption", "pytest_configure"]
