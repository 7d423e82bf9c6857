"""Moved to `handout`."""

from autograder.authoring.handout import Medium, hand_in, late_policy, with_instructions

__all__ = ["Medium", "hand_in", "late_policy", "with_instructions"]
