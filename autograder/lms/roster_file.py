"""`read_roster` has moved to `autograder.lms.roster`."""

from autograder.lms.roster import read_roster

__all__ = ["read_roster"]
