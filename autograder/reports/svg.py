"""Moved to `student.py`."""

from autograder.reports.student import safe_svg

__all__ = ["safe_svg"]
