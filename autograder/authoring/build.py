from autograder.authoring.release import build_release

__all__ = ["build_release"]
