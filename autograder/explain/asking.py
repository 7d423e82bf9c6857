from autograder.explain.explainer import Explainer

__all__ = ["Explainer"]
