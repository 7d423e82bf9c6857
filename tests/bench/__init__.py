"""`make bench`: the kit against nbgrader and plain pytest, as ratios within one run."""
