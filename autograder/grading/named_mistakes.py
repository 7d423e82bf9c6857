"""What the author's named mistakes do on the probes, and the part marks that some of them earn."""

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

# A variant that is this much slower than all of the reference's probes is taken never to end.
_HANG_FACTOR = 10
_LEAST_HANG_SECONDS = 0.1


def signatures(suite: Suite, task: str) -> list[Signature]:
    """Return what each of a task's named mistakes does on its probes.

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
    patience = max(_HANG_FACTOR * (time.process_time() - start), _LEAST_HANG_SECONDS)
    found = []
    for wrong in materials.variants.wrong:
        if wrong.task != task or not wrong.mistake:
            continue
        if unknown := set(wrong.judged_by) - set(probes):
            raise KitError(
                f"variants.toml: {wrong.name} is judged_by {min(unknown)}, which is no probe "
                f"of {task}. Use one of: {', '.join(probes)}."
            )
        session = suite.unconfined_session(with_code(materials.reference, wrong.code), patience)
        digests = {name: observe(probes[name], session) for name in wrong.judged_by or probes}
        # A mistake that the probes cannot tell from a right answer would be named for anybody.
        if not digests.items() <= right.items():
            hint, exact = hints[wrong.mistake], not wrong.judged_by
            found.append(Signature(task, wrong.mistake, hint, digests, exact))
    return found


def partial_credit(versions: Versions, run: TaskRun, mistake: str) -> float:
    """Return what the `mistake` earns, if this run's code does just what a form of it does.

    Probes are public, so the results on the hidden checks' inputs have to agree too.
    """
    materials = versions.suite.materials
    forms = [wrong for wrong in materials.variants.wrong if wrong.mistake == mistake]
    earns = max(form.earns for form in forms)
    if not (earns and any(check.hidden for check in run.checks)):
        return 0
    # A check stops at its first wrong answer. On the reference, it makes all of its calls.
    session = versions.of_ours(materials.reference).session
    requests: list[Request] = []
    for check in run.checks:
        if run_check(check, session):
            return 0
        requests += [exchange.request for exchange in session.exchanges]
    fresh_copy = versions.fresh(run.version.plan.with_tests(None), run.version.stand_in)
    theirs = _results_digest(fresh_copy, requests)
    for form in forms:
        ours = versions.of_ours(with_code(materials.reference, form.code))
        if _results_digest(ours, requests) == theirs:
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
