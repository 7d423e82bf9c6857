"""Moved to `cli.terminal`."""

from autograder.cli.terminal import progress_bar

__all__ = ["progress_bar"]
