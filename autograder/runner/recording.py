from autograder.runner.messages import PerformAll, fingerprint

__all__ = ["PerformAll", "fingerprint"]
