"""Forwards to `source/newer_syntax.py`."""

from autograder.source.newer_syntax import VERSION_FILE, marking_python, this_python, too_new

__all__ = ["VERSION_FILE", "marking_python", "this_python", "too_new"]
