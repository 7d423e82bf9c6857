"""Builds stubs, notebooks and releases from an instructor's reference, and verifies them."""

from pathlib import Path

TEMPLATES = Path(__file__).parent / "templates"
