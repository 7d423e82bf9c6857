from autograder.authoring.scaffold import bundled_course

__all__ = ["bundled_course"]
