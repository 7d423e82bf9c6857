"""The `version` cell of a sheet's row, which says what its editor had in view."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

VERSION = "version"

_STATE = re.compile(r"v(0|\d+\.\w+)")
_TERMS = re.compile(r"(\w*)/\d+(\.\d+)?(/\w*)?")
_ATTEMPT = re.compile(r"(\*?)(\d{1,9}):(\w*)")
_FACT = re.compile(r"(answer|editor|save)=([\w.]+)")


@dataclass(frozen=True)
class RowVersion:
    """It holds fingerprints, not references, so it means the same in any other gradebook."""

    state: str
    """The gradebook's version when the row was written."""
    terms: Mapping[str, str]
    """By question, and under "" for the total."""
    attempts: Mapping[int, str] = field(default_factory=dict)
    """Each attempt's fingerprint, by its number."""
    marked: int = 0
    answer: str = ""
    """In the sheet of answers, a digest of the words and one of the marks that they had."""
    editor: str = ""
    save: int = 0
    """Rises with each save that this editor makes in answers.html."""

    def __str__(self) -> str:
        attempts = (f"{'*' * (n == self.marked)}{n}:{files}" for n, files in self.attempts.items())
        answer = [f"answer={self.answer}"] if self.answer else []
        return " ".join([f"v{self.state}", *self.terms.values(), *attempts, *answer])


def read_version(cell: str) -> RowVersion | None:
    first, *words = cell.split() or [""]
    if not (state := _STATE.fullmatch(first)):
        return None
    attempts = list(filter(None, map(_ATTEMPT.fullmatch, words)))
    facts = {match[1]: match[2] for match in map(_FACT.fullmatch, words) if match}
    return RowVersion(
        state[1],
        {match[1]: match[0] for match in map(_TERMS.fullmatch, words) if match},
        {int(match[2]): match[3] for match in attempts},
        next((int(match[2]) for match in attempts if match[1]), 0),
        facts.get("answer", ""),
        facts.get("editor", ""),
        int(facts["save"]) if facts.get("save", "").isdecimal() else 0,
    )
