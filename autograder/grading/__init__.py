"""Marks submissions. Start with `marker`, which decides one mark. `pool` marks a whole class."""
