"""Names a student's mistake by finding the wrong variant that gives the same results on probes."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autograder.model.results import TaskResult, Verdict
from autograder.runner.failures import Failure
from autograder.runner.limits import Interrupted
from autograder.runner.messages import Request
from autograder.runner.plain_data import digest
from autograder.runner.proxy import NotPlain, Session, Student

HUNG = "hung"
PROBES_FILE = "probes.py"
PROBED_TASK = "probed_task"
"""The attribute in which a probe function keeps the name of its task."""

Probe = Callable[[Student], Any]


@dataclass(frozen=True)
class Signature:
    """The results that one of the instructor's wrong variants gives on a task's probes."""

    task: str
    mistake: str
    hint: str
    digests: Mapping[str, str]
    """The digest of each probe's result, by the probe's name."""
    exact: bool
    """True if `digests` covers every probe, and False if only those that `judged_by` lists."""


def read_probes(folder: Path) -> dict[str, dict[str, Probe]]:
    """Return each task's probes by name, in order. `folder` has to be on the import path."""
    probes: dict[str, dict[str, Probe]] = {}
    if (folder / PROBES_FILE).exists():
        for name, value in vars(importlib.import_module("probes")).items():
            if task := getattr(value, PROBED_TASK, None):
                probes.setdefault(task, {})[name] = value
    return probes


def observe(probe: Probe, session: Session) -> str:
    """Run a probe, and return the digest of its result, or else how it failed."""
    with session.check(session.known_hang):
        try:
            observed = digest(probe(session.student))
        except (Failure, NotPlain, Exception) as error:
            observed = f"failed with {type(error).__name__}"
    if session.must_run_in_sandbox:
        request = Request.for_test(f"{PROBES_FILE}::{probe.__name__}")
        try:
            return str(session.sandbox.perform(request).value)
        except Interrupted:
            return HUNG
    failure = session.final_failure
    return HUNG if failure and failure.verdict is Verdict.OVER_LIMIT else observed


def diagnose(
    result: TaskResult,
    signatures: Sequence[Signature],
    probes: Mapping[str, Probe],
    session: Session,
) -> TaskResult:
    """Add the mistake and its hint to a failed task, if exactly one mistake fits."""
    verdicts = {check.verdict for check in result.checks}
    fitting = [] if Verdict.UNWRITTEN in verdicts else signatures
    if Verdict.OVER_LIMIT in verdicts:
        # A probe would probably hang too, so consider only the mistakes that are known to hang.
        fitting = [each for each in fitting if HUNG in each.digests.values()]
    for name, probe in probes.items():
        if any(name in signature.digests for signature in fitting):
            observed = observe(probe, session)
            # A mistake that is not judged by this probe still fits, unless the probe hung.
            default = None if observed == HUNG else observed
            fitting = [each for each in fitting if each.digests.get(name, default) == observed]
    best = [signature for signature in fitting if signature.exact] or fitting
    if len({signature.mistake for signature in best}) != 1:
        return result
    return replace(result, mistake=best[0].mistake, hint=best[0].hint)
