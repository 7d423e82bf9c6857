"""Runs student code in a confined process, behind a channel that carries only data."""
