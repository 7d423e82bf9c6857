"""Moved to `upload.py`."""

from autograder.lms.upload import staff_comments

__all__ = ["staff_comments"]
