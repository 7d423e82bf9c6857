"""Lets `python -m pytest` run the visible checks inside an assignment's folder."""

from pathlib import Path

import pytest

from autograder.student.plugin import pytest_addoption, pytest_configure

__all__ = ["pytest_addoption", "pytest_configure"]


def pytest_sessionstart(session):
    # Assignments have modules of the same names, so one run can hold only one of them.
    if any(Path(name).resolve() == Path(__file__).parent.resolve() for name in session.config.args):
        raise pytest.UsageError("Run pytest inside the folder of one assignment.")
