"""Marks submissions. `pool` and `workers` run the processes, and `marker` decides one mark."""
