"""Reads Python source without running it: its statements, its names and forbidden names."""
