"""Python's and NumPy's common errors, in a beginner's words."""

import re
from contextlib import suppress

from autograder.explain.causes import arithmetic, calls, items, names
from autograder.explain.causes.rule import Cause, Rule
from autograder.explain.scene import Scene

_RULES = [
    rule
    for module in (names, calls, items, arithmetic)
    for rule in vars(module).values()
    if isinstance(rule, Rule)
]


def cause_of(error: BaseException, said: str, scene: Scene) -> Cause | None:
    for pattern, explain in _RULES:
        if match := re.search(pattern, f"{type(error).__name__}: {said}"):
            # The student's own objects can raise anything when they are looked at.
            with suppress(Exception):
                if cause := explain(scene, match):
                    return cause
    return None
