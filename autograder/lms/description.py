"""`Lms` has moved to `autograder.lms`."""

from autograder.lms import Lms

__all__ = ["Lms"]
