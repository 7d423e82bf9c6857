"""Attempts, markings and staff decisions, and the standings that follow from them."""
