"""Turns one submission into a marking, and many in parallel."""
