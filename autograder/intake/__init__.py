"""From files as students hand them in to the one source that is graded."""
