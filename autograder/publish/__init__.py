"""Packages an assignment for an LMS, and talks to Canvas directly."""
