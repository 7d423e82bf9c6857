"""Runs the instructor's own variants in this process, just as a student's machine would."""

import json
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from autograder.course.variants import with_code
from autograder.files import write_whole
from autograder.grading.suite import Suite
from autograder.model.assignment import Limits
from autograder.model.errors import KitError
from autograder.model.results import Verdict
from autograder.runner.diagnosis import Signature, observe
from autograder.runner.judging import run_check
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient
from autograder.runner.proxy import Session
from autograder.runner.watchdog import Watchdog
from autograder.source.statements import compile_program

# A variant that is this much slower than all of the reference's probes is taken never to end.
_HANG_FACTOR = 10
_LEAST_HANG_SECONDS = 0.1


def _session(suite: Suite, code: str, folder: Path, limits: Limits) -> Session:
    assignment = suite.assignment
    plan = LoadPlan(assignment, compile_program(code, assignment.filename), assignment.filename)
    sandbox = InProcessClient(plan, folder / assignment.filename, Watchdog(limits))
    return Session(sandbox, assignment, plan.program.parameters)


def signatures(suite: Suite, folder: Path, task: str) -> list[Signature]:
    """What each of a task's named mistakes does on its probes."""
    materials, limits, probes = suite.materials, suite.assignment.limits, suite.probes.get(task)
    if not probes:
        return []
    hints = {wrong.name: wrong.hint for wrong in materials.variants.wrong}
    reference = _session(suite, materials.reference, folder, limits)
    start = time.process_time()
    right = {name: observe(probe, reference) for name, probe in probes.items()}
    patience = max(_HANG_FACTOR * (time.process_time() - start), _LEAST_HANG_SECONDS)
    short = replace(limits, cpu_seconds=min(patience, limits.cpu_seconds))
    found = []
    for wrong in materials.variants.wrong:
        if wrong.task != task or not wrong.mistake:
            continue
        if unknown := set(wrong.judged_by) - set(probes):
            raise KitError(
                f"variants.toml: {wrong.name} is judged_by {min(unknown)}, which is no probe "
                f"of {task}. Use one of: {', '.join(probes)}."
            )
        session = _session(suite, with_code(materials.reference, wrong.code), folder, short)
        digests = {name: observe(probes[name], session) for name in wrong.judged_by or probes}
        # One that the probes cannot tell from a right answer would be given to anybody.
        if not digests.items() <= right.items():
            hint, exact = hints[wrong.mistake], not wrong.judged_by
            found.append(Signature(task, wrong.mistake, hint, digests, exact))
    return found


def kept_signatures(suite: Suite, folder: Path, cache: Path, task: str) -> list[Signature]:
    """The same, worked out only when first needed, and kept until anything changes."""
    path, key = cache / f"{task}.json", [suite.materials.digest, sys.version, np.__version__]
    with suppress(OSError, ValueError):
        kept_key, entries = json.loads(path.read_bytes())
        if kept_key == key:
            return [Signature(**entry) for entry in entries]
    found = signatures(suite, folder, task)
    with suppress(OSError):
        write_whole(path, json.dumps([key, list(map(vars, found))]))
    return found


def verdicts(
    suite: Suite, folder: Path, code: str, tasks: Sequence[str]
) -> list[list[Verdict | None]]:
    """The verdicts of these tasks' checks on `code`. None is a pass that owes nothing to it."""
    found: list[list[Verdict | None]] = []
    for task in tasks:
        session = _session(suite, code, folder, suite.assignment.limits)
        found.append([])
        for check in suite.checks[task]:
            if Verdict.OVER_LIMIT in found[-1]:
                found[-1].append(Verdict.NOT_RUN)
            else:
                failure = run_check(check, session)
                passed = None if session.is_untouched else Verdict.PASSED
                found[-1].append(failure.verdict if failure else passed)
    return found
