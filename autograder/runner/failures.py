"""What a check raises when it does not pass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pytest

from autograder.model.results import ChainLink, Detail, Verdict


class Failure(pytest.fail.Exception):  # type: ignore[name-defined,misc]
    """A check did not pass. It is no `Exception`, so `pytest.raises` cannot swallow it."""

    def __init__(
        self, verdict: Verdict, detail: Detail, function: str = "", advice: str = ""
    ) -> None:
        super().__init__(detail.problem, pytrace=False)
        self.verdict = verdict
        self.detail = detail
        self.function = function
        """The student's function in which it happened, where that is known."""
        self.advice = advice
        """Advice that holds only our own words, so that it may be shown for a hidden check."""
        self.raised = ""
        """The name of the exception, if student code raised one that can be explained."""
        self.endless = False
        """Whether it looks like a loop that never ends."""
        self.exchanges: Sequence[Any] = ()
        """What the check had asked of the sandbox, for `Explainer` to repeat."""
        self.explained: Detail | None = None
        self.credit = 0.0
        """The share of its points that the check awarded itself, with `set_score`."""

    @property
    def for_student(self) -> Detail:
        """The line that raised is often not the one at fault, so only an explanation blames one."""
        if self.explained or not self.raised:
            return self.explained or self.detail
        line = self.detail.line
        chain = (ChainLink(self.function, line, ""),) if line else ()
        return replace(self.detail, line=None, chain=chain)
