"""A sample class for any assignment, made from its own reference and variants."""
