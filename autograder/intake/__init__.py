"""Reads the files that a student handed in, and chooses the code to grade. See choose.py."""
