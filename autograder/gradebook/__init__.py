"""Stores what was imported and what staff decided, and works out each student's mark from that.

Read `records` for the types, `owners` for whose each file is, `counted_attempt` for which attempt
counts, and `standings` for the mark.
"""
