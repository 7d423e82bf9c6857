"""A course folder, and the assignments in it."""

from autograder.course.folder import Course, Materials, find_course

__all__ = ["Course", "Materials", "find_course"]
