from autograder.runner.import_stubs import INERT_PACKAGES, UNAVAILABLE_MODULES

__all__ = ["INERT_PACKAGES", "UNAVAILABLE_MODULES"]
