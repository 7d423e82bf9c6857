from autograder.search.trials import limits_for_a_batch as roomy

__all__ = ["roomy"]
