"""Makes an assignment from what an instructor already has: tests, or an nbgrader notebook."""
