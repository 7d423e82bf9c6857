"""Runs the author's wrong answers, so as to recognise a student who makes the same mistake.

A mistake's *signature* is a digest of its result on each of the task's probes.
"""

import json
import sys
import time
from contextlib import suppress

import numpy as np

from autograder.course.variants import with_code
from autograder.files import write_whole
from autograder.grading.suite import Suite
from autograder.grading.versions import TaskRun, Version, Versions
from autograder.model.errors import KitError
from autograder.runner.diagnosis import Signature, observe
from autograder.runner.judging import run_check
from autograder.runner.limits import Interrupted
from autograder.runner.messages import Request
from autograder.runner.plain_data import digest

# A wrong answer counts as hung if one probe takes this many times the reference's total time.
_HANG_FACTOR = 10
_MIN_HANG_SECONDS = 0.1


def signatures(suite: Suite, task: str) -> list[Signature]:
    """Return the signature of each of a task's named mistakes.

    The result is kept in a file, since nothing in memory lasts from one submission to the next.
    """
    path = (suite.materials.cache or suite.folder.with_name("signatures")) / f"{task}.json"
    key = [suite.digest, sys.version, np.__version__]
    with suppress(OSError, ValueError):
        kept_key, entries = json.loads(path.read_bytes())
        if kept_key == key:
            return [Signature(**entry) for entry in entries]
    found = _run_probes(suite, task) if task in suite.probes else []
    with suppress(OSError):
        write_whole(path, json.dumps([key, list(map(vars, found))]))
    return found


def _run_probes(suite: Suite, task: str) -> list[Signature]:
    materials, probes = suite.materials, suite.probes[task]
    hints = {wrong.name: wrong.hint for wrong in materials.variants.wrong}
    reference = suite.unconfined_session(materials.reference)
    start = time.process_time()
    right = {name: observe(probe, reference) for name, probe in probes.items()}
    seconds = max(_HANG_FACTOR * (time.process_time() - start), _MIN_HANG_SECONDS)
    found = []
    for wrong in materials.variants.wrong:
        if wrong.task != task or not wrong.mistake:
            continue
        if unknown := set(wrong.judged_by) - set(probes):
            raise KitError(
                f"variants.toml: {wrong.name} is judged_by {min(unknown)}, which is no probe "
                f"of {task}. Use one of: {', '.join(probes)}."
            )
        session = suite.unconfined_session(with_code(materials.reference, wrong.code), seconds)
        digests = {name: observe(probes[name], session) for name in wrong.judged_by or probes}
        # Skip a mistake whose probe results equal the reference's, as it would match right code.
        if any(digests[name] != right[name] for name in digests):
            hint = hints[wrong.mistake]
            found.append(Signature(task, wrong.mistake, hint, digests, exact=not wrong.judged_by))
    return found


def partial_credit(versions: Versions, run: TaskRun, mistake: str) -> float:
    """Return the points that variants.toml says the `mistake` earns, or 0.

    Probes are public, so code could be written to match them. The student's results therefore have
    to equal those of one of our wrong answers on the hidden checks' inputs too.
    """
    materials = versions.suite.materials
    variants = [wrong for wrong in materials.variants.wrong if wrong.mistake == mistake]
    earns = max(variant.earns for variant in variants)
    if not (earns and any(check.hidden for check in run.checks)):
        return 0
    # A check stops at the first wrong result, so run it on the reference to learn all its calls.
    session = versions.of_instructor_code(materials.reference).session
    requests: list[Request] = []
    for check in run.checks:
        if run_check(check, session):
            return 0
        requests += [exchange.request for exchange in session.sent_requests]
    fresh_copy = versions.fresh(run.version.plan.with_tests(None), run.version.stand_in)
    student_digest = _results_digest(fresh_copy, requests)
    for variant in variants:
        wrong_answer = versions.of_instructor_code(with_code(materials.reference, variant.code))
        if _results_digest(wrong_answer, requests) == student_digest:
            return earns
    return 0


def _results_digest(version: Version, requests: list[Request]) -> str:
    results: list[object] = []
    try:
        for reply in map(version.session.sandbox.perform, requests):
            results.append(reply.error.kinds[0] if reply.error else [reply.value])
    except Interrupted as stop:
        results.append(str(stop.verdict))
    return digest(results)
