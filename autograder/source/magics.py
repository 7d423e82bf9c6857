"""FORWARD."""

from autograder.source.notebook import as_python as as_python
