"""Moved to `grading.workers`."""

from autograder.grading.workers import hints_file

__all__ = ["hints_file"]
