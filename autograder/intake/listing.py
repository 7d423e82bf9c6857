"""Forwards to `archive`."""

from autograder.intake.archive import ZIP_FAULTS, storable_name

shown = storable_name
__all__ = ["ZIP_FAULTS", "shown", "storable_name"]
