"""The public names for writing a value as a report does, for an assignment's own messages."""

from autograder.runner.values import as_python, shown

__all__ = ["as_python", "shown"]
