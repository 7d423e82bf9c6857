"""Moved to `write.py`."""

from autograder.reports.write import page_name

__all__ = ["page_name"]
