from autograder.runner.messages import Raised, is_line

__all__ = ["Raised", "is_line"]
