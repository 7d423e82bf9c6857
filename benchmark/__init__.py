"""`make bench`: the kit against nbgrader and plain pytest, as ratios within one run."""

import os

# Users' Pythons keep bytecode, so every command is timed that way.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
