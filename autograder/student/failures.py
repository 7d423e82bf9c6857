"""The public name of `Failure`, which an assignment's checks and pictures import from here."""

from autograder.runner.failures import Failure

__all__ = ["Failure"]
