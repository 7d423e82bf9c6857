"""Marks submissions: the examiner, follow-through credit, diagnosis and the pool."""
