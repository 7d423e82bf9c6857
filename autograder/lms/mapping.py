"""These names have moved to `autograder.gradebook.mapping`."""

from autograder.gradebook.mapping import MAPPING_FILE, read_mapping, saved_mapping

__all__ = ["MAPPING_FILE", "read_mapping", "saved_mapping"]
